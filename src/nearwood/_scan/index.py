"""The scan as an index: rows by label with their codes. A removed row stays until the next rebuild."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._runtime.compiler import AtomicKernel
from .._runtime.threads import in_parallel
from .._runtime.views import aligned_empty, enlarged
from .._search.batch import OUT_OF_RANGE, Batch, OutOfRangeError
from .._search.index import LIVE, Index, kernel_key
from .._search.metrics import Cosine, Euclidean, Haversine, Manhattan
from .._search.protocol import LEAF
from .._search.select import KEY_PADDING
from .._search.spaces import Flat, Integers
from .codes import BLOCK, SLACK, Codes, Differences, Products, Unfiltered, encode_points
from .rows import AXES_AT_ONCE, Rows, find_divisors
from .shortlist import Shortlists
from .sweep import TILE, Group, Scan, scan_group, scan_unfiltered

_FILTERS = {Euclidean: Products(), Cosine: Products(), Haversine: Products(), Manhattan: Differences()}
_NO_DIVISORS = np.empty((0, 2))
_SAMPLE = 65  # rows that set the centre and the unit
_MOST_ROWS = 1.4  # for each live point, beyond which the index is built anew
_MOST_IN_GROUP = 128
_MOST_LISTED = 1 << 21  # candidates in all of a group's lists
# Coordinates swept, and measured exactly, in well under a second; and swept before a thread is worth waking.
_SWEPT_PER_CALL, _MEASURED_PER_CALL, _SWEPT_ALONE = 5_000_000_000, 200_000_000, 8_000_000
_ENCODED_PER_THREAD = 100_000


def filter_for(norm: Any, space: Any) -> Any:
    return _FILTERS.get(type(norm), Unfiltered()) if isinstance(space, Flat | Integers) else Unfiltered()


@AtomicKernel
def _remove(terms: np.ndarray, tally: np.ndarray, labels: np.ndarray) -> None:
    for i in range(len(labels)):
        terms[labels[i] // BLOCK, SLACK, labels[i] % BLOCK] = math.nan
    tally[LIVE] -= len(labels)


class ScanIndex(Index):
    def __init__(
        self, points: np.ndarray, norm: Any, space: Any, workers: int, live: np.ndarray | None = None
    ) -> None:
        """Takes over `points`, which are as given under cosine, and else as measured. `live` flags them."""
        self.norm, self.kind, self.dtype = norm, filter_for(norm, space), points.dtype
        self.tally = np.array([len(points), len(points)])
        self.rows = Rows(points, np.empty((len(points), 2)) if isinstance(norm, Cosine) else _NO_DIVISORS)
        self._find_divisors(0, len(points), workers)
        sample = self.points(np.arange(0, len(points), 1 + len(points) // _SAMPLE))
        words = 0 if isinstance(self.kind, Unfiltered) else -(-points.shape[1] // 4)
        blocks = -(-len(points) // BLOCK)
        terms = aligned_empty((blocks, 3, BLOCK), np.float32)
        terms[:] = 0
        self.codes = Codes(aligned_empty((blocks, words, BLOCK), np.int32), terms, *self._frame(sample))
        self._encode(0, len(points), workers)
        self.built, self._bounds = len(points), ([], None)
        if live is not None:
            _remove(terms, self.tally, np.flatnonzero(~live).astype(np.int32))

    def _frame(self, sample: np.ndarray) -> tuple[np.ndarray, float]:
        """A centre and a unit that suit most of the points. Any others would be right, only slower."""
        centre, size = np.zeros(-(-sample.shape[1] // AXES_AT_ONCE) * AXES_AT_ONCE), 0.0
        if len(sample):
            ordered, trim = np.sort(np.ascontiguousarray(sample.T)).astype(np.float64), len(sample) // 32
            low, middle, high = ordered[:, trim], ordered[:, len(sample) // 2], ordered[:, -1 - trim]
            centre[: len(middle)] = (low + high) / 2 if isinstance(self.kind, Differences) else middle
            size = (high - low).max() or (ordered[:, -1] - ordered[:, 0]).max()
        return centre, min(max(180 / float(size), 2.0**-500), 2.0**400) if size > 1e-300 else 1.0

    def _in_chunks(self, step: Callable[[int, int], None], start: int, stop: int, workers: int) -> None:
        grain = 1 + _ENCODED_PER_THREAD // self.rows.points.shape[1]

        def some(start: int, stop: int) -> int:
            stop = min(stop, start + 100 * grain)
            step(start, stop)
            return stop

        in_parallel(some, start, stop, workers, grain)

    def _find_divisors(self, start: int, stop: int, workers: int) -> None:
        if isinstance(self.norm, Cosine):
            self._in_chunks(lambda *span: find_divisors(self.norm, self.rows, *span), start, stop, workers)

    def _encode(self, start: int, stop: int, workers: int) -> None:
        def step(start: int, stop: int) -> None:
            axes = len(self.codes.centre)
            encode_points(
                self.kind, self.codes, self.rows, np.empty(axes), np.empty(axes // 4, np.int32), start, stop
            )

        if isinstance(self.kind, Unfiltered):
            self.codes.terms[:, SLACK][np.divmod(np.arange(start, stop), BLOCK)] = 0
        else:
            self._in_chunks(step, start, stop, workers)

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

    def search(
        self, metric: Any, new_collector: Callable[[], Any], batch: Batch, order: np.ndarray, workers: int
    ) -> None:
        kind = self.kind if filter_for(*metric) is self.kind else Unfiltered()
        queries = Rows(batch.points.reshape(-1, batch.width), _NO_DIVISORS)
        scan = Scan(kind, metric, self.rows, self.codes, self.issued, batch, queries)
        axes, padded = self.rows.points.shape[1], len(self.codes.centre)
        coordinates = max(self.issued * padded, 1)
        # A query's bytes are kept small enough that no sum passes 31 bits.
        levels = min(127, (2**31 - 1) // (127 * axes)) if isinstance(kind, Products) else 127
        live = self.labels() if isinstance(kind, Unfiltered) else None

        def step(start: int, stop: int) -> int:
            collector, room = new_collector(), np.zeros(padded * LEAF)
            leaf = room[: axes * LEAF].reshape(1, axes, LEAF)
            if live is not None:
                some = order[start : min(stop, start + 1 + _MEASURED_PER_CALL // coordinates)]
                done = scan_unfiltered(scan, collector, room, leaf, live, some)
            else:
                capacity = min(max(6 * getattr(collector, "k", 0), 1024), 2 * self.issued + 2)
                size = min(stop - start, most, max(_MOST_LISTED // capacity, 1))
                group = _new_group(size, capacity, padded, room)
                some = order[start : start + size]
                args = scan, collector, group, leaf, some, levels, 1 + _MEASURED_PER_CALL // padded
                done = scan_group.specialise(*args, key=kernel_key(metric, collector, self.dtype))(*args)
            if done == OUT_OF_RANGE:
                raise OutOfRangeError
            return start + done

        most = min(_MOST_IN_GROUP, TILE + _SWEPT_PER_CALL // coordinates // TILE * TILE)
        share = -(-len(order) // (workers * TILE)) * TILE
        grain = max(-(-share // (-(-share // most) * TILE)) * TILE, _SWEPT_ALONE // coordinates)
        in_parallel(step, 0, len(order), workers, grain if live is None else 1)

    # ---- Changing

    def insert(self, given: np.ndarray, measured: np.ndarray, workers: int) -> bool:
        start, stop = self.issued, self.issued + len(given)
        if stop > 2 * self.built:  # time to look at the data afresh
            return False
        if stop > len(self.rows.points):
            room, (points, divisors), codes = stop + stop // 8, self.rows, self.codes
            blocks = -(-room // BLOCK)
            self.codes = codes._replace(
                words=enlarged(codes.words, blocks), terms=enlarged(codes.terms, blocks)
            )
            self.codes.terms[len(codes.terms) :] = 0
            self.rows = Rows(enlarged(points, room), enlarged(divisors, room) if len(divisors) else divisors)
        self.rows.points[start:stop] = given if isinstance(self.norm, Cosine) else measured
        self._find_divisors(start, stop, workers)
        self._encode(start, stop, workers)
        self.tally += len(given)  # both entries, in one step
        return True

    def remove(self, labels: np.ndarray) -> bool:
        if self.issued > _MOST_ROWS * (len(self) - len(labels)) + 4 * BLOCK:
            return False
        _remove(self.codes.terms, self.tally, labels)
        return True


def _new_group(size: int, capacity: int, axes: int, leaf: np.ndarray) -> Group:
    rows, room = -(-size // TILE) * TILE, capacity + 2 * BLOCK + KEY_PADDING
    floats, integers = np.zeros((2, rows), np.float32), np.empty((3, rows), np.int64)
    ends, labels = np.empty((2, size, room), np.float32), np.empty((size, room), np.int32)
    lists = Shortlists(
        ends[0], ends[1], labels, integers[0], integers[1], floats[0], np.empty(room, np.float32), capacity
    )
    coded = np.zeros((rows, axes // 4), np.int32), np.zeros(rows, np.int32), np.zeros((rows, 3), np.float32)
    return Group(*coded, integers[2], floats[1], lists, np.empty(axes), leaf)
