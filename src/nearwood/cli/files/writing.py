"""Writes rows as CSV, TSV, xlsx or Parquet: whole or not at all, and with text that stays text."""

import datetime
import io
import os
import sys
import tempfile
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._runtime.files import replacing
from ..._runtime.machine import default_workers
from ..._runtime.threads import in_slices
from ..._tables.numerals import NUMBER
from ..._tables.wording import InputError, counted
from ..terminal import naming_failures, note
from .arrow_cells import matches
from .file_table import FileTable
from .reading import split_sheet

Batch = list[pa.Array]
Batches = Generator[Batch, None, None]

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_LARGER_FORMATS = "Use .csv or .parquet."
_ROWS_PER_RUN = 16_384
_SHEET_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_NO_CONTROLS = bytes([9, 10, *range(0x20, 0x7F), *range(0x80, 0xC2), *range(0xC3, 0x100)])  # in UTF-8


def check_paths(inputs: Iterable[str | None], outputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace another file in use."""
    sources = [split_sheet(source)[0] for source in inputs if source is not None]
    if sources.count("-") > 1:
        raise InputError("Only one table can come from standard input.")
    read = [os.stat(source) for source in sources if source != "-"]
    if "-" in sources:
        with suppress(OSError):
            read.append(os.fstat(sys.stdin.fileno()))
    targets = [path for path in outputs if path is not None]
    for path in targets:
        folder = path.resolve().parent
        if path.exists() and any(os.path.samestat(path.stat(), source) for source in read):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
        if [other.resolve() for other in targets].count(path.resolve()) > 1:
            raise InputError(f"{path} is named for two outputs. Choose another name for one.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Name a file to write.")
        if not folder.is_dir():
            raise InputError(f"There is no folder {path.parent}. Create it first.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{path} may not be written. Choose another name or folder.")
        if path.exists() and path.suffix.lower() == ".xlsx":
            from .workbook import check_replaceable

            check_replaceable(path)


class Output:
    """Where rows go: a file, whose extension gives the format, or CSV on standard output."""

    def __init__(self, path: Path | None) -> None:
        self.path = None if str(path) == "-" else path
        self.format = self.path.suffix.lower() if self.path else ".csv"
        if self.format not in (".csv", ".tsv", ".txt", ".xlsx", ".parquet"):
            raise InputError(f"The format of {path} is unknown. End it in .csv, .tsv, .xlsx or .parquet.")
        self.has_types = self.format in (".xlsx", ".parquet")
        self.separator = "\t" if self.format == ".tsv" else ","
        self.decimal, self.byte_order_mark = ".", False
        #: If so, a progress bar would be drawn among the rows.
        self.is_terminal = self.path is None and sys.stdout.isatty()

    def follow(self, *tables: FileTable) -> None:
        """Write a file the way that these were written, so that the same spreadsheet program opens it."""
        if self.path is None:  # programs that read a pipe expect one dialect
            return
        self.decimal = next(filter(None, (table.decimal_mark for table in tables)), ".")
        if self.format != ".tsv" and self.decimal == ",":
            self.separator = ";"
        self.byte_order_mark = any(table.encoding not in (None, "ascii", "utf-8") for table in tables)

    def cells_of(self, table: FileTable, column: int) -> pa.Array:
        return table.typed(column) if self.has_types else table.columns[column]

    def check_fits(self, rows: int, columns: int) -> None:
        if self.format == ".xlsx" and (rows > _SHEET_ROWS or columns > _SHEET_COLUMNS):
            raise InputError(f"{rows:,} rows of {columns:,} columns do not fit a sheet. {_LARGER_FORMATS}")

    def write(self, names: list[str], batches: Batches) -> None:
        """`batches` has at least one item, and is consumed as it is written."""
        writers = {".xlsx": self._write_sheet, ".parquet": self._write_parquet}
        with closing(batches):  # so that its progress bar is gone before any error is shown
            if self.path is None:
                sys.stdout.flush()
                self._write_text(sys.stdout.buffer, names, batches)
                sys.stdout.buffer.flush()
                return
            with naming_failures(self.path), replacing(self.path) as file:
                rows = writers.get(self.format, self._write_text)(file, names, batches)
        note(f"Wrote {counted(rows, 'row')} to {self.path}")

    def _fields(self, cells: pa.Array) -> pa.Array:
        text = pc.cast(cells, pa.string())
        if pa.types.is_floating(cells.type) and self.decimal == ",":
            return pc.replace_substring(text, ".", ",")
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            return text
        # Most columns have none of the characters below, and a look at their bytes is far quicker to show it.
        content = _joined(text.drop_null(), "").to_pybytes()
        if self.path is None and content.translate(None, _NO_CONTROLS):  # it may well end up on a terminal
            text = pc.replace_substring_regex(text, _CONTROLS, "\ufffd")
        if any(sign in content for sign in b"=+@-") and not _are_numbers(text, content):
            text = _without_formulas(text)
        # A spreadsheet program may split at any of these, and find a formula after it.
        if any(byte in content for byte in f'"\n\r\t;{self.separator}'.encode()):
            special = pc.match_substring_regex(text, rf'["\n\r\t;{self.separator}]')
            enclosed = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(special, enclosed, text)
        return text

    def _runs_of_lines(self, batch: Batch) -> list[pa.Buffer]:
        """Arrow formats on one thread. With two, a job that lists many neighbours is 1.4x as fast."""
        runs: dict[int, pa.Buffer] = {}

        def format_run(rows: slice) -> None:
            fields = (self._fields(cells[rows]) for cells in batch)
            lines = pc.binary_join_element_wise(*fields, self.separator, null_handling="replace")
            runs[rows.start] = _joined(lines, "\n")

        in_slices(format_run, len(batch[0]), default_workers(), _ROWS_PER_RUN)
        return [runs[run] for run in sorted(runs)]

    def _write_text(self, file: BinaryIO, names: list[str], batches: Iterable[Batch]) -> int:
        header = self.separator.join(self._fields(pa.array(names)).to_pylist())
        file.write(f"{header}\n".encode("utf-8-sig" if self.byte_order_mark else "utf-8"))
        rows = 0
        for batch in batches:
            for lines in self._runs_of_lines(batch):
                file.writelines([lines, b"\n"])
            rows += len(batch[0])
        return rows

    def _write_parquet(self, file: BinaryIO, names: list[str], batches: Iterable[Batch]) -> int:
        import pyarrow.parquet

        tables, rows = (pa.table(batch, names) for batch in batches), 0
        first = next(tables)
        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
                rows += len(table)
        return rows

    def _write_sheet(self, file: BinaryIO, names: list[str], batches: Iterable[Batch]) -> int:
        import xlsxwriter

        content, row = io.BytesIO(), 0
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
            book = xlsxwriter.Workbook(content, settings)
            sheet = book.add_worksheet()
            formats = {kind: book.add_format({"num_format": code}) for kind, code in _SHEET_FORMATS.items()}
            sheet.freeze_panes(1, 0)
            first = next(batches := iter(batches))
            for column, (name, values) in enumerate(zip(names, first, strict=True)):
                least = 20 if pa.types.is_temporal(values.type) else 10  # or a date shows as ###
                sheet.set_column(column, column, min(max(len(name) + 2, least), 40))
            rows = (zip(*map(_sheet_values, batch), strict=True) for batch in chain([first], batches))
            for row, cells in enumerate(chain([names], chain.from_iterable(rows))):
                self.check_fits(row, len(names))
                for column, cell in enumerate(cells):
                    if not isinstance(cell, str):  # None is left blank
                        sheet.write(row, column, cell, formats.get(type(cell)))
                    elif len(cell) > _CELL_CHARACTERS:
                        raise InputError(f"Row {row + 1} has a text too long for a sheet. {_LARGER_FORMATS}")
                    elif cell:  # the general `write` would make formulas and links of some
                        sheet.write_string(row, column, cell)
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
        file.write(content.getbuffer())
        return row


def _joined(text: pa.Array, between: str) -> pa.Buffer:
    whole = pa.ListArray.from_arrays(np.array([0, len(text)], np.int32), text)
    return pc.binary_join(whole, between)[0].as_buffer()


def _are_numbers(text: pa.Array, content: bytes) -> bool:
    """Whether every minus is the sign of a plain number. Such columns are then written twice as fast."""
    signed = text.filter(pc.starts_with(text, "-"))
    if content.translate(None, b"0123456789.-NA") or content.count(b"-") != len(signed):
        return False
    with suppress(pa.ArrowInvalid):
        return bool(pc.all(pc.is_finite(pc.cast(signed, pa.float64()))).as_py())
    return False


def _without_formulas(text: pa.Array) -> pa.Array:
    if not (formulas := matches(text, r"(?s)\s*[=+\-@].+")).any():
        return text
    formulas &= ~matches(text, rf"[+-]?[$€£¥₹]?{NUMBER} ?[%€]?|-+")
    return pc.if_else(pa.array(formulas), pc.binary_join_element_wise("'", text, ""), text)


def _sheet_values(cells: pa.Array) -> list:
    """Values in their own types where a sheet can hold them exactly, and text otherwise."""
    kind = cells.type
    if pa.types.is_floating(kind):
        return [n if n is None or abs(n) < np.inf else str(n) for n in cells.to_pylist()]
    if pa.types.is_integer(kind):
        return [n if n is None or abs(n) < 10**15 else str(n) for n in cells.to_pylist()]
    if pa.types.is_decimal(kind):
        numbers = cells.to_pylist()
        return [n if n is None or len(n.normalize().as_tuple().digits) <= 15 else str(n) for n in numbers]
    if pa.types.is_boolean(kind):
        return cells.to_pylist()
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        in_microseconds = (pa.time64 if pa.types.is_time(kind) else pa.duration)("us")
        return cells.cast(in_microseconds, safe=False).to_pylist()
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):  # a sheet has no time zones
        days = cells if pa.types.is_date(kind) else cells.cast(pa.timestamp("us"), safe=False)
        if pc.all(pc.is_in(pc.year(days).drop_null(), pa.array(range(1901, 10_000))), min_count=0).as_py():
            return days.to_pylist()
    return pc.cast(cells, pa.string()).to_pylist()
