"""The drop-in that fills gaps from the nearest rows."""

import math
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import impute
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.archive import PlainState
from .._core.results import Neighbors
from .._indexes.hardware import Hardware
from .._jobs.donors import Donors
from .._learn.votes.rules import neighbour_weights, weighted_mean
from ._estimator import Estimator

_DONORS_AT_ONCE = 1 << 22


class KNNImputer(Estimator, impute.KNNImputer):
    """`sklearn.impute.KNNImputer` on nearwood's search. Of rows at equal distance, the earlier is nearer."""

    _REBUILT = ("_donors",)
    _FITTED = "n_features_in_"
    _fit_X: np.ndarray
    _donors: Donors | None = None  #: None where scikit-learn searches

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Keep the rows of `X` as donors. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_fit(X)
            super().fit(X)
            if not self.copy:  # the caller's array, whose gaps `transform` may fill
                self._fit_X = self._fit_X.copy()
            self._find_donors()
        return self

    def _find_donors(self) -> None:
        searched = self._valid_mask.any() and self._is_nan_euclidean()
        self._donors = self._new_donors() if searched else None

    def _new_donors(self) -> Donors:
        return Donors(self._with_nan(self._fit_X, self._mask_fit_X), self._k)

    @property
    def _k(self) -> int:
        return min(self.n_neighbors, len(self._fit_X))

    def _is_nan_euclidean(self) -> bool:
        return self.metric == "nan_euclidean" and isinstance(self.missing_values, Real)

    def _with_nan(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The columns that had a value in `fit`."""
        return np.where(gaps, np.nan, rows).compress(self._valid_mask, axis=1)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Fill each gap with the mean of that column over the nearest training rows that have it."""
        check_is_fitted(self)
        self._check_rows(X)
        if self._donors is None or not self._is_nan_euclidean():
            return super().transform(X)
        by_nan = math.isnan(self.missing_values)
        rows = validate_data(
            self, X, reset=False, dtype=(np.float64, np.float32, np.float16), copy=self.copy,
            force_writeable=True, ensure_all_finite="allow-nan" if by_nan else True,
        )  # fmt: skip
        gaps = np.isnan(rows) if by_nan else rows == self.missing_values
        indicators = self._transform_indicator(gaps)
        self._fill(rows, gaps, self._donors if self._donors.k == self._k else self._new_donors())
        if not self.keep_empty_features:
            return self._concatenate_indicator(rows.compress(self._valid_mask, axis=1), indicators)
        rows[:, ~self._valid_mask] = 0
        return self._concatenate_indicator(rows, indicators)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """A name for each column that `transform` gives."""
        if not self.keep_empty_features:
            return super().get_feature_names_out(input_features)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.append(names, self.indicator_.get_feature_names_out(names)) if self.add_indicator else names

    def _fill(self, rows: np.ndarray, gaps: np.ndarray, donors: Donors) -> None:
        columns, k = np.flatnonzero(self._valid_mask), donors.k
        counts = np.count_nonzero(gaps & self._valid_mask, axis=1)
        receivers = np.flatnonzero(counts)
        batches = counts[receivers].cumsum() * k // _DONORS_AT_ONCE
        for batch in np.split(receivers, np.flatnonzero(np.diff(batches)) + 1) if len(receivers) else []:
            points = self._with_nan(rows[batch], gaps[batch])
            receiver, column = np.nonzero(np.isnan(points))
            near = donors.nearest(points, Hardware().threads)
            rows[batch[receiver], columns[column]] = self._means(donors.points, column, near)

    def _means(self, table: np.ndarray, columns: np.ndarray, near: Neighbors) -> np.ndarray:
        """For each gap in one of these columns. One with no donor of any weight gets its column's mean."""
        found, weights = near.found, np.zeros(near.ids.shape)
        reached = slice(None) if found[:, 0].all() else found[:, 0]
        # scikit-learn's distance is scaled up to all the columns, and is NaN where there is none.
        distances = np.where(found, near.distances * np.sqrt(self.n_features_in_), np.nan)
        given = neighbour_weights(distances[reached], self.weights)
        weights[reached] = 1 if given is None else given
        weights[~found | np.isnan(weights)] = 0
        values = np.where(found, table[near.ids * found, columns[:, None]], 0)
        if (lacking := ~weights.any(axis=1)).any():
            values[lacking, 0], weights[lacking, 0] = np.nanmean(table, axis=0)[columns[lacking]], 1
        return weighted_mean(values, weights)

    def _restore(self, fitted: PlainState) -> None:
        self._find_donors()
