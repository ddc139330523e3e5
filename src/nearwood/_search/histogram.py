"""A collector that sorts the pairs of a query and a point into bins by key, counted or weighed."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import as_int, inline
from .._runtime.lanes import Vector, bits, count_bits, infinity, load, lowest_bit, reinterpret, store
from .measure import Boxes, Metric, greatest_keys
from .protocol import FAN, LEAF, Progress, Query

_FEW_BINS = 16
_CELLS, _CELL_SHIFT = 8192, 44  # 256 cells to an octave


class PairWeights(NamedTuple):
    """None stands for weights of one."""

    of_rows: np.ndarray | None = None
    of_points: np.ndarray | None = None
    of_boxes: np.ndarray | None = None  #: the sums of `of_points`, at block * FAN + lane


class Edges(NamedTuple):
    """Ascending keys, with a guide to where each *cell*, the keys that agree in their top bits, begins."""

    keys: np.ndarray
    guide: np.ndarray
    first_cell: int


def _guided(keys: np.ndarray) -> Edges:
    first_cell = max(int(keys[-1:].view(np.int64)[0] >> _CELL_SHIFT) - _CELLS + 1, 0)
    least_keys = (np.arange(first_cell, first_cell + _CELLS + 1) << _CELL_SHIFT).view(np.float64)
    least_keys[0] = 0  # the first cell takes all below it too
    return Edges(keys, np.minimum(keys.searchsorted(least_keys), len(keys) - 1).astype(np.int32), first_cell)


@inline
def _bin_of(edges: Edges, key: float) -> int:
    """The first edge that the key does not exceed. There must be one."""
    cell = max((reinterpret(key, np.int64) >> _CELL_SHIFT) - edges.first_cell, 0)
    low, high = as_int(edges.guide[cell]), as_int(edges.guide[cell + 1])
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if edges.keys[middle] < key else (low, middle)
    return low


@inline
def _add(histogram: "Histogram", place: int, query: Query, count: int, weight: float) -> None:
    of_rows = histogram.weights.of_rows
    histogram.counts[place] += count
    histogram.sums[place] += weight if of_rows is None else weight * of_rows[query.row]


class Histogram(NamedTuple):
    """A bin takes the keys above the edge before it, up to its own. The last edge is the reach."""

    edges: Edges
    weights: PairWeights
    counts: np.ndarray
    sums: np.ndarray
    keys: np.ndarray  #: room for LEAF, to read lanes from
    numbers: np.ndarray

    def offer(self, state: Progress, query: Query, keys: Vector, numbers: Vector) -> Progress:
        hits, edges, of_points = bits(keys <= query.reach), self.edges.keys, self.weights.of_points
        if len(edges) <= _FEW_BINS and of_points is None:  # peel off the bins from the outside
            place, left = len(edges) - 1, count_bits(hits)
            while left:
                inner = count_bits(bits(keys <= edges[place - 1])) if place else 0
                if inner < left:
                    _add(self, place, query, left - inner, np.float64(left - inner))
                place, left = place - 1, inner
        elif hits:
            store(self.keys, 0, keys)
            store(self.numbers, 0, numbers)
            while hits:
                at, hits = lowest_bit(hits), hits & (hits - 1)
                weight = 1.0 if of_points is None else of_points[self.numbers[at]]
                _add(self, _bin_of(self.edges, self.keys[at]), query, 1, weight)
        return state

    def take_whole(
        self, state: Progress, metric: Metric, query: Query, boxes: Boxes, keys: Vector
    ) -> tuple[Progress, Vector]:
        if not bits(keys <= query.reach):
            return state, keys
        greatest, sums = greatest_keys(metric, boxes, query), self.weights.of_boxes
        inside = bits((keys <= query.reach) & (greatest <= query.reach))
        if not inside:
            return state, keys
        store(self.keys, 0, keys)
        store(self.keys, FAN, greatest)
        store(self.numbers, 0, boxes.counts)
        while inside:
            at, inside = lowest_bit(inside), inside & (inside - 1)
            place, count = _bin_of(self.edges, self.keys[at]), as_int(self.numbers[at])
            if self.keys[FAN + at] <= self.edges.keys[place]:
                weight = np.float64(count) if sums is None else sums[boxes.block * FAN + at]
                _add(self, place, query, count, weight)
                self.keys[at] = infinity(keys)
        return state, load(self.keys, 0, FAN)


def new_histogram(edges: np.ndarray, weights: PairWeights) -> Histogram:
    """Empty bins for one thread. `edges` are keys, in ascending order."""
    totals = np.zeros(len(edges), np.int64), np.zeros(len(edges))
    return Histogram(_guided(edges), weights, *totals, np.empty(LEAF), np.empty(LEAF, np.int32))
