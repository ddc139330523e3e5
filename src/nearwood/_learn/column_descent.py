"""Column weights by gradient descent, which moves all of them at once and needs only a few searches.

Each round finds the test rows' neighbours under Manhattan distance. It then changes the weights so that a
vote of those neighbours, weighted by exp(-distance), has less squared error.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._indexes.hardware import Hardware
from .._indexes.rows import is_other_row
from .._indexes.zero_vectors import row_index
from .trials import ScaledFold

_NEIGHBOURS, _ROUNDS, _STEPS = 24, 6, 4
_STRIDE = 0.6  # the most that a step changes the logarithm of a weight
_CERTAIN = 3.0  # in standard errors: a slope that is less clear than this gets a shorter step
_FIRST_SPAN = 4.0  # the mean distance from the nearest neighbour to the last, at the start
_FEWEST_ROWS, _MOST_ROWS, _WORK, _MOST_GAPS = (
    300,
    3000,
    2 * 10**9,
    10**7,
)  # work is queries x voters x columns


class _Neighbours(NamedTuple):
    gaps: np.ndarray  # (queries, neighbours, columns) each column's part of the distance
    misses: np.ndarray  # (queries, neighbours, outputs) of each neighbour's own vote
    votes: np.ndarray  # (queries, neighbours) 0 for a query's own row
    importance: np.ndarray  # (queries,)


def affordable_rows(voters: int, columns: int) -> int:
    """How many test rows to descend on."""
    by_work = max(_WORK // (voters * columns), _FEWEST_ROWS)
    return min(by_work, _MOST_ROWS, _MOST_GAPS // (_NEIGHBOURS * columns))


def _neighbours(fold: ScaledFold, weights: np.ndarray, k: int, hardware: Hardware) -> _Neighbours:
    points, queries = fold.train.points * weights, fold.queries * weights
    rows = row_index(points, "manhattan", hardware).nearest(queries, k).ids
    votes, targets = fold.train.weights[rows], fold.train.targets[rows]
    if fold.fold.train is None:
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


def descend_weights(
    folds: list[ScaledFold], widest_ratio: float, hardware: Hardware, progress: Callable[[float], None]
) -> np.ndarray:
    """The smallest weight is 1, and each has three digits, since more would mean nothing."""
    weights, inverse_temperature = np.ones(folds[0].queries.shape[1]), 0.0
    k = min(_NEIGHBOURS, *(len(fold.train.points) for fold in folds))
    for done in range(_ROUNDS):
        found = [_neighbours(fold, weights, k, hardware) for fold in folds]
        near = found[0] if len(found) == 1 else _Neighbours(*map(np.concatenate, zip(*found, strict=True)))
        if not inverse_temperature:
            span = (near.gaps[:, -1].sum(axis=1) - near.gaps[:, min(1, k - 1)].sum(axis=1)).mean()
            inverse_temperature = _FIRST_SPAN / span if span > 0 else 1.0
        factors = np.full(len(weights), inverse_temperature)
        for _ in range(_STEPS):
            factors *= np.exp(_STRIDE * (_clarity(near, factors) / _CERTAIN).clip(-1, 1))
        weights = weights * factors
        inverse_temperature = weights.max()
        weights = (weights / inverse_temperature).clip(1 / widest_ratio)
        progress((done + 1) / _ROUNDS)
    return np.array([float(f"{weight:.3g}") for weight in weights / weights.min()])
