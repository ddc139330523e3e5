"""Searches for one query from a user's compiled code, which has to do what Python does for a batch.

These functions are compiled with the user's own options, so they allocate and raise, and leave
all arithmetic on coordinates to helpers.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from .._runtime.compiler import inline
from .._runtime.views import on_stack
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


class Handle(NamedTuple):
    """A snapshot of a tree, made by `nearwood.numba.handle`. Its fields are private."""

    tree: Tree
    norm: Any
    space: Any
    embedder: Any
    naming: Naming
    size: int
    axes: int
    limit: float
    integer_bounds: Any  #: the corners of the bounding box if integers are ranked exactly, else None
    build: np.ndarray  #: has the build id in its type, so that a user's cache ends with an upgrade


@inline
def _prepare(handle: Handle, query: np.ndarray, r: float, point: np.ndarray) -> None:
    if not r >= 0:
        raise ValueError("r must be 0 or more")
    if not in_range(query, handle.limit):
        raise ValueError("query has a coordinate that is NaN, infinite or outside the supported range")
    if not embed(handle.embedder, query, point):
        raise ValueError("query is a zero vector under cosine, or has a latitude past 90 under haversine")


@inline
def _search(handle: Handle, metric: Any, collector: Any, point: np.ndarray, r: float) -> None:
    batch = Batch(point, len(point), math.inf, np.float64(r), NO_RADII, NO_LABELS, False, ALL_ALLOWED)
    answer_rows(handle.tree, metric, collector, batch, NO_VISITS, 0, 1, UNLIMITED)


@inline
def _best_few(handle: Handle, metric: Any, key_type: Any, point: np.ndarray, r: float, answers: Answers) -> None:
    keys, spare_keys = on_stack(key_type(0), _ROOM), on_stack(key_type(0), _ROOM)
    labels, spare_labels = on_stack(np.int32(0), _ROOM), on_stack(np.int32(0), _ROOM)
    pile = Pile(keys, labels, spare_keys, spare_labels, on_stack(np.uint32(0), _BUCKETS))
    _search(handle, metric, Few(answers, len(answers.ids), pile), point, r)


@register_jitable
def _best(handle: Handle, metric: Any, key_type: Any, point: np.ndarray, r: float, outputs: Any) -> int:
    answers, k = Answers(outputs[0], outputs[1], handle.naming), len(outputs[1])
    if len(outputs[0]) != k:
        raise ValueError("distances and ids must have the same length")
    if k == 1:
        _search(handle, metric, One(answers, k), point, r)
    elif k >= FEW:
        pile = new_pile(min(2 * k, handle.size) + LEAF, key_type)
        _search(handle, metric, Many(answers, k, pile), point, r)
    elif k:
        _best_few(handle, metric, key_type, point, r, answers)
    while k and answers.ids[k - 1] == MISSING:
        k -= 1
    return k


@register_jitable
def _count(handle: Handle, metric: Any, key_type: Any, point: np.ndarray, r: float, outputs: None) -> int:
    counts = on_stack(0, 1)
    _search(handle, metric, Count(counts), point, r)
    return counts[0]


def _integer_bounds(handle: Handle, query: np.ndarray) -> Any:
    """The tree's bounds if it and the query are both whole, else None."""


@overload(_integer_bounds, strict=False)
def _choose_integer_bounds(handle: Any, query: Any) -> Any:
    def for_integers(handle: Handle, query: np.ndarray) -> Any:
        for x in query:
            if abs(np.float64(x)) > GREATEST_EXACT_INTEGER or np.int64(np.float64(x)) != np.int64(x):
                raise ValueError("query has an integer beyond ±2**53")
        return handle.integer_bounds

    return for_integers if isinstance(query.dtype, types.Integer) else lambda handle, query: None


@register_jitable
def _answer(collect: Any, direction: Any, handle: Handle, bounds: Any, query: np.ndarray, r: float, outputs: Any) -> int:
    if len(query) != handle.axes:
        raise ValueError("query must have one coordinate for each of the tree's dimensions")
    point = np.empty(handle.tree.points.shape[1])
    _prepare(handle, query, r, point)
    if bounds is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
        if needs_integer_keys(handle.norm, bounds[0], bounds[1], point):
            return collect(handle, direction(handle.norm, Integers()), np.uint64, point, r, outputs)
    return collect(handle, direction(handle.norm, handle.space), np.float64, point, r, outputs)


def nearest(handle: Handle, query: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
    return _answer(_best, Near, handle, _integer_bounds(handle, query), query, math.inf, (distances, ids))


def farthest(handle: Handle, query: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
    return _answer(_best, Far, handle, _integer_bounds(handle, query), query, math.inf, (distances, ids))


def count_within(handle: Handle, query: np.ndarray, r: float) -> int:
    return _answer(_count, Near, handle, _integer_bounds(handle, query), query, np.float64(r), None)


def within(handle: Handle, query: np.ndarray, r: float, distances: np.ndarray, ids: np.ndarray) -> int:
    bounds = _integer_bounds(handle, query)
    count = _answer(_count, Near, handle, bounds, query, np.float64(r), None)
    if len(distances) != len(ids):
        raise ValueError("distances and ids must have the same length")
    _answer(_best, Near, handle, bounds, query, np.float64(r), (distances[:count], ids[:count]))
    return count


def checked(implementation: Callable[..., int]) -> Callable[..., Any]:
    """What `overload` takes: gives the implementation for arguments of the right types."""

    @functools.wraps(implementation)
    def choose(*args: Any) -> Any:
        given = dict(zip(inspect.signature(implementation).parameters, args, strict=True))
        if getattr(given["handle"], "instance_class", None) is not Handle:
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
