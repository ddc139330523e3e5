"""Collectors of the k best points: one for k = 1, one that fits in registers, one for any k."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import inline
from .._runtime.lanes import (
    Vector,
    bits,
    convert,
    count_bits,
    infinity,
    lane,
    lowest_bit,
    positions,
    select,
    shift_in,
    smallest,
    splat,
    store,
)
from .._runtime.views import on_stack
from .answers import Answers, expect_writes, write, write_missing
from .pile import Pile, add_to_pile, before, new_pile, sort_pile
from .protocol import LEAF, NO_LABEL, Query

FEW = 16


class One(NamedTuple):
    answers: Answers
    k: int

    def expect(self, row: int) -> None:
        expect_writes(self.answers, row * self.k, self.k)

    def begin(self, query: Query, worst: Any) -> Any:
        return worst, NO_LABEL

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        key = smallest(keys)
        label = smallest(select(keys == key, labels, NO_LABEL))
        return (key, label) if before(key, label, state[0], state[1]) else state

    def finish(self, state: Any, metric: Any, query: Query) -> bool:
        if state[1] == NO_LABEL:
            write_missing(self.answers, query.row, query.row + 1, metric)
        else:
            write(self.answers, query.row, metric, state[0], state[1])
        return True


@inline
def best_of_leaf(keys, k):
    coarse, rank = convert(keys, np.float32), splat(np.int32(0), LEAF)
    for s in range(LEAF):
        rank = select(lane(coarse, s) < coarse, rank + 1, rank)
    return bits(rank < k)


class Few(NamedTuple):
    answers: Answers
    k: int

    expect = One.expect  # type: ignore[misc]

    def begin(self, query: Query, worst: Any) -> Any:
        best = splat(worst, FEW)
        return worst, NO_LABEL, select(positions(best) < FEW - self.k, -np.inf, best), splat(NO_LABEL, FEW)

    def offer(self, state, query, keys, ids):
        worst, _, best, labels = state
        hits, k = bits(keys <= worst), self.k
        if not hits:
            return state
        if count_bits(hits) > k + 4:
            hits &= best_of_leaf(keys, k)
        while hits:
            s = lowest_bit(hits)
            hits &= hits - 1
            key, label = lane(keys, s), lane(ids, s)
            up = shift_in(best, -np.inf)
            after, moved = key < best, key < up
            if bits(key == best):
                after = after | ((key == best) & (label < labels))
                moved = shift_in(after, False)
            labels = select(moved, shift_in(labels, 0), select(after, label, labels))
            best = min(best, max(up, key))
        return lane(best, FEW - 1), lane(labels, FEW - 1), best, labels

    def finish(self, state, metric, query):
        k = self.k
        for s in range(k):
            if lane(state[3], FEW - k + s) == NO_LABEL:
                write_missing(self.answers, query.row * k + s, query.row * k + k, metric)
                break
            write(
                self.answers,
                query.row * k + s,
                metric,
                lane(state[2], FEW - k + s),
                lane(state[3], FEW - k + s),
            )
        return True


class Many(NamedTuple):
    answers: Answers
    k: int
    pile: Pile

    def begin(self, query: Query, worst: Any) -> Any:
        return worst, NO_LABEL, 0, self.k

    def offer(self, state, query, keys, labels):
        worst, worst_label, size, full = state
        hits = bits(keys <= worst)
        if hits:
            size = add_to_pile(self.pile, size, keys, labels, hits)
            if size >= full:
                sort_pile(self.pile, size, self.k)
                return self.pile.keys[self.k - 1], self.pile.labels[self.k - 1], self.k, 2 * self.k
        return worst, worst_label, size, full

    def finish(self, state, metric, query):
        size, k = state[2], self.k
        sort_pile(self.pile, size, k)
        for i in range(min(size, k)):
            write(self.answers, query.row * k + i, metric, self.pile.keys[i], self.pile.labels[i])
        write_missing(self.answers, query.row * k + size, query.row * k + k, metric)
        return True


def best_collector(answers: Answers, k: int, candidates: int, key_type: Any) -> Any:
    if k == 1 or (k <= FEW and key_type is np.float64):
        return (One if k == 1 else Few)(answers, k)
    return Many(answers, k, new_pile(min(2 * k, candidates) + LEAF, key_type))
