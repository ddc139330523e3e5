"""Finds each pair of stored points once, a leaf at a time.

The points of a leaf share one traversal, which lists the points near the leaf's box. Sorted by label
once, that list gives each of them its later neighbours already in order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.instructions import append
from .._runtime.intrinsics import as_int
from .._runtime.lanes import Vector, bits, count_bits, gather, infinity, load, positions, select, store
from .._runtime.views import row_of
from .._search.batch import Batch, reach_for
from .._search.measure import Near, Points, point_keys
from .._search.pile import Pile, new_pile, sort_by_label
from .._search.protocol import LEAF, NO_LABEL, Query, begin, expect, finish, offer
from .._search.spaces import space_of_boxes
from .layout import Tree, assume_layout
from .order import HOME, ROW
from .traverse import traverse

_MOST_NEARBY = 8192
_GREATEST = float(np.finfo(np.float64).max)
_WIDER = 1 + 1e-9  # for the norms whose keys are not monotone to the last bit


class Nearby(NamedTuple):
    """Collects the labels after the query's own that are near its box."""

    space: Any  #: measures from a box
    pile: Pile
    box: np.ndarray
    blocks: np.ndarray  #: their coordinates, as leaves hold them

    def tightens(self) -> bool:
        return False

    def offer(self, state: Any, query: Query, keys: Vector, labels: Vector) -> Any:
        hits = bits(keys <= query.reach) & bits(labels > query.own)
        append(self.pile.labels, state[2], labels, hits)
        size = state[2] + count_bits(hits)
        return (
            query.reach if size <= len(self.blocks) * LEAF else -1.0,
            NO_LABEL,
            size,
        )  # a full list ends the search


def new_nearby(space: Any, axes: int) -> Nearby:
    blocks = np.empty((_MOST_NEARBY // LEAF, axes, LEAF))
    return Nearby(space_of_boxes(space), new_pile(_MOST_NEARBY, np.float64), np.empty(2 * axes), blocks)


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
    sort_by_label(nearby.pile, size)
    for at in range(0, size, LEAF):
        labels = load(nearby.pile.labels, at, LEAF)
        used = positions(labels) < size - at
        store(nearby.pile.labels, at, select(used, labels, NO_LABEL))
        for axis in range(points.shape[1]):
            x = gather(points, select(used, labels, 0), axis)
            store(nearby.blocks, (at // LEAF, axis, 0), select(used, x, math.inf))


@Kernel
def join_leaves(
    batch: Batch, tree: Tree, metric: Any, collector: Any, points: np.ndarray, visits: np.ndarray,
    nearby: Nearby, start: int, stop: int, budget: int,
) -> int:  # fmt: skip
    """Like `answer_rows`, for `points` whose rows are labels, and a batch that gives only the radius.

    Stops early at a leaf with too many points nearby.
    """
    assume_layout(tree)
    reach = reach_for(metric, batch, batch.radius)
    while start < stop and budget > 0:
        end = start + 1
        while end < stop and visits[end, HOME] == visits[start, HOME]:
            end += 1
        around = Query(
            0, nearby.box, min(reach * _WIDER, _GREATEST), _surround(points, visits, start, end, nearby.box)
        )
        found, work = traverse(
            tree, Near(metric.norm, nearby.space), nearby, batch, around, as_int(visits[start, HOME])
        )
        size = found[2]
        if size > len(nearby.blocks) * LEAF:
            break
        _lay_out(nearby, size, points)
        for at in range(start, end):
            expect(collector, visits[min(at + LEAF, stop - 1), ROW])
            row = as_int(visits[at, ROW])
            query = Query(row, row_of(points, row), reach, row)
            state, first = begin(collector, query, reach), 0
            while first + LEAF < size and nearby.pile.labels[first + LEAF] <= query.own:
                first += LEAF
            for block in range(first, size, LEAF):
                keys = point_keys(metric, Points(nearby.blocks, block // LEAF), query)
                labels = load(nearby.pile.labels, block, LEAF)
                if block == first:
                    keys = select(labels > query.own, keys, infinity(keys))
                state = offer(collector, state, query, keys, labels)
            finish(collector, state, metric, query)
        start, budget = end, budget - work - size
    return start
