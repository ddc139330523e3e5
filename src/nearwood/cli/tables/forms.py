"""How a column is written. Another table's column is then read the same way, or refused."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.columns import latitude_longitude
from ..._learn import date_text
from ..._learn.columns import Values
from ..._learn.duration_text import TWO_PARTS, durations
from ..._learn.spelling import Spelling
from ..terminal import InputError, note, quoted
from . import notations
from .cells import matching, no_number
from .table import Table

NOTATIONS = "text", "number", "angle", "duration", "date"
_DATE_NAME = re.compile(
    r"(?i:(?:.*[\s_.-])?(?:date|datum|fecha)(?:[\s_.-].*)?)|(?i:day|month)|.*[a-z]Date|.*日期"
)
_HEMISPHERE_IN_NAME = re.compile(r"(?i)[\s_(\[°]([nsew]|north|south|east|west)[)\]]?$")
_SAMPLE = 500  # distinct cells, which tell the notation
_STATED_PERCENT = "% in the header"  # 45 stays 45, where the cell 45% is 0.45


class Form(NamedTuple):
    """Plain data, so that a model can save it."""

    notation: str
    #: Empty if none is written, and None if it was not recorded. For dates, the order of day and month.
    unit: str | None = ""
    low: float = 0.0
    high: float = 0.0
    spelling: Spelling = Spelling()

    @classmethod
    def from_saved(cls, saved: list[Any]) -> "Form":
        notation, unit, low, high, spelling = saved
        if notation not in NOTATIONS:
            raise ValueError("a column is in no known notation")
        spelling = Spelling.from_saved(spelling)
        return cls(notation, None if unit is None else str(unit), float(low), float(high), spelling)


class Column(NamedTuple):
    name: str
    form: Form
    values: Values


class _Cells:
    """A column's distinct cells. `texts` takes the place of its own."""

    def __init__(self, table: Table, column: int, texts: pa.Array | None = None) -> None:
        encoded = (table.text(column) if texts is None else texts).dictionary_encode()
        self.table, self.column = table, column
        self.texts, self.codes = encoded.dictionary, encoded.indices.to_numpy()
        self.filled = ~no_number(self.texts)

    @property
    def sample(self) -> pa.Array:
        filled = np.flatnonzero(self.filled)
        return self.texts.take(filled[:: 1 + len(filled) // _SAMPLE])

    def refuse(self, wrong: np.ndarray, what: str) -> None:
        if (wrong := wrong & self.filled).any():
            raise self.table.problem(wrong[self.codes].argmax(), self.column, what)

    def by_row(self, values: np.ndarray, what: str) -> np.ndarray:
        self.refuse(np.isnan(values), what)
        return values[self.codes]


def _share_read(values: np.ndarray) -> float:
    return float(np.isfinite(values).mean()) if len(values) else 0.0


def _with_hemispheres(table: Table, column: int) -> pa.Array | None:
    """The cells, each with its hemisphere, where that is in the column's name or in the next column."""
    cells, letters = table.text(column), None
    if found := _HEMISPHERE_IN_NAME.search(f"{table.names[column]} {table.stated_unit(column)}".strip()):
        letters = found[1][0] if found[1][0] in "SWsw" else ""  # degrees east may still be negative
    elif column + 1 < len(table.names) and not table.is_plain(column + 1):
        beside = pc.unique(table.text(column + 1))
        if matching(beside, "[NS]?").all() or matching(beside, "[EW]?").all():
            letters = table.text(column + 1)
    if letters is None:
        return None
    return pc.if_else(no_number(cells), cells, pc.binary_join_element_wise(cells, letters, ""))


def _holds_angles(table: Table, column: int, expected: bool) -> bool:
    """W is also a watt, and 12E a seat, so a letter is a hemisphere only if something else says so."""
    named = expected or latitude_longitude([table.names[column], ""]) is not None
    texts = _with_hemispheres(table, column) if named else None
    if texts is None and table.is_plain(column):
        return False
    sample = _Cells(table, column, texts).sample
    degrees, letters = notations.angles(sample)
    if _share_read(degrees) <= 0.5:
        return False
    if texts is not None or matching(sample, r".*[°º˚] ?\d.*").any():
        return True
    opposite = letters in ({"N", "S"}, {"E", "W"}) and matching(sample, r".*\d[.,]\d.*").any()
    return bool(letters) and bool(named or opposite or matching(sample, ".*[°º˚].*").any())


def notation_of(table: Table, column: int, on_globe: bool = False) -> str:
    if (column, on_globe) not in table.notations:
        table.notations[column, on_globe] = _notation_of(table, column, on_globe)
    return table.notations[column, on_globe]


def _notation_of(table: Table, column: int, on_globe: bool) -> str:
    if column in table.declared.texts:
        return "text"
    if _holds_angles(table, column, on_globe):
        return "angle"
    is_numeric, named_date = table.is_numeric(column), bool(_DATE_NAME.fullmatch(table.names[column]))
    if is_numeric and not named_date:
        return "number"
    sample = _Cells(table, column).sample
    readings = date_text.dates(sample.to_pylist(), named_date)
    if max(map(_share_read, readings.values())) >= (1 if is_numeric else 0.8):
        return "date"
    lengths, _ = durations(sample.to_pylist())
    ratios = np.isnan(lengths) & matching(sample, r"\d+:\d")  # such as 16:9 beside 16:10
    if _share_read(lengths) > 0.5 and not ratios.any():
        return "duration"
    return "number" if is_numeric else "text"


def _dates(cells: _Cells, known_order: str, advice: str) -> tuple[np.ndarray, str]:
    readings = date_text.dates(texts := cells.texts.to_pylist())
    day_first, month_first = readings.values()
    cells.refuse(np.isnan(day_first) & np.isnan(month_first), f"is not a date. {advice}")
    if (order := date_text.date_order(texts, readings, known_order)) is None:
        return day_first[cells.codes], ""
    if not order:
        what = "could have its day or its month first. Write dates as 2024-12-31."
        cells.refuse(day_first != month_first, what)
    return cells.by_row(readings[order], f"does not have its {order}, as the others do. {advice}"), order


def times_in_order(table: Table, column: int, advice: str) -> np.ndarray:
    """Numbers that order the rows. Dates may leave day and month open, if their order is the same."""
    if (notation := notation_of(table, column)) == "date":
        cells = _Cells(table, column)
        day_first, month_first = date_text.dates(cells.texts.to_pylist()).values()
        ranks = [np.unique(days[cells.filled], return_inverse=True)[1] for days in (day_first, month_first)]
        if np.isfinite(day_first + month_first)[cells.filled].all() and (ranks[0] == ranks[1]).all():
            return day_first[cells.codes]
    return _numbers(table, column, "date" if notation == "text" else notation, advice)[0]


def _numbers(
    table: Table, column: int, notation: str, advice: str, date_order: str = ""
) -> tuple[np.ndarray, str]:
    """The values and their unit."""
    if notation == "number":
        values, stated = table.numbers(column, advice), table.stated_unit(column)
        return values, table.unit_in_cells(column) or (_STATED_PERCENT if stated == "%" else stated)
    cells = _Cells(table, column, _with_hemispheres(table, column) if notation == "angle" else None)
    if notation == "date":
        return _dates(cells, date_order, advice)
    if notation == "duration":
        lengths, unit = durations(cells.texts.to_pylist())
        return cells.by_row(lengths, f"is not a time such as 36:13 or 1:02:03. {advice}"), unit
    degrees, letters = notations.angles(cells.texts)
    axes = {"°N" if letter in "NS" else "°E" for letter in letters}
    cells.refuse(matching(cells.texts, "(?i).*[ew].*") & (len(axes) > 1), f"is among latitudes. {advice}")
    return cells.by_row(degrees, f"is not an angle such as 6.26 W. {advice}"), min(axes, default="°")


def read_column(
    table: Table, column: int, notation: str, advice: str = "Correct it.", as_written: bool = False
) -> Column:
    if notation == "text":
        spelling = table.spelling(column)
        spelling = Spelling(codes=spelling.codes) if as_written else spelling
        return Column(
            table.names[column], Form("text", spelling=spelling), table.categories(column, spelling)
        )
    values, unit = _numbers(table, column, notation, advice)
    low, high = (float(np.nan_to_num(extreme.reduce(values))) for extreme in (np.fmin, np.fmax))
    return Column(table.names[column], Form(notation, unit, low, high), values)


def _factor(values: np.ndarray, unit: str, form: Form) -> float | None:
    """What puts `values` into the form's unit, or None where that is not certain."""
    units, sizes = {unit, form.unit}, np.abs(values[~np.isnan(values)])
    if len(units) == 1 or not len(sizes):
        return 1
    if form.notation == "duration":  # the two parts are minutes and seconds, or hours and minutes
        factors = 1, 60 if unit == TWO_PARTS else 1 / 60
        fitting = [f for f in factors if form.low / 4 <= f * np.median(sizes) <= 4 * form.high]
        return fitting[0] if len(fitting) == 1 else None
    if units == {"%", _STATED_PERCENT}:
        return 100 if unit == "%" else 1 / 100
    if units == {"%", ""}:  # bare numbers must be fractions, as spreadsheets store percentages
        largest = sizes.max(), max(-form.low, form.high)
        bare, marked = reversed(largest) if unit else largest
        return 1 if bare <= max(1, 2 * marked) else None
    if "" in units:
        return None if unit in ("S", "W") else 1  # these may stand for a minus sign
    return 1 if "°" in units and all(str(each).startswith("°") for each in units) else None


def read_like(table: Table, column: int, form: Form, source: str, advice: str = "Correct it.") -> Values:
    """The column's values, to compare with those that had this form in the table named `source`."""
    if form.notation == "text":
        return table.categories(column, form.spelling)
    place = f"{table.name}, column {quoted(table.names[column])}"
    if form.unit is None:
        if unit := table.unit_in_cells(column):
            note(f"{place}: the model is too old to check the unit {quoted(unit)}. Save it again.")
        return table.numbers(column, advice)
    notation = form.notation
    if notation in ("number", "angle"):
        notation = "angle" if _holds_angles(table, column, notation == "angle") else "number"
    values, unit = _numbers(table, column, notation, advice, form.unit)
    if notation == "date":
        return values
    if (factor := _factor(values, unit, form)) is None:
        ours, theirs = (f"is in {each}" if each else "has no unit" for each in (unit, form.unit))
        raise InputError(f"{place} {ours}, but in {source} it {theirs}. Write both in the same unit.")
    if (written := unit or form.unit) and not (unit and form.unit) and written[0] not in "%°":
        note(f"{place}: only one of the tables names a unit, so both are taken to be in {written}")
    return values * factor
