"""From neighbours' distances and targets to predictions, by scikit-learn's rules. These hold no state."""

from collections.abc import Callable
from math import isqrt

import numpy as np

from ..._core.validate import refuse_masks_and_units

Weights = str | Callable[[np.ndarray], np.ndarray] | None


def square_root_rule(class_sizes: np.ndarray) -> int:
    """The largest odd number up to the square root of the smallest class's size, kept within 1 to 9."""
    root = isqrt(int(class_sizes[class_sizes > 0].min()))
    return min(root if root % 2 else root - 1, 9)


def neighbour_weights(distances: np.ndarray, weights: Weights) -> np.ndarray | None:
    """The weight of each neighbour, or None where all weigh the same. Each row is nearest first."""
    if callable(weights):
        refuse_masks_and_units(given := weights(distances), "the result of weights")
        return None if given is None else np.asarray(given, np.float64)
    if weights != "distance":
        return None
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / distances
    # Neighbours that coincide with the query share the whole vote.
    coincident = np.flatnonzero(np.isinf(inverse[:, 0]))
    inverse[coincident] = np.isinf(inverse[coincident])
    return inverse


def tally(classes: np.ndarray, weights: np.ndarray | None, class_count: int) -> np.ndarray:
    """The (rows, class_count) votes, from the class number of each neighbour."""
    rows = len(classes)
    cells = classes + class_count * np.arange(rows)[:, None]
    votes = np.bincount(cells.ravel(), None if weights is None else weights.ravel(), rows * class_count)
    return votes.reshape(rows, class_count)


def class_shares(classes: np.ndarray, weights: np.ndarray | None, class_count: int) -> np.ndarray:
    """Each class's share of each row's vote."""
    totals = classes.shape[1] if weights is None else weights.sum(axis=1, keepdims=True)
    return tally(classes, weights, class_count) / totals


def majority(classes: np.ndarray, weights: np.ndarray | None, class_count: int) -> np.ndarray:
    """The class number with the most votes in each row. A tie goes to the smallest."""
    rows, k = classes.shape
    if class_count <= 8 * k:
        return tally(classes, weights, class_count).argmax(axis=1)
    # With many classes, count only those that each row has, so that the cost follows k.
    order = classes.argsort(axis=1, kind="stable")
    classes = np.take_along_axis(classes, order, axis=1)
    starts = np.maximum.accumulate((np.diff(classes, prepend=-1) != 0) * np.arange(k), axis=1)
    votes = tally(starts, None if weights is None else np.take_along_axis(weights, order, axis=1), k)
    return classes[np.arange(rows), votes.argmax(axis=1)]


def weighted_mean(targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Each row's mean of (rows, k) or (rows, k, outputs) targets."""
    if weights is None:
        return targets.mean(axis=1)
    weights = weights.reshape(weights.shape + (1,) * (targets.ndim - 2))
    return (targets * weights).sum(axis=1) / weights.sum(axis=1)
