"""One query at a time: no call may wait for an index that is not kept, nor take its memory."""

import time
import tracemalloc

import numpy as np

from benchmarks import data
from benchmarks.races import describe
from benchmarks.registry import Group, Result, at_most
from nearwood import KDTree

LOW, HIGH = (8, 16), (32, 128, 384, 768)  # dimensions
#: The coordinates in each tree. Metrics that the scan cannot filter get fewer, since their calls are slow.
SIZES = dict.fromkeys(["euclidean", "manhattan", "cosine", "inner_product", "hamming"], 20_000_000)
SIZES |= dict.fromkeys(["chebyshev", "minkowski"], 500_000)


def case(metric, d):
    """A function that builds the tree, its points, and the queries."""
    points, queries = data.synthetic(data.gaussian, min(SIZES[metric] // d, 200_000), d, 5000, np.float32)
    if metric == "hamming":
        points, queries = points > 0, queries > 0
    return lambda: KDTree(points, metric, p=3 if metric == "minkowski" else None), points, queries


def call_times(tree, queries):
    times = np.empty(len(queries))
    for turn, query in enumerate(queries):
        start = time.perf_counter()
        tree.nearest(query, 10)
        times[turn] = time.perf_counter() - start
    return times


def slowest_call(metric, d):
    """A stall comes at the same call in each run, and a disturbance or the loading of a kernel does not."""
    build, points, queries = case(metric, d)
    times = np.minimum(call_times(build(), queries), call_times(build(), queries))
    return Result(1000 * times.max(), f"{describe(points)}, median call {1000 * np.median(times):.2g} ms")


def peak_memory(metric, d):
    build, points, queries = case(metric, d)
    call_times(build(), queries[:100])  # compiled code does not count
    tracemalloc.start()
    try:
        tree = build()
        tracemalloc.reset_peak()
        held = tree.nbytes
        call_times(tree, queries)
        return Result(tracemalloc.get_traced_memory()[1] / held, describe(points))
    finally:
        tracemalloc.stop()


def worst(measure, metric, dimensions):
    return max((measure(metric, d) for d in dimensions), key=lambda result: result.value)


group = Group(
    "stalls",
    "One query at a time",
    'Each of 5,000 calls asks a new tree with `algorithm="auto"` for the 10 nearest to one Gaussian query. '
    "Each row is the worst of its dimensions. Up to 20, the first engine is the tree, and one call may "
    "build the scan that replaces it.",
    order=16,
)
for metric in SIZES:
    for name, label, measure, dimensions, target in (
        ("slowest", "Slowest call", slowest_call, LOW + HIGH, at_most(50, "ms")),
        ("peak-low", "Peak memory over the tree's", peak_memory, LOW, at_most(3.5, "x")),
        ("peak-high", "Peak memory over the tree's", peak_memory, HIGH, at_most(1.5, "x")),
    ):
        label = f"{label}: {metric}, {dimensions[0]} to {dimensions[-1]} dimensions"
        group.add(f"{name}-{metric}", label, worst, measure, metric, dimensions, target=target)
