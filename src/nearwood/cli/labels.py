"""The column to predict."""

from typing import NamedTuple

import numpy as np

from .._learn.targets import Label, typed_classes
from .._tables.columns import Form
from .._tables.forms import notation_of, read_column, read_like
from .._tables.spelling import Spelling, categories_of, category_key, spelling_of
from .._tables.wording import InputError, counted, listed, quoted
from .files.file_table import FileTable
from .terminal import note

MAX_CLASSES = 10_000


class Labels(NamedTuple):
    rows: np.ndarray  #: those that have a label
    y: np.ndarray  #: for every row, a number or an index into `classes`. Rows without a label repeat one.
    classes: dict[str, str]  #: the usual spelling of each, by key; empty for a numeric label
    form: Form

    @property
    def label(self) -> Label:
        return Label(typed_classes(list(self.classes.values())) if self.classes else None)

    @property
    def weights(self) -> np.ndarray | None:
        """0 for a row without a label."""
        return None if len(self.rows) == len(self.y) else 1.0 * np.bincount(self.rows, minlength=len(self.y))


def _classes(table: FileTable, column: int, form: Form, known: dict[str, str]) -> Labels:
    codes, keys, spellings, _ = categories_of(table.cells[column], form.spelling)
    appearance = np.unique(codes, return_index=True)[1].argsort()
    spelt = {keys[code]: spellings[code] for code in appearance if keys[code]}
    new = [key for key in spelt if key not in known]
    ascending = typed_classes([spelt[key][0] for key in new]).argsort().tolist()
    classes = known | {new[at]: spelt[new[at]][0] for at in ascending}
    place = {key: at for at, key in enumerate(classes)}
    targets = np.array([place.get(key, -1) for key in keys])[codes]
    rows, name = np.flatnonzero(targets >= 0), quoted(table.names[column])
    has_marks = any("." in key or "," in key for key in spelt)
    fractions = len(spelt) > 20 and has_marks and table.is_numeric(column)
    scattered = len(spelt) > max(20, len(rows) // 2) and not known
    if fractions or scattered or len(classes) > MAX_CLASSES:
        cure = "nearwood regress, or another --label" if table.is_numeric(column) else "another --label"
        variety = f"{len(spelt):,} values in {len(rows):,} rows"
        raise InputError(f"{name} has {variety}, too many to be classes. Use {cure}.")
    if merged := [" = ".join(map(quoted, cells)) for cells in spelt.values() if len(cells) > 1]:
        note(f"{table.name}: taken as one class: {listed(merged, 3)}")
    if known and len(classes) > len(known):
        names = listed((quoted(spelt[key][0]) for key in new), 3)
        note(f"{table.name}: not in the training rows, so never predicted: {names}")
    if len(classes) == 1:
        blanks = set(spellings[0] if not keys[0] else ())
        cure = f" If {quoted(max(blanks))} is a class, add --keep {name}." if any(blanks) else ""
        raise InputError(f"{name} has only one class. Choose another --label.{cure}")
    return Labels(rows, targets.clip(0), classes, form)


def _numbers(values: np.ndarray, form: Form) -> Labels:
    rows = np.flatnonzero(~np.isnan(values))
    return Labels(rows, np.where(np.isnan(values), np.fmin.reduce(values), values), {}, form)


def _noting_skipped(table: FileTable, column: int, labels: Labels) -> Labels:
    name = quoted(table.names[column])
    if not len(labels.rows):
        raise InputError(f"{table.name} has nothing in {name}. Fill it in, or choose another --label.")
    if skipped := len(table) - len(labels.rows):
        blanks = dict.fromkeys(table.cells[column].at(np.delete(np.arange(len(table)), labels.rows)))
        spelt = listed((quoted(cell) if cell else "empty" for cell in blanks), 4)
        cure = f". If that is a class, add --keep {name}" if labels.classes and any(blanks) else ""
        note(f"{table.name}: skipped {counted(skipped, 'row')} with no {name} ({spelt}){cure}")
    return labels


def read_labels(table: FileTable, column: int, classify: bool, as_written: bool = False) -> Labels:
    """With `as_written`, only an empty cell is no class, and case counts in short codes."""
    if classify:
        spelling = spelling_of(table.cells[column])
        if as_written:
            cells = table.cells[column].texts
            spelling = Spelling(codes=tuple(cell for cell in cells if cell and not category_key(cell)))
        elif spelling.codes:
            code = quoted(spelling.codes[0])
            note(f"{table.name}: {code} is taken as a class. If it means no value, empty those cells.")
        return _noting_skipped(table, column, _classes(table, column, Form("text", spelling=spelling), {}))
    notation = "number" if column in table.declared.texts and table.is_numeric(column) else None
    if (notation := notation or notation_of(table, column)) in ("text", "boolean", "date"):
        name, what = quoted(table.names[column]), "dates" if notation == "date" else "text"
        raise InputError(f"{name} holds {what}. Use nearwood classify, or another --label.")
    _, form, values = read_column(table, column, notation)
    return _noting_skipped(table, column, _numbers(np.asarray(values), form))


def labels_like(table: FileTable, column: int, training: Labels) -> Labels:
    """The labels of test rows. The classes of the training rows keep their places."""
    if training.classes:
        return _noting_skipped(table, column, _classes(table, column, training.form, training.classes))
    values = np.asarray(read_like(table, column, training.form, "training"))
    return _noting_skipped(table, column, _numbers(values, training.form))
