"""Collectors of everything within a radius: one counts, and one lists what was counted."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.lanes import Vector, bits, count_bits, infinity, lane_sum, prefetch, select
from .answers import Answers, expect_writes, id_of, write
from .measure import Boxes, greatest_keys
from .pile import Pile, add_to_pile, sort_pile
from .protocol import NO_LABEL, Query

_HITS_AHEAD = 64


class Count(NamedTuple):
    counts: np.ndarray

    def tightens(self) -> bool:
        return False

    def expect(self, row: int) -> None:
        prefetch(self.counts, row)

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        return query.reach, NO_LABEL, state[2] + count_bits(bits(keys <= query.reach))

    def take_whole(self, state: Any, metric: Any, query: Query, boxes: Boxes, keys: Vector) -> Any:
        touched = keys <= query.reach
        if not bits(touched):
            return state, keys
        inside = touched & (greatest_keys(metric, boxes, query) <= query.reach)
        count = state[2] + lane_sum(select(inside, boxes.counts, 0))
        return (query.reach, NO_LABEL, count), select(inside, infinity(keys), keys)

    def take_counted(self, state: Any, count: int) -> tuple[Any, bool]:
        return (state[0], NO_LABEL, state[2] + count), True

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        self.counts[query.row] = state[2]


class Within(NamedTuple):
    """Writes each row's hits from its offset: by rank, or by id if there are no distances to write."""

    answers: Answers
    offsets: np.ndarray
    pile: Pile
    paired: bool = False  #: write the query's own id before each of the later ids that it finds

    def tightens(self) -> bool:
        return False

    def expect(self, row: int) -> None:
        prefetch(self.offsets, row)

    def begin(self, query: Query, worst: Any) -> Any:
        start, stop = self.offsets[query.row] << self.paired, self.offsets[query.row + 1] << self.paired
        expect_writes(self.answers, start, min(stop - start, _HITS_AHEAD))
        return worst, NO_LABEL, 0

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        size = add_to_pile(self.pile, state[2], keys, labels, bits(keys <= query.reach))
        return query.reach, NO_LABEL, size

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        answers, pile, start, size = self.answers, self.pile, self.offsets[query.row], state[2]
        ranked = len(answers.distances) > 0
        if not ranked:
            for i in range(size):
                pile.keys[i] = pile.labels[i] - (query.own if self.paired else 0)
        sort_pile(pile, size, size)
        if ranked:
            for i in range(size):
                write(answers, start + i, metric, pile.keys[i], pile.labels[i])
        elif self.paired:
            for i in range(size):
                answers.ids[2 * (start + i)] = id_of(answers.naming, query.own)
                answers.ids[2 * (start + i) + 1] = id_of(answers.naming, pile.labels[i])
        else:
            for i in range(size):
                answers.ids[start + i] = id_of(answers.naming, pile.labels[i])
