"""Searches for one query from a user's compiled code, by the helpers that the kernels use."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from .._core.contents import Contents
from .._runtime.kernel import as_int, by_type, inline
from .._runtime.views import Memory, absent, allocate, new_memory, release, row_of
from .._search.answers import Answers, IdMap
from .._search.batch import in_range, plain_batch
from .._search.best import FEW, Few, Many, One
from .._search.index import UNLIMITED
from .._search.integers import needs_integer_keys
from .._search.measure import Far, Metric, Near, sign_of
from .._search.protocol import MADE_IN_KERNEL, MISSING, Collector, Norm, Space, accepts, embed
from .._search.ranges import Count
from .._search.spaces import GREATEST_EXACT_INTEGER, Flat, Integers
from .._tree.layout import Tree
from .._tree.traverse import answer_rows, with_room_for
from .helpers import register_helpers
from .sealed import SealedType, opened

_REAL_TYPES = types.integer_domain | types.real_domain
# What `_ask` gives in place of a count.
_DROPPED, _WRONG_LENGTH, _OUT_OF_RANGE, _REFUSED = range(-4, 0)


class _IntegerPoints(NamedTuple):
    bounds: np.ndarray  #: the corners of the box around them

    def ranked(
        self, whole: bool, task: Any, snapshot: "Snapshot", metric: Metric, point: np.ndarray, r: float,
        memory: Memory,
    ) -> int:  # fmt: skip
        if whole and needs_integer_keys(metric.norm, row_of(self.bounds, 0), row_of(self.bounds, 1), point):
            return done(task, snapshot, Metric(metric.norm, Integers(), metric.direction), point, r, memory)
        return done(task, snapshot, metric, point, r, memory)


class Snapshot(NamedTuple):
    """What a handle holds."""

    tree: Tree
    norm: Norm
    space: Space
    embedder: Norm | Space
    id_map: IdMap
    size: int
    axes: int
    limit: float
    kind: _IntegerPoints | Flat  #: the latter for points that float keys always rank rightly


def snapshot_of(contents: Contents) -> Snapshot:
    geometry, index = contents.settings.geometry, contents.index_with_boxes()
    kind: _IntegerPoints | Flat = Flat()
    if geometry.ranks_integers and contents.dtype.kind != "f":
        kind = _IntegerPoints(np.array(contents.bounds() or np.zeros((2, geometry.axes)), np.float64))
    embedder = Flat() if geometry.embedder is None else geometry.embedder
    sizes = len(index), geometry.axes, geometry.limit
    return Snapshot(index.arrays(), geometry.norm, geometry.space, embedder, contents.id_map, *sizes, kind)


@inline
def _search(
    snapshot: Snapshot, metric: Metric, collector: Collector, point: np.ndarray, r: float, memory: Memory
) -> None:
    batch = plain_batch(point, len(point), r, False, absent(np.uint8(0), 2))
    collector = with_room_for(snapshot.tree, metric, collector, memory)
    answer_rows(snapshot.tree, metric, collector, batch, absent(np.int32(0), 2), 0, 1, UNLIMITED)


class _Counting(NamedTuple):
    def done(self, snapshot: Snapshot, metric: Metric, point: np.ndarray, r: float, memory: Memory) -> int:
        counts = allocate(memory, 0, 1)
        _search(snapshot, metric, Count(counts), point, r, memory)
        return counts[0]


class _Best(NamedTuple):
    """Fills the first k places of the user's arrays."""

    distances: np.ndarray
    ids: np.ndarray
    k: int

    def done(self, snapshot: Snapshot, metric: Metric, point: np.ndarray, r: float, memory: Memory) -> int:
        k, found = min(self.k, snapshot.size), 0
        distances, ids = allocate(memory, 0.0, k), allocate(memory, 0, k)
        answers = Answers(distances, ids, snapshot.id_map, absent(np.uint64(0), 1))
        if k == 1:
            _search(snapshot, metric, One(answers, k), point, r, memory)
        elif k >= FEW:
            _search(snapshot, metric, Many(answers, k, MADE_IN_KERNEL), point, r, memory)
        elif k:
            _search(snapshot, metric, Few(answers, k, MADE_IN_KERNEL), point, r, memory)
        for i in range(self.k):
            self.distances[i] = distances[i] if i < k else sign_of(metric) * math.inf
            self.ids[i] = ids[i] if i < k else MISSING
            found += self.ids[i] != MISSING
        return found


