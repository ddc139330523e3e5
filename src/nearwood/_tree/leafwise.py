"""Searches for the 32 points of a leaf at once, for jobs that ask about every stored point.

The one traversal runs with the box around those points as its query. A *visitor* is shown each box that the
traversal reaches, and measures only those of the leaf's points for which that box can still matter.
Sets of a leaf's points are integers, with a bit for each lane.
"""

import math
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.kernel import Kernel, as_int, by_type, inline
from .._runtime.lanes import (
    Vector,
    bits,
    convert,
    infinity,
    largest,
    like,
    load,
    lowest_bit,
    positions,
    select,
    smallest,
)
from .._runtime.threads import in_parallel
from .._runtime.views import absent, allocate, new_memory, release, row_of
from .._search.batch import plain_batch
from .._search.integers import IntegerOutside
from .._search.measure import HIGH, LOW, Metric, Points, greatest_key, least_point_keys, point_keys
from .._search.protocol import LEAF, NO_POINT, NOT_STORED, Key, Query, Space, tightens, with_room
from .._search.spaces import Integers, space_of_boxes
from .bookkeeping import copy_out
from .layout import CHILD, Tree, assume_layout, child_at
from .traverse import traverse

_COORDINATES_PER_CALL = 100_000  # boxes times axes that take well under a second, with the slowest norm
_LEAVES_PER_THREAD = 32

#: A NamedTuple with the methods below, and any of a collector's `with_room` and `tightens`.
Visitor: TypeAlias = Any


class Walk(NamedTuple):
    """The search for one leaf."""

    tree: Tree
    metric: Metric
    from_box: Metric  #: the same, measured from a box
    slot: int
    leaf: int
    points: np.ndarray  #: the leaf's, a row for each lane
    box: np.ndarray  #: room for another box


class WalkState(NamedTuple):
    worst_key: Key
    worst_number: int
    lanes: int  #: the points that are still searching


@by_type
def begin_leaf(visitor: Visitor, walk: Walk) -> WalkState:
    """The first state. A leaf with no `lanes` is not searched."""
    raise NotImplementedError


@by_type
def visit(visitor: Visitor, walk: Walk, state: WalkState, slot: int) -> tuple[WalkState, bool]:
    """Deal with the leaf or node in this slot: the new state, and whether the boxes in it matter.

    The walk's own leaf comes first.
    """
    raise NotImplementedError


@by_type
def finish_leaf(visitor: Visitor, walk: Walk) -> None:
    """Write what was found."""


@inline
def state_for(lanes: int, reach: Key) -> WalkState:
    return WalkState(reach if lanes else -infinity(reach), NO_POINT, lanes)


@inline
def filled_lanes(walk: Walk) -> int:
    return bits(load(walk.tree.numbers, (walk.leaf, 0), LEAF) != NO_POINT)


@inline
def in_lanes(lanes: int, example: Vector) -> Vector:
    """A set of lanes as a mask."""
    places = convert(positions(example), np.uint32)
    return (like(places, 1) << places) & lanes != 0


@inline
def keys_to_box(walk: Walk, slot: int) -> Vector:
    """For each of the walk's points, a key that no point in this slot is below."""
    boxes, axes = walk.tree.boxes, walk.points.shape[1]
    for axis in range(axes):
        walk.box[axis] = boxes[slot >> 3, axis, LOW, slot & 7]
        walk.box[axes + axis] = boxes[slot >> 3, axis, HIGH, slot & 7]
    return least_point_keys(walk.from_box, Points(walk.tree.points, walk.leaf), walk.box)


@inline
def keys_to_points(walk: Walk, lane: int, leaf: int) -> Vector:
    """From one of the walk's points to those of a leaf."""
    query = Query(0, row_of(walk.points, lane), greatest_key(walk.metric), NOT_STORED)
    return point_keys(walk.metric, Points(walk.tree.points, leaf), query)


class _Visiting(NamedTuple):
    """The collector that shows the traversal's boxes to a visitor."""

    visitor: Visitor
    walk: Walk
    state: WalkState

    def tightens(self) -> bool:
        return tightens(self.visitor)

    def begin(self, query: Query, worst: Key) -> WalkState:
        return self.state

    def take_slot(self, state: WalkState, slot: int) -> tuple[WalkState, bool]:
        state, opened = visit(self.visitor, self.walk, state, slot)
        return state, not opened or child_at(self.walk.tree, slot) < 0


@inline
def _gather_lanes(walk: Walk, lanes: int, box: np.ndarray) -> None:
    """Copy out these points, and set the box around them."""
    axes = walk.points.shape[1]
    for axis in range(axes):
        x = load(walk.tree.points, (walk.leaf, axis, 0), LEAF)
        box[axis] = smallest(select(in_lanes(lanes, x), x, math.inf))
        box[axes + axis] = largest(select(in_lanes(lanes, x), x, -math.inf))
    while lanes:
        copy_out(walk.tree, walk.leaf, lowest_bit(lanes), row_of(walk.points, lowest_bit(lanes)))
        lanes &= lanes - 1


@Kernel
def walk_leaves(
    tree: Tree, metric: Metric, box_space: Space, visitor: Visitor, slots: np.ndarray, start: int, stop: int
) -> int:
    """Walk for the leaves in `slots` from `start`, until `stop` or a budget of work. Gives where it got."""
    assume_layout(tree)
    memory, axes = new_memory(), tree.points.shape[1]
    points = allocate(memory, 0.0, (LEAF, axes))
    around = allocate(memory, 0.0, 2 * axes)
    box = allocate(memory, 0.0, 2 * axes)
    visitor = with_room(visitor, memory, greatest_key(metric), LEAF)
    from_box, budget = Metric(metric.norm, box_space, metric.direction), 1 + _COORDINATES_PER_CALL // axes
    batch = plain_batch(around, 2 * axes, math.inf, False, absent(np.uint8(0), 2))
    while start < stop and budget > 0:
        slot = as_int(slots[start])
        walk = Walk(tree, metric, from_box, slot, ~child_at(tree, slot), points, box)
        state = begin_leaf(visitor, walk)
        if state.lanes:
            _gather_lanes(walk, state.lanes, around)
            query = Query(0, around, state.worst_key, NOT_STORED)
            budget -= traverse(tree, from_box, _Visiting(visitor, walk, state), batch, query, slot)[1]
        finish_leaf(visitor, walk)
        start += 1
    release(memory)
    return start


class Leaves:
    """A tree, ready for walks."""

    def __init__(self, tree: Tree, filled: np.ndarray, metric: Metric, threads: int) -> None:
        # Walks are compiled for float64 alone. Next to a whole job, the copy takes no time.
        points = tree.points.astype(np.float64, copy=False)
        self.tree = tree._replace(points=points, boxes=tree.boxes.astype(np.float64, copy=False))
        self.metric, self.threads = metric, threads
        #: Each filled slot, before those under it.
        self.filled = filled
        self.slots = self.filled[self.tree.links[self.filled >> 3, CHILD, self.filled & 7] < 0]

    def walk(self, visitor: Visitor) -> None:
        space = self.metric.space
        box_space = IntegerOutside() if isinstance(space, Integers) else space_of_boxes(space)
        step = partial(walk_leaves, self.tree, self.metric, box_space, visitor, self.slots)
        in_parallel(step, 0, len(self.slots), self.threads, _LEAVES_PER_THREAD)
