"""One call's search: checks the arguments, and sends the queries to the device in parts that fit."""

import math
from collections.abc import Callable, Iterator

import cupy as cp
import numpy as np

from .._core.columns import column_order
from .._core.results import Hits, Neighbors
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.validate import as_allowed, as_radii, check_coordinates, rows_in
from .._search.batch import own_hits
from .._search.protocol import MISSING
from ._arrays import NUMPY, Library, checked_numbers, in_library, new_results
from ._collect import MOST_SHARED, NO_OWN, Counts, Queries, Ranking
from ._contents import Contents
from ._device import Array, has_room_for, launch
from ._index import Index
from ._measure import Metric, integer_rows_kernel, metric_for, missing_distance_for, reach_kernel

_RESULT_TYPES = np.float64, np.int64
_SCRATCH_PER_ROW, _SCRATCH_PER_COORDINATE = 96, 24  # bytes
_SMALLER_RADIUS = "use a smaller radius, fewer queries, or count_within to count them"


def _short_and_long(rows: Array, sizes: Array) -> list[tuple[Array, int]]:
    """The rows whose heaps fit shared memory and the rest, each with its greatest size. None is empty."""
    kinds = (sizes > 0) & (sizes <= MOST_SHARED), sizes > MOST_SHARED
    return [(rows[kind], int(sizes[kind].max())) for kind in kinds if kind.any()]


