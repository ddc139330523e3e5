"""A pile of candidates in memory, and a bucket sort by key and then label.

Comparison sorts spend their time on mispredicted branches. Keys near one query are spread smoothly,
so one pass into buckets leaves little for an insertion sort to do.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import inline, outline
from .._runtime.instructions import append
from .._runtime.lanes import Vector
from .._runtime.views import part
from .protocol import LEAF

_SMALL_BUCKET = 12


class Pile(NamedTuple):
    keys: np.ndarray  #: the candidates, then as much spare room
    labels: np.ndarray  #: likewise
    buckets: np.ndarray  #: room for the sort's bookkeeping


def new_pile(capacity: int, key_type: Any) -> Pile:
    room = capacity + LEAF
    return Pile(np.empty(2 * room, key_type), np.empty(2 * room, np.int32), np.empty(4 * room, np.uint32))


@inline
def before(key: Any, label: int, other_key: Any, other_label: int) -> bool:
    return (key < other_key) | ((key == other_key) & (label < other_label))


@inline
def add_to_pile(pile: Pile, size: int, keys: Vector, labels: Vector, chosen: int) -> int:
    append(pile.keys, size, keys, chosen)
    return append(pile.labels, size, labels, chosen)


@inline
def _choose_buckets(values: np.ndarray, bucket_of: np.ndarray, buckets: int) -> bool:
    """Spread values evenly from least to greatest. False if they are all equal."""
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    if low == high:
        return False
    magnify = 2.0**200 if np.float64(high - low) < 1e-200 else 1.0  # or the scale would overflow
    scale = (buckets - 0.5) / (np.float64(high - low) * magnify)
    for i in range(len(values)):
        bucket_of[i] = np.int32(np.float64(values[i] - low) * magnify * scale)
    return True


@outline
def sort_pile(pile: Pile, size: int, keep: int) -> None:
    """Put the best `keep` of the first `size` candidates first, in order."""
    room = len(pile.keys) // 2
    spare_keys, spare_labels = part(pile.keys, room, room), part(pile.labels, room, room)
    bucket_of, ends = part(pile.buckets, 0, room), part(pile.buckets, room, 2 * room)
    crowded = part(pile.buckets, 3 * room, room)  # a stack of ranges still to be spread
    crowded[0], crowded[1] = 0, size
    top = 2 if size > _SMALL_BUCKET else 0
    while top:
        top -= 2
        start, count = np.int64(crowded[top]), np.int64(crowded[top + 1])
        keys, labels, buckets = part(pile.keys, start, count), part(pile.labels, start, count), 2 * count
        if not _choose_buckets(keys, bucket_of, buckets):
            _choose_buckets(labels, bucket_of, buckets)
        for bucket in range(buckets):
            ends[bucket] = 0
        for i in range(count):
            ends[bucket_of[i]] += 1
            spare_keys[i], spare_labels[i] = keys[i], labels[i]
        filled = 0
        for bucket in range(buckets):
            members = np.int64(ends[bucket])
            if members > _SMALL_BUCKET and start + filled < keep:
                crowded[top], crowded[top + 1] = start + filled, members
                top += 2
            ends[bucket] = filled
            filled += members
        for i in range(count):
            at = ends[bucket_of[i]]
            keys[at], labels[at], ends[bucket_of[i]] = spare_keys[i], spare_labels[i], at + 1

    keys, labels = pile.keys, pile.labels
    for i in range(1, min(size, keep + _SMALL_BUCKET)):
        key, label, at = keys[i], labels[i], i
        if key <= keys[i - 1]:
            while at and before(key, label, keys[at - 1], labels[at - 1]):
                keys[at], labels[at] = keys[at - 1], labels[at - 1]
                at -= 1
            keys[at], labels[at] = key, label
