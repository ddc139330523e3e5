"""Learns how much each column should count.

A greedy search multiplies and divides weights by 4, first for groups of the most telling columns and
then for one column at a time, and ends with steps of 2. It goes by squared error (Brier's, for classes),
which is less noisy than accuracy. A search of many steps can fit noise, so its result must also win on
rows that it never saw. Beside learned spaces, the quicker `column_descent` takes the greedy search's place.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._indexes.hardware import Hardware
from .column_descent import affordable_rows, descend_weights
from .folds import Fold
from .targets import Rows
from .trials import ScaledFold, Trial
from .votes.rules import Weights

_FACTOR, _FINE_FACTOR = 4.0, 2.0
_WIDEST_RATIO = _FACTOR**5
_FEWEST_ROWS = 30
_SEARCH_ROWS, _FIRST_ROWS, _CONFIRMING_ROWS = 2000, 400, 3000
_MOST_FOLDS, _MOST_VOTERS = 5, 30_000
_BINS = 8

#: Gains in standard errors: to keep looking at a step, to take it, and to keep the final weights.
_PROMISING, _STEP, _BEYOND_NOISE = -0.25, 1.0, 2.0
#: Beside learned spaces, fewer rows and less gain will do: poor weights only cost plain KNN its share.
_CONFIRMING_BESIDE_SPACES, _GAIN_BESIDE_SPACES = 1000, 1.0

#: The search is bounded by work (queries x voters x columns), not time, so that it always ends alike.
_WORK, _FEWEST_TRIALS, _MOST_TRIALS = 4e10, 12, 200


class Comparison(NamedTuple):
    """The settings under which column weights are compared. Each side takes its best k and weighting."""

    scaling: str
    unscaled: np.ndarray
    metric: str
    ks: np.ndarray
    weightings: Sequence[Weights]
    hardware: Hardware
    beside_spaces: bool


class _Validator:
    """Test rows on which to compare column weights."""

    def __init__(self, rows: Rows, folds: list[Fold], setup: Comparison) -> None:
        self.folds = [ScaledFold(rows, fold, setup.scaling, setup.unscaled) for fold in folds]
        self.setup, tests = setup, np.concatenate([fold.test for fold in folds])
        self.importance, self.row_of = rows.weights[tests], np.unique(tests, return_inverse=True)[1]
        self.first_rows = -(-_FIRST_ROWS // len(folds))
        self.seen_first = np.concatenate([np.arange(len(fold.test)) < self.first_rows for fold in folds])

    def errors(self, weights: np.ndarray, rival: np.ndarray | None = None) -> np.ndarray:
        """Each (setting, row)'s error. Gives `rival` back if a first look shows no promise of beating it."""
        trials = [Trial(fold, self.setup.metric, weights, self.setup.hardware) for fold in self.folds]
        errors = np.zeros((len(self.setup.ks) * len(self.setup.weightings), len(self.row_of)))
        errors[:, self.seen_first] = self._errors_of(trials, slice(self.first_rows))
        if rival is not None and self.gain(rival * self.seen_first, errors) < _PROMISING:
            return rival
        if not self.seen_first.all():
            errors[:, ~self.seen_first] = self._errors_of(trials, slice(self.first_rows, None))
        return errors

    def _errors_of(self, trials: list[Trial], part: slice) -> np.ndarray:
        ks, weightings = self.setup.ks, self.setup.weightings
        errors = [
            votes.errors for trial in trials for _, votes in trial.votes_in_pieces(ks, weightings, part)
        ]
        return np.concatenate(np.concatenate(errors, axis=-1))

    def gain(self, before: np.ndarray, after: np.ndarray) -> float:
        """The fall in error, in standard errors. A row that several splits test counts once."""
        old, new = (errors[np.einsum("sq,q", errors, self.importance).argmin()] for errors in (before, after))
        gains = np.bincount(self.row_of, (old - new) * self.importance)
        largest = np.abs(gains).max()
        if not largest > 1e-9 * old.max():  # nothing but rounding
            return 0.0
        gains = gains / largest
        return float(gains.sum() / np.sqrt(np.square(gains).sum()))


