"""What is above the data: titles, the column names and units."""

import re
from collections import Counter
from itertools import pairwise

import pyarrow.compute as pc

from ..._tables.cells import BLANKS, NO_NUMBER
from ..._tables.column_names import stem_key
from ..._tables.numerals import is_word, looks_numeric
from ..._tables.spelling import category_key
from ..._tables.wording import InputError, listed
from .file_table import FileFormat
from .grid import Grid, Row

HEAD_ROWS = 150  #: the header is looked for in these
_YEAR = re.compile(r"(?:19|20)\d\d")


class _Head:
    """The first rows, and what the later of them show about each column."""

    def __init__(self, grid: Grid, categories: frozenset[str]) -> None:
        self.categories = categories
        self.rows, self.width = grid.rows(slice(HEAD_ROWS)), len(grid.columns)
        sample = self.rows[1:][-30:] or self.rows
        usual_filled = sorted(len(row.filled) for row in sample)[len(sample) // 2]
        self.full_rows = [row for row in self.rows if 2 * len(row.filled) > usual_filled]
        self.numeric: list[int] = []
        self.texts: dict[int, Counter[str]] = {}
        for column in range(self.width):
            cells = [row.cells[column] for row in sample]
            numbers = sum(map(looks_numeric, cells))
            if numbers and (2 * numbers >= len(cells) or numbers >= sum(map(is_word, cells))):
                self.numeric.append(column)
            else:
                self.texts[column] = Counter(row.cells[column] for row in self.rows)

    def categories_in(self, row: Row) -> list[bool]:
        """For each column whose values repeat, whether this row's value does."""
        copies = sum(other.cells == row.cells for other in self.rows)
        return [
            counts[row.cells[column]] > copies
            for column, counts in self.texts.items()
            if row.cells[column].lower() not in NO_NUMBER and len(counts) < len(self.rows)
        ]

    def has_known_category(self, row: Row) -> bool:
        """One of the table that this one goes with."""
        return any(category_key(row.cells[column]) in self.categories for column in self.texts)

    def is_data(self, row: Row) -> bool:
        cells = [row.cells[column] for column in self.numeric]
        words, numbers = sum(map(is_word, cells)), [cell for cell in cells if looks_numeric(cell)]
        known = self.categories_in(row)
        if self.numeric and not words and self.has_known_category(row):
            return True
        if any(known) and 2 * sum(known) >= len(known) and words <= 1:
            return True
        if words:
            return words < len(numbers) and not _ascending(numbers)  # a header may hold years
        return bool(numbers) or (bool(cells) and all(cell.lower() in BLANKS - {""} for cell in cells))

    def is_like_the_rest(self, row: Row) -> bool:
        """Whether the row has a measure, such as `72 kg` or `36:13`, in the manner of those below it."""
        below = [other for other in self.rows if other.line > row.line][:10]
        shapes = enumerate(map(_shape, row.cells))
        return any(shape == _shape(other.cells[c]) for c, shape in shapes if shape for other in below)

    def could_be_names(self, row: Row) -> bool:
        """Whether a row of numbers may well be a header, such as 0, 1, 2 or a run of years or wavelengths."""
        named = [row.cells[column] for column in self.numeric if row.cells[column]]
        below = [[other.cells[c] for c in self.numeric] for other in self.rows if other.line > row.line]
        if not (below and _ascending(named)):
            return False
        if all(map(_YEAR.fullmatch, named)) and not any(all(map(_YEAR.fullmatch, cells)) for cells in below):
            return True
        if len(below) < 8:
            return False
        whole, first = all(map(str.isdecimal, named)), int(float(named[0]))
        counting = named == [str(first + step) for step in range(len(named))]
        fractions_below = not any(all(map(str.isdecimal, cells)) for cells in below)
        rare = (seen[row.cells[c]] == 1 for c, seen in self.texts.items() if 2 * len(seen) < len(below))
        return (
            (whole and any(rare))
            or (counting and (fractions_below or (first == 0 and len(named) > 2)))
            or (len(named) > 5 and not any(map(_ascending, below)))
        )


def _shape(cell: str) -> str:
    """The same for `6.26 W` and `13.4 E`, or for any two dates; empty for what does not start as a number."""
    is_measure = re.match(r"[-+NSEW]? ?\d", cell) and not re.fullmatch(r"[NSEW]\d+", cell)
    return re.sub(r"[-+]?\d+(?:[.,]\d+)?|(?<![A-Za-z])[NSEW]\b", "0", cell) if is_measure else ""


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


def _likeliest_names(head: _Head, above: list[Row]) -> Row | None:
    """Of a title, groups, names and units, the names differ most. A blank line sets the table apart."""
    rows = [row for row in above if any(is_word(row.cells[column]) for column in head.numeric)] or above
    gaps = [later.line for earlier, later in pairwise(rows) if later.line > earlier.line + 1]
    return max(rows, key=lambda row: (len(set(row.filled)), row.line >= max(gaps, default=0)), default=None)


def _find_header(grid: Grid, head: _Head, reading: FileFormat) -> tuple[Row | None, int]:
    """The row of names, if there is one, and the line of the first full row otherwise."""
    full, known = head.full_rows, set(map(stem_key, reading.names or ()))
    for row in full[:10] if known else ():
        # Where names are numbers, data can equal a few of them.
        needed = max(2, len(known) - 2) if head.is_data(row) else len(row.filled) / 2
        if len(known.intersection(map(stem_key, row.filled))) > needed:
            return row, row.line
    if reading.header is False:
        return None, full[0].line
    first = next((row for row in full if head.is_data(row)), None)
    above = [row for row in full if first is None or row.line < first.line]
    if not head.numeric:  # among words, only the first row can be told from the data
        names_known = known.intersection(map(stem_key, full[0].filled))
        familiar = names_known if known else not head.is_like_the_rest(full[0])
        # Where only numbers are wanted, a lone row of words is a header, under whatever names.
        is_lone = len(head.rows) == 1 and not reading.known_keys and not any(map(_shape, full[0].cells))
        above = above[:1] if familiar or is_lone else []
    if names := _likeliest_names(head, above[: None if first else 1]):
        return names, names.line

    start = full[0].line
    if sum(map(bool, before := grid.ragged.get(start - 1, []))) > max(1, head.width // 2):
        if any(map(looks_numeric, before)):
            raise grid.wrong_width(start - 1)
        return Row(start - 1, _ragged_header(grid, start - 1)), start - 1
    decimals = head.width == 2 and all(row.cells[1].isdecimal() for row in full)
    if len(before) == 1 and decimals and grid.separator == ",":  # one column, with decimal commas?
        raise grid.wrong_width(start - 1)
    if not reading.header and head.could_be_names(full[0]):
        raise InputError(
            f"{grid.place(start)}: {listed(full[0].filled, 4)} could be column names or data. "
            "Say which with --header or --no-header."
        )
    return full[0] if reading.header else None, start


def take_header(grid: Grid, reading: FileFormat) -> tuple[list[str] | None, list[str] | None, list[int]]:
    """Removes the rows above the data. Gives the names, the units, and the lines of all but the names."""
    head = _Head(grid, reading.known_keys)
    names, top = _find_header(grid, head, reading)
    if names is None:
        # Sparse rows above the first full one are data too, if they hold a number.
        for row in reversed([row for row in head.rows if row.line < top]):
            if not head.is_data(row):
                break
            top = row.line
        if any(map(looks_numeric, grid.ragged.get(top - 1, [])[:1])) and head.width > 1:
            raise grid.wrong_width(top - 1)
    units = [row for row in head.rows[:-1] if names and row.line == top + 1 and _is_units(head, row)]
    skipped = [line for line in (*grid.ragged, *(row.line for row in head.rows)) if line < top]
    skipped += [row.line for row in units]
    start = top + bool(names) + len(units)
    grid.keep(slice(int(grid.lines.searchsorted(start)), None))
    grid.ragged = {line: cells for line, cells in grid.ragged.items() if line >= start}
    return names.cells if names else None, units[0].cells if units else None, skipped


def _is_units(head: _Head, row: Row) -> bool:
    cells = [row.cells[column] for column in head.numeric]
    texts = [row.cells[column] for column in head.texts]
    words = sum(map(is_word, cells))
    if all(cell.strip("-:") == "" for cell in row.cells):  # no units, or a rule under the names
        return True
    has_category = any(head.categories_in(row)) or head.has_known_category(row)
    if has_category or any(map(looks_numeric, cells)) or head.is_data(row):
        return False
    # One word beside other text is more likely a slip in a row of data, which must be reported.
    return words > 1 or (words == 1 and not any(map(is_word, texts)))
