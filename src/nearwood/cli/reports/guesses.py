"""Notes on what a model has to assume about a table's cells."""

import numpy as np

from ..._learn.features import Encoding, NumberEncoding, TextEncoding
from ..._tables.columns import Columns
from ..._tables.spelling import Categories
from ..._tables.wording import counted, listed, quoted
from ..terminal import note


def note_guesses(
    table_name: str,
    inputs: Columns,
    encodings: list[Encoding] | None = None,
    filling: str = "take the training median",
) -> None:
    """Say which cells are filled in, which short codes are merged, and which texts are new."""
    blanks, unknown, merged = [], [], []
    for at, (name, values) in enumerate(zip(inputs.names, inputs.values, strict=True)):
        encoding = encodings[at] if encodings else None
        if not isinstance(values, Categories):
            blanks += [f"{name} ({count:,})"] if (count := int(np.isnan(values).sum())) else []
        elif encoding is None:
            spelt = (cells for key, cells in zip(values.keys, values.spellings, strict=True) if key)
            codes = (cells for cells in spelt if len(cells) > 1 and min(map(len, cells)) <= 2)
            merged += [f"{' = '.join(map(quoted, cells))} in {name}" for cells in codes]
        elif isinstance(encoding, TextEncoding):
            present = np.unique(values.codes)
            new = present[encoding.rows_for(values, present) < 0]
            unknown += [f"{quoted(values.spellings[code][0])} in {name}" for code in new]
    if blanks:
        note(f"{table_name}: missing numbers {filling}: {listed(blanks, 5)}")
    if merged:
        note(f"{table_name}: taken as one category: {listed(merged, 3)}")
    if unknown:
        note(f"{table_name}: {counted(len(unknown), 'value')} not seen in training: {listed(unknown, 3)}")


def note_dropped(reasons: dict[str, str]) -> None:
    if reasons:
        note(f"Not used: {listed(f'{name} ({reason})' for name, reason in reasons.items())}")


def note_outliers(table_name: str, inputs: Columns, encodings: list[Encoding]) -> None:
    """Grams for kilograms, or 45 for 45%, would otherwise give confident nonsense."""
    far = []
    for encoding, values in zip(encodings, inputs.values, strict=True):
        if (
            isinstance(encoding, NumberEncoding)
            and isinstance(values, np.ndarray)
            and encoding.type != "date"
        ):
            low, high = encoding.low, encoding.high
            if ((values < low - 3 * (high - low)) | (values > high + 3 * (high - low))).any():
                far.append(f"{encoding.name} (trained on {low:g} to {high:g})")
    if far:
        note(f"{table_name}: far outside the training values, so check the units: {listed(far, 3)}")
