"""Vectors as 8-bit codes, and the tensor-core kernel that rules out points by them.

docs/gpu.md proves the margins here, and names the quantities: a vector is centred and scaled, and
then approximated by `step * code`, with `error` at least the distance between the two.
"""

import math
from typing import Any, NamedTuple

import cupy as cp
import numpy as np
from numba import cuda, types

from ._device import WARP, Array, launch, on_device

MOST_AXES = 1 << 16  # so that a product of codes fits int32
STEP, ERROR, NEAR_TERM, FAR_TERM = range(4)  #: the rows of `Codes.terms`

_GROUP, _DEPTH = 8, 32  # the vectors and axes in one operand, of which each thread holds 8 bytes
_QUERY_GROUPS, _POINT_GROUPS = 8, 4  # a warp's tile
QUERY_TILE, POINT_TILE = _GROUP * _QUERY_GROUPS, _GROUP * _POINT_GROUPS
_STRETCH_WORDS = _POINT_GROUPS * WARP
_TILES_PER_WARP = 32

_SLACK = 2.0**-19  # covers all float32 rounding in the test
_ROUNDING = 2.0**-30  # covers all float64 rounding in a sum of squares
_UNDERFLOW = 2.0**-1000
_LEAST, _GREATEST = 2.0**-40, 2.0**40  # between these, float32 neither underflows nor overflows

#: A warp's exact product of 16 x 32 by 32 x 8 signed bytes, added to 16 x 8 sums. Numba has no name for
#: this one instruction, so it is linked in, and inlined.
_INSTRUCTION = """
extern "C" __device__ int multiply_add(int* d, int a0, int a1, int a2, int a3, int b0, int b1,
                                       int c0, int c1, int c2, int c3) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
        : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1), "r"(c0), "r"(c1), "r"(c2), "r"(c3));
    return 0;
}
"""
_multiply_add = cuda.declare_device(
    "multiply_add", types.UniTuple(types.int32, 4)(*[types.int32] * 10), link=cuda.CUSource(_INSTRUCTION)
)


class Codes(NamedTuple):
    words: Array  #: int64, flat, by tile of points, stretch of axes, vector, and axis
    terms: (
        Array  #: (4, padded count) float32. Padding, and a vector that cannot be coded, has infinite terms.
    )


