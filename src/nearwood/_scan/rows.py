"""The scan's points, one row each, and how rows become a leaf for the shared metrics."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.instructions import load_up_to, store_transposed
from .._runtime.lanes import Vector, convert, load, positions, select, store
from .._runtime.views import row_of
from .._search.protocol import LEAF, divisors_of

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


@inline
def fill_leaf(rows: Rows, labels: np.ndarray, count: int, leaf: np.ndarray) -> None:
    """Lay `count` rows out as `leaf[0, axis, lane]`. `labels` names valid rows up to a multiple of 8."""
    axes = rows.points.shape[1]
    for lane in range(0, count, 8):
        for axis in range(0, axes, AXES_AT_ONCE):
            eight = (
                measured(rows, labels[lane], axis),
                measured(rows, labels[lane + 1], axis),
                measured(rows, labels[lane + 2], axis),
                measured(rows, labels[lane + 3], axis),
                measured(rows, labels[lane + 4], axis),
                measured(rows, labels[lane + 5], axis),
                measured(rows, labels[lane + 6], axis),
                measured(rows, labels[lane + 7], axis),
            )
            store_transposed(leaf, axis * LEAF + lane, LEAF, eight)
    first = load(leaf, 0, LEAF)
    store(leaf, 0, select(positions(first) < count, first, math.inf))


@Kernel
def find_divisors(norm: Any, rows: Rows, start: int, stop: int) -> None:
    for row in range(start, stop):
        rows.divisors[row, 0], rows.divisors[row, 1] = divisors_of(norm, row_of(rows.points, row))
