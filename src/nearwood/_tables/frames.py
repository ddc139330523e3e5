"""Takes pandas, Polars and Arrow tables, arrays and dicts as tables, without importing those libraries."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import compress, filterfalse
from numbers import Real
from typing import Any

import numpy as np

from .._core.columns import are_numbered
from .._core.validate import is_missing, refuse_masks_and_units
from .cells import Cells, Distinct, TextCells, Typed
from .table import Table

#: A column of any of the libraries.
Series = Any

_TYPE_OF_DTYPE = {"b": "boolean", "i": "number", "u": "number", "f": "number", "m": "duration", "M": "date"}
_TYPE_OF_OBJECT = (
    (bool | np.bool_, "boolean"),
    (datetime.date | np.datetime64, "date"),
    (datetime.timedelta | datetime.time | np.timedelta64, "duration"),
    (Real | Decimal, "number"),
)
_EPOCH, _DAY, _SECOND = np.datetime64(0, "D"), np.timedelta64(1, "D"), np.timedelta64(1, "s")


def _named_series(table: Any) -> tuple[Sequence[object] | None, list[Series]] | None:
    kind = type(table)
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):
        raise TypeError("X is a lazy frame; pass X.collect()")
    if hasattr(kind, "get_columns"):
        return table.columns, table.get_columns()
    if hasattr(kind, "column_names") and hasattr(kind, "columns"):
        return table.column_names, table.columns
    if hasattr(kind, "columns") and hasattr(kind, "items"):
        return list(table.columns), [series for _, series in table.items()]
    if isinstance(table, Mapping) and not hasattr(table, "toarray"):  # columns, or else one row
        if all(np.ndim(value) for value in table.values()):
            return list(table), list(table.values())
        table = [table]
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        names = list(dict.fromkeys(name for row in table for name in row))
        return names, [[row.get(name) for row in table] for name in names]
    if not isinstance(table, np.ndarray | list | tuple):
        return None
    array = np.asarray(table)
    if array.dtype.names:
        return array.dtype.names, [array[name] for name in array.dtype.names]
    if array.ndim != 2 or not array.size or array.dtype.kind not in "OSTUMm":
        return None
    # In a list, NumPy would turn the numbers beside a text into text.
    return None, list((array if isinstance(table, np.ndarray) else np.array(table, object)).T)


def table_of(given: object) -> Table | None:
    """None for an array of plain numbers, and for what is no table. Columns without names are numbered."""
    if (found := _named_series(given)) is None:
        return None
    return table_of_series(found[1], None if found[0] is None else list(map(str, found[0])))


def table_of_series(series: Sequence[Series], names: list[str] | None) -> Table:
    lengths = sorted(set(map(len, series)))
    if not any(lengths):
        raise ValueError(f"X has no {'rows' if lengths else 'columns'}; at least one is required")
    if len(lengths) > 1:
        raise ValueError(f"the columns of X differ in length, from {lengths[0]:,} to {lengths[-1]:,} rows")
    names = names or list(map(str, range(len(series))))
    places = (f"column {name!r:.60} of X" for name in names)
    cells: list[Cells] = list(map(SeriesCells, series, places))
    return Table("X", names, cells, lengths[0], has_header=not are_numbered(tuple(names)), separator=",")


class SeriesCells(Cells):
    def __init__(self, series: Series, place: str) -> None:
        refuse_masks_and_units(series, place)
        if hasattr(_type_of_series(series), "pyarrow_dtype"):
            series = series.array.__arrow_array__()
        kind = type(dtype := _type_of_series(series)).__name__
        self.is_categorical = kind in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")
        self._is_zoned = any(getattr(dtype, name, None) for name in ("tz", "time_zone"))
        if kind == "DatetimeTZDtype":
            series = series.dt.tz_convert(None)
        elif kind == "PeriodDtype":
            series = series.dt.start_time
        elif kind in ("Int128", "UInt128"):  # NumPy has none
            series = series.cast(str)
        elif kind == "Time64Type":  # Python's times have no nanoseconds
            series = series.cast("int64").cast(f"duration[{dtype.unit}]")
        self._series, self._dtype, self._place = series, _type_of_series(series), place

    @cached_property
    def _array(self) -> np.ndarray | None:
        """Where NumPy holds the values in a type of its own."""
        if isinstance(self._dtype, np.dtype):  # pandas gives its values several times as fast by this name
            array = np.asarray(getattr(self._series, "values", self._series))
        elif self.is_categorical or self._dtype is None or re.search("(?i)str|utf8|object", str(self._dtype)):
            return None
        else:
            array = np.asarray(self._series)
        return array if array.dtype.kind in _TYPE_OF_DTYPE else None

    def _cells(self) -> list[Any]:
        listing = (getattr(self._series, name, None) for name in ("to_pylist", "to_list"))
        return next(filter(None, listing), lambda: list(self._series))()

    @cached_property
    def _objects(self) -> tuple[np.ndarray, list[Any]]:
        """Each row's index into the distinct objects, among which a gap is None."""
        try:
            is_short_text = len(self._series) < 100 and self._array is None and not self.is_categorical
            if hasattr(self._series, "factorize") and not is_short_text:  # several times as fast
                codes, found = self._series.factorize(use_na_sentinel=False)
                objects = list(found.to_numpy()) if found.dtype.kind == "f" else found.tolist()
            else:
                code_of: dict[object, int] = {}
                codes = np.array([code_of.setdefault(cell, len(code_of)) for cell in self._cells()], np.intp)
                objects = list(code_of)
            if {tuple, complex} & set(map(type, objects)):
                raise TypeError("it holds tuples or complex numbers")
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"{self._place} cannot be used ({error!s:.80}): the argument must be a table of strings, "
                "numbers, booleans and times. Drop the column, or give each of its parts a column"
            ) from None
        return codes, [None if _is_gap(cell) else cell for cell in objects]

    @cached_property
    def distinct(self) -> Distinct:
        codes, objects = self._objects
        return TextCells(map(_text, objects), codes).distinct

    @cached_property
    def typed(self) -> Typed | None:
        if (array := self._array) is not None and array.ndim == 1:
            return Typed(_TYPE_OF_DTYPE[array.dtype.kind], _floats(array), self._is_zoned)
        codes, objects = self._objects
        types = set(map(_type_of, {type(cell): cell for cell in objects if cell is not None}.values()))
        if len(types) != 1 or (only := types.pop()) == "text":
            return None
        values = np.array([np.nan if cell is None else _float(cell) for cell in objects])
        is_zoned = only == "date" and any(getattr(cell, "tzinfo", None) for cell in objects)
        return Typed(only, values[codes], is_zoned)

    def vectors(self) -> np.ndarray | None:
        if self._array is not None:
            return self._array.astype(np.float64) if self._array.ndim == 2 else None
        if self.is_categorical or not re.search("(?i)^none$|object|list|array|tensor", str(self._dtype)):
            return None
        if not isinstance(next(filterfalse(_is_gap, rows := self._cells()), None), list | np.ndarray):
            return None
        filled = [not _is_gap(row) for row in rows]
        with suppress(TypeError, ValueError):  # the column is refused if it is used
            found = np.array(list(compress(rows, filled)), np.float64)
            vectors = np.full((len(rows), found[0].size), np.nan)
            vectors[filled] = found.reshape(len(found), -1)
            return vectors if vectors.size else None
        return None


