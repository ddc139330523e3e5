"""Routes for calls so small that preparing a batch would cost more than the work.

A shortcut runs the same kernels as the general route, holding the GIL, so it never sees an update
half done. It takes only plain arguments, and gives None for anything else, bad input included, so
that every error comes from the general route.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._contents import Contents
from ._results import MISSING, Hits, Neighbors
from ._runtime.objects import AnyObject
from ._runtime.views import as_kernel_array
from ._search.answers import Answers
from ._search.batch import Batch
from ._search.best import best_collector
from ._search.index import Call
from ._search.measure import Far
from ._search.relay import Relay, relay_query
from ._search.spaces import GREATEST_EXACT_INTEGER, Flat
from ._tree.index import TreeIndex
from ._tree.update import insert_one

#: For one k: a function for one plain query and its first argument, then one for other small batches.
Route = tuple[Callable[[Any, Any], Neighbors | None], Relay, Callable[..., Neighbors | None]]

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_PLAIN_FLOATS, _PLAIN_INTEGERS = ([np.dtype(code) for code in codes] for codes in ("fd", "bhilqBHI"))
_GREATEST_K = 4096
_MOST_PLACES = 1 << 16  # the sum of k over routes, since each keeps room for its own search
MOST_ROWS = 512  # beyond which ordering a batch, and threads, are worth preparing
FEW_HITS = 300
_LIMIT = GREATEST_EXACT_INTEGER - 1.0  # a larger integer may be rounded on its way to a kernel


def _as_array(queries: Any) -> np.ndarray | None:
    if type(queries) is np.ndarray:
        return queries
    if type(queries) not in (list, tuple) or not queries or type(queries[0]) in (list, tuple, np.ndarray):
        return None
    try:
        return np.array(queries)
    except ValueError:
        return None


class Shortcuts:
    """For some contents, until an update gives them new arrays."""

    #: A route for each k that has been asked for.
    nearest: dict[int, Route] = {}  # noqa: RUF012 (the empty defaults serve NO_SHORTCUTS)
    farthest: dict[int, Route] = {}  # noqa: RUF012
    index: Any = None
    plain_tree = False
    crowded: float = GREATEST_EXACT_INTEGER  #: a radius that had too many hits

    def __init__(self, contents: Contents) -> None:
        self.contents, self.index, geometry = contents, contents.index, contents.settings.geometry
        self.shape, self.nearest, self.farthest = (geometry.axes,), {}, {}
        self.plain_tree = isinstance(self.index, TreeIndex) and geometry.embedder is None
        self.tree, self.magnitude = getattr(self.index, "tree", None), contents.magnitude
        whole = contents.dtype.kind != "f"
        exact = contents.ranks_integers
        integer_limit = float(geometry.float_exact_limit(contents.magnitude)) if exact else _LIMIT
        #: The size of coordinate that is taken, for each type of query that is.
        self.limits = dict.fromkeys(_PLAIN_FLOATS, _LIMIT) | dict.fromkeys(_PLAIN_INTEGERS, integer_limit)
        held = np.iinfo(contents.dtype) if whole else np.finfo(contents.dtype)
        size = min(contents.magnitude, _LIMIT) if len(self.index) and not geometry.least_size else -math.inf
        self.insertable = max(-size, float(held.min)), min(size, float(held.max)), whole
        self.insert_kernel: Any = None

    def outlived(self, contents: Contents) -> bool:
        """Whether these still hold after an update, which gave these contents."""
        unchanged = self.plain_tree and self.tree is self.index.tree and self.index is contents.index
        return unchanged and self.magnitude == contents.magnitude and len(self.index) > 0

    def add_route(self, k: int, direction: Any) -> None:
        """Make the next small call for this k a short one."""
        routes, geometry = (
            self.farthest if direction is Far else self.nearest,
            self.contents.settings.geometry,
        )
        if k > _GREATEST_K or k in routes or k + sum(routes) > _MOST_PLACES:
            return
        point, found = np.empty(geometry.embedded_axes), (np.empty(k), np.empty(k, np.int64))
        collector = best_collector(Answers(*found, self.contents.naming), k, 2 * k, np.float64)
        metric = direction(geometry.norm, geometry.space)
        if (call := self.index.one_row_call(metric, collector, Batch(point, len(point), math.inf))) is None:
            return
        embedder = Flat() if geometry.embedder is None else geometry.embedder
        examples = [np.empty(self.shape, dtype) for dtype in (np.float64, np.float32, np.int64)]
        relay = Relay._make(
            (*call, Neighbors, *examples, _LIMIT, self.limits[_INT64], embedder, point, *found)
        )
        with_objects = Relay._make((*[AnyObject()] * 6, *relay[6:]))
        for_one = relay_query.specialise(with_objects, AnyObject(), key=type(embedder))
        most_rows = min(MOST_ROWS, 8 * _GREATEST_K // k)

        def for_others(given: Any, radius: Any = math.inf) -> Neighbors | None:
            nonlocal most_rows
            if type(radius) is not float or not radius >= 0:
                return None
            if (queries := _as_array(given)) is None or (limit := self.limits.get(queries.dtype)) is None:
                return None
            single = queries.shape == self.shape
            if single and radius == math.inf:
                return for_one(relay, queries.astype(_FLOAT64 if queries.dtype.kind == "f" else _INT64))
            rows = 1 if single else len(queries) if queries.shape[1:] == self.shape else math.inf
            if not self.plain_tree or rows > most_rows:
                return None
            shape = *queries.shape[:-1], k
            found, done = _answer_few(call, as_kernel_array(queries, _FLOAT64), shape, limit, radius)
            if 0 <= done < rows:  # so that the next batch of this size does not start in vain
                most_rows = done
            return found if done == rows else None

        routes[k] = for_one, relay, for_others

    def within(self, queries: Any, radius: Any) -> Hits | None:
        """The nearest few within the radius are all of them, if the last is missing."""
        if (
            not (isinstance(radius, float | int) and 0 <= radius < self.crowded)
            or FEW_HITS not in self.nearest
        ):
            return None
        if (found := self.nearest[FEW_HITS][2](queries, float(radius))) is None:
            return None
        distances, ids = found
        if ids.ndim == 1 and ids[-1] == MISSING:
            count = distances.searchsorted(math.inf)
            return Hits(distances[:count].copy(), ids[:count].copy(), np.array((0, count)))
        if ids.ndim == 2 and not (there := found.found)[:, -1].any():
            return Hits(distances[there], ids[there], np.concatenate([[0], there.sum(axis=1).cumsum()]))
        self.crowded = radius
        return None

    def insert(self, given: Any) -> np.int64 | None:
        """Call with the tree's lock held."""
        # In this order: until the last reader has left, one may swap the index for the other engine's.
        busy_or_stale = self.contents.readers or self.contents.index is not self.index
        if busy_or_stale or not self.plain_tree:
            return None
        if (point := _as_array(given)) is None or point.shape != self.shape or point.dtype not in self.limits:
            return None
        args = self.index.tree, self.index.ledger, point.astype(_FLOAT64), *self.insertable
        if self.insert_kernel is None:
            self.insert_kernel = insert_one.specialise(*args, key=self.index.dtype)
        label = self.insert_kernel(*args)
        return None if label < 0 else np.int64(label + self.contents.naming.offset)


def _answer_few(
    call: Call, queries: np.ndarray, shape: tuple[int, ...], limit: float, radius: float
) -> tuple[Neighbors, int]:
    """Widen a tree's call for one row to these. Also gives how many it answered."""
    kernel, (tree, metric, collector, batch, visits, start, _, *rest) = call
    distances, ids, rows = np.empty(shape), np.empty(shape, _INT64), queries.size // batch.width
    collector = (distances.ravel(), ids.ravel(), collector.answers.naming), *collector[1:]
    batch = queries.ravel(), batch.width, limit, radius, *batch[4:]
    return Neighbors(distances, ids), kernel(tree, metric, collector, batch, visits, start, rows, *rest)


NO_SHORTCUTS = object.__new__(Shortcuts)
