"""Learns how much each column should count in plain KNN, by gradient descent.

Each round finds the test rows' neighbours under Manhattan distance. It then changes the weights so that a
vote of those neighbours, weighted by exp(-distance), has less squared error (Brier's, for classes). A
descent can fit noise, so its result must also win on rows that it never saw.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._indexes.hardware import Hardware
from .._indexes.rows import is_other_row
from .._indexes.zero_vectors import row_index
from .folds import Fold
from .options import Grid
from .progress import Progress
from .scoring import ScaledFold, Trial
from .targets import Rows

_NEIGHBOURS, _ROUNDS, _STEPS = 24, 6, 4
_STRIDE = 0.6  # the most that a step changes the logarithm of a weight
_CERTAIN = 3.0  # in standard errors: a slope that is less clear than this gets a shorter step
_FIRST_SPAN = 4.0  # the mean distance from the nearest neighbour to the last, at the start
_WIDEST_RATIO, _LEAST_GAIN = 1024, 1.0  # the gain is in standard errors
_FEWEST_ROWS, _USUAL_ROWS, _MOST_ROWS = 30, 300, 3000
_WORK, _MOST_GAPS = 2 * 10**9, 10**7  # work is queries x voters x columns
_MOST_FOLDS, _MOST_VOTERS, _CONFIRMING_ROWS = 5, 30_000, 1000


def learn_column_weights(
    rows: Rows, folds: list[Fold], grid: Grid, unscaled: np.ndarray, hardware: Hardware,
    rng: np.random.RandomState, progress: Progress,
) -> np.ndarray | None:  # fmt: skip
    """None unless some weights beat equal ones beyond noise, under the grid's one scaling and metric."""
    tested, (count, width) = np.unique(np.concatenate([fold.test for fold in folds])), rows.points.shape
    by_work = max(_WORK // (min(count, _MOST_VOTERS) * width), _USUAL_ROWS)
    affordable = min(by_work, _MOST_ROWS, _MOST_GAPS // (_NEIGHBOURS * width))
    if width == 1 or min(len(tested), affordable) < _FEWEST_ROWS:
        return None
    unseen = np.zeros(count, np.bool_)
    unseen[rng.permutation(tested)[: min(len(tested) // 3, _CONFIRMING_ROWS)]] = True

    # The descent sees its own test rows, and as many others as it can afford.
    searched = _first_rows(folds, ~unseen, affordable)
    seen = ~unseen & (rng.random_sample(count) * count < _MOST_VOTERS)
    seen[np.concatenate([fold.test for fold in searched])] = True
    some, searched = rows.take(np.flatnonzero(seen)), [fold.among(seen) for fold in searched]
    if min(fold.voters for fold in searched) < grid.ks[0]:
        return None
    scaled = partial(ScaledFold, scaling=grid.scalings[0], unscaled=unscaled)
    weights = _descend([scaled(some, fold) for fold in searched], hardware, progress)
    if weights.min() == weights.max():
        return None
    confirming = [scaled(rows, fold) for fold in _first_rows(folds, unseen, _CONFIRMING_ROWS)]
    return weights if _gain(confirming, weights, grid, hardware) > _LEAST_GAIN else None


def _first_rows(folds: list[Fold], allowed: np.ndarray, count: int) -> list[Fold]:
    """Up to `count` of the allowed test rows, from few folds, since each needs a tree for each trial."""
    chosen = []
    for fold in folds:
        if len(test := fold.test[allowed[fold.test]][:count]):
            chosen.append(fold._replace(test=test))
            count -= len(test)
    return chosen[:_MOST_FOLDS]


def _gain(folds: list[ScaledFold], weights: np.ndarray, grid: Grid, hardware: Hardware) -> float:
    """The fall in error from equal weights, in standard errors. A row that several folds test counts once."""
    tests = np.concatenate([each.fold.test for each in folds])
    row_weights = np.concatenate([each.importance for each in folds])

    def errors_under(weights: np.ndarray | None) -> np.ndarray:
        trials = (Trial(fold, grid.metrics[0], weights, hardware) for fold in folds)
        pieces = [
            part.errors for each in trials for _, part in each.votes_in_pieces(grid.ks, grid.weightings)
        ]
        errors = np.concatenate(pieces, axis=-1).reshape(-1, len(tests))
        return errors[np.einsum("sq,q", errors, row_weights).argmin()]

    old, new = errors_under(None), errors_under(weights)
    gains = np.bincount(tests, (old - new) * row_weights)
    if not (largest := np.abs(gains).max()) > 1e-9 * old.max():  # nothing but rounding
        return 0.0
    return float((gains / largest).sum() / np.sqrt(np.square(gains / largest).sum()))


# ---- The descent


class _Neighbours(NamedTuple):
    gaps: np.ndarray  # (queries, neighbours, columns) each column's part of the distance
    misses: np.ndarray  # (queries, neighbours, outputs) of each neighbour's own vote
    votes: np.ndarray  # (queries, neighbours) 0 for a query's own row
    importance: np.ndarray  # (queries,)


def _neighbours(fold: ScaledFold, weights: np.ndarray, k: int, hardware: Hardware) -> _Neighbours:
    points, queries = fold.train.points * weights, fold.queries * weights
    rows = row_index(points, "manhattan", hardware).nearest(queries, k).ids
    votes, targets = fold.train.weights[rows], fold.train.targets[rows]
    if fold.fold.leaves_one_out:
        votes = votes * is_other_row(rows, fold.fold.test[:, None])
    if fold.train.class_count:
        misses = (targets != fold.truth[:, None])[..., None].astype(np.float64)
    else:
        misses = targets - fold.truth[:, None]
    gaps = points[rows]
    gaps -= queries[:, None]
    return _Neighbours(np.abs(gaps, out=gaps), misses, votes, fold.importance)


def _clarity(near: _Neighbours, factors: np.ndarray) -> np.ndarray:
    """How far the error falls as each column's factor grows, in standard errors."""
    distances = np.where(near.votes > 0, np.einsum("qnc,c->qn", near.gaps, factors), np.inf)
    shares = near.votes * np.exp((distances.min(axis=1, keepdims=True) - distances).clip(-50))
    shares /= shares.sum(axis=1, keepdims=True)
    miss = np.einsum("qn,qno->qo", shares, near.misses)
    pulls = shares * np.einsum("qno,qo->qn", near.misses - miss[:, None], miss * near.importance[:, None])
    slopes = np.einsum("qn,qnc->qc", pulls, near.gaps) * factors  # which keeps their squares in range
    noise = np.sqrt(np.einsum("qc,qc->c", slopes, slopes))
    return np.divide(slopes.sum(axis=0), noise, out=np.zeros_like(noise), where=noise > 0)


def _descend(folds: list[ScaledFold], hardware: Hardware, progress: Progress) -> np.ndarray:
    """The smallest weight is 1, and each has three digits, since more would mean nothing."""
    weights, inverse_temperature = np.ones(folds[0].queries.shape[1]), 0.0
    k = min(_NEIGHBOURS, *(len(fold.train.points) for fold in folds))
    for done in range(_ROUNDS):
        found = [_neighbours(fold, weights, k, hardware) for fold in folds]
        near = _Neighbours(*map(np.concatenate, zip(*found, strict=True)))
        if not inverse_temperature:
            span = (near.gaps[:, -1].sum(axis=1) - near.gaps[:, min(1, k - 1)].sum(axis=1)).mean()
            inverse_temperature = _FIRST_SPAN / span if span > 0 else 1.0
        factors = np.full(len(weights), inverse_temperature)
        for _ in range(_STEPS):
            factors *= np.exp(_STRIDE * (_clarity(near, factors) / _CERTAIN).clip(-1, 1))
        weights = weights * factors
        inverse_temperature = weights.max()
        weights = (weights / inverse_temperature).clip(1 / _WIDEST_RATIO)
        progress((done + 1) / _ROUNDS)
    return np.array([float(f"{weight:.3g}") for weight in weights / weights.min()])
