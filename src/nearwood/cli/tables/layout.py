"""Finds the table among a file's rows: below any title, header and units, and above any totals and notes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..terminal import InputError, counted, listed, note, quoted
from .cells import BLANKS, NO_NUMBER, is_word, looks_numeric, numerals, plain_numbers
from .table import Table, default_names

HEAD_ROWS = 150  #: the header is looked for in these
_TAIL_ROWS = 20
_TOTAL = r"(?:grand |sub)?totals?|totale|totaal|sum|summe|gesamt|somme|合计|总计|合計|總計|합계|итого|всего"
_SUMMARY = re.compile(rf"(?:({_TOTAL})|average|mean|avg|平均值?) ?:?", re.IGNORECASE)


@dataclass
class Grid:
    """Every row of a text file or sheet, as text."""

    name: str
    columns: list[pa.Array]
    lines: np.ndarray
    row_word: str = "line"
    ragged: dict[int, list[str]] = field(default_factory=dict)  #: by line, rows of another width

    def keep(self, rows: np.ndarray | slice) -> None:
        if isinstance(rows, slice) or not rows.all():
            index = rows if isinstance(rows, slice) else pa.array(rows)
            self.columns = [c[index] if isinstance(rows, slice) else c.filter(index) for c in self.columns]
            self.lines = self.lines[rows]

    def rows(self, span: slice) -> list["_Row"]:
        cells = zip(*(column[span].to_pylist() for column in self.columns), strict=True)
        return [_Row(line, list(row)) for line, row in zip(self.lines[span].tolist(), cells, strict=True)]

    def equal_to(self, cells: list[str]) -> np.ndarray:
        same = (pc.equal(column, cell) for column, cell in zip(self.columns, cells, strict=True))
        return reduce(pc.and_, same).to_numpy(zero_copy_only=False)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.row_word} {line}"

    def wrong_width(self, line: int) -> InputError:
        return InputError(
            f"{self.place(line)}: {counted(len(self.ragged[line]), 'cell')} where the other rows have "
            f"{len(self.columns)}. Look for a missing or extra separator, and quote cells that contain one."
        )


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class _Head:
    """The first rows, and what the later of them show about each column."""

    def __init__(self, grid: Grid) -> None:
        self.rows, self.width = grid.rows(slice(HEAD_ROWS)), len(grid.columns)
        sample = self.rows[1:][-30:] or self.rows
        self.usual_filled = sorted(len(row.filled) for row in sample)[len(sample) // 2]
        self.numeric: list[int] = []
        self.texts: dict[int, Counter[str]] = {}
        for column in range(self.width):
            cells = [row.cells[column] for row in sample]
            numbers = sum(map(looks_numeric, cells))
            if numbers and (2 * numbers >= len(cells) or numbers >= sum(map(is_word, cells))):
                self.numeric.append(column)
            else:
                self.texts[column] = Counter(row.cells[column] for row in self.rows)

    def is_full(self, row: _Row) -> bool:
        return 2 * len(row.filled) > self.usual_filled

    def _categories_in(self, row: _Row) -> list[bool]:
        """For each column whose values repeat, whether this row's value does."""
        copies = sum(other.cells == row.cells for other in self.rows)
        return [
            counts[row.cells[column]] > copies
            for column, counts in self.texts.items()
            if row.cells[column].lower() not in NO_NUMBER and len(counts) < len(self.rows)
        ]

    def is_data(self, row: _Row) -> bool:
        cells = [row.cells[column] for column in self.numeric]
        words, numbers = sum(map(is_word, cells)), [cell for cell in cells if looks_numeric(cell)]
        known = self._categories_in(row)
        if any(known) and 2 * sum(known) >= len(known) and words <= 1:
            return True
        if words:
            return words < len(numbers) and not _ascending(numbers)  # a header may hold years
        return bool(numbers) or (bool(cells) and all(cell.lower() in BLANKS - {""} for cell in cells))

    def could_be_names(self, row: _Row) -> bool:
        """Whether a row of numbers may well be a header, such as 0, 1, 2 or a run of years."""
        cells, below = [row.cells[column] for column in self.numeric], self.rows[self.rows.index(row) + 1 :]
        if len(cells) < 2 or len(below) < 8 or not _ascending(named := [cell for cell in cells if cell]):
            return False
        if any(
            2 * len(counts) < len(below) and counts[row.cells[c]] == 1 for c, counts in self.texts.items()
        ):
            return all(cell.isdecimal() for cell in named)
        counting = named == [str(int(float(named[0])) + step) for step in range(len(named))]
        return counting and not any(all(r.cells[c].isdecimal() for c in self.numeric) for r in below)


def _ascending(cells: list[str]) -> bool:
    plain = all(re.fullmatch(r"[0-9]{1,9}(?:\.[0-9]+)?", cell) for cell in cells)
    return plain and len(cells) > 1 and all(float(a) < float(b) for a, b in pairwise(cells))


def _ragged_header(grid: Grid, line: int) -> list[str]:
    """Names that are one short or long of the rows, in the ways that programs write them."""
    names, width = grid.ragged[line], len(grid.columns)
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) == width - 1:
        if pc.all(pc.equal(grid.columns[-1], "")).as_py():
            return [*names, ""]
        if len(pc.unique(grid.columns[0])) == len(grid.lines):  # R gives row names no heading
            return ["", *names]
    raise grid.wrong_width(line)


