"""Notes on what a model has to assume about a table's cells."""

import numpy as np

from ..._tables.columns import Columns
from ..._tables.spelling import Categories
from ..._tables.wording import listed, quoted
from ..terminal import note


def note_guesses(table_name: str, inputs: Columns, filling: str = "are learnt as gaps") -> None:
    """Say which short codes are merged and what becomes of missing numbers."""
    blanks, merged = [], []
    for name, _, values in inputs:
        if not isinstance(values, Categories):
            blanks += [f"{name} ({count:,})"] if (count := int(np.isnan(values).sum())) else []
        elif not values.spelling.by_stem:
            spelt = (cells for key, cells in zip(values.keys, values.spellings, strict=True) if key)
            codes = (cells for cells in spelt if len(cells) > 1 and min(map(len, cells)) <= 2)
            merged += [f"{' = '.join(map(quoted, cells))} in {name}" for cells in codes]
    if blanks:
        note(f"{table_name}: missing numbers {filling}: {listed(blanks, 5)}")
    if merged:
        note(f"{table_name}: taken as one category: {listed(merged, 3)}")


def note_dropped(reasons: dict[str, str]) -> None:
    if reasons:
        note(f"Not used: {listed(f'{name} ({reason})' for name, reason in reasons.items())}")
