"""Checks parameters and queries."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from nearwood._validate import as_choice

METRICS = "euclidean", "manhattan", "cosine", "chebyshev"


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def candidates(value: Any, name: str, check: Callable[[Any, str], Any]) -> list[Any]:
    """One value or a list of them, checked and without repeats."""
    values = list(value) if is_list(value) else [value]
    if not values:
        raise ValueError(f"{name} is an empty list")
    return list(dict.fromkeys(check(item, name) for item in values))


def one_of(*choices: str) -> Callable[[Any, str], str]:
    return lambda value, name: str(as_choice(value, choices, name))


def as_weighting(value: Any, name: str) -> Any:
    return value if callable(value) else str(as_choice(value, ("uniform", "distance"), name))


def as_positive(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r:.60}")
    return int(value)


def as_weights(value: Any, count: int, name: str) -> np.ndarray:
    """`count` finite numbers, none negative and not all zero."""
    if np.isscalar(value):
        raise ValueError(f"{name} must be {count} numbers, not {value!r:.60}")
    weights = check_array(value, ensure_2d=False, dtype=np.float64, input_name=name, copy=True)
    if weights.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), not {weights.shape}")
    if (weights < 0).any():
        raise ValueError(f"entry {(weights < 0).argmax()} of {name} is negative")
    if not weights.any():
        raise ValueError(f"{name} must have at least one weight that is not zero")
    return weights


def as_column_mask(columns: Any, count: int, names: np.ndarray | None) -> np.ndarray:
    """From column numbers, column names or a boolean mask."""
    mask = np.zeros(count, np.bool_)
    chosen = [] if columns is None else list(columns) if is_list(columns) or np.ndim(columns) else [columns]
    if len(chosen) == count and all(isinstance(column, bool | np.bool_) for column in chosen):
        return np.array(chosen)
    for column in chosen:
        if isinstance(column, str) and names is not None and column in names:
            mask[names == column] = True
        elif isinstance(column, Integral) and not isinstance(column, bool) and -count <= int(column) < count:
            mask[int(column)] = True
        else:
            raise ValueError(f"unscaled has {column!r:.60}, which is not one of the {count} columns of X")
    return mask


def as_queries(estimator: Any, X: Any) -> np.ndarray:
    """scikit-learn's checks cost several searches for one row, so a plainly good array skips them."""
    plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.shape[1:] == (estimator.n_features_in_,)
    if plain and 0 < X.size < 10_000 and not hasattr(estimator, "feature_names_in_") and np.isfinite(X).all():
        return X
    return validate_data(estimator, X, reset=False)
