"""Kernels that change a tree in place, and those that prepare such a change.

An insert goes into its home leaf. Where that is full, or a subtree has used up its credit, the
subtree is built anew elsewhere and grafted in. A removal frees its lane; there are no tombstones.
Each change is one atomic kernel call, so an interrupted update has done everything or nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, Kernel, inline, outline
from .._runtime.lanes import bits, load, lowest_bit, prefetch, select, smallest
from .._runtime.views import on_stack, part, row_of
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
    child_at,
    fit_leaf,
    fit_node,
    lanes_holding,
    parent_of,
    step_down,
)
from .order import HOME

_STACK = MAX_DEPTH * FAN
_AHEAD = 8


class Ledger(NamedTuple):
    """What updates need beside the tree."""

    tally: np.ndarray
    slots: np.ndarray  #: each label's slot, or NO_SLOT. Empty until something needs it.
    free_leaves: np.ndarray  #: a stack, with its size in front
    free_nodes: np.ndarray  #: likewise


@inline
def _take(free: np.ndarray) -> int:
    free[0] -= 1
    return np.int64(free[free[0] + 1])


@inline
def _give_back(free: np.ndarray, place: int) -> None:
    free[0] += 1
    free[free[0]] = place


@inline
def _count_at(tree: Tree, slot: int) -> int:
    return np.int64(tree.links[slot >> 3, COUNT, slot & 7])


@inline
def _note_slots(tree: Tree, slots: np.ndarray, leaf: int, slot: int) -> None:
    for lane in range(LEAF):
        if tree.labels[leaf, lane] != NO_LABEL:
            slots[tree.labels[leaf, lane]] = slot


@outline
def _children_under(tree: Tree, top_slot: int, found: np.ndarray) -> int:
    """List this slot and all filled ones under it, leaves from left to right. NO_SLOT is the root."""
    stack, top, size = on_stack(0, _STACK), 1, 0
    stack[0] = top_slot
    while top:
        top -= 1
        slot = stack[top]
        child = 0 if slot == NO_SLOT else child_at(tree, slot)
        if child != EMPTY:
            found[size], size = slot, size + 1
        if child > 0 or slot == NO_SLOT:
            for lane in range(FAN - 1, -1, -1):
                stack[top], top = child * FAN + lane, top + 1
    return size


@Kernel
def list_slots(tree: Tree, tops: np.ndarray, found: np.ndarray) -> int:
    size = 0
    for i in range(len(tops)):
        size += _children_under(tree, np.int64(tops[i]), part(found, size, len(found) - size))
    return size


@Kernel
def note_all_slots(tree: Tree, filled: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(filled)):
        if child_at(tree, filled[i]) < 0:
            _note_slots(tree, slots, ~child_at(tree, filled[i]), filled[i])


@Kernel
def copy_points(
    tree: Tree, filled: np.ndarray, rows: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> None:
    """Copy out these slots' leaves. The i-th point goes to row `rows[i]`, or without `labels` `rows[label]`."""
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
    tree: Tree, visits: np.ndarray, arrivals: np.ndarray, doomed: np.ndarray, rebuilt: np.ndarray
) -> None:
    """For each new point, the slot whose subtree must be rebuilt to take it, or NO_SLOT."""
    for i in range(len(visits)):
        slot = np.int64(visits[i, HOME])
        while slot != NO_SLOT:
            arrivals[slot] += 1
            slot = parent_of(tree, slot >> 3)
    for i in range(len(visits)):
        slot = np.int64(visits[i, HOME])
        above = parent_of(tree, slot >> 3)
        if child_at(tree, slot) == EMPTY or _count_at(tree, slot) + arrivals[slot] > LEAF:
            small_parent = above != NO_SLOT and _count_at(tree, above) <= FAN * LEAF
            doomed[above if small_parent else slot] = True
        while above != NO_SLOT:
            doomed[above] |= arrivals[above] > tree.links[slot >> 3, OWN, CREDIT]
            slot, above = above, parent_of(tree, above >> 3)
    for i in range(len(visits)):
        slot, rebuilt[i] = np.int64(visits[i, HOME]), NO_SLOT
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
    old, new = part(source, index * size, size), part(target, place * size, size)
    for i in range(size):
        new[i] = old[i]


@inline
def _graft(tree: Tree, ledger: Ledger, forest: Tree, tops: np.ndarray, places: np.ndarray) -> None:
    """Copy the forest's trees into the slots `tops`."""
    grafted = 0
    for source in range(len(forest.links)):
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
        slot = np.int64(tops[grafted]) if above == NO_SLOT else places[above >> 3] * FAN + (above & 7)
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
def insert_batch(
    tree: Tree, ledger: Ledger, points: np.ndarray, homes: np.ndarray, replaced: np.ndarray,
    forest: Tree, tops: np.ndarray, places: np.ndarray,
) -> None:  # fmt: skip
    """Swap the `replaced` slots' contents for the forest, and put the points that have a home there."""
    for i in range(len(replaced)):
        child = child_at(tree, replaced[i])
        _give_back(ledger.free_leaves if child < 0 else ledger.free_nodes, ~child if child < 0 else child)
    _graft(tree, ledger, forest, tops, places)
    for i in range(len(points)):
        coming = homes[min(i + _AHEAD, len(homes) - 1)]
        if coming != NO_SLOT:
            _expect_change(tree, coming)
        if homes[i] != NO_SLOT:
            _put(tree, ledger, np.int64(homes[i]), row_of(points, i), ledger.tally[ISSUED] + i)
    ledger.tally[LIVE] += len(points)
    ledger.tally[ISSUED] += len(points)


@inline
def _expect_change(tree: Tree, slot: int) -> None:
    leaf = ~child_at(tree, slot)
    prefetch(tree.labels, (leaf, 0))
    prefetch(tree.labels, (leaf, LEAF - 1))
    for axis in range(min(tree.points.shape[1], 4)):
        prefetch(tree.boxes, (slot >> 3, axis, LOW, slot & 7))
        prefetch(tree.boxes, (slot >> 3, axis, HIGH, slot & 7))
        for lane in range(0, LEAF, 8):
            prefetch(tree.points, (leaf, axis, lane))


@AtomicKernel
def insert_one(
    tree: Tree, ledger: Ledger, point: np.ndarray, least: float, greatest: float, whole: bool
) -> int:
    """Insert a point that needs no rebuild and no wider type. Gives its label, or -1."""
    stored = on_stack(tree.points[0, 0, 0], 1)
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
            _give_back(ledger.free_leaves if child < 0 else ledger.free_nodes, ~child if child < 0 else child)
            tree.links[node, CHILD, slot & 7] = EMPTY
        slot = parent_of(tree, node)
        if shrinking and slot != NO_SLOT:
            shrinking = fit_node(tree, node, slot)


@AtomicKernel
def remove_batch(tree: Tree, ledger: Ledger, labels: np.ndarray) -> None:
    slots = ledger.slots
    for i in range(len(labels)):
        prefetch(tree.links, (slots[labels[min(i + 2 * _AHEAD, len(labels) - 1)]] >> 3, CHILD, 0))
        if i + _AHEAD < len(labels):
            _expect_change(tree, slots[labels[i + _AHEAD]])
        slot, slots[labels[i]] = np.int64(slots[labels[i]]), NO_SLOT
        _remove(tree, ledger, slot, labels[i])
    ledger.tally[LIVE] -= len(labels)
