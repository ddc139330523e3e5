"""Routes for calls so small that preparing a batch would cost more than the work.

A shortcut runs the same kernels as the general route. It takes only plain arguments, and gives None
for anything else, bad input included, so that every error comes from the general route.
"""

import math
from typing import Any

import numpy as np

from ._contents import Contents
from ._results import Neighbors
from ._search.answers import Answers
from ._search.batch import Batch
from ._search.best import SEVERAL, best_collector
from ._search.measure import Far, Near
from ._search.spaces import GREATEST_EXACT_INTEGER
from ._tree.index import FEW_ROWS, TreeIndex
from ._tree.traverse import NO_VISITS, search_rows
from ._tree.update import insert_one

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_PLAIN_INTEGERS = [np.dtype(code) for code in "bhilqBHI"]
_COORDINATES = 30_000  # the block rows that a shortcut may measure before threads would be better
_empty, _contiguous, _array, _new_tuple = np.empty, np.ascontiguousarray, np.ndarray, tuple.__new__


class Shortcuts:
    """Valid until the contents are next changed by the general route."""

    def __init__(self, contents: Contents) -> None:
        self.contents, self.naming, geometry = contents, contents.naming, contents.settings.geometry
        self.shape, self.budget = (geometry.axes,), 1 + _COORDINATES // geometry.axes
        self.metrics = {direction: direction(geometry.norm, geometry.space) for direction in (Near, Far)}
        self.kernels: dict[Any, list[Any]] = {Near: [None] * SEVERAL, Far: [None] * SEVERAL}
        self.insert_kernel: Any = None
        #: For each type of query that is taken, the fields of a batch after its points.
        self.batches: dict[np.dtype, tuple] = {}
        if isinstance(contents.index, TreeIndex) and geometry.embedder is None:
            self.index, self.whole = contents.index, contents.dtype.kind != "f"
            # Larger integers may have been rounded on the way here, or need integer keys.
            limit = integer_limit = GREATEST_EXACT_INTEGER - 1.0
            if self.whole and geometry.ranks_integers:
                integer_limit = geometry.float_exact_limit(contents.magnitude)
            for_floats, for_integers = (
                Batch(_empty(0), geometry.axes, size)[1:] for size in (limit, integer_limit)
            )
            self.batches = {_FLOAT64: for_floats, np.dtype(np.float32): for_floats}
            self.batches.update(dict.fromkeys(_PLAIN_INTEGERS, for_integers))
            held = np.iinfo(contents.dtype) if self.whole else np.finfo(contents.dtype)
            size = min(contents.magnitude, limit) if len(contents.index) else -math.inf
            self.least, self.greatest = max(-size, float(held.min)), min(size, float(held.max))

    def best(self, queries: Any, k: int, direction: Any) -> Neighbors | None:
        if type(queries) is not _array and (queries := _from_list(queries)) is None:
            return None
        rest = self.batches.get(queries.dtype)
        if rest is None or type(k) is not int or not 0 < k < SEVERAL:
            return None
        if queries.shape == self.shape:
            rows, points, distances, ids = 1, _contiguous(queries, _FLOAT64), _empty(k), _empty(k, _INT64)
            answers = distances, ids, self.naming
        elif queries.shape[1:] == self.shape and (rows := len(queries)) <= FEW_ROWS:
            points, distances, ids = (
                _contiguous(queries, _FLOAT64).ravel(),
                _empty((rows, k)),
                _empty((rows, k), _INT64),
            )
            answers = distances.ravel(), ids.ravel(), self.naming
        else:
            return None
        tree, metric, ready = self.index.tree, self.metrics[direction], self.kernels[direction][k]
        if ready is None:
            collector = best_collector(Answers(*answers), k, 0, np.float64)
            kernel = search_rows.specialise(tree, metric, collector, Batch(points, *rest), NO_VISITS, 0, 0, 0)
            ready = self.kernels[direction][k] = kernel, collector[1:]
        if (
            ready[0](tree, metric, (answers, *ready[1]), (points, *rest), NO_VISITS, 0, rows, self.budget)
            != rows
        ):
            return None
        return _new_tuple(Neighbors, (distances, ids))

    def insert(self, point: Any) -> np.int64 | None:
        if type(point) is not _array and (point := _from_list(point)) is None:
            return None
        if point.shape != self.shape or point.dtype not in self.batches or self.contents.readers:
            return None
        index = self.index
        args = index.tree, index.ledger, _contiguous(point, _FLOAT64), self.least, self.greatest, self.whole
        if self.insert_kernel is None:
            self.insert_kernel = insert_one.specialise(*args)
        label = self.insert_kernel(*args)
        return None if label < 0 else np.int64(label + self.naming.offset)


def _from_list(point: Any) -> np.ndarray | None:
    if type(point) not in (list, tuple) or not point or type(point[0]) in (list, tuple, _array):
        return None
    try:
        return np.array(point)
    except ValueError:
        return None
