"""Which of scikit-learn's metrics run on a nearwood tree, and the index for each. Every drop-in asks here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from .._core.columns import Header, column_order, names_of
from .._core.row_labels import labels_of
from .._core.validate import place_of
from .._indexes.hardware import Hardware
from .._indexes.rows import Index
from .._search.metrics import NORMS
from ._estimator import Estimator
from ._index import MappedIndex, are_bits, new_index

Metric: TypeAlias = str | Callable[..., float] | DistanceMetric
Parameters: TypeAlias = Mapping[str, Any]

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_OF_BITS = "hamming", "jaccard"  # on any other values, scikit-learn searches
#: The sets of parameters that a metric may come with. The tree's other metrics take none.
_PARAMETERS: dict[str, list[set[str]]] = {
    "minkowski": [set(), {"p"}, {"w"}, {"p", "w"}],
    "seuclidean": [{"V"}],
    "mahalanobis": [{"V"}, {"VI"}],
    "sqeuclidean": [set()],
    "correlation": [set()],
    **{name: [set()] for name in _OF_BITS},
}
_ROUNDING = 1e-12  # how far below zero an eigenvalue of a singular matrix may come out, relatively


def usual_name(metric: Metric) -> Metric:
    return _ALIASES.get(metric, metric) if isinstance(metric, str) else metric


def only_nearwood_has(metric: Metric) -> bool:
    known = (metric in names for names in neighbors.VALID_METRICS.values())
    return isinstance(metric, str) and metric in NORMS and not any(known)


def _given(parameters: Parameters | None) -> dict[str, Any]:
    return {name: value for name, value in (parameters or {}).items() if value is not None}


def tree_has(metric: Metric, parameters: Parameters | None, algorithm: str = "auto") -> bool:
    """Whether these settings run on a tree, given suitable values. None that scikit-learn refuses do."""
    if not isinstance(metric, str):
        return False
    name, given = _ALIASES.get(metric, metric), _given(parameters)
    if set(given) not in _PARAMETERS.get(name, [set()] if name in NORMS else []):
        return False
    if not (algorithm == "auto" or metric in neighbors.VALID_METRICS[algorithm] or only_nearwood_has(metric)):
        return False
    p = given.get("p", 2)
    if not (isinstance(p, Real) and float(p) >= 1):
        return False
    return "w" not in given or (algorithm != "kd_tree" and float(p) < np.inf)


def _whitening(inverse: np.ndarray) -> np.ndarray:
    """A matrix M with M M' = `inverse`. It has NaN if there is none."""
    # Columns in very different units would drown the small eigenvalues, so the diagonal is made 1 first.
    units = np.sqrt(np.where(inverse.diagonal() == 0, 1, inverse.diagonal()))[:, None]
    values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / units / units.T)
    values[(values < 0) & (values >= -_ROUNDING * values[-1])] = 0
    return units * vectors * np.sqrt(values)


def _change_of_coordinates(metric: Metric, given: Parameters, columns: int) -> np.ndarray | None:
    """A factor for each column, or a matrix. None if the parameters describe no such thing."""
    (name,) = given.keys() - {"p"}
    try:
        values = np.asarray(given[name], np.float64)
        if values.shape != (columns,) * (1 + (metric == "mahalanobis")):
            return None
        with np.errstate(all="ignore"):
            if metric == "mahalanobis":
                change = _whitening(np.linalg.inv(values) if name == "V" else values)
            else:
                change = values ** (1 / given.get("p", 2) if name == "w" else -0.5)
    except (TypeError, ValueError):
        return None
    return change if np.isfinite(change).all() and (name != "w" or values.min() >= 0) else None


