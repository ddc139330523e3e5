"""DBSCAN's three walks: find the core points, link them, and attach the border points.

No neighbours are stored. Counting stops at the threshold, and linking skips every box whose core points are
known to be in the walk's own component. A *piece* is a set of core points that are linked within their leaf.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import as_int, inline, replaced
from .._runtime.lanes import bits, count_bits, lane_sum, load, lowest_bit, select, splat, store
from .._runtime.views import Memory, allocate
from .._search.components import join, root_of
from .._search.protocol import FAN, LEAF, MADE_IN_KERNEL, NO_POINT, Key
from .layout import EMPTY, NO_SLOT, child_at, parent_of
from .leafwise import Leaves, Walk, WalkState, filled_lanes, keys_to_box, keys_to_points, state_for

#: In place of a slot's delegate.
NO_CORES, SEVERAL_COMPONENTS = -1, -2


class Links(NamedTuple):
    reach: float
    parents: np.ndarray  #: by point number. NO_POINT for all but core points.
    cores: np.ndarray  #: the lanes of each leaf that are core points
    borders: np.ndarray  #: and those that may be border points
    pieces: np.ndarray  #: [leaf, lane]: the lanes of a core point's piece
    delegates: np.ndarray  #: for each slot, a point whose component has all the core points in it


def new_links(leaves: Leaves, reach: float, parents: np.ndarray) -> Links:
    count, delegates = len(leaves.tree.points), np.full(leaves.tree.planes.size, NO_CORES, np.int32)
    delegates[leaves.filled] = SEVERAL_COMPONENTS
    cores, borders = np.empty((2, count), np.int64)
    return Links(reach, parents, cores, borders, np.empty((count, LEAF), np.uint32), delegates)


@inline
def _piece_of(links: Links, walk: Walk, leaf: int, lanes: int) -> tuple[int, int]:
    """The piece of the first of these lanes, and that point's number."""
    lane = lowest_bit(lanes)
    return as_int(links.pieces[leaf, lane]), as_int(walk.tree.numbers[leaf, lane])


class FindCores(NamedTuple):
    links: Links
    needed: int  #: the weight within reach of a core point, its own included
    weights: np.ndarray | None  #: [leaf, lane], or None for weights of one
    enough: int  #: the weight after which counting may stop
    totals: np.ndarray = MADE_IN_KERNEL

    def with_room(self, memory: Memory, key: Key, points: int) -> "FindCores":
        return replaced(self, "totals", allocate(memory, 0, LEAF))

    def tightens(self) -> bool:
        return True

    def begin_leaf(self, walk: Walk) -> WalkState:
        store(self.totals, 0, splat(0, LEAF))
        return state_for(filled_lanes(walk), self.links.reach)

    def visit(self, walk: Walk, state: WalkState, slot: int) -> tuple[WalkState, bool]:
        reach, leaf, counting = self.links.reach, ~child_at(walk.tree, slot), state.lanes
        lanes = counting & bits(keys_to_box(walk, slot) <= reach)
        while lanes and leaf >= 0:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            near = keys_to_points(walk, lane, leaf) <= reach
            if self.weights is None:
                self.totals[lane] += count_bits(bits(near))
            else:
                self.totals[lane] += lane_sum(select(near, load(self.weights, (leaf, 0), LEAF), 0))
            counting &= ~(as_int(self.totals[lane] >= self.enough) << lane)
            if leaf == walk.leaf:  # its neighbours here, from which its piece will be made
                self.links.pieces[leaf, lane] = bits(near)
        return state_for(counting, reach), lanes != 0

    def finish_leaf(self, walk: Walk) -> None:
        links, leaf, totals = self.links, walk.leaf, load(self.totals, 0, LEAF)
        cores = left = bits(totals >= self.needed) & filled_lanes(walk)
        accompanied = bits(totals > 1) if self.weights is None else filled_lanes(walk)
        links.cores[leaf], links.borders[leaf] = cores, accompanied & ~cores
        links.delegates[walk.slot] = SEVERAL_COMPONENTS if cores else NO_CORES
        while left:
            piece, seen, root = 1 << lowest_bit(left), 0, as_int(NO_POINT)
            while piece != seen:
                lane = lowest_bit(piece & ~seen)
                piece, seen = piece | (as_int(links.pieces[leaf, lane]) & cores), seen | 1 << lane
                root = min(root, as_int(walk.tree.numbers[leaf, lane]))
            while seen:
                lane, seen = lowest_bit(seen), seen & (seen - 1)
                links.pieces[leaf, lane], links.parents[walk.tree.numbers[leaf, lane]] = piece, root
            left &= ~piece
            if piece == cores:
                links.delegates[walk.slot] = root


