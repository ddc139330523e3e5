"""A table's columns by name, as text, numbers or categories, with errors that name the cell."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._learn.columns import Categories
from ..._learn.spelling import Spelling
from ..terminal import InputError, quoted, suggestion
from .cells import (
    PLAIN_BLANKS,
    Numerals,
    matching,
    name_key,
    no_number,
    numerals,
    plain_numbers,
    start_with_letters,
)
from .spelling import categories_of, spelling_of
from .units import split_unit, unit_named

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000

_FEW_CATEGORIES = 12
_FIRST_CELLS = 100
_NUMBER_TYPES = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


def check_size(name: str, rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS or rows * columns > most_cells:
        raise InputError(
            f"{name} spans {rows:,} rows and {columns:,} columns; the limit is {MAX_COLUMNS:,} columns and "
            f"{most_cells:,} cells. Remove what is not needed, or use nearwood from Python."
        )


class Reading(NamedTuple):
    """What is known about a file beforehand. None leaves it to be worked out."""

    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    names: list[str] | None = None  #: those of the table that this one goes with
    categories: frozenset[str] = frozenset()  #: the keys of that table's texts, in lower case

    def beside(self, names: list[str], categories: Iterable[str]) -> "Reading":
        """For a table that goes with one that has these column names and category keys."""
        return self._replace(names=names, categories=frozenset(key.casefold() for key in categories if key))


class Declared(NamedTuple):
    """What a file says about its columns, as ARFF and Orange files do."""

    label: int | None = None
    texts: frozenset[int] = frozenset()  #: categories, even if they are written as numbers
    unused: frozenset[int] = frozenset()


@dataclass
class Table:
    name: str
    names: list[str]
    columns: list[pa.Array]  #: text without padding, or whatever type a Parquet or npy file gave
    lines: np.ndarray  #: where each row is in the file, from 1
    has_header: bool = True
    separator: str | None = None  #: None unless the file is text
    encoding: str | None = None
    decimal: str | None = None  #: the mark that the user named
    stored_fractions: frozenset[int] = frozenset()  #: columns in which a workbook holds true numbers
    stored: dict[int, pa.Array] = field(default_factory=dict)  #: columns in the types that the file gave
    units_row: list[str] | None = None
    declared: Declared = field(default_factory=Declared)
    notations: dict[tuple[int, bool], str] = field(default_factory=dict)  #: kept by `notation_of`
    _categories: dict[tuple[int, Spelling], Categories] = field(default_factory=dict)
    _scans: dict[int, np.ndarray | Numerals] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def row_word(self) -> str:
        return "line" if self.separator else "row"

    def cell(self, row: int | np.integer, column: int) -> str:
        return self.columns[column].slice(int(row), 1).cast(pa.string())[0].as_py() or ""

    def problem(self, row: int | np.integer, column: int, what: str) -> InputError:
        cell = self.cell(row, column)
        place = f"{self.name}, {self.row_word} {self.lines[row]}, column {quoted(self.names[column])}"
        return InputError(f"{place}: {quoted(cell) if cell else 'the empty cell'} {what}")

    # ---- Finding columns

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            found.setdefault(name_key(name), []).append(column)
        return found

    def named(self, name: str) -> int | None:
        """The column of this name, whatever its case and punctuation."""
        similar = self._by_name.get(name_key(name), [])
        found = [column for column in similar if self.names[column] == name] or similar
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {quoted(name)}. Rename one.")
        return found[0] if found else None

    def find(self, wanted: str) -> int:
        """The column with this name, or at this position: 1 is the first and -1 the last."""
        if (column := self.named(wanted)) is not None:
            return column
        if not (wanted.removeprefix("-").isdecimal() and len(wanted) < 10):
            raise InputError(f"{self.name} has no column {quoted(wanted)}. {suggestion(wanted, self.names)}")
        if not 1 <= abs(position := int(wanted)) <= len(self.names):
            raise InputError(f"{self.name} has no column {position}. Count from 1 to {len(self.names)}.")
        return position - 1 if position > 0 else position + len(self.names)

    def find_all(self, wanted: Iterable[str]) -> list[int]:
        """Each item is a column, or a list of columns and ranges of positions such as `age,3-7`."""
        found: list[int] = []
        for item in wanted:
            for part in [item] if self.named(item) is not None else map(str.strip, item.split(",")):
                first, _, last = part.partition("-")
                if first.isdecimal() and last.isdecimal() and self.named(part) is None:
                    low, high = sorted((self.find(first), self.find(last)))
                    found += range(low, high + 1)
                else:
                    found.append(self.find(part))
        return list(dict.fromkeys(found))

    def _in_another_unit(self, name: str, layout: list[str]) -> int | None:
        """`weight (lb)` or `weight` for `weight (kg)`. Reading it then compares the units."""
        stem, taken = name_key(split_unit(name)[0]), set(map(name_key, layout))
        found = [
            column
            for column, ours in enumerate(self.names)
            if name_key(split_unit(ours)[0]) == stem and name_key(ours) not in taken
        ]
        alone = sum(name_key(split_unit(theirs)[0]) == stem for theirs in layout) == 1
        return found[0] if len(found) == 1 and alone else None

    def counterparts(
        self, layout: list[str], wanted: list[int], label: int | None, source: str, any_unit: bool = True
    ) -> list[int]:
        """Our columns for those `wanted` of another table, whose names are `layout`.

        They match by name. If either table has no header, they match by position, and this one may lack
        the label, or have only the wanted columns.
        """
        if self.has_header and layout != default_names(len(layout)):
            found = []
            for name in (layout[column] for column in wanted):
                if (ours := self.named(name)) is None and any_unit:
                    ours = self._in_another_unit(name, layout)
                if ours is None:
                    raise InputError(
                        f"{self.name} has no column {quoted(name)}, which {source} uses. "
                        f"Add it, or leave it out of {source} with --ignore."
                    )
                found.append(ours)
            return found
        unlabelled = [column for column in range(len(layout)) if column != label]
        places = [column for column in range(len(self.names)) if column not in self.declared.unused]
        for present in (list(range(len(layout))), unlabelled, sorted(wanted)):
            if len(present) == len(places):
                position = dict(zip(present, places, strict=True))
                return [position[column] for column in wanted]
        raise InputError(
            f"{self.name} has {len(self.names)} columns and {source} has {len(layout)}, and without headers "
            "they cannot be matched. Give both a header row."
        )

    # ---- Text

    def text(self, column: int) -> pa.Array:
        return pc.fill_null(pc.cast(self.columns[column], pa.string()), "")

    def spelling(self, column: int) -> Spelling:
        return spelling_of(self.text(column))

    def categories(self, column: int, spelling: Spelling | None = None) -> Categories:
        if (key := (column, spelling or self.spelling(column))) not in self._categories:
            self._categories[key] = categories_of(self.text(column), key[1])
        return self._categories[key]

    def with_decimal_mark(self, column: int, mark: str) -> pa.Array:
        """The cells. If they are numbers with the other mark, points and commas change places."""
        cells = self.columns[column]
        own = "." if self.is_plain(column) or column in self.stored_fractions else self.decimal_mark
        if own in (None, mark) or not pa.types.is_string(cells.type) or self.has_words(column):
            return cells
        swapped = cells
        for old, new in (".", "\0"), (",", "."), ("\0", ","):
            swapped = pc.replace_substring(swapped, old, new)
        return pc.if_else(no_number(cells), cells, swapped)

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
        if matching(known, r"0|-?[1-9]\d{0,14}").all():
            return pc.cast(filled, pa.int64())
        # A final zero may tell version 1.10 from 1.1, unless all cells are rounded alike, as prices are.
        places = len(known[0].as_py().partition(".")[2])
        is_rounded = 0 < places < 20 and (places != 3 or self.decimal_mark)  # or 3.750 could be thousands
        patterns = [
            rf"{whole}(?:\.\d*[1-9]|\.0)?(?:e-\d\d)?",
            *[rf"{whole}\.\d{{{places}}}"] * bool(is_rounded),
        ]
        return (
            pc.cast(filled, pa.float64()) if any(matching(known, each).all() for each in patterns) else cells
        )

    # ---- Numbers

    def _scan(self, column: int) -> np.ndarray | Numerals:
        if column not in self._scans:
            cells, numbers = self.columns[column], None
            if any(is_a(cells.type) for is_a in _NUMBER_TYPES):
                numbers = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            elif self.decimal != ",":
                numbers = plain_numbers(self.text(column))
            self._scans[column] = numerals(self.text(column)) if numbers is None else numbers
        return self._scans[column]

    def _opens_with_words(self, column: int) -> bool:
        """Saves scanning a long column of names for numbers."""
        if column in self._scans or not pa.types.is_string((cells := self.columns[column]).type):
            return False
        first = cells[:_FIRST_CELLS].drop_null()
        return bool(start_with_letters(first).any()) and plain_numbers(first) is None

    def is_plain(self, column: int) -> bool:
        """Whether the column holds nothing but numbers as programs write them."""
        return not self._opens_with_words(column) and isinstance(self._scan(column), np.ndarray)

    def has_words(self, column: int) -> bool:
        if self._opens_with_words(column):
            return True
        return isinstance(scan := self._scan(column), Numerals) and bool(scan.words.any())

    def unit_in_cells(self, column: int) -> str:
        return scan.unit if isinstance(scan := self._scan(column), Numerals) else ""

    def stated_unit(self, column: int) -> str:
        """In the column's name, or in a row below it."""
        below = self.units_row[column].strip("-:()[] ") if self.units_row else ""
        return split_unit(self.names[column])[1] or unit_named(below)

    def is_numeric(self, column: int) -> bool:
        """Whether the column is meant to hold numbers. `numbers` reports any stray text in it."""
        if self._opens_with_words(column) and start_with_letters(self.text(column)).mean() > 0.5:
            return False
        scan = self._scan(column)
        if isinstance(scan, np.ndarray) or not scan.words.any():
            return True
        counts = np.bincount(scan.codes)
        filled, words = counts[~scan.blank], counts[scan.words & ~scan.decorated]
        if (
            len(filled) <= _FEW_CATEGORIES
            and counts[scan.words].min() > 2
            and not scan.votes(".") + scan.votes(",")
        ):
            return bool(counts[scan.words].sum() < 0.02 * filled.sum())  # such as 1, 2, 3+
        # Codes such as ticket numbers are whole, and their words are as varied as their numbers.
        measured = scan.votes(".") + scan.votes(",") > 1 or len(words) <= max(2, len(filled) // 10)
        return bool(words.sum() <= (0.5 if measured else 0.1) * filled.sum())

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the user named, or that the columns of numbers agree on."""
        if self.decimal:
            return self.decimal
        columns = [column for column in range(len(self.names)) if column not in self.stored_fractions]
        marks = set("".join(map(self._marks_in, columns)))
        return marks.pop() if len(marks) == 1 else None

    def _marks_in(self, column: int) -> str:
        if self.has_words(column):
            return ""
        if isinstance(scan := self._scan(column), np.ndarray):
            return "." if (np.floor(scan) < scan).any() else ""
        return "".join(mark for mark in ".," if scan.votes(mark))

    def _mark_of(self, column: int, scan: Numerals) -> str:
        if column in self.stored_fractions:
            return "."
        if self.decimal or scan.votes(".") or scan.votes(","):
            return self.decimal or max(".,", key=scan.votes)
        marked = matching(scan.digits, r".*[.,].*") & ~scan.blank
        if not marked.any():
            return "."
        # Every mark has three digits after it, so it could be either. The rest of the file may tell.
        points = matching(scan.digits, r".*\..*")[marked].all()
        if self.decimal_mark and not (points and self.decimal_mark == self.separator == ","):
            return self.decimal_mark
        if points and self.decimal_mark is None and self.separator in (",", " "):
            return "."
        what = "could be a fraction or a number of thousands. Say which with --decimal . or --decimal ,"
        raise self.problem(int(marked[scan.codes].argmax()), column, what)

    def numbers(self, column: int, advice: str = "Correct it.") -> np.ndarray:
        """Finite float64 values, with NaN for blanks."""
        values = self._scan(column)
        if isinstance(scan := values, Numerals):
            if scan.words.any():
                row = scan.words[scan.codes].argmax()
                like = (
                    " like the others, with one unit and no < or >" if scan.decorated[scan.codes[row]] else ""
                )
                raise self.problem(row, column, f"is not a number{like}. {advice}")
            mark = self._mark_of(column, scan)
            if (misfits := ~scan.fits[mark] & ~scan.blank).any():
                what = f'is not a number where the decimal mark is "{mark}". {advice}'
                raise self.problem(misfits[scan.codes].argmax(), column, what)
            values = scan.values(mark)
        assert isinstance(values, np.ndarray)
        if (huge := np.abs(values) > 1e100).any():
            raise self.problem(huge.argmax(), column, f"is outside the range of -1e100 to 1e100. {advice}")
        return values


def default_names(count: int) -> list[str]:
    return [f"column {position + 1}" for position in range(count)]
