"""Turns arguments into arrays and numbers, or raises an error that names what is wrong."""

import math
import numbers
import operator
from collections import deque
from collections.abc import Callable, Set
from itertools import chain
from typing import Any

import numpy as np

from .._runtime.threads import in_slices
from .._search.protocol import MISSING
from .._search.spaces import GREATEST_EXACT_INTEGER
from .limits import MAX_DIMENSIONS, MAX_POINTS
from .vectors import unwrapped

MIN_PRODUCT = "min_product"  #: the limit that stands in for a radius under inner products
_FEW, _CHECKED_AT_ONCE = 1024, 1 << 18
_NO_ROWS = (0,), (0, 0), (0, 1)  # an empty list, frame or column of vectors does not tell its axes
_TAKEN_AS_IS = {np.dtype(code) for code in "fdbhilqBHILQ"}
_BARE = {np.ndarray, float, int, bool, str, type(None), *(np.dtype(code).type for code in "efd?bhilqBHILQ")}


def place_of(name: str, shape: tuple[int, ...], flat_index: int) -> str:
    """Such as "row 3, column 0 of points"."""
    index = np.unravel_index(flat_index, shape)
    if len(shape) == 2:
        return f"row {index[0]}, column {index[1]} of {name}"
    return f"entry {', '.join(map(str, index))} of {name}" if shape else name


def _huge_integer(name: str, shape: tuple[int, ...], flat_index: int, value: Any) -> ValueError:
    return ValueError(
        f"{place_of(name, shape, flat_index)} is {value}; integers must be within ±2**53, "
        "so subtract an offset or convert to float"
    )


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType"


def _from_objects(cells: np.ndarray, name: str) -> np.ndarray:
    """The slow route, for cells that NumPy could not type, or may have rounded."""
    whole = True
    for index, cell in enumerate(cells.flat):
        if isinstance(cell, numbers.Integral | np.bool_):
            if abs(int(cell)) > GREATEST_EXACT_INTEGER:
                raise _huge_integer(name, cells.shape, index, cell)
        elif isinstance(cell, numbers.Number) and not isinstance(cell, complex | np.complexfloating):
            whole = False
        else:
            error = ValueError if is_missing(cell) else TypeError
            raise error(f"{place_of(name, cells.shape, index)} is {cell!r:.60}, not a real number")
    return cells.astype(np.int64 if whole else np.float64)


def _unit_of(value: Any) -> Any:
    """The unit of an astropy, Pint or unyt quantity, or of the first such column of a frame."""
    if hasattr(type(value), "iloc"):  # a frame's own attributes may be its columns
        holders = list(value.dtypes) if hasattr(type(value), "columns") else [value.dtype]
    else:
        holders = [value.data if hasattr(type(value), "coords") else value]  # xarray wraps the quantity
    for holder in holders:
        for unit in getattr(holder, "unit", None), getattr(holder, "units", None):
            if unit is not None and not isinstance(unit, str) and str(unit) not in ("", "dimensionless"):
                return unit
    return None


def refuse_masks_and_units(value: Any, name: str) -> None:
    """Raise for what `np.asarray` would drop in silence, also from inside a list."""
    if type(value) in _BARE:
        return
    if isinstance(value, list | tuple | deque):
        kinds = set(map(type, value))
        if kinds <= {list, tuple}:
            kinds = set(map(type, chain.from_iterable(value)))
        if not kinds <= _BARE:
            for index, item in enumerate(value):
                refuse_masks_and_units(item, f"{name}[{index}]")
    elif isinstance(value, np.ndarray) and np.any(mask := getattr(value, "mask", False)):
        raise ValueError(
            f"{place_of(name, value.shape, int(np.argmax(mask)))} is masked; "
            "fill the masked values, or leave them out"
        )
    elif (unit := _unit_of(value)) is not None:
        raise TypeError(
            f"{name} has the unit {unit}, which nearwood cannot keep; convert all lengths to one unit, and "
            "pass the plain numbers, such as `x.to_value('m')` in astropy or `x.m_as('m')` in Pint"
        )


def _may_be_rounded(floats: np.ndarray) -> bool:
    low, high = _extremes(floats, 1)
    return float(high) >= GREATEST_EXACT_INTEGER or float(low) <= -GREATEST_EXACT_INTEGER


def plain_array(data: Any, name: str) -> np.ndarray:
    refuse_masks_and_units(data, name)
    try:
        return np.asarray(data)
    except (ValueError, NotImplementedError) as error:
        if isinstance(data, list | tuple | deque):
            raise ValueError(f"the rows of {name} must all have the same length") from error
        raise TypeError(f"{name} must hold only numbers; convert or leave out its other columns") from error