def _take_header(grid: Grid, header: bool | None) -> tuple[list[str] | None, list[int]]:
    """Removes the rows above the data. Gives the names, if any, and the other lines removed."""
    head = _Head(grid)
    full = [row for row in head.rows if head.is_full(row)]
    first = full[0] if header is False else next((row for row in full if head.is_data(row)), None)
    above = [row for row in full if first is None or row.line < first.line]
    if first is None or not (head.numeric or above[1:2] == []):  # words only: nothing tells units from data
        above = full[:1]
    # Of a title, groups, names and units, the names differ most. A blank line sets the table apart.
    gaps = [later.line for earlier, later in pairwise(above) if later.line > earlier.line + 1]
    block = [row for row in above if row.line >= max(gaps, default=0)]
    names = max(block, key=lambda row: len(set(row.filled)), default=None)

    start = (names or first or full[0]).line
    if names is None and header is not False:
        before = grid.ragged.get(start - 1, [])
        if sum(map(bool, before)) > max(1, head.width // 2):
            names = _Row(start - 1, _ragged_header(grid, start - 1))
            if any(map(looks_numeric, before)):
                raise grid.wrong_width(start - 1)
        elif header:
            names = full[0]
        elif head.could_be_names(full[0]):
            raise InputError(
                f"{grid.place(start)}: {listed(full[0].filled, 4)} could be column names or data. "
                "Say which with --header or --no-header."
            )
    if names is None:
        # Sparse rows just above the first full one are data too, if they hold a number.
        sparse = {row.line for row in head.rows if row.line < start and head.is_data(row)}
        while start - 1 in sparse:
            start -= 1
        if any(map(looks_numeric, grid.ragged.get(start - 1, [])[:1])):
            raise grid.wrong_width(start - 1)
        skipped = [line for line in (*grid.ragged, *(row.line for row in head.rows)) if line < start]
    else:
        units = [row.line for row in head.rows[:-1] if row.line == names.line + 1 and _is_units(head, row)]
        skipped = [line for line in (*grid.ragged, *(row.line for row in head.rows)) if line < names.line]
        skipped, start = skipped + units, names.line + 1 + len(units)
    grid.keep(slice(int(grid.lines.searchsorted(start)), None))
    grid.ragged = {line: cells for line, cells in grid.ragged.items() if line >= start}
    return names.cells if names else None, skipped


def _is_units(head: _Head, row: _Row) -> bool:
    cells = [row.cells[column] for column in head.numeric]
    texts = [row.cells[column] for column in head.texts]
    words = sum(map(is_word, cells))
    if all(cell.strip("-:") == "" for cell in row.cells):  # no units, or a rule under the names
        return True
    if any(map(looks_numeric, cells)) or head.is_data(row):
        return False
    # One word beside other text is more likely a slip in a row of data, which must be reported.
    return words > 1 or (words == 1 and not any(map(is_word, texts)))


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


def _is_summary(grid: Grid, row: _Row, above: list[_Row]) -> bool:
    numeric = [column for column, cell in enumerate(row.cells) if looks_numeric(cell)]
    words = [cell for cell in row.filled if is_word(cell)]
    heading = _SUMMARY.fullmatch(words[0]) if words else None
    if not heading or any(words[0] in other.cells for other in above):
        # Without a heading, only sums in every column show it, and few rows can add up by chance.
        enough = not words and len(above) >= 8 and len(numeric) > 1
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


def _take_footer(grid: Grid) -> list[int]:
    """Removes totals and notes below the data, and gives their lines."""
    ragged = [_Row(line, cells) for line, cells in grid.ragged.items()]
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


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def find_table(grid: Grid, header: bool | None) -> tuple[Table, list[int]]:
    """The table, and the grid's position of each of its columns."""
    grid.columns = [pc.utf8_trim(column, " \t\n\0\ufeff\u00a0\u200b\u3000") for column in grid.columns]
    grid.keep(~grid.equal_to([""] * len(grid.columns)))
    if not len(grid.lines):
        raise InputError(f"{grid.name} is empty.")
    names, skipped = _take_header(grid, header)
    if names and (repeats := grid.equal_to(names)).any():  # as when files are joined end to end
        skipped += grid.lines[repeats].tolist()
        grid.keep(~repeats)
    skipped += _take_footer(grid)
    if grid.ragged:
        raise grid.wrong_width(min(grid.ragged))
    if not len(grid.lines):
        raise InputError(f"{grid.name} has a header but no rows. If that row is data, add --no-header.")
    if skipped:
        which = f"{grid.row_word}{'s' * (len(skipped) > 1)} {listed(sorted(skipped))}"
        note(f"{grid.name}: skipped {which}, taken for titles, units, totals or notes")

    used = [
        position
        for position, column in enumerate(grid.columns)
        if (names and names[position]) or pc.any(pc.not_equal(column, "")).as_py()
    ]
    kept = used if names else list(range(used[-1] + 1))  # without names, positions must not shift
    titles = default_names(len(kept))
    if names:
        titles = _unique(
            [" ".join(names[at].split()) or title for at, title in zip(kept, titles, strict=True)]
        )
    return Table(grid.name, titles, [grid.columns[at] for at in kept], grid.lines, bool(names)), kept
