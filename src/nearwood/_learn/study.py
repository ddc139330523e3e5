"""Looks a training table over: which columns to learn from, and what would make a score mislead."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .._tables.cells import without_values
from .._tables.columns import Column, Columns
from .._tables.roles import (
    GROUPS_ROWS,
    ColumnChoices,
    KnownLabels,
    assign_roles,
    group_numbers,
    read_id,
    repeated_id,
)
from .._tables.schema import Schema
from .._tables.spelling import Categories
from .._tables.table import Table
from .._tables.wording import InputError, listed
from .checks import as_weights
from .examples import Examples
from .folds import RowGroups
from .free_text import tells_of_label
from .signals import TimeOrder, find_series, giveaways, placeholder_in, strength
from .targets import Label


class Given(NamedTuple):
    """What comes with the table."""

    y: np.ndarray
    label: Label
    sample_weight: np.ndarray | None
    row_groups: RowGroups
    label_column: int | None = None
    group_column: int | None = None  #: this and the next are as the user named them
    time_column: int | None = None
    finds_groups: bool = True

    def without(self, missing: Sequence[str]) -> "Given":
        """Rows whose target is one of these values take no part."""
        given, classes = self, self.label.classes
        if not missing or self.label.origin is not None:
            return self
        if classes is None:
            is_missing = np.isnan(without_values(self.y, missing)).reshape(len(self.y), -1).any(axis=1)
        else:
            is_class = ~np.isin([str(name).removesuffix(".0") for name in classes], missing)
            is_missing, places = ~is_class[self.y], (is_class.cumsum() - 1).clip(0)
            given = self._replace(y=places[self.y], label=self.label._replace(classes=classes[is_class]))
        weights = ~is_missing * (1.0 if self.sample_weight is None else self.sample_weight)
        return given._replace(sample_weight=as_weights(weights, len(weights), "y, less its missing values,"))

    @property
    def known_labels(self) -> KnownLabels:
        """Of several outputs, the first."""
        rows = np.arange(len(self.y)) if self.sample_weight is None else np.flatnonzero(self.sample_weight)
        class_count = 0 if self.label.classes is None else len(self.label.classes)
        return KnownLabels(rows, self.y.reshape(len(self.y), -1)[rows, 0], class_count)


class Findings(NamedTuple):
    """Columns are named, since a model saves this."""

    dropped: dict[str, str]  #: the reasons
    group: str | None = None
    giveaways: Sequence[str] = ()
    placeholders: Sequence[tuple[str, float]] = ()  #: values that probably stand for none, with their columns

    def placeholder_note(self, cure: str) -> str | None:
        """`cure` has a gap for the value."""
        if not self.placeholders:
            return None
        _, value = self.placeholders[0]
        names = listed((repr(name) for name, other in self.placeholders if other == value), 5)
        return (
            f"{value:.0f} is common in {names}, and lies apart from the other values. It is learnt as a "
            f"value; if it means that there is none, {cure.format(f'{value:.0f}')}"
        )


class Study(NamedTuple):
    examples: Examples
    findings: Findings
    series: TimeOrder | None = None  #: one that was found, where no times were given
    #: By the name of each column that could be a feature or an id, the examples that treat it the other way.
    #: There are none if it is the only column.
    alternatives: Mapping[str, Examples | None] = MappingProxyType({})


def study_matrix(matrix: np.ndarray, given: Given, missing: Sequence[str] = ()) -> Study:
    """An array has no names to tell ids by, so it uses every column that has a value."""
    names, is_empty = list(map(str, range(matrix.shape[1]))), np.isnan(np.fmax.reduce(matrix, axis=0))
    is_empty &= not is_empty.all()
    schema = Schema.of_numbers(names, np.flatnonzero(~is_empty).tolist())._replace(missing=missing)
    examples = Examples(schema, schema.read_matrix(matrix), *given[:4])
    dropped = dict.fromkeys(compress(names, is_empty), "empty")
    return Study(examples, Findings(dropped, placeholders=_placeholders(examples, "y")))


def _placeholders(examples: Examples, label_name: str) -> list[tuple[str, float]]:
    numbers = [(name, values) for name, form, values in examples.columns if form.notation == "number"]
    if examples.label.classes is None and examples.label.origin is None:
        numbers += [(label_name, output) for output in examples.targets.values[examples.labelled_rows].T]
    found = ((name, placeholder_in(np.asarray(values))) for name, values in numbers)
    return [(name, value) for name, value in found if value is not None]


def _repeated_id(
    table: Table, choices: ColumnChoices, given: Given, others: list[int]
) -> tuple[int, Column] | None:
    if given.group_column is not None:
        return given.group_column, read_id(table, given.group_column)
    if given.row_groups.groups is not None or not given.finds_groups or len(choices.candidates) == 1:
        return None
    settled = {*choices.kept, *choices.as_text, given.time_column}
    return repeated_id(table, [column for column in others if column not in settled], given.known_labels)


def study_table(table: Table, choices: ColumnChoices, given: Given) -> Study:
    labels, (groups, times) = given.known_labels, given.row_groups
    # An id or a date ties rows together even where it is no feature.
    others = [c for c in range(table.given_width) if c != given.label_column and c not in table.unpacked]
    group, ids = _repeated_id(table, choices, given, others) or (None, None)
    if ids is not None and isinstance(ids.values, Categories):
        groups = group_numbers(ids.values)
    roles = assign_roles(table, choices, labels, group, partial(tells_of_label, labels=labels))
    if not roles.used:
        raise InputError(f"{table.name} has no column to learn from.{roles.reasons} {table.KEEP_CURE}")
    last = {group: ids} if group is not None and ids and roles.dropped.get(ids.name) == GROUPS_ROWS else {}
    columns = list(roles.used.values())
    series = find_series(table, others, columns, labels, groups is not None) if times is None else None
    time_name = (series and series.column) if given.time_column is None else table.names[given.time_column]
    timed = [each.name for each in columns if each.name == time_name and each.form.notation != "text"]
    timed += [each.name for each in columns if each.form.notation == "date"]

    def examples_of(used: dict[int, Column]) -> Examples:
        used = {column: used[column] for column in choices.candidates if column in used} | last
        schema = Schema.of(table, given.label_column, choices.candidates, used, has_id=bool(last))
        relations = RowGroups(groups, times), next(iter(timed), None), given.finds_groups
        return Examples(schema, Columns.of(used.values()), *given[:3], *relations)

    alternatives: dict[str, Examples | None] = {}
    for position, column in roles.doubtful.items():
        if position in roles.used and position != given.time_column:
            rest = {at: each for at, each in roles.used.items() if at != position}
            alternatives[column.name] = examples_of(rest) if rest else None
        elif position not in roles.used and (len(labels.rows) < 30 or strength(column.values, labels) > 0):
            alternatives[column.name] = examples_of(roles.used | {position: column})

    examples = examples_of(roles.used)
    label_name = "y" if given.label_column is None else table.names[given.label_column]
    findings = Findings(
        {name: reason for name, reason in roles.dropped.items() if not (last and reason == GROUPS_ROWS)},
        ids and ids.name,
        giveaways(columns, labels, None if groups is None else groups[labels.rows]),
        _placeholders(examples, label_name),
    )
    return Study(examples, findings, series, alternatives)
