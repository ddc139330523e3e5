"""Columns once they are read: their values, and how they were written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .spelling import Categories, Spelling

NOTATIONS = "text", "number", "boolean", "angle", "duration", "date"

#: All but text are floats, with NaN for a gap. Durations count seconds, and dates days since 1970.
Values = np.ndarray | Categories


def values_at(values: Values, rows: np.ndarray | slice) -> Values:
    return values._replace(codes=values.codes[rows]) if isinstance(values, Categories) else values[rows]


class Form(NamedTuple):
    """How a column is written. It is plain data, so that a model can save it."""

    notation: str
    #: Empty if none is written, and None if it was not recorded. For dates, the order of day and month.
    unit: str | None = ""
    low: float = 0.0
    high: float = 0.0
    spelling: Spelling = Spelling()
    decimal: str = ""  #: the mark, where the cells showed one
    zoned: bool | None = None  #: whether dates had a time zone; None if it was not recorded
    is_free_text: bool = False  #: its words count, where a category counts as a whole

    def saved(self) -> list[Any]:
        return list(self._replace(spelling=list(self.spelling)))  # type: ignore[arg-type]

    @classmethod
    def from_saved(cls, saved: Sequence[Any]) -> "Form":
        notation, unit, low, high, spelling, decimal, zoned, is_free_text = cls(*saved)
        if notation not in NOTATIONS or decimal not in ("", ".", ","):
            raise ValueError("a column is in no known notation")
        unit, spelling = None if unit is None else str(unit), Spelling.from_saved(spelling)
        return cls(notation, unit, float(low), float(high), spelling, decimal, zoned, is_free_text)


class Column(NamedTuple):
    name: str
    form: Form
    values: Values


@dataclass(frozen=True)
class Columns:
    names: Sequence[str]
    forms: Sequence[Form]
    values: Sequence[Values] | np.ndarray  #: or a transposed matrix, where they came as one array of floats

    @classmethod
    def of(cls, columns: Iterable[Column]) -> "Columns":
        return cls(*zip(*columns, strict=True))

    @property
    def matrix(self) -> np.ndarray | None:
        return self.values.T if isinstance(self.values, np.ndarray) else None

    def take(self, rows: np.ndarray | slice) -> "Columns":
        if self.matrix is not None:
            return replace(self, values=self.matrix[rows].T)
        return replace(self, values=[values_at(values, rows) for values in self.values])

    def __iter__(self) -> Iterator[Column]:
        return map(Column, self.names, self.forms, self.values)

    def __len__(self) -> int:
        first = self.values[0]
        return len(first.codes if isinstance(first, Categories) else first)
