"""Finds the table among a file's rows: below any title, header and units, and above any totals and notes."""

import pyarrow.compute as pc

from ..._tables.column_names import default_names, unique_names
from ..._tables.wording import InputError, listed
from ..terminal import note
from .file_table import FileFormat, FileTable
from .footer import refuse_subtotals, take_footer
from .grid import Grid
from .header import take_header


def find_table(grid: Grid, reading: FileFormat) -> tuple[FileTable, list[int]]:
    """The table, and the grid's position of each of its columns."""
    grid.trim()
    if not len(grid.lines):
        raise InputError(f"{grid.name} is empty.")
    names, units, skipped = take_header(grid, reading)
    if names and (repeats := grid.equal_to(names)).any():  # as when files are joined end to end
        skipped += grid.lines[repeats].tolist()
        grid.drop(repeats)
    skipped += take_footer(grid, reading)
    if grid.ragged:
        raise grid.wrong_width(min(grid.ragged))
    if not len(grid.lines):
        raise InputError(f"{grid.name} has a header but no rows. If that row is data, add --no-header.")
    refuse_subtotals(grid, reading)
    if skipped:
        which = f"{grid.row_word}{'s' * (len(skipped) > 1)} {listed(sorted(skipped))}"
        note(f"{grid.name}: skipped {which}, taken for titles, units, totals or notes")

    headings, cells = names or [""] * len(grid.columns), grid.columns
    used = [at for at, name in enumerate(headings) if name or pc.any(pc.not_equal(cells[at], "")).as_py()]
    kept = used if names else list(range(used[-1] + 1))  # without names, positions must not shift
    titles = default_names(len(kept))
    if names:
        given = (" ".join(names[at].split()) for at in kept)
        titles = unique_names([name or title for name, title in zip(given, titles, strict=True)])
    columns = [grid.columns[at] for at in kept]
    table = FileTable(grid.name, titles, columns, grid.lines, bool(names), grid.separator)
    table.units_row = units and [units[at] for at in kept]
    return table, kept
