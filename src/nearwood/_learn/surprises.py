"""What new rows hold that the training rows did not. A model can only guess there, so the user is told."""

from collections.abc import Sequence

import numpy as np

from .._tables.columns import Columns
from .._tables.spelling import Categories
from .._tables.wording import counted, listed, quoted
from .features import Encoding, NumberEncoding, TextEncoding

_FAR = 3  # ranges of the training values
#: Shares of the rows, beyond twice what training leads one to expect. Long lists are seldom complete.
_USUALLY_NEW, _USUALLY_BLANK = {"one-hot": 0.06, "target": 0.15}, 0.1


class Surprises:
    def __init__(self, encodings: Sequence[Encoding]) -> None:
        self._encodings = encodings
        self._lows, self._highs = np.array(list(map(_usual_range, encodings))).T

    def _are_far(self, columns: Columns) -> np.ndarray:
        """For each (row, column)."""
        if (matrix := columns.matrix) is None:
            used = columns.values[: len(self._lows)]
            matrix = np.column_stack([each.codes if isinstance(each, Categories) else each for each in used])
        return (matrix < self._lows) | (matrix > self._highs)

    def far_rows(self, columns: Columns) -> np.ndarray:
        return np.asarray(self._are_far(columns).any(axis=1))

    def least_novelty(self, columns: Columns) -> np.ndarray:
        """A far value is the strangest, and a new category is stranger than all the rows without one."""
        has_new, usually_known = np.zeros(len(columns), np.bool_), 1.0
        for encoding, values in zip(self._encodings, columns.values, strict=False):
            if isinstance(encoding, TextEncoding) and isinstance(values, Categories):
                has_new |= encoding.rows_for(values) < 0
                usually_known *= 1 - encoding.new_share
        return np.maximum(self.far_rows(columns), usually_known * has_new)

    def message(self, columns: Columns) -> str | None:
        """Grams for kilograms, or another spelling of every town, would otherwise give confident nonsense."""
        unseen, far, blank, are_far = [], [], [], np.asarray(self._are_far(columns).any(axis=0))
        has_gaps = columns.matrix is None or np.isnan(columns.matrix).any()
        for at in range(len(are_far)) if has_gaps else np.flatnonzero(are_far).tolist():
            encoding, name, values = self._encodings[at], columns.names[at], columns.values[at]
            if isinstance(encoding, TextEncoding):
                assert isinstance(values, Categories)
                is_new = encoding.rows_for(values) < 0
                if _is_unusual(is_new, encoding.new_share, _USUALLY_NEW[encoding.method]):
                    cells = (quoted(values.spellings[code][0]) for code in np.unique(values.codes[is_new]))
                    extent = f"{is_new.sum():,} of {counted(len(is_new), 'row')}"
                    unseen.append(f"{listed(cells, 3)} in {name} ({extent})")
            elif isinstance(encoding, NumberEncoding):  # free text is expected to be new
                gaps = np.isnan(np.asarray(values))
                if are_far[at]:
                    far.append(f"{name} (trained on {encoding.low:g} to {encoding.high:g})")
                elif not encoding.marks_gaps and _is_unusual(gaps, 0, _USUALLY_BLANK):
                    blank.append(f"{name} ({gaps.sum():,})")
        found = {
            "values not seen in training": unseen,
            "far outside the training values, so check the units": far,
            "gaps where training had none take the training median": blank,
        }
        parts = [f"{what}: {listed(dict.fromkeys(where), 5)}" for what, where in found.items() if where]
        return "; ".join(parts) or None


def _usual_range(encoding: Encoding) -> tuple[float, float]:
    """Dates run on, and a constant has no range to go by."""
    if not isinstance(encoding, NumberEncoding) or encoding.type == "date" or encoding.low == encoding.high:
        return -np.inf, np.inf
    reach = _FAR * (encoding.high - encoding.low)
    return encoding.low - reach, encoding.high + reach


def _is_unusual(is_new: np.ndarray, expected: float, allowance: float) -> bool:
    """More than usual, and beyond chance for so few rows."""
    count, usual = int(is_new.sum()), len(is_new) * expected
    return count > 2 * usual + len(is_new) * allowance and count > usual + 3 * usual**0.5
