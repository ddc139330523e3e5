"""Kernels that change a tree in place, and those that prepare such a change.

An insert goes into its home leaf. Where that is full, or a subtree has used up its credit, the
subtree is built anew elsewhere and grafted in. A removal frees its lane; there are no tombstones.
Each change is one atomic kernel call, so an interrupted update has done everything or nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, Kernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import bits, count_bits, infinity, load, lowest_bit, prefetch, select, smallest
from .._runtime.views import copy, on_stack, part, row_of
from .._search.answers import Naming, label_of
from .._search.index import ISSUED, LIVE
from .._search.measure import HIGH, LOW, Boxes, Near, least_keys
from .._search.metrics import Manhattan
from .._search.protocol import FAN, LEAF, NO_LABEL, Query
from .._search.spaces import Flat
from .layout import (
    CHILD,
    COUNT,
    CREDIT,
    DEPTH,
    EMPTY,
    FIRST,
    MAX_DEPTH,
    NO_SLOT,
    OWN,
    PARENT,
    Tree,
    assume_layout,
    child_at,
    expect_visit,
    fit_leaf,
    fit_node,
    lanes_holding,
    parent_of,
    step_down,
)
from .order import HOME, ROW
from .split import ROWS_PER_CUT, push

_STACK = MAX_DEPTH * FAN
_AHEAD = 4
ARRIVALS, FATE = 0, 1
MOST_AT_ONCE = 32  #: points for `insert_few`


class Ledger(NamedTuple):
    """What updates need beside the tree."""

    tally: np.ndarray
    slots: np.ndarray  #: each label's slot, or NO_SLOT. Empty until something needs it.
    free_leaves: np.ndarray  #: a stack, with its size in front
    free_nodes: np.ndarray  #: likewise
    marks: np.ndarray  #: [slot, ARRIVALS or FATE], all zero except while an insert is planned


@inline
def _take(free: np.ndarray) -> int:
    free[0] -= 1
    return as_int(free[free[0] + 1])


@inline
def _give_back(ledger: Ledger, child: int) -> None:
    free = ledger.free_leaves if child < 0 else ledger.free_nodes
    free[0] += 1
    free[free[0]] = ~child if child < 0 else child


@inline
def _count_at(tree: Tree, slot: int) -> int:
    return as_int(tree.links[slot >> 3, COUNT, slot & 7])


@inline
def _expect_links(tree: Tree, slot: int) -> None:
    for row in (CHILD, OWN, COUNT):
        prefetch(tree.links, (slot >> 3, row, slot & 7))


@inline
def _note_slots(tree: Tree, slots: np.ndarray, leaf: int, slot: int) -> None:
    for lane in range(LEAF):
        if tree.labels[leaf, lane] != NO_LABEL:
            slots[tree.labels[leaf, lane]] = slot


@Kernel
def list_slots(tree: Tree, tops: np.ndarray, found: np.ndarray, starts: np.ndarray) -> None:
    """List each top slot and the filled ones under it, leaves from left to right. NO_SLOT is the root."""
    assume_layout(tree)
    stack, size = on_stack(0, _STACK), 0
    for i in range(len(tops)):
        stack[0], top = tops[i], 1
        while top:
            top -= 1
            slot = stack[top]
            child = 0 if slot == NO_SLOT else child_at(tree, slot)
            if child != EMPTY:
                found[size], size = slot, size + 1
            if child > 0 or slot == NO_SLOT:
                for lane in range(FAN - 1, -1, -1):
                    stack[top], top = child * FAN + lane, top + 1
        starts[i + 1] = size


@Kernel
def note_all_slots(tree: Tree, filled: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(filled)):
        if child_at(tree, filled[i]) < 0:
            _note_slots(tree, slots, ~child_at(tree, filled[i]), filled[i])


@inline
def _copy_out(tree: Tree, leaf: int, lane: int, point: np.ndarray) -> None:
    for axis in range(len(point)):
        point[axis] = tree.points[leaf, axis, lane]


@Kernel
def copy_points(
    tree: Tree, filled: np.ndarray, rows: np.ndarray, points: np.ndarray, visits: np.ndarray
) -> None:
    """Copy out these slots' leaves, each point to `rows[label]` or with no `rows` to its label.

    Given `visits`, also list each row with its home.
    """
    assume_layout(tree)
    copied = 0
    for i in range(len(filled)):
        leaf, coming = (
            ~child_at(tree, filled[i]),
            max(~child_at(tree, filled[min(i + 2, len(filled) - 1)]), 0),
        )
        for lane in range(LEAF if leaf >= 0 else 0):
            label, later = tree.labels[leaf, lane], min(tree.labels[coming, lane], len(points))
            prefetch(points, (later, 0))  # the right row as long as labels have no gaps
            if label != NO_LABEL:
                row = rows[label] if len(rows) else label
                _copy_out(tree, leaf, lane, row_of(points, row))
                if len(visits):
                    visits[copied, ROW], visits[copied, HOME], copied = row, filled[i], copied + 1


# ---- Inserting


class Labelled(NamedTuple):
    points: np.ndarray
    labels: np.ndarray


class Plan(NamedTuple):
    """The subtrees that an insert rebuilds."""

    tops: np.ndarray  #: the slot of each
    ranges: np.ndarray  #: the rows of each among all their points, the old ones first
    starts: np.ndarray  #: where each starts in the list of their filled slots, and the end
    places: np.ndarray  #: each visit's row, or -1 if its point goes straight into its home


@AtomicKernel
def plan_rebuilds(tree: Tree, marks: np.ndarray, visits: np.ndarray, plan: Plan) -> tuple[int, int]:
    """Find the subtrees that new points at these homes overfill. Counts them and their points."""
    assume_layout(tree)
    tops, ranges, _, places = plan
    for i in range(len(visits)):  # a fate of -1 dooms a subtree
        _expect_links(tree, visits[min(i + 2 * _AHEAD, len(visits) - 1), HOME])
        marks[visits[i, HOME], ARRIVALS] += 1
        slot = as_int(visits[i, HOME])
        above = parent_of(tree, slot >> 3)
        if child_at(tree, slot) == EMPTY or _count_at(tree, slot) + marks[slot, ARRIVALS] > LEAF:
            small_parent = above != NO_SLOT and _count_at(tree, above) <= FAN * LEAF
            marks[above if small_parent else slot, FATE] = -1
        while above != NO_SLOT:
            marks[above, ARRIVALS] += 1
            if marks[above, ARRIVALS] > tree.links[slot >> 3, OWN, CREDIT]:
                marks[above, FATE] = -1
            slot, above = above, parent_of(tree, above >> 3)
    count = rows = 0
    for i in range(len(visits)):  # a positive one is one past the row for its next new point
        slot, top = as_int(visits[i, HOME]), NO_SLOT
        while slot != NO_SLOT:
            top, slot = slot if marks[slot, FATE] else top, parent_of(tree, slot >> 3)
        places[i] = -1
        if top != NO_SLOT:
            if marks[top, FATE] < 0:
                size = _count_at(tree, top) + marks[top, ARRIVALS]
                push(row_of(ranges, count), 0, (rows, size, rows // ROWS_PER_CUT, 0))
                tops[count], marks[top, FATE] = top, rows + _count_at(tree, top) + 1
                count, rows = count + 1, rows + size
            places[i] = marks[top, FATE] - 1
            marks[top, FATE] += 1
    for i in range(len(visits)):
        slot = as_int(visits[i, HOME])
        while slot != NO_SLOT and marks[slot, ARRIVALS]:
            marks[slot, ARRIVALS] = marks[slot, FATE] = 0
            slot = parent_of(tree, slot >> 3)
    return count, rows


@Kernel
def gather_members(
    tree: Tree, plan: Plan, filled: np.ndarray, visits: np.ndarray, new: Labelled, members: Labelled
) -> None:
    """Copy the points of the subtrees, whose filled slots these are, and the new points that join them."""
    assume_layout(tree)
    subtree, row = -1, 0
    for i in range(len(filled)):
        while subtree + 1 < len(plan.tops) and plan.starts[subtree + 1] == i:
            subtree += 1
            row = plan.ranges[subtree, 0]
        leaf = ~child_at(tree, filled[i])
        for lane in range(LEAF if leaf >= 0 else 0):
            if tree.labels[leaf, lane] != NO_LABEL:
                _copy_out(tree, leaf, lane, row_of(members.points, row))
                members.labels[row], row = tree.labels[leaf, lane], row + 1
    for i in range(len(visits)):
        if plan.places[i] >= 0:
            copy(row_of(new.points, visits[i, ROW]), row_of(members.points, plan.places[i]))
            members.labels[plan.places[i]] = new.labels[visits[i, ROW]]


@inline
def _put(tree: Tree, ledger: Ledger, slot: int, point: np.ndarray, label: int) -> None:
    """Add a point to the leaf in this slot, which has room."""
    leaf = ~child_at(tree, slot)
    free = lowest_bit(lanes_holding(tree, leaf, NO_LABEL))
    tree.labels[leaf, free] = label
    for axis in range(len(point)):
        tree.points[leaf, axis, free] = point[axis]
    if len(ledger.slots):
        ledger.slots[label] = slot
    growing = True
    while slot != NO_SLOT:
        node, lane = slot >> 3, slot & 7
        tree.links[node, COUNT, lane] += 1
        tree.links[node, OWN, CREDIT] -= 1
        tree.links[node, FIRST, lane] = min(tree.links[node, FIRST, lane], label)
        if growing:
            growing = False
            for axis in range(len(point)):
                low, high = tree.boxes[node, axis, LOW, lane], tree.boxes[node, axis, HIGH, lane]
                growing |= (point[axis] < low) | (point[axis] > high)
                tree.boxes[node, axis, LOW, lane] = min(low, point[axis])
                tree.boxes[node, axis, HIGH, lane] = max(high, point[axis])
        slot = parent_of(tree, node)


@inline
def _copy_block(source: np.ndarray, index: int, target: np.ndarray, place: int) -> None:
    size = source.size // len(source)
    copy(part(source, index * size, size), part(target, place * size, size))


class Graft(NamedTuple):
    """New subtrees, and what they replace."""

    forest: Tree
    plan: Plan
    replaced: np.ndarray  #: the filled slots of the old subtrees
    places: np.ndarray  #: room for the place that each of the forest's nodes gets


@Kernel
def needs_of(tree: Tree, graft: Graft) -> tuple[int, int, int]:
    """The free leaves and the free nodes that a graft needs, and the greatest depth that it gives a node."""
    forest, plan = graft.forest, graft.plan
    grafted = leaves = nodes = most_leaves = most_nodes = depth = deepest = 0
    for source in range(len(forest.links)):
        if parent_of(forest, source) == NO_SLOT:
            for i in range(plan.starts[grafted], plan.starts[grafted + 1]):
                is_leaf = child_at(tree, graft.replaced[i]) < 0
                leaves, nodes = leaves - is_leaf, nodes - 1 + is_leaf
            depth, grafted = tree.links[plan.tops[grafted] >> 3, OWN, DEPTH] + 1, grafted + 1
        leaves, nodes = leaves + count_bits(bits(load(forest.links, (source, CHILD, 0), FAN) < 0)), nodes + 1
        most_leaves, most_nodes = max(most_leaves, leaves), max(most_nodes, nodes)
        deepest = max(deepest, depth + forest.links[source, OWN, DEPTH])
    return most_leaves, most_nodes, deepest


@inline
def _graft(tree: Tree, ledger: Ledger, graft: Graft) -> None:
    forest, (tops, _, starts, _), replaced, places = graft
    grafted = 0
    for source in range(len(places)):
        if parent_of(forest, source) == NO_SLOT:
            # Freed last to first, the old places are taken again in order, and neighbours stay close.
            for i in range(starts[grafted + 1] - 1, starts[grafted] - 1, -1):
                _give_back(ledger, child_at(tree, replaced[i]))
        node = places[source] = _take(ledger.free_nodes)
        _copy_block(forest.boxes, source, tree.boxes, node)
        _copy_block(forest.links, source, tree.links, node)
        _copy_block(forest.planes, source, tree.planes, node)
        count, above = 0, parent_of(forest, source)
        for lane in range(FAN):
            count += forest.links[source, COUNT, lane]
            if forest.links[source, CHILD, lane] < 0:
                leaf = _take(ledger.free_leaves)
                _copy_block(forest.points, ~forest.links[source, CHILD, lane], tree.points, leaf)
                _copy_block(forest.labels, ~forest.links[source, CHILD, lane], tree.labels, leaf)
                tree.links[node, CHILD, lane] = ~leaf
                if len(ledger.slots):
                    _note_slots(tree, ledger.slots, leaf, node * FAN + lane)
        slot = as_int(tops[grafted]) if above == NO_SLOT else places[above >> 3] * FAN + (above & 7)
        tree.links[slot >> 3, CHILD, slot & 7], tree.links[node, OWN, PARENT] = node, slot
        tree.links[node, OWN, DEPTH] = tree.links[slot >> 3, OWN, DEPTH] + 1
        if above == NO_SLOT:
            grafted, added = grafted + 1, count - _count_at(tree, slot)
            while slot != NO_SLOT:
                fit_node(tree, node, slot)
                node = slot >> 3
                tree.links[node, COUNT, slot & 7] += added
                tree.links[node, OWN, CREDIT] -= added
                slot = parent_of(tree, node)


@AtomicKernel
def insert_batch(tree: Tree, ledger: Ledger, points: np.ndarray, visits: np.ndarray, graft: Graft) -> None:
    """Insert all of `points`: some with the graft, and the others into their homes."""
    assume_layout(tree)
    _graft(tree, ledger, graft)
    for i in range(len(visits)):
        coming, row = min(i + _AHEAD, len(visits) - 1), visits[i, ROW]
        _expect_links(tree, visits[min(i + 2 * _AHEAD, len(visits) - 1), HOME])
        if graft.plan.places[coming] < 0:
            expect_visit(tree, visits[coming, HOME])
        if graft.plan.places[i] < 0:
            _put(tree, ledger, as_int(visits[i, HOME]), row_of(points, row), ledger.tally[ISSUED] + row)
    ledger.tally[LIVE] += len(points)
    ledger.tally[ISSUED] += len(points)


class Insertable(NamedTuple):
    """What a tree takes with no wider type and no new limits."""

    least: float
    greatest: float
    whole: bool
    labels: int


@inline
def _slot_with_room(tree: Tree, point: np.ndarray) -> int:
    """A leaf that takes this point with no rebuild, or NO_SLOT."""
    node = 0
    while True:
        if tree.links[node, OWN, CREDIT] <= 0:
            return NO_SLOT
        slot, child = step_down(tree, node, point)
        if child <= 0:
            break
        node = child
    if 0 < _count_at(tree, slot) < LEAF:
        return slot
    # The nearest sibling with room will do, in a node that is only ever rebuilt whole.
    counts, children = load(tree.links, (node, COUNT, 0), FAN), load(tree.links, (node, CHILD, 0), FAN)
    if node == 0 or bits(children > 0):
        return NO_SLOT
    gaps = least_keys(Near(Manhattan(), Flat()), Boxes(tree.boxes, node, counts), Query(0, point, 0.0, -1))
    gaps = select((children < 0) & (counts < LEAF), gaps, math.inf)
    return node * FAN + lowest_bit(bits(gaps == smallest(gaps))) if smallest(gaps) < math.inf else NO_SLOT


@AtomicKernel
def insert_few(tree: Tree, ledger: Ledger, insertable: Insertable, coordinates: np.ndarray) -> int:
    """Insert points, row after row, if none needs a rebuild. Gives the first label, or else -1."""
    assume_layout(tree)
    stored, slots, axes = on_stack(infinity(tree.points), 1), on_stack(0, MOST_AT_ONCE), tree.points.shape[1]
    for at in range(len(coordinates)):
        x = stored[0] = coordinates[at]
        if (
            not insertable.least <= x <= insertable.greatest
            or stored[0] != x
            or (insertable.whole and x != np.floor(x))
        ):
            return -1
    first, count = ledger.tally[ISSUED], len(coordinates) // axes
    if count > MOST_AT_ONCE or first + count > insertable.labels or 0 < len(ledger.slots) < first + count:
        return -1
    for i in range(count):
        point = part(coordinates, i * axes, axes)
        slots[i] = _slot_with_room(tree, point)
        if slots[i] == NO_SLOT:
            for undone in range(i):
                _remove(tree, ledger, slots[undone], first + undone)
            return -1
        _put(tree, ledger, slots[i], point, first + i)
    ledger.tally[LIVE] += count
    ledger.tally[ISSUED] += count
    return first


# ---- Removing


@inline
def _remove(tree: Tree, ledger: Ledger, slot: int, label: int) -> None:
    leaf = ~child_at(tree, slot)
    lane, shrinking = lowest_bit(lanes_holding(tree, leaf, label)), False
    tree.labels[leaf, lane] = NO_LABEL
    for axis in range(tree.points.shape[1]):
        x, tree.points[leaf, axis, lane] = tree.points[leaf, axis, lane], math.inf
        shrinking |= x == tree.boxes[slot >> 3, axis, LOW, slot & 7]
        shrinking |= x == tree.boxes[slot >> 3, axis, HIGH, slot & 7]
    if shrinking:
        fit_leaf(tree, leaf, slot)
    while slot != NO_SLOT:
        node, child = slot >> 3, child_at(tree, slot)
        tree.links[node, COUNT, slot & 7] -= 1
        if _count_at(tree, slot) == 0:
            _give_back(ledger, child)
            tree.links[node, CHILD, slot & 7] = EMPTY
        slot = parent_of(tree, node)
        if shrinking and slot != NO_SLOT:
            shrinking = fit_node(tree, node, slot)


@AtomicKernel
def remove_batch(tree: Tree, ledger: Ledger, ids: np.ndarray, naming: Naming, found: np.ndarray) -> bool:
    """False, changing nothing, if an id is unknown or repeated. `found` takes their labels and slots."""
    assume_layout(tree)
    slots = ledger.slots
    for i in range(len(ids)):
        label = label_of(naming, ids[i], ledger.tally[ISSUED])
        if label < 0 or slots[label] == NO_SLOT:
            for undone in range(i):
                slots[found[undone, 0]] = found[undone, 1]
            return False
        found[i, 0], found[i, 1], slots[label] = label, slots[label], NO_SLOT
    for i in range(len(ids)):
        _expect_links(tree, found[min(i + 2 * _AHEAD, len(ids) - 1), 1])
        if i + _AHEAD < len(ids):
            expect_visit(tree, found[i + _AHEAD, 1])
        _remove(tree, ledger, as_int(found[i, 1]), found[i, 0])
    ledger.tally[LIVE] -= len(ids)
    return True
