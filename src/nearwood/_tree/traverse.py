"""The one traversal: from the query's home leaf upward, nearest box first."""

from typing import Any

import numpy as np

from .._runtime.compiler import AtomicKernel, inline, outline
from .._runtime.gil import acquire_gil, release_gil
from .._runtime.instructions import assume
from .._runtime.intrinsics import as_int
from .._runtime.lanes import (
    Vector,
    bits,
    convert,
    infinity,
    load,
    lowest_bit,
    positions,
    prefetch,
    select,
    smallest,
    splat,
    store,
)
from .._runtime.views import on_stack
from .._search.batch import (
    OUT_OF_RANGE,
    Batch,
    hides_points,
    in_range,
    query_at,
    radius_of,
    reach_for,
    screen,
)
from .._search.measure import Boxes, Points, box_keys, encloses, point_keys, sign_of, worst_key
from .._search.protocol import FAN, LEAF, NO_LABEL, Query, begin, expect, finish, offer, take_whole, tightens
from .layout import (
    CHILD,
    COUNT,
    FIRST,
    MAX_DEPTH,
    NO_SLOT,
    Tree,
    assume_layout,
    child_at,
    expect_visit,
    parent_of,
)
from .order import HOME, ROW

_STACKED_KEYS = MAX_DEPTH * FAN
_ROWS_AHEAD, _HOMES_AHEAD = 8, 2

NO_VISITS = np.empty((0, 2), np.int32)


@inline
def _without(keys: Vector, lane: int) -> Vector:
    return select(convert(positions(keys), np.int64) == lane, infinity(keys), keys)


@inline
def _enter(
    tree: Tree, metric: Any, collector: Any, batch: Batch, query: Query, state: Any, node: int, seen: int
) -> Any:
    """The keys of a node's boxes but the one already `seen`, and the state after any taken whole."""
    boxes = Boxes(tree.boxes, node, load(tree.links, (node, COUNT, 0), FAN))
    keys = _without(box_keys(metric, boxes, query), seen)
    return (state, keys) if hides_points(batch) else take_whole(collector, state, metric, query, boxes, keys)


@inline
def _next_lane(tree: Tree, node: int, keys: Vector, state: Any) -> int:
    """The lane of the nearest box, which is within the bound, or -1 if it could at best tie and lose."""
    key = smallest(keys)
    nearest = bits(keys == key)
    if nearest & (nearest - 1):  # equal keys go by label
        firsts = select(keys == key, load(tree.links, (node, FIRST, 0), FAN), NO_LABEL)
        nearest = bits((keys == key) & (firsts == smallest(firsts)))
    lane = lowest_bit(nearest)
    return -1 if key == state[0] and tree.links[node, FIRST, lane] > state[1] else lane


@inline
def traverse(
    tree: Tree, metric: Any, collector: Any, batch: Batch, query: Query, home: int
) -> tuple[Any, int]:
    """Offer the collector every leaf that may matter. Gives its last state, and the blocks measured.

    `home` is a slot that holds a leaf or nothing, or NO_SLOT to start at the root.
    """
    state = begin(collector, query, worst_key(metric, query))
    keys = splat(infinity(query.reach), FAN)  # of the current node's boxes that are still to be seen
    stacked_keys, stacked_nodes = on_stack(query.reach, _STACKED_KEYS), on_stack(0, MAX_DEPTH)
    node = depth = work = 0
    walked = False  # whether `home` has become the slot of a node, whose box no other point enters
    home = home if sign_of(metric) > 0 else NO_SLOT  # the farthest points are not around it
    child = 0 if home == NO_SLOT else child_at(tree, home)
    if home == NO_SLOT:
        state, keys = _enter(tree, metric, collector, batch, query, state, 0, FAN)
    while True:
        work += 1
        if child < 0:
            leaf_keys = point_keys(metric, Points(tree.points, ~child), query)
            labels = load(tree.labels, (~child, 0), LEAF)
            if hides_points(batch):
                leaf_keys = screen(batch, query, leaf_keys, labels)
            state = offer(collector, state, query, leaf_keys, labels)
        elif child > 0:
            store(stacked_keys, depth * FAN, keys)
            stacked_nodes[depth] = node
            node, depth = child, depth + 1
            state, keys = _enter(tree, metric, collector, batch, query, state, node, FAN)

        while True:  # find the next child: here, in a node passed on the way down, or further up
            wanted = bits(keys <= state[0])
            if wanted:
                lane = _next_lane(tree, node, keys, state) if tightens(collector) else lowest_bit(wanted)
                if lane >= 0:
                    break
            if depth:
                depth -= 1
                keys, node = load(stacked_keys, depth * FAN, FAN), stacked_nodes[depth]
            elif home == NO_SLOT or (
                walked and encloses(metric, tree.boxes, home >> 3, home & 7, query, state[0])
            ):
                return state, work
            else:
                node, work, walked = home >> 3, work + 1, True
                state, keys = _enter(tree, metric, collector, batch, query, state, node, home & 7)
                home = parent_of(tree, node)
        keys, child = _without(keys, lane), as_int(tree.links[node, CHILD, lane])


@outline
def answer_rows(
    tree: Tree,
    metric: Any,
    collector: Any,
    batch: Batch,
    visits: np.ndarray,
    start: int,
    stop: int,
    budget: int,
) -> int:
    """Answer rows from `start` until `stop`, or until `budget` blocks are measured. Gives where it got.

    With `visits`, the rows are taken in that order, each from its home.
    """
    assume_layout(tree)
    assume(visits.shape[1] == 2)
    radius, reach, at, expected = batch.radius, reach_for(metric, batch, batch.radius), start, NO_SLOT
    while at < stop and budget > 0:
        row, home = at, NO_SLOT
        if len(visits):
            row, home = as_int(visits[at, ROW]), as_int(visits[at, HOME])
            coming = as_int(visits[min(at + _ROWS_AHEAD, stop - 1), ROW])
            prefetch(batch.points, coming * batch.width)
            prefetch(batch.points, coming * batch.width + batch.width - 1)
            prefetch(batch.own, coming)
            expect(collector, coming)
            coming = as_int(visits[min(at + _HOMES_AHEAD, stop - 1), HOME])
            if coming != expected:
                expect_visit(tree, coming)
                expected = coming
        if radius_of(batch, row) != radius:
            radius = radius_of(batch, row)
            reach = reach_for(metric, batch, radius)
        query = query_at(batch, row, reach)
        if not in_range(query.point, batch.limit):
            return OUT_OF_RANGE
        state, work = traverse(tree, metric, collector, batch, query, home)
        finish(collector, state, metric, query)
        at, budget = at + 1, budget - work
    return at


@AtomicKernel
def search_rows(
    batch: Batch, tree: Tree, metric: Any, collector: Any, visits: np.ndarray, span: np.ndarray, budget: int,
    registered: bool,
) -> int:  # fmt: skip
    """`answer_rows`. Other threads may run meanwhile only if updates know of this search."""
    thread = release_gil(registered)
    reached = answer_rows(tree, metric, collector, batch, visits, span[0], span[1], budget)
    acquire_gil(thread)
    return reached
