"""Sums over the points in each box, so that a collector can take boxes whole."""

import numpy as np

from .layout import CHILD, Tree


def box_sums(tree: Tree, weights: np.ndarray) -> np.ndarray:
    """For each slot, the sum of `weights[point number]` over its points."""
    of_leaves = np.append(weights, 0).take(tree.numbers, mode="clip").sum(axis=1)  # NO_POINT takes the 0
    of_slots = np.zeros(tree.planes.shape)

    def fill(nodes: np.ndarray) -> np.ndarray:
        children = tree.links[nodes, CHILD]
        level = np.zeros(children.shape)
        level[children < 0] = of_leaves[~children[children < 0]]
        if (children > 0).any():
            level[children > 0] = fill(children[children > 0])
        of_slots[nodes] = level
        return level.sum(axis=1)

    fill(np.zeros(1, np.int64))
    return of_slots.reshape(-1)
