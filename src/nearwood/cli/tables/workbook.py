"""Excel workbooks."""

import datetime
import io
import re
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..terminal import InputError, listed, note, quoted, suggestion
from .grid import Grid
from .layout import find_table
from .table import MAX_BYTES, Reading, Table, check_size

MAX_SHEET_CELLS = 50_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]{0,80}?\br="([A-Z]{1,7})(\d{1,10})"[^<>/]*>')


def _check_extent(name: str, data: bytes) -> None:
    """A sheet is loaded as a rectangle, so one stray cell far away can ask for all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{name} is a zip file, but not an xlsx workbook. Save it as xlsx or CSV.")
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{name} unpacks to over {MAX_BYTES / 1e9:.0f} GB. Save the sheet as CSV.")
        for member in archive.namelist():
            content, letters, rows = archive.read(member), set(), 0  # reading also tests the checksum
            for cell in _FILLED_CELL.finditer(content):
                letters.add(cell[1])
                rows = max(rows, int(cell[2]))
            last = max(letters, key=lambda word: (len(word), word), default=b"")
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
            check_size(name, rows, columns, MAX_SHEET_CELLS)


def _choose_sheet(name: str, book: CalamineWorkbook, wanted: str | None) -> Any:
    if wanted is not None:
        for title in book.sheet_names:
            if title.casefold() == wanted.casefold():
                return book.get_sheet_by_name(title, load_merged_cells=True)
        raise InputError(f"{name} has no sheet {quoted(wanted)}. {suggestion(wanted, book.sheet_names)}")
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=True)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    sizes = [sheet.height * sheet.width for sheet in sheets]
    if not any(sizes):
        raise InputError(f"{name} is empty.")
    # A cover sheet or notes may come first, but they are small beside the data.
    chosen = next(sheet for sheet, size in zip(sheets, sizes, strict=True) if 4 * size >= max(sizes))
    if others := [quoted(s.name) for s, size in zip(sheets, sizes, strict=True) if size and s is not chosen]:
        note(f"{name}: read sheet {quoted(chosen.name)}, not {listed(others)}; name another as {name}:SHEET")
    return chosen


def _columns(sheet: Any) -> list[list[Any]]:
    """A cell that is merged over several rows holds for each of them."""
    columns, budget = [list(cells) for cells in zip(*sheet.to_python(), strict=True)], MAX_SHEET_CELLS
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if columns else ():
        column, first, last = left - sheet.start[1], top - sheet.start[0], bottom - sheet.start[0]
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
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


def read_workbook(name: str, data: bytes, sheet_name: str | None, reading: Reading) -> Table:
    try:
        _check_extent(name, data)
        sheet = _choose_sheet(name, CalamineWorkbook.from_filelike(io.BytesIO(data)), sheet_name)
        columns = _columns(sheet)
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in the Rust reader is not an Exception
        raise InputError(f"{name} is damaged ({error!s:.80}). Open it and save it again.") from None
    if not columns:
        raise InputError(f"{name}: sheet {quoted(sheet.name)} is empty.")
    lines = sheet.start[0] + 1 + np.arange(len(columns[0]))
    grid = Grid(name, [pa.array(map(_text, column), pa.string()) for column in columns], lines)
    table, positions = find_table(grid, reading)
    rows = (table.lines - lines[0]).tolist()
    table.stored_fractions = frozenset(
        column
        for column, position in enumerate(positions)
        if any(isinstance(value := columns[position][row], float) and value % 1 for row in rows)
    )
    return table
