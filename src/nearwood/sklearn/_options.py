"""Checks parameters."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_array

from nearwood._core.columns import Names, column_order
from nearwood._core.validate import as_choice, refuse_masks_and_units
from nearwood._search.metrics import NORMS

from .._learn.votes.rules import Weights

T = TypeVar("T")


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def candidates(value: Any, name: str, check: Callable[[object, str], T]) -> list[T]:
    """One value or a list of them, checked and without repeats."""
    values = list(value) if is_list(value) else [value]
    if not values:
        raise ValueError(f"{name} is an empty list")
    return list(dict.fromkeys(check(item, name) for item in values))


def one_of(*choices: str) -> Callable[[object, str], str]:
    return lambda value, name: str(as_choice(value, choices, name))


def as_metric(value: object, name: str) -> str:
    """Any metric that needs no parameter and suits scaled columns, which rules out latitude and longitude."""
    usable = [
        key for key, norm in NORMS.items() if isinstance(norm, type) and not hasattr(norm, "given_axes")
    ]
    return str(as_choice(value, usable, name))


def as_weighting(value: object, name: str) -> Weights:
    return value if callable(value) else str(as_choice(value, ("uniform", "distance"), name))


def as_positive(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r:.60}")
    return int(value)


def as_weights(value: object, count: int, name: str) -> np.ndarray:
    """`count` finite numbers, none negative and not all zero."""
    refuse_masks_and_units(value, name)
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


def as_column_mask(columns: Any, count: int, names: Names | None) -> np.ndarray:
    """From column numbers, column names or a boolean mask."""
    mask = np.zeros(count, np.bool_)
    chosen = [] if columns is None else list(columns) if is_list(columns) or np.ndim(columns) else [columns]
    if len(chosen) == count and all(isinstance(column, bool | np.bool_) for column in chosen):
        return np.array(in_column_order(columns, names, "unscaled"), np.bool_).reshape(count)
    for column in chosen:
        if isinstance(column, str) and names is not None and column in names:
            mask[np.array(names) == column] = True
        elif isinstance(column, Integral) and not isinstance(column, bool) and -count <= int(column) < count:
            mask[int(column)] = True
        else:
            raise ValueError(f"unscaled has {column!r:.60}, which is not one of the {count} columns of X")
    return mask


def in_column_order(value: Any, names: Names | None, name: str) -> Any:
    """A pandas Series with an entry for each column goes by its index."""
    order = column_order(names, value, name) if names else None
    return value if order is None else value.iloc[order]
