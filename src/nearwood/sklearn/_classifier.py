"""The k-nearest-neighbour classifier, with scikit-learn's interface and tie rule."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nearwood import KDTree
from nearwood.sklearn._voting import Weights, neighbour_weights, square_root_rule, tally

_METRIC_ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean", "infinity": "chebyshev"}
_METRICS = ("minkowski", "euclidean", "manhattan", "chebyshev", "cosine", *_METRIC_ALIASES)


class KNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """Classify each row by a vote of its nearest training rows.

    A tied vote goes to the smallest label. Of training rows at equal distance, the earlier is nearer.

    Parameters
    ----------
    n_neighbors : int or "sqrt", default=5
        How many neighbours vote. "sqrt" takes the floor of the square root of the smallest class's size,
        less one if even, kept within 1 to 9.
    weights : "uniform", "distance" or callable, default="uniform"
        "distance" weighs by inverse distance. A callable maps an array of distances to their weights.
    algorithm, leaf_size
        Accepted for compatibility. Every search gives the same answer.
    p : float, default=2
        The power of the Minkowski metric, at least 1.
    metric : "minkowski", "euclidean", "manhattan", "chebyshev" or "cosine", default="minkowski"
    metric_params : dict, optional
        May hold "p", which overrides `p`.
    n_jobs : int, optional
        The number of threads. None and -1 use every available core.

    Attributes
    ----------
    classes_ : the labels, ascending.
    n_neighbors_ : the number of neighbours that vote.
    n_samples_fit_ : the number of training rows.
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index the rows of `X`, labelled by `y`."""
        if not (callable(self.weights) or self.weights in ("uniform", "distance", None)):
            raise ValueError(f"weights must be 'uniform', 'distance' or a callable, not {self.weights!r}")
        points, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        classes, class_of_row, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        k = square_root_rule(sizes) if self.n_neighbors == "sqrt" else _checked_count(self.n_neighbors)
        self._tree = self._index(points)
        self.classes_, self._class_of_row = classes, class_of_row
        self.n_neighbors_, self.n_samples_fit_ = k, len(points)
        return self

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's nearest training rows, and their row numbers.

        Without `X`, the queries are the training rows, and none is its own neighbour.
        """
        check_is_fitted(self)
        if n_neighbors is None:
            # As in scikit-learn, a number set after fitting takes effect at once.
            k = self.n_neighbors_ if self.n_neighbors == "sqrt" else _checked_count(self.n_neighbors)
        else:
            k = _checked_count(n_neighbors)
        queries = None if X is None else validate_data(self, X, reset=False)
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, "
                f"but n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}"
            )
        if queries is not None and self._tree.metric == "cosine":
            queries = _with_axes_for_zeros(queries, axis=1)
        distances, rows = self._tree.nearest(queries, k)
        return (distances, rows) if return_distance else rows

    def predict(self, X: ArrayLike | None) -> np.ndarray:
        """The label with the most votes for each row."""
        winners = self._votes(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike | None) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`."""
        votes = self._votes(X)
        return votes / votes.sum(axis=1, keepdims=True)

    def _votes(self, X: ArrayLike | None) -> np.ndarray:
        distances, rows = self.kneighbors(X)
        weights = neighbour_weights(distances, self.weights)
        if weights is not None and not weights.any(axis=1).all():
            raise ValueError(f"weights gives every neighbour of row {weights.any(axis=1).argmin()} weight 0")
        return tally(self._class_of_row[rows], weights, len(self.classes_))

    def _index(self, points: np.ndarray) -> KDTree:
        if self.metric not in _METRICS:
            raise ValueError(f"metric must be one of {', '.join(_METRICS)}, not {self.metric!r}")
        metric = _METRIC_ALIASES.get(self.metric, self.metric)
        parameters = dict(self.metric_params or {})
        p = parameters.pop("p", self.p)
        if parameters:
            raise ValueError(f"metric_params may hold only 'p', not {', '.join(map(repr, parameters))}")
        if metric == "cosine":
            points = _with_axes_for_zeros(points, axis=0)
        return KDTree(points, metric, p=p if metric == "minkowski" else None, workers=self.n_jobs)


def _checked_count(n_neighbors: object) -> int:
    if not isinstance(n_neighbors, Integral) or int(n_neighbors) < 1:
        raise ValueError(f"n_neighbors must be a positive integer or 'sqrt', not {n_neighbors!r}")
    return int(n_neighbors)


def _with_axes_for_zeros(vectors: np.ndarray, axis: int) -> np.ndarray:
    """Add two axes, and point the zero vectors along the first or the second.

    scikit-learn puts a zero vector at cosine distance 1 from everything, other zero vectors included.
    """
    extra = np.zeros((len(vectors), 2), vectors.dtype)
    extra[:, axis] = ~vectors.any(axis=1)
    return np.hstack([vectors, extra])
