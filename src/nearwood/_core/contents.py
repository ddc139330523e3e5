"""One version of all that a tree holds: an index, and the ids and types around it.

This is the home of what may be inserted. An update changes the index in one atomic step, or gives new
contents. It never waits or locks: the store sees to it that nobody is reading.
"""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.views import as_kernel_array, enlarged
from .._search.answers import ROW_NUMBERS, IdMap
from .._search.index import Index
from .._search.protocol import NO_POINT
from .._search.spaces import GREATEST_EXACT_INTEGER
from .._tree.index import TreeIndex
from .engines import build_index, first_engine, rebuilt_as
from .ids import id_map_for, ids_of, numbers_of
from .limits import MAX_ID, MAX_POINTS
from .settings import Settings, settings_for
from .validate import as_numbers, check_table_shape

_FLOAT32_INTEGERS = 2**24
_MOST_NUMBERS = int(NO_POINT)
_SPARE_NUMBERS = 1024  # of removed points, which are never worth a rebuild


def _holds(dtype: np.dtype, values: np.ndarray) -> bool:
    if values.dtype == dtype:
        return True
    with np.errstate(all="ignore"):
        return not np.count_nonzero(values.astype(dtype).astype(np.float64, copy=False) != values)


def _widened(dtype: np.dtype, values: np.ndarray, magnitude: float) -> np.dtype:
    """A type for points of `dtype` and for these, which are no larger than `magnitude`."""
    whole = dtype.kind != "f"
    if _holds(dtype, values) and not (whole and magnitude > GREATEST_EXACT_INTEGER):
        return dtype
    return np.dtype(np.int64 if whole and values.dtype.kind != "f" else np.float64)


def storage_for(dtype: np.dtype, magnitude: float) -> np.dtype:
    if dtype.kind == "f":
        return dtype
    return np.dtype(np.float32 if magnitude <= _FLOAT32_INTEGERS else np.float64)


