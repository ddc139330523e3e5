"""Orders a batch by home slot, so that consecutive queries find the same nodes in the cache."""

import numpy as np

from .._runtime.compiler import Kernel
from .._runtime.threads import in_parallel
from .._runtime.views import on_stack, part
from .._search.protocol import FAN
from .layout import Tree, child_at, slot_for

ROW, HOME = 0, 1
_TOGETHER = 64
_ROWS_PER_THREAD = 8192


@Kernel
def _descend(tree: Tree, points: np.ndarray, width: int, visits: np.ndarray, start: int, stop: int) -> None:
    """Descend for many rows in lockstep, so that their loads overlap."""
    nodes = on_stack(0, _TOGETHER)
    for first in range(start, stop, _TOGETHER):
        count, descending = min(_TOGETHER, stop - first), True
        for i in range(count):
            nodes[i], visits[first + i, ROW] = 0, first + i
        while descending:
            descending = False
            for i in range(count):
                slot = slot_for(tree, nodes[i], part(points, (first + i) * width, width))
                child = child_at(tree, slot)
                visits[first + i, HOME], nodes[i] = slot, child if child > 0 else nodes[i]
                descending |= child > 0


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


def find_homes(tree: Tree, points: np.ndarray, width: int, workers: int) -> np.ndarray:
    """A (ROW, HOME) pair for each row of the flat `points`. A home is a slot with a leaf or nothing."""
    visits = np.empty((len(points) // width, 2), np.int32)
    in_parallel(
        lambda start, stop: _descend(tree, points, width, visits, start, stop),
        0,
        len(visits),
        workers,
        _ROWS_PER_THREAD,
    )
    return visits


def sorted_by_home(tree: Tree, visits: np.ndarray) -> np.ndarray:
    slots = len(tree.links) * FAN
    shift = (slots // (2 * len(visits) + 1)).bit_length()  # no more buckets than the rows pay for
    ordered = np.empty_like(visits)
    _sort_by_home(visits, shift, np.zeros((slots >> shift) + 2, np.int32), ordered)
    return ordered
