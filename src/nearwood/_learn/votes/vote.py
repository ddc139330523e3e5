"""The vote of the k nearest rows in one space: as a mean, or row by row."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .index import Tally, VoteIndex, weights_by_distance
from .rules import Weights


class Vote(NamedTuple):
    """The vote of the k nearest rows in one space, under a mix of weightings."""

    vote_index: VoteIndex
    k: int
    weightings: Sequence[Weights]
    mix: np.ndarray  #: sums to 1

    def tally(self, queries: np.ndarray, own_rows: np.ndarray | None, with_shares: bool) -> Tally:
        """Indexed by weighting and query."""
        ks = np.array([self.k])
        found = self.vote_index.vote(queries, own_rows, ks, self.weightings, with_shares=with_shares)
        return Tally(*(part[:, 0] for part in found))

    def means(self, queries: np.ndarray, own_rows: np.ndarray | None) -> np.ndarray:
        """The (queries, classes) shares, or the (queries, outputs) mean targets."""
        predictions, _, shares = self.tally(queries, own_rows, with_shares=True)
        return np.einsum("w,wqo->qo", self.mix, shares if self.vote_index.class_count else predictions)

    def voters(
        self, queries: np.ndarray, own_rows: np.ndarray | None, most: int = sys.maxsize
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Blocks of flat arrays, nearest voter first: the query, and the distance, row and share.

        Of more than `most` equal rows, that many cast the votes of all.
        """
        for near in self.vote_index.neighbourhoods(queries, own_rows, np.array([self.k])):
            query, place, rows = self.vote_index.voters(near, most)
            copies = self.vote_index.unique.sizes[near.unique[query, place]]
            weights = self.vote_index.cast.row_weights[rows] * (copies / most).clip(1)
            shares = np.zeros(len(rows))
            for weighting, part in zip(self.weightings, self.mix, strict=True):
                nearness = weights_by_distance(near, weighting)
                votes = weights * (nearness[query, place] if len(nearness) else 1)
                shares += part * votes / np.bincount(query, votes)[query]
            yield near.queries[query], near.distances[query, place], rows, shares


class CastVote(NamedTuple):
    """A vote, with the queries that it is cast on and its share in each."""

    vote: Vote
    asked: np.ndarray
    shares: np.ndarray  #: of the whole vote, for each query asked
    queries: np.ndarray  #: in the vote's space
    own_rows: np.ndarray | None


def _softmax(inverse_temperature: float, distances: np.ndarray) -> np.ndarray:
    powers = (distances[:, :1] - distances) * inverse_temperature
    return np.exp(np.maximum(powers, -50, out=powers), out=powers)


def softmax_weights(inverse_temperatures: np.ndarray) -> list[Weights]:
    """For each inverse temperature b, the weighting exp(-b * distance)."""
    return [partial(_softmax, inverse_temperature) for inverse_temperature in inverse_temperatures.tolist()]
