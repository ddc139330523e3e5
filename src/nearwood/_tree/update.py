"""Kernels that change a tree in place.

An insert goes into its home leaf, or comes with a graft. A removal frees its lane; there are no
tombstones. Each change is one atomic kernel call, so an interrupted update has done everything or nothing.
"""

import math

import numpy as np

from .._runtime.kernel import AtomicKernel, as_int, inline
from .._runtime.lanes import lowest_bit
from .._runtime.views import on_stack, row_of
from .._search.answers import IdMap, number_of
from .._search.index import ISSUED, LIVE, REPLACED
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF, NO_POINT, NOT_STORED
from .bookkeeping import Bookkeeping, give_back
from .graft import AT_HOME, Graft, apply_graft
from .layout import (
    CHILD,
    COUNT,
    CREDIT,
    EMPTY,
    FIRST,
    NO_SLOT,
    OWN,
    Tree,
    assume_layout,
    child_at,
    count_at,
    fit_leaf,
    fit_node,
    lanes_holding,
    parent_of,
    prefetch_leaf,
    prefetch_links,
    split_below,
)
from .order import HOME, ROW

_AHEAD = 4
MOST_AT_ONCE = 32  #: points for `insert_few`


# ---- Inserting


@inline
def _put(tree: Tree, books: Bookkeeping, slot: int, point: np.ndarray, number: int) -> None:
    """Add a point to the leaf in this slot, which has room."""
    leaf = ~child_at(tree, slot)
    free = lowest_bit(lanes_holding(tree, leaf, NO_POINT))
    tree.numbers[leaf, free] = number
    for axis in range(len(point)):
        tree.points[leaf, axis, free] = point[axis]
    if books.slots is not None:
        books.slots[number] = slot
    growing = True
    while slot != NO_SLOT:
        node, lane = slot >> 3, slot & 7
        tree.links[node, COUNT, lane] += 1
        tree.links[node, OWN, CREDIT] -= 1
        tree.links[node, FIRST, lane] = min(tree.links[node, FIRST, lane], number)
        if growing:
            growing = False
            for axis in range(len(point)):
                low, high = tree.boxes[node, axis, LOW, lane], tree.boxes[node, axis, HIGH, lane]
                growing |= (point[axis] < low) | (point[axis] > high)
                tree.boxes[node, axis, LOW, lane] = min(low, point[axis])
                tree.boxes[node, axis, HIGH, lane] = max(high, point[axis])
        slot = parent_of(tree, node)


@AtomicKernel
def insert_batch(
    tree: Tree, books: Bookkeeping, points: np.ndarray, visits: np.ndarray, graft: Graft
) -> None:
    """Insert all of `points`: some with the graft, and the others into their homes."""
    assume_layout(tree)
    apply_graft(tree, books, graft)
    for i in range(len(visits)):
        coming, row = min(i + _AHEAD, len(visits) - 1), visits[i, ROW]
        prefetch_links(tree, visits[min(i + 2 * _AHEAD, len(visits) - 1), HOME])
        if graft.rebuilds.places[coming] == AT_HOME:
            prefetch_leaf(tree, visits[coming, HOME])
        if graft.rebuilds.places[i] == AT_HOME:
            _put(tree, books, as_int(visits[i, HOME]), row_of(points, row), books.tally[ISSUED] + row)
    books.tally[LIVE] += len(points)
    books.tally[ISSUED] += len(points)


@inline
def _slot_with_room(tree: Tree, point: np.ndarray, root: int) -> int:
    """The point's home under this root, if it takes the point with no rebuild, or else NO_SLOT."""
    node = root
    while tree.links[node, OWN, CREDIT] > 0:
        split = 1
        while split < FAN:
            split = split_below(tree, node, split, point)
        slot = node * FAN + split - FAN
        if child_at(tree, slot) <= 0:
            return slot if 0 < count_at(tree, slot) < LEAF else NO_SLOT
        node = child_at(tree, slot)
    return NO_SLOT


