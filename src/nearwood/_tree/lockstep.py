"""The nearest point for many queries in lockstep: 1.3x to 2x on point clouds of 3 to 8 dimensions.

One traversal spends most of its time waiting to learn where it goes next. Here a group of queries climbs from
their homes a level at a time, and lists the nodes and leaves that each must see. The turns of a pass over a
list do not depend on one another, so the CPU overlaps them. The keys, and the rules for skipping a box and
for stopping, are those of the traversal, so the answers are too.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline, replaced
from .._runtime.lanes import append, assume, bits, count_bits, load, prefetch, splat, store
from .._runtime.views import Memory, allocate, new_memory, on_stack, release
from .._search.batch import OUT_OF_RANGE, Batch, excludes_points, in_range, mask_excluded, query_at, reach_for
from .._search.best import One
from .._search.measure import Boxes, Metric, Near, Points, box_keys, encloses, point_keys
from .._search.metrics import Euclidean, sums_like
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
)
from .._search.spaces import Flat
from .layout import CHILD, COUNT, FIRST, NO_SLOT, Tree, assume_layout, child_at, numbers_in, parent_of
from .order import HOME, ROW
from .traverse import answer_rows

_MOST_AXES = 8
_GROUP = 32
_MOST_BLOCKS = 256  # listed for one query, beyond which it is left to the traversal
_MOST_LISTED = _GROUP * _MOST_BLOCKS + FAN
_MANY_BLOCKS = 32 * _GROUP  # in a group, from which the traversal is tried against it
_TRIAL_SHARE, _ROWS_TO_WIN, _MOST_TRIALS = 16, 7, 128


def suits_lockstep(metric: Metric, collector: Collector, batch: Batch) -> bool:
    plain = batch.radii is None and batch.allowed is None and batch.width <= _MOST_AXES
    nearness = (type(metric.space), type(metric.direction)) == (Flat, Near)
    return type(collector) is One and plain and nearness and sums_like(metric.norm, Euclidean)


class _List(NamedTuple):
    """Leaves or nodes, and the member of the group that must see each."""

    members: np.ndarray
    children: np.ndarray


class _Group(NamedTuple):
    tree: Tree
    metric: Metric
    collector: One
    batch: Batch
    reach: float
    # For each member:
    rows: np.ndarray
    best_keys: np.ndarray
    best_numbers: np.ndarray
    blocks: np.ndarray  #: how many have been listed for it
    # For those that are still climbing:
    climbers: np.ndarray
    slots: np.ndarray  #: all of which the climber has seen
    # For the current level:
    leaves: _List
    nodes: _List
    lanes: np.ndarray  #: the wanted ones of each node that is being entered


@inline
def _new_list(memory: Memory) -> _List:
    return _List(allocate(memory, NO_POINT, _MOST_LISTED), allocate(memory, NO_POINT, _MOST_LISTED))


@inline
def _extended(listed: _List, size: int, member: int, children: np.ndarray, lanes: int) -> int:
    store(listed.members, size, splat(np.int32(member), FAN))
    return append(listed.children, size, children, lanes)


@inline
def _query_of(group: _Group, member: int) -> Query:
    return query_at(group.batch, group.rows[member], group.reach)


@inline
def _state_of(group: _Group, member: int) -> State:
    state = begin(group.collector, _query_of(group, member), group.best_keys[member])
    return replaced(state, "worst_number", group.best_numbers[member])


@inline
def _measure(group: _Group, member: int, leaf: int) -> None:
    query, numbers = _query_of(group, member), numbers_in(group.tree, leaf)
    keys = point_keys(group.metric, Points(group.tree.points, leaf), query)
    if excludes_points(group.batch):
        keys = mask_excluded(group.batch, query, keys, numbers)
    state = offer(group.collector, _state_of(group, member), query, keys, numbers)
    group.best_keys[member], group.best_numbers[member] = state.worst_key, state.worst_number


@inline
def _wanted_lanes(group: _Group, member: int, node: int) -> int:
    """Those whose box may hold a nearer point, or one as near that was stored earlier."""
    tree, best = group.tree, group.best_keys[member]
    boxes = Boxes(tree.boxes, node, load(tree.links, (node, COUNT, 0), FAN))
    keys = box_keys(group.metric, boxes, _query_of(group, member))
    wins_ties = load(tree.links, (node, FIRST, 0), FAN) < group.best_numbers[member]
    return bits((keys < best) | ((keys == best) & wins_ties))


@inline
def _list_children(
    group: _Group, member: int, node: int, lanes: int, leaves: int, nodes: int
) -> tuple[int, int]:
    """Takes and gives the sizes of the two lists."""
    group.blocks[member] += count_bits(lanes)
    if group.blocks[member] > _MOST_BLOCKS:
        return leaves, nodes
    children = load(group.tree.links, (node, CHILD, 0), FAN)
    leaves = _extended(group.leaves, leaves, member, children, lanes & bits(children < 0))
    nodes = _extended(group.nodes, nodes, member, children, lanes & bits(children > 0))
    return leaves, nodes


@inline
def _see_siblings(group: _Group, climbers: int) -> None:
    """Search all that lies beside each climber's slot. Listing has its own pass, to keep turns short."""
    slots, lanes, listed = group.slots, group.lanes, group.nodes
    leaves = nodes = entered = 0
    for i in range(climbers):
        lanes[i] = _wanted_lanes(group, group.climbers[i], slots[i] >> 3) & ~(1 << (slots[i] & 7))
    for i in range(climbers):
        leaves, nodes = _list_children(group, group.climbers[i], slots[i] >> 3, lanes[i], leaves, nodes)
    while entered < nodes:
        start, entered = entered, nodes
        for i in range(start, entered):
            lanes[i] = _wanted_lanes(group, as_int(listed.members[i]), as_int(listed.children[i]))
        for i in range(start, entered):
            member, node = as_int(listed.members[i]), as_int(listed.children[i])
            leaves, nodes = _list_children(group, member, node, lanes[i], leaves, nodes)
    for i in range(leaves):
        _measure(group, as_int(group.leaves.members[i]), ~as_int(group.leaves.children[i]))


