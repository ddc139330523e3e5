"""The one traversal: from the query's home leaf upward, nearest box first.

It is the search of Friedman, Bentley and Finkel (1977), made bottom-up as in Bentley's "K-d trees for
semidynamic point sets" (1990), with eight boxes tested at once.
"""

import numpy as np

from .._runtime.kernel import Kernel, as_int, by_type, inline, outline
from .._runtime.lanes import (
    Vector,
    assume,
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
from .._runtime.views import Memory, new_memory, on_stack, release
from .._search.batch import (
    OUT_OF_RANGE,
    Batch,
    excludes_points,
    in_range,
    mask_excluded,
    query_at,
    radius_of,
    reach_for,
)
from .._search.measure import (
    Boxes,
    Metric,
    Points,
    box_keys,
    encloses,
    greatest_key,
    is_far,
    point_keys,
    worst_key,
)
from .._search.protocol import (
    FAN,
    NO_POINT,
    Collector,
    Query,
    State,
    begin,
    finish,
    offer,
    prefetch_row,
    take_whole,
    tightens,
    with_room,
)
from .layout import (
    CHILD,
    COUNT,
    FIRST,
    MAX_DEPTH,
    NO_SLOT,
    Tree,
    assume_layout,
    child_at,
    numbers_in,
    parent_of,
    prefetch_leaf,
)
from .order import HOME, ROW

_STACKED_KEYS = MAX_DEPTH * FAN
_ROWS_AHEAD, _HOMES_AHEAD = 8, 2
COORDINATES_ALONE = 12_000  #: rows of blocks that take about as long as waking a thread is worth


@by_type
def take_slot(collector: Collector, state: State, slot: int) -> tuple[State, bool]:
    """A chance to deal with a leaf or a subtree in place of the traversal: the state, and whether it did."""
    return state, False


@inline
def _without(keys: Vector, lane: int) -> Vector:
    return select(convert(positions(keys), np.int64) == lane, infinity(keys), keys)


@inline
def _enter(
    tree: Tree,
    metric: Metric,
    collector: Collector,
    batch: Batch,
    query: Query,
    state: State,
    node: int,
    seen: int,
) -> tuple[State, Vector]:
    """The keys of a node's boxes but the one already `seen`, and the state after any taken whole."""
    boxes = Boxes(tree.boxes, node, load(tree.links, (node, COUNT, 0), FAN))
    keys = _without(box_keys(metric, boxes, query), seen)
    if excludes_points(batch):
        return state, keys
    return take_whole(collector, state, metric, query, boxes, keys)


@inline
def _next_lane(tree: Tree, node: int, keys: Vector, state: State) -> int:
    """The lane of the nearest box, which is within the bound, or -1 if it could at best tie and lose."""
    key = smallest(keys)
    nearest = bits(keys == key)
    if nearest & (nearest - 1):  # equal keys go by point number
        firsts = select(keys == key, load(tree.links, (node, FIRST, 0), FAN), NO_POINT)
        nearest = bits((keys == key) & (firsts == smallest(firsts)))
    lane = lowest_bit(nearest)
    return -1 if key == state.worst_key and tree.links[node, FIRST, lane] > state.worst_number else lane


@inline
def traverse(
    tree: Tree, metric: Metric, collector: Collector, batch: Batch, query: Query, home: int
) -> tuple[State, int]:
    """Offer the collector every leaf that may matter. Gives its last state, and the blocks measured.

    `home` is a slot that holds a leaf or nothing, or the complement of a root to start at.
    """
    state = begin(collector, query, worst_key(metric, query))
    keys = splat(infinity(query.reach), FAN)  # of the current node's boxes that are still to be seen
    stacked_keys, stacked_nodes = on_stack(query.reach, _STACKED_KEYS), on_stack(0, MAX_DEPTH)
    node = depth = work = 0
    walked = False  # whether `home` has become the slot of a node, whose box no other point enters
    while is_far(metric.direction) and home >= 0:  # the farthest points are not around it
        home = ~(home >> 3) if parent_of(tree, home >> 3) == NO_SLOT else parent_of(tree, home >> 3)
    slot, child = home, 0 if home < 0 else child_at(tree, home)
    if home < 0:
        node, slot, home = ~home, NO_SLOT, NO_SLOT
        state, keys = _enter(tree, metric, collector, batch, query, state, node, FAN)
    while True:
        work += 1
        state, taken = take_slot(collector, state, slot)
        child = 0 if taken else child
        if child < 0:
            leaf_keys = point_keys(metric, Points(tree.points, ~child), query)
            numbers = numbers_in(tree, ~child)
            if excludes_points(batch):
                leaf_keys = mask_excluded(batch, query, leaf_keys, numbers)
            state = offer(collector, state, query, leaf_keys, numbers)
        elif child > 0:
            store(stacked_keys, depth * FAN, keys)
            stacked_nodes[depth] = node
            node, depth = child, depth + 1
            state, keys = _enter(tree, metric, collector, batch, query, state, node, FAN)

        while True:  # find the next child: here, in a node passed on the way down, or further up
            wanted = bits(keys <= state.worst_key)
            if wanted:
                lane = _next_lane(tree, node, keys, state) if tightens(collector) else lowest_bit(wanted)
                if lane >= 0:
                    break
            if depth:
                depth -= 1
                keys, node = load(stacked_keys, depth * FAN, FAN), stacked_nodes[depth]
            elif home == NO_SLOT or (
                walked and encloses(metric, tree.boxes, home >> 3, home & 7, query, state.worst_key)
            ):
                return state, work
            else:
                node, work, walked = home >> 3, work + 1, True
                state, keys = _enter(tree, metric, collector, batch, query, state, node, home & 7)
                home = parent_of(tree, node)
        keys, slot, child = _without(keys, lane), node * FAN + lane, as_int(tree.links[node, CHILD, lane])


@outline
def answer_rows(
    tree: Tree,
    metric: Metric,
    collector: Collector,
    batch: Batch,
    visits: np.ndarray | None,
    start: int,
    stop: int,
    budget: int,
) -> int:
    """Answer rows from `start` until `stop`, or until `budget` blocks are measured. Gives where it got.

    With `visits`, the rows are taken in that order, each from its home.
    """
    assume_layout(tree)
    radius, reach, at, fetched = batch.radius, reach_for(metric, batch, batch.radius), start, NO_SLOT
    while at < stop and budget > 0:
        row, home = at, ~batch.root
        if visits is not None:
            assume(visits.shape[1] == 2)
            row, home = as_int(visits[at, ROW]), as_int(visits[at, HOME])
            coming = as_int(visits[min(at + _ROWS_AHEAD, stop - 1), ROW])
            prefetch(batch.points, coming * batch.width)
            prefetch(batch.points, coming * batch.width + batch.width - 1)
            prefetch(batch.own, coming)
            prefetch_row(collector, coming)
            coming = as_int(visits[min(at + _HOMES_AHEAD, stop - 1), HOME])
            if coming != fetched:
                prefetch_leaf(tree, coming)
                fetched = coming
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


@inline
def with_room_for(tree: Tree, metric: Metric, collector: Collector, memory: Memory) -> Collector:
    return with_room(collector, memory, greatest_key(metric), tree.numbers.size)


@Kernel
def search_rows(
    tree: Tree, metric: Metric, collector: Collector, batch: Batch, visits: np.ndarray | None, start: int,
    stop: int, budget: int,
) -> int:  # fmt: skip
    memory = new_memory()
    collector = with_room_for(tree, metric, collector, memory)
    reached = answer_rows(tree, metric, collector, batch, visits, start, stop, budget)
    release(memory)
    return reached
