"""The public class: signatures and documentation. Each method hands its work to one job."""

import os
from collections.abc import Iterator
from math import inf
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._core.contents import Contents, checked_contents
from ._core.groups import as_labels, in_groups, labels_for
from ._core.queries import as_limit
from ._core.results import Hits, Neighbors, Normals, SpanningTree
from ._core.row_labels import in_order_of_rows, labels_of
from ._core.settings import Settings
from ._core.store import Store
from ._core.validate import as_count, as_flag, as_ids, as_one_id, as_own_ids, as_workers
from ._jobs import boxes, knn, radius
from ._jobs.knn import plan_farthest, plan_nearest
from ._runtime.views import as_kernel_array
from ._search.protocol import NOT_STORED


class KDTree:
    """An index of points for exact nearest, farthest and range queries, which can be updated.

    Every answer is the one that brute force gives, with ties going to the point stored first. Unless you
    give your own, a point's id is its row number, counts on at each insert and is never reused. The tree
    copies the points, and may be used from several threads at once.

    Args:
        points: (n, d) numbers: an array, tensor, data frame, column of vectors or nested list. n may be 0.
            Points of shape (..., d), such as a swath, are taken row by row.
        metric: "euclidean", "manhattan", "chebyshev", "cosine" (1 - cos), "minkowski", "haversine"
            (degrees of latitude and longitude in, kilometres out), "hamming" or "jaccard" (booleans),
            "packed_hamming" or "packed_jaccard" (bytes of eight bits), or "inner_product", for which
            `nearest` gives the largest products.
        ids: Your own id for each point: distinct integers that fit int64, other than `nearwood.MISSING`.
        groups: An integer or text label for each point. Every search and job then stays within a group.
        missing: "raise" refuses NaN. With "skip", a point with a NaN keeps its id and is never found, and a
            query with one finds nothing.
        p: The power for "minkowski", from 1 to infinity.
        period: The side of a periodic box: one number, or one for each axis (inf for no wrapping). Only
            the nearest image of each point counts.
        dtype: A float or integer type that all points, now and later, are rounded to. Queries never are.
        split: How to choose each split's axis: the one of largest "variance", or in a "cycle".
        algorithm: "tree", "scan" (for high dimensions), or "auto" to choose by probing the data.
        workers: The threads to use. By default all cores, limited by OMP_NUM_THREADS.
    """

    def __init__(
        self, points: ArrayLike, metric: str = "euclidean", *, ids: ArrayLike | None = None,
        groups: Any = None, missing: str = "raise", p: float | None = None, period: ArrayLike | None = None,
        dtype: DTypeLike | None = None, split: str = "variance", algorithm: str = "auto",
        workers: int | None = None,
    ) -> None:  # fmt: skip
        options = metric, p, period, split, algorithm, workers
        self._store = Store(checked_contents(points, *options, ids, groups, missing, dtype))

    # ---- Queries

    def nearest(
        self, queries: ArrayLike | None = None, k: int = 1, *, max_distance: ArrayLike | None = None,
        min_product: ArrayLike | None = None, allowed: ArrayLike | None = None, groups: Any = None,
    ) -> Neighbors:  # fmt: skip
        """The k nearest points to each query, nearest first.

        Args:
            queries: (m, d), (d,) for one, or any (..., d). Without queries, every stored point is one, in
                the order of `ids`, and is not its own neighbour.
            k: How many to find. Past the number of points, the rest are marked missing.
            max_distance: Ignore points farther than this: one number, or one for each query.
            min_product: Under "inner_product", ignore smaller products instead.
            allowed: Consider only these ids, or those where a boolean mask aligned with `ids` is true.
                A boolean series is matched by its index.
            groups: In a tree with groups, the one that the queries search, or one for each. An unknown
                group has no neighbours. Without queries, each point searches its own.

        Returns:
            `distances, ids`, each (m, k), (k,) or (..., k).
        """
        k = k if type(k) is int and k > 0 else as_count(k, "k")
        limit = inf if max_distance is None else max_distance
        limit = limit if min_product is None else as_limit(max_distance, "max_distance", min_product)
        queries = queries if groups is None else in_groups(queries, groups)
        relayed = self._store.relay(plan_nearest, k, queries, limit, allowed)
        return relayed or knn.best(self._store, plan_nearest, k, queries, limit, allowed)

    def farthest(
        self, queries: ArrayLike | None = None, k: int = 1, *, max_distance: ArrayLike | None = None,
        min_product: ArrayLike | None = None, allowed: ArrayLike | None = None, groups: Any = None,
    ) -> Neighbors:  # fmt: skip
        """The k farthest points from each query, farthest first. The arguments are those of `nearest`."""
        k, limit = as_count(k, "k"), inf if max_distance is None else max_distance
        limit = limit if min_product is None else as_limit(max_distance, "max_distance", min_product)
        queries = queries if groups is None else in_groups(queries, groups)
        relayed = self._store.relay(plan_farthest, k, queries, limit, allowed)
        return relayed or knn.best(self._store, plan_farthest, k, queries, limit, allowed)

    def within(
        self, queries: ArrayLike | None = None, r: ArrayLike | None = None, *,
        min_product: ArrayLike | None = None, allowed: ArrayLike | None = None, groups: Any = None,
        ordered: bool = True,
    ) -> Hits:  # fmt: skip
        """The points at distance `r` or less from each query, nearest first.

        `r` is one number, or one for each query. Under "inner_product", pass `min_product` in its place.
        `ordered=False` gives the same hits in no stated order, which is faster for large balls.
        The other arguments are as for `nearest`.
        """
        queries = queries if groups is None else in_groups(queries, groups)
        r = r if min_product is None else as_limit(r, "r", min_product)
        return radius.within(self._store, queries, r, allowed, ordered=as_flag(ordered, "ordered"))

    def iter_within(
        self, queries: ArrayLike | None = None, r: ArrayLike | None = None, *,
        min_product: ArrayLike | None = None, allowed: ArrayLike | None = None, groups: Any = None,
        ordered: bool = True, max_hits: int = 1_000_000,
    ) -> Iterator[tuple[slice, Hits]]:  # fmt: skip
        """`within`, in chunks: yields a slice of the queries and their hits.

        A chunk has at most `max_hits` hits, unless it is one query that has more. All chunks describe
        the tree as it was at this call.
        """
        most, ordered = as_count(max_hits, "max_hits"), as_flag(ordered, "ordered")
        r = as_limit(r, "r", min_product)
        return radius.within_in_chunks(self._store, in_groups(queries, groups), r, allowed, most, ordered)

    def count_within(
        self, queries: ArrayLike | None = None, r: ArrayLike | None = None, *,
        min_product: ArrayLike | None = None, allowed: ArrayLike | None = None, groups: Any = None,
    ) -> Any:  # fmt: skip
        """How many points `within` would give: (m,) or (...) int64, or one number for one query."""
        queries = queries if groups is None else in_groups(queries, groups)
        r = r if min_product is None else as_limit(r, "r", min_product)
        return radius.count_within(self._store, queries, r, allowed)

    def pairs_within(self, r: ArrayLike | None = None, *, min_product: float | None = None) -> np.ndarray:
        """Every pair of ids at distance `r` or less, as (pairs, 2). Both axes follow the order of `ids`."""
        return radius.pairs_within(self._store, r if min_product is None else as_limit(r, "r", min_product))

    def in_box(self, low: ArrayLike, high: ArrayLike, *, groups: Any = None) -> Any:
        """The ids of the points with `low <= x <= high` on every axis, in the order of `ids`.

        Bounds may be infinite, and apply to the coordinates as they were given. With (m, d) bounds,
        gives a list of m arrays. Under haversine, longitudes run eastward from `low`, across 180° if need be.
        """
        return boxes.in_boxes(self._store, low, high, groups)

    # ---- Whole jobs. Their modules are imported on demand, so that a plain search does not wait for them.

    def clusters(self, r: float, min_points: int = 1) -> np.ndarray:
        """DBSCAN: a cluster number for each point, in the order of `ids`. Noise is -1.

        A core point has at least `min_points` points at distance `r` or less, itself included. Core points
        within `r` of each other share a cluster, and any other point joins the first cluster that reaches it.
        With the default, every point is a core point, which is friends-of-friends clustering.
        """
        from ._jobs.clusters import clusters

        return clusters(self._store, r, as_count(min_points, "min_points")).labels

    def spanning_tree(self, min_points: int = 1) -> SpanningTree:
        """The minimum spanning tree: `distances, pairs` for its n - 1 edges, shortest first.

        With `min_points` above 1, an edge is at least as long as the distance at which either of its ends
        has that many points, itself included. That is HDBSCAN's mutual reachability. Among edges of one
        length, those between nearer points are preferred, and then those between points stored earlier.
        """
        from ._jobs.spanning_tree import spanning_tree

        return spanning_tree(self._store, as_count(min_points, "min_points"))

    def density(
        self, queries: ArrayLike | None, bandwidth: float, kernel: str = "gaussian", *, groups: Any = None,
        log: bool = False,
    ) -> Any:  # fmt: skip
        """The kernel density estimate at each query. It integrates to 1 over the space.

        Args:
            queries: As for `nearest`. With None, the density of the other points at each stored point.
            bandwidth: The kernel's width, as a distance.
            kernel: "gaussian", "tophat", "epanechnikov", "exponential", "linear" or "cosine".
            groups: As for `nearest`. The density is that of the group's points, and NaN if there are none.
            log: Give its natural logarithm. In hundreds of dimensions, only that fits a float.
        """
        from ._jobs.density import density

        return density(self._store, in_groups(queries, groups), bandwidth, kernel, as_flag(log, "log"))

    def aggregate(
        self, queries: ArrayLike | None, values: ArrayLike, *, k: int | None = None,
        r: ArrayLike | None = None, stat: str = "mean", weights: str = "uniform", power: float | None = None,
        bandwidth: float | None = None, allowed: ArrayLike | None = None, groups: ArrayLike | None = None,
    ) -> Any:  # fmt: skip
        """The "mean", "sum", "std", "min" or "max" over the k nearest points, those within `r`, or both.

        `values` is (n,) or (n, c), aligned with `ids`. NaN is skipped, and a query with no value gets NaN.
        `weights` is "uniform", "distance" for 1 / distance ** `power` (1 by default), or a kernel of
        `density` with its `bandwidth`. `queries`, `allowed` and `groups` are as for `nearest`.
        """
        from ._jobs.aggregate import aggregate

        queries = in_groups(queries, groups)
        return aggregate(self._store, queries, values, k, r, stat, weights, power, bandwidth, allowed)

    def normals(
        self, queries: ArrayLike | None = None, *, k: int | None = None, r: ArrayLike | None = None,
        toward: ArrayLike | None = None, groups: ArrayLike | None = None,
    ) -> Normals:  # fmt: skip
        """`vectors, variances` of the k nearest points, those within `r`, or both, in 2-D or 3-D.

        Without queries, each stored point is one, and is part of its own neighbourhood. Vectors face
        `toward`, which is one point or one for each query, or else up the last axis.
        """
        from ._jobs.normals import normals

        return normals(self._store, in_groups(queries, groups), k, r, toward)

    def sample(
        self, n: int | None = None, *, spacing: float | None = None, first: ArrayLike | None = None
    ) -> np.ndarray:
        """Ids from `first` on, each of the point farthest from those before it. Each group gives its own.

        It ends at n ids, or when no point is left that is farther than `spacing` from the sample.
        """
        from ._jobs.sample import sample

        return sample(self._store, n, spacing, first)

    # ---- Updates

    def insert(self, points: ArrayLike, ids: ArrayLike | None = None, *, groups: Any = None) -> Any:
        """Add (m, d) or (..., d) points and give their ids, or one (d,) point and give its id.

        `ids` are your own, and must be new to the tree. Once it has had one, every insert needs them.
        A tree with groups needs `groups`: one label, or one for each point. They may be new.
        """
        return self._put(points, ids, groups, replacing=False)

    def upsert(self, points: ArrayLike, ids: ArrayLike, *, groups: Any = None) -> None:
        """Store points under these ids. One that replaces a point keeps its place in `ids`, in any group."""
        self._put(points, ids, groups, replacing=True)

    def _put(self, points: ArrayLike, ids: Any, groups: Any, replacing: bool) -> Any:
        # Converted before the lock is taken, since a lazy array may search this tree.
        settings = self._store.contents.settings
        rows, shape = settings.batch_of(points, "points")
        plain = groups is None and settings.groups is None
        labels = None if plain else as_labels(settings, groups, points, shape, "points")
        if ids is not None or replacing:
            ids = in_order_of_rows(labels_of(points), ids, "ids", "points") if shape else ids
            ids = as_own_ids(ids, len(rows), shape)
        first: Any = (
            self._store.update(Contents.with_inserted, rows, labels, ids, replacing) if len(rows) else 0
        )
        if ids is None:
            return np.arange(first, first + len(rows)).reshape(shape) if shape else np.int64(first)
        return ids.reshape(shape)[()]

    def remove(self, ids: ArrayLike) -> None:
        """Remove one id or many. If one is unknown or repeated, none is removed."""
        flat = as_kernel_array(as_ids(ids, "ids"), np.int64).ravel()
        if len(flat):
            self._store.update(Contents.with_removed, flat)

    # ---- Contents and settings

    @property
    def _settings(self) -> Settings:
        return self._store.contents.settings

    def __len__(self) -> int:
        return len(self._store.contents.index)

    def __contains__(self, id_: int) -> bool:
        """Whether a point with this id is stored."""
        wanted = as_one_id(id_)
        with self._store.reading(in_part=True) as reading:
            return bool((reading.contents.find_numbers(wanted) != NOT_STORED).any())

    def __repr__(self) -> str:
        return f"<KDTree of {len(self):,} points, {self.dimensions} dimensions, {self.dtype}, {self.metric}>"

    @property
    def ids(self) -> np.ndarray:
        """The ids of the points in the order in which they were stored. Counted ids thus ascend."""
        with self._store.reading(in_part=True) as reading:
            return reading.contents.ids()

    @property
    def groups(self) -> np.ndarray | None:
        """The label of each point's group, in the order of `ids`, or None for a tree without groups."""
        with self._store.reading(in_part=True) as reading:
            return labels_for(reading.contents.settings.groups, reading.contents.groups())

    def points(self, ids: ArrayLike | None = None) -> np.ndarray:
        """A copy of these points as they were given, with shape `ids.shape + (d,)`. By default, all."""
        wanted = None if ids is None else as_ids(ids, "ids")
        with self._store.reading(in_part=True) as reading:
            points = reading.contents.points(None if wanted is None else wanted.reshape(-1))
        return points if wanted is None else points.reshape(*wanted.shape, self.dimensions)

    @property
    def dimensions(self) -> int:
        return self._settings.geometry.axes

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The column names of the frame that the tree was built from. Other frames are matched to them."""
        return self._settings.columns

    @property
    def dtype(self) -> np.dtype:
        """The type of the points. Unless you chose it, an insert that it cannot hold exactly widens it."""
        return self._store.contents.dtype

    @property
    def nbytes(self) -> int:
        """The memory that the tree takes, shared or not."""
        return self._store.contents.nbytes

    @property
    def mapped(self) -> bool:
        """Whether the tree shares the pages of the file that it was loaded from."""
        return self._store.contents.file is not None

    @property
    def metric(self) -> str:
        return self._settings.geometry.metric

    @property
    def p(self) -> float | None:
        return self._settings.geometry.p

    @property
    def period(self) -> np.ndarray | None:
        period = self._settings.geometry.period
        return None if period is None else period.copy()

    @property
    def missing(self) -> str:
        return self._settings.missing

    @property
    def split(self) -> str:
        return self._settings.split

    @property
    def algorithm(self) -> str:
        return self._settings.algorithm

    @property
    def workers(self) -> int | None:
        """The threads to use, or None for the default. Can be set."""
        return self._settings.workers

    @workers.setter
    def workers(self, workers: int | None) -> None:
        self._store.set_workers(as_workers(workers))

    # ---- Saving. Its module is imported on demand, since hashlib and json would add half to our import.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the points, ids, settings and index to a file, which is replaced in one step."""
        from ._core import saving

        saving.save(self._store, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, mmap: bool = False) -> Self:
        """Open a saved tree. Raises ValueError if the file is damaged or from a newer version.

        With `mmap`, it opens at once, and searches read what they need from pages that all processes share.
        They do not test the checksum. The first update makes a private copy, and never changes the file.
        """
        from ._core import loading

        tree = cls.__new__(cls)
        tree._store = loading.load_mapped(path) if as_flag(mmap, "mmap") else loading.load(path)
        return tree

    def __getstate__(self) -> dict[str, Any]:
        from ._core import saving

        return saving.state_of(self._store)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from ._core import loading

        self._store = loading.from_state(state)


KDTree.__module__ = "nearwood"  # pickles name the public place, so private modules can move
