"""Where the points are and which places are free, and the kernels that read them out."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.intrinsics import as_int
from .._runtime.lanes import prefetch
from .._runtime.views import on_stack, row_of
from .._search.protocol import FAN, LEAF, NO_LABEL
from .layout import (
    EMPTY,
    MAX_DEPTH,
    NO_SLOT,
    Tree,
    assume_layout,
    child_at,
)
from .order import HOME, ROW

_STACK = MAX_DEPTH * FAN


class Ledger(NamedTuple):
    """What updates need beside the tree."""

    tally: np.ndarray
    slots: np.ndarray  #: each label's slot, or NO_SLOT. Empty until something needs it.
    free_leaves: np.ndarray  #: a stack, with its size in front
    free_nodes: np.ndarray  #: likewise
    marks: np.ndarray  #: [slot, ARRIVALS or FATE], all zero except while an insert is planned


@inline
def take_free(free: np.ndarray) -> int:
    free[0] -= 1
    return as_int(free[free[0] + 1])


@inline
def give_back(ledger: Ledger, child: int) -> None:
    free = ledger.free_leaves if child < 0 else ledger.free_nodes
    free[0] += 1
    free[free[0]] = ~child if child < 0 else child


@inline
def note_slots(tree: Tree, slots: np.ndarray, leaf: int, slot: int) -> None:
    for lane in range(LEAF):
        if tree.labels[leaf, lane] != NO_LABEL:
            slots[tree.labels[leaf, lane]] = slot


@Kernel
def list_slots(tree: Tree, tops: np.ndarray, found: np.ndarray, starts: np.ndarray) -> None:
    """List each top slot and the filled ones under it, leaves from left to right. NO_SLOT is the root."""
    assume_layout(tree)
    stack, size = on_stack(0, _STACK), 0
    for i in range(len(tops)):
        stack[0], top = tops[i], 1
        while top:
            top -= 1
            slot = stack[top]
            child = 0 if slot == NO_SLOT else child_at(tree, slot)
            if child != EMPTY:
                found[size], size = slot, size + 1
            if child > 0 or slot == NO_SLOT:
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
    tree: Tree, filled: np.ndarray, rows: np.ndarray, points: np.ndarray, visits: np.ndarray
) -> None:
    """Copy out these slots' leaves, each point to `rows[label]` or with no `rows` to its label.

    Given `visits`, also list each row with its home.
    """
    assume_layout(tree)
    copied = 0
    for i in range(len(filled)):
        leaf, coming = (
            ~child_at(tree, filled[i]),
            max(~child_at(tree, filled[min(i + 2, len(filled) - 1)]), 0),
        )
        for lane in range(LEAF if leaf >= 0 else 0):
            label, later = tree.labels[leaf, lane], min(tree.labels[coming, lane], len(points))
            prefetch(points, (later, 0))  # the right row as long as labels have no gaps
            if label != NO_LABEL:
                row = rows[label] if len(rows) else label
                copy_out(tree, leaf, lane, row_of(points, row))
                if len(visits):
                    visits[copied, ROW], visits[copied, HOME], copied = row, filled[i], copied + 1
