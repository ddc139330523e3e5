"""The `dtype` that a tree may be held to, and the rounding of points to it."""

from typing import Any

import numpy as np

from .._runtime.views import aligned_empty, in_pieces
from .validate import place_of

_PADDED_FROM, _PADDED_TO = 21, 8  # the axes from which a scan is likely, and the multiple that it pads to


class SpareRows(np.ndarray):
    """The first columns of a `table` that nobody else has. A scan keeps that, in place of a copy."""

    table: np.ndarray | None = None  # an array that is made from this one has none


def spare_rows(table: np.ndarray, axes: int) -> np.ndarray:
    rows = table[:, :axes].view(SpareRows)
    rows.table = table
    return rows


def as_dtype(value: Any, missing: str) -> np.dtype:
    dtype = np.dtype(value).newbyteorder("=")
    if dtype.kind not in "fiu" or dtype.itemsize > 8:
        raise ValueError(f"dtype must be float16, float32, float64 or an integer type, not {dtype}")
    if dtype.kind != "f" and missing == "skip":
        raise ValueError(f"missing='skip' needs a float dtype, since {dtype} has no NaN")
    return dtype


def rounded(points: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """To the nearest value of `dtype`, with ties to even. Refuses what is out of its range."""
    if points.dtype == dtype:
        return points
    count, axes = points.shape
    table = aligned_empty((count, axes if axes < _PADDED_FROM else axes + -axes % _PADDED_TO), dtype)
    for rows in in_pieces(points).slices():
        wanted = np.rint(points[rows]) if dtype.kind != "f" == points.dtype.kind else points[rows]
        with np.errstate(all="ignore"):
            table[rows, :axes] = wanted
        held = table[rows, :axes]
        if (lost := np.isinf(held) != np.isinf(wanted) if dtype.kind == "f" else held != wanted).any():
            at = rows.start * axes + int(lost.argmax())
            raise ValueError(
                f"{place_of('points', points.shape, at)} is {points.flat[at]}, which {dtype} cannot hold"
            )
    return spare_rows(table, axes)
