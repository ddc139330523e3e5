"""Groups identical rows into sites, so that a million copies of one row cost a search no more than one."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiler import Kernel


@Kernel
def _hash_rows(bits: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(bits)):
        state = np.uint64(0)
        for column in range(bits.shape[1]):
            state ^= bits[row, column]
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(29))) + np.uint64(1)
        hashes[row] = state


def fingerprints(points: np.ndarray) -> np.ndarray:
    """A number for each float64 row, the same for identical rows."""
    hashes = np.empty(len(points), np.uint64)
    _hash_rows(np.require(points, requirements=["C", "A", "W"]).view(np.uint64), hashes)
    return hashes


class Sites(NamedTuple):
    """The distinct rows, numbered in the order in which they first appear."""

    first_rows: np.ndarray
    of_row: np.ndarray
    sizes: np.ndarray


def find_sites(points: np.ndarray) -> Sites:
    hashes, rows = fingerprints(points), np.arange(len(points))
    ordered = np.sort(hashes)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(starts) == len(rows):
        return Sites(rows, rows, np.ones_like(rows))
    order, twins = hashes.argsort(), np.empty_like(rows)
    twins[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(rows)))
    later = np.flatnonzero(twins != rows)
    collided = later[(points[later] != points[twins[later]]).any(axis=1)]
    twins[collided] = collided
    is_first = twins == rows
    of_row = (is_first.cumsum() - 1)[twins]
    return Sites(np.flatnonzero(is_first), of_row, np.bincount(of_row))
