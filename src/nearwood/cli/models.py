"""Fits, saves and loads the model for a command, with what the command knows of the training file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._core.archive import check_parts
from .._devices import hardware_for
from .._learn.checks import record_from
from .._learn.examples import Examples
from .._learn.fit import fit
from .._learn.model import Model
from .._learn.model_file import DAMAGE, load_model
from .._learn.options import Options
from .._learn.study import Findings
from .._tables.columns import Columns, Form
from .._tables.wording import InputError
from .files.file_table import FileFormat, FileTable
from .files.reading import read_table
from .terminal import note, progress


class Source(NamedTuple):
    lines: np.ndarray  #: of the training rows
    row_word: str
    classes: list[str]  #: as the file spelt them, in the model's order; empty for a numeric label
    label_form: Form


def source_of(model: Model) -> Source:
    """The rows of a model from Python are numbered from 1."""
    classes = [] if model.label.classes is None else list(map(str, model.label.classes))
    if model.source is None:
        form = Form("text" if classes else "number")
        return Source(np.arange(1, model.row_count + 1), "row", classes, form)
    source = record_from(Source, model.source)
    check_parts(source.lines.shape == (model.row_count,) and len(source.classes) == len(classes))
    "".join([source.row_word, *source.classes]).encode()  # all must be text that can be written
    return source._replace(label_form=Form.from_saved(source.label_form))


def fit_shown(findings: Findings, options: Options, device: str, examples: Examples, caption: str) -> Model:
    with progress(caption, total=1) as show:
        return fit(examples, findings, options, hardware_for(device), show)


def load(path: Path, device: str) -> tuple[Model, Source]:
    hardware = hardware_for(device)
    try:
        model = load_model(path, hardware)
    except ValueError as error:
        raise InputError(f"{error}. Name first a model that classify or regress wrote with --save.") from None
    try:
        return model, source_of(model)
    except DAMAGE as error:
        raise InputError(f"{path} is damaged ({error!r:.100}). Save the model again.") from None


def note_surprises(table_name: str, model: Model, inputs: Columns) -> None:
    if message := model.surprises.message(inputs):
        note(f"{table_name}: {message}")


def read_table_for(model: Model, source: Source, file: str, reading: FileFormat) -> FileTable:
    keys = (key for each in model.predictor.preparation.encodings for key in getattr(each, "keys", ()))
    return read_table(file, reading.beside(model.schema.layout, [*source.classes, *keys]))
