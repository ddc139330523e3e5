"""A table without labels as points, for finding clusters and odd rows."""

from typing import NamedTuple

import numpy as np

from ..._kdtree import KDTree
from ..._tables.columns import Columns, Form, Values
from ..._tables.spelling import Categories
from ..features import FLAG, Encoding, NumberEncoding, TextEncoding
from ..preparation import Preparation
from ..scaling import fit_scaling

_OFTEN_BLANK = 0.25  # rarer gaps are only filled, since a mark would make each such row odd
_DONORS, _FILLING_ROUNDS = 10, 3
_LIKE_SPREADS = 20  # the widest column's, over the median column's
_PROJECTED_CELLS = 2_000_000


class Features(NamedTuple):
    points: np.ndarray
    sources: np.ndarray  #: for each feature, the column that it comes from; ascending
    gaps: np.ndarray  #: (rows, columns), true where a number was filled in

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        """Sums the last axis, which has an entry for each feature, over each column's features."""
        return np.add.reduceat(amounts, np.flatnonzero(np.diff(self.sources, prepend=-1)), axis=-1)


def have_like_spreads(columns: list[np.ndarray]) -> bool:
    """Whether no column would decide the distances alone."""
    spreads = np.sort([np.nanstd(values) for values in columns])
    return bool(spreads[-1] <= _LIKE_SPREADS * spreads[(len(spreads) - 1) // 2])


def _fill_from_neighbours(points: np.ndarray, gaps: np.ndarray, places: list[int]) -> None:
    """The median would make a row odd that is large in all else. `places` has each column's first feature.

    The filled values steer the next round's search, so they settle.
    """
    rows = np.flatnonzero(gaps.any(axis=1))
    for _ in range(_FILLING_ROUNDS if len(rows) else 0):
        near = KDTree(points).nearest(points[rows], min(_DONORS + 1, len(points))).ids
        for column in np.flatnonzero(gaps.any(axis=0)):
            lacking, values = gaps[rows, column], points[:, places[column]]
            known = ~gaps[near[lacking], column]
            sums, counts = (values[near[lacking]] * known).sum(axis=1), known.sum(axis=1)
            values[rows[lacking][counts > 0]] = sums[counts > 0] / counts[counts > 0]


def _encoding(name: str, form: Form, values: Values) -> Encoding:
    """Free text becomes unit vectors, so that unrelated texts lie as far apart as two categories."""
    if not isinstance(values, Categories):
        return NumberEncoding.fit(name, form.notation, values, _OFTEN_BLANK)
    if not form.is_free_text:
        return TextEncoding.one_hot(name, values)
    from ..terms import text_vectors  # late, since only text needs scikit-learn

    return TextEncoding(name, "one-hot", values.keys, text_vectors(values.keys)[0], values.spelling, [], 0)


def features_of(columns: Columns, scaling: str) -> Features:
    """As for learning, except that there is no label to encode text by."""
    preparation = Preparation([_encoding(*column) for column in columns])
    points = preparation.encode(columns)
    # A flag for a gap is left at 0 or 1, like a one-hot code.
    points = fit_scaling(points, scaling, preparation.unscaled | (preparation.kinds == FLAG))(points)
    gaps = np.zeros((len(columns), len(columns.values)), np.bool_)
    for column, values in enumerate(columns.values):
        if not isinstance(values, Categories):
            gaps[:, column] = np.isnan(values)
    _fill_from_neighbours(points, gaps, [span.start for span in preparation.spans])
    return Features(points, preparation.sources, gaps)


def principal_plane(features: Features) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows on a sample's first two principal axes, their shares of variance, and each column's part."""
    points = features.points
    sample = points[:: 1 + len(points) // max(200, _PROJECTED_CELLS // points.shape[1])]
    centre = sample.mean(axis=0)
    _, lengths, found = np.linalg.svd(sample - centre, full_matrices=False)
    directions, variances = np.zeros((2, points.shape[1])), np.zeros(2)
    directions[: len(found)], variances[: len(found)] = found[:2], np.square(lengths[:2])
    shares = variances / (np.square(lengths).sum() or 1)
    places = points @ directions.T - centre @ directions.T
    return places, shares, features.by_column(np.square(directions))