@cuda.jit
def _encode(vectors: Array, rows: Array, centre: Array, scale: float, codes: Array, terms: Array) -> None:
    for item in range(cuda.grid(1), len(rows), cuda.gridsize(1)):
        vector, greatest = vectors[rows[item]], _LEAST
        for axis in range(len(vector)):
            greatest = max(greatest, abs((np.float64(vector[axis]) - centre[axis]) * scale))
        if greatest > _GREATEST:
            continue
        step = np.float64(np.float32(greatest / 127))
        squares = misses = 0.0
        for axis in range(len(vector)):
            x = (np.float64(vector[axis]) - centre[axis]) * scale
            code = math.floor(x / step + 0.5)
            codes[item // POINT_TILE, axis // _DEPTH, item % POINT_TILE, axis % _DEPTH] = code
            squares += code * code
            misses += (x - step * code) * (x - step * code)
        norm = step * step * squares
        error = math.sqrt(misses) * (1 + _ROUNDING) + _LEAST * (1 + math.sqrt(norm))
        allowance = error * error + _SLACK * (norm + error * error)
        terms[STEP, item], terms[ERROR, item] = step, error
        terms[NEAR_TERM, item], terms[FAR_TERM, item] = norm - allowance, -norm - allowance


def encode(vectors: Array, rows: Array, centre: Array, scale: float) -> Codes:
    padded = -(-len(rows) // QUERY_TILE) * QUERY_TILE
    stretches = -(-len(centre) // (2 * _DEPTH)) * 2
    codes = cp.zeros((padded // POINT_TILE, stretches, POINT_TILE, _DEPTH), np.int8)
    terms = cp.zeros((4, padded), np.float32)
    terms[NEAR_TERM:] = math.inf
    launch(_encode, len(rows), vectors, rows, centre, scale, codes, terms, block=2 * WARP)
    return Codes(codes.reshape(-1).view(np.int64), terms)


@on_device
def threshold(terms: Array, item: int, bound: Any, scale: Any, far: bool) -> tuple:
    """A query's side of the test, given its worst key of interest: (t, the limit)."""
    error = np.float64(terms[ERROR, item]) * (1 + _SLACK)
    if far:
        t = scale * math.sqrt(max(-bound - _UNDERFLOW, 0.0)) * (1 - _ROUNDING) - error
    else:
        t = scale * math.sqrt(bound + _UNDERFLOW) * (1 + _ROUNDING) + error
    t = min(max(t, 0.0), _GREATEST * 2**20)
    return t, (_SLACK - 1 if far else _SLACK + 1) * t * t - terms[FAR_TERM if far else NEAR_TERM, item]


@on_device
def _add_stretch(operands: tuple, offset: int, sums: Array) -> None:
    queries, query_place, points, point_place, tile_words = operands
    for pair in range(_QUERY_GROUPS // 2):
        i = 2 * pair
        at = query_place + i // _POINT_GROUPS * tile_words + offset + i % _POINT_GROUPS * WARP
        upper, lower = queries[np.uint64(at)], queries[np.uint64(at + WARP)]
        for j in range(_POINT_GROUPS):
            point = points[np.uint64(point_place + offset + j * WARP)]
            sums[i, j, 0], sums[i, j, 1], sums[i + 1, j, 0], sums[i + 1, j, 1] = _multiply_add(
                np.int32(upper), np.int32(lower), np.int32(upper >> 32), np.int32(lower >> 32),
                np.int32(point), np.int32(point >> 32),
                sums[i, j, 0], sums[i, j, 1], sums[i + 1, j, 0], sums[i + 1, j, 1],
            )  # fmt: skip


@on_device
def _multiply(operands: tuple, sums: Array) -> None:
    """A tile's products: `sums[i, j, c]` for the thread's query in group i and point c in group j."""
    for i in range(_QUERY_GROUPS):
        for j in range(_POINT_GROUPS):
            sums[i, j, 0] = sums[i, j, 1] = 0
    done = 0
    while done < operands[-1]:  # two at a time, so that their waits for memory overlap
        _add_stretch(operands, done, sums)
        _add_stretch(operands, done + _STRETCH_WORDS, sums)
        done += 2 * _STRETCH_WORDS


@on_device
def _passes(sums: Array, mine: Array, theirs: Array) -> np.uint64:
    """The test for each of the thread's sums, as bits in their order."""
    kept = np.uint64(0)
    for i in range(_QUERY_GROUPS):
        for j in range(_POINT_GROUPS):
            for c in range(2):
                product = theirs[j, c, 0] * np.float32(sums[i, j, c])
                if theirs[j, c, 2] + mine[i, 1] * theirs[j, c, 1] + mine[i, 0] * product <= mine[i, 2]:
                    kept |= np.uint64(1) << np.uint64((i * _POINT_GROUPS + j) * 2 + c)
    return kept


@cuda.jit
def _screen(points: tuple, queries: tuple, sieve: tuple, far: bool, start: int, stop: int) -> None:
    (point_words, point_terms), (query_words, query_terms) = points, queries
    limits, counts, survivors = sieve
    padded, capacity, run = query_terms.shape[1], survivors.shape[1], POINT_TILE * _TILES_PER_WARP
    words, query_tiles = len(query_words) // padded, padded // QUERY_TILE
    sums = cuda.local.array((_QUERY_GROUPS, _POINT_GROUPS, 2), np.int32)
    mine = cuda.local.array((_QUERY_GROUPS, 3), np.float32)
    theirs = cuda.local.array((_POINT_GROUPS, 2, 3), np.float32)
    lane, own_terms = cuda.threadIdx.x % WARP, point_terms[FAR_TERM if far else NEAR_TERM]
    items = query_tiles * ((stop - start + run - 1) // run)
    for item in range(cuda.grid(1) // WARP, items, cuda.gridsize(1) // WARP):
        first_query, tile = item % query_tiles * QUERY_TILE, start + item // query_tiles * run
        for i in range(_QUERY_GROUPS):
            query = np.uint64(first_query + i * _GROUP + lane // 4)
            mine[i, 0] = query_terms[STEP, query] * np.float32(2 if far else -2)
            mine[i, 1] = limits[0, query] * np.float32(-2)
            mine[i, 2] = limits[1, query] if counts[query] <= capacity else np.float32(-math.inf)
        end = min(tile + run, stop)
        while tile < end:
            for j in range(_POINT_GROUPS):
                for c in range(2):
                    point = np.uint64(tile + lane % 4 * 2 + j * _GROUP + c)
                    theirs[j, c, 0], theirs[j, c, 1] = point_terms[STEP, point], point_terms[ERROR, point]
                    theirs[j, c, 2] = own_terms[point]
            query_place, point_place = first_query * words + lane, tile * words + lane
            _multiply((query_words, query_place, point_words, point_place, POINT_TILE * words), sums)
            kept = _passes(sums, mine, theirs)
            while kept:
                bit, kept = np.int64(cuda.ffs(kept)) - 1, kept & kept - np.uint64(1)
                row = first_query + bit // (2 * _POINT_GROUPS) * _GROUP + lane // 4
                slot = cuda.atomic.add(counts, row, 1)
                if slot < capacity:
                    survivors[row, slot] = tile + bit // 2 % _POINT_GROUPS * _GROUP + lane % 4 * 2 + bit % 2
            tile += POINT_TILE


def screen(points: tuple, queries: tuple, sieve: tuple, far: bool, start: int, stop: int) -> None:
    """List, for each query, the coded points from `start` to `stop` that may be within its threshold.

    `sieve` is the thresholds as (2, padded) float32, a count for each query, and the lists. A count
    past a list's capacity means that the list is incomplete, and that query is left out from then on.
    """
    warps = queries[1].shape[1] // QUERY_TILE * -(-(stop - start) // (POINT_TILE * _TILES_PER_WARP))
    launch(_screen, warps * WARP, points, queries, sieve, far, start, stop, block=4 * WARP)
