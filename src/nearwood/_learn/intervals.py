"""Quantiles and intervals, by split conformal prediction (Lei et al., 2018) on the voters' own distribution.

Each query gets an *outline*: a few quantiles of its voters' targets, mixed with those of a normal curve. A
value's *score* is its place on that outline, in standard deviations. The scores of held-out training rows
then say which place stands for each level.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._core.archive import PlainState
from .._tables.wording import TooFew
from .blend import Blend, in_pieces
from .targets import Rows
from .votes.index import VoteIndex

_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_PLACES = np.array(list(map(NormalDist().inv_cdf, _LEVELS)))
_NEIGHBOURS, _MOST_EQUAL_ROWS, _QUERIES_AT_ONCE = 24, 500, 1000
_FLOOR = 0.25  # of the mean spread, added to each: a few neighbours can agree by chance
VOTER_SHARE = 0.8
_ROWS_FOR_EACH_SIDE = 200  # with fewer, one score serves both
_HEAP = 0.02  # of the rows


class Outline(NamedTuple):
    """Each is indexed by query and output."""

    means: np.ndarray
    spreads: np.ndarray  #: the standard deviations of the nearest rows' targets
    offsets: np.ndarray  #: of the voters' quantiles from their mean, with a last axis of levels

    @classmethod
    def joined(cls, parts: Iterable["Outline"]) -> "Outline":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _spreads(index: VoteIndex, rows: Rows, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
    """The (queries, outputs) standard deviations of the nearest rows' targets."""
    found, k = np.empty((len(queries), rows.targets.shape[1])), min(_NEIGHBOURS, len(rows.points) - 1)
    for near in index.neighbourhoods(queries, own_rows, np.array([max(k, 1)])):
        query, _, voters = index.voters(near, most=4 * _NEIGHBOURS)
        counts = np.bincount(query)
        for output, values in enumerate(rows.targets[voters].T):
            centred = values - (np.bincount(query, values) / counts)[query]
            found[near.queries, output] = np.sqrt(np.bincount(query, np.square(centred)) / counts)
    return found


def _voter_quantiles(shares: csr_array, targets: np.ndarray) -> np.ndarray:
    order = targets.argsort(kind="stable")
    ranks = order.argsort()[shares.indices]
    by_target = csr_array((shares.data, ranks, shares.indptr), shares.shape).sorted_indices()
    ends = by_target.data.cumsum()
    firsts, lasts = by_target.indptr[:-1, None], by_target.indptr[1:, None] - 1
    middles = ends - by_target.data / 2  # all queries follow each other on this one scale
    wanted = ends[lasts] - 1 + _LEVELS
    return np.interp(wanted.clip(middles[firsts], middles[lasts]), middles, targets[order][by_target.indices])


def outline_of(blend: Blend, queries: np.ndarray, own_rows: np.ndarray | None) -> Outline:
    rows, parts, blend = blend.rows, [], replace(blend, repeats=None)
    for _, some, own in in_pieces(queries, own_rows, _QUERIES_AT_ONCE):
        shares = blend.shares(some, own, _MOST_EQUAL_ROWS)
        spreads = np.zeros((len(some), rows.targets.shape[1]))
        for cast in blend.learned_votes(some, own) if blend.spaces else [blend.plain_vote(some, own)]:
            in_space = _spreads(cast.vote.vote_index, rows, cast.queries, cast.own_rows)
            spreads[cast.asked] += cast.shares[:, None] * in_space
        means = shares @ rows.targets
        quantiles = np.stack([_voter_quantiles(shares, output) for output in rows.targets.T], axis=1)
        parts.append(Outline(means, spreads, quantiles - means[..., None]))
    return Outline.joined(parts)


def as_levels(values: object, name: str, example: str) -> np.ndarray:
    levels = np.asarray(values)
    are_floats = levels.dtype.kind == "f" and levels.ndim <= 1 and levels.size > 0
    if not (are_floats and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"{name} must be between 0 and 1, such as {example}, not {values!r:.60}")
    return levels.reshape(-1).astype(np.float64)


