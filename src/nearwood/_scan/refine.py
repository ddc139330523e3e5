"""Shrinks the candidates' intervals to almost nothing, by a quick sum over their stored rows.

The metric must add axes in order, which takes rows in eights. This adds them in any order, and
leaves the metric little more than the winners.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline, outline, split_by
from .._runtime.lanes import lane_sum, load, load_up_to, splat
from .._search.batch import Batch, query_at
from .._search.protocol import NO_POINT
from .codes import LEAST_SLACK, PointCodes, QueryCodes, number_at
from .filters import Filter, add_axes, can_refine, refined
from .rows import AXES_AT_ONCE, NumberType, StoredRows, elements_of, stored
from .shortlist import Shortlists, likely_cut, tighten

_NARROW, _UNIT_VECTOR_ERROR = 4e-6, 1e-12  # an interval that is not worth refining, for its score
_BYTES_IN_CACHE = 1 << 21


class Scan(NamedTuple):
    """What stays the same throughout a search. It has no metric, so all metrics share the sweep's code."""

    kind: Filter
    sign: float  #: 1 if better is nearer, -1 if it is farther
    rows: StoredRows
    codes: PointCodes
    issued: int
    batch: Batch
    queries: QueryCodes
    scaled: np.ndarray  #: room for one query
    transposed: np.ndarray  #: and for one block's codes, where those are the rows


@split_by(add_axes)
def _sum_of_terms(
    kind: Filter, number_type: NumberType, rows: StoredRows, number: int, next_number: int, point: np.ndarray
) -> float:
    scale = 1.0 if rows.divisors is None else 1 / rows.divisors[number, 0] / rows.divisors[number, 1]
    a = b = c = d = splat(0.0, AXES_AT_ONCE)
    whole = len(point) - len(point) % (4 * AXES_AT_ONCE)
    for start in range(0, whole, 4 * AXES_AT_ONCE):  # four sums, so that none waits for its last addition
        for axis in (start, start + AXES_AT_ONCE, start + 2 * AXES_AT_ONCE, start + 3 * AXES_AT_ONCE):
            x = stored(number_type, rows, number, next_number, axis)
            a, b, c, d = b, c, d, add_axes(kind, a, x, scale, load(point, axis, AXES_AT_ONCE))
    for axis in range(whole, len(point), AXES_AT_ONCE):
        x = stored(number_type, rows, number, next_number, axis)
        a = add_axes(kind, a, x, scale, load_up_to(point, axis, AXES_AT_ONCE))
    return lane_sum(a + b + (c + d)) if 1e-300 < scale < 1e300 else math.nan


@split_by(elements_of, inlined=False)
def _sum_over_row(
    number_type: NumberType, kind: Filter, rows: StoredRows, number: int, next_number: int, point: np.ndarray
) -> float:
    return _sum_of_terms(kind, number_type, rows, number, next_number, point)


@inline
def _next_to_refine(lists: Shortlists, i: int, at: int, floor: float) -> int:
    """The first candidate from here on that reaches down to the guess and is not yet refined, or the end."""
    while at < lists.sizes[i]:
        low, high = lists.lows[i, at], lists.highs[i, at]
        narrow = high - low <= _NARROW * abs(high) + 4 * (floor + LEAST_SLACK) < math.inf
        if low <= lists.guesses[i] and not narrow:
            break
        at += 1
    return at


@outline
def _refine_some(scan: Scan, lists: Shortlists, i: int, row: int, end_number: int) -> None:
    """From the cursor up to this point number."""
    rows, point = scan.rows, query_at(scan.batch, row, 0.0).point
    floor = 0.0 if rows.divisors is None else _UNIT_VECTOR_ERROR * scan.codes.unit
    at, size = _next_to_refine(lists, i, lists.cursors[i], floor), lists.sizes[i]
    while at < size and lists.numbers[i, at] < end_number:
        following = _next_to_refine(lists, i, at + 1, floor)
        place, next_place = lists.numbers[i, at], lists.numbers[i, min(following, size - 1)]
        number, next_number = number_at(scan.codes, place), number_at(scan.codes, next_place)
        total = _sum_over_row(rows.number_type, scan.kind, rows, number, next_number, point)
        score, error = refined(scan.kind, scan.codes, scan.queries, i, place, total)
        if abs(score) + error < 1e37:
            lists.lows[i, at] = scan.sign * score - (error + floor)
            lists.highs[i, at] = scan.sign * score + (error + floor)
        at = following
    lists.cursors[i] = at


@outline
def refine(
    scan: Scan, lists: Shortlists, order: np.ndarray, first: int, stop: int, k: int, enough: int
) -> None:
    """Thin the lists from `first` to `stop`, refining those that still have more than `enough`.

    The candidates that reach the likely cut go first, and rule out nearly all others. They go by ranges of
    numbers, so that a row that is on several lists comes from memory once.
    """
    for i in range(first, stop):
        lists.cursors[i] = NO_POINT  # past the end of any list
        if not math.isnan(lists.cuts[i]):
            tighten(lists, i, k)
            if k and lists.sizes[i] > enough and can_refine(scan.kind):
                lists.cursors[i] = 0
                lists.guesses[i] = likely_cut(lists, i, k) if lists.sizes[i] >= k else math.inf
    window = scan.issued if stop - first == 1 else _BYTES_IN_CACHE // scan.rows.memory.shape[1]
    for start in range(0, scan.issued, window + 1):
        for i in range(first, stop):
            if lists.cursors[i] < lists.sizes[i]:
                _refine_some(scan, lists, i, order[i], start + window + 1)
    for i in range(first, stop):
        if lists.cursors[i] == lists.sizes[i]:
            tighten(lists, i, k)
            if lists.sizes[i] > enough:
                lists.cursors[i], lists.guesses[i] = 0, math.inf
                _refine_some(scan, lists, i, order[i], scan.issued)
                tighten(lists, i, k)
