"""Every way of splitting rows: none divides a group, and none learns from the future."""

import math
from collections.abc import Iterable
from itertools import cycle, islice
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn import model_selection

from .._core.validate import refuse_masks_and_units
from .._tables.wording import TooFew
from .checks import as_positive
from .targets import Rows, Targets

Split = tuple[np.ndarray, np.ndarray]  #: training rows and test rows

_FOLDS = 5
_TIME_FOLDS = 3
_TIME_FOLD_SHARE = 0.2
_TIME_BLOCKS, _LARGEST_BLOCK = 20, 0.45

CrossValidation: TypeAlias = int | model_selection.BaseCrossValidator | Iterable[Split] | None


class RowGroups(NamedTuple):
    """Which rows belong together. Each field has a number for every row, or is None."""

    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "RowGroups":
        return RowGroups(*(None if numbers is None else numbers[rows] for numbers in self))

    @property
    def are_independent(self) -> bool:
        return self.groups is None and self.times is None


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
    return list(model_selection.GroupKFold(count).split(groups, groups=groups))


def default_splits(row_groups: RowGroups, seed: int, count: int | None = None) -> list[Split] | None:
    """None stands for leaving out one row at a time."""
    groups, times = row_groups
    if times is None:
        if groups is None:
            return None
        if (distinct := len(np.unique(groups))) < 2:
            raise TooFew("groups has only one value, which is too few to tune on", "groups")
        return _group_folds(groups, count or min(_FOLDS, distinct))
    folds, rows = [], np.arange(len(times))
    for _ in range(count or _TIME_FOLDS):
        train, test = earlier_and_later(times[rows], row_groups.take(rows).groups, _TIME_FOLD_SHARE, seed)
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


def encoding_splits(rows: int, row_groups: RowGroups, seed: int) -> list[Split]:
    """Folds that score every row once, and keep related rows together. There are none if all are related."""
    groups, times = row_groups
    if (count := min(_FOLDS, rows if groups is None else len(np.unique(groups)))) < 2:
        return []
    if groups is not None:
        return _group_folds(groups, count)
    if times is None:
        return list(model_selection.KFold(count, shuffle=True, random_state=seed).split(np.arange(rows)))
    spans = time_spans(times, count)
    folds = [(np.flatnonzero(spans != span), np.flatnonzero(spans == span)) for span in np.unique(spans)]
    return folds if len(folds) > 1 else []


class Recoding(NamedTuple):
    """The target-encoded features of every row, as one fold's training rows alone give them."""

    features: np.ndarray  #: their places in the matrix
    values: np.ndarray


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    recoding: Recoding | None = None  #: takes the place of the features that were made from labels
    leaves_one_out: bool = False  #: then all rows train, and each row of `test` is left out in turn

    @property
    def voters(self) -> int:
        return len(self.train) - self.leaves_one_out

    def among(self, kept: np.ndarray) -> "Fold":
        """This fold for a table of only the rows that the mask keeps."""
        places = kept.cumsum() - 1
        train, test = (places[rows[kept[rows]]] for rows in (self.train, self.test))
        recoding = self.recoding and self.recoding._replace(values=self.recoding.values[kept])
        return Fold(train, test, recoding, self.leaves_one_out)

    def take(self, rows: Rows, numbers: np.ndarray) -> Rows:
        """These rows, with the features that they have in this fold."""
        taken = rows.take(numbers)
        if self.recoding:
            taken.points[:, self.recoding.features] = self.recoding.values[numbers]
        return taken


def sampled(folds: list[Fold], rows: Rows, most: int, rng: np.random.RandomState) -> list[Fold]:
    """Folds that score about `most` rows in all. Each lists its test rows in random order."""
    share = min(1, most / sum(len(fold.test) for fold in folds))
    return [fold._replace(test=_sample(rng.permutation(fold.test), rows, share)) for fold in folds]


def _sample(shuffled: np.ndarray, rows: Rows, share: float) -> np.ndarray:
    chosen = np.arange(len(shuffled)) < share * len(shuffled)
    if rows.class_count and share < 1:  # scores such as the area under the ROC curve need every class
        chosen[np.unique(rows.targets[shuffled], return_index=True)[1]] = True
    return shuffled[chosen]


def tuning_folds(row_groups: RowGroups, cv: CrossValidation, seed: int, row_count: int) -> list[Fold] | None:
    """The folds that keep related rows together. None where `cv` must choose them."""
    if isinstance(cv, model_selection.LeaveOneOut) and row_groups.groups is not None:
        raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold()")
    if isinstance(cv, model_selection.LeaveOneOut) and row_groups.times is not None:
        raise ValueError("leave-one-out would learn from later rows; with times, leave cv out")
    if isinstance(cv, model_selection.LeaveOneOut | None) and row_groups.are_independent:
        return [Fold(np.arange(row_count), np.arange(row_count), leaves_one_out=True)]
    if not isinstance(cv, Integral | None):
        return None
    splits = default_splits(row_groups, seed, None if cv is None else as_positive(cv, "cv"))
    return None if splits is None else [Fold(*split) for split in splits]


