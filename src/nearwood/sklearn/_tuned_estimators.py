"""The self-tuning classifier and regressor."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_X_y
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from nearwood._search.unique_rows import fingerprints

from .._learn.scaling import SCALINGS, unit_for
from .._learn.splits import TooFew
from .._learn.target_encoding import Targets
from .._learn.time_targets import origin_for, time_after, time_since
from .._learn.votes.counting import TIE
from .._learn.votes.rules import Weights
from ._folds import RESULTS_AT_ONCE
from ._intervals import Residuals, as_coverage, blend_spreads, residuals_of
from ._labels import numbered
from ._options import as_weights
from ._scoring import Labels, Scoring, Units
from ._self_tuning import METRICS, WEIGHTINGS, SelfTuning, Splits, Splitter
from ._tables import Table
from ._tuning import Progress
from ._vote_index import Rows

_LEFT_OUT_ROWS = 3000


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

    _coding: Labels

    def __init__(
        self,
        n_neighbors: int | str | Sequence[int] = "auto",
        *,
        scaling: str | Sequence[str] = SCALINGS,
        metric: str | Sequence[str] = METRICS,
        weights: Weights | Sequence[Weights] = WEIGHTINGS,
        column_weights: str | ArrayLike | None = "auto",
        unscaled: ArrayLike | None = None,
        learn_space: bool | str = "auto",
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
        self.learn_space = learn_space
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
        `progress` is called with the share of the work that is done, from 0 to 1.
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
        queries, own_rows = self._asked(X)
        if self._is_textbook:
            winners = self._plain_vote(queries, own_rows).predictions
        else:  # in pieces, since there may be thousands of classes
            winners, step = np.empty(len(queries), np.int64), 1 + RESULTS_AT_ONCE // len(self.classes_)
            for start in range(0, len(queries), step):
                piece = slice(start, start + step)
                own = None if own_rows is None else own_rows[piece]
                winners[piece] = self._shares_and_winners(queries[piece], own)[1]
        return self._coding.named(winners)

    def predict_proba(self, X: Table | None) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`. The largest is that of `predict`."""
        shares, winners = self._shares_and_winners(*self._asked(X))
        return self._coding.probabilities(shares, winners)

    def _shares_and_winners(
        self, queries: np.ndarray, own_rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._blend.members:
            shares = self._blend.means(queries, own_rows)
            return shares, shares.argmax(axis=1)
        winners, _, shares = self._plain_vote(queries, own_rows, with_shares=True)
        if mix := self._blend.mix.prior:
            shares = (1 - mix) * shares + mix * self._blend.prior
            overruled = shares.max(axis=1) > shares[np.arange(len(shares)), winners] * (1 + TIE)
            winners = np.where(overruled, shares.argmax(axis=1), winners)
        return shares, winners

    @property
    def class_prior_(self) -> np.ndarray:
        """How the prior votes: each class's share of the training weight, in the order of `classes_`."""
        check_is_fitted(self, "best_params_")
        return self._blend.prior[self._coding.places.argsort()]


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
    """A nearest-neighbour regressor that learns its distance, and chooses its settings by cross-validation.

    It predicts the weighted mean target of the rows that `voters` lists. `y` may have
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
        metric: str | Sequence[str] = METRICS,
        weights: Weights | Sequence[Weights] = WEIGHTINGS,
        column_weights: str | ArrayLike | None = "auto",
        unscaled: ArrayLike | None = None,
        learn_space: bool | str = "auto",
        cv: int | Splitter | Splits | None = None,
        scoring: Scoring = None,
        max_scored_rows: int | str | None = "auto",
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors, self.scaling, self.metric, self.weights = n_neighbors, scaling, metric, weights
        self.column_weights, self.unscaled = column_weights, unscaled
        self.learn_space = learn_space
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
        asked = self._asked(X)
        means = self._plain_vote(*asked).predictions if self._is_textbook else self._blend.means(*asked)
        return self._in_units(means)

    def predict_interval(self, X: Table | None, coverage: float = 0.9) -> np.ndarray:
        """For each row, bounds that hold its target with probability `coverage`, as (rows, 2): lower, upper.

        With several outputs the shape is (rows, outputs, 2). The coverage holds on average, over rows like
        those that were held out in `fit`. Intervals are wider where the neighbours' targets disagree.
        """
        asked, coverage = self._asked(X), as_coverage(coverage)
        residuals = self._residuals or self._left_out_residuals()
        widths = residuals.half_widths(blend_spreads(self._blend, *asked), coverage)
        means = self._blend.means(*asked)
        return np.stack([self._in_units(means - widths), self._in_units(means + widths)], axis=-1)

    def _in_units(self, means: np.ndarray) -> np.ndarray:
        return time_after(self._origin, self._coding.restored(means))

    def _left_out_residuals(self) -> Residuals:
        """Textbook KNN on independent rows needs nothing from `fit`: any row can be left out."""
        if "ratios" not in self._cache:
            if self.n_neighbors_ >= len(self._kept):
                raise TooFew("intervals need more training rows than n_neighbors; add rows, or lower it")
            own = np.random.default_rng(0).permutation(len(self._kept))[:_LEFT_OUT_ROWS]
            points, truth, weights, _ = self._rows.take(own)
            means, around = self._blend.means(points, own), blend_spreads(self._blend, points, own)
            self._cache |= residuals_of(truth, means, around, weights)._asdict()
        return Residuals(*(self._cache[name] for name in Residuals._fields))
