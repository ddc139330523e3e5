"""The scan as an index: rows by point number with their codes. A removed row stays until the next rebuild."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from .._runtime.kernel import AtomicKernel
from .._runtime.threads import in_parallel
from .._runtime.views import aligned_empty, enlarged
from .._search.answers import ROW_NUMBERS, IdMap, number_of
from .._search.batch import Batch, checked_row
from .._search.best import Many
from .._search.index import ISSUED, LIVE, Index
from .._search.measure import Metric
from .._search.metrics import Cosine, Euclidean, Manhattan, sums_like
from .._search.protocol import NOT_STORED, Collector, Norm, Space
from .._search.spaces import Flat, Integers
from .answer import SWEPT_ALONE, Stored, scan_rows
from .codes import (
    BLOCK,
    POINT_TERMS,
    SLACK,
    Codes,
    Differences,
    Filter,
    Products,
    Unfiltered,
    encode_points,
)
from .rows import AXES_AT_ONCE, Rows, find_divisors
from .sweep import TILE

_SAMPLE = 65  # rows that set the centre and the unit
_MOST_ROWS = 1.4  # for each live point, beyond which the index is built anew
_MOST_IN_GROUP = 128
_SWEPT_PER_CALL = 5_000_000_000  # coordinates that take well under a second
_ENCODED_AT_ONCE = 200_000


def filter_for(norm: Norm, space: Space) -> Filter:
    if not isinstance(space, Flat | Integers) or not sums_like(norm, Euclidean, Manhattan):
        return Unfiltered()
    return Products() if sums_like(norm, Euclidean) else Differences()


@AtomicKernel
def _mark_removed(
    terms: np.ndarray, tally: np.ndarray, ids: np.ndarray, id_map: IdMap, slacks: np.ndarray, added: int
) -> bool:
    """False, changing nothing, if an id is unknown or repeated. Also counts in rows that were `added`."""
    for i in range(len(ids)):
        number = number_of(id_map, ids[i], tally[ISSUED])
        if number == NOT_STORED or math.isnan(terms[number // BLOCK, SLACK, number % BLOCK]):
            for undone in range(i):
                number = number_of(id_map, ids[undone], tally[ISSUED])
                terms[number // BLOCK, SLACK, number % BLOCK] = slacks[undone]
            return False
        slacks[i], terms[number // BLOCK, SLACK, number % BLOCK] = (
            terms[number // BLOCK, SLACK, number % BLOCK],
            math.nan,
        )
    tally[LIVE] += added - len(ids)
    tally[ISSUED] += added
    return True


class ScanIndex(Index):
    def __init__(
        self, points: np.ndarray, norm: Norm, space: Space, workers: int, live: np.ndarray | None = None
    ) -> None:
        """`points` are as given under cosine, and else as measured. `live` flags them."""
        self.norm, self.space, self.kind, self.dtype = norm, space, filter_for(norm, space), points.dtype
        self.tally, self.coded = np.array([len(points), len(points)]), not isinstance(self.kind, Unfiltered)
        self.rows = Rows(
            np.empty_like(points), np.empty((len(points), 2)) if isinstance(norm, Cosine) else None
        )
        sample = points[:: 1 + len(points) // _SAMPLE].astype(np.float64)
        if isinstance(norm, Cosine):  # roughly will do
            sample /= np.abs(sample).max(axis=1, keepdims=True)
            sample /= np.linalg.norm(sample, axis=1, keepdims=True)
        words = -(-points.shape[1] // 4) if self.coded else 0
        blocks = -(-len(points) // BLOCK)
        terms = aligned_empty((blocks, POINT_TERMS, BLOCK), np.float32)
        terms[:] = 0
        self.codes = Codes(aligned_empty((blocks, words, BLOCK), np.int32), terms, *self._frame(sample))
        self._store(points, 0, workers)
        self.built = len(points)
        self._bounds: tuple[list[int], tuple[np.ndarray, np.ndarray] | None] = [], None  #: and their version
        if live is not None:
            self._remove(np.flatnonzero(~live), ROW_NUMBERS)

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
        """Copy and encode points from this number on, a few at a time, while they are in the cache."""
        grain = 1 + _ENCODED_AT_ONCE // len(self.codes.centre)

        def step(start: int, stop: int) -> int:
            stop = min(stop, start + grain)
            self.rows.points[start:stop] = points[start - first : stop - first]
            if self.rows.divisors is not None:
                find_divisors(self.norm, *self.rows, start, stop)
            if not self.coded:
                self.codes.terms[:, SLACK][np.divmod(np.arange(start, stop), BLOCK)] = 0
            else:
                encode_points(self.kind, self.codes, self.rows, start, stop)
            return stop

        in_parallel(step, first, first + len(points), workers, grain)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.rows, *self.codes[:3]) if array is not None)

    def copy(self) -> Self:
        """Rows and words are shared, since they are only ever appended to."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.tally, twin.codes = self.tally.copy(), self.codes._replace(terms=self.codes.terms.copy())
        return twin

    def __reduce__(self) -> tuple:
        """The codes are made again, since their layout depends on the CPU."""
        live = None if len(self) == self.issued else self.live(slice(None))
        return (
            type(self),
            (self.rows.points[: self.issued], self.norm, self.space, 1, live),
            {"originals": self.originals},
        )

    # ---- Reading

    def live(self, numbers: np.ndarray | slice) -> np.ndarray:
        slacks = self.codes.terms[:, SLACK]
        if isinstance(numbers, slice):
            return ~np.isnan(slacks).reshape(-1)[: self.issued][numbers]
        return ~np.isnan(slacks[numbers // BLOCK, numbers % BLOCK])

    def points(self, numbers: np.ndarray) -> np.ndarray:
        points, divisors = self.rows.points.take(numbers, axis=0), self.rows.divisors
        return points if divisors is None else points / divisors[numbers, :1] / divisors[numbers, 1:]

    def as_queries(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.points(numbers), np.arange(len(numbers))

    def given_points(self, numbers: np.ndarray) -> np.ndarray:
        return self.rows.points.take(numbers, axis=0) if self.originals is None else self.originals[numbers]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        version, bounds = self._bounds
        if bounds is None or version != self.version:
            as_stored = len(self) == self.issued and self.rows.divisors is None
            points = self.rows.points[: self.issued] if as_stored else self.points(self.numbers())
            bounds = points.min(0), points.max(0)
            self._bounds = self.version, bounds
        return bounds

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray | None:
        return rows

    def arrays(self) -> Stored:
        return Stored(self.kind if self.coded else Products(), self.rows, self.codes, self.issued)

    @staticmethod
    def best_collector(k: int) -> type[Many]:
        return Many  # it sees little more than the winners, so one serves for every k

    def search(
        self, metric: Metric, new_collector: Callable[[], Collector], batch: Batch, order: np.ndarray | None,
        workers: int,
    ) -> None:  # fmt: skip
        rows = np.arange(batch.rows) if order is None else order
        filtered = self.prunes_for(metric)
        stored, live = self.arrays(), None if filtered else self.numbers()

        def step(start: int, stop: int) -> int:
            return start + checked_row(
                scan_rows(stored, metric, new_collector(), batch, rows[start:stop][:most], live)
            )

        # Equal groups, as large as may be, and as many for each thread.
        coordinates = max(self.issued * len(self.codes.centre), 1)
        most = min(_MOST_IN_GROUP, TILE + _SWEPT_PER_CALL // coordinates // TILE * TILE)
        groups = -(-len(rows) // (workers * most)) * workers
        grain = max(-(-len(rows) // (groups * TILE)) * TILE, SWEPT_ALONE // coordinates)
        in_parallel(step, 0, len(rows), workers, grain if filtered else 1)

    def prunes_for(self, metric: Metric) -> bool:
        return self.coded and self.suits(metric)

    def suits(self, metric: Metric) -> bool:
        return type(filter_for(metric.norm, metric.space)) is type(self.kind)

    # ---- Changing

    def insert(
        self, given: np.ndarray, measured: np.ndarray, workers: int, replaced: np.ndarray | None = None
    ) -> bool:
        start, stop = self.issued, self.issued + len(given)
        if stop > 2 * self.built:  # time to look at the data afresh
            return False
        if replaced is not None and not self._may_remove(len(replaced)):
            return False
        if stop > len(self.rows.points):
            room, (points, divisors), codes = stop + stop // 8, self.rows, self.codes
            blocks = -(-room // BLOCK)
            words, terms = enlarged(codes.words, blocks), enlarged(codes.terms, blocks)
            terms[len(codes.terms) :] = 0
            rows = Rows(enlarged(points, room), None if divisors is None else enlarged(divisors, room))
            # Together, so that an interrupt or a lack of memory leaves both with their old room.
            self.codes, self.rows = codes._replace(words=words, terms=terms), rows
        self._store(given if isinstance(self.norm, Cosine) else measured, start, workers)
        if replaced is not None:
            return self._remove(replaced, ROW_NUMBERS, len(given))
        self.tally += len(given)  # both entries, in one step
        return True

    def remove(self, ids: np.ndarray, id_map: IdMap) -> bool:
        return self._may_remove(len(ids)) and self._remove(ids, id_map)

    def _may_remove(self, count: int) -> bool:
        return self.issued <= _MOST_ROWS * (len(self) - count) + 4 * BLOCK

    def _remove(self, ids: np.ndarray, id_map: IdMap, added: int = 0) -> bool:
        return _mark_removed(self.codes.terms, self.tally, ids, id_map, np.empty(len(ids), np.float32), added)
