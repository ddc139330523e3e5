"""Keys for a block of points or boxes, from a norm, a space and a direction.

Points and boxes go through the same operations in the same order, and rounding never reverses an
order, so a box's key bounds the keys of its points exactly. No margin is needed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import by_type, inline, outline
from .._runtime.lanes import Vector, convert, infinity, last, load, select, splat
from .protocol import (
    FAN,
    LEAF,
    Query,
    clearance,
    combine,
    from_distance,
    greatest_gap,
    hide_absent,
    key_number,
    least_gap,
    numbered_key,
    point_gap,
    reverse,
    term,
    to_distance,
    to_key,
)

LOW, HIGH = 0, 1


class Points(NamedTuple):
    """The points `array[index, axis, lane]`. An empty lane is infinite."""

    array: np.ndarray
    block: int

    def gaps(self, space: Any, point: np.ndarray, axis: int) -> Vector:
        return point_gap(
            space, convert(load(self.array, (self.block, axis, 0), LEAF), np.float64), point, axis
        )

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

    def gaps(self, space: Any, point: np.ndarray, axis: int) -> Vector:
        low, high = _sides(self.boxes, axis)
        return least_gap(space, low, high, point, axis)


class _FarSides(NamedTuple):
    boxes: Boxes

    def gaps(self, space: Any, point: np.ndarray, axis: int) -> Vector:
        low, high = _sides(self.boxes, axis)
        return greatest_gap(space, low, high, point, axis)


@by_type
def gaps(block: Any, space: Any, point: np.ndarray, axis: int) -> Vector:
    raise NotImplementedError


@by_type
def present(block: Any) -> Vector:
    return block.boxes.counts > 0


@inline
def _measure(metric: Any, block: Any, axes: int, point: np.ndarray, outward: float) -> Vector:
    norm, space = metric
    total = term(norm, gaps(block, space, point, 0))
    for axis in range(1, axes):
        total = combine(norm, total, term(norm, gaps(block, space, point, axis)))
    filled = present(block)
    return hide_absent(norm, hide_absent(space, to_key(norm, total, outward), filled), filled)


@inline
def least_keys(metric: Any, boxes: Boxes, query: Query) -> Vector:
    return _measure(metric, _NearSides(boxes), boxes.array.shape[1], query.point, -1.0)


@inline
def greatest_keys(metric: Any, boxes: Boxes, query: Query) -> Vector:
    return _measure(metric, _FarSides(boxes), boxes.array.shape[1], query.point, 1.0)


@inline
def encloses(metric: Any, boxes: np.ndarray, block: int, lane: int, query: Query, worst: Any) -> bool:
    """Whether every point that is not strictly inside this box has a key above `worst`."""
    gap = math.inf
    for axis in range(boxes.shape[1]):
        low, high = np.float64(boxes[block, axis, LOW, lane]), np.float64(boxes[block, axis, HIGH, lane])
        gap = min(gap, clearance(metric.space, low, high, query.point, axis))
    keys = to_key(metric.norm, term(metric.norm, splat(max(gap, 0.0), 2)), -1.0)
    return last(keys) > worst


class Near(NamedTuple):
    """A metric for which the best points are the closest."""

    norm: Any
    space: Any


class Far(NamedTuple):
    """A metric with its keys reversed, so that any collector of the nearest finds the farthest."""

    norm: Any
    space: Any

    def point_keys(self, points: Points, query: Query) -> Vector:
        keys = point_keys(Near(self.norm, self.space), points, query)
        return select(keys <= query.reach, reverse(self.space, keys), infinity(keys))

    def box_keys(self, boxes: Boxes, query: Query) -> Vector:
        keys = greatest_keys(self, boxes, query)
        in_reach = boxes.counts > 0
        if query.reach < worst_key(self, query):
            in_reach = least_keys(self, boxes, query) <= query.reach
        return select(in_reach, reverse(self.space, min(keys, query.reach)), infinity(keys))

    def worst_key(self, query: Query) -> Any:
        return numbered_key(self.space, key_number(self.space, math.inf))

    def plain_key(self, key: Any) -> Any:
        return reverse(self.space, key)

    def sign_of(self) -> float:
        return -1.0


@by_type
def point_keys(metric: Any, points: Any, query: Query) -> Vector:
    """A key for each point: smaller is better, and infinite is no candidate."""
    return _measure(metric, points, points.array.shape[1], query.point, 0.0)


@by_type
def box_keys(metric: Any, boxes: Boxes, query: Query) -> Vector:
    """For each box, a key that none of its points is below."""
    return least_keys(metric, boxes, query)


@by_type
def worst_key(metric: Any, query: Query) -> Any:
    """The greatest key that a candidate can have."""
    return query.reach


@by_type
def plain_key(metric: Any, key: Any) -> Any:
    """The key that the norm gave."""
    return key


@by_type
def sign_of(metric: Any) -> float:
    """1 if better is nearer, -1 if it is farther."""
    return 1.0


@outline
def reach_of(metric: Any, radius: float) -> Any:
    """The greatest key whose reported distance is at most `radius`.

    Squaring the radius would round. This starts there, then steps from key to key.
    """
    norm, space = metric
    last, one = key_number(space, math.inf), np.uint64(1)
    if radius == math.inf:
        return numbered_key(space, last)
    inside, step = key_number(space, from_distance(norm, radius)), one
    while inside and to_distance(norm, np.float64(numbered_key(space, inside))) > radius:
        inside, step = inside - min(step, inside), step + step
    step, growing = one, True
    while step:
        fits = step <= last - inside
        if fits and to_distance(norm, np.float64(numbered_key(space, inside + step))) <= radius:
            inside += step
        else:
            growing = False
        step = step + step if growing else step >> one
    return numbered_key(space, inside)
