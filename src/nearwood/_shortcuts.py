"""Routes for calls so small that preparing a batch would cost more than the work.

A shortcut runs the same kernels as the general route, holding the GIL, so it never sees an update
half done. It takes only plain arguments, and gives None for anything else, bad input included, so
that every error comes from the general route.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ._contents import Contents
from ._results import Neighbors
from ._runtime.objects import AnyObject
from ._search.answers import Answers
from ._search.batch import NO_RADII, Batch
from ._search.best import SEVERAL, best_collector
from ._search.index import kernel_key
from ._search.measure import Far
from ._search.spaces import GREATEST_EXACT_INTEGER
from ._tree.index import FEW_ROWS, TreeIndex
from ._tree.relay import Relay, relay_query
from ._tree.traverse import NO_VISITS, search_rows
from ._tree.update import insert_one

#: For one k: a function for one plain query and its first argument, then one for any small batch.
Route = tuple[Callable[[Any, Any], Neighbors | None], Any, Callable[[Any], Neighbors | None]]

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_PLAIN_INTEGERS = [np.dtype(code) for code in "bhilqBHI"]
_COORDINATES = 30_000  # the block rows that a shortcut may measure before threads would be better


@cache
def _relay_kernel() -> Callable[..., Any]:
    arrays = np.empty(0), np.empty(0), np.empty(0, np.int64)
    return relay_query.specialise(Relay(*[AnyObject()] * 5, *arrays), AnyObject(), key="any")


def _from_list(point: Any) -> np.ndarray | None:
    if type(point) not in (list, tuple) or not point or type(point[0]) in (list, tuple, np.ndarray):
        return None
    try:
        return np.array(point)
    except ValueError:
        return None


class Shortcuts:
    """For some contents, until the general route next changes them."""

    #: A route for each k that has been asked for.
    nearest: dict[int, Route] = {}  # noqa: RUF012 (the empty defaults serve NO_SHORTCUTS)
    farthest: dict[int, Route] = {}  # noqa: RUF012
    index: Any = None

    def __init__(self, contents: Contents) -> None:
        self.contents, geometry = contents, contents.settings.geometry
        self.shape, self.nearest, self.farthest = (geometry.axes,), {}, {}
        self.index = contents.index
        self.insert_kernel: Any = None
        #: The batch, but for its points, for each type of query that is taken.
        self.batches: dict[np.dtype, tuple] = {}
        if isinstance(self.index, TreeIndex) and geometry.embedder is None:
            self.whole = contents.dtype.kind != "f"
            # Larger integers may have been rounded on the way here, or need integer keys.
            limit = integer_limit = GREATEST_EXACT_INTEGER - 1.0
            if self.whole and geometry.ranks_integers:
                integer_limit = geometry.float_exact_limit(contents.magnitude)
            self.batches = dict.fromkeys(
                (_FLOAT64, np.dtype(np.float32)), Batch(NO_RADII, geometry.axes, limit)[1:]
            )
            self.batches.update(
                dict.fromkeys(_PLAIN_INTEGERS, Batch(NO_RADII, geometry.axes, integer_limit)[1:])
            )
            held = np.iinfo(contents.dtype) if self.whole else np.finfo(contents.dtype)
            size = (
                min(contents.magnitude, limit) if len(self.index) and not geometry.least_size else -math.inf
            )
            self.least, self.greatest = max(-size, float(held.min)), min(size, float(held.max))

    def add_route(self, k: int, direction: Any) -> None:
        routes = self.farthest if direction is Far else self.nearest
        if self.batches and k < SEVERAL and k not in routes:
            routes[k] = self._route(k, direction)

    def _route(self, k: int, direction: Any) -> Route:
        geometry, naming = self.contents.settings.geometry, self.contents.naming
        tree, metric, shape = self.index.tree, direction(geometry.norm, geometry.space), self.shape
        budget, batch_for = 1 + _COORDINATES // geometry.axes, self.batches.get
        point, found = np.empty(shape), (np.empty(k), np.empty(k, np.int64))
        collector = best_collector(Answers(*found, naming), k, 0, np.float64)
        one_row = (
            tree,
            metric,
            collector,
            Batch(point, *self.batches[_FLOAT64]),
            NO_VISITS,
            0,
            1,
            budget,
            False,
        )
        kernel, rest = (
            search_rows.specialise(*one_row, key=kernel_key(metric, collector, self.index.dtype)),
            collector[1:],
        )
        relay = Relay(kernel, one_row, Neighbors, point, np.empty(shape, np.float32), point, *found)
        # Every lookup counts here.
        array, empty, contiguous, new_tuple = np.ndarray, np.empty, np.ascontiguousarray, tuple.__new__

        def route(queries: Any) -> Neighbors | None:
            if type(queries) is not array and (queries := _from_list(queries)) is None:
                return None
            if (batch := batch_for(queries.dtype)) is None:
                return None
            if queries.shape == shape:
                rows, points = 1, contiguous(queries, _FLOAT64)
                found = distances, ids = empty(k), empty(k, _INT64)
            elif queries.shape[1:] == shape and (rows := len(queries)) <= FEW_ROWS:
                points, found = (
                    contiguous(queries, _FLOAT64).ravel(),
                    (empty((rows, k)), empty((rows, k), _INT64)),
                )
                distances, ids = found[0].ravel(), found[1].ravel()
            else:
                return None
            collector = ((distances, ids, naming),) + rest  # noqa: RUF005 (faster than unpacking)
            done = kernel(tree, metric, collector, (points,) + batch, NO_VISITS, 0, rows, budget, False)  # noqa: RUF005
            return new_tuple(Neighbors, found) if done == rows else None

        return _relay_kernel(), relay, route

    def insert(self, point: Any) -> np.int64 | None:
        if type(point) is not np.ndarray and (point := _from_list(point)) is None:
            return None
        if point.shape != self.shape or point.dtype not in self.batches or self.contents.readers:
            return None
        index = self.index
        args = (
            index.tree,
            index.ledger,
            np.ascontiguousarray(point, _FLOAT64),
            self.least,
            self.greatest,
            self.whole,
        )
        if self.insert_kernel is None:
            self.insert_kernel = insert_one.specialise(*args)
        label = self.insert_kernel(*args)
        return None if label < 0 else np.int64(label + self.contents.naming.offset)


NO_SHORTCUTS = object.__new__(Shortcuts)
