"""The walk that finds each component's lightest edge, skipping the boxes that lie wholly in the component."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline, replaced
from .._runtime.lanes import (
    bits,
    gather,
    infinity,
    largest,
    load,
    lowest_bit,
    reinterpret,
    select,
    smallest,
    splat,
    store,
)
from .._runtime.views import Memory, allocate, reshaped
from .._search.forest import NO_EDGE, Forest, in_doubt, tighten_bound
from .._search.measure import greatest_key
from .._search.protocol import FAN, LEAF, MADE_IN_KERNEL, NO_POINT, Key
from .layout import CHILD, EMPTY, FIRST, Tree, assume_layout, child_at
from .leafwise import Leaves, Walk, WalkState, keys_to_box, keys_to_points

MIXED = -1  #: in place of the root of a box's points


class ForestLabels(NamedTuple):
    """The forest, laid out as the tree is."""

    roots: np.ndarray  #: [leaf, lane]
    cores: np.ndarray
    box_roots: np.ndarray  #: [slot]
    least_cores: np.ndarray


def new_labels(leaves: Leaves) -> ForestLabels:
    places, slots = leaves.tree.numbers.shape, leaves.tree.planes.size
    roots, cores = np.empty(places, np.int32), np.empty(places, np.uint64)
    return ForestLabels(roots, cores, np.empty(slots, np.int32), np.full(slots, NO_EDGE))


@Kernel
def label_boxes(tree: Tree, filled: np.ndarray, forest: Forest, labels: ForestLabels) -> None:
    assume_layout(tree)
    roots = reshaped(forest.roots, (len(forest.roots), 1))
    cores = reshaped(forest.cores, (len(forest.cores), 1))
    for at in range(len(filled) - 1, -1, -1):  # from the leaves up
        slot = as_int(filled[at])
        child = child_at(tree, slot)
        if child < 0:
            numbers = load(tree.numbers, (~child, 0), LEAF)
            numbers = select(numbers == NO_POINT, smallest(numbers), numbers)
            found = gather(roots, numbers, 0)
            store(labels.roots, (~child, 0), found)
            lowest, highest = smallest(found), largest(found)
            if labels.least_cores[slot] == NO_EDGE:  # they never change
                store(labels.cores, (~child, 0), gather(cores, numbers, 0))
                labels.least_cores[slot] = smallest(load(labels.cores, (~child, 0), LEAF))
        else:
            empty = load(tree.links, (child, CHILD, 0), FAN) == EMPTY
            below = load(labels.box_roots, child * FAN, FAN)
            lowest, highest = smallest(select(empty, NO_POINT, below)), largest(select(empty, MIXED, below))
            labels.least_cores[slot] = smallest(load(labels.least_cores, child * FAN, FAN))
        labels.box_roots[slot] = lowest if lowest == highest else MIXED


class LaneEdges(NamedTuple):
    """For each of a walk's points. One that is not searching has an infinite floor."""

    floors: np.ndarray
    limits: np.ndarray  #: the weight of an edge that its component is known to have
    weights: np.ndarray  #: its own lightest edge so far
    keys: np.ndarray
    targets: np.ndarray


@inline
def _state_of(edges: LaneEdges) -> WalkState:
    limits = load(edges.limits, 0, LEAF)
    searching = load(edges.floors, 0, LEAF) <= limits
    return WalkState(largest(select(searching, limits, 0)), NO_POINT, bits(searching))


@inline
def _lighten(finder: "FindLightest", walk: Walk, lane: int, leaf: int) -> bool:
    """Look in a leaf for a lighter edge from one point. Gives whether there was one."""
    edges, labels, keys = finder.edges, finder.labels, keys_to_points(walk, lane, leaf)
    root, floor = labels.roots[walk.leaf, lane], edges.floors[lane]
    weights = max(keys, reinterpret(load(labels.cores, (leaf, 0), LEAF), floor))
    weights = select(load(labels.roots, (leaf, 0), LEAF) == root, infinity(floor), weights)
    weight = max(smallest(weights), floor)
    if weight > edges.limits[lane]:
        return False
    keys = select(weights <= weight, keys, infinity(floor))
    key = smallest(keys)
    target = smallest(select(keys == key, load(walk.tree.numbers, (leaf, 0), LEAF), NO_POINT))
    if (weight, key, target) >= (edges.weights[lane], edges.keys[lane], edges.targets[lane]):
        return False
    edges.weights[lane], edges.keys[lane], edges.targets[lane] = weight, key, target
    limits, fellows = load(edges.limits, 0, LEAF), load(labels.roots, (walk.leaf, 0), LEAF) == root
    store(edges.limits, 0, select(fellows, min(limits, weight), limits))
    return True


