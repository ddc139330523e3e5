"""The cells of a file, which Arrow holds. It does the work that touches every row."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._tables.cells import PLAIN_BLANKS, Cells, Distinct, Typed

_NUMBER_TYPES = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


def as_text(column: pa.Array) -> pa.Array:
    return pc.fill_null(pc.cast(column, pa.string()), "")


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return pc.fill_null(found, False).to_numpy(zero_copy_only=False)


class ArrowCells(Cells):
    def __init__(self, column: pa.Array) -> None:
        self._column = column

    @cached_property
    def typed(self) -> Typed | None:
        if not any(is_a(self._column.type) for is_a in _NUMBER_TYPES):
            return None
        return Typed("number", pc.cast(self._column, pa.float64(), safe=False).to_numpy(zero_copy_only=False))

    @cached_property
    def distinct(self) -> Distinct:
        encoded = as_text(self._column).dictionary_encode()
        texts = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
        return Distinct(encoded.indices.to_numpy(), texts)

    def at(self, rows: np.ndarray) -> list[str]:
        return [text.strip() for text in as_text(self._column.take(rows)).to_numpy(zero_copy_only=False)]

    def contain(self, letter: str) -> bool:
        return bool(pc.any(pc.match_substring(as_text(self._column), letter)).as_py())

    def as_floats(self) -> np.ndarray | None:
        blank = pc.is_in(cells := as_text(self._column), pa.array(PLAIN_BLANKS, pa.string()))
        filled = pc.if_else(blank, None, cells) if blank.true_count else cells
        with suppress(ValueError):
            pc.cast(filled[:200], pa.float64())  # Arrow is slow to fail on a long column of words
            return pc.cast(filled, pa.float64()).to_numpy(zero_copy_only=False)
        return None
