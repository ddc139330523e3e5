"""Memory."""

import tracemalloc

import numpy as np

from benchmarks import data
from benchmarks.peers import Nearwood
from benchmarks.races import describe
from benchmarks.registry import Group, Result, at_most


def traced(make):
    """(bytes that the result of `make()` holds, peak bytes on the way)."""
    tracemalloc.start()
    try:
        _alive = make()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def tree_memory(points):
    def built_and_used():
        index = Nearwood(points)
        index.nearest(points[:100], 10)  # whatever is made on first use counts
        return index

    built_and_used()  # compiled code does not
    return traced(built_and_used)


def bytes_a_point(shape, n, d, dtype, data_factor=1.0):
    points, _ = data.synthetic(shape, n, d, 0, dtype)
    return Result((tree_memory(points)[0] - data_factor * points.nbytes) / len(points), describe(points))


def peak_while_building(dtype):
    points, _ = data.synthetic(data.uniform, 1_000_000, 3, 0, dtype)
    return Result(tree_memory(points)[1] / points.nbytes, describe(points))


def narrow_vectors(dtype, held_or_peak):
    points = (
        (30 * data.synthetic(data.gaussian, 100_000, 300, 0, np.float32)[0]).clip(-127, 127).astype(dtype)
    )
    return Result(tree_memory(points)[held_or_peak] / points.nbytes, describe(points))


group = Group(
    "memory",
    "Memory",
    "Allocations seen by `tracemalloc` over a build and a first search, the caller's array left out. "
    "It does not see the scratch arrays inside kernels, which are freed before a build's peak.",
    order=15,
)
for dtype in (np.float64, np.float32):
    name = dtype.__name__
    case = data.uniform, 1_000_000, 3, dtype
    group.add(f"held-{name}", "Held beyond the data", bytes_a_point, *case, target=at_most(14, "B/point"))
    group.add(f"peak-{name}", "Peak, over the data", peak_while_building, dtype, target=at_most(3, "x"))
for d in (16, 128):
    case = data.gaussian, 100_000, d, np.float32, 1.3
    group.add(f"held-d{d}", "Held beyond 1.3x the data", bytes_a_point, *case, target=at_most(32, "B/point"))
for dtype, limit in (np.int8, 1.15), (np.float16, 1.6):
    name = dtype.__name__
    group.add(f"held-{name}", "Held, over the data", narrow_vectors, dtype, 0, target=at_most(limit, "x"))
group.add("peak-int8", "Peak, over the data", narrow_vectors, np.int8, 1, target=at_most(1.5, "x"))
