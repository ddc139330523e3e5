"""A tree on the chosen device, under scikit-learn's rules for zero vectors, angles and threads."""

from typing import Any

import numpy as np

import nearwood
from nearwood import Neighbors
from nearwood._runtime.threads import default_workers

DEVICES = "cpu", "cuda"
CUDA_METRICS = "euclidean", "manhattan", "chebyshev", "cosine"


def workers_for(n_jobs: int | None) -> int | None:
    """None and -1 give the tree's default. Other negative numbers count back from it, as in joblib."""
    return n_jobs if n_jobs is None or n_jobs >= -1 else max(default_workers() + 1 + n_jobs, 1)


class Index:
    def __init__(
        self, points: np.ndarray, metric: str, p: float | None, device: str, n_jobs: int | None
    ) -> None:
        self.metric, self.device = metric, device
        points = self._converted(points, stored=True)
        self.tree: Any
        if device == "cuda":
            self.tree = nearwood.cuda.KDTree(points, metric)
        else:
            self.tree = nearwood.KDTree(points, metric, p=p, workers=workers_for(n_jobs))

    def _converted(self, points: np.ndarray, stored: bool = False) -> np.ndarray:
        if self.metric != "cosine":
            return points
        # scikit-learn puts a zero vector at distance 1 from everything, other zero vectors included.
        # So stored zeros point along one extra axis, and queried zeros along another.
        extra = np.zeros((len(points), 2), points.dtype)
        extra[:, int(stored)] = ~points.any(axis=1)
        return np.hstack([points, extra])

    def nearest(self, queries: np.ndarray, k: int) -> Neighbors:
        return self.tree.nearest(self._converted(queries), k)
