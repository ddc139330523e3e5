"""The graph of each kind of search."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.task_spec import List, TaskRef

from . import _stages
from ._graph import MOST_DIRECT_MESSAGES, Graph, Inboxes, starts_in, starts_of, waves
from ._results import LazyHits, LazyNeighbors
from ._stages import Job

Result = TypeVar("Result", LazyNeighbors, LazyHits)

_CELLS_PER_CHUNK = 1 << 24
_EXPECTED_HITS = 32
#: Of queries and answers over all partitions. Up to here, routing would save less than its tasks take.
_MOST_UNROUTED_CELLS = 1 << 19


def rows_per_chunk(axes: int, partitions: int, k: int = _EXPECTED_HITS) -> int:
    """The most queries in a chunk, so that it and its answers take a few hundred megabytes."""
    asked = min(partitions, 2 ** min(axes // 4, 30))  # boxes rule out less as dimensions grow
    return max(1, _CELLS_PER_CHUNK // ((k + axes) * asked))


class SearchGraph:
    """One search's graph. Each method may be called once."""

    def __init__(
        self, held: da.Array, queries: da.Array, radii: da.Array | None, job: Job, single: bool
    ) -> None:
        self.single = single  #: whether it is for one point without a row axis
        self.graph, self.job, self.sizes, self.starts = Graph(), job, queries.chunks[0], starts_of(queries)
        self.partitions = self.graph.blocks(held)
        self.routed = self._needs_routing()
        self.queries = self.graph.blocks(queries, inline=not self.routed)
        self.radii = self.graph.beside(queries, radii, inline=not self.routed)
        self.asks: list[TaskRef] = []  #: of a search that is not routed
        self.waves = waves(len(self.queries), len(self.partitions))

    def _needs_routing(self) -> bool:
        partitions, chunks = len(self.partitions), len(self.sizes)
        cells = sum(self.sizes) * partitions * (self.job.plan.k + self.job.boxes.geometry.axes)
        tasks_are_few = chunks == 1 or chunks * partitions <= MOST_DIRECT_MESSAGES
        return partitions > 1 and not (tasks_are_few and cells <= _MOST_UNROUTED_CELLS)

    def _unrouted(self, ask: Callable[..., Any], merge: Callable[..., Any]) -> list[TaskRef]:
        """Every partition answers every chunk."""
        starts, inboxes = self.starts[:-1].tolist(), []
        for chunk in zip(self.queries, self.radii, starts, strict=True):
            columns = ([argument] * len(self.partitions) for argument in chunk)
            answers = self.graph.map(_stages.ask_directly, self.partitions, *columns, ask=ask, job=self.job)
            inboxes.append(List(*answers))
            self.asks += answers
        return self.graph.map(merge, inboxes, starts, self.sizes, job=self.job)

    def _result(self, result: Result) -> Result:
        result._round = None if self.routed else self.graph.round(self.asks, result)
        return result

    def _send(self, send: Callable[..., Any], wave: slice) -> Inboxes:
        columns = self.queries[wave], self.radii[wave], self.starts[wave].tolist()
        return self.graph.exchange(self.graph.map(send, *columns, job=self.job), len(self.partitions))

    def _ask_homes(self, wave: slice) -> list[TaskRef]:
        columns = self.partitions, self._send(_stages.send_home, wave), range(len(self.partitions))
        return self.graph.map(_stages.ask_home, *columns, job=self.job, starts=starts_in(self.starts, wave))

    def _answers(self, ask: Callable[..., Any], inboxes: Inboxes, wave: slice) -> Inboxes:
        starts = starts_in(self.starts, wave)
        outboxes = self.graph.map(ask, self.partitions, inboxes, job=self.job, starts=starts)
        return self.graph.exchange(outboxes, wave.stop - wave.start)

    def _from_homes(self) -> list[TaskRef]:
        graph, merged = self.graph, []
        for wave in self.waves:
            homes = self._ask_homes(wave)
            from_homes = graph.exchange(graph.items(homes, 0), wave.stop - wave.start)
            further = graph.exchange(graph.items(homes, 1), len(self.partitions))
            from_others = self._answers(_stages.ask_further, further, wave)
            starts = self.starts[wave].tolist()
            merged += graph.map(_stages.merge_best, from_homes, from_others, starts, job=self.job)
        return merged

    def best(self, by_row: bool = False) -> LazyNeighbors:
        """With `by_row`, it gives row numbers even if the points have ids of their own."""
        self.job = self.job._replace(reported="ids") if by_row else self.job
        merged = self._from_homes() if self.routed else self._unrouted(_stages.ask_best, _stages.best_among)
        graph, shape = self.graph, (self.sizes, (self.job.plan.k,))
        arrays = graph.array(merged, *shape, np.float64, 0), graph.array(merged, *shape, np.int64, 1)
        return self._result(LazyNeighbors(*(array[0] if self.single else array for array in arrays)))

    def further_asks(self) -> int:
        """Run the first round of `best`, and count the questions that it leaves for the second."""
        outboxes = [outbox for wave in self.waves for outbox in self.graph.items(self._ask_homes(wave), 1)]
        return self.graph.compute(sum, self.graph.map(_stages.count_asks, outboxes))

    def _around(self, ask: Callable[..., Any], merge: Callable[..., Any]) -> list[TaskRef]:
        if not self.routed:
            return self._unrouted(ask, merge)
        merged = []
        for wave in self.waves:
            inboxes = self._answers(ask, self._send(_stages.send_around, wave), wave)
            starts = self.starts[wave].tolist()
            merged += self.graph.map(merge, inboxes, starts, self.sizes[wave], job=self.job)
        return merged

    def count(self) -> da.Array:
        merged = self._around(_stages.ask_count, _stages.merge_counts)
        counts = self.graph.array(merged, self.sizes, (), np.int64)
        return counts[0] if self.single else counts

    def hits(self) -> LazyHits:
        graph, merged = self.graph, self._around(_stages.ask_hits, _stages.merge_hits)
        unknown = [math.nan] * len(merged)
        distances = graph.array(merged, unknown, (), np.float64, 0)
        ids = graph.array(merged, unknown, (), np.int64, 1)
        counts = graph.array(merged, self.sizes, (), np.int64, 2)
        offsets = da.concatenate([np.zeros(1, np.int64), counts]).cumsum(axis=0)
        return self._result(LazyHits(distances, ids, offsets))
