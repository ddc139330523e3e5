"""The first half of a build: order the rows by binary splits, without moving the points.

A *range* is a run of rows that is to become a subtree. Its cut is stored at a place that follows from
the range's own position, so threads share nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import convert, gather, infinity, lane_sum, load, splat, store
from .._runtime.threads import in_slices
from .._runtime.views import allocate, new_memory, on_stack, part, release, row_of
from .._search.select import KEY_PADDING, STEP, nth_smallest, partition, scattered

#: A range's first row, its number of rows, the place of its cut, and one more number for the caller.
Range = tuple[int, int, int, int]
ROW_COUNT = 1

_MAX_LEVELS = 48  # lopsided cuts stop where a range could otherwise end deeper than this
ROWS_PER_CUT = 8  #: no side of a cut has fewer, so no two ranges have the same place
_MOST_SAMPLES = 128
_LONG_RUN = 48  # equal keys that are worth an extra leaf to keep together
_STACK = 4 * (_MAX_LEVELS + 2)
_ROWS_PER_THREAD = 8192
_ROWS_PER_CALL = 1 << 20  # keeps Ctrl-C prompt

# The columns of `cuts`.
LEFT_ROWS, CUT_AXIS = 0, 1


class Splitter(NamedTuple):
    points: np.ndarray
    rows: np.ndarray  #: the order being made
    cuts: np.ndarray
    planes: np.ndarray
    fill: int  #: the most rows in a leaf
    cycle: bool  #: take axes in turn, not by variance


class _Room(NamedTuple):
    keys: np.ndarray
    work: np.ndarray
    sample: np.ndarray
    others: np.ndarray  #: the rows that go right


@inline
def halves_of(start: int, count: int, left: int, extra: int) -> tuple[Range, Range]:
    place = (start + left) // ROWS_PER_CUT
    return (start, left, place - 1, extra), (start + left, count - left, place, extra)


@inline
def _widest_axis(points: np.ndarray, rows: np.ndarray, count: int, sample: np.ndarray) -> int:
    """The axis of largest variance in a sample, else one on which the points differ, else -1."""
    widest, greatest = -1, 0.0
    for axis in range(points.shape[1]):
        origin = np.float64(points[sample[0], axis])  # keeps an offset from swamping the spread
        sums = squares = splat(0.0, STEP)
        for at in range(0, len(sample), STEP):
            x = convert(gather(points, load(sample, at, STEP), axis), np.float64) - origin
            sums, squares = sums + x, squares + x * x
        total = lane_sum(sums)
        spread = lane_sum(squares) - total * (total / len(sample))
        widest, greatest = (axis, spread) if spread > greatest else (widest, greatest)
    if widest < 0:
        for i in range(1, count):
            for axis in range(points.shape[1]):
                if points[rows[i], axis] != points[rows[0], axis]:
                    return axis
    return widest


@inline
def _leaves_for(count: int, fill: int) -> int:
    return (count + fill - 1) // fill


@inline
def _beside_ties(count: int, even: int, below: int, not_above: int, fill: int) -> int:
    """The nearer end of the run of equal keys around the `even` cut, where that is worth its extra leaf.

    A cut through the run would leave both boxes spanning it. In sparse data, all would hold zero.
    """
    cut, least = below if even - below <= not_above - even else not_above, max(fill >> 1, count >> 7)
    left, right = _leaves_for(cut, fill), _leaves_for(count - cut, fill)
    free = left + right == _leaves_for(count, fill) and abs(left - right) <= 1
    return cut if least <= cut <= count - least and (free or not_above - below > _LONG_RUN) else even


@inline
def _split(splitter: Splitter, start: int, count: int, place: int, level: int, room: _Room) -> int:
    """Split a range's rows in two and record the cut. Gives the rows on the left."""
    points, (keys, work, sample, others) = splitter.points, room
    rows, leaves = part(splitter.rows, start, count + STEP), _leaves_for(count, splitter.fill)
    left = count * (leaves >> 1) // leaves
    sample = part(sample, 0, 16 if count <= 128 else 32 if count <= 2048 else _MOST_SAMPLES)
    for i in range(len(sample)):
        sample[i] = rows[scattered(i, start + level, count)]
    axis = level % points.shape[1] if splitter.cycle else _widest_axis(points, rows, count, sample)
    plane: float = np.float64(points[rows[0], 0])
    if axis >= 0:
        for at in range(0, count, STEP):
            store(keys, at, gather(points, load(rows, at, STEP), axis))
        pivot, below, not_above = nth_smallest(keys, count, left - 1, work, start)
        if not_above > left and not splitter.cycle and count < 1 << _MAX_LEVELS - level:
            left = _beside_ties(count, left, below, not_above, splitter.fill)
        partition(rows, keys, count, pivot, left - below, others)
        plane = np.float64(pivot)
        if 5 * (left - below) < not_above - below:  # most points on the plane went right: follow them
            plane = math.nextafter(plane, -math.inf)
    splitter.cuts[place, LEFT_ROWS], splitter.cuts[place, CUT_AXIS] = left, max(axis, 0)
    splitter.planes[place] = plane
    return left


