"""Sweeps the codes for a group of queries, and shortlists the points that may matter to each.

The group takes each block in turn, while it is in the cache. A query whose list fills up, with ties
or within a wide radius, drops out and later goes on alone, emptying its list into the collector.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline, outline, replaced, split_by
from .._runtime.lanes import Vector, assume, bits, load, lowest_bit, positions, splat, store
from .._runtime.views import Memory, allocate, on_stack, row_of, zeroed
from .._search.batch import (
    excludes_points,
    mask_excluded,
    query_at,
)
from .._search.select import STEP
from .codes import (
    BLOCK,
    POINT_TERMS,
    QUERY_TERMS,
    SLACK,
    Filter,
    add_word,
    encode,
    length_of,
    lower_bound,
    query_bias,
    query_levels,
    raised,
    set_query_terms,
    upper_bound,
)
from .refine import Scan, refine
from .shortlist import Shortlists, add, new_shortlists

TILE = 4  #: queries that share each load of a block's words
_TILE_LANES = TILE * BLOCK


class Group(NamedTuple):
    """One thread's room for a group of queries."""

    words: np.ndarray  #: [query, group of four axes]
    starts: np.ndarray  #: of each query's sums
    terms: np.ndarray  #: [query, term]
    resume: np.ndarray  #: the first block that each query has not seen
    held_cuts: np.ndarray  #: of those that dropped out
    lists: Shortlists
    scaled: np.ndarray


