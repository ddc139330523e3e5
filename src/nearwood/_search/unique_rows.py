"""Finds the unique rows, so that a million copies of one row cost a search no more than one."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, inline
from .._runtime.views import as_kernel_array, row_of

_MOST_PROBES = 64  # past this a row counts as unique, so that no input takes quadratic time


@inline
def _hash_of(bits: np.ndarray) -> np.uint64:
    state = np.uint64(0)
    for column in range(len(bits)):
        state ^= bits[column]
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
    """A number for each row, the same for identical rows."""
    hashes = np.empty(len(points), np.uint64)
    _hash_rows(_bits_of(points), hashes)
    return hashes


class UniqueRows(NamedTuple):
    """The unique rows, numbered in the order in which they first appear."""

    first_rows: np.ndarray
    of_row: np.ndarray
    sizes: np.ndarray


@Kernel
def _group_rows(bits: np.ndarray, table: np.ndarray, unique: UniqueRows) -> int:
    """`table` has a power of two of zeros, and takes each unique row's number plus one. Counts them."""
    count = 0
    for row in range(len(bits)):
        home, match = np.int64(_hash_of(row_of(bits, row)) >> np.uint64(1)), count
        for probe in range(_MOST_PROBES):
            place = (home + probe) & (len(table) - 1)
            if table[place] == 0:
                table[place] = count + 1
                break
            same, other = True, unique.first_rows[table[place] - 1]
            for column in range(bits.shape[1]):
                same &= bits[row, column] == bits[other, column]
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
    count = _group_rows(_bits_of(points), np.zeros(2 << len(points).bit_length(), np.int32), unique)
    return UniqueRows(unique.first_rows[:count], unique.of_row, unique.sizes[:count])
