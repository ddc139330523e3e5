"""The minimum spanning tree, by Borůvka's algorithm (`_search/forest.py`).

With `min_points` above 1, distances are mutual reachabilities (Campello, Moulavi and Sander, 2013).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.limits import require_room
from .._core.queries import Limit
from .._core.results import SpanningTree
from .._core.search import Search
from .._core.store import Reading, Store
from .._runtime.threads import in_parallel
from .._search.forest import (
    Edges,
    Forest,
    Lists,
    in_doubt,
    merge_components,
    new_forest,
    renew_edges,
    take_lists,
)
from .._search.index import Index
from .._search.measure import Metric
from .._search.ranges import keys_to_distances
from .._search.spaces import Integers
from .._search.unique_rows import UniqueRows
from .._tree.leafwise import Leaves
from .._tree.lightest import FindLightest, ForestLabels, label_boxes, new_labels
from .all_points import nearest_apart, nearest_lists, own_search, renumbered, require_distances
from .piles import store_of, stored_piles

_SPARE_NEIGHBOURS = 3  # listed beyond those that set the core distance
_SHORTEST_ON_A_TREE, _SHORTEST_IN_A_SCAN = 6, 15  # where searching again costs more
_LONGEST_LIST, _NEIGHBOURS_AT_ONCE = 31, 1 << 22
_POINTS_PER_THREAD = 16384
_BYTES_PER_POINT = 120  # beside its list and two copies of its coordinates
_NOBODY = -1


def _core_keys(lists: Lists, rows: slice, sizes: np.ndarray | None, min_points: int) -> np.ndarray:
    """The key within which each row has `min_points`. A point stands for `sizes` copies."""
    if sizes is None:
        return lists.keys[:, min_points - 2].copy() if min_points > 1 else np.zeros_like(lists.keys[:, 0])
    lacking = min_points - sizes[rows]
    columns = (sizes[lists.numbers[:, : min_points - 1]].cumsum(axis=1) < lacking[:, None]).sum(axis=1)
    return np.where(lacking > 0, lists.keys[np.arange(len(columns)), columns], 0)


def _list_width(index: Index, min_points: int) -> int:
    shortest = _SHORTEST_ON_A_TREE if index.has_boxes else _SHORTEST_IN_A_SCAN
    return min(max(min_points - 1 + _SPARE_NEIGHBOURS, shortest), _LONGEST_LIST, len(index) - 1)


def _first_lists(search: Search, min_points: int, sizes: np.ndarray | None) -> tuple[Lists, np.ndarray]:
    """Each point's list, and its core key."""
    count, width = search.rows, _list_width(search.engine, min_points)
    needed = min(min_points, count) - 1
    if needed <= width:
        lists = nearest_lists(search, width)
        return lists, _core_keys(lists, slice(None), sizes, min_points)
    lists = Lists(np.empty((count, width), np.int64), np.empty((count, width), np.uint64))
    cores, step = np.empty(count, np.uint64), 1 + _NEIGHBOURS_AT_ONCE // min_points
    for rows in (slice(start, start + step) for start in range(0, count, step)):
        longer = nearest_lists(search.part(rows), needed)
        lists.numbers[rows], lists.keys[rows] = longer.numbers[:, :width], longer.keys[:, :width]
        cores[rows] = _core_keys(longer, rows, sizes, min_points)
    return lists, cores


def _settle_by_walk(leaves: Leaves, labels: ForestLabels, forest: Forest, resting: int) -> None:
    label_boxes(leaves.tree, leaves.filled, forest, labels)
    leaves.walk(FindLightest(forest, labels, resting))


