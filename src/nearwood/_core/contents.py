"""One version of all that a tree holds: an index, and the ids and types around it.

This is the home of what may be inserted. An update changes the index in one atomic step, or gives new
contents. It never waits or locks: the store sees to it that nobody is reading.
"""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.views import enlarged
from .._search.answers import ROW_NUMBERS, IdMap
from .._search.index import Index
from .._search.protocol import NO_POINT, NOT_STORED
from .._search.spaces import GREATEST_EXACT_INTEGER
from .._tree.index import TreeIndex
from .engines import build_index, first_engine, rebuilt_as
from .groups import as_labels, compacted, grouped
from .ids import OwnIds, ids_of, latest_numbers, mapped
from .limits import MAX_ID, MAX_POINTS, require_memory
from .rounding import as_dtype, rounded
from .row_labels import NO_LABELS, in_order_of_ids, in_order_of_rows, labels_of, row_labels_for
from .settings import Settings, settings_for
from .validate import as_numbers, as_own_ids, check_table_shape, holds, refuse_repeats, unknown_id

Made = TypeVar("Made")

_FLOAT32_INTEGERS = 2**24
_MOST_NUMBERS = int(NO_POINT)
_SPARE_NUMBERS = 1024  # of removed points, which are never worth a rebuild


def _widened(dtype: np.dtype, values: np.ndarray, magnitude: float) -> np.dtype:
    """A type for points of `dtype` and for these, which are no larger than `magnitude`."""
    whole = dtype.kind != "f"
    if holds(dtype, values) and not (whole and magnitude > GREATEST_EXACT_INTEGER):
        return dtype
    return np.dtype(np.int64 if whole and values.dtype.kind != "f" else np.float64)


def storage_for(dtype: np.dtype, magnitude: float) -> np.dtype:
    single = dtype.itemsize <= 4 if dtype.kind == "f" else magnitude <= _FLOAT32_INTEGERS
    return np.dtype(np.float32 if single else np.float64)


