"""The local outlier factor (Breunig et al., 2000): how much denser a point's neighbours lie than it does.

Both functions take the k nearest points of each query, of which none may be missing.
"""

from typing import NamedTuple

import numpy as np

from .._core.results import Neighbors
from .._runtime.kernel import Kernel
from .._runtime.threads import in_slices
from .._runtime.views import as_kernel_array

_CELLS_PER_CALL = 1 << 17
_LEAST_REACH = 1e-10  # as in scikit-learn, so that a pile of identical points has a finite density


class Crowding(NamedTuple):
    """Around each stored point."""

    radii: np.ndarray  #: the distance to its k-th neighbour, or in a pile to the k-th distinct one
    densities: np.ndarray


@Kernel
def mean_densities(densities: np.ndarray, ids: np.ndarray, means: np.ndarray) -> None:
    for row in range(len(ids)):
        total = 0.0
        for rank in range(ids.shape[1]):
            total += densities[ids[row, rank]]
        means[row] = total / ids.shape[1]


@Kernel
def local_densities(radii: np.ndarray, ids: np.ndarray, distances: np.ndarray, densities: np.ndarray) -> None:
    """The inverse of the mean distance, where no neighbour counts as nearer than its own radius."""
    for row in range(len(ids)):
        total = 0.0
        for rank in range(ids.shape[1]):
            total += max(radii[ids[row, rank]], distances[row, rank])
        densities[row] = 1 / (total / ids.shape[1] + _LEAST_REACH)


def _for_each_row(kernel: Kernel, stored: np.ndarray, tables: list[np.ndarray], threads: int) -> np.ndarray:
    """`stored` has a value for each stored point, and the tables have a row for each query."""
    stored, (count, k) = as_kernel_array(stored, np.float64), tables[0].shape
    results, grain = np.empty(count), 1 + _CELLS_PER_CALL // k
    arrays = *tables, results
    in_slices(lambda rows: kernel(stored, *(array[rows] for array in arrays)), count, threads, grain)
    return results


def _tables(near: Neighbors) -> tuple[np.ndarray, np.ndarray]:
    return as_kernel_array(near.ids, np.int64), as_kernel_array(near.distances, np.float64)


def outlier_factors(near: Neighbors, radii: np.ndarray, threads: int = 1) -> tuple[np.ndarray, Crowding]:
    """Each stored point's factor, from its nearest others: about 1 if it is usual, and more if it is odd."""
    ids, distances = _tables(near)
    densities = _for_each_row(local_densities, radii, [ids, distances], threads)
    return _for_each_row(mean_densities, densities, [ids], threads) / densities, Crowding(radii, densities)


def novelty_factors(near: Neighbors, stored: Crowding, threads: int = 1) -> np.ndarray:
    """The factors of new points, which take no part in the stored points' densities."""
    ids, distances = _tables(near)
    densities = _for_each_row(local_densities, stored.radii, [ids, distances], threads)
    return _for_each_row(mean_densities, stored.densities, [ids], threads) / densities
