"""The second half of a build: group the binary cuts into 8-wide nodes, and fill the leaves."""

import math
from typing import Any

import numpy as np

from .._runtime.kernel import AtomicKernel, Kernel, as_int, inline
from .._runtime.lanes import gather, infinity, load, positions, select, splat, store
from .._runtime.objects import new_array, new_tuple
from .._runtime.threads import in_slices
from .._runtime.views import (
    absent,
    aligned_empty,
    allocate,
    enlarged,
    new_memory,
    on_stack,
    release,
    reshaped,
    row_of,
    zeroed,
)
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF, NO_POINT
from .layout import (
    AXIS,
    CHILD,
    COUNT,
    CREDIT,
    DEPTH,
    FIRST,
    LINK_ROWS,
    MAX_DEPTH,
    NO_SLOT,
    OWN,
    PARENT,
    Tree,
    assume_layout,
    fit_leaf,
    fit_node,
    parent_of,
)
from .split import (
    CUT_AXIS,
    LEFT_ROWS,
    ROW_COUNT,
    ROWS_PER_CUT,
    Splitter,
    entry_at,
    halves_of,
    push,
    split_all,
    split_ranges,
)

_STACK, _HEAP = 4 * FAN * MAX_DEPTH, 4 * 2 * FAN
_LEAST_CREDIT = 8 * LEAF
_FEW_COORDINATES = 4096
_START, _SLOT = 0, 1  # the columns of `leaves`


