"""Kernels that change a tree in place.

An insert goes into its home leaf, or comes with a graft. A removal frees its lane; there are no
tombstones. Each change is one atomic kernel call, so an interrupted update has done everything or nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import bits, infinity, load, lowest_bit, select, smallest
from .._runtime.views import on_stack, part, row_of
from .._search.answers import Naming, label_of
from .._search.index import ISSUED, LIVE
from .._search.measure import HIGH, LOW, Boxes, Near, least_keys
from .._search.metrics import Manhattan
from .._search.protocol import FAN, LEAF, NO_LABEL, Query
from .._search.spaces import Flat
from .graft import Graft, apply_graft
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
    expect_links,
    expect_visit,
    fit_leaf,
    fit_node,
    lanes_holding,
    parent_of,
    step_down,
)
from .ledger import Ledger, give_back
from .order import HOME, ROW

_AHEAD = 4
MOST_AT_ONCE = 32  #: points for `insert_few`


# ---- Inserting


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


@AtomicKernel
def insert_batch(tree: Tree, ledger: Ledger, points: np.ndarray, visits: np.ndarray, graft: Graft) -> None:
    """Insert all of `points`: some with the graft, and the others into their homes."""
    assume_layout(tree)
    apply_graft(tree, ledger, graft)
    for i in range(len(visits)):
        coming, row = min(i + _AHEAD, len(visits) - 1), visits[i, ROW]
        expect_links(tree, visits[min(i + 2 * _AHEAD, len(visits) - 1), HOME])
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
    if 0 < count_at(tree, slot) < LEAF:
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
        if count_at(tree, slot) == 0:
            give_back(ledger, child)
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
        expect_links(tree, found[min(i + 2 * _AHEAD, len(ids) - 1), 1])
        if i + _AHEAD < len(ids):
            expect_visit(tree, found[i + _AHEAD, 1])
        _remove(tree, ledger, as_int(found[i, 1]), found[i, 0])
    ledger.tally[LIVE] -= len(ids)
    return True
