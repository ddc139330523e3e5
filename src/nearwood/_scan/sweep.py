"""Sweeps the codes for a group of queries, and shortlists the points that may matter to each.

The group takes each block in turn, while it is in the cache. A query whose list fills up, with ties
or within a wide radius, drops out and later goes on alone, emptying its list into the collector.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.byte_sums import ADDS_PAIRS
from .._runtime.kernel import as_int, inline, outline, replaced, split_by
from .._runtime.lanes import Vector, assume, bits, last, load, lowest_bit, positions, splat, store
from .._runtime.views import Memory, allocate, on_stack, row_of, zeroed
from .._search.batch import excludes_points, mask_excluded, query_at
from .._search.select import STEP
from .codes import BLOCK, POINT_TERMS, QUERY_TERMS, RUN, SLACK, PointCodes, QueryCodes
from .copies import families_in, hide_late_copies
from .filters import (
    Filter,
    add_word,
    all_tie,
    encode_query,
    lower_bound,
    lowered,
    neutral_word,
    raised,
    sums_of_run,
    upper_bound,
    words_in_run,
)
from .refine import Scan, refine
from .shortlist import Shortlists, add, new_shortlists

TILE = 4  #: queries that share each load of a block's words
_TILE_LANES = TILE * BLOCK


class Group(NamedTuple):
    """One thread's room for a group of queries."""

    resume: np.ndarray  #: the first block that each query has not seen
    held_cuts: np.ndarray  #: of those that dropped out
    lists: Shortlists
    scaled: np.ndarray
    seen: np.ndarray  #: the members of each family of copies that a sweep has passed


@inline
def _in_whole_tiles(queries: int) -> int:
    return (queries + TILE - 1) // TILE * TILE


