"""A prediction as one vote, cast by the neighbours in several spaces and by a prior."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._core.archive import PlainState, check_parts
from .._indexes.hardware import Hardware
from .._search.protocol import NOT_STORED
from .checks import as_positive, record_from
from .repeats import RepeatVote
from .space.mapping import Space
from .targets import Rows
from .votes.counting import TIE
from .votes.index import RESULTS_AT_ONCE, VoteIndex
from .votes.vote import CastVote, Vote, softmax_weights

_MOST_ADDED = 1 / 16  # of the rows. Past that, all are indexed anew.


def in_pieces(queries: np.ndarray, own_rows: np.ndarray | None, size: int) -> Iterator[tuple[Any, ...]]:
    """Where each piece starts, with its queries and their own rows. Pieces bound the memory in use."""
    for start in range(0, len(queries), size + 1):
        piece = slice(start, start + size + 1)
        yield start, queries[piece], None if own_rows is None else own_rows[piece]


class Mix(NamedTuple):
    """The settings of a blend. The three shares sum to 1."""

    learned: float
    plain: float
    prior: float
    k: int  #: in each learned space
    inverse_temperatures: np.ndarray
    temperature_shares: np.ndarray


_PLAIN_ALONE = Mix(0.0, 1.0, 0.0, 1, np.ones(1), np.ones(1))


class LearnedSpace(NamedTuple):
    space: Space
    unseen: np.ndarray  #: marks the rows that it was not trained on
    vote_index: VoteIndex

    @classmethod
    def of(cls, space: Space, unseen: np.ndarray, rows: Rows, hardware: Hardware) -> "LearnedSpace":
        coordinates = space.coordinates(rows.points, hardware.threads)
        return cls(space, unseen, VoteIndex(rows._replace(points=coordinates), "euclidean", hardware))


def class_prior(rows: Rows) -> np.ndarray:
    """Each class's share of the training rows' weight. A class with none gets a little."""
    totals = np.bincount(rows.targets, rows.weights, rows.class_count)
    totals[totals == 0] = rows.weights.min() / 2
    return totals / totals.sum()


@dataclass
class Blend:
    """Queries are scaled as `rows` are. `own_rows` names the training row that each must not see."""

    rows: Rows
    plain: Vote
    hardware: Hardware
    spaces: Sequence[LearnedSpace] = ()
    mix: Mix = _PLAIN_ALONE
    repeats: RepeatVote | None = None

    def __post_init__(self) -> None:
        rows = self.rows
        self.prior = class_prior(rows) if rows.class_count else np.zeros(rows.targets.shape[1])

    @classmethod
    def of_plain(cls, rows: Rows, settings: PlainState, hardware: Hardware) -> "Blend":
        index = VoteIndex(rows, settings["metric"], hardware)
        return cls(rows, Vote(index, settings["n_neighbors"], [settings["weights"]], np.ones(1)), hardware)

    def cast_by(self, rows: Rows, spaces: Sequence[LearnedSpace] = ()) -> "Blend":
        """The same vote from other rows, in these of its spaces. It knows no row as its own."""
        index, count = VoteIndex(rows, self.plain.vote_index.metric, self.hardware), len(rows.points)
        unseen = np.zeros(count, np.bool_)
        placed = [LearnedSpace.of(each.space, unseen, rows, self.hardware) for each in spaces]
        mix = self.mix._replace(k=min(self.mix.k, count)) if spaces else _PLAIN_ALONE
        plain = self.plain._replace(vote_index=index, k=min(self.plain.k, count))
        return Blend(rows, plain, self.hardware, placed, mix)

    def extended(self, more: Rows) -> "Blend":
        """The same vote, which these rows cast too."""
        points, targets, weights = map(np.concatenate, zip(self.rows[:3], more[:3], strict=True))
        rows, hardware, spaces = Rows(points, targets, weights, more.class_count), self.hardware, []
        for space, unseen, index in self.spaces:
            index = index.extended(space.coordinates(more.points, hardware.threads), rows, hardware)
            spaces.append(LearnedSpace(space, np.append(unseen, more.weights > 0), index))
        plain = self.plain._replace(vote_index=self.plain.vote_index.extended(more.points, rows, hardware))
        repeats = self.repeats and self.repeats.extended(more.points, rows, hardware)
        grown = Blend(rows, plain, hardware, spaces, self.mix, repeats)
        if len(plain.vote_index.added) <= _MOST_ADDED * len(points):
            return grown
        return Blend.from_state(grown.state(), rows, self.cast_by(rows).plain, hardware)

    @property
    def is_plain(self) -> bool:
        """Whether the only rows that vote are those of plain KNN."""
        return not (self.spaces or self.repeats)

    def learned_votes(self, queries: np.ndarray, own_rows: np.ndarray | None) -> Iterator[CastVote]:
        """Their shares sum to 1. A training row is left to the spaces that never saw it, if there are any."""
        is_asked = np.ones((len(self.spaces), len(queries)), np.bool_)
        if own_rows is not None and self.spaces:
            is_asked = np.array([learned.unseen[own_rows] for learned in self.spaces])
            is_asked |= (own_rows == NOT_STORED) | ~is_asked.any(axis=0)
        weightings = softmax_weights(self.mix.inverse_temperatures)
        for learned, asked in zip(self.spaces, map(np.flatnonzero, is_asked), strict=True):
            if len(asked):
                placed = learned.space.coordinates(queries[asked], self.hardware.threads)
                own = None if own_rows is None else own_rows[asked]
                vote = Vote(learned.vote_index, self.mix.k, weightings, self.mix.temperature_shares)
                yield CastVote(vote, asked, 1 / is_asked[:, asked].sum(axis=0), placed, own)

    def plain_vote(self, queries: np.ndarray, own_rows: np.ndarray | None) -> CastVote:
        return CastVote(self.plain, np.arange(len(queries)), np.ones(len(queries)), queries, own_rows)

    def _votes(self, queries: np.ndarray, own_rows: np.ndarray | None) -> tuple[list[CastVote], np.ndarray]:
        """Every vote that rows cast, and the share of each query's that is left for the prior."""
        learned = self.learned_votes(queries, own_rows)
        votes = [cast._replace(shares=cast.shares * self.mix.learned) for cast in learned]
        if self.mix.plain:
            cast = self.plain_vote(queries, own_rows)
            votes.append(cast._replace(shares=cast.shares * self.mix.plain))
        rest = np.ones(len(queries))
        if self.repeats and own_rows is None and (repeated := self.repeats.cast(queries)):
            rest[repeated.asked] -= repeated.shares
            votes = [*(cast._replace(shares=cast.shares * rest[cast.asked]) for cast in votes), repeated]
        return votes, rest * self.mix.prior

    def means(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The (queries, classes) probabilities, or the (queries, outputs) predictions."""
        means = np.empty((len(queries), len(self.prior)))
        width = len(self.prior) * len(self.mix.inverse_temperatures) + queries.shape[1] + 64
        for start, *asked in in_pieces(queries, own_rows, RESULTS_AT_ONCE // width):
            votes, left = self._votes(*asked)
            means[start : start + len(left)] = left[:, None] * self.prior
            for cast in votes:
                voted = cast.vote.means(cast.queries, cast.own_rows)
                means[start + cast.asked] += cast.shares[:, None] * voted
        return means

    def class_shares(self, queries: np.ndarray, own_rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the winners. Plain KNN breaks its own ties, unless the prior does."""
        if not self.is_plain:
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
        if self.is_plain and not self.mix.prior:
            return self.plain.tally(queries, own_rows, with_shares=False).predictions[0]
        if not self.rows.class_count:
            return self.means(queries, own_rows)
        pieces = in_pieces(queries, own_rows, RESULTS_AT_ONCE // self.rows.class_count)  # they may be many
        return np.concatenate([self.class_shares(*asked)[1] for _, *asked in pieces])

    def shares(self, queries: np.ndarray, own_rows: np.ndarray | None, most: int = sys.maxsize) -> csr_array:
        """Each (query, training row)'s share of the vote."""
        total = csr_array((len(queries), len(self.rows.points)))
        for cast in self._votes(queries, own_rows)[0]:
            blocks = cast.vote.voters(cast.queries, cast.own_rows, most)
            query, _, rows, shares = map(np.concatenate, zip(*blocks, strict=True))
            total += csr_array((shares * cast.shares[query], (cast.asked[query], rows)), total.shape)
        return total

    def state(self) -> PlainState:
        spaces = [learned.space.state() | {"unseen": learned.unseen} for learned in self.spaces]
        return self.mix._asdict() | {"spaces": spaces, "repeats": self.repeats and self.repeats.state()}

    @classmethod
    def from_state(cls, state: PlainState, rows: Rows, plain: Vote, hardware: Hardware) -> "Blend":
        mix, (count, width) = record_from(Mix, state), rows.points.shape
        spaces = []
        for saved in state["spaces"]:
            space, unseen = Space.from_state(saved, width), np.asarray(saved["unseen"], np.bool_)
            spaces.append(LearnedSpace.of(space, unseen.reshape(count), rows, hardware))
        wholes = mix[:3], mix.temperature_shares
        check_parts(
            all(min(shares) >= 0 and np.isclose(sum(shares), 1) for shares in wholes)
            and mix.inverse_temperatures.shape == mix.temperature_shares.shape
            and bool(spaces) == (mix.learned > 0)
            and as_positive(mix.k, "k") <= count
        )
        repeats = state.get("repeats") and RepeatVote.from_state(state["repeats"], rows, hardware)
        return cls(rows, plain, hardware, spaces, mix, repeats or None)
