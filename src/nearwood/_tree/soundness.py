"""Checks a tree from a file, since its kernels check no bounds.

A search for given queries is safe once the nodes are sound, whatever the leaves hold. So a mapped file opens
without reading those. Updates and whole jobs rely on the leaves too.
"""

import math

import numpy as np

from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import bits, convert, count_bits, lane_sum, load, lowest_bit, smallest
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF, NO_POINT
from .layout import (
    AXIS,
    COUNT,
    DEPTH,
    EMPTY,
    FIRST,
    MAX_DEPTH,
    NO_SLOT,
    OWN,
    Tree,
    assume_layout,
    child_at,
    count_at,
    parent_of,
)


@inline
def _is_in_place(tree: Tree, node: int, limit: float) -> bool:
    """Whether it comes after its parent, and agrees with the count and the box of its slot there."""
    slot, depth = parent_of(tree, node), tree.links[node, OWN, DEPTH]
    counts, axes = load(tree.links, (node, COUNT, 0), FAN), load(tree.links, (node, AXIS, 0), FAN)
    is_root = slot == NO_SLOT
    if not is_root and not (0 <= slot < node * FAN and child_at(tree, slot) == node):
        return False
    faults = bits((counts < 0) | (axes < 0) | (axes >= tree.points.shape[1]))
    for axis in range(tree.points.shape[1]):
        least = -limit if is_root else np.float64(tree.boxes[slot >> 3, axis, LOW, slot & 7])
        most = limit if is_root else np.float64(tree.boxes[slot >> 3, axis, HIGH, slot & 7])
        low = convert(load(tree.boxes, (node, axis, LOW, 0), FAN), np.float64)
        high = convert(load(tree.boxes, (node, axis, HIGH, 0), FAN), np.float64)
        filled = bits((counts > 0) & (low >= least) & (low <= high) & (high <= most))
        faults |= (filled | bits((counts == 0) & (low == math.inf) & (high == -math.inf))) ^ (1 << FAN) - 1
    if is_root:
        return not faults and depth == 0
    under = tree.links[slot >> 3, OWN, DEPTH] + 1 == depth < MAX_DEPTH
    return not faults and under and lane_sum(convert(counts, np.int64)) == count_at(tree, slot) > 0


@Kernel
def has_sound_nodes(tree: Tree, limit: float) -> bool:
    """For a tree as it is built, with no free nodes or leaves, and no coordinate larger than `limit`."""
    assume_layout(tree)
    leaves = 0
    for node in range(len(tree.links)):
        sound = _is_in_place(tree, node, limit)
        for slot in range(node * FAN, (node + 1) * FAN):
            child, count = child_at(tree, slot), count_at(tree, slot)
            if child < 0:
                sound &= (child >= -len(tree.points)) & (count > 0) & (count <= LEAF)
                leaves += 1
            elif child == EMPTY:
                sound &= count == 0
            else:
                sound &= child < len(tree.links) and parent_of(tree, child) == slot
        if not sound:
            return False
    return leaves == len(tree.points)


@Kernel
def has_sound_leaves(tree: Tree, seen: np.ndarray) -> bool:
    """Whether each agrees with its slot, and has numbers that no other has. `seen` starts as zeros."""
    assume_layout(tree)
    for slot in range(len(tree.links) * FAN):
        leaf = ~child_at(tree, slot)
        if leaf < 0:
            continue
        node, lane, numbers = slot >> 3, slot & 7, load(tree.numbers, (leaf, 0), LEAF)
        used, faults = bits(numbers != NO_POINT), bits((numbers != NO_POINT) & (numbers >= len(seen)))
        for axis in range(tree.points.shape[1]):
            x = load(tree.points, (leaf, axis, 0), LEAF)
            inside = (x >= tree.boxes[node, axis, LOW, lane]) & (x <= tree.boxes[node, axis, HIGH, lane])
            faults |= (bits(inside) ^ used) | (bits(x != math.inf) ^ used)
        first = tree.links[node, FIRST, lane]
        if faults or count_bits(used) != count_at(tree, slot) or not 0 <= first <= smallest(numbers):
            return False
        while used:
            number, used = tree.numbers[leaf, lowest_bit(used)], used & (used - 1)
            if seen[number]:
                return False
            seen[number] = 1
    return True
