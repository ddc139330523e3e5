"""Vectors as 8-bit codes, and the tensor-core kernel that rules out points by them.

docs/proofs.md proves the margins here, and names the quantities: a vector is centred and scaled, and
then approximated by `step * code`, with `error` at least the distance between the two.
"""

import math
from typing import NamedTuple

import cupy as cp
import numpy as np
from numba import cuda

from ._device import WARP, Array, Key, launch, on_device
from ._tensor_cores import GROUP, SIDE, add_products, byte_of

MOST_AXES = 1 << 16  # so that a product of codes fits int32
STEP, ERROR, NEAR_TERM, FAR_TERM = range(4)  #: the rows of `Codes.terms`

_QUERY_GROUPS, _POINT_GROUPS = 8, 4  # a warp's tile
QUERY_TILE, POINT_TILE = GROUP * _QUERY_GROUPS, GROUP * _POINT_GROUPS
_OPERANDS = POINT_TILE // SIDE  # in one stretch of a tile of points, which is SIDE axes
_STRETCHES_AHEAD = 4  # point words are loaded this long before their use, which hides the wait for memory
_WORDS_AHEAD = _STRETCHES_AHEAD * _OPERANDS * WARP
_TILES_PER_WARP = 32
_BLOCK, _BLOCKS_AT_ONCE = 4 * WARP, 3  # unasked, the compiler leaves registers for only two blocks

_SLACK = 2.0**-19  # covers all float32 rounding in the test
_ROUNDING = 2.0**-30  # covers all float64 rounding in a sum of squares
_UNDERFLOW = 2.0**-1000
_LEAST, _GREATEST = 2.0**-40, 2.0**40  # between these, float32 neither underflows nor overflows


