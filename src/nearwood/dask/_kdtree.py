"""The public class. It checks arguments and hands back graphs; the workers do the rest."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from .._core.archive import Archive, check_version
from .._core.columns import angles_among, latitude_longitude, names_of
from .._core.limits import require_memory
from .._core.plan import Planner
from .._core.queries import as_limit
from .._core.refusals import refuse_the_rest
from .._core.row_labels import RowLabels, in_order_of_ids, in_order_of_rows, labels_of, row_labels_for
from .._core.settings import settings_for
from .._core.validate import as_choice, as_count, as_ids, as_one_id, unknown_id
from .._jobs.knn import plan_farthest, plan_nearest
from .._jobs.radius import plan_counts, plan_hits
from .._kdtree import KDTree as FullTree
from .._migrate import dask_tree_state
from . import _learning
from ._build import build, default_partitions, stored
from ._ids import as_lazy_ids, rows_with_ids
from ._inputs import Table, Weights, as_lazy_radii, as_points, as_queries, in_rows
from ._results import LazyHits, LazyNeighbors
from ._row_order import RowOrder, with_values
from ._searches import SearchGraph, rows_per_chunk
from ._stages import Job

_KIND, _VERSION = "Dask tree", 1


class KDTree:
    """A static index of points that is spread over a Dask cluster, one ordinary tree for each region.

    It gives the ids and distances of `nearwood.KDTree`, as Dask arrays. The constructor waits for
    the build, and the cluster holds the trees for as long as this object lives.
    `metric`, `p`, `period`, `split` and `algorithm` are as for `nearwood.KDTree`.

    Args:
        points: (n, d) numbers: a Dask array or data frame, or anything that `nearwood.KDTree` takes.
            If they are a frame, the columns of queries are matched to theirs by name.
        ids: Your own id for each point, in memory or as a Dask array or series. By default, row numbers.
        partitions: How many trees. By default one for each chunk, of 100,000 points to 128 MiB.
        workers: The threads that each task uses. By default one, since Dask runs many tasks at once.
    """

    def __init__(
        self,
        points: Table,
        metric: str = "euclidean",
        *,
        ids: Table | None = None,
        p: float | None = None,
        period: ArrayLike | None = None,
        partitions: int | None = None,
        split: str = "variance",
        algorithm: str = "auto",
        workers: int | None = None,
    ) -> None:
        self._names = names_of(points)
        ids = in_order_of_rows(labels_of(points), ids, "ids", "points")
        self._rows = row_labels_for(points, ids, ids)
        rows, ids = with_values(points, ids, "ids", "points")
        array = as_points(rows)
        workers = 1 if workers is None else workers
        settings = settings_for(points, array.shape[1], metric, p, period, split, algorithm, workers)
        self._geographic = settings.geometry.geographic
        columns = slice(None, None, -1 if settings.longitude_first else None)
        array = array[:, columns]
        settings = settings._replace(columns=None, longitude_first=False)  # the partitions get plain arrays
        count = default_partitions(array) if partitions is None else as_count(partitions, "partitions")
        self._chunks = array.chunks[0]
        own_ids = None if ids is None else as_lazy_ids(ids, array)
        self._has_own_ids = own_ids is not None
        self._held, self._boxes, checksums = build(array, own_ids, settings, count)
        self._order = RowOrder.of(points, self._chunks, checksums, columns)

    def __getstate__(self) -> dict[str, Any]:
        """Brings the points to this process. Loading builds the trees again, on the current cluster."""
        points, settings = self._stored_points(), self._boxes.settings
        way_out = "write tree.points() to files instead"
        require_memory(2 * int(points.nbytes), "a pickle of these points", way_out)
        period = settings.geometry.period
        options = {
            "metric": self.metric,
            "p": settings.geometry.p,
            "period": None if period is None else period.tolist(),
            "partitions": self._boxes.partitions,
            "split": settings.split,
            "algorithm": settings.algorithm,
            "workers": settings.workers or -1,
        }
        fields: dict[str, Any] = {"options": options, "columns": self._names}
        fields |= {"shuffled": self._order.shuffled, "latitude_first": True, "row_labels": self._rows.saved()}
        arrays = {"points": points, "ids": self.ids} if self._has_own_ids else {"points": points}
        return Archive(_KIND, _VERSION, fields, dask.compute(arrays)[0])._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        archive = Archive(**(state if "version" in state else dask_tree_state(state)))
        check_version(archive, _KIND, _VERSION, "the pickle")
        points, ids = archive.arrays["points"], archive.arrays.get("ids")
        names = archive.fields["columns"] or ()
        geographic = archive.fields["options"]["metric"] == "haversine"
        by_position = geographic and "latitude_first" not in archive.fields and not latitude_longitude(names)
        if by_position and angles_among(names) == (1, 0):  # release 0.2.0 did not know names such as ra, dec
            points = points[:, ::-1]
        KDTree.__init__(self, points, ids=ids, **archive.fields["options"])
        self._order, self._names = RowOrder(archive.fields["shuffled"]), archive.fields["columns"]
        self._rows = RowLabels(*archive.fields.get("row_labels", ()))

    # ---- Queries

    def _in_order(self, values: Any, name: str) -> Any:
        """One value for each point. A series in memory is put in the order of `ids`."""
        next_id = None if self._has_own_ids else len(self)
        return in_order_of_ids(values, name, self._rows, len(self), next_id, lambda: self.ids.compute())

    def _graph(self, queries: Table | None, given: Any, planner: Planner, parameter: Any) -> SearchGraph:
        (radius, name), own, shape = given, queries is None, (self.dimensions, self._boxes.partitions)
        most = rows_per_chunk(*shape, parameter) if type(parameter) is int else rows_per_chunk(*shape)
        if queries is None:
            rows, single = in_rows(self._stored_points(), most), False
            radius, in_id_order = self._order.align(radius, name, self.points, self._in_order)
            limit = as_lazy_radii(radius, rows, name)
            limit = limit if isinstance(limit, float) else in_id_order(limit).rechunk(rows.chunks[:1])
        else:
            radius = in_order_of_rows(labels_of(queries), radius, name, "queries")
            queries, radius = with_values(queries, radius, name, "queries")
            rows, single = as_queries(queries, self.dimensions, self._names, self._geographic)
            rows = in_rows(rows, most)
            limit = as_lazy_radii(radius, rows, name)
        common, radii = (limit, None) if isinstance(limit, float) else (math.inf, limit)
        reported = "own_ids" if self._has_own_ids else "ids"
        job = Job(self._boxes, planner, parameter, common, name, own, reported)
        job.queries_in({"queries": np.empty((0, self.dimensions))})  # refuses a radius that the metric lacks
        return SearchGraph(self._held, rows, radii, job, single)

    def _graph_of_best(
        self, queries: Table | None, k: int, planner: Planner, radius: Any = None, min_product: Any = None
    ) -> SearchGraph:
        k = as_count(k, "k")
        require_memory(24 * k, f"{k:,} neighbours of one query", "lower k")
        radius = math.inf if radius is None and min_product is None else radius
        return self._graph(queries, as_limit(radius, "max_distance", min_product), planner, k)

    def nearest(
        self, queries: Table | None = None, k: int = 1, *, max_distance: Table | None = None,
        min_product: Table | None = None,
    ) -> LazyNeighbors:  # fmt: skip
        """The k nearest points to each query, nearest first, as lazy `distances, ids`.

        Args:
            queries: (m, d) in memory or on the cluster, or (d,) for one. Without queries, every stored
                point is one, and is not its own neighbour.
            k: How many to find. Past the number of points, the rest are marked missing.
            max_distance: Ignore points farther than this: one number, or one for each query.
            min_product: Under "inner_product", ignore smaller products instead.
        """
        return self._graph_of_best(queries, k, plan_nearest, max_distance, min_product).best()

    def farthest(
        self, queries: Table | None = None, k: int = 1, *, max_distance: Table | None = None,
        min_product: Table | None = None,
    ) -> LazyNeighbors:  # fmt: skip
        """The k farthest points from each query, farthest first. The arguments are those of `nearest`."""
        return self._graph_of_best(queries, k, plan_farthest, max_distance, min_product).best()

    def within(
        self, queries: Table | None = None, r: Table | None = None, *, min_product: Table | None = None
    ) -> LazyHits:
        """The points at distance `r` or less from each query, nearest first. `r` may be one for each."""
        return self._graph(queries, as_limit(r, "r", min_product), plan_hits, True).hits()

    def count_within(
        self, queries: Table | None = None, r: Table | None = None, *, min_product: Table | None = None
    ) -> da.Array:
        """How many points `within` would give."""
        return self._graph(queries, as_limit(r, "r", min_product), plan_counts, None).count()

    def partitions_asked(self, queries: Table | None = None, k: int = 1) -> float:
        """The mean number of partitions that `nearest` asks for a query in a large batch. Runs one round."""
        graph = self._graph_of_best(queries, k, plan_nearest)
        return 1 + graph.further_asks() / max(1, sum(graph.sizes))

    # ---- Predictions

    def _voters(self, queries: Table | None, k: int, weights: Weights) -> LazyNeighbors:
        if not callable(weights):
            as_choice(weights, ("uniform", "distance"), "weights")
        if weights == "distance" and not self._boxes.geometry.is_distance:
            raise ValueError(
                f"weights='distance' needs distances, and the {self.metric} metric has none; pass a function "
                "of the products, such as np.exp, or 'uniform'"
            )
        available = len(self) - (queries is None)
        if as_count(k, "k") > available:
            raise ValueError(f"k is {k}, but there are only {max(available, 0)} points to vote")
        return self._graph_of_best(queries, k, plan_nearest).best(by_row=True)

    def _classes(self, labels: Table) -> tuple[np.ndarray, da.Array]:
        labels, in_id_order = self._order.align(labels, "labels", self.points, self._in_order)
        classes, codes = _learning.as_classes(labels, len(self))
        return classes, in_id_order(codes)

    def classify(
        self, queries: Table | None, labels: Table, k: int = 5, *, weights: Weights = "uniform"
    ) -> da.Array:
        """The commonest label among each query's k nearest points. A tie goes to the smallest label.

        Args:
            queries: As for `nearest`. With None, each point is predicted from the others.
            labels: One for each point: a Dask array or series, or an array in memory.
            weights: "uniform", "distance", or a function of the distances, as in scikit-learn.
        """
        found = self._voters(queries, k, weights)
        return _learning.majorities(found, *self._classes(labels), weights)

    def class_shares(
        self, queries: Table | None, labels: Table, k: int = 5, *, weights: Weights = "uniform"
    ) -> tuple[np.ndarray, da.Array]:
        """The sorted classes, and each one's (m, classes) share of the votes of `classify`."""
        found = self._voters(queries, k, weights)
        classes, codes = self._classes(labels)
        return classes, _learning.shares(found, classes, codes, weights)

    def regress(
        self, queries: Table | None, targets: Table, k: int = 5, *, weights: Weights = "uniform"
    ) -> da.Array:
        """The mean of (n,) or (n, outputs) `targets` over each query's k nearest points, as in `classify`."""
        found = self._voters(queries, k, weights)
        targets, in_id_order = self._order.align(targets, "targets", self.points, self._in_order)
        return _learning.means(found, in_id_order(_learning.as_targets(targets, len(self))), weights)

    # ---- Contents

    def __len__(self) -> int:
        return sum(self._boxes.sizes)

    def __contains__(self, id_: int) -> bool:
        rows = as_one_id(id_).tolist()
        if self._has_own_ids:
            return any((self.ids == row).any().compute() for row in rows)
        return any(0 <= row < len(self) for row in rows)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} points in {self._boxes.partitions:,} partitions, {self.dimensions} dimensions"
        return f"<nearwood.dask.KDTree of {sizes}, {self.dtype}, {self.metric}>"

    @property
    def ids(self) -> da.Array:
        """Your own ids in the order of the points, or else the row numbers."""
        if self._has_own_ids:
            return stored(self._held, self._boxes, self._chunks, "own_ids")
        return da.arange(len(self), chunks=(self._chunks,), dtype=np.int64)

    def _stored_points(self) -> da.Array:
        return stored(self._held, self._boxes, self._chunks, "points")

    def points(self, ids: ArrayLike | None = None) -> da.Array:
        """These points as they were given, with shape `ids.shape + (d,)`. By default, all."""
        points = self._stored_points()
        if self._geographic and angles_among(self._names or ()) == (1, 0):
            points = points[:, ::-1]
        if ids is None:
            return points
        wanted = as_ids(ids, "ids")
        if self._has_own_ids:
            wanted = rows_with_ids(self._held, wanted)
        elif (unknown := wanted[(wanted < 0) | (wanted >= len(self))]).size:
            raise unknown_id("ids", unknown[0])
        return points[wanted.reshape(-1)].reshape(*wanted.shape, self.dimensions)

    @property
    def partition_sizes(self) -> tuple[int, ...]:
        return self._boxes.sizes

    @property
    def dimensions(self) -> int:
        return self._boxes.geometry.axes

    @property
    def dtype(self) -> np.dtype:
        return self._boxes.dtype

    @property
    def metric(self) -> str:
        return self._boxes.geometry.metric

    @property
    def nbytes(self) -> int:
        """What the trees take together, in the workers' memory or on their disks."""
        return self._boxes.nbytes


refuse_the_rest(KDTree, FullTree)
KDTree.__module__ = "nearwood.dask"  # pickles name the public place, so private modules can move
