"""Selection and partition with vectors, so that no branch depends on the data's order.

The selection is Hoare's quickselect, with each pivot taken from a sample as in Floyd and Rivest (1975).
"""

import numpy as np

from .._runtime.kernel import as_int, inline
from .._runtime.lanes import (
    Scalar,
    append,
    bits,
    count_bits,
    infinity,
    lane_sum,
    like,
    load,
    positions,
    select,
    smallest,
    splat,
    store,
)
from .._runtime.views import copy, on_stack, part

STEP = 8  #: elements handled at once
KEY_PADDING = 16  #: room that keys need after their end
_SAMPLE = 16


@inline
def scattered(index: int, seed: int, count: int) -> int:
    """A position below `count`. Consecutive indices spread evenly, in step with no grid."""
    return ((index + seed) * 0x9E3779B9 & 0xFFFFFFFF) * count >> 32


@inline
def first_lanes(count: int) -> int:
    return (1 << min(count, STEP)) - 1


@inline
def _of_rank(sample: np.ndarray, rank: int) -> Scalar:
    """The value that would be at `rank` if the sample were sorted."""
    values = load(sample, 0, _SAMPLE)
    not_above = like(values, 0)
    for i in range(_SAMPLE):
        not_above += select(sample[i] <= values, like(values, 1), 0)
    return smallest(select(not_above > rank, values, infinity(values)))


@inline
def nth_smallest(
    keys: np.ndarray, count: int, rank: int, work: np.ndarray, seed: int
) -> tuple[Scalar, int, int]:
    """The key of that rank, how many keys are below it, and how many are not above it."""
    sample = on_stack(keys[0], _SAMPLE)
    source, passed = keys, 0
    while True:
        # The pivot has the same relative rank in a sample. A few keys are their own sample.
        if count > _SAMPLE:
            seed = seed * 69069 + 1 & 0xFFFFFF
            for i in range(_SAMPLE):
                sample[i] = source[scattered(i, seed, count)]
            aim = as_int(np.float32(rank) * np.float32(_SAMPLE - 2) / np.float32(count)) + 1
        else:
            values = load(source, 0, _SAMPLE)
            store(sample, 0, select(positions(values) < count, values, infinity(values)))
            aim = rank
        pivot = _of_rank(sample, aim)

        store(source, count, splat(infinity(pivot), STEP))
        tallies = splat(0, STEP)
        for at in range(0, count, STEP):
            tallies = select(load(source, at, STEP) < pivot, tallies + 1, tallies)
        below, size = lane_sum(tallies), 0
        if rank < below:
            for at in range(0, count, STEP):
                values = load(source, at, STEP)
                size = append(work, size, values, bits(values < pivot))
        else:
            for at in range(0, count, STEP):
                values = load(source, at, STEP)
                size = append(work, size, values, bits(values > pivot))
            size = max(size - (-count & (STEP - 1)), 0)  # without the padding, which comes last
            if rank < count - size:
                return pivot, passed + below, passed + count - size
            rank, passed = rank - (count - size), passed + count - size
        source, count = work, size


@inline
def partition(
    rows: np.ndarray, keys: np.ndarray, count: int, pivot: Scalar, ties: int, others: np.ndarray
) -> None:
    """Put first the rows whose key is below the pivot, and the first `ties` whose key equals it.

    Both sides keep their order, so equal points end up in leaves by ascending point number.
    """
    left = right = 0
    whole = count - count % STEP
    for at in range(0, whole, STEP):
        values, these = load(keys, at, STEP), load(rows, at, STEP)
        chosen, tied = bits(values < pivot), bits(values == pivot)
        if ties >= STEP:
            chosen, ties = chosen | tied, ties - count_bits(tied)
        elif ties:
            while ties and tied:
                chosen, tied, ties = chosen | tied & -tied, tied & (tied - 1), ties - 1
        left, right = append(rows, left, these, chosen), append(others, right, these, ~chosen)
    for at in range(whole, count):  # a whole vector would overwrite another range's rows
        rows[left] = others[right] = rows[at]
        tie = (keys[at] == pivot) & (ties > 0)
        goes_left = (keys[at] < pivot) | tie
        left, right, ties = left + goes_left, right + 1 - goes_left, ties - tie
    copy(part(others, 0, right), part(rows, left, right))
