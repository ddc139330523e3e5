"""A training file made ready to learn from, as the options ask: its label first, and then the rest."""

from typing import NamedTuple

import numpy as np

from .._learn.examples import Examples
from .._learn.folds import RowGroups
from .._learn.study import Given, Study, study_table
from .._learn.targets import Label, typed_classes
from .._tables.columns import Form
from .._tables.forms import notation_of, read_column, read_like, times_in_order
from .._tables.spelling import Spelling, categories_of, category_key, spelling_of
from .._tables.wording import InputError, counted, listed, quoted
from .files.file_table import FileTable, Selection
from .models import Source
from .terminal import note

MAX_CLASSES = 10_000
ROW_ORDER, NO_GROUPS = "rows", "none"  #: for --time and --group, unless a column has the name


class Labels(NamedTuple):
    rows: np.ndarray  #: those that have a label
    y: np.ndarray  #: for every row, a number or an index into `classes`. Rows without a label repeat one.
    classes: dict[str, str]  #: the usual spelling of each, by key; empty for a numeric label
    form: Form

    @property
    def label(self) -> Label:
        return Label(typed_classes(list(self.classes.values())) if self.classes else None)

    @property
    def weights(self) -> np.ndarray | None:
        """0 for a row without a label."""
        return None if len(self.rows) == len(self.y) else 1.0 * np.bincount(self.rows, minlength=len(self.y))


def _classes(table: FileTable, column: int, form: Form, known: dict[str, str]) -> Labels:
    codes, keys, spellings, _ = categories_of(table.cells[column], form.spelling)
    appearance = np.unique(codes, return_index=True)[1].argsort()
    spelt = {keys[code]: spellings[code] for code in appearance if keys[code]}
    new = [key for key in spelt if key not in known]
    ascending = typed_classes([spelt[key][0] for key in new]).argsort().tolist()
    classes = known | {new[at]: spelt[new[at]][0] for at in ascending}
    place = {key: at for at, key in enumerate(classes)}
    targets = np.array([place.get(key, -1) for key in keys])[codes]
    rows, name = np.flatnonzero(targets >= 0), quoted(table.names[column])
    has_marks = any("." in key or "," in key for key in spelt)
    fractions = len(spelt) > 20 and has_marks and table.is_numeric(column)
    scattered = len(spelt) > max(20, len(rows) // 2) and not known
    if fractions or scattered or len(classes) > MAX_CLASSES:
        cure = "nearwood regress, or another --label" if table.is_numeric(column) else "another --label"
        variety = f"{len(spelt):,} values in {len(rows):,} rows"
        raise InputError(f"{name} has {variety}, too many to be classes. Use {cure}.")
    if merged := [" = ".join(map(quoted, cells)) for cells in spelt.values() if len(cells) > 1]:
        note(f"{table.name}: taken as one class: {listed(merged, 3)}")
    if known and len(classes) > len(known):
        names = listed((quoted(spelt[key][0]) for key in new), 3)
        note(f"{table.name}: not in the training rows, so never predicted: {names}")
    if len(classes) == 1:
        blanks = set(spellings[0] if not keys[0] else ())
        cure = f" If {quoted(max(blanks))} is a class, add --keep {name}." if any(blanks) else ""
        raise InputError(f"{name} has only one class. Choose another --label.{cure}")
    return Labels(rows, targets.clip(0), classes, form)


def _numbers(values: np.ndarray, form: Form) -> Labels:
    rows = np.flatnonzero(~np.isnan(values))
    return Labels(rows, np.where(np.isnan(values), np.fmin.reduce(values), values), {}, form)


def _noting_skipped(table: FileTable, column: int, labels: Labels) -> Labels:
    name = quoted(table.names[column])
    if not len(labels.rows):
        raise InputError(f"{table.name} has nothing in {name}. Fill it in, or choose another --label.")
    if skipped := len(table) - len(labels.rows):
        blanks = dict.fromkeys(table.cells[column].at(np.delete(np.arange(len(table)), labels.rows)))
        spelt = listed((quoted(cell) if cell else "empty" for cell in blanks), 4)
        cure = f". If that is a class, add --keep {name}" if labels.classes and any(blanks) else ""
        note(f"{table.name}: skipped {counted(skipped, 'row')} with no {name} ({spelt}){cure}")
    return labels


def read_labels(table: FileTable, column: int, classify: bool, as_written: bool = False) -> Labels:
    """With `as_written`, only an empty cell is no class, and case counts in short codes."""
    if classify:
        spelling = spelling_of(table.cells[column])
        if as_written:
            codes = tuple(cell for cell in table.cells[column].texts if cell and not category_key(cell))
            spelling = Spelling(codes=codes, cased_ids=spelling.cased_ids)
        elif spelling.codes:
            code = quoted(spelling.codes[0])
            note(f"{table.name}: {code} is taken as a class. If it means no value, empty those cells.")
        return _noting_skipped(table, column, _classes(table, column, Form("text", spelling=spelling), {}))
    notation = "number" if column in table.declared.texts and table.is_numeric(column) else None
    if (notation := notation or notation_of(table, column)) in ("text", "boolean", "date"):
        name, what = quoted(table.names[column]), "dates" if notation == "date" else "text"
        raise InputError(f"{name} holds {what}. Use nearwood classify, or another --label.")
    _, form, values = read_column(table, column, notation)
    return _noting_skipped(table, column, _numbers(np.asarray(values), form))


def labels_like(table: FileTable, column: int, training: Labels) -> Labels:
    """The labels of test rows. The classes of the training rows keep their places."""
    if training.classes:
        return _noting_skipped(table, column, _classes(table, column, training.form, training.classes))
    values = np.asarray(read_like(table, column, training.form, "training"))
    return _noting_skipped(table, column, _numbers(values, training.form))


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
