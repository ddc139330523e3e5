"""The registry of peers: each library behind one small interface, with the settings worth trying.

An adapter is built as `Adapter(points, metric, **setting)` and has whichever of these it can do:
`nearest`, `nearest_within`, `farthest` and `one_by_one` (ids), `within` and `in_cubes` (sequences of rows),
`count_within`, `pairs_within`. Each takes the library's cheapest route: squared distances, unsorted hits,
its own dtype. `powers` lists the Minkowski powers that it has, if not all.
"""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import flannrust
import napf
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn
import sklearn.metrics
import sklearn.neighbors
import sklearn.utils.parallel
from llvmlite.binding import get_host_cpu_features
from threadpoolctl import ThreadpoolController, threadpool_info

import nearwood
from benchmarks.measure import best_time, in_new_process
from benchmarks.registry import THREADS, options

POOL = ThreadPoolExecutor(THREADS)
CPU_FEATURES = {name for name, present in get_host_cpu_features().items() if present}


EARTH_RADIUS = 6371.0088


def unit_vectors(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


class Metric(NamedTuple):
    """The keyword arguments of nearwood.KDTree that choose the metric."""

    metric: str = "euclidean"
    p: float | None = None
    period: float | None = None

    @property
    def power(self):
        return self.p or {"manhattan": 1, "chebyshev": np.inf}.get(self.metric, 2)

    def distances(self, a, b):
        """Along the last axis, in float64."""
        if self.metric == "packed_hamming":
            return np.bitwise_count(a ^ b).sum(axis=-1, dtype=np.float64)
        if self.metric == "packed_jaccard":
            return np.bitwise_count(a ^ b).sum(axis=-1) / np.bitwise_count(a | b).sum(axis=-1).clip(1)
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        if self.metric == "inner_product":  # negated, so that lower is better
            return -(a * b).sum(axis=-1)
        gaps = np.abs(a - b)
        if self.metric == "haversine":
            halves = np.sin(np.radians(gaps) / 2) ** 2
            cosines = np.cos(np.radians(a[..., 0])) * np.cos(np.radians(b[..., 0]))
            return (
                2
                * EARTH_RADIUS
                * np.arcsin(np.sqrt(np.minimum(halves[..., 0] + cosines * halves[..., 1], 1)))
            )
        if self.metric == "cosine":
            return np.linalg.norm(unit_vectors(a) - unit_vectors(b), axis=-1) ** 2 / 2
        if self.period:
            gaps = np.minimum(gaps, self.period - gaps)
        return np.linalg.norm(gaps, self.power, axis=-1)


EUCLIDEAN = Metric()


def leaf_sizes(*sizes):
    return tuple({"leaf_size": size} for size in sizes)


def over_threads(search, indexes, queries):
    """For libraries with no threads of their own: `search(index, part)` with one index per thread."""
    if len(indexes) == 1 or len(queries) < 32:
        return search(indexes[0], queries)
    return np.concatenate(list(POOL.map(search, indexes, np.array_split(queries, len(indexes)))))


class Nearwood:
    name = "nearwood"

    def __init__(self, points, metric=EUCLIDEAN, **setting):
        self.tree = nearwood.KDTree(points, **metric._asdict(), workers=options.threads, **setting)

    def nearest(self, queries, k):
        return self.tree.nearest(queries, k).ids

    def nearest_within(self, queries, k, r):
        return self.tree.nearest(queries, k, max_distance=r).ids

    def nearest_among(self, queries, k, mask):
        return self.tree.nearest(queries, k, allowed=mask).ids

    def nearest_to_each(self, k):
        return self.tree.nearest(k=k).ids

    def in_cubes(self, centres, r):
        return self.tree.in_box(centres - r, centres + r)

    def farthest(self, queries, k):
        return self.tree.farthest(queries, k).ids

    def one_by_one(self, queries, k):
        nearest = self.tree.nearest
        return [nearest(query, k)[1] for query in queries]

    def within(self, queries, r):
        return self.tree.within(queries, r)

    def count_within(self, queries, r):
        return self.tree.count_within(queries, r)

    def pairs_within(self, r):
        return self.tree.pairs_within(r)


class SciPy:
    name = "SciPy"
    settings = (
        {"leafsize": 16, "balanced_tree": False},
        {"leafsize": 32, "balanced_tree": False, "compact_nodes": False},
        {"leafsize": 32},
    )
    library = scipy.spatial

    def __init__(self, points, metric, **setting):
        self.tree = self.library.cKDTree(points, boxsize=metric.period, **setting)
        self.p = metric.power

    def nearest(self, queries, k):
        return self.tree.query(queries, k, p=self.p, workers=options.threads)[1]

    def one_by_one(self, queries, k):
        nearest = self.tree.query
        return [nearest(query, k)[1] for query in queries]

    def nearest_within(self, queries, k, r):
        return self.tree.query(queries, k, p=self.p, distance_upper_bound=r, workers=options.threads)[1]

    def within(self, queries, r):
        return self.tree.query_ball_point(queries, r, self.p, workers=options.threads, return_sorted=False)

    def in_cubes(self, centres, r):
        return self.tree.query_ball_point(centres, r, np.inf, workers=options.threads, return_sorted=False)

    def count_within(self, queries, r):
        return self.tree.query_ball_point(queries, r, self.p, workers=options.threads, return_length=True)

    def pairs_within(self, r):
        return self.tree.query_pairs(r, self.p, output_type="ndarray")


class SklearnTree:
    name = "scikit-learn"
    settings = leaf_sizes(20)

    def __init__(self, points, metric, **setting):
        self.keep(sklearn.neighbors.KDTree(points, metric="minkowski", p=metric.power, **setting))

    def keep(self, tree):
        # Shallow copies share the arrays, but not the call counters that threads would fight over.
        self.trees = [copy.copy(tree) for _ in range(options.threads)]

    def nearest(self, queries, k):
        return over_threads(lambda tree, part: tree.query(part, k, False), self.trees, queries)

    def one_by_one(self, queries, k):
        nearest = self.trees[0].query
        return [nearest(query[None], k, False) for query in queries]

    def within(self, queries, r):
        return over_threads(lambda tree, part: tree.query_radius(part, r), self.trees, queries)

    def count_within(self, queries, r):
        return over_threads(
            lambda tree, part: tree.query_radius(part, r, count_only=True), self.trees, queries
        )


class SklearnHaversine(SklearnTree):
    name = "scikit-learn BallTree"
    settings = leaf_sizes(5, 10, 20, 40)

    def __init__(self, points, metric, **setting):
        self.keep(sklearn.neighbors.BallTree(np.radians(points), metric="haversine", **setting))

    def nearest(self, queries, k):
        return super().nearest(np.radians(queries), k)


class SklearnBrute:
    name = "scikit-learn"
    settings = ({"algorithm": "brute"},)

    def __init__(self, points, metric, **setting):
        self.model = sklearn.neighbors.NearestNeighbors(metric=metric.metric, p=metric.p, **setting).fit(
            points
        )

    def nearest(self, queries, k):
        with sklearn.config_context(assume_finite=True):
            return self.model.kneighbors(queries, k, return_distance=False)

    def within(self, queries, r):
        with sklearn.config_context(assume_finite=True):
            return self.model.radius_neighbors(queries, r, return_distance=False)

    def count_within(self, queries, r):
        return np.array([len(row) for row in self.within(queries, r)])


class DistanceMatrix:
    """Brute force by hand, the only way to the farthest points that the usual libraries leave."""

    name = "NumPy"
    settings = ({},)

    def __init__(self, points, metric):
        self.points, self.measure = points, {"metric": metric.metric} | ({"p": metric.p} if metric.p else {})

    def farthest(self, queries, k):
        def search(_, part):
            with sklearn.config_context(assume_finite=True):
                chunks = sklearn.metrics.pairwise_distances_chunked(
                    part, self.points, reduce_func=greatest, working_memory=32, **self.measure
                )
                return np.concatenate(list(chunks))

        def greatest(distances, _):
            return distances.argmax(1)[:, None] if k == 1 else distances.argpartition(-k)[:, -k:]

        return over_threads(search, range(options.threads), queries)


class Pykdtree:
    name = "pykdtree"
    settings = ({"leafsize": 16}, {"leafsize": 32})
    powers = (2,)

    def __init__(self, points, metric, **setting):
        self.tree = pykdtree.kdtree.KDTree(points, **setting)

    def nearest(self, queries, k):
        return self.tree.query(queries, k, sqr_dists=True)[1]

    def nearest_within(self, queries, k, r):
        return self.tree.query(queries, k, distance_upper_bound=r, sqr_dists=True)[1]

    def nearest_among(self, queries, k, mask):
        return self.tree.query(queries, k, sqr_dists=True, mask=~mask)[1]

    def one_by_one(self, queries, k):
        nearest = self.tree.query
        return [nearest(query[None], k, sqr_dists=True)[1] for query in queries]


class Nanoflann:
    """napf and flannrust can only list hits, so counts and pairs are made from the lists."""

    settings = leaf_sizes(16, 32, 64)
    powers = (1, 2)

    def count_within(self, queries, r):
        # In parts, so that the lists of a wide radius fit in memory.
        parts = np.array_split(queries, len(queries) // 2000 + 1)
        return np.array([len(row) for part in parts for row in self.within(part, r)])

    def pairs_within(self, r):
        rows = list(self.within(self.points, r))
        second = np.concatenate(rows)
        first = np.repeat(np.arange(len(rows), dtype=second.dtype), list(map(len, rows)))
        keep = first < second
        return np.column_stack([first[keep], second[keep]])


class Napf(Nanoflann):
    name = "napf"

    def __init__(self, points, metric, leaf_size):
        self.points, self.p = points, metric.power
        self.tree = napf.KDT(points, self.p, leaf_size, options.threads).core_tree

    def nearest(self, queries, k):
        return self.tree.knn_search(queries, k, options.threads)[1]

    def one_by_one(self, queries, k):
        nearest = self.tree.knn_search
        return [nearest(query[None], k, 1)[1] for query in queries]

    def within(self, queries, r):
        return self.tree.query_ball_point(queries, r**self.p, False, options.threads)


class Flannrust(Nanoflann):
    name = "flannrust"

    def __init__(self, points, metric, leaf_size):
        self.points, self.p = points, metric.power
        self.tree = flannrust.KDTree(points, leaf_size, f"l{self.p}", threads=options.threads)

    def nearest(self, queries, k):
        return self.tree.query(queries, k, workers=options.threads)[1]

    def one_by_one(self, queries, k):
        nearest = self.tree.query
        return [nearest(query, k)[1] for query in queries]

    def within(self, queries, r):
        return self.tree.query_radius(queries, r**self.p, sorted=False, workers=options.threads)[0]

    def nearest_within(self, queries, k, r):
        return self.tree.query(queries, k, r**self.p, workers=options.threads)[1]

    def in_cubes(self, centres, r):
        return list(map(self.tree.query_box, centres - r, centres + r))


class Mlpack:
    name = "mlpack"
    powers = (2,)
    settings = tuple(
        {"tree_type": tree, "leaf_size": leaf, "algorithm": algorithm, "threads": threads}
        for tree, leaf, algorithm in [
            ("kd", 8, "single_tree"),
            ("kd", 20, "single_tree"),
            ("ball", 20, "single_tree"),
            ("kd", 20, "dual_tree"),
        ]
        for threads in sorted({1, THREADS})
    )

    def __init__(self, points, metric, algorithm, threads, **setting):
        load_faiss()  # both wheels bundle the same OpenBLAS, and the first to load fixes its kernel
        import mlpack

        # A model reorders and borrows the array it is given, and a search writes to the model.
        self.copies = [points.astype(float) for _ in range(min(threads, options.threads))]
        self.kfn = partial(mlpack.kfn, algorithm=algorithm)
        self.models = [self.kfn(reference=rows, **setting)["output_model"] for rows in self.copies]

    def farthest(self, queries, k):
        def search(model, part):
            return self.kfn(input_model=model, query=part.astype(float), k=k)["neighbors"]

        return over_threads(search, self.models, queries)


def _time_faiss_blas():
    import faiss

    vectors = np.random.default_rng(0).random((8192, 512), np.float32)
    return best_time(lambda: faiss.knn(vectors[:1024], vectors, 10))


@cache
def load_faiss():
    """(faiss, OPENBLAS_CORETYPE): the wheel's OpenBLAS does not know recent CPUs, so each kernel is tried."""
    needs = {"Haswell": "avx2", "Zen": "avx2", "SkylakeX": "avx512vl"}
    held_to_avx2 = os.environ.get("FAISS_SIMD_LEVEL") == "AVX2"
    features = CPU_FEATURES & {"avx2"} if held_to_avx2 else CPU_FEATURES
    candidates = [{"OPENBLAS_CORETYPE": core} for core, feature in needs.items() if feature in features]
    # Each twice, since one disturbed trial would slow FAISS for the whole run.
    best = min(2 * candidates, key=partial(in_new_process, _time_faiss_blas), default={})
    with mock.patch.dict(os.environ, best):
        import faiss
    # scikit-learn limits every BLAS to one thread while it searches. FAISS's shares its OpenMP runtime, so
    # that would leave scikit-learn itself with one.
    others = [library["filepath"] for library in threadpool_info() if "faiss" not in library["filepath"]]
    sklearn.utils.parallel._threadpool_controller = ThreadpoolController().select(filepath=others)
    return faiss, best.get("OPENBLAS_CORETYPE", "default")


class Faiss:
    name = "FAISS flat"
    powers = (1, 2)
    batch_for_blas = 16  # queries. By default FAISS waits for 128,000 coordinates, up to 8 times slower.

    def __init__(self, points, metric, **_kernel):
        self.faiss, self.p, self.cosine = load_faiss()[0], metric.power, metric.metric == "cosine"
        kind = {1: self.faiss.METRIC_L1, 2: self.faiss.METRIC_L2}[metric.power]
        by_products = self.cosine or metric.metric == "inner_product"
        self.index = self.faiss.IndexFlat(
            points.shape[1], self.faiss.METRIC_INNER_PRODUCT if by_products else kind
        )
        self.index.add(unit_vectors(points) if self.cosine else points)  # a query's length changes no rank

    def tuned(self):
        self.faiss.cvar.distance_compute_blas_threshold = self.batch_for_blas * self.index.d
        return self.index

    def nearest(self, queries, k):
        return self.tuned().search(queries, k)[1]

    def count_within(self, queries, r):
        return np.diff(self.within(queries, r).offsets)

    def within(self, queries, r):
        return SimpleNamespace(offsets=self.tuned().range_search(queries, r**self.p)[0].astype(int))

    def one_by_one(self, queries, k):
        nearest = self.tuned().search
        return [nearest(query[None], k)[1] for query in queries]


class FaissBinary:
    name = "FAISS binary flat"
    settings = ({"use_heap": True}, {"use_heap": False})

    def __init__(self, points, metric, use_heap):
        self.index = load_faiss()[0].IndexBinaryFlat(8 * points.shape[1])
        self.index.use_heap = use_heap
        self.index.add(points)

    def nearest(self, queries, k):
        return self.index.search(queries, k)[1]


def settings_of(peer):
    # FAISS's BLAS kernel is only chosen once a workload needs it.
    return [{"OPENBLAS_CORETYPE": load_faiss()[1]}] if peer is Faiss else peer.settings


TREES = (Flannrust, Napf, Pykdtree, SciPy, SklearnTree)
SCANS = (Faiss, SklearnBrute)