def _with_rows(array: np.ndarray, start: int, rows: np.ndarray) -> np.ndarray:
    """The array, or a larger one, with these rows from `start` on."""
    stop = start + len(rows)
    array = array if stop <= len(array) else enlarged(array, stop + stop // 8)
    array[start:stop] = rows
    return array


def _merged(old: Any, new: np.ndarray, added: int, places: np.ndarray | None, dtype: np.dtype) -> np.ndarray:
    """The first of the new rows are added, and the others take these places."""
    rows = np.concatenate([old, new[:added]], dtype=dtype, casting="unsafe")
    if places is not None:
        rows[places] = new[added:]
    return rows


class MappedFile(NamedTuple):
    """What contents need of the file whose pages they share. It may be damaged."""

    points: np.ndarray  #: as they were saved
    given_points: Callable[[np.ndarray], np.ndarray]  #: by number, and checked
    check: Callable[[], None]  #: raises unless it is all sound. Only the first call that passes takes time.


class Contents:
    own_ids: OwnIds | None = None  #: None while the ids ascend and the tree counts them out
    file: MappedFile | None = None

    def __init__(
        self, settings: Settings, points: np.ndarray, dtype: np.dtype, magnitude: float, id_map: IdMap,
        own_ids: OwnIds | None = None, roomy: bool = False, groups: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """`points` have been checked. Their values fit `dtype`, and are no larger than `magnitude`."""
        self.settings, self.dtype, self.built = settings, dtype, len(points)
        self.id_map, self.own_ids = id_map, own_ids
        self._set_magnitude(magnitude)
        engine, storage = first_engine(settings, points, groups), storage_for(dtype, magnitude)
        self.index = build_index(settings, engine, points, roomy, storage=storage, groups=groups)
        self._kept: tuple[list[int], dict[str, Any]] = [], {}  #: and the version that they were made from

    def _set_magnitude(self, magnitude: float) -> None:
        #: The size up to which a whole query's float keys are exact.
        self.integer_limit = self.settings.geometry.integer_limit(self.dtype, magnitude)
        self.magnitude = magnitude

    def with_index(self, index: Index) -> Self:
        """These contents in another index, which has the same points under the same numbers."""
        twin = copy.copy(self)
        twin.index = index  # the table of ids may be shared, as it is only ever appended to
        twin.own_ids = self.own_ids and self.own_ids.copy()
        return twin

    def copy(self) -> Self:
        """A twin that may be updated."""
        if self.file is None:
            return self.with_index(self.index.copy())
        require_memory(self.nbytes, "a copy of this mapped tree", "build and save a new one instead")
        self.file.check()
        twin = self.with_index(self.index.copy())
        twin.file, twin.id_map = None, self.id_map._replace(table=self.id_map.table.copy())
        return twin

    def check_file(self) -> None:
        if self.file is not None:
            self.file.check()

    def _given_points(self, numbers: np.ndarray) -> np.ndarray:
        return (self.file or self.index).given_points(numbers)

    def of_numbers(self, numbers: np.ndarray, id_map: IdMap, settings: Settings) -> "Contents":
        """Of only these points, numbered from zero, in the groups that they have here."""
        points, groups = self._given_points(numbers), self.index.groups_of(numbers)
        return Contents(settings, points, self.dtype, self.magnitude, id_map, groups=groups)

    def by_numbers(self, names: IdMap = ROW_NUMBERS) -> Self:
        """For a search that gives point numbers, or other names for them, in place of ids."""
        twin = copy.copy(self)
        twin.id_map = names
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
        index = self.index
        parts = index, index.originals, index.groups, self.id_map.table, self.own_ids, *self._kept[1].values()
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def next_id(self) -> int | None:
        """None once the caller has brought an id of their own, with which a counted one might clash."""
        issued = self.index.issued
        return issued + self.id_map.offset if self.own_ids is None else self.own_ids.next_id(issued)

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        return tuple(self.kept("bounds", lambda: np.array(self.index.bounds()))) if len(self.index) else None

    def ids(self) -> np.ndarray:
        return ids_of(self.id_map, self.index.numbers())

    def in_order(self, values: Any, name: str) -> Any:
        """One value for each point. A series is put in the order of `ids`."""
        return in_order_of_ids(values, name, self.settings.rows, len(self.index), self.next_id, self.ids)

    def find_numbers(self, ids: np.ndarray) -> np.ndarray:
        """The number of each id, or NOT_STORED."""
        live, issued, _ = self.index.version
        numbers = latest_numbers(self.id_map, self.own_ids, issued, ids)
        if live < issued:
            numbers[~self.index.live(numbers)] = NOT_STORED
        return numbers

    def numbers_of(self, ids: np.ndarray, name: str) -> np.ndarray:
        """Of ids that must all be in the tree."""
        numbers = self.find_numbers(ids)
        if len(ids) and numbers.item(unknown := numbers.argmin()) == NOT_STORED:
            raise unknown_id(name, ids[unknown])
        return numbers

    def points(self, ids: np.ndarray | None = None) -> np.ndarray:
        """A new array of these points, or all, just as they were given."""
        numbers = self.index.numbers() if ids is None else self.numbers_of(ids, "ids")
        points = self._given_points(numbers).astype(self.dtype, copy=False)
        if self.index.groups is not None and (skipped := self.index.groups[numbers] < 0).any():
            points[skipped] = np.nan
        return points[:, ::-1].copy() if self.settings.longitude_first else points

    def groups(self) -> np.ndarray | None:
        """Those of the index, in the order of `ids`."""
        return None if self.index.groups is None else self.index.groups[self.index.numbers()]

    def kept(self, name: str, make: Callable[[], Made]) -> Made:
        """What `make` gives, which is None or has `nbytes`. It serves until the next update."""
        version, kept = self._kept
        kept = kept if version == self.index.version else {}
        if name not in kept:
            kept = kept | {name: make()}
            self._kept = self.index.version, kept
        return kept[name]

    def index_with_boxes(self) -> Index:
        if self.index.has_boxes:
            return self.index
        return self.kept("tree", lambda: rebuilt_as(self.settings, "tree", self.index))

    def index_of_originals(self) -> Index:
        """An index of the given coordinates."""

        def build() -> Index:
            points = self.index.given_points(numbers := self.index.numbers())
            return TreeIndex(points, False, self.settings.threads, numbers=numbers, groups=self.index.groups)

        return self.index if self.settings.geometry.embedder is None else self.kept("originals", build)

    # ---- Updates. Each gives the contents that result: these, changed in one step, or new ones.

    def with_inserted(
        self, points: np.ndarray, labels: Any = None, ids: np.ndarray | None = None, replacing: bool = False
    ) -> "Contents":
        """`ids` are distinct. With `replacing`, a point takes the place of the one that has its id now."""
        geometry, index, dtype = self.settings.geometry, self.index, self.dtype
        live, issued, _ = index.version
        threads = self.settings.threads_for(256 * points.size)  # each may have a node's points rebuilt
        points = points if self.settings.dtype is None else np.asarray(rounded(points, dtype))
        points, groups = (points, None) if index.groups is None else grouped(self.settings, points, labels)
        magnitude = geometry.check_points(points, "points", self.magnitude if live else 0.0)
        stop, replaced = issued + len(points), None
        next_id: int | None = stop + self.id_map.offset
        if ids is not None or self.own_ids is not None:
            order, ids, replaced, next_id = self._plan_ids(len(points), ids, replacing)
            points, groups = points[order], None if groups is None else groups[order]
        added = len(points) if ids is None else len(ids)
        if live + added > MAX_POINTS or (next_id or 0) > MAX_ID:
            raise ValueError(f"a tree holds at most {MAX_POINTS:,} points, and counts ids up to 2**52")
        fits = magnitude <= self.magnitude and holds(dtype, points)  # the commonest case, decided quickly
        if not fits:
            dtype = _widened(dtype, points, magnitude)
            stored = index if index.originals is None else index.originals
            fits = dtype == self.dtype and storage_for(dtype, magnitude).itemsize <= stored.dtype.itemsize
        if groups is not None and dtype.kind != "f" and groups.min() < 0:  # integers have no NaN
            dtype, fits = np.dtype(np.float64), False
        if fits and stop < _MOST_NUMBERS:
            if index.originals is not None:
                index.originals = _with_rows(index.originals, issued, points)
            if groups is not None and index.groups is not None:
                index.groups = _with_rows(index.groups, issued, groups)
                index.will_change(groups if replaced is None else np.append(groups, index.groups[replaced]))
            if magnitude > self.magnitude:
                self._set_magnitude(magnitude)
            if ids is not None and added:
                self._add_ids(ids, next_id)
            if index.insert(points, geometry.embed(points, threads), threads, replaced):
                return self
        numbers = index.numbers()
        places = replaced if replaced is None or live == issued else numbers.searchsorted(replaced)
        everything = _merged(index.given_points(numbers), points, added, places, dtype)
        groups = None if groups is None else _merged(self.groups(), groups, added, places, groups.dtype)
        settings, groups = compacted(self.settings, groups)
        numbering: tuple[IdMap, OwnIds | None] = self.id_map, None
        if ids is not None or live < issued:
            ids = np.arange(issued, stop) + self.id_map.offset if ids is None else ids
            numbering = mapped(np.concatenate([ids_of(self.id_map, numbers), ids]), next_id)
        return Contents(settings, everything, dtype, magnitude, *numbering, live > 0, groups)

    def _plan_ids(
        self, rows: int, ids: np.ndarray | None, replacing: bool
    ) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray | None, int | None]:
        """The rows with the new ones first, their ids, the numbers that the rest take, and the next id."""
        next_id = self.next_id
        if ids is None:
            if next_id is None:
                raise ValueError("this tree has your own ids, so give the new points theirs: pass ids=")
            return slice(None), np.arange(next_id, next_id + rows), None, next_id + rows
        numbers = self.find_numbers(ids).astype(np.int64)
        if not (count := np.count_nonzero(known := numbers != NOT_STORED)):
            return slice(None), ids, None, None
        if not replacing:
            taken = ids[known.argmax()]
            raise ValueError(f"ids has id {taken}, which is in the tree already; upsert replaces its point")
        if count == len(ids):
            return slice(None), ids[:0], numbers, next_id
        return known.argsort(kind="stable"), ids[~known], numbers[known], None

    def _add_ids(self, ids: np.ndarray, next_id: int | None) -> None:
        """Give the next numbers these ids. Nothing shows until the index has issued them."""
        issued = self.index.issued
        if self.own_ids is None:
            listed = IdMap(ids_of(self.id_map, np.arange(issued, dtype=np.int32)), 0)
            self.id_map, self.own_ids = listed, OwnIds(self.next_id)
        self.id_map = self.own_ids.with_added(self.id_map, issued, ids, next_id)

    def with_removed(self, ids: np.ndarray) -> "Contents":
        index, named, id_map = self.index, ids, self.id_map
        live, issued, _ = index.version
        if self.own_ids is not None:  # an index finds only ascending ids by itself
            named, id_map = latest_numbers(id_map, self.own_ids, issued, ids).astype(np.int64), ROW_NUMBERS
        if index.groups is not None:
            index.will_change(index.groups[self.numbers_of(ids, "ids")])
        if issued <= 2 * (live - len(ids)) + _SPARE_NUMBERS and index.remove(named, id_map):
            return self
        numbers = np.setdiff1d(index.numbers(), self.numbers_of(ids, "ids"), assume_unique=True)
        refuse_repeats(ids)
        points, numbering = index.given_points(numbers), mapped(ids_of(self.id_map, numbers), self.next_id)
        settings, groups = compacted(self.settings, index.groups_of(numbers))
        return Contents(settings, points, self.dtype, self.magnitude, *numbering, issued > self.built, groups)


def checked_contents(
    data: ArrayLike, metric: Any, p: Any, period: Any, split: Any, algorithm: Any, workers: Any,
    ids: ArrayLike | None = None, groups: Any = None, missing: Any = "raise", dtype: Any = None,
) -> Contents:  # fmt: skip
    """Contents from a caller's arguments."""
    points = as_numbers(data, "points", np.float16)  # which is widened a piece at a time
    shape = points.shape[:-1]
    points = points.reshape(math.prod(shape), points.shape[-1]) if len(shape) > 1 else points
    check_table_shape(points.shape)
    settings = settings_for(data, points.shape[1], metric, p, period, split, algorithm, workers)
    points = points[:, ::-1] if settings.longitude_first else points
    if dtype is None:
        dtype = np.dtype(np.float32) if points.dtype.char == "e" else points.dtype
    else:
        settings = settings._replace(dtype=(dtype := as_dtype(dtype, missing)))
        points = rounded(points, dtype)
    if groups is not None or type(missing) is not str or missing != "raise":
        settings = settings.with_groups(groups, missing)
        points, groups = grouped(settings, points, as_labels(settings, groups, data, shape, "points"))
    magnitude = settings.geometry.check_points(points, "points", 0.0, settings.threads_for(points.size))
    ids = None if ids is None else in_order_of_rows(labels_of(data), ids, "ids", "points")
    id_map, own_ids = (
        (ROW_NUMBERS, None) if ids is None else mapped(as_own_ids(ids, len(points), shape), None)
    )
    if (rows := row_labels_for(data, ids, None if ids is None else id_map.table)) is not NO_LABELS:
        settings = settings._replace(rows=rows)
    return Contents(settings, points, dtype, magnitude, id_map, own_ids, groups=groups)