class Contents:
    def __init__(
        self, settings: Settings, points: np.ndarray, dtype: np.dtype, magnitude: float, id_map: IdMap,
        roomy: bool = False,
    ) -> None:  # fmt: skip
        """`points` have been checked. Their values fit `dtype`, and are no larger than `magnitude`."""
        self.settings, self.dtype, self.id_map, self.built = settings, dtype, id_map, len(points)
        self._set_magnitude(magnitude)
        given = as_kernel_array(points, storage_for(dtype, magnitude))
        self.index = build_index(settings, first_engine(settings, given), given, roomy)
        self._of_originals: tuple[list[int], Index | None] = [], None

    def _set_magnitude(self, magnitude: float) -> None:
        #: The size up to which a whole query's float keys are exact.
        self.integer_limit = self.settings.geometry.integer_limit(self.dtype, magnitude)
        self.magnitude = magnitude

    def with_index(self, index: Index) -> Self:
        """These contents in another index, which has the same points under the same numbers."""
        twin = copy.copy(self)
        twin.index = index  # its originals may be shared, since they are only ever appended to
        return twin

    def with_settings(self, settings: Settings) -> Self:
        """These contents under settings that embed points in the same way. Neither may be updated after."""
        suits = self.index.suits(settings.geometry.nearness)
        twin = self.with_index(self.index if suits else rebuilt_as(settings, "tree", self.index))
        twin.settings = settings
        twin._set_magnitude(self.magnitude)
        return twin

    @property
    def nbytes(self) -> int:
        parts = self.index, self.id_map.table, self.index.originals, self._of_originals[1]
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def next_id(self) -> int:
        return self.index.issued + self.id_map.offset

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.index.bounds() if len(self.index) else None

    def ids(self) -> np.ndarray:
        return ids_of(self.id_map, self.index.numbers())

    def points(self, ids: np.ndarray | None = None) -> np.ndarray:
        """A new array of these points, or all, just as they were given."""
        numbers = self.index.numbers() if ids is None else numbers_of(self.id_map, self.index, ids, "ids")
        points = self.index.given_points(numbers).astype(self.dtype, copy=False)
        return points[:, ::-1].copy() if self.settings.longitude_first else points

    def index_of_originals(self) -> Index:
        """An index of the given coordinates. One that has to be built is kept until the next update."""
        if self.settings.geometry.embedder is None:
            return self.index
        version, index = self._of_originals
        if index is None or version != self.index.version:
            numbers = self.index.numbers()
            index = TreeIndex(self.index.given_points(numbers), False, self.settings.threads, numbers=numbers)
            self._of_originals = self.index.version, index
        return index

    # ---- Updates. Each gives the contents that result: these, changed in one step, or new ones.

    def with_inserted(self, points: np.ndarray) -> "Contents":
        geometry, index, dtype = self.settings.geometry, self.index, self.dtype
        live, issued = index.version
        threads = self.settings.threads_for(256 * points.size)  # each may have a node's points rebuilt
        magnitude = geometry.check_points(points, "points", self.magnitude if live else 0.0)
        stop = issued + len(points)
        if live + len(points) > MAX_POINTS or stop + self.id_map.offset > MAX_ID:
            raise ValueError(f"a tree holds at most {MAX_POINTS:,} points, with ids below 2**52")
        fits = magnitude <= self.magnitude and _holds(dtype, points)  # the commonest case, decided quickly
        if not fits:
            dtype, stored = (
                _widened(dtype, points, magnitude),
                index if index.originals is None else index.originals,
            )
            fits = dtype == self.dtype and storage_for(dtype, magnitude).itemsize <= stored.dtype.itemsize
        if fits and stop < _MOST_NUMBERS:
            if index.originals is not None:
                if len(index.originals) < stop:
                    index.originals = enlarged(index.originals, stop + stop // 8)
                index.originals[issued:stop] = points
            if magnitude > self.magnitude:
                self._set_magnitude(magnitude)
            if index.insert(points, geometry.embed(points, threads), threads):
                return self
        numbers, id_map = index.numbers(), self.id_map
        everything = np.empty((live + len(points), geometry.axes), dtype)
        everything[:live], everything[live:] = index.given_points(numbers), points
        if live < issued:
            ids = np.concatenate([ids_of(id_map, numbers), np.arange(len(points)) + self.next_id])
            id_map = id_map_for(ids, self.next_id + len(points))
        return Contents(self.settings, everything, dtype, magnitude, id_map, roomy=live > 0)

    def with_removed(self, ids: np.ndarray) -> "Contents":
        index = self.index
        live, issued = index.version
        if issued <= 2 * (live - len(ids)) + _SPARE_NUMBERS and index.remove(ids, self.id_map):
            return self
        removed, ordered = numbers_of(self.id_map, index, ids, "ids"), np.sort(ids)
        if (repeats := ordered[1:] == ordered[:-1]).any():
            raise ValueError(f"ids has id {ordered[repeats.argmax()]} more than once")
        kept = np.zeros(issued, np.bool_)
        kept[index.numbers()] = True
        kept[removed] = False
        numbers = np.flatnonzero(kept).astype(np.int32)
        id_map, roomy = id_map_for(ids_of(self.id_map, numbers), self.next_id), issued > self.built
        return Contents(self.settings, index.given_points(numbers), self.dtype, self.magnitude, id_map, roomy)


def checked_contents(
    data: ArrayLike, metric: Any, p: Any, period: Any, split: Any, algorithm: Any, workers: Any
) -> Contents:
    """Contents from a caller's arguments."""
    points = as_numbers(data, "points")
    check_table_shape(points.shape)
    settings = settings_for(data, points.shape[1], metric, p, period, split, algorithm, workers)
    points = points[:, ::-1] if settings.longitude_first else points
    magnitude = settings.geometry.check_points(points, "points", 0.0, settings.threads_for(points.size))
    return Contents(settings, points, points.dtype, magnitude, ROW_NUMBERS)
