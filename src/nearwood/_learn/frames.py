"""Reads pandas, Polars and Arrow tables, and arrays of objects, without importing those libraries."""

import datetime
import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._core.validate import refuse_masks_and_units
from .columns import Categories, Columns, Values
from .date_text import DAY_FIRST, date_order, dates
from .duration_text import THREE_PARTS, TWO_PARTS, durations
from .spelling import category_key

#: A column of any of the libraries.
Series = Any

_FEW_STRAYS, _MANY_VALUES, _SAMPLE = 3, 20, 100  # distinct cells
_TRUTHS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
_TYPE_OF_DTYPE = {"b": "boolean", "i": "number", "u": "number", "f": "number", "m": "duration", "M": "date"}
_TYPE_OF_OBJECT = (
    (str | bytes, "text"),
    (bool | np.bool_, "boolean"),
    (datetime.date | np.datetime64, "date"),
    (datetime.timedelta | datetime.time | np.timedelta64, "duration"),
    (Real | Decimal, "number"),
)
_EPOCH, _DAY, _SECOND = np.datetime64(0, "D"), np.timedelta64(1, "D"), np.timedelta64(1, "s")


def refuse_gaps(values: Series, name: str, advice: str) -> None:
    """For labels or groups, where scikit-learn's message names neither the argument nor the row."""
    array = np.asarray(values)
    if array.ndim == 1 and array.dtype.kind in "fO":
        if array.dtype.kind == "O":
            codes, objects = _distinct(array, name)
            gaps = np.array([cell is None for cell in objects], np.bool_)[codes]
        else:
            gaps = np.isnan(array)
        if gaps.any():
            raise ValueError(f"{name} has no value (None, NaN or NaT) in row {gaps.argmax()}; {advice}")


def series_of(table: Any) -> list[Series] | None:
    """The columns of a frame, or of an array that holds more than numbers. None for anything else."""
    kind = type(table)
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):
        raise TypeError("X is a lazy frame; pass X.collect()")
    if hasattr(kind, "get_columns"):
        return table.get_columns()
    if hasattr(kind, "column_names") and hasattr(kind, "columns"):
        return table.columns
    if hasattr(kind, "columns") and hasattr(kind, "items"):
        return [series for _, series in table.items()]
    if not isinstance(table, np.ndarray | list | tuple):
        return None
    array = np.asarray(table)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "OSTUMm":
        return None
    # In a list, NumPy would turn the numbers beside a text into text.
    return list((array if isinstance(table, np.ndarray) else np.array(table, object)).T)


class Reading(NamedTuple):
    """How a column is read. Without a `type`, its values decide."""

    type: str | None = None
    date_order: str = ""


def read_columns(series: Sequence[Series], names: Sequence[str], fitted: Sequence[Reading] = ()) -> Columns:
    if not series or not len(series[0]):
        raise ValueError(f"X has no {'rows' if series else 'columns'}; at least one is required")
    read = [
        read_series(column, f"column {name!r:.60} of X", *reading)
        for column, name, reading in zip(series, names, fitted or [Reading()] * len(names), strict=True)
    ]
    types, values, orders = map(list, zip(*read, strict=True))
    return Columns(list(names), types, values, {at: order for at, order in enumerate(orders) if order})


def read_series(
    series: Series, place: str, wanted: str | None = None, order: str = ""
) -> tuple[str, Values, str]:
    """The column's type, its values, and for dates written as text the order of day and month."""
    refuse_masks_and_units(series, place)
    if order == TWO_PARTS:
        codes, objects = _distinct(series, place)
        return "duration", _times_of_two_parts(objects, place)[codes], order
    dtype = getattr(series, "dtype", getattr(series, "type", None))
    is_category = type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")
    is_category |= hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")
    wanted = wanted or ("text" if is_category else None)
    if type(dtype).__name__ == "DatetimeTZDtype":
        series = series.dt.tz_convert(None)
    elif type(dtype).__name__ == "PeriodDtype":
        series = series.dt.start_time
    if wanted != "text" and not is_category:
        array = np.asarray(series)
        found = _TYPE_OF_DTYPE.get(array.dtype.kind)
        if found and array.ndim == 1 and _serves(found, wanted or found):
            return wanted or found, _finite(_floats(array), place), ""
    codes, objects = _distinct(series, place)
    kind = wanted or _type_of(objects, place)
    if kind == "text":
        return kind, _categories(codes, objects), ""
    if kind == "duration":
        objects = _with_values(objects, _written_seconds(objects))
    if kind == "date":
        texts = _texts(objects)
        readings = dates(texts, or_serials=False)
        if (shown := date_order(texts, readings, order)) == "":
            raise ValueError(
                f"{place} has dates that could have their day or their month first; "
                "convert them, or write them such as 2024-12-31"
            )
        order = shown or order
        objects = _with_values(objects, readings[order or DAY_FIRST])
    return kind, _finite(numbers_of(objects, kind, place)[codes], place), order


class _Read(float):
    """The value of a date or a duration that was written as text."""


def _texts(objects: list[object]) -> list[str]:
    return [_text(cell).strip() if isinstance(cell, str | bytes) else "" for cell in objects]


def _written_days(objects: list[object]) -> np.ndarray:
    """With day and month in whichever order gives a date."""
    return np.fmax(*dates(_texts(objects), or_serials=False).values())


def _written_seconds(objects: list[object]) -> np.ndarray:
    """`14:30` may count minutes or seconds, so it is read only beside times such as `1:02:03`."""
    lengths, unit = durations(_texts(objects))
    return lengths if unit == THREE_PARTS else np.full(len(objects), np.nan)


