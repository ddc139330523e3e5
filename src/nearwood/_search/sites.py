"""Groups identical rows into sites, so that a million copies of one row cost a search no more than one."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiler import Kernel, inline
from .._runtime.views import as_kernel_array, row_of

_MOST_PROBES = 64  # past this a row starts a site of its own, so that no input takes quadratic time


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


class Sites(NamedTuple):
    """The distinct rows, numbered in the order in which they first appear."""

    first_rows: np.ndarray
    of_row: np.ndarray
    sizes: np.ndarray


@Kernel
def _group_rows(bits: np.ndarray, table: np.ndarray, sites: Sites) -> int:
    """`table` has a power of two of zeros, and takes each site's number plus one. Gives the sites' count."""
    count = 0
    for row in range(len(bits)):
        home, site = np.int64(_hash_of(row_of(bits, row)) >> np.uint64(1)), count
        for probe in range(_MOST_PROBES):
            place = (home + probe) & (len(table) - 1)
            if table[place] == 0:
                table[place] = count + 1
                break
            same, other = True, sites.first_rows[table[place] - 1]
            for column in range(bits.shape[1]):
                same &= bits[row, column] == bits[other, column]
            if same:
                site = table[place] - 1
                break
        if site == count:
            sites.first_rows[site], sites.sizes[site], count = row, 0, count + 1
        sites.of_row[row] = site
        sites.sizes[site] += 1
    return count


def find_sites(points: np.ndarray) -> Sites:
    sites = Sites(*np.empty((3, len(points)), np.int64))
    count = _group_rows(_bits_of(points), np.zeros(2 << len(points).bit_length(), np.int32), sites)
    return Sites(sites.first_rows[:count], sites.of_row, sites.sizes[:count])
