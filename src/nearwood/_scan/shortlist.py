"""One query's candidates, each with an interval that holds its score.

The *cut* is a score that no wanted point exceeds: the k-th lowest upper end, or the radius.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline, outline
from .._runtime.lanes import Scalar, Vector, append, bits, count_bits, load
from .._runtime.views import Memory, allocate, row_of
from .._search.select import KEY_PADDING, STEP, first_lanes, nth_smallest


class Shortlists(NamedTuple):
    """Row i of each array belongs to the i-th query of a group."""

    lows: np.ndarray
    highs: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray
    dues: np.ndarray  #: the size at which to lower the cut again
    cuts: np.ndarray
    guesses: np.ndarray  #: the score up to which candidates are being refined
    cursors: np.ndarray  #: the next candidate to refine
    work: np.ndarray  #: room for one selection
    capacity: int


@inline
def new_shortlists(memory: Memory, queries: int, capacity: int, spare: int) -> Shortlists:
    """Each has `spare` places past its capacity."""
    shape, score = (queries, capacity + spare + KEY_PADDING), np.float32(0)
    lows = allocate(memory, score, shape)
    highs = allocate(memory, score, shape)
    numbers = allocate(memory, np.int32(0), shape)
    sizes = allocate(memory, 0, queries)
    dues = allocate(memory, 0, queries)
    cursors = allocate(memory, 0, queries)
    cuts, guesses = allocate(memory, score, queries), allocate(memory, score, queries)
    work = allocate(memory, score, shape[1])
    return Shortlists(lows, highs, numbers, sizes, dues, cuts, guesses, cursors, work, capacity)


@inline
def add(
    lists: Shortlists, i: int, size: int, lows: Vector, highs: Vector, numbers: Vector, chosen: int
) -> int:
    append(row_of(lists.lows, i), size, lows, chosen)
    append(row_of(lists.highs, i), size, highs, chosen)
    return append(row_of(lists.numbers, i), size, numbers, chosen)


@inline
def _keep(lists: Shortlists, i: int, lowest_high: Scalar) -> int:
    """Keep the candidates that reach down to the cut and up past `lowest_high`. Gives how many."""
    size, kept = lists.sizes[i], 0
    for at in range(0, size, STEP):
        lows, highs = load(lists.lows, (i, at), STEP), load(lists.highs, (i, at), STEP)
        chosen = bits((lows <= lists.cuts[i]) & (highs > lowest_high)) & first_lanes(size - at)
        kept = add(lists, i, kept, lows, highs, load(lists.numbers, (i, at), STEP), chosen)
    lists.sizes[i] = kept
    return kept


@outline
def tighten(lists: Shortlists, i: int, k: int) -> None:
    """Lower the cut to the k-th upper end, if there is one, and drop the candidates above the cut."""
    size = lists.sizes[i]
    if 0 < k <= size:
        kth = nth_smallest(row_of(lists.highs, i), size, k - 1, lists.work, size)[0]
        lists.cuts[i] = min(lists.cuts[i], kth)
    lists.dues[i] = min(2 * max(_keep(lists, i, -math.inf), k, 16), lists.capacity)


@inline
def likely_cut(lists: Shortlists, i: int, k: int) -> Scalar:
    """Where refining will probably bring the cut, since a score is nearly always mid-way in its interval."""
    size = lists.sizes[i]
    return (nth_smallest(row_of(lists.lows, i), size, k - 1, lists.work, size)[0] + lists.cuts[i]) / 2


@inline
def drop_certain(lists: Shortlists, i: int) -> int:
    """Where the cut is the radius: drop the candidates that are surely within it, and give their number."""
    certain, cut = 0, min(lists.cuts[i], np.float32(1e38))  # an endless interval is sure of nothing
    for at in range(0, lists.sizes[i], STEP):
        inside = bits(load(lists.highs, (i, at), STEP) <= cut)
        certain += count_bits(inside & first_lanes(lists.sizes[i] - at))
    _keep(lists, i, cut)
    return certain
