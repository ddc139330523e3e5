"""Partial rebuilds: which subtrees an insert overfills, and how their new versions are grafted in.

A leaf is overfilled when it has no room, and a subtree when it has used up its credit. The new
subtrees are built aside by the ordinary builder, so nothing changes until the graft. This is
the partial rebuilding of scapegoat trees (Galperin and Rivest, 1993).
"""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import AtomicKernel, Kernel, as_int, inline
from .._runtime.lanes import bits, count_bits, load
from .._runtime.views import copy, part, row_of
from .._search.protocol import FAN, LEAF, NO_POINT
from .bookkeeping import Bookkeeping, copy_out, give_back, note_slots, take_free
from .layout import (
    CHILD,
    COUNT,
    CREDIT,
    DEPTH,
    EMPTY,
    NO_SLOT,
    OWN,
    PARENT,
    Tree,
    assume_layout,
    child_at,
    count_at,
    fit_node,
    parent_of,
    prefetch_links,
)
from .order import HOME, ROW
from .split import ROWS_PER_CUT, push

_AHEAD = 8
# The columns of the marks. NEXT_ROW is 0 for a subtree that stays, and OVERFILLED for one to be rebuilt,
# until it is given rows. From then on it is one past the row for that subtree's next new point.
ARRIVALS, NEXT_ROW = 0, 1
OVERFILLED = -1
AT_HOME = -1  #: the place of a new point that goes straight into its leaf


class Numbered(NamedTuple):
    points: np.ndarray
    numbers: np.ndarray


class Rebuilds(NamedTuple):
    """The subtrees that an insert rebuilds."""

    tops: np.ndarray  #: the slot of each
    ranges: np.ndarray  #: the rows of each among all their points, the old ones first
    starts: np.ndarray  #: where each starts in the list of their filled slots, and the end
    places: np.ndarray  #: each visit's row, or AT_HOME


