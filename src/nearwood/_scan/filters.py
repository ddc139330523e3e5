"""A *filter* says, for one kind of norm, how to encode points and queries and what their codes prove.

A *score* is a distance in the codes' units, or minus an inner product, and is negated for farthest, so lower
is always better. The defaults of the functions here are Manhattan's.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from .._runtime.byte_sums import (
    ADDS_PAIRS,
    UNSIGNED_SHIFT,
    add_partial_products,
    bits_in_bytes,
    byte_gaps,
    whole_sums,
)
from .._runtime.kernel import as_int, by_type, inline
from .._runtime.lanes import (
    Vector,
    convert,
    count_bits,
    lane_sum,
    largest,
    like,
    load,
    load_up_to,
    multiply_add,
    select,
    splat,
    square_root,
    store,
)
from .._runtime.views import part, row_of, zeroed
from .._search.metrics import Euclidean, Hamming, InnerProduct, Jaccard, Manhattan, sums_like
from .._search.protocol import Norm, Space, to_distance
from .._search.spaces import WORD_BITS, Flat, Integers
from .codes import (
    BLOCK,
    FACTOR,
    LEAST_SLACK,
    LEVELS,
    OTHER_FACTOR,
    OTHER_SIZE,
    RUN,
    SIZE,
    SLACK,
    STEP_SIZE,
    PointCodes,
    QueryCodes,
    centre_and_scale,
    round_to_bytes,
    step_for_point,
    step_for_query,
)
from .rows import AXES_AT_ONCE

_DOUBT = 4e-6  # of the squared lengths, or of a length in an inner product, for float32 rounding
_SUM_DOUBT = 2e-4  # for each axis, as float32 rounds a sum of up to 255 an axis
_REFINED_DOUBT = 1e-6  # of a refined score
_PRODUCT_DOUBT = 1e-9  # of the lengths, for float64 rounding in an inner product
_SHARE_DOUBT = 1e-6  # for float32 rounding of a number from 0 to 2
_NULL = 1e-250  # a query below this has products that all count as 0
_NEARLY_ORTHOGONAL_AXES = 512
_BIAS, _ONES = 128, 0x01010101
_ONE_RUN = 1 << 30
_CENTRE_PRODUCT, _SCALE = 0, 1  # the entries of a query's frame
_INNER_PRODUCT = InnerProduct()  # type: ignore[call-arg]
_CODE_BITS_PER_SET_BIT = 8  # folding to this makes a search of molecules' fingerprints 2 to 4 times as fast

#: A point's step, size and slack.
PointTerms: TypeAlias = tuple[float, float, float]


class Unfiltered(NamedTuple):
    """For norms that bytes do not bound."""


class Differences(NamedTuple):
    """Manhattan: all points have a step of 1, and distances are sums of byte differences."""


class Products(NamedTuple):
    """Euclidean: each point has its own step, and distances come from a dot product."""

    def encode_point(
        self, codes: PointCodes, point: np.ndarray, room: np.ndarray, words: np.ndarray
    ) -> PointTerms:
        centre_and_scale(codes, point, room)
        rounded = round_to_bytes(room, step_for_point(room), LEVELS, _BIAS, words)
        return rounded.step, size_of(self, rounded.square), rounded.slack

    def encode_query(
        self, codes: PointCodes, point: np.ndarray, sign: float, room: np.ndarray, queries: QueryCodes, i: int
    ) -> None:
        """A squared distance is in doubt by `per_square` times the point's squared length, plus `fixed`."""
        centre_and_scale(codes, point, room)
        query = round_to_bytes(room, step_for_query(codes, room), LEVELS, 0, row_of(queries.words, i))
        square, slack, per_square, fixed = query.square, query.slack, _DOUBT, _DOUBT * query.square
        far = query.true_square > 2 * codes.typical_length**2
        if (far or len(codes.centre) >= _NEARLY_ORTHOGONAL_AXES) and slack < math.inf:
            # Here neighbours are farther from the query than from the centre, and it is tighter to bound
            # what the query's rounding does to the dot product: 2 |x| slack <= slack (|x|² / c + c).
            square, slack = query.true_square, LEAST_SLACK
            per_square += query.slack / codes.typical_length
            fixed = _DOUBT * (square + query.square) + query.slack * codes.typical_length
        terms = row_of(queries.terms, i)
        terms[STEP_SIZE], terms[SLACK] = -2 * sign * query.step, slack
        terms[FACTOR], terms[SIZE] = sign - per_square, sign * square - fixed
        terms[OTHER_FACTOR], terms[OTHER_SIZE] = 2 * per_square, 2 * fixed

    def neutral_word(self, word: np.int32) -> np.int32:
        return np.int32(_BIAS * _ONES)

    def add_word(self, partial: Vector, words: Vector, word: np.int32) -> Vector:
        return add_partial_products(partial, words, like(words, word))

    def lower_bound(self, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
        products = convert(sums, np.float32) * load(terms, (block, STEP_SIZE, 0), BLOCK)
        sizes = load(terms, (block, SIZE, 0), BLOCK)
        sizes = multiply_add(sizes, like(sizes, query[FACTOR]), like(sizes, query[SIZE]))
        return multiply_add(products, like(products, query[STEP_SIZE]), sizes)

    def raised(self, scores: Vector) -> Vector:
        return scores * abs(scores)

    def lowered(self, raised: Vector) -> Vector:
        roots = square_root(abs(raised))
        return select(raised < 0, -roots, roots)

    def length_of(self, total: float) -> float:
        return math.sqrt(total)

    def add_axes(self, totals: Vector, x: Vector, scale: float, query: Vector) -> Vector:
        gaps = multiply_add(x, like(x, scale), -query)
        return multiply_add(gaps, gaps, totals)


class InnerProducts(NamedTuple):
    """Points are centred, which moves all of a query's products alike. The query is made a unit vector."""

    neutral_word, add_word = Products.neutral_word, Products.add_word  # type: ignore[misc]
    encode_point, lower_bound = Products.encode_point, Products.lower_bound  # type: ignore[misc]

    def size_of(self, square: float) -> float:
        return math.sqrt(square)

    def encode_query(
        self, codes: PointCodes, point: np.ndarray, sign: float, room: np.ndarray, queries: QueryCodes, i: int
    ) -> None:
        scale = _write_direction(point, room)
        query = round_to_bytes(room, step_for_query(codes, room), LEVELS, 0, row_of(queries.words, i))
        products = squares = splat(0.0, AXES_AT_ONCE)
        for at in range(0, len(room), AXES_AT_ONCE):
            centre = load(codes.centre, at, AXES_AT_ONCE)
            products = products + centre * load_up_to(point, at, AXES_AT_ONCE)
            squares = squares + centre * centre
        queries.frames[i, _CENTRE_PRODUCT], queries.frames[i, _SCALE] = lane_sum(products), scale * codes.unit
        doubt = _PRODUCT_DOUBT * math.sqrt(lane_sum(squares)) + 2.0**-598 * scale  # small products count as 0
        terms, per_length = row_of(queries.terms, i), query.slack + _DOUBT
        terms[STEP_SIZE] = -sign * query.step
        terms[SLACK] = doubt * codes.unit + LEAST_SLACK if scale else math.inf
        terms[FACTOR], terms[OTHER_FACTOR], terms[SIZE], terms[OTHER_SIZE] = -per_length, 2 * per_length, 0, 0

    def all_tie(self, queries: QueryCodes, i: int) -> bool:
        return queries.frames[i, _SCALE] == 0

    def score_of(self, codes: PointCodes, queries: QueryCodes, i: int, key: float, sign: float) -> float:
        if queries.terms[i, SLACK] == math.inf:  # its scale may have overflowed too
            return math.inf
        score = (queries.frames[i, _CENTRE_PRODUCT] - to_distance(_INNER_PRODUCT, key)) * sign
        return max(score * queries.frames[i, _SCALE], -1e38)

    def add_axes(self, totals: Vector, x: Vector, scale: float, query: Vector) -> Vector:
        return multiply_add(x, query, totals)

    def refined(
        self, codes: PointCodes, queries: QueryCodes, i: int, number: int, total: float
    ) -> tuple[float, float]:
        block, lane = number // BLOCK, number % BLOCK
        score = (queries.frames[i, _CENTRE_PRODUCT] - total) * queries.frames[i, _SCALE]
        length = np.float64(codes.terms[block, SIZE, lane]) + codes.terms[block, SLACK, lane]
        return score, _REFINED_DOUBT * abs(score) + _PRODUCT_DOUBT * length + 2.0 * queries.terms[i, SLACK]


@inline
def _write_direction(point: np.ndarray, direction: np.ndarray) -> float:
    """Gives what the point was multiplied by to have length 1, or 0 if it is null."""
    sizes = squares = splat(0.0, AXES_AT_ONCE)
    for at in range(0, len(direction), AXES_AT_ONCE):
        sizes = max(sizes, abs(load_up_to(point, at, AXES_AT_ONCE)))
    scale = 1 / largest(sizes) if largest(sizes) > _NULL else 0.0
    for at in range(0, len(direction), AXES_AT_ONCE):
        x = load_up_to(point, at, AXES_AT_ONCE) * scale
        squares = squares + x * x
    scale /= math.sqrt(max(lane_sum(squares), 0.5))
    for at in range(0, len(direction), AXES_AT_ONCE):
        store(direction, at, load_up_to(point, at, AXES_AT_ONCE) * scale)
    return scale


class DifferingBits(NamedTuple):
    """Hamming: a point's words of bits are its codes, so nothing is rounded."""

    def encode_point(
        self, codes: PointCodes, point: np.ndarray, room: np.ndarray, words: np.ndarray
    ) -> PointTerms:
        """Words past the width of the codes are *folded* onto them. Its size is the count of its bits."""
        folded, count = zeroed(part(words, 0, codes.words.shape[1])), 0
        for axis in range(len(point)):
            folded[axis if axis < len(folded) else axis % len(folded)] ^= np.int32(point[axis])
            count += count_bits(as_int(point[axis]) & 0xFFFFFFFF)
        return 1.0, float(count), 0.0

    def words_in_run(self) -> int:
        return 31  # each byte of a lane counts up to eight bits a word

    def add_word(self, partial: Vector, words: Vector, word: np.int32) -> Vector:
        return partial + bits_in_bytes(words ^ word)

    def sums_of_run(self, partial: Vector) -> Vector:
        start, ones = like(partial, 4 * UNSIGNED_SHIFT), like(partial, _ONES)
        return whole_sums(add_partial_products(start, partial, ones))

    def can_refine(self) -> bool:
        return False


class ShareOfBits(DifferingBits):
    """Jaccard: points with a and b bits, of which h differ, are 2h / (a + b + h) apart.

    Sparse points are folded, since that never adds to h (Baldi, Hirschberg and Nasr, 2008).
    """

    __slots__ = ()

    def encode_query(
        self, codes: PointCodes, point: np.ndarray, sign: float, room: np.ndarray, queries: QueryCodes, i: int
    ) -> None:
        terms, doubt = row_of(queries.terms, i), 1.0 if codes.words.shape[1] < len(point) else 0.0
        terms[SIZE] = encode_point(self, codes, point, room, row_of(queries.words, i))[1]
        terms[STEP_SIZE], terms[SLACK] = 2 * sign, _SHARE_DOUBT
        terms[FACTOR], terms[OTHER_FACTOR], terms[OTHER_SIZE] = min(sign * doubt, 0.0), 0, doubt

    def lower_bound(self, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
        differing, sizes = convert(sums, np.float32), load(terms, (block, SIZE, 0), BLOCK) + query[SIZE]
        return differing * query[STEP_SIZE] / max(sizes + differing, 1) + query[FACTOR]

    def can_refine(self) -> bool:
        return True

    def add_axes(self, totals: Vector, x: Vector, scale: float, query: Vector) -> Vector:
        return totals + convert(count_bits(convert(x, np.int32) ^ convert(query, np.int32)), np.float64)

    def refined(
        self, codes: PointCodes, queries: QueryCodes, i: int, number: int, total: float
    ) -> tuple[float, float]:
        sizes = codes.terms[number // BLOCK, SIZE, number % BLOCK] + queries.terms[i, SIZE]
        share = 2 * total / max(sizes + total, 1.0)
        return share, _REFINED_DOUBT * share + LEAST_SLACK


Filter: TypeAlias = Products | Differences | InnerProducts | DifferingBits | Unfiltered
#: By the norm whose sums they bound.
FILTERS: dict[type, Filter] = {
    Euclidean: Products(),
    Manhattan: Differences(),
    InnerProduct: InnerProducts(),
    Hamming: DifferingBits(),
    Jaccard: ShareOfBits(),
}


def filter_for(norm: Norm, space: Space) -> Filter:
    fitting = (kind for like_this, kind in FILTERS.items() if sums_like(norm, like_this))
    return next(fitting, Unfiltered()) if isinstance(space, Flat | Integers) else Unfiltered()


def words_for(kind: Filter, points: np.ndarray) -> int:
    """The width of these points' codes."""
    axes = points.shape[1]
    if isinstance(kind, ShareOfBits) and len(points):
        sample = points[:: 1 + len(points) // 256].astype(np.int32, order="C")
        mean_bits = np.unpackbits(sample.view(np.uint8)).sum() / len(sample)
        return min(axes, 4 + int(mean_bits * _CODE_BITS_PER_SET_BIT / WORD_BITS))
    return 0 if isinstance(kind, Unfiltered) else axes if isinstance(kind, DifferingBits) else -(-axes // 4)


# ---- Encoding. `room` is as long as the centre.


@by_type
def encode_point(
    kind: Filter, codes: PointCodes, point: np.ndarray, room: np.ndarray, words: np.ndarray
) -> PointTerms:
    centre_and_scale(codes, point, room)
    return 1.0, 0.0, round_to_bytes(room, 1.0, LEVELS, _BIAS, words).manhattan_slack


@by_type
def size_of(kind: Filter, square: float) -> float:
    """The term SIZE of a rounded point with this squared length."""
    return square


@by_type
def encode_query(
    kind: Filter,
    codes: PointCodes,
    point: np.ndarray,
    sign: float,
    room: np.ndarray,
    queries: QueryCodes,
    i: int,
) -> None:
    slack = encode_point(kind, codes, point, room, row_of(queries.words, i))[2]
    queries.terms[i, STEP_SIZE], queries.terms[i, SLACK] = sign, slack + _SUM_DOUBT * len(codes.centre)


@by_type
def all_tie(kind: Filter, queries: QueryCodes, i: int) -> bool:
    """Whether every point has the same key for this query."""
    return False


# ---- Sweeping


@by_type
def words_in_run(kind: Filter) -> int:
    """How many words the partial sums can take."""
    return RUN if ADDS_PAIRS else _ONE_RUN


@by_type
def neutral_word(kind: Filter, word: np.int32) -> np.int32:
    """A point's word that should add nothing for this word of a query. What it does add is a bias."""
    return word


@by_type
def add_word(kind: Filter, partial: Vector, words: Vector, word: np.int32) -> Vector:
    """The partial sums with one more word of a block's points and of a query."""
    return add_partial_products(partial, byte_gaps(words, like(words, word)), like(words, _ONES))


@by_type
def sums_of_run(kind: Filter, partial: Vector) -> Vector:
    return whole_sums(partial)


@by_type
def lower_bound(kind: Filter, sums: Vector, terms: np.ndarray, block: int, query: np.ndarray) -> Vector:
    """The raised scores of a block's rounded points, with any doubt in the points' favour."""
    return convert(sums, np.float32) * query[STEP_SIZE]


@inline
def upper_bound(lower: Vector, sizes: Vector, query: np.ndarray) -> Vector:
    """The same, with the doubt against them. Where sums are exact, these terms stay zero."""
    return lower + (sizes * query[OTHER_FACTOR] + query[OTHER_SIZE])


@by_type
def raised(kind: Filter, scores: Vector) -> Vector:
    """Scores as the filter sums them, in the same order."""
    return scores


@by_type
def lowered(kind: Filter, raised: Vector) -> Vector:
    """The inverse of `raised`."""
    return raised


@by_type
def length_of(kind: Filter, total: float) -> float:
    """For a sum of the norm's terms."""
    return total


@by_type
def score_of(kind: Filter, codes: PointCodes, queries: QueryCodes, i: int, key: float, sign: float) -> float:
    """At least the score of a point for which the norm gave this key."""
    length = length_of(kind, key) * codes.unit
    return length if sign > 0 else -min(length, 1e38)


# ---- Refining


@by_type
def can_refine(kind: Filter) -> bool:
    return True


@by_type
def add_axes(kind: Filter, totals: Vector, x: Vector, scale: float, query: Vector) -> Vector:
    """`totals` with the norm's terms between `x * scale` and the query."""
    return totals + abs(x * scale - query)


@by_type
def refined(
    kind: Filter, codes: PointCodes, queries: QueryCodes, i: int, number: int, total: float
) -> tuple[float, float]:
    """From the sum of those terms: the score of a search for the nearest, and how far off it may be."""
    length = length_of(kind, total) * codes.unit
    return length, _REFINED_DOUBT * length + LEAST_SLACK
