"""Takes cells of text apart by a pattern, such as a date's, and gives each part as an array."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count

import numpy as np

CLOCK = (
    r"(?P<first>\d{1,6}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)


class Parts:
    """What the named groups of a pattern match in each cell, in lower case.

    Parts repeat far more than cells do, so each distinct part is kept and converted once.
    """

    def __init__(self, cells: Sequence[str | None], pattern: str) -> None:
        compiled, code_of = re.compile(pattern, re.ASCII), defaultdict(count(1).__next__, {"": 0})
        self.matched, self._places = np.zeros(len(cells), np.bool_), compiled.groupindex

        def groups() -> Iterator[tuple[str, ...]]:
            for at, cell in enumerate(cells):
                if cell and (found := compiled.fullmatch(cell.lower())):
                    self.matched[at] = True
                    yield found.groups("")

        codes = np.fromiter(map(code_of.__getitem__, chain.from_iterable(groups())), np.int32)
        self._codes, self._texts = codes.reshape(-1, compiled.groups), list(code_of)

    def texts(self, group: str) -> list[str]:
        """The distinct texts of a group."""
        return [self._texts[code] for code in self._present(group) if code]

    def _present(self, group: str) -> list[int]:
        return np.flatnonzero(np.bincount(self._codes[:, self._places[group] - 1])).tolist()

    def read(self, group: str, convert: Callable[[str], float], absent: float = 0) -> np.ndarray:
        by_code, values = np.zeros(len(self._texts)), np.full(len(self.matched), float(absent))
        for code in self._present(group):
            by_code[code] = convert(self._texts[code]) if code else absent
        values[self.matched] = by_code[self._codes[:, self._places[group] - 1]]
        return values

    def has(self, group: str) -> np.ndarray:
        return self.read(group, bool) > 0

    def starts(self, group: str, letters: str) -> np.ndarray:
        return self.read(group, lambda text: text[0] in letters) > 0

    def number(self, group: str, absent: int = 0) -> np.ndarray:
        return self.read(group, lambda digits: float(digits.replace(",", ".")), absent)


def clock_seconds(parts: Parts) -> np.ndarray:
    """Of a pattern that holds `CLOCK`, with its first part as hours."""
    hours = parts.number("first")
    hours = np.where(parts.has("half"), hours % 12 + 12 * parts.starts("half", "p"), hours)
    return 3600 * hours + 60 * parts.number("second") + parts.number("third") + parts.number("fraction")
