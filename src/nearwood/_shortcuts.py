"""Routes for calls so small that preparing a batch would cost more than the work.

A shortcut runs the same kernels as the general route, holding the GIL, so it never sees an update
half done. It takes only plain arguments, and gives None for anything else, bad input included, so
that every error comes from the general route.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ._contents import Contents
from ._limits import MAX_ID, MAX_POINTS
from ._results import Neighbors
from ._runtime.objects import AnyObject
from ._search.answers import NO_DISTANCES, Answers
from ._search.batch import Batch
from ._search.best import best_collector
from ._search.measure import Far, Near
from ._search.metrics import Chebyshev
from ._search.pile import new_pile
from ._search.ranges import Count, Within
from ._search.relay import BEST, COUNTS, HITS, KIND, MOST_ROWS, NEXT_PLACE, PLACES, K, Relay, relay_queries
from ._search.spaces import GREATEST_EXACT_INTEGER, Flat, Outside
from ._tree.index import TreeIndex
from ._tree.update import MOST_AT_ONCE, Insertable, insert_few

# The purposes of routes, beside k for the k nearest and -k for the k farthest.
COUNTING, RANKED_HITS, IDS_IN_BALLS, IDS_IN_BOXES = "counting", "ranked hits", "ids in balls", "ids in boxes"

_MOST_ROWS, _MOST_PLACES, _MOST_COORDINATES = 1024, 1 << 15, 1 << 15  # in a call that is small
_MOST_ROUTES = 16  # each keeps room for its own search
_FIRST_LESSON, _LESSON_EVERY = 4, 64  # small calls that take the general route
_LIMIT = GREATEST_EXACT_INTEGER - 1.0  # a larger integer may be rounded on its way to a kernel
_FLOAT64 = np.dtype(np.float64)
_WIDER = {np.dtype(code): _FLOAT64 if code in "efd" else np.dtype(np.int64) for code in "efd?bhilqBHI"}


def as_plain_array(given: Any, most: int, dtype: np.dtype | None = None) -> np.ndarray | None:
    """A new array, by default of float64 or int64, from an array of up to `most` numbers or a flat list."""
    if type(given) is not np.ndarray:
        if type(given) not in (list, tuple) or not 0 < len(given) <= most or hasattr(given[0], "__len__"):
            return None
        try:
            given = np.array(given)
        except ValueError:
            return None
    wider = _WIDER.get(given.dtype)
    if wider is None or given.size > most:
        return None
    return given.astype(wider if dtype is None else dtype, "C")


def few_points(given: Any, axes: int) -> np.ndarray | None:
    points = as_plain_array(given, MOST_AT_ONCE * axes, _FLOAT64)
    return points if points is not None and 0 < points.ndim < 3 and points.shape[-1] == axes else None


class Route:
    """A search that is ready to run, with room for so many rows and results."""

    def __init__(self, contents: Contents, purpose: Any, rows: int, places: int, by_key: bool) -> None:
        geometry = contents.settings.geometry
        self.index, self.rows, self.places = contents.index, rows, places
        metric: Any = Near(geometry.norm, geometry.space)
        embedder: Any = Flat() if geometry.embedder is None else geometry.embedder
        axes, width = geometry.axes, geometry.embedded_axes
        limit = integer_limit = _LIMIT
        if purpose == IDS_IN_BOXES:
            metric, embedder, limit = Near(Chebyshev(), Outside()), Outside(), math.inf
            axes = width = 2 * axes
        elif contents.ranks_integers:
            integer_limit = float(geometry.float_exact_limit(contents.magnitude))

        dials = np.array([0, 0, 0, places, rows, contents.settings.threads > 1, 0, 0, axes])
        distances = NO_DISTANCES if purpose in (IDS_IN_BALLS, IDS_IN_BOXES) else np.empty(places)
        answers = Answers(distances, np.empty(places, np.int64), contents.naming)
        offsets, k = np.zeros(rows + 1, np.int64), 0
        if type(purpose) is int:
            metric, k = metric if purpose > 0 else Far(*metric), abs(purpose)
            kind, collector = BEST, best_collector(answers, k, 2 * k, np.float64)
        elif purpose == COUNTING:
            kind, collector = COUNTS, Count(offsets)
        else:
            draft = np.empty(rows, np.int64), dials[NEXT_PLACE : PLACES + 1]
            kind, collector = HITS, Within(answers, offsets, new_pile(places, np.float64), False, *draft)
        dials[KIND], dials[K] = kind, k

        queries, radii = np.empty(rows * width + axes), np.empty(rows)
        self.batch = Batch(queries[: rows * width], width, math.inf, radii=radii, by_key=by_key)
        kernel, arguments, dials[MOST_ROWS] = self.index.short_call(metric, collector, self.batch, dials)
        relay = Relay(
            kernel, np.ndarray, Neighbors if kind == BEST else tuple, np.array([limit, integer_limit]),
            embedder, dials, queries, radii, distances, answers.ids, offsets,
        )  # fmt: skip
        anything = AnyObject()
        example = relay._replace(kernel=anything, array_class=anything, result_class=anything)
        compiled = relay_queries.specialise(example, anything, anything, 0.0, key=type(embedder))
        #: A function and its first two arguments. The others are a plain array and a float radius.
        self.call = compiled, relay, arguments

    def ask_plainly(self, queries: Any, radius: float) -> Any:
        function, relay, arguments = self.call
        return function(relay, arguments, queries, radius)

    def ask(self, queries: Any, radius: Any, allowed: Any) -> Any:
        """For the arguments that `ask_plainly` does not take as they are."""
        if not self.call[1].dials[MOST_ROWS]:  # the index has no short search, or it has proved long
            return None
        if not isinstance(radius, float | np.floating) and not (type(radius) is int and abs(radius) < _LIMIT):
            return None
        if (plain := as_plain_array(queries, len(self.batch.points))) is None:
            return None
        if allowed is None:
            return self.ask_plainly(plain, float(radius))
        if not self._lines_up(allowed):
            return None
        function, relay, (_, *others) = self.call
        found = function(relay, (self.batch.among(allowed), *others), plain, float(radius))
        return found if self._lines_up(allowed) else None  # another thread may have updated the tree

    def _lines_up(self, mask: Any) -> bool:
        """Whether this is a mask that has an entry for each label, so that it serves as it is."""
        if type(mask) is not np.ndarray or mask.dtype.char != "?" or mask.ndim != 1:
            return False
        return self.index.tally.tolist() == [len(mask), len(mask)] != [0, 0] and mask.flags.c_contiguous


class Shortcuts:
    """The routes for some contents, until an update gives them new arrays."""

    routes: dict[Any, Route] = {}  # noqa: RUF012 (the defaults serve NO_SHORTCUTS)
    nearest: dict[int, Any] = {}  # noqa: RUF012 (for each k, its route's call)
    index: Any = None
    footing: tuple = ()
    calls = 0

    def __init__(self, contents: Contents, by_key: bool = False) -> None:
        """With `by_key`, the routes take the greatest key in place of a radius."""
        self.routes, self.nearest = {}, {}
        self.contents, self.by_key = contents, by_key
        self.index, self.footing = contents.index, contents.footing()

    def hold_for(self, contents: Contents) -> bool:
        return self.footing == contents.footing()

    def learn(self, purpose: Any, rows: int, places: int = 0) -> None:
        """Note a call that took the general route. After a few small ones, the next like it is short."""
        contents = self.contents
        geometry = contents.settings.geometry
        most_rows = min(_MOST_ROWS, _MOST_COORDINATES // (2 * geometry.axes))
        if type(purpose) is int:
            most_rows = min(most_rows, _MOST_PLACES // abs(purpose))
        if not 0 < rows <= most_rows or places > _MOST_PLACES or not len(contents.index):
            return
        if contents.chooser.losing:  # a shortcut would hide the calls from it
            return
        self.calls += 1
        old = self.routes.get(purpose)
        outgrown = old is None or rows > old.rows or places > old.places
        if self.calls < _FIRST_LESSON or not (outgrown or self.calls % _LESSON_EVERY == 0):
            return
        if purpose == IDS_IN_BOXES and geometry.embedder is not None:
            return
        rows = max(min(2 * rows - 1, most_rows), old.rows if old else 0)
        places = max(min(4 * places + 256, _MOST_PLACES), old.places if old else 0)
        if old is None and len(self.routes) >= _MOST_ROUTES:
            self.routes, self.nearest = {}, {}
        places = rows * abs(purpose) if type(purpose) is int else places
        route = self.routes[purpose] = Route(contents, purpose, rows, places, self.by_key)
        if type(purpose) is int and purpose > 0:
            self.nearest[purpose] = route.call

    @cached_property
    def _insertable(self) -> Insertable | None:
        contents = self.contents
        geometry, whole = contents.settings.geometry, contents.dtype.kind != "f"
        if not isinstance(self.index, TreeIndex) or geometry.embedder is not None or geometry.least_size:
            return None
        held: Any = np.iinfo(contents.dtype) if whole else np.finfo(contents.dtype)
        size = min(contents.magnitude, _LIMIT)
        labels = min(MAX_POINTS, MAX_ID - contents.naming.offset)
        return Insertable(max(-size, float(held.min)), min(size, float(held.max)), whole, labels)

    def insert(self, points: np.ndarray) -> Any:
        """Takes what `few_points` gave. Call with the tree's lock held."""
        contents = self.contents
        index: Any = self.index
        # In this order: until the last reader has left, one may swap the index for the other engine's.
        if contents.readers or self.index is not contents.index or self._insertable is None:
            return None
        label = insert_few.keyed(index.dtype, index.tree, index.ledger, self._insertable, points.ravel())
        if label < 0:
            return None
        first = label + contents.naming.offset
        return np.int64(first) if points.ndim == 1 else np.arange(first, first + len(points))


NO_SHORTCUTS = object.__new__(Shortcuts)
