"""The scan as an index: rows by label with their codes. A removed row stays until the next rebuild."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime.compiler import AtomicKernel
from .._runtime.threads import in_parallel
from .._runtime.views import aligned_empty, enlarged
from .._search.answers import NO_NAMES, Naming, label_of
from .._search.batch import OUT_OF_RANGE, Batch, OutOfRangeError
from .._search.index import ISSUED, LIVE, Call, Index, kernel_key
from .._search.metrics import Cosine, Euclidean, Haversine, Manhattan
from .._search.select import KEY_PADDING
from .._search.spaces import Flat, Integers
from .codes import (
    BLOCK,
    POINT_TERMS,
    QUERY_TERMS,
    SLACK,
    Codes,
    Differences,
    Products,
    Unfiltered,
    encode_points,
)
from .refine import Scan
from .rows import AXES_AT_ONCE, Rows, find_divisors
from .shortlist import Shortlists
from .sweep import MEASURED_PER_CALL, TILE, Group, scan_group, scan_unfiltered

_FILTERS = {Euclidean: Products(), Cosine: Products(), Haversine: Products(), Manhattan: Differences()}
_NO_DIVISORS = np.empty((0, 2))
_SAMPLE = 65  # rows that set the centre and the unit
_MOST_ROWS = 1.4  # for each live point, beyond which the index is built anew
_MOST_IN_GROUP = 128
_MOST_LISTED = 1 << 21  # candidates in all of a group's lists
# Coordinates swept in well under a second, and before a thread is worth waking.
_SWEPT_PER_CALL, _SWEPT_ALONE = 5_000_000_000, 8_000_000
_ENCODED_AT_ONCE = 200_000


def filter_for(norm: Any, space: Any) -> Any:
    return _FILTERS.get(type(norm), Unfiltered()) if isinstance(space, Flat | Integers) else Unfiltered()


@AtomicKernel
def _remove(
    terms: np.ndarray, tally: np.ndarray, ids: np.ndarray, naming: Naming, slacks: np.ndarray
) -> bool:
    for i in range(len(ids)):
        label = label_of(naming, ids[i], tally[ISSUED])
        if label < 0 or math.isnan(terms[label // BLOCK, SLACK, label % BLOCK]):
            for undone in range(i):
                label = label_of(naming, ids[undone], tally[ISSUED])
                terms[label // BLOCK, SLACK, label % BLOCK] = slacks[undone]
            return False
        slacks[i], terms[label // BLOCK, SLACK, label % BLOCK] = (
            terms[label // BLOCK, SLACK, label % BLOCK],
            math.nan,
        )
    tally[LIVE] -= len(ids)
    return True


class ScanIndex(Index):
    def __init__(
        self, points: np.ndarray, norm: Any, space: Any, workers: int, live: np.ndarray | None = None
    ) -> None:
        """`points` are as given under cosine, and else as measured. `live` flags them."""
        self.norm, self.kind, self.dtype = norm, filter_for(norm, space), points.dtype
        self.tally = np.array([len(points), len(points)])
        self.rows = Rows(
            np.empty_like(points), np.empty((len(points), 2)) if isinstance(norm, Cosine) else _NO_DIVISORS
        )
        sample = points[:: 1 + len(points) // _SAMPLE].astype(np.float64)
        if isinstance(norm, Cosine):  # roughly will do
            sample /= np.abs(sample).max(axis=1, keepdims=True)
            sample /= np.linalg.norm(sample, axis=1, keepdims=True)
        words = 0 if isinstance(self.kind, Unfiltered) else -(-points.shape[1] // 4)
        blocks = -(-len(points) // BLOCK)
        terms = aligned_empty((blocks, POINT_TERMS, BLOCK), np.float32)
        terms[:] = 0
        self.codes = Codes(aligned_empty((blocks, words, BLOCK), np.int32), terms, *self._frame(sample))
        self._store(points, 0, workers)
        self.built = len(points)
        self._bounds: tuple[list[int], Any] = [], None  #: the tally when they were found, and they
        if live is not None:
            self._remove(np.flatnonzero(~live), NO_NAMES)

    def _frame(self, sample: np.ndarray) -> tuple[np.ndarray, float, float]:
        """A centre, unit and length that suit most points. Any others would be right, only slower."""
        centre = np.zeros(-(-sample.shape[1] // AXES_AT_ONCE) * AXES_AT_ONCE)
        if not len(sample):
            return centre, 1.0, 1.0
        ordered, trim = np.sort(np.ascontiguousarray(sample.T)), len(sample) // 32
        low, middle, high = ordered[:, trim], ordered[:, len(sample) // 2], ordered[:, -1 - trim]
        centre[: len(middle)] = (low + high) / 2 if isinstance(self.kind, Differences) else middle
        size = float((high - low).max() or (ordered[:, -1] - ordered[:, 0]).max())
        unit = min(max(180 / size, 2.0**-500), 2.0**400) if size > 1e-300 else 1.0
        length = float(np.sort(np.linalg.norm(sample - middle, axis=1))[len(sample) // 2]) * unit
        return centre, unit, min(max(length, 1.0), 1e9)

    def _store(self, points: np.ndarray, first: int, workers: int) -> None:
        """Copy and encode points from this label on, a few at a time, while they are in the cache."""
        axes = len(self.codes.centre)
        grain = 1 + _ENCODED_AT_ONCE // axes

        def step(start: int, stop: int) -> int:
            stop = min(stop, start + grain)
            self.rows.points[start:stop] = points[start - first : stop - first]
            if isinstance(self.norm, Cosine):
                find_divisors(self.norm, self.rows, start, stop)
            if isinstance(self.kind, Unfiltered):
                self.codes.terms[:, SLACK][np.divmod(np.arange(start, stop), BLOCK)] = 0
            else:
                encode_points(
                    self.kind,
                    self.codes,
                    self.rows,
                    np.empty(axes),
                    np.empty(axes // 4, np.int32),
                    start,
                    stop,
                )
            return stop

        in_parallel(step, first, first + len(points), workers, grain)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.rows, *self.codes[:3]))

    def copy(self) -> Self:
        """Rows and words are shared, since they are only ever appended to."""
        twin = copy.copy(self)
        twin.tally, twin.codes = self.tally.copy(), self.codes._replace(terms=self.codes.terms.copy())
        return twin

    # ---- Reading

    def live(self, labels: np.ndarray | slice) -> np.ndarray:
        slacks = self.codes.terms[:, SLACK]
        if isinstance(labels, slice):
            return ~np.isnan(slacks).reshape(-1)[: self.issued][labels]
        return ~np.isnan(slacks[labels // BLOCK, labels % BLOCK])

    def points(self, labels: np.ndarray) -> np.ndarray:
        points, divisors = self.rows.points.take(labels, axis=0), self.rows.divisors
        return (
            points / divisors[labels, :1] / divisors[labels, 1:] if isinstance(self.norm, Cosine) else points
        )

    def as_queries(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.points(labels), np.arange(len(labels))

    def given_points(self, labels: np.ndarray) -> np.ndarray:
        return self.rows.points.take(labels, axis=0) if self.originals is None else self.originals[labels]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        version, bounds = self._bounds
        if bounds is None or version != self.tally.tolist():
            points = (
                self.rows.points[: self.issued] if len(self) == self.issued else self.points(self.labels())
            )
            bounds = points.min(0), points.max(0)
            self._bounds = self.tally.tolist(), bounds
        return bounds

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray:
        return np.arange(batch.rows) if rows is None else rows

    def _scan_for(self, metric: Any, batch: Batch) -> Scan:
        kind = self.kind if filter_for(*metric) is self.kind else Unfiltered()
        queries = Rows(batch.points.reshape(-1, batch.width), _NO_DIVISORS)
        return Scan(kind, metric, self.rows, self.codes, self.issued, batch, queries)

    def _new_leaf(self) -> tuple[np.ndarray, np.ndarray]:
        """Room for a leaf with its axes rounded up, and the leaf in it."""
        room, axes = np.zeros(len(self.codes.centre) * 8), self.rows.points.shape[1]
        return room, room[: axes * 8].reshape(1, axes, 8)

    def _group_call(self, scan: Scan, collector: Any, size: int, *work: Any) -> Call:
        """For a group of this size, or as near to it as the lists' memory allows."""
        axes, (room, leaf) = len(self.codes.centre), self._new_leaf()
        capacity = min(max(6 * getattr(collector, "k", 0), 8 * axes, 1024), 2 * self.issued + 2)
        size = max(min(size, _MOST_LISTED // capacity), 1)
        # A query's bytes are kept small enough that no sum passes 31 bits.
        levels = min(127, (2**31 - 1) // (127 * axes)) if isinstance(self.kind, Products) else 127
        args = scan.batch, scan, collector, _new_group(size, capacity, axes, room, levels), leaf, *work
        return scan_group.specialise(*args, key=kernel_key(scan.metric, collector, self.dtype)), args, size

    def short_call(self, metric: Any, collector: Any, batch: Batch, span: np.ndarray) -> Call:
        scan, size = (
            self._scan_for(metric, batch),
            min(batch.rows, _SWEPT_ALONE // (self.rows.points.size + 1)),
        )
        if isinstance(scan.kind, Unfiltered) or not size:
            return int, (), 0
        return self._group_call(scan, collector, min(size, _MOST_IN_GROUP), np.arange(size), span, False)

    def footing(self) -> Any:
        return self.issued

    def search(
        self, metric: Any, new_collector: Callable[[], Any], batch: Batch, order: np.ndarray, workers: int
    ) -> None:
        scan, coordinates = self._scan_for(metric, batch), max(self.issued * len(self.codes.centre), 1)
        live = self.labels() if isinstance(scan.kind, Unfiltered) else None

        def step(start: int, stop: int) -> int:
            if live is None:
                size, span = min(stop - start, most), np.array((start, stop))
                kernel, args, _ = self._group_call(scan, new_collector(), size, order, span, True)
                reached = kernel(*args)
            else:
                some = order[start:stop][: 1 + MEASURED_PER_CALL // coordinates]
                done = scan_unfiltered(scan, new_collector(), *self._new_leaf(), live, some)
                reached = start + done if done != OUT_OF_RANGE else done
            if reached == OUT_OF_RANGE:
                raise OutOfRangeError
            return reached

        # Equal groups, as large as may be, and as many for each thread.
        most = min(_MOST_IN_GROUP, TILE + _SWEPT_PER_CALL // coordinates // TILE * TILE)
        groups = -(-len(order) // (workers * most)) * workers
        grain = max(-(-len(order) // (groups * TILE)) * TILE, _SWEPT_ALONE // coordinates)
        in_parallel(step, 0, len(order), workers, grain if live is None else 1)

    # ---- Changing

    def insert(self, given: np.ndarray, measured: np.ndarray, workers: int) -> bool:
        start, stop = self.issued, self.issued + len(given)
        if stop > 2 * self.built:  # time to look at the data afresh
            return False
        if stop > len(self.rows.points):
            room, (points, divisors), codes = stop + stop // 8, self.rows, self.codes
            blocks = -(-room // BLOCK)
            words, terms = enlarged(codes.words, blocks), enlarged(codes.terms, blocks)
            terms[len(codes.terms) :] = 0
            rows = Rows(enlarged(points, room), enlarged(divisors, room) if len(divisors) else divisors)
            # Together, so that an interrupt or a lack of memory leaves both with their old room.
            self.codes, self.rows = codes._replace(words=words, terms=terms), rows
        self._store(given if isinstance(self.norm, Cosine) else measured, start, workers)
        self.tally += len(given)  # both entries, in one step
        return True

    def remove(self, ids: np.ndarray, naming: Naming) -> bool:
        return self.issued <= _MOST_ROWS * (len(self) - len(ids)) + 4 * BLOCK and self._remove(ids, naming)

    def _remove(self, ids: np.ndarray, naming: Naming) -> bool:
        return _remove(self.codes.terms, self.tally, ids, naming, np.empty(len(ids), np.float32))


def _new_group(size: int, capacity: int, axes: int, leaf: np.ndarray, levels: int) -> Group:
    rows, room = -(-size // TILE) * TILE, capacity + 2 * BLOCK + KEY_PADDING
    floats, integers = np.zeros((2, rows), np.float32), np.empty((4, rows), np.int64)
    ends, labels = np.empty((2, size, room), np.float32), np.empty((size, room), np.int32)
    lists = Shortlists(
        ends[0],
        ends[1],
        labels,
        integers[0],
        integers[1],
        floats[0],
        integers[3],
        np.empty(room, np.float32),
        capacity,
    )
    coded = (
        np.zeros((rows, axes // 4), np.int32),
        np.zeros(rows, np.int32),
        np.zeros((rows, QUERY_TERMS), np.float32),
    )
    return Group(*coded, integers[2], floats[1], lists, np.empty(axes), leaf, levels)
