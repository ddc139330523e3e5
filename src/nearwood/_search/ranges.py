"""Collectors of everything within a radius: one counts, and one lists."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import Kernel
from .._runtime.instructions import append
from .._runtime.lanes import Vector, bits, count_bits, infinity, lane_sum, prefetch, select
from .._runtime.views import copy, part
from .answers import Answers, expect_writes, id_of, write
from .measure import Boxes, greatest_keys
from .pile import Pile, sort_by_label, sort_pile
from .protocol import LEAF, NO_LABEL, Query

NO_DRAFT = np.empty(0, np.int64)
UNWRITTEN = -1
_ROWS_AHEAD = 8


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
    """Writes each row's hits together: by rank, or by id if there are no distances to write.

    Rows that have been counted go to their `starts`. Otherwise this makes a *draft*: it counts the rows,
    and writes those that fit one after another, noting where each starts.
    """

    answers: Answers
    starts: np.ndarray
    pile: Pile
    paired: bool  #: write the query's own id before each of the later ids that it finds
    counts: np.ndarray = NO_DRAFT
    room: np.ndarray = NO_DRAFT  #: for a draft: this thread's next free place, and the end of its places

    def tightens(self) -> bool:
        return False

    def expect(self, row: int) -> None:
        prefetch(self.starts, row)
        prefetch(self.counts, row)

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        size, hits = state[2], bits(keys <= query.reach)
        end = min(size, len(self.pile.keys) - LEAF)
        append(self.pile.labels, end, labels, hits)
        if len(self.answers.distances):
            append(self.pile.keys, end, keys, hits)
        return query.reach, NO_LABEL, size + count_bits(hits)

    def finish(self, state: Any, metric: Any, query: Query) -> None:
        answers, pile, start, size = self.answers, self.pile, self.starts[query.row], state[2]
        if len(self.room):
            self.counts[query.row], start = size, self.room[0]
            if size > min(self.room[1] - start, len(pile.keys) - LEAF):
                self.starts[query.row] = UNWRITTEN
                return
            self.starts[query.row], self.room[0] = start, start + size
        if len(answers.distances):
            sort_pile(pile, size, size, False)
            for i in range(size):
                write(answers, start + i, metric, pile.keys[i], pile.labels[i])
            return
        sort_by_label(pile, size)
        if self.paired:
            for i in range(size):
                answers.ids[2 * (start + i)] = id_of(answers.naming, query.own)
                answers.ids[2 * (start + i) + 1] = id_of(answers.naming, pile.labels[i])
        else:
            for i in range(size):
                answers.ids[start + i] = id_of(answers.naming, pile.labels[i])


@Kernel
def copy_rows(
    draft: Answers,
    starts: np.ndarray,
    answers: Answers,
    offsets: np.ndarray,
    paired: bool,
    start: int,
    stop: int,
) -> None:
    """Put a draft's rows in order."""
    for row in range(start, stop):
        expect_writes(draft, starts[min(row + _ROWS_AHEAD, stop - 1)] << paired, 16)
        if starts[row] != UNWRITTEN:
            old, new, size = (
                starts[row] << paired,
                offsets[row] << paired,
                offsets[row + 1] - offsets[row] << paired,
            )
            copy(part(draft.ids, old, size), part(answers.ids, new, size))
            if len(answers.distances):
                copy(part(draft.distances, old, size), part(answers.distances, new, size))