def refuse_gaps(values: Series, name: str, advice: str) -> None:
    """For labels or groups, where scikit-learn's message names neither the argument nor the row."""
    array = np.asarray(values)
    if array.ndim == 1 and array.dtype.kind in "fO":
        gaps = np.isnan(array) if array.dtype.kind == "f" else np.fromiter(map(_is_gap, array), np.bool_)
        if gaps.any():
            raise ValueError(f"{name} has no value (None, NaN or NaT) in row {gaps.argmax()}; {advice}")


def _type_of_series(series: Series) -> Any:
    """None for a list. Arrow calls it `type`."""
    return series.dtype if hasattr(series, "dtype") else getattr(series, "type", None)


def _is_gap(cell: Any) -> bool:
    return not isinstance(cell, str | np.ndarray) and (is_missing(cell) or bool(cell != cell))


def _type_of(cell: object) -> str:
    return next((kind for classes, kind in _TYPE_OF_OBJECT if isinstance(cell, classes)), "text")


def _floats(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "M":
        return (array - _EPOCH) / _DAY
    return array / _SECOND if array.dtype.kind == "m" else array.astype(np.float64, copy=False)


def _float(cell: Any) -> float:
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if (found := _type_of(cell)) == "date":
        return (np.datetime64(cell) - _EPOCH) / _DAY
    return np.timedelta64(cell) / _SECOND if found == "duration" else float(cell)


def _text(cell: object) -> str:
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))  # a gap turns a column of whole numbers into floats
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)
