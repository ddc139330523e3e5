"""A tree on the chosen device, under scikit-learn's rules for zero vectors, angles and threads."""

from typing import Any

import numpy as np

import nearwood
from nearwood import Hits, Neighbors
from nearwood._runtime.machine import default_workers
from nearwood._search.metrics import EARTH_RADIUS_KM

DEVICES = "cpu", "cuda"
CUDA_METRICS = "euclidean", "manhattan", "chebyshev", "cosine"


def workers_for(n_jobs: int | None) -> int | None:
    """None and -1 give the tree's default. Other negative numbers count back from it, as in joblib."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0")
    return n_jobs if n_jobs is None or n_jobs >= -1 else max(default_workers() + 1 + n_jobs, 1)


class Index:
    def __init__(
        self, points: np.ndarray, metric: str, p: float | None, device: str, n_jobs: int | None
    ) -> None:
        self.metric, self.device, self.n_jobs = metric, device, n_jobs
        points = self._converted(points, stored=True)
        self.tree: Any
        if device == "cuda":
            self.tree = nearwood.cuda.KDTree(points, metric)
        else:
            self.tree = nearwood.KDTree(points, metric, p=p, workers=workers_for(n_jobs))

    def use_jobs(self, n_jobs: int | None) -> "Index":
        if n_jobs != self.n_jobs and self.device == "cpu":
            self.tree.workers, self.n_jobs = workers_for(n_jobs), n_jobs
        return self

    def insert(self, points: np.ndarray) -> None:
        self.tree.insert(self._converted(points, stored=True))

    def nearest(self, queries: np.ndarray, k: int) -> Neighbors:
        distances, ids = self.tree.nearest(self._converted(queries), k)
        return Neighbors(distances / EARTH_RADIUS_KM if self.metric == "haversine" else distances, ids)

    def within(self, queries: np.ndarray, radius: Any) -> Hits:
        if self.metric != "haversine":
            return self.tree.within(self._converted(queries), radius)
        # The change of units rounds, so search a little farther and decide by the reported angle.
        radii = np.broadcast_to(radius, len(queries))
        hits = self.tree.within(self._converted(queries), radii * (EARTH_RADIUS_KM * (1 + 1e-12)))
        hits = Hits(hits.distances / EARTH_RADIUS_KM, hits.ids, hits.offsets)
        return only(hits, hits.distances <= radii[queries_of(hits)])

    def _converted(self, points: np.ndarray, stored: bool = False) -> np.ndarray:
        if self.metric == "haversine":
            return _as_degrees(points)
        if self.metric == "cosine":
            # scikit-learn puts a zero vector at distance 1 from everything, other zero vectors included.
            # So stored zeros point along one extra axis, and queried zeros along another.
            extra = np.zeros((len(points), 2), points.dtype)
            extra[:, int(stored)] = ~points.any(axis=1)
            points = np.hstack([points, extra])
        # scikit-learn rounds integers beyond 2**53, which the tree would refuse.
        return points if points.dtype.kind == "f" and points.itemsize <= 8 else _as_floats(points)


def _as_floats(points: np.ndarray) -> np.ndarray:
    return points.astype(np.float32 if points.itemsize <= 2 else np.float64)


def _as_degrees(radians: np.ndarray) -> np.ndarray:
    """Latitudes past a pole, which scikit-learn accepts, come down on its other side."""
    degrees = np.degrees(radians, dtype=np.float64)
    beyond = np.flatnonzero(np.abs(degrees[:, 0]) > 90)
    from_south_pole = (degrees[beyond, 0] + 90) % 360
    degrees[beyond, 0] = 90 - np.abs(180 - from_south_pole)
    degrees[beyond, 1] += 180 * (from_south_pole > 180)
    return degrees


def queries_of(hits: Hits) -> np.ndarray:
    """The query that each hit belongs to."""
    return np.arange(len(hits)).repeat(np.diff(hits.offsets))


def only(hits: Hits, wanted: np.ndarray) -> Hits:
    dropped = np.flatnonzero(~wanted)
    return Hits(hits.distances[wanted], hits.ids[wanted], hits.offsets - dropped.searchsorted(hits.offsets))
