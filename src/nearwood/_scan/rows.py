"""The scan's points, one row each, and how rows become a block for the shared metrics."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.instructions import load_up_to, store_transposed
from .._runtime.lanes import Vector, convert, load, prefetch, splat
from .._runtime.views import row_of
from .._search.protocol import divisors_of, point_gap

AXES_AT_ONCE = 8


class Rows(NamedTuple):
    points: np.ndarray
    #: Under cosine, the two numbers that make each row a unit vector. Keeping the unit vectors in
    #: float64 instead would triple the memory. Otherwise empty.
    divisors: np.ndarray


@inline
def stored(rows: Rows, row: int, axis: int) -> Vector:
    """Coordinates from `axis` on, and zeros past the last."""
    return convert(load_up_to(row_of(rows.points, row), axis, AXES_AT_ONCE), np.float64)


@inline
def measured(rows: Rows, row: int, axis: int) -> Vector:
    """Likewise, as the metric sees them."""
    x = stored(rows, row, axis)
    return x / rows.divisors[row, 0] / rows.divisors[row, 1] if len(rows.divisors) else x


class EightPoints(NamedTuple):
    """The points `array[0, axis, lane]`. Where there are fewer, the last is repeated."""

    array: np.ndarray

    def gaps(self, space: Any, point: np.ndarray, axis: int) -> Vector:
        return point_gap(space, load(self.array, axis * 8, 8), point, axis)

    def present(self) -> Vector:
        return splat(True, 8)


@inline
def transpose_eight(rows: Rows, labels: np.ndarray, next_labels: np.ndarray, room: np.ndarray) -> None:
    """Lay out eight rows axis by axis, and start fetching the next eight."""
    for axis in range(0, rows.points.shape[1], AXES_AT_ONCE):
        for lane in range(8):
            prefetch(rows.points, (next_labels[lane], axis))
        eight = (
            measured(rows, labels[0], axis),
            measured(rows, labels[1], axis),
            measured(rows, labels[2], axis),
            measured(rows, labels[3], axis),
            measured(rows, labels[4], axis),
            measured(rows, labels[5], axis),
            measured(rows, labels[6], axis),
            measured(rows, labels[7], axis),
        )
        store_transposed(room, axis * 8, 8, eight)


@Kernel
def find_divisors(norm: Any, rows: Rows, start: int, stop: int) -> None:
    for row in range(start, stop):
        rows.divisors[row, 0], rows.divisors[row, 1] = divisors_of(norm, row_of(rows.points, row))