def folds_of_splitter(
    cv: CrossValidation, points: np.ndarray, y: np.ndarray, targets: Targets, groups: np.ndarray | None,
    voter_of_row: np.ndarray,
) -> list[Fold]:  # fmt: skip
    """`cv` splits the rows as they were given, and the folds list voters."""
    stratified = model_selection.StratifiedShuffleSplit | model_selection.StratifiedGroupKFold
    if targets.class_count and isinstance(cv, stratified):
        y = targets.values  # these deal out the classes in the order of their names
    # A voter goes where one of its copies does. Were that always the first, later splits could be empty.
    shuffled = np.random.default_rng(0).permutation(len(y))
    voters, drawn = np.unique(voter_of_row[shuffled], return_index=True)
    places, folds = np.full(len(y), -1), []
    places[shuffled[drawn]] = voters
    splitter = model_selection.check_cv(cv, y, classifier=targets.class_count > 0)
    for split in splitter.split(points, y, groups):
        refuse_masks_and_units(split, "cv")
        train, test = (places[part][places[part] >= 0] for part in split)
        folds += [Fold(train, test)] if len(test) else []
    if not folds:
        raise ValueError("cv gave no split with rows to score")
    return folds


# ---- For the learned spaces


def _merged(folds: list[Fold], count: int, row_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of training and test rows for up to `count` folds. Small folds are joined, to test enough."""
    folds = sorted(folds, key=lambda fold: -fold.voters)
    largest = folds[0].voters
    merged: list[tuple[np.ndarray, np.ndarray]] = []
    for start in range(min(count, len(folds))):
        train, test = np.ones(row_count, np.bool_), np.zeros(row_count, np.bool_)
        for fold in folds[start::count]:
            fewer = train & (np.bincount(fold.train, minlength=row_count) > 0)
            if 2 * fewer.sum() < largest or test.sum() >= row_count / count:
                break
            train, test[fold.test] = fewer, True
        if test.any():
            merged.append((train, test))
    return merged


def _blocks(row_groups: RowGroups, tests: list[np.ndarray], row_count: int) -> np.ndarray:
    """Groups, or spans of time, or else the rows that `cv` tests together."""
    if row_groups.groups is not None:
        blocks = row_groups.groups
    elif row_groups.times is not None:
        blocks = time_spans(row_groups.times, _TIME_BLOCKS)
    else:
        blocks = np.arange(row_count)
        for test in tests:
            blocks[test] = test[0]
    # A row needs voters. Where a few blocks hold most rows, a space would have none to learn from.
    return blocks if np.bincount(blocks).max() < _LARGEST_BLOCK * row_count else np.arange(row_count)


def holdouts(
    rows: Rows, folds: list[Fold], row_groups: RowGroups, count: int, rng: np.random.Generator
) -> tuple[list[Fold], np.ndarray]:
    """Up to `count` shuffled folds that follow the estimator's, and a number that related rows share."""
    order = rng.permutation(row_count := len(rows.points))
    if folds[0].leaves_one_out:  # the rows are independent, so they are dealt out, class by class
        hands = np.empty(row_count, np.int64)
        dealing = order[rows.targets[order].argsort(kind="stable")] if rows.class_count else order
        hands[dealing] = np.arange(row_count) % count
        masks = [(hands != hand, hands == hand) for hand in range(min(count, row_count))]
        blocks = np.arange(row_count)
    else:
        masks = list(islice(cycle(_merged(folds, count, row_count)), count))
        blocks = _blocks(row_groups, [fold.test for fold in folds], row_count)
    return [Fold(order[train[order]], order[test[order]]) for train, test in masks], blocks


# ---- For a report


def _at_random(targets: np.ndarray, classify: bool, share: float, seed: int) -> np.ndarray:
    """The test rows. A class with one row stays in training, and tiny tables are not stratified."""
    rows = np.arange(len(targets))
    if classify and (shared := np.bincount(targets)[targets] > 1).any():
        rows = rows[shared]
    count = held_out_count(len(rows), share)
    stratified = classify and len(np.unique(targets[rows])) <= min(count, len(rows) - count)
    strata = targets[rows] if stratified else None
    return model_selection.train_test_split(rows, test_size=count, random_state=seed, stratify=strata)[1]


def _whole_groups(
    groups: np.ndarray, targets: np.ndarray, classify: bool, share: float, seed: int
) -> np.ndarray:
    """Whether each row is a test row. Groups are stratified by their rarest class."""
    names, groups = np.unique(groups, return_inverse=True)
    if len(names) < 3:
        raise TooFew(f"{len(names)} groups are too few to tune and to score", "groups")
    strata = np.zeros(len(names), int)
    if classify:
        by_rarity = np.argsort(np.bincount(targets)[targets], kind="stable")
        strata = targets[by_rarity][np.unique(groups[by_rarity], return_index=True)[1]]
    return np.isin(groups, _at_random(strata, classify, share, seed)[: len(names) - 2])


def report_split(targets: Targets, row_groups: RowGroups, share: float, seed: int) -> Split:
    """Holds out about this share of the rows, with each class in proportion."""
    (groups, times), (values, class_count) = row_groups, targets.by_appearance()
    if times is not None:
        train, test = earlier_and_later(times, groups, share, seed)
        if not (len(train) and len(test)):
            raise TooFew("times has too few values to hold the later rows out", "times")
        return train, test
    if groups is not None:
        is_test = _whole_groups(groups, values, class_count > 0, share, seed)
    else:
        is_test = np.isin(np.arange(len(values)), _at_random(values, class_count > 0, share, seed))
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
