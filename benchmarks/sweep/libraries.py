"""Further adapters: nearwood's other interfaces, their peers, and what peers' users do by hand."""

from collections import deque

import flannrust
import numpy as np
import sklearn.neighbors

import nearwood.scipy
import nearwood.sklearn
from benchmarks.peers import EARTH_RADIUS, EUCLIDEAN, Nearwood, SciPy, unit_vectors
from benchmarks.registry import options


class NearwoodSciPy(SciPy):
    name, settings, library = "nearwood", ({},), nearwood.scipy


class Estimator:
    name, library = "scikit-learn", sklearn.neighbors
    settings = tuple({"algorithm": name} for name in ("kd_tree", "ball_tree", "brute"))

    def __init__(self, points, metric, algorithm="auto"):
        self.angles = metric.metric == "haversine"
        if algorithm != "auto" and metric.metric not in sklearn.neighbors.VALID_METRICS[algorithm]:
            algorithm = "brute" if metric.metric == "cosine" else "ball_tree"
        self.model = self.library.NearestNeighbors(
            metric=metric.metric, p=metric.p, algorithm=algorithm, n_jobs=options.threads
        ).fit(self.converted(points))

    def converted(self, rows):
        return np.radians(rows, dtype=float) if self.angles else rows

    def nearest(self, queries, k):
        return self.model.kneighbors(self.converted(queries), k)[1]

    def nearest_to_each(self, k):
        return self.model.kneighbors_graph(n_neighbors=k).indices

    def within(self, queries, r):
        return self.model.radius_neighbors(self.converted(queries), r / EARTH_RADIUS if self.angles else r)[1]


class NearwoodEstimator(Estimator):
    name, settings, library = "nearwood", ({},), nearwood.sklearn


class LiveNearwood(Nearwood):
    def insert(self, points):
        self.tree.insert(points)

    def remove(self, start, stop):
        self.tree.remove(np.arange(start, stop) if stop > start + 1 else start)


class Unordered(Nearwood):
    def within(self, queries, r):
        return self.tree.within(queries, r, ordered=False)


def scattered_ids(count):
    """In no order, with each one's row in its low 32 bits."""
    return np.random.default_rng(0).integers(-(2**19), 2**19, count) << 32 | np.arange(count)


class OwnIds(Nearwood):
    def __init__(self, points, metric=EUCLIDEAN):
        self.ids = scattered_ids(len(points))
        self.tree = nearwood.KDTree(points, ids=self.ids, **metric._asdict(), workers=options.threads)
        self.moved = 0

    def insert(self, points):
        """In the place of the oldest points, which leaves `remove` nothing to do."""
        if points.ndim == 1:
            self.tree.upsert(points, self.ids[self.moved % len(self.ids)])
        else:
            self.tree.upsert(points, self.ids.take(np.arange(len(points)) + self.moved, mode="wrap"))
        self.moved += points.size // points.shape[-1]

    def remove(self, start, stop):
        pass


class LiveFlannrust:
    name = "flannrust, dynamic"
    settings = tuple({"leaf_size": size} for size in (16, 32, 64))

    def __init__(self, points, metric=EUCLIDEAN, *, leaf_size):
        self.tree = flannrust.DynamicKDTree(points.shape[1], points.dtype.name, leaf_size)
        self.insert(points)

    def insert(self, points):
        self.tree.add_points(points if points.ndim == 2 else points[None])

    def remove(self, start, stop):
        deque(map(self.tree.remove_point, range(start, stop)), maxlen=0)  # it has no batch form

    def nearest(self, queries, k):
        return self.tree.query(queries, k, workers=options.threads)[1]


def _on_the_globe(places):
    latitude, longitude = np.radians(places, dtype=float).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def on_unit_vectors(tree):
    """A Euclidean peer that serves haversine, as its users do it: places become points on a sphere."""

    class OnUnitVectors:
        name, settings = tree.name, tree.settings

        def __init__(self, places, metric, **setting):
            self.index = tree(_on_the_globe(places), EUCLIDEAN, **setting)

        def nearest(self, places, k):
            return self.index.nearest(_on_the_globe(places), k)

    return OnUnitVectors


#: How a Euclidean library serves these metrics: the points that it is given, and the radius.
EMBEDDINGS = {
    "cosine": (unit_vectors, lambda r: (2 * r) ** 0.5),
    "haversine": (_on_the_globe, lambda r: 2 * np.sin(r / (2 * EARTH_RADIUS))),
}


class USearchBits:
    name, settings = "USearch exact", ({},)

    def __init__(self, points, metric):
        from usearch.index import Index

        self.index = Index(
            ndim=8 * points.shape[1], metric="tanimoto", dtype="b1", connectivity=2, expansion_add=2
        )
        self.index.add(np.arange(len(points)), points)

    def nearest(self, queries, k):
        return self.index.search(queries, k, exact=True, threads=options.threads).keys
