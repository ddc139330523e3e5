"""The traversal. Each thread answers one query, depth first, best box first. A search for the
nearest starts at a leaf near the query, its *home*, and the others at the root.

It needs no stack. Bit i of the *trail* says that the sibling of the node's i-th ancestor has yet to be
tried, and that sibling's box is measured when its turn comes.

Where long vectors come in too few queries to fill the device, a warp answers each as a *team*: its
threads take the same steps, but share out the points of a leaf.
"""

from functools import cache
from typing import NamedTuple

import cupy as cp
import numpy as np
from numba import cuda, types

from .._search.batch import is_left_out
from .._search.protocol import NO_POINT
from ._build import LEAF, Splits, Tree, descendants, find_homes
from ._collect import (
    COUNT,
    MOST_SHARED,
    SLOT_BYTES,
    Collector,
    Counts,
    Heap,
    Queries,
    Ranking,
    State,
    best,
    precedes,
)
from ._device import WARP, Array, Kernel, Key, launch, on_device
from ._measure import Metric, measures

_MOST_ROWS_FOR_TEAMS = 32_768


class _Query(NamedTuple):
    point: Array
    reach: Key  #: the greatest key within its radius
    own: int  #: the point to leave out


@on_device
def _points_under(tree: Tree, node: int) -> int:
    first_leaf = len(tree.firsts) // 2
    start, stop = descendants(node, first_leaf)
    return min((stop - first_leaf) * LEAF, len(tree.numbers)) - (start - first_leaf) * LEAF


@on_device
def _in_registers(given: Array, point: Array) -> Array:
    for axis in range(len(point)):
        point[axis] = given[axis]
    return point


@on_device
def _in_place(given: Array, point: Array) -> Array:
    return given


