"""Which rows each learned space trains on, and which are held out to judge it."""

from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from .._learn.preparation import Recoding
from .._learn.splits import Ties, time_spans
from .._search.unique_rows import fingerprints
from ._folds import Fold
from ._vote_index import Rows

_TIME_BLOCKS, _LARGEST_BLOCK = 20, 0.45


class Holdout(NamedTuple):
    """A fold that lists both its training and its test rows, each in random order."""

    train: np.ndarray
    test: np.ndarray
    recoding: Recoding | None = None


def _shuffled(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """In an order that does not depend on the order given."""
    targets = rows.targets.reshape(len(rows.points), -1)
    return rng.permutation(np.lexsort((rows.weights, *targets.T, fingerprints(rows.points))))


def _merged(folds: list[Fold], count: int, row_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of training and test rows for up to `count` folds. Small folds are joined, to test enough."""
    folds = sorted(folds, key=lambda fold: -fold.voters(row_count))
    largest = folds[0].voters(row_count)
    merged: list[tuple[np.ndarray, np.ndarray]] = []
    for start in range(min(count, len(folds))):
        train, test = np.ones(row_count, np.bool_), np.zeros(row_count, np.bool_)
        for fold in folds[start::count]:
            assert fold.train is not None
            fewer = train & (np.bincount(fold.train, minlength=row_count) > 0)
            if 2 * fewer.sum() < largest or test.sum() >= row_count / count:
                break
            train, test[fold.test] = fewer, True
        if test.any():
            merged.append((train, test))
    return merged


def _blocks(ties: Ties, tests: list[np.ndarray], row_count: int) -> np.ndarray:
    """Groups, or spans of time, or else the rows that `cv` tests together."""
    if ties.groups is not None:
        blocks = ties.groups
    elif ties.times is not None:
        blocks = time_spans(ties.times, _TIME_BLOCKS)
    else:
        blocks = np.arange(row_count)
        for test in tests:
            blocks[test] = test[0]
    # A row needs voters. Where a few blocks hold most rows, a space would have none to learn from.
    return blocks if np.bincount(blocks).max() < _LARGEST_BLOCK * row_count else np.arange(row_count)


def holdouts(
    rows: Rows, folds: list[Fold], ties: Ties, count: int, rng: np.random.Generator
) -> tuple[list[Holdout], np.ndarray]:
    """Up to `count` folds that follow the estimator's, and a number for each row that related rows share."""
    order, row_count = _shuffled(rows, rng), len(rows.points)
    if folds[0].train is None:  # the rows are independent, so they are dealt out, class by class
        hands = np.empty(row_count, np.int64)
        dealing = order[rows.targets[order].argsort(kind="stable")] if rows.class_count else order
        hands[dealing] = np.arange(row_count) % count
        masks = [(hands != hand, hands == hand) for hand in range(min(count, row_count))]
        blocks = np.arange(row_count)
    else:
        masks = list(islice(cycle(_merged(folds, count, row_count)), count))
        blocks = _blocks(ties, [fold.test for fold in folds], row_count)
    return [Holdout(order[train[order]], order[test[order]]) for train, test in masks], blocks