def as_numbers(data: Any, name: str, narrowest: type = np.float32) -> np.ndarray:
    """An array of integers, or of floats up to float64, with exactly the given values. May share memory."""
    if type(data) is np.ndarray and data.dtype in _TAKEN_AS_IS:
        return data
    if type(data) in (list, tuple) and set(map(type, data)) == {float}:  # nothing to unwrap or to round
        return np.array(data)
    if hasattr(data, "tocsr"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    array = plain_array(data := unwrapped(data, name), name)
    kind, typed_here = array.dtype.kind, not isinstance(data, np.ndarray | np.generic)
    if kind == "V" and np.can_cast(array.dtype, np.float32):  # such as JAX's bfloat16
        return array.astype(np.float32)
    if kind == "O" or (typed_here and kind in "US"):
        return _from_objects(np.array(data, object), name)
    if kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if kind == "f" and typed_here and array.size and _may_be_rounded(array):
        _from_objects(data.to_numpy(object) if hasattr(data, "iloc") else np.array(data, object), name)
    if kind == "f" and array.itemsize > 8 and not np.array_equal(array.astype(np.float64), array, True):
        raise TypeError(f"{name} is {array.dtype}, which would be rounded; convert it to float64 first")
    if kind == "f":
        return array.astype({2: narrowest, 4: np.float32}.get(array.itemsize, np.float64), copy=False)
    return array.view(np.uint8) if kind == "b" else array.astype(array.dtype.newbyteorder("="), copy=False)


def holds(dtype: np.dtype, values: np.ndarray) -> bool:
    """Whether they would stay the same in that type."""
    if values.dtype == dtype or dtype.kind == "O":
        return True
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        return bool(((cast == values) & (cast.astype(values.dtype) == values) | (cast != cast)).all())


def check_table_shape(shape: tuple[int, ...]) -> None:
    """The shape of the points that a tree is built from."""
    if len(shape) != 2:
        cure = "use reshape(-1, 1) for points on a line, [point] for one, or np.empty((0, d)) for none"
        if len(shape) > 2:
            cure = (
                f"use reshape(-1, {shape[-1]}) if the last axis holds the coordinates, or "
                f"reshape({shape[0]}, -1) if the first counts the points"
            )
        raise ValueError(f"points must have shape (n, d), not {shape}; {cure}")
    if not 1 <= shape[1] <= MAX_DIMENSIONS:
        raise ValueError(f"points has {shape[1]:,} columns; it must have from 1 to {MAX_DIMENSIONS:,}")
    _check_row_count(shape[0], "points")


def _check_row_count(rows: int, name: str) -> None:
    if rows > MAX_POINTS:
        raise ValueError(f"{name} has {rows:,} rows; the limit is {MAX_POINTS:,}")


def _shape_of_rows(shape: tuple[int, ...], axes: int, name: str, flat: bool) -> tuple[int, ...]:
    """In which an array of this shape has its points. With `flat`, that may have at most one axis."""
    if shape in _NO_ROWS:
        return (0,)
    if shape[-1:] == (axes,) and not (flat and len(shape) > 2):
        _check_row_count(math.prod(shape[:-1]), name)
        return shape[:-1]
    cure, rows = "", "m" if flat else "..."
    if not shape and name == "queries":
        cure = "; to ask about the stored points, name the number, as in nearest(k=5) or within(r=0.1)"
    elif shape[-1:] == (axes,) or (len(shape) == 1 and axes == 1):
        cure = f"; use reshape(-1, {axes})"
    elif len(shape) == 2 and shape[0] == axes:
        cure = "; if each column is a point, transpose it"
    raise ValueError(
        f"{name} must have shape ({axes},) or ({rows}, {axes}) to match the tree's columns, not {shape}{cure}"
    )


def rows_in(shape: tuple[int, ...], axes: int, name: str) -> tuple[int, bool]:
    """How many points an array of this shape holds, and whether it is one point without a row axis."""
    rows = _shape_of_rows(shape, axes, name, flat=True)
    return math.prod(rows), not rows


def as_batch(data: Any, axes: int, name: str) -> tuple[np.ndarray, tuple[int, ...]]:
    """Points of any shape (..., axes) as (m, axes), and the shape in which they came."""
    array = as_numbers(data, name)
    if array.shape == (axes,):
        return array[None], ()
    rows = _shape_of_rows(array.shape, axes, name, flat=False)
    return array.reshape(math.prod(rows), axes), rows


def _extremes(points: np.ndarray, workers: int) -> tuple[Any, Any]:
    """The least and the greatest coordinate, both NaN if there is one."""
    if points.size <= _FEW:  # these have the least overhead, and also find a NaN first
        return points.item(points.argmin()), points.item(points.argmax())
    grain, found = 1 + _CHECKED_AT_ONCE // points.shape[-1], []
    if len(points) <= grain:
        points = points.astype(np.float32) if points.dtype == np.float16 else points  # ten times as fast
        return points.min().item(), points.max().item()
    in_slices(lambda rows: found.append(_extremes(points[rows], 1)), len(points), workers, grain)
    return _extremes(np.array(found), 1)


def check_coordinates(
    points: np.ndarray, name: str, limit: float, first_row: int = 0, workers: int = 1
) -> float:
    """Refuse NaN and anything larger than `limit`. Gives the greatest size of a coordinate."""
    if not points.size:
        return 0.0
    whole = points.dtype.kind != "f"
    limit = GREATEST_EXACT_INTEGER if whole and limit > GREATEST_EXACT_INTEGER else limit
    low, high = _extremes(points, workers)
    if -limit <= low and high <= limit:
        return float(-low if -low > high else high)
    exact = points if whole else points.astype(np.float64)
    index = int(np.argmin((-limit <= exact) & (exact <= limit)))
    value = points.flat[index].item()
    shape, index = (first_row + len(points), points.shape[1]), first_row * points.shape[1] + index
    if whole and abs(value) > GREATEST_EXACT_INTEGER:
        raise _huge_integer(name, shape, index, value)
    if math.isfinite(value):
        raise ValueError(
            f"{place_of(name, shape, index)} is {value:g}, outside the supported range of ±{limit:.0e}; "
            "rescale the data"
        )
    raise ValueError(
        f"{place_of(name, shape, index)} is {value}; coordinates must be finite, not NaN or infinite"
    )


def as_count(value: Any, name: str) -> int:
    """A whole number from 1 up."""
    refuse_masks_and_units(value, name)
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        cure = "; ask for the largest, and take the first neighbours of each row" if name == "k" else ""
        raise TypeError(f"{name} must be an integer, not several{cure}")
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r:.60}")
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return operator.index(value)


