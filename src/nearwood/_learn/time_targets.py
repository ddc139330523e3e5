"""Regression on dates and durations. They are averaged as the time since an origin, in the origin's unit."""

import datetime

import numpy as np
from numpy.typing import ArrayLike

#: None where the targets are plain numbers.
Origin = np.datetime64 | np.timedelta64 | None


def _has_zone(y: ArrayLike, first: object) -> bool:
    """Python's and pandas' times carry their zone. Polars and Arrow keep it in the column's type."""
    column_type = getattr(y, "dtype", getattr(y, "type", None))
    zones = (first, "tzinfo"), (column_type, "time_zone"), (column_type, "tz")
    return any(getattr(holder, name, None) for holder, name in zones)


def _times_in(y: ArrayLike) -> np.ndarray | None:
    times = np.asarray(y)
    first = times.flat[0] if times.size else None
    if _has_zone(y, first):
        raise ValueError("y has a time zone, which predictions cannot keep; convert it to UTC without one")
    if isinstance(first, datetime.date | datetime.timedelta):
        kind = "M8" if isinstance(first, datetime.date) else "m8"
        times = np.where(times != times, "NaT", times).astype(kind)  # NumPy cannot convert pandas' NaT
    if times.dtype.kind not in "mM" or not times.size:
        return None
    if np.isnat(times).any():
        raise ValueError(f"row {np.argwhere(np.isnat(times))[0, 0]} of y is NaT; leave such rows out")
    return times


def origin_for(y: ArrayLike, earlier: Origin = None) -> Origin:
    """An origin that suits `y`: the `earlier` one if there is one, in the finer of the two units."""
    if (times := _times_in(y)) is None:
        return earlier
    if earlier is not None:
        dtype = np.result_type(earlier, times) if earlier.dtype.kind == times.dtype.kind else earlier.dtype
        return earlier if dtype == earlier.dtype else earlier.astype(dtype)
    return times.flat[0] if times.dtype.kind == "M" else times.dtype.type(0).astype(times.dtype)


def _unit_of(origin: np.generic) -> np.ndarray:
    return np.ones((), origin.dtype.str.replace("M8", "m8"))


def time_since(origin: Origin, y: ArrayLike) -> ArrayLike:
    """`y` as numbers."""
    times = _times_in(y)
    if times is None and origin is None:
        return y
    if times is None or origin is None or times.dtype.kind != origin.dtype.kind:
        fitted = "numbers" if origin is None else origin.dtype
        raise TypeError(f"y holds {np.asarray(y).dtype}, but the model was fitted on {fitted}")
    return (times - origin) / _unit_of(origin)


def time_after(origin: Origin, numbers: np.ndarray) -> np.ndarray:
    """The inverse of `time_since`, in whole units. NaN becomes NaT."""
    if origin is None:
        return numbers
    whole = np.rint(numbers)
    if origin.dtype.kind == "m":  # NumPy's mean of durations, and so scikit-learn's, rounds towards zero
        whole = np.where(np.isclose(numbers, whole, 1e-12, 0), whole, np.trunc(numbers))
    missing = np.isnan(whole)
    steps = np.where(missing, 0, whole).astype(np.int64) * _unit_of(origin)
    steps[missing] = "NaT"
    return origin + steps
