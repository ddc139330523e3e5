"""The candidates for one answer, and how to thin them and sort them by key and then point number.

Comparison sorts spend their time on mispredicted branches. Here a few are placed by counting. For more, a
pass into buckets does nearly all the work, and an insertion sort makes the order exact.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import as_int, inline, outline
from .._runtime.lanes import (
    Vector,
    append,
    bits,
    convert,
    lane,
    largest,
    last,
    load,
    lowest_bit,
    reinterpret,
    running_sum,
    select,
    smallest,
    splat,
    store,
)
from .._runtime.views import Memory, allocate, part, row_of
from .protocol import LEAF, NO_POINT, Key
from .select import STEP, first_lanes

_SMALL_BUCKET = 12
_COUNTED = 16  # candidates placed at once by counting
_SIGN = -(2**63)
_MOST_BUCKETS = 1 << 30  # their positions pass through int32


class Candidates(NamedTuple):
    keys: np.ndarray
    numbers: np.ndarray
    spare_keys: np.ndarray
    spare_numbers: np.ndarray
    buckets: np.ndarray  #: room for the sort's bookkeeping


@inline
def new_candidates(memory: Memory, capacity: int, key: Key) -> Candidates:
    room = capacity + LEAF
    keys, numbers = allocate(memory, key, (2, room)), allocate(memory, NO_POINT, (2, room))
    buckets = allocate(memory, np.uint32(0), 4 * room)
    return Candidates(row_of(keys, 0), row_of(numbers, 0), row_of(keys, 1), row_of(numbers, 1), buckets)


@inline
def before(key: Key, number: int, other_key: Key, other_number: int) -> bool:
    return (key < other_key) | ((key == other_key) & (number < other_number))


@inline
def add_candidates(candidates: Candidates, size: int, keys: Vector, numbers: Vector, chosen: int) -> int:
    append(candidates.keys, size, keys, chosen)
    return append(candidates.numbers, size, numbers, chosen)


@inline
def drop_above(candidates: Candidates, size: int, worst: Key) -> int:
    """Keep only the candidates with a key up to `worst`. Gives the new size."""
    kept = 0
    for at in range(0, size, STEP):
        keys, numbers = load(candidates.keys, at, STEP), load(candidates.numbers, at, STEP)
        kept = add_candidates(candidates, kept, keys, numbers, bits(keys <= worst) & first_lanes(size - at))
    return kept


@inline
def _sort_by_counting(candidates: Candidates, size: int) -> None:
    """Exactly, with no branch on the data: a candidate's place is the number that come before it."""
    keys, numbers, places = candidates.spare_keys, candidates.spare_numbers, candidates.buckets
    for at in range(0, size, _COUNTED):
        these, their_numbers = load(candidates.keys, at, _COUNTED), load(candidates.numbers, at, _COUNTED)
        store(keys, at, these)
        store(numbers, at, their_numbers)
        # As signed integers, so that one comparison takes both the key and the number.
        ordinals, wide_numbers = reinterpret(these, np.int64) + _SIGN, convert(their_numbers, np.int64)
        ahead = splat(0, _COUNTED)
        for i in range(size):
            limits = select(candidates.numbers[i] < wide_numbers, ordinals + 1, ordinals)
            ahead = select(reinterpret(candidates.keys[i], np.int64) ^ _SIGN < limits, ahead + 1, ahead)
        store(places, at, convert(ahead, np.uint32))
    for i in range(size):
        candidates.keys[places[i]], candidates.numbers[places[i]] = keys[i], numbers[i]


