"""scikit-learn's neighbour estimators on nearwood's exact search, and two that tune themselves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

#: The module that defines each name. Those that do no search are scikit-learn's own.
_HOMES = {
    "BallTree": "._trees",
    "DBSCAN": "._dbscan",
    "Explanation": ".._learn.explanation",
    "HDBSCAN": "._hdbscan",
    "KDTree": "._trees",
    "KNNImputer": "._imputer",
    "KNeighborsClassifier": "._nearest",
    "KNeighborsClassifierCV": "._tuned_estimators",
    "KNeighborsRegressor": "._nearest",
    "KNeighborsRegressorCV": "._tuned_estimators",
    "KNeighborsTransformer": "._unsupervised",
    "KernelDensity": "._density",
    "LocalOutlierFactor": "._outliers",
    "NearestCentroid": "sklearn.neighbors",
    "NearestNeighbors": "._unsupervised",
    "NeighborhoodComponentsAnalysis": "sklearn.neighbors",
    "RadiusNeighborsClassifier": "._radius",
    "RadiusNeighborsRegressor": "._radius",
    "RadiusNeighborsTransformer": "._unsupervised",
    "VALID_METRICS": "sklearn.neighbors",
    "VALID_METRICS_SPARSE": "sklearn.neighbors",
    "Voters": ".._learn.voters",
    "dbscan": "._dbscan",
    "kneighbors_graph": "._unsupervised",
    "radius_neighbors_graph": "._unsupervised",
    "sort_graph_by_row_values": "sklearn.neighbors",
}

if TYPE_CHECKING:
    from sklearn.neighbors import VALID_METRICS as VALID_METRICS
    from sklearn.neighbors import VALID_METRICS_SPARSE as VALID_METRICS_SPARSE
    from sklearn.neighbors import NearestCentroid as NearestCentroid
    from sklearn.neighbors import NeighborhoodComponentsAnalysis as NeighborhoodComponentsAnalysis
    from sklearn.neighbors import sort_graph_by_row_values as sort_graph_by_row_values

    from .._learn.explanation import Explanation as Explanation
    from .._learn.voters import Voters as Voters
    from ._dbscan import DBSCAN as DBSCAN
    from ._dbscan import dbscan as dbscan
    from ._density import KernelDensity as KernelDensity
    from ._hdbscan import HDBSCAN as HDBSCAN
    from ._imputer import KNNImputer as KNNImputer
    from ._nearest import KNeighborsClassifier as KNeighborsClassifier
    from ._nearest import KNeighborsRegressor as KNeighborsRegressor
    from ._outliers import LocalOutlierFactor as LocalOutlierFactor
    from ._radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from ._radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from ._trees import BallTree as BallTree
    from ._trees import KDTree as KDTree
    from ._tuned_estimators import KNeighborsClassifierCV as KNeighborsClassifierCV
    from ._tuned_estimators import KNeighborsRegressorCV as KNeighborsRegressorCV
    from ._unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from ._unsupervised import NearestNeighbors as NearestNeighbors
    from ._unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from ._unsupervised import kneighbors_graph as kneighbors_graph
    from ._unsupervised import radius_neighbors_graph as radius_neighbors_graph
else:
    __all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Names are loaded on first use, so that a script pays only for the estimators that it has.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
