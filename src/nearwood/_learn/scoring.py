"""Tries a setting on a fold, and scores it for every weighting and k, by default or by any scorer."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from .._indexes.hardware import Hardware
from .examples import Examples
from .folds import Fold
from .options import Scoring
from .scaling import fit_scaling
from .targets import Amounts, Classes, Rows
from .votes.index import RESULTS_AT_ONCE, Tally, VoteIndex
from .votes.rules import Weights

_SCORES_OF_CONFUSION = "balanced_accuracy", "f1", "jaccard", "matthews_corrcoef", "precision", "recall"


class ScaledFold:
    """A fold's rows, scaled by what its training rows alone show."""

    def __init__(self, rows: Rows, fold: Fold, scaling: str, unscaled: np.ndarray) -> None:
        train = rows if fold.leaves_one_out else fold.take(rows, fold.train)
        scale = fit_scaling(train.points, scaling, unscaled)
        self.train, self.fold = train._replace(points=scale(train.points)), fold
        self.queries, self.truth = scale(fold.take(rows, fold.test).points), rows.targets[fold.test]
        self.importance = rows.weights[fold.test]


class Trial:
    """The votes of a scaled fold on its test rows, under one metric and one set of column weights."""

    def __init__(
        self, scaled: ScaledFold, metric: str, column_weights: np.ndarray | None, hardware: Hardware
    ) -> None:
        train, self.queries, self.truth, self.fold = scaled.train, scaled.queries, scaled.truth, scaled.fold
        if column_weights is not None:
            train = train._replace(points=train.points * column_weights)
            self.queries = self.queries * column_weights
        self.index = VoteIndex(train, metric, hardware)

    def vote(
        self, ks: np.ndarray, weightings: Sequence[Weights], part: slice, with_shares: bool = False
    ) -> Tally:
        """The votes on this part of the test rows."""
        own_rows = self.fold.test[part] if self.fold.leaves_one_out else None
        return self.index.vote(self.queries[part], own_rows, ks, weightings, self.truth[part], with_shares)

    def votes_in_pieces(self, ks: np.ndarray, weightings: Sequence[Weights]) -> Iterator[tuple[slice, Tally]]:
        """`vote`, in pieces of bounded memory."""
        step = 1 + RESULTS_AT_ONCE // (len(ks) * len(weightings) * self.truth[0].size)
        for start in range(0, len(self.queries), step):
            piece = slice(start, start + step)
            yield piece, self.vote(ks, weightings, piece)


class _Answered(BaseEstimator):
    """Stands in for a fitted model, for a scorer that asks about the test rows."""

    rows: np.ndarray

    def __init__(self, predictions: np.ndarray) -> None:
        self.predictions = predictions

    def _check(self, X: ArrayLike) -> None:
        if X is not self.rows and not np.array_equal(X, self.rows):
            raise ValueError(
                "scoring may only ask its model about the X that it is given; predict all of it, then select"
            )

    def predict(self, X: ArrayLike) -> np.ndarray:
        self._check(X)
        return self.predictions


class _AnsweredRegressor(RegressorMixin, _Answered):
    pass


class _AnsweredClassifier(ClassifierMixin, _Answered):
    def __init__(self, winners: np.ndarray, classes: Classes, shares: np.ndarray) -> None:
        self.winners, self.classes, self.shares = winners, classes, shares
        self.predictions, self.classes_ = classes.restored(winners), classes.names

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        self._check(X)
        return self.classes.probabilities(self.shares, self.winners)


