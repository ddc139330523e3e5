"""Finds each pair of stored points once, a leaf at a time: 1.9x with 100 hits a point in a laser scan.

The points of a leaf share one traversal, which lists the points near the leaf's box. Sorted by point number
once, that list gives each of them its later neighbours already in order.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline
from .._runtime.lanes import Vector, append, bits, count_bits, gather, load, positions, select, store
from .._runtime.views import allocate, new_memory, release, row_of
from .._search.batch import Batch, is_left_out, mask_excluded, reach_for
from .._search.candidates import Candidates, new_candidates, sort_by_number
from .._search.measure import Metric, Points, point_keys
from .._search.protocol import (
    GREATEST_FLOAT,
    LEAF,
    NO_POINT,
    Collector,
    Progress,
    Query,
    Space,
    begin,
    finish,
    offer,
    prefetch_row,
)
from .layout import Tree, assume_layout
from .order import HOME, ROW
from .traverse import traverse, with_room_for

_BELOW_ALL_KEYS = -1.0
_WIDER = 1 + 1e-9  # for the norms whose keys are not monotone to the last bit


class Nearby(NamedTuple):
    """Collects the point numbers after the query's own that are near its box."""

    candidates: Candidates
    box: np.ndarray
    blocks: np.ndarray  #: their coordinates, as leaves hold them

    def offer(self, state: Progress, query: Query, keys: Vector, numbers: Vector) -> Progress:
        hits = bits(keys <= query.reach) & ~bits(is_left_out(numbers, query.own, True))
        append(self.candidates.numbers, state.size, numbers, hits)
        size = state.size + count_bits(hits)
        full = size > len(self.blocks) * LEAF  # which ends the search
        return Progress(_BELOW_ALL_KEYS if full else query.reach, NO_POINT, size)


@inline
def _surround(points: np.ndarray, visits: np.ndarray, start: int, stop: int, box: np.ndarray) -> int:
    """Set the box around these visits' points. Gives their lowest row."""
    lowest = visits[start, ROW]
    for axis in range(points.shape[1]):
        low, high = math.inf, -math.inf
        for at in range(start, stop):
            row = visits[at, ROW]
            low, high, lowest = min(low, points[row, axis]), max(high, points[row, axis]), min(lowest, row)
        box[axis], box[points.shape[1] + axis] = low, high
    return as_int(lowest)


@inline
def _lay_out(nearby: Nearby, size: int, points: np.ndarray) -> None:
    sort_by_number(nearby.candidates, size)
    for at in range(0, size, LEAF):
        numbers = load(nearby.candidates.numbers, at, LEAF)
        used = positions(numbers) < size - at
        store(nearby.candidates.numbers, at, select(used, numbers, NO_POINT))
        for axis in range(points.shape[1]):
            x = gather(points, select(used, numbers, 0), axis)
            store(nearby.blocks, (at // LEAF, axis, 0), select(used, x, math.inf))


@Kernel
def join_leaves(
    tree: Tree, metric: Metric, collector: Collector, batch: Batch, points: np.ndarray, visits: np.ndarray,
    box_space: Space, most_nearby: int, start: int, stop: int, budget: int,
) -> int:  # fmt: skip
    """Like `answer_rows`, for `points` whose rows are numbers, and a batch with no `own`.

    `box_space` measures from a box.

    Stops early at a leaf with too many points nearby.
    """
    assume_layout(tree)
    memory, reach, axes = new_memory(), reach_for(metric, batch, batch.radius), points.shape[1]
    box, blocks = allocate(memory, 0.0, 2 * axes), allocate(memory, 0.0, (most_nearby // LEAF, axes, LEAF))
    nearby = Nearby(new_candidates(memory, most_nearby, reach), box, blocks)
    collector = with_room_for(tree, metric, collector, memory)
    while start < stop and budget > 0:
        end = start + 1
        while end < stop and visits[end, HOME] == visits[start, HOME]:
            end += 1
        lowest = _surround(points, visits, start, end, nearby.box)
        around = Query(0, nearby.box, min(reach * _WIDER, GREATEST_FLOAT), lowest)
        from_box = Metric(metric.norm, box_space, metric.direction)
        found, work = traverse(tree, from_box, nearby, batch, around, as_int(visits[start, HOME]))
        size = found.size
        if size > len(nearby.blocks) * LEAF:
            break
        _lay_out(nearby, size, points)
        for at in range(start, end):
            prefetch_row(collector, visits[min(at + LEAF, stop - 1), ROW])
            row = as_int(visits[at, ROW])
            query = Query(row, row_of(points, row), reach, row)
            state, first = begin(collector, query, reach), 0
            while first + LEAF < size and nearby.candidates.numbers[first + LEAF] <= query.own:
                first += LEAF
            for block in range(first, size, LEAF):
                keys = point_keys(metric, Points(nearby.blocks, block // LEAF), query)
                numbers = load(nearby.candidates.numbers, block, LEAF)
                if block == first:
                    keys = mask_excluded(batch, query, keys, numbers)
                state = offer(collector, state, query, keys, numbers)
            finish(collector, state, metric, query)
        start, budget = end, budget - work - size
    release(memory)
    return start
