"""How strongly each row's neighbours dispute its label, from what they predict with the row left out."""

import numpy as np

from .._search.unique_rows import UniqueRows, find_unique_rows
from .._tables.columns import Columns
from .._tables.spelling import Categories

_BY_CHANCE = 0.1  # copies of a row that independent columns would give


def _could_repeat_by_chance(cells: np.ndarray, alike: UniqueRows) -> np.ndarray:
    """For each distinct row. With a few categories, many rows are the same and yet each is news."""
    distinct, log_chance = cells[alike.first_rows], np.zeros(len(alike.sizes))
    for values in distinct.T:
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        log_chance += np.log(counts / len(distinct))[places]
    return len(distinct) * np.exp(log_chance) >= _BY_CHANCE


def originals(columns: Columns, targets: np.ndarray) -> np.ndarray:
    """For each row, the first that it is a copy of, label included, or else the row itself.

    A wrong record that was entered twice would vouch for itself. Rows that are alike but for their labels
    all stay, so that the majority among them counts.
    """
    parts = [values.codes if isinstance(values, Categories) else values for values in columns.values]
    cells = np.nan_to_num(np.column_stack(parts) + 0.0, nan=np.inf, posinf=np.inf)
    alike, rows = find_unique_rows(cells), np.arange(len(cells))
    if len(alike.sizes) == len(rows):
        return rows
    firsts = alike.first_rows[alike.of_row]
    disagree = np.bincount(alike.of_row, targets != targets[firsts]) > 0
    return np.where((disagree | _could_repeat_by_chance(cells, alike))[alike.of_row], rows, firsts)


def class_disputes(shares: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest other class's share of the votes for it and for the row's own; and the winning class."""
    rows = np.arange(len(targets))
    winners, own = shares.argmax(axis=1), shares[rows, targets]
    shares[rows, targets] = 0
    rival = shares.max(axis=1)
    return rival / (rival + own), winners


def number_disputes(bounds: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The error in half-widths of the interval, so that 1 is its edge; and the prediction."""
    expected, half_widths = bounds.mean(axis=1), (bounds[:, 1] - bounds[:, 0]) / 2
    least = 1e-6 * targets.std() or 1  # where most predictions are exact, intervals have no width
    return np.abs(targets - expected) / half_widths.clip(least), expected
