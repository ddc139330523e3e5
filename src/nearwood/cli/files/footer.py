"""What is below the data: totals and notes. A row that could be data stays."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._tables.numerals import Numerals, is_word, looks_numeric, plain_numbers
from ..._tables.spelling import category_key
from ..._tables.wording import InputError, quoted
from .arrow_cells import ArrowCells
from .file_table import FileFormat
from .grid import Grid, Row

Statistic = Callable[[np.ndarray], float]

_TAIL_ROWS = 20
_TOTAL = (
    r"(?:grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|somme|合计|总计|小计|合計|總計|합계|итого|всего"
)
_HEADINGS: dict[str, Statistic] = {
    _TOTAL: np.sum,
    "average|mean|avg|平均值?": np.mean,
    "median": np.median,
    "min(?:imum)?": np.min,
    "max(?:imum)?": np.max,
    "count": len,
    "sd|st(?:d|dev|andard deviation)": lambda values: float(np.std(values, ddof=1)),
}


def _statistic_named(word: str) -> Statistic | None:
    named = (f for heading, f in _HEADINGS.items() if re.fullmatch(rf"(?i:{heading})(?: \(.*\))? ?:?", word))
    return next(named, None)


def _equals(statistic: Statistic, above: pa.Array, cell: str) -> bool:
    """Whether the cell is that statistic of the cells above, to the digits that it shows."""
    column = ArrowCells(pa.concat_arrays([above, pa.array([cell])]))
    if (values := plain_numbers(column)) is not None:
        readings = [values]
    else:
        scan = Numerals(column)
        readings = [scan.values(mark) for mark in ".," if (scan.fits[mark] | scan.blank).all()]
    for values in readings:
        if np.count_nonzero(rest := values[:-1][np.isfinite(values[:-1])]) > 1:
            with np.errstate(all="ignore"):
                exact = statistic(rest)
                shown = [exact] if statistic is np.sum else [np.round(exact, digits) for digits in range(9)]
                if np.isclose(shown, values[-1], 1e-5, 0).any():
                    return True
    return False


def _matches(grid: Grid, row: Row, statistic: Statistic, rows_above: int) -> Iterator[bool]:
    """For each number in the row."""
    cells = zip(grid.columns, row.cells, strict=True)
    return (_equals(statistic, column[:rows_above], cell) for column, cell in cells if looks_numeric(cell))


def _heading(grid: Grid, row: Row, reading: FileFormat) -> tuple[int, Statistic] | None:
    """Where the row's first word is, if it names a statistic and is not also a category."""
    at = next((column for column, cell in enumerate(row.cells) if is_word(cell)), None)
    if at is None or (statistic := _statistic_named(row.cells[at])) is None:
        return None
    repeats = pc.sum(pc.equal(pc.utf8_lower(grid.columns[at]), row.cells[at].lower())).as_py() > 1
    return None if repeats or category_key(row.cells[at]) in reading.known_keys else (at, statistic)


def _is_summary(grid: Grid, rows: list[Row], reading: FileFormat) -> bool:
    """Whether the first of these last rows is sure to sum up those above it.

    A row that could be data needs more evidence, and most of all in a table that asks for answers.
    """
    row, count = rows[0], len(grid.lines) - len(rows)
    before = grid.rows(slice(count - 1, count))[0]
    is_question = reading.names is not None and len(row.filled) >= len(before.filled)
    if (heading := _heading(grid, row, reading)) is None:
        enough = count >= 8 and sum(map(is_word, row.filled)) <= 1 < sum(map(looks_numeric, row.filled))
        return enough and not is_question and all(_matches(grid, row, np.sum, count))
    at, statistic = heading
    among_numbers, matches = looks_numeric(before.cells[at]), list(_matches(grid, row, statistic, count))
    if statistic is np.sum:
        return any(matches) and (among_numbers or not is_question or all(matches))
    telling = count >= 5 and not is_question and (statistic is np.mean or len(rows) > 1)
    return any(matches) and (among_numbers or (telling and all(matches)))


def _take_summaries(grid: Grid, reading: FileFormat) -> list[int]:
    tail = grid.rows(slice(-_TAIL_ROWS, None))[1:]
    headed = len(list(takewhile(lambda row: _heading(grid, row, reading), reversed(tail))))
    for count in range(min(headed or 1, len(tail)), 0, -1):
        if _is_summary(grid, tail[-count:], reading):
            grid.keep(slice(len(grid.lines) - count))
            return [row.line for row in tail[-count:]]
    return []


def _is_note(grid: Grid, row: Row, above: list[Row], set_apart: bool) -> bool:
    """Text in the first cell, and little else. A name or a category with its values missing is data."""
    text = row.filled[0]
    if not is_word(text):
        return False
    among_numbers = looks_numeric(above[-1].cells[0])
    is_prose = ":" in text or not text[0].isalnum() or text.count(" ") > 1 + above[-1].cells[0].count(" ")
    if row.line in grid.ragged:
        short = set_apart and 2 * len(row.filled) <= len(grid.columns)
        lone = len(row.filled) == 1 and (set_apart or is_prose or among_numbers)
        return short or lone or _statistic_named(text) in (np.sum, np.mean)
    is_long = len(text) > 2 * max(len(other.cells[0]) for other in above) + 4
    lone = row.filled == row.cells[:1] and len(grid.columns) > 1
    return lone and (set_apart or is_long) and (is_prose or among_numbers)


def _take_notes(grid: Grid, reading: FileFormat) -> list[int]:
    ragged = [Row(line, cells) for line, cells in grid.ragged.items()]
    tail, skipped = sorted([*grid.rows(slice(-_TAIL_ROWS, None)), *ragged])[-_TAIL_ROWS:], []
    apart = max((later.line for earlier, later in pairwise(tail) if later.line > earlier.line + 1), default=0)
    while len(tail) > 1:
        row = tail.pop()
        set_apart = 0 < apart <= row.line
        above = [other for other in tail if len(other.filled) > 1] or tail
        if category_key(row.filled[0]) in reading.known_keys or not _is_note(grid, row, above, set_apart):
            break
        if grid.ragged.pop(row.line, None) is None:
            grid.keep(slice(len(grid.lines) - 1))
        skipped.append(row.line)
    return skipped


def take_footer(grid: Grid, reading: FileFormat) -> list[int]:
    """Removes totals and notes below the data, and gives their lines."""
    skipped = _take_notes(grid, reading) + _take_summaries(grid, reading)
    for row in grid.rows(slice(-2, None))[1:] if reading.names is None else ():
        heading = _heading(grid, row, reading)
        if heading and heading[1] is np.sum and sum(map(is_word, row.filled)) == 1:
            raise InputError(
                f"{grid.place(row.line)}: {quoted(row.cells[heading[0]])} looks like a row of totals, but "
                "they are not the sums of the rows above. Delete it, or if it is data, move it up."
            )
    return skipped


def refuse_subtotals(grid: Grid, reading: FileFormat) -> None:
    """A row headed "Total" that sums those before it is no data, and there will be more like it."""
    at = pc.index(pc.match_substring_regex(grid.columns[0], f"(?i)^(?:{_TOTAL}):?$"), True).as_py()
    for row in grid.rows(slice(at, at + 1)) if 0 < at < len(grid.lines) - 1 else ():
        if category_key(row.cells[0]) not in reading.known_keys and any(_matches(grid, row, np.sum, at)):
            raise InputError(f"{grid.place(row.line)}: a row of totals among the data. Delete all such rows.")
