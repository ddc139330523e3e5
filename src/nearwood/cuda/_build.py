"""The tree, and its build on the device.

The tree is implicit: node 1 is the root, and node i has children 2i and 2i + 1. Leaves hold LEAF
points in a row and fill from the left, so a position's bits are the path to it, and the last nodes of
a level may be empty.

The build sorts the points once along each axis. A level then splits every node on its widest axis,
and partitions the other axes' lists stably, so that they stay sorted. Equal points stay in id order.
"""

import math
from typing import NamedTuple

import cupy as cp
import numpy as np
from numba import cuda

from .._search.protocol import NO_POINT
from ._device import WARP, Array, kernel_argument, launch, on_device

LEAF_BITS = 5
LEAF = 1 << LEAF_BITS
MOST_SPLIT_AXES = 16

_LEVELS_PER_FIT = 4
_SAMPLE = 1024


class Tree(NamedTuple):
    points: Array  #: flat, by position and then axis
    numbers: Array  #: the id at each position, as an int32
    boxes: Array  #: flat: for each node, its low and then its high corner
    firsts: Array  #: each node's lowest id, or NO_POINT if it is empty

    @property
    def rows(self) -> Array:
        """A view of the points, by position."""
        return self.points.reshape(len(self.numbers), -1)

    @property
    def bounds(self) -> Array:
        """The low and the high corner of all points."""
        return self.boxes.reshape(len(self.firsts), 2, -1)[1].astype(np.float64)


class Splits(NamedTuple):
    """Enough of the splits to send a query to a leaf near it."""

    columns: Array | slice  #: indexes the columns that may be split on
    axes: Array  #: for each inner node, which of those
    cuts: Array  #: and where its left child ends


@cuda.jit
def _mark_right(points: Array, lists: Array, axes: Array, cuts: Array, marks: Array, bits: int) -> None:
    """Split each node of `1 << bits` positions, and mark the points that go right with `bits`."""
    count, half = len(points), 1 << bits - 1
    for item in range(cuda.grid(1), count >> 1, cuda.gridsize(1)):
        start = item >> bits - 1 << bits
        position, last = start + half + (item & half - 1), np.uint32(min(start + 2 * half, count) - 1)
        if position > last:
            continue
        axis, best, widest = 0, 0, -1.0
        while axis < len(lists):
            low, high = points[lists[axis, np.uint32(start)], axis], points[lists[axis, last], axis]
            if high - low > widest:
                best, widest = axis, np.float64(high - low)
            axis += 1
        marks[lists[best, np.uint32(position)]] = bits
        if position == start + half:
            node = (len(axes) * LEAF + start) >> bits
            axes[node], cuts[node] = best, points[lists[best, position - 1], best]


