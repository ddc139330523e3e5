"""The `explain` command: why a saved model predicts what it does for some rows of a table."""

import re
from pathlib import Path

import numpy as np

from ..._tables.wording import InputError, printable
from ..files.file_table import FileFormat
from ..files.writing import check_paths
from ..models import load, note_surprises, read_table_for
from ..reports.charts import draw_explanation
from ..reports.explanations import explained_rows
from ..reports.pictures import check_can_draw


def _places(wanted: str, count: int) -> list[int]:
    places: list[int] = []
    for part in wanted.split(","):
        found = re.fullmatch(r" *(\d{1,12})(?:-(\d{1,12}))? *", part)
        if not found or not 1 <= (first := int(found[1])) <= (last := int(found[2] or first)) <= count:
            raise InputError(f"--rows takes rows from 1 to {count:,}, not counting a header, as in 1,4-6.")
        places += range(first - 1, last)
    return places


def explain(
    model_file: Path, file: str, rows: str, plot: Path | None, reading: FileFormat, device: str
) -> None:
    check_paths([str(model_file), file], [plot])
    model, source = load(model_file, device)
    table = read_table_for(model, source, file, reading)
    inputs, places = model.read(table), _places(rows, len(table))
    if plot:
        check_can_draw(plot)
        if places[1:] or model.label.origin is not None or model.predict(inputs.take(slice(1))).size > 1:
            raise InputError("--plot draws one class or number for one row. Name one row, or leave it out.")
    note_surprises(table.name, model, inputs.take(np.array(places)))
    for place, explanation in zip(places, explained_rows(model, source, table, inputs, places), strict=True):
        if plot:  # first, so that a closed pipe cannot cost it
            draw_explanation(explanation, plot)
        print(f"Row {place + 1} of {printable(table.name)}", explanation, sep="\n", end="\n\n")
