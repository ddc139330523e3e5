"""What searches return."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._search.protocol import MISSING


class Neighbors(NamedTuple):
    """The k best points for each query, best first. Unpacks as `distances, ids`.

    Where there are fewer than k, the id is `nearwood.MISSING` and the distance is infinite
    (negative for `farthest`).
    """

    distances: np.ndarray
    ids: np.ndarray

    @property
    def found(self) -> np.ndarray:
        """True where there is a neighbour."""
        return self.ids != MISSING


@dataclass(eq=False)
class Hits:
    """The points within a radius of each query, in flat arrays. They are nearest first, unless unordered.

    The hits of query `i` are at `offsets[i]:offsets[i + 1]`, and `hits[i]` gives them as
    `(distances, ids)`.
    """

    distances: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Neighbors:
        row = operator.index(query)
        if not -len(self) <= row < len(self):
            raise IndexError(f"query {row} is out of range for {len(self)} queries")
        row %= len(self)
        span = slice(int(self.offsets[row]), int(self.offsets[row + 1]))
        return Neighbors(self.distances[span], self.ids[span])

    def __iter__(self) -> Iterator[Neighbors]:
        return (Neighbors(self.distances[a:b], self.ids[a:b]) for a, b in pairwise(self.offsets.tolist()))


class SpanningTree(NamedTuple):
    """The edges of a minimum spanning tree, shortest first. Unpacks as `distances, pairs`."""

    distances: np.ndarray
    pairs: np.ndarray  #: (edges, 2) ids


class Normals(NamedTuple):
    """The shape of each neighbourhood. Unpacks as `vectors, variances`."""

    vectors: np.ndarray  #: of length 1, along which the points vary least. NaN where they fix no direction.
    variances: np.ndarray  #: along the principal axes, ascending


# Pickles name the public place.
Neighbors.__module__ = Hits.__module__ = SpanningTree.__module__ = Normals.__module__ = "nearwood"


def rows_of(flat: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    return [flat[start:stop] for start, stop in pairwise(offsets.tolist())]
