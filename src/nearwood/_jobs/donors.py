"""The nearest donors for the gaps in a table, which are NaN.

A *receiver* is a row with gaps. A *donor* for one of them is a stored row that has a value in that column,
and shares another with the receiver. Two rows are as far apart as the root mean square of their differences
in the columns that both have.

So the distance depends on both rows' *patterns* of gaps. Where many receivers with one pattern meet many
donors with one pattern, it is Euclidean, and a tree finds them. All other pairs are swept.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.contents import checked_contents
from .._core.limits import require_memory
from .._core.results import MISSING, Neighbors
from .._core.store import Store
from .._core.validate import check_coordinates
from .._runtime.threads import in_slices
from .._runtime.views import aligned_empty, as_kernel_array
from .._search.index import rows_by_group
from .._search.unique_rows import UniqueRows, find_piles, find_unique_rows
from . import knn
from .donor_kernels import (
    BLOCK,
    LEAST_SLACK,
    SLACK_PER_SQUARE,
    Best,
    Blocks,
    Receivers,
    offer_blocks,
    offer_listed,
)

#: With one pattern each, from which on a tree is the faster.
MANY_DONORS, MANY_RECEIVERS = 4096, 512
_LARGEST = 1e150  # as for a tree: squares must not overflow
# In the sweep's units. Its sums must fit a float32, and so must flags beside times in nanoseconds.
_SPREAD, _FARTHEST_SWEPT = 1e9, 1e15
_LEAST_UNIT = 1e-140  # of the sweep, so that a gap whose square underflows is within the least slack
_CENTRED_ROWS = 1024
_RECEIVERS_PER_BLOCK, _STEPS_PER_CALL = 64, 1 << 30


def _patterns(gaps: np.ndarray) -> UniqueRows:
    return find_unique_rows(np.packbits(gaps, axis=1).astype(np.float64))


def _common(patterns: UniqueRows, least: int) -> list[np.ndarray]:
    """The rows of each pattern that has so many, the commonest first."""
    rows = np.flatnonzero((patterns.sizes >= least)[patterns.of_row])
    return sorted(rows_by_group(rows, patterns.of_row[rows]).values(), key=len, reverse=True)


def _checked(points: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    check_coordinates(np.where(gaps, 0, points), "X", _LARGEST)
    return as_kernel_array(points, np.float64)


def _piles(points: np.ndarray) -> UniqueRows | None:
    return find_piles(len(points), lambda rows: points.take(rows, axis=0))


def _among_first_copies(points: np.ndarray, k: int) -> np.ndarray:
    """The rows that have fewer than k copies before them. Ties go to the lower row, so no other can win."""
    if (piles := _piles(points)) is None:
        return np.arange(len(points))
    starts = (piles.sizes.cumsum() - piles.sizes).repeat(piles.sizes)
    return np.sort(piles.of_row.argsort(kind="stable")[np.arange(len(points)) - starts < k])


class _Group(NamedTuple):
    rows: np.ndarray  #: ascending
    blocks: Blocks
    gaps: np.ndarray | None  #: their pattern, if they have just one


class Donors:
    """The stored rows, which must have a value in every column between them. They must not change."""

    def __init__(self, points: np.ndarray, k: int) -> None:
        gaps = np.isnan(points)
        self.points, self.k = _checked(points, gaps), k
        sample = self.points[:: 1 + len(points) // _CENTRED_ROWS]
        middle = np.count_nonzero(sample == sample, axis=0) // 2
        self._centre = np.nan_to_num(np.sort(sample, axis=0)[middle, np.arange(len(middle))])
        spread = float(np.fmax.reduce(np.abs(self.points - self._centre), axis=None))
        self._scale = 1 / max(spread / _SPREAD, _LEAST_UNIT)

        able = _among_first_copies(self.points, k)
        common = [able[rows] for rows in _common(_patterns(gaps[able]), MANY_DONORS)]
        self._groups = [_Group(rows, self._blocks(rows), gaps[rows[0]].copy()) for rows in common]
        rare = np.setdiff1d(able, np.concatenate(common), assume_unique=True) if common else able
        self._groups.append(_Group(rare, self._blocks(rare), None))

    def _swept(self, points: np.ndarray) -> np.ndarray:
        """Clipping brings a far receiver nearer to every donor, so it rules none out."""
        scaled = (points - self._centre) * self._scale
        return scaled.clip(-_FARTHEST_SWEPT, _FARTHEST_SWEPT, out=scaled).astype(np.float32)

    def _blocks(self, rows: np.ndarray) -> Blocks:
        """Shuffled, since in a sorted table each donor could be nearer than the last."""
        count, columns = -(-len(rows) // BLOCK), self.points.shape[1]
        shuffled = np.resize(np.random.default_rng(0).permutation(rows), count * BLOCK)
        table = self._swept(self.points[shuffled])
        table[len(rows) :] = np.nan
        values = aligned_empty((count, columns, BLOCK), np.float32)
        values[:] = table.reshape(count, BLOCK, columns).swapaxes(1, 2)
        return Blocks(values, (values == values).sum(axis=1, dtype=np.float32), shuffled.reshape(-1, BLOCK))

    def _receivers(self, points: np.ndarray, gaps: np.ndarray) -> Receivers:
        """docs/proofs.md derives the margins."""
        points, columns = _checked(points, gaps), np.logical_not(gaps).argsort(axis=1, kind="stable")
        values = np.take_along_axis(self._swept(points), columns, axis=1)
        stretch = (1.002 + 3e-7 * points.shape[1]) * self._scale**2
        slacks = np.nansum(SLACK_PER_SQUARE * values * values + LEAST_SLACK, axis=1)
        return Receivers(points, columns, np.append(0, gaps.sum(axis=1).cumsum()), values, stretch, slacks)

    def nearest(self, points: np.ndarray, threads: int) -> Neighbors:
        """The k nearest donors for each gap of these rows, in the order in which `np.isnan` marks them."""
        gaps, k = np.isnan(points), self.k
        if (piles := _piles(points)) is not None:
            places = gaps[piles.first_rows].cumsum().reshape(-1, points.shape[1]) - 1
            found = self.nearest(points[piles.first_rows], threads)
            return Neighbors(*(part[places[piles.of_row][gaps]] for part in found))
        receivers = self._receivers(points, gaps)
        shape = int(receivers.first_gaps[-1]), k
        require_memory(40 * shape[0] * k, f"{k:,} donors for {shape[0]:,} gaps", "ask for fewer neighbours")
        best = Best(np.full(shape, np.inf), np.full(shape, MISSING))
        common = _common(_patterns(gaps), MANY_RECEIVERS) if len(self._groups) > 1 else []
        for group in self._groups:
            pending = np.ones(len(points), np.bool_)
            if group.gaps is not None:
                pending = (gaps & ~group.gaps).any(axis=1) & ~(gaps | group.gaps).all(axis=1)
                for chosen in common:
                    shared = ~(gaps[chosen[0]] | group.gaps)
                    if pending[chosen[0]] and self._search(group, shared, receivers, chosen, best, threads):
                        pending[chosen] = False
            self._sweep(group.blocks, receivers, np.flatnonzero(pending), best, threads)
        order = np.lexsort((best.rows, best.keys))
        keys, rows = (np.take_along_axis(part, order, axis=1) for part in best)
        return Neighbors(np.sqrt(keys), rows)

    def _search(
        self, group: _Group, shared: np.ndarray, receivers: Receivers, chosen: np.ndarray, best: Best,
        threads: int,
    ) -> bool:  # fmt: skip
        """Offer the nearest of the group by a tree of the shared columns, if a tree takes their values."""
        try:
            points = self.points[group.rows].compress(shared, axis=1)
            store = Store(checked_contents(points, "euclidean", None, None, "variance", "auto", threads))
        except ValueError:  # they are all tiny
            return False
        first = receivers.first_gaps[chosen]
        gaps = first[:, None] + np.arange(receivers.first_gaps[chosen[0] + 1] - first[0])
        reach = np.sqrt(best.keys[gaps, 0].max(axis=1) * shared.sum()) * (1 + 1e-9)
        queries, k = receivers.points[chosen].compress(shared, axis=1), best.keys.shape[1]
        found = knn.best(store, knn.plan_nearest, k, queries, reach, None)
        listed = np.where(found.found, group.rows.take(found.ids, mode="clip"), -1)

        def offer(rows: slice) -> None:
            offer_listed(self.points, listed[rows], receivers, chosen[rows], best)

        in_slices(offer, len(chosen), threads, 1 + _STEPS_PER_CALL // (64 * k * len(shared)), grain=1024)
        return True

    def _sweep(
        self, blocks: Blocks, receivers: Receivers, chosen: np.ndarray, best: Best, threads: int
    ) -> None:
        at_once = 1 + min(_RECEIVERS_PER_BLOCK, _STEPS_PER_CALL // (1 + blocks.values.size))
        offer = partial(offer_blocks, self.points, blocks, receivers)
        in_slices(lambda rows: offer(chosen[rows], best), len(chosen), threads, at_once)
