"""scikit-learn's neighbour estimators on nearwood's exact search, and two that tune themselves."""

from ._nearest import KNeighborsClassifier, KNeighborsRegressor
from ._radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from ._tuned_estimators import KNeighborsClassifierCV, KNeighborsRegressorCV
from ._unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from ._voters import Voters

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "Voters",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # pickles name the public place, so private modules can move
