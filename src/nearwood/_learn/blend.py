"""A prediction as one vote, cast by the neighbours in several spaces and by a prior."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._core.archive import PlainState
from .._indexes.hardware import Hardware
from .._search.protocol import NOT_STORED
from .checks import as_positive, record_from
from .space.mapping import Space
from .targets import Rows
from .votes.counting import TIE
from .votes.index import RESULTS_AT_ONCE, Tally, VoteIndex, weights_by_distance
from .votes.rules import Weights


def _softmax(inverse_temperature: float, distances: np.ndarray) -> np.ndarray:
    return np.exp((inverse_temperature * (distances[:, :1] - distances)).clip(-50, 0))


def softmax_weights(inverse_temperatures: np.ndarray) -> list[Weights]:
    """For each inverse temperature b, the weighting exp(-b * distance)."""
    return [partial(_softmax, inverse_temperature) for inverse_temperature in inverse_temperatures.tolist()]


def in_pieces(queries: np.ndarray, own_rows: np.ndarray | None, size: int) -> Iterator[tuple[Any, ...]]:
    """Where each piece starts, with its queries and their own rows. Pieces bound the memory in use."""
    for start in range(0, len(queries), size + 1):
        piece = slice(start, start + size + 1)
        yield start, queries[piece], None if own_rows is None else own_rows[piece]


class Vote(NamedTuple):
    """The vote of the k nearest rows in one space, under a mix of weightings."""

    vote_index: VoteIndex
    k: int
    weightings: Sequence[Weights]
    mix: np.ndarray  #: sums to 1

    def tally(self, queries: np.ndarray, own_rows: np.ndarray | None, with_shares: bool) -> Tally:
        """Indexed by weighting and query."""
        found = self.vote_index.vote(
            queries, own_rows, np.array([self.k]), self.weightings, None, with_shares
        )
        return Tally(*(part[:, 0] for part in found))

    def means(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The (queries, classes) shares, or the (queries, outputs) mean targets."""
        predictions, _, shares = self.tally(queries, own_rows, with_shares=True)
        return np.einsum("w,wqo->qo", self.mix, shares if self.vote_index.class_count else predictions)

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
    inverse_temperatures: np.ndarray
    temperature_shares: np.ndarray


class LearnedSpace(NamedTuple):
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


class CastVote(NamedTuple):
    """A vote, with the queries that it is cast on and its share in each."""

    vote: Vote
    asked: np.ndarray
    shares: np.ndarray  #: of the whole vote, for each query asked
    queries: np.ndarray  #: in the vote's space
    own_rows: np.ndarray | None


