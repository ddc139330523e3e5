"""Points as one byte an axis, and the intervals that those bytes give for true distances.

A point is centred, scaled and rounded. Its *slack* is its distance from the rounded point. By the
triangle inequality, the distance between two rounded points is off by at most the sum of their
slacks. This is the filter of the VA-file (Weber, Schek and Blott, 1998), with a bound for each point.
docs/exactness.md has the proof, with the rounding of the test itself.

A *filter* says how to round and compare for a norm. Lengths here are in the scaled units.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from .._runtime.byte_sums import (
    ADDS_PAIRS,
    REGISTER_BITS,
    UNSIGNED_SHIFT,
    add_products,
    byte_gaps,
    packed_bytes,
)
from .._runtime.kernel import Kernel, as_int, by_type, split_by
from .._runtime.lanes import (
    Vector,
    convert,
    lane_sum,
    largest,
    like,
    load,
    multiply_add,
    reinterpret,
    splat,
    square_root,
    store,
    swap_pairs,
)
from .._runtime.views import allocate, new_memory, release
from .rows import AXES_AT_ONCE, Rows, measured

BLOCK = 64 if REGISTER_BITS == 512 else 16  #: points compared at once

# The terms kept for each point. A removed point's slack is NaN, which fails every test.
STEP_SIZE, SQUARE, SLACK = range(3)
# A query has those, with its step times -2, and three more.
FACTOR, OTHER_FACTOR, OTHER_SQUARE = range(3, 6)
POINT_TERMS, QUERY_TERMS = 3, 6

_POINT_LEVELS = 127
_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which is then in the low bits
_LEAST_STEP, _LEAST_SLACK, _WILD = 2.0**-60, 2.0**-40, 2.0**28
_ROOM = 1 + 1e-5  # for the rounding of a slack
_DOUBT = 4e-6  # of the squared lengths, for float32 rounding in a squared distance
_NEARLY_ORTHOGONAL_AXES = 512
_ONES = 0x01010101


class Codes(NamedTuple):
    words: np.ndarray  #: [block, group of four axes, lane]
    terms: np.ndarray  #: [block, term, lane]
    centre: np.ndarray
    unit: float  #: scaled units in one of the metric's
    typical_length: float  #: of a scaled point


class Rounded(NamedTuple):
    step: float
    slack: float
    square: float  #: the rounded point's squared length
    true_square: float
    byte_sum: int


class Unfiltered(NamedTuple):
    """For norms that bytes do not bound."""


class Products(NamedTuple):
    """Euclidean: each point has its own step, and distances come from a dot product."""

    def step_for(self, greatest: float, levels: int) -> float:
        return np.float64(np.float32(max(greatest / levels, _LEAST_STEP)))

    def set_query_terms(self, codes: Codes, query: Rounded, sign: float, terms: np.ndarray) -> int:
        """A squared distance is in doubt by `per_square` times the point's squared length, plus `fixed`."""
        square, slack, per_square, fixed = query.square, query.slack, _DOUBT, _DOUBT * query.square
        far = query.true_square > 2 * codes.typical_length**2
        if (far or len(codes.centre) >= _NEARLY_ORTHOGONAL_AXES) and slack < math.inf:
            # Here neighbours are farther from the query than from the centre, and it is tighter to bound
            # what the query's rounding does to the dot product: 2 |x| slack <= slack (|x|² / c + c).
            square, slack = query.true_square, _LEAST_SLACK
            per_square += query.slack / codes.typical_length
            fixed = _DOUBT * (square + query.square) + query.slack * codes.typical_length
        terms[STEP_SIZE], terms[SLACK] = -2 * query.step, slack
        terms[FACTOR], terms[SQUARE] = 1 - sign * per_square, square - sign * fixed
        terms[OTHER_FACTOR], terms[OTHER_SQUARE] = 2 * sign * per_square, 2 * sign * fixed
        return (UNSIGNED_SHIFT - 128) * query.byte_sum

    def raised(self, length: Vector) -> Vector:
        return length * length

    def length_of(self, raised: Vector) -> Vector:
        return square_root(raised)

    def query_levels(self, axes: int) -> int:
        return min(_POINT_LEVELS, (2**31 - 1) // (_POINT_LEVELS * axes))  # so that no sum passes 31 bits

    def query_bias(self) -> int:
        return 0

    def add_word(self, sums: Vector, words: Vector, word: np.int32) -> Vector:
        return add_products(sums, words, like(words, word))

    def lower_bound(self, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
        products = convert(sums, np.float32) * load(terms, (block, STEP_SIZE, 0), BLOCK)
        squares = load(terms, (block, SQUARE, 0), BLOCK)
        squares = multiply_add(squares, like(squares, query[FACTOR]), like(squares, query[SQUARE]))
        return multiply_add(products, like(products, query[STEP_SIZE]), squares)

    def upper_bound(self, lower: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
        return lower + (load(terms, (block, SQUARE, 0), BLOCK) * query[OTHER_FACTOR] + query[OTHER_SQUARE])


class Differences(NamedTuple):
    """Manhattan: all points have a step of 1, and distances are sums of byte differences."""


Filter: TypeAlias = Products | Differences | Unfiltered


@by_type
def step_for(kind: Filter, greatest: float, levels: int) -> float:
    return 1.0


@by_type
def set_query_terms(kind: Filter, codes: Codes, query: Rounded, sign: float, terms: np.ndarray) -> int:
    """Gives the start of the query's sums, which makes up for the bias of unsigned bytes."""
    terms[SLACK] = query.slack + 2e-4 * len(codes.centre)  # float32 rounds a sum of up to 255 an axis
    return UNSIGNED_SHIFT * 4 * codes.words.shape[1]


@by_type
def raised(kind: Filter, length: Vector) -> Vector:
    """A length as the filter sums it."""
    return abs(length)


@by_type
def length_of(kind: Filter, raised: Vector) -> Vector:
    return raised


@by_type
def query_levels(kind: Filter, axes: int) -> int:
    """The most steps in a query's byte."""
    return _POINT_LEVELS


@by_type
def query_bias(kind: Filter) -> int:
    return 128


@by_type
def add_word(kind: Filter, sums: Vector, words: Vector, word: np.int32) -> Vector:
    """`sums` with four more axes."""
    return add_products(sums, byte_gaps(words, like(words, word)), like(words, _ONES))


@by_type
def lower_bound(kind: Filter, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
    """The raised distances to a block's rounded points, with any doubt in the points' favour."""
    return convert(sums, np.float32)


@by_type
def upper_bound(kind: Filter, lower: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
    """The same, with the doubt against them."""
    return lower


@split_by(step_for, raised, length_of, inlined=False)
def encode(
    kind: Filter,
    codes: Codes,
    rows: Rows,
    row: int,
    levels: int,
    bias: int,
    scaled: np.ndarray,
    words: np.ndarray,
) -> Rounded:
    """Round a row to whole steps, at most `levels` of them, and write them plus `bias` as bytes."""
    greatest = splat(0.0, AXES_AT_ONCE)
    for at in range(0, len(codes.centre), AXES_AT_ONCE):
        x = (measured(rows, row, at) - load(codes.centre, at, AXES_AT_ONCE)) * codes.unit
        store(scaled, at, min(max(x, -_WILD), _WILD))
        greatest = max(greatest, abs(x))
        if ADDS_PAIRS and bias == 0:
            greatest = max(greatest, abs(x + swap_pairs(x)))
    step = step_for(kind, min(largest(greatest), _WILD), levels)
    errors = squares = true_squares = totals = splat(0.0, AXES_AT_ONCE)
    for at in range(0, len(codes.centre), AXES_AT_ONCE):
        x = load(scaled, at, AXES_AT_ONCE)
        rounded = min(max(x * (1 / step), -levels), levels) + _ROUNDER
        store(words, at // 4, packed_bytes(reinterpret(rounded, np.int64) + bias))
        whole = rounded - _ROUNDER
        errors, totals = errors + raised(kind, x - whole * step), totals + whole
        squares, true_squares = squares + whole * whole, true_squares + x * x
    slack = length_of(kind, lane_sum(errors)) * _ROOM + _LEAST_SLACK
    if not largest(greatest) < _WILD:
        slack = math.inf  # too far out for float32, so never ruled out
    return Rounded(
        step, slack, lane_sum(squares) * step * step, lane_sum(true_squares), as_int(lane_sum(totals))
    )


@Kernel
def encode_points(kind: Filter, codes: Codes, rows: Rows, start: int, stop: int) -> None:
    memory = new_memory()
    scaled = allocate(memory, 0.0, len(codes.centre))
    words = allocate(memory, np.int32(0), len(codes.centre) // 4)
    for number in range(start, stop):
        point = encode(kind, codes, rows, number, _POINT_LEVELS, 128, scaled, words)
        block, lane = number // BLOCK, number % BLOCK
        for word in range(codes.words.shape[1]):
            codes.words[block, word, lane] = words[word]
        codes.terms[block, STEP_SIZE, lane], codes.terms[block, SQUARE, lane] = point.step, point.square
        codes.terms[block, SLACK, lane] = point.slack
    release(memory)
