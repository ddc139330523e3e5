"""scikit-learn's neighbour estimators on nearwood's exact search, and two that tune themselves."""

# These do no search, so they are scikit-learn's own.
from sklearn.neighbors import VALID_METRICS as VALID_METRICS
from sklearn.neighbors import VALID_METRICS_SPARSE as VALID_METRICS_SPARSE
from sklearn.neighbors import NearestCentroid as NearestCentroid
from sklearn.neighbors import NeighborhoodComponentsAnalysis as NeighborhoodComponentsAnalysis
from sklearn.neighbors import sort_graph_by_row_values as sort_graph_by_row_values

from .._learn.explanation import Explanation as Explanation
from .._learn.voters import Voters as Voters
from ._clusters import DBSCAN as DBSCAN
from ._clusters import HDBSCAN as HDBSCAN
from ._clusters import dbscan as dbscan
from ._density import KernelDensity as KernelDensity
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

_PUBLIC = {name: value for name, value in globals().items() if not name.startswith("_")}
globals()["__all__"] = list(_PUBLIC)  # type checkers would take a computed list for an empty one

for _each in _PUBLIC.values():
    if getattr(_each, "__module__", "").startswith("nearwood."):
        _each.__module__ = __name__  # pickles name the public place, so private modules can move
