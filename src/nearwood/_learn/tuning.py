"""Cross-validates a grid of settings. One search at the largest k scores every k and weighting."""

from itertools import product
from typing import NamedTuple

import numpy as np

from .._core.archive import PlainState
from .._indexes.hardware import Hardware
from .column_weights import learn_column_weights
from .folds import Fold
from .options import Grid, Options
from .progress import Progress, stage, unreported
from .scoring import ScaledFold, Scorer, Trial

_BRIER_ROUNDING = 1e-13  # a unanimous vote's score is off by less, which must not rank perfect settings
_QUICK_K = 13  # searches are cheap up to here
_LARGER_KS, _WORTH_LARGER_KS = np.array([41, 55, 75, 101, 141, 201]), 15


class Search(NamedTuple):
    """The record of a search for settings."""

    best_score: float
    scored_rows: int
    best_index: int | None = None
    results: PlainState | None = None  #: as `GridSearchCV.cv_results_`. A model file leaves them out.


class Tuning:
    """The settings tried so far, with their scores. Beside learned spaces, classes go by Brier's score."""

    def __init__(
        self, scorer: Scorer, folds: list[Fold], unscaled: np.ndarray, hardware: Hardware, options: Options
    ) -> None:
        self.scorer, self.folds, self.unscaled, self.hardware = scorer, folds, unscaled, hardware
        self.options = options
        self.by_brier = options.learns_spaces and options.scoring is None and scorer.rows.class_count > 0
        self.settings: list[PlainState] = []
        self.scores, self.errors = np.empty((0, len(folds))), np.empty(0)

    def run(self, grid: Grid, rng: np.random.RandomState, progress: Progress) -> None:
        voters = min(fold.voters for fold in self.folds)
        grid = grid.within_reach(voters, len(self.scorer.rows.points))
        self._try(grid, stage(progress, 0, 0.3 if self.options.learns_column_weights else 1))
        if self.options.learns_column_weights:
            self._try_column_weights(grid, rng, stage(progress, 0.3, 1))
        if self.options.learns_spaces and self.options.chooses_k:
            self._try_larger_ks(_LARGER_KS[voters >= _LARGER_KS])
        progress(1.0)

    def _try_column_weights(self, grid: Grid, rng: np.random.RandomState, progress: Progress) -> None:
        best = self.settings[self.best]
        ks, scaling = grid.ks[grid.ks <= max(2 * best["n_neighbors"], _QUICK_K)], best["scaling"]
        # A descent fits the weights to Manhattan distance, so that is where they must show a gain.
        metric = "manhattan" if "manhattan" in grid.metrics else best["metric"]
        compared, rows = Grid([scaling], [metric], grid.weightings, ks, None), self.scorer.rows
        shown = stage(progress, 0, 0.85)
        weights = learn_column_weights(rows, self.folds, compared, self.unscaled, self.hardware, rng, shown)
        if weights is not None:
            self._try(grid._replace(scalings=[scaling], column_weights=weights), stage(progress, 0.85, 1))

    def _try_larger_ks(self, ks: np.ndarray) -> None:
        """They are slow to score, so only the best of the other settings get them, and only if k is large."""
        best = self.settings[self.best]
        if best["n_neighbors"] >= _WORTH_LARGER_KS and len(ks):
            weights = None if best["column_weights"] is None else np.array(best["column_weights"])
            self._try(Grid([best["scaling"]], [best["metric"]], [best["weights"]], ks, weights), unreported)

    def _try(self, grid: Grid, progress: Progress) -> None:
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
        self.settings += grid.settings(self.options.learns_spaces)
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

    def record(self) -> Search:
        means, rows = self.scores.mean(axis=1), sum(len(fold.test) for fold in self.folds)
        costs = self.errors if self.by_brier else np.where(np.isnan(means), np.inf, -means)
        results: PlainState = {"params": self.settings}
        results |= {f"split{fold}_test_score": scores for fold, scores in enumerate(self.scores.T)}
        if self.scorer.rows.class_count:
            results["mean_test_brier_score"] = self.errors
        ranks = np.sort(costs).searchsorted(costs) + 1
        ranks[self.best] = 1  # it may trail by a rounding error
        results.update(mean_test_score=means, std_test_score=self.scores.std(axis=1), rank_test_score=ranks)
        return Search(float(means[self.best]), rows, self.best, results)
