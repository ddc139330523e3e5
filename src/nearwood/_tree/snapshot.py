"""Searches for one query from a user's compiled code, which has to do what Python does for a batch.

A snapshot's arrays are borrowed from the handle, which the user's function holds during the call.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .._runtime.compiler import TypingError, allocating, inline
from .._runtime.sealed import SealedType, opened
from .._runtime.views import on_stack, part
from .._search.answers import Answers, Naming
from .._search.batch import ALL_ALLOWED, NO_LABELS, NO_RADII, Batch, in_range
from .._search.best import FEW, Few, Many, One
from .._search.index import UNLIMITED
from .._search.integers import needs_integer_keys
from .._search.measure import Far, Near
from .._search.pile import PLACES, Pile, new_pile
from .._search.protocol import LEAF, MISSING, embed
from .._search.ranges import Count
from .._search.spaces import GREATEST_EXACT_INTEGER, Integers
from .layout import Tree
from .traverse import NO_VISITS, answer_rows

_REAL_TYPES = types.integer_domain | types.real_domain
_ROOM = PLACES + LEAF
_BUCKETS = 4 * _ROOM


class Snapshot(NamedTuple):
    """What a handle holds."""

    tree: Tree
    norm: Any
    space: Any
    embedder: Any
    naming: Naming
    size: int
    axes: int
    limit: float
    integer_bounds: Any  #: the corners of the bounding box if integers are ranked exactly, else None


@allocating
def _prepare(snapshot: Snapshot, query: np.ndarray, r: float, point: np.ndarray) -> None:
    if not r >= 0:
        raise ValueError("r must be 0 or more")
    if not in_range(query, snapshot.limit):
        raise ValueError("query has a coordinate that is NaN, infinite or outside the supported range")
    if not embed(snapshot.embedder, query, point):
        raise ValueError("query is a zero vector under cosine, or has a latitude past 90 under haversine")


@inline
def _search(snapshot: Snapshot, metric: Any, collector: Any, point: np.ndarray, r: float) -> None:
    batch = Batch(point, len(point), math.inf, np.float64(r), NO_RADII, False, NO_LABELS, False, ALL_ALLOWED)
    answer_rows(snapshot.tree, metric, collector, batch, NO_VISITS, 0, 1, UNLIMITED)


@inline
def _best_few(
    snapshot: Snapshot, metric: Any, key_type: Any, point: np.ndarray, r: float, answers: Answers
) -> None:
    keys, spare_keys = on_stack(key_type(0), _ROOM), on_stack(key_type(0), _ROOM)
    labels, spare_labels = on_stack(np.int32(0), _ROOM), on_stack(np.int32(0), _ROOM)
    pile = Pile(keys, labels, spare_keys, spare_labels, on_stack(np.uint32(0), _BUCKETS))
    _search(snapshot, metric, Few(answers, len(answers.ids), pile), point, r)


@allocating
def _best(snapshot: Snapshot, metric: Any, key_type: Any, point: np.ndarray, r: float, outputs: Any) -> int:
    no_keys = part(on_stack(np.uint64(0), 1), 0, 0)  # a global array would be read-only
    answers, k = Answers(outputs[0], outputs[1], snapshot.naming, no_keys), len(outputs[1])
    if len(outputs[0]) != k:
        raise ValueError("distances and ids must have the same length")
    if k == 1:
        _search(snapshot, metric, One(answers, k), point, r)
    elif k >= FEW:
        pile = new_pile(min(2 * k, snapshot.size) + LEAF, key_type)
        _search(snapshot, metric, Many(answers, k, pile), point, r)
    elif k:
        _best_few(snapshot, metric, key_type, point, r, answers)
    while k and answers.ids[k - 1] == MISSING:
        k -= 1
    return k


@allocating
def _count(snapshot: Snapshot, metric: Any, key_type: Any, point: np.ndarray, r: float, outputs: None) -> int:
    counts = on_stack(0, 1)
    _search(snapshot, metric, Count(counts), point, r)
    return counts[0]


def _integer_bounds(snapshot: Snapshot, query: np.ndarray) -> Any:
    for x in query:
        if abs(np.float64(x)) > GREATEST_EXACT_INTEGER or np.int64(np.float64(x)) != np.int64(x):
            raise ValueError("query has an integer beyond ±2**53")
    return snapshot.integer_bounds


def _no_bounds(snapshot: Snapshot, query: np.ndarray) -> None:
    return None


allocating(
    _integer_bounds, lambda args: _integer_bounds if args[1].dtype in types.integer_domain else _no_bounds
)


@allocating
def _answer(
    collect: Any, direction: Any, snapshot: Snapshot, bounds: Any, query: np.ndarray, r: float, outputs: Any
) -> int:
    if len(query) != snapshot.axes:
        raise ValueError("query must have one coordinate for each of the tree's dimensions")
    point = np.empty(snapshot.tree.points.shape[1])
    _prepare(snapshot, query, r, point)
    if bounds is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
        if needs_integer_keys(snapshot.norm, bounds[0], bounds[1], point):
            return collect(snapshot, direction(snapshot.norm, Integers()), np.uint64, point, r, outputs)
    return collect(snapshot, direction(snapshot.norm, snapshot.space), np.float64, point, r, outputs)


@allocating
def _ask(collect: Any, direction: Any, handle: Any, query: np.ndarray, r: float, outputs: Any) -> int:
    snapshot = opened(handle)
    return _answer(
        collect, direction, snapshot, _integer_bounds(snapshot, query), query, np.float64(r), outputs
    )


def nearest(handle: Any, query: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
    return _ask(_best, Near, handle, query, math.inf, (distances, ids))


def farthest(handle: Any, query: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
    return _ask(_best, Far, handle, query, math.inf, (distances, ids))


def count_within(handle: Any, query: np.ndarray, r: float) -> int:
    return _ask(_count, Near, handle, query, r, None)


def within(handle: Any, query: np.ndarray, r: float, distances: np.ndarray, ids: np.ndarray) -> int:
    if len(distances) != len(ids):
        raise ValueError("distances and ids must have the same length")
    count = _ask(_count, Near, handle, query, r, None)
    _ask(_best, Near, handle, query, r, (distances[:count], ids[:count]))
    return count


def checked(implementation: Callable[..., int]) -> Callable[..., Any]:
    """Chooses the implementation for arguments of the right types, and refuses others."""

    def choose(args: tuple) -> Any:
        given = inspect.signature(implementation).bind(*args).arguments
        if not isinstance(given["handle"], SealedType):
            raise TypingError("the first argument must come from nearwood.numba.handle(tree)")
        query = given["query"]
        if not (isinstance(query, types.Array) and query.ndim == 1 and query.dtype in _REAL_TYPES):
            raise TypingError("query must be a 1-D array of real numbers")
        for name, dtype in (("distances", types.float64), ("ids", types.int64)):
            array = given.get(name)
            if array and not (isinstance(array, types.Array) and (array.dtype, array.ndim) == (dtype, 1)):
                raise TypingError(f"{name} must be a 1-D array of {dtype}")
        return implementation

    return choose
