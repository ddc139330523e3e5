"""Points as one byte an axis: the layout of these codes, and the rounding that makes them.

A point is centred, scaled and rounded. Its *slack* is its distance from the rounded point. By the
triangle inequality, the distance between two rounded points is off by at most the sum of their
slacks. This is the filter of the VA-file (Weber, Schek and Blott, 1998), with a bound for each point.
docs/proofs.md has the proof, with the rounding of the test itself. Lengths here are in the scaled units.

Rows of bytes can be their own codes, which halves the memory. Their centre is then a row of bytes too.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.byte_sums import ADDS_PAIRS, REGISTER_BITS, packed_bytes
from .._runtime.kernel import as_int, inline, outline
from .._runtime.lanes import (
    Vector,
    gather,
    lane,
    lane_sum,
    largest,
    load,
    load_up_to,
    reinterpret,
    splat,
    store,
    swap_pairs,
)
from .rows import AXES_AT_ONCE

BLOCK = 64 if REGISTER_BITS == 512 else 16  #: points compared at once

# The terms kept for each point. A removed point's slack is NaN, which fails every test. SIZE is the rounded
# point's squared length, or for inner products its length. COPY_OF is explained in copies.py.
STEP_SIZE, SIZE, SLACK, COPY_OF = range(4)
# A query has what multiplies or adds to the first three of those, and three more.
FACTOR, OTHER_FACTOR, OTHER_SIZE = range(3, 6)
POINT_TERMS, QUERY_TERMS = 4, 6

#: A *word* is the bytes of four axes. Where ADDS_PAIRS, the products of a *run* of so many words are summed
#: in the 16-bit halves of a lane, which is 1.5 times as fast. Each half takes two axes of every word.
RUN = 16
#: The greatest lengths, in steps, of a point and of a query along the axes of one half. Their product is
#: below 2**15, so by the Cauchy-Schwarz inequality the half's sum is too.
POINT_HALF, QUERY_HALF = 195.0, 168.0
_HALF_ROUNDING = 0.51 * math.sqrt(2 * RUN)  # the most that rounding adds to such a length

LEVELS, BYTE_LEVELS = 127, 255  #: the most steps from the centre, for a rounded byte and for a stored one
LEAST_SLACK = 2.0**-40
_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which is then in the low bits
_LEAST_STEP, _WILD = 2.0**-60, 2.0**28
_ROOM = 1 + 1e-5  # for the rounding of a slack


class PointCodes(NamedTuple):
    words: np.ndarray  #: [block, word, lane], with no blocks where the rows are the codes
    terms: np.ndarray  #: [block, term, lane]
    centre: np.ndarray  #: with zeros up to a multiple of AXES_AT_ONCE
    unit: float  #: scaled units in one of the metric's
    typical_length: float  #: of a scaled point
    recent: np.ndarray  #: the table that finds copies
    centre_words: np.ndarray | None = None  #: where the rows are the codes, the centre's
    sign_bits: int = 0  #: what makes a word of such a row unsigned, by exclusive or
    longest_half: float = POINT_HALF  #: in steps. Such rows may need more.
    #: For one group's codes, a column with the point number at each place. Else places are numbers.
    members: np.ndarray | None = None


@inline
def number_at(codes: PointCodes, place: int) -> int:
    return as_int(place) if codes.members is None else as_int(codes.members[place, 0])


@inline
def numbers_at(codes: PointCodes, places: Vector) -> Vector:
    return places if codes.members is None else gather(codes.members, places, 0)


class QueryCodes(NamedTuple):
    """Row i of each array belongs to the i-th query of a group."""

    words: np.ndarray
    starts: np.ndarray  #: of the sums of each run
    terms: np.ndarray
    frames: np.ndarray  #: for inner products: the product with the centre, and what scales a product


class Rounded(NamedTuple):
    step: float
    slack: float  #: Euclidean
    manhattan_slack: float
    square: float  #: the rounded point's squared length
    true_square: float


@inline
def centre_and_scale(codes: PointCodes, point: np.ndarray, scaled: np.ndarray) -> None:
    for at in range(0, len(scaled), AXES_AT_ONCE):
        x = load_up_to(point, at, AXES_AT_ONCE) - load(codes.centre, at, AXES_AT_ONCE)
        store(scaled, at, min(max(x * codes.unit, -_WILD), _WILD))


@outline
def extents_of(scaled: np.ndarray, is_query: bool) -> tuple[float, float]:
    """The greatest coordinate, or sum of two that the CPU adds, and the length of the longest half."""
    greatest, longest_half = splat(0.0, AXES_AT_ONCE), 0.0
    for start in range(0, len(scaled), 4 * RUN):
        squares = splat(0.0, AXES_AT_ONCE)
        for at in range(start, min(start + 4 * RUN, len(scaled)), AXES_AT_ONCE):
            x = load(scaled, at, AXES_AT_ONCE)
            greatest, squares = max(greatest, abs(x)), squares + x * x
            if ADDS_PAIRS and is_query:
                greatest = max(greatest, abs(x + swap_pairs(x)))
        pairs = squares + swap_pairs(squares)
        longest_half = max(longest_half, lane(pairs, 0) + lane(pairs, 4), lane(pairs, 2) + lane(pairs, 6))
    return largest(greatest), math.sqrt(longest_half)


@inline
def _least_step(scaled: np.ndarray, is_query: bool, levels: int, half_limit: float) -> float:
    greatest, longest_half = extents_of(scaled, is_query)
    step = max(greatest / levels, longest_half / (half_limit - _HALF_ROUNDING) if ADDS_PAIRS else 0.0)
    return np.float64(np.float32(max(step, _LEAST_STEP)))


@inline
def step_for_point(scaled: np.ndarray) -> float:
    return _least_step(scaled, False, LEVELS, POINT_HALF)


@inline
def step_for_query(codes: PointCodes, scaled: np.ndarray) -> float:
    """The least that keeps every sum of a point's bytes times the query's in range."""
    levels = min(LEVELS, (2**31 - 1) // (BYTE_LEVELS * len(scaled)))
    return _least_step(scaled, True, levels, QUERY_HALF * POINT_HALF / codes.longest_half)


@outline
def round_to_bytes(scaled: np.ndarray, step: float, levels: int, bias: int, words: np.ndarray) -> Rounded:
    """Round to whole steps, and write their numbers plus `bias` as bytes."""
    greatest = errors = squared_errors = squares = true_squares = splat(0.0, AXES_AT_ONCE)
    for at in range(0, len(scaled), AXES_AT_ONCE):
        x = load(scaled, at, AXES_AT_ONCE)
        rounded = min(max(x * (1 / step), -levels), levels) + _ROUNDER
        store(words, at // 4, packed_bytes(reinterpret(rounded, np.int64) + bias))
        whole = rounded - _ROUNDER
        error = x - whole * step
        greatest, errors = max(greatest, abs(x)), errors + abs(error)
        squared_errors = squared_errors + error * error
        squares, true_squares = squares + whole * whole, true_squares + x * x
    least = LEAST_SLACK if largest(greatest) < _WILD else math.inf  # too far out for float32: never ruled out
    slack = math.sqrt(lane_sum(squared_errors)) * _ROOM + least
    manhattan_slack = lane_sum(errors) * _ROOM + least
    return Rounded(step, slack, manhattan_slack, lane_sum(squares) * step * step, lane_sum(true_squares))