@inline
def _choose_buckets(values: np.ndarray, start: int, count: int, bucket_of: np.ndarray, buckets: int) -> bool:
    """Spread at least STEP values evenly from least to greatest. False if they are all equal."""
    lows = highs = load(values, start + count - STEP, STEP)
    for at in range(start, start + count - STEP, STEP):
        lows, highs = min(lows, load(values, at, STEP)), max(highs, load(values, at, STEP))
    low = smallest(lows)
    span = np.float64(largest(highs) - low)
    if span == 0:
        return False
    magnify = 2.0**200 if span < 1e-200 else 2.0**-200 if span > 1e200 else 1.0  # keeps the scale in range
    scale = (buckets - 0.5) / (span * magnify)
    for step in range(0, count, STEP):
        at = min(step, count - STEP)
        spread = convert(load(values, start + at, STEP) - low, np.float64) * magnify * scale
        store(bucket_of, at, convert(convert(spread, np.int32), np.uint32))
    return True


@inline
def _sort_roughly_by_buckets(candidates: Candidates, size: int, keep: int) -> None:
    room, old_keys, old_numbers = len(candidates.keys), candidates.spare_keys, candidates.spare_numbers
    bucket_of, ends = part(candidates.buckets, 0, room), part(candidates.buckets, room, 2 * room)
    crowded = part(candidates.buckets, 3 * room, room)  # a stack of ranges still to be spread
    crowded[0], crowded[1], top = 0, size, 2
    while top:
        top -= 2
        start, count = as_int(crowded[top]), as_int(crowded[top + 1])
        buckets = min(2 * count + STEP - 1, _MOST_BUCKETS) // STEP * STEP
        differ = _choose_buckets(candidates.keys, start, count, bucket_of, buckets)
        if not differ and not _choose_buckets(candidates.numbers, start, count, bucket_of, buckets):
            continue  # only a damaged file has a number twice
        for at in range(0, buckets, STEP):
            store(ends, at, splat(np.uint32(0), STEP))
        for i in range(count):
            ends[bucket_of[i]] += 1
            old_keys[i], old_numbers[i] = candidates.keys[start + i], candidates.numbers[start + i]
        filled = splat(np.uint32(start), STEP)
        for at in range(0, buckets, STEP):
            members = load(ends, at, STEP)
            filled = running_sum(members) + last(filled)
            store(ends, at, filled - members)
            full = bits((members > _SMALL_BUCKET) & (filled - members < keep))
            while full:
                crowded[top], crowded[top + 1] = ends[at + lowest_bit(full)], lane(members, lowest_bit(full))
                top, full = top + 2, full & (full - 1)
        for i in range(count):
            place = ends[bucket_of[i]]
            candidates.keys[place] = old_keys[i]
            candidates.numbers[place] = old_numbers[i]
            ends[bucket_of[i]] = place + 1


@outline
def sort_candidates(candidates: Candidates, size: int, keep: int, tied: bool) -> None:
    """Put the best `keep` of the first `size` candidates first, in order. `tied` is a hint of equal keys."""
    if size <= 1:
        return
    if size <= (3 if tied else 2) * _COUNTED:
        _sort_by_counting(candidates, size)
        return
    _sort_roughly_by_buckets(candidates, size, keep)
    size = min(size, keep + _SMALL_BUCKET)
    keys, numbers = candidates.keys, candidates.numbers
    for i in range(1, size):
        key, number, at = keys[i], numbers[i], i
        if key <= keys[i - 1]:
            while at and before(key, number, keys[at - 1], numbers[at - 1]):
                keys[at], numbers[at] = keys[at - 1], numbers[at - 1]
                at -= 1
            keys[at], numbers[at] = key, number


@inline
def sort_by_number(candidates: Candidates, size: int) -> None:
    """The keys are lost."""
    in_order = True
    for i in range(1, size):
        in_order &= candidates.numbers[i - 1] < candidates.numbers[i]
    if not in_order:
        lowest = candidates.numbers[0]
        for i in range(size):
            lowest = min(lowest, candidates.numbers[i])
        for i in range(size):
            candidates.keys[i] = candidates.numbers[i] - lowest  # small keys get distinct codes
        sort_candidates(candidates, size, size, False)
