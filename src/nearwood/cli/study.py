"""A training table made ready to learn from: its labels, its features, and what ties its rows together."""

from dataclasses import dataclass

import numpy as np

from .._learn.columns import Categories
from .._learn.row_groups import RowGroups
from .labels import Labels, labels_like, read_labels
from .model import FileExamples
from .roles import Roles, Wishes, assign_roles, group_numbers, repeated_id
from .schema import Schema, typed_columns
from .signals import Series, find_series, giveaways
from .tables.forms import Column, times_in_order
from .tables.selection import Selection
from .tables.table import Reading, Table
from .terminal import InputError, counted, note, quoted

ROW_ORDER, NO_GROUPS = "rows", "none"  #: for --time and --group, unless a column has the name


@dataclass
class Study:
    layout: list[str]
    row_word: str
    lines: np.ndarray  #: of the rows with a label
    unlabelled: int
    label: int
    labels: Labels
    roles: Roles
    row_groups: RowGroups
    group: str | None  #: the name of the column
    group_keys: frozenset[str]
    time: str | None
    series: Series | None  #: one that was found, where no time was named
    giveaways: list[str]

    def schema(self, used: dict[int, Column]) -> Schema:
        classes, forms = list(self.labels.classes.values()), [column.form for column in used.values()]
        return Schema(self.layout, self.label, list(used), classes, self.row_word, forms, self.labels.form)

    def examples(self, used: dict[int, Column]) -> FileExamples:
        inputs = typed_columns(*map(list, zip(*used.values(), strict=True)))
        return FileExamples(inputs.take(self.labels.rows), self.labels.targets, self.lines, self.row_groups)

    def reading_alike(self, reading: Reading) -> Reading:
        texts = (c.values for c in self.roles.used.values() if isinstance(c.values, Categories))
        return reading.beside(self.layout, [*self.labels.classes, *(key for t in texts for key in t.keys)])

    def test_examples(self, table: Table) -> tuple[FileExamples, Labels]:
        """The labels also list the classes that only these rows have."""
        schema = self.schema(self.roles.used)
        *columns, answers = table.counterparts(self.layout, [*schema.used, self.label], None, "training")
        labels = labels_like(table, answers, self.labels)
        group = table.named(self.group) if self.group else None
        if group is not None and (shared := self.group_keys.intersection(table.categories(group).keys)):
            values = f"{counted(len(shared), 'value')} of {quoted(table.names[group])}"
            note(f"{table.name}: shares {values} with training, so new ones may score worse")
        inputs = schema.inputs_of(table, columns).take(labels.rows)
        return FileExamples(inputs, labels.targets, table.lines[labels.rows], RowGroups()), labels


def _column_or(table: Table, wanted: str | None, word: str) -> int | None:
    is_word = wanted is not None and wanted.lower() == word and table.named(wanted) is None
    return None if wanted is None or is_word else table.find(wanted)


def _times(table: Table, column: int | None, labels: Labels) -> np.ndarray:
    if column is None:
        return labels.rows
    times = times_in_order(table, column, "Correct it, or name another --time.")[labels.rows]
    if (blank := np.isnan(times)).any():
        raise table.problem(labels.rows[blank.argmax()], column, "is no time. Fill it in, or delete the row.")
    return times


def prepare(table: Table, selection: Selection, classify: bool) -> Study:
    declared = table.declared.label
    label = table.find(selection.special or "-1") if selection.special or declared is None else declared
    if not selection.special and declared is None:
        note(f"The label is the last column, {quoted(table.names[label])}. For another, add --label COL")
    as_written, as_text = set(table.find_all(selection.keep)), set(table.find_all(selection.categories))
    labels = read_labels(table, label, classify, label in as_written)
    if len(labels.rows) < 2:
        raise InputError(f"{table.name} has only one row with a label. Add more.")
    candidates = selection.candidates(table, label)
    group, time = _column_or(table, selection.group, NO_GROUPS), _column_or(table, selection.time, ROW_ORDER)
    for option, columns in ("--columns", candidates), ("--group", [group]), ("--time", [time]):
        if label in columns:
            raise InputError(f"{quoted(table.names[label])} is the label, so it cannot also be in {option}.")
    kept = as_written | set(candidates if selection.columns else ())

    # An id or a date ties rows together even where it is no feature.
    others = [column for column in range(len(table.names)) if column != label]
    if selection.group is None:
        group = repeated_id(table, [c for c in others if c not in kept | as_text and c != time], labels)
    roles = assign_roles(
        table, Wishes(candidates, kept, as_written, as_text, bool(selection.group)), labels, group
    )
    if not roles.used:
        raise InputError(f"{table.name} has no column to learn from.{roles.reasons} Add some, or use --keep.")
    row_groups = RowGroups(
        None if group is None else group_numbers(table, group)[labels.rows],
        None if selection.time is None else _times(table, time, labels),
    )
    used = list(roles.used.values())
    return Study(
        layout=table.names,
        row_word=table.row_word,
        lines=table.lines[labels.rows],
        unlabelled=len(table) - len(labels.rows),
        label=label,
        labels=labels,
        roles=roles,
        row_groups=row_groups,
        group=None if group is None else table.names[group],
        group_keys=frozenset(() if group is None else table.categories(group).keys) - {""},
        time=selection.time and (ROW_ORDER if time is None else table.names[time]),
        series=None if selection.time else find_series(table, others, used, labels, group is not None),
        giveaways=giveaways(used, labels, row_groups.groups),
    )
