"""Everything that a KDTree holds at one moment: an index, and the ids and types around it.

An index knows points by int32 labels. Building anew numbers the live labels from zero again, in the
same order, so labels always order like ids, and memory follows the points, not the ids ever issued.
"""

import copy
from typing import Any, Self

import numpy as np

from ._engines import ALGORITHMS, SPLITS, Chooser, Settings, build_index, first_engine, rebuilt_as
from ._geometry import Geometry
from ._limits import MAX_ID, MAX_POINTS
from ._runtime.views import as_kernel_array, enlarged
from ._search.answers import NO_NAMES, Naming
from ._search.index import Index
from ._search.protocol import NO_LABEL
from ._search.spaces import GREATEST_EXACT_INTEGER, Flat
from ._tree.index import TreeIndex
from ._tree.snapshot import Snapshot
from ._validate import as_choice, as_numbers, as_workers, check_coordinates, check_table_shape, unknown_id

_FLOAT32_INTEGERS = 2**24
_SPARE_LABELS = 1024  # dead labels that are never worth a rebuild


def naming_for(ids: np.ndarray, next_id: int) -> Naming:
    """Ascending ids by label. Those that run without a gap up to `next_id` need no table."""
    offset = next_id - len(ids)
    return Naming(NO_NAMES.table if not len(ids) or ids[0] == offset else ids, offset)


