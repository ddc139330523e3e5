"""Replaces each category by the mean label of its rows, shrunk towards the mean of all rows.

The shrinking is the empirical Bayes estimate of Micci-Barreca (2001). It is written out here because
scikit-learn's encoder takes neither folds of our choosing nor several outputs.
"""

import numpy as np
from scipy.sparse import csr_array

from .folds import Split
from .targets import Targets

_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 0.5, 50.0


def _effects(codes: np.ndarray, centred: np.ndarray, count: int) -> np.ndarray:
    """How far each category's mean lies from zero, after shrinking."""
    rows, sizes = len(codes), np.bincount(codes, minlength=count)[:, None]
    sums = csr_array((np.ones(rows), (codes, np.arange(rows))), (count, rows)) @ centred
    total, explained = np.square(centred).sum(), (np.square(sums) / sizes.clip(1)).sum()
    seen = np.count_nonzero(sizes)
    within = (total - explained) / (rows - seen) if rows > seen else total / rows
    between = (explained - seen * within) / rows
    prior_rows = within / between if between > 0 else _MOST_PRIOR_ROWS
    return sums / (sizes + np.clip(prior_rows, _LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS))


def encode_targets(
    codes: np.ndarray, count: int, targets: Targets, folds: list[Split]
) -> tuple[np.ndarray, np.ndarray]:
    """The encoding of each of `count` codes and then of an unknown one, and the encoding of each row.

    A row is encoded from the other folds, or its own label would leak into it. All folds shrink towards the
    same mean, so that a column of ids comes out constant.
    """
    numbers = targets.as_numbers()
    mean = numbers.mean(axis=0)
    centred, crossed = numbers - mean, np.zeros(numbers.shape)
    for train, test in folds:
        crossed[test] = _effects(codes[train], centred[train], count)[codes[test]]
    return mean + _effects(codes, centred, count + 1), mean + crossed
