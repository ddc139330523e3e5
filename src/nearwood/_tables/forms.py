"""Tells how a column is written. Another table's column is then read the same way, or refused."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat

import numpy as np

from .._core.columns import latitude_longitude
from .angle_text import angles
from .cells import NO_NUMBER, Cells, TextCells, matching
from .columns import Column, Form, Values
from .date_text import date_order, dates, have_zones
from .duration_text import THREE_PARTS, TWO_PARTS, durations
from .spelling import TRUTHS, categories_of, category_key, spelling_of
from .table import Table
from .wording import InputError, quoted

_DATE_NAME = re.compile(
    r"(?i:(?:.*[\s_.-])?(?:date|datum|fecha)(?:[\s_.-].*)?)|(?i:day|month)|.*[a-z]Date|.*日期"
)
_HEMISPHERE_IN_NAME = re.compile(r"(?i)[\s_(\[°]([nsew]|north|south|east|west)[)\]]?$")
_STATED_PERCENT = "% in the header"  # 45 stays 45, where the cell 45% is 0.45
_DECADE = 3653  # days


def _refuse(table: Table, column: int, cells: Cells, wrong: np.ndarray, what: str) -> None:
    """`wrong` marks distinct cells."""
    if wrong.any() and (wrong := wrong & cells.filled).any():
        raise table.problem(wrong[cells.codes].argmax(), column, what)


def _by_row(table: Table, column: int, cells: Cells, values: np.ndarray, what: str) -> np.ndarray:
    _refuse(table, column, cells, np.isnan(values), what)
    return values[cells.codes]


def _share_read(values: np.ndarray) -> float:
    return float(np.isfinite(values).mean()) if len(values) else 0.0


def _with_hemispheres(table: Table, column: int) -> Cells | None:
    """The cells, each with its hemisphere, where that is in the column's name or in the next column."""
    cells, following = table.cells[column], column + 1
    if found := _HEMISPHERE_IN_NAME.search(f"{table.names[column]} {table.stated_unit(column)}".strip()):
        letters: Iterable[str] = repeat(found[1][0] if found[1][0] in "SWsw" else "")  # east may be negative
    elif following < table.given_width and following not in table.unpacked and not table.is_plain(following):
        beside = table.cells[following]
        if not any(set(beside.texts) <= {"", *pair} for pair in ("NS", "EW")):
            return None
        letters = beside.at(np.arange(len(table)))
    else:
        return None
    pairs = zip(cells.at(np.arange(len(table))), letters, strict=False)
    return TextCells(text if text.lower() in NO_NUMBER else text + letter for text, letter in pairs)


def _holds_angles(table: Table, column: int, expected: bool) -> bool:
    """W is also a watt, and 12E a seat, so a letter is a hemisphere only if something else says so."""
    named = expected or _names_an_angle(table.names[column])
    with_letters = _with_hemispheres(table, column) if named else None
    if with_letters is None and table.is_plain(column):
        return False
    sample = (with_letters or table.cells[column]).sample
    degrees, letters = angles(sample)
    if _share_read(degrees) <= 0.5:
        return False
    if with_letters is not None or matching(sample, r".*[°º˚] ?\d.*").any():
        return True
    opposite = letters in ({"N", "S"}, {"E", "W"}) and matching(sample, r".*\d[.,]\d.*").any()
    return bool(letters) and bool(named or opposite or matching(sample, ".*[°º˚].*").any())


@lru_cache(maxsize=4096)
def _names_an_angle(name: str) -> bool:
    return latitude_longitude([name, ""]) is not None


def notation_of(table: Table, column: int, on_globe: bool = False) -> str:
    if (column, on_globe) not in table.notations:
        table.notations[column, on_globe] = _notation_of(table, column, on_globe)
    return table.notations[column, on_globe]


def _notation_of(table: Table, column: int, on_globe: bool) -> str:
    cells = table.cells[column]
    if table.is_categorical(column) or column in table.unpacked:
        return "text"
    if cells.typed is not None and cells.typed.type != "number":
        return cells.typed.type
    if _holds_angles(table, column, on_globe):
        return "angle"
    is_numeric, named_date = table.is_numeric(column), bool(_DATE_NAME.fullmatch(table.names[column]))
    if is_numeric and not named_date:
        return "number"
    if max(map(_share_read, dates(cells.sample, named_date).values())) >= (1 if is_numeric else 0.8):
        return "date"
    lengths, _ = durations(cells.sample)
    ratios = np.isnan(lengths) & matching(cells.sample, r"\d+:\d")  # such as 16:9 beside 16:10
    if _share_read(lengths) > 0.5 and not ratios.any():
        return "duration"
    if is_numeric:
        return "number"
    is_boolean = len(cells.texts) < 20 and set(map(category_key, cells.texts)) <= {"true", "false", ""}
    return "boolean" if is_boolean else "text"


def _dates(table: Table, column: int, known_order: str, advice: str) -> tuple[np.ndarray, Form]:
    cells = table.cells[column]
    day_first, month_first = (readings := dates(cells.texts)).values()
    unread = np.isnan(day_first) & np.isnan(month_first)
    _refuse(table, column, cells, unread, f"is not a date such as 2024-12-31. {advice}")
    form = Form("date", zoned=have_zones(cells.sample))
    if (order := date_order(cells.texts, readings, known_order)) is None:
        return day_first[cells.codes], form
    if not order:
        what = "could have its day or its month first. Write dates such as 2024-12-31."
        _refuse(table, column, cells, day_first != month_first, what)
    what = f"does not have its {order}, as the others do. {advice}"
    return _by_row(table, column, cells, readings[order], what), form._replace(unit=order)