class Scorer:
    """Gives a trial's score and mean squared error, each indexed by weighting and k.

    The default score weighs rows as their votes are weighed. A named one gets `sample_weight` alone.
    """

    def __init__(self, given: Examples, rows: Rows, coding: Classes | Amounts, scoring: Scoring) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer's name or a callable, not {scoring!r:.60}")
        self.rows, self.coding, self.y, self.sample_weight = rows, coding, given.given_y, given.sample_weight
        self.named, self.weights, self.is_default = get_scorer(scoring), rows.weights, scoring is None
        if scoring == ("accuracy" if rows.class_count else "r2"):
            self.is_default = True
            self.weights = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight
        self.by_confusion = isinstance(scoring, str) and scoring.startswith(_SCORES_OF_CONFUSION)

    def __call__(
        self, trial: Trial, ks: np.ndarray, weightings: Sequence[Weights]
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.is_default:
            return self._by_scorer(trial, ks, weightings)
        weights = self.weights[trial.fold.test] / self.weights[trial.fold.test].sum()
        errors, losses = np.zeros((2, len(weightings), len(ks)))
        if isinstance(self.coding, Amounts):
            losses = np.zeros((*errors.shape, len(self.coding.divisors)))
        for part, votes in trial.votes_in_pieces(ks, weightings):
            errors += np.einsum("wkq,q->wk", votes.errors, weights[part])
            if isinstance(self.coding, Amounts):
                misses = votes.predictions - trial.truth[part]
                losses += np.einsum("wkqo,wkqo,q->wko", misses, misses, weights[part])
            else:
                losses += np.einsum("wkq,q->wk", votes.predictions != trial.truth[part], weights[part])
        if isinstance(self.coding, Classes):
            return 1 - losses, errors
        # This is r2_score, for every setting at once: a call for each would take longer than the search.
        shifted = trial.truth - trial.truth[0]
        spread = np.average(np.square(shifted - np.average(shifted, 0, weights)), 0, weights)
        perfect = losses <= np.square(1e-12 * trial.truth[0])
        return 1 - np.divide(losses, spread, out=1.0 - perfect, where=spread > 0).mean(axis=-1), errors

    def of_means(self, test: np.ndarray, means: np.ndarray) -> float:
        """The named score of these probabilities or predictions for the rows `test`."""
        given = None if self.sample_weight is None else self.sample_weight[test]
        model = self._answered(means.argmax(axis=1) if self.rows.class_count else means, means)
        return self._score(model, self.rows.points[test], self.y[test], given)

    def _answered(self, predictions: np.ndarray, shares: np.ndarray) -> _Answered:
        if isinstance(self.coding, Amounts):
            return _AnsweredRegressor(self.coding.restored(predictions))
        return _AnsweredClassifier(predictions, self.coding, shares)

    def _by_scorer(
        self, trial: Trial, ks: np.ndarray, weightings: Sequence[Weights]
    ) -> tuple[np.ndarray, np.ndarray]:
        test = trial.fold.test
        X, y = self.rows.points[test], self.y[test]
        given = None if self.sample_weight is None else self.sample_weight[test]
        with_shares = isinstance(self.coding, Classes) and not self.by_confusion
        width = self.rows.class_count if with_shares else trial.truth[0].size
        step = 1 + 8 * RESULTS_AT_ONCE // (len(weightings) * len(test) * width)
        scores, errors = np.empty((2, len(weightings), len(ks)))
        for start in range(0, len(ks), step):
            block = slice(start, start + step)
            votes = trial.vote(ks[block], weightings, slice(None), with_shares)
            errors[:, block] = np.average(votes.errors, -1, self.weights[test])
            for at in np.ndindex(votes.errors.shape[:2]):
                if isinstance(self.coding, Classes) and self.by_confusion:
                    score = self._score_confusion(self.coding, trial.truth, votes.predictions[at], given)
                else:
                    score = self._score(self._answered(votes.predictions[at], votes.shares[at]), X, y, given)
                scores[:, block][at] = score
        return scores, errors

    def _score(self, model: _Answered, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> float:
        assert self.named is not None
        model.rows = X
        return self.named(model, X, y) if weights is None else self.named(model, X, y, sample_weight=weights)

    def _score_confusion(
        self, classes: Classes, truth: np.ndarray, winners: np.ndarray, weights: np.ndarray | None
    ) -> float:
        """One weighted row for each cell of the confusion matrix: a fit gains 1.4x to 2.4x."""
        cells, cell_of_row = np.unique(truth * len(classes.names) + winners, return_inverse=True)
        truth, winners = np.divmod(cells, len(classes.names))
        model = _AnsweredClassifier(winners, classes, np.empty(0))
        return self._score(model, cells[:, None], classes.restored(truth), np.bincount(cell_of_row, weights))
