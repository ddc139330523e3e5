"""One column as it was given: the values of a type, or cells of text."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

#: Lower-case spellings of "no value".
BLANKS = frozenset({"", "na", "n/a", "n.a", "nan", "null", "<na>", "?", "\\n", "#n/a"})
#: These mean the same among numbers, but "none" and "-" are fair names for a class.
NO_NUMBER = BLANKS | {
    *("n.a.", "none", "missing", "-", "--", ".", "..", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
PLAIN_BLANKS = "", "NA"  #: as programs write them

_SAMPLE = 500  # distinct cells, which tell the notation


class Typed(NamedTuple):
    """Floats, with NaN for a gap. Durations count seconds, and dates days since 1970."""

    type: str  #: "number", "boolean", "duration" or "date"
    values: np.ndarray
    zoned: bool = False  #: whether the dates had a time zone, and so count in UTC


class Distinct(NamedTuple):
    codes: np.ndarray  #: for each row, an index into `texts`
    texts: list[str]  #: in order of appearance; empty for a gap


class Cells:
    """Each source of tables has a subclass, which gives `distinct` and may do the rest more quickly."""

    is_categorical = False  #: whether its type says that even numbers are names

    @cached_property
    def distinct(self) -> Distinct:
        raise NotImplementedError

    @cached_property
    def typed(self) -> Typed | None:
        return None

    @property
    def codes(self) -> np.ndarray:
        return self.distinct.codes

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells, without padding."""
        return list(map(str.strip, self.distinct.texts))

    @cached_property
    def filled(self) -> np.ndarray:
        """For each distinct cell, whether it is more than a sign for "no number"."""
        return np.fromiter((text.lower() not in NO_NUMBER for text in self.texts), np.bool_, len(self.texts))

    @cached_property
    def sample(self) -> list[str]:
        """Some distinct cells that are filled."""
        some = self.texts[:: 1 + len(self.texts) // _SAMPLE]
        return [text for text in some if text.lower() not in NO_NUMBER]

    def at(self, rows: np.ndarray) -> list[str]:
        return [self.texts[code] for code in self.codes[rows].tolist()]

    def contain(self, letter: str) -> bool:
        return letter in "".join(self.texts)

    def as_floats(self) -> np.ndarray | None:
        """If every cell is a number or a blank as programs write them."""
        with suppress(ValueError):
            numbers = np.array(["nan" if text in PLAIN_BLANKS else text for text in self.texts], np.float64)
            return None if self.contain("_") else numbers[self.codes]  # Python would read 309_1
        return None

    def vectors(self) -> np.ndarray | None:
        """If the cells are lists of numbers, all of one length. A gap is a row of NaN."""
        return None


class TextCells(Cells):
    def __init__(self, texts: Iterable[str], codes: np.ndarray | None = None) -> None:
        """Without `codes`, there is a text for each row."""
        code_of: dict[str, int] = {}
        found = np.array([code_of.setdefault(text, len(code_of)) for text in texts], np.intp)
        self.distinct = Distinct(found if codes is None else found[codes], list(code_of))


class NumberCells(Cells):
    def __init__(self, values: np.ndarray) -> None:
        self.typed = Typed("number", values)

    @cached_property
    def distinct(self) -> Distinct:
        assert self.typed is not None
        numbers = self.typed.values.tolist()
        return TextCells("" if number != number else f"{number:.17g}" for number in numbers).distinct


def without_values(numbers: np.ndarray, missing: Sequence[str]) -> np.ndarray:
    """With NaN for those of the `missing` values that are numbers."""
    for text in missing:
        with suppress(ValueError):
            numbers = np.where(np.isin(numbers, [float(text), float(np.float32(text))]), np.nan, numbers)
    return numbers


def matching(texts: Sequence[str], pattern: str) -> np.ndarray:
    fits = re.compile(pattern, re.ASCII).fullmatch
    return np.fromiter((fits(text) is not None for text in texts), np.bool_, len(texts))
