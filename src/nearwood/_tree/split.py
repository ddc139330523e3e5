"""The first half of a build: order the rows by binary splits, without moving the points.

Every cut falls on a leaf boundary, so the leaves of a range are known before it is split, and
threads share nothing. Cuts are stored in preorder: a range of L leaves has L - 1 of them.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.lanes import convert, gather, lane_sum, load, splat, store
from .._runtime.threads import in_parallel
from .._runtime.views import on_stack, part
from .._search.select import KEY_PADDING, STEP, nth_smallest, partition, scattered

# The columns of a range.
CUT, START, COUNT, LEVEL = range(4)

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
    cuts: Cuts
    fill: int  #: points in a leaf; a multiple of STEP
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
def _cut_beside_ties(count: int, middle: int, below: int, not_above: int, fill: int) -> int:
    """A cut at the nearer end of a run of equal keys, where that run fills leaves on both sides.

    A cut through the run would leave both boxes spanning it. In sparse data, all would hold zero.
    """
    before, after = -(-below // fill) * fill, not_above // fill * fill
    least = max(count >> 7, 1)
    cut = middle
    if min(before, count - before) >= least and before < middle:
        cut = before
    if (
        min(after, count - after) >= least
        and after > middle
        and (cut == middle or after - middle < middle - cut)
    ):
        cut = after
    return cut if before < middle < after else middle


@inline
def _split(splitter: Splitter, cut: int, rows: np.ndarray, count: int, level: int, room: Any) -> int:
    """Split the rows in two and record the cut. Gives the size of the left side."""
    points, fill = splitter.points, splitter.fill
    keys, work, spare = room
    left = (count + fill - 1) // fill // 2 * fill
    axis = level % points.shape[1] if splitter.cycle else _widest_axis(points, rows, count, cut)
    plane = np.float64(points[rows[0], 0])
    if axis >= 0:
        for at in range(0, count, STEP):
            store(keys, at, gather(points, load(rows, at, STEP), axis))
        pivot, below, not_above = nth_smallest(keys, count, left - 1, work, cut)
        if not_above - below > 2 * fill and count < 1 << MAX_LEVELS - level:
            left = _cut_beside_ties(count, left, below, not_above, fill)
        partition(rows, keys, count, pivot, left - below, spare)
        plane = np.float64(pivot)
        if 4 * (left - below) < not_above - left:  # most points on the plane went right: follow them
            plane -= abs(plane) * 2.0**-52 + 5e-324
    cuts = splitter.cuts
    cuts.left_leaves[cut], cuts.axes[cut], cuts.planes[cut] = left // fill, max(axis, 0), plane
    return left


@inline
def _push(stack: np.ndarray, top: int, cut: int, start: int, count: int, level: int) -> int:
    stack[top + CUT], stack[top + START], stack[top + COUNT], stack[top + LEVEL] = cut, start, count, level
    return top + 4


@Kernel
def _split_ranges(splitter: Splitter, room: Any, ranges: np.ndarray, halves: np.ndarray) -> None:
    """Split each range down to its leaves, or only once if there are `halves` to write."""
    stack = on_stack(0, _STACK)
    for i in range(len(ranges)):
        top = _push(stack, 0, ranges[i, CUT], ranges[i, START], ranges[i, COUNT], ranges[i, LEVEL])
        while top:
            top -= 4
            cut, start, count, level = (
                stack[top + CUT],
                stack[top + START],
                stack[top + COUNT],
                stack[top + LEVEL],
            )
            if count > splitter.fill:
                rows = part(splitter.rows, start, (count + STEP - 1) // STEP * STEP)
                left = _split(splitter, cut, rows, count, level, room)
                top = _push(stack, top, cut + left // splitter.fill, start + left, count - left, level + 1)
                top = _push(stack, top, cut + 1, start, left, level + 1)
                if len(halves):
                    store(halves, (2 * i, 0), load(stack, 0, 8))
                    top = 0


_NO_HALVES = np.empty((0, 4), np.int64)


def split_all(splitter: Splitter, ranges: np.ndarray, workers: int) -> None:
    """Split every range down to its leaves."""
    total = len(splitter.rows)
    weight = 1 + splitter.points.shape[1] // 64
    workers = min(workers, 1 + total * weight // (2 * _ROWS_PER_THREAD))
    most_rows = min(_ROWS_PER_CALL // weight, total if workers == 1 else total // (4 * workers))

    def run(ranges: np.ndarray, halves: np.ndarray) -> None:
        def step(start: int, stop: int) -> int:
            stop = min(stop, start + max(1, _ROWS_PER_CALL // (weight * size)))
            keys, work = np.empty((2, size + KEY_PADDING), splitter.points.dtype)
            room = keys, work, np.empty(size + STEP, np.int32)
            _split_ranges(splitter, room, ranges[start:stop], halves[2 * start : 2 * stop])
            return stop

        size = int(ranges[:, COUNT].max(initial=1))
        in_parallel(step, 0, len(ranges), workers)

    while (large := ranges[:, COUNT] > max(most_rows, splitter.fill)).any():
        halves = np.empty((2 * np.count_nonzero(large), 4), np.int64)
        run(ranges[large], halves)
        ranges = np.concatenate([ranges[~large], halves])
    run(ranges, _NO_HALVES)
