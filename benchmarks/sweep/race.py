"""Races one cell. Every answer, nearwood's too, is checked by brute force on a few queries."""

from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import Contender, check, remembered, shortlist, time_finalists, time_ours
from benchmarks.peers import EUCLIDEAN, Faiss, Nearwood, SciPy, settings_of
from benchmarks.races import hit_counts, spelled
from benchmarks.registry import THREADS, Result, options
from benchmarks.sweep.libraries import EMBEDDINGS, Estimator
from benchmarks.sweep.lot import FLAT_METRICS, LARGE, METRICS
from benchmarks.sweep.shapes import sample

_CHECKED = 5  # queries
_TRIAL_POINTS = 30_000  # on which each peer's setting is chosen
_RADIUS_SEARCHES = {"within", "count_within", "in_cubes"}
_ON_ITSELF = {"nearest_to_each", "pairs_within"}


@contextmanager
def threads_for(cell):
    options.threads = 1 if cell.threads == "1" else THREADS
    try:
        with threadpool_limits(options.threads):
            yield
    finally:
        options.threads = THREADS


class Job:
    """A cell's data, the calls to make on it, and what they must give."""

    def __init__(self, cell, most_calls=500, few_allowed=False):
        self.cell, self.metric = cell, (METRICS | FLAT_METRICS)[cell.metric]
        # Small calls are made many times, each with new queries, so that no branch is learnt.
        self.calls = int(np.clip(min(3000 / cell.m, 1e8 / (cell.m * cell.steps_per_query)), 1, most_calls))
        if cell.operation == "build":
            self.calls = max(1, 30_000 // (cell.n * cell.d))
        elif cell.operation == "update":
            self.calls = max(1, min(cell.n // cell.m, 5000))
        rows = max(self.calls * cell.m, _CHECKED)
        self.points, self.queries = sample(cell.shape, cell.n, cell.d, rows, self.metric, cell.dtype)
        if cell.operation in _ON_ITSELF:
            self.queries, self.calls = self.points, max(1, 1000 // cell.n)
        rng = np.random.default_rng(0)
        #: A mask, or a few rows.
        self.allowed = rng.choice(cell.n, cell.k + 9, False) if few_allowed else rng.random(cell.n) < 0.3

    @cached_property
    def distances(self):
        """From each checked query to all points."""
        measure = METRICS["chebyshev"] if self.cell.operation == "in_cubes" else self.metric
        return np.array([measure.distances(self.points, query) for query in self.queries[:_CHECKED]])

    @cached_property
    def radius(self):
        """Holds k points for the median query, and lies well between two distances, so all peers agree."""
        kth = np.partition(self.distances, self.cell.k)[:, self.cell.k]
        least = np.median(kth)
        beyond = self.distances[self.distances > least * (1 + 1e-9)]
        return float((least + beyond.min()) / 2 if len(beyond) else least * 1.1 + 1e-3)

    @cached_property
    def expected(self):
        operation, k, distances = self.cell.operation, self.cell.k, self.distances
        if operation in _RADIUS_SEARCHES | {"pairs_within"}:
            return (distances <= self.radius).sum(axis=1)
        ranked = np.sort(distances[:, self.allowed] if operation == "nearest_among" else distances)
        if operation == "nearest_within":
            ranked[ranked > self.radius] = np.inf
        return (
            ranked[:, -k:] if operation == "farthest" else ranked[:, operation == "nearest_to_each" :][:, :k]
        )

    def answer(self, outputs):
        """The counterpart of `expected` in the outputs of the calls."""
        operation, n = self.cell.operation, self.cell.n
        if operation == "pairs_within":
            return 1 + np.bincount(outputs[0].ravel(), minlength=n)[:_CHECKED]
        if operation in _RADIUS_SEARCHES:
            counts = np.atleast_1d if operation == "count_within" else hit_counts
            return np.concatenate([counts(output) for output in outputs[:_CHECKED]])[:_CHECKED]
        rows = _CHECKED if operation == "build" else self.cell.m
        ids = np.concatenate([np.reshape(output, (rows, -1))[:_CHECKED] for output in outputs[:_CHECKED]])
        ids = ids[:_CHECKED].astype(np.int64) & 0xFFFFFFFF  # the rows of `scattered_ids`
        distances = np.take_along_axis(self.distances[: len(ids)], ids.clip(0, n - 1), 1)
        return np.sort(np.where(ids < n, distances, np.inf))[:, -self.cell.k :]

    def agrees(self, answer):
        expected = self.expected[: len(answer)]
        return np.allclose(answer, expected, 1e-4, 1e-9 if self.cell.metric == "cosine" else 0)


class Entry:
    """One library at one setting, doing a job the way that its users would have to."""

    def __init__(self, job, library, setting, most_points=None):
        self.job, self.library, self.setting, self.most_points = job, library, setting, most_points
        self.ours, self.metric = library.name == "nearwood", job.metric
        self.converted, self.as_radius = (lambda rows: rows), float
        if self.metric.metric in EMBEDDINGS and not self.ours and library is not Estimator:
            (self.converted, self.as_radius), self.metric = EMBEDDINGS[self.metric.metric], EUCLIDEAN

    def able(self):
        operation = self.job.cell.operation
        by_hand = operation in ("build", "update", "nearest_to_each", "nearest_among")
        return (
            (by_hand or hasattr(self.library, operation))
            and self.metric.power in getattr(self.library, "powers", [self.metric.power])
            and (issubclass(self.library, SciPy) or not self.metric.period)
            and (self.library is not Faiss or self.job.cell.dtype in ("float32", "uint8"))
            and (self.library.name != "mlpack" or self.job.cell.d <= 10)  # beyond, it takes minutes
            and (
                self.setting.get("algorithm") != "brute" or self.job.cell.n * self.job.cell.m < 5e9
            )  # likewise
            and (self.library.name != "pykdtree" or self.job.cell.d < 128)
        )

    def typed(self, rows):
        """Peers are given integers as floats, outside the timing."""
        as_given = self.ours or self.metric.metric.startswith("packed_")
        return rows if as_given else rows.astype(np.promote_types(rows.dtype, np.float32), copy=False)

    def build(self, points):
        return self.library(self.converted(points), self.metric, **self.setting)

    @cached_property
    def points(self):
        return self.typed(self.job.points[: self.most_points])

    @cached_property
    def index(self):
        return self.build(self.points)

    def prepare(self, share):
        job, cell = self.job, self.job.cell
        queries, calls = self.typed(job.queries), max(round(job.calls * share), 1)
        if cell.operation == "build":
            points = self.points[: max(round(len(self.points) * share), 100)]
            return lambda: [self.build(points) for _ in range(calls)][:1]
        if cell.operation == "update":
            return self.updates(queries, calls)
        if cell.operation in _ON_ITSELF:
            search = self.on_itself(
                self.build(self.points[: round(len(self.points) * share) + 2 * cell.k + 2])
            )
            return lambda: [search() for _ in range(calls)]
        rows = cell.m if job.calls > 1 else max(round(cell.m * share), min(cell.m, 32))
        batches = [queries[call * rows :][:rows] for call in range(calls)]
        if cell.m == 1 and issubclass(self.library, Nearwood) and cell.operation != "in_cubes":
            batches = [batch[0] for batch in batches]
        if cell.operation == "in_cubes" and self.ours:  # so that the corners are not rounded
            batches = [batch.astype(float) for batch in batches]
        search, arguments = self.search(self.index)
        if self.metric is job.metric:
            return lambda: [search(batch, *arguments) for batch in batches]
        return lambda: [search(self.converted(batch), *arguments) for batch in batches]

    def search(self, index):
        job, operation = self.job, self.job.cell.operation
        if operation in _RADIUS_SEARCHES:
            return getattr(index, operation), [self.as_radius(job.radius)]
        if operation == "nearest_among":
            if job.allowed.dtype != bool:
                among = index.nearest_among if self.ours else self.among_by_rebuilding
                return among, [job.cell.k, job.allowed % len(self.points)]
            mask = job.allowed[: self.most_points]
            return getattr(index, operation, self.among_by_rebuilding), [job.cell.k, mask]
        limit = [self.as_radius(job.radius)] if operation == "nearest_within" else []
        return getattr(index, operation), [job.cell.k, *limit]

    def among_by_rebuilding(self, queries, k, allowed):
        rows = np.flatnonzero(allowed) if allowed.dtype == bool else allowed
        return rows.take(self.build(self.points.take(rows, axis=0)).nearest(queries, k), mode="clip")

    def on_itself(self, index):
        if self.job.cell.operation == "pairs_within":
            return partial(index.pairs_within, self.as_radius(self.job.radius))
        if hasattr(index, "nearest_to_each"):
            return partial(index.nearest_to_each, self.job.cell.k)
        return partial(index.nearest, self.converted(self.points), self.job.cell.k + 1)

    def updates(self, fresh, calls):
        """Each round inserts a batch, removes the oldest and searches for a batch of the first points."""
        m, k, index = self.job.cell.m, self.job.cell.k, self.build(self.points)
        shape, starts = (calls, m, -1) if m > 1 else (calls, -1), count(0, m)
        asked = np.resize(self.points, fresh[: calls * m].shape)
        rounds = list(zip(fresh[: calls * m].reshape(shape), asked.reshape(shape), strict=True))

        def run():
            for (batch, queries), start in zip(rounds, starts, strict=False):
                index.insert(batch)
                index.remove(start, start + m)
                index.nearest(queries, k)

        return run

    def answer(self, outputs):
        job = self.job
        if job.cell.operation == "update":  # each side has lived through a different number of runs
            return np.empty((0, job.cell.k))
        if job.cell.operation == "build":
            outputs = [outputs[0].nearest(self.converted(self.typed(job.queries[:_CHECKED])), job.cell.k)]
        return job.answer(outputs)

    def contender(self):
        return Contender(self.library.name, spelled(self.setting), self.prepare, self.answer)


def _time_peers(job, families):
    """Settings are chosen on a part of the points, in families whose costs grow alike with that part."""
    finalists = []
    for family in families:
        entries = [
            Entry(job, peer, setting, _TRIAL_POINTS) for peer in family for setting in settings_of(peer)
        ]
        by_contender = {entry.contender(): entry for entry in entries if entry.able()}
        for contender in shortlist(list(by_contender), 1 / 16)[:3] if by_contender else []:
            entry = by_contender[contender]
            entry = entry if job.cell.n <= _TRIAL_POINTS else Entry(job, entry.library, entry.setting)
            finalists.append(entry.contender()._replace(name=f"{entry.library.name}\0{len(finalists)}"))
    measured = time_finalists(finalists)
    if not any(job.agrees(answer) for _, answer in measured.values()):  # the fastest rounded too much
        measured = time_finalists([other for other in finalists if other.name not in measured] or finalists)
    right = sorted((timing, name) for name, (timing, answer) in measured.items() if job.agrees(answer))
    right = right or sorted((timing, name) for name, (timing, _) in measured.items())
    return {name.split("\0")[0]: timing for timing, name in reversed(right)}


def result_for(cell, seconds, peers):
    """Large cells give the fastest peer's time over ours, and small ones our delay in µs."""
    best = min(peers.values()).seconds
    return Result(best / seconds if cell.n >= LARGE else 1e6 * (seconds - best), cell.size, seconds, peers)


def race_cell(cell, ours, *families, **limits):
    job = Job(cell, **limits)
    with threads_for(cell):
        peers = remembered((ours, cell), partial(_time_peers, job, families))
        seconds, answer = time_ours(Entry(job, ours, {}).contender())
    if not job.agrees(answer):
        check("brute force", job.expected[: len(answer)], answer)
    peers = {name: timing._replace(seconds=timing.seconds / job.calls) for name, timing in peers.items()}
    return result_for(cell, seconds / job.calls, peers)
