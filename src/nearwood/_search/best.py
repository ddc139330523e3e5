"""Collectors of the k best points: for k = 1, for a k that registers can track, and for any k."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import by_type, inline, outline
from .._runtime.instructions import either
from .._runtime.intrinsics import as_int
from .._runtime.lanes import (
    Vector,
    bits,
    convert,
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
    splat,
    store,
)
from .answers import Answers, expect_writes, write, write_missing
from .pile import PLACES, Pile, add_to_pile, before, drop_above, new_pile, sort_pile, sorted_codes
from .protocol import LEAF, NO_LABEL, Query
from .select import nth_smallest

FEW, SEVERAL = 16, 32  #: codes tracked; k must be less
_PLACE = PLACES - 1


class One(NamedTuple):
    answers: Answers
    k: int

    def wanted(self) -> int:
        return self.k

    def expect(self, row: int) -> None:
        expect_writes(self.answers, row, 1)

    def begin(self, query: Query, worst: Any) -> Any:
        return worst, NO_LABEL

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        key = smallest(keys)
        label = smallest(select(keys == key, labels, NO_LABEL))
        # The search waits for the key alone, and no branch waits for either.
        return min(state[0], key), either(before(key, label, state[0], state[1]), label, state[1])

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        if state[1] == NO_LABEL:
            write_missing(self.answers, query.row, query.row + 1, metric)
        else:
            write(self.answers, query.row, metric, state[0], state[1])


@outline
def _settle(pile: Pile, size: int, k: int, worst: Any) -> int:
    """Reduce the pile to its best k with a key up to `worst`, sorted. Gives how many those are."""
    size = drop_above(pile, size, worst)
    sort_pile(pile, size, k, True)
    return min(size, k)


class Many(NamedTuple):
    """Piles up candidates, and now and then selects the k-th key and drops those above it."""

    answers: Answers
    k: int
    pile: Pile

    def wanted(self) -> int:
        return self.k

    def begin(self, query: Query, worst: Any) -> Any:
        return worst, NO_LABEL, 0, self.k

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        (worst, worst_label, size, full), pile, k = state, self.pile, self.k
        hits = bits(keys <= worst)
        if hits:
            size = add_to_pile(pile, size, keys, labels, hits)
            if size >= full:
                kth, _, kept = nth_smallest(pile.keys, size, k - 1, pile.spare_keys, size)
                if kept > k + k // 4:  # so many ties that labels must decide
                    size, worst_label = _settle(pile, size, k, kth), pile.labels[k - 1]
                else:
                    size, worst_label = drop_above(pile, size, kth), worst_label if kth == worst else NO_LABEL
                worst, full = kth, k + k * 3 // 4
        return worst, worst_label, size, full

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        pile, k, size = self.pile, self.k, state[2]
        sort_pile(pile, size, k, False)
        for i in range(min(size, k)):
            write(self.answers, query.row * k + i, metric, pile.keys[i], pile.labels[i])
        write_missing(self.answers, query.row * k + size, query.row * k + k, metric)


@by_type
def tracked(collector: Any, codes: Vector) -> Vector:
    """Those of LEAF sorted codes that the collector keeps."""
    return codes


@inline
def _grade(code: Any) -> Any:
    """The same for all codes whose keys agree in their top bits."""
    return code | _PLACE


class Several(NamedTuple):
    """Piles up candidates, and keeps the codes of the best sorted in registers.

    The k-th code bounds the k-th key. Only where codes are of one grade must keys and labels be sorted.
    """

    answers: Answers
    k: int
    pile: Pile

    def wanted(self) -> int:
        return self.k

    def expect(self, row: int) -> None:
        expect_writes(self.answers, row * self.k, self.k)

    def begin(self, query: Query, worst: Any) -> Any:
        return worst, NO_LABEL, 0, tracked(self, splat(np.uint32(0), LEAF))

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        (worst, worst_label, size, codes), pile, k = state, self.pile, self.k
        hits = bits(keys <= worst)
        if not hits:
            return state
        store(pile.keys, size, keys)
        store(pile.labels, size, labels)
        if size == 0:
            size, codes = LEAF, tracked(self, sorted_codes(keys))
        else:
            leaf = size
            while hits:
                key, label = pile.keys[leaf + lowest_bit(hits)], pile.labels[leaf + lowest_bit(hits)]
                pile.keys[size], pile.labels[size] = key, label
                code = reinterpret(key, np.int64) >> 32 & ~_PLACE | size
                codes = min(codes, max(shift_in(codes, 0), code))
                size, hits = size + 1, hits & (hits - 1)

        kth = _grade(as_int(lane(codes, k - 1)))
        bound = reinterpret(kth << 32 | 0xFFFFFFFF, worst)  # not finite while there are fewer than k
        if bound < worst:
            worst, worst_label = bound, NO_LABEL
        if size > PLACES - LEAF or (kth == _grade(last(codes)) and bound < infinity(worst)):
            found = _settle(pile, size, k, worst)
            if found == k:
                worst, worst_label = pile.keys[k - 1], pile.labels[k - 1]
            store(pile.keys, found, splat(infinity(worst), LEAF))
            size, codes = LEAF, tracked(self, sorted_codes(load(pile.keys, 0, LEAF)))
        return worst, worst_label, size, codes

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        (worst, _, size, codes), pile, k = state, self.pile, self.k
        places, found = pile.buckets, k
        store(places, 0, codes & _PLACE)
        tied = bits(_grade(codes) == shift_in(_grade(codes), 0)) & ((2 << k) - 1)
        if tied or not pile.keys[places[k - 1]] <= worst:
            found = _settle(pile, size, k, worst)
            store(places, 0, convert(positions(codes), np.uint32))
        for i in range(found):
            write(self.answers, query.row * k + i, metric, pile.keys[places[i]], pile.labels[places[i]])
        write_missing(self.answers, query.row * k + found, query.row * k + k, metric)


class Few(Several):
    __slots__ = ()

    def tracked(self, codes: Vector) -> Vector:
        return first(codes, FEW)


def best_collector(answers: Answers, k: int, candidates: int, key_type: Any) -> Any:
    if k == 1:
        return One(answers, k)
    if k < SEVERAL:
        return (Few if k < FEW else Several)(answers, k, new_pile(PLACES, key_type))
    return Many(answers, k, new_pile(min(2 * k, candidates) + LEAF, key_type))
