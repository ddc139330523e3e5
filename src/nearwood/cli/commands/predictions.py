"""A table's rows, with a model's predictions beside them."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._learn.model import Model
from ..._learn.scores import MOST_PROBABILITIES, reading_order
from ..._tables.columns import Columns
from ..._tables.wording import InputError, TooFew
from ..files.arrow_cells import as_text
from ..files.file_table import FileFormat, FileTable
from ..files.given_rows import added_names
from ..files.writing import Batch, Batches, Output, check_paths
from ..models import Source, load, note_surprises, read_table_for
from ..reports.explanations import explanations, label_text, reasons_column
from ..terminal import note, progress

_CHUNK_CELLS = 5_000_000


class Extras(NamedTuple):
    """What to add to the predictions."""

    explain: bool
    novelty: bool
    interval: float | None  #: the coverage
    quantiles: str | None

    @property
    def levels(self) -> dict[str, float]:
        """The level of each added column."""
        half = self.interval and self.interval / 2
        levels = {} if half is None else {"lower": 0.5 - half, "upper": 0.5 + half}
        for word in map(str.strip, self.quantiles.split(",")) if self.quantiles is not None else ():
            if not re.fullmatch(r"0?\.\d*[1-9]\d*", word):
                raise InputError("--quantiles takes shares between 0 and 1, such as 0.1,0.5,0.9.")
            levels[f"quantile_{float(word):g}"] = float(word)
        return levels

    def check(self, classify: bool) -> None:
        if self.levels and classify:
            option = "--quantiles" if self.interval is None else "--interval"
            raise InputError(f"{option} is for numbers. Leave it out: classes get probabilities.")
        if self.interval is not None and not 0 < self.interval < 1:
            raise InputError("--interval is a share between 0 and 1, such as 0.9.")


def _number_columns(model: Model, source: Source, name: str, predicted: np.ndarray) -> dict[str, pa.Array]:
    outputs = predicted.reshape(len(predicted), -1).T
    targets = model.label.outputs or range(1, len(outputs) + 1)
    names = [f"{name}_{target}" for target in targets] if len(outputs) > 1 else [name]
    are_text = source.label_form.notation == "duration" or outputs.dtype.kind != "f"
    cells = ([label_text(source, v) for v in each] if are_text else each.copy() for each in outputs)
    return dict(zip(names, map(pa.array, cells), strict=True))


def _quantile_columns(
    model: Model, source: Source, inputs: Columns, levels: dict[str, float]
) -> dict[str, pa.Array]:
    try:
        found = list(np.moveaxis(model.quantiles(inputs, list(levels.values())), -1, 0)) if levels else []
    except TooFew as error:
        option = "--interval" if "lower" in levels else "--quantiles"
        raise InputError(f"{option} cannot be given: {error}.") from None
    columns = map(partial(_number_columns, model, source), levels, found)
    return {name: values for each in columns for name, values in each.items()}


def predicted_columns(model: Model, source: Source, inputs: Columns, extras: Extras) -> dict[str, pa.Array]:
    asked = {"novelty": pa.array(model.novelty(inputs).round(4))} if extras.novelty else {}
    asked |= {"neighbors": pa.array(explanations(model, source, inputs))} if extras.explain else {}
    if not (classes := source.classes):
        numbers = _number_columns(model, source, "prediction", model.predict(inputs))
        return numbers | _quantile_columns(model, source, inputs, extras.levels) | asked
    shares = model.probabilities(inputs)
    winners, rounded = pa.array(classes).take(shares.argmax(axis=1)), shares.round(6)
    shares = np.where(rounded > 0, rounded, shares)  # what is unlikely must not read as impossible
    shown = reading_order(classes) if len(classes) <= MOST_PROBABILITIES else []
    each = {f"probability_{classes[place]}": pa.array(shares[:, place]) for place in shown}
    return {"prediction": winners, "probability": pa.array(shares.max(axis=1))} | asked | each


class Predictions:
    def __init__(
        self, model: Model, source: Source, table: FileTable, inputs: Columns, extras: Extras
    ) -> None:
        self.model, self.source, self.table, self.extras, self.inputs = model, source, table, extras, inputs
        note_surprises(table.name, model, inputs)
        if len(source.classes) > MOST_PROBABILITIES:
            note(f"With over {MOST_PROBABILITIES} classes, only the winner's probability is given")
        added = predicted_columns(model, source, inputs.take(slice(1)), extras)
        self.reasons = reasons_column(model, source, table, inputs) if extras.explain else {}
        given = table.names[: table.given_width]
        self.names = [*given, *added_names(given, added | self.reasons)]

    def batches(self, given: Batch, bar: bool = True) -> Batches:
        width = len(self.model.predictor.preparation.kinds) + 2 * len(self.source.classes) + len(given)
        if self.extras.explain:  # with ties, every training row may vote
            width += max(len(self.source.lines) // 10, 1000)
        step = 1 + _CHUNK_CELLS // width
        with progress("Predicting", len(self.table), bar) as show:
            for start in range(0, len(self.table), step):
                rows = slice(start, start + step)
                added = predicted_columns(self.model, self.source, self.inputs.take(rows), self.extras)
                added |= {name: texts[rows] for name, texts in self.reasons.items()}
                yield [*(column[rows] for column in given), *added.values()]
                show(rows.stop)

    def write(self, output: Output) -> None:
        output.follow(self.table)
        output.check_fits(len(self.table), len(self.names))
        given = [output.cells_of(self.table, column) for column in range(self.table.given_width)]
        output.write(self.names, self.batches(given, not output.is_terminal))

    def records(self) -> list[dict[str, object]]:
        given = [as_text(self.table.columns[column]) for column in range(self.table.given_width)]
        return [row for batch in self.batches(given) for row in pa.table(batch, self.names).to_pylist()]


def predict_with_saved(
    model_file: Path, file: str, reading: FileFormat, output_file: Path | None, extras: Extras, device: str
) -> None:
    output = Output(output_file)
    check_paths([str(model_file), file], [output.path])
    model, source = load(model_file, device)
    extras.check(bool(source.classes))
    table = read_table_for(model, source, file, reading)
    Predictions(model, source, table, model.read(table), extras).write(output)
