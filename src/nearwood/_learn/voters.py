"""Lists the training rows behind each prediction."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._indexes.hardware import Hardware
from .._indexes.zero_vectors import row_index
from .blend import Blend, in_pieces

_QUERIES_AT_ONCE = 1024


class Voters(NamedTuple):
    """The training rows that voted on one query. Their shares and the prior's sum to 1."""

    distances: np.ndarray
    rows: np.ndarray
    shares: np.ndarray

    @property
    def prior(self) -> float:
        """The share of the vote that no row casts. It is spread over the classes as in `class_prior_`."""
        rest = 1 - float(self.shares.sum())
        return rest if rest > 1e-12 else 0.0


def _plain_voters(blend: Blend, queries: np.ndarray, own_rows: np.ndarray | None) -> list[Voters]:
    found: dict[int, Voters] = {}
    for query, distances, rows, shares in blend.plain.voters(queries, own_rows):
        parts = distances, rows, shares * blend.mix.plain
        for start, stop in pairwise(np.flatnonzero(np.diff(query, prepend=-1, append=-1)).tolist()):
            found[query[start]] = Voters(*(part[start:stop] for part in parts))
    return [found[at] for at in range(len(queries))]


def _distances(query: np.ndarray, points: np.ndarray, metric: str) -> np.ndarray:
    """By a search, so that they are those of `kneighbors`."""
    distances, places = row_index(points, metric, Hardware(workers=1)).nearest(query[None], len(points))
    return distances[0, places[0].argsort()]


def list_voters(blend: Blend, metric: str, queries: np.ndarray, own_rows: np.ndarray | None) -> list[Voters]:
    if blend.is_plain:
        return _plain_voters(blend, queries, own_rows)
    found = []
    for _, some, own in in_pieces(queries, own_rows, _QUERIES_AT_ONCE):
        shares = blend.shares(some, own)
        for query, (start, stop) in zip(some, pairwise(shares.indptr.tolist()), strict=True):
            order = start + np.lexsort((shares.indices[start:stop], -shares.data[start:stop]))
            rows = shares.indices[order]
            found.append(Voters(_distances(query, blend.rows.points[rows], metric), rows, shares.data[order]))
    return found
