"""Cross-validates a grid of settings. One search at the largest k scores every k and weighting."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from .._indexes.rows import Hardware
from .._learn.votes.rules import Weights
from ._column_weights import Model, learn_column_weights
from ._estimator import PlainState
from ._folds import Fold, ScaledFold, Trial
from ._scoring import Scorer

Progress = Callable[[float], object]
_BRIER_ROUNDING = 1e-13  # a unanimous vote's score is off by less, which must not rank perfect settings
_QUICK_K = 13  # searches are cheap up to here
_LARGER_KS, _WORTH_LARGER_KS = np.array([41, 55, 75, 101, 141, 201]), 15


class Grid(NamedTuple):
    scalings: Sequence[str]
    metrics: Sequence[str]
    weightings: Sequence[Weights]
    ks: np.ndarray
    column_weights: np.ndarray | None

    def settings(self) -> list[PlainState]:
        weights = None if self.column_weights is None else self.column_weights.tolist()
        return [
            {"n_neighbors": k, "scaling": scaling, "metric": metric, "weights": by, "column_weights": weights}
            for scaling, metric, by, k in product(
                self.scalings, self.metrics, self.weightings, self.ks.tolist()
            )
        ]


class Tuning:
    """The settings tried so far, with their scores. With `by_brier`, classes are tuned by squared error."""

    def __init__(
        self,
        scorer: Scorer,
        folds: list[Fold],
        unscaled: np.ndarray,
        hardware: Hardware,
        beside_spaces: bool,
        by_brier: bool,
    ) -> None:
        self.beside_spaces, self.by_brier = beside_spaces, by_brier
        self.scorer, self.folds, self.unscaled, self.hardware = scorer, folds, unscaled, hardware
        self.settings: list[PlainState] = []
        self.scores, self.errors = np.empty((0, len(folds))), np.empty(0)

    def run(self, grid: Grid, learn_weights: bool, rng: np.random.RandomState, progress: Progress) -> None:
        self._try(grid, stage(progress, 0, 0.3 if learn_weights else 1))
        if learn_weights:
            best = self.settings[self.best]
            ks = grid.ks[grid.ks <= max(2 * best["n_neighbors"], _QUICK_K)]
            scaling, brief = best["scaling"], self.beside_spaces
            # A descent fits the weights to Manhattan distance, so that is where they must show a gain.
            metric = "manhattan" if brief and "manhattan" in grid.metrics else best["metric"]
            model = Model(scaling, self.unscaled, metric, ks, grid.weightings, self.hardware, brief)
            weights = learn_column_weights(
                self.scorer.rows, self.folds, model, rng, stage(progress, 0.3, 0.9)
            )
            if weights is not None:
                grid = grid._replace(scalings=[scaling], column_weights=weights)
                self._try(grid, stage(progress, 0.9, 1))
        progress(1.0)

    def try_larger_ks(self) -> None:
        """They are slow to score, so only the best of the other settings get them, and only if k is large."""
        best, row_count = self.settings[self.best], len(self.scorer.rows.points)
        ks = _LARGER_KS[min(fold.voters(row_count) for fold in self.folds) >= _LARGER_KS]
        if best["n_neighbors"] >= _WORTH_LARGER_KS and len(ks):
            weights = None if best["column_weights"] is None else np.array(best["column_weights"])
            self._try(
                Grid([best["scaling"]], [best["metric"]], [best["weights"]], ks, weights), lambda _: None
            )

    def _try(self, grid: Grid, progress: Callable[[float], None]) -> None:
        shape = len(grid.scalings), len(grid.metrics), len(grid.weightings), len(grid.ks), len(self.folds)
        scores, errors = np.empty((2, *shape))
        done, trials = 0, len(grid.scalings) * len(grid.metrics) * len(self.folds)
        for (s, scaling), (f, fold) in product(enumerate(grid.scalings), enumerate(self.folds)):
            scaled = ScaledFold(self.scorer.rows, fold, scaling, self.unscaled)
            for m, metric in enumerate(grid.metrics):
                trial = Trial(scaled, metric, grid.column_weights, self.hardware)
                scores[s, m, ..., f], errors[s, m, ..., f] = self.scorer(trial, grid.ks, grid.weightings)
                done += 1
                progress(done / trials)
        self.settings += grid.settings()
        self.scores = np.vstack([self.scores, scores.reshape(-1, len(self.folds))])
        if self.scorer.rows.class_count:
            errors[errors < _BRIER_ROUNDING] = 0
        self.errors = np.append(self.errors, errors.mean(axis=-1))

    @property
    def best(self) -> int:
        """The highest score. Of equal scores, the one with the least squared error, then the first."""
        means = -self.errors if self.by_brier else self.scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("scoring gave NaN for every setting; the test rows of a split may be too few")
        tied = np.flatnonzero(means >= np.nanmax(means) - 1e-12 * abs(np.nanmax(means)))
        return int(tied[np.argmax(~(self.errors[tied] > self.errors[tied].min() * (1 + 1e-9)))])

    def results(self) -> PlainState:
        """In the form of `GridSearchCV.cv_results_`."""
        means = self.scores.mean(axis=1)
        costs = self.errors if self.by_brier else np.where(np.isnan(means), np.inf, -means)
        results: PlainState = {"params": self.settings}
        for name in self.settings[0]:
            values = (setting[name] for setting in self.settings)
            results[f"param_{name}"] = np.fromiter(values, int if name == "n_neighbors" else object)
        results |= {f"split{fold}_test_score": scores for fold, scores in enumerate(self.scores.T)}
        if self.scorer.rows.class_count:
            results["mean_test_brier_score"] = self.errors
        ranks = np.sort(costs).searchsorted(costs) + 1
        ranks[self.best] = 1  # it may trail by a rounding error
        return results | {
            "mean_test_score": means,
            "std_test_score": self.scores.std(axis=1),
            "rank_test_score": ranks,
        }


def stage(progress: Progress, start: float, stop: float) -> Callable[[float], None]:
    def report(share: float) -> None:
        progress(start + share * (stop - start))

    return report
