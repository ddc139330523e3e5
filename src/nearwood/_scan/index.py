"""The scan as an index: rows by point number with their codes. A removed row stays until the next rebuild.

A group is searched as a *part*: a scan of the same rows, with a copy of the group's codes alone.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .._runtime.byte_sums import ADDS_PAIRS, PRODUCTS_PER_CYCLE
from .._runtime.kernel import AtomicKernel
from .._runtime.threads import in_parallel, in_slices
from .._runtime.views import Pieces, aligned_empty, enlarged
from .._search.answers import ROW_NUMBERS, IdMap, number_of
from .._search.batch import Batch, batch_flags, checked_row
from .._search.best import Many
from .._search.index import ISSUED, LIVE, REPLACED, Index, copied, fitting, in_one_step, rows_by_group
from .._search.measure import Metric
from .._search.metrics import Cosine
from .._search.protocol import NOT_STORED, Collector, Norm, Space
from .._search.unique_rows import find_unique_rows
from .answer import MOST_IN_GROUP, SWEPT_ALONE, Stored, scan_rows
from .codes import BLOCK, COPY_OF, POINT_TERMS, SLACK, PointCodes
from .copies import HASH_BITS, find_families, follow_moves, new_table
from .encode import encode_points
from .filters import Differences, Filter, InnerProducts, Products, Unfiltered, filter_for, words_for
from .rows import AXES_AT_ONCE, NUMBER_TYPES, StoredRows, copy_exactly, types_to_try
from .shares import best_of_shares
from .sums import TILE

_SAMPLE = 65  # rows that set the centre and the unit
_TYPE_SAMPLE = 8  # and those that rule out narrow types at a glance
_MOST_ROWS = 1.4  # for each live point, beyond which the index is built anew
_WORTH_SHARING = 1 << 22  # bytes, from which rows are their own codes. That slows a lone query in the cache.
_SWEPT_PER_CALL = 500_000_000 * PRODUCTS_PER_CYCLE  # coordinates that take well under a second
_FEW_QUERIES = 16  # up to which a sweep waits for memory
_ENCODED_AT_ONCE = 200_000


@AtomicKernel
def _mark_removed(
    terms: np.ndarray, tally: np.ndarray, ids: np.ndarray, id_map: IdMap, slacks: np.ndarray
) -> bool:
    """False, changing nothing, if an id is unknown or repeated."""
    for i in range(len(ids)):
        number = number_of(id_map, ids[i], tally[ISSUED])
        if number == NOT_STORED or math.isnan(terms[number // BLOCK, SLACK, number % BLOCK]):
            for undone in range(i):
                number = number_of(id_map, ids[undone], tally[ISSUED])
                terms[number // BLOCK, SLACK, number % BLOCK] = slacks[undone]
            return False
        slacks[i] = terms[number // BLOCK, SLACK, number % BLOCK]
        terms[number // BLOCK, SLACK, number % BLOCK] = math.nan
    tally[LIVE] -= len(ids)
    return True


@AtomicKernel
def _take_in(codes: PointCodes, tally: np.ndarray, stop: int, numbers: np.ndarray) -> None:
    """Count in the new rows up to `stop`. The codes of the last ones move to these numbers instead."""
    first = stop - len(numbers)
    follow_moves(codes, first, numbers)
    for i in range(len(numbers)):
        block, lane = (first + i) // BLOCK, (first + i) % BLOCK
        for term in range(POINT_TERMS):
            codes.terms[numbers[i] // BLOCK, term, numbers[i] % BLOCK] = codes.terms[block, term, lane]
        for word in range(codes.words.shape[1] if codes.centre_words is None else 0):
            codes.words[numbers[i] // BLOCK, word, numbers[i] % BLOCK] = codes.words[block, word, lane]
    tally[LIVE] += first - tally[ISSUED]
    tally[ISSUED] = first
    tally[REPLACED] += len(numbers)


def _frame(kind: Filter, norm: Norm, points: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A centre, unit and length that suit most points. Any others would be right, only slower."""
    centre = np.zeros(-(-points.shape[1] // AXES_AT_ONCE) * AXES_AT_ONCE)
    if not len(points) or hasattr(norm, "of_bits"):
        return centre, 1.0, 1.0
    sample = points[:: 1 + len(points) // _SAMPLE]
    sample = sample[find_unique_rows(sample).first_rows].astype(np.float64)
    if isinstance(norm, Cosine):  # roughly will do
        sample /= np.abs(sample).max(axis=1, keepdims=True)
        sample /= np.linalg.norm(sample, axis=1, keepdims=True)
    ordered, trim = np.sort(np.ascontiguousarray(sample.T)), len(sample) // 32
    low, middle, high = ordered[:, trim], ordered[:, len(sample) // 2], ordered[:, -1 - trim]
    centre[: len(middle)] = (low + high) / 2 if isinstance(kind, Differences) else middle
    size = float((high - low).max() or (ordered[:, -1] - ordered[:, 0]).max())
    unit = min(max(180 / size, 2.0**-500), 2.0**400) if size > 1e-300 else 1.0
    length = float(np.sort(np.linalg.norm(sample - middle, axis=1))[len(sample) // 2]) * unit
    return centre, unit, min(max(length, 1.0), 1e9)


def _can_be_codes(kind: Filter, storage: np.dtype) -> bool:
    return storage.itemsize == 1 and isinstance(kind, Products | InnerProducts)


def _with_rows_as_codes(codes: PointCodes, storage: np.dtype) -> PointCodes:
    sign_bits = -0x7F7F7F80 if storage.kind == "i" else 0  # 0x80 in each byte
    return codes._replace(
        centre_words=codes.centre.astype(storage).view(np.int32) ^ sign_bits, sign_bits=sign_bits
    )


def _new_codes(kind: Filter, norm: Norm, points: np.ndarray, storage: np.dtype, whole: bool) -> PointCodes:
    """Room for these points' codes. Only where they are swept `whole` can the rows be the codes."""
    count, words, (centre, unit, length) = len(points), words_for(kind, points), _frame(kind, norm, points)
    shared = whole and _can_be_codes(kind, storage) and points.size >= _WORTH_SHARING
    terms = aligned_empty((-(-count // BLOCK), POINT_TERMS, BLOCK), np.float32)
    terms[:] = 0
    blocks = aligned_empty((0 if shared else len(terms), words, BLOCK), np.int32)
    if not shared:
        return PointCodes(blocks, terms, centre, unit, length, new_table())
    if isinstance(norm, Cosine):  # a row's bytes are a multiple of its unit vector only around zero
        centre, length = np.zeros_like(centre), unit
    else:
        centre, unit, length = centre.clip(np.iinfo(storage).min, np.iinfo(storage).max), 1.0, length / unit
    return _with_rows_as_codes(PointCodes(blocks, terms, centre, unit, length, new_table()), storage)


def _by_block(array: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The words or terms of these points, as `[block, word, lane]`. They fill the last block by repeating."""
    blocks, lanes = np.divmod(np.resize(numbers, (-(-len(numbers) // BLOCK), BLOCK)), BLOCK)
    return array[blocks, :, lanes].swapaxes(1, 2)


class ScanIndex(Index):
    layout = f"scan 1, blocks of {BLOCK}" + ", added in pairs" * ADDS_PAIRS
    _arrays: Stored  #: of a part, which never changes

    def __init__(
        self, points: np.ndarray, norm: Norm, space: Space, workers: int, live: np.ndarray | None = None,
        dtype: np.dtype | None = None, groups: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """`points` are as given under cosine, and else as measured. `live` flags them.

        `dtype` is the float type in which they are given back, if not their own.
        """
        self.norm, self.space, self.kind = norm, space, filter_for(norm, space)
        self.dtype, (count, self.axes) = points.dtype if dtype is None else dtype, points.shape
        self.tally, self.coded = np.array([count, count, 0]), not isinstance(self.kind, Unfiltered)
        self.groups = groups
        self._parts: dict[int, ScanIndex | None] = {}  #: None for a group that has most of the rows
        self.divisors = np.empty((count, 2)) if isinstance(norm, Cosine) else None
        spare, points = getattr(points, "table", None), np.asarray(points)  # see SpareRows
        for narrow in types_to_try(points[:: 1 + count // _TYPE_SAMPLE], self.dtype):
            self.codes = _new_codes(self.kind, norm, points, narrow, groups is None)
            shape = count, len(self.codes.centre)
            suits = spare is not None and (spare.shape, spare.dtype) == (shape, narrow)
            self.table: Any = spare if suits else aligned_empty(shape, narrow)  #: the rows, with padding
            if self._store(points, 0, workers):
                break
        self.built = count
        if live is not None:
            self._remove(np.flatnonzero(~live), ROW_NUMBERS)

    @property
    def storage(self) -> np.dtype:
        return self.table.dtype

    def _rows(self) -> StoredRows:
        return StoredRows(NUMBER_TYPES[self.storage], self.table.view(np.uint8), self.axes, self.divisors)

    def _store(self, points: np.ndarray, first: int, workers: int) -> bool:
        """Copy and encode points from this number on, a few at a time, while they are in the cache.

        False if the rows' type does not hold them.
        """
        grain, rows = 1 + _ENCODED_AT_ONCE // len(self.codes.centre), self._rows()
        unfit: list[int] = []
        halves = [self.codes.longest_half]
        checked = self.storage != self.dtype

        def step(start: int, stop: int) -> int:
            end = min(stop, start + grain)
            if unfit or not copy_exactly(points[start - first : end - first], self.table[start:end], checked):
                unfit.append(start)
                return stop
            if self.coded:
                halves.append(encode_points(self.kind, self.codes, rows, start, end))
            else:
                self.codes.terms[:, SLACK][np.divmod(np.arange(start, end), BLOCK)] = 0
            return end

        in_parallel(step, first, first + len(points), workers, grain)
        if self.coded and not unfit:
            if max(halves) > self.codes.longest_half:
                self.codes = self.codes._replace(longest_half=max(halves))
            for start in range(first, first + len(points), 64 * grain):
                find_families(self.codes, rows, start, min(start + 64 * grain, first + len(points)))
        return not unfit

    @property
    def nbytes(self) -> int:
        arrays = [self.table, self.divisors, *self.codes]
        for part in filter(None, list(self._parts.values())):
            arrays += part.codes.words, part.codes.terms, part.codes.members
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _parts={})
        return twin

    def copy(self) -> Self:
        twin = self._twin()
        twin.tally, twin.groups = self.tally.copy(), copied(self.groups)
        twin.table, twin.divisors = copied(self.table), copied(self.divisors)
        twin.codes = PointCodes(*map(copied, self.codes))
        twin.originals = copied(self.originals)
        return twin

    def __reduce__(self) -> tuple:
        """The codes are made again, since their layout depends on the CPU."""
        live = None if len(self) == self.issued else self.live(slice(None))
        arguments = self.table[: self.issued, : self.axes], self.norm, self.space, 1, live, self.dtype
        return type(self), arguments, {"originals": self.originals, "restore": self.restore}

    # ---- Files

    def _stored_pieces(self, array: np.ndarray) -> Pieces:
        return self._pieces(lambda numbers: array.take(numbers, axis=0))

    @property
    def _holds_given_rows(self) -> bool:
        return self.originals is None and self.restore is None

    def given_pieces(self) -> Pieces:
        return self._stored_pieces(self.table) if self._holds_given_rows else super().given_pieces()

    def parts(self) -> dict[str, np.ndarray | Pieces]:
        codes, numbers, blocks = self.codes, self.numbers(), -(-len(self) // BLOCK)

        def read(array: np.ndarray, some: slice) -> np.ndarray:
            if len(self) == self.issued and some.stop < blocks:  # the last one ends in uninitialised memory
                return array[some]
            return _by_block(array, numbers[some.start * BLOCK : some.stop * BLOCK])

        parts = {
            "words": Pieces(blocks, partial(read, codes.words)) if len(codes.words) else codes.words,
            "terms": Pieces(blocks, partial(read, codes.terms)),
            "centre": codes.centre,
            "scales": np.array([codes.unit, codes.typical_length, codes.longest_half]),
            "divisors": None if self.divisors is None else self._stored_pieces(self.divisors),
            "rows": None if self._holds_given_rows else self._stored_pieces(self.table),
        }
        return {name: part for name, part in parts.items() if part is not None}

    def adopt(self, parts: dict[str, np.ndarray], count: int, limit: float) -> None:
        codes, table, blocks = self.codes, parts["rows"], -(-count // BLOCK)
        are_codes = count > 0 and not len(parts["words"]) and _can_be_codes(self.kind, table.dtype)
        width = max(np.atleast_3d(parts["words"]).shape[1], 1) if hasattr(self.norm, "of_bits") else None
        words = fitting(parts["words"], codes.words[:, :width], 0 if are_codes else blocks)
        terms = fitting(parts["terms"], codes.terms, blocks)
        scales = fitting(parts["scales"], codes.centre, 3)
        centre = fitting(parts["centre"], codes.centre, len(codes.centre))
        self.table, self.built = fitting(table, self.table.astype(table.dtype), count), count
        self.divisors = None if self.divisors is None else fitting(parts["divisors"], self.divisors, count)
        families = terms[:, COPY_OF].max(initial=0)
        sound = terms[:, SLACK:].min(initial=0) >= 0 and families <= 1 << HASH_BITS and (scales > 0).all()
        if not sound or table.dtype not in NUMBER_TYPES or not np.isfinite(np.append(centre, scales)).all():
            raise ValueError("the codes of its index are out of range")
        (unit, length, longest_half), self.tally[:REPLACED] = scales.tolist(), count
        recent = new_table(int(families))
        codes = PointCodes(words, terms, centre, unit, length, recent, longest_half=longest_half)
        self.codes = _with_rows_as_codes(codes, table.dtype) if are_codes else codes

    # ---- Reading

    def live(self, numbers: np.ndarray | slice) -> np.ndarray:
        slacks = self.codes.terms[:, SLACK]
        if isinstance(numbers, slice):
            return ~np.isnan(slacks).reshape(-1)[: self.issued][numbers]
        return ~np.isnan(slacks[numbers // BLOCK, numbers % BLOCK])

    def _as_stored(self, numbers: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.table.take(numbers, axis=0)[:, : self.axes], self.dtype)

    def points(self, numbers: np.ndarray) -> np.ndarray:
        points, divisors = self._as_stored(numbers), self.divisors
        return points if divisors is None else points / divisors[numbers, :1] / divisors[numbers, 1:]

    def as_queries(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.points(numbers), np.arange(len(numbers))

    def given_points(self, numbers: np.ndarray) -> np.ndarray:
        return super().given_points(numbers) if self.divisors is None else self._as_stored(numbers)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        as_stored = len(self) == self.issued and self.divisors is None
        points = self.table[: self.issued, : self.axes] if as_stored else self.points(self.numbers())
        return tuple(np.array([points.min(0), points.max(0)], np.promote_types(points.dtype, self.dtype)))

    def order_for(self, batch: Batch, rows: np.ndarray | None, workers: int) -> np.ndarray | None:
        return rows

    def arrays(self) -> Stored:
        return Stored(self.kind if self.coded else Products(), self._rows(), self.codes, self.issued)

    def group_arrays(self, group: int) -> tuple[Stored, int] | None:
        return None if (part := self._parts.get(group)) is None else (part._arrays, 0)

    def _part(self, numbers: np.ndarray) -> Self:
        part, codes = self._twin(), self.codes
        words, terms = copied(_by_block(codes.words, numbers)), copied(_by_block(codes.terms, numbers))
        members = np.resize(numbers.astype(np.int32), (len(terms) * BLOCK, 1))
        part.codes = codes._replace(words=words, terms=terms, members=members)
        part.tally, part.groups = np.array([len(numbers), len(numbers), 0]), None
        part._arrays = part.arrays()
        return part

    def _search_groups(
        self, metric: Metric, new_collector: Callable[[], Collector], batch: Batch, rows: np.ndarray,
        workers: int,
    ) -> None:  # fmt: skip
        assert self.groups is not None and batch.groups is not None
        groups, asked = self.groups[: self.issued], rows_by_group(rows, batch.groups[rows])
        if lacking := [group for group in asked if group not in self._parts]:
            numbers = np.flatnonzero(groups == lacking[0] if len(lacking) == 1 else np.isin(groups, lacking))
            numbers = numbers[self.live(numbers)]
            members = rows_by_group(numbers, groups[numbers])
            for group in lacking:
                numbers = members.get(group, numbers[:0])
                self._parts[group] = None if 2 * len(numbers) > len(self) else self._part(numbers)

        def answer(some: slice) -> None:
            ((group, own_rows),), plain = tasks[some], batch._replace(groups=None)
            if (index := self._parts[group]) is None:
                flags = batch_flags(groups == group)
                flags = flags if batch.allowed is None else flags & batch.allowed
                index, plain = self, plain._replace(allowed=flags)
            index.search(metric, new_collector, plain, own_rows, -(-workers * len(own_rows) // len(rows)))

        tasks = list(asked.items())
        in_slices(answer, len(tasks), workers, 1)

    @staticmethod
    def best_collector(k: int) -> type[Many]:
        return Many  # it sees little more than the winners, so one serves for every k

    def search(
        self, metric: Metric, new_collector: Callable[[], Collector], batch: Batch, order: np.ndarray | None,
        workers: int,
    ) -> None:  # fmt: skip
        rows = np.arange(batch.rows) if order is None else order
        if batch.groups is not None:
            return self._search_groups(metric, new_collector, batch, rows, workers)
        stored = self.arrays()
        # Equal groups, as large as may be, and as many for each thread.
        coordinates = max(self.issued * max(4 * self.codes.words.shape[1], len(self.codes.centre)), 1)
        most = min(MOST_IN_GROUP, TILE + _SWEPT_PER_CALL // coordinates // TILE * TILE)

        def answer(rows: np.ndarray, grain: int, listed: np.ndarray | None) -> None:
            def step(start: int, stop: int) -> int:
                some = rows[start:stop][:most]
                return start + checked_row(scan_rows(stored, metric, new_collector(), batch, some, listed))

            in_parallel(step, 0, len(rows), workers, grain)

        if not self.prunes_for(metric):
            return answer(rows, 1, self.numbers())
        shares = min(workers, coordinates // SWEPT_ALONE) if batch.rows <= _FEW_QUERIES else 1
        if shares > 1 and self.codes.members is None and isinstance(collector := new_collector(), Many):
            for at, listed in enumerate(best_of_shares(stored, metric, collector.k, batch, rows, shares)):
                answer(rows[at : at + 1], 1, listed)
            return
        groups = max(-(-len(rows) // (workers * most)), 1) * workers
        answer(rows, max(-(-len(rows) // (groups * TILE)) * TILE, SWEPT_ALONE // coordinates), None)

    def prunes_for(self, metric: Metric) -> bool:
        return self.coded and self.suits(metric)

    def suits(self, metric: Metric) -> bool:
        return type(filter_for(metric.norm, metric.space)) is type(self.kind)

    # ---- Changing

    def will_change(self, groups: np.ndarray) -> None:
        for group in self._parts.keys() & groups.tolist():
            del self._parts[group]

    def insert(
        self, given: np.ndarray, measured: np.ndarray, workers: int, replaced: np.ndarray | None = None
    ) -> bool:
        start, stop = self.issued, self.issued + len(given)
        if stop + self.tally.item(REPLACED) > 2 * self.built:  # time to look at the data afresh
            return False
        if replaced is not None and len(replaced) > len(self) // 4:  # Ctrl-C could not interrupt their moves
            return False
        if stop > len(self.table):
            room, codes, self._parts = stop + stop // 8, self.codes, {}  # they would keep the old rows
            blocks = max(-(-room // BLOCK), len(codes.terms))
            words = enlarged(codes.words, blocks) if codes.centre_words is None else codes.words
            terms = enlarged(codes.terms, blocks)
            terms[len(codes.terms) :] = 0
            self.codes = codes._replace(words=words, terms=terms)
            self.divisors = None if self.divisors is None else enlarged(self.divisors[:start], room)
            # Last, so that an interrupt leaves it with the least room.
            self.table = enlarged(self.table, room)
        if not self._store(given if isinstance(self.norm, Cosine) else measured, start, workers):
            return False
        if replaced is not None:
            moves = self._moves(len(given), replaced, self.table, self.divisors)
            return in_one_step((_take_in, self.codes, self.tally, stop, replaced), *moves)
        self.tally[:REPLACED] += len(given)  # both entries, in one step
        return True

    def remove(self, ids: np.ndarray, id_map: IdMap) -> bool:
        return self.issued <= _MOST_ROWS * (len(self) - len(ids)) + 4 * BLOCK and self._remove(ids, id_map)

    def _remove(self, ids: np.ndarray, id_map: IdMap) -> bool:
        return _mark_removed(self.codes.terms, self.tally, ids, id_map, np.empty(len(ids), np.float32))
