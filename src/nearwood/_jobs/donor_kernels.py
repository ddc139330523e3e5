"""The kernels that find the nearest donors for the gaps in a table. `donors.py` says what those are.

A donor's key is the mean squared difference over the columns that it shares with the receiver. Only `_offer`
computes it. The sweep works in float32, and merely rules out donors that are surely too far.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, inline, outline
from .._runtime.lanes import Vector, bits, either, load, lowest_bit, multiply_add, select, splat
from .._runtime.views import row_of
from .._search.candidates import before

BLOCK = 64
#: A column's slack is this share of the receiver's squared value. The other term covers underflow.
SLACK_PER_SQUARE, LEAST_SLACK = np.float32(2e-11), np.float32(1e-30)


class Blocks(NamedTuple):
    """Donors for the sweep, with NaN for a gap. The last block is filled up with rows that have nothing."""

    values: np.ndarray  # (blocks, columns, BLOCK) float32, centred and scaled
    known: np.ndarray  # (blocks, BLOCK) float32: how many values each has
    rows: np.ndarray  # (blocks, BLOCK)


class Receivers(NamedTuple):
    points: np.ndarray  # (m, columns)
    columns: np.ndarray  # (m, columns): those of each one's gaps, and then the others, both ascending
    first_gaps: np.ndarray  # (m + 1,) gaps are numbered along the rows
    values: np.ndarray  # (m, columns) float32, in the order of `columns`, and centred and scaled as in Blocks
    #: Under the sweep's rounding, a squared gap of x grows to at most `stretch * x` plus its column's slack.
    stretch: float
    slacks: np.ndarray  # (m,) float32: the sum of all a receiver's slacks


class Best(NamedTuple):
    """For each gap, a heap of its k best donors with the worst on top. Ties go to the lower row."""

    keys: np.ndarray
    rows: np.ndarray


@inline
def _replace_worst(keys: np.ndarray, rows: np.ndarray, key: float, row: int) -> None:
    place, child = 0, 1
    while child < len(keys):
        if child + 1 < len(keys) and before(keys[child], rows[child], keys[child + 1], rows[child + 1]):
            child += 1
        if not before(key, row, keys[child], rows[child]):
            break
        keys[place], rows[place] = keys[child], rows[child]
        place, child = child, 2 * child + 1
    keys[place], rows[place] = key, row


@outline
def _offer(donors: np.ndarray, row: int, receivers: Receivers, receiver: int, best: Best) -> None:
    """Measure one donor, and keep it for each gap that it can fill and is near enough for."""
    total, shared = 0.0, 0
    for column in range(donors.shape[1]):
        difference = donors[row, column] - receivers.points[receiver, column]
        total += either(difference == difference, difference * difference, 0.0)
        shared += difference == difference
    if shared:
        key, first = total / shared, receivers.first_gaps[receiver]
        for gap in range(first, receivers.first_gaps[receiver + 1]):
            value = donors[row, receivers.columns[receiver, gap - first]]
            if value == value and before(key, row, best.keys[gap, 0], best.rows[gap, 0]):
                _replace_worst(row_of(best.keys, gap), row_of(best.rows, gap), key, row)


@Kernel
def offer_listed(
    donors: np.ndarray, listed: np.ndarray, receivers: Receivers, chosen: np.ndarray, best: Best
) -> None:
    """Offer each chosen receiver its row of `listed`, in which a negative number stands for no donor."""
    for place in range(len(chosen)):
        for rank in range(listed.shape[1]):
            if listed[place, rank] >= 0:
                _offer(donors, listed[place, rank], receivers, chosen[place], best)


@inline
def _has_value(blocks: Blocks, block: int, column: int) -> Vector:
    values = load(blocks.values, (block, column, 0), BLOCK)
    return values == values


@inline
def _within(totals: Vector, shared: Vector, slacks: Vector, receivers: Receivers, key: float) -> int:
    """A bit for each lane whose true key may be this or less. A lane that shares no column has none."""
    return bits((totals <= shared * np.float32(receivers.stretch * key) + slacks) & (shared > 0))


@inline
def _shared_slacks(blocks: Blocks, block: int, receivers: Receivers, receiver: int, gaps: int) -> Vector:
    """Only over the columns that each donor has, since that of timestamps can dwarf all the others."""
    slacks = splat(LEAST_SLACK, BLOCK)
    for place in range(gaps, receivers.values.shape[1]):
        value = receivers.values[receiver, place]
        has = _has_value(blocks, block, receivers.columns[receiver, place])
        slacks = select(has, slacks + (SLACK_PER_SQUARE * value * value + LEAST_SLACK), slacks)
    return slacks


@inline
def _candidates(blocks: Blocks, block: int, receivers: Receivers, receiver: int, best: Best) -> int:
    """A bit for each donor of the block that may be among the best for some gap."""
    first, columns = receivers.first_gaps[receiver], row_of(receivers.columns, receiver)
    gaps, totals = receivers.first_gaps[receiver + 1] - first, splat(np.float32(0), BLOCK)
    shared, worst = load(blocks.known, (block, 0), BLOCK), 0.0
    for gap in range(gaps):
        shared = select(_has_value(blocks, block, columns[gap]), shared - np.float32(1), shared)
        worst = max(worst, best.keys[first + gap, 0])
    for place in range(gaps, len(columns)):
        steps = load(blocks.values, (block, columns[place], 0), BLOCK) - receivers.values[receiver, place]
        totals = select(steps == steps, multiply_add(steps, steps, totals), totals)
    candidates = 0
    if _within(totals, shared, splat(receivers.slacks[receiver], BLOCK), receivers, worst):
        slacks = _shared_slacks(blocks, block, receivers, receiver, gaps)
        for gap in range(gaps):
            near = _within(totals, shared, slacks, receivers, best.keys[first + gap, 0])
            if best.keys[first + gap, 0] == 0:  # none is nearer, so only an earlier row can win
                near &= bits(load(blocks.rows, (block, 0), BLOCK) < best.rows[first + gap, 0])
            candidates |= near & bits(_has_value(blocks, block, columns[gap]))
    return candidates


@Kernel
def offer_blocks(
    donors: np.ndarray, blocks: Blocks, receivers: Receivers, chosen: np.ndarray, best: Best
) -> None:
    """Offer the chosen receivers all these donors. They all meet each block while it is in the cache."""
    for block in range(len(blocks.rows)):
        for place in range(len(chosen)):
            candidates = _candidates(blocks, block, receivers, chosen[place], best)
            while candidates:
                _offer(donors, blocks.rows[block, lowest_bit(candidates)], receivers, chosen[place], best)
                candidates &= candidates - 1