@outline
def new_query_codes(memory: Memory, codes: PointCodes, queries: int) -> QueryCodes:
    rows, width = _in_whole_tiles(queries), codes.words.shape[1]
    words = zeroed(allocate(memory, np.int32(0), (rows, width + 1)))  # they are written in pairs
    starts = zeroed(allocate(memory, np.int32(0), (rows, width // RUN + 1)))
    terms = zeroed(allocate(memory, np.float32(0), (rows, QUERY_TERMS)))
    return QueryCodes(words, starts, terms, allocate(memory, 0.0, (rows, 2)))


@outline
def new_group(memory: Memory, codes: PointCodes, queries: int, capacity: int) -> Group:
    rows = _in_whole_tiles(queries)
    resume, held_cuts = allocate(memory, 0, rows), allocate(memory, np.float32(0), rows)
    lists = new_shortlists(memory, rows, capacity, 2 * BLOCK)
    scaled, seen = (
        allocate(memory, 0.0, len(codes.centre)),
        allocate(memory, np.int32(0), families_in(codes) + 1),
    )
    return Group(resume, held_cuts, lists, scaled, seen)


@inline
def blocks_of(scan: Scan) -> int:
    return (scan.issued + BLOCK - 1) // BLOCK


@inline
def _assume_layout(scan: Scan) -> None:
    assume(scan.codes.words.shape[2] == BLOCK)
    assume(scan.codes.terms.shape[1] == POINT_TERMS)
    assume(scan.codes.terms.shape[2] == BLOCK)
    assume(scan.queries.terms.shape[1] == QUERY_TERMS)
    assume(scan.codes.words.shape[1] > 0)


@split_by(encode_query, add_word, inlined=False)
def prepare_query(kind: Filter, scan: Scan, group: Group, i: int, row: int) -> None:
    """Encode it, and start the sums of each run where they make up for the bias of unsigned bytes."""
    queries, width, run = scan.queries, scan.codes.words.shape[1], words_in_run(kind)
    encode_query(kind, scan.codes, query_at(scan.batch, row, 0.0).point, scan.sign, group.scaled, queries, i)
    for start in range(0, width, run):
        partial = splat(np.int32(0), BLOCK)
        for at in range(start, min(start + run, width)):
            word = queries.words[i, at]
            partial = add_word(kind, partial, splat(neutral_word(kind, word), BLOCK), word)
        bias = as_int(last(partial))
        queries.starts[i, start // run] = -(bias >> 16) << 16 | -bias & 0xFFFF if ADDS_PAIRS else -bias


@inline
def _run_of_tile(scan: Scan, first: int, block: int, run: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The sums over one run of a block's words, for four queries."""
    kind, words, (queries, starts, _, _) = scan.kind, scan.codes.words, scan.queries
    a, b = splat(starts[first, run], BLOCK), splat(starts[first + 1, run], BLOCK)
    c, d = splat(starts[first + 2, run], BLOCK), splat(starts[first + 3, run], BLOCK)
    for word in range(run * words_in_run(kind), min((run + 1) * words_in_run(kind), words.shape[1])):
        x = load(words, (block, word, 0), BLOCK)
        a = add_word(kind, a, x, queries[first, word])
        b = add_word(kind, b, x, queries[first + 1, word])
        c = add_word(kind, c, x, queries[first + 2, word])
        d = add_word(kind, d, x, queries[first + 3, word])
    return sums_of_run(kind, a), sums_of_run(kind, b), sums_of_run(kind, c), sums_of_run(kind, d)


@inline
def _run_of_one(scan: Scan, i: int, block: int, run: int) -> Vector:
    kind, words, partial = scan.kind, scan.codes.words, splat(scan.queries.starts[i, run], BLOCK)
    for word in range(run * words_in_run(kind), min((run + 1) * words_in_run(kind), words.shape[1])):
        partial = add_word(kind, partial, load(words, (block, word, 0), BLOCK), scan.queries.words[i, word])
    return sums_of_run(kind, partial)


@inline
def _runs_of(scan: Scan) -> int:
    return (scan.codes.words.shape[1] - 1) // words_in_run(scan.kind) + 1


@inline
def _write_slacks(scan: Scan, group: Group, block: int, k: int, slacks: np.ndarray) -> None:
    """Those of a block's points, with NaN for any that no query can want."""
    store(slacks, 0, load(scan.codes.terms, (block, SLACK, 0), BLOCK))
    if k and len(group.seen) > 1:
        hide_late_copies(scan.codes, scan.issued, scan.batch, block, k, group.seen, slacks)


@inline
def _passing(
    scan: Scan, group: Group, i: int, block: int, sums: Vector, slacks: np.ndarray
) -> tuple[Vector, int]:
    """The lower bounds of the raised scores, and a bit for each point whose interval may reach the cut."""
    terms = row_of(scan.queries.terms, i)
    lower_bounds = lower_bound(scan.kind, sums, scan.codes.terms, block, terms)
    reach = load(slacks, 0, BLOCK) + np.float32(group.lists.cuts[i] + terms[SLACK])
    return lower_bounds, bits(lower_bounds <= raised(scan.kind, reach))


@inline
def _admit(scan: Scan, group: Group, row: int, i: int, block: int, lower_bounds: Vector, chosen: int) -> bool:
    """Put the chosen points on a list. True if it is now due to be thinned."""
    lists, numbers, terms = (
        group.lists,
        positions(lower_bounds) + block * BLOCK,
        row_of(scan.queries.terms, i),
    )
    lows = lowered(scan.kind, lower_bounds)
    chosen &= bits(numbers < scan.issued)
    if excludes_points(scan.batch):
        chosen &= bits(mask_excluded(scan.batch, query_at(scan.batch, row, 0.0), lows, numbers) < math.inf)
    highs = lowered(scan.kind, upper_bound(scan.kind, lower_bounds, scan.codes.terms, block, terms))
    slacks = load(scan.codes.terms, (block, SLACK, 0), BLOCK) + terms[SLACK]
    lists.sizes[i] = add(lists, i, lists.sizes[i], lows - slacks, highs + slacks, numbers, chosen)
    return lists.sizes[i] >= lists.dues[i]


@inline
def _make_room(scan: Scan, lists: Shortlists, order: np.ndarray, i: int, k: int) -> bool:
    refine(scan, lists, order, i, i + 1, k, lists.capacity // 2)
    return lists.sizes[i] <= lists.capacity // 2


@inline
def _drop_out(group: Group, i: int, block: int) -> None:
    """A cut of NaN fails every test."""
    group.resume[i], group.held_cuts[i], group.lists.cuts[i] = block, group.lists.cuts[i], math.nan


@split_by(add_word, raised, inlined=False)
def sweep_together(kind: Filter, scan: Scan, group: Group, order: np.ndarray, k: int) -> None:
    """Fill and thin the lists of all the group's queries."""
    scan = replaced(scan, "kind", kind)
    _assume_layout(scan)
    for i in range(len(group.lists.cuts)):
        if i >= len(order) or all_tie(kind, scan.queries, i):  # the rest of the last tile takes nothing
            _drop_out(group, i, 0)
    lower_bounds, chosen = on_stack(np.float32(0), _TILE_LANES), on_stack(0, TILE)
    slacks = on_stack(np.float32(0), BLOCK)
    zeroed(group.seen)
    for block in range(blocks_of(scan)):
        _write_slacks(scan, group, block, k, slacks)
        for first in range(0, len(order), TILE):
            a, b, c, d = _run_of_tile(scan, first, block, 0)
            for run in range(1, _runs_of(scan)):
                more = _run_of_tile(scan, first, block, run)
                a, b, c, d = a + more[0], b + more[1], c + more[2], d + more[3]
            passed = 0
            for member, sums in enumerate((a, b, c, d)):
                lower, chosen[member] = _passing(scan, group, first + member, block, sums, slacks)
                store(lower_bounds, member * BLOCK, lower)
                passed |= (chosen[member] != 0) << member
            while passed:
                member, passed = lowest_bit(passed), passed & (passed - 1)
                i, these = first + member, load(lower_bounds, member * BLOCK, BLOCK)
                if _admit(scan, group, order[i], i, block, these, chosen[member]):  # noqa: SIM102
                    if not _make_room(scan, group.lists, order, i, k):
                        _drop_out(group, i, block + 1)
    refine(scan, group.lists, order, 0, len(order), k, k + STEP)


@split_by(add_word, raised, inlined=False)
def sweep_alone(kind: Filter, scan: Scan, group: Group, order: np.ndarray, i: int, k: int, block: int) -> int:
    """Go on from this block until the list is full. Gives the first block not seen."""
    scan, blocks, slacks = replaced(scan, "kind", kind), blocks_of(scan), on_stack(np.float32(0), BLOCK)
    _assume_layout(scan)
    while block < blocks:
        _write_slacks(scan, group, block, k, slacks)
        sums = _run_of_one(scan, i, block, 0)
        for run in range(1, _runs_of(scan)):
            sums = sums + _run_of_one(scan, i, block, run)
        lower_bounds, chosen = _passing(scan, group, i, block, sums, slacks)
        due, block = chosen != 0 and _admit(scan, group, order[i], i, block, lower_bounds, chosen), block + 1
        if due and 0 < k <= group.lists.sizes[i] and all_tie(kind, scan.queries, i):
            return blocks
        if due and not _make_room(scan, group.lists, order, i, k):
            return block
    refine(scan, group.lists, order, i, i + 1, k, k + STEP)
    return blocks
