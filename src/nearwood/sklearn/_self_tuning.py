"""What the self-tuning classifier and regressor share: choosing settings, and finding the rows that vote."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearwood._limits import result_arrays
from nearwood._validate import as_choice

from .._votes.rules import square_root_rule
from ._electorate import Electorate, Engine, Poll, Rows, pull_of
from ._folds import Fold, sampled
from ._index import DEVICES
from ._options import (
    METRICS,
    as_column_mask,
    as_positive,
    as_queries,
    as_weighting,
    as_weights,
    candidates,
    is_list,
    one_of,
)
from ._scaling import SCALINGS, fit_scaling
from ._scoring import Judge, Labels, Units
from ._tuning import Grid, Progress, Tuning

_LARGEST_K = 31
_SEARCH_RESULTS = "best_score_", "best_index_", "cv_results_", "n_scored_rows_"


class Voters(NamedTuple):
    """The training rows that voted on one query, nearest first. Their shares of the vote sum to 1."""

    distances: np.ndarray
    rows: np.ndarray
    shares: np.ndarray


class SelfTuning(BaseEstimator):
    n_neighbors: Any
    scaling: Any
    metric: Any
    weights: Any
    column_weights: Any
    unscaled: Any
    cv: Any
    scoring: Any
    max_scored_rows: Any
    random_state: Any
    n_jobs: int | None
    device: str

    def _fit(
        self, given: Rows, coding: Labels | Units, y: np.ndarray, sample_weight: np.ndarray | None,
        groups: ArrayLike | None, progress: Progress | None,
    ) -> None:  # fmt: skip
        """`given` may have rows of weight zero, which take no part."""
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {self.n_jobs!r}")
        engine = Engine(as_choice(self.device, DEVICES, "device"), self.n_jobs)
        unscaled = as_column_mask(
            self.unscaled, self.n_features_in_, getattr(self, "feature_names_in_", None)
        )
        kept = np.flatnonzero(given.weights)
        rows = given if len(kept) == len(y) else given.take(kept)
        grid, learn_weights = self._grid(rows), isinstance(self.column_weights, str)
        for name in _SEARCH_RESULTS:
            self.__dict__.pop(name, None)

        choices = self.n_neighbors, self.scaling, self.metric, self.weights
        if learn_weights or any(map(is_list, choices)) or self.n_neighbors == "auto":
            rng = check_random_state(self.random_state)
            folds = self._folds(given, y, groups, rows, rng)
            judge = Judge(
                rows, coding, self.scoring, y[kept], None if sample_weight is None else sample_weight[kept]
            )
            tuning = Tuning(judge, folds, unscaled, engine)
            grid = _within_reach(grid, min(fold.voters(len(kept)) for fold in folds), len(kept))
            tuning.run(grid, learn_weights, rng, progress or (lambda _: None))
            self.cv_results_, self.best_index_ = tuning.results(), tuning.best
            self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
            self.n_scored_rows_ = sum(len(fold.test) for fold in folds)
            best = dict(tuning.settings[self.best_index_])
        else:
            (best,) = _within_reach(grid, len(kept), len(kept)).settings()

        weights = best["column_weights"]
        self.column_weights_ = np.ones(self.n_features_in_) if weights is None else np.array(weights)
        self._scale = fit_scaling(rows.points, best["scaling"], unscaled).weighted(self.column_weights_)
        self._rows, self._kept = rows._replace(points=self._scale(rows.points)), kept
        self._weightless_points = self._scale(given.points[given.weights == 0])
        self._electorate = Electorate(self._rows, best["metric"], engine)
        self.best_params_, self.n_neighbors_, self.n_samples_fit_ = best, best["n_neighbors"], len(y)

    def _grid(self, rows: Rows) -> Grid:
        sizes = np.bincount(rows.targets) if rows.class_count else np.array([len(rows.points)])
        if not isinstance(self.n_neighbors, str):
            ks = sorted(candidates(self.n_neighbors, "n_neighbors", as_positive))
        elif as_choice(self.n_neighbors, ("auto", "sqrt"), "n_neighbors") == "sqrt":
            ks = [square_root_rule(sizes)]
        else:
            ks = list(range(1, _LARGEST_K + 1, 2 if np.count_nonzero(sizes) == 2 else 1))
        weights = None
        if isinstance(self.column_weights, str):
            as_choice(self.column_weights, ("auto",), "column_weights")
        elif self.column_weights is not None:
            weights = as_weights(self.column_weights, self.n_features_in_, "column_weights")
        return Grid(
            candidates(self.scaling, "scaling", one_of(*SCALINGS)),
            candidates(self.metric, "metric", one_of(*METRICS)),
            candidates(self.weights, "weights", as_weighting),
            np.array(ks),
            weights,
        )

    def _folds(
        self, given: Rows, y: np.ndarray, groups: Any, rows: Rows, rng: np.random.RandomState
    ) -> list[Fold]:
        most = self.max_scored_rows
        if isinstance(most, str):
            as_choice(most, ("auto",), "max_scored_rows")
            # With many columns each query meets most rows, so large tables afford fewer queries.
            most = (
                10_000 if rows.points.shape[1] <= 10 else min(max(10**10 // rows.points.size, 1000), 10_000)
            )
        most = np.iinfo(np.int64).max if most is None else as_positive(most, "max_scored_rows")
        if self.cv is None or isinstance(self.cv, LeaveOneOut):
            if groups is not None:
                raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold()")
            return sampled([Fold(None, np.arange(len(rows.points)))], rows, most, rng)
        splits = check_cv(self.cv, y, classifier=rows.class_count > 0).split(given.points, y, groups)
        numbers, kept = np.arange(len(y)), given.weights > 0
        folds = (Fold(numbers[train], numbers[test]).among(kept) for train, test in splits)
        usable = [fold for fold in folds if len(fold.test)]
        if not usable:
            raise ValueError("cv gave no split with rows to score")
        return sampled(usable, rows, most, rng)

    def _queries(self, X: ArrayLike | None, k: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The scaled queries, and for the training rows which row of the electorate each is."""
        if k > len(self._kept) - (X is None):
            raise ValueError(f"n_neighbors is {k}, but only {len(self._kept) - (X is None)} rows can vote")
        if X is not None:
            return self._scale(as_queries(self, X)), None
        own_rows = np.full(self.n_samples_fit_, -1)
        own_rows[self._kept] = np.arange(len(self._kept))
        queries = self._rows.points[own_rows]
        queries[own_rows < 0] = self._weightless_points
        return queries, own_rows

    def _poll(self, X: ArrayLike | None, with_shares: bool = False) -> Poll:
        check_is_fitted(self, "best_params_")
        ks, weightings = np.array([self.n_neighbors_]), [self.best_params_["weights"]]
        poll = self._electorate.poll(*self._queries(X, self.n_neighbors_), ks, weightings, None, with_shares)
        return Poll(*(part[0, 0] for part in poll))

    def voters(self, X: ArrayLike | None = None) -> list[Voters]:
        """For each row of `X`, the training rows that voted: the k nearest, and any tied with the k-th.

        Distances are between scaled and weighted rows. Without `X`, each training row is left out in turn.
        """
        check_is_fitted(self, "best_params_")
        queries, own_rows = self._queries(X, self.n_neighbors_)
        found: list[Any] = [None] * len(queries)
        for near in self._electorate.neighbourhoods(queries, own_rows, np.array([self.n_neighbors_])):
            query, place, rows = self._electorate.members(near)
            pull = pull_of(near, self.best_params_["weights"])
            votes = self._rows.weights[rows] * (pull[query, place] if len(pull) else 1)
            parts = near.distances[query, place], self._kept[rows], votes / np.bincount(query, votes)[query]
            ends = query.searchsorted(np.arange(len(near.queries) + 1)).tolist()
            for at, start, stop in zip(near.queries.tolist(), ends, ends[1:], strict=False):
                found[at] = Voters(*(part[start:stop] for part in parts))
        return found

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Exactly `n_neighbors` nearest training rows for each row of `X`, as `distances, rows`.

        Distances are between scaled and weighted rows. Without `X`, each training row is left out in turn.
        """
        check_is_fitted(self, "best_params_")
        k = self.n_neighbors_ if n_neighbors is None else as_positive(n_neighbors, "n_neighbors")
        queries, own_rows = self._queries(X, k)
        flat = result_arrays(len(queries) * k, (np.float64, np.int64), "the neighbours", "lower n_neighbors")
        distances, neighbours = (part.reshape(-1, k) for part in flat)
        for near in self._electorate.neighbourhoods(queries, own_rows, np.array([k])):
            query, place, rows = self._electorate.members(near, most=k + 1)
            first = query.searchsorted(np.arange(len(near.queries)))[:, None] + np.arange(k)
            distances[near.queries] = near.distances[query[first], place[first]]
            neighbours[near.queries] = self._kept[rows[first]]
        return (distances, neighbours) if return_distance else neighbours


def _within_reach(grid: Grid, voters: int, row_count: int) -> Grid:
    """The grid without the values of k that there are too few rows for."""
    if grid.ks[0] > voters:
        raise ValueError(
            f"n_neighbors is at least {grid.ks[0]}, but only {voters} rows can vote (n_samples = {row_count})"
        )
    return grid._replace(ks=grid.ks[grid.ks <= voters])