@AtomicKernel
def plan_rebuilds(tree: Tree, marks: np.ndarray, visits: np.ndarray, rebuilds: Rebuilds) -> tuple[int, int]:
    """Find the subtrees that new points at these homes overfill. Counts them and their points."""
    assume_layout(tree)
    tops, ranges, _, places = rebuilds
    for i in range(len(visits)):  # count the arrivals, and mark what they overfill
        prefetch_links(tree, visits[min(i + _AHEAD, len(visits) - 1), HOME])
        marks[visits[i, HOME], ARRIVALS] += 1
        slot = as_int(visits[i, HOME])
        above = parent_of(tree, slot >> 3)
        if child_at(tree, slot) == EMPTY or count_at(tree, slot) + marks[slot, ARRIVALS] > LEAF:
            # A node of leaves is rebuilt whole, which shares out its room and adds no level.
            small_parent = above != NO_SLOT and count_at(tree, above) <= FAN * LEAF
            marks[above if small_parent else slot, NEXT_ROW] = OVERFILLED
        while above != NO_SLOT:
            marks[above, ARRIVALS] += 1
            if marks[above, ARRIVALS] > tree.links[slot >> 3, OWN, CREDIT]:
                marks[above, NEXT_ROW] = OVERFILLED
            slot, above = above, parent_of(tree, above >> 3)
    count = rows = 0
    for i in range(len(visits)):  # give each point a row in the highest such subtree above it
        slot, top = as_int(visits[i, HOME]), NO_SLOT
        while slot != NO_SLOT:
            top, slot = slot if marks[slot, NEXT_ROW] else top, parent_of(tree, slot >> 3)
        places[i] = AT_HOME
        if top != NO_SLOT:
            if marks[top, NEXT_ROW] == OVERFILLED:
                size = count_at(tree, top) + marks[top, ARRIVALS]
                push(row_of(ranges, count), 0, (rows, size, rows // ROWS_PER_CUT, 0))
                tops[count], marks[top, NEXT_ROW] = top, rows + count_at(tree, top) + 1
                count, rows = count + 1, rows + size
            places[i] = marks[top, NEXT_ROW] - 1
            marks[top, NEXT_ROW] += 1
    for i in range(len(visits)):
        slot = as_int(visits[i, HOME])
        while slot != NO_SLOT and marks[slot, ARRIVALS]:
            marks[slot, ARRIVALS] = marks[slot, NEXT_ROW] = 0
            slot = parent_of(tree, slot >> 3)
    return count, rows


@Kernel
def gather_members(
    tree: Tree, rebuilds: Rebuilds, filled: np.ndarray, visits: np.ndarray, new: Numbered, members: Numbered
) -> None:
    """Copy the points of the subtrees, whose filled slots these are, and the new points that join them."""
    assume_layout(tree)
    subtree, row = -1, 0
    for i in range(len(filled)):
        while subtree + 1 < len(rebuilds.tops) and rebuilds.starts[subtree + 1] == i:
            subtree += 1
            row = rebuilds.ranges[subtree, 0]
        leaf = ~child_at(tree, filled[i])
        for lane in range(LEAF if leaf >= 0 else 0):
            if tree.numbers[leaf, lane] != NO_POINT:
                copy_out(tree, leaf, lane, row_of(members.points, row))
                members.numbers[row], row = tree.numbers[leaf, lane], row + 1
    for i in range(len(visits)):
        if rebuilds.places[i] != AT_HOME:
            copy(row_of(new.points, visits[i, ROW]), row_of(members.points, rebuilds.places[i]))
            members.numbers[rebuilds.places[i]] = new.numbers[visits[i, ROW]]


@inline
def _copy_block(source: np.ndarray, index: int, target: np.ndarray, place: int) -> None:
    size = source.size // len(source)
    copy(part(source, index * size, size), part(target, place * size, size))


class Graft(NamedTuple):
    """New subtrees, and what they replace."""

    forest: Tree
    rebuilds: Rebuilds
    replaced: np.ndarray  #: the filled slots of the old subtrees
    places: np.ndarray  #: room for the place that each of the forest's nodes gets


@Kernel
def needs_of(tree: Tree, graft: Graft) -> tuple[int, int, int]:
    """The free leaves and the free nodes that a graft needs, and the greatest depth that it gives a node."""
    forest, rebuilds = graft.forest, graft.rebuilds
    grafted = leaves = nodes = most_leaves = most_nodes = depth = deepest = 0
    for source in range(len(forest.links)):
        if parent_of(forest, source) == NO_SLOT:
            for i in range(rebuilds.starts[grafted], rebuilds.starts[grafted + 1]):
                is_leaf = child_at(tree, graft.replaced[i]) < 0
                leaves, nodes = leaves - is_leaf, nodes - 1 + is_leaf
            depth, grafted = tree.links[rebuilds.tops[grafted] >> 3, OWN, DEPTH] + 1, grafted + 1
        leaves, nodes = leaves + count_bits(bits(load(forest.links, (source, CHILD, 0), FAN) < 0)), nodes + 1
        most_leaves, most_nodes = max(most_leaves, leaves), max(most_nodes, nodes)
        deepest = max(deepest, depth + forest.links[source, OWN, DEPTH])
    return most_leaves, most_nodes, deepest


@inline
def apply_graft(tree: Tree, books: Bookkeeping, graft: Graft) -> None:
    forest, (tops, _, starts, _), replaced, places = graft
    grafted = 0
    for source in range(len(places)):
        if parent_of(forest, source) == NO_SLOT:
            # Freed last to first, the old places are taken again in order, and neighbours stay close.
            for i in range(starts[grafted + 1] - 1, starts[grafted] - 1, -1):
                give_back(books, child_at(tree, replaced[i]))
        node = places[source] = take_free(books.free_nodes)
        _copy_block(forest.boxes, source, tree.boxes, node)
        _copy_block(forest.links, source, tree.links, node)
        _copy_block(forest.planes, source, tree.planes, node)
        count, above = 0, parent_of(forest, source)
        for lane in range(FAN):
            count += forest.links[source, COUNT, lane]
            if forest.links[source, CHILD, lane] < 0:
                leaf = take_free(books.free_leaves)
                _copy_block(forest.points, ~forest.links[source, CHILD, lane], tree.points, leaf)
                _copy_block(forest.numbers, ~forest.links[source, CHILD, lane], tree.numbers, leaf)
                tree.links[node, CHILD, lane] = ~leaf
                if books.slots is not None:
                    note_slots(tree, books.slots, leaf, node * FAN + lane)
        slot = as_int(tops[grafted]) if above == NO_SLOT else places[above >> 3] * FAN + (above & 7)
        tree.links[slot >> 3, CHILD, slot & 7], tree.links[node, OWN, PARENT] = node, slot
        tree.links[node, OWN, DEPTH] = tree.links[slot >> 3, OWN, DEPTH] + 1
        if above == NO_SLOT:
            grafted, added = grafted + 1, count - count_at(tree, slot)
            while slot != NO_SLOT:
                fit_node(tree, node, slot)
                node = slot >> 3
                tree.links[node, COUNT, slot & 7] += added
                tree.links[node, OWN, CREDIT] -= added
                slot = parent_of(tree, node)
