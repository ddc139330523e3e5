"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in memory that follows the points and not the pairs.

A *core* point has enough points within the radius. Core points within the radius of each other share a
cluster. Any other point joins the first cluster that reaches it, or is noise.
"""

import math
from typing import NamedTuple

import numpy as np

from .._core.engines import may_change_engine
from .._core.limits import require_room
from .._core.plan import plan_for
from .._core.queries import Limit
from .._core.search import Search
from .._core.store import Reading, Store
from .._core.validate import as_radii
from .._search.components import flatten, join_neighbours
from .._search.forest import NO_EDGE, Lists
from .._search.protocol import NO_POINT
from .._search.ranges import reach_within
from .._search.spaces import GREATEST_EXACT_INTEGER
from .._search.unique_rows import UniqueRows
from .._tree.leafwise import Leaves
from .._tree.linking import AttachBorders, FindCores, LinkCores, new_links
from .all_points import nearest_apart, nearest_lists, own_search, renumbered, require_distances
from .hierarchy import NOISE
from .piles import stored_piles
from .radius import chunks_of, counts_of, plan_unordered_hits

_FEWEST_LISTED, _MOST_LISTED, _HITS_AT_ONCE = 8, 31, 1 << 20
_BYTES_PER_POINT = 20  # beside copies of its coordinates
_NEVER = np.iinfo(np.int64).max


class Clusters(NamedTuple):
    labels: np.ndarray
    core: np.ndarray


class Threshold(NamedTuple):
    """What makes a core point, in whole units, so that no sum depends on its order."""

    needed: int
    weights: np.ndarray | None


def _threshold(min_points: int, weights: np.ndarray | None, count: int) -> Threshold:
    if weights is None:
        return Threshold(min(min_points, count + 1), None)
    # Any weight above this makes a core point regardless. Rounding up lets ten weights of 0.1 reach 1.
    weights = np.minimum(weights, min_points - weights[weights < 0].sum())
    shift = 61 - math.frexp(np.abs(weights).sum() + min_points)[1]
    units = np.ceil(np.ldexp(weights, shift)).astype(np.int64)
    return Threshold(math.ceil(math.ldexp(min_points, shift)), units)


def _for_piles(threshold: Threshold, piles: UniqueRows) -> Threshold:
    """A pile weighs as much as its points."""
    totals = np.zeros(len(piles.sizes), np.int64)
    np.add.at(totals, piles.of_row, 1 if threshold.weights is None else threshold.weights)
    return Threshold(threshold.needed, totals)


def _by_walks(leaves: Leaves, reach: float, threshold: Threshold, parents: np.ndarray) -> np.ndarray:
    """Sets the core points' roots, and gives those of the border points too."""
    links, (needed, weights) = new_links(leaves, reach, parents), threshold
    enough = needed if weights is None or weights.min() >= 0 else _NEVER
    laid_out = None if weights is None else weights.take(leaves.tree.numbers, mode="clip")
    leaves.walk(FindCores(links, needed, laid_out, enough))
    order = np.empty(leaves.tree.planes.size, np.int32)
    order[leaves.filled] = np.arange(len(leaves.filled))
    leaves.walk(LinkCores(links, order))
    flatten(parents)
    owners = parents.copy()
    leaves.walk(AttachBorders(links, owners))
    return owners


