"""A pile of candidates in memory, and how to thin it and sort it by key and then label.

Comparison sorts spend their time on mispredicted branches. Here a sorting network or a pass into
buckets does nearly all the work, and an insertion sort makes the order exact.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import allocating, inline, outline
from .._runtime.instructions import append, sorted_lanes
from .._runtime.intrinsics import as_int
from .._runtime.lanes import (
    Vector,
    bits,
    convert,
    infinity,
    lane,
    largest,
    last,
    load,
    lowest_bit,
    positions,
    reinterpret,
    running_sum,
    select,
    smallest,
    splat,
    store,
)
from .._runtime.views import part
from .protocol import LEAF
from .select import STEP, first_lanes

PLACES = 128  #: that a code can name
_SMALL_BUCKET = 12
_COUNTED = 16  # candidates placed at once by counting
_SIGN = -(2**63)
_MOST_BUCKETS = 1 << 30  # their numbers pass through int32


class Pile(NamedTuple):
    keys: np.ndarray
    labels: np.ndarray
    spare_keys: np.ndarray
    spare_labels: np.ndarray
    buckets: np.ndarray  #: room for the sort's bookkeeping


@allocating
def new_pile(capacity: int, key_type: Any) -> Pile:
    room = capacity + LEAF
    keys, labels = np.empty((2, room), key_type), np.empty((2, room), np.int32)
    return Pile(keys[0], labels[0], keys[1], labels[1], np.empty(4 * room, np.uint32))


@inline
def before(key: Any, label: int, other_key: Any, other_label: int) -> bool:
    return (key < other_key) | ((key == other_key) & (label < other_label))


@inline
def add_to_pile(pile: Pile, size: int, keys: Vector, labels: Vector, chosen: int) -> int:
    append(pile.keys, size, keys, chosen)
    return append(pile.labels, size, labels, chosen)


@inline
def drop_above(pile: Pile, size: int, worst: Any) -> int:
    """Keep only the candidates with a key up to `worst`. Gives the new size."""
    kept = 0
    for at in range(0, size, STEP):
        keys, labels = load(pile.keys, at, STEP), load(pile.labels, at, STEP)
        kept = add_to_pile(pile, kept, keys, labels, bits(keys <= worst) & first_lanes(size - at))
    return kept


@inline
def sorted_codes(keys: Vector) -> Vector:
    """A *code* is the top 25 bits of a key, then its place in the pile. Codes order nearly as keys do."""
    tops = convert(reinterpret(keys, np.int64) >> 32, np.uint32)
    return sorted_lanes(tops & ~(PLACES - 1) | convert(positions(keys), np.uint32))


@inline
def _sort_roughly_by_codes(pile: Pile, size: int) -> None:
    keys = load(pile.keys, 0, LEAF)
    old_keys, old_labels, places = pile.spare_keys, pile.spare_labels, pile.buckets
    store(old_keys, 0, keys)
    store(old_labels, 0, load(pile.labels, 0, LEAF))
    store(places, 0, sorted_codes(select(positions(keys) < size, keys, infinity(keys))) & (PLACES - 1))
    for i in range(size):
        pile.keys[i], pile.labels[i] = old_keys[places[i]], old_labels[places[i]]


@inline
def _sort_by_counting(pile: Pile, size: int) -> None:
    """Exactly, with no branch on the data: a candidate's place is the number that come before it."""
    keys, labels, places = pile.spare_keys, pile.spare_labels, pile.buckets
    for at in range(0, size, _COUNTED):
        these, their_labels = load(pile.keys, at, _COUNTED), load(pile.labels, at, _COUNTED)
        store(keys, at, these)
        store(labels, at, their_labels)
        # As signed integers, so that one comparison takes both the key and the label.
        numbers, wide_labels = reinterpret(these, np.int64) + _SIGN, convert(their_labels, np.int64)
        ahead = splat(0, _COUNTED)
        for i in range(size):
            limits = select(pile.labels[i] < wide_labels, numbers + 1, numbers)
            ahead = select(reinterpret(pile.keys[i], np.int64) ^ _SIGN < limits, ahead + 1, ahead)
        store(places, at, convert(ahead, np.uint32))
    for i in range(size):
        pile.keys[places[i]], pile.labels[places[i]] = keys[i], labels[i]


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
def _sort_roughly_by_buckets(pile: Pile, size: int, keep: int) -> None:
    room, old_keys, old_labels = len(pile.keys), pile.spare_keys, pile.spare_labels
    bucket_of, ends = part(pile.buckets, 0, room), part(pile.buckets, room, 2 * room)
    crowded = part(pile.buckets, 3 * room, room)  # a stack of ranges still to be spread
    crowded[0], crowded[1], top = 0, size, 2
    while top:
        top -= 2
        start, count = as_int(crowded[top]), as_int(crowded[top + 1])
        buckets = min(2 * count + STEP - 1, _MOST_BUCKETS) // STEP * STEP
        if not _choose_buckets(pile.keys, start, count, bucket_of, buckets):
            _choose_buckets(pile.labels, start, count, bucket_of, buckets)
        for at in range(0, buckets, STEP):
            store(ends, at, splat(np.uint32(0), STEP))
        for i in range(count):
            ends[bucket_of[i]] += 1
            old_keys[i], old_labels[i] = pile.keys[start + i], pile.labels[start + i]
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
            pile.keys[place], pile.labels[place], ends[bucket_of[i]] = old_keys[i], old_labels[i], place + 1


@outline
def sort_pile(pile: Pile, size: int, keep: int, tied: bool) -> None:
    """Put the best `keep` of the first `size` candidates first, in order. `tied` is a hint of equal keys."""
    if size <= 1:
        return
    if size <= (3 if tied else 1) * _COUNTED:
        _sort_by_counting(pile, size)
        return
    if size > LEAF:
        _sort_roughly_by_buckets(pile, size, keep)
        size = min(size, keep + _SMALL_BUCKET)
    else:
        _sort_roughly_by_codes(pile, size)
    keys, labels = pile.keys, pile.labels
    for i in range(1, size):
        key, label, at = keys[i], labels[i], i
        if key <= keys[i - 1]:
            while at and before(key, label, keys[at - 1], labels[at - 1]):
                keys[at], labels[at] = keys[at - 1], labels[at - 1]
                at -= 1
            keys[at], labels[at] = key, label


@inline
def sort_by_label(pile: Pile, size: int) -> None:
    """The keys are lost."""
    in_order = True
    for i in range(1, size):
        in_order &= pile.labels[i - 1] < pile.labels[i]
    if not in_order:
        lowest = pile.labels[0]
        for i in range(size):
            lowest = min(lowest, pile.labels[i])
        for i in range(size):
            pile.keys[i] = pile.labels[i] - lowest  # small keys get distinct codes
        sort_pile(pile, size, size, False)
