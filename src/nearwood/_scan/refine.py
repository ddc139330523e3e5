"""Shrinks the candidates' intervals to almost nothing, by a quick sum over their stored rows.

The metric must add axes in order, which takes rows in eights. This adds them in any order, and
leaves the metric little more than the winners.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline, outline
from .._runtime.lanes import lane_sum, load_up_to, prefetch, splat
from .._runtime.views import row_of
from .._search.batch import Batch
from .._search.protocol import NO_POINT
from .codes import Codes, Filter, length_of, raised
from .rows import AXES_AT_ONCE, Rows, stored
from .shortlist import Shortlists, tighten

_RELATIVE_ERROR, _LEAST_ERROR, _UNIT_VECTOR_ERROR = 1e-6, 2.0**-40, 1e-12
_COORDINATES_IN_CACHE = 1 << 19


class Scan(NamedTuple):
    """What stays the same throughout a search. It has no metric, so all metrics share the sweep's code."""

    kind: Filter
    sign: float  #: 1 if better is nearer, -1 if it is farther
    rows: Rows
    codes: Codes
    issued: int
    batch: Batch
    queries: Rows  #: the batch's points again


@inline
def _distance(scan: Scan, number: int, point: np.ndarray, next_number: int) -> float:
    rows, scale = scan.rows, 1.0
    if rows.divisors is not None:
        scale = 1 / rows.divisors[number, 0] / rows.divisors[number, 1]
    total = other = splat(0.0, AXES_AT_ONCE)
    for axis in range(0, len(point), AXES_AT_ONCE):
        prefetch(rows.points, (next_number, axis))
        gaps = stored(rows, number, axis) * scale - load_up_to(point, axis, AXES_AT_ONCE)
        total, other = other + raised(scan.kind, gaps), total
    return (
        length_of(scan.kind, lane_sum(total + other)) * scan.codes.unit
        if 1e-300 < scale < 1e300
        else math.nan
    )


@outline
def _refine_some(scan: Scan, lists: Shortlists, i: int, row: int, end_number: int, highest: float) -> None:
    """From the cursor up to this number, refine the candidates whose interval ends by `highest`."""
    floor = _LEAST_ERROR + (0.0 if scan.rows.divisors is None else _UNIT_VECTOR_ERROR * scan.codes.unit)
    at, size = lists.cursors[i], lists.sizes[i]
    while at < size and lists.numbers[i, at] < end_number:
        low, high, following = lists.lows[i, at], lists.highs[i, at], at + 1
        while following < size and lists.highs[i, following] > highest:
            following += 1
        if high <= highest and not high - low <= 4 * (_RELATIVE_ERROR * abs(high) + floor) < math.inf:
            next_number = lists.numbers[i, min(following, size - 1)]
            distance = _distance(scan, lists.numbers[i, at], row_of(scan.queries.points, row), next_number)
            if distance < 1e37:
                score, error = scan.sign * distance, distance * _RELATIVE_ERROR + floor
                lists.lows[i, at], lists.highs[i, at] = score - error, score + error
        at = following
    lists.cursors[i] = at


@outline
def refine(
    scan: Scan, lists: Shortlists, order: np.ndarray, first: int, stop: int, k: int, enough: int
) -> None:
    """Thin the lists from `first` to `stop`, refining those that still have more than `enough`.

    The likeliest candidates go first, as they may rule out many others. The rest go by ranges of
    numbers, so that a row that is on several lists comes from memory once.
    """
    for i in range(first, stop):
        lists.cursors[i] = NO_POINT  # past the end of any list
        if not math.isnan(lists.cuts[i]):
            tighten(lists, i, k)
            if k and lists.sizes[i] > enough:
                lists.cursors[i] = 0
                _refine_some(scan, lists, i, order[i], scan.issued, np.float64(lists.cuts[i]))
                tighten(lists, i, k)
                lists.cursors[i] = 0
    window = scan.issued if stop - first == 1 else _COORDINATES_IN_CACHE // scan.batch.width
    for start in range(0, scan.issued, window + 1):
        for i in range(first, stop):
            _refine_some(scan, lists, i, order[i], start + window + 1, math.inf)
    for i in range(first, stop):
        if lists.cursors[i] == lists.sizes[i]:
            tighten(lists, i, k)
