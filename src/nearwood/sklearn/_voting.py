"""From neighbours to votes."""

from collections.abc import Callable
from math import isqrt

import numpy as np

Weights = str | Callable[[np.ndarray], np.ndarray] | None


def square_root_rule(class_sizes: np.ndarray) -> int:
    """The largest odd number up to the square root of the smallest class's size, kept within 1 to 9."""
    root = isqrt(int(class_sizes.min()))
    return min(root if root % 2 else root - 1, 9)


def neighbour_weights(distances: np.ndarray, weights: Weights) -> np.ndarray | None:
    """The weight of each neighbour, or None where all weigh the same."""
    if callable(weights):
        return np.asarray(weights(distances))
    if weights != "distance":
        return None
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / distances
    # Neighbours that coincide with the query share the whole vote.
    coincident = np.isinf(inverse)
    return np.where(coincident.any(axis=1, keepdims=True), coincident, inverse)


def tally(classes: np.ndarray, weights: np.ndarray | None, class_count: int) -> np.ndarray:
    """The (rows, class_count) votes, from the class number of each neighbour."""
    rows = len(classes)
    cells = classes + class_count * np.arange(rows)[:, None]
    votes = np.bincount(cells.ravel(), None if weights is None else weights.ravel(), rows * class_count)
    return votes.reshape(rows, class_count)
