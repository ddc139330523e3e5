"""What the self-tuning classifier and regressor share: choosing settings, and finding the rows that vote."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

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

from .._devices import hardware_for
from .._learn.preparation import TrainingTable
from .._learn.scaling import SCALINGS, fit_scaling
from .._learn.splits import Ties, TooFew, tuning_folds
from .._learn.votes.rules import Weights, square_root_rule
from .._search.protocol import NOT_STORED
from ._blending import Blender
from ._estimator import PlainState
from ._folds import Fold, sampled
from ._importances import importances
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
from ._scoring import Labels, Scorer, Scoring, Units
from ._tables import Table
from ._tuning import Grid, Progress, Tuning, stage
from ._vote_index import Rows, Votes
from ._voters import Voters, list_voters

Splits = Iterable[tuple[np.ndarray, np.ndarray]]

METRICS = "euclidean", "manhattan", "cosine"
WEIGHTINGS = "uniform", "distance"

_LARGEST_K = 31
_SCORING_ALONE, _SCORING_BESIDE_SPACES = (10**10, 10_000), (10**9, 2000)  # work, and test rows
_TUNING_SHARE = 0.3  # of the progress shown, where spaces are learned after it
_SEARCH_RESULTS = "best_score_", "best_index_", "cv_results_", "n_scored_rows_"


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
    learn_space: bool | str = "auto"  # the value for pickles of nearwood 0.1, which lack it

    def _tune(
        self, table: TrainingTable, given: Rows, coding: Labels | Units, y: np.ndarray,
        sample_weight: np.ndarray | None, groups: ArrayLike | None, ties: Ties, progress: Progress | None,
    ) -> None:  # fmt: skip
        """`given` may have rows of weight zero, which take no part."""
        hardware = hardware_for(self.device, self.n_jobs)
        unscaled = self._unscaled_columns()[self._preparation.sources] | self._preparation.unscaled
        kept = np.flatnonzero(given.weights)
        rows = given if len(kept) == len(y) else given.take(kept)
        grid, blends, progress = self._grid(rows), self._learns_space(), progress or (lambda _: None)
        for name in _SEARCH_RESULTS:
            self.__dict__.pop(name, None)

        choices = self.n_neighbors, self.scaling, self.metric, self.weights
        tunes = (
            isinstance(self.column_weights, str) or any(map(is_list, choices)) or self.n_neighbors == "auto"
        )
        folds = self._folds(given, y, groups, ties) if tunes or blends else []
        if not folds and not rows.class_count and any(part is not None for part in (self.cv, *ties)):
            with suppress(ValueError):  # these serve only for intervals, so too few rows must not stop a fit
                folds = self._folds(given, y, groups, ties)
        scorer = Scorer(
            rows, coding, self.scoring, y[kept], None if sample_weight is None else sample_weight[kept]
        )
        if tunes:
            best = self._search(
                table, scorer, folds, grid, unscaled, stage(progress, 0, _TUNING_SHARE if blends else 1)
            )
        else:
            (best,) = _within_reach(grid, len(kept) - blends, len(kept)).settings()

        weights = best["column_weights"]
        self.column_weights_ = np.ones(len(unscaled)) if weights is None else np.array(weights)
        self._scale = fit_scaling(rows.points, best["scaling"], unscaled).weighted(self.column_weights_)
        self._rows, self._kept, self._coding = rows._replace(points=self._scale(rows.points)), kept, coding
        self._weightless_points = self._scale(given.points[given.weights == 0])
        self.best_params_, self.n_neighbors_, self.n_samples_fit_ = best, best["n_neighbors"], len(y)
        self._index_rows(hardware)

        blender = partial(
            Blender, self._blend, best["metric"], rows, self._scale, table, folds, ties.take(kept)
        )
        if blends:
            for settings in best, *(self.cv_results_["params"] if tunes else ()):
                settings["learn_space"] = True
            score = None if self.scoring is None else scorer.of_means
            self._blend, self._residuals = blender(self._seed()).blend(
                score, stage(progress, _TUNING_SHARE * tunes, 1)
            )
            progress(1.0)
        elif (
            folds
            and not rows.class_count
            and all(fold.train is not None and len(fold.train) for fold in folds)
        ):
            # The rows are related, so leaving one out, which can wait, would make intervals too narrow.
            self._residuals = blender(self._seed()).plain_residuals()

    def _search(
        self, table: TrainingTable, scorer: Scorer, folds: list[Fold], grid: Grid, unscaled: np.ndarray,
        progress: Progress,
    ) -> PlainState:  # fmt: skip
        """The best settings for plain KNN."""
        rows, rng, blends = scorer.rows, check_random_state(self.random_state), self._learns_space()
        folds = [
            fold if fold.train is None else fold._replace(recoding=table.recoding(fold.train))
            for fold in sampled(folds, rows, self._most_scored(rows), rng)
        ]
        by_brier = blends and self.scoring is None and rows.class_count > 0
        tuning = Tuning(scorer, folds, unscaled, hardware_for(self.device, self.n_jobs), blends, by_brier)
        grid = _within_reach(grid, min(fold.voters(len(rows.points)) for fold in folds), len(rows.points))
        tuning.run(grid, isinstance(self.column_weights, str), rng, progress)
        if blends and _is_auto(self.n_neighbors):
            tuning.try_larger_ks()
        self.cv_results_, self.best_index_ = tuning.results(), tuning.best
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_scored_rows_ = sum(len(fold.test) for fold in folds)
        return dict(tuning.settings[self.best_index_])

    def _learns_space(self) -> bool:
        """By default, only if the user has left the plain model's settings alone."""
        if isinstance(self.learn_space, bool | np.bool_):
            return bool(self.learn_space)
        if not _is_auto(self.learn_space):
            raise ValueError(f"learn_space must be 'auto', True or False, not {self.learn_space!r:.60}")
        lists = (self.scaling, SCALINGS), (self.metric, METRICS), (self.weights, WEIGHTINGS)
        untouched = all(
            isinstance(given, tuple | list) and tuple(given) == default for given, default in lists
        )
        return untouched and _is_auto(self.n_neighbors) and isinstance(self.column_weights, str | None)

    @property
    def _is_textbook(self) -> bool:
        return self._blend.mix.plain == 1

    @property
    def blend_(self) -> dict[str, float]:
        """The shares of each vote that the learned spaces, plain KNN and the prior cast."""
        check_is_fitted(self, "best_params_")
        return {name: float(getattr(self._blend.mix, name)) for name in ("learned", "plain", "prior")}

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the rise in squared error, when one column at a time is shuffled."""
        check_is_fitted(self, "best_params_")
        if "importances" not in self._cache:
            self._cache["importances"] = importances(self._blend, self._preparation.sources)
        return self._cache["importances"].copy()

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

    def _most_scored(self, rows: Rows) -> int:
        most = self.max_scored_rows
        if isinstance(most, str):
            as_choice(most, ("auto",), "max_scored_rows")
            # With many columns each query meets most rows, so large tables afford fewer queries.
            work, most = _SCORING_BESIDE_SPACES if self._learns_space() else _SCORING_ALONE
            if rows.points.shape[1] > 10:
                most = min(max(work // rows.points.size, 1000), most)
        return np.iinfo(np.int64).max if most is None else as_positive(most, "max_scored_rows")

    def _folds(self, given: Rows, y: np.ndarray, groups: ArrayLike | None, ties: Ties) -> list[Fold]:
        """Their rows are numbered among those that have a weight."""
        if isinstance(self.cv, LeaveOneOut) and groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold()")
        if isinstance(self.cv, LeaveOneOut) and ties.times is not None:
            raise ValueError("leave-one-out would learn from later rows; with times, leave cv out")
        if isinstance(self.cv, LeaveOneOut) or (self.cv is None and groups is None and ties.times is None):
            return [Fold(None, np.arange(np.count_nonzero(given.weights)))]
        splits = self._splits(given, y, groups, ties)
        numbers, kept = np.arange(len(y)), given.weights > 0
        folds = (Fold(numbers[train], numbers[test]).among(kept) for train, test in splits)
        usable = [fold for fold in folds if len(fold.test)]
        if not usable:
            raise ValueError("cv gave no split with rows to score")
        return usable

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

    def _asked(self, X: Table | None) -> tuple[np.ndarray, np.ndarray | None]:
        check_is_fitted(self, "best_params_")
        return self._queries(X, self.n_neighbors_)

    def _plain_vote(
        self, queries: np.ndarray, own_rows: np.ndarray | None, with_shares: bool = False
    ) -> Votes:
        ks, weightings = np.array([self.n_neighbors_]), [self.best_params_["weights"]]
        votes = self._vote_index.vote(queries, own_rows, ks, weightings, None, with_shares)
        return Votes(*(part[0, 0] for part in votes))

    def voters(self, X: Table | None = None) -> list[Voters]:
        """For each row of `X`, the training rows that voted, and the shares that give its prediction.

        In textbook KNN these are the k nearest and any tied with the k-th, nearest first. With learned spaces
        they are the neighbours in all spaces, largest share first. Distances are always between scaled and
        weighted rows. Without `X`, each training row is left out in turn.
        """
        queries, own_rows = self._asked(X)
        found = list_voters(self._blend, self.best_params_["metric"], queries, own_rows)
        return [voters._replace(rows=self._kept[voters.rows]) for voters in found]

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


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _within_reach(grid: Grid, voters: int, row_count: int) -> Grid:
    """The grid without the values of k that there are too few rows for."""
    if grid.ks[0] > voters:
        raise TooFew(
            f"n_neighbors is at least {grid.ks[0]}, but only {voters} rows can vote (n_samples = {row_count})"
        )
    return grid._replace(ks=grid.ks[grid.ks <= voters])
