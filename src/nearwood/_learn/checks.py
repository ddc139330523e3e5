"""Checks of the values that a fit is given."""

from numbers import Integral
from typing import TypeVar

import numpy as np
from sklearn.utils import check_array

from .._core.archive import PlainState
from .._core.validate import refuse_masks_and_units

Record = TypeVar("Record")


def as_positive(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r:.60}")
    return int(value)


def as_weights(value: object, count: int, name: str, signed: bool = False) -> np.ndarray:
    """`count` finite numbers, not all zero, and none negative unless they are `signed`."""
    refuse_masks_and_units(value, name)
    if np.isscalar(value):
        raise ValueError(f"{name} must be {count} numbers, not {value!r:.60}")
    weights = check_array(value, ensure_2d=False, dtype=np.float64, input_name=name, copy=True)
    if weights.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), not {weights.shape}")
    if not signed and (weights < 0).any():
        raise ValueError(f"entry {(weights < 0).argmax()} of {name} is negative")
    if not weights.any():
        raise ValueError(f"{name} must have at least one weight that is not zero")
    return weights


def record_from(kind: type[Record], state: PlainState) -> Record:
    """The NamedTuple whose fields are among these."""
    return kind(*(state[name] for name in kind._fields))  # type: ignore[attr-defined]
