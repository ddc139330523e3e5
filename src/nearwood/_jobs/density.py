"""Kernel density estimates, summed inside the search (`_search/kernel_sums.py`)."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.limits import require_room
from .._core.queries import Limit, prepared_queries
from .._core.search import Search, bound_search, new_search
from .._core.store import Reading, Store
from .._core.validate import as_choice
from .._search.kernel_sums import FRACTION_BITS, KernelShape, KernelSum
from .._search.metrics import Euclidean
from .._search.protocol import MISSING
from .all_points import among, require_distances
from .kernel_shapes import KERNEL_SHAPES, checked_bandwidth, log_mass
from .knn import best_of, plan_nearest
from .piles import repeated_questions, without_copies
from .radius import counts_of, plan_counts

_OCTAVES_PER_BAND, _BYTES_PER_QUERY = 16, 72
_VAST_LOG_MASS, _LARGEST_LOG = 100, 708
_ROWS_WORTH_A_TREE, _SAMPLED_ROWS, _WIDE_SHARE = 32, 4, 1 / 8


def _bands(weights: np.ndarray | None) -> Iterator[tuple[np.ndarray | None, float]]:
    """Weights of like size, as shares of their greatest, and that. Beside larger ones they round away."""
    if weights is None:
        yield None, 1.0
        return
    while (greatest := weights.max(initial=0)) > 0:
        band = weights >= math.ldexp(greatest, -_OCTAVES_PER_BAND)
        yield np.where(band, weights / greatest, 0), greatest
        weights = np.where(band, 0, weights)


def _on_a_tree_if_wide(search: Search) -> Search:
    """Where most points are in reach, a scan rules none out, and a tree sums them 5 times as fast."""
    if search.engine.has_boxes or search.rows < _ROWS_WORTH_A_TREE:
        return search
    sample = search.part(np.arange(_SAMPLED_ROWS) * search.rows // _SAMPLED_ROWS)
    if counts_of(sample).mean() < _WIDE_SHARE * len(search.engine):
        return search
    return search._replace(engine=search.contents.index_with_boxes(), orders={})


def _summed(
    reading: Reading, search: Search, shape: KernelShape, bandwidth: float, weights: np.ndarray | None,
    sizes: np.ndarray | None,
) -> np.ndarray:  # fmt: skip
    """`search` is one for the nearest point. `weights` and the `sizes` of piles are by point number."""
    if weights is not None:
        search = among(search, weights > 0)
    queries = search.queries
    nearest, radii = None, np.full(search.rows, math.nextafter(bandwidth, 0))
    if shape.halvings:
        found = best_of(search, 1, keyed=True)
        assert found.keys is not None and found.distances is not None
        if sizes is not None and queries.batch.own is not None:  # the nearest is then a copy
            found.keys[sizes > 1] = found.distances[sizes > 1] = 0
        nearest = np.where(found.ids == MISSING, 0, found.keys.view(np.float64))
        beyond = bandwidth * ((FRACTION_BITS + 2) / shape.halvings) ** (1 / shape.power)  # heights round to 0
        radii = (np.hypot if shape.power == 2 else np.add)(found.distances, beyond) * (1 + 1e-12)
    geometry, logs = reading.contents.settings.geometry, np.empty(search.rows)
    within = queries.batch._replace(radii=radii, by_key=False)
    collector = KernelSum(
        logs, shape, bandwidth**-shape.power, geometry.norm, isinstance(geometry.norm, Euclidean), nearest,
        *(None if column is None else column.reshape(-1, 1) for column in (weights, sizes)),
    )  # fmt: skip
    search = bound_search(reading, plan_counts(geometry, None), queries._replace(batch=within))
    _on_a_tree_if_wide(search).run(lambda: collector)
    return logs


def _log_sums(
    reading: Reading, search: Search, shape: KernelShape, bandwidth: float, shares: np.ndarray | None,
    sizes: np.ndarray | None = None,
) -> np.ndarray:  # fmt: skip
    """Of the heights at each query, times the points' `shares` or else their `sizes`."""
    search = search._replace(queries=search.queries._replace(integer_rows=None))  # heights are floats
    index, weights = reading.contents.index, None
    if piles := repeated_questions(search):
        search = search.part(piles.first_rows)
    if shares is not None:
        weights, sizes = np.zeros(index.issued), None
        weights[index.numbers()] = shares
    logs = np.full(search.rows, -math.inf)
    for band, size in _bands(weights):
        logs = np.logaddexp(logs, _summed(reading, search, shape, bandwidth, band, sizes) + math.log(size))
    return logs if piles is None else logs[piles.of_row]


def _log_sums_by_pile(
    reading: Reading, search: Search, shape: KernelShape, bandwidth: float, shares: np.ndarray | None
) -> np.ndarray:
    """A few queries are not worth a second index. Shares round by pile, so they take it in any batch."""
    contents, few = reading.contents, shares is None and search.rows < _ROWS_WORTH_A_TREE
    if few or (merged := without_copies(contents)) is None:
        return _log_sums(reading, search, shape, bandwidth, shares)
    (unique, piles), stored = merged, search.queries.batch.own is not None
    shares = None if shares is None else np.bincount(piles.of_row, shares)
    with unique.reading() as reading:
        queries = prepared_queries(reading.contents, search.plan, None, Limit()) if stored else search.queries
        search = bound_search(reading, search.plan, queries)
        logs = _log_sums(reading, search, shape, bandwidth, shares, piles.sizes)
    return logs[piles.of_row] if stored else logs


def log_mean_heights(
    store: Store, queries: ArrayLike | None, bandwidth: float, kernel: str, weights: np.ndarray | None = None
) -> Any:
    """The logarithm of the kernel's mean height over the points, for a kernel whose peak is 1.

    `weights` are aligned with the ids, finite and not negative. With them, `queries` must be given.
    """
    shape, bandwidth = KERNEL_SHAPES[as_choice(kernel, KERNEL_SHAPES, "kernel")], checked_bandwidth(bandwidth)
    with store.reading() as reading:
        require_distances(reading, "density")
        index = reading.contents.index
        if (count := len(index) - (queries is None)) < 1 and index.groups is None:
            raise ValueError(f"a density needs a point other than the query, but the tree has {len(index)}")
        search = new_search(reading, plan_nearest, 1, queries, Limit())
        require_room(search.rows, _BYTES_PER_QUERY)
        if weights is not None:
            shares = weights / weights.max()
            weights, count = shares / shares.sum(), 1
        log_count: Any = math.log(max(count, 1))
        if index.groups is not None:  # a query with nothing in its group has no density
            log_count = np.log(np.where(counts := counts_of(search), counts, np.nan))
        logs = _log_sums_by_pile(reading, search, shape, bandwidth, weights) - log_count
    return logs.reshape(search.shape)[()]


def density(store: Store, queries: ArrayLike | None, bandwidth: float, kernel: str, log: bool) -> Any:
    geometry = store.contents.settings.geometry
    kernel, bandwidth = as_choice(kernel, KERNEL_SHAPES, "kernel"), checked_bandwidth(bandwidth)
    mass = log_mass(kernel, bandwidth, geometry.axes, geometry.metric, geometry.p)
    logs = log_mean_heights(store, queries, bandwidth, kernel) - mass
    # In few dimensions, only a query far from all points comes to this, and its density is rightly 0.
    if not log and abs(mass) > _VAST_LOG_MASS and (np.isfinite(logs) & (abs(logs) > _LARGEST_LOG)).any():
        raise ValueError(f"in {geometry.axes:,} dimensions, no float holds these densities; pass log=True")
    return logs if log else np.exp(logs)
