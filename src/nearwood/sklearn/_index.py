"""A tree on the chosen device, under scikit-learn's rules for metrics, zero vectors and threads.

The drop-ins and the self-tuning estimators both search through these classes, so each rule is only here.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

import nearwood
from nearwood import Hits, Neighbors, SpanningTree
from nearwood._core.geometry import geometry_of
from nearwood._core.limits import require_memory
from nearwood._core.results import rows_of
from nearwood._core.store import Store
from nearwood._core.validate import as_choice, as_radii, as_workers
from nearwood._jobs.clusters import NOISE, Clusters, clusters
from nearwood._jobs.density import log_mean_heights
from nearwood._jobs.histogram import histogram
from nearwood._jobs.linear_map import mapped
from nearwood._jobs.radius import within
from nearwood._runtime.machine import default_workers
from nearwood._search.conversions import reach_within
from nearwood._search.histogram import Weights
from nearwood._search.metrics import EARTH_RADIUS_KM, Euclidean
from nearwood._search.protocol import NOT_STORED

Radii: TypeAlias = Any  #: one number, or an array with one for each query


class Hardware(NamedTuple):
    device: str
    workers: int | None

    @property
    def threads(self) -> int:
        return as_workers(self.workers) or default_workers()


def hardware_for(device: str, n_jobs: int | None) -> Hardware:
    """`n_jobs` of None and -1 give the tree's default. Other negative numbers count back, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    workers = n_jobs if n_jobs is None or n_jobs >= -1 else max(default_workers() + 1 + n_jobs, 1)
    return Hardware(as_choice(device, ("cpu", "cuda"), "device"), workers)


DEFAULT_HARDWARE = Hardware("cpu", None)


class Index:
    """Without queries, each stored row is one, and the tree leaves it out of its own answer.

    A subclass may give the tree other coordinates (`_converted`), in which distances have another measure
    (`_reported` and `_reach`).
    """

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        self.device, self.workers = hardware
        self.tree: nearwood.KDTree
        if self.device == "cuda":
            self.tree = nearwood.cuda.KDTree(self._converted(points), metric)
        else:
            self.tree = nearwood.KDTree(self._converted(points), metric, p=p, workers=self.workers)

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
            np.minimum(
                distances, radii if isinstance(radii, float) else radii[queries_of(hits)], out=distances
            )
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
        return histogram(self._by_keys(), self._converted(queries), np.array(keys), Weights())[0].cumsum()

    def can_cluster(self, radius: float) -> bool:
        return True

    def can_span(self, min_points: int) -> bool:
        return len(self.tree) >= max(min_points, 2)

    def clusters(self, radius: float, min_points: int, weights: np.ndarray | None) -> Clusters:
        return clusters(self._by_keys(), self._linking_key(radius), min_points, weights)

    def spanning_tree(self, min_points: int) -> SpanningTree:
        distances, pairs = self.tree.spanning_tree(min_points)
        return SpanningTree(self._reported(distances), pairs)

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


class MappedIndex(Index):
    """A Minkowski distance after a linear change of coordinates: a factor for each column, or a matrix."""

    _WIDER = 1 + 1e-10  # the change rounds, and must not lose a row that lies exactly on the radius

    def __init__(self, points: np.ndarray, change: np.ndarray, p: float, hardware: Hardware) -> None:
        # Measuring from each column's smallest value keeps the digits that an offset would take, and unlike
        # a mean it cannot be dragged away by one wild row.
        floats = super()._converted(points)
        self.origin = floats[np.abs(floats).argmin(axis=0), np.arange(points.shape[1])].astype(np.float64)
        self.change, named = change, {1.0: "manhattan", 2.0: "euclidean"}.get(p)
        super().__init__(points, named or "minkowski", None if named else p, hardware)

    def _converted(self, points: np.ndarray) -> np.ndarray:
        moved = super()._converted(points) - self.origin
        if self.change.ndim == 1:
            return np.multiply(moved, self.change, out=moved)
        return mapped(moved, self.change, Hardware(self.device, self.workers).threads)

    def _reach(self, radii: Radii) -> Radii:
        return radii * self._WIDER

    def _rim(self, bandwidth: float, is_step: bool) -> float:
        return bandwidth / self._WIDER if is_step else bandwidth


class _SquaredIndex(Index):
    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        super().__init__(points, "euclidean", None, hardware)

    def _reported(self, distances: np.ndarray) -> np.ndarray:
        """Squaring a root may miss by a bit, so a whole number with the same root is given in its place."""
        squares = distances * distances
        whole = np.rint(squares)
        return np.where(np.sqrt(whole) == distances, whole, squares)

    def _reach(self, radii: Radii) -> Radii:
        return np.sqrt(radii)

    def _linking_key(self, radius: float) -> float:
        return radius


class _IndexInUnits(Index):
    """scikit-learn's distance is the tree's over `unit`."""

    unit: float

    def _reported(self, distances: np.ndarray) -> np.ndarray:
        return distances / self.unit

    def _reach(self, radii: Radii) -> Radii:
        """The greatest distance that is reported as at most the radius: the product, give or take a bit."""
        with np.errstate(over="ignore"):
            reach = np.nextafter(np.nextafter(radii * self.unit, np.inf), np.inf)
        for _ in range(3):
            reach = np.where(reach / self.unit > radii, np.nextafter(reach, 0), reach)
        return reach


