"""The second half of a build: group the binary cuts into 8-wide nodes, and fill the leaves."""

import math

import numpy as np

from .._runtime.compiler import Kernel, inline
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
    NO_SLOT,
    OWN,
    PARENT,
    Tree,
    fit_leaf,
    fit_node,
    parent_of,
)
from .split import Cuts, Splitter, split_all

_STACK = 4 * FAN * 64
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
    cuts: Cuts, ranges: np.ndarray, fill: int, links: np.ndarray, planes: np.ndarray, slots: np.ndarray
) -> int:
    """Make the nodes of each range, parents first, and note each leaf's slot. Gives the node count."""
    stack = on_stack(0, _STACK)
    heap_cut, heap_leaf, heap_count = on_stack(0, 16), on_stack(0, 16), on_stack(0, 16)
    nodes = 0
    for i in range(len(ranges)):
        stack[0], stack[1], stack[2], stack[3] = ranges[i, 0], ranges[i, 1] // fill, ranges[i, 2], NO_SLOT
        top = 4
        while top:
            top -= 4
            heap_cut[1], heap_leaf[1], heap_count[1] = stack[top], stack[top + 1], stack[top + 2]
            node, nodes = nodes, nodes + 1
            _clear_node(links, planes, node, stack[top + 3], heap_count[1])
            # Split no further than whole lower levels need: the few spare lanes are then near the root.
            enough = fill
            while enough * FAN < heap_count[1]:
                enough *= FAN
            for split in range(1, FAN):
                cut, leaf, count = heap_cut[split], heap_leaf[split], heap_count[split]
                left, right = 2 * split, 2 * split + 1
                heap_cut[left], heap_leaf[left], heap_count[left], heap_count[right] = cut, leaf, count, 0
                if count > enough:
                    leaves = np.int64(cuts.left_leaves[cut])
                    links[node, AXIS, split], planes[node, split] = cuts.axes[cut], cuts.planes[cut]
                    heap_cut[left], heap_count[left] = cut + 1, leaves * fill
                    heap_cut[right], heap_leaf[right] = cut + leaves, leaf + leaves
                    heap_count[right] = count - leaves * fill
            for lane in range(FAN - 1, -1, -1):
                leaf, count = heap_leaf[FAN + lane], heap_count[FAN + lane]
                links[node, COUNT, lane] = count
                if count > fill:
                    stack[top], stack[top + 1], stack[top + 2] = heap_cut[FAN + lane], leaf, count
                    stack[top + 3] = node * FAN + lane
                    top += 4
                elif count:
                    links[node, CHILD, lane], slots[leaf] = ~leaf, node * FAN + lane
    return nodes


@Kernel
def _fill_leaves(
    tree: Tree, splitter: Splitter, labels: np.ndarray, slots: np.ndarray, start: int, stop: int
) -> None:
    for leaf in range(start, stop):
        slot = np.int64(slots[leaf])
        rows = load(splitter.rows, leaf * splitter.fill, LEAF)
        used = positions(rows) < tree.links[slot >> 3, COUNT, slot & 7]
        store(
            tree.labels, (leaf, 0), select(used, gather(labels, rows, 0) if len(labels) else rows, NO_LABEL)
        )
        for axis in range(tree.points.shape[1]):
            store(tree.points, (leaf, axis, 0), select(used, gather(splitter.points, rows, axis), math.inf))
        fit_leaf(tree, leaf, slot)


@Kernel
def _fit_nodes(tree: Tree) -> None:
    for node in range(len(tree.links) - 1, -1, -1):
        if parent_of(tree, node) != NO_SLOT:
            fit_node(tree, node, parent_of(tree, node))


def build_forest(
    points: np.ndarray, labels: np.ndarray, sizes: np.ndarray, fill: int, cycle: bool, workers: int
) -> Tree:
    """One tree for each run of `sizes` rows, in shared arrays. Without `labels`, rows are their own."""
    axes = points.shape[1]
    leaf_counts = -(-sizes // fill)
    ranges = np.zeros((len(sizes), 4), np.int64)
    ranges[:, 0] = leaf_counts.cumsum() - leaf_counts
    ranges[:, 1], ranges[:, 2] = ranges[:, 0] * fill, sizes
    leaves = int(leaf_counts.sum())

    # Each run starts on a leaf boundary. The padding between runs only has to name valid rows.
    rows = np.arange(leaves * fill + LEAF, dtype=np.int32)
    if len(sizes) > 1:
        padding = (ranges[:, 1] - (sizes.cumsum() - sizes)).astype(np.int32)
        rows[:-LEAF] -= padding.repeat(leaf_counts * fill)
        np.minimum(rows, len(points) - 1, out=rows)
    else:
        rows[len(points) :] = 0
    cuts = Cuts(np.empty(leaves, np.int32), np.empty(leaves, np.int32), np.empty(leaves))
    splitter = Splitter(points, rows, cuts, fill, cycle)
    split_all(splitter, ranges, workers)

    most_nodes = leaves + len(sizes)
    links, planes = np.empty((most_nodes, LINK_ROWS, FAN), np.int32), np.empty((most_nodes, FAN))
    slots = np.empty(leaves, np.int32)
    nodes = _link(cuts, ranges, fill, links, planes, slots)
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
