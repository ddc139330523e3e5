"""Numbers that are written as text: with either decimal mark, with thousands marks, and with a unit."""

import re
import unicodedata
from itertools import compress
from typing import NamedTuple

import numpy as np

from .cells import NO_NUMBER, Cells, TextCells, matching
from .units import UNIT_WORD, unit_named

_APOSTROPHE = "\u2019"
_FIRST_CELLS = 200


def _numeral(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d{{0,2}}(?:[ '{_APOSTROPHE}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return rf"[+-]?(?:(?:\d+|{grouped}{lakhs})(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][+-]?\d+)?"


#: Numbers by their decimal mark. The patterns suit both `re` and Arrow.
NUMERALS = {".": _numeral(r"\.", ","), ",": _numeral(",", r"\.")}
NUMBER = rf"(?:{NUMERALS['.']}|{NUMERALS[',']})"
# Without a space only common units count, since seats and sizes are also written 12B.
_AFTER = rf" ?[%$€£¥₹元]| [A-Za-z°μ/]{{1,5}}| {UNIT_WORD}|[kcm]?m|[km]?g|m[ls]|lbs?|°[CF]?|"
#: Accounts write a negative number in brackets, or with the minus last.
_PARTS = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-]?)(?P<before>[$€£¥₹]?) ?(?P<digits>.*\d[.,]?)(?P<after>{_AFTER})"
    r"(?(open)\)|(?P<minus>-)?)",
    re.ASCII,
)
_AMOUNT = rf"[$€£¥₹]? ?{NUMBER}(?: ?[%$€£¥₹元])?"
_LOOKS_NUMERIC = re.compile(rf"[+\-\u2212]?{_AMOUNT}-?|\({_AMOUNT}\)|[+-]?inf(?:inity)?", re.IGNORECASE)
_LEADING_ZERO = re.compile(r"0(?<![\d.,]0)", re.ASCII)
_TO_SHAPE = str.maketrans("0123456789\x01", "11111111110")


def looks_numeric(cell: str) -> bool:
    return len(cell) < 400 and bool(_LOOKS_NUMERIC.fullmatch(unicodedata.normalize("NFKC", cell)))


def is_word(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not looks_numeric(cell)


class _Shape(NamedTuple):
    """A cell with its digits made alike. Columns have few shapes, so each is taken apart only once."""

    numeral: str  #: with its sign, and without its unit
    unit: str | None  #: None if there is no digit
    start: int  #: of the digits in the cell
    stop: int
    is_negated: bool  #: by a sign outside the digits

    @classmethod
    def of(cls, shape: str) -> "_Shape":
        if not (found := _PARTS.fullmatch(shape)):
            return cls(shape, None, 0, 0, False)
        signs = "-" * bool(found["open"] or found["minus"]) + found["sign"]
        unit = unit_named(found["before"] + found["after"])
        return cls(signs + found["digits"], unit, *found.span("digits"), signs == "-")


class Numerals:
    """A column's cells, seen as numbers. The masks have an item for each distinct cell."""

    def __init__(self, cells: Cells) -> None:
        self.codes, self._texts = cells.codes, cells.texts
        joined = "\n".join(self._texts)
        if not joined.isascii() or joined.count("\n") >= len(self._texts):
            # Normalising would run an exponent into the digits before it.
            joined = re.sub("[¹²³⁰⁴-⁹]", "^", "\n".join(text.replace("\n", "|") for text in self._texts))
            joined = unicodedata.normalize("NFKC", joined).replace("\u2212", "-")
            self._texts = joined.split("\n")
        shapes = _LEADING_ZERO.sub("\x01", joined).translate(_TO_SHAPE)
        self._shape_of, written = TextCells(shapes.split("\n")).distinct
        self._shapes = list(map(_Shape.of, written))
        blank = np.array([shape.lower() in NO_NUMBER for shape in written])
        units = {shape.unit for shape in compress(self._shapes, ~blank) if shape.unit is not None}
        # 0.5 beside 50% or 5 kg is unclear
        is_shared = len(units) == 1 or bool(re.fullmatch("[$€£¥₹元]", "".join(units)))
        numerals = [shape.numeral for shape in self._shapes]
        is_bare = np.array([is_shared or not shape.unit for shape in self._shapes])

        self.unit = "".join(units) if is_shared else ""  #: the one that is taken off, if any
        self.blank = blank[self._shape_of]
        #: Whether it is a number under each decimal mark.
        self.fits = {mark: (matching(numerals, NUMERALS[mark]) & is_bare)[self._shape_of] for mark in ".,"}
        self.words = ~(self.blank | self.fits["."] | self.fits[","])
        #: A number, but with a "<" or a unit that not all the others have.
        self.decorated = matching(numerals, f"[<>≤≥~']?=? ?{NUMBER}")[self._shape_of] & self.words

    def votes(self, mark: str) -> int:
        """How many distinct cells are numbers under this decimal mark only."""
        return int((self.fits[mark] & ~(self.fits["."] & self.fits[","])).sum())

    def having(self, mark: str) -> np.ndarray:
        return np.array([mark in shape.numeral for shape in self._shapes])[self._shape_of] & ~self.blank

    def values(self, mark: str) -> np.ndarray:
        """For each row. Every cell must be blank, or fit this mark."""
        spans = [slice(shape.start, shape.stop) for shape in self._shapes]
        cells = zip(self._texts, self._shape_of.tolist(), strict=True)
        digits = "\n".join([text[spans[shape]] for text, shape in cells])
        for grouping in (" ", "'", _APOSTROPHE, "," if mark == "." else "."):
            digits = digits.replace(grouping, "")
        numbers, filled = np.full(len(self.blank), np.nan), ~self.blank
        plain = digits.replace(",", ".").split("\n")
        numbers[filled] = np.array([*compress(plain, filled.tolist())], np.float64)
        numbers[np.array([shape.is_negated for shape in self._shapes])[self._shape_of]] *= -1
        return numbers[self.codes] / (100 if self.unit == "%" else 1)


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """The quick way, for a column of numbers as programs write them that cannot be read another way."""
    if (numbers := cells.as_floats()) is None:
        return None
    pointed = [text for text in cells.at(np.arange(min(len(numbers), _FIRST_CELLS))) if "." in text]
    return numbers if not matching(pointed, NUMERALS[","]).all() or not cells.contain(".") else None
