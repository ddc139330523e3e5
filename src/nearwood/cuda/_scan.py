"""Brute force with a thread for each point, for queries too few or too heavy to have a thread each."""

from functools import cache

import cupy as cp
import numpy as np
from numba import cuda

from .._search.batch import is_left_out
from .._search.protocol import MISSING
from ._build import Tree, as_sortable
from ._collect import Counts, Queries, Ranking
from ._device import Array, Kernel, launch
from ._measure import Metric, measures

_KEYS_AT_ONCE = 1 << 22


@cache
def _kernels(metric: Metric) -> tuple[Kernel, Kernel]:
    point_key, _, _, worst_key, distance_of, beyond, missing_distance = measures(metric)

    @cuda.jit
    def measure_all(arrays: tuple, by_id: Array, queries: tuple, rows: Array, keys: Array) -> None:
        tree, (points, reaches, first_own) = Tree(*arrays), queries
        for item in range(cuda.grid(1), keys.size, cuda.gridsize(1)):
            place, index = item // len(rows), item % len(rows)
            row, position = rows[index], by_id[place]
            key = point_key(tree.points, position, points[row], reaches[row])
            hidden = is_left_out(tree.numbers[position], first_own + row, False)
            wanted = key <= worst_key(reaches[row]) and not hidden
            keys[index, place] = key if wanted else beyond()

    @cuda.jit
    def write_best(keys: Array, order: Array, numbers: Array, rows: Array, output: tuple, width: int) -> None:
        offsets, distances, ids, _, _ = output
        for item in range(cuda.grid(1), len(rows) * width, cuda.gridsize(1)):
            index, rank = item // width, item % width
            place = offsets[rows[index]] + rank
            if place < offsets[rows[index] + 1]:
                distances[place], ids[place] = missing_distance, MISSING
                if rank < len(numbers) and keys[index, order[index, rank]] != beyond():
                    distances[place] = distance_of(keys[index, order[index, rank]])
                    ids[place] = numbers[order[index, rank]]

    return measure_all, write_best


def scan(
    tree: Tree, by_id: Array, metric: Metric, queries: Queries, rows: Array, output: Ranking | Counts
) -> None:
    """Answer these rows. `by_id` is the tree's positions in id order, so a stable sort breaks ties."""
    measure_all, write_best = _kernels(metric)
    step, numbers = 1 + _KEYS_AT_ONCE // len(by_id), tree.numbers[by_id]
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        keys = cp.empty((len(part), len(by_id)), metric.key_type)
        launch(measure_all, keys.size, tree, by_id, queries, part, keys)
        if isinstance(output, Counts):
            output.counts[part] = (keys <= metric.last_key).sum(axis=1)
        else:
            order = cp.argsort(keys if metric.integers else as_sortable(keys), axis=1, kind="stable")
            width = int(np.max(output.offsets[part + 1] - output.offsets[part]))
            launch(write_best, len(part) * width, keys, order, numbers, part, output, width)
