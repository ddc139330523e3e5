"""Folds that keep a group on one side, and that never learn from the future."""

import math
from typing import NamedTuple

import numpy as np

Split = tuple[np.ndarray, np.ndarray]  #: training rows and test rows

_FOLDS = 5
_TIME_FOLDS = 3
_TIME_FOLD_SHARE = 0.2


class TooFew(ValueError):
    """Too few `things` to tune on: "rows", "groups" or "times"."""

    def __init__(self, message: str, things: str = "rows") -> None:
        super().__init__(message)
        self.things = things


class Ties(NamedTuple):
    """What ties rows to each other. Each has a number for every row, or is None."""

    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Ties":
        return Ties(*(None if numbers is None else numbers[rows] for numbers in self))


def held_out_count(total: int, share: float) -> int:
    return min(math.ceil(round(share * total, 6)), total - 1)


def earlier_and_later(times: np.ndarray, groups: np.ndarray | None, share: float, seed: int) -> Split:
    """Earlier and later rows; either may be empty. Rows of one moment stay together."""
    moments, counts = np.unique(times, return_counts=True)
    from_here = counts[::-1].cumsum()[::-1]
    cut = 1 + np.abs(from_here[1:] - held_out_count(len(times), share)).argmin() if len(moments) > 1 else 0
    test = times >= moments[cut]
    if groups is None:
        return np.flatnonzero(~test), np.flatnonzero(test)
    # The groups that start last are held out. Their earlier rows, and the others' later ones, take no part.
    names, groups = np.unique(groups, return_inverse=True)
    starts = np.full(len(names), np.inf)
    np.minimum.at(starts, groups, times)
    ready = np.random.default_rng(seed).permutation(np.unique(groups[test]))
    ready = ready[np.argsort(-starts[ready], kind="stable")]
    held_out = np.isin(groups, ready[: held_out_count(len(names), share)])
    return np.flatnonzero(~test & ~held_out), np.flatnonzero(test & held_out)


def _group_folds(groups: np.ndarray, count: int) -> list[Split]:
    # Imported late, since commands that need no folds would wait a second for it.
    from sklearn.model_selection import GroupKFold

    return list(GroupKFold(count).split(groups, groups=groups))


def tuning_folds(ties: Ties, seed: int, count: int | None = None) -> list[Split] | None:
    """None stands for leaving out one row at a time."""
    groups, times = ties
    if times is None:
        if groups is None:
            return None
        if (distinct := len(np.unique(groups))) < 2:
            raise TooFew("groups has only one value, which is too few to tune on", "groups")
        return _group_folds(groups, count or min(_FOLDS, distinct))
    folds, rows = [], np.arange(len(times))
    for _ in range(count or _TIME_FOLDS):
        train, test = earlier_and_later(times[rows], ties.take(rows).groups, _TIME_FOLD_SHARE, seed)
        if not (len(train) and len(test)):
            break
        folds.append((rows[train], rows[test]))
        rows = rows[times[rows] < times[rows[test]].min()]
    if not folds:
        raise TooFew("times has too few values to hold the later rows out", "times")
    return folds


def time_spans(times: np.ndarray, count: int) -> np.ndarray:
    """Each row's place among `count` spans of about equally many rows. Rows of one moment stay together."""
    return np.sort(times).searchsorted(times) * count // len(times)


def encoding_folds(rows: int, ties: Ties, seed: int) -> list[Split]:
    """Folds that score every row once, and keep related rows together. There are none if all are related."""
    groups, times = ties
    if (count := min(_FOLDS, rows if groups is None else len(np.unique(groups)))) < 2:
        return []
    if groups is not None:
        return _group_folds(groups, count)
    if times is None:
        from sklearn.model_selection import KFold

        return list(KFold(count, shuffle=True, random_state=seed).split(np.arange(rows)))
    spans = time_spans(times, count)
    folds = [(np.flatnonzero(spans != span), np.flatnonzero(spans == span)) for span in np.unique(spans)]
    return folds if len(folds) > 1 else []
