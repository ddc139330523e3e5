"""What the text of a cell means: a number, a word or nothing."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._learn.spelling import BLANKS
from .units import UNIT_WORD, unit_named

#: Lower-case spellings of "no value".
#: These mean the same among numbers, but "none" and "-" are fair names for a class.
NO_NUMBER = BLANKS | {
    *("n.a.", "none", "missing", "-", "--", ".", "..", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
PLAIN_BLANKS = "", "NA"  #: as programs write them

_MOST_UNITS = 100
_APOSTROPHE = "\u2019"


def _numeral(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d{{0,2}}(?:[ '{_APOSTROPHE}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return rf"[+-]?(?:(?:\d+|{grouped}{lakhs})(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][+-]?\d+)?"


#: Numbers by their decimal mark. The patterns here suit both `re` and Arrow.
NUMERALS = {".": _numeral(r"\.", ","), ",": _numeral(",", r"\.")}
NUMBER = rf"(?:{NUMERALS['.']}|{NUMERALS[',']})"
# Without a space only common units count, since seats and sizes are also written 12B.
_AFTER = rf" ?[%$€£¥₹元]| [A-Za-z°μ/]{{1,5}}| {UNIT_WORD}|[kcm]?m|[km]?g|m[ls]|lbs?|°[CF]?|"
_UNIT = rf"^(?P<sign>[+-]?)(?P<before>[$€£¥₹]?) ?(?P<digits>.*\d)(?P<after>{_AFTER})$"
_AMOUNT = rf"[$€£¥₹]? ?{NUMBER}(?: ?[%$€£¥₹元])?"
_LOOKS_NUMERIC = re.compile(rf"[+\-\u2212]?{_AMOUNT}-?|\({_AMOUNT}\)|[+-]?inf(?:inity)?", re.IGNORECASE)


def looks_numeric(cell: str) -> bool:
    return len(cell) < 400 and bool(_LOOKS_NUMERIC.fullmatch(unicodedata.normalize("NFKC", cell)))


def is_word(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not looks_numeric(cell)


def name_key(name: str) -> str:
    """The same for `Body mass (g)`, `body_mass_g` and `BodyMassG`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.()\[\]-]+", "", folded) or folded


def no_number(cells: pa.Array) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(cells), pa.array(NO_NUMBER)).to_numpy(zero_copy_only=False)


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return pc.fill_null(found, False).to_numpy(zero_copy_only=False)


def start_with_letters(cells: pa.Array) -> np.ndarray:
    """Cells that are surely words. This is far quicker than to look for numbers in them."""
    letters = pc.ascii_is_alpha(pc.utf8_slice_codeunits(cells, 0, 1)).to_numpy(zero_copy_only=False)
    return letters & ~no_number(cells) if letters.any() else letters


class Numerals(NamedTuple):
    """A column's cells, seen as numbers. `digits` and the masks have an item for each distinct cell."""

    codes: np.ndarray  #: the distinct cell of each row
    digits: pa.Array  #: without any unit
    blank: np.ndarray
    fits: dict[str, np.ndarray]  #: whether it is a number under each decimal mark
    decorated: np.ndarray  #: a number, but with a "<" or a unit that not all the others have
    unit: str  #: the one that was taken off, if any

    @property
    def words(self) -> np.ndarray:
        return ~(self.blank | self.fits["."] | self.fits[","])

    def votes(self, mark: str) -> int:
        """How many distinct cells are numbers under this decimal mark only."""
        return int((self.fits[mark] & ~(self.fits["."] & self.fits[","])).sum())

    def values(self, mark: str) -> np.ndarray:
        digits = pc.if_else(pa.array(self.blank), None, self.digits)
        digits = pc.replace_substring_regex(digits, rf"[^\deE+\-{mark}]", "")
        numbers = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64())
        return numbers.to_numpy(zero_copy_only=False)[self.codes] / (100 if self.unit == "%" else 1)


def numerals(cells: pa.Array) -> Numerals:
    encoded = cells.dictionary_encode()
    # Normalising would run an exponent into the digits before it.
    digits = pc.utf8_normalize(pc.replace_substring_regex(encoded.dictionary, "[¹²³⁰⁴-⁹]", "^"), "NFKC")
    digits = pc.replace_substring(digits, "\u2212", "-")
    blank = no_number(digits)
    digits = pc.replace_substring_regex(digits, r"^\((.*\d.?)\)$|^(.*\d)-$", r"-\1\2")  # as in accounts
    parts = pc.extract_regex(digits, _UNIT).flatten()
    spelt = pc.unique(pc.binary_join_element_wise(parts[1], parts[3], "")).drop_null()
    units = set(map(unit_named, spelt[:_MOST_UNITS].to_pylist()))
    bare = pc.coalesce(pc.binary_join_element_wise(parts[0], parts[2], ""), digits)
    # 0.5 beside 50% or 5 kg is unclear
    shared = len(units) == 1 or re.fullmatch("[$€£¥₹元]", "".join(units))
    digits, unit = (bare, "".join(units)) if shared else (digits, "")
    fits = {mark: matching(digits, pattern) for mark, pattern in NUMERALS.items()}
    decorated = matching(bare, f"[<>≤≥~']?=? ?{NUMBER}") & ~fits["."] & ~fits[","]
    return Numerals(encoded.indices.to_numpy(), digits, blank, fits, decorated, unit)


def plain_numbers(cells: pa.Array) -> np.ndarray | None:
    """The quick way, for a column of numbers as programs write them that cannot be read another way."""
    blank = pc.is_in(cells, pa.array(PLAIN_BLANKS, pa.string()))
    filled = pc.if_else(blank, None, cells) if blank.true_count else cells
    first = filled[:200]
    with suppress(ValueError):
        pc.cast(first, pa.float64())  # Arrow is slow to fail on a long column of words
        numbers = pc.cast(filled, pa.float64()).to_numpy(zero_copy_only=False)
        pointed = first.filter(pc.match_substring(first, "."))
        if any(not re.fullmatch(NUMERALS[","], cell.as_py()) for cell in pointed):
            return numbers
        if not pc.any(pc.match_substring(filled, ".")).as_py():
            return numbers
    return None
