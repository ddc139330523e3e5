"""Answers a few queries with no Python in between, which would take longer than the search.

The relay copies the queries into the batch of a search that is ready to run, runs it, and copies
the answers into new arrays. It holds the GIL and runs no Python code from the first to the last.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, inline
from .._runtime.objects import call_for_integer, elements, facts_of, new_array, none, tuple_of
from .._runtime.views import part
from .batch import in_range
from .protocol import embed
from .ranges import UNWRITTEN

# What a relay gives: (distances, ids), (counts,) or (distances, ids, offsets).
BEST, COUNTS, HITS = range(3)

# The entries of its dials, which are quicker to pass in an array. The first two are the search's span,
# and the next two a draft's room. AXES are those of a query as it is given.
START, STOP, NEXT_PLACE, PLACES, MOST_ROWS, ROWS_SHARED, KIND, K, AXES = range(9)

_MOST_CALLS = 16  # of the search, each with a small budget
_FLOAT64, _FLOAT32, _INT64, _INT32, _UINT8 = (np.dtype(name).num for name in ("f8", "f4", "i8", "i4", "u1"))


class Relay(NamedTuple):
    kernel: Any
    array_class: Any
    result_class: Any
    limits: np.ndarray  #: on the size of a coordinate that is a float, and an integer
    embedder: Any
    dials: np.ndarray
    queries: np.ndarray  #: has room for one more row, which takes a query before it is embedded
    radii: np.ndarray
    distances: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray  #: or the counts


@inline
def _widen(given: np.ndarray, row: int, point: np.ndarray) -> None:
    for axis in range(len(point)):
        point[axis] = given[row * len(point) + axis]


@inline
def _take(relay: Relay, queries: Any, number: int, rows: int, radius: float) -> bool:
    axes = relay.dials[AXES]
    width = (len(relay.queries) - axes) // len(relay.radii)
    given, size = part(relay.queries, len(relay.queries) - axes, axes), rows * axes
    for row in range(rows):
        if number == _FLOAT64:
            _widen(elements(queries, np.float64, size), row, given)
        elif number == _FLOAT32:
            _widen(elements(queries, np.float32, size), row, given)
        elif number == _INT64:
            _widen(elements(queries, np.int64, size), row, given)
        elif number == _INT32:
            _widen(elements(queries, np.int32, size), row, given)
        elif number == _UINT8:
            _widen(elements(queries, np.uint8, size), row, given)
        else:
            return False
        limit = relay.limits[0 if number in (_FLOAT64, _FLOAT32) else 1]
        if not (
            in_range(given, limit) and embed(relay.embedder, given, part(relay.queries, row * width, width))
        ):
            return False
        relay.radii[row] = radius
    return True


@inline
def _search(relay: Relay, arguments: Any, rows: int) -> bool:
    """Where the work proves to be long, later batches of this size are left to the general route."""
    dials = relay.dials
    dials[START], dials[STOP], dials[NEXT_PLACE] = 0, rows, 0
    for calls in range(_MOST_CALLS):
        reached = call_for_integer(relay.kernel, arguments)
        if reached == rows or reached < 0:
            return reached == rows
        if calls == (0 if dials[ROWS_SHARED] else _MOST_CALLS - 1):
            dials[MOST_ROWS] = min(2 * reached, rows - 1) if dials[ROWS_SHARED] else reached
        dials[START] = reached
    return False


@AtomicKernel
def relay_queries(relay: Relay, arguments: Any, queries: Any, radius: float) -> Any:
    """The answer, or None if the queries are no plain array or the search did not finish."""
    number, ndim, rows, axes = facts_of(queries, relay.array_class)
    if axes != relay.dials[AXES] or not 0 < rows <= relay.dials[MOST_ROWS] or not radius >= 0:
        return none()
    if not (_take(relay, queries, number, rows, radius) and _search(relay, arguments, rows)):
        return none()
    if relay.dials[KIND] == BEST:
        shape = (rows, relay.dials[K]) if ndim == 2 else (relay.dials[K], 0)
        return tuple_of(
            relay.result_class, (new_array(relay.distances, ndim, shape), new_array(relay.ids, ndim, shape))
        )
    if relay.dials[KIND] == COUNTS:
        return tuple_of(relay.result_class, (new_array(relay.offsets, ndim - 1, (rows, 0)),))
    for row in range(rows):
        if relay.offsets[row] == UNWRITTEN:
            relay.dials[MOST_ROWS] = row
            return none()
    total = relay.offsets[rows] = relay.dials[NEXT_PLACE]
    distances = new_array(relay.distances, 1, (min(total, len(relay.distances)), 0))
    ids, offsets = new_array(relay.ids, 1, (total, 0)), new_array(relay.offsets, 1, (rows + 1, 0))
    return tuple_of(relay.result_class, (distances, ids, offsets))
