"""What a search asks of norms, spaces and collectors.

Each function runs the method of the same name on its first argument, a NamedTuple, or its own body where
there is no such method. One traversal thus serves every metric and every kind of answer.

A *key* orders like a distance but skips the final root. It is a float64 from zero up, or a uint64 where
integers are ranked exactly. A *point number* is the int32 by which an index knows a point. Numbers are
in stored order.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.kernel import by_type
from .._runtime.lanes import Vector, reinterpret
from .._runtime.views import Memory

LEAF = 32  #: points measured at once
FAN = 8  #: boxes measured at once
NO_POINT: Any = np.int32(2**31 - 1)  #: the number in an empty lane
NOT_STORED = -1  #: the number of a query that is no stored point
MISSING = 2**52 + 2**31 - 1

GREATEST_FLOAT = float(np.finfo(np.float64).max)
_GREATEST_FLOAT_BITS = int(np.float64(GREATEST_FLOAT).view(np.int64))

#: A float64 or a uint64, as the space has it.
Key: TypeAlias = Any
#: NamedTuples with any of the methods in the sections below. None is required, so they have no base class.
Norm: TypeAlias = tuple
Space: TypeAlias = tuple
Collector: TypeAlias = tuple


class Query(NamedTuple):
    """One row of a batch."""

    row: int
    point: np.ndarray
    reach: Key  #: the greatest key within the radius
    own: int  #: its own point number, which is left out of its answer, or NOT_STORED


# ---- A norm turns gaps along the axes into a key


@by_type
def term(norm: Norm, gap: Vector) -> Any:
    """What one axis contributes."""
    return abs(gap)


@by_type
def combine(norm: Norm, total: Any, term: Any) -> Any:
    """`total` with one more axis."""
    return total + term


@by_type
def to_key(norm: Norm, total: Any, outward: float) -> Vector:
    """The key for a total. A lower or upper bound (`outward` -1 or 1) must allow for any error."""
    return total


@by_type
def to_distance(norm: Norm, key: float) -> float:
    """What is reported. A distance must never decrease as the key grows."""
    return key


@by_type
def from_distance(norm: Norm, distance: float) -> float:
    """Roughly the inverse of `to_distance`."""
    return distance


@by_type
def is_distance(norm: Norm) -> bool:
    """False for a similarity, which is reported largest first. Its radius is minus the least one wanted."""
    return True


@by_type
def space_under(norm: Norm, space: Space) -> Space:
    """What gives the norm its gaps. One whose terms do not come from differences has a space of its own."""
    return space


@by_type
def embed(norm_or_space: Norm | Space, given: np.ndarray, point: np.ndarray) -> None:
    """Write the coordinates that are measured for a given point."""
    for axis in range(len(given)):
        point[axis] = given[axis]


@by_type
def accepts(norm_or_space: Norm | Space, given: np.ndarray) -> bool:
    """Whether a point with these finite coordinates may be inserted or asked about."""
    return True


@by_type
def divisors_of(norm: Norm, given: np.ndarray) -> tuple[float, float]:
    """For a norm that embeds a point by dividing it by two numbers in turn: those numbers."""
    return 1.0, 1.0


# ---- A space measures gaps. The defaults are those of ordinary coordinates.


@by_type
def point_gap(space: Space, x: Vector, point: np.ndarray, axis: int) -> Vector:
    """The separation of `x` from the point along one axis. Its sign does not matter."""
    return x - point[axis]


@by_type
def least_gap(space: Space, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
    """At most the size of `point_gap` for any x from `low` to `high`."""
    return min(max(point[axis], low), high) - point[axis]


@by_type
def greatest_gap(space: Space, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
    """At least the size of `point_gap` for any x from `low` to `high`."""
    return max(point[axis] - low, high - point[axis])


@by_type
def clearance(space: Space, low: float, high: float, point: np.ndarray, axis: int) -> float:
    """At most the size of `point_gap` for any x that is not strictly between `low` and `high`."""
    return min(point[axis] - low, high - point[axis])


@by_type
def ordinal_of(space: Space, key: float) -> np.uint64:
    """How many keys are below this one, or below the greatest there is."""
    return reinterpret(min(abs(key), GREATEST_FLOAT), np.uint64)


@by_type
def key_with_ordinal(space: Space, ordinal: np.uint64) -> Key:
    return reinterpret(ordinal, np.float64)


@by_type
def reverse(space: Space, key: Vector) -> Vector:
    """Keys in the opposite order. Its own inverse."""
    return reinterpret(_GREATEST_FLOAT_BITS - reinterpret(key, np.int64), np.float64)


@by_type
def hide_absent(norm_or_space: Norm | Space, keys: Vector, present: Vector) -> Vector:
    """Give empty lanes an infinite key. Their coordinates are infinite, which usually sees to that."""
    return keys


# ---- A collector keeps results. The tuple holds the outputs, and its progress on one query is a value.


class Progress(NamedTuple):
    """The state of most collectors. Others have their own, with the same first two fields."""

    worst_key: Key  #: that is still of interest
    worst_number: int  #: and the highest point number that is, at that very key
    size: int


State: TypeAlias = Any
#: What Python passes for a field that a kernel fills in.
MADE_IN_KERNEL: Any = None


@by_type
def with_room(collector: Collector, memory: Memory, key: Key, points: int) -> Collector:
    """The collector with its scratch arrays, for keys like this and at most so many points."""
    return collector


@by_type
def begin(collector: Collector, query: Query, worst: Key) -> State:
    """The first state, in which no key above `worst` is of interest."""
    return Progress(worst, NO_POINT, 0)


@by_type
def offer(collector: Collector, state: State, query: Query, keys: Vector, numbers: Vector) -> State:
    """The state after seeing LEAF more points."""
    return state


@by_type
def take_whole(
    collector: Collector, state: State, metric: Any, query: Query, boxes: Any, keys: Vector
) -> tuple[State, Vector]:
    """A chance to account for whole boxes: the new state, and `keys` with those boxes infinite."""
    return state, keys


@by_type
def take_counted(collector: Collector, state: State, count: int) -> tuple[State, bool]:
    """A chance to account for points known to be within the radius, unseen: the state, and whether it did."""
    return state, False


@by_type
def finish(collector: Collector, state: State, metric: Any, query: Query) -> None:
    """Write the answer, unless `offer` has."""


@by_type
def tightens(collector: Collector) -> bool:
    """Whether the worst key of interest falls during a search, so that near boxes should come first."""
    return wanted(collector) > 0


@by_type
def wanted(collector: Collector) -> int:
    """How many of the best points are kept, or 0 for all that are within the radius."""
    return 0


@by_type
def prefetch_row(collector: Collector, row: int) -> None:
    """Start fetching a row's outputs. Rows come in tree order, so each is a cache miss."""