class Blend:
    """Queries are scaled as `rows` are. `own_rows` names the training row that each must not see."""

    def __init__(
        self, rows: Rows, plain: Vote, spaces: list[LearnedSpace], mix: Mix, hardware: Hardware
    ) -> None:
        self.rows, self.plain, self.spaces, self.mix, self.hardware = rows, plain, spaces, mix, hardware
        self.prior = class_prior(rows) if rows.class_count else np.zeros(rows.targets.shape[1])

    @classmethod
    def of_plain(cls, rows: Rows, settings: PlainState, hardware: Hardware) -> "Blend":
        index = VoteIndex(rows, settings["metric"], hardware)
        plain = Vote(index, settings["n_neighbors"], [settings["weights"]], np.ones(1))
        return cls(rows, plain, [], Mix(0.0, 1.0, 0.0, 1, np.ones(1), np.ones(1)), hardware)

    def vote_in(self, learned: LearnedSpace) -> Vote:
        return Vote(
            learned.vote_index,
            self.mix.k,
            softmax_weights(self.mix.inverse_temperatures),
            self.mix.temperature_shares,
        )

    def learned_votes(self, queries: np.ndarray, own_rows: np.ndarray | None) -> Iterator[CastVote]:
        """Their shares sum to 1. A training row is left to the spaces that never saw it, if there are any."""
        is_asked = np.ones((len(self.spaces), len(queries)), np.bool_)
        if own_rows is not None and self.spaces:
            is_asked = np.array([learned.unseen[own_rows] for learned in self.spaces])
            is_asked |= (own_rows == NOT_STORED) | ~is_asked.any(axis=0)
        for learned, asked in zip(self.spaces, map(np.flatnonzero, is_asked), strict=True):
            if len(asked):
                placed = learned.space.coordinates(queries[asked], self.hardware.threads)
                own = None if own_rows is None else own_rows[asked]
                yield CastVote(self.vote_in(learned), asked, 1 / is_asked[:, asked].sum(axis=0), placed, own)

    def plain_vote(self, queries: np.ndarray, own_rows: np.ndarray | None) -> CastVote:
        return CastVote(self.plain, np.arange(len(queries)), np.ones(len(queries)), queries, own_rows)

    def _votes(self, queries: np.ndarray, own_rows: np.ndarray | None) -> Iterator[CastVote]:
        for cast in self.learned_votes(queries, own_rows):
            yield cast._replace(shares=cast.shares * self.mix.learned)
        if self.mix.plain:
            cast = self.plain_vote(queries, own_rows)
            yield cast._replace(shares=cast.shares * self.mix.plain)

    def means(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The (queries, classes) probabilities, or the (queries, outputs) predictions."""
        means = np.tile(self.mix.prior * self.prior, (len(queries), 1))
        width = len(self.prior) * len(self.mix.inverse_temperatures) + queries.shape[1]
        for start, *asked in in_pieces(queries, own_rows, RESULTS_AT_ONCE // width):
            for cast in self._votes(*asked):
                means[start + cast.asked] += cast.shares[:, None] * cast.vote.means(
                    cast.queries, cast.own_rows
                )
        return means

    def class_shares(self, queries: np.ndarray, own_rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the winners. Plain KNN breaks its own ties, unless the prior does."""
        if self.spaces:
            shares = self.means(queries, own_rows)
            return shares, shares.argmax(axis=1)
        (winners,), _, (shares,) = self.plain.tally(queries, own_rows, with_shares=True)
        if self.mix.prior:
            shares = (1 - self.mix.prior) * shares + self.mix.prior * self.prior
            overruled = shares.max(axis=1) > shares[np.arange(len(shares)), winners] * (1 + TIE)
            winners = np.where(overruled, shares.argmax(axis=1), winners)
        return shares, winners

    def predictions(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The winning class numbers, or the mean targets."""
        if self.mix.plain == 1:
            return self.plain.tally(queries, own_rows, with_shares=False).predictions[0]
        if not self.rows.class_count:
            return self.means(queries, own_rows)
        pieces = in_pieces(queries, own_rows, RESULTS_AT_ONCE // self.rows.class_count)  # they may be many
        return np.concatenate([self.class_shares(*asked)[1] for _, *asked in pieces])

    def shares(self, queries: np.ndarray, own_rows: np.ndarray | None) -> csr_array:
        """Each (query, training row)'s share of the vote."""
        total = csr_array((len(queries), len(self.rows.points)))
        for cast in self._votes(queries, own_rows):
            blocks = cast.vote.voters(cast.queries, cast.own_rows, self.rows.weights)
            query, _, rows, shares = map(np.concatenate, zip(*blocks, strict=True))
            total += csr_array((shares * cast.shares[query], (cast.asked[query], rows)), total.shape)
        return total

    def state(self) -> PlainState:
        spaces = [learned.space.state() | {"unseen": learned.unseen} for learned in self.spaces]
        return self.mix._asdict() | {"spaces": spaces}

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows, plain: Vote, hardware: Hardware) -> "Blend":
        mix, (count, width) = record_from(Mix, state), rows.points.shape
        spaces = []
        for saved in state["spaces"]:
            space, unseen = Space.from_state(saved, width), np.asarray(saved["unseen"], np.bool_)
            spaces.append(LearnedSpace(space, unseen.reshape(count), space_index(space, rows, hardware)))
        agree = (
            all(
                min(shares) >= 0 and np.isclose(sum(shares), 1)
                for shares in (mix[:3], mix.temperature_shares)
            )
            and mix.inverse_temperatures.shape == mix.temperature_shares.shape
            and bool(spaces) == (mix.learned > 0)
            and as_positive(mix.k, "k") <= count
        )
        if not agree:
            raise ValueError("its parts do not agree")
        return cls(rows, plain, spaces, mix, hardware)
