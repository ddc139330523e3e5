"""A batch of queries as the kernels take it, and the rules that hide points from them."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import Vector, bits, gather, infinity, select
from .._runtime.views import part
from .measure import reach_of
from .protocol import Query, key_number, numbered_key

NO_RADII = np.empty(0)
NO_LABELS = np.empty(0, np.int32)
ALL_ALLOWED = np.empty((0, 1), np.uint8)

#: What a kernel gives, in place of the row that it got to, for a coordinate beyond the batch's limit.
OUT_OF_RANGE = -1


class OutOfRangeError(Exception):
    """A kernel met such a coordinate. The caller knows what to make of it."""


class Batch(NamedTuple):
    points: np.ndarray  #: float64, row after row
    width: int
    limit: float  #: on the size of a coordinate
    radius: float = math.inf
    radii: np.ndarray = NO_RADII  #: one for each row, in place of `radius`
    by_key: bool = False  #: radii are keys, for callers whose boundary is on the sum and not on its root
    own: np.ndarray = NO_LABELS  #: for each row, a label to leave out
    only_later: bool = False  #: leave out all labels below that one too
    allowed: np.ndarray = ALL_ALLOWED  #: a column with a flag for each label

    @property
    def rows(self) -> int:
        return len(self.points) // self.width

    def among(self, mask: np.ndarray) -> "Batch":
        """With a boolean for each label, of which there is at least one."""
        return Batch(*self[:-1], mask.view(np.uint8).reshape(-1, 1))  # quicker than `_replace`

    def part(self, rows: slice | np.ndarray) -> "Batch":
        radii, own = (array[rows].copy() if len(array) else array for array in (self.radii, self.own))
        return self._replace(points=self.points.reshape(-1, self.width)[rows].flatten(), radii=radii, own=own)


@inline
def radius_of(batch: Batch, row: int) -> float:
    return batch.radii[row] if len(batch.radii) else batch.radius


@inline
def reach_for(metric: Any, batch: Batch, radius: float) -> Any:
    if batch.by_key or radius == math.inf:
        return numbered_key(metric.space, key_number(metric.space, radius))
    return reach_of(metric, radius)


@inline
def query_at(batch: Batch, row: int, reach: Any) -> Query:
    own = as_int(batch.own[row]) if len(batch.own) else -1
    return Query(row, part(batch.points, row * batch.width, batch.width), reach, own)


@inline
def in_range(point: np.ndarray, limit: float) -> bool:
    fits: Any = True
    for axis in range(len(point)):
        fits &= abs(np.float64(point[axis])) <= limit  # false for NaN too
    return fits


@inline
def hides_points(batch: Batch) -> bool:
    return len(batch.own) + len(batch.allowed) > 0


@inline
def screen(batch: Batch, query: Query, keys: Vector, labels: Vector) -> Vector:
    """`keys`, with those of the points that this query must not see made infinite."""
    hidden = (labels <= query.own) & (labels >= (0 if batch.only_later else query.own))
    if len(batch.allowed):
        hidden = hidden | (gather(batch.allowed, min(labels, len(batch.allowed) - 1), 0) == 0)
    return select(hidden, infinity(keys), keys) if bits(hidden) else keys
