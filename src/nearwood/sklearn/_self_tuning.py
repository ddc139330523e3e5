"""What the self-tuning classifier and regressor share: choosing settings, and finding the rows that vote."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import (
    LeaveOneOut,
    StratifiedGroupKFold,
    StratifiedShuffleSplit,
    check_cv,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearwood._core.limits import result_arrays
from nearwood._core.validate import as_choice, refuse_masks_and_units

from .._learn.preparation import TrainingTable
from .._learn.splits import Ties, TooFew, tuning_folds
from .._votes.rules import Weights, square_root_rule
from ._folds import Fold, sampled
from ._index import NOT_STORED, hardware_for
from ._options import (
    as_metric,
    as_positive,
    as_weighting,
    as_weights,
    candidates,
    in_column_order,
    is_list,
    one_of,
)
from ._saving import Saveable
from ._scaling import SCALINGS, fit_scaling
from ._scoring import Labels, Scorer, Scoring, Units
from ._tables import Table
from ._tuning import Grid, Progress, Tuning
from ._vote_index import Rows, VoteIndex, Votes, weights_by_distance

Splits = Iterable[tuple[np.ndarray, np.ndarray]]

_LARGEST_K = 31
_SEARCH_RESULTS = "best_score_", "best_index_", "cv_results_", "n_scored_rows_"


class Voters(NamedTuple):
    """The training rows that voted on one query, nearest first. Their shares of the vote sum to 1."""

    distances: np.ndarray
    rows: np.ndarray
    shares: np.ndarray


class Splitter(Protocol):
    def split(self, X: np.ndarray, y: np.ndarray, groups: ArrayLike | None) -> Splits: ...


class SelfTuning(Saveable):
    n_neighbors: int | str | Sequence[int]
    scaling: str | Sequence[str]
    metric: str | Sequence[str]
    weights: Weights | Sequence[Weights]
    column_weights: str | ArrayLike | None
    cv: int | Splitter | Splits | None
    scoring: Scoring
    max_scored_rows: int | str | None

    def _tune(
        self, table: TrainingTable, given: Rows, coding: Labels | Units, y: np.ndarray,
        sample_weight: np.ndarray | None, groups: ArrayLike | None, ties: Ties, progress: Progress | None,
    ) -> None:  # fmt: skip
        """`given` may have rows of weight zero, which take no part."""
        hardware = hardware_for(self.device, self.n_jobs)
        unscaled = self._unscaled_columns()[self._preparation.sources] | self._preparation.unscaled
        kept = np.flatnonzero(given.weights)
        rows = given if len(kept) == len(y) else given.take(kept)
        grid, learn_weights = self._grid(rows), isinstance(self.column_weights, str)
        for name in _SEARCH_RESULTS:
            self.__dict__.pop(name, None)

        choices = self.n_neighbors, self.scaling, self.metric, self.weights
        if learn_weights or any(map(is_list, choices)) or self.n_neighbors == "auto":
            rng = check_random_state(self.random_state)
            folds = [
                fold if fold.train is None else fold._replace(recoding=table.recoding(fold.train))
                for fold in self._folds(given, y, groups, ties, rows, rng)
            ]
            scorer = Scorer(
                rows, coding, self.scoring, y[kept], None if sample_weight is None else sample_weight[kept]
            )
            tuning = Tuning(scorer, folds, unscaled, hardware)
            grid = _within_reach(grid, min(fold.voters(len(kept)) for fold in folds), len(kept))
            tuning.run(grid, learn_weights, rng, progress or (lambda _: None))
            self.cv_results_, self.best_index_ = tuning.results(), tuning.best
            self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
            self.n_scored_rows_ = sum(len(fold.test) for fold in folds)
            best = dict(tuning.settings[self.best_index_])
        else:
            (best,) = _within_reach(grid, len(kept), len(kept)).settings()

        weights = best["column_weights"]
        self.column_weights_ = np.ones(len(unscaled)) if weights is None else np.array(weights)
        self._scale = fit_scaling(rows.points, best["scaling"], unscaled).weighted(self.column_weights_)
        self._rows, self._kept = rows._replace(points=self._scale(rows.points)), kept
        self._weightless_points = self._scale(given.points[given.weights == 0])
        self._vote_index, self._coding = VoteIndex(self._rows, best["metric"], hardware), coding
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
            given = in_column_order(self.column_weights, self._columns, "column_weights")
            sources = self._preparation.sources
            if np.shape(given) == sources.shape:  # one for each feature, as in `best_params_`
                weights = as_weights(given, len(sources), "column_weights")
            else:
                weights = as_weights(given, self.n_features_in_, "column_weights")[sources]
        return Grid(
            candidates(self.scaling, "scaling", one_of(*SCALINGS)),
            candidates(self.metric, "metric", as_metric),
            candidates(self.weights, "weights", as_weighting),
            np.array(ks),
            weights,
        )

    def _folds(
        self, given: Rows, y: np.ndarray, groups: ArrayLike | None, ties: Ties, rows: Rows,
        rng: np.random.RandomState,
    ) -> list[Fold]:  # fmt: skip
        most = self.max_scored_rows
        if isinstance(most, str):
            as_choice(most, ("auto",), "max_scored_rows")
            # With many columns each query meets most rows, so large tables afford fewer queries.
            most = (
                10_000 if rows.points.shape[1] <= 10 else min(max(10**10 // rows.points.size, 1000), 10_000)
            )
        most = np.iinfo(np.int64).max if most is None else as_positive(most, "max_scored_rows")
        if isinstance(self.cv, LeaveOneOut) and groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold()")
        if isinstance(self.cv, LeaveOneOut) and ties.times is not None:
            raise ValueError("leave-one-out would learn from later rows; with times, leave cv out")
        if isinstance(self.cv, LeaveOneOut) or (self.cv is None and groups is None and ties.times is None):
            return sampled([Fold(None, np.arange(len(rows.points)))], rows, most, rng)
        splits = self._splits(given, y, groups, ties)
        numbers, kept = np.arange(len(y)), given.weights > 0
        folds = (Fold(numbers[train], numbers[test]).among(kept) for train, test in splits)
        usable = [fold for fold in folds if len(fold.test)]
        if not usable:
            raise ValueError("cv gave no split with rows to score")
        return sampled(usable, rows, most, rng)

    def _splits(self, given: Rows, y: np.ndarray, groups: ArrayLike | None, ties: Ties) -> Splits:
        cv = self.cv
        if cv is None or isinstance(cv, int | np.integer):
            cv = tuning_folds(ties, self._seed(), None if cv is None else as_positive(cv, "cv")) or cv
        if given.class_count and isinstance(cv, StratifiedShuffleSplit | StratifiedGroupKFold):
            y = given.targets  # these deal out the classes in the order of their names
        for split in check_cv(cv, y, classifier=given.class_count > 0).split(given.points, y, groups):
            refuse_masks_and_units(split, "cv")
            yield split

    def _queries(self, X: Table | None, k: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The scaled queries, and for the training rows which row of the vote index each is."""
        if k > len(self._kept) - (X is None):
            raise ValueError(f"n_neighbors is {k}, but only {len(self._kept) - (X is None)} rows can vote")
        if X is not None:
            return self._scale(self._prepared(X)), None
        own_rows = np.full(self.n_samples_fit_, NOT_STORED)
        own_rows[self._kept] = np.arange(len(self._kept))
        queries = self._rows.points[own_rows]
        queries[own_rows == NOT_STORED] = self._weightless_points
        return queries, own_rows

    def _vote(self, X: Table | None, with_shares: bool = False) -> Votes:
        check_is_fitted(self, "best_params_")
        ks, weightings = np.array([self.n_neighbors_]), [self.best_params_["weights"]]
        votes = self._vote_index.vote(*self._queries(X, self.n_neighbors_), ks, weightings, None, with_shares)
        return Votes(*(part[0, 0] for part in votes))

    def voters(self, X: Table | None = None) -> list[Voters]:
        """For each row of `X`, the training rows that voted: the k nearest, and any tied with the k-th.

        Distances are between scaled and weighted rows. Without `X`, each training row is left out in turn.
        """
        check_is_fitted(self, "best_params_")
        queries, own_rows = self._queries(X, self.n_neighbors_)
        found: dict[int, Voters] = {}
        for near in self._vote_index.neighbourhoods(queries, own_rows, np.array([self.n_neighbors_])):
            query, place, rows = self._vote_index.voters(near)
            nearness = weights_by_distance(near, self.best_params_["weights"])
            votes = self._rows.weights[rows] * (nearness[query, place] if len(nearness) else 1)
            parts = near.distances[query, place], self._kept[rows], votes / np.bincount(query, votes)[query]
            ends = query.searchsorted(np.arange(len(near.queries) + 1)).tolist()
            for at, start, stop in zip(near.queries.tolist(), ends, ends[1:], strict=False):
                found[at] = Voters(*(part[start:stop] for part in parts))
        return [found[at] for at in range(len(queries))]

    def kneighbors(
        self, X: Table | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Exactly `n_neighbors` nearest training rows for each row of `X`, as `distances, rows`.

        Distances are between scaled and weighted rows. Without `X`, each training row is left out in turn.
        """
        check_is_fitted(self, "best_params_")
        k = self.n_neighbors_ if n_neighbors is None else as_positive(n_neighbors, "n_neighbors")
        queries, own_rows = self._queries(X, k)
        flat = result_arrays(len(queries) * k, (np.float64, np.int64), "the neighbours", "lower n_neighbors")
        distances, neighbours = (part.reshape(-1, k) for part in flat)
        for near in self._vote_index.neighbourhoods(queries, own_rows, np.array([k])):
            query, place, rows = self._vote_index.voters(near, most=k + 1)
            first = query.searchsorted(np.arange(len(near.queries)))[:, None] + np.arange(k)
            distances[near.queries] = near.distances[query[first], place[first]]
            neighbours[near.queries] = self._kept[rows[first]]
        return (distances, neighbours) if return_distance else neighbours


def _within_reach(grid: Grid, voters: int, row_count: int) -> Grid:
    """The grid without the values of k that there are too few rows for."""
    if grid.ks[0] > voters:
        raise TooFew(
            f"n_neighbors is at least {grid.ks[0]}, but only {voters} rows can vote (n_samples = {row_count})"
        )
    return grid._replace(ks=grid.ks[grid.ks <= voters])
