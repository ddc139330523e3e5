"""Takes cells of text apart by a pattern, such as a date's, and gives each part as an array."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.dtypes import StringDType

CLOCK = (
    r"(?P<first>\d{1,6}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_CELLS_AT_ONCE = 10_000  # Python's strings take several times the room of NumPy's


class Parts:
    """What the named groups of a pattern match in each cell, in lower case."""

    def __init__(self, cells: Sequence[str | None], pattern: str) -> None:
        compiled = re.compile(pattern, re.ASCII)
        self.matched, self._places = np.zeros(len(cells), np.bool_), compiled.groupindex
        self._groups = np.zeros((len(cells), compiled.groups), StringDType())
        for start in range(0, len(cells), _CELLS_AT_ONCE):
            piece = slice(start, start + _CELLS_AT_ONCE)
            found = [compiled.fullmatch((cell or "").lower()) for cell in cells[piece]]
            if groups := [match.groups("") for match in found if match]:
                self.matched[piece] = found
                self._groups[piece][self.matched[piece]] = groups

    def text(self, group: str) -> np.ndarray:
        return self._groups[:, self._places[group] - 1]

    def has(self, group: str) -> np.ndarray:
        return self.text(group) != ""

    def starts(self, group: str, letters: str) -> np.ndarray:
        return np.isin(self.text(group).astype("U1"), list(letters))

    def number(self, group: str, absent: int = 0) -> np.ndarray:
        numbers, given = np.full(len(self.matched), float(absent)), self.has(group)
        numbers[given] = [float(digits.replace(",", ".")) for digits in self.text(group)[given].tolist()]
        return numbers


def clock_seconds(parts: Parts) -> np.ndarray:
    """Of a pattern that holds `CLOCK`, with its first part as hours."""
    hours = parts.number("first")
    hours = np.where(parts.has("half"), hours % 12 + 12 * parts.starts("half", "p"), hours)
    return 3600 * hours + 60 * parts.number("second") + parts.number("third") + parts.number("fraction")