def as_flag(value: Any, name: str) -> bool:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


def as_workers(value: Any) -> int | None:
    is_default = value is None or (isinstance(value, int | np.integer) and value == -1)
    return None if is_default else as_count(value, "workers")


def as_choice(value: Any, choices: Any, name: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r:.60}")
    return value


def as_radii(value: Any, rows: int | tuple[int, ...], name: str) -> float | np.ndarray:
    """One radius, or a new flat array with one for each row. `rows` is their count or their shape."""
    if value is None:
        raise TypeError(f"the radius {name} is missing")
    if type(value) is float and value >= 0:
        return value
    radii = as_numbers(value, name).astype(np.float64)
    shape = rows if isinstance(rows, tuple) else (rows,)
    if radii.shape not in ((), shape):
        count = " x ".join(map(str, shape))
        raise ValueError(
            f"{name} must be one number or one for each of the {count} queries, not shape {radii.shape}"
        )
    least, wanted = (-math.inf, "a number") if name == MIN_PRODUCT else (0, "0 or more")
    if not (radii >= least).all():
        index = int(np.argmin(radii >= least))
        raise ValueError(f"{place_of(name, radii.shape, index)} must be {wanted}, not {radii.flat[index]}")
    return radii.ravel() if radii.ndim else float(radii)


def as_size(value: Any, name: str, least: float = 0.0, most: float = math.inf) -> float:
    if value is None or np.ndim(value):
        raise TypeError(f"{name} must be one number, not {value!r:.60}")
    if not least <= (size := float(as_radii(value, 0, name))) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {size}")
    return size


def _as_array(value: Any, name: str) -> np.ndarray:
    """Of ids or flags. Those that come as objects, such as a database's decimals, get their type."""
    if type(value) not in _BARE and type(value) is not list:
        value = list(value) if isinstance(value, Set) else unwrapped(value, name)
    if (array := plain_array(value, name)).dtype.kind != "O":
        return array
    cells = array.ravel().tolist()
    for at, cell in enumerate(cells):
        if is_missing(cell):
            raise TypeError(f"{place_of(name, array.shape, at)} is missing; fill it, or leave it out")
        if hasattr(cell, "to_integral_value") and cell.is_finite() and cell == cell.to_integral_value():
            cells[at] = int(cell)
    return np.array(cells).reshape(array.shape) if all(map(np.isscalar, cells)) else array


