"""Reduces each query's neighbours to a row of results, without ever holding them all.

A thread lists the neighbours of some nearby queries, and a *fold* takes them while they are in the cache. It
gets them in the order of the answer, so its results do not depend on the engine or the threads.
"""

import math
from typing import Any

import numpy as np

from .._core.queries import Limit
from .._core.search import Search, bound_search, new_search
from .._core.store import Reading
from .._core.validate import as_count, check_coordinates
from .._runtime.kernel import Kernel, by_type
from .._runtime.lanes import prefetch
from .._runtime.threads import in_slices
from .._runtime.views import part
from .._search.answers import IdMap
from .._search.protocol import MISSING
from .._search.ranges import UNWRITTEN
from .knn import best_of, plan_nearest
from .piles import repeated_questions, without_copies
from .radius import SMALLER_RADIUS, chunks_of, drafted, plan_hits

_BEST_AT_ONCE, _BALLS_AT_ONCE, _HITS_AT_ONCE, _ROWS_AHEAD = 1 << 16, 2048, 1 << 19, 4


@by_type
def fold_row(fold: Any, row: int, places: np.ndarray, distances: np.ndarray) -> None:
    """Write a row of the fold's `results`, from its `table`, which has the points in the order of the ids."""


@Kernel
def fold_lists(fold: Any, found: Any, rows: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    width = fold.table.size // max(len(fold.table), 1)
    for i in range(len(rows)):
        start, count, coming = starts[i], counts[i], min(i + _ROWS_AHEAD, len(rows) - 1)
        prefetch(fold.results, (rows[coming], 0))
        for at in range(starts[coming], starts[coming] + counts[coming]):
            prefetch(fold.table, found.ids[at] * width)
        while count and found.ids[start + count - 1] == MISSING:
            count -= 1
        fold_row(fold, rows[i], part(found.ids, start, count), part(found.distances, start, count))


def search_around(reading: Reading, queries: Any, k: Any, r: Any, allowed: Any = None) -> tuple[Search, Any]:
    """A search that gives places in `ids`, and None. Or one that finds piles, allowed or not, and those."""
    if k is None and r is None:
        raise TypeError("say which neighbours count: pass k for the nearest, r for those in reach, or both")
    contents, index, limit = reading.contents, reading.contents.index, Limit(math.inf if r is None else r)
    if k is None and (merged := without_copies(contents)):
        search = new_search(reading, plan_hits, True, queries, limit).with_own_points()
        with merged.store.reading() as unique:
            return bound_search(unique, search.plan, search.queries), merged.piles
    planner, k = (plan_hits, True) if k is None else (plan_nearest, min(as_count(k, "k"), len(index) + 1))
    search, places = new_search(reading, planner, k, queries, limit, allowed), np.empty(0, np.int64)
    if allowed is not None and search.allowed is None:  # the allowed points have an index of their own
        places = index.numbers().searchsorted(contents.find_numbers(search.contents.ids()))
    elif len(index) < index.issued:
        places = index.live(slice(None)).cumsum() - 1
    return search._replace(contents=search.contents.by_numbers(IdMap(places, 0))), None


def _fold_part(fold: Any, search: Search, rows: np.ndarray) -> None:
    if k := search.plan.k:
        return fold_lists(fold, best_of(search, k), rows, np.arange(len(rows)) * k, np.full(len(rows), k))
    found, starts, counts = drafted(search, _HITS_AT_ONCE, _HITS_AT_ONCE, SMALLER_RADIUS)
    fits = starts != UNWRITTEN
    fold_lists(fold, found, rows[fits], starts[fits], counts[fits])
    late = np.flatnonzero(~fits)
    for some, hits in chunks_of(search.part(late), counts[late], _HITS_AT_ONCE):
        found = found._replace(distances=hits.distances, ids=hits.ids)
        fold_lists(fold, found, rows[late[some]], hits.offsets, counts[late[some]])


def _visited(search: Search, order: np.ndarray) -> tuple[Search, np.ndarray]:
    """The search for a stretch of the engine's order, which it need not find again, and its rows."""
    order = order.copy()
    column = order.reshape(len(order), -1)[:, 0]
    rows, column[:] = column.astype(np.int64), np.arange(len(order))
    part = search.part(rows)._replace(threads=1)
    if part.queries.integer_rows is None:  # otherwise each kind of key has its own
        part.orders[search.engine, type(search.plan.metric.space)] = order
    return part, rows


def fold_all(fold: Any, search: Search, share_rows: bool = True) -> None:
    """With `share_rows`, equal queries get the results of the first."""
    batch, threads = search.queries.batch, search.threads
    most = 1 + _BEST_AT_ONCE // max(search.plan.k, 8) if search.plan.k else _BALLS_AT_ONCE
    if search.rows <= most:
        return _fold_part(fold, search, np.arange(search.rows))
    # A part would refuse a bad query under its number there.
    check_coordinates(batch.points.reshape(-1, batch.width), "queries", batch.limit, 0, threads)
    piles = repeated_questions(search) if share_rows else None
    order: Any = None if piles else search.orders.get((search.engine, type(search.plan.metric.space)))
    if order is None:
        order = search.engine.order_for(batch, piles.first_rows if piles else np.arange(search.rows), threads)
    size = min(most, 1 + search.rows // threads)
    in_slices(lambda some: _fold_part(fold, *_visited(search, order[some])), len(order), threads, size)
    if piles:
        fold.results[:] = fold.results[piles.first_copies]