def _settle_by_searches(search: Search, lists: Lists, forest: Forest, resting: int) -> None:
    """Give the points in doubt new lists from other components, and longer ones until no doubt is left."""
    searching, k = forest.roots != resting, lists.keys.shape[1]
    numbers = np.flatnonzero(searching & in_doubt(forest, slice(None)))
    lists.numbers[numbers], lists.keys[numbers] = new = nearest_apart(search, numbers, forest.roots, k)
    take_lists(forest, numbers, new, 0, len(numbers))
    floors = forest.floors.copy()  # the longer lists are not kept, and so neither are their floors
    while k <= search.rows and len(found := np.flatnonzero(searching & in_doubt(forest, slice(None)))):
        k = min(4 * k, search.rows + 1)
        for numbers in np.array_split(found, 1 + len(found) * k // _NEIGHBOURS_AT_ONCE):
            take_lists(forest, numbers, nearest_apart(search, numbers, forest.roots, k), 0, len(numbers))
    forest.floors[:] = floors


def _edges_of(search: Search, metric: Metric, lists: Lists, cores: np.ndarray) -> Edges:
    count, groups = search.rows, search.queries.batch.groups
    wanted = count - (1 if groups is None else np.count_nonzero(np.bincount(groups)))
    forest, edges = new_forest(cores), Edges(np.empty(wanted, np.uint64), np.empty(wanted, np.int64))
    settle: Callable[[Forest, int], None] = partial(_settle_by_searches, search, lists)
    if leaves := search.engine.leaves(metric, search.threads):
        settle = partial(_settle_by_walk, leaves, new_labels(leaves))
    for_all = partial(in_parallel, start=0, stop=count, workers=search.threads, grain=_POINTS_PER_THREAD)
    for_all(partial(take_lists, forest, np.arange(count), lists))
    found, searches, choices = 0, False, np.empty(count, np.int32)
    while found < wanted:
        resting = _NOBODY
        if searches:  # the largest component has the most to search, and the others' edges are enough
            settle(forest, resting := int(np.bincount(forest.roots).argmax()))
        before, found = found, merge_components(forest, resting, searches, choices, edges, found)
        if searches and found == before:
            raise ValueError("the tree's file is damaged: its index misses some points")
        searches |= 4 * (found - before) <= wanted - before  # the lists alone no longer get far
        for_all(partial(renew_edges, forest, lists))
    return edges


def _with_copies(edges: Edges, cores: np.ndarray, piles: UniqueRows) -> Edges:
    """From the edges between the first of each point's copies. The others hang on it."""
    (weights, ends), firsts = edges, piles.first_rows
    copies = np.flatnonzero(piles.first_copies != np.arange(len(piles.of_row)))
    copied = piles.of_row[copies]
    between_firsts = firsts[ends >> 32] << 32 | firsts[ends & 0xFFFFFFFF]
    return Edges(np.append(weights, cores[copied]), np.append(between_firsts, firsts[copied] << 32 | copies))


def _spanned(reading: Reading, min_points: int, piles: UniqueRows | None) -> Edges:
    """The edges, with distances for weights."""
    with renumbered(reading, piles and piles.first_rows) as unique:
        search = own_search(unique, min(min_points + _SPARE_NEIGHBOURS, len(reading.contents.index)), Limit())
        lists, cores = _first_lists(search, min_points, piles and piles.sizes)
        if piles and not lists.keys[:, 0].all():  # points that differ and yet coincide would tie with copies
            return _spanned(reading, min_points, None)
        [(metric, _)] = search.queries.passes(search.plan.metric)
        edges = _edges_of(search, metric, lists, cores)
    keys, ends = _with_copies(edges, cores, piles) if piles else edges
    weights = keys.astype(np.float64) if isinstance(metric.space, Integers) else keys.view(np.float64)
    keys_to_distances(metric.norm, weights, weights)
    return Edges(weights, ends)


def _ascending(edges: Edges) -> np.ndarray:
    """The order by weight and then by ends. Sorting only the ties again gains 1.4x on the whole job."""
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
        ids, groups = reading.contents.ids(), reading.contents.groups()
        if groups is not None and not (present := groups > 0).all():
            distances, pairs = spanning_tree(store_of(reading.contents, present), min_points)
            return SpanningTree(distances, ids[present][pairs])
        sizes, whole = ([len(ids)], "the tree") if groups is None else (np.bincount(groups), "a group")
        if min_points > max(least := min(filter(None, sizes), default=0), 1):
            raise ValueError(f"min_points is {min_points:,}, but {whole} has only {least:,} points")
        if len(ids) < 2:
            return SpanningTree(np.empty(0), np.empty((0, 2), np.int64))
        listed = _list_width(reading.contents.index, min_points)
        require_room(len(ids), _BYTES_PER_POINT + 16 * (listed + reading.contents.settings.geometry.axes))
        piles = stored_piles(reading.contents)
        edges = _spanned(reading, min_points, piles if piles and len(piles.sizes) > 1 else None)
    order = _ascending(edges)
    ends = edges.ends[order]
    return SpanningTree(edges.weights[order], np.column_stack([ids[ends >> 32], ids[ends & 0xFFFFFFFF]]))
