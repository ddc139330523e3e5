"""Prediction intervals, by split conformal prediction with scaled residuals (Lei et al., 2018).

An interval's width is in proportion to the spread of the targets around the query. The factor is the one that
gave the wanted coverage on held-out training rows.
"""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from .._core.archive import PlainState
from .blend import Blend
from .checks import TooFew
from .targets import Rows
from .votes.index import VoteIndex

_NEIGHBOURS, _LEFT_OUT_ROWS = 24, 3000
_FLOOR = 0.25  # of the mean spread, added to each: a few neighbours can agree by chance


def spreads(index: VoteIndex, rows: Rows, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
    """The (queries, outputs) standard deviations of the nearest rows' targets."""
    found, k = np.empty((len(queries), rows.targets.shape[1])), min(_NEIGHBOURS, len(rows.points) - 1)
    for near in index.neighbourhoods(queries, own_rows, np.array([max(k, 1)])):
        query, _, voters = index.voters(near, most=4 * _NEIGHBOURS)
        counts = np.bincount(query)
        for output, values in enumerate(rows.targets[voters].T):
            centred = values - (np.bincount(query, values) / counts)[query]
            found[near.queries, output] = np.sqrt(np.bincount(query, np.square(centred)) / counts)
    return found


def blend_spreads(blend: Blend, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
    """The mean over the learned spaces, if there are any."""
    found = np.zeros((len(queries), blend.rows.targets.shape[1]))
    for part in (
        blend.learned_votes(queries, own_rows) if blend.spaces else [blend.plain_vote(queries, own_rows)]
    ):
        found[part.asked] += part.shares[:, None] * spreads(
            part.vote.vote_index, blend.rows, part.queries, part.own_rows
        )
    return found


class Residuals(NamedTuple):
    ratios: np.ndarray  #: (rows, outputs) of each held-out row's error to its spread plus the floor
    weights: np.ndarray
    floors: np.ndarray

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows) -> "Residuals":
        ratios, weights, floors = (np.asarray(state[name], np.float64) for name in cls._fields)
        outputs = rows.targets.shape[1]
        return cls(ratios.reshape(len(weights), outputs), weights, floors.reshape(outputs))

    def half_widths(self, around: np.ndarray, coverage: float) -> np.ndarray:
        count = len(self.ratios)
        if coverage * (count + 1) > count + 1e-9:
            needed, most = math.ceil(coverage / (1 - coverage) - 1e-6), 10_000 * count // (count + 1) / 10_000
            raise TooFew(
                f"a coverage of {coverage:g} needs {needed:,} held-out rows, and the model has {count:,}; "
                f"ask for at most {most:g}"
            )
        order = self.ratios.argsort(axis=0)
        covered = self.weights[order].cumsum(axis=0) / self.weights.mean()
        places = (covered < coverage * (count + 1) - 1e-6).sum(axis=0, keepdims=True).clip(max=count - 1)
        factors = np.take_along_axis(self.ratios, np.take_along_axis(order, places, 0), 0)
        return factors * (around + self.floors)


def as_coverage(value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"coverage must be a share between 0 and 1, such as 0.9, not {value!r:.60}")
    return float(value)


def residuals_of(
    truth: np.ndarray, predictions: np.ndarray, around: np.ndarray, weights: np.ndarray
) -> Residuals:
    floors = np.where(around.any(axis=0), _FLOOR * around.mean(axis=0), 1)
    return Residuals(np.abs(truth - predictions) / (around + floors), weights, floors)


def left_out_residuals(blend: Blend) -> Residuals:
    """Textbook KNN on independent rows needs nothing from the fit: any row can be left out."""
    if blend.plain.k >= len(blend.rows.points):
        raise TooFew("intervals need more training rows than n_neighbors; add rows, or lower it")
    own = np.random.default_rng(0).permutation(len(blend.rows.points))[:_LEFT_OUT_ROWS]
    points, truth, weights, _ = blend.rows.take(own)
    return residuals_of(truth, blend.means(points, own), blend_spreads(blend, points, own), weights)
