"""The column to predict."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from .._learn.spelling import Spelling, category_key
from .tables.forms import Form, notation_of, read_column, read_like
from .tables.table import Table
from .terminal import InputError, counted, listed, note, quoted

MAX_CLASSES = 10_000


class Labels(NamedTuple):
    rows: np.ndarray  #: those that have a label
    targets: np.ndarray  #: for each of them, a number or an index into `classes`
    #: The usual spelling of each, by key; empty for a numeric label. They are in order of appearance, so that
    #: their names play no part in any split or tie.
    classes: dict[str, str]
    form: Form


def _classes(table: Table, column: int, form: Form, known: dict[str, str]) -> Labels:
    codes, keys, spellings, _ = table.categories(column, form.spelling)
    appearance = np.unique(codes, return_index=True)[1].argsort()
    spelt = {keys[code]: spellings[code] for code in appearance if keys[code]}
    classes = known | {key: cells[0] for key, cells in spelt.items() if key not in known}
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
        blanks = set(spellings[0] if not keys[0] else ())
        cure = f" If {quoted(max(blanks))} is a class, add --keep {name}." if any(blanks) else ""
        raise InputError(f"{name} has only one class. Choose another --label.{cure}")
    return Labels(rows, targets[rows], classes, form)


def _numbers(values: np.ndarray, form: Form) -> Labels:
    rows = np.flatnonzero(~np.isnan(values))
    return Labels(rows, values[rows], {}, form)


def _noting_skipped(table: Table, column: int, labels: Labels) -> Labels:
    name = quoted(table.names[column])
    if not len(labels.rows):
        raise InputError(f"{table.name} has nothing in {name}. Fill it in, or choose another --label.")
    if skipped := len(table) - len(labels.rows):
        blanks = pc.unique(table.text(column).take(np.delete(np.arange(len(table)), labels.rows))).to_pylist()
        spelt = listed((quoted(cell) if cell else "empty" for cell in blanks), 4)
        cure = f". If that is a class, add --keep {name}" if labels.classes and any(blanks) else ""
        note(f"{table.name}: skipped {counted(skipped, 'row')} with no {name} ({spelt}){cure}")
    return labels


def read_labels(table: Table, column: int, classify: bool, as_written: bool = False) -> Labels:
    """With `as_written`, only an empty cell is no class, and case counts in short codes."""
    if classify:
        spelling = table.spelling(column)
        if as_written:
            cells = pc.unique(table.text(column)).to_pylist()
            spelling = Spelling(codes=tuple(cell for cell in cells if cell and not category_key(cell)))
        elif spelling.codes:
            code = quoted(spelling.codes[0])
            note(f"{table.name}: {code} is taken as a class. If it means no value, empty those cells.")
        return _noting_skipped(table, column, _classes(table, column, Form("text", spelling=spelling), {}))
    notation = "number" if column in table.declared.texts and table.is_numeric(column) else None
    if (notation := notation or notation_of(table, column)) in ("text", "date"):
        what = "text" if notation == "text" else "dates"
        raise InputError(
            f"{quoted(table.names[column])} holds {what}. Use nearwood classify, or another --label."
        )
    _, form, values = read_column(table, column, notation)
    return _noting_skipped(table, column, _numbers(np.asarray(values), form))


def labels_like(table: Table, column: int, training: Labels) -> Labels:
    """The labels of test rows. The classes of the training rows keep their places."""
    if training.classes:
        return _noting_skipped(table, column, _classes(table, column, training.form, training.classes))
    values = np.asarray(read_like(table, column, training.form, "training"))
    return _noting_skipped(table, column, _numbers(values, training.form))
