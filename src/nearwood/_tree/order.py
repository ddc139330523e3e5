"""Orders a batch by home slot, so that consecutive queries find the same nodes in the cache."""

from functools import partial

import numpy as np

from .._runtime.kernel import Kernel, as_int
from .._runtime.lanes import assume, either, splat, store
from .._runtime.threads import in_parallel
from .._runtime.views import on_stack, part
from .._search.protocol import FAN
from .layout import CHILD, Tree, assume_layout, split_below

ROW, HOME = 0, 1
FEW_ROWS = 200  #: up to here, sorting a batch costs more than it saves
_TOGETHER = 64
_ROWS_PER_THREAD = 4096


@Kernel
def _descend(
    tree: Tree, points: np.ndarray, width: int, roots: np.ndarray | None, visits: np.ndarray, start: int,
    stop: int,
) -> None:  # fmt: skip
    """Descend for many rows in lockstep, a split at a time, so that their loads overlap."""
    assume_layout(tree)
    assume(visits.shape[1] == 2)
    nodes, splits, slots = on_stack(0, _TOGETHER), on_stack(0, _TOGETHER), on_stack(0, _TOGETHER)
    for first in range(start, stop, _TOGETHER):
        count, deepest = min(_TOGETHER, stop - first), 1
        rows = part(points, first * width, count * width)
        store(nodes, 0, splat(0, _TOGETHER))
        if roots is not None:
            for i in range(count):
                nodes[i] = roots[first + i]
        while deepest > 0:
            for i in range(count):
                splits[i] = split_below(tree, nodes[i], 1, part(rows, i * width, width))
            for i in range(count):
                splits[i] = split_below(tree, nodes[i], splits[i], part(rows, i * width, width))
            deepest = 0
            for i in range(count):
                node = nodes[i]
                lane = split_below(tree, node, splits[i], part(rows, i * width, width)) - FAN
                slots[i], child = node * FAN + lane, as_int(tree.links[node, CHILD, lane])
                nodes[i], deepest = either(child > 0, child, node), max(deepest, child)
        for i in range(count):
            visits[first + i, ROW], visits[first + i, HOME] = first + i, slots[i]


@Kernel
def _sort_by_home(visits: np.ndarray, shift: int, starts: np.ndarray, ordered: np.ndarray) -> None:
    for i in range(len(visits)):
        starts[(visits[i, HOME] >> shift) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for i in range(len(visits)):
        bucket = visits[i, HOME] >> shift
        at = starts[bucket]
        ordered[at, ROW], ordered[at, HOME], starts[bucket] = visits[i, ROW], visits[i, HOME], at + 1


def find_homes(
    tree: Tree, points: np.ndarray, width: int, roots: np.ndarray | None, workers: int
) -> np.ndarray:
    """A (ROW, HOME) pair for each row of the flat `points`. A home is a slot with a leaf or nothing."""
    visits = np.empty((len(points) // width, 2), np.int32)
    descend = partial(_descend, tree, points, width, roots, visits)
    in_parallel(descend, 0, len(visits), workers, _ROWS_PER_THREAD)
    return visits


def sorted_by_home(tree: Tree, visits: np.ndarray) -> np.ndarray:
    if len(visits) <= FEW_ROWS:
        return visits
    slots = len(tree.links) * FAN
    shift = (slots // (2 * len(visits) + 1)).bit_length()  # no more buckets than the rows pay for
    ordered = np.empty_like(visits)
    _sort_by_home(visits, shift, np.zeros((slots >> shift) + 2, np.int32), ordered)
    return ordered