@inline
def _common_delegate(links: Links, one: int, other: int) -> int:
    if one == NO_CORES or other == NO_CORES:
        return other if one == NO_CORES else one
    if min(one, other) >= 0 and root_of(links.parents, one) == root_of(links.parents, other):
        return root_of(links.parents, one)
    return SEVERAL_COMPONENTS


class LinkCores(NamedTuple):
    """Looks only at earlier leaves. That meets each pair once, and those have mostly merged by then."""

    links: Links
    order: np.ndarray  #: each slot's place among the filled ones

    def tightens(self) -> bool:
        return True

    def begin_leaf(self, walk: Walk) -> WalkState:
        return state_for(self.links.cores[walk.leaf], self.links.reach)

    def visit(self, walk: Walk, state: WalkState, slot: int) -> tuple[WalkState, bool]:
        links, leaf = self.links, ~child_at(walk.tree, slot)
        ours, theirs = as_int(links.delegates[walk.slot]), as_int(links.delegates[slot])
        if self.order[slot] >= self.order[walk.slot] or theirs == NO_CORES:
            return state, False
        if _common_delegate(links, ours, theirs) >= 0:
            return state, False
        near = state.lanes & bits(keys_to_box(walk, slot) <= links.reach)
        while near and leaf >= 0:
            piece, number = _piece_of(links, walk, walk.leaf, near)
            lanes, near, apart = near & piece, near & ~piece, links.cores[leaf]
            if theirs >= 0 and root_of(links.parents, number) == root_of(links.parents, theirs):
                continue
            while lanes and apart:
                hits = apart & bits(keys_to_points(walk, lowest_bit(lanes), leaf) <= links.reach)
                lanes &= lanes - 1
                while hits:
                    reached, other = _piece_of(links, walk, leaf, hits)
                    join(links.parents, number, other)
                    apart &= ~reached if theirs < 0 else 0
                    hits &= apart
        return state, near != 0

    def finish_leaf(self, walk: Walk) -> None:
        """Give the leaf a delegate if its pieces have merged, and so the nodes above it."""
        links, slot, left, delegate = self.links, walk.slot, self.links.cores[walk.leaf], as_int(NO_CORES)
        while left and delegate != SEVERAL_COMPONENTS:
            piece, number = _piece_of(links, walk, walk.leaf, left)
            delegate, left = _common_delegate(links, delegate, number), left & ~piece
        while delegate != SEVERAL_COMPONENTS and slot != NO_SLOT:
            links.delegates[slot], node = delegate, slot >> 3
            for lane in range(FAN - 1, -1, -1):  # the last is the likeliest to be apart
                if delegate != SEVERAL_COMPONENTS and child_at(walk.tree, node * FAN + lane) != EMPTY:
                    delegate = _common_delegate(links, delegate, as_int(links.delegates[node * FAN + lane]))
            slot = parent_of(walk.tree, node)


class AttachBorders(NamedTuple):
    links: Links  #: whose parents are roots
    owners: np.ndarray  #: by point number, the lowest root that reaches it

    def begin_leaf(self, walk: Walk) -> WalkState:
        return state_for(self.links.borders[walk.leaf], self.links.reach)

    def visit(self, walk: Walk, state: WalkState, slot: int) -> tuple[WalkState, bool]:
        links, leaf = self.links, ~child_at(walk.tree, slot)
        if links.delegates[slot] == NO_CORES:
            return state, False
        lanes = state.lanes & bits(keys_to_box(walk, slot) <= links.reach)
        while lanes and leaf >= 0:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            hits = links.cores[leaf] & bits(keys_to_points(walk, lane, leaf) <= links.reach)
            while hits:
                piece, core = _piece_of(links, walk, leaf, hits)
                border, hits = walk.tree.numbers[walk.leaf, lane], hits & ~piece
                self.owners[border] = min(self.owners[border], links.parents[core])
        return state, lanes != 0
