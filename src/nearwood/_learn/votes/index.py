"""Training rows, scaled and indexed, ready to vote on queries for many settings at once.

Identical rows are searched as one unique row, which casts all their votes. Every row tied with the k-th
nearest votes, so a search widens until it sees past the tie.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.limits import require_memory
from ..._indexes.hardware import Hardware
from ..._indexes.rows import is_other_row
from ..._indexes.zero_vectors import row_index
from ..._search.protocol import NOT_STORED
from ..._search.unique_rows import UniqueRows, find_unique_rows
from ..targets import Rows
from .counting import ClassVotes, Neighbourhoods, TargetVotes, average, count_votes, find_ends
from .rules import Weights, neighbour_weights

RESULTS_AT_ONCE = _CELLS_PER_SEARCH = 1 << 21
_FIRST_QUERIES = 256
_UNIFORM = np.empty((0, 0))


class Tally(NamedTuple):
    """Results, indexed by weighting, k and query."""

    predictions: np.ndarray  # class numbers, or values with a last axis of outputs
    errors: np.ndarray  # squared (Brier's for classes), if the truth was given
    shares: np.ndarray  # with a last axis of classes, if asked for


class VoteIndex:
    _before_adding: "VoteIndex | None" = None

    def __init__(self, rows: Rows, metric: str, hardware: Hardware) -> None:
        self.metric, self.by_angle, self.class_count = metric, metric == "cosine", rows.class_count
        points = self._comparable(rows.points)
        self.unique = find_unique_rows(points)
        if len(self.unique.sizes) < len(points):
            points = points[self.unique.first_rows]
        self.indexes = [row_index(points, metric, hardware)]
        self.cast = _cast_by(rows, self.unique)
        self.added = np.empty((0, points.shape[1]))

    def extended(self, points: np.ndarray, rows: Rows, hardware: Hardware) -> "VoteIndex":
        """`points` are of the last of `rows`. Added rows get a small index of their own, so none changes."""
        old, points = self._before_adding or self, np.vstack([self.added, points])
        first, count = len(old.unique.of_row), len(old.unique.sizes)
        new = VoteIndex(rows.take(slice(first, None))._replace(points=points), self.metric, hardware)
        new.indexes, new.added, new._before_adding = old.indexes + new.indexes, points, old
        later = new.unique.first_rows + first, new.unique.of_row + count, new.unique.sizes
        new.unique = UniqueRows(*map(np.append, old.unique, later))
        new.cast = _cast_by(rows, new.unique)
        return new

    def _nearest(self, queries: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        old, *new = (index.nearest(queries, min(width, len(index))) for index in self.indexes)
        if not new:
            return old
        distances = np.hstack([old.distances, new[0].distances])
        unique = np.hstack([old.ids, new[0].ids + len(self.indexes[0])])
        order = distances.argsort(axis=1, kind="stable")[:, :width]
        return np.take_along_axis(distances, order, axis=1), np.take_along_axis(unique, order, axis=1)

    def neighbourhoods(
        self, queries: np.ndarray, own_rows: np.ndarray | None, ks: np.ndarray
    ) -> Iterator[Neighbourhoods]:
        """Each query once, in blocks. A query with ties past its last neighbour is searched again, wider."""
        width = int(ks[-1]) + 1 + (own_rows is not None)
        own_rows = np.full(len(queries), NOT_STORED) if own_rows is None else own_rows
        start, stop = 0, _FIRST_QUERIES
        while start < len(queries):
            block, widths = np.arange(start, min(stop, len(queries))), []
            for near in self._widening(queries, own_rows, block, ks, width):
                widths.append(near.ends[:, -1])
                yield near
            if stop < len(queries):  # the next block starts wide enough for most, which gains 1.4x on a grid
                width = max(width, int(np.quantile(np.concatenate(widths), 0.9)) + 2)
            start, stop = stop, stop + 1 + _CELLS_PER_SEARCH // width

    def _widening(
        self, queries: np.ndarray, own_rows: np.ndarray, pending: np.ndarray, ks: np.ndarray, width: int
    ) -> Iterator[Neighbourhoods]:
        width = min(width, len(self.unique.sizes))
        step = 1 + _CELLS_PER_SEARCH // width
        for start in range(0, len(pending), step):
            block = pending[start : start + step]
            own, ends = own_rows[block], np.empty((len(block), len(ks)), np.int64)
            own_unique = np.where(own == NOT_STORED, NOT_STORED, self.unique.of_row[own])
            found = self._nearest(self._comparable(queries[block]), width)
            near = Neighbourhoods(block, own, own_unique, *found, ends)
            complete = np.empty(len(block), np.bool_)
            find_ends(near, self.unique.sizes, ks, complete)
            if complete.all():
                yield near
            else:
                yield Neighbourhoods(*(part[complete] for part in near))
                yield from self._widening(queries, own_rows, block[~complete], ks, 3 * width)

    def _comparable(self, points: np.ndarray) -> np.ndarray:
        """Under cosine, rows that differ only in length are the same row. Zero vectors stay zero."""
        if not self.by_angle:
            return points
        largest = np.maximum(points.max(axis=1), -points.min(axis=1))
        units = points / np.where(largest > 0, largest, 1)[:, None]  # which keeps the squares in range
        units /= np.sqrt(np.einsum("rc,rc->r", units, units)).clip(1)[:, None]
        return units

    def voters(self, near: Neighbourhoods, most: int = sys.maxsize) -> tuple[np.ndarray, ...]:
        """The rows that vote, up to `most` copies of each, as flat arrays of query, place in `near`, row."""
        query, place = np.nonzero(np.arange(near.unique.shape[1]) < near.ends[:, -1:])
        unique = near.unique[query, place]
        counts = np.minimum(self.unique.sizes[unique], most)
        total = int(counts.sum())
        require_memory(64 * total, f"{total:,} voters", "ask about fewer rows, or use kneighbors")
        grouped, starts = self._copies
        rows = grouped[np.arange(total) + (starts[unique] - counts.cumsum() + counts).repeat(counts)]
        query, place = query.repeat(counts), place.repeat(counts)
        kept = np.flatnonzero(is_other_row(rows, near.own_rows[query]))
        if self.by_angle and (near.distances == 1).any():  # a zero vector's ties come in order of row
            distances = near.distances[query[kept], place[kept]]
            kept = kept[np.lexsort((rows[kept] * (distances == 1), distances, query[kept]))]
        return query[kept], place[kept], rows[kept]

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray]:
        """The row numbers, grouped by unique row, and where each group starts."""
        return self.unique.of_row.argsort(kind="stable"), self.unique.sizes.cumsum() - self.unique.sizes

    def vote(
        self,
        queries: np.ndarray,
        own_rows: np.ndarray | None,
        ks: np.ndarray,
        weightings: Sequence[Weights],
        truth: np.ndarray | None = None,
        with_shares: bool = False,
    ) -> Tally:
        """Vote on `queries` for ascending `ks`. `own_rows` names the training row that each must not see."""
        shape, cast = (len(weightings), len(ks), len(queries)), self.cast
        shares = np.empty((*shape, self.class_count if with_shares else 0))
        errors = np.empty((*shape[:2], 0 if truth is None else len(queries)))
        if isinstance(cast, ClassVotes):
            predictions: np.ndarray = np.empty(shape, np.int64)
            known = np.empty(0, np.int64) if truth is None else truth
            scratch = np.zeros((2, self.class_count))
        else:
            predictions = np.empty((*shape, cast.sums.shape[1]))
        for near in self.neighbourhoods(queries, own_rows, ks):
            for at, weighting in enumerate(weightings):
                weights = weights_by_distance(near, weighting)
                if isinstance(cast, ClassVotes):
                    count_votes(near, weights, cast, known, *scratch, predictions[at], errors[at], shares[at])
                else:
                    average(near, weights, cast, predictions[at])
        if truth is not None and isinstance(cast, TargetVotes):
            misses = predictions - truth
            errors = np.einsum("wkqo,wkqo->wkq", misses, misses)
        return Tally(predictions, errors, shares)


def weights_by_distance(near: Neighbourhoods, weighting: Weights) -> np.ndarray:
    """Each unique row's weight by its distance, or an empty array where all weigh the same."""
    weights = neighbour_weights(near.distances, weighting)
    if weights is None:
        return _UNIFORM
    if callable(weighting):
        if weights.shape != near.distances.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("weights must return one finite weight, 0 or more, for each distance")
        if not weights[:, 0].all():
            raise ValueError("weights gives the nearest neighbour of a row weight 0")
    return np.ascontiguousarray(weights / weights[:, :1])  # near 1, so that squares of votes stay in range


def _cast_by(rows: Rows, unique: UniqueRows) -> ClassVotes | TargetVotes:
    _, targets, weights, classes = rows
    if not classes:
        sums = np.column_stack([np.bincount(unique.of_row, weights * output) for output in targets.T])
        return TargetVotes(np.bincount(unique.of_row, weights), sums, weights, targets)
    if (count := len(unique.sizes)) == len(targets):
        return ClassVotes(np.arange(count + 1), targets, weights, targets, weights)
    entries, entry_of_row = np.unique(unique.of_row * classes + targets, return_inverse=True)
    offsets = entries.searchsorted(np.arange(count + 1) * classes)
    return ClassVotes(offsets, entries % classes, np.bincount(entry_of_row, weights), targets, weights)
