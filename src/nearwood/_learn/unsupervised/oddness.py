"""How odd each row is: how far it lies from its neighbours, beside what is usual there and overall.

The local outlier factor compares a row with its neighbours alone, so it ranks a slight gap beside a dense
clump above a gross error, and is infinite beside copies. The plain distance ranks all of a sparse region
first. Dividing by the mean of the local and the overall distance avoids both. A label is odd if the
neighbours, voting without its row, dispute it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._core.limits import result_arrays
from ..._search.unique_rows import find_unique_rows
from .features import Features

_CELLS_AT_ONCE = 1 << 20


class Oddness(NamedTuple):
    scores: np.ndarray  #: about 1 for a usual row
    distances: np.ndarray  #: the mean to the k nearest distinct rows
    neighbours: np.ndarray  #: (distinct rows, k) row numbers
    distinct: np.ndarray  #: for each row, its place in `neighbours`


def oddness(
    points: np.ndarray, k: int, new_tree: Callable[[np.ndarray], Any], progress: Callable[[float], None]
) -> Oddness:
    """Copies of a row are searched as one, and make it less odd only by their number."""
    unique = find_unique_rows(points)
    points, count = points[unique.first_rows], len(unique.sizes)
    k = min(k, count - 1)
    if not k:
        raise ValueError("all rows are the same in the columns that are measured, so none is odd")
    (flat,) = result_arrays(count * k, (np.int64,), f"{k:,} neighbours of each row", "lower k")
    tree, near, distances = new_tree(points), flat.reshape(count, k), np.empty(count)
    step = 1 + _CELLS_AT_ONCE // k
    blocks = [slice(start, start + step) for start in range(0, count, step)]
    for block in blocks:
        found = tree.nearest(points[block], k + 1)
        near[block], distances[block] = found.ids[:, 1:], found.distances[:, 1:].mean(axis=1)
        progress(min(1, block.stop / count))
    around = np.concatenate([distances[near[block]].mean(axis=1) for block in blocks])
    # Under cosine, distinct rows can be at no distance from each other.
    overall = np.median(distances) or distances.mean() or 1
    # Relative to the typical row, so that repeating the whole table changes nothing.
    extra_copies = unique.sizes / np.median(unique.sizes) - 1
    scores = 2 * distances / (around + overall) * k / (k + extra_copies)
    for block in blocks:
        near[block] = unique.first_rows[near[block]]
    return Oddness(scores[unique.of_row], distances[unique.of_row], near, unique.of_row)


def odd_columns(features: Features, found: Oddness, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the column in which it is farthest from its neighbours, and one who is typical there."""
    points, columns, typical = features.points, np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    step = 1 + _CELLS_AT_ONCE // (found.neighbours.shape[1] * points.shape[1])
    for start in range(0, len(rows), step):
        some = rows[block := slice(start, start + step)]
        near = found.neighbours[found.distinct[some]]
        around = points[near].astype(np.float64, copy=False)
        means = np.einsum("rkf->rf", around) / near.shape[1]
        misses = features.by_column(np.square(points[some] - means))
        columns[block] = odd = np.where(features.gaps[some], -1, misses).argmax(axis=1)
        around -= means[:, None]
        spreads = np.einsum("rkf,rf->rk", np.square(around), features.sources == odd[:, None])
        spreads[features.gaps[near, odd[:, None]]] = np.inf
        typical[block] = near[np.arange(len(some)), spreads.argmin(axis=1)]
    return columns, typical


def class_disputes(shares: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest other class's share of the votes for it and for the row's own; and the winning class."""
    rows = np.arange(len(targets))
    winners, own = shares.argmax(axis=1), shares[rows, targets]
    shares[rows, targets] = 0
    rival = shares.max(axis=1)
    return rival / (rival + own), winners


def number_disputes(bounds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The distance from the middle of the interval in half-widths, so that 1 is its edge."""
    least = 1e-6 * targets.std() or 1  # where most predictions are exact, intervals have no width
    return np.abs(targets - bounds.mean(axis=1)) / (np.ptp(bounds, axis=1) / 2).clip(least)
