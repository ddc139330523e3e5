"""One query's candidates, each with an interval that holds its score.

A *score* is a distance in the codes' units, negated for farthest, so lower is always better. The
*cut* is a score that no wanted point exceeds: the k-th lowest upper end, or the radius.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import inline, outline
from .._runtime.instructions import append, load_up_to
from .._runtime.lanes import Vector, bits, count_bits, lane_sum, load, prefetch, splat
from .._runtime.views import row_of
from .._search.measure import sign_of
from .._search.select import STEP, first_lanes, nth_smallest
from .codes import length_of, raised
from .rows import AXES_AT_ONCE, Rows, stored

_RELATIVE_ERROR, _LEAST_ERROR, _UNIT_VECTOR_ERROR = 1e-6, 2.0**-40, 1e-12


class Shortlists(NamedTuple):
    """Row i of each array belongs to the i-th query of a group."""

    lows: np.ndarray
    highs: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    dues: np.ndarray  #: the size at which to lower the cut again
    cuts: np.ndarray
    work: np.ndarray  #: room for one selection
    capacity: int


@inline
def add(
    lists: Shortlists, i: int, size: int, lows: Vector, highs: Vector, labels: Vector, chosen: int
) -> int:
    append(row_of(lists.lows, i), size, lows, chosen)
    append(row_of(lists.highs, i), size, highs, chosen)
    return append(row_of(lists.labels, i), size, labels, chosen)


@inline
def _keep(lists: Shortlists, i: int, lowest_high: float) -> int:
    """Keep the candidates that reach down to the cut and up past `lowest_high`. Gives how many."""
    size, kept = lists.sizes[i], 0
    for at in range(0, size, STEP):
        lows, highs = load(lists.lows, (i, at), STEP), load(lists.highs, (i, at), STEP)
        chosen = bits((lows <= lists.cuts[i]) & (highs > lowest_high)) & first_lanes(size - at)
        kept = add(lists, i, kept, lows, highs, load(lists.labels, (i, at), STEP), chosen)
    lists.sizes[i] = kept
    return kept


@outline
def tighten(lists: Shortlists, i: int, k: int) -> None:
    """Lower the cut to the k-th upper end, if there is one, and drop the candidates above the cut."""
    size = lists.sizes[i]
    if 0 < k <= size:
        kth = nth_smallest(row_of(lists.highs, i), size, k - 1, lists.work, size)[0]
        lists.cuts[i] = min(lists.cuts[i], kth)
    lists.dues[i] = min(2 * max(_keep(lists, i, -math.inf), k, 16), lists.capacity)


@inline
def drop_certain(lists: Shortlists, i: int) -> int:
    """Where the cut is the radius: drop the candidates that are surely within it, and give their number."""
    certain, cut = 0, min(lists.cuts[i], np.float32(1e38))  # an endless interval is sure of nothing
    for at in range(0, lists.sizes[i], STEP):
        inside = bits(load(lists.highs, (i, at), STEP) <= cut)
        certain += count_bits(inside & first_lanes(lists.sizes[i] - at))
    _keep(lists, i, cut)
    return certain


@inline
def _distance(kind: Any, rows: Rows, label: int, point: np.ndarray) -> float:
    """Summed in any order, so it is quick, but only within a hair of what the metric will find."""
    scale = 1 / rows.divisors[label, 1] if len(rows.divisors) else 1.0
    shrink = 1 / rows.divisors[label, 0] if len(rows.divisors) else 1.0
    total = other = splat(0.0, AXES_AT_ONCE)
    for axis in range(0, rows.points.shape[1], AXES_AT_ONCE):
        gaps = stored(rows, label, axis) * (shrink * scale) - load_up_to(point, axis, AXES_AT_ONCE)
        total, other = other + raised(kind, gaps), total
    return length_of(kind, lane_sum(total + other)) if 1e-300 < shrink < 1e300 else math.nan


@outline
def refine(
    kind: Any, metric: Any, lists: Shortlists, i: int, k: int, rows: Rows, point: np.ndarray, unit: float
) -> None:
    """Shrink the intervals by measuring the rows. The likeliest go first, as they may rule out the rest."""
    floor = _LEAST_ERROR + (_UNIT_VECTOR_ERROR * unit if len(rows.divisors) else 0.0)
    for likeliest in (True, False):
        size, cut = lists.sizes[i], lists.cuts[i]
        for at in range(size):
            low, high = lists.lows[i, at], lists.highs[i, at]
            if high <= cut or not likeliest:
                prefetch(rows.points, (lists.labels[i, min(at + 2, size - 1)], 0))
                if not high - low <= 4 * _RELATIVE_ERROR * abs(high) + 4 * floor < math.inf:
                    distance = _distance(kind, rows, lists.labels[i, at], point) * unit
                    if distance < 1e37:
                        score, error = sign_of(metric) * distance, distance * _RELATIVE_ERROR + floor
                        lists.lows[i, at], lists.highs[i, at] = score - error, score + error
        tighten(lists, i, k)