def _times_of_two_parts(objects: list[object], place: str) -> np.ndarray:
    """The command fits on `14:30` without knowing its unit, so no other kind of time compares with it."""
    texts = [_text(cell).strip() for cell in objects]
    lengths, unit = durations(texts)
    for cell, text, length in zip(objects, texts, lengths.tolist(), strict=True):
        if category_key(text) and (
            math.isnan(length) or (unit != TWO_PARTS and durations([text])[1] == unit)
        ):
            raise ValueError(
                f"{place} holds {cell!r:.60}, but the model was fitted on times of two parts, which may "
                "count minutes or seconds; give them as text, such as 14:30"
            )
    return lengths


def _with_values(objects: list[object], values: np.ndarray) -> list[object]:
    pairs = zip(objects, values.tolist(), strict=True)
    return [cell if math.isnan(value) else _Read(value) for cell, value in pairs]


def _serves(found: str, wanted: str) -> bool:
    return found == wanted or (found in ("number", "boolean") and wanted != "date")


def _floats(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "M":
        return (array - _EPOCH) / _DAY
    return array / _SECOND if array.dtype.kind == "m" else array.astype(np.float64, copy=False)


def _finite(values: np.ndarray, place: str) -> np.ndarray:
    if (infinite := np.isinf(values)).any():
        raise ValueError(f"{place} has infinity in row {infinite.argmax()}; replace it with a number or NaN")
    return values


def _distinct(series: Series, place: str) -> tuple[np.ndarray, list[object]]:
    """Each row's index into the column's distinct objects, among which a gap is None."""
    to_list = getattr(series, "to_pylist", None) or getattr(series, "to_list", None)
    cells, code_of = to_list() if to_list else list(series), {}  # type: ignore[var-annotated]
    try:
        codes = np.fromiter((code_of.setdefault(cell, len(code_of)) for cell in cells), np.intp, len(cells))
    except TypeError as error:
        raise _unusable(place, str(error)) from None
    return codes, [None if type(cell).__name__ == "NAType" or cell != cell else cell for cell in code_of]


def _unusable(place: str, what: str) -> TypeError:
    return TypeError(
        f"{place} cannot be used ({what}): the argument must be a table of strings, numbers, booleans and "
        "times. Drop the column, or give each of its parts a column"
    )


def _type_of_object(cell: object) -> str | None:
    return next((kind for classes, kind in _TYPE_OF_OBJECT if isinstance(cell, classes)), None)


def _type_of(objects: list[object], place: str) -> str:
    """Text counts as numbers, dates or durations only if all of it is written as such."""
    known = [cell for cell in objects if cell is not None]
    kinds = set(map(_type_of_object, {type(cell): cell for cell in known}.values()))
    if any(isinstance(cell, tuple | complex) for cell in known):
        raise _unusable(place, "it holds tuples or complex numbers")
    if len(kinds) == 1 and (only := kinds.pop()) not in ("text", None):
        return str(only)
    for kind, written in ("number", None), ("date", _written_days), ("duration", _written_seconds):
        if written and np.isnan(written(known[:_SAMPLE])).sum() == _SAMPLE:
            continue  # a column of names need not all be matched against every notation
        cells = _with_values(known, written(known)) if written else known
        strays = list(islice((cell for cell in cells if not _reads_as(cell, kind)), _FEW_STRAYS + 1))
        if not strays:  # text such as NA alone may be a category
            return kind if not known or not np.isnan(numbers_of(cells, kind, place)).all() else "text"
        if len(strays) <= _FEW_STRAYS and len(known) > _MANY_VALUES + len(strays):
            raise ValueError(
                f"{place} holds {strays[0]!r:.60} among {kind}s; correct it, or make the column categorical"
            )
    return "text"


def _reads_as(cell: object, kind: str) -> bool:
    try:
        _number(cell, kind)
    except (TypeError, ValueError):
        return False
    return True


def _text(cell: object) -> str:
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))  # a gap turns a column of whole numbers into floats
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)


def _categories(codes: np.ndarray, objects: list[object]) -> Categories:
    texts = list(map(_text, objects))
    code_of = {key: code for code, key in enumerate(sorted(set(texts)))}
    recoded = np.array([code_of[text] for text in texts])[codes]
    return Categories(recoded, list(code_of), [[key] for key in code_of])


def numbers_of(objects: Sequence[object], kind: str, place: str) -> np.ndarray:
    numbers = np.empty(len(objects))
    for at, cell in enumerate(objects):
        try:
            numbers[at] = _number(cell, kind)
        except (TypeError, ValueError) as error:
            form = {"date": ", such as 2024-12-31", "duration": ", such as 1:02:03"}.get(kind, "")
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"{place} holds {cell!r:.60}, but the model was fitted on {kind}s{form}; convert the column"
            ) from None
    return numbers


def _number(cell: Any, kind: str) -> float:
    if isinstance(cell, _Read):
        return cell
    if isinstance(cell, str | bytes):
        if not (key := category_key(text := _text(cell).strip())):
            return np.nan
        if kind == "date":
            raise ValueError(text)
        return _TRUTHS[key] if kind == "boolean" and key in _TRUTHS else float(text.replace("_", "?"))
    if cell is None:
        return np.nan
    if not (found := _type_of_object(cell)) or not _serves(found, kind):
        raise TypeError(found)
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if found == "date":
        return (np.datetime64(cell) - _EPOCH) / _DAY
    return np.timedelta64(cell) / _SECOND if found == "duration" else float(cell)
