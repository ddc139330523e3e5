"""Looks a training table over: which columns to learn from, and what would make a score mislead."""

from collections.abc import Mapping, Sequence
from itertools import compress
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .._tables.columns import Column, Columns
from .._tables.roles import ColumnChoices, KnownLabels, assign_roles, group_numbers, repeated_id
from .._tables.schema import Schema
from .._tables.table import Table
from .._tables.wording import InputError
from .examples import Examples
from .row_groups import RowGroups
from .signals import TimeOrder, find_series, giveaways, strength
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

    @property
    def known_labels(self) -> KnownLabels:
        """Of several outputs, the first."""
        rows = np.arange(len(self.y)) if self.sample_weight is None else np.flatnonzero(self.sample_weight)
        classes = self.label.classes
        return KnownLabels(
            rows, self.y.reshape(len(self.y), -1)[rows, 0], 0 if classes is None else len(classes)
        )


class Findings(NamedTuple):
    """Columns are named, since a model saves this."""

    dropped: dict[str, str]  #: the reasons
    group: str | None = None
    giveaways: Sequence[str] = ()


class Study(NamedTuple):
    examples: Examples
    findings: Findings
    series: TimeOrder | None = None  #: one that was found, where no times were given
    #: By the name of each column that could be a feature or an id, the examples that treat it the other way.
    #: There are none if it is the only column.
    alternatives: Mapping[str, Examples | None] = MappingProxyType({})


def study_matrix(matrix: np.ndarray, given: Given) -> Study:
    """An array has no names to tell ids by, so it uses every column that has a value."""
    names, is_empty = list(map(str, range(matrix.shape[1]))), np.isnan(np.fmax.reduce(matrix, axis=0))
    is_empty &= not is_empty.all()
    schema = Schema.of_numbers(names, np.flatnonzero(~is_empty).tolist())
    examples = Examples(schema, schema.read_matrix(matrix), *given[:4])
    return Study(examples, Findings(dict.fromkeys(compress(names, is_empty), "empty")))


def study_table(table: Table, choices: ColumnChoices, given: Given) -> Study:
    labels, group, (groups, times) = given.known_labels, given.group_column, given.row_groups
    # An id or a date ties rows together even where it is no feature.
    others = [c for c in range(table.given_width) if c != given.label_column and c not in table.unpacked]
    if group is None and groups is None and given.finds_groups:
        settled = {*choices.kept, *choices.as_text, given.time_column}
        group = repeated_id(table, [column for column in others if column not in settled], labels)
    row_groups = RowGroups(groups if group is None else group_numbers(table, group), times)
    roles = assign_roles(table, choices, labels, group)
    if not roles.used:
        raise InputError(f"{table.name} has no column to learn from.{roles.reasons} {table.KEEP_CURE}")

    def examples_of(used: dict[int, Column], row_groups: RowGroups = row_groups) -> Examples:
        used = {column: used[column] for column in choices.candidates if column in used}
        schema = Schema.of(table, given.label_column, choices.candidates, used)
        return Examples(schema, Columns.of(used.values()), *given[:3], row_groups)

    alternatives: dict[str, Examples | None] = {}
    for position, column in roles.doubtful.items():
        if position in (given.group_column, given.time_column):
            continue
        if position in roles.used:
            rest = {at: each for at, each in roles.used.items() if at != position}
            alternatives[column.name] = examples_of(rest) if rest else None
        elif len(labels.rows) < 30 or strength(column.values, labels) > 0:
            ungrouped = RowGroups(None, times) if position == group else row_groups
            alternatives[column.name] = examples_of(roles.used | {position: column}, ungrouped)

    used, groups = list(roles.used.values()), row_groups.groups
    leaks = giveaways(used, labels, None if groups is None else groups[labels.rows])
    findings = Findings(roles.dropped, None if group is None else table.names[group], leaks)
    series = find_series(table, others, used, labels, groups is not None) if times is None else None
    return Study(examples_of(roles.used), findings, series, alternatives)
