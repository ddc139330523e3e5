"""The minimum spanning tree, by Borůvka's algorithm (`_search/forest.py`).

With `min_points` above 1, distances are mutual reachabilities (Campello, Moulavi and Sander, 2013).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.queries import Limit
from .._core.results import SpanningTree
from .._core.search import Search
from .._core.store import Store
from .._runtime.threads import in_parallel
from .._search.conversions import keys_to_distances
from .._search.forest import (
    Edges,
    Forest,
    Lists,
    list_doubtful,
    merge_components,
    new_forest,
    renew_edges,
    take_lists,
)
from .._search.spaces import Integers
from .._tree.index import TreeIndex
from .._tree.leafwise import Leaves
from .._tree.lightest import FindLightest, Labels, label_boxes, new_labels
from .all_points import nearest_apart, nearest_lists, own_search, require_distances
from .knn import plan_nearest

_SPARE_ON_A_TREE, _SPARE_IN_A_SCAN = 4, 12  # neighbours listed beyond those that set the core distance
_LONGEST_LIST, _NEIGHBOURS_AT_ONCE = 31, 1 << 22
_POINTS_PER_THREAD = 16384
_NOBODY = -1


def _first_lists(search: Search, min_points: int) -> tuple[Lists, np.ndarray]:
    """Each point's list, and its core key."""
    count, spare = search.rows, _SPARE_ON_A_TREE if isinstance(search.engine, TreeIndex) else _SPARE_IN_A_SCAN
    width = min(min_points - 1 + spare, _LONGEST_LIST, count - 1)
    if min_points - 1 <= width:
        lists = nearest_lists(search, width)
        return lists, lists.keys[:, min_points - 2].copy() if min_points > 1 else np.zeros(count, np.uint64)
    lists = Lists(np.empty((count, width), np.int64), np.empty((count, width), np.uint64))
    cores, step = np.empty(count, np.uint64), 1 + _NEIGHBOURS_AT_ONCE // min_points
    for rows in (slice(start, start + step) for start in range(0, count, step)):
        numbers, keys = nearest_lists(search.part(rows), min_points - 1)
        lists.numbers[rows], lists.keys[rows], cores[rows] = numbers[:, :width], keys[:, :width], keys[:, -1]
    return lists, cores


def _settle_by_walk(leaves: Leaves, labels: Labels, forest: Forest, resting: int) -> None:
    label_boxes(leaves.tree, leaves.filled, forest, labels)
    leaves.walk(FindLightest(forest, labels, resting))


def _settle_by_searches(search: Search, lists: Lists, forest: Forest, resting: int) -> None:
    """Give the points in doubt new lists from other components, and longer ones until no doubt is left."""
    found, k = np.empty(search.rows, np.int64), lists.keys.shape[1]
    numbers = found[: list_doubtful(forest, resting, found)]
    lists.numbers[numbers], lists.keys[numbers] = new = nearest_apart(search, numbers, forest.roots, k)
    take_lists(forest, numbers, new, 0, len(numbers))
    floors = forest.floors.copy()  # the longer lists are not kept, and so neither are their floors
    while count := list_doubtful(forest, resting, found):
        k = min(4 * k, search.rows)
        for numbers in np.array_split(found[:count], 1 + count * k // _NEIGHBOURS_AT_ONCE):
            take_lists(forest, numbers, nearest_apart(search, numbers, forest.roots, k), 0, len(numbers))
    forest.floors[:] = floors


def _edges_of(search: Search, min_points: int) -> Edges:
    count, [(metric, _)] = search.rows, search.queries.passes(search.plan.metric)
    lists, cores = _first_lists(search, min_points)
    forest, edges = new_forest(cores), Edges(np.empty(count - 1, np.uint64), np.empty(count - 1, np.int64))
    settle: Callable[[Forest, int], None] = partial(_settle_by_searches, search, lists)
    if isinstance(search.engine, TreeIndex):
        leaves = Leaves(search.engine, metric, search.threads)
        settle = partial(_settle_by_walk, leaves, new_labels(leaves))
    for_all = partial(in_parallel, start=0, stop=count, workers=search.threads, grain=_POINTS_PER_THREAD)
    for_all(partial(take_lists, forest, np.arange(count), lists))
    found, searches, choices = 0, False, np.empty(count, np.int32)
    while found < count - 1:
        resting = _NOBODY
        if searches:  # the largest component has the most to search, and the others' edges are enough
            settle(forest, resting := int(np.bincount(forest.roots).argmax()))
        before, found = found, merge_components(forest, resting, searches, choices, edges, found)
        searches |= 4 * (found - before) < count - before  # the lists alone no longer get far
        for_all(partial(renew_edges, forest, lists))
    weights = (
        edges.weights.astype(np.float64)
        if isinstance(metric.space, Integers)
        else edges.weights.view(np.float64)
    )
    keys_to_distances(metric.norm, weights)
    return Edges(weights, edges.ends)


def _ascending(edges: Edges) -> np.ndarray:
    """The order by weight and then by ends. Sorting only the ties again is five times as fast as lexsort."""
    order = edges.weights.argsort()
    rises = np.diff(edges.weights[order], prepend=-1.0, append=-1.0) != 0
    tied = np.flatnonzero(~(rises[:-1] & rises[1:]))
    by_ends = edges.ends[order[tied]].argsort()
    runs = rises[tied].cumsum()[by_ends]
    order[tied] = order[tied[by_ends[np.sort(runs << 32 | np.arange(len(tied))) & 0xFFFFFFFF]]]
    return order


def spanning_tree(store: Store, min_points: int) -> SpanningTree:
    with store.reading() as reading:
        require_distances(reading, "spanning_tree")
        ids = reading.contents.ids()
        if min_points > max(len(ids), 1):
            raise ValueError(f"min_points is {min_points:,}, but the tree has only {len(ids):,} points")
        if len(ids) < 2:
            return SpanningTree(np.empty(0), np.empty((0, 2), np.int64))
        with own_search(reading, plan_nearest, min_points + _SPARE_ON_A_TREE, Limit()) as search:
            edges = _edges_of(search, min_points)
    order = _ascending(edges)
    ends = edges.ends[order]
    return SpanningTree(edges.weights[order], np.column_stack([ids[ends >> 32], ids[ends & 0xFFFFFFFF]]))
