"""The scan: sweep the codes for a group of queries, then measure each query's shortlist exactly.

The group takes each block in turn, while it is in the cache. A query whose list fills up, with ties
or within a wide radius, drops out and later goes on alone, emptying its list into the collector.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, Kernel, inline
from .._runtime.gil import acquire_gil, release_gil
from .._runtime.instructions import assume
from .._runtime.lanes import Vector, bits, infinity, load, lowest_bit, positions, select, splat, store
from .._runtime.views import on_stack, part, row_of
from .._search.batch import (
    OUT_OF_RANGE,
    Batch,
    hides_points,
    in_range,
    query_at,
    radius_of,
    reach_for,
    screen,
)
from .._search.measure import plain_key, point_keys, sign_of, worst_key
from .._search.protocol import LEAF, NO_LABEL, Query, begin, finish, offer, take_counted, wanted
from .._search.select import STEP
from .codes import (
    BLOCK,
    POINT_TERMS,
    QUERY_TERMS,
    SLACK,
    add_word,
    doubtful,
    encode,
    hopeful,
    length_of,
    query_bias,
    raised,
    set_query_terms,
)
from .refine import Scan, refine
from .rows import EightPoints, transpose_eight
from .shortlist import Shortlists, add, drop_certain

TILE = 4  #: queries that share each load of a block's words
_TILE_LANES, _LEAF_AND_EIGHT = TILE * BLOCK, LEAF + 8
MEASURED_PER_CALL = 200_000_000  #: coordinates that take well under a second


class Group(NamedTuple):
    """One thread's room for a group of queries."""

    words: np.ndarray  #: [query, group of four axes]
    starts: np.ndarray  #: of each query's sums
    terms: np.ndarray  #: [query, term]
    resume: np.ndarray  #: the first block that each query has not seen
    held_cuts: np.ndarray  #: of those that dropped out
    lists: Shortlists
    scaled: np.ndarray
    leaf: np.ndarray  #: has room for its axes rounded up
    levels: int  #: the most steps in a query's byte


@inline
def _measure_exactly(
    scan: Scan,
    collector: Any,
    state: Any,
    query: Query,
    candidates: np.ndarray,
    room: np.ndarray,
    leaf: np.ndarray,
) -> Any:
    """Offer the collector these candidates."""
    some, found = on_stack(NO_LABEL, _LEAF_AND_EIGHT), on_stack(query.reach, LEAF)
    for at in range(0, len(candidates), LEAF):
        count = min(LEAF, len(candidates) - at)
        for lane in range(_LEAF_AND_EIGHT):
            some[lane] = candidates[min(at + lane, len(candidates) - 1)]
        for lane in range(0, count, 8):
            transpose_eight(scan.rows, part(some, lane, 8), part(some, lane + 8, 8), room)
            store(found, lane, point_keys(scan.metric, EightPoints(leaf), query))
        keys, labels = load(found, 0, LEAF), load(some, 0, LEAF)
        if hides_points(scan.batch):
            keys = screen(scan.batch, query, keys, labels)
        used = positions(labels) < count
        state = offer(
            collector, state, query, select(used, keys, infinity(keys)), select(used, labels, NO_LABEL)
        )
    return state


@inline
def _query(scan: Scan, row: int) -> Query:
    return query_at(scan.batch, row, reach_for(scan.metric, scan.batch, radius_of(scan.batch, row)))


@inline
def _score_of(scan: Scan, key: Any) -> float:
    length = length_of(scan.kind, np.float64(plain_key(scan.metric, key))) * scan.codes.unit
    return length if sign_of(scan.metric) > 0 else -min(length, 1e38)


@inline
def _passing(scan: Scan, group: Group, i: int, block: int, sums: Vector) -> tuple[Vector, int]:
    """The hopeful raised distances, and a bit for each point whose interval may reach the cut."""
    hopes = hopeful(scan.kind, sums, scan.codes.terms, block, row_of(group.terms, i))
    reach = load(scan.codes.terms, (block, SLACK, 0), BLOCK) + np.float32(
        group.lists.cuts[i] + group.terms[i, SLACK]
    )
    if sign_of(scan.metric) > 0:
        return hopes, bits(hopes <= raised(scan.kind, reach))
    return hopes, bits((reach >= 0) | (hopes >= raised(scan.kind, reach)))


