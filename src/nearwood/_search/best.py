"""Collectors of the k best points: for k = 1, for a k that registers can track, and for any k."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import as_int, by_type, inline, outline, replaced
from .._runtime.lanes import (
    Vector,
    bits,
    convert,
    either,
    first,
    infinity,
    lane,
    last,
    load,
    lowest_bit,
    positions,
    reinterpret,
    select,
    shift_in,
    smallest,
    sorted_lanes,
    splat,
    store,
)
from .._runtime.views import Memory
from .answers import Answers, prefetch_answers, write, write_missing
from .candidates import Candidates, add_candidates, before, drop_above, new_candidates, sort_candidates
from .measure import Metric
from .protocol import LEAF, MADE_IN_KERNEL, NO_POINT, Key, Progress, Query
from .select import nth_smallest

FEW, SEVERAL = 16, 32  #: codes tracked; k must be less
_PLACES = 128  # that a code can name
_PLACE = _PLACES - 1


class One(NamedTuple):
    answers: Answers
    k: int

    def wanted(self) -> int:
        return self.k

    def prefetch_row(self, row: int) -> None:
        prefetch_answers(self.answers, row, 1)

    def offer(self, best: Progress, query: Query, keys: Vector, numbers: Vector) -> Progress:
        key = smallest(keys)
        number = smallest(select(keys == key, numbers, NO_POINT))
        # The search waits for the key alone, and no branch waits for either.
        better = before(key, number, best.worst_key, best.worst_number)
        return Progress(min(best.worst_key, key), either(better, number, best.worst_number), 0)

    def finish(self, best: Progress, metric: Metric, query: Query) -> None:
        if best.worst_number == NO_POINT:
            write_missing(self.answers, query.row, query.row + 1, metric)
        else:
            write(self.answers, query.row, metric, best.worst_key, best.worst_number)


@outline
def _settle(candidates: Candidates, size: int, k: int, worst: Key) -> int:
    """Reduce the candidates to the best k with a key up to `worst`, sorted. Gives how many those are."""
    size = drop_above(candidates, size, worst)
    sort_candidates(candidates, size, k, True)
    return min(size, k)


class _Selecting(NamedTuple):
    worst_key: Key
    worst_number: int
    size: int
    full: int  #: the size at which to select again


@outline
def _select(candidates: Candidates, state: _Selecting, size: int, k: int) -> _Selecting:
    kth, _, kept = nth_smallest(candidates.keys, size, k - 1, candidates.spare_keys, size)
    if kept > k + k // 4:  # so many ties that point numbers must decide
        size, number = _settle(candidates, size, k, kth), candidates.numbers[k - 1]
    else:
        size = drop_above(candidates, size, kth)
        number = state.worst_number if kth == state.worst_key else NO_POINT
    return _Selecting(kth, number, size, k + k * 3 // 4)


class Many(NamedTuple):
    """Gathers candidates, and now and then selects the k-th key and drops those above it."""

    answers: Answers
    k: int
    candidates: Candidates = MADE_IN_KERNEL

    def with_room(self, memory: Memory, key: Key, points: int) -> "Many":
        return Many(self.answers, self.k, new_candidates(memory, min(2 * self.k, points) + LEAF, key))

    def wanted(self) -> int:
        return self.k

    def begin(self, query: Query, worst: Key) -> _Selecting:
        return _Selecting(worst, NO_POINT, 0, self.k)

    def offer(self, state: _Selecting, query: Query, keys: Vector, numbers: Vector) -> _Selecting:
        hits = bits(keys <= state.worst_key)
        if not hits:
            return state
        size = add_candidates(self.candidates, state.size, keys, numbers, hits)
        if size >= state.full:
            return _select(self.candidates, state, size, self.k)
        return _Selecting(state.worst_key, state.worst_number, size, state.full)

    def finish(self, state: _Selecting, metric: Metric, query: Query) -> None:
        candidates, k = self.candidates, self.k
        sort_candidates(candidates, state.size, k, False)
        for i in range(min(state.size, k)):
            write(self.answers, query.row * k + i, metric, candidates.keys[i], candidates.numbers[i])
        write_missing(self.answers, query.row * k + state.size, query.row * k + k, metric)


@by_type
def tracked(collector: "Several", codes: Vector) -> Vector:
    """Those of LEAF sorted codes that the collector keeps."""
    return codes


@inline
def _sorted_codes(keys: Vector) -> Vector:
    """A *code* is the top 25 bits of a key, then the candidate's place. Codes order nearly as keys do."""
    tops = convert(reinterpret(keys, np.int64) >> 32, np.uint32)
    return sorted_lanes(tops & ~_PLACE | convert(positions(keys), np.uint32))


