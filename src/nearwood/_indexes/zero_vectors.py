"""Cosine distance among rows of which some may be zero, as scaled rows and empty documents are."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .._core.limits import require_memory
from .._core.results import Hits, Neighbors, SpanningTree
from .._core.validate import as_radii
from .._jobs.clusters import Clusters
from .._jobs.hierarchy import NOISE
from .._search.protocol import NOT_STORED
from .hardware import Hardware
from .rows import Index, in_order_of_row, is_other_row, queries_of


class CosineIndex(Index):
    """scikit-learn puts a zero vector at distance 1 from everything, other zero vectors included.

    It has no direction, so it stays out of the tree, and is merged into the answers that reach that far.
    """

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        zero = self._zero_vectors(points)
        super().__init__(_nonzero(points, zero), metric, p, hardware)
        self.zero_rows = np.flatnonzero(zero)

    def __len__(self) -> int:
        return len(self.tree) + len(self.zero_rows)

    def insert(self, points: np.ndarray) -> None:
        zero, first = self._zero_vectors(points), len(self)
        super().insert(_nonzero(points, zero))
        if zero.any():
            self.zero_rows = np.append(self.zero_rows, first + np.flatnonzero(zero))

    def nearest(self, queries: np.ndarray | None, k: int) -> Neighbors:
        zero = self._are_zero(queries)
        found = super().nearest(None if queries is None else _nonzero(queries, zero), k)
        if not (zero.any() or len(self.zero_rows)):
            return found
        distances, rows = np.full((len(zero), k), np.inf), np.zeros((len(zero), k), np.int64)
        distances[~zero], rows[~zero] = found.distances, self._rows_of(found.ids)
        reach = distances[:, -1] >= 1
        pairs = np.flatnonzero(reach).repeat(k), rows[reach].ravel(), distances[reach].ravel()
        hits = self._with_zeros(*pairs, zero, reach, queries is None, most=k + 1)
        first = hits.offsets[:-1][reach, None] + np.arange(k)
        distances[reach], rows[reach] = hits.distances[first], hits.ids[first]
        return Neighbors(distances, rows)

    def within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        zero = self._are_zero(queries)
        if not (zero.any() or len(self.zero_rows)):
            return super().within(queries, radius)
        radii = np.broadcast_to(as_radii(radius, len(zero), "radius"), len(zero))
        hits = super().within(None if queries is None else queries[~zero], radii[~zero])
        pairs = np.flatnonzero(~zero)[queries_of(hits)], self._rows_of(hits.ids), hits.distances
        return self._with_zeros(*pairs, zero, radii >= 1, queries is None, most=len(self))

    def rows_within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        if len(self.zero_rows) or self._are_zero(queries).any():
            return in_order_of_row(self.within(queries, radius), len(self))
        return super().rows_within(queries, radius)

    def can_cluster(self, radius: float) -> bool:
        return radius < 1 or not len(self.zero_rows)

    def clusters(self, radius: float, min_points: int, weights: np.ndarray | None) -> Clusters:
        """A zero vector reaches only itself."""
        if not len(self.zero_rows):
            return super().clusters(radius, min_points, weights)
        others = ~self._are_zero(None)
        core = (np.ones(len(self)) if weights is None else weights) >= min_points
        labels = np.where(core, len(self) + np.arange(len(self)), NOISE)
        weights = None if weights is None else weights[others]
        labels[others], core[others] = super().clusters(radius, min_points, weights)
        names, firsts = np.unique(labels[core], return_index=True)
        clustered = labels != NOISE
        labels[clustered] = firsts.argsort().argsort()[names.searchsorted(labels[clustered])]
        return Clusters(labels, core)

    def spanning_tree(self, min_points: int) -> SpanningTree:
        """Edges below 1 stay. The largest group that they form takes the others, then the zero vectors."""
        distances, pairs = whole = super().spanning_tree(min_points)
        if not len(self.zero_rows):
            return whole
        count, short = len(self.tree), distances < 1
        links = csr_array((np.ones(short.sum()), tuple(pairs[short].T)), (count, count))
        groups = connected_components(links, directed=False)[1]
        _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
        firsts = firsts[(-sizes).argsort(kind="stable")]  # so that stray rows do not gather into a cluster
        lengths = np.ones(len(firsts) + len(self.zero_rows))
        if (lacking := min_points - len(self.zero_rows)) > 1:  # a core distance may still be above 1
            cores = self.tree.nearest(self.tree.points(firsts), lacking).distances[:, -1]
            lengths[: len(firsts)] = cores.clip(1)
        order = lengths.argsort(kind="stable")
        ends = np.append(self._rows_of(firsts), self.zero_rows)[order]
        spokes = np.column_stack([np.full(len(ends) - 1, ends[0]), ends[1:]])
        distances = np.append(distances[short], lengths[order[1:]])
        return SpanningTree(distances, np.vstack([self._rows_of(pairs[short]), spokes]))

    def first_copies(self) -> np.ndarray:
        firsts = np.full(len(self), self.zero_rows[0] if len(self.zero_rows) else 0)
        firsts[~self._are_zero(None)] = self._rows_of(super().first_copies())
        return firsts

    def _zero_vectors(self, points: np.ndarray) -> np.ndarray:
        return np.logical_not(points.any(axis=1))

    def _are_zero(self, queries: np.ndarray | None) -> np.ndarray:
        if queries is None:
            return np.isin(np.arange(len(self)), self.zero_rows)
        return self._zero_vectors(queries)

    def _rows_of(self, ids: np.ndarray) -> np.ndarray:
        """The tree's ids count only the rows that are not zero."""
        return ids + (self.zero_rows - np.arange(len(self.zero_rows))).searchsorted(ids, "right")

    def _with_zeros(
        self, queries: np.ndarray, rows: np.ndarray, distances: np.ndarray,
        zero: np.ndarray, reach: np.ndarray, stored: bool, most: int,
    ) -> Hits:  # fmt: skip
        """These ranked pairs, and for each query in `reach` the `most` earliest that involve a zero vector.

        `zero` marks the queries that are zero. `stored` says that the queries are the stored rows.
        """
        for asking, partners in (zero, np.arange(min(most, len(self)))), (~zero, self.zero_rows[:most]):
            askers = np.flatnonzero(asking & reach)
            count = len(askers) * len(partners)
            require_memory(80 * count, f"{count:,} neighbours at distance 1", "leave out the rows of zeros")
            askers, partners = askers.repeat(len(partners)), np.tile(partners, len(askers))
            kept = is_other_row(partners, askers if stored else NOT_STORED)
            queries, rows = np.append(queries, askers[kept]), np.append(rows, partners[kept])
            distances = np.append(distances, np.ones(np.count_nonzero(kept)))
        order = np.lexsort((rows, distances, queries)) if reach.any() else slice(None)
        return Hits(distances[order], rows[order], queries[order].searchsorted(np.arange(len(zero) + 1)))


def _nonzero(points: np.ndarray, zero: np.ndarray) -> np.ndarray:
    return points[~zero] if zero.any() else points


def row_index(points: np.ndarray, metric: str, hardware: Hardware) -> Index:
    return (CosineIndex if metric == "cosine" else Index)(points, metric, None, hardware)
