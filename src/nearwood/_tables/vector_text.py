"""Vectors and points that are written as text, as data frames and GIS programs save them."""

import re
from itertools import compress

import numpy as np

from .cells import NO_NUMBER, Cells, matching

_LIST = r"\[[\d\s,.eE+-]*\d[\d\s,.eE+-]*\]"
#: Well-known text, with the prefix that PostGIS may add.
_POINT = r"(?i:(?:srid=\d+;)?point ?z? ?)\([\d .eE+-]+\)"
_AROUND_NUMBERS = re.compile(r"^[^(\[]*[(\[]|[,)\]]")


def written_vectors(cells: Cells, first: list[str]) -> tuple[np.ndarray, bool] | None:
    """The vector of each row, and whether they are points. `first` has the text of a few rows."""
    first = [text for text in first if text.lower() not in NO_NUMBER]
    are_points = bool(matching(first, _POINT).any())
    if not (are_points or matching(first, _LIST).any()):
        return None
    filled = cells.filled & ~matching(cells.texts, r"(?i)point ?z? empty|\[\]")
    texts = list(compress(cells.texts, filled))
    if not matching(texts, _POINT if are_points else _LIST).all():
        return None
    try:
        found = np.array([np.array(_AROUND_NUMBERS.sub(" ", text).split(), np.float64) for text in texts])
    except ValueError:  # their lengths differ
        return None
    vectors = np.full((len(filled), found.shape[1]), np.nan)
    vectors[filled] = found
    return vectors[cells.codes], are_points and found.shape[1] in (2, 3)


def item_names(name: str, vectors: np.ndarray, are_points: bool) -> list[str]:
    """Well-known text has x first, so the longitude."""
    if not are_points:
        return [f"{name} {axis + 1}" for axis in range(vectors.shape[1])]
    is_on_globe = not (np.abs(vectors[:, :2]) > (360, 90)).any()
    axes = ("longitude", "latitude", "height") if is_on_globe else "xyz"
    return [f"{name} {axis}" for axis in axes[: vectors.shape[1]]]
