"""Workbooks: xlsx, xls and ods."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ..._tables.duration_text import duration_text
from ..._tables.wording import InputError, listed, quoted, suggestion
from ..terminal import note
from .file_table import MAX_BYTES, FileFormat, FileTable, check_size
from .grid import Grid
from .layout import find_table
from .reading import WORKBOOK_STARTS

MAX_SHEET_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]{0,80}?\br="([A-Z]{1,7})(\d{1,10})"[^<>/]*>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)((?:\s[^<>]*)?)/?>")
_ODS_COUNT = re.compile(rb'number-([a-z-]+)="(\d{1,18})"')

Merged = list[tuple[tuple[int, int], tuple[int, int]]]  #: the first and last cell of each, as row and column


def _xlsx_extent(content: bytes) -> tuple[int, int]:
    letters, rows = set(), 0
    for cell in _FILLED_CELL.finditer(content):
        letters.add(cell[1])
        rows = max(rows, int(cell[2]))
    last = max(letters, key=lambda word: (len(word), word), default=b"")
    return rows, sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))


def _survey_ods(name: str, content: bytes) -> dict[int, Merged]:
    sheet = row = column = -1  # of the last cell that the current tag stands for
    rows, columns, merged = 0, 0, defaultdict(list)
    for kind, attributes in (tag.groups() for tag in _ODS_TAG.finditer(content)):
        counts = {key: int(count) for key, count in _ODS_COUNT.findall(attributes)}
        if kind == b"table":
            sheet, row = sheet + 1, -1
        elif kind == b"table-row":
            row, column = row + counts.get(b"rows-repeated", 1), -1
        else:
            column += counts.get(b"columns-repeated", 1)
            if b"value-type" in attributes:  # it is filled
                rows, columns = max(rows, row + 1), max(columns, column + 1)
                if (span := counts.get(b"rows-spanned", 1)) > 1:
                    merged[sheet].append(((row, column), (row + span - 1, column)))
    check_size(name, rows, columns, MAX_SHEET_CELLS)
    return merged


def _survey(name: str, data: bytes) -> dict[int, Merged] | None:
    """Checks the size: a sheet is loaded as a rectangle, so one stray cell far away can ask for all memory.

    For ods, gives each sheet's merged cells, which calamine does not.
    """
    if not data.startswith(b"PK"):  # an xls sheet has no room for more than the limit
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{name} unpacks to over {MAX_BYTES / 1e9:.0f} GB. Save the sheet as CSV.")
        if "xl/workbook.xml" in archive.namelist():
            for member in archive.namelist():  # reading also tests the checksum
                check_size(name, *_xlsx_extent(archive.read(member)), MAX_SHEET_CELLS)
            return None
        if "content.xml" in archive.namelist():
            return _survey_ods(name, archive.read("content.xml"))
    raise InputError(f"{name} is a zip file, but not an xlsx or ods workbook. Unpack it.")


def _choose_sheet(name: str, book: CalamineWorkbook, wanted: str | None, with_merged: bool) -> CalamineSheet:
    if wanted is not None:
        for title in book.sheet_names:
            if title.casefold() == wanted.casefold():
                return book.get_sheet_by_name(title, load_merged_cells=with_merged)
        raise InputError(f"{name} has no sheet {quoted(wanted)}. {suggestion(wanted, book.sheet_names)}")
    usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    titles = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usual]
    sheets = [book.get_sheet_by_name(title, load_merged_cells=with_merged) for title in titles]
    sizes = [sheet.height * sheet.width for sheet in sheets]
    if not any(sizes):
        raise InputError(f"{name} is empty.")
    # A cover sheet or notes may come first, but they are small beside the data.
    chosen = next(sheet for sheet, size in zip(sheets, sizes, strict=True) if 4 * size >= max(sizes))
    if others := [quoted(s.name) for s, size in zip(sheets, sizes, strict=True) if size and s is not chosen]:
        note(f"{name}: read sheet {quoted(chosen.name)}, not {listed(others)}; name another as {name}:SHEET")
    return chosen


def _columns(sheet: CalamineSheet, merged: Merged) -> list[list[Any]]:
    """A cell that is merged over several rows holds for each of them."""
    columns, budget = [list(cells) for cells in zip(*sheet.to_python(), strict=True)], MAX_SHEET_CELLS
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, _) in merged:
        column, first, last = left - first_column, top - first_row, bottom - first_row
        if 0 <= column < len(columns) and 0 <= first < (last := min(last, len(columns[0]) - 1)):
            columns[column][first : last + 1] = [columns[column][first]] * (last + 1 - first)
            if (budget := budget - (last - first)) < 0:
                raise ValueError("its merged cells overlap")
    return columns


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return duration_text(value)
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


def _typed(values: list[Any]) -> pa.Array | None:
    """The column, if its cells are all text, all booleans, or all dates or times of one kind."""
    kinds = {type(value) for value in values if value != ""}
    if kinds == {datetime.date, datetime.datetime}:  # midnight is given as a date
        midnight = datetime.time()
        values = [datetime.datetime.combine(v, midnight) if type(v) is datetime.date else v for v in values]
    elif kinds == {datetime.time, datetime.timedelta}:
        since = datetime.datetime.min
        values = [since.combine(since, v) - since if type(v) is datetime.time else v for v in values]
    elif len(kinds) != 1 or kinds & {int, float}:
        return None
    return pa.array([None if value == "" else value for value in values])


def check_replaceable(path: Path) -> None:
    """The output is a new workbook of one sheet, so any others would be lost."""
    if not (data := path.read_bytes()).startswith(WORKBOOK_STARTS):
        return
    loss = "would be lost. Choose another name."
    try:
        sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)).sheet_names
    except CalamineError:
        raise InputError(f"{path} has a password or is damaged, and {loss}") from None
    if len(sheets) > 1:
        raise InputError(f"{path} has the sheets {listed(map(quoted, sheets))}, which {loss}")


def read_workbook(name: str, data: bytes, sheet_name: str | None, reading: FileFormat) -> FileTable:
    try:
        ods_merged = _survey(name, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(name, book, sheet_name, with_merged=ods_merged is None)
        place = book.sheet_names.index(sheet.name)
        merged = sheet.merged_cell_ranges if ods_merged is None else ods_merged.get(place)
        columns = _columns(sheet, merged or [])
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except PasswordError:
        raise InputError(f"{name} has a password. Save it without one.") from None
    except BaseException as error:  # a panic in the Rust reader is not an Exception
        raise InputError(f"{name} is damaged ({error!s:.80}). Open it and save it again.") from None
    if not columns:
        raise InputError(f"{name}: sheet {quoted(sheet.name)} is empty.")
    lines = (sheet.start or (0, 0))[0] + 1 + np.arange(len(columns[0]))
    grid = Grid(name, [pa.array(map(_text, column), pa.string()) for column in columns], lines)
    table, positions = find_table(grid, reading)
    rows = (table.lines - lines[0]).tolist()
    for column, position in enumerate(positions):
        values = [columns[position][row] for row in rows]
        if any(isinstance(value, float) and value % 1 for value in values):
            table.stored_fractions |= {column}
        elif (typed := _typed(values)) is not None:
            table.stored[column] = typed
    return table