@inline
def credit_for(count: int) -> int:
    """The inserts that so many points may take. By then a half that took them all would hold 80%."""
    return min(max(count + count // 2, _LEAST_CREDIT), 2**31 - 1)


@inline
def _clear_node(links: np.ndarray, planes: np.ndarray, node: int, parent: int, count: int) -> None:
    for row in range(LINK_ROWS):
        store(links, (node, row, 0), splat(NO_POINT if row == FIRST else np.int32(0), FAN))
    store(planes, (node, 0), splat(math.inf, FAN))
    links[node, OWN, PARENT] = parent
    links[node, OWN, CREDIT] = credit_for(count)
    if parent != NO_SLOT:
        links[parent >> 3, CHILD, parent & 7] = node
        links[node, OWN, DEPTH] = links[parent >> 3, OWN, DEPTH] + 1


@Kernel
def _link(
    splitter: Splitter, ranges: np.ndarray, links: np.ndarray, planes: np.ndarray, leaves: np.ndarray
) -> int:
    """Make the nodes of each range, parents first, and note each leaf's start and slot. Counts the nodes."""
    cuts, fill = splitter.cuts, splitter.fill
    stack, heap, nodes, leaf = on_stack(0, _STACK), on_stack(0, _HEAP), 0, 0
    for i in range(len(ranges)):
        start, count, place, _ = entry_at(row_of(ranges, i), 0)
        top = push(stack, 0, (start, count, place, NO_SLOT))
        while top:
            top -= 4
            start, count, place, slot = entry_at(stack, top)
            if count <= fill and slot != NO_SLOT:
                links[slot >> 3, CHILD, slot & 7] = ~leaf
                leaves[leaf, _START] = start
                leaves[leaf, _SLOT] = slot
                leaf += 1
                continue
            node, nodes = nodes, nodes + 1
            _clear_node(links, planes, node, slot, count)
            # Split no further than whole lower levels need: the spare lanes are then near the root.
            enough = fill
            while enough * FAN < count:
                enough *= FAN
            push(heap, 4, (start, count, place, 0))
            for split in range(1, FAN):
                first = start, count, place, _ = entry_at(heap, 4 * split)
                second = 0, 0, 0, 0
                if count > enough:
                    first, second = halves_of(start, count, as_int(cuts[place, LEFT_ROWS]), 0)
                    links[node, AXIS, split] = cuts[place, CUT_AXIS]
                    planes[node, split] = splitter.planes[place]
                push(heap, push(heap, 8 * split, first), second)
            for lane in range(FAN - 1, -1, -1):
                start, count, place, _ = entry_at(heap, 4 * (FAN + lane))
                links[node, COUNT, lane] = count
                if count:
                    top = push(stack, top, (start, count, place, node * FAN + lane))
    return nodes


@Kernel
def _fill(
    tree: Tree,
    splitter: Splitter,
    numbers: np.ndarray | None,
    leaves: np.ndarray,
    start: int,
    stop: int,
    last: bool,
) -> None:
    """Fill these leaves, and if they are the `last`, all the boxes above."""
    assume_layout(tree)
    for leaf in range(start, stop):
        rows, slot = load(splitter.rows, leaves[leaf, _START], LEAF), as_int(leaves[leaf, _SLOT])
        used = positions(rows) < tree.links[slot >> 3, COUNT, slot & 7]
        names = rows if numbers is None else gather(numbers, rows, 0)
        store(tree.numbers, (leaf, 0), select(used, names, NO_POINT))
        for axis in range(tree.points.shape[1]):
            store(tree.points, (leaf, axis, 0), select(used, gather(splitter.points, rows, axis), math.inf))
        fit_leaf(tree, leaf, slot)
    for node in range(len(tree.links) - 1 if last else -1, -1, -1):
        empty = load(tree.links, (node, COUNT, 0), FAN) == 0
        for axis in range(tree.points.shape[1]):
            lows, highs = (node, axis, LOW, 0), (node, axis, HIGH, 0)
            store(tree.boxes, lows, select(empty, math.inf, load(tree.boxes, lows, FAN)))
            store(tree.boxes, highs, select(empty, -math.inf, load(tree.boxes, highs, FAN)))
        if parent_of(tree, node) != NO_SLOT:
            fit_node(tree, node, parent_of(tree, node))


@inline
def _most_cuts(count: int) -> int:
    return count // ROWS_PER_CUT + 1


@inline
def _new_object(array: np.ndarray) -> Any:
    return new_array(array, len(array.shape), array.shape)


@AtomicKernel
def _build_at_once(
    points: np.ndarray, numbers: np.ndarray | None, ranges: np.ndarray | None, fill: int, cycle: bool,
    tree_class: type[Tree],
) -> Any:  # fmt: skip
    """The steps of `build_forest` with no Python in between, which is 4x as fast for 80 points."""
    (count, axes), memory, number, x = points.shape, new_memory(), np.int32(0), infinity(points)
    if ranges is None:
        ranges = zeroed(allocate(memory, 0, (1, 4)))
        ranges[0, ROW_COUNT] = count
    rows = zeroed(allocate(memory, number, count + LEAF))
    for row in range(count):
        rows[row] = row
    cuts = allocate(memory, number, (_most_cuts(count), 2))
    cut_planes = allocate(memory, 0.0, _most_cuts(count))
    splitter = Splitter(points, rows, cuts, cut_planes, fill, cycle)
    cut_count = split_ranges(splitter, count, ranges, absent(0, 2))
    leaf_count, nodes = cut_count + min(len(ranges), count), cut_count + len(ranges)

    links, planes = allocate(memory, number, (nodes, LINK_ROWS, FAN)), allocate(memory, 0.0, (nodes, FAN))
    leaves = allocate(memory, number, (leaf_count, 2))
    nodes = _link(splitter, ranges, links, planes, leaves)
    tree = Tree(
        allocate(memory, x, (leaf_count, axes, LEAF)),
        allocate(memory, number, (leaf_count, LEAF)),
        allocate(memory, x, (nodes, axes, 2, FAN)),
        reshaped(links, (nodes, LINK_ROWS, FAN)),
        reshaped(planes, (nodes, FAN)),
    )
    _fill(tree, splitter, numbers, leaves, 0, leaf_count, True)
    of_leaves = _new_object(tree.points), _new_object(tree.numbers)
    of_nodes = _new_object(tree.boxes), _new_object(tree.links), _new_object(tree.planes)
    release(memory)
    return new_tuple(tree_class, of_leaves + of_nodes)


def build_forest(
    points: np.ndarray, numbers: np.ndarray | None, ranges: np.ndarray | None, fill: int, cycle: bool,
    workers: int, order: np.ndarray | None = None,
) -> Tree:  # fmt: skip
    """One tree for each range of rows, or for all, in shared arrays, with at most `fill` points to a leaf.

    Without `numbers`, rows are their own.
    Given an `order` of the rows, ranges are of that, and may be empty.
    """
    numbers = None if numbers is None else numbers.reshape(-1, 1)
    if points.size <= _FEW_COORDINATES and order is None:
        return _build_at_once(points, numbers, ranges, fill, cycle, Tree)
    (count, axes), dtype = points.shape, points.dtype
    ranges = np.array([(0, count, 0, 0)]) if ranges is None else ranges
    rows = np.arange(count + LEAF, dtype=np.int32) if order is None else enlarged(order, count + LEAF)
    rows[count:] = 0  # read by vectors that run past the end
    places = _most_cuts(count)
    splitter = Splitter(points, rows, np.empty((places, 2), np.int32), np.empty(places), fill, cycle)
    cuts = split_all(splitter, ranges, workers)
    leaf_count, nodes = cuts + int(np.count_nonzero(ranges[:, ROW_COUNT])), cuts + len(ranges)

    links, planes = np.empty((nodes, LINK_ROWS, FAN), np.int32), np.empty((nodes, FAN))
    leaves, grain = np.empty((leaf_count, 2), np.int32), 1 + 2048 // axes
    nodes = _link(splitter, ranges, links, planes, leaves)
    tree = Tree(
        aligned_empty((leaf_count, axes, LEAF), dtype),
        aligned_empty((leaf_count, LEAF), np.int32),
        aligned_empty((nodes, axes, 2, FAN), dtype),
        links[:nodes].copy(),
        planes[:nodes].copy(),
    )

    def fill_some(some: slice) -> None:
        _fill(tree, splitter, numbers, leaves, some.start, some.stop, False)

    in_slices(fill_some, leaf_count, workers, 256 * grain, grain)
    _fill(tree, splitter, numbers, leaves, 0, 0, True)
    return tree
