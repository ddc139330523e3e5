"""The nearest of a few centres for each of many rows, as k-means asks: 1.2x to 6x as fast as either engine.

Here the lanes are queries, so nothing is set up for each. Quick sums in the rows' own type pick a winner, and
the metric measures only that one. A row whose runner-up is too close to call is left to an ordinary search.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core.contents import Contents
from .._runtime.byte_sums import REGISTER_BITS
from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import (
    Vector,
    convert,
    gather,
    like,
    load,
    multiply_add,
    positions,
    select,
    splat,
    store,
)
from .._runtime.threads import in_slices
from .._runtime.views import allocate, as_kernel_array, new_memory, on_stack, release
from .._search.answers import Answers, IdMap, write
from .._search.measure import Metric, point_keys
from .._search.metrics import Euclidean
from .._search.protocol import MISSING, NOT_STORED, Query, Space

_LANES, _TOGETHER = REGISTER_BITS // 16, 4  # queries, and the centres that share each load of them
_MOST_CENTRES, _MOST_AXES = 512, 2048
_MOST_WORK = 25_000_000  # centres squared times axes, beyond which the scan's bytes are as fast or faster
_COORDINATES_PER_CALL = 1 << 17
_ROUNDING, _LEAST_SUM, _GREATEST_SUM = 2.0**-24, 1e-30, 1e30  # docs/proofs.md has the margin


class _Pairs(NamedTuple):
    """A block of the metric's, in which each lane has a query and a centre of its own."""

    queries: np.ndarray  #: [axis, lane]
    centres: np.ndarray
    winners: Vector

    def axes_of(self) -> int:
        return len(self.queries)

    def gaps(self, space: Space, point: np.ndarray, axis: int) -> Vector:
        centre = convert(gather(self.centres, self.winners, axis), np.float64)
        return centre - convert(load(self.queries, (axis, 0), _LANES), np.float64)

    def present(self) -> Vector:
        return splat(True, _LANES)


@inline
def _add_square(sums: Vector, gaps: Vector) -> Vector:
    return multiply_add(gaps, gaps, sums)


@inline
def _winners(block: np.ndarray, centres: np.ndarray) -> tuple[Vector, Vector]:
    """The centre of least sum for each lane, and whether it is surely the nearest."""
    zeros = like(load(block, (0, 0), _LANES), 0)
    best, second, winners = zeros + math.inf, zeros + math.inf, positions(zeros) * 0
    for first in range(0, len(centres), _TOGETHER):
        a = b = c = d = zeros
        for axis in range(len(block)):
            x = load(block, (axis, 0), _LANES)
            a, b = _add_square(a, x - centres[first, axis]), _add_square(b, x - centres[first + 1, axis])
            c, d = _add_square(c, x - centres[first + 2, axis]), _add_square(d, x - centres[first + 3, axis])
        for member, sums in enumerate((a, b, c, d)):
            winners = select(sums < best, first + member, winners)
            best, second = min(best, sums), min(second, max(best, sums))
    doubt = 3 * _ROUNDING * (len(block) + 4)
    return winners, (second > best * (1 + doubt) + _LEAST_SUM) & (best < _GREATEST_SUM)


@Kernel
def assign_rows(metric: Metric, centres: np.ndarray, rows: np.ndarray, answers: Answers, start: int) -> None:
    """Write the answers from `start` on. Those in doubt get the id MISSING."""
    memory, keys, numbers = new_memory(), on_stack(0.0, _LANES), on_stack(np.int32(0), _LANES)
    block = allocate(memory, rows[0, 0], (rows.shape[1], _LANES))
    for first in range(0, len(rows), _LANES):
        these = min(positions(splat(0, _LANES)) + first, len(rows) - 1)
        for axis in range(len(block)):
            store(block, (axis, 0), gather(rows, these, axis))
        winners, sure = _winners(block, centres)
        store(keys, 0, point_keys(metric, _Pairs(block, centres, winners), Query(0, keys, 0.0, NOT_STORED)))
        store(numbers, 0, select(sure, winners, NOT_STORED))
        for lane in range(min(_LANES, len(rows) - first)):
            answers.ids[start + first + lane] = MISSING
            if numbers[lane] != NOT_STORED:
                write(answers, start + first + lane, metric, keys[lane], numbers[lane])
    release(memory)


def suits_assignment(contents: Contents) -> bool:
    settings, geometry = contents.settings, contents.settings.geometry
    plain = type(geometry.norm) is Euclidean and geometry.embedder is None and not settings.is_grouped
    centres, axes = len(contents.index), geometry.axes
    few = 0 < centres <= _MOST_CENTRES and axes <= _MOST_AXES and centres**2 * axes <= _MOST_WORK
    return plain and few and settings.algorithm == "auto"


def assigned(contents: Contents, rows: np.ndarray) -> Answers:
    dtype, points = np.promote_types(rows.dtype, contents.index.dtype), contents.points()
    centres = np.full((-(-len(points) // _TOGETHER) * _TOGETHER, points.shape[1]), math.inf, dtype)
    centres[: len(points)] = points
    answers = Answers(np.empty(len(rows)), np.empty(len(rows), np.int64), IdMap(contents.ids(), 0))
    metric = contents.settings.geometry.nearness
    most = _LANES * (1 + _COORDINATES_PER_CALL // _LANES // points.shape[1])

    def assign(some: slice) -> None:
        assign_rows(metric, centres, as_kernel_array(rows[some], dtype), answers, some.start)

    in_slices(assign, len(rows), contents.settings.threads, most)
    return answers
