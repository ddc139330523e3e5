"""scikit-learn's neighbour estimators on nearwood's exact search, and two that tune themselves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn.neighbors import (
        VALID_METRICS,
        VALID_METRICS_SPARSE,
        NearestCentroid,
        NeighborhoodComponentsAnalysis,
        sort_graph_by_row_values,
    )

    from .._learn.explanation import Explanation
    from .._learn.voters import Voters
    from ._dbscan import DBSCAN, dbscan
    from ._density import KernelDensity
    from ._hdbscan import HDBSCAN
    from ._imputer import KNNImputer
    from ._nearest import KNeighborsClassifier, KNeighborsRegressor
    from ._outliers import LocalOutlierFactor
    from ._radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from ._trees import BallTree, KDTree
    from ._tuned_estimators import KNeighborsClassifierCV, KNeighborsRegressorCV
    from ._unsupervised import (
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "Explanation",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "NeighborhoodComponentsAnalysis",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "Voters",
    "dbscan",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "sort_graph_by_row_values",
]

#: The module that defines each name. The others do no search, and are scikit-learn's own.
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
    "NearestNeighbors": "._unsupervised",
    "RadiusNeighborsClassifier": "._radius",
    "RadiusNeighborsRegressor": "._radius",
    "RadiusNeighborsTransformer": "._unsupervised",
    "Voters": ".._learn.voters",
    "dbscan": "._dbscan",
    "kneighbors_graph": "._unsupervised",
    "radius_neighbors_graph": "._unsupervised",
}


def __getattr__(name: str) -> Any:
    # Names are loaded on first use, so that a script pays only for the estimators that it has.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES.get(name, "sklearn.neighbors"), __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
