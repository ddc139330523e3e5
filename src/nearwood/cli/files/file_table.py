"""A table from a file: its columns by the user's words for them, and its cells as they are written back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._tables.cells import NO_NUMBER, PLAIN_BLANKS
from ..._tables.roles import ColumnChoices
from ..._tables.table import Table
from ..._tables.wording import InputError, quoted, suggestion
from ..terminal import note
from .arrow_cells import ArrowCells, matches

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000


def check_size(name: str, rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS or rows * columns > most_cells:
        raise InputError(
            f"{name} spans {rows:,} rows and {columns:,} columns; the limit is {MAX_COLUMNS:,} columns and "
            f"{most_cells:,} cells. Remove what is not needed, or use nearwood from Python."
        )


class FileFormat(NamedTuple):
    """What is known about a file beforehand. None leaves it to be worked out."""

    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: Sequence[str] = ()  #: values that stand for none
    names: list[str] | None = None  #: those of the table that this one goes with
    known_keys: frozenset[str] = frozenset()  #: the keys of that table's texts, in lower case

    def beside(self, names: list[str], categories: Iterable[str]) -> "FileFormat":
        """For a table that goes with one that has these column names and category keys."""
        return self._replace(names=names, known_keys=frozenset(key.casefold() for key in categories if key))


class FileTable(Table):
    STRAY_CURE = "Correct it, or name the column in --ignore or --categories."
    KEEP_CURE = "Add some, or use --keep."
    MISSING_CURE = "add --missing={}"
    DECIMAL_CURE = "Say which with --decimal . or --decimal ,"

    def __init__(
        self, name: str, names: list[str], columns: list[pa.Array], lines: np.ndarray,
        has_header: bool = True, separator: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(name, names, [*map(ArrowCells, columns)], len(lines), has_header, separator)
        self.columns = columns  #: text without padding, or whatever type a Parquet or npy file gave
        self.lines = lines  #: where each row is in the file, from 1
        self.row_word = "line" if separator else "row"
        self.stored: dict[int, pa.Array] = {}  #: columns in the types that the file gave
        self.encoding: str | None = None

    def add(self, name: str, column: pa.Array) -> None:
        check_size(self.name, len(self), len(self.names) + 1)
        self.names.append(name)
        self.columns.append(column)
        self.cells.append(ArrowCells(column))

    def _append(self, names: list[str], items: np.ndarray) -> None:
        for name, values in zip(names, items, strict=True):
            self.add(name, pa.array(values, mask=np.isnan(values)))

    # ---- Messages

    def place(self, column: int) -> str:
        return f"{self.name}, column {quoted(self.names[column])}"

    def problem(self, row: int | np.integer, column: int, what: str) -> InputError:
        cell = self.cell(row, column)
        place = f"{self.name}, {self.row_word} {self.lines[row]}, column {quoted(self.names[column])}"
        return InputError(f"{place}: {quoted(cell) if cell else 'the empty cell'} {what}")

    def lacking(self, names: list[str], source: str) -> InputError:
        return InputError(
            f"{self.name} has no column {quoted(names[0])}, which {source} uses. "
            f"Add it, or leave it out of {source} with --ignore."
        )

    def note(self, message: str) -> None:
        note(message)

    # ---- Finding columns

    def find(self, wanted: str) -> int:
        """The column with this name, or at this position: 1 is the first and -1 the last."""
        if (column := self.named(wanted)) is not None:
            return column
        if not (wanted.removeprefix("-").isdecimal() and len(wanted) < 10):
            raise InputError(f"{self.name} has no column {quoted(wanted)}. {suggestion(wanted, self.names)}")
        if not 1 <= abs(position := int(wanted)) <= self.given_width:
            raise InputError(f"{self.name} has no column {position}. Count from 1 to {self.given_width}.")
        return position - 1 if position > 0 else position + self.given_width

    def find_all(self, wanted: Iterable[str]) -> list[int]:
        """Each item is a column, or a list of columns and ranges of positions such as `age,3-7`."""
        found: list[int] = []
        for item in wanted:
            for part in [item] if self.named(item) is not None else map(str.strip, item.split(",")):
                first, _, last = part.partition("-")
                if first.isdecimal() and last.isdecimal() and self.named(part) is None:
                    low, high = sorted((self.find(first), self.find(last)))
                    found += range(low, high + 1)
                elif part in self.vectors:
                    found += self.vectors[part]
                else:
                    found.append(self.find(part))
        return list(dict.fromkeys(self.with_items(found)))

    # ---- Writing back

    def with_decimal_mark(self, column: int, mark: str) -> pa.Array:
        """The cells. If they are numbers with the other mark, points and commas change places."""
        cells = self.columns[column]
        own = "." if self.is_plain(column) or column in self.stored_fractions else self.decimal_mark
        if own in (None, mark) or not pa.types.is_string(cells.type) or self.has_words(column):
            return cells
        swapped = cells
        for old, new in (".", "\0"), (",", "."), ("\0", ","):
            swapped = pc.replace_substring(swapped, old, new)
        return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(NO_NUMBER)), cells, swapped)

    def typed(self, column: int) -> pa.Array:
        """For formats with types: numbers, if that keeps what every cell says."""
        cells = self.stored.get(column, self.columns[column])
        if column in self.stored or not pa.types.is_string(cells.type) or self.has_words(column):
            return cells
        digits = self.with_decimal_mark(column, ".")
        filled = pc.if_else(pc.is_in(digits, pa.array(PLAIN_BLANKS)), None, digits)
        if not len(known := filled.drop_null()):
            return cells
        whole = r"-?(?:0|[1-9]\d{0,14})"
        if matches(known, r"0|-?[1-9]\d{0,14}").all():
            return pc.cast(filled, pa.int64())
        # A final zero may tell version 1.10 from 1.1, unless all cells are rounded alike, as prices are.
        places = len(known[0].as_py().partition(".")[2])
        is_rounded = 0 < places < 20 and (places != 3 or self.decimal_mark)  # or 3.750 could be thousands
        patterns = [rf"{whole}(?:\.\d*[1-9]|\.0)?(?:e-\d\d)?"]
        if is_rounded:
            patterns.append(rf"{whole}\.\d{{{places}}}")
        keeps_digits = any(matches(known, pattern).all() for pattern in patterns)
        return pc.cast(filled, pa.float64()) if keeps_digits else cells


class Selection(NamedTuple):
    """The user's words for columns."""

    special: str | None = None  #: the label, or the id
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categories: Sequence[str] = ()
    group: str | None = None
    time: str | None = None

    def candidates(self, table: FileTable, special: int | None) -> list[int]:
        """The columns named by --columns, or else all but the special one; less those of --ignore."""
        others = table.with_items(column for column in range(table.given_width) if column != special)
        ignored = set(table.find_all(self.ignore))
        return [column for column in table.find_all(self.columns) or others if column not in ignored]

    def choices(self, table: FileTable, special: int | None) -> ColumnChoices:
        candidates, as_written = self.candidates(table, special), set(table.find_all(self.keep))
        kept = as_written | set(candidates if self.columns else ())
        categories = set(table.find_all(self.categories))
        return ColumnChoices(candidates, kept, as_written, categories, drops_bad_dates=True)
