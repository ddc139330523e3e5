"""Scores a trial for every weighting and k, with the default score or any of scikit-learn's scorers."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ._electorate import Rows
from ._folds import Trial
from ._voting import Weights

_SHARES_AT_ONCE = 1 << 24


class Labels(NamedTuple):
    """Classes are numbered by precedence. Class number i is `classes[places[i]]`."""

    classes: np.ndarray
    places: np.ndarray

    def named(self, numbers: np.ndarray) -> np.ndarray:
        return self.classes[self.places[numbers]]

    def probabilities(self, shares: np.ndarray, winners: np.ndarray) -> np.ndarray:
        """Shares in the order of `classes`. The winner of a tie gets the least lead that a float can hold."""
        rows, rivals = np.arange(len(shares)), shares.copy()
        rivals[rows, winners] = -1
        rivals[rows, winners] = np.maximum(shares[rows, winners], np.nextafter(rivals.max(axis=1), 2))
        return rivals[:, self.places.argsort()]


class _Answered(BaseEstimator):
    """Stands in for a fitted model, for a scorer that asks about the test rows."""

    def __init__(self, predictions: np.ndarray) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions


class _AnsweredRegressor(RegressorMixin, _Answered):
    pass


class _AnsweredClassifier(ClassifierMixin, _Answered):
    def __init__(self, winners: np.ndarray, labels: Labels, shares: Callable[[], np.ndarray]) -> None:
        self.winners, self.labels, self.shares = winners, labels, shares
        self.predictions, self.classes_ = labels.named(winners), labels.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.labels.probabilities(self.shares(), self.winners)


class Judge(NamedTuple):
    rows: Rows
    labels: Labels | None
    scorer: Callable[..., float] | None
    y: np.ndarray
    sample_weight: np.ndarray | None

    def __call__(
        self, trial: Trial, ks: np.ndarray, weightings: Sequence[Weights]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score and the mean squared error, each indexed by weighting and k."""
        poll, weights = trial.poll(ks, weightings), self.rows.weights[trial.fold.test]
        errors = _mean(poll.errors, weights)
        if self.scorer is not None:
            return self._by_scorer(self.scorer, trial, poll.predictions, ks, weightings), errors
        if self.labels is not None:
            return _mean(poll.predictions == trial.truth, weights), errors
        return _r_squared(poll.predictions, trial.truth, weights), errors

    def _by_scorer(
        self,
        scorer: Any,
        trial: Trial,
        predictions: np.ndarray,
        ks: np.ndarray,
        weightings: Sequence[Weights],
    ) -> np.ndarray:
        test = trial.fold.test
        X, y = self.rows.points[test], self.y[test]
        extras = {} if self.sample_weight is None else {"sample_weight": self.sample_weight[test]}
        step = 1 + _SHARES_AT_ONCE // (len(test) * self.rows.class_count or 1)

        @lru_cache(maxsize=1)
        def block_of_shares(weighting: int, start: int) -> np.ndarray:
            return trial.poll(ks[start : start + step], [weightings[weighting]], with_shares=True).shares[0]

        def shares(weighting: int, k: int) -> np.ndarray:
            return block_of_shares(weighting, k - k % step)[k % step]

        scores = np.empty(predictions.shape[:2])
        for at in np.ndindex(scores.shape):
            model: _Answered
            if self.labels is None:
                model = _AnsweredRegressor(predictions[at].reshape(y.shape))
            else:
                model = _AnsweredClassifier(predictions[at], self.labels, partial(shares, *at))
            scores[at] = scorer(model, X, y, **extras)
        return scores


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("...q,q", values, weights) / weights.sum()


def _r_squared(predictions: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`r2_score` for every setting at once; a call for each would take longer than the search."""
    unexplained = _mean(np.square(predictions - truth).swapaxes(-1, -2), weights)
    spread = _mean(np.square(truth - np.average(truth, 0, weights)).T, weights)
    ratio = np.divide(unexplained, spread, out=(unexplained > 0) * 1.0, where=spread > 0)
    return 1 - ratio.mean(axis=-1)
