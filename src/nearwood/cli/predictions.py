"""A table's rows, with a model's predictions beside them."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from .._learn.columns import Columns as Inputs
from .guesses import note_guesses, note_outliers
from .model import MOST_PROBABILITIES, Model
from .scores import reading_order
from .tables.notations import duration_text
from .tables.reading import read_table
from .tables.table import Reading, Table
from .tables.writing import Batches, Columns, Output, check_paths
from .terminal import announce_compiling, note, progress

_CHUNK_CELLS = 5_000_000
_MOST_VOTERS_SHOWN = 50


def _label_text(model: Model, target: np.ndarray) -> str:
    """A model from Python may have several outputs, and may predict dates and durations."""
    classes, form = model.schema.classes, model.schema.label_form
    if target.ndim:
        return ", ".join(_label_text(model, output) for output in target)
    if target.dtype.kind == "M":
        return str(target)
    if target.dtype.kind == "m":
        return duration_text(float(target / np.timedelta64(1, "s")))
    if form.notation == "duration":
        return duration_text(float(target), str(form.unit), digits=2)
    return classes[int(target)] if classes else f"{target:.10g}"


def _explanations(model: Model, inputs: Inputs) -> list[str]:
    def voter(distance: float, line: int, target: np.ndarray) -> str:
        return f"{model.schema.row_word} {line}: {_label_text(model, target)} at {distance:.3g}"

    explanations = []
    for distances, rows, _ in model.estimator.voters(inputs):
        first = rows[:_MOST_VOTERS_SHOWN]
        shown = " | ".join(map(voter, distances, model.lines[first], model.answers(first)))
        hidden = len(rows) - _MOST_VOTERS_SHOWN
        explanations.append(f"{shown} | {hidden:,} more" if hidden > 0 else shown)
    return explanations


def _gives_each_probability(model: Model) -> bool:
    """A model of format version 1 keeps the columns that it always gave."""
    return model.schema.knows_units and len(model.schema.classes) <= MOST_PROBABILITIES


def _predicted_numbers(model: Model, inputs: Inputs) -> dict[str, pa.Array]:
    outputs = model.estimator.predict(inputs).reshape(len(inputs), -1).T
    names = model.estimator._target_columns or range(1, len(outputs) + 1)
    as_text = model.schema.label_form.notation == "duration" or outputs.dtype.kind != "f"
    return {
        f"prediction_{name}" if len(outputs) > 1 else "prediction": pa.array(
            [_label_text(model, value) for value in values] if as_text else values
        )
        for name, values in zip(names, outputs, strict=True)
    }


def predicted_columns(model: Model, inputs: Inputs, explain: bool) -> dict[str, pa.Array]:
    voters = {"neighbors": pa.array(_explanations(model, inputs))} if explain else {}
    if not (classes := model.schema.classes):
        return _predicted_numbers(model, inputs) | voters
    shares = model.probabilities(inputs)
    winners, shares = pa.array(classes).take(shares.argmax(axis=1)), shares.round(6)
    shown = reading_order(classes) if _gives_each_probability(model) else []
    each = {f"probability_{classes[place]}": pa.array(shares[:, place]) for place in shown}
    return {"prediction": winners, "probability": pa.array(shares.max(axis=1))} | voters | each


class Predictions:
    def __init__(self, model: Model, table: Table, inputs: Inputs, explain: bool) -> None:
        self.model, self.table, self.explain, self.inputs = model, table, explain, inputs
        note_guesses(table.name, inputs, model.encodings)
        note_outliers(table.name, inputs, model.encodings)
        if len(model.schema.classes) > MOST_PROBABILITIES:
            note(f"With over {MOST_PROBABILITIES} classes, only the winner's probability is given")
        self.names = list(table.names)
        for name in predicted_columns(model, inputs.take(slice(1)), explain):
            while name in self.names:
                name = f"new {name}"
            self.names.append(name)

    def batches(self, given: Columns, bar: bool = True) -> Batches:
        width = len(self.model.preparation.kinds) + 2 * len(self.model.schema.classes) + len(given)
        # With ties, every training row may vote.
        step = 1 + _CHUNK_CELLS // (width + (len(self.model.lines) // 10 if self.explain else 0))
        with progress("Predicting", len(self.table), bar) as show:
            for start in range(0, len(self.table), step):
                rows = slice(start, start + step)
                added = predicted_columns(self.model, self.inputs.take(rows), self.explain)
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
    model_file: Path, source: str, reading: Reading, output_file: Path | None, explain: bool, device: str
) -> None:
    output = Output(output_file)
    check_paths([str(model_file), source], [output.path])
    announce_compiling()
    model = Model.load(model_file, device)
    table = read_table(source, model.reading_alike(reading))
    Predictions(model, table, model.schema.inputs_of(table), explain).write(output)
