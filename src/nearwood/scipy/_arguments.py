"""Reads arguments, and hands out attributes, as SciPy does."""

import operator
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .._core.columns import Names, column_order
from .._core.row_labels import in_order_of_rows
from .._core.validate import refuse_masks_and_units

_ARRAYS_ARE_READ_ONLY = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"


def read_only(array: np.ndarray) -> np.ndarray:
    """An attribute as the installed SciPy gives it. Before 1.18, that is the array itself."""
    if _ARRAYS_ARE_READ_ONLY:
        array = array.view()
        array.flags.writeable = False
    return array


def as_float(value: Any, name: str) -> float:
    if type(value) is not float:
        refuse_masks_and_units(value, name)
    return float(value)


def as_floats(values: ArrayLike, name: str) -> np.ndarray:
    refuse_masks_and_units(values, name)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("KDTree does not work with complex data")
    return np.ascontiguousarray(array, np.float64)


def in_order(names: Names | None, values: ArrayLike, name: str) -> np.ndarray:
    """`as_floats`, with the columns of a frame in the order of `names`."""
    array = as_floats(values, name)
    order = None if names is None or array is values else column_order(names, values, name)
    return array if order is None else array.take(order, axis=-1)


def as_threads(workers: int | None) -> int | None:
    """None stands for the default, which is looked up at each call."""
    count = 1 if workers is None else operator.index(workers)
    if count < 1 and count != -1:
        raise ValueError(f"workers must be -1 or positive, not {count}")
    return None if count == -1 else count


def as_ranks(k: ArrayLike) -> tuple[int, np.ndarray | None]:
    """How many neighbours to find, and which columns of them to give if not all."""
    refuse_masks_and_units(k, "k")
    ranks = np.asarray(k)
    listed = ranks.dtype.kind in "iufb" and ranks.ndim <= 1 and ranks.size
    if not listed or (ranks % 1).any() or ranks.min() < 1:
        raise ValueError(f"k must be an integer or a sequence of integers, from 1 up, not {k!r:.60}")
    return int(ranks.max()), ranks.astype(np.intp) - 1 if ranks.ndim else None


def as_weights(weights: ArrayLike | None, labels: Any, n: int) -> np.ndarray | None:
    weights = in_order_of_rows(labels, weights, "weights", "data")
    array = None if weights is None else as_floats(weights, "weights")
    if array is not None and array.shape != (n,):
        raise ValueError(f"weights must have one entry for each of the {n} points, not shape {array.shape}")
    return array
