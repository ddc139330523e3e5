"""A table's rows, with a model's predictions beside them."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from .features import Inputs, encode, note_guesses, spans
from .model import Model
from .tables.notations import duration_text
from .tables.reading import read_table
from .tables.table import Reading, Table
from .tables.writing import Batches, Columns, Output, check_paths
from .terminal import announce_compiling, listed, note, progress

_CHUNK_CELLS = 5_000_000
_MOST_VOTERS_SHOWN = 50


def _label_text(model: Model, target: float) -> str:
    classes, form = model.schema.classes, model.schema.label_form
    if form.notation == "duration":
        return duration_text(target, str(form.unit), digits=2)
    return classes[int(target)] if classes else f"{target:.10g}"


def _explanations(model: Model, points: np.ndarray) -> list[str]:
    def voter(distance: float, row: int) -> str:
        label = _label_text(model, model.targets[row])
        return f"{model.schema.row_word} {model.lines[row]}: {label} at {distance:.3g}"

    explanations = []
    for distances, rows, _ in model.estimator.voters(points):
        shown = " | ".join(map(voter, distances[:_MOST_VOTERS_SHOWN], rows[:_MOST_VOTERS_SHOWN]))
        hidden = len(rows) - _MOST_VOTERS_SHOWN
        explanations.append(f"{shown} | {hidden:,} more" if hidden > 0 else shown)
    return explanations


def predicted_columns(model: Model, inputs: Inputs, explain: bool) -> dict[str, pa.Array]:
    points, estimator = encode(model.features, inputs), model.estimator
    if model.schema.classes:
        shares = estimator.predict_proba(points)
        winners = pa.array(model.schema.classes).take(estimator.classes_[shares.argmax(axis=1)])
        added = {"prediction": winners, "probability": pa.array(shares.max(axis=1).round(6))}
    elif model.schema.label_form.notation == "duration":
        added = {"prediction": pa.array([_label_text(model, value) for value in estimator.predict(points)])}
    else:
        added = {"prediction": pa.array(estimator.predict(points))}
    return added | ({"neighbors": pa.array(_explanations(model, points))} if explain else {})


def _note_outliers(table_name: str, model: Model, inputs: Inputs) -> None:
    """Grams for kilograms, or 45 for 45%, would otherwise give confident nonsense."""
    far = []
    parts = model.features, model.schema.forms, spans(model.features), inputs.columns
    for feature, form, span, values in zip(*parts, strict=True):
        if isinstance(values, np.ndarray) and form.notation != "date":
            low, high = model.points[:, span.start].min().item(), model.points[:, span.start].max().item()
            if ((values < low - 3 * (high - low)) | (values > high + 3 * (high - low))).any():
                far.append(f"{feature.name} (trained on {low:g} to {high:g})")
    if far:
        note(f"{table_name}: far outside the training values, so check the units: {listed(far, 3)}")


class Predictions:
    def __init__(self, model: Model, table: Table, inputs: Inputs, explain: bool) -> None:
        self.model, self.table, self.explain, self.inputs = model, table, explain, inputs
        note_guesses(table.name, self.inputs, model.features)
        _note_outliers(table.name, model, self.inputs)
        self.names = list(table.names)
        for name in ["prediction"] + ["probability"] * bool(model.schema.classes) + ["neighbors"] * explain:
            while name in self.names:
                name = f"new {name}"
            self.names.append(name)

    def batches(self, given: Columns, bar: bool = True) -> Batches:
        width = self.model.points.shape[1] + len(self.model.schema.classes) + len(given)
        # With ties, every training row may vote.
        step = 1 + _CHUNK_CELLS // (width + (len(self.model.points) // 10 if self.explain else 0))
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
