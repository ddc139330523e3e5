"""Drop-ins that only search, and the graphs that they make."""

from typing import Any

from sklearn import config_context, neighbors
from sklearn.base import BaseEstimator
from sklearn.neighbors import kneighbors_graph as as_nearest_graph
from sklearn.neighbors import radius_neighbors_graph as as_radius_graph

from ._drop_in import Sparse, Table
from ._growing import GrowingSearch
from ._metrics import Metric, only_nearwood_has
from ._parameters import with_device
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


def kneighbors_graph(
    X: Table | BaseEstimator,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, object] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> Sparse:
    """`sklearn.neighbors.kneighbors_graph` on a nearwood tree."""
    measure: dict[str, Any] = {"metric": metric, "p": p, "metric_params": metric_params}
    if not isinstance(X, BaseEstimator):
        X = NearestNeighbors(n_neighbors=n_neighbors, n_jobs=n_jobs, device=device, **measure).fit(X)
    with config_context(skip_parameter_validation=only_nearwood_has(metric) or None):
        return as_nearest_graph(X, n_neighbors, mode=mode, include_self=include_self, **measure)


def radius_neighbors_graph(
    X: Table | BaseEstimator,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, object] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> Sparse:
    """`sklearn.neighbors.radius_neighbors_graph` on a nearwood tree."""
    measure: dict[str, Any] = {"metric": metric, "p": p, "metric_params": metric_params}
    if not isinstance(X, BaseEstimator):
        X = NearestNeighbors(radius=radius, n_jobs=n_jobs, device=device, **measure).fit(X)
    with config_context(skip_parameter_validation=only_nearwood_has(metric) or None):
        return as_radius_graph(X, radius, mode=mode, include_self=include_self, **measure)


kneighbors_graph.__module__ = radius_neighbors_graph.__module__ = "nearwood.sklearn"  # for pickles