@cache
def _kernel(metric: Metric, collector: Collector, team: bool) -> Kernel:
    point_key, box_key, greatest_key, worst_key, _, beyond, _ = measures(metric)
    store_for, begin, _, offer, finish = collector
    counting, key_type = collector is COUNT, types.uint64 if metric.integers else types.float64
    from_home = not (counting or metric.far)
    threads = WARP if team else 1
    fetch, registers = (_in_registers, metric.axes) if metric.axes else (_in_place, 1)

    @on_device
    def node_key(tree: Tree, node: int, query: _Query) -> tuple:
        """A key and a number that no point under the node precedes."""
        key, first = box_key(tree.boxes, np.int64(node), query.point, query.reach), tree.firsts[node]
        return beyond() if first == NO_POINT else key, first

    @on_device
    def scan_leaf(tree: Tree, node: int, query: _Query, store: Heap | int, state: State) -> State:
        (points, numbers, _, firsts), (point, reach, own) = tree, query
        start = np.int64(np.uint32((node - len(firsts) // 2) * LEAF))
        # Threads find candidates at different places. Noting them first lets a warp offer them together.
        candidates, lane = np.uint32(0), 0
        if start + LEAF > len(numbers):
            candidates = np.uint32((1 << len(numbers) - start) - 1)
        elif team:
            key = point_key(points, start + cuda.laneid, point, reach)
            candidates = np.uint32(cuda.ballot_sync(-1, key <= state.key))
        else:
            while lane < LEAF:
                if point_key(points, start + lane, point, reach) <= state.key:
                    candidates = np.uint32(candidates | 1 << lane)
                lane += 1
        while candidates:
            position = start + np.int64(cuda.ffs(candidates)) - 1
            candidates = np.uint32(candidates & candidates - 1)
            key, number = point_key(points, position, point, reach), numbers[np.uint64(position)]
            if precedes(key, number, state.key, state.number) & (not is_left_out(number, own, False)):
                state = offer(store, state, key, number)
        return state

    @on_device
    def trail_from(home: int, tree: Tree, query: _Query, bound: Key) -> np.uint32:
        """Most siblings on the way up are too far. A warp rules those out here, in step."""
        node, trail, bit = np.uint32(home), np.uint32(0), np.uint32(1)
        while node > 1:
            if node_key(tree, np.uint32(node ^ 1), query)[0] <= bound:
                trail = np.uint32(trail | bit)
            node, bit = np.uint32(node >> 1), np.uint32(bit << 1)
        return trail

    @on_device
    def walk_from(
        home: int, tree: Tree, query: _Query, store: Heap | int, state: State, budget: int
    ) -> tuple:
        """The last state, and whether the budget of leaves was enough."""
        first_leaf, node, trail, wanted = np.uint32(len(tree.firsts) // 2), np.uint32(1), np.uint32(0), True
        if from_home:
            node = np.uint32(home)
        while wanted and budget:
            if node >= first_leaf:
                state, wanted, budget = scan_leaf(tree, node, query, store, state), False, budget - 1
                if from_home and node == home:
                    trail = trail_from(home, tree, query, state.key)
            while (node < first_leaf) if wanted else (trail != 0):
                if (
                    counting
                    and wanted
                    and greatest_key(tree.boxes, np.int64(node), query.point) <= query.reach
                ):
                    hits = state.hits + _points_under(tree, np.int64(node))
                    state, wanted = State(state.key, state.number, hits), False
                if wanted:
                    node, right = np.uint32(2 * node), np.uint32(2 * node + 1)
                    key, first = node_key(tree, node, query)
                    later_key, right_first = node_key(tree, right, query)
                    if precedes(later_key, right_first, key, first):
                        node, key, first, later_key = right, later_key, right_first, key
                    trail = np.uint32(2 * trail + (later_key <= state.key))
                    wanted = precedes(key, first, state.key, state.number)
                while trail and not wanted:
                    up = np.uint32(cuda.ffs(trail) - 1)
                    node, trail = np.uint32(node >> up ^ 1), np.uint32(trail >> up ^ 1)
                    key, first = node_key(tree, node, query)
                    wanted = precedes(key, first, state.key, state.number)
        return state, not wanted

    @cuda.jit
    def search(arrays: tuple, queries: tuple, work: tuple, output: tuple, budget: int) -> None:
        tree, (points, reaches, first_own), (rows, homes, order) = Tree(*arrays), queries, work
        keys = cuda.shared.array(0, key_type)
        numbers = cuda.shared.array(0, types.int32)
        point = cuda.local.array(registers, types.float64)
        for turn in range(cuda.grid(1) // threads, len(rows), cuda.gridsize(1) // threads):
            item = order[turn]
            row = rows[item]
            query = _Query(fetch(points[row], point), reaches[row], first_own + row)
            store = store_for(output, row, keys, numbers, cuda.threadIdx.x)
            state = begin(store, worst_key(reaches[row]))
            state, done = walk_from(homes[item], tree, query, store, state, budget)
            finish(store, state, output, row)
            if team:
                cuda.syncwarp()  # every thread has read its home
            if not done:
                homes[item] = 0  # no leaf has this number

    return search


def walk(
    tree: Tree, splits: Splits, metric: Metric, queries: Queries, rows: Array, output: Ranking | Counts,
    budget: int | None = None,
) -> Array:  # fmt: skip
    """Answer these rows, except those that need more than `budget` leaves. Gives the latter."""
    collector, shared_bytes = COUNT, 0
    team = not metric.axes and len(rows) <= _MOST_ROWS_FOR_TEAMS
    if isinstance(output, Ranking):
        shared = output.most <= MOST_SHARED
        collector, team = best(metric, shared), team and shared  # a team's threads need a heap each
        shared_bytes = WARP * SLOT_BYTES * output.most if shared else 0
    homes = find_homes(splits, queries.points, rows)
    order = cp.argsort(homes)  # so that neighbouring threads walk the same nodes
    launch(
        _kernel(metric, collector, team), len(rows) * (WARP if team else 1),
        tree, queries, (rows, homes, order), output, len(tree.firsts) if budget is None else budget,
        block=WARP, shared_bytes=shared_bytes,
    )  # fmt: skip
    return rows[:0] if budget is None else rows[homes == 0]
