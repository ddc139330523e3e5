"""Points as one byte an axis, and the intervals that those bytes give for true distances.

A point is centred, scaled and rounded. Its *slack* is its distance from the rounded point, plus
room for all rounding that follows. By the triangle inequality, the distance between two rounded
points is off by at most the sum of their slacks. docs/exactness.md has the proof.

A *filter* says how to round and compare for a norm. Lengths here are in the scaled units.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.byte_sums import (
    ADDS_PAIRS,
    REGISTER_BITS,
    UNSIGNED_SHIFT,
    add_products,
    byte_gaps,
    packed_bytes,
)
from .._runtime.compiler import Kernel, by_type, inline
from .._runtime.instructions import multiply_add, square_root
from .._runtime.intrinsics import as_int
from .._runtime.lanes import (
    Vector,
    convert,
    lane_sum,
    largest,
    like,
    load,
    reinterpret,
    splat,
    store,
    swap_pairs,
)
from .._runtime.views import on_stack
from .rows import AXES_AT_ONCE, Rows, measured

BLOCK = 64 if REGISTER_BITS == 512 else 16  #: points compared at once

# The terms kept for each point. A removed point's slack is NaN, which fails every test.
STEP_SIZE, SQUARE, SLACK = range(3)

_POINT_LEVELS = 127
_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which is then in the low bits
_LEAST_STEP, _LEAST_SLACK, _WILD = 2.0**-60, 2.0**-40, 2.0**40
_ONES = 0x01010101


class Codes(NamedTuple):
    words: np.ndarray  #: [block, group of four axes, lane]
    terms: np.ndarray  #: [block, term, lane]
    centre: np.ndarray
    unit: float  #: scaled units in one of the metric's


class Unfiltered(NamedTuple):
    """For norms that bytes do not bound."""


class Products(NamedTuple):
    """Euclidean: each point has its own step, and distances come from a dot product."""

    def step_for(self, greatest: float, levels: int) -> float:
        return np.float64(np.float32(max(greatest / levels, _LEAST_STEP)))

    def slack_for(self, errors: Vector, square: float, axes: int) -> float:
        return math.sqrt(lane_sum(errors)) * (1 + 1e-6) + 7e-4 * math.sqrt(square)

    def raised(self, length: Any) -> Any:
        return length * length

    def length_of(self, raised: Any) -> Any:
        return square_root(raised)

    def query_bias(self) -> int:
        return 0

    def start_for(self, byte_sum: int, words: int) -> int:
        return (UNSIGNED_SHIFT - 128) * byte_sum

    def add_word(self, sums: Vector, words: Vector, word: np.int32) -> Vector:
        return add_products(sums, words, like(words, word))

    def estimates(self, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
        products = convert(sums, np.float32) * load(terms, (block, STEP_SIZE, 0), BLOCK)
        squares = load(terms, (block, SQUARE, 0), BLOCK) + query[SQUARE]
        return multiply_add(products, like(products, -2 * query[STEP_SIZE]), squares)


class Differences(NamedTuple):
    """Manhattan: all points have a step of 1, and distances are sums of byte differences."""


@by_type
def step_for(kind: Any, greatest: float, levels: int) -> float:
    return 1.0


@by_type
def slack_for(kind: Any, errors: Vector, square: float, axes: int) -> float:
    return lane_sum(errors) * (1 + 1e-6) + 1e-4 * axes


@by_type
def raised(kind: Any, length: Any) -> Any:
    """A length as the filter sums it."""
    return abs(length)


@by_type
def length_of(kind: Any, raised: Any) -> Any:
    return raised


@by_type
def query_bias(kind: Any) -> int:
    return 128


@by_type
def start_for(kind: Any, byte_sum: int, words: int) -> int:
    return UNSIGNED_SHIFT * 4 * words


@by_type
def add_word(kind: Any, sums: Vector, words: Vector, word: np.int32) -> Vector:
    """`sums` with four more axes."""
    return add_products(sums, byte_gaps(words, like(words, word)), like(words, _ONES))


@by_type
def estimates(kind: Any, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
    """The raised distances between the rounded query and a block's rounded points."""
    return convert(sums, np.float32)


@inline
def encode(
    kind: Any,
    codes: Codes,
    rows: Rows,
    row: int,
    levels: int,
    bias: int,
    scaled: np.ndarray,
    words: np.ndarray,
    terms: np.ndarray,
) -> int:
    """Round a row to whole steps, at most `levels` of them. Write them plus `bias` as bytes, and its terms.

    Gives the start of a query's sums, which makes up for the bias of the points' bytes.
    """
    greatest = splat(0.0, AXES_AT_ONCE)
    for at in range(0, len(codes.centre), AXES_AT_ONCE):
        x = (measured(rows, row, at) - load(codes.centre, at, AXES_AT_ONCE)) * codes.unit
        store(scaled, at, min(max(x, -_WILD), _WILD))
        greatest = max(greatest, abs(x))
        if ADDS_PAIRS and bias == 0:
            greatest = max(greatest, abs(x + swap_pairs(x)))
    step = step_for(kind, min(largest(greatest), _WILD), levels)
    errors = squares = totals = splat(0.0, AXES_AT_ONCE)
    for at in range(0, len(codes.centre), AXES_AT_ONCE):
        x = load(scaled, at, AXES_AT_ONCE)
        rounded = min(max(x * (1 / step), -levels), levels) + _ROUNDER
        store(words, at // 4, packed_bytes(reinterpret(rounded, np.int64) + bias))
        whole = rounded - _ROUNDER
        errors, squares, totals = (
            errors + raised(kind, x - whole * step),
            squares + whole * whole,
            totals + whole,
        )
    square = lane_sum(squares) * step * step
    slack = slack_for(kind, errors, square, len(codes.centre)) + _LEAST_SLACK
    terms[STEP_SIZE], terms[SQUARE] = step, square
    terms[SLACK] = slack if largest(greatest) < _WILD else math.inf  # too far for float32: never ruled out
    return start_for(kind, as_int(lane_sum(totals)), codes.words.shape[1])


@Kernel
def encode_points(
    kind: Any, codes: Codes, rows: Rows, scaled: np.ndarray, words: np.ndarray, start: int, stop: int
) -> None:
    terms = on_stack(np.float32(0), 3)
    for label in range(start, stop):
        encode(kind, codes, rows, label, _POINT_LEVELS, 128, scaled, words, terms)
        block, lane = label // BLOCK, label % BLOCK
        for word in range(codes.words.shape[1]):
            codes.words[block, word, lane] = words[word]
        for term in range(3):
            codes.terms[block, term, lane] = terms[term]
