"""Finds the unique rows, so that a million copies of one row cost a job no more than one.

Rows are equal by value, so 0.0 equals -0.0. Many copies of one row are a *pile*.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, inline
from .._runtime.views import as_kernel_array, row_of

_MOST_PROBES = 64  # past this a row counts as unique, so that no input takes quadratic time
_COORDINATES_PER_CALL = 1 << 21
_SAMPLE_PER_ROOT, _REPEATS_IN_SAMPLE = 8, 16


@inline
def _by_value(bits: np.uint64) -> np.uint64:
    """A float's bits, without the sign of a zero."""
    return bits if bits << np.uint64(1) else np.uint64(0)


@inline
def _hash_of(bits: np.ndarray) -> np.uint64:
    state = np.uint64(0)
    for column in range(len(bits)):
        state ^= _by_value(bits[column])
        state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(29))) + np.uint64(1)
    return state


@Kernel
def _hash_rows(bits: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(bits)):
        hashes[row] = _hash_of(row_of(bits, row))


def _bits_of(points: np.ndarray) -> np.ndarray:
    return as_kernel_array(points, np.float64).view(np.uint64)


def fingerprints(points: np.ndarray) -> np.ndarray:
    """A number for each row, the same for equal rows."""
    hashes = np.empty(len(points), np.uint64)
    _hash_rows(_bits_of(points), hashes)
    return hashes


class UniqueRows(NamedTuple):
    """The unique rows, numbered in the order in which they first appear."""

    first_rows: np.ndarray
    of_row: np.ndarray
    sizes: np.ndarray

    @property
    def first_copies(self) -> np.ndarray:
        """For each row, the first that equals it."""
        return self.first_rows[self.of_row]


@Kernel
def _group_rows(bits: np.ndarray, table: np.ndarray, unique: UniqueRows, start: int, count: int) -> int:
    """Add the rows from `start` to the `count` unique ones so far, and give the new count.

    `table` begins as a power of two of zeros, and takes each unique row's number plus one.
    """
    for row in range(start, len(bits)):
        home, match = np.int64(_hash_of(row_of(bits, row)) >> np.uint64(1)), count
        for probe in range(_MOST_PROBES):
            place = (home + probe) & (len(table) - 1)
            if table[place] == 0:
                table[place] = count + 1
                break
            same, other = True, unique.first_rows[table[place] - 1]
            for column in range(bits.shape[1]):
                same &= _by_value(bits[row, column]) == _by_value(bits[other, column])
            if same:
                match = table[place] - 1
                break
        if match == count:
            unique.first_rows[match], unique.sizes[match], count = row, 0, count + 1
        unique.of_row[row] = match
        unique.sizes[match] += 1
    return count


def find_unique_rows(points: np.ndarray) -> UniqueRows:
    unique = UniqueRows(*np.empty((3, len(points)), np.int64))
    bits, table, count = _bits_of(points), np.zeros(2 << len(points).bit_length(), np.int32), 0
    step = 1 + _COORDINATES_PER_CALL // (1 + bits.shape[1])
    for start in range(0, len(bits), step):
        count = _group_rows(bits[: start + step], table, unique, start, count)
    return UniqueRows(unique.first_rows[:count], unique.of_row, unique.sizes[:count])


def find_piles(count: int, rows_at: Callable[[np.ndarray], np.ndarray]) -> UniqueRows | None:
    """The unique ones among so many rows, or None where a sample shows that copies are too few to matter.

    A job that met each copy of a pile of m from each other would take m² steps, so piles matter from about
    2√count rows. The sample finds those, and also small ones that between them hold most of the rows.
    """
    size = min(_SAMPLE_PER_ROOT * math.isqrt(count), count)
    if size <= _REPEATS_IN_SAMPLE:
        return None
    # Random steps, since copies may follow each other or come at even intervals.
    steps = 1 + fingerprints(np.arange(size)[:, None]).view(np.int64) % (2 * count // size - 1)
    sample = steps.cumsum() - 1
    sampled = find_unique_rows(rows_at(sample[sample < count]))
    if len(sampled.of_row) - len(sampled.sizes) < _REPEATS_IN_SAMPLE:
        return None
    unique = find_unique_rows(rows_at(np.arange(count)))
    return unique if len(unique.sizes) < count else None