class Search:
    """Queries for some contents. Without queries, they are the stored points, each hidden from itself."""

    def __init__(self, contents: Contents, queries: object, allowed: object, library: Library) -> None:
        self.contents, self.library, self.index = contents, library, contents.index
        self.geometry = contents.geometry
        self.radii: float | np.ndarray = math.inf
        self.given, self.rows, self.single = None, contents.count, False
        if queries is not None:
            given = checked_numbers(queries, "queries")
            self.rows, self.single = rows_in(given.shape, self.geometry.axes, "queries")
            self.given = given.reshape(self.rows, self.geometry.axes)
            if order := column_order(contents.names, queries, "queries"):
                self.given = self.given[:, order]
        self._labels = None if self.single else labels_of(queries)
        #: Marks the ids that may be found, unless all may.
        self.allowed: Array | None = None
        if allowed is not None:
            self._allow(as_allowed(allowed, contents.count, contents.in_order))

    def _allow(self, allowed: np.ndarray) -> None:
        """A build takes milliseconds, and a tree of the allowed points alone prunes as well as any."""
        chosen = allowed if allowed.dtype == bool else self.contents.known(allowed, "allowed")
        self.allowed = cp.zeros(self.contents.count, np.bool_)
        self.allowed[cp.asarray(chosen)] = True
        ids = cp.flatnonzero(self.allowed).astype(np.int32)
        if self.index is not None and len(ids) < self.index.count:
            self.index = Index(self.index.points(ids), ids) if len(ids) else None

    def limit_to(self, radius: object, name: str) -> "Search":
        if self.given is None:
            radius = self.contents.in_order(radius, name)
        self.radii = as_radii(in_order_of_rows(self._labels, radius, name, "queries"), self.rows, name)
        return self

    # ---- Preparing

    def _parts(self, start: int, stop: int, offset_of: Callable[[int], int]) -> Iterator[slice]:
        """Stretches of rows that the device has room for, with their results if those are for the host."""
        nbytes = (stop - start) * (_SCRATCH_PER_ROW + _SCRATCH_PER_COORDINATE * self.geometry.axes)
        if self.library == NUMPY:
            nbytes += 16 * (offset_of(stop) - offset_of(start))
        if stop - start > 1 and not has_room_for(nbytes):
            yield from self._parts(start, (start + stop) // 2, offset_of)
            yield from self._parts((start + stop) // 2, stop, offset_of)
        elif start < stop:
            yield slice(start, stop)

    def _points(self, part: slice) -> tuple[Array, bool]:
        """The float64 coordinates of these queries, and whether any may need integer keys."""
        contents, geometry = self.contents, self.geometry
        if self.given is None:
            given, magnitude = contents.given_points(part), contents.magnitude
        else:
            given = cp.asarray(self.given[part], order="C")
            magnitude = check_coordinates(given, "queries", geometry.limit, part.start)
        if geometry.embedder is not None:
            return contents.embed(given, "queries", part.start), False
        whole = geometry.ranks_integers and "f" not in (given.dtype.kind, contents.dtype.kind)
        large = whole and magnitude > geometry.integer_limit(contents.dtype, contents.magnitude)
        return given.astype(np.float64, copy=False), large

    def _reaches(self, part: slice, metric: Metric) -> Array:
        """For each of these queries, the greatest key within its radius."""
        rows = part.stop - part.start
        if isinstance(self.radii, float) and self.radii == math.inf:
            return cp.full(rows, metric.last_key, metric.key_type)
        radii = cp.full(rows, self.radii) if isinstance(self.radii, float) else cp.asarray(self.radii[part])
        reaches = cp.empty(rows, metric.key_type)
        launch(reach_kernel(metric.norm, metric.integers), rows, radii, reaches)
        return reaches

    def _groups(
        self, part: slice, far: bool, hide_own: bool
    ) -> Iterator[tuple[Index, Metric, Queries, Array]]:
        """These queries, checked, and grouped by their type of key. Nothing if no point can be found."""
        points, large = self._points(part)
        norm: type = type(self.geometry.norm)
        if self.index is None or self.contents.index is None:
            return
        groups = {False: cp.arange(len(points))}
        if large:
            marks = cp.empty(len(points), np.bool_)
            launch(integer_rows_kernel(norm), len(points), *self.contents.index.tree.bounds, points, marks)
            groups = {False: cp.flatnonzero(~marks), True: cp.flatnonzero(marks)}
        for integers, rows in groups.items():
            if len(rows):
                metric = metric_for(norm, self.geometry.axes, integers, far)
                first_own = part.start if hide_own and self.given is None else NO_OWN
                yield self.index, metric, Queries(points, self._reaches(part, metric), first_own), rows

    # ---- The kinds of query

    def _rank(self, results: list[Array], sizes: int | Array, far: bool) -> None:
        """Fill the flat results. `sizes` is k, or the offsets of rows that have a size each."""

        def offset_of(row: int) -> int:
            return row * sizes if isinstance(sizes, int) else int(sizes[row])

        for part in self._parts(0, self.rows, offset_of):
            start, stop = offset_of(part.start), offset_of(part.stop)
            here = wanted = [result[start:stop] for result in results]
            if self.library == NUMPY:
                here = [cp.empty(stop - start, dtype) for dtype in _RESULT_TYPES]
            distances, ids = here
            if self.index is None:
                distances[:], ids[:] = missing_distance_for(far), MISSING
            for index, metric, queries, rows in self._groups(part, far, hide_own=True):
                if isinstance(sizes, int):
                    offsets, kinds = cp.arange(0, stop - start + 1, sizes), [(rows, min(sizes, index.count))]
                else:
                    offsets = sizes[part.start : part.stop + 1] - start
                    kinds = _short_and_long(rows, cp.diff(offsets)[rows])
                for alike, most in kinds:
                    output = Ranking(offsets, distances, ids, distances.view(metric.key_type), most)
                    index.answer(metric, queries, alike, output)
            if self.library == NUMPY and start < stop:
                cp.asnumpy(distances, out=wanted[0])
                cp.asnumpy(ids, out=wanted[1])

    def best(self, k: int, far: bool) -> Neighbors:
        what, way_out = f"{self.rows:,} x {k:,} neighbours", "lower k, or ask for fewer queries at a time"
        results = new_results(self.rows * k, _RESULT_TYPES, self.library, what, way_out)
        self._rank(results, k, far)
        shape = (k,) if self.single else (self.rows, k)
        return Neighbors(*(in_library(result.reshape(shape), self.library) for result in results))

    def count(self) -> Array:
        counts = cp.zeros(self.rows, np.int64)
        for part in self._parts(0, self.rows, lambda _: 0):
            # With nothing hidden, whole subtrees can be counted at once.
            for index, metric, queries, rows in self._groups(part, far=False, hide_own=False):
                index.answer(metric, queries, rows, Counts(counts[part]))
        if self.given is None:
            counts -= own_hits(cp.arange(self.rows), self.allowed)
        return counts

    def hits(self) -> Hits:
        offsets = cp.zeros(self.rows + 1, np.int64)
        offsets[1:] = cp.cumsum(self.count())
        total = int(offsets[-1])
        results = new_results(total, _RESULT_TYPES, self.library, f"{total:,} hits", _SMALLER_RADIUS)
        self._rank(results, offsets, far=False)
        return Hits(*(in_library(array, self.library) for array in (*results, offsets)))
