"""A table's cells as the user gave them, which explanations show. Columns that are not used stay out."""

from functools import cached_property
from itertools import zip_longest

import numpy as np

from .._core.archive import PlainState, check_parts
from .._tables.schema import Schema
from .._tables.table import Table

#: None is a gap.
Cell = str | float | bool | None


class GivenCells:
    """By column name: floats, or objects where the cells are more than plain numbers. Vectors stay out."""

    def __init__(self, *batches: dict[str, np.ndarray]) -> None:
        self._batches = batches  # joined only when they are needed, so that adding rows is quick

    @classmethod
    def read(cls, schema: Schema, table: Table | np.ndarray) -> "GivenCells":
        """From a table that the schema has read."""
        if isinstance(table, np.ndarray):
            names = [schema.inputs[origin] for origin in schema.origins]
            return cls(dict(zip(names, table.T[schema.origins], strict=True)))
        used = zip_longest(schema.used_names, schema.origins, schema.forms, schema.places_in(table))
        columns = {
            name: np.full(len(table), None) if column is None else _as_given(table, column, form.notation)
            for name, origin, form, column in used
            if name == schema.inputs[origin]
        }
        return cls(columns)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        first, *later = batches = self._batches
        return {name: np.concatenate([each[name] for each in batches]) for name in first} if later else first

    def row(self, row: int) -> dict[str, Cell]:
        return {name: plain(cells.item(row)) for name, cells in self.columns.items()}

    def extended(self, more: "GivenCells") -> "GivenCells":
        return GivenCells(*self._batches, *more._batches)

    def blanked(self, rows: np.ndarray) -> "GivenCells":
        """With gaps in these rows, so that nothing of them reaches a file."""
        columns = {name: cells.copy() for name, cells in self.columns.items()}
        for cells in columns.values():
            cells[rows] = None
        return GivenCells(columns)

    def state(self) -> PlainState:
        return {
            name: _coded(cells) if cells.dtype == object else cells for name, cells in self.columns.items()
        }

    @classmethod
    def from_state(cls, state: PlainState, row_count: int) -> "GivenCells":
        columns = {
            str(name): np.fromiter(saved[0], object)[saved[1]] if isinstance(saved, tuple) else saved
            for name, saved in state.items()
        }
        check_parts(all(cells.shape == (row_count,) for cells in columns.values()))
        return cls(columns)


def plain(cell: Cell) -> Cell:
    """Floats hold both gaps and whole numbers."""
    if not isinstance(cell, float):
        return cell
    return None if cell != cell else int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell


def _as_given(table: Table, column: int, notation: str) -> np.ndarray:
    if notation == "number" and table.is_plain(column):
        return table.numbers(column).copy()
    cells = table.cells[column]
    if (typed := cells.typed) and typed.type == "boolean":
        return np.where(np.isnan(typed.values), np.array(None), typed.values > 0)
    if typed and typed.type == "number" and not (abs(typed.values) >= 2**53).any():
        return typed.values.copy()
    midnight = " 00:00:00" if typed and typed.type == "date" else ""
    texts = np.array([text.removesuffix(midnight) or None for text in cells.texts], object)
    return (texts if notation == "text" else np.where(cells.filled, texts, np.array(None)))[cells.codes]


def _coded(cells: np.ndarray) -> tuple[list[Cell], np.ndarray]:
    """The distinct cells, and each row's place among them."""
    place_of: dict[Cell, int] = {}
    places = np.array([place_of.setdefault(plain(cell), len(place_of)) for cell in cells])
    return list(place_of), places.astype(np.min_scalar_type(len(place_of)))
