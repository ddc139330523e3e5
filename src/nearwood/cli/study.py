"""A training file made ready to learn from, as the options ask."""

from typing import NamedTuple

import numpy as np

from .._learn.examples import Examples
from .._learn.row_groups import RowGroups
from .._learn.study import Given, Study, study_table
from .._tables.forms import times_in_order
from .._tables.spelling import category_key
from .._tables.wording import InputError, counted, quoted
from .files.file_table import FileTable
from .files.selection import Selection
from .labels import Labels, labels_like, read_labels
from .models import Source
from .terminal import note

ROW_ORDER, NO_GROUPS = "rows", "none"  #: for --time and --group, unless a column has the name


class FileStudy(NamedTuple):
    study: Study
    labels: Labels
    source: Source
    time: str | None  #: what --time named
    group_keys: frozenset[str]

    def test_examples(self, table: FileTable) -> tuple[Examples, Labels]:
        """The labels also list the classes that only these rows have."""
        schema, name = self.study.examples.schema, self.study.findings.group
        assert schema.label is not None
        columns = schema.read(table)
        wanted = [*schema.without_id().used, schema.label]
        *_, answers = table.counterparts(schema.layout, wanted, None, "training")
        labels, group = labels_like(table, answers, self.labels), table.named(name) if name else None
        if group is not None and (shared := self.group_keys & _keys(table, group)):
            values = f"{counted(len(shared), 'value')} of {quoted(table.names[group])}"
            note(f"{table.name}: shares {values} with training, so new ones may score worse")
        return Examples(schema, columns, labels.y, labels.label).take(labels.rows), labels


def _keys(table: FileTable, column: int | None) -> frozenset[str]:
    return frozenset(() if column is None else map(category_key, table.cells[column].texts)) - {""}


def _column_or(table: FileTable, wanted: str | None, word: str) -> int | None:
    is_word = wanted is not None and wanted.lower() == word and table.named(wanted) is None
    return None if wanted is None or is_word else table.find(wanted)


def _times(table: FileTable, column: int | None, labels: Labels) -> np.ndarray:
    if column is None:
        return np.arange(len(table))
    times = times_in_order(table, column, "Correct it, or name another --time.")
    if (blank := np.isnan(times[labels.rows])).any():
        raise table.problem(labels.rows[blank.argmax()], column, "is no time. Fill it in, or delete the row.")
    return np.where(np.isnan(times), np.nanmin(times), times)


def prepare(table: FileTable, selection: Selection, classify: bool) -> FileStudy:
    declared = table.declared.label
    label = table.find(selection.special or "-1") if selection.special or declared is None else declared
    if not selection.special and declared is None:
        note(f"The label is the last column, {quoted(table.names[label])}. For another, add --label COL")
    choices = selection.choices(table, label)
    labels = read_labels(table, label, classify, label in choices.as_written)
    if len(labels.rows) < 2:
        raise InputError(f"{table.name} has only one row with a label. Add more.")
    group, time = _column_or(table, selection.group, NO_GROUPS), _column_or(table, selection.time, ROW_ORDER)
    for option, columns in ("--columns", choices.candidates), ("--group", [group]), ("--time", [time]):
        if label in columns:
            raise InputError(f"{quoted(table.names[label])} is the label, so it cannot also be in {option}.")

    row_groups = RowGroups(times=None if selection.time is None else _times(table, time, labels))
    finds_groups = selection.group is None
    given = Given(labels.y, labels.label, labels.weights, row_groups, label, group, time, finds_groups)
    study = study_table(table, choices, given)
    source = Source(table.lines, table.row_word, list(labels.classes.values()), labels.form)
    time_name = selection.time and (ROW_ORDER if time is None else table.names[time])
    group = None if study.findings.group is None else table.names.index(study.findings.group)
    return FileStudy(study, labels, source, time_name, _keys(table, group))
