"""The second half of a build: group the binary cuts into 8-wide nodes, and fill the leaves."""

import math

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import gather, load, positions, select, splat, store
from .._runtime.threads import in_parallel
from .._runtime.views import aligned_empty, on_stack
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
from .split import CUT, FIRST_LEAF, LEAVES, Cuts, Splitter, entry_at, push, split_all

_STACK, _HEAP = 4 * FAN * MAX_DEPTH, 4 * 2 * FAN
_LEAST_CREDIT = 8 * LEAF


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


@Kernel
def _link(
    splitter: Splitter, ranges: np.ndarray, links: np.ndarray, planes: np.ndarray, slots: np.ndarray
) -> int:
    """Make the nodes of each range, parents first, and note each leaf's slot. Gives the node count."""
    cuts, starts = splitter.cuts, splitter.starts
    stack, heap, nodes = on_stack(0, _STACK), on_stack(0, _HEAP), 0
    for i in range(len(ranges)):
        top = push(stack, 0, (ranges[i, CUT], ranges[i, FIRST_LEAF], ranges[i, LEAVES], NO_SLOT))
        while top:
            top -= 4
            cut, leaf, leaves, parent = entry_at(stack, top)
            node, nodes = nodes, nodes + 1
            _clear_node(links, planes, node, parent, starts[leaf + leaves] - starts[leaf])
            # Split no further than whole lower levels need: the spare lanes are then near the root.
            enough = 1
            while enough * FAN < leaves:
                enough *= FAN
            push(heap, 4, (cut, leaf, leaves, 0))
            for split in range(1, FAN):
                cut, leaf, leaves, _ = entry_at(heap, 4 * split)
                left = leaves
                if leaves > enough:
                    left, cut = as_int(cuts.left_leaves[cut]), cut + 1
                    links[node, AXIS, split], planes[node, split] = cuts.axes[cut - 1], cuts.planes[cut - 1]
                push(heap, 8 * split, (cut, leaf, left, 0))
                push(heap, 8 * split + 4, (cut + left - 1, leaf + left, leaves - left, 0))
            for lane in range(FAN - 1, -1, -1):
                cut, leaf, leaves, _ = entry_at(heap, 4 * (FAN + lane))
                links[node, COUNT, lane] = starts[leaf + leaves] - starts[leaf]
                if leaves > 1:
                    top = push(stack, top, (cut, leaf, leaves, node * FAN + lane))
                elif leaves:
                    links[node, CHILD, lane], slots[leaf] = ~leaf, node * FAN + lane
    return nodes


@Kernel
def _fill_leaves(
    tree: Tree, splitter: Splitter, labels: np.ndarray, slots: np.ndarray, start: int, stop: int
) -> None:
    assume_layout(tree)
    for leaf in range(start, stop):
        rows = load(splitter.rows, splitter.starts[leaf], LEAF)
        used = positions(rows) < splitter.starts[leaf + 1] - splitter.starts[leaf]
        names = gather(labels, rows, 0) if len(labels) else rows
        store(tree.labels, (leaf, 0), select(used, names, NO_LABEL))
        for axis in range(tree.points.shape[1]):
            store(tree.points, (leaf, axis, 0), select(used, gather(splitter.points, rows, axis), math.inf))
        fit_leaf(tree, leaf, as_int(slots[leaf]))


@Kernel
def _fit_nodes(tree: Tree) -> None:
    assume_layout(tree)
    for node in range(len(tree.links) - 1, -1, -1):
        if parent_of(tree, node) != NO_SLOT:
            fit_node(tree, node, parent_of(tree, node))


def build_forest(
    points: np.ndarray, labels: np.ndarray, sizes: np.ndarray, fill: int, cycle: bool, workers: int
) -> Tree:
    """One tree for each run of `sizes` rows, in shared arrays, with at most `fill` points to a leaf.

    Without `labels`, rows are their own.
    """
    axes = points.shape[1]
    leaf_counts = -(-sizes // fill)
    ends = leaf_counts.cumsum()
    leaves = int(ends[-1])
    ranges = np.zeros((len(sizes), 4), np.int64)
    ranges[:, CUT] = ranges[:, FIRST_LEAF] = ends - leaf_counts
    ranges[:, LEAVES] = leaf_counts
    starts = np.zeros(leaves + 1, np.int32)
    starts[ends] = sizes.cumsum()
    rows = np.arange(len(points) + LEAF, dtype=np.int32)
    rows[len(points) :] = 0  # read by vectors that run past the end
    cuts = Cuts(np.empty(leaves, np.int32), np.empty(leaves, np.int32), np.empty(leaves))
    splitter = Splitter(points, rows, starts, cuts, cycle)
    split_all(splitter, ranges, workers)

    most_nodes = leaves + len(sizes)
    links, planes = np.empty((most_nodes, LINK_ROWS, FAN), np.int32), np.empty((most_nodes, FAN))
    slots = np.empty(leaves, np.int32)
    nodes = _link(splitter, ranges, links, planes, slots)
    tree = Tree(
        aligned_empty((leaves, axes, LEAF), points.dtype),
        aligned_empty((leaves, LEAF), np.int32),
        aligned_empty((nodes, axes, 2, FAN), points.dtype),
        links[:nodes].copy(),
        planes[:nodes].copy(),
    )
    tree.boxes[:, :, LOW], tree.boxes[:, :, HIGH] = math.inf, -math.inf

    def fill_some(start: int, stop: int) -> int:
        stop = min(stop, start + 256 * grain)
        _fill_leaves(tree, splitter, labels.reshape(-1, 1), slots, start, stop)
        return stop

    grain = 1 + 2048 // axes
    in_parallel(fill_some, 0, leaves, workers, grain)
    _fit_nodes(tree)
    return tree