@inline
def _grade(code: Vector) -> Vector:
    """The same for all codes whose keys agree in their top bits."""
    return code | _PLACE


class _Tracking(NamedTuple):
    worst_key: Key
    worst_number: int
    size: int
    codes: Vector


class Several(NamedTuple):
    """Gathers candidates, and keeps the codes of the best sorted in registers.

    The k-th code bounds the k-th key. Only where codes are of one grade must keys and numbers be sorted.
    """

    answers: Answers
    k: int
    candidates: Candidates = MADE_IN_KERNEL

    def with_room(self, memory: Memory, key: Key, points: int) -> "Several":
        return replaced(self, "candidates", new_candidates(memory, _PLACES, key))

    def wanted(self) -> int:
        return self.k

    def prefetch_row(self, row: int) -> None:
        prefetch_answers(self.answers, row * self.k, self.k)

    def begin(self, query: Query, worst: Key) -> _Tracking:
        return _Tracking(worst, NO_POINT, 0, tracked(self, splat(np.uint32(0), LEAF)))

    def offer(self, state: _Tracking, query: Query, keys: Vector, numbers: Vector) -> _Tracking:
        (worst, worst_number, size, codes), candidates, k = state, self.candidates, self.k
        hits = bits(keys <= worst)
        if not hits:
            return state
        store(candidates.keys, size, keys)
        store(candidates.numbers, size, numbers)
        if size == 0:
            size, codes = LEAF, tracked(self, _sorted_codes(keys))
        else:
            leaf = size
            while hits:
                key = candidates.keys[leaf + lowest_bit(hits)]
                number = candidates.numbers[leaf + lowest_bit(hits)]
                candidates.keys[size], candidates.numbers[size] = key, number
                code = reinterpret(key, np.int64) >> 32 & ~_PLACE | size
                codes = min(codes, max(shift_in(codes, 0), code))
                size, hits = size + 1, hits & (hits - 1)

        kth = _grade(as_int(lane(codes, k - 1)))
        bound = reinterpret(kth << 32 | 0xFFFFFFFF, worst)  # not finite while there are fewer than k
        if bound < worst:
            worst, worst_number = bound, NO_POINT
        if size > _PLACES - LEAF or (kth == _grade(last(codes)) and bound < infinity(worst)):
            found = _settle(candidates, size, k, worst)
            if found == k:
                worst, worst_number = candidates.keys[k - 1], candidates.numbers[k - 1]
            store(candidates.keys, found, splat(infinity(worst), LEAF))
            size, codes = LEAF, tracked(self, _sorted_codes(load(candidates.keys, 0, LEAF)))
        return _Tracking(worst, worst_number, size, codes)

    def finish(self, state: _Tracking, metric: Metric, query: Query) -> None:
        (worst, _, size, codes), candidates, k = state, self.candidates, self.k
        places, found = candidates.buckets, k
        store(places, 0, codes & _PLACE)
        tied = bits(_grade(codes) == shift_in(_grade(codes), 0)) & ((2 << k) - 1)
        if tied or not candidates.keys[places[k - 1]] <= worst:
            found = _settle(candidates, size, k, worst)
            store(places, 0, convert(positions(codes), np.uint32))
        for i in range(found):
            place = places[i]
            write(self.answers, query.row * k + i, metric, candidates.keys[place], candidates.numbers[place])
        write_missing(self.answers, query.row * k + found, query.row * k + k, metric)


class Few(Several):
    __slots__ = ()

    def tracked(self, codes: Vector) -> Vector:
        return first(codes, FEW)


def quickest_for(k: int) -> type[One | Several | Many]:
    return One if k == 1 else Few if k < FEW else Several if k < SEVERAL else Many
