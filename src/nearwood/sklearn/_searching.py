"""Mixins that put a nearwood tree under one of scikit-learn's neighbour estimators.

scikit-learn still checks the parameters and data, and is fitted for brute force, which builds nothing.
So whatever the tree does not do, such as a sparse query, falls through to scikit-learn's own method.
"""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn import neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearwood import Hits
from nearwood._results import rows_of
from nearwood._validate import as_choice

from ._index import CUDA_METRICS, DEVICES, Index, only, queries_of, workers_for
from ._options import as_queries

#: Always mixed in ahead of a scikit-learn estimator, whose attributes are untyped.
Mixin: Any = Any if TYPE_CHECKING else object

_TREE_METRICS = {
    **{name: name for name in ("euclidean", "manhattan", "chebyshev", "cosine", "haversine", "minkowski")},
    **{"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"},
}
_FITTED_SEARCHES = BaseEstimator, neighbors.KDTree, neighbors.BallTree


class OnTree(Mixin):
    algorithm: str
    n_neighbors: Any
    _index: Index | None = None

    def _fit(self, X: Any, y: Any = None) -> Any:
        as_choice(self.device, DEVICES, "device")
        workers_for(self.n_jobs)
        self._index = None
        if isinstance(X, OnTree) and X._index is not None:
            X = X._fit_X
        if not (issparse(X) or isinstance(X, _FITTED_SEARCHES)) and self._tree_has_metric():
            self._fit_in_scikit_learn(X, y, "auto" if self.metric == "infinity" else "brute")
            self._index = self._new_index()
        if self._index is None:
            if self.device == "cuda":
                raise ValueError(f"device='cuda' needs dense input and one of the metrics {CUDA_METRICS}")
            self._fit_in_scikit_learn(X, y, self.algorithm)
        return self

    def _tree_has_metric(self) -> bool:
        if not isinstance(self.metric, str) or self.metric not in _TREE_METRICS:
            return False
        if self.algorithm != "auto" and self.metric not in neighbors.VALID_METRICS[self.algorithm]:
            return False  # scikit-learn refuses this pair
        extras = {name: value for name, value in (self.metric_params or {}).items() if value is not None}
        if self.metric != "minkowski":
            return not extras
        p = extras.pop("p", self.p)
        return not extras and isinstance(p, Real) and float(p) >= 1

    def _fit_in_scikit_learn(self, X: Any, y: Any, algorithm: str) -> None:
        given = self.algorithm, self.n_neighbors
        self.algorithm, self.n_neighbors = algorithm, None if self.n_neighbors == "sqrt" else self.n_neighbors
        try:
            super()._fit(X, y)
        finally:
            self.algorithm, self.n_neighbors = given

    def _new_index(self) -> Index | None:
        """None for rows that only scikit-learn takes, such as coordinates beyond the tree's range."""
        metric, p = _TREE_METRICS[self.effective_metric_], self.effective_metric_params_.get("p")
        if issparse(self._fit_X) or (self.device == "cuda" and metric not in CUDA_METRICS):
            return None
        if metric == "haversine" and self._fit_X.shape[1] != 2:
            return None  # scikit-learn words the error
        try:
            return Index(self._fit_X, metric, p, self.device, self.n_jobs)
        except ValueError:
            if self.device == "cuda":
                raise
            return None

    def _index_for(self, X: Any) -> Index | None:
        """The tree, if it can answer these queries."""
        if self._index is None:
            check_is_fitted(self)
            return None
        return None if issparse(X) else self._index.use_jobs(self.n_jobs)

    def _queries(self, X: ArrayLike | None) -> np.ndarray:
        return self._fit_X if X is None else as_queries(self, X)

    # A tree is rebuilt as it is loaded, so saving it would only store the rows twice.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_index": self._index is not None, "_room": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._index = self._new_index() if self._index else None


class Nearest(OnTree):
    def _count(self, n_neighbors: Any) -> Any:
        return self.n_neighbors if n_neighbors is None else n_neighbors

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's nearest training rows, and their row numbers, nearest first.

        Of rows at equal distance, the earlier is nearer. Without `X`, the queries are the training rows,
        and none is its own neighbour.
        """
        index = self._index_for(X)
        k = self._count(n_neighbors)
        if index is None or not (isinstance(k, Integral) and 0 < int(k) <= self.n_samples_fit_ - (X is None)):
            return super().kneighbors(X, k, return_distance)  # which also words the errors
        distances, rows = index.nearest(self._queries(X), int(k) + (X is None))
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[:, -1] = ~others[:, :-1].all(axis=1)
            distances, rows = distances[others].reshape(-1, k), rows[others].reshape(-1, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a sparse matrix of ones or, with `mode="distance"`, of distances."""
        check_is_fitted(self)
        return super().kneighbors_graph(X, self._count(n_neighbors), mode)


class InRadius(OnTree):
    def _hits(self, index: Index, X: ArrayLike | None, radius: Any = None) -> Hits:
        hits = index.within(self._queries(X), self.radius if radius is None else radius)
        return hits if X is not None else only(hits, hits.ids != queries_of(hits))

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The distances to the training rows within `radius` of each row, and their row numbers.

        Each is an array of arrays, in order of row number or, with `sort_results`, nearest first. Without
        `X`, the queries are the training rows, and none is its own neighbour.
        """
        index = self._index_for(X)
        if index is None or (sort_results and not return_distance):
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        hits = self._hits(index, X, radius)
        if not sort_results:
            graph = csr_array((hits.distances, hits.ids, hits.offsets), (len(hits), self.n_samples_fit_))
            graph.sort_indices()
            hits = Hits(graph.data, graph.indices.astype(np.intp, copy=False), hits.offsets)
        rows = np.fromiter(rows_of(hits.ids, hits.offsets), object, len(hits))
        if not return_distance:
            return rows
        return np.fromiter(rows_of(hits.distances, hits.offsets), object, len(hits)), rows