@outline
def new_group(memory: Memory, scan: Scan, queries: int, capacity: int) -> Group:
    rows, axes = (queries + TILE - 1) // TILE * TILE, len(scan.codes.centre)
    words = zeroed(allocate(memory, np.int32(0), (rows, axes // 4)))
    starts = zeroed(allocate(memory, np.int32(0), rows))
    terms = zeroed(allocate(memory, np.float32(0), (rows, QUERY_TERMS)))
    resume, held_cuts = allocate(memory, 0, rows), allocate(memory, np.float32(0), rows)
    lists = new_shortlists(memory, rows, capacity, 2 * BLOCK)
    return Group(words, starts, terms, resume, held_cuts, lists, allocate(memory, 0.0, axes))


@inline
def blocks_of(scan: Scan) -> int:
    return (scan.issued + BLOCK - 1) // BLOCK


@inline
def _assume_layout(scan: Scan, group: Group) -> None:
    assume(scan.codes.words.shape[2] == BLOCK)
    assume(scan.codes.terms.shape[1] == POINT_TERMS)
    assume(scan.codes.terms.shape[2] == BLOCK)
    assume(group.terms.shape[1] == QUERY_TERMS)


@split_by(add_word, inlined=False)
def encode_query(kind: Filter, scan: Scan, group: Group, i: int, row: int) -> None:
    levels, words = query_levels(kind, len(group.scaled)), row_of(group.words, i)
    rounded = encode(kind, scan.codes, scan.queries, row, levels, query_bias(kind), group.scaled, words)
    group.starts[i] = set_query_terms(kind, scan.codes, rounded, scan.sign, row_of(group.terms, i))


@inline
def _passing(scan: Scan, group: Group, i: int, block: int, sums: Vector) -> tuple[Vector, int]:
    """The lower_bound raised distances, and a bit for each point whose interval may reach the cut."""
    lower_bounds = lower_bound(scan.kind, sums, scan.codes.terms, block, row_of(group.terms, i))
    reach = load(scan.codes.terms, (block, SLACK, 0), BLOCK) + np.float32(
        group.lists.cuts[i] + group.terms[i, SLACK]
    )
    if scan.sign > 0:
        return lower_bounds, bits(lower_bounds <= raised(scan.kind, reach))
    return lower_bounds, bits((reach >= 0) | (lower_bounds >= raised(scan.kind, reach)))


@inline
def _admit(scan: Scan, group: Group, row: int, i: int, block: int, lower_bounds: Vector, chosen: int) -> bool:
    """Put the chosen points on a list. True if it is now due to be thinned."""
    lists, numbers = group.lists, positions(lower_bounds) + block * BLOCK
    lows = length_of(scan.kind, max(lower_bounds, 0)) * scan.sign
    chosen &= bits(numbers < scan.issued)
    if excludes_points(scan.batch):
        chosen &= bits(mask_excluded(scan.batch, query_at(scan.batch, row, 0.0), lows, numbers) < math.inf)
    worst = upper_bound(scan.kind, lower_bounds, scan.codes.terms, block, row_of(group.terms, i))
    highs = length_of(scan.kind, max(worst, 0)) * scan.sign
    slacks = load(scan.codes.terms, (block, SLACK, 0), BLOCK) + group.terms[i, SLACK]
    lists.sizes[i] = add(lists, i, lists.sizes[i], lows - slacks, highs + slacks, numbers, chosen)
    return lists.sizes[i] >= lists.dues[i]


@inline
def _make_room(scan: Scan, lists: Shortlists, order: np.ndarray, i: int, k: int) -> bool:
    refine(scan, lists, order, i, i + 1, k, lists.capacity // 2)
    return lists.sizes[i] <= lists.capacity // 2


@inline
def _sweep_tiles(scan: Scan, group: Group, order: np.ndarray, k: int) -> None:
    kind, words, cuts = scan.kind, scan.codes.words, group.lists.cuts
    lower_bounds, chosen = on_stack(np.float32(0), _TILE_LANES), on_stack(0, TILE)
    for block in range(blocks_of(scan)):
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
                lower, chosen[member] = _passing(scan, group, first + member, block, sums)
                store(lower_bounds, member * BLOCK, lower)
                passed |= (chosen[member] != 0) << member
            while passed:
                member, passed = lowest_bit(passed), passed & (passed - 1)
                i, these = first + member, load(lower_bounds, member * BLOCK, BLOCK)
                if _admit(scan, group, order[i], i, block, these, chosen[member]):  # noqa: SIM102
                    if not _make_room(scan, group.lists, order, i, k):
                        group.resume[i], group.held_cuts[i], cuts[i] = block + 1, cuts[i], math.nan


@split_by(add_word, inlined=False)
def sweep_together(kind: Filter, scan: Scan, group: Group, order: np.ndarray, k: int) -> None:
    """Fill and thin the lists of all the group's queries."""
    scan = replaced(scan, "kind", kind)
    _assume_layout(scan, group)
    for i in range(len(order), len(group.lists.cuts)):
        group.lists.cuts[i] = math.nan  # fails every test, so the rest of the last tile takes nothing
    if scan.sign > 0:  # a copy for each direction keeps that test out of the inner loop
        _sweep_tiles(replaced(scan, "sign", 1.0), group, order, k)
    else:
        _sweep_tiles(replaced(scan, "sign", -1.0), group, order, k)
    refine(scan, group.lists, order, 0, len(order), k, k + STEP)


@split_by(add_word, inlined=False)
def sweep_alone(kind: Filter, scan: Scan, group: Group, order: np.ndarray, i: int, k: int, block: int) -> int:
    """Go on from this block until the list is full. Gives the first block not seen."""
    scan, words, blocks = replaced(scan, "kind", kind), scan.codes.words, blocks_of(scan)
    _assume_layout(scan, group)
    while block < blocks:
        sums = splat(group.starts[i], BLOCK)
        for word in range(words.shape[1]):
            sums = add_word(scan.kind, sums, load(words, (block, word, 0), BLOCK), group.words[i, word])
        lower_bounds, chosen = _passing(scan, group, i, block, sums)
        due, block = chosen != 0 and _admit(scan, group, order[i], i, block, lower_bounds, chosen), block + 1
        if due and not _make_room(scan, group.lists, order, i, k):
            return block
    refine(scan, group.lists, order, i, i + 1, k, k + STEP)
    return blocks