def _angles(table: Table, column: int, advice: str) -> tuple[np.ndarray, Form]:
    cells = _with_hemispheres(table, column) or table.cells[column]
    degrees, letters = angles(cells.texts)
    if len(axes := {"°N" if letter in "NS" else "°E" for letter in letters}) > 1:
        _refuse(table, column, cells, matching(cells.texts, "(?i).*[ew].*"), f"is among latitudes. {advice}")
    values = _by_row(table, column, cells, degrees, f"is not an angle such as 6.26 W. {advice}")
    return values, Form("angle", min(axes, default="°"))


def _values(table: Table, column: int, known: Form, advice: str) -> tuple[np.ndarray, Form]:
    """In the notation of `known`, which also settles what these cells leave open."""
    cells, notation = table.cells[column], known.notation
    if (typed := cells.typed) is not None and typed.type == notation != "number":
        return typed.values, Form(notation, THREE_PARTS * (notation == "duration"), zoned=typed.zoned)
    if notation == "number":
        values, stated = table.numbers(column, advice, known.decimal), table.stated_unit(column)
        unit = table.unit_in_cells(column) or (_STATED_PERCENT if stated == "%" else stated)
        return values, Form(notation, unit, decimal=table.mark_of(column, known.decimal))
    if notation == "date":
        return _dates(table, column, known.unit or "", advice)
    if notation == "angle":
        return _angles(table, column, advice)
    if notation == "boolean":
        truths = np.array([TRUTHS.get(category_key(text), np.nan) for text in cells.texts], np.float64)
        return _by_row(table, column, cells, truths, f"is not true or false. {advice}"), Form(notation)
    lengths, unit = durations(cells.texts)
    values = _by_row(table, column, cells, lengths, f"is not a time such as 36:13 or 1:02:03. {advice}")
    return values, Form(notation, unit)


def times_in_order(table: Table, column: int, advice: str) -> np.ndarray:
    """Numbers that order the rows. Dates may leave day and month open, if their order is the same."""
    cells, notation = table.cells[column], notation_of(table, column)
    if notation == "date" and cells.typed is None:
        day_first, month_first = dates(cells.texts).values()
        ranks = [np.unique(days[cells.filled], return_inverse=True)[1] for days in (day_first, month_first)]
        if np.isfinite(day_first + month_first)[cells.filled].all() and (ranks[0] == ranks[1]).all():
            return day_first[cells.codes]
    return _values(table, column, Form("date" if notation == "text" else notation), advice)[0]


def read_column(
    table: Table, column: int, notation: str, advice: str = "Correct it.", as_written: bool = False
) -> Column:
    if notation == "text":
        spelling = spelling_of(cells := table.cells[column])
        spelling = spelling._replace(case_counts=True, synonyms=()) if as_written else spelling
        return Column(table.names[column], Form("text", spelling=spelling), categories_of(cells, spelling))
    values, form = _values(table, column, Form(notation), advice)
    low, high = (float(np.nan_to_num(extreme.reduce(values))) for extreme in (np.fmin, np.fmax))
    return Column(table.names[column], form._replace(low=low, high=high), values)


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


def _dates_like(table: Table, column: int, form: Form, source: str, advice: str) -> np.ndarray:
    values, found = _values(table, column, form, advice)
    if form.zoned not in (None, found.zoned) and not np.isnan(values).all():
        ours, theirs = ("a time zone", "none") if found.zoned else ("no time zone", "one")
        raise InputError(
            f"{table.place(column)} has {ours}, but in {source} it had {theirs}, so its hours could be "
            "misread. Give both a zone, or neither."
        )
    # A spreadsheet's day numbers count from 1900, and other programs' from 1970.
    typed, far = table.cells[column].typed, (values < form.low - _DECADE) | (values > form.high + _DECADE)
    if typed is not None and typed.type == "number" and far.any():
        raise table.problem(far.argmax(), column, f"is not a date such as 2024-12-31. {advice}")
    return values


def read_like(table: Table, column: int, form: Form, source: str, advice: str = "Correct it.") -> Values:
    """The column's values, to compare with those that had this form in the table named `source`."""
    cells, notation, place = table.cells[column], form.notation, table.place(column)
    if notation == "text":
        return categories_of(cells, form.spelling)
    if notation == "date":
        return _dates_like(table, column, form, source, advice)
    found_type = cells.typed and cells.typed.type
    if cells.typed and (found_type, notation) in (("boolean", "number"), ("number", "boolean")):
        return cells.typed.values
    if cells.typed and (found_type, form.unit) == ("number", THREE_PARTS):  # seconds
        return cells.typed.values
    if form.unit is None:
        if unit := table.unit_in_cells(column):
            table.note(f"{place}: the model is too old to check the unit {quoted(unit)}. Save it again.")
        return table.numbers(column, advice)
    if notation in ("number", "angle"):
        notation = "angle" if _holds_angles(table, column, notation == "angle") else "number"
    if notation == "number" and (form.low, form.high) == (0, 1) and table.has_words(column):
        return _values(table, column, Form("boolean"), advice)[0]
    values, found = _values(table, column, form._replace(notation=notation), advice)
    if (factor := _factor(values, unit := found.unit or "", form)) is None:
        ours, theirs = (f"is in {each}" if each else "has no unit" for each in (unit, form.unit))
        raise InputError(f"{place} {ours}, but in {source} it {theirs}. Write both in the same unit.")
    if (written := unit or form.unit) and not (unit and form.unit) and written[0] not in "%°":
        table.note(f"{place}: only one of the tables names a unit, so both are taken to be in {written}")
    return values if factor == 1 else values * factor
