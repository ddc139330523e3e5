"""Keys for a block of points or boxes, from a norm, a space and a direction.

Points and boxes go through the same operations in the same order, and rounding never reverses an
order, so a box's key bounds the keys of its points exactly. No margin is needed.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.kernel import by_type, inline, inline_if_specialised, outline, split_by
from .._runtime.lanes import Vector, convert, infinity, last, load, select, splat
from .protocol import (
    FAN,
    LEAF,
    Key,
    Norm,
    Query,
    Space,
    clearance,
    combine,
    from_distance,
    greatest_gap,
    hide_absent,
    is_distance,
    key_with_ordinal,
    least_gap,
    ordinal_of,
    point_gap,
    reverse,
    space_under,
    term,
    to_distance,
    to_key,
)

LOW, HIGH = 0, 1

#: A NamedTuple with `gaps`, `axes_of` and `present`: some points, or the near or far sides of some boxes.
Block: TypeAlias = Any


class Points(NamedTuple):
    """The points `array[index, axis, lane]`. An empty lane is infinite."""

    array: np.ndarray
    block: int

    def gaps(self, space: Space, point: np.ndarray, axis: int) -> Vector:
        x = convert(load(self.array, (self.block, axis, 0), LEAF), np.float64)
        return point_gap(space, x, point, axis)

    def axes_of(self) -> int:
        return self.array.shape[1]

    def present(self) -> Vector:
        return load(self.array, (self.block, 0, 0), LEAF) < math.inf


class Boxes(NamedTuple):
    """The boxes `array[index, axis, LOW or HIGH, lane]`, and how many points each holds."""

    array: np.ndarray
    block: int
    counts: Vector


@inline
def _sides(boxes: Boxes, axis: int) -> tuple[Vector, Vector]:
    low = load(boxes.array, (boxes.block, axis, LOW, 0), FAN)
    high = load(boxes.array, (boxes.block, axis, HIGH, 0), FAN)
    return convert(low, np.float64), convert(high, np.float64)


class _NearSides(NamedTuple):
    boxes: Boxes

    def gaps(self, space: Space, point: np.ndarray, axis: int) -> Vector:
        low, high = _sides(self.boxes, axis)
        return least_gap(space, low, high, point, axis)

    def outward_for(self, outward: float) -> Vector:
        """A box around copies of one point has that point's very key, so a search can settle their ties."""
        is_point = splat(True, FAN)
        for axis in range(self.boxes.array.shape[1]):
            low, high = _sides(self.boxes, axis)
            is_point = is_point & (low == high)
        return select(is_point, 0.0, splat(outward, FAN))


class _FarSides(_NearSides):
    __slots__ = ()

    def gaps(self, space: Space, point: np.ndarray, axis: int) -> Vector:
        low, high = _sides(self.boxes, axis)
        return greatest_gap(space, low, high, point, axis)


@by_type
def gaps(block: Block, space: Space, point: np.ndarray, axis: int) -> Vector:
    raise NotImplementedError


@by_type
def axes_of(block: Block) -> int:
    return block.boxes.array.shape[1]


@by_type
def present(block: Block) -> Vector:
    return block.boxes.counts > 0


@by_type
def outward_for(block: Block, outward: float) -> Vector | float:
    """For a norm whose keys have an error: the way in which each lane's key must allow for it."""
    return outward


class Near(NamedTuple):
    """The direction in which the best points are the closest."""


class Far(NamedTuple):
    """The direction that reverses keys, so that any collector of the nearest finds the farthest."""

    def is_far(self) -> bool:
        return True


@by_type
def is_far(direction: Near | Far) -> bool:
    return False


class Metric(NamedTuple):
    norm: Norm
    space: Space
    direction: Near | Far

    @property
    def is_distance(self) -> bool:
        """For use outside a kernel."""
        return getattr(type(self.norm), "is_distance", is_distance)(self.norm)


_OF_NORMS = (term, combine, to_key, hide_absent, space_under)
_OF_SPACES = (point_gap, least_gap, greatest_gap, hide_absent)


@split_by(*_OF_SPACES)
def _sum_over_axes(space: Space, norm: Norm, block: Block, point: np.ndarray, outward: float) -> Vector:
    total = term(norm, gaps(block, space, point, 0))
    for axis in range(1, axes_of(block)):
        total = combine(norm, total, term(norm, gaps(block, space, point, axis)))
    keys, filled = to_key(norm, total, outward_for(block, outward)), present(block)
    return hide_absent(norm, hide_absent(space, keys, filled), filled)


