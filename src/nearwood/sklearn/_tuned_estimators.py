"""The self-tuning classifier and regressor."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_X_y
from sklearn.utils.multiclass import check_classification_targets

from .._learn.targets import Label
from .._learn.time_targets import origin_for, time_since
from ._estimator import numbered
from ._self_tuning import Frame, SelfTuning


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifierCV(SelfTuning, ClassifierMixin, BaseEstimator):
    """A nearest-neighbour classifier that learns its distance, and chooses its settings by cross-validation.

    By default it blends the votes of neighbours in a few learned spaces with those of plain tuned KNN and
    a prior. Setting any of the first four parameters gives textbook KNN.

    Every row tied with the k-th nearest votes, and a tied vote goes to the class with the nearest member.
    So predictions depend neither on the order of the rows nor on the names of the classes.

    `X` is an array, or a pandas, Polars or Arrow table, and may hold text, categories, booleans, dates and
    gaps. A table's columns are matched by name.

    Each of the first four parameters is one value, or a list to choose from. When none is a list or "auto",
    nor is `column_weights`, `fit` tunes none of them. `set_params(**best_params_)` fixes them all.

    Parameters
    ----------
    n_neighbors : "auto", "sqrt", int or list of int, default="auto"
        "auto" tries 1 to 31, only odd numbers for two classes, and with `learn_space` up to 201.
        "sqrt" takes the largest odd number up to the square root of the smallest class's size, at most 9.
    scaling : "zscore", "minmax", "none" or a list, default=all three
    metric : "euclidean", "manhattan", "cosine", "chebyshev" or a list, default=the first three
    weights : "uniform", "distance", a callable or a list, default=the first two
        A callable maps an array of distances to their weights, element by element.
    column_weights : "auto", None or (n_features,) numbers, default="auto"
        Multiplies the scaled columns. "auto" learns weights, and keeps them if their gain is beyond noise.
    unscaled : column numbers, column names or a boolean mask, optional
        Columns that `scaling` leaves alone, such as one-hot codes.
    keep : column numbers, column names or a boolean mask, optional
        Columns to use though they look like ids or are constant.
    missing_values : a value or a list, optional
        Values that stand for none, such as -999, in `X` and in `y`. A row with such a target takes no part.
    learn_space : "auto" or bool, default="auto"
        Whether to blend in learned spaces and a prior. "auto" does if the first four parameters are at their
        defaults and `column_weights` is not given as numbers.
    class_weight : dict or "balanced", optional
        Multiplies each class's votes, and its rows' part in the default score.
    cv : int, splitter or iterable of splits, optional
        As for `GridSearchCV`. The default is leave-one-out, or with `groups` five folds of whole groups.
    scoring : str or callable, optional
        As for `GridSearchCV`, one score. By default accuracy is reported, and Brier's score chooses,
        except in textbook KNN.
    max_scored_rows : "auto", int or None, default="auto"
        Score a random sample of about this many test rows; all rows still vote. "auto" is 10,000, or 2,000
        with `learn_space`, falling to 1,000 for tables that are both long and wide. None scores every row.
    random_state : int, RandomState or None, default=0
        Seeds that sample, and the learned spaces.
    n_jobs : int, optional
        The number of threads. By default all cores.
    device : "cpu" or "cuda", default="cpu"

    Attributes
    ----------
    best_params_ : the chosen `n_neighbors`, `scaling`, `metric`, `weights` and `column_weights` of plain KNN,
        and `learn_space` if it is on.
    best_score_, best_index_, cv_results_ : as in `GridSearchCV`, for plain KNN, if it was tuned.
    n_scored_rows_ : the number of test rows behind each score, over all splits.
    n_neighbors_, column_weights_ : the chosen k, and each feature's weight as an array.
    prepared_names_ : the features that the columns became. A column of numbers is one feature.
    classes_ : the labels, ascending.
    """

    class_weight: Mapping[object, float] | str | None = None

    def _read_targets(self, y: ArrayLike, row_count: int) -> tuple[np.ndarray, Label]:
        _, names = check_X_y(np.zeros((row_count, 1)), y, estimator=self)
        if (found := numbered(names)) is None:
            check_classification_targets(names)
        classes, places = found or np.unique(names, return_inverse=True)
        return places, Label(classes, self._target_columns)

    def predict_proba(self, X: Frame | None) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`. The largest is that of `predict`."""
        return self._fitted.probabilities(self._read(X))

    @property
    def class_prior_(self) -> np.ndarray:
        """How the prior votes: each class's share of the training weight, in the order of `classes_`."""
        return self._fitted.class_prior


class KNeighborsRegressorCV(SelfTuning, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A nearest-neighbour regressor that learns its distance, and chooses its settings by cross-validation.

    It predicts the weighted mean target of the rows that `voters` lists. `y` may have
    several columns, and may hold dates or durations. The parameters and attributes are those of
    `KNeighborsClassifierCV`, without classes: the default score is R², and `n_neighbors="sqrt"` goes by
    the number of rows.
    """

    def _read_targets(self, y: ArrayLike, row_count: int) -> tuple[np.ndarray, Label]:
        numbers = time_since(origin := origin_for(y), y)
        _, values = check_X_y(np.zeros((row_count, 1)), numbers, multi_output=True, estimator=self)
        values = check_array(values, dtype=np.float64, order="C", ensure_2d=False, input_name="y")
        return values, Label(None, self._target_columns, origin)

    def predict_interval(self, X: Frame | None, coverage: float = 0.9) -> np.ndarray:
        """For each row, bounds that hold its target with probability `coverage`, as (rows, 2): lower, upper.

        With several outputs the shape is (rows, outputs, 2). The coverage holds on average, over rows like
        those that were held out in `fit`. Intervals follow the voters' targets, so they may be lopsided.
        """
        return self._fitted.intervals(self._read(X), coverage)

    def predict_quantiles(self, X: Frame | None, q: ArrayLike) -> np.ndarray:
        """For each row, the values that its target stays under with the probabilities `q`, as (rows, len(q)).

        With several outputs the shape is (rows, outputs, len(q)). A higher `q` never gives a lower value.
        """
        return self._fitted.quantiles(self._read(X), q)
