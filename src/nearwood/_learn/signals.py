"""Signs that a score would mislead: a column that gives the label away, a series, and a code for no value.

The first two rest on one measure: how alike the labels of rows are that stand side by side in some order.
"""

import re
from typing import NamedTuple

import numpy as np

from .._tables.column_names import names_moment, names_time
from .._tables.columns import Column, Values
from .._tables.forms import notation_of, times_in_order
from .._tables.roles import KnownLabels, counts_rows
from .._tables.spelling import Categories
from .._tables.table import Table
from .._tables.wording import InputError

_FEWEST_ROWS = 30
_MOST_ROWS = 5000  # more would not change the answer
_GIVEAWAY = 0.98
_SMOOTH = 0.75  # for a measurement from one row to the next
_FEWEST_MOMENTS = 8


def _likeness(first: np.ndarray, second: np.ndarray, is_class: bool, allowed_changes: int = 0) -> float:
    """1 if the pairs are equal, and about 0 if they are no closer than any two."""
    both = np.concatenate([first, second])
    if is_class:
        apart = max(0, int((first != second).sum()) - allowed_changes) / len(first)
        by_chance = 1 - np.square(np.bincount(both) / len(both)).sum()
    else:
        apart, by_chance = np.square(first - second).mean(), 2 * both.var()
    return float(1 - apart / by_chance) if by_chance > 0 else 0.0


def _beyond_chance(rows: int) -> float:
    return max(0.05, 3.5 / rows**0.5)


def strength(values: Values, labels: KnownLabels, groups: np.ndarray | None = None) -> float:
    """The share of the label's spread that these values alone explain, or 0 if that could be chance."""
    # Shuffled, so that rows with equal values stand in no telling order.
    sample = np.random.default_rng(0).permutation(len(labels.rows))[:_MOST_ROWS]
    if groups is not None:  # a group's rows are alike in everything
        sample = sample[np.sort(np.unique(groups[sample], return_index=True)[1])]
    keys = (values.codes if isinstance(values, Categories) else values)[labels.rows[sample]]
    order = np.argsort(keys, kind="stable")
    keys, targets = keys[order], labels.values[sample[order]]
    pairs = np.flatnonzero(np.diff(keys) == 0) if isinstance(values, Categories) else np.arange(len(keys) - 1)
    if len(pairs) < max(10, len(keys) // 4):
        return 0.0
    # Numbers that part the classes perfectly still have a change between each class and the next.
    borders = 0 if isinstance(values, Categories) else min(labels.class_count - 1, len(pairs) // 10)
    found = _likeness(targets[pairs], targets[pairs + 1], labels.class_count > 0, borders)
    return found if found > _beyond_chance(len(pairs)) else 0.0


def giveaways(columns: list[Column], labels: KnownLabels, groups: np.ndarray | None) -> list[str]:
    """The columns that each predict the label almost without fault."""
    others = len(labels.rows) - (np.bincount(labels.values).max() if labels.class_count else 0)
    if len(labels.rows) < _FEWEST_ROWS or others < 10:
        return []
    return [column.name for column in columns if strength(column.values, labels, groups) >= _GIVEAWAY]


class TimeOrder(NamedTuple):
    column: str | None  #: None for the order of the rows
    times: np.ndarray  #: of every row


def _runs_one_way(times: np.ndarray, share: float) -> bool:
    steps = np.diff(times)
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= share * np.count_nonzero(steps) > 0)


def _dated_series(table: Table, column: int, labels: KnownLabels) -> TimeOrder | None:
    name = table.names[column]
    is_moment = names_moment(name) or notation_of(table, column) == "date"
    if not (is_moment or names_time(name)):
        return None
    try:
        all_times = times_in_order(table, column, "")
    except InputError:
        return None
    times = all_times[labels.rows]
    if np.isnan(times).any() or len(np.unique(times)) < _FEWEST_MOMENTS:
        return None
    # Several series may follow each other, or the rows may have been shuffled.
    in_series = _runs_one_way(times, 0.85 if is_moment else 1)
    is_telling = in_series or (is_moment and strength(all_times, labels) > 0.2)
    return TimeOrder(name, all_times) if is_telling else None


def _rows_form_a_series(columns: list[Column], labels: KnownLabels) -> bool:
    """Each row is like the one before it, and not because the table is sorted by its label."""
    targets = labels.values
    changes = np.count_nonzero(np.diff(targets))
    is_sorted = changes < labels.class_count if labels.class_count else _runs_one_way(targets, 1)
    alike = _likeness(targets[:-1], targets[1:], labels.class_count > 0)
    if is_sorted or alike < max(0.3, _beyond_chance(len(targets))):
        return False
    numbers = {c.name: c.values[~np.isnan(c.values)] for c in columns if isinstance(c.values, np.ndarray)}
    if any(names_time(name) and counts_rows(values) for name, values in numbers.items()):
        return True
    smoothness = [_likeness(values[:-1], values[1:], False) for values in numbers.values() if len(values) > 1]
    return alike > 0.5 and bool(smoothness) and bool(np.median(smoothness) > _SMOOTH)


def find_series(
    table: Table, candidates: list[int], used: list[Column], labels: KnownLabels, is_grouped: bool
) -> TimeOrder | None:
    """The order in time of the rows, if they show one."""
    if len(labels.rows) < _FEWEST_ROWS:
        return None
    for column in candidates:
        if series := _dated_series(table, column, labels):
            return series
    # The rows of a group follow each other too, and are already kept together.
    is_series = not is_grouped and _rows_form_a_series(used, labels)
    return TimeOrder(None, np.arange(len(table))) if is_series else None


def placeholder_in(values: np.ndarray) -> float | None:
    """A value such as -999 that probably stands for "not measured": a heap that lies apart from the rest."""
    values = values[:: 1 + len(values) // _MOST_ROWS]
    for extreme in np.fmin.reduce(values), np.fmax.reduce(values):
        count = np.count_nonzero(values == extreme)
        if extreme == 0 or extreme % 1 or count < max(3, len(values) / 500):
            continue
        rest, counts = np.unique(values[(values != extreme) & ~np.isnan(values)], return_counts=True)
        if len(rest) < 5:
            continue
        gap, steps = np.abs(rest - extreme).min(), np.diff(rest)
        is_only_negative = extreme < 0 <= rest[0] and (gap > 3 * steps.mean() or count > 5 * counts[0])
        is_code = extreme < 0 or re.fullmatch(r"9{2,}|10{3,}", f"{extreme:.0f}")
        if is_only_negative or (is_code and gap > np.ptp(rest) / 2 and gap > 5 * steps.max()):
            return float(extreme)
    return None
