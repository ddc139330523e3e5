"""The first half of a build: order the rows by binary splits, without moving the points.

A range knows its leaves before it is split, so threads share nothing. Cuts are stored in preorder:
a range of L leaves has L - 1 of them.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import convert, gather, lane_sum, load, splat, store
from .._runtime.threads import in_parallel
from .._runtime.views import on_stack, part, row_of
from .._search.protocol import LEAF
from .._search.select import KEY_PADDING, STEP, nth_smallest, partition, scattered

# The columns of a range: its first cut, its first leaf, how many leaves it has, and its depth.
CUT, FIRST_LEAF, LEAVES, LEVEL = range(4)

MAX_LEVELS = 48  #: lopsided cuts stop where a range could otherwise end deeper than this
_MOST_SAMPLES = 128
_STACK = 4 * (MAX_LEVELS + 2)
_ROWS_PER_THREAD = 8192
_ROWS_PER_CALL = 1 << 20  # keeps Ctrl-C prompt


class Cuts(NamedTuple):
    left_leaves: np.ndarray
    axes: np.ndarray
    planes: np.ndarray


class Splitter(NamedTuple):
    points: np.ndarray
    rows: np.ndarray  #: the order being made
    starts: np.ndarray  #: where in it each leaf starts; known at both ends of a range
    cuts: Cuts
    cycle: bool  #: take axes in turn, not by variance


@inline
def _widest_axis(points: np.ndarray, rows: np.ndarray, count: int, seed: int) -> int:
    """The axis of largest variance in a sample, else one on which the points differ, else -1."""
    samples = 16 if count <= 128 else 32 if count <= 2048 else _MOST_SAMPLES
    sample = on_stack(rows[0], _MOST_SAMPLES)
    for i in range(samples):
        sample[i] = rows[scattered(i, seed, count)]
    widest, greatest = -1, 0.0
    for axis in range(points.shape[1]):
        origin = np.float64(points[sample[0], axis])  # keeps an offset from swamping the spread
        sums = squares = splat(0.0, STEP)
        for at in range(0, samples, STEP):
            x = convert(gather(points, load(sample, at, STEP), axis), np.float64) - origin
            sums, squares = sums + x, squares + x * x
        total = lane_sum(sums)
        spread = lane_sum(squares) - total * (total / samples)
        widest, greatest = (axis, spread) if spread > greatest else (widest, greatest)
    if widest < 0:
        for i in range(1, count):
            for axis in range(points.shape[1]):
                if points[rows[i], axis] != points[rows[0], axis]:
                    return axis
    return widest


@inline
def _cut_beside_ties(leaves: int, before: int, after: int) -> int:
    """Cut at an end of the run of equal keys that fills the leaves from `before` to `after`.

    A cut through the run would leave both boxes spanning it. In sparse data, all would hold zero.
    """
    middle, least = leaves // 2, max(leaves >> 7, 1)
    cut = before if middle - before <= after - middle else after  # the nearer end is the more even
    return cut if before < middle < after and least <= cut <= leaves - least else middle


@inline
def _split(splitter: Splitter, cut: int, leaf: int, leaves: int, level: int, room: Any) -> int:
    """Split a range's rows in two and record the cut. Gives the leaves on the left."""
    points, start = splitter.points, as_int(splitter.starts[leaf])
    count = splitter.starts[leaf + leaves] - start
    rows, (keys, work, sides) = part(splitter.rows, start, count + STEP), room
    left_leaves = leaves >> 1
    left = count * left_leaves // leaves
    axis = level % points.shape[1] if splitter.cycle else _widest_axis(points, rows, count, cut)
    plane = np.float64(points[rows[0], 0])
    if axis >= 0:
        for at in range(0, count, STEP):
            store(keys, at, gather(points, load(rows, at, STEP), axis))
        pivot, below, not_above = nth_smallest(keys, count, left - 1, work, cut)
        if not_above - below > 2 * LEAF and not splitter.cycle and count < 1 << MAX_LEVELS - level:
            left_leaves = _cut_beside_ties(leaves, -(-below * leaves // count), not_above * leaves // count)
            left = count * left_leaves // leaves
        ties = left - below
        partition(rows, keys, count, pivot, ties, sides)
        plane = np.float64(pivot)
        if 5 * ties < not_above - below:  # most points on the plane went right: follow them
            plane -= abs(plane) * 2.0**-52 + 5e-324
    splitter.starts[leaf + left_leaves] = start + left
    cuts = splitter.cuts
    cuts.left_leaves[cut], cuts.axes[cut], cuts.planes[cut] = left_leaves, max(axis, 0), plane
    return left_leaves


@inline
def push(stack: np.ndarray, top: int, entry: tuple[int, int, int, int]) -> int:
    stack[top], stack[top + 1], stack[top + 2], stack[top + 3] = entry
    return top + 4


@inline
def entry_at(stack: np.ndarray, at: int) -> tuple[int, int, int, int]:
    return stack[at], stack[at + 1], stack[at + 2], stack[at + 3]


@Kernel
def _split_ranges(splitter: Splitter, room: Any, ranges: np.ndarray, halves: np.ndarray) -> None:
    """Split each range down to its leaves, or only once if there are `halves` to write."""
    stack = on_stack(0, _STACK)
    for i in range(len(ranges)):
        top = push(stack, 0, entry_at(row_of(ranges, i), 0))
        while top:
            top -= 4
            cut, leaf, leaves, level = entry_at(stack, top)
            if leaves > 1:
                left = _split(splitter, cut, leaf, leaves, level, room)
                top = push(stack, top, (cut + left, leaf + left, leaves - left, level + 1))
                top = push(stack, top, (cut + 1, leaf, left, level + 1))
                if len(halves):
                    store(halves, (2 * i, 0), load(stack, 0, 8))
                    top = 0


_NO_HALVES = np.empty((0, 4), np.int64)


def split_all(splitter: Splitter, ranges: np.ndarray, workers: int) -> None:
    """Split every range down to its leaves."""
    total = len(splitter.rows)
    weight = 1 + splitter.points.shape[1] // 64
    workers = min(workers, 1 + total * weight // (2 * _ROWS_PER_THREAD))
    most_rows = min(_ROWS_PER_CALL // weight, total if workers == 1 else total // (2 * workers))

    def run(ranges: np.ndarray, halves: np.ndarray) -> None:
        def step(start: int, stop: int) -> int:
            stop = min(stop, start + max(1, _ROWS_PER_CALL // (weight * size)))
            keys, work = np.empty((2, size + KEY_PADDING), splitter.points.dtype)
            room = keys, work, tuple(np.empty((2, size + STEP), np.int32))
            _split_ranges(splitter, room, ranges[start:stop], halves[2 * start : 2 * stop])
            return stop

        size = LEAF * int(ranges[:, LEAVES].max(initial=1))
        in_parallel(step, 0, len(ranges), workers)

    while (large := ranges[:, LEAVES] > 1 + most_rows // LEAF).any():
        halves = np.empty((2 * np.count_nonzero(large), 4), np.int64)
        run(ranges[large], halves)
        ranges = np.concatenate([ranges[~large], halves])
    run(ranges, _NO_HALVES)
