"""`partial_fit`: adds training rows to a fitted drop-in, in time that follows the rows added."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from ._labels import numbered
from ._searching import OnTree


def _has_rows(estimator: Any) -> bool:
    return estimator.metric != "precomputed"


class _Search(OnTree, NearestNeighbors):
    """Indexes rows without their targets."""


class Growing(OnTree):
    def _is_fitted(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def _fit(self, X: Any, y: Any = None) -> Any:
        self._room: dict[str, np.ndarray] = {}
        return super()._fit(X, y)

    def _checked(self, X: ArrayLike, *y: ArrayLike | None, **checks: Any) -> Any:
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        return validate_data(
            self, X, *y, reset=False, accept_sparse="csr", ensure_all_finite=finite, **checks
        )

    def _checked_with_targets(self, X: ArrayLike, y: ArrayLike) -> tuple[Any, np.ndarray]:
        points, targets = self._checked(X, y, multi_output=True)
        if targets[0].size != self._y[0].size:
            raise ValueError(f"y has {targets[0].size} columns, but had {self._y[0].size} before")
        return points, targets.reshape(-1, *self._y.shape[1:])

    def _append(self, name: str, rows: np.ndarray) -> None:
        """Lengthen an array attribute, as the start of a buffer that grows by half when it is full."""
        old, room = getattr(self, name), self._room.get(name)
        total, dtype = len(old) + len(rows), np.result_type(old, rows)
        if room is None or old.base is not room or len(room) < total or room.dtype != dtype:
            room = self._room[name] = np.empty((total + total // 2, *old.shape[1:]), dtype)
            room[: len(old)] = old
        room[len(old) : total] = rows
        setattr(self, name, room[:total])

    def _add_points(self, points: Any) -> None:
        if sparse.issparse(points) and not sparse.issparse(self._fit_X):
            points = points.toarray()
        if self._index is not None and self._index.device == "cpu":
            self._index.insert(points)
            self._append("_fit_X", points)
        else:  # the GPU's tree and scikit-learn's are static
            stack = sparse.vstack if sparse.issparse(self._fit_X) else np.vstack
            self._search_anew(stack([self._fit_X, points]))
        self.n_samples_fit_ = self._fit_X.shape[0]

    def _search_anew(self, points: Any) -> None:
        shared = "algorithm", "leaf_size", "metric", "p", "metric_params"
        search = _Search(**{name: getattr(self, name) for name in shared})
        search.device = self.device
        search.fit(points)
        for name in "_fit_X", "_tree", "_fit_method", "_index":
            setattr(self, name, getattr(search, name))


class GrowingSearch(Growing):
    @available_if(_has_rows)
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Add the rows of `X`, numbered on from those already fitted."""
        if not self._is_fitted():
            return self.fit(X)
        self._add_points(self._checked(X))
        return self


class GrowingRegressor(Growing):
    @available_if(_has_rows)
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add training rows. The model then predicts as if it had been fitted on all of them at once."""
        if not self._is_fitted():
            return self.fit(X, y)
        points, targets = self._checked_with_targets(X, y)
        targets = targets if targets.dtype.kind in "fiub" else targets.astype(np.float64)
        self._add_points(points)
        self._append("_y", targets)
        return self


class GrowingClassifier(Growing):
    classes_: Any

    def _fit(self, X: Any, y: Any = None) -> Self:
        if (found := numbered(y)) is None:
            super()._fit(X, y)
        else:  # scikit-learn checks the rows against a stand-in, which it numbers at little cost
            super()._fit(X, np.zeros(len(y), np.uint8))
            self.classes_, self._y = found
        return self

    def _outputs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each output, its classes and the class number of each training row."""
        if self.outputs_2d_:
            return list(zip(self.classes_, self._y.T, strict=True))
        return [(self.classes_, self._y)]

    def _relabelled(self) -> Self:
        """Renews whatever follows from the training labels."""
        return self

    @available_if(_has_rows)
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: Any = None) -> Self:
        """Add training rows. The model then predicts as if it had been fitted on all of them at once.

        New labels may come at any time. `classes` names labels to list in `classes_` before they are seen:
        one array, or one for each output.
        """
        if self._is_fitted():
            points, labels = self._checked_with_targets(X, y)
            check_classification_targets(labels)
            columns = list(labels.reshape(len(labels), -1).T)
        else:
            points, columns = None, [known for known, _ in self.fit(X, y)._outputs()]
        promised = columns if classes is None else classes if self.outputs_2d_ else [classes]
        grown = [
            _with_labels(_with_labels(known, column), np.asarray(more))
            for (known, _), column, more in zip(self._outputs(), columns, promised, strict=True)
        ]
        if points is not None:
            self._add_points(points)
        for (known, numbers), all_classes in zip(self._outputs(), grown, strict=True):
            if len(all_classes) > len(known):
                numbers[:] = all_classes.searchsorted(known)[numbers]
        self.classes_ = grown if self.outputs_2d_ else grown[0]
        if points is not None:
            added = np.column_stack(list(map(np.searchsorted, grown, columns)))
            self._append("_y", added.reshape(labels.shape))
        return self._relabelled()


def _with_labels(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if np.isin(labels, classes).all():
        return classes
    unique_labels(classes, labels)  # refuses a mix of strings and numbers
    return np.union1d(classes, labels)
