"""Partial rebuilds: which subtrees an insert overfills, and how their new versions are grafted in.

A leaf is overfilled when it has no room, and a subtree when it has used up its credit. The new
subtrees are built aside by the ordinary builder, so nothing changes until the graft.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, Kernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import bits, count_bits, load
from .._runtime.views import copy, part, row_of
from .._search.protocol import FAN, LEAF, NO_LABEL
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
    expect_links,
    fit_node,
    parent_of,
)
from .ledger import Ledger, copy_out, give_back, note_slots, take_free
from .order import HOME, ROW
from .split import ROWS_PER_CUT, push

_AHEAD = 8
ARRIVALS, FATE = 0, 1  # the columns of the ledger's marks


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
        expect_links(tree, visits[min(i + _AHEAD, len(visits) - 1), HOME])
        marks[visits[i, HOME], ARRIVALS] += 1
        slot = as_int(visits[i, HOME])
        above = parent_of(tree, slot >> 3)
        if child_at(tree, slot) == EMPTY or count_at(tree, slot) + marks[slot, ARRIVALS] > LEAF:
            # So a node of leaves, which `insert_few` lets overlap, is only ever rebuilt whole.
            small_parent = above != NO_SLOT and count_at(tree, above) <= FAN * LEAF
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
                size = count_at(tree, top) + marks[top, ARRIVALS]
                push(row_of(ranges, count), 0, (rows, size, rows // ROWS_PER_CUT, 0))
                tops[count], marks[top, FATE] = top, rows + count_at(tree, top) + 1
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
                copy_out(tree, leaf, lane, row_of(members.points, row))
                members.labels[row], row = tree.labels[leaf, lane], row + 1
    for i in range(len(visits)):
        if plan.places[i] >= 0:
            copy(row_of(new.points, visits[i, ROW]), row_of(members.points, plan.places[i]))
            members.labels[plan.places[i]] = new.labels[visits[i, ROW]]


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
def apply_graft(tree: Tree, ledger: Ledger, graft: Graft) -> None:
    forest, (tops, _, starts, _), replaced, places = graft
    grafted = 0
    for source in range(len(places)):
        if parent_of(forest, source) == NO_SLOT:
            # Freed last to first, the old places are taken again in order, and neighbours stay close.
            for i in range(starts[grafted + 1] - 1, starts[grafted] - 1, -1):
                give_back(ledger, child_at(tree, replaced[i]))
        node = places[source] = take_free(ledger.free_nodes)
        _copy_block(forest.boxes, source, tree.boxes, node)
        _copy_block(forest.links, source, tree.links, node)
        _copy_block(forest.planes, source, tree.planes, node)
        count, above = 0, parent_of(forest, source)
        for lane in range(FAN):
            count += forest.links[source, COUNT, lane]
            if forest.links[source, CHILD, lane] < 0:
                leaf = take_free(ledger.free_leaves)
                _copy_block(forest.points, ~forest.links[source, CHILD, lane], tree.points, leaf)
                _copy_block(forest.labels, ~forest.links[source, CHILD, lane], tree.labels, leaf)
                tree.links[node, CHILD, lane] = ~leaf
                if len(ledger.slots):
                    note_slots(tree, ledger.slots, leaf, node * FAN + lane)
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
