"""The column to predict."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from .tables.table import Table
from .terminal import InputError, counted, listed, note, quoted

MAX_CLASSES = 10_000


class Labels(NamedTuple):
    rows: np.ndarray  #: those that have a label
    targets: np.ndarray  #: for each of them, a number or an index into `classes`
    classes: dict[str, str]  #: the usual spelling of each, by key; empty for a numeric label


def _in_order(keys: list[str]) -> list[str]:
    whole = all(key.removeprefix("-").isdecimal() and len(key) < 20 for key in keys)
    return sorted(keys, key=int) if whole else keys


def _classes(table: Table, column: int, known: dict[str, str]) -> Labels:
    codes, keys, spellings = table.categories(column)
    spelt = {key: cells for key, cells in zip(keys, spellings, strict=True) if key}
    classes = known | {key: spelt[key][0] for key in _in_order(list(spelt)) if key not in known}
    place = {key: at for at, key in enumerate(classes)}
    targets = np.array([place.get(key, -1) for key in keys])[codes]
    rows, name = np.flatnonzero(targets >= 0), quoted(table.names[column])
    fractions = (
        len(spelt) > 20 and table.is_numeric(column) and any("." in key or "," in key for key in spelt)
    )
    scattered = len(spelt) > max(20, len(rows) // 2) and not known
    if fractions or scattered or len(classes) > MAX_CLASSES:
        cure = "nearwood regress, or another --label" if table.is_numeric(column) else "another --label"
        raise InputError(
            f"{name} has {len(spelt):,} values in {len(rows):,} rows, too many to be classes. Use {cure}."
        )
    if merged := [" = ".join(map(quoted, cells)) for cells in spelt.values() if len(cells) > 1]:
        note(f"{table.name}: taken as one class: {listed(merged, 3)}")
    if known and len(classes) > len(known):
        new = list(classes.values())[len(known) :]
        note(f"{table.name}: not in the training rows, so never predicted: {listed(map(quoted, new), 3)}")
    if len(classes) == 1:
        raise InputError(f"{name} has only one class. Choose another --label.")
    return Labels(rows, targets[rows], classes)


def read_labels(table: Table, column: int, classify: bool, known: dict[str, str] | None = None) -> Labels:
    """For test rows, `known` gives the classes of the training rows, which keep their places."""
    name = quoted(table.names[column])
    if classify:
        labels = _classes(table, column, known or {})
    elif table.is_numeric(column):
        values = table.numbers(column)
        rows = np.flatnonzero(~np.isnan(values))
        labels = Labels(rows, values[rows], {})
    else:
        raise InputError(f"{name} holds text. Use nearwood classify, or another --label.")
    if not len(labels.rows):
        raise InputError(f"{table.name} has nothing in {name}. Fill it in, or choose another --label.")
    if skipped := len(table) - len(labels.rows):
        blanks = pc.unique(table.text(column).take(np.delete(np.arange(len(table)), labels.rows))).to_pylist()
        spelt = listed((quoted(cell) if cell else "empty" for cell in blanks), 4)
        note(f"{table.name}: skipped {counted(skipped, 'row')} with no {name} ({spelt})")
    return labels
