"""Training rows, scaled and indexed, ready to vote on queries for many settings at once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearwood._limits import result_arrays
from nearwood._search.sites import Sites, find_sites
from nearwood._votes.counting import ClassVotes, Neighbourhoods, TargetVotes, average, elect, find_ends

from .._votes.rules import Weights, neighbour_weights
from ._index import Index

_CELLS_PER_SEARCH = 1 << 21
_FIRST_QUERIES = 256
_UNIFORM = np.empty((0, 0))


class Rows(NamedTuple):
    """Training rows. Of classes tied in every other way, the one with the lower number wins."""

    points: np.ndarray
    targets: np.ndarray  # (n,) class numbers, or (n, outputs) values
    weights: np.ndarray  # all positive
    class_count: int  # 0 for regression

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.points[rows], self.targets[rows], self.weights[rows], self.class_count)


class Engine(NamedTuple):
    device: str
    n_jobs: int | None


class Poll(NamedTuple):
    """Results, indexed by weighting, k and query."""

    predictions: np.ndarray  # class numbers, or values with a last axis of outputs
    errors: np.ndarray  # squared (Brier's for classes), if the truth was given
    shares: np.ndarray  # with a last axis of classes, if asked for


class Electorate:
    def __init__(self, rows: Rows, metric: str, engine: Engine) -> None:
        points, self.by_angle = rows.points, metric == "cosine"
        if self.by_angle:
            # As unit vectors, rows that differ only in length are one site, and no more kernels are compiled.
            points, metric = _unit_vectors(points), "euclidean"
            if (zero := ~points.any(axis=1)).any():  # at right angles to everything, by scikit-learn's rule
                points = np.column_stack([points, zero])
        self.sites, self.class_count = find_sites(points), rows.class_count
        if len(self.sites.sizes) < len(points):
            points = points[self.sites.first_rows]
        self.index = Index(points, metric, None, *engine)
        self.votes = (_class_votes if rows.class_count else _target_votes)(rows, self.sites)

    def neighbourhoods(
        self, queries: np.ndarray, own_rows: np.ndarray | None, ks: np.ndarray
    ) -> Iterator[Neighbourhoods]:
        """Each query once, in blocks. A query with ties past its last neighbour is searched again, wider."""
        width = int(ks[-1]) + 1 + (own_rows is not None)
        own_rows = np.full(len(queries), -1) if own_rows is None else own_rows
        start, stop = 0, _FIRST_QUERIES
        while start < len(queries):
            block, widths = np.arange(start, min(stop, len(queries))), []
            for near in self._widening(queries, own_rows, block, ks, width):
                widths.append(near.ends[:, -1])
                yield near
            if stop < len(queries):  # the next block starts wide enough for most queries
                width = max(width, int(np.quantile(np.concatenate(widths), 0.9)) + 2)
            start, stop = stop, stop + 1 + _CELLS_PER_SEARCH // width

    def _widening(
        self, queries: np.ndarray, own_rows: np.ndarray, pending: np.ndarray, ks: np.ndarray, width: int
    ) -> Iterator[Neighbourhoods]:
        width = min(width, len(self.sites.sizes))
        step = 1 + _CELLS_PER_SEARCH // width
        for start in range(0, len(pending), step):
            block = pending[start : start + step]
            own, ends = own_rows[block], np.empty((len(block), len(ks)), np.int64)
            own_sites = np.where(own < 0, -1, self.sites.of_row[own])
            near = Neighbourhoods(block, own, own_sites, *self._nearest(queries[block], width), ends)
            complete = np.empty(len(block), np.bool_)
            find_ends(near, self.sites.sizes, ks, complete)
            if complete.all():
                yield near
            else:
                yield Neighbourhoods(*(part[complete] for part in near))
                yield from self._widening(queries, own_rows, block[~complete], ks, 3 * width)

    def _nearest(self, queries: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        if not self.by_angle:
            return self.index.nearest(queries, width)
        units = np.zeros((len(queries), self.index.tree.dimensions))
        units[:, : queries.shape[1]] = _unit_vectors(queries)
        chords, sites = self.index.nearest(units, width)
        distances = np.minimum(chords * chords / 2, 2)
        distances[~units.any(axis=1)] = 1
        return distances, sites

    def members(self, near: Neighbourhoods, most: int | None = None) -> tuple[np.ndarray, ...]:
        """The rows that vote, up to `most` a site, as flat arrays of query, place in `near`, and row."""
        query, place = np.nonzero(np.arange(near.sites.shape[1]) < near.ends[:, -1:])
        sites = near.sites[query, place]
        counts = self.sites.sizes[sites].clip(max=most)
        total = int(counts.sum())
        result_arrays(total, (np.int64,) * 8, f"{total:,} voters", "ask about fewer rows, or use kneighbors")
        by_site, starts = self._rows_by_site
        rows = by_site[np.arange(total) + (starts[sites] - counts.cumsum() + counts).repeat(counts)]
        query, place = query.repeat(counts), place.repeat(counts)
        others = rows != near.own_rows[query]
        return query[others], place[others], rows[others]

    @cached_property
    def _rows_by_site(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sites.of_row.argsort(kind="stable"), self.sites.sizes.cumsum() - self.sites.sizes

    def poll(
        self,
        queries: np.ndarray,
        own_rows: np.ndarray | None,
        ks: np.ndarray,
        weightings: Sequence[Weights],
        truth: np.ndarray | None = None,
        with_shares: bool = False,
    ) -> Poll:
        """Vote on `queries` for ascending `ks`. `own_rows` names the training row that each must not see."""
        shape, cast = (len(weightings), len(ks), len(queries)), self.votes
        shares = np.empty((*shape, self.class_count if with_shares else 0))
        errors = np.empty((*shape[:2], 0 if truth is None else len(queries)))
        if isinstance(cast, ClassVotes):
            predictions: np.ndarray = np.empty(shape, np.int64)
            known, scratch = (
                np.empty(0, np.int64) if truth is None else truth,
                np.zeros((2, self.class_count)),
            )
        else:
            predictions = np.empty((*shape, cast.sums.shape[1]))
        for near in self.neighbourhoods(queries, own_rows, ks):
            for at, weighting in enumerate(weightings):
                pull = pull_of(near, weighting)
                if isinstance(cast, ClassVotes):
                    elect(near, pull, cast, known, *scratch, predictions[at], errors[at], shares[at])
                else:
                    average(near, pull, cast, predictions[at])
        if truth is not None and isinstance(cast, TargetVotes):
            misses = predictions - truth
            errors = np.einsum("wkqo,wkqo->wkq", misses, misses)
        return Poll(predictions, errors, shares)


def _unit_vectors(points: np.ndarray) -> np.ndarray:
    """Zero vectors stay zero. Dividing by the largest coordinate first keeps the squares in range."""
    largest = np.maximum(points.max(axis=1), -points.min(axis=1))
    units = points / np.where(largest > 0, largest, 1)[:, None]
    units /= np.sqrt(np.einsum("rc,rc->r", units, units)).clip(1)[:, None]
    return units


def pull_of(near: Neighbourhoods, weighting: Weights) -> np.ndarray:
    """Each site's weight by its distance, or an empty array where all weigh the same."""
    pull = neighbour_weights(near.distances, weighting)
    if pull is None:
        return _UNIFORM
    if callable(weighting):
        if pull.shape != near.distances.shape or not (np.isfinite(pull) & (pull >= 0)).all():
            raise ValueError("weights must return one finite weight, 0 or more, for each distance")
        if not pull[:, 0].all():
            raise ValueError("weights gives the nearest neighbour of a row weight 0")
    return np.ascontiguousarray(pull / pull[:, :1])  # near 1, so that squares of votes stay in range


def _class_votes(rows: Rows, sites: Sites) -> ClassVotes:
    count = len(sites.sizes)
    if count == len(rows.points):
        return ClassVotes(np.arange(count + 1), rows.targets, rows.weights, rows.targets, rows.weights)
    entries, entry_of_row = np.unique(sites.of_row * rows.class_count + rows.targets, return_inverse=True)
    offsets = entries.searchsorted(np.arange(count + 1) * rows.class_count)
    amounts = np.bincount(entry_of_row, rows.weights)
    return ClassVotes(offsets, entries % rows.class_count, amounts, rows.targets, rows.weights)


def _target_votes(rows: Rows, sites: Sites) -> TargetVotes:
    sums = np.column_stack([np.bincount(sites.of_row, rows.weights * output) for output in rows.targets.T])
    return TargetVotes(np.bincount(sites.of_row, rows.weights), sums, rows.weights, rows.targets)