def as_ids(value: Any, name: str) -> np.ndarray:
    """Ids of any shape as int64."""
    ids = _as_array(value, name)
    if ids.dtype.kind == "f" and (gaps := np.isnan(ids)).any():  # a null makes floats of an integer column
        raise TypeError(f"{place_of(name, ids.shape, int(gaps.argmax()))} is missing; an id is an integer")
    if ids.size and ids.dtype.kind not in "iu":
        cure = "; for those that a mask marks, pass tree.ids[mask]" if ids.dtype.kind == "b" else ""
        raise TypeError(f"{name} must be integer ids that fit int64, not {ids.dtype}{cure}")
    if ids.dtype.kind == "u" and ids.itemsize == 8 and (greatest := ids.max(initial=0)) >= 2**63:
        raise ValueError(f"{name} has id {greatest}, which does not fit int64; use `.view(np.int64)`")
    return ids.astype(np.int64, copy=False)


def as_one_id(value: Any) -> np.ndarray:
    """The left side of `in`, as an array. It is empty for an integer that no id can be."""
    if isinstance(value, bool | np.bool_) or getattr(value, "ndim", 0) > 0 or not hasattr(value, "__index__"):
        raise TypeError(
            f"`in` takes one integer id, not {value!r:.60}; use np.isin(ids, tree.ids) for many, "
            "or count_within(point, 0) for a point"
        )
    return np.array([value] if abs(operator.index(value)) < 2**63 else [], np.int64)


def refuse_repeats(ids: np.ndarray) -> None:
    if len(ids) > 1 and not (ids[1:] > ids[:-1]).all():
        ordered = np.sort(ids)
        if (repeats := ordered[1:] == ordered[:-1]).any():
            raise ValueError(f"ids has id {ordered[repeats.argmax()]} more than once")


def as_own_ids(value: Any, rows: int, shape: tuple[int, ...] = ()) -> np.ndarray:
    """A new flat int64 array with the ids that a caller has chosen for so many points, of this shape."""
    if isinstance(value, set | frozenset):
        raise TypeError("ids must be in the order of the points, and a set has no order")
    given = as_ids(value, "ids")
    if (given.ndim > 1 and given.shape != shape) or given.size != rows:
        raise ValueError(f"ids must have one id for each of the {rows:,} points, not shape {given.shape}")
    ids = given.flatten()
    if np.count_nonzero(ids == MISSING):
        raise ValueError(f"ids has id {MISSING}, which is nearwood.MISSING and marks a missing neighbour")
    refuse_repeats(ids)
    return ids


def unknown_id(name: str, value: Any) -> ValueError:
    return ValueError(f"{name} has id {value}, which is not in the tree")


def _looks_like_a_mask(values: np.ndarray, count: int) -> bool:
    """Zeros and one kind of flag, about as many as there are points. Two points may have the ids 0 and 1."""
    if values.dtype.kind not in "iu" or not values.size or 2 * values.size < count:
        return False
    kinds = 1 + bool((flag := values.max()) and not values.all())
    in_bytes = values.itemsize == 1 and values.size == count  # nobody keeps so few ids in bytes
    repeats = values.size > kinds and (values.size == count or values.size > 3)
    return bool((repeats or in_bytes) and ((values == 0) | (values == flag)).all())


def as_allowed(value: Any, count: int, in_order: Callable[[Any, str], Any]) -> np.ndarray:
    """A boolean mask over a tree of `count` points, or flat int64 ids that have yet to be looked up.

    `in_order` puts a series with an entry for each point in the order of their ids.
    """
    allowed = _as_array(value, "allowed")
    if allowed.ndim > 1 and (allowed.dtype.kind == "b" or allowed.size != allowed.shape[-1]):
        raise ValueError(
            f"allowed has shape {allowed.shape}, but is one set of points for all queries; make a call for "
            "each set, or flatten it"
        )
    if allowed.dtype.kind != "b":
        if _looks_like_a_mask(allowed, count):
            raise TypeError(
                f"allowed seems to hold flags, but as {allowed.dtype}, which stands for ids; pass "
                "booleans, such as `allowed != 0`, or name each id once"
            )
        return as_ids(allowed, "allowed").reshape(-1)
    if (ordered := in_order(value, "allowed")) is not value:
        allowed = _as_array(ordered, "allowed")
    if allowed.shape != (count,):
        raise ValueError(
            f"allowed, as a mask, needs an entry for each of the {count} ids, not shape {allowed.shape}"
        )
    return allowed