def index_for(
    points: np.ndarray, metric: Metric, parameters: Parameters | None, hardware: Hardware
) -> Index | None:
    """An index with these settings, or None where scikit-learn must search, or must word the error.

    It takes rows beyond the tree's range, unless its own powers would overflow or vanish.
    """
    if not tree_has(metric, parameters) or (metric == "haversine" and points.shape[1] != 2):
        return None
    if metric in _OF_BITS and not are_bits(points):
        return None
    name, given = str(usual_name(metric)), _given(parameters)
    power = float(given.get("p", 2 if name in {"euclidean", *_PARAMETERS} - {"correlation"} else 1))
    try:
        if given.keys() <= {"p"}:
            return new_index(points, name, given.get("p"), hardware)
        change = _change_of_coordinates(name, given, points.shape[1])
        return None if change is None else MappedIndex(points, change, power, hardware)
    except ValueError:
        overflows = power * abs(np.log10(np.abs(points).max(), dtype=np.float64)) > 300
        if overflows or hardware.device == "cuda" or only_nearwood_has(name):
            raise
        return None


def _is_haversine(metric: Metric) -> bool:
    return metric == "haversine" or type(metric).__name__.startswith("HaversineDistance")


def check_latitude_is_first(X: object, metric: Metric) -> None:
    if _is_haversine(metric) and column_order(None, X, "X", geographic=True):
        raise ValueError("X has the longitude first, but haversine takes the latitude first; swap them")


def check_parameter_order(X: object, parameters: object) -> None:
    """A weight or a variance for each column goes by position, so its names must agree with that."""
    for name, value in parameters.items() if isinstance(parameters, Mapping) else ():
        labels = labels_of(value)
        for named in value, Header(tuple(map(str, () if labels is None else labels))):
            if column_order(names_of(X), named, name):
                raise ValueError(f"{name} names the columns of X in another order; put them in that of X")


def check_angles(points: np.ndarray, metric: Metric) -> None:
    """A sum of two angles may pass one turn. Beyond two, they are degrees or marks for missing values."""
    if _is_haversine(metric) and points.shape[1] == 2 and (wild := np.abs(points) > 4 * np.pi).any():
        raise ValueError(
            f"{place_of('X', points.shape, int(wild.argmax()))} is {points.flat[wild.argmax()]:g}, more than "
            "two full turns; haversine takes radians, so convert degrees with np.radians"
        )


def refuse_missing_times(X: Any) -> None:
    """scikit-learn would read NaT as the earliest time that there is."""
    types = getattr(X, "dtypes", None) if hasattr(type(X), "columns") else [getattr(X, "dtype", None)]
    if types is not None and {getattr(each, "kind", None) for each in types} in ({"m"}, {"M"}):
        times = np.asarray(X)
        if times.dtype.kind in "mM" and np.isnat(times).any():
            raise ValueError(f"{place_of('X', times.shape, int(np.isnat(times).argmax()))} is NaT")


class WithMetric(Estimator):
    """Comes ahead of a scikit-learn estimator that has a `metric`, among a class's bases."""

    def _stand_ins(self) -> dict[str, object]:
        """Values that scikit-learn accepts, for the parameters whose values it does not know."""
        return {"metric": "euclidean"} if only_nearwood_has(self.metric) else {}

    @contextmanager
    def _replacing(self, parameters: dict[str, object]) -> Iterator[None]:
        given = {name: getattr(self, name) for name in parameters}
        self.__dict__.update(parameters)
        try:
            yield
        finally:
            self.__dict__.update(given)

    def _validate_params(self) -> None:
        with self._replacing(self._stand_ins()):
            super()._validate_params()

    def _start_fit(self, X: object) -> None:
        super()._start_fit(X)
        check_latitude_is_first(X, self.metric)
        check_parameter_order(X, getattr(self, "metric_params", None))
        refuse_missing_times(X)

    def _check_rows(self, X: object) -> None:
        super()._check_rows(X)
        refuse_missing_times(X)
        if not hasattr(self, "feature_names_in_"):  # else scikit-learn asks for the names of the fit
            check_latitude_is_first(X, getattr(self, "effective_metric_", self.metric))
