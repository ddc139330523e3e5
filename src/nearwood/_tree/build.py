"""The second half of a build: group the binary cuts into 8-wide nodes, and fill the leaves."""

import math

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import gather, load, positions, select, splat, store
from .._runtime.threads import in_parallel
from .._runtime.views import aligned_empty, on_stack, row_of
from .._search.measure import HIGH, LOW
from .._search.protocol import FAN, LEAF, NO_LABEL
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
    HEIGHT,
    LEFT_ROWS,
    MAX_LEVELS,
    ROWS_PER_CUT,
    Splitter,
    entry_at,
    halves_of,
    push,
    split_all,
)

_STACK, _HEAP = 4 * FAN * MAX_DEPTH, 4 * 2 * FAN
_LEAST_CREDIT = 8 * LEAF
_PATH = 2 * MAX_LEVELS
_START, _SLOT = 0, 1  # the columns of `leaves`


@inline
def _clear_node(links: np.ndarray, planes: np.ndarray, node: int, parent: int, count: int) -> None:
    for row in range(LINK_ROWS):
        store(links, (node, row, 0), splat(NO_LABEL if row == FIRST else np.int32(0), FAN))
    store(planes, (node, 0), splat(math.inf, FAN))
    links[node, OWN, PARENT] = parent
    # By then a half that took every insert would hold 80%.
    links[node, OWN, CREDIT] = min(max(count + count // 2, _LEAST_CREDIT), NO_LABEL)
    if parent != NO_SLOT:
        links[parent >> 3, CHILD, parent & 7] = node
        links[node, OWN, DEPTH] = links[parent >> 3, OWN, DEPTH] + 1


@inline
def _find_heights(splitter: Splitter, stack: np.ndarray) -> None:
    """Note how many levels of cuts each range has, under the one on the stack, whose level is 0."""
    cuts, path, top = splitter.cuts, on_stack(0, _PATH), 4
    while top:
        top -= 4
        start, count, place, level = entry_at(stack, top)
        if count > splitter.fill:
            path[level], height = place, 1
            first, second = halves_of(start, count, as_int(cuts[place, LEFT_ROWS]), level + 1)
            top = push(stack, push(stack, top, second), first)
            while level >= 0 and cuts[path[level], HEIGHT] < height:
                cuts[path[level], HEIGHT], level, height = height, level - 1, height + 1


@Kernel
def _link(
    splitter: Splitter, ranges: np.ndarray, links: np.ndarray, planes: np.ndarray, leaves: np.ndarray
) -> int:
    """Make the nodes of each range, parents first, and note each leaf's start and slot. Counts the nodes."""
    cuts, fill = splitter.cuts, splitter.fill
    stack, heap, nodes, leaf = on_stack(0, _STACK), on_stack(0, _HEAP), 0, 0
    for i in range(len(ranges)):
        start, count, place, _ = entry_at(row_of(ranges, i), 0)
        push(stack, 0, (start, count, place, 0))
        _find_heights(splitter, stack)
        top = push(stack, 0, (start, count, place, NO_SLOT))
        while top:
            top -= 4
            start, count, place, slot = entry_at(stack, top)
            if count <= fill and slot != NO_SLOT:
                links[slot >> 3, CHILD, slot & 7], leaves[leaf, _START], leaves[leaf, _SLOT] = (
                    ~leaf,
                    start,
                    slot,
                )
                leaf += 1
                continue
            node, nodes = nodes, nodes + 1
            _clear_node(links, planes, node, slot, count)
            # Split no further than whole lower levels need: the spare lanes are then near the root.
            enough = (cuts[place, HEIGHT] - 1) // 3 * 3 if count > fill else 0
            push(heap, 4, (start, count, place, 0))
            for split in range(1, FAN):
                first = start, count, place, _ = entry_at(heap, 4 * split)
                second = 0, 0, 0, 0
                if count > fill and cuts[place, HEIGHT] > enough:
                    first, second = halves_of(start, count, as_int(cuts[place, LEFT_ROWS]), 0)
                    links[node, AXIS, split], planes[node, split] = (
                        cuts[place, CUT_AXIS],
                        splitter.planes[place],
                    )
                push(heap, push(heap, 8 * split, first), second)
            for lane in range(FAN - 1, -1, -1):
                start, count, place, _ = entry_at(heap, 4 * (FAN + lane))
                links[node, COUNT, lane] = count
                if count:
                    top = push(stack, top, (start, count, place, node * FAN + lane))
    return nodes


@Kernel
def _fill(
    tree: Tree, splitter: Splitter, labels: np.ndarray, leaves: np.ndarray, start: int, stop: int, last: bool
) -> None:
    """Fill these leaves, and if they are the `last`, all the boxes above."""
    assume_layout(tree)
    for leaf in range(start, stop):
        rows, slot = load(splitter.rows, leaves[leaf, _START], LEAF), as_int(leaves[leaf, _SLOT])
        used = positions(rows) < tree.links[slot >> 3, COUNT, slot & 7]
        names = gather(labels, rows, 0) if len(labels) else rows
        store(tree.labels, (leaf, 0), select(used, names, NO_LABEL))
        for axis in range(tree.points.shape[1]):
            store(tree.points, (leaf, axis, 0), select(used, gather(splitter.points, rows, axis), math.inf))
        fit_leaf(tree, leaf, slot)
    for node in range(len(tree.links) - 1 if last else -1, -1, -1):
        empty = load(tree.links, (node, COUNT, 0), FAN) == 0
        for axis in range(tree.points.shape[1]):
            store(
                tree.boxes,
                (node, axis, LOW, 0),
                select(empty, math.inf, load(tree.boxes, (node, axis, LOW, 0), FAN)),
            )
            store(
                tree.boxes,
                (node, axis, HIGH, 0),
                select(empty, -math.inf, load(tree.boxes, (node, axis, HIGH, 0), FAN)),
            )
        if parent_of(tree, node) != NO_SLOT:
            fit_node(tree, node, parent_of(tree, node))


def whole_range(points: np.ndarray) -> np.ndarray:
    return np.array([(0, len(points), 0, 0)])


def build_forest(
    points: np.ndarray, labels: np.ndarray, ranges: np.ndarray, fill: int, cycle: bool, workers: int
) -> Tree:
    """One tree for each range of rows, in shared arrays, with at most `fill` points to a leaf.

    Without `labels`, rows are their own. Only a lone range may be empty.
    """
    (count, axes), dtype = points.shape, points.dtype
    rows = np.arange(count + LEAF, dtype=np.int32)
    rows[count:] = 0  # read by vectors that run past the end
    places = count // ROWS_PER_CUT + 1
    splitter = Splitter(points, rows, np.empty((places, 3), np.int32), np.empty(places), fill, cycle)
    cuts = split_all(splitter, ranges, workers)

    leaf_count, most_nodes = cuts + min(len(ranges), count), cuts + len(ranges)
    links, planes = np.empty((most_nodes, LINK_ROWS, FAN), np.int32), np.empty((most_nodes, FAN))
    leaves = np.empty((leaf_count, 2), np.int32)
    nodes = _link.keyed(dtype, splitter, ranges, links, planes, leaves)
    tree = Tree(
        aligned_empty((leaf_count, axes, LEAF), dtype),
        aligned_empty((leaf_count, LEAF), np.int32),
        aligned_empty((nodes, axes, 2, FAN), dtype),
        links[:nodes].copy(),
        planes[:nodes].copy(),
    )
    fixed, grain = (tree, splitter, labels.reshape(-1, 1), leaves), 1 + 2048 // axes
    fill_leaves = _fill.specialise(*fixed, 0, 0, True, key=dtype)

    def fill_some(start: int, stop: int) -> int:
        stop = min(stop, start + 256 * grain)
        fill_leaves(*fixed, start, stop, False)
        return stop

    if leaf_count > grain:
        in_parallel(fill_some, 0, leaf_count, workers, grain)
    fill_leaves(*fixed, 0, 0 if leaf_count > grain else leaf_count, True)
    return tree
