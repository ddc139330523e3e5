"""Collectors: what a thread keeps of the points that it is offered for one query.

A point's *number* is its id as an int32. Progress is a value, the `State`. The best
points are a heap with the worst on top. A small heap lies in shared memory, with the slots of a
warp's threads interleaved so that they never contend for a bank. A large one lies in the query's own
stretch of the results.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .._search.protocol import MISSING, NO_POINT
from ._device import WARP, Array, DeviceFunction, Key, on_device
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


class State(NamedTuple):
    """One query's progress: the worst key and point number that are still of interest, and its hits."""

    key: Key
    number: np.int32
    hits: np.int64


class Heap(NamedTuple):
    keys: Array
    numbers: Array
    size: np.uint32


class Collector(NamedTuple):
    """Device functions. A `store` is one query's storage."""

    store_for: DeviceFunction  #: (output, row, shared memory as keys and as point numbers, lane) -> store
    begin: DeviceFunction  #: (store, worst) -> state
    resume: DeviceFunction  #: (store, worst) -> the state in which an earlier kernel left it
    offer: DeviceFunction  #: (store, state, key, number) -> state, for a point that precedes the state
    finish: DeviceFunction  #: (store, state, output, row)


@on_device
def precedes(key: Key, number: np.int32, other_key: Key, other_number: np.int32) -> bool:
    return (key < other_key) | ((key == other_key) & (number < other_number))


@on_device
def _no_store(output: tuple, row: int, keys: Array, numbers: Array, lane: int) -> int:
    return 0


@on_device
def _begin_count(store: int, worst: Key) -> State:
    return State(worst, np.int32(NO_POINT), np.int64(0))


@on_device
def _count(store: int, state: State, key: Key, number: np.int32) -> State:
    return State(state.key, state.number, state.hits + 1)


@on_device
def _finish_count(store: int, state: State, output: tuple, row: int) -> None:
    Counts(*output).counts[row] = state.hits


COUNT = Collector(_no_store, _begin_count, _begin_count, _count, _finish_count)


@cache
def best(metric: Metric, shared: bool) -> Collector:
    distance_of, missing_distance = measures(metric).distance_of, measures(metric).missing_distance
    stride = WARP if shared else 1

    @on_device
    def in_shared_memory(output: tuple, row: int, keys: Array, numbers: Array, lane: int) -> Heap:
        offsets, _, _, _, most = output
        size = np.uint32(min(offsets[row + 1] - offsets[row], most))
        return Heap(keys[lane:], numbers[2 * WARP * most + lane :], size)

    @on_device
    def in_results(output: tuple, row: int, _keys: Array, _numbers: Array, lane: int) -> Heap:
        offsets, _, ids, keys, most = output
        size = np.uint32(min(offsets[row + 1] - offsets[row], most))
        return Heap(keys[offsets[row] :], ids[offsets[row] :], size)

    @on_device
    def read(heap: Heap, slot: int) -> tuple:
        at = np.uint32(slot * stride)
        return heap.keys[at], np.int32(heap.numbers[at])

    @on_device
    def write(heap: Heap, slot: int, key: Key, number: np.int32) -> None:
        at = np.uint32(slot * stride)
        heap.keys[at], heap.numbers[at] = key, number

    @on_device
    def replace_top(heap: Heap, size: int, key: Key, number: np.int32) -> None:
        slot, child = np.uint32(0), np.uint32(1)
        while child < size:
            other = min(np.uint32(child + 1), np.uint32(size - 1))
            child_key, child_number = read(heap, child)
            other_key, other_number = read(heap, other)
            if precedes(child_key, child_number, other_key, other_number):
                child, child_key, child_number = other, other_key, other_number
            if not precedes(key, number, child_key, child_number):
                break
            write(heap, slot, child_key, child_number)
            slot, child = child, np.uint32(2 * child + 1)
        write(heap, slot, key, number)

    @on_device
    def resume(heap: Heap, worst: Key) -> State:
        key, number = read(heap, 0)
        return State(key, number, np.int64(0))

    @on_device
    def begin(heap: Heap, worst: Key) -> State:
        for slot in range(heap.size):
            write(heap, slot, worst, NO_POINT)
        return State(worst, np.int32(NO_POINT), np.int64(0))

    @on_device
    def offer(heap: Heap, state: State, key: Key, number: np.int32) -> State:
        replace_top(heap, heap.size, key, number)
        return resume(heap, key)

    @on_device
    def finish(heap: Heap, state: State, output: tuple, row: int) -> None:
        offsets, distances, ids, _, _ = output
        start, size = offsets[row], np.int64(heap.size)
        for place in range(start + size, offsets[row + 1]):
            distances[place], ids[place] = missing_distance, MISSING
        for slot in range(size - 1, -1, -1):
            key, number = read(heap, 0)
            last_key, last_number = read(heap, slot)
            replace_top(heap, np.uint32(slot), last_key, last_number)
            at = np.uint64(start + slot)
            distances[at] = missing_distance if number == NO_POINT else distance_of(key)
            ids[at] = MISSING if number == NO_POINT else np.int64(number)

    return Collector(in_shared_memory if shared else in_results, begin, resume, offer, finish)