class _RadianIndex(_IndexInUnits):
    """scikit-learn's haversine takes and gives radians, where the tree takes degrees and gives kilometres."""

    unit = EARTH_RADIUS_KM

    def _converted(self, points: np.ndarray) -> np.ndarray:
        """Latitudes past a pole, which scikit-learn accepts, come down on its other side."""
        degrees = np.degrees(points, dtype=np.float64)
        beyond = np.flatnonzero(np.abs(degrees[:, 0]) > 90)
        from_south_pole = (degrees[beyond, 0] + 90) % 360
        degrees[beyond, 0] = 90 - np.abs(180 - from_south_pole)
        degrees[beyond, 1] += 180 * (from_south_pole > 180)
        degrees[np.abs(degrees[:, 1]) > 360, 1] %= 360
        return degrees


class _HammingIndex(_IndexInUnits):
    """scikit-learn gives the share of the columns that differ, and the tree their number."""

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        self.unit = points.shape[1]
        super().__init__(points, metric, p, hardware)

    def takes(self, rows: ArrayLike) -> bool:
        return are_bits(np.asarray(rows))

    def _converted(self, points: np.ndarray) -> np.ndarray:
        return points.astype(np.bool_, copy=False)


class _CosineIndex(Index):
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

    def _nearest_in_tree(self, queries: np.ndarray | None, k: int) -> Neighbors:
        return super().nearest(queries, k)

    def nearest(self, queries: np.ndarray | None, k: int) -> Neighbors:
        zero = self._are_zero(queries)
        found = self._nearest_in_tree(None if queries is None else _nonzero(queries, zero), k)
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
        radii = _radius_of_each(radius, len(zero))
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
        labels[others], core[others] = super().clusters(
            radius, min_points, None if weights is None else weights[others]
        )
        names, firsts = np.unique(labels[core], return_index=True)
        clustered = labels != NOISE
        labels[clustered] = firsts.argsort().argsort()[names.searchsorted(labels[clustered])]
        return Clusters(labels, core)

    def spanning_tree(self, min_points: int) -> SpanningTree:
        """Edges below 1 stay. The groups that they form hang on the first zero vector, as do the others."""
        distances, pairs = whole = super().spanning_tree(min_points)
        if not len(self.zero_rows):
            return whole
        count, short = len(self.tree), distances < 1
        links = csr_array((np.ones(short.sum()), tuple(pairs[short].T)), (count, count))
        groups = connected_components(links, directed=False)[1]
        _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
        firsts = firsts[(-sizes).argsort(kind="stable")]  # so that stray rows do not gather into a cluster
        lengths = np.ones(len(firsts) + len(self.zero_rows) - 1)
        if (lacking := min_points - len(self.zero_rows)) > 1:  # a core distance may still be above 1
            cores = self.tree.nearest(self.tree.points(firsts), lacking).distances[:, -1]
            lengths[: len(firsts)] = cores.clip(1)
        ends, order = np.append(self._rows_of(firsts), self.zero_rows[1:]), lengths.argsort(kind="stable")
        spokes = np.column_stack([np.full(len(ends), self.zero_rows[0]), ends[order]])
        return SpanningTree(
            np.append(distances[short], lengths[order]), np.vstack([self._rows_of(pairs[short]), spokes])
        )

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


class _CorrelationIndex(_CosineIndex):
    """The cosine of rows less their means. That makes a constant row a zero vector."""

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        super().__init__(points, "cosine", None, hardware)

    def _zero_vectors(self, points: np.ndarray) -> np.ndarray:
        return (points == points[:, :1]).all(axis=1)

    def _converted(self, points: np.ndarray) -> np.ndarray:
        floats = super()._converted(points)
        rises = np.subtract(floats, floats[:, :1], dtype=np.float64, order="C")  # an offset would take digits
        return np.subtract(rises, rises.mean(axis=1, keepdims=True), out=rises)


_INDEXES: dict[str, type[Index]] = {
    "correlation": _CorrelationIndex,
    "cosine": _CosineIndex,
    "hamming": _HammingIndex,
    "haversine": _RadianIndex,
    "sqeuclidean": _SquaredIndex,
}


def new_index(points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> Index:
    return _INDEXES.get(metric, Index)(points, metric, p, hardware)


def are_bits(values: np.ndarray) -> bool:
    kind = values.dtype.kind
    return kind == "b" or (kind in "iufO" and bool(((values == 0) | (values == 1)).all()))


def in_order_of_row(hits: Hits, rows: int) -> Hits:
    graph = csr_array((hits.distances, hits.ids, hits.offsets), (len(hits), rows))
    graph.sort_indices()
    return Hits(graph.data, graph.indices.astype(np.intp, copy=False), hits.offsets)


def ragged(flat: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An array of arrays, one for each query."""
    return np.fromiter(rows_of(flat, offsets), object, len(offsets) - 1)


def is_other_row(rows: np.ndarray, own_rows: np.ndarray | int) -> np.ndarray:
    """Leaves a stored row out of its own answer, where that answer is not the tree's."""
    return rows != own_rows


def queries_of(hits: Hits) -> np.ndarray:
    """The query that each hit belongs to."""
    return np.arange(len(hits)).repeat(np.diff(hits.offsets))


def _nonzero(points: np.ndarray, zero: np.ndarray) -> np.ndarray:
    return points[~zero] if zero.any() else points


def _radius_of_each(radius: ArrayLike, count: int) -> np.ndarray:
    return np.broadcast_to(as_radii(radius, count, "radius"), count)