def _holds(dtype: np.dtype, values: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        exact = values.dtype == dtype or (values.astype(dtype).astype(np.float64) == values).all()
    return bool(exact)


def storage_for(dtype: np.dtype, magnitude: float) -> np.dtype:
    if dtype.kind == "f":
        return dtype
    return np.dtype(np.float32 if magnitude <= _FLOAT32_INTEGERS else np.float64)


class Contents:
    def __init__(
        self, settings: Settings, points: np.ndarray, dtype: np.dtype, magnitude: float, naming: Naming,
        roomy: bool = False,
    ) -> None:  # fmt: skip
        """`points` have been checked. Their values fit `dtype`, and are no larger than `magnitude`."""
        self.settings, self.dtype, self.magnitude, self.naming = settings, dtype, magnitude, naming
        given = as_kernel_array(points, storage_for(dtype, magnitude))
        #: A reader may swap it for one of the other engine, with the same labels.
        self.index = build_index(settings, first_engine(settings, given), given, roomy)
        self.chooser = Chooser()
        self.built = len(points)
        self._given_index: tuple[list[int], Index | None] = [], None
        #: A token for each search or snapshot that is reading. Updates must leave these contents alone.
        self.readers: set[object] = set()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.index, twin.readers = self.index.copy(), set()
        return twin  # the index's originals may be shared, since they are only ever appended to

    @property
    def nbytes(self) -> int:
        parts = self.index, self.naming.table, self.index.originals, self._given_index[1]
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def next_id(self) -> int:
        return self.index.issued + self.naming.offset

    @property
    def ranks_integers(self) -> bool:
        """Whether integer queries are ranked exactly."""
        return self.settings.geometry.ranks_integers and self.dtype.kind != "f"

    def footing(self) -> tuple:
        """Stays equal for as long as shortcuts stay valid."""
        return self.index, self.index.footing(), self.magnitude, len(self.index) > 0

    # ---- Labels and ids

    def labels(self) -> np.ndarray:
        return self.index.labels()

    def ids_of(self, labels: np.ndarray) -> np.ndarray:
        table, offset = self.naming
        ids = labels.astype(np.int64) + offset
        return np.where(labels < len(table), table.take(labels, mode="clip"), ids) if len(table) else ids

    def labels_of(self, ids: np.ndarray, name: str) -> np.ndarray:
        table, offset = self.naming
        labels = ids - offset
        known = (ids >= offset + len(table)) & (ids < self.next_id)
        if len(table):
            places = table.searchsorted(ids)
            in_table = table.take(places, mode="clip") == ids
            labels, known = np.where(in_table, places, labels), known | in_table
        if np.count_nonzero(known) == len(ids) and len(self.index) < self.index.issued:
            known = self.index.live(labels)
        if np.count_nonzero(known) < len(ids):  # quicker than `all` on a few
            raise unknown_id(name, ids[known.argmin()])
        return labels.astype(np.int32)

    def given_points(self, labels: np.ndarray) -> np.ndarray:
        """A new array of these points as they were given, in some type that holds them."""
        return self.index.given_points(labels)

    def index_of_originals(self) -> Index:
        """An index of the points as they were given, kept until the next update."""
        version, index = self._given_index
        if index is None or version != self.index.tally.tolist():
            labels = self.labels()
            points = self.given_points(labels)
            index = TreeIndex(points, False, self.settings.threads, labels=labels)
            self._given_index = self.index.tally.tolist(), index
        return index

    def snapshot(self) -> Snapshot:
        self.readers.add(Snapshot)  # for good: compiled code may keep the arrays longer than the snapshot
        index, geometry = self.index, self.settings.geometry
        if not isinstance(index, TreeIndex):
            index = rebuilt_as(self.settings, "tree", index)
        assert isinstance(index, TreeIndex)
        bounds = None
        if self.ranks_integers:
            bounds = np.array(index.bounds(), np.float64) if len(index) else np.zeros((2, geometry.axes))
        embedder = Flat() if geometry.embedder is None else geometry.embedder
        sizes = len(index), geometry.axes, geometry.limit
        return Snapshot(index.tree, geometry.norm, geometry.space, embedder, self.naming, *sizes, bounds)

    # ---- Updates. Each gives the contents that result: these, changed in one step, or new ones.

    def with_inserted(self, points: np.ndarray) -> "Contents":
        geometry, index = self.settings.geometry, self.index
        threads = self.settings.threads_for(256 * points.size)  # each may have a node's points rebuilt
        magnitude = geometry.check_points(points, "points", self.magnitude if len(index) else 0.0)
        if len(index) + len(points) > MAX_POINTS or self.next_id + len(points) > MAX_ID:
            raise ValueError(f"a tree holds at most {MAX_POINTS:,} points, with ids below 2**52")
        measured = points if geometry.embedder is None else geometry.embed(points, "points", threads)
        dtype = self.dtype
        if not _holds(dtype, points) or (dtype.kind != "f" and np.abs(points).max() > GREATEST_EXACT_INTEGER):
            whole = dtype.kind != "f" and points.dtype.kind != "f"
            dtype = np.dtype(np.int64 if whole else np.float64)

        issued, stop = index.issued, index.issued + len(points)
        storage = index.dtype if index.originals is None else index.originals.dtype
        if dtype == self.dtype and stop < NO_LABEL and _holds(storage, points):
            if index.originals is not None:
                if len(index.originals) < stop:
                    index.originals = enlarged(index.originals, stop + stop // 8)
                index.originals[issued:stop] = points
            if magnitude > self.magnitude:  # with headroom, so that rising input stays on the short route
                self.magnitude = 2 * magnitude
            if index.insert(points, measured, threads):
                return self
        labels = self.labels()
        everything = np.empty((len(labels) + len(points), geometry.axes), dtype)
        everything[: len(labels)], everything[len(labels) :] = self.given_points(labels), points
        naming = self.naming
        if len(labels) < issued:
            ids = np.concatenate([self.ids_of(labels), np.arange(len(points)) + self.next_id])
            naming = naming_for(ids, self.next_id + len(points))
        return Contents(self.settings, everything, dtype, magnitude, naming, roomy=len(labels) > 0)

    def with_removed(self, ids: np.ndarray) -> "Contents":
        index = self.index
        live, issued = index.tally.tolist()
        if issued <= 2 * (live - len(ids)) + _SPARE_LABELS and index.remove(ids, self.naming):
            return self
        labels, ordered = self.labels_of(ids, "ids"), np.sort(ids)
        if (repeats := ordered[1:] == ordered[:-1]).any():
            raise ValueError(f"ids has id {ordered[repeats.argmax()]} more than once")
        kept = np.zeros(index.issued, np.bool_)
        kept[self.labels()] = True
        kept[labels] = False
        labels = np.flatnonzero(kept).astype(np.int32)
        naming, roomy = naming_for(self.ids_of(labels), self.next_id), index.issued > self.built
        return Contents(self.settings, self.given_points(labels), self.dtype, self.magnitude, naming, roomy)


def checked_contents(
    points: Any, metric: Any, p: Any, period: Any, split: Any, algorithm: Any, workers: Any,
    naming: Naming | None = None,
) -> Contents:  # fmt: skip
    """Contents from a caller's arguments. Points with a `naming` come from a tree that has lived before."""
    points = as_numbers(points, "points")
    check_table_shape(points.shape)
    geometry = Geometry(points.shape[1], metric, p, period)
    split, algorithm = as_choice(split, SPLITS, "split"), as_choice(algorithm, ALGORITHMS, "algorithm")
    settings = Settings(geometry, split, algorithm, as_workers(workers))
    if naming is None:
        magnitude = geometry.check_points(points, "points", workers=settings.threads_for(points.size))
    else:  # removals may have left only tiny points, and what was saved must load
        magnitude = check_coordinates(points, "points", geometry.limit)
    return Contents(settings, points, points.dtype, magnitude, naming or NO_NAMES)
