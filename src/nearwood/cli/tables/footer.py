"""What is below the data: totals and notes."""

import re
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..terminal import InputError, quoted
from .cells import is_word, looks_numeric, numerals, plain_numbers
from .grid import Grid, Row

_TAIL_ROWS = 20
_TOTAL = (
    r"(?:grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|somme|合计|总计|小计|合計|總計|합계|итого|всего"
)
_SUMMARY = re.compile(rf"(?:({_TOTAL})|average|mean|avg|平均值?)(?: \(.*\))? ?:?", re.IGNORECASE)
#: These are also names and categories, so they count only below one of the others.
_STATISTIC = re.compile(r"m(?:in|ax)(?:imum)?|median|count|sd|st(?:d|dev|andard deviation)", re.IGNORECASE)


def _sums_up(column: pa.Array, or_averages: bool) -> bool:
    """Whether the last cell is the sum of the others."""
    if (values := plain_numbers(column)) is not None:
        readings = [values]
    else:
        scan = numerals(column)
        readings = [scan.values(mark) for mark in ".," if (scan.fits[mark] | scan.blank).all()]
    for values in readings:
        rest = values[:-1][np.isfinite(values[:-1])]
        with np.errstate(all="ignore"):
            if np.count_nonzero(rest) > 1 and np.isclose(rest.sum(), values[-1], 1e-5, 0):
                return True
            if or_averages and len(rest) > 1 and np.isclose(rest.mean(), values[-1], 1e-2, 0):
                return True
    return False


def _is_summary(grid: Grid, row: Row, above: list[Row]) -> bool:
    numeric = [column for column, cell in enumerate(row.cells) if looks_numeric(cell)]
    words = [cell for cell in row.filled if is_word(cell)]
    heading = _SUMMARY.fullmatch(words[0]) if words else None
    if _STATISTIC.fullmatch(row.filled[0]):
        rest = [other.filled[0] for other in above if not _STATISTIC.fullmatch(other.filled[0])]
        return bool(rest and _SUMMARY.fullmatch(rest[-1]) and rest.count(rest[-1]) == 1)
    if not heading or any(words[0] in other.cells for other in above):
        # Without a known heading, only sums in every column show it, and few rows can add up by chance.
        enough = len(words) <= 1 and len(above) >= 8 and len(numeric) > 1
        return enough and all(_sums_up(grid.columns[column], False) for column in numeric)
    lacks_text = len(words) == 1 and sum(map(is_word, above[-1].cells)) > 1
    adds_up = [_sums_up(grid.columns[column], not heading[1]) for column in numeric]
    if lacks_text or (any(adds_up) and (heading[1] or all(adds_up))):  # one value near a mean proves little
        return True
    if heading[1] and len(words) == 1:
        raise InputError(
            f"{grid.place(row.line)}: {quoted(words[0])} looks like a row of totals, but they are not "
            "the sums of the rows above. Delete it, or if it is data, move it up."
        )
    return False


def take_footer(grid: Grid) -> list[int]:
    """Removes totals and notes below the data, and gives their lines."""
    ragged = [Row(line, cells) for line, cells in grid.ragged.items()]
    tail, skipped = sorted([*grid.rows(slice(-_TAIL_ROWS, None)), *ragged])[-_TAIL_ROWS:], []
    apart = max((later.line for earlier, later in pairwise(tail) if later.line > earlier.line + 1), default=0)
    while len(tail) > 1:
        row = tail.pop()
        lone_text = len(row.filled) == 1 and is_word(row.filled[0])
        set_apart = 0 < apart <= row.line and is_word(row.filled[0])
        if row.line in grid.ragged:
            short = set_apart and 2 * len(row.filled) <= len(grid.columns)
            if not (lone_text or short or _SUMMARY.fullmatch(row.filled[0])):
                break
            del grid.ragged[row.line]
        else:
            out_of_place = len(row.cells[0]) > 2 * max(len(other.cells[0]) for other in tail) + 4
            is_note = lone_text and len(grid.columns) > 1 and (set_apart or out_of_place)
            if not ((is_note and row.cells[0]) or _is_summary(grid, row, tail)):
                break
            grid.keep(slice(len(grid.lines) - 1))
        skipped.append(row.line)
    return skipped


def refuse_subtotals(grid: Grid) -> None:
    """A row headed "Total" that sums those before it is no data, and there will be more like it."""
    at = pc.index(pc.match_substring_regex(grid.columns[0], f"(?i)^(?:{_TOTAL}):?$"), True).as_py()
    sums = (_sums_up(column[: at + 1], False) for column in grid.columns if looks_numeric(column[at].as_py()))
    if at > 0 and any(sums):
        raise InputError(
            f"{grid.place(grid.lines[at])}: a row of totals among the data. Delete all such rows."
        )