@by_type
def done(task: Any, snapshot: Snapshot, metric: Metric, point: np.ndarray, r: float, memory: Memory) -> int:
    raise NotImplementedError


@by_type
def ranked(
    kind: Any, whole: bool, task: Any, snapshot: Snapshot, metric: Metric, point: np.ndarray, r: float,
    memory: Memory,
) -> int:  # fmt: skip
    return done(task, snapshot, metric, point, r, memory)


@inline
def _ask(task: Any, direction: Near | Far, handle: Any, query: np.ndarray, whole: bool, r: float) -> int:
    alive, snapshot = opened(handle)
    if not alive or len(query) != snapshot.axes:
        return _WRONG_LENGTH if alive else _DROPPED
    memory, exact = new_memory(), True
    given, point = allocate(memory, 0.0, snapshot.axes), allocate(memory, 0.0, snapshot.tree.points.shape[1])
    for axis in range(snapshot.axes):
        given[axis] = query[axis]
        exact &= not whole or as_int(given[axis]) == as_int(query[axis])
    if not exact or not in_range(given, GREATEST_EXACT_INTEGER if whole else snapshot.limit):
        result = _OUT_OF_RANGE
    elif not accepts(snapshot.embedder, given):
        result = _REFUSED
    else:
        embed(snapshot.embedder, given, point)
        metric = Metric(snapshot.norm, snapshot.space, direction)
        result = ranked(snapshot.kind, whole, task, snapshot, metric, point, r, memory)
    release(memory)
    return result


@register_jitable
def _checked(task: Any, direction: Near | Far, handle: Any, query: np.ndarray, whole: bool, r: float) -> int:
    if not r >= 0:
        raise ValueError("r must be 0 or more")
    result = _ask(task, direction, handle, query, whole, np.float64(r))
    if result == _DROPPED:
        raise ValueError("the handle is gone; keep it in a Python variable while compiled code uses it")
    if result == _WRONG_LENGTH:
        raise ValueError("query must have one coordinate for each of the tree's dimensions")
    if result == _OUT_OF_RANGE:
        raise ValueError("query has a coordinate that is NaN, infinite or outside the supported range")
    if result == _REFUSED:
        raise ValueError("query is a point that the metric does not take; tree.nearest(query) says why")
    return result


@register_jitable
def _best(distances: np.ndarray, ids: np.ndarray, most: int) -> _Best:
    if len(distances) != len(ids):
        raise ValueError("distances and ids must have the same length")
    return _Best(distances, ids, min(len(ids), most))


def _bodies(whole: bool) -> dict[str, Callable[..., int]]:
    def nearest(handle, query, distances, ids):  # type: ignore[no-untyped-def]
        return _checked(_best(distances, ids, UNLIMITED), Near(), handle, query, whole, math.inf)

    def farthest(handle, query, distances, ids):  # type: ignore[no-untyped-def]
        return _checked(_best(distances, ids, UNLIMITED), Far(), handle, query, whole, math.inf)

    def count_within(handle, query, r):  # type: ignore[no-untyped-def]
        return _checked(_Counting(), Near(), handle, query, whole, r)

    def within(handle, query, r, distances, ids):  # type: ignore[no-untyped-def]
        count = _checked(_Counting(), Near(), handle, query, whole, r)
        _checked(_best(distances, ids, count), Near(), handle, query, whole, r)
        return count

    return {body.__name__: body for body in (nearest, farthest, count_within, within)}


def make_callable(public: Callable[..., int]) -> None:
    """Give one of `nearwood.numba`'s functions its body, for arguments of the right types."""

    def choose(*args: types.Type) -> Callable[..., int]:
        given = inspect.signature(public).bind(*args).arguments
        if not isinstance(given["handle"], SealedType):
            raise TypingError("the first argument must come from nearwood.numba.handle(tree)")
        query = given["query"]
        if not (isinstance(query, types.Array) and query.ndim == 1 and query.dtype in _REAL_TYPES):
            raise TypingError("query must be a 1-D array of real numbers")
        for name, dtype in (("distances", types.float64), ("ids", types.int64)):
            array = given.get(name)
            if array and not (isinstance(array, types.Array) and (array.dtype, array.ndim) == (dtype, 1)):
                raise TypingError(f"{name} must be a 1-D array of {dtype}")
        return _bodies(query.dtype in types.integer_domain)[public.__name__]

    register_helpers()
    overload(public, strict=False)(choose)
