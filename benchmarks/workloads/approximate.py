"""Exact search against approximate indexes as the data grows, with their build times and recall."""

from functools import lru_cache, partial

import numpy as np

from benchmarks import data
from benchmarks.measure import best_time, timed
from benchmarks.peers import Metric, Nearwood
from benchmarks.races import describe, short
from benchmarks.registry import Group, Result, Timing, faster, options, scaled

LEAST_RECALL = 0.95
SETS = {
    "words": ("Word vectors", partial(data.word_vectors, 100_000), Metric("cosine")),
    "curved": (
        "16 intrinsic dimensions",
        partial(data.synthetic, data.curved, 300_000, 64, 1000, np.float32),
        Metric(),
    ),
}
SIZES = {"words": (10_000, 30_000, 100_000), "curved": (10_000, 30_000, 100_000, 300_000)}


def recall(found, right):
    return float((found[:, :, None] == right[:, None, :]).any(axis=1).mean())


class GrowingGraph:
    """hnswlib adds points one by one, so one build gives the time for each size on the way."""

    def __init__(self, name):
        import hnswlib

        _, source, metric = SETS[name]
        self.points, self.seconds = source()[0], 0.0
        self.index = hnswlib.Index("cosine" if metric.metric == "cosine" else "l2", self.points.shape[1])
        self.index.init_index(len(self.points), M=16, ef_construction=200)

    def grow_to(self, count):
        added = self.points[self.index.element_count : count]
        self.seconds += timed(partial(self.index.add_items, added, num_threads=options.threads))[0]

    def nearest(self, queries, k, ef):
        self.index.set_ef(ef)
        return self.index.knn_query(queries, k, options.threads)[0]


graph_of = lru_cache(maxsize=1)(GrowingGraph)


def against_hnswlib(name, count):
    _, source, metric = SETS[name]
    points, queries = source()
    points, graph = points[: scaled(count, least=2000)], graph_of(name)
    if len(points) > graph.index.element_count:
        graph.grow_to(len(points))
    Nearwood(points[:2000], metric).nearest(queries, 10)  # loads the kernels
    build_seconds, index = timed(partial(Nearwood, points, metric))
    right, seconds = index.nearest(queries, 10), best_time(partial(index.nearest, queries, 10))
    for ef in np.geomspace(10, 2560, 33).round().astype(int).tolist():
        if (share := recall(graph.nearest(queries, 10, ef), right)) >= LEAST_RECALL:
            break
    theirs = best_time(partial(graph.nearest, queries, 10, ef))
    setting = (
        f"recall {share:.1%} at ef={ef}; built in {graph.seconds:.2g} s against our {build_seconds:.2g} s"
    )
    if theirs < seconds:
        repaid = (graph.seconds - build_seconds) / (seconds - theirs) * len(queries)
        setting += f", which {short(round(repaid))} queries repay"
    return Result(theirs / seconds, describe(points, queries), seconds, {"hnswlib": Timing(theirs, setting)})


def against_pynndescent(name, count):
    from pynndescent import NNDescent

    _, source, metric = SETS[name]
    points = source()[0][: scaled(count, least=2000)]

    def build(rows):
        index = NNDescent(rows, metric.metric, n_neighbors=16, n_jobs=options.threads, random_state=0)
        return index.neighbor_graph[0]

    # Both load or compile their kernels first, on the data itself, since it decides which ones they need.
    build(points[:20_000])
    Nearwood(points[:20_000], metric).nearest_to_each(15)
    seconds, right = timed(lambda: Nearwood(points, metric).nearest_to_each(15))
    theirs, found = timed(partial(build, points))
    peers = {"pynndescent": Timing(theirs, f"recall {recall(found, right):.1%}")}
    return Result(theirs / seconds, describe(points), seconds, peers)


queries_group = Group(
    "approximate-queries",
    "Exact search against hnswlib",
    "The time to search at k=10, with the build times noted beside it. hnswlib is approximate. It has "
    f"its default graph, and the least `ef` at which it finds {LEAST_RECALL:.0%} of the true neighbours.",
    faster(1),
    order=42,
    packages=("hnswlib",),
)
graphs_group = Group(
    "approximate-graphs",
    "Exact neighbour graphs against pynndescent",
    "The time to find 15 neighbours of every point, as UMAP does, with the build included. pynndescent is "
    "approximate, and runs at its defaults. The time that it takes to compile itself is left out.",
    faster(1),
    order=42,
    packages=("pynndescent",),
)
for name, (label, *_) in SETS.items():
    for count in SIZES[name]:
        queries_group.add(f"{name}-{short(count)}", label, against_hnswlib, name, count)
        graphs_group.add(f"{name}-{short(count)}", label, against_pynndescent, name, count)
