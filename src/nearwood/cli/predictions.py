"""A table's rows, with a model's predictions beside them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._learn.checks import TooFew
from .._learn.columns import Columns as Inputs
from .explanations import explanations, label_text
from .guesses import note_guesses, note_outliers
from .model import MOST_PROBABILITIES, FileModel
from .scores import reading_order
from .tables.given_rows import added_names
from .tables.reading import read_table
from .tables.table import Reading, Table
from .tables.writing import Batches, Columns, Output, check_paths
from .terminal import InputError, announce_compiling, note, progress

_CHUNK_CELLS = 5_000_000


class Extras(NamedTuple):
    """What to add to the predictions."""

    explain: bool
    interval: float | None  #: the coverage

    def check(self, classify: bool) -> None:
        if self.interval is not None and classify:
            raise InputError("--interval is for numbers. Leave it out: classes get probabilities.")
        if self.interval is not None and not 0 < self.interval < 1:
            raise InputError("--interval is a share between 0 and 1, such as 0.9.")


def _gives_each_probability(model: FileModel) -> bool:
    """A model of format version 1 keeps the columns that it always gave."""
    return model.schema.knows_units and len(model.schema.classes) <= MOST_PROBABILITIES


def _number_columns(model: FileModel, name: str, predicted: np.ndarray) -> dict[str, pa.Array]:
    outputs = predicted.reshape(len(predicted), -1).T
    targets = model.model.label.outputs or range(1, len(outputs) + 1)
    as_text = model.schema.label_form.notation == "duration" or outputs.dtype.kind != "f"
    return {
        f"{name}_{target}" if len(outputs) > 1 else name: pa.array(
            [label_text(model, value) for value in values] if as_text else np.ascontiguousarray(values)
        )
        for target, values in zip(targets, outputs, strict=True)
    }


def _interval_columns(model: FileModel, inputs: Inputs, coverage: float | None) -> dict[str, pa.Array]:
    if coverage is None:
        return {}
    try:
        bounds = model.model.intervals(inputs, coverage)
    except TooFew as error:
        raise InputError(f"--interval cannot be given: {error}.") from None
    return _number_columns(model, "lower", bounds[..., 0]) | _number_columns(model, "upper", bounds[..., 1])


def predicted_columns(model: FileModel, inputs: Inputs, extras: Extras) -> dict[str, pa.Array]:
    voters = {"neighbors": pa.array(explanations(model, inputs))} if extras.explain else {}
    if not (classes := model.schema.classes):
        numbers = _number_columns(model, "prediction", model.model.predict(inputs))
        return numbers | _interval_columns(model, inputs, extras.interval) | voters
    shares = model.probabilities(inputs)
    winners, rounded = pa.array(classes).take(shares.argmax(axis=1)), shares.round(6)
    shares = np.where(rounded > 0, rounded, shares)  # what is unlikely must not read as impossible
    shown = reading_order(classes) if _gives_each_probability(model) else []
    each = {f"probability_{classes[place]}": pa.array(shares[:, place]) for place in shown}
    return {"prediction": winners, "probability": pa.array(shares.max(axis=1))} | voters | each


class Predictions:
    def __init__(self, model: FileModel, table: Table, inputs: Inputs, extras: Extras) -> None:
        self.model, self.table, self.extras, self.inputs = model, table, extras, inputs
        note_guesses(table.name, inputs, model.encodings)
        note_outliers(table.name, inputs, model.encodings)
        if len(model.schema.classes) > MOST_PROBABILITIES:
            note(f"With over {MOST_PROBABILITIES} classes, only the winner's probability is given")
        added = predicted_columns(model, inputs.take(slice(1)), extras)
        self.names = [*table.names, *added_names(table.names, added)]

    def batches(self, given: Columns, bar: bool = True) -> Batches:
        width = len(self.model.preparation.kinds) + 2 * len(self.model.schema.classes) + len(given)
        # With ties, every training row may vote.
        step = 1 + _CHUNK_CELLS // (
            width + (max(len(self.model.lines) // 10, 1000) if self.extras.explain else 0)
        )
        with progress("Predicting", len(self.table), bar) as show:
            for start in range(0, len(self.table), step):
                rows = slice(start, start + step)
                added = predicted_columns(self.model, self.inputs.take(rows), self.extras)
                yield [*(column[rows] for column in given), *added.values()]
                show(rows.stop)

    def write(self, output: Output) -> None:
        output.follow(self.table)
        output.check_fits(len(self.table), len(self.names))
        given = [output.cells_of(self.table, column) for column in range(len(self.table.names))]
        output.write(self.names, self.batches(given, not output.is_terminal))

    def records(self) -> list[dict[str, object]]:
        given = [self.table.text(column) for column in range(len(self.table.names))]
        return [row for batch in self.batches(given) for row in pa.table(batch, self.names).to_pylist()]


def predict_with_saved(
    model_file: Path, source: str, reading: Reading, output_file: Path | None, extras: Extras, device: str
) -> None:
    output = Output(output_file)
    check_paths([str(model_file), source], [output.path])
    announce_compiling()
    model = FileModel.load(model_file, device)
    extras.check(bool(model.schema.classes))
    table = read_table(source, model.reading_alike(reading))
    Predictions(model, table, model.schema.inputs_of(table), extras).write(output)
