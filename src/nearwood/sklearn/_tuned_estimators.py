"""The self-tuning classifier and regressor."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_X_y
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from nearwood._search.unique_rows import fingerprints

from .._learn.target_encoding import Targets
from .._votes.rules import Weights
from ._labels import numbered
from ._options import as_weights
from ._scaling import SCALINGS, unit_for
from ._scoring import Labels, Scoring, Units
from ._self_tuning import SelfTuning, Splits, Splitter
from ._tables import Table
from ._times import origin_for, time_after, time_since
from ._tuning import Progress
from ._vote_index import Rows

_METRICS = "euclidean", "manhattan", "cosine"
_WEIGHTINGS = "uniform", "distance"


class KNeighborsClassifierCV(SelfTuning, ClassifierMixin, BaseEstimator):
    """A k-nearest-neighbour classifier that chooses its settings by cross-validation.

    Every row tied with the k-th nearest votes, and a tied vote goes to the class with the nearest member.
    So predictions depend neither on the order of the rows nor on the names of the classes.

    `X` is an array, or a pandas, Polars or Arrow table, and may hold text, categories, booleans, dates and
    gaps. A table's columns are matched by name.

    Each of the first four parameters is one value, or a list to choose from. When none is a list or "auto",
    nor is `column_weights`, `fit` scores nothing. `set_params(**best_params_)` fixes them all.

    Parameters
    ----------
    n_neighbors : "auto", "sqrt", int or list of int, default="auto"
        "auto" tries 1 to 31, only odd numbers for two classes. "sqrt" takes the largest odd number up to
        the square root of the smallest class's size, at most 9.
    scaling : "zscore", "minmax", "none" or a list, default=all three
    metric : "euclidean", "manhattan", "cosine", "chebyshev" or a list, default=the first three
    weights : "uniform", "distance", a callable or a list, default=the first two
        A callable maps an array of distances to their weights, element by element.
    column_weights : "auto", None or (n_features,) numbers, default="auto"
        Multiplies the scaled columns. "auto" learns weights, and keeps them if their gain is beyond noise.
    unscaled : column numbers, column names or a boolean mask, optional
        Columns that `scaling` leaves alone, such as one-hot codes.
    class_weight : dict or "balanced", optional
        Multiplies each class's votes, and its rows' part in the default score.
    cv : int, splitter or iterable of splits, optional
        As for `GridSearchCV`. The default is leave-one-out, or with `groups` five folds of whole groups.
    scoring : str or callable, optional
        As for `GridSearchCV`, one score. The default is accuracy.
    max_scored_rows : "auto", int or None, default="auto"
        Score a random sample of about this many test rows; all rows still vote. "auto" is 10,000, falling
        to 1,000 for tables that are both long and wide. None scores every row.
    random_state : int, RandomState or None, default=0
        Seeds that sample.
    n_jobs : int, optional
        The number of threads. By default all cores.
    device : "cpu" or "cuda", default="cpu"

    Attributes
    ----------
    best_params_ : the chosen `n_neighbors`, `scaling`, `metric`, `weights` and `column_weights`.
    best_score_, best_index_, cv_results_ : as in `GridSearchCV`, if anything was scored.
    n_scored_rows_ : the number of test rows behind each score, over all splits.
    n_neighbors_, column_weights_ : the chosen k, and each feature's weight as an array.
    prepared_names_ : the features that the columns became. A column of numbers is one feature.
    classes_ : the labels, ascending.
    """

    _coding: Labels

    def __init__(
        self,
        n_neighbors: int | str | Sequence[int] = "auto",
        *,
        scaling: str | Sequence[str] = SCALINGS,
        metric: str | Sequence[str] = _METRICS,
        weights: Weights | Sequence[Weights] = _WEIGHTINGS,
        column_weights: str | ArrayLike | None = "auto",
        unscaled: ArrayLike | None = None,
        class_weight: Mapping[object, float] | str | None = None,
        cv: int | Splitter | Splits | None = None,
        scoring: Scoring = None,
        max_scored_rows: int | str | None = "auto",
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors, self.scaling, self.metric, self.weights = n_neighbors, scaling, metric, weights
        self.column_weights, self.unscaled, self.class_weight = column_weights, unscaled, class_weight
        self.cv, self.scoring, self.max_scored_rows = cv, scoring, max_scored_rows
        self.random_state, self.n_jobs, self.device = random_state, n_jobs, device

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Choose the settings, and index the rows of `X`.

        `sample_weight` multiplies each row's vote and its part in the score. Rows with the same entry in
        `groups` stay together, unless `cv` is a splitter that ignores them. With `times`, a number or
        date for each row, later rows are scored from earlier ones. A fit that fails changes nothing.
        `progress` is called with the share of the tuning that is done, from 0 to 1.
        """
        with self._all_or_nothing():
            columns = self._training_columns(X, y)
            _, names = check_X_y(np.zeros((len(columns), 1)), y, estimator=self)
            given = None if sample_weight is None else as_weights(sample_weight, len(names), "sample_weight")
            if (found := numbered(names)) is None:
                check_classification_targets(names)
            classes, places = found or np.unique(names, return_inverse=True)
            weights, ties = (
                self._vote_weights(names, classes, places, given),
                self._ties(groups, times, len(names)),
            )
            table = self._prepare(columns, _by_appearance(places), weights, ties)
            labels = Labels(classes, _by_precedence(table.points, places, weights))
            rows = Rows(table.points, labels.places.argsort()[places], weights / weights.max(), len(classes))
            self._tune(table, rows, labels, names, given, groups, ties, progress)
            self.classes_ = classes
        return self

    def _vote_weights(
        self, names: np.ndarray, classes: np.ndarray, places: np.ndarray, given: np.ndarray | None
    ) -> np.ndarray:
        weights = np.ones(len(names)) if given is None else given
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            weights = weights / np.where(weights > 0, np.bincount(places, weights)[places], 1)
        elif self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=names)
            weights = as_weights(weights * by_class[places], len(names), "class_weight")
        return weights

    def predict(self, X: Table | None) -> np.ndarray:
        """The winning class for each row. With None, for each training row with itself left out."""
        winners = self._vote(X).predictions
        return self._coding.named(winners)

    def predict_proba(self, X: Table | None) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`. The largest is that of `predict`."""
        votes = self._vote(X, with_shares=True)
        return self._coding.probabilities(votes.shares, votes.predictions)


def _by_appearance(places: np.ndarray) -> Targets:
    """Classes numbered as they first appear, so that their names play no part in the features."""
    firsts = np.full(places.max() + 1, len(places))
    np.minimum.at(firsts, places, np.arange(len(places)))
    return Targets(firsts.argsort().argsort()[places], len(firsts))


def _by_precedence(points: np.ndarray, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The classes, heaviest first. Equal ones are ordered by their rows, so that names play no part."""
    totals = np.bincount(places, weights / weights.max()).astype(np.float32)
    contents, first_rows = np.zeros(len(totals), np.uint64), np.full(len(totals), len(places))
    np.add.at(contents, places, fingerprints(points))
    np.minimum.at(first_rows, places, np.arange(len(places)))
    return np.lexsort((first_rows, contents, -totals))


class KNeighborsRegressorCV(SelfTuning, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A k-nearest-neighbour regressor that chooses its settings by cross-validation.

    It predicts the weighted mean target of the k nearest rows and of any tied with the k-th. `y` may have
    several columns, and may hold dates or durations. The parameters and attributes are those of
    `KNeighborsClassifierCV`, without classes: the default score is R², and `n_neighbors="sqrt"` goes by
    the number of rows.
    """

    _coding: Units

    def __init__(
        self,
        n_neighbors: int | str | Sequence[int] = "auto",
        *,
        scaling: str | Sequence[str] = SCALINGS,
        metric: str | Sequence[str] = _METRICS,
        weights: Weights | Sequence[Weights] = _WEIGHTINGS,
        column_weights: str | ArrayLike | None = "auto",
        unscaled: ArrayLike | None = None,
        cv: int | Splitter | Splits | None = None,
        scoring: Scoring = None,
        max_scored_rows: int | str | None = "auto",
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors, self.scaling, self.metric, self.weights = n_neighbors, scaling, metric, weights
        self.column_weights, self.unscaled = column_weights, unscaled
        self.cv, self.scoring, self.max_scored_rows = cv, scoring, max_scored_rows
        self.random_state, self.n_jobs, self.device = random_state, n_jobs, device

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Choose the settings, and index the rows of `X`. See `KNeighborsClassifierCV.fit`."""
        with self._all_or_nothing():
            columns = self._training_columns(X, y)
            self._origin = origin_for(y)
            numbers = time_since(self._origin, y)
            _, values = check_X_y(np.zeros((len(columns), 1)), numbers, multi_output=True, estimator=self)
            values = check_array(values, dtype=np.float64, order="C", ensure_2d=False, input_name="y")
            given = None if sample_weight is None else as_weights(sample_weight, len(values), "sample_weight")
            weights = np.ones(len(values)) if given is None else given / given.max()
            outputs = values.reshape(len(values), -1)
            units = Units(unit_for(np.ptp(outputs, axis=0)), values.shape[1:])
            targets, ties = outputs / units.divisors, self._ties(groups, times, len(values))
            table = self._prepare(columns, Targets(targets, 0), weights, ties)
            self._tune(
                table, Rows(table.points, targets, weights, 0), units, values, given, groups, ties, progress
            )
        return self

    def predict(self, X: Table | None) -> np.ndarray:
        """The mean target of each row's neighbours. With None, for each training row with itself left out."""
        means = self._vote(X).predictions
        return time_after(self._origin, self._coding.restored(means))