@AtomicKernel
def insert_few(tree: Tree, books: Bookkeeping, points: np.ndarray, root: int) -> bool:
    """Insert up to MOST_AT_ONCE points if none needs a rebuild or more room. Otherwise change nothing."""
    assume_layout(tree)
    slots, first = on_stack(0, MOST_AT_ONCE), books.tally[ISSUED]
    if books.slots is not None and len(books.slots) < first + len(points):
        return False
    for i in range(len(points)):
        slots[i] = _slot_with_room(tree, row_of(points, i), root)
        if slots[i] == NO_SLOT:
            for undone in range(i):
                _remove(tree, books, slots[undone], first + undone)
            return False
        _put(tree, books, slots[i], row_of(points, i), first + i)
    books.tally[LIVE] += len(points)
    books.tally[ISSUED] += len(points)
    return True


# ---- Removing


@inline
def _remove(tree: Tree, books: Bookkeeping, slot: int, number: int) -> None:
    leaf = ~child_at(tree, slot)
    lane, shrinking = lowest_bit(lanes_holding(tree, leaf, number)), False
    tree.numbers[leaf, lane] = NO_POINT
    for axis in range(tree.points.shape[1]):
        x, tree.points[leaf, axis, lane] = tree.points[leaf, axis, lane], math.inf
        shrinking |= x == tree.boxes[slot >> 3, axis, LOW, slot & 7]
        shrinking |= x == tree.boxes[slot >> 3, axis, HIGH, slot & 7]
    if shrinking:
        fit_leaf(tree, leaf, slot)
    while slot != NO_SLOT:
        node, child = slot >> 3, child_at(tree, slot)
        tree.links[node, COUNT, slot & 7] -= 1
        if count_at(tree, slot) == 0:
            give_back(books, child)
            tree.links[node, CHILD, slot & 7] = EMPTY
        slot = parent_of(tree, node)
        if shrinking and slot != NO_SLOT:
            shrinking = fit_node(tree, node, slot)


@AtomicKernel
def remove_batch(
    tree: Tree, books: Bookkeeping, slots: np.ndarray, ids: np.ndarray, id_map: IdMap, found: np.ndarray
) -> bool:
    """False, changing nothing, if an id is unknown or repeated. `found` takes their numbers and slots."""
    assume_layout(tree)
    for i in range(len(ids)):
        number = number_of(id_map, ids[i], books.tally[ISSUED])
        if number == NOT_STORED or slots[number] == NO_SLOT:
            for undone in range(i):
                slots[found[undone, 0]] = found[undone, 1]
            return False
        found[i, 0], found[i, 1], slots[number] = number, slots[number], NO_SLOT
    for i in range(len(ids)):
        prefetch_links(tree, found[min(i + 2 * _AHEAD, len(ids) - 1), 1])
        if i + _AHEAD < len(ids):
            prefetch_leaf(tree, found[i + _AHEAD, 1])
        _remove(tree, books, as_int(found[i, 1]), found[i, 0])
    books.tally[LIVE] -= len(ids)
    return True


# ---- Replacing


@AtomicKernel
def hand_over(tree: Tree, books: Bookkeeping, slots: np.ndarray, numbers: np.ndarray) -> None:
    """Remove the points with these numbers, and give the numbers to the points that were inserted last."""
    assume_layout(tree)
    first = books.tally[ISSUED] - len(numbers)
    for i in range(len(numbers)):
        later, coming = min(i + 2 * _AHEAD, len(numbers) - 1), min(i + _AHEAD, len(numbers) - 1)
        prefetch_links(tree, slots[numbers[later]])
        prefetch_leaf(tree, slots[numbers[coming]])
        number, slot = numbers[i], as_int(slots[first + i])
        _remove(tree, books, as_int(slots[number]), number)
        leaf = ~child_at(tree, slot)
        tree.numbers[leaf, lowest_bit(lanes_holding(tree, leaf, first + i))], slots[number] = number, slot
        while slot != NO_SLOT and tree.links[slot >> 3, FIRST, slot & 7] > number:
            tree.links[slot >> 3, FIRST, slot & 7] = number
            slot = parent_of(tree, slot >> 3)
    books.tally[LIVE] -= len(numbers)
    books.tally[ISSUED] = first
    books.tally[REPLACED] += len(numbers)
