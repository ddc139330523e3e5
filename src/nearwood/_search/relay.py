"""Answers one query with no Python in between, which would take longer than the search."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.compiler import AtomicKernel, inline
from .._runtime.objects import call_for_integer, elements, is_like, none, tuple_of_copies
from .batch import in_range
from .protocol import embed


class Relay(NamedTuple):
    """A search of one row that is ready to run, and the arrays that its arguments refer to."""

    kernel: Any
    arguments: Any
    result_class: Any
    doubles: Any  #: an example of a float64 query
    singles: Any  #: of a float32 one
    integers: Any  #: and of an int64 one
    limit: float  #: on the size of a coordinate
    integer_limit: float
    embedder: Any
    point: np.ndarray
    distances: np.ndarray
    ids: np.ndarray


@inline
def _take(relay: Relay, query: np.ndarray, limit: float) -> bool:
    return in_range(query, limit) and embed(relay.embedder, query, relay.point)


@AtomicKernel
def relay_query(relay: Relay, query: Any) -> Any:
    """The answer, or None if the query is no plain array or the search did not finish."""
    taken = False
    if is_like(query, relay.doubles):
        taken = _take(relay, elements(query, np.float64), relay.limit)
    elif is_like(query, relay.singles):
        taken = _take(relay, elements(query, np.float32), relay.limit)
    elif is_like(query, relay.integers):
        taken = _take(relay, elements(query, np.int64), relay.integer_limit)
    if not taken or call_for_integer(relay.kernel, relay.arguments) != 1:
        return none()
    return tuple_of_copies(relay.result_class, (relay.distances, relay.ids))
