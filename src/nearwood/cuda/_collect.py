"""Collectors: what a thread keeps of the points that it is offered for one query.

Progress is a value, the state: the worst key and label still of interest, and a count. The best
points are a heap with the worst on top. A small heap lies in shared memory, with the slots of a
warp's threads interleaved so that they never contend for a bank. A large one lies in the query's own
stretch of the results.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._search.protocol import MISSING, NO_LABEL
from ._device import WARP, Array, on_device
from ._measure import Metric, measures

#: A warp's heaps of this size fill the 48 KB of shared memory that every device gives a block.
MOST_SHARED = 128
SLOT_BYTES = 12
#: As `first_own`, this leaves nothing out.
NO_OWN = -(2**40)


class Queries(NamedTuple):
    points: Array  #: (m, d) float64
    reaches: Array  #: for each, the greatest key within its radius
    first_own: int  #: row r leaves out the id `first_own + r`


class Ranking(NamedTuple):
    """Where the best points go: those of row r from `offsets[r]` up to `offsets[r + 1]`."""

    offsets: Array
    distances: Array
    ids: Array
    keys: Array  #: `distances`, seen as keys
    most: int  #: no row finds more points than this


class Counts(NamedTuple):
    counts: Array


class Collector(NamedTuple):
    """Device functions. A `store` is one query's storage."""

    store_for: Any  #: (output, row, the block's shared memory as keys and as labels, lane) -> store
    begin: Any  #: (store, worst) -> state
    resume: Any  #: (store, worst) -> the state in which an earlier kernel left it
    offer: Any  #: (store, state, key, label) -> state, for a point that precedes the state
    finish: Any  #: (store, state, output, row)


@on_device
def precedes(key: Any, label: int, other_key: Any, other_label: int) -> bool:
    return (key < other_key) | ((key == other_key) & (label < other_label))


@on_device
def _no_store(output: tuple, row: int, keys: Array, labels: Array, lane: int) -> int:
    return 0


@on_device
def _begin_count(store: int, worst: Any) -> tuple:
    return worst, NO_LABEL, 0


@on_device
def _count(store: int, state: tuple, key: Any, label: int) -> tuple:
    return state[0], state[1], state[2] + 1


@on_device
def _finish_count(store: int, state: tuple, output: tuple, row: int) -> None:
    output[0][row] = state[2]


COUNT = Collector(_no_store, _begin_count, _begin_count, _count, _finish_count)


@cache
def best(metric: Metric, shared: bool) -> Collector:
    distance_of, missing_distance = measures(metric).distance_of, measures(metric).missing_distance
    stride = WARP if shared else 1

    @on_device
    def in_shared_memory(output: tuple, row: int, keys: Array, labels: Array, lane: int) -> tuple:
        offsets, most = output[0], output[4]
        size = np.uint32(min(offsets[row + 1] - offsets[row], most))
        return keys[lane:], labels[2 * WARP * most + lane :], size

    @on_device
    def in_results(output: tuple, row: int, _keys: Array, _labels: Array, lane: int) -> tuple:
        offsets, _, ids, keys, most = output
        return (
            keys[offsets[row] :],
            ids[offsets[row] :],
            np.uint32(min(offsets[row + 1] - offsets[row], most)),
        )

    @on_device
    def read(heap: tuple, slot: int) -> tuple:
        at = np.uint32(slot * stride)
        return heap[0][at], np.int32(heap[1][at])

    @on_device
    def write(heap: tuple, slot: int, key: Any, label: int) -> None:
        at = np.uint32(slot * stride)
        heap[0][at], heap[1][at] = key, label

    @on_device
    def replace_top(heap: tuple, size: int, key: Any, label: int) -> None:
        slot, child = np.uint32(0), np.uint32(1)
        while child < size:
            other = min(np.uint32(child + 1), np.uint32(size - 1))
            child_key, child_label = read(heap, child)
            other_key, other_label = read(heap, other)
            if precedes(child_key, child_label, other_key, other_label):
                child, child_key, child_label = other, other_key, other_label
            if not precedes(key, label, child_key, child_label):
                break
            write(heap, slot, child_key, child_label)
            slot, child = child, np.uint32(2 * child + 1)
        write(heap, slot, key, label)

    @on_device
    def resume(heap: tuple, worst: Any) -> tuple:
        key, label = read(heap, 0)
        return key, label, 0

    @on_device
    def begin(heap: tuple, worst: Any) -> tuple:
        for slot in range(heap[2]):
            write(heap, slot, worst, NO_LABEL)
        return worst, NO_LABEL, 0

    @on_device
    def offer(heap: tuple, state: tuple, key: Any, label: int) -> tuple:
        replace_top(heap, heap[2], key, label)
        return resume(heap, key)

    @on_device
    def finish(heap: tuple, state: tuple, output: tuple, row: int) -> None:
        offsets, distances, ids = output[0], output[1], output[2]
        start, size = offsets[row], np.int64(heap[2])
        for place in range(start + size, offsets[row + 1]):
            distances[place], ids[place] = missing_distance, MISSING
        for slot in range(size - 1, -1, -1):
            key, label = read(heap, 0)
            last_key, last_label = read(heap, slot)
            replace_top(heap, np.uint32(slot), last_key, last_label)
            at = np.uint64(start + slot)
            distances[at] = missing_distance if label == NO_LABEL else distance_of(key)
            ids[at] = MISSING if label == NO_LABEL else np.int64(label)

    return Collector(in_shared_memory if shared else in_results, begin, resume, offer, finish)
