"""Drop-ins that only search, and the graphs that they make."""

from collections.abc import Callable
from typing import Any

from sklearn import config_context, neighbors
from sklearn.base import BaseEstimator
from sklearn.neighbors import kneighbors_graph as their_nearest_graph
from sklearn.neighbors import radius_neighbors_graph as their_radius_graph

from ._drop_in import Sparse, Table
from ._growing import GrowingSearch
from ._metrics import only_nearwood_has
from ._parameters import in_place_of, with_device
from ._searching import InRadius, Nearest


@with_device
class NearestNeighbors(Nearest, InRadius, GrowingSearch, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors` on a nearwood tree, with `partial_fit` and `device`."""


@with_device
class KNeighborsTransformer(Nearest, GrowingSearch, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer` on a nearwood tree, with `partial_fit` and `device`."""


@with_device
class RadiusNeighborsTransformer(InRadius, GrowingSearch, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer` on a nearwood tree, with `partial_fit` and `device`."""


def _graph(
    theirs: Callable[..., Sparse], X: Table, mode: str, include_self: bool | str, device: str, **search: Any
) -> Sparse:
    fitted = X if isinstance(X, BaseEstimator) else NearestNeighbors(device=device, **search).fit(X)
    with config_context(skip_parameter_validation=only_nearwood_has(search["metric"]) or None):
        return theirs(fitted, mode=mode, include_self=include_self, **search)


@in_place_of(their_nearest_graph)
def kneighbors_graph(**arguments: Any) -> Sparse:
    """`sklearn.neighbors.kneighbors_graph` on a nearwood tree."""
    return _graph(their_nearest_graph, **arguments)


@in_place_of(their_radius_graph)
def radius_neighbors_graph(**arguments: Any) -> Sparse:
    """`sklearn.neighbors.radius_neighbors_graph` on a nearwood tree."""
    return _graph(their_radius_graph, **arguments)
