"""How a tree lies in memory: a few flat arrays of 8-wide nodes and 32-point leaves.

A node stands for up to three levels of binary splits, numbered like a heap. Its eight children are
its *lanes*, and `node * 8 + lane` is a *slot*. A side that is not split further sits in the first
lane below it, behind infinite planes.

                1                  planes[node, 1..7], links[node, AXIS, 1..7]
          2           3
       4     5     6     7
      0 1   2 3   4 5   6 7        lanes: boxes[node, axis, LOW or HIGH, lane], links[node, ..., lane]

Planes say where a point is put. Searches rely on the boxes alone, which are always tight, and no point
from outside a node is strictly inside its box.
Unused places hold infinite coordinates and NO_POINT.

Node 0 is the root. With groups, each has a root of its own, and a search never climbs out of it. Where a
slot is expected, the complement of a root stands for the place above it, so NO_SLOT is above node 0.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import as_int, inline
from .._runtime.lanes import Vector, assume, bits, largest, load, prefetch, select, smallest
from .._runtime.views import CACHE_LINE
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF, NO_POINT

# The rows of links[node].
CHILD = 0  #: a node, the complement of a leaf, or EMPTY
AXIS = 1
OWN = 2  #: holds PARENT, CREDIT and DEPTH
FIRST = 3  #: at most the lowest point number in the child
COUNT = 4  #: the points in the child
LINK_ROWS = 5

PARENT = 0  #: the slot that holds this node, or NO_SLOT
CREDIT = 1  #: the inserts that this subtree may take before it is rebuilt
DEPTH = 2

EMPTY = 0
NO_SLOT = -1
MAX_DEPTH = 64  #: of nodes; the size of a traversal's stack


class Tree(NamedTuple):
    points: np.ndarray  #: [leaf, axis, lane]
    numbers: np.ndarray  #: [leaf, lane]
    boxes: np.ndarray  #: [node, axis, LOW or HIGH, lane]
    links: np.ndarray  #: [node, row, lane]
    planes: np.ndarray  #: [node, split]


@inline
def assume_layout(tree: Tree) -> None:
    """Tell the compiler the fixed lengths, which turns most address arithmetic into constants."""
    assume(tree.points.shape[2] == LEAF)
    assume(tree.numbers.shape[1] == LEAF)
    assume(tree.boxes.shape[1] == tree.points.shape[1])
    assume(tree.boxes.shape[2] == 2)
    assume(tree.boxes.shape[3] == FAN)
    assume(tree.links.shape[1] == LINK_ROWS)
    assume(tree.links.shape[2] == FAN)
    assume(tree.planes.shape[1] == FAN)


@inline
def child_at(tree: Tree, slot: int) -> int:
    return as_int(tree.links[slot >> 3, CHILD, slot & 7])


@inline
def parent_of(tree: Tree, node: int) -> int:
    return as_int(tree.links[node, OWN, PARENT])


@inline
def split_below(tree: Tree, node: int, split: int, point: np.ndarray) -> int:
    """The next split on the point's side of this one. Below the last, that is its lane plus FAN."""
    return 2 * split + (point[tree.links[node, AXIS, split]] > tree.planes[node, split])


@inline
def _set_sides(tree: Tree, slot: int, axis: int, low: float, high: float) -> bool:
    node, lane = slot >> 3, slot & 7
    changed = (tree.boxes[node, axis, LOW, lane] != low) | (tree.boxes[node, axis, HIGH, lane] != high)
    tree.boxes[node, axis, LOW, lane], tree.boxes[node, axis, HIGH, lane] = low, high
    return changed


@inline
def fit_leaf(tree: Tree, leaf: int, slot: int) -> None:
    """Set the slot's box and lowest number to those of the leaf."""
    for axis in range(tree.points.shape[1]):
        x = load(tree.points, (leaf, axis, 0), LEAF)
        _set_sides(tree, slot, axis, smallest(x), largest(select(x < math.inf, x, -math.inf)))
    tree.links[slot >> 3, FIRST, slot & 7] = smallest(load(tree.numbers, (leaf, 0), LEAF))


@inline
def fit_node(tree: Tree, node: int, slot: int) -> bool:
    """Set the slot's box and lowest number to those of the node. True if the box changed."""
    changed = False
    for axis in range(tree.points.shape[1]):
        low, high = load(tree.boxes, (node, axis, LOW, 0), FAN), load(tree.boxes, (node, axis, HIGH, 0), FAN)
        changed |= _set_sides(tree, slot, axis, smallest(low), largest(high))
    tree.links[slot >> 3, FIRST, slot & 7] = smallest(load(tree.links, (node, FIRST, 0), FAN))
    return changed


@inline
def numbers_in(tree: Tree, leaf: int) -> Vector:
    """None is negative, even in a damaged file, so a test of the upper end makes one safe as an index."""
    return load(tree.numbers, (leaf, 0), LEAF) & NO_POINT


@inline
def lanes_holding(tree: Tree, leaf: int, number: int) -> int:
    """A bit for each lane of the leaf with this number. NO_POINT finds the free ones."""
    return bits(load(tree.numbers, (leaf, 0), LEAF) == number)


@inline
def prefetch_leaf(tree: Tree, slot: int) -> None:
    """Start fetching the leaf in this slot and the boxes beside it, as far as the first few axes."""
    leaf, step = ~child_at(tree, slot), CACHE_LINE // tree.points.itemsize
    axes = min(tree.points.shape[1], 4)
    for at in range(0, axes * LEAF, step):
        prefetch(tree.points, leaf * tree.points.shape[1] * LEAF + at)
    for at in range(0, axes * 2 * FAN, step):
        prefetch(tree.boxes, (slot >> 3) * tree.points.shape[1] * 2 * FAN + at)
    prefetch(tree.numbers, leaf * LEAF)
    prefetch(tree.numbers, leaf * LEAF + LEAF - 1)


@inline
def count_at(tree: Tree, slot: int) -> int:
    return as_int(tree.links[slot >> 3, COUNT, slot & 7])


@inline
def prefetch_links(tree: Tree, slot: int) -> None:
    for row in (CHILD, OWN, COUNT):
        prefetch(tree.links, (slot >> 3, row, slot & 7))
