"""Sweeps the codes for a group of queries, and shortlists the points that may matter to each.

The group takes each block in turn, while it is in the cache. A query whose list fills up, with ties
or within a wide radius, drops out and later goes on alone, emptying its list into the collector.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline, outline, replaced, split_by
from .._runtime.lanes import Vector, bits, load, lowest_bit, positions, store
from .._runtime.views import Memory, allocate, on_stack, part, row_of, zeroed
from .._search.batch import excludes_points, mask_excluded, query_at
from .._search.select import STEP
from .codes import BLOCK, QUERY_TERMS, RUN, SIZE, SLACK, PointCodes, QueryCodes, numbers_at
from .copies import families_in, hide_late_copies
from .filters import Filter, add_word, all_tie, lower_bound, lowered, raised, upper_bound
from .refine import Scan, refine
from .shortlist import Shortlists, add, new_shortlists
from .sums import (
    TILE,
    assume_layout,
    blocks_of,
    lines_per_tile,
    prefetch_lines,
    sums_of_one,
    sums_of_tile,
    words_of,
)

_TILE_LANES = TILE * BLOCK


class Group(NamedTuple):
    """One thread's room for a group of queries."""

    resume: np.ndarray  #: the first block that each query has not seen
    held_cuts: np.ndarray  #: of those that dropped out
    lists: Shortlists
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
    lists = new_shortlists(memory, rows, capacity, BLOCK)
    return Group(resume, held_cuts, lists, allocate(memory, np.int32(0), families_in(codes) + 1))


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
def _admit(
    scan: Scan, lists: Shortlists, row: int, i: int, block: int, lower_bounds: np.ndarray, chosen: int
) -> bool:
    """Put the chosen points on a list, a few lanes at a time. True if it is now due to be thinned."""
    terms, query = scan.codes.terms, row_of(scan.queries.terms, i)
    while chosen:
        lane = lowest_bit(chosen) & -STEP
        sizes, slacks = load(terms, (block, SIZE, lane), STEP), load(terms, (block, SLACK, lane), STEP)
        lower, margins = load(lower_bounds, lane, STEP), slacks + query[SLACK]
        upper = upper_bound(lower, sizes, query)
        lows, highs = lowered(scan.kind, lower) - margins, lowered(scan.kind, upper) + margins
        places = positions(lows) + (block * BLOCK + lane)
        taken = chosen >> lane & bits(places < scan.issued)
        if excludes_points(scan.batch):
            numbers = numbers_at(scan.codes, places)
            taken &= bits(mask_excluded(scan.batch, query_at(scan.batch, row, 0.0), lows, numbers) < math.inf)
        lists.sizes[i] = add(lists, i, lists.sizes[i], lows, highs, places, taken)
        chosen &= ~((1 << STEP) - 1 << lane)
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
def sweep_together(kind: Filter, scan: Scan, group: Group, order: np.ndarray, k: int, start: int) -> None:
    """Fill and thin the lists of all the group's queries, from the block `start` on."""
    scan = replaced(scan, "kind", kind)
    assume_layout(scan)
    for i in range(len(group.lists.cuts)):
        if i >= len(order) or all_tie(kind, scan.queries, i):  # the rest of the last tile takes nothing
            _drop_out(group, i, start)
    lower_bounds, chosen = on_stack(np.float32(0), _TILE_LANES), on_stack(0, TILE)
    slacks, lines = on_stack(np.float32(0), BLOCK), lines_per_tile(scan, max(len(order), 1))
    zeroed(group.seen)
    for block in range(start, blocks_of(scan)):
        _write_slacks(scan, group, block, k, slacks)
        words = words_of(scan, block)
        for first in range(0, len(order), TILE):
            prefetch_lines(scan, block + 1, first // TILE * lines, lines)
            passed = 0
            for member, sums in enumerate(sums_of_tile(scan, words, first)):
                lower, chosen[member] = _passing(scan, group, first + member, block, sums, slacks)
                store(lower_bounds, member * BLOCK, lower)
                passed |= (chosen[member] != 0) << member
            while passed:
                member, passed = lowest_bit(passed), passed & (passed - 1)
                i, these = first + member, part(lower_bounds, member * BLOCK, BLOCK)
                if _admit(scan, group.lists, order[i], i, block, these, chosen[member]):  # noqa: SIM102
                    if not _make_room(scan, group.lists, order, i, k):
                        _drop_out(group, i, block + 1)
    refine(scan, group.lists, order, 0, len(order), k, k + STEP)


@split_by(add_word, raised, inlined=False)
def sweep_alone(kind: Filter, scan: Scan, group: Group, order: np.ndarray, i: int, k: int, block: int) -> int:
    """Go on from this block until the list is full. Gives the first block not seen."""
    scan, blocks = replaced(scan, "kind", kind), blocks_of(scan)
    assume_layout(scan)
    slacks, lower_bounds = on_stack(np.float32(0), BLOCK), on_stack(np.float32(0), BLOCK)
    while block < blocks:
        _write_slacks(scan, group, block, k, slacks)
        lower, chosen = _passing(scan, group, i, block, sums_of_one(scan, words_of(scan, block), i), slacks)
        store(lower_bounds, 0, lower)
        due = chosen != 0 and _admit(scan, group.lists, order[i], i, block, lower_bounds, chosen)
        block += 1
        if due and 0 < k <= group.lists.sizes[i] and all_tie(kind, scan.queries, i):
            return blocks
        if due and not _make_room(scan, group.lists, order, i, k):
            return block
    refine(scan, group.lists, order, i, i + 1, k, k + STEP)
    return blocks
