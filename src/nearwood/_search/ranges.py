"""Everything within a radius: the key that it reaches, a collector that counts, and one that lists."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, outline, replaced, typed_as
from .._runtime.lanes import (
    Vector,
    append,
    bits,
    convert,
    count_bits,
    infinity,
    lane_sum,
    load,
    prefetch,
    reinterpret,
    select,
    square_root,
    store,
)
from .._runtime.views import Memory, copy, part
from .answers import Answers, id_of, prefetch_answers
from .candidates import Candidates, new_candidates, sort_by_number, sort_candidates
from .measure import Boxes, Metric, greatest_keys, reach_of
from .metrics import Euclidean
from .protocol import GREATEST_FLOAT, MADE_IN_KERNEL, NO_POINT, Key, Norm, Progress, Query, to_distance
from .spaces import Flat

UNWRITTEN = -1  #: the start of a row that a draft had no room for
_ROWS_AHEAD = 8
_AT_ONCE = 8  # roots that are taken together


def reach_within(norm: Norm, radius: float, by_key: bool) -> float:
    """The greatest key within a radius."""
    return min(radius, GREATEST_FLOAT) if by_key else _find_reach(norm, Flat(), radius)


class Count(NamedTuple):
    counts: np.ndarray

    def prefetch_row(self, row: int) -> None:
        prefetch(self.counts, row)

    def offer(self, state: Progress, query: Query, keys: Vector, numbers: Vector) -> Progress:
        return Progress(query.reach, NO_POINT, state.size + count_bits(bits(keys <= query.reach)))

    def take_whole(
        self, state: Progress, metric: Metric, query: Query, boxes: Boxes, keys: Vector
    ) -> tuple[Progress, Vector]:
        touched = keys <= query.reach
        if not bits(touched):
            return state, keys
        inside = touched & (greatest_keys(metric, boxes, query) <= query.reach)
        count = state.size + lane_sum(select(inside, boxes.counts, 0))
        return Progress(query.reach, NO_POINT, count), select(inside, infinity(keys), keys)

    def take_counted(self, state: Progress, count: int) -> tuple[Progress, bool]:
        return Progress(state.worst_key, NO_POINT, state.size + count), True

    def finish(self, state: Progress, metric: Metric, query: Query) -> None:
        self.counts[query.row] = state.size


def _write_any_distances(norm: Norm, keys: np.ndarray, distances: np.ndarray) -> None:
    for i in range(len(distances)):
        distances[i] = to_distance(norm, np.float64(keys[i]))


def _write_roots(norm: Norm, keys: np.ndarray, distances: np.ndarray) -> None:
    whole = len(distances) // _AT_ONCE * _AT_ONCE
    for at in range(0, whole, _AT_ONCE):
        store(distances, at, square_root(convert(load(keys, at, _AT_ONCE), np.float64)))
    for i in range(whole, len(distances)):
        distances[i] = to_distance(norm, np.float64(keys[i]))


_write_distances = typed_as(_write_any_distances, {Euclidean: _write_roots})
keys_to_distances, _find_reach = Kernel(_write_any_distances), Kernel(reach_of)


@outline
def _write_hits(answers: Answers, start: int, norm: Norm, candidates: Candidates, size: int) -> None:
    """A column at a time, with roots in vectors: 1.5x for balls with thousands of unordered hits."""
    if answers.distances is not None:
        _write_distances(norm, candidates.keys, part(answers.distances, start, size))
    if answers.keys is not None:
        for i in range(size):
            answers.keys[start + i] = reinterpret(candidates.keys[i], np.uint64)
    for i in range(size):
        answers.ids[start + i] = id_of(answers.id_map, candidates.numbers[i])


NEXT_PLACE, END = 0, 1  # the entries of a draft's room


class Within(NamedTuple):
    """Writes each row's hits together: by rank, or by number if there are no distances to write.

    Rows that have been counted go to their `starts`. Otherwise this makes a *draft*: it counts the rows,
    and writes those that fit one after another, noting where each starts.
    """

    answers: Answers
    starts: np.ndarray
    most: int  #: the hits of one row that there is room to sort
    paired: bool  #: write the query's own id before each of the later ids that it finds
    ordered: bool  #: or else the hits stay in the order in which they were met
    counts: np.ndarray | None = None  #: for a draft
    room: np.ndarray | None = None  #: for a draft: the places that this thread may fill
    candidates: Candidates = MADE_IN_KERNEL

    def with_room(self, memory: Memory, key: Key, points: int) -> "Within":
        return replaced(self, "candidates", new_candidates(memory, self.most, key))

    def prefetch_row(self, row: int) -> None:
        prefetch(self.starts, row)
        prefetch(self.counts, row)

    def offer(self, state: Progress, query: Query, keys: Vector, numbers: Vector) -> Progress:
        hits, end = bits(keys <= query.reach), min(state.size, self.most)
        append(self.candidates.numbers, end, numbers, hits)
        if self.answers.distances is not None:
            append(self.candidates.keys, end, keys, hits)
        return Progress(query.reach, NO_POINT, state.size + count_bits(hits))

    def finish(self, state: Progress, metric: Metric, query: Query) -> None:
        answers, candidates, start, size = self.answers, self.candidates, self.starts[query.row], state.size
        if self.room is not None and self.counts is not None:
            self.counts[query.row], start = size, self.room[NEXT_PLACE]
            if size > min(self.room[END] - start, self.most):
                self.starts[query.row] = UNWRITTEN
                return
            self.starts[query.row], self.room[NEXT_PLACE] = start, start + size
        size = min(size, self.most, (len(answers.ids) >> self.paired) - start)  # a damaged file may miscount
        if self.ordered and answers.distances is not None:
            sort_candidates(candidates, size, size, False)
        elif self.ordered:
            sort_by_number(candidates, size)
        if self.paired:
            for i in range(size):
                answers.ids[2 * (start + i)] = id_of(answers.id_map, query.own)
                answers.ids[2 * (start + i) + 1] = id_of(answers.id_map, candidates.numbers[i])
        else:
            _write_hits(answers, start, metric.norm, candidates, size)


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
        prefetch_answers(draft, starts[min(row + _ROWS_AHEAD, stop - 1)] << paired, 16)
        if starts[row] != UNWRITTEN:
            old = starts[row] << paired
            new = offsets[row] << paired
            size = offsets[row + 1] - offsets[row] << paired
            copy(part(draft.ids, old, size), part(answers.ids, new, size))
            if draft.distances is not None and answers.distances is not None:
                copy(part(draft.distances, old, size), part(answers.distances, new, size))
