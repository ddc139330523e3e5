"""A tree of a table's rows on the chosen device, which answers with row numbers."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from .._core.geometry import geometry_of
from .._core.results import Hits, Neighbors, SpanningTree
from .._core.store import Store
from .._core.validate import as_radii
from .._jobs.clusters import Clusters, clusters
from .._jobs.density import log_mean_heights
from .._jobs.histogram import histogram
from .._jobs.piles import first_copies
from .._jobs.radius import within
from .._search.batch import is_left_out
from .._search.histogram import PairWeights
from .._search.metrics import Euclidean
from .._search.ranges import reach_within
from .hardware import Hardware

Radii: TypeAlias = Any  #: one number, or an array with one for each query


class Index:
    """Without queries, each stored row is one, and the tree leaves it out of its own answer.

    A subclass may give the tree other coordinates (`_converted`), in which distances have another measure
    (`_reported` and `_reach`).
    """

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        self.device, self.workers = hardware.device, hardware.workers
        self.tree = hardware.new_tree(self._converted(points), metric, p)

    def __len__(self) -> int:
        return len(self.tree)

    def use_workers(self, workers: int | None) -> None:
        if workers != self.workers and self.device == "cpu":
            self.tree.workers = self.workers = workers

    def takes(self, rows: ArrayLike) -> bool:
        """Whether the tree can measure these rows as scikit-learn does."""
        return True

    def insert(self, points: np.ndarray) -> None:
        self.tree.insert(self._converted(points))

    def nearest(self, queries: np.ndarray | None, k: int) -> Neighbors:
        distances, rows = self.tree.nearest(self._asked(queries), k)
        return Neighbors(self._reported(distances), rows)

    def within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        radii = as_radii(radius, len(self.tree if queries is None else queries), "radius")
        hits = self.tree.within(self._asked(queries), reach := self._reach(radii))
        distances = self._reported(hits.distances)
        if reach is not radii:  # rounding must not put a hit beyond its radius
            limits = radii if isinstance(radii, float) else radii[queries_of(hits)]
            np.minimum(distances, limits, out=distances)
        return Hits(distances, hits.ids, hits.offsets)

    def rows_within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        """`within` in order of row. It need not have the distances."""
        if self.device != "cpu":
            return in_order_of_row(self.within(queries, radius), len(self))
        radii = as_radii(radius, len(self.tree if queries is None else queries), "radius")
        return within(self.tree._store, self._asked(queries), self._reach(radii), ranked=False)

    def count_within(self, queries: np.ndarray, radii: Radii) -> np.ndarray:
        return self.tree.count_within(self._converted(queries), self._reach(radii))

    def count_pairs(self, queries: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """For each of these ascending radii, the pairs of a query and a stored row within it."""
        keys = [reach_within(self._norm, reach, by_key=False) for reach in self._reach(radii)]
        return histogram(self._by_keys(), self._converted(queries), np.array(keys), PairWeights())[0].cumsum()

    def can_cluster(self, radius: float) -> bool:
        return True

    def clusters(self, radius: float, min_points: int, weights: np.ndarray | None) -> Clusters:
        return clusters(self._by_keys(), self._linking_key(radius), min_points, weights)

    def spanning_tree(self, min_points: int) -> SpanningTree:
        distances, pairs = self.tree.spanning_tree(min_points)
        return SpanningTree(self._reported(distances), pairs)

    def first_copies(self) -> np.ndarray:
        """For each row, the first that is the same point to the metric."""
        return first_copies(self.tree._store)

    def log_mean_heights(
        self, queries: np.ndarray, bandwidth: float, kernel: str, weights: np.ndarray | None
    ) -> np.ndarray:
        """At each query, the log of the mean over the rows of a kernel whose peak is 1."""
        width = self._rim(bandwidth, kernel == "tophat")
        return log_mean_heights(self.tree._store, self._converted(queries), width, kernel, weights)

    @property
    def _norm(self) -> Any:
        return self.tree._store.contents.settings.geometry.norm

    def _linking_key(self, radius: float) -> float:
        """scikit-learn squares a Euclidean radius, which decides the many near-ties of rounded data."""
        reach = float(self._reach(radius))
        return reach * reach if type(self._norm) is Euclidean else reach_within(self._norm, reach, False)

    def _rim(self, bandwidth: float, is_step: bool) -> float:
        """The tree's bandwidth. A row exactly that far off is outside, which matters at a step."""
        return math.nextafter(self._reach(math.nextafter(bandwidth, 0)), math.inf)

    def _by_keys(self) -> Store:
        """The tree's contents, taking keys for radii."""
        contents, tree = self.tree._store.contents, self.tree
        geometry = geometry_of(tree.dimensions, tree.metric, tree.p, limits_are_keys=True)
        return Store(contents.with_settings(contents.settings._replace(geometry=geometry)))

    def _asked(self, queries: np.ndarray | None) -> np.ndarray | None:
        return None if queries is None else self._converted(queries)

    def _reported(self, distances: np.ndarray) -> np.ndarray:
        """scikit-learn's distances, from the tree's."""
        return distances

    def _reach(self, radii: Radii) -> Radii:
        """The tree's radii that take in the same rows as these of scikit-learn's."""
        return radii

    def _converted(self, points: np.ndarray) -> np.ndarray:
        """As floats, since scikit-learn rounds integers beyond 2**53, which the tree would refuse."""
        if points.dtype.kind == "f" and points.itemsize <= 8:
            return points
        return points.astype(np.float32 if points.itemsize <= 2 else np.float64)


def in_order_of_row(hits: Hits, rows: int) -> Hits:
    graph = csr_array((hits.distances, hits.ids, hits.offsets), (len(hits), rows))
    graph.sort_indices()
    return Hits(graph.data, graph.indices.astype(np.intp, copy=False), hits.offsets)


def is_other_row(rows: np.ndarray, own_rows: np.ndarray | int) -> np.ndarray:
    """Leaves a stored row out of its own answer, where that answer is not the tree's."""
    return ~is_left_out(rows, own_rows, False)


def queries_of(hits: Hits) -> np.ndarray:
    """The query that each hit belongs to."""
    return np.arange(len(hits)).repeat(np.diff(hits.offsets))