@inline
def _admit(scan: Scan, group: Group, row: int, i: int, block: int, hopes: Vector, chosen: int) -> bool:
    """Put the chosen points on a list. True if it is now due to be thinned."""
    lists, labels = group.lists, positions(hopes) + block * BLOCK
    lows = length_of(scan.kind, max(hopes, 0)) * sign_of(scan.metric)
    chosen &= bits(labels < scan.issued)
    if hides_points(scan.batch):
        chosen &= bits(screen(scan.batch, query_at(scan.batch, row, 0.0), lows, labels) < math.inf)
    worst = doubtful(scan.kind, hopes, scan.codes.terms, block, row_of(group.terms, i))
    highs = length_of(scan.kind, max(worst, 0)) * sign_of(scan.metric)
    slacks = load(scan.codes.terms, (block, SLACK, 0), BLOCK) + group.terms[i, SLACK]
    lists.sizes[i] = add(lists, i, lists.sizes[i], lows - slacks, highs + slacks, labels, chosen)
    return lists.sizes[i] >= lists.dues[i]


@inline
def _make_room(scan: Scan, lists: Shortlists, order: np.ndarray, i: int, k: int) -> bool:
    refine(scan, lists, order, i, i + 1, k, lists.capacity // 2)
    return lists.sizes[i] <= lists.capacity // 2


@inline
def _sweep_together(scan: Scan, group: Group, order: np.ndarray, k: int) -> None:
    kind, words, cuts = scan.kind, scan.codes.words, group.lists.cuts
    hopes, chosen = on_stack(np.float32(0), _TILE_LANES), on_stack(0, TILE)
    for block in range((scan.issued + BLOCK - 1) // BLOCK):
        for first in range(0, len(order), TILE):
            a, b = splat(group.starts[first], BLOCK), splat(group.starts[first + 1], BLOCK)
            c, d = splat(group.starts[first + 2], BLOCK), splat(group.starts[first + 3], BLOCK)
            for word in range(words.shape[1]):
                x = load(words, (block, word, 0), BLOCK)
                a = add_word(kind, a, x, group.words[first, word])
                b = add_word(kind, b, x, group.words[first + 1, word])
                c = add_word(kind, c, x, group.words[first + 2, word])
                d = add_word(kind, d, x, group.words[first + 3, word])
            passed = 0
            for member, sums in enumerate((a, b, c, d)):
                hoped, chosen[member] = _passing(scan, group, first + member, block, sums)
                store(hopes, member * BLOCK, hoped)
                passed |= (chosen[member] != 0) << member
            while passed:
                member, passed = lowest_bit(passed), passed & (passed - 1)
                i, these = first + member, load(hopes, member * BLOCK, BLOCK)
                if _admit(scan, group, order[i], i, block, these, chosen[member]):  # noqa: SIM102
                    if not _make_room(scan, group.lists, order, i, k):
                        group.resume[i], group.held_cuts[i], cuts[i] = block + 1, cuts[i], math.nan


@inline
def _sweep_alone(scan: Scan, group: Group, order: np.ndarray, i: int, k: int, block: int) -> int:
    """Go on from this block until the list is full. Gives the first block not seen."""
    words, blocks = scan.codes.words, (scan.issued + BLOCK - 1) // BLOCK
    while block < blocks:
        sums = splat(group.starts[i], BLOCK)
        for word in range(words.shape[1]):
            sums = add_word(scan.kind, sums, load(words, (block, word, 0), BLOCK), group.words[i, word])
        hopes, chosen = _passing(scan, group, i, block, sums)
        due, block = chosen != 0 and _admit(scan, group, order[i], i, block, hopes, chosen), block + 1
        if due and not _make_room(scan, group.lists, order, i, k):
            return block
    refine(scan, group.lists, order, i, i + 1, k, k + STEP)
    return blocks


@inline
def _answer_group(scan: Scan, collector: Any, group: Group, leaf: np.ndarray, order: np.ndarray) -> int:
    """Answer the rows in `order`, until enough has been measured for one call. Gives how many it did."""
    batch, lists, blocks = scan.batch, group.lists, (scan.issued + BLOCK - 1) // BLOCK
    assume(scan.codes.words.shape[2] == BLOCK)
    assume(scan.codes.terms.shape[1] == POINT_TERMS)
    assume(scan.codes.terms.shape[2] == BLOCK)
    assume(group.terms.shape[1] == QUERY_TERMS)
    # The farthest candidates may be beyond the radius, so there the k-th of a list bounds nothing.
    limited = False
    for i in range(len(order)):
        limited |= radius_of(batch, order[i]) < math.inf
    k = 0 if limited and sign_of(scan.metric) < 0 else wanted(collector)
    budget, together = MEASURED_PER_CALL // batch.width, len(order) > 1 or not blocks
    for i in range(len(order)):
        query, bias = _query(scan, order[i]), query_bias(scan.kind)
        if not in_range(query.point, batch.limit):
            return OUT_OF_RANGE
        words, terms = row_of(group.words, i), row_of(group.terms, i)
        rounded = encode(
            scan.kind, scan.codes, scan.queries, order[i], group.levels, bias, group.scaled, words
        )
        group.starts[i] = set_query_terms(scan.kind, scan.codes, rounded, sign_of(scan.metric), terms)
        lists.sizes[i], lists.dues[i], lists.cuts[i] = 0, k, _score_of(scan, worst_key(scan.metric, query))
        group.resume[i], group.held_cuts[i] = blocks if together else 0, math.nan
    if together:
        for i in range(len(order), (len(order) + TILE - 1) // TILE * TILE):
            lists.cuts[i] = math.nan
        _sweep_together(scan, group, order, k)
        refine(scan, lists, order, 0, len(order), k, k + STEP)

    for i in range(len(order)):
        query, block = _query(scan, order[i]), group.resume[i]
        state = begin(collector, query, worst_key(scan.metric, query))
        if not math.isnan(group.held_cuts[i]):
            lists.cuts[i] = group.held_cuts[i]
        while True:
            if block < blocks and 2 * lists.sizes[i] <= lists.capacity:
                block = _sweep_alone(scan, group, order, i, k, block)
            if take_counted(collector, state, 0)[1]:
                state = take_counted(collector, state, drop_certain(lists, i))[0]
            candidates = part(row_of(lists.labels, i), 0, lists.sizes[i])
            state = _measure_exactly(scan, collector, state, query, candidates, group.leaf, leaf)
            budget -= len(candidates) + LEAF
            if block == blocks:
                break
            lists.sizes[i], lists.cuts[i] = 0, min(lists.cuts[i], np.float32(_score_of(scan, state[0])))
        finish(collector, state, scan.metric, query)
        if budget <= 0:
            return i + 1
    return len(order)


@AtomicKernel
def scan_group(
    batch: Batch, scan: Scan, collector: Any, group: Group, leaf: np.ndarray, order: np.ndarray,
    span: np.ndarray, registered: bool,
) -> int:  # fmt: skip
    """Answer `order` from `span[0]`, at most to `span[1]`. Gives where it got.

    Other threads may run meanwhile only if updates know of this search.
    """
    thread = release_gil(registered)
    scan = Scan(scan.kind, scan.metric, scan.rows, scan.codes, scan.issued, batch, scan.queries)
    rows = part(order, span[0], min(span[1] - span[0], len(group.lists.labels)))
    done = _answer_group(scan, collector, group, leaf, rows)
    acquire_gil(thread)
    return done if done == OUT_OF_RANGE else span[0] + done


@Kernel
def scan_unfiltered(
    scan: Scan, collector: Any, room: np.ndarray, leaf: np.ndarray, live: np.ndarray, order: np.ndarray
) -> int:
    """Measure every live point for each of the rows in `order`."""
    for i in range(len(order)):
        query = _query(scan, order[i])
        if not in_range(query.point, scan.batch.limit):
            return OUT_OF_RANGE
        state = begin(collector, query, worst_key(scan.metric, query))
        finish(
            collector, _measure_exactly(scan, collector, state, query, live, room, leaf), scan.metric, query
        )
    return len(order)