def learn_column_weights(
    rows: Rows,
    folds: list[Fold],
    setup: Comparison,
    rng: np.random.RandomState,
    progress: Callable[[float], None],
) -> np.ndarray | None:
    """None unless some weights beat equal ones beyond noise."""
    tested = np.unique(np.concatenate([fold.test for fold in folds]))
    search_rows, confirming_rows, least_gain = _SEARCH_ROWS, _CONFIRMING_ROWS, _BEYOND_NOISE
    if setup.beside_spaces:
        search_rows = affordable_rows(min(len(rows.points), _MOST_VOTERS), rows.points.shape[1])
        confirming_rows, least_gain = _CONFIRMING_BESIDE_SPACES, _GAIN_BESIDE_SPACES
    if rows.points.shape[1] == 1 or min(len(tested), search_rows) < _FEWEST_ROWS:
        return None
    unseen = np.zeros(len(rows.points), np.bool_)
    unseen[rng.permutation(tested)[: min(len(tested) // 3, confirming_rows)]] = True

    # The search sees its own test rows, and as many others as it can afford.
    searched = _first_rows([fold._replace(test=fold.test[~unseen[fold.test]]) for fold in folds], search_rows)
    seen = ~unseen & (rng.random_sample(len(unseen)) * len(unseen) < _MOST_VOTERS)
    seen[np.concatenate([fold.test for fold in searched])] = True
    searched = [fold.among(seen) for fold in searched]
    ks = setup.ks[setup.ks <= min(fold.voters(int(seen.sum())) for fold in searched)]
    if not len(ks):
        return None
    search = _descend if setup.beside_spaces else _search
    weights = search(rows.take(np.flatnonzero(seen)), searched, setup._replace(ks=ks), progress)
    if weights.min() == weights.max():
        return None

    confirming = [fold._replace(test=fold.test[unseen[fold.test]]) for fold in folds]
    validator = _Validator(rows, _first_rows(confirming, confirming_rows), setup)
    gain = validator.gain(validator.errors(np.ones_like(weights)), validator.errors(weights))
    return weights if gain > least_gain else None


def _first_rows(folds: list[Fold], count: int) -> list[Fold]:
    """Up to `count` test rows, from few folds, since each fold needs a tree for each trial."""
    chosen = []
    for fold in [fold for fold in folds if len(fold.test)][:_MOST_FOLDS]:
        if count > 0:
            chosen.append(fold._replace(test=fold.test[:count]))
        count -= len(fold.test)
    return chosen


def _descend(
    rows: Rows, folds: list[Fold], setup: Comparison, progress: Callable[[float], None]
) -> np.ndarray:
    scaled = [ScaledFold(rows, fold, setup.scaling, setup.unscaled) for fold in folds]
    return descend_weights(scaled, _WIDEST_RATIO, setup.hardware, progress)


def _search(
    rows: Rows, folds: list[Fold], setup: Comparison, progress: Callable[[float], None]
) -> np.ndarray:
    validator, columns = _Validator(rows, folds, setup), most_telling_first(rows)
    budget = int(np.clip(_WORK / (len(validator.row_of) * rows.points.size), _FEWEST_TRIALS, _MOST_TRIALS))
    weights = np.ones(rows.points.shape[1])
    errors, tried = validator.errors(weights), {weights.tobytes()}
    stride = _FACTOR
    while True:
        before = weights
        for group, factors in _steps(columns, stride):
            start = weights
            for factor in factors:
                while len(tried) <= budget:
                    proposal = weights.copy()
                    proposal[group] *= factor
                    key = (proposal / proposal.min()).tobytes()
                    if key in tried or proposal.max() > _WIDEST_RATIO * proposal.min():
                        break
                    tried.add(key)
                    proposed = validator.errors(proposal, rival=errors)
                    progress((len(tried) - 1) / budget)
                    if validator.gain(errors, proposed) < _STEP:
                        break
                    weights, errors = proposal, proposed
                if weights is not start:
                    break
        if weights is before and stride < _FACTOR:
            return weights
        stride = _FINE_FACTOR if weights is before else stride


def _steps(columns: np.ndarray, factor: float) -> Iterator[tuple[np.ndarray, tuple[float, ...]]]:
    """Columns to change together, and the factors to try on them."""
    size = len(columns) // 2
    while size > 2:
        yield columns[:size], (factor,)
        size //= 2
    for place in range(len(columns)):
        up_first = place < len(columns) / 2
        yield columns[place : place + 1], (factor, 1 / factor) if up_first else (1 / factor, factor)


def most_telling_first(rows: Rows) -> np.ndarray:
    """The columns that vary, by how much of the target's variance a few bins of each explain."""
    rows = rows.take(np.arange(0, len(rows.points), 1 + len(rows.points) // 5000))
    explained = np.full(rows.points.shape[1], -np.inf)
    for column, values in enumerate(rows.points.T):
        ordered = np.sort(values)
        bins = ordered[len(values) * np.arange(1, _BINS) // _BINS].searchsorted(values)
        if rows.class_count:
            cells = bins * rows.class_count + rows.targets
            sums = np.bincount(cells, minlength=_BINS * rows.class_count).reshape(_BINS, -1)
        else:
            centred = rows.targets - rows.targets.mean(axis=0)
            sums = np.column_stack([np.bincount(bins, output, _BINS) for output in centred.T])
        if ordered[0] < ordered[-1]:
            explained[column] = (
                np.square(sums).sum(axis=1) / np.bincount(bins, minlength=_BINS).clip(1)
            ).sum()
    return np.argsort(-explained, kind="stable")[: np.isfinite(explained).sum()]
