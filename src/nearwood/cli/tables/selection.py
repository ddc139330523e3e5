"""Which columns to use, and why the others are left out."""

import re
from typing import NamedTuple

import numpy as np

from ..terminal import InputError, quoted
from .cells import DATE
from .table import Table

_ID_NAME = re.compile(r"(?i:(?:.*[\s_.-])?(?:id|index|idx|no\.?|#)|unnamed: 0|编号|序号)|.*[a-z](?:Id|ID)")
_DATE_NAME = re.compile(r"(?i:(?:.*[\s_.-])?date(?:[\s_.-].*)?)|.*[a-z]Date|.*日期")


class Selection(NamedTuple):
    """The user's words for columns. `special` is the label or the id."""

    special: str | None
    columns: list[str]
    ignore: list[str]
    categories: list[str]

    def candidates(self, table: Table, special: int | None) -> list[int]:
        """The columns named by --columns, or else all but the special one; less those of --ignore."""
        others = [column for column in range(len(table.names)) if column != special]
        ignored = set(table.find_all(self.ignore))
        return [column for column in table.find_all(self.columns) or others if column not in ignored]


def counts_rows(values: np.ndarray) -> bool:
    """Counters may skip or start again. Being distinct integers is not enough: so are many measurements."""
    return len(values) > 2 and np.mean(np.diff(values) == 1) > 0.9


def names_rows(name: str, values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return (
        bool(_ID_NAME.fullmatch(name)) and not (known % 1).any() and len(np.unique(known)) > 0.9 * len(known)
    )


def _reason_for_numbers(name: str, values: np.ndarray) -> str | None:
    known = values[~np.isnan(values)]
    if 2 * len(known) < len(values):
        return f"mostly empty ({len(known):,} of {len(values):,} rows have a value)"
    if known.min() == known.max():
        return "the same in every row"
    if counts_rows(known):
        return "counts the rows"
    if names_rows(name, known):
        return "identifies the rows"
    # A spreadsheet's day numbers, or 20240131.
    days = ((known > 10_000) & (known < 80_000)) | ((known > 19e6) & (known < 21e6))
    return "dates" if _DATE_NAME.fullmatch(name) and days.all() else None


def _reason_for_text(table: Table, column: int) -> str | None:
    codes, keys, _ = table.categories(column)
    filled = len(codes) - (int((codes == 0).sum()) if keys[0] == "" else 0)
    values = [key for key in keys if key]
    if 2 * filled < len(codes):
        return f"mostly empty ({filled:,} of {len(codes):,} rows have a value)"
    sample = values[:: 1 + len(values) // 1000]
    if sum(len(value) < 50 and bool(DATE.fullmatch(value)) for value in sample) >= 0.8 * len(sample):
        return "dates"
    if len(keys) == 1:
        return "the same in every row"
    if (2 * len(values) > filled and len(values) > 10) or len(values) == filled > 3:
        return f"identifies the rows ({len(values):,} values in {filled:,} rows)"
    return None


def learning_columns(
    table: Table, selection: Selection, label: int
) -> tuple[dict[int, bool], dict[str, str]]:
    """Whether each column to use is numeric, and by name why each of the others is dropped."""
    used, dropped, as_text = {}, {}, set(table.find_all(selection.categories))
    for column in selection.candidates(table, label):
        name = table.names[column]
        if column == label:
            raise InputError(f"{quoted(name)} is the label, so it cannot also be in --columns.")
        numeric = column not in as_text and table.is_numeric(column)
        if numeric:
            values = table.numbers(column, "Correct it, or name the column in --ignore or --categories.")
        if selection.columns:
            reason = None
        else:
            reason = _reason_for_numbers(name, values) if numeric else _reason_for_text(table, column)
        if reason:
            dropped[name] = reason
        else:
            used[column] = numeric
    if not used:
        why = "".join(f" {quoted(name)}: {reason}." for name, reason in list(dropped.items())[:3])
        raise InputError(f"{table.name} has no column to learn from.{why} Add some, or use --columns.")
    return used, dropped