@inline
def _climb(group: _Group, climbers: int) -> int:
    """Keep those whose ball may reach beyond the node that they have searched. Gives how many."""
    kept = 0
    for i in range(climbers):
        member, slot = group.climbers[i], parent_of(group.tree, group.slots[i] >> 3)
        box, query = max(slot, 0), _query_of(group, member)
        done = encloses(group.metric, group.tree.boxes, box >> 3, box & 7, query, group.best_keys[member])
        group.climbers[kept], group.slots[kept] = member, slot
        kept += (slot != NO_SLOT) & (not done) & (group.blocks[member] <= _MOST_BLOCKS)
    return kept


@inline
def _answer_group(group: _Group, visits: np.ndarray, start: int, count: int) -> int:
    """Gives the blocks that were listed, or OUT_OF_RANGE."""
    tree, batch = group.tree, group.batch
    for member in range(count):
        row, home = as_int(visits[start + member, ROW]), as_int(visits[start + member, HOME])
        coming = as_int(visits[min(start + member + _GROUP, len(visits) - 1), ROW])
        prefetch(batch.points, coming * batch.width)
        prefetch(batch.points, coming * batch.width + batch.width - 1)
        prefetch(batch.own, coming)
        prefetch_row(group.collector, row)
        group.rows[member], group.blocks[member] = row, 0
        group.best_keys[member], group.best_numbers[member] = group.reach, NO_POINT
        group.climbers[member], group.slots[member] = member, home
        if not in_range(_query_of(group, member).point, batch.limit):
            return OUT_OF_RANGE
        if child_at(tree, home) < 0:
            _measure(group, member, ~child_at(tree, home))
    climbers, blocks = count, 0
    while climbers:
        _see_siblings(group, climbers)
        climbers = _climb(group, climbers)
    for member in range(count):
        blocks += group.blocks[member]
        if group.blocks[member] <= _MOST_BLOCKS:
            finish(group.collector, _state_of(group, member), group.metric, _query_of(group, member))
        elif _traverse(group, visits, start + member, start + member + 1, 1) == OUT_OF_RANGE:
            return OUT_OF_RANGE
    return blocks


@inline
def _traverse(group: _Group, visits: np.ndarray, start: int, stop: int, budget: int) -> int:
    return answer_rows(group.tree, group.metric, group.collector, group.batch, visits, start, stop, budget)


@inline
def _answer_groups(group: _Group, visits: np.ndarray, start: int, stop: int, budget: int) -> int:
    while start < stop and budget > 0:
        count = min(_GROUP, stop - start)
        blocks = _answer_group(group, visits, start, count)
        if blocks == OUT_OF_RANGE:
            return OUT_OF_RANGE
        start, budget = start + count, budget - blocks - 2 * count
        # Where homes hold no near point, going nearest first saves more than lockstep does. So after a costly
        # group the traversal gets a share of that work, and goes on while it answers more rows with it.
        for _ in range(_MOST_TRIALS if blocks > _MANY_BLOCKS else 0):
            before, start = start, _traverse(group, visits, start, stop, blocks // _TRIAL_SHARE)
            budget -= blocks // _TRIAL_SHARE
            if start == OUT_OF_RANGE:
                return OUT_OF_RANGE
            if start - before < _ROWS_TO_WIN:
                break
    return start


@Kernel
def search_in_lockstep(
    tree: Tree, metric: Metric, collector: One, batch: Batch, visits: np.ndarray, start: int, stop: int,
    budget: int,
) -> int:  # fmt: skip
    """As `search_rows`, for what `suits_lockstep`."""
    assume_layout(tree)
    assume(visits.shape[1] == 2)
    memory = new_memory()
    group = _Group(
        tree, metric, collector, batch, reach_for(metric, batch, batch.radius),
        on_stack(0, _GROUP), on_stack(0.0, _GROUP), on_stack(NO_POINT, _GROUP), on_stack(0, _GROUP),
        on_stack(0, _GROUP), on_stack(0, _GROUP),
        _new_list(memory), _new_list(memory), allocate(memory, 0, _MOST_LISTED),
    )  # fmt: skip
    reached = _answer_groups(group, visits, start, stop, budget)
    release(memory)
    return reached