class Calibration(NamedTuple):
    scores: np.ndarray  #: (held-out rows, outputs)
    weights: np.ndarray
    floors: np.ndarray
    voter_share: float  #: of the outline
    is_signed: bool  #: whether each side of an interval goes by its own scores

    @classmethod
    def fit(
        cls, outline: Outline, truth: np.ndarray, weights: np.ndarray, voter_share: float = VOTER_SHARE
    ) -> "Calibration":
        floors = np.where(outline.spreads.any(axis=0), _FLOOR * outline.spreads.mean(axis=0), 1)
        is_signed = voter_share > 0 and len(truth) >= _ROWS_FOR_EACH_SIDE
        unscored = cls(truth, weights, floors, voter_share, is_signed)
        return unscored._replace(scores=_along(truth[..., None], unscored.knots(outline), _PLACES)[..., 0])

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows) -> "Calibration":
        scores, weights, floors = (np.asarray(state[name], np.float64) for name in cls._fields[:3])
        outputs = rows.targets.shape[1]
        shaped = scores.reshape(len(weights), outputs), weights, floors.reshape(outputs)
        return cls(*shaped, float(state["voter_share"]), bool(state["is_signed"]))

    def knots(self, outline: Outline) -> np.ndarray:
        """The values at `_PLACES`, which rise strictly."""
        normal = _PLACES * (outline.spreads + self.floors)[..., None]
        return outline.means[..., None] + self.voter_share * outline.offsets + (1 - self.voter_share) * normal

    def scores_at(self, levels: np.ndarray) -> np.ndarray:
        """As (outputs, levels). They never fall as the level rises."""
        count, coverages = len(self.scores), np.abs(2 * levels - 1)
        if (coverage := float(coverages.max())) * (count + 1) > count + 1e-9:
            needed, most = math.ceil(coverage / (1 - coverage) - 1e-6), 10_000 * count // (count + 1) / 10_000
            raise TooFew(
                f"a coverage of {coverage:g} needs {needed:,} held-out rows, and the model has {count:,}; "
                f"ask for at most {most:g}"
            )
        sizes = np.abs(self.scores)
        if not self.is_signed:
            return np.sign(levels - 0.5) * self._exceeding(sizes, coverages)
        upper, lower = self._exceeding(self.scores, levels), -self._exceeding(-self.scores, 1 - levels)
        found = np.where(levels > 0.5, upper, np.where(levels < 0.5, lower, (upper + lower) / 2))
        beyond_the_last = np.maximum(levels, 1 - levels) * (count + 1) > count + 1e-9
        return np.where(beyond_the_last, np.sign(levels - 0.5) * sizes.max(axis=0)[:, None], found)

    def _exceeding(self, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The least score that a new row stays under, with each of these probabilities."""
        found = []
        for output in scores.T:
            covered = self.weights[order := output.argsort()].cumsum() / self.weights.mean()
            ranks = covered.searchsorted(shares * (len(order) + 1) - 1e-6)
            found.append(output[order.take(ranks, mode="clip")])
        return np.array(found)

    def values(self, outline: Outline, scores: np.ndarray) -> np.ndarray:
        return _along(scores, _PLACES, self.knots(outline))


def _along(values: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Interpolates on the last axes. Past an end, the line from the middle to that end goes on."""
    old, new = old[..., None, :], new[..., None, :]
    gaps, middle = np.diff(old).clip(1e-300), len(_PLACES) // 2
    inside = (((values[..., None] - old[..., :-1]).clip(0, gaps) / gaps) * np.diff(new)).sum(axis=-1)
    found = new[..., 0] + inside
    for end, beyond in (0, np.minimum), (-1, np.maximum):
        run = np.abs(old[..., end] - old[..., middle]).clip(1e-300)
        found = found + beyond(values - old[..., end], 0) / run * np.abs(new[..., end] - new[..., middle])
    return found


def possible_range(targets: np.ndarray, keeps_sign: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each output stops at an end where its values heap up, and may keep its sign, if it has only one."""
    ends = []
    for extreme, outward in (targets.min(axis=0), -1), (targets.max(axis=0), 1):
        is_heap = (targets == extreme).sum(axis=0) >= max(_HEAP * len(targets), 5)
        limit = np.where(keeps_sign & (extreme * outward <= 0), 0, outward * np.inf)
        ends.append(np.where(is_heap, extreme, limit)[:, None])
    return ends[0], ends[1]


def widened(quantiles: np.ndarray, levels: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For rows that no voter resembles. They could be anywhere among the targets, and most of all far out."""
    tails = 2 * np.minimum(levels, 1 - levels) ** 2
    overall = np.quantile(targets, np.where(levels < 0.5, tails, 1 - tails), axis=0).T
    outer = np.where(levels < 0.5, np.minimum(quantiles, overall), np.maximum(quantiles, overall))
    return np.where(levels == 0.5, quantiles, outer)
