"""The rows of a text file or sheet, before the table among them is found."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._tables.wording import InputError, counted

_PADDING = " \t\n\0\ufeff\u00a0\u200b\u3000"


@dataclass
class Grid:
    """Every row of a text file or sheet, as text."""

    name: str
    columns: list[pa.Array]
    lines: np.ndarray
    separator: str | None = None  #: None for a sheet
    ragged: dict[int, list[str]] = field(default_factory=dict)  #: by line, rows of another width

    @property
    def row_word(self) -> str:
        return "line" if self.separator else "row"

    def keep(self, rows: slice) -> None:
        self.columns, self.lines = [column[rows] for column in self.columns], self.lines[rows]

    def drop(self, rows: np.ndarray) -> None:
        if rows.any():
            kept = pa.array(~rows)
            self.columns, self.lines = [column.filter(kept) for column in self.columns], self.lines[~rows]

    def trim(self) -> None:
        """Removes the padding of cells, and rows that hold nothing else."""
        self.columns = [pc.utf8_trim(column, _PADDING) for column in self.columns]
        self.drop(self.equal_to([""] * len(self.columns)))

    def rows(self, span: slice) -> list["Row"]:
        cells = zip(*(column[span].to_pylist() for column in self.columns), strict=True)
        return [Row(line, list(row)) for line, row in zip(self.lines[span].tolist(), cells, strict=True)]

    def equal_to(self, cells: list[str]) -> np.ndarray:
        same = np.ones(len(self.lines), np.bool_)
        for column, cell in zip(self.columns, cells, strict=True):
            if not same.any():
                break
            same &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
        return same

    def place(self, line: int) -> str:
        return f"{self.name}, {self.row_word} {line}"

    def wrong_width(self, line: int) -> InputError:
        return wrong_width(self.place(line), len(self.ragged[line]), len(self.columns))


def wrong_width(place: str, cells: int, usual: int) -> InputError:
    return InputError(
        f"{place}: {counted(cells, 'cell')} where the other rows have {usual}. "
        "Look for a missing or extra separator, and quote cells that contain one."
    )


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]
