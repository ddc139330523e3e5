"""The scan's points, one row each, and how rows become a block for the shared metrics."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, inline, outline
from .._runtime.lanes import Vector, convert, load, load_up_to, prefetch, splat, store_transposed
from .._runtime.views import row_of
from .._search.protocol import Norm, Space, divisors_of, point_gap

AXES_AT_ONCE = 8


class Rows(NamedTuple):
    points: np.ndarray
    #: Under cosine, the two numbers that make each row a unit vector. Keeping the unit vectors in
    #: float64 instead would triple the memory. Otherwise None.
    divisors: np.ndarray | None


@inline
def stored(rows: Rows, row: int, axis: int) -> Vector:
    """Coordinates from `axis` on, and zeros past the last."""
    return convert(load_up_to(row_of(rows.points, row), axis, AXES_AT_ONCE), np.float64)


@inline
def measured(rows: Rows, row: int, axis: int) -> Vector:
    """Likewise, as the metric sees them."""
    x = stored(rows, row, axis)
    return x if rows.divisors is None else x / rows.divisors[row, 0] / rows.divisors[row, 1]


class EightPoints(NamedTuple):
    """The points `array[axis * 8 + lane]`. Where there are fewer, the last is repeated."""

    array: np.ndarray
    axes: int

    def axes_of(self) -> int:
        return self.axes

    def gaps(self, space: Space, point: np.ndarray, axis: int) -> Vector:
        return point_gap(space, load(self.array, axis * 8, 8), point, axis)

    def present(self) -> Vector:
        return splat(True, 8)


@outline
def transpose_eight(rows: Rows, numbers: np.ndarray, next_numbers: np.ndarray, room: np.ndarray) -> None:
    """Lay out eight rows axis by axis, and start fetching the next eight."""
    for axis in range(0, rows.points.shape[1], AXES_AT_ONCE):
        for lane in range(8):
            prefetch(rows.points, (next_numbers[lane], axis))
        eight = (
            measured(rows, numbers[0], axis),
            measured(rows, numbers[1], axis),
            measured(rows, numbers[2], axis),
            measured(rows, numbers[3], axis),
            measured(rows, numbers[4], axis),
            measured(rows, numbers[5], axis),
            measured(rows, numbers[6], axis),
            measured(rows, numbers[7], axis),
        )
        store_transposed(room, axis * 8, 8, eight)


@Kernel
def find_divisors(norm: Norm, points: np.ndarray, divisors: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        divisors[row, 0], divisors[row, 1] = divisors_of(norm, row_of(points, row))
