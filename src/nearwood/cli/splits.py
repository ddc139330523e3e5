"""Which rows are held out to give the score."""

import numpy as np
from sklearn.model_selection import train_test_split

from .._learn.splits import Split, Ties, earlier_and_later, held_out_count
from .terminal import InputError


def _at_random(targets: np.ndarray, classify: bool, share: float, seed: int) -> np.ndarray:
    """The test rows. A class with one row stays in training, and tiny tables are not stratified."""
    rows = np.arange(len(targets))
    if classify and (shared := np.bincount(targets)[targets] > 1).any():
        rows = rows[shared]
    count = held_out_count(len(rows), share)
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


def split(targets: np.ndarray, classify: bool, share: float, seed: int, ties: Ties | None = None) -> Split:
    groups, times = ties or Ties()
    if times is not None:
        train, test = earlier_and_later(times, groups, share, seed)
        if not (len(train) and len(test)):
            raise InputError("There are too few times to hold the later rows out. See --time.")
        return train, test
    if groups is not None:
        is_test = _whole_groups(groups, targets, classify, share, seed)
    else:
        is_test = np.isin(np.arange(len(targets)), _at_random(targets, classify, share, seed))
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