class FindLightest(NamedTuple):
    forest: Forest
    labels: ForestLabels
    resting: int  #: the root of a component that does not search
    edges: LaneEdges = MADE_IN_KERNEL

    def with_room(self, memory: Memory, key: Key, points: int) -> "FindLightest":
        floors, limits = allocate(memory, key, LEAF), allocate(memory, key, LEAF)
        weights, keys = allocate(memory, key, LEAF), allocate(memory, key, LEAF)
        targets = allocate(memory, NO_POINT, LEAF)
        return replaced(self, "edges", LaneEdges(floors, limits, weights, keys, targets))

    def tightens(self) -> bool:
        return True

    def begin_leaf(self, walk: Walk) -> WalkState:
        forest, edges, greatest = self.forest, self.edges, greatest_key(walk.metric)
        store(edges.floors, 0, splat(infinity(greatest), LEAF))
        store(edges.weights, 0, splat(infinity(greatest), LEAF))
        store(edges.limits, 0, splat(greatest, LEAF))
        numbers = load(walk.tree.numbers, (walk.leaf, 0), LEAF)
        roots = load(self.labels.roots, (walk.leaf, 0), LEAF)
        lanes = bits((numbers != NO_POINT) & (roots != self.resting))
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            number = walk.tree.numbers[walk.leaf, lane]
            if in_doubt(forest, number):
                bound = min(forest.bounds[forest.roots[number]], reinterpret(greatest, np.uint64))
                edges.floors[lane] = reinterpret(forest.floors[number], greatest)
                edges.limits[lane] = reinterpret(bound, greatest)
        return _state_of(edges)

    def visit(self, walk: Walk, state: WalkState, slot: int) -> tuple[WalkState, bool]:
        edges, labels, leaf = self.edges, self.labels, ~child_at(walk.tree, slot)
        lanes = state.lanes & bits(load(labels.roots, (walk.leaf, 0), LEAF) != labels.box_roots[slot])
        if not lanes:
            return state, False
        keys = keys_to_box(walk, slot)
        least_core = reinterpret(labels.least_cores[slot], state.worst_key)
        weights = max(max(keys, load(edges.floors, 0, LEAF)), least_core)
        lanes &= bits(weights <= load(edges.limits, 0, LEAF))
        tied = lanes & bits(weights == load(edges.weights, 0, LEAF)) if lanes else 0
        if tied:  # as among copies of a point, where only the lowest number can win
            held, first = load(edges.keys, 0, LEAF), walk.tree.links[slot >> 3, FIRST, slot & 7]
            later_target = bits(load(edges.targets, 0, LEAF) > first)
            lanes &= ~tied | bits(keys < held) | (bits(keys == held) & later_target)
        lightened = False
        while lanes and leaf >= 0:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            if _lighten(self, walk, lane, leaf):
                lanes, lightened = lanes & bits(weights <= load(edges.limits, 0, LEAF)), True
        return _state_of(edges) if lightened else state, lanes != 0

    def finish_leaf(self, walk: Walk) -> None:
        """Only a point whose edge is within the final limit has seen every rival to it."""
        forest, edges = self.forest, self.edges
        lanes = bits(load(edges.weights, 0, LEAF) <= load(edges.limits, 0, LEAF))
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            number = walk.tree.numbers[walk.leaf, lane]
            forest.weights[number] = forest.floors[number] = reinterpret(edges.weights[lane], np.uint64)
            forest.keys[number] = reinterpret(edges.keys[lane], np.uint64)
            forest.targets[number] = edges.targets[lane]
            tighten_bound(forest, number)
