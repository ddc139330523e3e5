"""Puts a nearwood tree under one of scikit-learn's neighbour estimators.

scikit-learn still checks the parameters and data, and is fitted for brute force, which builds nothing.
So whatever the tree does not do, such as a sparse query, falls through to scikit-learn's own method.
"""

from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse, sparray, spmatrix
from sklearn import neighbors
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from .._core.archive import PlainState
from .._core.row_labels import labels_of
from .._devices import hardware_for
from .._indexes.rows import Index
from ._estimator import numbered
from ._metrics import WithMetric, check_angles, index_for, only_nearwood_has, tree_has

Sparse: TypeAlias = sparray | spmatrix
Table: TypeAlias = ArrayLike | Sparse

_SCIKIT_LEARN_TREES = {"kd_tree": neighbors.KDTree, "ball_tree": neighbors.BallTree}
_FITTED_SEARCHES = BaseEstimator, *_SCIKIT_LEARN_TREES.values()
_OF_THE_SEARCH = "_tree", "_fit_method", "_index", "_lent"  # the attributes that say who searches


class DropIn(WithMetric):
    """Always comes ahead of a scikit-learn estimator among a class's bases."""

    _REBUILT = *_OF_THE_SEARCH, "_fit_X", "_y", "_n_features_out", "_room", "_sqrt_k", "_row_labels"
    effective_metric_: str
    _fit_X: Any
    _y: np.ndarray  #: a classifier's are positions in `classes_`
    _index: Index | None = None  #: None where scikit-learn searches
    _row_labels: Any = None  #: the index of the frame that was fitted
    _lent = False  #: whether scikit-learn's tree came from the caller, and so may have another metric

    if TYPE_CHECKING:  # `with_device` writes the real one

        def __init__(self, *args: Any, device: str = "cpu", **parameters: Any) -> None: ...

    def _set_points(self, points: np.ndarray | Sparse) -> None:
        self._fit_X, self.n_samples_fit_ = points, points.shape[0]
        if isinstance(self, TransformerMixin):
            self._n_features_out = self.n_samples_fit_

    # ---- Fitting

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Index the rows of `X`, as scikit-learn does. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_fit(X)
            return super().fit(X, y)

    def _fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        # scikit-learn sorts the labels several times, so for text it is given zeros. Fitting 500,000 rows and
        # predicting 50,000 is then 1.5 times as fast for a NumPy array, and 10 times for a pandas column.
        labels = numbered(y) if is_classifier(self) else None
        self._fit_search(X, y if labels is None else np.zeros(len(labels[1]), np.uint8))
        if labels is not None:
            self.classes_, self._y = labels
        elif hasattr(self, "_y"):
            self._y = self._y.copy()
        return self

    def _fit_search(self, X: Table, y: ArrayLike | None) -> None:
        """The rows are copied, since the caller may fill the same array again for `partial_fit`."""
        hardware_for(self.device, self.n_jobs)
        self._row_labels = labels_of(X)
        if isinstance(X, DropIn) and X._index is not None:
            X = X._fit_X
        self._index, self._lent = None, isinstance(X, _FITTED_SEARCHES)
        if not (issparse(X) or self._lent) and self._tree_has_metric():
            unknown = {} if self.metric in neighbors.VALID_METRICS["brute"] else {"metric": "euclidean"}
            with self._replacing(self._stand_ins() | unknown | {"algorithm": "brute"}):
                super()._fit(X, y)
            if unknown:
                self.effective_metric_ = self.metric
            if self._fit_X is X or not self._fit_X.flags.owndata:
                self._fit_X = self._fit_X.copy()
            self._index = self._new_index()
        if self._index is None:
            if self.device == "cuda" or only_nearwood_has(self.metric):
                what = "device='cuda'" if self.device == "cuda" else f"metric={self.metric!r}"
                raise ValueError(f"{what} needs dense input, and settings that run on a nearwood tree")
            reusable = isinstance(X, np.ndarray) and X.flags.writeable and self.metric != "precomputed"
            with self._replacing(self._stand_ins()):
                super()._fit(np.array(X) if reusable else X, y)
        if isinstance(self._fit_X, np.ndarray):
            self._check_values(self._fit_X)

    def _tree_has_metric(self) -> bool:
        parameters = ({"p": self.p} if self.metric == "minkowski" else {}) | (self.metric_params or {})
        return parameters.get("p", 2) is not None and tree_has(self.metric, parameters, self.algorithm)

    def _new_index(self) -> Index | None:
        hardware = hardware_for(self.device, self.n_jobs)
        return index_for(self._fit_X, self.effective_metric_, self.effective_metric_params_, hardware)

    def _search_anew(self, points: np.ndarray | Sparse) -> None:
        """Replace the training rows, and leave the targets alone."""
        shared = "algorithm", "leaf_size", "metric", "p", "metric_params"
        search = _Search(**{name: getattr(self, name) for name in shared})
        search.device = self.device
        self._set_points(search.fit(points)._fit_X)
        for name in *_OF_THE_SEARCH, "effective_metric_", "effective_metric_params_":
            setattr(self, name, getattr(search, name))

    # ---- Checks

    def _check_values(self, points: np.ndarray) -> None:
        if points.dtype.kind in "mM" and (points.dtype != self._fit_X.dtype or np.isnat(points).any()):
            rule = f"times must have no NaT, and the type that X had in fit, {self._fit_X.dtype}"
            raise ValueError(f"X holds {points.dtype}; {rule}")
        check_angles(points, self.effective_metric_)

    # ---- Searching

    def _index_for(self, X: Table | None) -> Index | None:
        """The tree, if it can answer these queries. Every search starts here."""
        if self._index is None:
            check_is_fitted(self)
        self._check_rows(X)
        if self._index is None or issparse(X) or not (X is None or self._index.takes(X)):
            return None
        self._index.use_workers(hardware_for(self._index.device, self.n_jobs).workers)
        return self._index

    def _queries(self, X: Table | None) -> np.ndarray | None:
        if X is None:
            return None
        self._check_values(queries := self._as_queries(X))
        return queries

    # ---- Pickles

    def _fitted_state(self) -> PlainState:
        return {
            "points": self._fit_X,
            "targets": getattr(self, "_y", None),
            "search": self._fit_method if self._index is None else "nearwood",
            "lent_tree": self._tree if self._lent else None,
        }

    def _restore(self, fitted: PlainState) -> None:
        self._set_points(fitted["points"])
        self._tree, search = fitted["lent_tree"], fitted["search"]
        self._fit_method, self._lent = "brute" if search == "nearwood" else search, self._tree is not None
        if fitted["targets"] is not None:
            self._y = fitted["targets"]
        if search == "nearwood":
            self._index = self._new_index()
        elif search in _SCIKIT_LEARN_TREES and not self._lent:
            metric, parameters = self.effective_metric_, self.effective_metric_params_
            self._tree = _SCIKIT_LEARN_TREES[search](self._fit_X, self.leaf_size, metric, **parameters)


class _Search(DropIn, neighbors.NearestNeighbors):
    """Indexes rows without their targets."""
