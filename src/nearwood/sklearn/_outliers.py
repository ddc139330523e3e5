"""The drop-in for the local outlier factor (Breunig et al., 2000). Its own sums gain 1.4x on a map."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core.results import Neighbors
from .._devices import hardware_for
from .._runtime.threads import in_slices
from ._drop_in import Table
from ._parameters import with_device
from ._searching import Nearest
from ._unsupervised import NearestNeighbors

_USUAL_LIMIT = 1.5  # the paper's factor, past which a row is an outlier
_LEAST_REACH = 1e-10  # as in scikit-learn, so that a pile of identical points has a finite density
_CELLS_PER_CALL = 1 << 17
_BESIDE_A_PILE = 1e7  # a factor that only a neighbour among more than k almost identical rows explains


@with_device
class LocalOutlierFactor(Nearest, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor` on a nearwood tree, with `device`."""

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Index the rows of `X`, and score each. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_fit(X)
            self._validate_params()
            self._fit(X)._score_training_rows()
        return self

    def _score_training_rows(self) -> None:
        # The warnings start as scikit-learn's do, so that existing filters still match.
        rows = self.n_samples_fit_
        if self.n_neighbors > rows:
            message = f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples ({rows})"
            warnings.warn(f"{message}. n_neighbors will be set to (n_samples - 1)", stacklevel=3)
        self.n_neighbors_ = max(min(self.n_neighbors, rows - 1), 1)
        near = Neighbors(*self.kneighbors(None, self.n_neighbors_))
        self._radii = self._radii_of(near)
        self._lrd = self._densities(near)
        factors = self._means(self._lrd, near) / self._lrd
        self._distances_fit_X_ = self._typed_like(self._fit_X, near.distances)
        self.negative_outlier_factor_ = scores = self._typed_like(self._fit_X, -factors)
        by_share = self.contamination != "auto"
        self.offset_ = np.percentile(scores, 100 * self.contamination) if by_share else -_USUAL_LIMIT
        if factors.max() > _BESIDE_A_PILE and not self.novelty:
            message = "Duplicate values are leading to incorrect results. Increase the number of neighbors"
            warnings.warn(f"{message} for more accurate results.", stacklevel=3)

    def _radii_of(self, near: Neighbors) -> np.ndarray:
        """Each row's distance to its k-th neighbour. In a pile that is 0, so distinct rows count once there.

        That is the paper's k-distinct distance. Copies are told by their distance, which serves any metric.
        """
        radii = near.distances[:, -1].astype(np.float64)
        if radii.all() or self.metric == "precomputed" or self._lent:
            return radii
        copies = np.flatnonzero(near.distances[:, 0] == 0)
        links = csr_array((np.ones(len(copies)), (copies, near.ids[copies, 0])), (len(radii), len(radii)))
        places = connected_components(links, directed=False)[1]
        firsts, piles = np.unique(places, return_index=True)[1], np.unique(places[radii == 0])
        # Among few distinct rows the k-th may be an outlier, so a nearer one stands in, for its share of k.
        if rank := min(self.n_neighbors_, len(firsts) // 2):
            names = NearestNeighbors().get_params().keys() - {"radius"}
            distinct = NearestNeighbors(**{name: getattr(self, name) for name in names})
            distinct.fit(self._fit_X[firsts])
            of_places = np.zeros(len(firsts))
            of_places[piles] = distinct.kneighbors(self._fit_X[firsts[piles]], rank + 1)[0][:, -1]
            radii = np.where(radii == 0, of_places[places] * rank / self.n_neighbors_, radii)
        return radii

    @available_if(neighbors.LocalOutlierFactor._check_novelty_score_samples)
    def score_samples(self, X: Table) -> np.ndarray:
        """The negated outlier factor of each new row: about -1 for a usual one, and lower for an odd one."""
        check_is_fitted(self)
        if X is None:
            raise ValueError("X is None; the training rows' scores are in negative_outlier_factor_")
        near = Neighbors(*self.kneighbors(X, self.n_neighbors_))
        return self._typed_like(X, -self._means(self._lrd, near) / self._densities(near))

    def _densities(self, near: Neighbors) -> np.ndarray:
        return 1 / (self._means(self._radii, near, floored=True) + _LEAST_REACH)

    def _means(self, stored: np.ndarray, near: Neighbors, floored: bool = False) -> np.ndarray:
        """Of the neighbours' `stored` values. If `floored`, none counts as less than its distance."""
        means, threads = np.empty(len(near.ids)), hardware_for(self.device, self.n_jobs).threads

        def average(rows: slice) -> None:
            values = stored.take(near.ids[rows]).astype(np.float64, copy=False)
            means[rows] = (np.maximum(values, near.distances[rows]) if floored else values).mean(axis=1)

        in_slices(average, len(means), threads, 1 + _CELLS_PER_CALL // near.ids.shape[1])
        return means

    @staticmethod
    def _typed_like(rows: Table, values: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows) if hasattr(type(rows), "columns") else rows
        return values.astype(np.float32) if getattr(rows, "dtype", None) == np.float32 else values
