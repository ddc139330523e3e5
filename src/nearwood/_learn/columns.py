"""A table as typed columns. Data frames and the command's files are both read into this form."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .spelling import EXACT, Spelling

#: All but text are floats, with NaN for a gap. Durations count seconds, and dates days since 1970 in UTC.
TYPES = "number", "boolean", "duration", "date", "text"


class Categories(NamedTuple):
    codes: np.ndarray  #: for each row, an index into the lists
    keys: list[str]  #: sorted; the empty key stands for no value
    spellings: list[list[str]]  #: of each, the commonest first
    spelling: Spelling = EXACT  #: the rule that gave the keys


Values = np.ndarray | Categories


def values_at(values: Values, rows: np.ndarray | slice) -> Values:
    return values._replace(codes=values.codes[rows]) if isinstance(values, Categories) else values[rows]


@dataclass(frozen=True)
class Columns:
    names: list[str]
    types: list[str]
    values: list[Values]
    #: Of day and month, where text had them. TWO_PARTS marks durations that count their last part.
    date_orders: dict[int, str] = field(default_factory=dict)
    matrix: np.ndarray | None = None  #: the same values, where they came as one array of floats

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "Columns":
        width = matrix.shape[1]
        return cls(list(map(str, range(width))), ["number"] * width, list(matrix.T), matrix=matrix)

    def take(self, rows: np.ndarray | slice) -> "Columns":
        return replace(self, values=[values_at(values, rows) for values in self.values], matrix=None)

    def __len__(self) -> int:
        first = self.values[0]
        return len(first.codes if isinstance(first, Categories) else first)
