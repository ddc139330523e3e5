"""Euclidean search where boxes do not prune: rule points out by their codes, and measure the rest.

The points come in scattered order, in stages that grow fourfold. Each stage is filtered against the
bound that the earlier ones left, so it lets through a few times k points for each query.
"""

import math
from functools import cache

import cupy as cp
import numpy as np
from numba import cuda

from .._search.batch import is_left_out
from ._build import Tree, sample_of
from ._codes import NEAR_TERM, POINT_TILE, encode, list_survivors, threshold
from ._collect import COUNT, Collector, Counts, Queries, Ranking, best, precedes
from ._device import WARP, Array, Kernel, has_room_for, kernel_argument, launch
from ._measure import Metric, measures

MOST_NEIGHBOURS = 1024

_GROWTH = 4
_LEAST_CAPACITY, _CAPACITY_PER_NEIGHBOUR = 2048, 32
_SURVIVORS_AT_ONCE, _SURVIVOR_BYTES = 1 << 25, 12
_THREADS_PER_QUERY = 128


@cache
def _kernels(metric: Metric, collector: Collector) -> tuple[Kernel, Kernel]:
    point_key, worst_key, far = measures(metric).point_key, measures(metric).worst_key, metric.far
    store_for, begin, resume, offer, finish = collector

    @cuda.jit
    def measure(
        points: Array, positions: Array, queries: tuple, rows: Array, sieve: tuple, keys: Array
    ) -> None:
        (_, counts, survivors), (query_points, reaches, _) = sieve, queries
        for item in range(cuda.grid(1), len(rows) * _THREADS_PER_QUERY, cuda.gridsize(1)):
            index = item // _THREADS_PER_QUERY
            point, reach = query_points[rows[index]], reaches[rows[index]]
            if counts[index] <= keys.shape[1]:
                for slot in range(item % _THREADS_PER_QUERY, counts[index], _THREADS_PER_QUERY):
                    keys[index, slot] = point_key(points, positions[survivors[index, slot]], point, reach)

    @cuda.jit
    def collect(
        numbers: Array, queries: tuple, rows: Array, sieve: tuple, keys: Array, output: tuple, coded: tuple,
        first: bool, last: bool,
    ) -> None:  # fmt: skip
        """Take in the survivors, and set the thresholds for the next stage."""
        (limits, counts, survivors), (terms, scale), (_, reaches, first_own) = sieve, coded, queries
        for index in range(cuda.grid(1), len(rows), cuda.gridsize(1)):
            row = rows[index]
            if terms[NEAR_TERM, index] == math.inf:
                counts[index] = keys.shape[1] + 1
            if counts[index] > keys.shape[1]:
                continue
            store, worst = store_for(output, row, keys, numbers, 0), worst_key(reaches[row])
            state = begin(store, worst) if first else resume(store, worst)
            for slot in range(counts[index]):
                key = keys[index, slot]
                if key <= state.key:
                    number = numbers[survivors[index, slot]]
                    hidden = is_left_out(number, first_own + row, False)
                    if precedes(key, number, state.key, state.number) and not hidden:
                        state = offer(store, state, key, number)
            counts[index] = 0
            limits[0, index], limits[1, index] = threshold(terms, index, state.key, scale, far)
            if last:
                finish(store, state, output, row)

    return measure, collect


class Filter:
    def __init__(self, tree: Tree) -> None:
        count, points, self.points = len(tree.numbers), tree.rows, tree.points
        # A golden stride through the tree's order makes every stage a fair sample of the whole.
        stride = next(s for s in range(int(0.618 * count), count + 1) if math.gcd(s, count) == 1)
        self.positions = cp.arange(count) * stride % count
        self.numbers = tree.numbers[self.positions]
        sample = sample_of(points)
        self.centre = cp.sort(sample, axis=0)[len(sample) // 2].copy()
        low, high = tree.bounds
        self.scale = 2.0 ** -max(math.frexp(float((high - low).max()))[1], -500)
        self.codes = encode(points, self.positions, self.centre, self.scale)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.positions, self.numbers, self.centre, *self.codes))

    def answer(self, metric: Metric, queries: Queries, rows: Array, output: Ranking | Counts) -> Array:
        """Gives the rows that it could not answer, since too many points survived."""
        count, collector, capacity = len(self.numbers), COUNT, _LEAST_CAPACITY
        stops = [count]
        if isinstance(output, Ranking):
            collector, capacity = best(metric, False), max(capacity, _CAPACITY_PER_NEIGHBOUR * output.most)
            while stops[0] > 2 * _GROWTH * max(output.most, POINT_TILE):
                stops.insert(0, stops[0] // _GROWTH // POINT_TILE * POINT_TILE)
        measure, collect = _kernels(metric, collector)
        step, left = min(len(rows), _SURVIVORS_AT_ONCE // capacity), []
        while not has_room_for(step * capacity * _SURVIVOR_BYTES):
            step //= 2
        stored = self.points, self.positions, self.numbers, self.codes
        points, positions, numbers, codes, asked, outputs = kernel_argument((*stored, queries, output))
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            coded = encode(queries.points, part, self.centre, self.scale)
            padded, shape = coded.terms.shape[1], (len(part), capacity)
            counts = cp.zeros(padded, np.int32)
            counts[len(part) :] = capacity + 1
            sieve = kernel_argument((cp.zeros((2, padded), np.float32), counts, cp.empty(shape, np.int32)))
            keys, which, query_codes = kernel_argument((cp.empty(shape), part, coded))
            collected = numbers, asked, which, sieve, keys, outputs, (query_codes[1], self.scale)
            launch(collect, len(part), *collected, True, False, block=WARP)
            for start, stop in zip([0, *stops], stops, strict=False):
                list_survivors(codes, query_codes, sieve, metric.far, start, stop)
                launch(measure, len(part) * _THREADS_PER_QUERY, points, positions, asked, which, sieve, keys)
                launch(collect, len(part), *collected, False, stop == count, block=WARP)
            left.append(part[counts[: len(part)] > capacity])
        return cp.concatenate(left)