@split_by(*_OF_NORMS)
def _under_norm(norm: Norm, space: Space, block: Block, point: np.ndarray, outward: float) -> Vector:
    return _sum_over_axes(space_under(norm, space), norm, block, point, outward)


@inline_if_specialised
def _measure(norm: Norm, space: Space, block: Block, point: np.ndarray, outward: float) -> Vector:
    return _under_norm(norm, space, block, point, outward)


@inline
def least_keys(metric: Metric, boxes: Boxes, query: Query) -> Vector:
    return _measure(metric.norm, metric.space, _NearSides(boxes), query.point, -1.0)


@inline
def least_point_keys(metric: Metric, points: Block, box: np.ndarray) -> Vector:
    """In a space that measures from a box: for each point, a key that nothing in the box is below."""
    return _measure(metric.norm, metric.space, points, box, -1.0)


@inline
def greatest_keys(metric: Metric, boxes: Boxes, query: Query) -> Vector:
    return _measure(metric.norm, metric.space, _FarSides(boxes), query.point, 1.0)


@by_type
def least_key_beyond(norm: Norm, gap: float) -> float:
    """At most the key of any point whose stored coordinate is this far from the query's on some axis."""
    return _key_of_gap(norm, gap)


@split_by(*_OF_NORMS)
def _key_of_gap(norm: Norm, gap: float) -> float:
    return last(to_key(norm, term(norm, splat(gap, 2)), -1.0))


@inline
def encloses(metric: Metric, boxes: np.ndarray, block: int, lane: int, query: Query, worst: Key) -> bool:
    """Whether every point that is not strictly inside this box has a key above `worst`."""
    gap = math.inf
    for axis in range(boxes.shape[1]):
        low, high = np.float64(boxes[block, axis, LOW, lane]), np.float64(boxes[block, axis, HIGH, lane])
        gap = min(gap, clearance(metric.space, low, high, query.point, axis))
    return least_key_beyond(metric.norm, max(gap, 0.0)) > worst


@inline
def greatest_key(metric: Metric) -> Key:
    return key_with_ordinal(metric.space, ordinal_of(metric.space, math.inf))


@inline
def point_keys(metric: Metric, points: Block, query: Query) -> Vector:
    """A key for each point: smaller is better, and infinite is no candidate."""
    keys = _measure(metric.norm, metric.space, points, query.point, 0.0)
    if is_far(metric.direction):
        return select(keys <= query.reach, reverse(metric.space, keys), infinity(keys))
    return keys


@inline
def box_keys(metric: Metric, boxes: Boxes, query: Query) -> Vector:
    """For each box, a key that none of its points is below."""
    if not is_far(metric.direction):
        return least_keys(metric, boxes, query)
    keys, in_reach = greatest_keys(metric, boxes, query), boxes.counts > 0
    if query.reach < greatest_key(metric):
        in_reach = least_keys(metric, boxes, query) <= query.reach
    return select(in_reach, reverse(metric.space, min(keys, query.reach)), infinity(keys))


@inline
def worst_key(metric: Metric, query: Query) -> Key:
    """The greatest key that a candidate can have."""
    return greatest_key(metric) if is_far(metric.direction) else query.reach


@inline
def plain_key(metric: Metric, key: Key) -> Key:
    """The key that the norm gave."""
    return reverse(metric.space, key) if is_far(metric.direction) else key


@inline
def sign_of(metric: Metric) -> float:
    """1 if better is nearer, -1 if it is farther."""
    return -1.0 if is_far(metric.direction) else 1.0


@inline
def missing_distance(metric: Metric) -> float:
    """What is reported where there is no neighbour: worse than for any point."""
    return (math.inf if is_distance(metric.norm) else -math.inf) * sign_of(metric)


@outline
def reach_of(norm: Norm, space: Space, radius: float) -> Key:
    """The greatest key whose reported distance is at most `radius`.

    Squaring the radius would round. This starts there, then steps from key to key.
    """
    last, one, sign = ordinal_of(space, math.inf), np.uint64(1), 1.0 if is_distance(norm) else -1.0
    if radius == math.inf:
        return key_with_ordinal(space, last)
    inside, step = ordinal_of(space, from_distance(norm, radius)), one
    while inside and sign * to_distance(norm, np.float64(key_with_ordinal(space, inside))) > radius:
        inside, step = inside - min(step, inside), step + step
    step, growing = one, True
    while step:
        fits = step <= last - inside
        if fits and sign * to_distance(norm, np.float64(key_with_ordinal(space, inside + step))) <= radius:
            inside += step
        else:
            growing = False
        step = step + step if growing else step >> one
    return key_with_ordinal(space, inside)