class Codes(NamedTuple):
    words: Array  #: int64, flat, by tile of points, stretch of axes, operand, and lane
    terms: Array  #: (4, padded count) float32; infinite for padding, and for a vector that cannot be coded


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
            byte = byte_of(item % SIDE, axis % SIDE)
            codes[item // POINT_TILE, axis // SIDE, item % POINT_TILE // SIDE, byte] = code
            squares += code * code
            misses += (x - step * code) * (x - step * code)
        norm = step * step * squares
        error = math.sqrt(misses) * (1 + _ROUNDING) + _LEAST * (1 + math.sqrt(norm))
        allowance = error * error + _SLACK * (norm + error * error)
        terms[STEP, item], terms[ERROR, item] = step, error
        terms[NEAR_TERM, item], terms[FAR_TERM, item] = norm - allowance, -norm - allowance


def encode(vectors: Array, rows: Array, centre: Array, scale: float) -> Codes:
    padded = -(-len(rows) // QUERY_TILE) * QUERY_TILE
    stretches = -(-len(centre) // (_STRETCHES_AHEAD * SIDE)) * _STRETCHES_AHEAD
    codes = cp.zeros((padded // POINT_TILE, stretches, _OPERANDS, SIDE * SIDE), np.int8)
    terms = cp.zeros((4, padded), np.float32)
    terms[NEAR_TERM:] = math.inf
    launch(_encode, len(rows), vectors, rows, centre, scale, codes, terms, block=2 * WARP)
    return Codes(codes.reshape(-1).view(np.int64), terms)


@on_device
def threshold(terms: Array, item: int, bound: Key, scale: np.float64, far: bool) -> tuple:
    """A query's side of the test, given its worst key of interest: (t, the limit)."""
    error = np.float64(terms[ERROR, item]) * (1 + _SLACK)
    if far:
        t = scale * math.sqrt(max(-bound - _UNDERFLOW, 0.0)) * (1 - _ROUNDING) - error
    else:
        t = scale * math.sqrt(bound + _UNDERFLOW) * (1 + _ROUNDING) + error
    t = min(max(t, np.float64(0)), np.float64(_GREATEST * 2**20))
    return t, (_SLACK - 1 if far else _SLACK + 1) * t * t - terms[FAR_TERM if far else NEAR_TERM, item]


@on_device
def _load(points: Array, place: int, stretch: int, loaded: Array) -> None:
    for j in range(_OPERANDS):
        loaded[stretch, j] = points[np.uint64(place + (stretch * _OPERANDS + j) * WARP)]


@on_device
def _multiply(operands: tuple, loaded: Array, sums: Array) -> None:
    """A tile's products: `sums[i, j, c]` for the thread's query in group i and point c in group j.

    `loaded` holds the tile's first point words, and is left with the next tile's.
    """
    queries, query_place, points, point_place, tile_words = operands
    for i in range(_QUERY_GROUPS):
        for j in range(_POINT_GROUPS):
            sums[i, j, 0] = sums[i, j, 1] = 0
    done = 0
    while done < tile_words:
        ahead = point_place + done + _WORDS_AHEAD
        ahead = ahead if ahead < len(points) else 0
        for stretch in range(_STRETCHES_AHEAD):
            for i in range(QUERY_TILE // SIDE):
                at = query_place + i // _OPERANDS * tile_words + done
                rows = queries[np.uint64(at + (stretch * _OPERANDS + i % _OPERANDS) * WARP)]
                for j in range(_OPERANDS):
                    add_products(sums, 2 * i, 2 * j, rows, loaded[stretch, j])
            _load(points, ahead, stretch, loaded)
        done += _WORDS_AHEAD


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


@cuda.jit(launch_bounds=(_BLOCK, _BLOCKS_AT_ONCE))
def _list_survivors(points: tuple, queries: tuple, sieve: tuple, far: bool, start: int, stop: int) -> None:
    (point_words, point_terms), (query_words, query_terms) = points, queries
    limits, counts, survivors = sieve
    padded, capacity, run = query_terms.shape[1], survivors.shape[1], POINT_TILE * _TILES_PER_WARP
    words, query_tiles = len(query_words) // padded, padded // QUERY_TILE
    sums = cuda.local.array((_QUERY_GROUPS, _POINT_GROUPS, 2), np.int32)
    mine = cuda.local.array((_QUERY_GROUPS, 3), np.float32)
    theirs = cuda.local.array((_POINT_GROUPS, 2, 3), np.float32)
    loaded = cuda.local.array((_STRETCHES_AHEAD, _OPERANDS), np.int64)
    lane, own_terms = cuda.threadIdx.x % WARP, point_terms[FAR_TERM if far else NEAR_TERM]
    items = query_tiles * ((stop - start + run - 1) // run)
    for item in range(cuda.grid(1) // WARP, items, cuda.gridsize(1) // WARP):
        first_query, tile = item % query_tiles * QUERY_TILE, start + item // query_tiles * run
        for i in range(_QUERY_GROUPS):
            query = np.uint64(first_query + i * GROUP + lane // 4)
            mine[i, 0] = query_terms[STEP, query] * np.float32(2 if far else -2)
            mine[i, 1] = limits[0, query] * np.float32(-2)
            mine[i, 2] = limits[1, query] if counts[query] <= capacity else np.float32(-math.inf)
        for stretch in range(_STRETCHES_AHEAD):
            _load(point_words, tile * words + lane, stretch, loaded)
        end = min(tile + run, stop)
        while tile < end:
            for j in range(_POINT_GROUPS):
                for c in range(2):
                    point = np.uint64(tile + lane % 4 * 2 + j * GROUP + c)
                    theirs[j, c, 0], theirs[j, c, 1] = point_terms[STEP, point], point_terms[ERROR, point]
                    theirs[j, c, 2] = own_terms[point]
            query_place, point_place = first_query * words + lane, tile * words + lane
            _multiply((query_words, query_place, point_words, point_place, POINT_TILE * words), loaded, sums)
            kept = _passes(sums, mine, theirs)
            while kept:
                bit, kept = np.int64(cuda.ffs(kept)) - 1, kept & kept - np.uint64(1)
                row = first_query + bit // (2 * _POINT_GROUPS) * GROUP + lane // 4
                slot = cuda.atomic.add(counts, row, 1)
                if slot < capacity:
                    survivors[row, slot] = tile + bit // 2 % _POINT_GROUPS * GROUP + lane % 4 * 2 + bit % 2
            tile += POINT_TILE


def list_survivors(points: tuple, queries: tuple, sieve: tuple, far: bool, start: int, stop: int) -> None:
    """List, for each query, the coded points from `start` to `stop` that may be within its threshold.

    `sieve` is the thresholds as (2, padded) float32, a count for each query, and the lists. A count
    past a list's capacity means that the list is incomplete, and that query is left out from then on.
    """
    warps = queries[1].shape[1] // QUERY_TILE * -(-(stop - start) // (POINT_TILE * _TILES_PER_WARP))
    launch(_list_survivors, warps * WARP, points, queries, sieve, far, start, stop, block=_BLOCK)
