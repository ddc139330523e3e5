"""Decides, query by query, whether integer coordinates need integer keys."""

import numpy as np

from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import Vector
from .._runtime.views import row_of
from .protocol import Norm, combine, point_gap, term
from .spaces import GREATEST_EXACT_INTEGER, GREATEST_INTEGER_KEY, Integers, Outside


@inline
def needs_integer_keys(norm: Norm, low: np.ndarray, high: np.ndarray, point: np.ndarray) -> bool:
    """Whether the key of the box's far corner is past what float64 holds, but fits uint64."""
    rounded, wrapped = 0.0, np.uint64(0)
    for axis in range(len(point)):
        x = np.int64(point[axis])
        gap = max(abs(x - np.int64(low[axis])), abs(x - np.int64(high[axis])))
        rounded = combine(norm, rounded, term(norm, np.float64(gap)))
        wrapped = combine(norm, wrapped, term(norm, np.uint64(gap)))
    overflowed = rounded - np.float64(wrapped) > 2.0**63
    return rounded >= GREATEST_EXACT_INTEGER and not overflowed and bool(wrapped <= GREATEST_INTEGER_KEY)


@Kernel
def mark_integer_rows(
    norm: Norm, low: np.ndarray, high: np.ndarray, points: np.ndarray, marks: np.ndarray
) -> None:
    for row in range(len(marks)):
        marks[row] = needs_integer_keys(norm, low, high, row_of(points, row))


class IntegerOutside(Integers):
    """Exact gaps to a box, given as for `Outside`."""

    __slots__ = ()
    point_gap = Outside.point_gap

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        far_corner = len(point) // 2 + axis
        below = point_gap(Integers(), min(high, point[axis]), point, axis)
        return max(below, point_gap(Integers(), max(low, point[far_corner]), point, far_corner))
