"""What a search asks of norms, spaces and collectors.

Each function runs the method of the same name on its first argument, a NamedTuple, or its own
body where there is no such method. The choice is made at compile time, so it costs nothing.

A *key* orders like a distance but skips the final root. It is a float64 from zero up, or a uint64
where integers are ranked exactly. A *label* is a point's int32 number inside one index; labels
order like ids.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import by_type
from .._runtime.lanes import Vector, reinterpret

LEAF = 32  #: points measured at once
FAN = 8  #: boxes measured at once
NO_LABEL: Any = np.int32(2**31 - 1)
MISSING = 2**52 + 2**31 - 1

_GREATEST_FLOAT = float(np.finfo(np.float64).max)
_GREATEST_FLOAT_BITS = int(np.float64(_GREATEST_FLOAT).view(np.int64))


class Query(NamedTuple):
    """One row of a batch."""

    row: int
    point: np.ndarray
    reach: Any  #: the greatest key within the radius
    own: int  #: a label to leave out, or -1


# ---- A norm turns gaps along the axes into a key


@by_type
def term(norm: Any, gap: Vector) -> Any:
    """What one axis contributes."""
    return abs(gap)


@by_type
def combine(norm: Any, total: Any, term: Any) -> Any:
    """`total` with one more axis."""
    return total + term


@by_type
def to_key(norm: Any, total: Any, outward: float) -> Vector:
    """The key for a total. A lower or upper bound (`outward` -1 or 1) must allow for any error."""
    return total


@by_type
def to_distance(norm: Any, key: float) -> float:
    """Must never decrease as the key grows."""
    return key


@by_type
def from_distance(norm: Any, distance: float) -> float:
    """Roughly the inverse of `to_distance`."""
    return distance


@by_type
def embed(norm_or_space: Any, given: np.ndarray, point: np.ndarray) -> bool:
    """Write the coordinates that are measured for a given point. False if there are none."""
    for axis in range(len(given)):
        point[axis] = given[axis]
    return True


@by_type
def divisors_of(norm: Any, given: np.ndarray) -> tuple[float, float]:
    """For a norm that embeds a point by dividing it by two numbers in turn: those numbers."""
    return 1.0, 1.0


# ---- A space measures gaps. The defaults are those of ordinary coordinates.


@by_type
def point_gap(space: Any, x: Vector, point: np.ndarray, axis: int) -> Vector:
    """The separation of `x` from the point along one axis. Its sign does not matter."""
    return x - point[axis]


@by_type
def least_gap(space: Any, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
    """At most the size of `point_gap` for any x from `low` to `high`."""
    return min(max(point[axis], low), high) - point[axis]


@by_type
def greatest_gap(space: Any, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
    """At least the size of `point_gap` for any x from `low` to `high`."""
    return max(point[axis] - low, high - point[axis])


@by_type
def clearance(space: Any, low: float, high: float, point: np.ndarray, axis: int) -> float:
    """At most the size of `point_gap` for any x that is not strictly between `low` and `high`."""
    return min(point[axis] - low, high - point[axis])


@by_type
def key_number(space: Any, key: float) -> np.uint64:
    """Keys numbered consecutively from zero: the number of this one, or of the greatest there is."""
    return reinterpret(min(abs(key), _GREATEST_FLOAT), np.uint64)


@by_type
def numbered_key(space: Any, number: np.uint64) -> Any:
    return reinterpret(number, np.float64)


@by_type
def reverse(space: Any, key: Vector) -> Vector:
    """Keys in the opposite order. Its own inverse."""
    return reinterpret(_GREATEST_FLOAT_BITS - reinterpret(key, np.int64), np.float64)


@by_type
def hide_absent(norm_or_space: Any, keys: Vector, present: Vector) -> Vector:
    """Give empty lanes an infinite key. Their coordinates are infinite, which usually sees to that."""
    return keys


# ---- A collector keeps results. The tuple holds the outputs; progress on one query is a value,
# ---- the state, which starts with the worst key and label that are still of interest.


@by_type
def begin(collector: Any, query: Query, worst: Any) -> Any:
    """The first state, in which no key above `worst` is of interest."""
    return worst, NO_LABEL, 0


@by_type
def offer(collector: Any, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
    """The state after seeing LEAF more points."""
    raise NotImplementedError


@by_type
def take_whole(collector: Any, state: Any, metric: Any, query: Query, boxes: Any, keys: Vector) -> Any:
    """A chance to account for whole boxes: the new state, and `keys` with those boxes infinite."""
    return state, keys


@by_type
def take_counted(collector: Any, state: Any, count: int) -> tuple[Any, bool]:
    """A chance to account for points known to be within the radius, unseen: the state, and whether it did."""
    return state, False


@by_type
def finish(collector: Any, state: Any, metric: Any, query: Query) -> None:
    """Write the answer."""
    raise NotImplementedError


@by_type
def tightens(collector: Any) -> bool:
    """Whether the worst key of interest falls during a search, so that near boxes should come first."""
    return True


@by_type
def wanted(collector: Any) -> int:
    """How many of the best points are kept, or 0 for all that are within the radius."""
    return 0


@by_type
def expect(collector: Any, row: int) -> None:
    """Notice that a row is coming. Rows come in tree order, so each output is a cache miss."""
