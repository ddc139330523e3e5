"""The local outlier factor (Breunig et al., 2000): how much denser a point's neighbours lie than it does.

Both functions take the k nearest points of each query, of which none may be missing.
"""

from typing import NamedTuple

import numpy as np

from .._core.results import Neighbors
from .._runtime.threads import in_slices

_CELLS_PER_CALL = 1 << 17
_LEAST_REACH = 1e-10  # as in scikit-learn, so that a pile of identical points has a finite density


class Crowding(NamedTuple):
    """Around each stored point."""

    radii: np.ndarray  #: the distance to its k-th neighbour, or in a pile to the k-th distinct one
    densities: np.ndarray


def _means(stored: np.ndarray, near: Neighbors, floored: bool, threads: int) -> np.ndarray:
    """Of the neighbours' `stored` values. If `floored`, none counts as less than its distance."""
    means = np.empty(len(near.ids))

    def average(rows: slice) -> None:
        values = stored.take(near.ids[rows]).astype(np.float64, copy=False)
        means[rows] = (np.maximum(values, near.distances[rows]) if floored else values).mean(axis=1)

    in_slices(average, len(means), threads, 1 + _CELLS_PER_CALL // near.ids.shape[1])
    return means


def outlier_factors(near: Neighbors, radii: np.ndarray, threads: int = 1) -> tuple[np.ndarray, Crowding]:
    """Each stored point's factor, from its nearest others: about 1 if it is usual, and more if it is odd."""
    densities = 1 / (_means(radii, near, True, threads) + _LEAST_REACH)
    return _means(densities, near, False, threads) / densities, Crowding(radii, densities)


def novelty_factors(near: Neighbors, stored: Crowding, threads: int = 1) -> np.ndarray:
    """The factors of new points, which take no part in the stored points' densities."""
    densities = 1 / (_means(stored.radii, near, True, threads) + _LEAST_REACH)
    return _means(stored.densities, near, False, threads) / densities
