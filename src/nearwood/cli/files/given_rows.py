"""An input table's rows, written again in any order and with columns added."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._tables.units import split_unit
from .file_table import FileTable
from .writing import Batch, Output

_PIECE_BYTES = 1 << 24
_CELL_BYTES = 12  # of a number, or beside a text


def added_names(given: Iterable[str], added: Iterable[str]) -> list[str]:
    """The user's columns keep their names, so an added one that clashes gives way."""
    taken, names = set(given), []
    for name in added:
        while name in taken:
            name = f"new {name}"
        taken.add(name)
        names.append(name)
    return names


def heading(table: FileTable, column: int) -> str:
    """The output has one header row, so a unit from the row below the names joins its name."""
    name, unit = table.names[column], table.stated_unit(column)
    return f"{name} ({unit})" if unit and not split_unit(name)[1] else name


class GivenRows:
    """The cells as they were, but for a decimal mark other than the output's."""

    def __init__(self, table: FileTable, output: Output) -> None:
        self._output, columns = output, range(table.given_width)
        self.names = [heading(table, column) for column in columns]
        self._columns = [
            table.typed(column) if output.has_types else table.with_decimal_mark(column, output.decimal)
            for column in columns
        ]
        self.sizes = np.full(len(table), _CELL_BYTES * len(columns))  #: roughly, in bytes
        for cells in self._columns:
            if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
                self.sizes += pc.binary_length(cells).fill_null(0).to_numpy()

    def take(self, rows: slice | np.ndarray | pa.Array) -> Batch:
        """A null gives a row of empty cells."""
        return [cells[rows] if isinstance(rows, slice) else cells.take(rows) for cells in self._columns]

    def write_with(self, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        """With a column that has these values in these rows. NaN and the other rows get an empty cell."""
        places = np.full(len(self.sizes), -1)
        places[rows] = np.arange(len(rows))
        column = pa.array(values, from_pandas=True).take(pa.array(places, mask=places < 0))
        batches = ([*self.take(piece), column[piece]] for piece in pieces(self.sizes))
        self._output.write([*self.names, *added_names(self.names, [name])], batches)


def pieces(sizes: np.ndarray) -> Iterator[slice]:
    """Cuts rows of these sizes into at least one run, each small enough to be formatted at once."""
    ends = (np.flatnonzero(np.diff(sizes.cumsum() // _PIECE_BYTES)) + 1).tolist()
    return map(slice, [0, *ends], [*ends, len(sizes)])
