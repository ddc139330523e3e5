"""Which texts are one category. A model saves the rule, so that every table is read as its own was."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .cells import BLANKS, Cells

TRUTHS = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "false": 0, "f": 0, "no": 0, "n": 0, "0": 0}
_FRACTION = re.compile(r"(?<![\w.])\d+(?:\.\d+(?:e[+-]?\d+)?|e-\d+)(?![\w.])")
#: The last part of an id such as 309_1 or 17b, which numbers the rows of one thing.
_REPLICATE = re.compile(r"(?<=\w)(?:[-_./# ](?:[a-z]{0,9} ?\d{1,3}|[a-z]))$|(?<=\d)[a-z]$", re.IGNORECASE)
#: Both cases, and a letter after a digit, in one word.
_CASED_ID = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d[A-Za-z])[\w-]+")
_WHOLE_WITH_POINT = re.compile(r"-?\d{1,15}(?:\.0{1,2}|\.0{4,}|(?:\.\d+)?e[+-]\d\d?)")
#: Short forms count only in a column that holds nothing but one family's words.
_FAMILIES = (
    {"y": "yes", "true": "yes", "n": "no", "false": "no"},
    {"t": "yes", "true": "yes", "f": "no", "false": "no"},
    {"m": "male", "f": "female"},
)
_REGIONS = {"EMEA", "APAC", "LATAM", "ASIA"}
_MOST_CODES = 1000


def category_key(cell: str, case_counts: bool = False) -> str:
    """The same for spellings of one category, and empty for no value."""
    text = " ".join(unicodedata.normalize("NFKC", cell).replace("\0", "").split())
    folded = text.casefold().removesuffix(".")
    if folded in BLANKS:
        return ""
    if _WHOLE_WITH_POINT.fullmatch(folded):
        return f"{float(folded):.15g}"
    return text if case_counts and len(folded) <= 2 and folded not in ("no", "ok") else folded


def value_key(cell: str) -> str:
    """The same for a value in any type: 02134 and 2134, yes and 1, 0.1 in float32, (0, 5] and (0.0, 5.0]."""
    key = category_key(cell).removesuffix(" 00:00:00").removesuffix("t00:00:00")
    if key in TRUTHS:
        return str(TRUTHS[key])
    if re.fullmatch(r"[+-]?\d{1,99}", key):
        return str(int(key))
    return _FRACTION.sub(lambda found: _rounded(float(found[0])), key)


def _rounded(number: float) -> str:
    return f"{number:.0f}" if number.is_integer() else f"{number:.6g}"


class Spelling(NamedTuple):
    case_counts: bool = True  #: in codes of one or two letters
    codes: tuple[str, ...] = ()  #: cells such as NA that are values here
    synonyms: tuple[tuple[str, str], ...] = ()  #: pairs of keys, such as y and yes
    exact: bool = False  #: every text is its own key, as in a model that nearwood 0.2 fitted on a frame
    by_stem: bool = False  #: ids that differ only in their last part are one
    cased_ids: bool = False  #: the cells are ids such as aB3x, which is not Ab3x

    def key(self, text: str) -> str:
        key = text if self.exact or text in self.codes else category_key(text, self.case_counts)
        key = text.strip() if self.cased_ids and key else key
        key = _REPLICATE.sub("", key) if self.by_stem else key
        return next((full for short, full in self.synonyms if short == key), key)

    @classmethod
    def from_saved(cls, saved: Sequence[Any]) -> "Spelling":
        case_counts, codes, synonyms, *flags = cls(*saved)
        pairs = tuple((str(short), str(full)) for short, full in synonyms)
        return cls(bool(case_counts), tuple(map(str, codes)), pairs, *map(bool, flags))


class Categories(NamedTuple):
    codes: np.ndarray  #: for each row, an index into the lists
    keys: list[str]  #: sorted; the empty key stands for no value
    spellings: list[list[str]]  #: of each, the commonest first
    spelling: Spelling  #: the rule that gave the keys

    @property
    def is_filled(self) -> np.ndarray:
        return np.asarray(self.codes >= (self.keys[0] == ""))

    @property
    def present(self) -> tuple[list[str], np.ndarray]:
        """The keys that these rows have, and each row's place among them."""
        codes, places = np.unique(self.codes, return_inverse=True)
        return [self.keys[code] for code in codes.tolist()], places


def _family_of(keys: set[str]) -> dict[str, str]:
    return next((family for family in _FAMILIES if keys <= {"", *family, *family.values()}), {})


def _case_counts(counts: Counter[str]) -> bool:
    """Whether the cells are genotypes such as AA and Aa, or an alphabet in both cases."""
    folded = {cell.lower() for cell in counts}
    if len(folded) == 1 < len(counts):
        return folded.isdisjoint("ynx")  # those are ticks
    genotypes = (c for c in counts if len(c) == 2 and c[0] != c[1] == c[0].swapcase())
    if any(cell.upper() in counts or cell.lower() in counts for cell in genotypes):
        return True
    capitals = [cell for cell in counts if len(cell) == 1 and cell.isupper() and cell.lower() in counts]
    upper, lower = (sum(counts[case(cell)] for cell in capitals) for case in (str.upper, str.lower))
    return len(capitals) >= 5 and 3 * min(upper, lower) > max(upper, lower)


def _are_cased_ids(values: Collection[str]) -> bool:
    """Nobody types a word so, but generated ids that use both cases often come out so."""
    odd = sum(bool(_CASED_ID.fullmatch(value)) and value != value.capitalize() for value in values)
    return 4 * odd >= len(values) > 0


def _codes(values: set[str]) -> tuple[str, ...]:
    """NA is North America or Namibia among such codes as EU, and Na is sodium beside Mg."""
    if values.isdisjoint({"NO", "No", "OK", "Ok"}) or len(values) > 5:
        capitals = all(re.fullmatch("[A-Z]{2,5}", value) for value in values)
        if values & _REGIONS or (capitals and any(len(value) == 2 for value in values)):
            return ("NA",)
        if all(re.fullmatch("[A-Z][a-z]?", value) for value in values) and not all(map(str.isupper, values)):
            return ("Na",)
    return ()


def spelling_of(cells: Cells) -> Spelling:
    distinct, filled = cells.texts[:_MOST_CODES], Counter[str]()
    for cell, count in zip(distinct, np.bincount(cells.codes).tolist(), strict=False):
        if category_key(cell):
            filled[cell] += count
    case_counts = _case_counts(filled)
    synonyms = () if case_counts else tuple(_family_of(set(map(category_key, filled))).items())
    codes = tuple(code for code in _codes(set(filled)) if code in distinct)
    return Spelling(case_counts, codes, synonyms, cased_ids=_are_cased_ids(filled))


def categories_of(cells: Cells, spelling: Spelling) -> Categories:
    codes, texts = cells.distinct if spelling.exact else (cells.codes, cells.texts)
    text_keys = list(map(spelling.key, texts))
    keys = sorted(set(text_keys))
    code_of = {key: code for code, key in enumerate(keys)}
    spellings: list[list[str]] = [[] for _ in keys]
    for text in np.argsort(-np.bincount(codes), kind="stable").tolist():
        spellings[code_of[text_keys[text]]].append(texts[text])
    return Categories(np.array([code_of[key] for key in text_keys])[codes], keys, spellings, spelling)
