"""Drop-ins that predict from the training rows within a radius."""

import warnings
from typing import Self

import numpy as np
from sklearn import neighbors

from .._core.results import Hits
from .._core.validate import refuse_masks_and_units
from .._indexes.rows import queries_of
from .._learn.time_targets import time_after
from .._learn.votes.rules import Weights
from ._drop_in import Table
from ._growing import GrowingClassifier, GrowingRegressor
from ._parameters import with_device
from ._searching import InRadius


def _hit_weights(hits: Hits, queries: np.ndarray, weights: Weights) -> np.ndarray:
    """Hits that coincide with their query share its whole vote."""
    if weights != "distance":
        return np.ones(len(queries))
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / hits.distances
    coincident = np.isinf(inverse)
    return np.where(coincident[hits.offsets[queries]], coincident, inverse)


@with_device
class RadiusNeighborsClassifier(InRadius, GrowingClassifier, neighbors.RadiusNeighborsClassifier):
    """`sklearn.neighbors.RadiusNeighborsClassifier` on a nearwood tree, with `partial_fit` and `device`."""

    def _relabelled(self) -> Self:
        if isinstance(self.outlier_label, str) and self.outlier_label == "most_frequent":
            self.outlier_label_ = [names[np.bincount(numbers).argmax()] for names, numbers in self._outputs()]
        return self

    def predict_proba(self, X: Table | None) -> np.ndarray | list[np.ndarray]:
        """Each class's share of the vote, in the order of `classes_`. Several outputs give a list."""
        index = self._index_for(X)
        if index is None or callable(self.weights):
            return super().predict_proba(X)
        hits = self._hits(index, X)
        queries, outliers = queries_of(hits), np.flatnonzero(np.diff(hits.offsets) == 0)
        if len(outliers) and self.outlier_label_ is None:
            cure = "use a larger radius, or set outlier_label"
            raise ValueError(f"No neighbors found for test samples {outliers!r}; {cure}")
        weights = _hit_weights(hits, queries, self.weights)
        totals = np.bincount(queries, weights, len(hits))[:, None]
        totals[outliers] = 1
        shares = []
        for output, (classes, numbers) in enumerate(self._outputs()):
            votes = np.bincount(queries * len(classes) + numbers[hits.ids], weights, len(hits) * len(classes))
            shares.append(votes.reshape(len(hits), -1) / totals)
            if len(outliers):
                label = self.outlier_label_[output]
                shares[-1][outliers] = known = classes == label
                if not known.any():
                    warnings.warn(f"Outlier label {label} is not in training classes.", stacklevel=2)
        return shares if self.outputs_2d_ else shares[0]


@with_device
class RadiusNeighborsRegressor(InRadius, GrowingRegressor, neighbors.RadiusNeighborsRegressor):
    """`sklearn.neighbors.RadiusNeighborsRegressor` on a nearwood tree, with `partial_fit` and `device`."""

    def predict(self, X: Table | None) -> np.ndarray:
        """The mean target of each row's neighbours, or NaN with a warning where it has none."""
        hits, queries, weights = self._weighed_hits(X)
        totals = np.bincount(queries, weights, len(hits))
        if not totals.all():
            # The wording is scikit-learn's, so that existing warning filters still match.
            message = "One or more samples have no neighbors within specified radius; predicting NaN."
            warnings.warn(message, stacklevel=2)
            totals = np.where(totals != 0, totals, np.nan)
        outputs = self._y.reshape(len(self._y), -1).T
        sums = [np.bincount(queries, weights * y[hits.ids].astype(float), len(hits)) for y in outputs]
        means = (np.column_stack(sums) / totals[:, None]).reshape(-1, *self._y.shape[1:])
        keeps_type = self._y.dtype.kind == "f" and self.weights in ("uniform", None)
        return time_after(self._origin, means.astype(self._y.dtype) if keeps_type else means)

    def _weighed_hits(self, X: Table | None) -> tuple[Hits, np.ndarray, np.ndarray]:
        """The hits, with the query and the weight of each, whoever searches."""
        index = self._index_for(X)
        if index is not None and not callable(self.weights):
            hits = self._hits(index, X)
        else:
            distances, rows = self.radius_neighbors(X, sort_results=True)
            offsets = np.cumsum([0, *map(len, rows)])
            hits = Hits(np.concatenate(distances), np.concatenate(rows), offsets)
        queries = queries_of(hits)
        if not callable(self.weights):
            return hits, queries, _hit_weights(hits, queries, self.weights)
        refuse_masks_and_units(given := list(self.weights(distances)), "the result of weights")
        return hits, queries, np.concatenate(given, dtype=np.float64, casting="unsafe")
