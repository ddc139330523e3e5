"""A prediction as one vote, cast by the neighbours in several spaces and by a prior."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._indexes.rows import Hardware
from .._learn.space.mapping import Space
from .._learn.votes.rules import Weights
from .._search.protocol import NOT_STORED
from ._estimator import PlainState
from ._folds import RESULTS_AT_ONCE
from ._options import as_positive
from ._vote_index import Rows, VoteIndex, weights_by_distance


def _fading(heat: float, distances: np.ndarray) -> np.ndarray:
    return np.exp((heat * (distances[:, :1] - distances)).clip(-50, 0))


def fadings(heats: np.ndarray) -> list[Weights]:
    """For each heat, the weighting exp(-heat * distance)."""
    return [partial(_fading, heat) for heat in heats.tolist()]


class Voice(NamedTuple):
    """The vote of the k nearest rows in one space, under a mix of weightings."""

    vote_index: VoteIndex
    k: int
    weightings: Sequence[Weights]
    mix: np.ndarray  #: sums to 1

    def means(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The (queries, classes) shares, or the (queries, outputs) mean targets."""
        votes = self.vote_index.vote(queries, own_rows, np.array([self.k]), self.weightings, with_shares=True)
        means = votes.shares if self.vote_index.class_count else votes.predictions
        return np.einsum("w,wqo->qo", self.mix, means[:, 0])

    def voters(
        self, queries: np.ndarray, own_rows: np.ndarray | None, row_weights: np.ndarray
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Blocks of flat arrays, nearest voter first: the query, and the distance, row and share."""
        for near in self.vote_index.neighbourhoods(queries, own_rows, np.array([self.k])):
            query, place, rows = self.vote_index.voters(near)
            shares = np.zeros(len(rows))
            for weighting, part in zip(self.weightings, self.mix, strict=True):
                nearness = weights_by_distance(near, weighting)
                votes = row_weights[rows] * (nearness[query, place] if len(nearness) else 1)
                shares += part * votes / np.bincount(query, votes)[query]
            yield near.queries[query], near.distances[query, place], rows, shares


class Mix(NamedTuple):
    """The settings of a blend. The three shares sum to 1."""

    learned: float
    plain: float
    prior: float
    k: int  #: in each learned space
    heats: np.ndarray
    heat_shares: np.ndarray


class Member(NamedTuple):
    space: Space
    unseen: np.ndarray  #: marks the rows that it was not trained on
    vote_index: VoteIndex


def space_index(space: Space, rows: Rows, hardware: Hardware) -> VoteIndex:
    coordinates = space.coordinates(rows.points, hardware.threads)
    return VoteIndex(rows._replace(points=coordinates), "euclidean", hardware)


def class_prior(rows: Rows) -> np.ndarray:
    """Each class's share of the training rows' weight. A class with none gets a little."""
    totals = np.bincount(rows.targets, rows.weights, rows.class_count)
    totals[totals == 0] = rows.weights.min() / 2
    return totals / totals.sum()


class Part(NamedTuple):
    """What one voice has to say about some of the queries."""

    voice: Voice
    asked: np.ndarray
    shares: np.ndarray  #: of the whole vote, for each query asked
    queries: np.ndarray  #: in the voice's space
    own_rows: np.ndarray | None


class Blend:
    """Queries are scaled as `rows` are. `own_rows` names the training row that each must not see."""

    def __init__(self, rows: Rows, plain: Voice, members: list[Member], mix: Mix, hardware: Hardware) -> None:
        self.rows, self.plain, self.members, self.mix, self.hardware = rows, plain, members, mix, hardware
        self.prior = class_prior(rows) if rows.class_count else np.zeros(rows.targets.shape[1])

    @classmethod
    def of_plain(cls, rows: Rows, plain: Voice, hardware: Hardware) -> "Blend":
        return cls(rows, plain, [], Mix(0.0, 1.0, 0.0, 1, np.ones(1), np.ones(1)), hardware)

    def voice_of(self, member: Member) -> Voice:
        return Voice(member.vote_index, self.mix.k, fadings(self.mix.heats), self.mix.heat_shares)

    def learned_parts(self, queries: np.ndarray, own_rows: np.ndarray | None) -> Iterator[Part]:
        """Their shares sum to 1. A training row is left to the spaces that never saw it, if there are any."""
        heard = np.ones((len(self.members), len(queries)), np.bool_)
        if own_rows is not None and self.members:
            heard = np.array([member.unseen[own_rows] for member in self.members])
            heard |= (own_rows == NOT_STORED) | ~heard.any(axis=0)
        for member, asked in zip(self.members, map(np.flatnonzero, heard), strict=True):
            if len(asked):
                placed = member.space.coordinates(queries[asked], self.hardware.threads)
                own = None if own_rows is None else own_rows[asked]
                yield Part(self.voice_of(member), asked, 1 / heard[:, asked].sum(axis=0), placed, own)

    def plain_part(self, queries: np.ndarray, own_rows: np.ndarray | None) -> Part:
        return Part(self.plain, np.arange(len(queries)), np.ones(len(queries)), queries, own_rows)

    def _parts(self, queries: np.ndarray, own_rows: np.ndarray | None) -> Iterator[Part]:
        for part in self.learned_parts(queries, own_rows):
            yield part._replace(shares=part.shares * self.mix.learned)
        if self.mix.plain:
            part = self.plain_part(queries, own_rows)
            yield part._replace(shares=part.shares * self.mix.plain)

    def means(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The (queries, classes) probabilities, or the (queries, outputs) predictions."""
        means = np.tile(self.mix.prior * self.prior, (len(queries), 1))
        step = 1 + RESULTS_AT_ONCE // (len(self.prior) * len(self.mix.heats) + queries.shape[1])
        for start in range(0, len(queries), step):
            piece = slice(start, start + step)
            for part in self._parts(queries[piece], None if own_rows is None else own_rows[piece]):
                means[start + part.asked] += part.shares[:, None] * part.voice.means(
                    part.queries, part.own_rows
                )
        return means

    def shares(self, queries: np.ndarray, own_rows: np.ndarray | None) -> csr_array:
        """Each (query, training row)'s share of the vote."""
        total = csr_array((len(queries), len(self.rows.points)))
        for part in self._parts(queries, own_rows):
            blocks = part.voice.voters(part.queries, part.own_rows, self.rows.weights)
            query, _, rows, shares = map(np.concatenate, zip(*blocks, strict=True))
            total += csr_array((shares * part.shares[query], (part.asked[query], rows)), total.shape)
        return total

    def state(self) -> PlainState:
        spaces = [member.space.state() | {"unseen": member.unseen} for member in self.members]
        return self.mix._asdict() | {"spaces": spaces}

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows, plain: Voice, hardware: Hardware) -> "Blend":
        mix, (count, width) = Mix(*(state[name] for name in Mix._fields)), rows.points.shape
        members = []
        for saved in state["spaces"]:
            space, unseen = Space.from_state(saved, width), np.asarray(saved["unseen"], np.bool_)
            members.append(Member(space, unseen.reshape(count), space_index(space, rows, hardware)))
        agree = (
            all(min(shares) >= 0 and np.isclose(sum(shares), 1) for shares in (mix[:3], mix.heat_shares))
            and mix.heats.shape == mix.heat_shares.shape
            and bool(members) == (mix.learned > 0)
            and as_positive(mix.k, "k") <= count
        )
        if not agree:
            raise ValueError("its parts do not agree")
        return cls(rows, plain, members, mix, hardware)
