"""The free lists and the slot of each point, and the kernels that read points out of a tree."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline
from .._runtime.lanes import prefetch
from .._runtime.views import on_stack, row_of
from .._search.protocol import FAN, LEAF, NO_POINT
from .layout import EMPTY, MAX_DEPTH, Tree, assume_layout, child_at
from .order import HOME, ROW

_STACK = MAX_DEPTH * FAN


class Bookkeeping(NamedTuple):
    """What updates need beside the tree."""

    tally: np.ndarray
    slots: np.ndarray | None  #: each point's slot, or NO_SLOT. None until something needs it.
    free_leaves: np.ndarray  #: a stack, with its size in front
    free_nodes: np.ndarray  #: likewise
    marks: np.ndarray  #: [slot, ARRIVALS or NEXT_ROW], all zero except while an insert is planned


@inline
def take_free(free: np.ndarray) -> int:
    free[0] -= 1
    return as_int(free[free[0] + 1])


@inline
def give_back(books: Bookkeeping, child: int) -> None:
    free = books.free_leaves if child < 0 else books.free_nodes
    free[0] += 1
    free[free[0]] = ~child if child < 0 else child


@inline
def note_slots(tree: Tree, slots: np.ndarray, leaf: int, slot: int) -> None:
    for lane in range(LEAF):
        if tree.numbers[leaf, lane] != NO_POINT:
            slots[tree.numbers[leaf, lane]] = slot


@Kernel
def list_slots(tree: Tree, tops: np.ndarray, found: np.ndarray, starts: np.ndarray) -> None:
    """List each top and the filled slots under it, leaves from left to right. A top may be above a root."""
    assume_layout(tree)
    stack, size = on_stack(0, _STACK), 0
    for i in range(len(tops)):
        stack[0], top = tops[i], 1
        while top:
            top -= 1
            slot = stack[top]
            child = ~as_int(slot) if slot < 0 else child_at(tree, slot)
            if slot >= 0 and child != EMPTY:
                found[size], size = slot, size + 1
            if child > 0 or slot < 0:
                for lane in range(FAN - 1, -1, -1):
                    stack[top], top = child * FAN + lane, top + 1
        starts[i + 1] = size


@Kernel
def note_all_slots(tree: Tree, filled: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(filled)):
        if child_at(tree, filled[i]) < 0:
            note_slots(tree, slots, ~child_at(tree, filled[i]), filled[i])


@inline
def copy_out(tree: Tree, leaf: int, lane: int, point: np.ndarray) -> None:
    for axis in range(len(point)):
        point[axis] = tree.points[leaf, axis, lane]


@Kernel
def copy_points(
    tree: Tree, filled: np.ndarray, first: int, rows: np.ndarray | None, points: np.ndarray,
    visits: np.ndarray | None,
) -> None:  # fmt: skip
    """Copy out the points of these slots' leaves with numbers from `first` on, in order or to their `rows`.

    Given `visits`, also list each row with its home.
    """
    assume_layout(tree)
    copied, span = 0, len(points) - 1 if rows is None else len(rows)
    for i in range(len(filled)):
        leaf = ~child_at(tree, filled[i])
        coming = max(~child_at(tree, filled[min(i + 2, len(filled) - 1)]), 0)
        for lane in range(LEAF if leaf >= 0 else 0):
            place, later = tree.numbers[leaf, lane] - first, tree.numbers[coming, lane] - first
            prefetch(points, (min(max(later, 0), span), 0))  # the right row as long as numbers have no gaps
            if 0 <= place < span:
                row = place if rows is None else rows[place]
                copy_out(tree, leaf, lane, row_of(points, row))
                if visits is not None:
                    visits[copied, ROW], visits[copied, HOME], copied = row, filled[i], copied + 1
