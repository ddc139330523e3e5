"""Which columns matter: how much the squared error rises when one is shuffled among the rows."""

import numpy as np

from .blend import Blend
from .folds import Split
from .targets import Rows

_FEWEST_ROWS, _MOST_ROWS = 100, 1000
_ALONE, _BINS = 60, 8
_WORK = 4e9  # rows asked x training rows x features x columns


def importances(blend: Blend, holdout: Split | None, sources: np.ndarray, column_count: int) -> np.ndarray:
    """A share for each column, given each feature's. They sum to 1, unless no column matters.

    A sample of training rows is predicted, each by unrelated rows and in the spaces that never saw it.
    """
    rows, rng, rises = blend.rows, np.random.default_rng(0), np.zeros(column_count)
    if blend.plain.k >= len(rows.points):  # every row votes, whatever its columns hold
        return rises
    unseen = np.flatnonzero(np.any([each.unseen for each in blend.spaces] or [rows.weights > 0], axis=0))
    if holdout is not None:
        train, unseen = holdout
        blend = blend.cast_by(rows.take(train), [each for each in blend.spaces if each.unseen[unseen].all()])
    batches = _batches(rows, sources)
    count = int(np.clip(_WORK / (rows.points.size * len(batches)), _FEWEST_ROWS, _MOST_ROWS))
    own = rng.permutation(unseen)[:count]
    points, targets, weights, classes = rows.take(own)
    truth = targets[:, None] == np.arange(classes) if classes else targets

    def error(queries: np.ndarray) -> float:
        means = blend.means(queries, own if holdout is None else None)
        return float(np.average(np.square(means - truth).sum(axis=1), weights=weights))

    before = error(points)
    for columns in batches:
        shuffled, features = points.copy(), np.isin(sources, columns)
        shuffled[:, features] = np.roll(points[:, features], 1, axis=0)
        if not np.array_equal(shuffled, points):
            rises[columns] = max(error(shuffled) - before, 0) / len(columns)
    return rises / (rises.sum() or 1)


def _batches(rows: Rows, sources: np.ndarray) -> list[np.ndarray]:
    """Each column alone. In a wide table, those that say least by themselves are shuffled together."""
    columns = np.unique(sources)
    if len(columns) <= 2 * _ALONE:
        return list(columns[:, None])
    ranked = np.fromiter(dict.fromkeys(sources[_most_telling_first(rows)].tolist()), np.int64)
    return [*ranked[:_ALONE, None], *filter(len, np.array_split(ranked[_ALONE:], _ALONE))]


def _most_telling_first(rows: Rows) -> np.ndarray:
    """The columns that vary, by how much of the target's variance a few bins of each explain."""
    rows = rows.take(np.arange(0, len(rows.points), 1 + len(rows.points) // 5000))
    explained = np.full(rows.points.shape[1], -np.inf)
    for column, values in enumerate(rows.points.T):
        ordered = np.sort(values)
        bins = ordered[len(values) * np.arange(1, _BINS) // _BINS].searchsorted(values)
        if rows.class_count:
            cells = bins * rows.class_count + rows.targets
            sums = np.bincount(cells, minlength=_BINS * rows.class_count).reshape(_BINS, -1)
        else:
            centred = rows.targets - rows.targets.mean(axis=0)
            sums = np.column_stack([np.bincount(bins, output, _BINS) for output in centred.T])
        if ordered[0] < ordered[-1]:
            sizes = np.bincount(bins, minlength=_BINS).clip(1)
            explained[column] = (np.square(sums).sum(axis=1) / sizes).sum()
    return np.argsort(-explained, kind="stable")[: np.isfinite(explained).sum()]
