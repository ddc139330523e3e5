"""A table's cells by column, and what they show: numbers, their decimal mark, and vectors."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from .cells import Cells, NumberCells, TextCells, without_values
from .column_names import are_made_up, name_key, stem_key
from .numerals import Numerals, plain_numbers
from .units import split_unit, unit_named
from .vector_text import item_names, written_vectors
from .wording import InputError, quoted

_FEW_CATEGORIES = 12
_FIRST_ROWS, _SAMPLE_ROWS = 100, 1000
_LARGEST = 1e100


class Declared(NamedTuple):
    """What a file says about its columns, as ARFF and Orange files do."""

    label: int | None = None
    texts: frozenset[int] = frozenset()  #: categories, even if they are written as numbers
    unused: frozenset[int] = frozenset()


@dataclass
class Table:
    """As Python gives it. The command's subclass words its messages for files and options."""

    STRAY_CURE: ClassVar[str] = "Correct it, drop the column, or make it categorical."
    KEEP_CURE: ClassVar[str] = "Add some, or name them in the parameter keep."
    MISSING_CURE: ClassVar[str] = "pass missing_values={}"
    DECIMAL_CURE: ClassVar[str] = "Convert the column to numbers."

    name: str
    names: list[str]
    cells: list[Cells]
    row_count: int
    has_header: bool = True
    separator: str | None = None  #: of a text file. A frame is read as a CSV file would be.
    decimal: str | None = None  #: the mark that the user named
    stored_fractions: frozenset[int] = frozenset()  #: columns in which a workbook holds true numbers
    units_row: list[str] | None = None
    declared: Declared = field(default_factory=Declared)
    vectors: dict[str, list[int]] = field(default_factory=dict)  #: by name, the columns that hold the items
    unpacked: set[int] = field(default_factory=set)  #: the columns whose items were added after the others
    missing: Sequence[str] = ()  #: the values that the user has said stand for none
    notations: dict[tuple[int, bool], str] = field(default_factory=dict)  #: kept by `notation_of`
    _scans: dict[int, np.ndarray | Numerals] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.row_count

    def cell(self, row: int | np.integer, column: int) -> str:
        return self.cells[column].at(np.array([row]))[0]

    def is_categorical(self, column: int) -> bool:
        return column in self.declared.texts or self.cells[column].is_categorical

    def declare_missing(self, values: Sequence[str]) -> None:
        if not (new := [value for value in values if value not in self.missing]):
            return
        self.missing, self.notations, self._scans = [*self.missing, *new], {}, {}
        for column, cells in enumerate(self.cells):
            with suppress(TypeError):  # such a column is refused if it is used
                if (cells.typed is None or cells.is_categorical) and not set(new).isdisjoint(cells.texts):
                    texts = ("" if text in new else text for text in cells.texts)
                    self.cells[column] = TextCells(texts, cells.codes)
                    self.cells[column].is_categorical = cells.is_categorical

    # ---- Messages

    def place(self, column: int) -> str:
        return f"column {self.names[column]!r:.60} of {self.name}"

    def problem(self, row: int | np.integer, column: int, what: str) -> InputError:
        cell = self.cell(row, column)
        return InputError(f"{self.place(column)} holds {cell!r:.60} in row {row}, which {what}")

    def lacking(self, names: list[str], source: str) -> InputError:
        lack = f"X lacks the columns {names!s:.200}, which it had in fit"
        return InputError(f"{lack}; it has {self.names!s:.200}")

    def note(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)

    # ---- Vectors

    def unpack_vectors(self) -> None:
        """Gives each item of a column of vectors a column, after those that the table came with."""
        for column, name in enumerate(self.names[:]):
            if found := self._vectors_in(column):
                self.unpacked.add(column)
                self.vectors[name] = list(range(len(self.names), len(self.names) + found[0].shape[1]))
                self._append(item_names(name, *found), np.ascontiguousarray(found[0].T))

    def _vectors_in(self, column: int) -> tuple[np.ndarray, bool] | None:
        cells = self.cells[column]
        if (vectors := cells.vectors()) is not None:
            return vectors, False
        with suppress(TypeError):  # such a column is refused if it is used
            if not self.is_categorical(column) and cells.typed is None:
                return written_vectors(cells, cells.at(self._spread_rows(_FIRST_ROWS)))
        return None

    def _append(self, names: list[str], items: np.ndarray) -> None:
        self.names += names
        self.cells += map(NumberCells, items)

    @property
    def given_width(self) -> int:
        return len(self.names) - sum(len(self.vectors[self.names[column]]) for column in self.unpacked)

    @cached_property
    def wholes(self) -> list[str]:
        """For each column, the name of the vector that it is an item of, or else its own."""
        of_item = {item: name for name, items in self.vectors.items() for item in items}
        return [of_item.get(column, name) for column, name in enumerate(self.names)]

    def with_items(self, columns: Iterable[int]) -> list[int]:
        """Each vector among these columns gives way to its items."""
        return [at for c in columns for at in (self.vectors[self.names[c]] if c in self.unpacked else [c])]

    def _spread_rows(self, count: int) -> np.ndarray:
        return np.arange(0, len(self), 1 + len(self) // count)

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

    def _in_another_unit(self, name: str, layout: list[str]) -> int | None:
        """`weight (lb)` or `weight` for `weight (kg)`. Reading it then compares the units."""
        stem, taken = stem_key(name), set(map(name_key, layout))
        others = ((column, ours) for column, ours in enumerate(self.names) if name_key(ours) not in taken)
        found = [column for column, ours in others if stem_key(ours) == stem]
        alone = sum(stem_key(theirs) == stem for theirs in layout) == 1
        return found[0] if len(found) == 1 and alone else None

    def counterparts(
        self, layout: list[str], wanted: list[int], label: int | None, source: str, any_unit: bool = True
    ) -> list[int]:
        """Our columns for those `wanted` of another table, whose names are `layout`.

        They match by name. If either table has no header, they match by position, and this one may lack
        the label, or have only the wanted columns.
        """
        if self.names == layout:
            return wanted
        names = [layout[column] for column in wanted]
        if self.has_header and (not are_made_up(layout) or set(names) <= set(self.names)):
            found = [self.named(name) for name in names]
            for at, name in enumerate(names):
                if found[at] is None:
                    found[at] = self._in_another_unit(name, layout) if any_unit else None
                if found[at] is None:
                    found[at] = self._empty_vector(name)
            if lacking := [name for name, column in zip(names, found, strict=True) if column is None]:
                raise self.lacking(lacking, source)
            return [column for column in found if column is not None]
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

    def _empty_vector(self, item: str) -> int | None:
        """A column of gaps does not show its items, so it stands for each."""
        column = self.named(item.rpartition(" ")[0])
        is_empty = column is not None and column not in self.unpacked and not self.cells[column].filled.any()
        return column if is_empty else None

    # ---- Numbers

    def _scan(self, column: int) -> np.ndarray | Numerals:
        if column not in self._scans:
            cells = self.cells[column]
            if cells.typed is not None and cells.typed.type == "number":
                numbers: np.ndarray | None = cells.typed.values
            else:
                numbers = None if self.decimal == "," else plain_numbers(cells)
            self._scans[column] = Numerals(cells) if numbers is None else numbers
        return self._scans[column]

    def _share_of_words(self, column: int) -> float:
        """In a sample, or 0 for a short column. A job on a long table with names gains 3.8x by that."""
        if len(self) <= _SAMPLE_ROWS or column in self._scans or self.cells[column].typed is not None:
            return 0
        sample = TextCells(self.cells[column].at(self._spread_rows(_SAMPLE_ROWS)))
        if sample.as_floats() is not None:
            return 0
        scan = Numerals(sample)
        return float((scan.words & ~scan.decorated)[scan.codes].mean())

    def is_plain(self, column: int) -> bool:
        """Whether the column holds nothing but numbers as programs write them."""
        return not self._share_of_words(column) and isinstance(self._scan(column), np.ndarray)

    def has_words(self, column: int) -> bool:
        if self._share_of_words(column):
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
        if self._share_of_words(column) > 0.6:
            return False
        scan = self._scan(column)
        if isinstance(scan, np.ndarray) or not scan.words.any():
            return True
        counts, fractions = np.bincount(scan.codes), scan.votes(".") + scan.votes(",")
        filled, words = counts[~scan.blank], counts[scan.words & ~scan.decorated]
        if len(filled) <= _FEW_CATEGORIES and counts[scan.words].min() > 2 and not fractions:
            return bool(counts[scan.words].sum() < 0.02 * filled.sum())  # such as 1, 2, 3+
        # Codes such as ticket numbers are whole, and their words are as varied as their numbers.
        measured = fractions > 1 or len(words) <= max(2, len(filled) // 10)
        return bool(words.sum() <= (0.5 if measured else 0.1) * filled.sum())

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the user named, or that the columns of numbers agree on."""
        if self.decimal:
            return self.decimal
        columns = (c for c in range(self.given_width) if c not in self.stored_fractions | self.unpacked)
        marks = set("".join(map(self._marks_in, columns)))
        return marks.pop() if len(marks) == 1 else None

    def _marks_in(self, column: int) -> str:
        if self.has_words(column):
            return ""
        if isinstance(scan := self._scan(column), np.ndarray):
            return "." if (np.floor(scan) < scan).any() else ""
        return "".join(mark for mark in ".," if scan.votes(mark))

    def mark_of(self, column: int, known: str = "") -> str:
        """The column's decimal mark, if it has one. `known` is the one that it had in training."""
        if not isinstance(scan := self._scan(column), Numerals):
            return ""
        if column in self.stored_fractions:
            return "."
        if self.decimal or scan.votes(".") or scan.votes(","):
            return self.decimal or max(".,", key=scan.votes)
        if not (marked := scan.having(".") | scan.having(",")).any():
            return ""
        # Every mark has three digits after it, so it could be either. The rest of the file may tell.
        points = scan.having(".")[marked].all()
        if self.decimal_mark and not (points and self.decimal_mark == self.separator == ","):
            return self.decimal_mark
        if known or (points and self.decimal_mark is None and self.separator in (",", " ")):
            return known or "."
        what = f"could be a fraction or a number of thousands. {self.DECIMAL_CURE}"
        raise self.problem(int(marked[scan.codes].argmax()), column, what)

    def numbers(self, column: int, advice: str = "Correct it.", known_mark: str = "") -> np.ndarray:
        """Finite float64 values, with NaN for blanks."""
        values = self._scan(column)
        if isinstance(scan := values, Numerals):
            if scan.words.any():
                row = scan.words[scan.codes].argmax()
                like = " like the others, with one unit and no < or >" * bool(scan.decorated[scan.codes[row]])
                raise self.problem(row, column, f"is not a number{like}. {advice}")
            mark = self.mark_of(column, known_mark) or "."
            if (misfits := ~scan.fits[mark] & ~scan.blank).any():
                what = f'is not a number where the decimal mark is "{mark}". {advice}'
                raise self.problem(misfits[scan.codes].argmax(), column, what)
            values = scan.values(mark)
        assert isinstance(values, np.ndarray)
        values = without_values(values, self.missing)
        if (huge := np.abs(values) > _LARGEST).any():
            raise self.problem(huge.argmax(), column, f"is outside the range of -1e100 to 1e100. {advice}")
        return values
