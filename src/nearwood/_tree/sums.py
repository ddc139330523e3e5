"""Summaries of the points in each box, so that collectors can take or skip boxes whole."""

import numpy as np

from .._search.pairs import LeafOrder
from .layout import CHILD, Tree


def _over_boxes(tree: Tree, of_leaves: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """For each slot, the values of its leaves combined. An empty slot has zero."""
    of_slots = np.zeros(tree.planes.shape, of_leaves.dtype)

    def fill(nodes: np.ndarray) -> np.ndarray:
        children = tree.links[nodes, CHILD]
        level = np.zeros(children.shape, of_leaves.dtype)
        level[children < 0] = of_leaves[~children[children < 0]]
        if (children > 0).any():
            level[children > 0] = fill(children[children > 0])
        of_slots[nodes] = level
        return combine.reduce(level, axis=1)

    fill(np.zeros(1, np.int64))
    return of_slots.reshape(-1)


def box_sums(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """For each slot, the sum of `weights[label]` over its points."""
    of_leaves = np.append(weights, 0).take(tree.labels, mode="clip").sum(axis=1)  # NO_LABEL takes the 0
    return _over_boxes(tree, of_leaves, np.add)


def leaf_order(tree: Tree, labels: int) -> LeafOrder:
    """For a tree that has not been updated, with so many labels."""
    leaves, of_labels = np.arange(len(tree.labels), dtype=np.int32), np.empty(labels + 1, np.int32)
    of_labels.put(tree.labels, leaves.repeat(tree.labels.shape[1]), mode="clip")
    return LeafOrder(of_labels, _over_boxes(tree, leaves, np.maximum))
