"""A batch of queries as the kernels take it, and the rules that hide points from them."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.kernel import as_int, inline
from .._runtime.lanes import Vector, bits, gather, infinity, select
from .._runtime.views import absent, part
from .measure import Metric, reach_of
from .protocol import NO_POINT, NOT_STORED, Key, Query, key_with_ordinal, ordinal_of

#: What a kernel gives, in place of the row that it got to, for a coordinate beyond the batch's limit.
OUT_OF_RANGE = -1


class OutOfRangeError(Exception):
    """A kernel met such a coordinate. The caller knows what to make of it."""


def checked_row(reached: int) -> int:
    if reached == OUT_OF_RANGE:
        raise OutOfRangeError
    return reached


class Batch(NamedTuple):
    points: np.ndarray  #: float64, row after row
    width: int
    limit: float  #: on the size of a coordinate
    radius: float = math.inf
    radii: np.ndarray | None = None  #: one for each row, in place of `radius`
    by_key: bool = False  #: radii are keys, for callers whose boundary is on the sum and not on its root
    own: np.ndarray | None = None  #: for each row, its own point number or NOT_STORED
    only_later: bool = False  #: leave out all numbers below its own too
    groups: np.ndarray | None = None  #: for each row, the group that it searches
    allowed: np.ndarray | None = None  #: a column of bytes, with a flag for each point number
    root: int = 0  #: the node of a tree at which rows with no home start

    @property
    def rows(self) -> int:
        return len(self.points) // self.width

    def part(self, rows: slice | np.ndarray) -> "Batch":
        by_row = self.radii, self.own, self.groups
        radii, own, groups = (None if array is None else array[rows].copy() for array in by_row)
        table = self.points.reshape(-1, self.width)
        points = table[rows].flatten() if isinstance(rows, slice) else table.take(rows, axis=0).ravel()
        return self._replace(points=points, radii=radii, own=own, groups=groups)


def batch_flags(by_number: np.ndarray) -> np.ndarray:
    """As a batch takes them: a column of bytes, with a last 0 for empty lanes."""
    return np.append(by_number, False).view(np.uint8).reshape(-1, 1)


@inline
def plain_batch(
    points: np.ndarray, width: int, radius: float, by_key: bool, allowed: np.ndarray | None
) -> Batch:
    """Of points that have been checked, made inside a kernel."""
    none = absent(NO_POINT, 1)
    return Batch(points, width, math.inf, radius, absent(0.0, 1), by_key, none, False, none, allowed, 0)


@inline
def radius_of(batch: Batch, row: int) -> float:
    return batch.radius if batch.radii is None else batch.radii[row]


@inline
def reach_for(metric: Metric, batch: Batch, radius: float) -> Key:
    if batch.by_key or radius == math.inf:
        return key_with_ordinal(metric.space, ordinal_of(metric.space, radius))
    return reach_of(metric.norm, metric.space, radius)


@inline
def query_at(batch: Batch, row: int, reach: Key) -> Query:
    own = NOT_STORED if batch.own is None else as_int(batch.own[row])
    return Query(row, part(batch.points, row * batch.width, batch.width), reach, own)


@inline
def limited_query(metric: Metric, batch: Batch, row: int) -> Query:
    return query_at(batch, row, reach_for(metric, batch, radius_of(batch, row)))


@inline
def in_range(point: np.ndarray, limit: float) -> bool:
    fits = True
    for axis in range(len(point)):
        fits &= bool(abs(np.float64(point[axis])) <= limit)  # false for NaN too
    return fits


@inline
def excludes_points(batch: Batch) -> bool:
    return (batch.own is not None) | (batch.allowed is not None)


@inline
def is_left_out(numbers: Any, own: Any, only_later: bool) -> Any:
    """Whether a stored point, as a query, must not find these. For numbers, vectors and arrays alike."""
    return (numbers <= own) & (numbers >= (0 if only_later else own))


def own_hits(own: Any, allowed: Any) -> Any:
    """For counts that left nothing out: which of these queries counted itself, as any radius does.

    `allowed` is None, or has a flag for each point number.
    """
    return (own != NOT_STORED) & (allowed is None or allowed[own].reshape(-1) != 0)


@inline
def mask_excluded(batch: Batch, query: Query, keys: Vector, numbers: Vector) -> Vector:
    """`keys`, with those of the points that this query must not see made infinite."""
    hidden = is_left_out(numbers, query.own, batch.only_later)
    if batch.allowed is not None:
        hidden = hidden | (gather(batch.allowed, min(numbers, len(batch.allowed) - 1), 0) == 0)
    return select(hidden, infinity(keys), keys) if bits(hidden) else keys
