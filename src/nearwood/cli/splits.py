"""Which rows learn and which are scored. The same rule holds for the test rows and within the tuning."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, train_test_split

from .terminal import InputError

Split = tuple[np.ndarray, np.ndarray]  #: training rows and test rows

_FOLDS = 5
_TIME_FOLDS = 3
_TIME_FOLD_SHARE = 0.2


class Ties(NamedTuple):
    """What ties rows to each other. Each has a number for every row, or is None."""

    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Ties":
        return Ties(*(None if numbers is None else numbers[rows] for numbers in self))


def _test_count(total: int, share: float) -> int:
    return min(math.ceil(round(share * total, 6)), total - 1)


def _at_random(targets: np.ndarray, classify: bool, share: float, seed: int) -> np.ndarray:
    """The test rows. A class with one row stays in training, and tiny tables are not stratified."""
    rows = np.arange(len(targets))
    if classify and (shared := np.bincount(targets)[targets] > 1).any():
        rows = rows[shared]
    count = _test_count(len(rows), share)
    stratified = classify and len(np.unique(targets[rows])) <= min(count, len(rows) - count)
    strata = targets[rows] if stratified else None
    return train_test_split(rows, test_size=count, random_state=seed, stratify=strata)[1]


def _whole_groups(
    groups: np.ndarray, targets: np.ndarray, classify: bool, share: float, seed: int
) -> np.ndarray:
    """Whether each row is a test row. Groups are stratified by their rarest class."""
    names, groups = np.unique(groups, return_inverse=True)
    if len(names) < 3:
        raise InputError(f"{len(names)} groups are too few to tune and to score. See --group.")
    strata = np.zeros(len(names), int)
    if classify:
        by_rarity = np.argsort(np.bincount(targets)[targets], kind="stable")
        strata = targets[by_rarity][np.unique(groups[by_rarity], return_index=True)[1]]
    return np.isin(groups, _at_random(strata, classify, share, seed)[: len(names) - 2])


def _later(times: np.ndarray, groups: np.ndarray | None, share: float, seed: int) -> Split:
    """Earlier and later rows; either may be empty. Rows of one moment stay together."""
    moments, counts = np.unique(times, return_counts=True)
    from_here = counts[::-1].cumsum()[::-1]
    cut = 1 + np.abs(from_here[1:] - _test_count(len(times), share)).argmin() if len(moments) > 1 else 0
    test = times >= moments[cut]
    if groups is None:
        return np.flatnonzero(~test), np.flatnonzero(test)
    # The groups that start last are held out. Their earlier rows, and the others' later ones, take no part.
    names, groups = np.unique(groups, return_inverse=True)
    starts = np.full(len(names), np.inf)
    np.minimum.at(starts, groups, times)
    ready = np.random.default_rng(seed).permutation(np.unique(groups[test]))
    ready = ready[np.argsort(-starts[ready], kind="stable")]
    held_out = np.isin(groups, ready[: _test_count(len(names), share)])
    return np.flatnonzero(~test & ~held_out), np.flatnonzero(test & held_out)


def split(targets: np.ndarray, classify: bool, share: float, seed: int, ties: Ties | None = None) -> Split:
    groups, times = ties or Ties()
    if times is not None:
        train, test = _later(times, groups, share, seed)
        if not (len(train) and len(test)):
            raise InputError("There are too few times to hold the later rows out. See --time.")
        return train, test
    if groups is not None:
        is_test = _whole_groups(groups, targets, classify, share, seed)
    else:
        is_test = np.isin(np.arange(len(targets)), _at_random(targets, classify, share, seed))
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _group_folds(groups: np.ndarray) -> list[Split]:
    if (count := len(np.unique(groups))) < 2:
        raise InputError("One group is too few to tune on. See --group.")
    return list(GroupKFold(min(_FOLDS, count)).split(groups, groups=groups))


def tuning_folds(ties: Ties, seed: int) -> list[Split] | None:
    """None stands for leaving out one row at a time."""
    groups, times = ties
    if times is None:
        return None if groups is None else _group_folds(groups)
    folds, rows = [], np.arange(len(times))
    for _ in range(_TIME_FOLDS):
        train, test = _later(times[rows], ties.take(rows).groups, _TIME_FOLD_SHARE, seed)
        if not (len(train) and len(test)):
            break
        folds.append((rows[train], rows[test]))
        rows = rows[times[rows] < times[rows[test]].min()]
    if not folds:
        raise InputError("The training rows have too few times to tune on. See --time.")
    return folds


def encoding_folds(rows: int, ties: Ties, seed: int) -> list[Split]:
    """Folds that score every row once, and keep related rows together."""
    groups, times = ties
    if groups is not None:
        return _group_folds(groups)
    if times is None:
        return list(KFold(_FOLDS, shuffle=True, random_state=seed).split(np.arange(rows)))
    order = np.argsort(times, kind="stable")
    return [(order[train], order[test]) for train, test in KFold(_FOLDS).split(order)]
