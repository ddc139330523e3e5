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
from .._runtime.lanes import bits, infinity, load, lowest_bit, prefetch, select, smallest
from .._runtime.views import copy, on_stack, part, row_of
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

_STACK = MAX_DEPTH * FAN
_AHEAD = 4


class Ledger(NamedTuple):
    """What updates need beside the tree."""

    tally: np.ndarray
    slots: np.ndarray  #: each label's slot, or NO_SLOT. Empty until something needs it.
    free_leaves: np.ndarray  #: a stack, with its size in front
    free_nodes: np.ndarray  #: likewise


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


@Kernel
def copy_points(
    tree: Tree, filled: np.ndarray, rows: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> None:
    """Copy out these slots' leaves: the i-th point to `rows[i]`, or without `labels` to `rows[label]`."""
    assume_layout(tree)
    copied = 0
    for i in range(len(filled)):
        leaf = ~child_at(tree, filled[i])
        for lane in range(LEAF if leaf >= 0 else 0):
            label = tree.labels[leaf, lane]
            if label != NO_LABEL:
                row, copied = rows[copied if len(labels) else label], copied + 1
                for axis in range(points.shape[1]):
                    points[row, axis] = tree.points[leaf, axis, lane]
                if len(labels):
                    labels[row] = label


# ---- Inserting


@Kernel
def choose_rebuilds(
    tree: Tree,
    homes: np.ndarray,
    counts: np.ndarray,
    arrivals: np.ndarray,
    doomed: np.ndarray,
    rebuilt: np.ndarray,
) -> None:
    """For each home with its count of new points, the slot whose subtree must be rebuilt, or NO_SLOT."""
    assume_layout(tree)
    for i in range(len(homes)):
        slot = as_int(homes[i])
        while slot != NO_SLOT:
            arrivals[slot] += counts[i]
            slot = parent_of(tree, slot >> 3)
    for i in range(len(homes)):
        slot = as_int(homes[i])
        above = parent_of(tree, slot >> 3)
        if child_at(tree, slot) == EMPTY or _count_at(tree, slot) + counts[i] > LEAF:
            small_parent = above != NO_SLOT and _count_at(tree, above) <= FAN * LEAF
            doomed[above if small_parent else slot] = True
        while above != NO_SLOT:
            doomed[above] |= arrivals[above] > tree.links[slot >> 3, OWN, CREDIT]
            slot, above = above, parent_of(tree, above >> 3)
    for i in range(len(homes)):
        slot, rebuilt[i] = as_int(homes[i]), NO_SLOT
        while slot != NO_SLOT:
            rebuilt[i] = slot if doomed[slot] else rebuilt[i]
            slot = parent_of(tree, slot >> 3)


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
    tops: np.ndarray  #: the slot for each
    old_children: np.ndarray  #: the leaves and nodes that they replace, subtree by subtree
    old_starts: np.ndarray  #: where each subtree starts in that list, and the end
    places: np.ndarray  #: room for the place that each of the forest's nodes gets


@inline
def _graft(tree: Tree, ledger: Ledger, graft: Graft) -> None:
    forest, tops, old_children, old_starts, places = graft
    grafted = 0
    for source in range(len(places)):
        if parent_of(forest, source) == NO_SLOT:
            # Freed last to first, the old places are taken again in order, and neighbours stay close.
            for i in range(old_starts[grafted + 1] - 1, old_starts[grafted] - 1, -1):
                _give_back(ledger, as_int(old_children[i]))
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
    """Insert all of `points`: those that `visits` lists into their homes, the others with the graft."""
    assume_layout(tree)
    _graft(tree, ledger, graft)
    for i in range(len(visits)):
        expect_visit(tree, visits[min(i + _AHEAD, len(visits) - 1), HOME])
        row = visits[i, ROW]
        _put(tree, ledger, as_int(visits[i, HOME]), row_of(points, row), ledger.tally[ISSUED] + row)
    ledger.tally[LIVE] += len(points)
    ledger.tally[ISSUED] += len(points)


@AtomicKernel
def insert_one(
    tree: Tree, ledger: Ledger, point: np.ndarray, least: float, greatest: float, whole: bool
) -> int:
    """Insert a point that needs no rebuild and no wider type. Gives its label, or -1."""
    stored = on_stack(infinity(tree.points), 1)
    for axis in range(len(point)):
        x = stored[0] = point[axis]
        if not least <= x <= greatest or stored[0] != x or (whole and x != np.floor(x)):
            return -1
    label, node = ledger.tally[ISSUED], 0
    if 0 < len(ledger.slots) <= label:
        return -1
    while True:
        if tree.links[node, OWN, CREDIT] <= 0:
            return -1
        slot, child = step_down(tree, node, point)
        if child <= 0:
            break
        node = child
    if not 0 < _count_at(tree, slot) < LEAF:
        # The nearest sibling with room will do. The overlap is local, and ends at the next rebuild.
        counts = load(tree.links, (node, COUNT, 0), FAN)
        gaps = least_keys(
            Near(Manhattan(), Flat()), Boxes(tree.boxes, node, counts), Query(0, point, 0.0, -1)
        )
        gaps = select((load(tree.links, (node, CHILD, 0), FAN) < 0) & (counts < LEAF), gaps, math.inf)
        if smallest(gaps) == math.inf:
            return -1
        slot = node * FAN + lowest_bit(bits(gaps == smallest(gaps)))
    _put(tree, ledger, slot, point, label)
    ledger.tally[LIVE] += 1
    ledger.tally[ISSUED] += 1
    return label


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
def remove_batch(tree: Tree, ledger: Ledger, labels: np.ndarray) -> None:
    assume_layout(tree)
    slots = ledger.slots
    for i in range(len(labels)):
        prefetch(tree.links, (slots[labels[min(i + 2 * _AHEAD, len(labels) - 1)]] >> 3, CHILD, 0))
        if i + _AHEAD < len(labels):
            expect_visit(tree, slots[labels[i + _AHEAD]])
        slot, slots[labels[i]] = as_int(slots[labels[i]]), NO_SLOT
        _remove(tree, ledger, slot, labels[i])
    ledger.tally[LIVE] -= len(labels)