@cuda.jit
def _read_marks(lists: Array, axes: Array, marks: Array, words: Array, counts: Array, bits: int) -> None:
    """For each warp's stretch of each list: which entries go right, as bits, and how many."""
    for item in range(cuda.grid(1), words.shape[1] * WARP, cuda.gridsize(1)):
        position, stretch = np.uint32(min(item, len(marks) - 1)), np.uint32(item // WARP)
        axis, split = 0, axes[np.uint32((len(axes) * LEAF + np.int64(position)) >> bits)]
        while axis < len(lists):
            right = (item >> bits - 1) & 1 == 1 if axis == split else marks[lists[axis, position]] == bits
            word = np.uint32(cuda.ballot_sync(-1, right & (item == position)))
            if item % WARP == 0:
                words[axis, stretch], counts[axis, stretch] = word, cuda.popc(word)
            axis += 1


@cuda.jit
def _partition(lists: Array, words: Array, counts: Array, parted: Array, bits: int) -> None:
    """`counts` has been summed, through all the lists. Every node but the last sends half to the right."""
    for position in range(cuda.grid(1), lists.shape[1], cuda.gridsize(1)):
        start, stretch = position >> bits << bits, np.uint32(position // WARP)
        axis, middle, rights_per_list = 0, start + (1 << bits - 1), counts[0, -1]
        while axis < len(lists):
            ahead = np.uint32(words[axis, stretch] >> position % WARP)
            rights = (
                counts[axis, stretch] - np.int64(cuda.popc(ahead)) - axis * rights_per_list - (start >> 1)
            )
            place = np.uint32(middle + rights if ahead & 1 else position - rights)
            parted[axis, place] = lists[axis, np.uint32(position)]
            axis += 1


@cuda.jit
def _fill_leaves(tree: tuple, source: Array, order: Array) -> None:
    points, numbers, boxes, firsts = tree
    axes, leaves = source.shape[1], (len(order) + LEAF - 1) // LEAF
    for item in range(cuda.grid(1), leaves * axes, cuda.gridsize(1)):
        leaf, axis = item // axes, item % axes
        low = high = source[order[leaf * LEAF], axis]
        first = NO_POINT
        for position in range(leaf * LEAF, min(leaf * LEAF + LEAF, len(order))):
            x = points[position * axes + axis] = source[order[position], axis]
            low, high, first = min(low, x), max(high, x), min(first, numbers[position])
        node = len(firsts) // 2 + leaf
        boxes[2 * node * axes + axis], boxes[(2 * node + 1) * axes + axis] = low, high
        firsts[node] = first


@on_device
def descendants(node: int, level: int) -> tuple:
    """The start and stop of the nodes under `node`, on the level that starts at node `level`."""
    start, stop = node, node + 1
    while start < level:
        start, stop = 2 * start, 2 * stop
    return start, stop


@cuda.jit
def _fit_boxes(boxes: Array, firsts: Array, top: int, fitted: int) -> None:
    """Fit the nodes from `top` up to `fitted` around their descendants on the level that starts there."""
    axes = len(boxes) // (2 * len(firsts))
    for item in range(top * axes + cuda.grid(1), fitted * axes, cuda.gridsize(1)):
        node, axis = item // axes, item % axes
        start, stop = descendants(node, fitted)
        low, high = boxes[2 * start * axes + axis], boxes[(2 * start + 1) * axes + axis]
        first = firsts[start]
        for below in range(start + 1, stop):
            if firsts[below] != NO_POINT:
                low = min(low, boxes[2 * below * axes + axis])
                high = max(high, boxes[(2 * below + 1) * axes + axis])
                first = min(first, firsts[below])
        boxes[2 * node * axes + axis], boxes[(2 * node + 1) * axes + axis] = low, high
        firsts[node] = first


@cuda.jit
def _find_homes(axes: Array, cuts: Array, queries: Array, homes: Array) -> None:
    for row in range(cuda.grid(1), len(homes), cuda.gridsize(1)):
        node = 1
        while node < len(axes):
            node = 2 * node + (1 if queries[row, axes[node]] > cuts[node] else 0)
        homes[row] = node


def as_sortable(floats: Array) -> Array:
    """Integers in the same order, which CuPy sorts by radix."""
    bits = floats.view(f"i{floats.itemsize}")
    return bits ^ ((bits >> 8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max)


def sample_of(points: Array) -> Array:
    return points[:: 1 + len(points) // _SAMPLE].astype(np.float64)


def _columns_to_split(points: Array) -> Array | slice:
    if points.shape[1] <= MOST_SPLIT_AXES:
        return slice(None)
    return cp.argsort(sample_of(points).var(axis=0))[-MOST_SPLIT_AXES:]


def _arrange(points: Array, splits: Splits) -> Array:
    """Fill in the splits, and give the row that belongs at each position."""
    count, axes = points.shape
    lists, spare = cp.empty((axes, count), np.uint32), cp.empty((axes, count), np.uint32)
    for axis, keys in enumerate(as_sortable(points).T):
        lists[axis] = cp.argsort(keys, kind="stable")
    shape = axes, -(-count // WARP)
    words, counts = cp.empty(shape, np.uint32), cp.empty(shape, np.int64)
    flat_counts = counts.reshape(-1)
    source, split_axes, cuts, marks, now, then, *tally = kernel_argument(
        (points, splits.axes, splits.cuts, cp.zeros(count, np.uint8), lists, spare, words, counts)
    )
    for bits in range((count - 1).bit_length(), LEAF_BITS, -1):
        launch(_mark_right, count // 2, source, now, split_axes, cuts, marks, bits)
        launch(_read_marks, count, now, split_axes, marks, *tally, bits)
        cp.cumsum(flat_counts, out=flat_counts)
        launch(_partition, count, now, *tally, then, bits)
        now, then, lists, spare = then, now, spare, lists
    return lists[0].astype(np.int32)


def build(points: Array, ids: Array | None = None) -> tuple[Tree, Splits]:
    """A tree of one or more contiguous float rows. `ids` are ascending int32, by default row numbers."""
    count, axes = points.shape
    leaves = 1 << ((count - 1) // LEAF).bit_length()
    cuts = cp.full(leaves, math.inf, points.dtype)
    splits = Splits(_columns_to_split(points), cp.zeros(leaves, np.uint8), cuts)
    order = _arrange(cp.ascontiguousarray(points[:, splits.columns]), splits)
    boxes, firsts = cp.zeros(4 * leaves * axes, points.dtype), cp.full(2 * leaves, NO_POINT, np.int32)
    tree = Tree(cp.empty(count * axes, points.dtype), order if ids is None else ids[order], boxes, firsts)
    arrays = kernel_argument(tree)
    launch(_fill_leaves, -(-count // LEAF) * axes, arrays, points, order)
    fitted = leaves
    while fitted > 1:
        top = max(fitted >> _LEVELS_PER_FIT, 1)
        launch(_fit_boxes, fitted * axes, *arrays[2:], top, fitted)
        fitted = top
    return tree, splits


def find_homes(splits: Splits, queries: Array, rows: Array) -> Array:
    """For each of these ascending rows of the queries, the node of a leaf near it."""
    asked = queries if len(rows) == len(queries) else queries[rows]
    chosen = cp.ascontiguousarray(asked[:, splits.columns])
    homes = cp.empty(len(rows), np.int32)
    launch(_find_homes, len(rows), splits.axes, splits.cuts, chosen, homes)
    return homes