@inline
def push(stack: np.ndarray, top: int, entry: Range) -> int:
    stack[top], stack[top + 1], stack[top + 2], stack[top + 3] = entry
    return top + 4


@inline
def entry_at(stack: np.ndarray, at: int) -> Range:
    return stack[at], stack[at + 1], stack[at + 2], stack[at + 3]


@Kernel
def split_ranges(splitter: Splitter, most_rows: int, ranges: np.ndarray, halves: np.ndarray | None) -> int:
    """Split each range down to its leaves, or only once if there are `halves` to write. Counts the cuts."""
    memory, size = new_memory(), most_rows + KEY_PADDING
    floats = allocate(memory, infinity(splitter.points), (2, size))
    others = allocate(memory, np.int32(0), size)
    room = _Room(row_of(floats, 0), row_of(floats, 1), on_stack(np.int32(0), _MOST_SAMPLES), others)
    stack, cuts = on_stack(0, _STACK), 0
    for i in range(len(ranges)):
        top = push(stack, 0, entry_at(row_of(ranges, i), 0))
        while top:
            top -= 4
            start, count, place, level = entry_at(stack, top)
            if count > splitter.fill:
                left = _split(splitter, start, count, place, level, room)
                first, second = halves_of(start, count, left, level + 1)
                top, cuts = push(stack, push(stack, top, second), first), cuts + 1
                if halves is not None:
                    store(halves, (2 * i, 0), load(stack, 0, 8))
                    top = 0
    release(memory)
    return cuts


def split_all(splitter: Splitter, ranges: np.ndarray, workers: int) -> int:
    """Split every range down to its leaves. Counts the cuts."""
    total, weight = len(splitter.rows), 1 + splitter.points.shape[1] // 64
    if total * weight < 2 * _ROWS_PER_THREAD:
        return split_ranges(splitter, total, ranges, None)
    workers = min(workers, 1 + total * weight // (2 * _ROWS_PER_THREAD))
    most_rows = min(_ROWS_PER_CALL // weight, total if workers == 1 else total // (3 * workers))
    counted: list[int] = []

    def run(ranges: np.ndarray, halves: np.ndarray | None) -> None:
        def split_some(some: slice) -> None:
            their_halves = None if halves is None else halves[2 * some.start : 2 * some.stop]
            counted.append(split_ranges(splitter, size, ranges[some], their_halves))

        size = int(ranges[:, ROW_COUNT].max(initial=1))
        in_slices(split_some, len(ranges), workers, max(1, _ROWS_PER_CALL // (weight * size)), grain=1)

    while (large := ranges[:, ROW_COUNT] > max(most_rows, splitter.fill)).any():
        halves = np.empty((2 * np.count_nonzero(large), 4), np.int64)
        run(ranges[large], halves)
        ranges = np.concatenate([ranges[~large], halves])
    run(ranges, None)
    return sum(counted)
