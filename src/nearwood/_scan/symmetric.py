"""Shortlists the neighbours of all stored points, and sums each pair once for both of its ends.

Every point keeps its list throughout. Points are cut into *panels*, and pairs of panels meet as in a
round-robin tournament, so that in one round no two threads touch the same list. A point whose list fills
up, with ties, gives up and is left to an ordinary search.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from .._runtime.byte_sums import PRODUCTS_PER_CYCLE
from .._runtime.kernel import Kernel, inline, outline, replaced, split_by
from .._runtime.lanes import bits, last, load, lowest_bit, splat, store
from .._runtime.machine import available_memory
from .._runtime.threads import in_parallel
from .._runtime.views import allocate, new_memory, on_stack, release, row_of
from .._search.batch import Batch
from .._search.select import KEY_PADDING, STEP
from .answer import MOST_IN_GROUP, Stored
from .codes import BLOCK, QUERY_TERMS, RUN, SIZE, SLACK, QueryCodes
from .filters import Filter, add_word, lower_bound, raised
from .refine import Scan, new_scan, refine
from .shortlist import Shortlists
from .sums import TILE, assume_layout, prepare_query, sums_of_tile, words_of
from .sweep import TILE_LANES, intervals, make_room

_GIVEN_UP = -math.inf  # as a cut
_PREPARE, _SWEEP, _FINISH = range(3)
_SWEPT_PER_MEETING = 2_000_000_000  # coordinates that take a fraction of a second
_MOST_IN_PANEL = 4096
_LEAST_CYCLES_PER_NEIGHBOUR = 2200  # of a query's sweep. With fewer, the lists take most of the time.


@outline
def _thin(scan: Scan, lists: Shortlists, order: np.ndarray, i: int, k: int) -> None:
    if not make_room(scan, lists, order, i, k):
        lists.sizes[i], lists.cuts[i] = 0, _GIVEN_UP


@inline
def _offer(
    scan: Scan, lists: Shortlists, order: np.ndarray, i: int, k: int, number: int, low: float, high: float
) -> None:
    if low <= lists.cuts[i]:
        size = lists.sizes[i]
        lists.lows[i, size], lists.highs[i, size], lists.numbers[i, size] = low, high, number
        lists.sizes[i] = size + 1
        if size + 1 >= lists.dues[i]:
            _thin(scan, lists, order, i, k)


@split_by(add_word, raised, inlined=False)
def _sweep_earlier(
    kind: Filter, scan: Scan, lists: Shortlists, order: np.ndarray, k: int, start: int, stop: int,
    first_block: int, end_block: int,
) -> None:  # fmt: skip
    """Meet each point from `start` to `stop` with the earlier points in these blocks."""
    scan, terms = replaced(scan, "kind", kind), scan.codes.terms
    assume_layout(scan)
    lower_bounds, chosen = on_stack(np.float32(0), TILE_LANES), on_stack(0, TILE)
    for block in range(first_block, end_block):
        words = words_of(scan, block)
        for first in range(max(start, block * BLOCK), stop, TILE):
            passed = 0
            for member, sums in enumerate(sums_of_tile(scan, words, first)):
                query = row_of(scan.queries.terms, first + member)
                lower = lower_bound(kind, sums, terms, block, query)
                cuts = max(load(lists.cuts, block * BLOCK, BLOCK), lists.cuts[first + member])
                reach = load(terms, (block, SLACK, 0), BLOCK) + (cuts + query[SLACK])
                chosen[member] = bits(lower <= raised(kind, reach))
                store(lower_bounds, member * BLOCK, lower)
                passed |= (chosen[member] != 0) << member
            while passed:
                member, passed = lowest_bit(passed), passed & (passed - 1)
                i, lanes = first + member, chosen[member]
                while lanes and block * BLOCK + lowest_bit(lanes) < i < stop:
                    lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
                    sizes, slacks = splat(terms[block, SIZE, lane], 2), splat(terms[block, SLACK, lane], 2)
                    bound = splat(lower_bounds[member * BLOCK + lane], 2)
                    lows, highs = intervals(scan, i, bound, sizes, slacks)
                    _offer(scan, lists, order, i, k, block * BLOCK + lane, last(lows), last(highs))
                    _offer(scan, lists, order, block * BLOCK + lane, k, i, last(lows), last(highs))


@Kernel
def work_on_panel(
    stage: int, stored: Stored, batch: Batch, queries: QueryCodes, lists: Shortlists, order: np.ndarray,
    k: int, start: int, stop: int, first_block: int, end_block: int,
) -> None:  # fmt: skip
    memory, (kind, rows, codes, issued, _) = new_memory(), stored
    scan = new_scan(memory, kind, 1.0, rows, codes, issued, batch, queries)
    lists = replaced(lists, "work", allocate(memory, np.float32(0), len(lists.work)))
    for first in range(start, stop, MOST_IN_GROUP):
        end = min(first + MOST_IN_GROUP, stop)
        if stage == _PREPARE:
            for i in range(first, end):
                prepare_query(kind, scan, i, i)
        elif stage == _SWEEP:
            _sweep_earlier(kind, scan, lists, order, k, first, end, first_block, end_block)
        else:
            refine(scan, lists, order, first, end, k, k + STEP)
    release(memory)


def _rounds(panels: int) -> Iterator[list[tuple[int, int]]]:
    """Each of an even number of panels meets itself, and then every other, by the circle method."""
    yield [(panel, panel) for panel in range(panels)]
    circle = panels - 1
    for turn in range(circle):
        pairs = (((turn + gap) % circle, (turn - gap) % circle) for gap in range(1, panels // 2))
        yield [(circle, turn), *((max(pair), min(pair)) for pair in pairs)]


def _capacity(k: int) -> int:
    return 6 * k + 38


def is_worthwhile(points: int, axes: int, k: int) -> bool:
    """Where it is about 1.3 times as fast as an ordinary search or better, and the lists fit with ease."""
    needed = points * (12 * (_capacity(k) + KEY_PADDING) + axes)
    cycles = points * axes / PRODUCTS_PER_CYCLE
    return cycles >= _LEAST_CYCLES_PER_NEIGHBOUR * (k + 8) and 4 * needed <= available_memory()


def shortlist_all(stored: Stored, batch: Batch, k: int, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """For a batch of the stored points: each one's span, as a start and a count, in an array of candidates.

    A count of 0 marks a point that gave up. The others have themselves among their candidates.
    """
    count, width, order = stored.issued, stored.codes.words.shape[1], np.arange(stored.issued)
    rows, places = -(-count // BLOCK) * BLOCK, _capacity(k) + KEY_PADDING
    queries = QueryCodes(
        np.zeros((rows, width + 1), np.int32), np.zeros((rows, width // RUN + 1), np.int32),
        np.zeros((rows, QUERY_TERMS), np.float32), np.empty((0, 2)),
    )  # fmt: skip
    lists = Shortlists(
        lows=np.empty((count, places), np.float32), highs=np.empty((count, places), np.float32),
        numbers=np.empty((count, places), np.int32), sizes=np.zeros(count, np.int64), dues=np.full(count, k),
        cuts=np.where(np.arange(rows) < count, math.inf, _GIVEN_UP).astype(np.float32),
        guesses=np.empty(count, np.float32), cursors=np.empty(count, np.int64),
        work=np.empty(places, np.float32), capacity=_capacity(k),
    )  # fmt: skip
    largest = min(_MOST_IN_PANEL, BLOCK + math.isqrt(_SWEPT_PER_MEETING // (4 * width)))
    panels = -(-count // (2 * workers * largest)) * 2 * workers
    edges = [rows // BLOCK * panel // panels for panel in range(panels + 1)]  # in blocks

    def meet(stage: int, pairs: list[tuple[int, int]], at: int, _: int) -> int:
        later, earlier = pairs[at]
        span = edges[later] * BLOCK, min(edges[later + 1] * BLOCK, count)
        work_on_panel(stage, stored, batch, queries, lists, order, k, *span, *edges[earlier : earlier + 2])
        return at + 1

    rounds = _rounds(panels)
    alone = next(rounds)
    for stage, stage_rounds in (_PREPARE, [alone]), (_SWEEP, [alone]), (_SWEEP, rounds), (_FINISH, [alone]):
        for pairs in stage_rounds:
            in_parallel(partial(meet, stage, pairs), 0, len(pairs), workers)
    lists.numbers[order, lists.sizes] = order
    sizes = np.where(lists.cuts[:count] == _GIVEN_UP, 0, lists.sizes + 1)
    return np.column_stack([order * places, sizes]), lists.numbers.reshape(-1)
