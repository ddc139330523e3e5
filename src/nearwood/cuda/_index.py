"""Points on the device, and the choice among the three ways to search them. All give the same answers."""

from functools import cached_property

import cupy as cp
import numpy as np

from .._search.metrics import Euclidean
from ._build import build
from ._codes import MOST_AXES
from ._collect import MOST_SHARED, NO_OWN, Counts, Queries, Ranking
from ._device import Array
from ._filter import MOST_NEIGHBOURS, Filter
from ._measure import Metric
from ._scan import scan
from ._tensor_cores import are_usable
from ._walk import walk

_FEWEST_TO_PROBE = 4096
_PROBES, _PROBE_NEIGHBOURS = 32, 10
_LEAST_LEAVES = 24  # that a query can scan in the time that the filter takes to measure its survivors
_KEYS_PER_LEAF = 25_000  # a scan ranks this many in the time that one query takes for each leaf
_KEYS_PER_HEAP_SLOT = 30_000  # a scan ranks this many in the time that one thread takes for each neighbour


class Index:
    def __init__(self, points: Array, ids: Array | None = None) -> None:
        self.count, self.axes = points.shape
        self.tree, self._splits = build(points, ids)
        self._filter: Filter | None = None
        self._pruning: dict[bool, bool] = {}

    @property
    def nbytes(self) -> int:
        arrays = *self.tree, *self._splits[1:], vars(self).get("by_id"), self._filter
        return sum(array.nbytes for array in arrays if array is not None)

    @cached_property
    def by_id(self) -> Array:
        """The tree's positions, in the order of their ids."""
        positions = cp.argsort(self.tree.numbers).astype(np.int32)
        cp.cuda.get_current_stream().synchronize()  # another thread may read this on its own stream
        return positions

    def points(self, places: Array | slice) -> Array:
        """A new array of the points at these places in id order."""
        return self.tree.rows[self.by_id[places]]

    def answer(self, metric: Metric, queries: Queries, rows: Array, output: Ranking | Counts) -> None:
        """Answer these rows, which ascend."""
        most = output.most if isinstance(output, Ranking) else 0
        prunes = self._prunes(metric._replace(integers=False))
        if not prunes and most <= MOST_NEIGHBOURS and self._can_filter(metric):
            if self._filter is None:
                coded = Filter(self.tree)
                cp.cuda.get_current_stream().synchronize()
                self._filter = coded
            rows = self._filter.answer(metric, queries, rows, output)
        heavy = most > MOST_SHARED and len(rows) * self.count < _KEYS_PER_HEAP_SLOT * most
        if len(rows) and not heavy:
            # Where boxes may not prune, walk for no longer than a scan would take.
            budget = None if prunes else len(rows) * self.count // _KEYS_PER_LEAF
            rows = walk(self.tree, self._splits, metric, queries, rows, output, budget)
        if len(rows):
            scan(self.tree, self.by_id, metric, queries, rows, output)

    def _can_filter(self, metric: Metric) -> bool:
        squares = getattr(metric.norm, "term", None) is Euclidean.term and not hasattr(metric.norm, "combine")
        return squares and not metric.integers and self.axes <= MOST_AXES and are_usable(cp.cuda.Device().id)

    def _prunes(self, metric: Metric) -> bool:
        """Whether most of a few stored points find their neighbours in less time than the filter takes."""
        if metric.axes or self.count < _FEWEST_TO_PROBE:
            return True
        if metric.far not in self._pruning:
            points = self.tree.rows[:: 1 + self.count // _PROBES]
            rows, size = cp.arange(len(points)), len(points) * _PROBE_NEIGHBOURS
            reaches = cp.full(len(points), metric.last_key)
            probes = Queries(points.astype(np.float64, order="C"), reaches, NO_OWN)
            offsets, distances = cp.arange(0, size + 1, _PROBE_NEIGHBOURS), cp.empty(size)
            output = Ranking(offsets, distances, cp.empty(size, np.int64), distances, _PROBE_NEIGHBOURS)
            # The filter's time for a point grows like 128 + d, and the tree's for a leaf like d.
            leaves = _LEAST_LEAVES + self.count * (128 + self.axes) // (40_000 * self.axes)
            left = walk(self.tree, self._splits, metric, probes, rows, output, leaves)
            self._pruning[metric.far] = 4 * len(left) < len(rows)
        return self._pruning[metric.far]
