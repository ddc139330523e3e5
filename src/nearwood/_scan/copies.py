"""Finds rows that are stored many times, so that a search for k neighbours looks at k of them and no more.

Copies tie, and ties go to the point stored first. Without this, a query near half a million zero rows would
measure them all: 15 to 70 times the usual time.

The copies of a row form a *family*, numbered from 1, which is their term COPY_OF. Families are found as rows
arrive, by a small table of recent rows. In each of its slots rows vote as in Boyer and Moore's majority
algorithm, so a frequent row stays. A copy that is missed is an ordinary point, which only costs time.
"""

import math

import numpy as np

from .._runtime.kernel import Kernel, as_int, inline, outline
from .._runtime.lanes import bits, like, load, lowest_bit, positions
from .._runtime.views import allocate, new_memory, on_stack, release, row_of
from .._search.batch import Batch, excludes_points, mask_excluded
from .._search.protocol import NOT_STORED, Query
from .codes import BLOCK, COPY_OF, SLACK, PointCodes, numbers_at
from .rows import AXES_AT_ONCE, StoredRows, read_rows

HASH_BITS = 24  #: as many as a float32 term holds exactly
_SLOTS = 512
_HASH, _NUMBER, _VOTES, _FAMILY = range(4)  # the columns of the table. An extra row counts the families.
_VOTES_FOR_FAMILY, _MOST_VOTES = 8, 64


def new_table(families: int = 0) -> np.ndarray:
    table = np.zeros((_SLOTS + 1, 4), np.int32)
    table[_SLOTS, _FAMILY] = families
    return table


@inline
def families_in(codes: PointCodes) -> int:
    return as_int(codes.recent[_SLOTS, _FAMILY])


@inline
def _are_equal(rows: StoredRows, number: int, other: int, room: np.ndarray) -> bool:
    """By value, as the metric sees them."""
    numbers = on_stack(np.int32(0), 4)
    numbers[0], numbers[1], numbers[2], numbers[3] = number, other, number, other
    read_rows(rows.number_type, rows, numbers, 2, room, 2)
    differing = 0
    for at in range(0, len(room), 2 * AXES_AT_ONCE):
        differing |= bits(load(room, at, AXES_AT_ONCE) != load(room, at + AXES_AT_ONCE, AXES_AT_ONCE))
    return differing == 0


@Kernel
def find_families(codes: PointCodes, rows: StoredRows, start: int, stop: int) -> None:
    """For these new rows, replace the hash in COPY_OF by the row's family, or by 0."""
    memory = new_memory()
    room = allocate(memory, 0.0, 2 * len(codes.centre))
    for number in range(start, stop):
        hashed = as_int(codes.terms[number // BLOCK, COPY_OF, number % BLOCK])
        slot, family = row_of(codes.recent, hashed % _SLOTS), 0
        held = slot[_VOTES] > 0 and slot[_NUMBER] < number  # an interrupted insert leaves later numbers
        if held and slot[_HASH] == hashed and _are_equal(rows, number, slot[_NUMBER], room):
            slot[_VOTES] = min(slot[_VOTES] + 1, _MOST_VOTES)
            is_new_family = slot[_VOTES] >= _VOTES_FOR_FAMILY and not slot[_FAMILY]
            if is_new_family and families_in(codes) < 1 << HASH_BITS:
                slot[_FAMILY] = codes.recent[_SLOTS, _FAMILY] = families_in(codes) + 1
            family = as_int(slot[_FAMILY])
        elif held and slot[_VOTES] > 1:
            slot[_VOTES] -= 1
        else:
            slot[_HASH], slot[_NUMBER], slot[_VOTES], slot[_FAMILY] = hashed, number, 1, 0
        codes.terms[number // BLOCK, COPY_OF, number % BLOCK] = family
    release(memory)


@inline
def follow_moves(codes: PointCodes, first: int, numbers: np.ndarray) -> None:
    """The rows from `first` on are about to replace these, which can then no longer stand for a family."""
    for i in range(len(numbers)):
        codes.terms[numbers[i] // BLOCK, SLACK, numbers[i] % BLOCK] = math.nan
    for at in range(_SLOTS):
        number = codes.recent[at, _NUMBER]
        if first <= number < first + len(numbers):
            codes.recent[at, _NUMBER] = numbers[number - first]
        elif math.isnan(codes.terms[number // BLOCK, SLACK, number % BLOCK]):
            codes.recent[at, _VOTES] = 0


@outline
def hide_late_copies(
    codes: PointCodes, issued: int, batch: Batch, block: int, k: int, seen: np.ndarray, slacks: np.ndarray
) -> None:
    """Give a slack of NaN to a block's points that come after k + 1 of their family, as `seen` counts them.

    One of those may be the query's own point. Points that are removed or not allowed do not count.
    """
    families = load(codes.terms, (block, COPY_OF, 0), BLOCK)
    places = positions(families) + block * BLOCK
    members = bits((families > 0) & (load(slacks, 0, BLOCK) >= 0) & (places < issued))
    if excludes_points(batch):
        anyone, numbers = Query(0, batch.points, 0.0, NOT_STORED), numbers_at(codes, places)
        members &= bits(mask_excluded(batch, anyone, like(families, 0), numbers) == 0)
    while members:
        lane, members = lowest_bit(members), members & (members - 1)
        family = as_int(codes.terms[block, COPY_OF, lane])
        if seen[family] > k:
            slacks[lane] = math.nan
        else:
            seen[family] += 1
