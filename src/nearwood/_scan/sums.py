"""The whole-number sums between a block of points' codes and some queries' codes."""

import numpy as np

from .._runtime.byte_sums import ADDS_PAIRS
from .._runtime.kernel import as_int, inline, outline, split_by
from .._runtime.lanes import Vector, assume, last, load, load_up_to, prefetch, splat, store_transposed
from .._runtime.views import CACHE_LINE, part, row_of, viewed_as
from .._search.batch import query_at
from .codes import BLOCK, POINT_TERMS, QUERY_TERMS
from .filters import Filter, add_word, encode_query, neutral_word, sums_of_run, words_in_run
from .refine import Scan

TILE = 4  #: queries that share each load of a block's words

#: For each query of a tile.
TileSums = tuple[Vector, Vector, Vector, Vector]


@inline
def blocks_of(scan: Scan) -> int:
    return (scan.issued + BLOCK - 1) // BLOCK


@inline
def assume_layout(scan: Scan) -> None:
    assume(scan.codes.terms.shape[1] == POINT_TERMS)
    assume(scan.codes.terms.shape[2] == BLOCK)
    assume(scan.queries.terms.shape[1] == QUERY_TERMS)
    assume(scan.codes.words.shape[1] > 0)


@split_by(encode_query, add_word, inlined=False)
def prepare_query(kind: Filter, scan: Scan, i: int, row: int) -> None:
    """Encode it, and start the sums of each run where they make up for the bias of unsigned bytes."""
    codes, queries, width, run = scan.codes, scan.queries, scan.codes.words.shape[1], words_in_run(kind)
    encode_query(kind, codes, query_at(scan.batch, row, 0.0).point, scan.sign, scan.scaled, queries, i)
    for start in range(0, width, run):
        partial = splat(np.int32(0), BLOCK)
        for at in range(start, min(start + run, width)):
            word = queries.words[i, at]
            neutral = neutral_word(kind, word) if codes.centre_words is None else codes.centre_words[at]
            partial = add_word(kind, partial, splat(neutral, BLOCK), word)
        bias = as_int(last(partial))
        queries.starts[i, start // run] = -(bias >> 16) << 16 | -bias & 0xFFFF if ADDS_PAIRS else -bias


@inline
def _eight_words(scan: Scan, number: int, word: int) -> Vector:
    row = viewed_as(row_of(scan.rows.memory, min(number, scan.issued - 1)), np.int32)
    return load_up_to(row, word, 8) ^ scan.codes.sign_bits


@outline
def _transpose_rows(scan: Scan, block: int) -> None:
    for lane in range(0, BLOCK, 8):
        at = block * BLOCK + lane
        for word in range(0, scan.codes.words.shape[1], 8):
            square = (
                _eight_words(scan, at, word), _eight_words(scan, at + 1, word),
                _eight_words(scan, at + 2, word), _eight_words(scan, at + 3, word),
                _eight_words(scan, at + 4, word), _eight_words(scan, at + 5, word),
                _eight_words(scan, at + 6, word), _eight_words(scan, at + 7, word),
            )  # fmt: skip
            store_transposed(scan.transposed, word * BLOCK + lane, BLOCK, square)


@inline
def words_of(scan: Scan, block: int) -> np.ndarray:
    """A block's codes as `[word * BLOCK + lane]`. They may be overwritten by the next call."""
    size = scan.codes.words.shape[1] * BLOCK
    if scan.codes.centre_words is None:
        return part(scan.codes.words, block * size, size)
    _transpose_rows(scan, block)
    return scan.transposed


@inline
def lines_per_tile(scan: Scan, queries: int) -> int:
    """So many cache lines of the next block are fetched during each tile, or its first would wait for all."""
    return 1 + (4 * BLOCK * scan.codes.words.shape[1] // CACHE_LINE) // ((queries + TILE - 1) // TILE)


@inline
def prefetch_lines(scan: Scan, block: int, start: int, count: int) -> None:
    for line in range(start, start + count):
        if scan.codes.centre_words is None:
            prefetch(scan.codes.words, (block, 0, line * (CACHE_LINE // 4)))
        else:
            prefetch(scan.rows.memory, (block * BLOCK, line * CACHE_LINE))


@inline
def _runs_of(scan: Scan) -> int:
    return (scan.codes.words.shape[1] - 1) // words_in_run(scan.kind) + 1


@inline
def _end_of(scan: Scan, run: int) -> int:
    return min((run + 1) * words_in_run(scan.kind), scan.codes.words.shape[1])


@inline
def _run_of_tile(scan: Scan, words: np.ndarray, first: int, run: int) -> TileSums:
    kind, (queries, starts, _, _) = scan.kind, scan.queries
    a, b = splat(starts[first, run], BLOCK), splat(starts[first + 1, run], BLOCK)
    c, d = splat(starts[first + 2, run], BLOCK), splat(starts[first + 3, run], BLOCK)
    for word in range(run * words_in_run(kind), _end_of(scan, run)):
        x = load(words, word * BLOCK, BLOCK)
        a = add_word(kind, a, x, queries[first, word])
        b = add_word(kind, b, x, queries[first + 1, word])
        c = add_word(kind, c, x, queries[first + 2, word])
        d = add_word(kind, d, x, queries[first + 3, word])
    return sums_of_run(kind, a), sums_of_run(kind, b), sums_of_run(kind, c), sums_of_run(kind, d)


@inline
def sums_of_tile(scan: Scan, words: np.ndarray, first: int) -> TileSums:
    a, b, c, d = _run_of_tile(scan, words, first, 0)
    for run in range(1, _runs_of(scan)):
        more = _run_of_tile(scan, words, first, run)
        a, b, c, d = a + more[0], b + more[1], c + more[2], d + more[3]
    return a, b, c, d


@inline
def sums_of_one(scan: Scan, words: np.ndarray, i: int) -> Vector:
    kind, sums = scan.kind, splat(np.int32(0), BLOCK)
    for run in range(_runs_of(scan)):
        partial = splat(scan.queries.starts[i, run], BLOCK)
        for word in range(run * words_in_run(kind), _end_of(scan, run)):
            partial = add_word(kind, partial, load(words, word * BLOCK, BLOCK), scan.queries.words[i, word])
        sums = sums + sums_of_run(kind, partial)
    return sums