def _reduced_over_hits(search: Search, rows: np.ndarray, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
    """For each of these rows, its own value combined with those of its hits."""
    plan = plan_for(search.contents.settings.geometry, plan_unordered_hits, False)
    part, results = search.part(rows)._replace(plan=plan), values[rows]
    counts = counts_of(part)
    for chunk, hits in chunks_of(part, counts, _HITS_AT_ONCE):
        ufunc.at(results[chunk], np.repeat(np.arange(len(hits)), counts[chunk]), values[hits.ids])
    return results


def _cores_of(search: Search, threshold: Threshold, lists: Lists) -> np.ndarray:
    """A list that is not full has all of its point's neighbours. Others are counted only if need be."""
    (needed, weights), listed = threshold, lists.keys != NO_EDGE
    full = np.flatnonzero(listed[:, -1])
    if weights is not None:
        totals = weights + (weights[lists.numbers] * listed).sum(axis=1)
        full = full if weights.min() < 0 else full[totals[full] < needed]
        totals[full] = _reduced_over_hits(search, full, np.add, weights)
    else:
        totals = 1 + listed.sum(axis=1)
        if needed > 1 + listed.shape[1]:
            totals[full] = 1 + counts_of(search.part(full))
    return totals >= needed


def _by_searches(search: Search, threshold: Threshold, parents: np.ndarray) -> np.ndarray:
    """The same on any engine: link each core point to a few nearest, until no component has one outside."""
    first = nearest_lists(search, search.plan.k)
    core, full = _cores_of(search, threshold, first), first.keys[:, -1] != NO_EDGE
    searching = parents[core] = np.flatnonzero(core)
    links = np.where(core[first.numbers[core]], first.numbers[core], searching[:, None])
    lists, unfinished = Lists(links, first.keys[core]), core.copy()
    while len(searching):
        join_neighbours(parents, searching, lists.numbers)
        flatten(parents)
        unfinished[searching] = lists.keys[:, -1] != NO_EDGE
        # The component with the most to do rests for a round, since the others find any link to it.
        resting = np.bincount(parents[unfinished], minlength=1).argmax()
        searching = np.flatnonzero(unfinished & (parents != resting))
        lists = nearest_apart(search, searching, parents, _FEWEST_LISTED, core)
    owners = np.where(core, parents, parents[first.numbers].min(axis=1))
    crowded = np.flatnonzero(full & ~core)
    owners[crowded] = _reduced_over_hits(search, crowded, np.minimum, parents)
    return owners


def _roots(reading: Reading, radius: float, listed: int, threshold: Threshold) -> tuple[np.ndarray, ...]:
    """Those of the core points alone, and those of all points in clusters. Others have NO_POINT."""
    index, settings = reading.contents.index, reading.contents.settings
    if not len(parents := np.full(len(index), NO_POINT)):
        return parents, parents
    geometry, threads = settings.geometry, settings.threads_for(len(index) ** 2 * settings.geometry.axes // 8)
    reach = reach_within(geometry.norm, radius, geometry.limits_are_keys)
    # A search copies the points as its queries. Walks need it only to choose the engine or the kind of key.
    if may_change_engine(settings) or not index.has_boxes or reach >= GREATEST_EXACT_INTEGER:
        search = own_search(reading, listed, Limit(radius))
        floats_do = search.queries.integer_rows is None or reach < GREATEST_EXACT_INTEGER
        if not (floats_do and (index := search.engine).has_boxes):
            return parents, _by_searches(search, threshold, parents)
    return parents, _by_walks(index.leaves(geometry.nearness, threads), reach, threshold, parents)


def clusters(store: Store, radius: float, min_points: int, weights: np.ndarray | None = None) -> Clusters:
    """Clusters are numbered in the order of their first core points, as scikit-learn's are."""
    if np.ndim(radius):
        raise ValueError("r must be one number, since each pair has two ends")
    with store.reading() as reading:
        require_distances(reading, "clusters")
        listed = min(max(min_points - 1, _FEWEST_LISTED), _MOST_LISTED)
        contents = reading.contents
        require_room(len(contents.index), _BYTES_PER_POINT + 12 * contents.settings.geometry.axes)
        if weights is None and (groups := contents.groups()) is not None and (groups < 0).any():
            weights = 1.0 * (groups > 0)  # so that no skipped row is a core point
        threshold = _threshold(min_points, weights, len(contents.index))
        if piles := stored_piles(contents):
            threshold = _for_piles(threshold, piles)
        with renumbered(reading, piles and piles.first_rows) as unique:
            parents, owners = _roots(unique, float(as_radii(radius, 0, "r")), listed, threshold)
    roots = np.flatnonzero(parents == np.arange(len(parents), dtype=np.int32))
    label_of_root = np.empty(len(parents) + 1, np.int64)
    label_of_root[roots], label_of_root[-1] = np.arange(len(roots)), NOISE
    rows = slice(None) if piles is None else piles.of_row
    return Clusters(label_of_root.take(owners[rows], mode="clip"), parents[rows] != NO_POINT)
