"""The drop-ins' targets, and `partial_fit`, which adds training rows in time that follows their number."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from .._core.validate import refuse_masks_and_units
from .._learn.time_targets import origin_for, time_after, time_since
from ._drop_in import DropIn, Sparse, Table
from ._estimator import Predictor


def _has_rows(estimator: DropIn) -> bool:
    return estimator.metric != "precomputed"


class _Growing(DropIn):
    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        try:
            with super()._all_or_nothing():
                yield
        except BaseException:
            if self._index is not None and len(self._index) != self.n_samples_fit_:
                self._index = self._new_index()  # the tree is all that changes in place
            raise

    def _checked(self, X: Table, *y: ArrayLike, **checks: bool | str) -> np.ndarray:
        self._check_rows(X)
        checks["ensure_all_finite"] = "allow-nan" if self.metric == "nan_euclidean" else True
        return validate_data(self, X, *y, reset=False, accept_sparse="csr", **checks)

    def _checked_with_targets(self, X: Table, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        points, targets = self._checked(X, y, multi_output=True)
        if targets[0].size != self._y[0].size:
            raise ValueError(f"y has {targets[0].size} columns, but had {self._y[0].size} before")
        return points, targets.reshape(-1, *self._y.shape[1:])

    def _longer(self, name: str, rows: np.ndarray) -> np.ndarray:
        """An array attribute and these rows, as the start of a buffer that grows by half when it is full.

        Only the part past the old rows is written, so copies of the model may go on sharing those.
        """
        rooms: dict[str, np.ndarray] = self.__dict__.setdefault("_room", {})
        old, room = getattr(self, name), rooms.get(name)
        total, dtype = len(old) + len(rows), np.result_type(old, rows)
        if room is None or old.base is not room or len(room) < total or room.dtype != dtype:
            room = rooms[name] = np.empty((total + total // 2, *old.shape[1:]), dtype)
            room[: len(old)] = old
        room[len(old) : total] = rows
        return room[:total]

    def _start_fit(self, X: object) -> None:
        super()._start_fit(X)
        self.__dict__.pop("_room", None)

    def _add_points(self, points: np.ndarray | Sparse) -> None:
        if sparse.issparse(self._fit_X):
            self._search_anew(sparse.vstack([self._fit_X, sparse.csr_array(points)]))
            return
        self._check_values(points := points if isinstance(points, np.ndarray) else points.toarray())
        if self._index is not None and self._index.device == "cpu" and self._index.takes(points):
            self._set_points(self._longer("_fit_X", points))
            self._index.insert(points)
        else:  # the GPU's tree and scikit-learn's are static
            self._search_anew(np.vstack([self._fit_X, points]))


class GrowingSearch(_Growing):
    @available_if(_has_rows)
    def partial_fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Add the rows of `X`, numbered on from those already fitted."""
        if not self._is_fitted():
            return self.fit(X)
        with self._all_or_nothing():
            self._add_points(self._checked(X))
        return self


class GrowingRegressor(Predictor, _Growing):
    def fit(self, X: Table, y: ArrayLike) -> Self:  # type: ignore[override]
        """Index the rows of `X`. `y` may be dates or durations. A fit that fails changes nothing."""
        with self._all_or_nothing():
            self._start_targets(y)
            self._origin = origin_for(y)
            return super().fit(X, time_since(self._origin, y))

    @available_if(_has_rows)
    def partial_fit(self, X: Table, y: ArrayLike) -> Self:
        """Add training rows. The model then predicts as if it had been fitted on all of them at once."""
        if not self._is_fitted():
            return self.fit(X, y)
        with self._all_or_nothing():
            self._check_targets(y)
            origin = self._origin
            if origin is not None and (finer := origin_for(y, origin)) is not origin:
                self._y = np.asarray(time_since(finer, time_after(origin, self._y)))
                self._origin = finer
            points, targets = self._checked_with_targets(X, time_since(self._origin, y))
            self._y = self._longer("_y", targets if targets.dtype.kind in "fiub" else targets.astype(float))
            self._add_points(points)
        return self


class GrowingClassifier(Predictor, _Growing):
    classes_: Any  #: an array, or for several outputs a list of them

    def _outputs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each output, its classes and the class number of each training row."""
        if self.outputs_2d_:
            return list(zip(self.classes_, self._y.T, strict=True))
        return [(self.classes_, self._y)]

    def _relabelled(self) -> Self:
        """Renews whatever follows from the training labels."""
        return self

    def fit(self, X: Table, y: ArrayLike) -> Self:  # type: ignore[override]
        """Index the rows of `X`, as scikit-learn does. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_targets(y)
            return super().fit(X, y)._relabelled()

    @available_if(_has_rows)
    def partial_fit(
        self, X: Table, y: ArrayLike, classes: ArrayLike | Sequence[ArrayLike] | None = None
    ) -> Self:
        """Add training rows. The model then predicts as if it had been fitted on all of them at once.

        New labels may come at any time. `classes` names labels to list in `classes_` before they are seen:
        one array, or one for each output.
        """
        refuse_masks_and_units(classes, "classes")
        with self._all_or_nothing():
            if self._is_fitted():
                self._add_rows(X, y)
            else:
                self.fit(X, y)
            if classes is not None:
                self._add_classes(classes if self.outputs_2d_ else [classes])  # type: ignore[arg-type, list-item]
            return self._relabelled()

    def _add_rows(self, X: Table, y: ArrayLike) -> None:
        self._check_targets(y)
        points, labels = self._checked_with_targets(X, y)
        check_classification_targets(labels)
        columns = list(labels.reshape(len(labels), -1).T)
        numbers = map(np.searchsorted, self._add_classes(columns), columns)
        self._y = self._longer("_y", np.column_stack(list(numbers)).reshape(labels.shape))
        self._add_points(points)

    def _add_classes(self, labels: Sequence[ArrayLike]) -> list[np.ndarray]:
        """Takes labels for each output, and gives all its classes."""
        old = self._outputs()
        grown = [with_labels(known, np.asarray(more)) for (known, _), more in zip(old, labels, strict=True)]
        if any(len(new) > len(known) for new, (known, _) in zip(grown, old, strict=True)):
            columns = [new.searchsorted(known)[codes] for new, (known, codes) in zip(grown, old, strict=True)]
            self._y = np.column_stack(columns).reshape(self._y.shape)
            self.classes_ = grown if self.outputs_2d_ else grown[0]
        return grown


def with_labels(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if np.isin(labels, classes).all():
        return classes
    unique_labels(classes, labels)  # refuses a mix of strings and numbers
    return np.union1d(classes, labels)
