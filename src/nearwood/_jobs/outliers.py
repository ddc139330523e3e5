"""The local outlier factor (Breunig et al., 2000): how much denser a point's neighbours lie than it does.

Both functions take the k nearest points of each query, of which none may be missing.
"""

from typing import NamedTuple

import numpy as np

from .._core.results import Neighbors
from .._runtime.threads import in_parallel

_CELLS_IN_CACHE = 1 << 15
_LEAST_REACH = 1e-10  # as in scikit-learn, so that a pile of identical points has a finite density


class Crowding(NamedTuple):
    """Around each stored point."""

    radii: np.ndarray  #: the distance to its k-th neighbour
    densities: np.ndarray


def _means(values: np.ndarray, ids: np.ndarray, floors: np.ndarray | None, threads: int) -> np.ndarray:
    """The mean of `values` over each row of ids, with each raised to its floor."""
    means, grain = np.empty(len(ids)), 1 + _CELLS_IN_CACHE // ids.shape[1]

    def step(start: int, stop: int) -> int:
        rows = slice(start, min(stop, start + grain))
        taken = values.take(ids[rows])
        if floors is not None:
            np.maximum(taken, floors[rows], out=taken)
        means[rows] = np.einsum("ij->i", taken) / ids.shape[1]  # thrice as fast as `mean` on short rows
        return rows.stop

    in_parallel(step, 0, len(ids), threads, grain)
    return means


def _densities(near: Neighbors, radii: np.ndarray, threads: int) -> np.ndarray:
    """The inverse of the mean distance, where no neighbour counts as nearer than its own radius."""
    return 1 / (_means(radii, near.ids, near.distances, threads) + _LEAST_REACH)


def outlier_factors(near: Neighbors, threads: int = 1) -> tuple[np.ndarray, Crowding]:
    """Each stored point's factor, from its nearest others: about 1 if it is usual, and more if it is odd."""
    radii = near.distances[:, -1].astype(np.float64)
    densities = _densities(near, radii, threads)
    return _means(densities, near.ids, None, threads) / densities, Crowding(radii, densities)


def novelty_factors(near: Neighbors, stored: Crowding, threads: int = 1) -> np.ndarray:
    """The factors of new points, which take no part in the stored points' densities."""
    return _means(stored.densities, near.ids, None, threads) / _densities(near, stored.radii, threads)
