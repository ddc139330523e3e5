"""What a model predicts: as the numbers that vote, and as the user gave it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.columns import Names
from .._search.unique_rows import fingerprints
from .time_targets import Origin, time_after


class Targets(NamedTuple):
    values: np.ndarray  #: (n,) class numbers, or (n, outputs) numbers
    class_count: int  #: 0 for regression

    def take(self, rows: np.ndarray) -> "Targets":
        return Targets(self.values[rows], self.class_count)

    def as_numbers(self) -> np.ndarray:
        """A column for each output or class. Two classes need only one."""
        if not self.class_count:
            return self.values
        return (self.values[:, None] == np.arange(self.class_count == 2, self.class_count)).astype(np.float64)

    def by_appearance(self) -> "Targets":
        """With classes numbered as they first appear, so that their names play no part."""
        if not self.class_count:
            return self
        firsts = _first_rows(self.values, self.class_count)
        return Targets(firsts.argsort(kind="stable").argsort()[self.values], self.class_count)


class Rows(NamedTuple):
    """Training rows. Of classes tied in every other way, the one with the lower number wins."""

    points: np.ndarray
    targets: np.ndarray  # (n,) class numbers, or (n, outputs) values
    weights: np.ndarray  # all positive
    class_count: int  # 0 for regression

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.points[rows], self.targets[rows], self.weights[rows], self.class_count)

    def weight_units(self, sample_weight: np.ndarray | None = None) -> np.ndarray:
        """For each class, or for all rows of a regression, what the given weights were multiplied by."""
        classes = self.targets if self.class_count else np.zeros(len(self.targets), np.int64)
        units = np.zeros(self.class_count or 1)
        np.maximum.at(units, classes, self.weights / (1 if sample_weight is None else sample_weight))
        return units


def _first_rows(places: np.ndarray, class_count: int) -> np.ndarray:
    firsts = np.full(class_count, len(places))
    np.minimum.at(firsts, places, np.arange(len(places)))
    return firsts


class Classes(NamedTuple):
    """Votes number the classes by precedence. Class number i is `names[places[i]]`."""

    names: np.ndarray  #: ascending
    places: np.ndarray

    @classmethod
    def by_precedence(
        cls, names: np.ndarray, places: np.ndarray, points: np.ndarray, weights: np.ndarray
    ) -> "Classes":
        """Heaviest first. Equal ones are ordered by their rows, so that names play no part."""
        totals = np.bincount(places, weights / weights.max(), len(names)).astype(np.float32)
        contents = np.zeros(len(names), np.uint64)
        np.add.at(contents, places, fingerprints(points))
        return cls(names, np.lexsort((_first_rows(places, len(names)), contents, -totals)))

    def restored(self, numbers: np.ndarray) -> np.ndarray:
        return self.names[self.places[numbers]]

    def probabilities(self, shares: np.ndarray, winners: np.ndarray) -> np.ndarray:
        """Shares in the order of `names`. The winner of a tie gets the least lead that a float can hold."""
        rows, rivals = np.arange(len(shares)), shares.copy()
        rivals[rows, winners] = -1
        rivals[rows, winners] = np.maximum(shares[rows, winners], np.nextafter(rivals.max(axis=1), 2))
        return rivals[:, self.places.argsort()]


class Amounts(NamedTuple):
    """Regression targets vote divided by one number for each output."""

    divisors: np.ndarray
    shape: tuple[int, ...]  #: of one row's targets, as they were given

    def restored(self, values: np.ndarray) -> np.ndarray:
        return (values * self.divisors).reshape(-1, *self.shape)


class Label(NamedTuple):
    """What is known of the targets as a whole."""

    classes: np.ndarray | None = None  #: ascending; None for regression
    outputs: Names | None = None  #: the names of the columns of a frame of targets
    origin: Origin = None  #: of targets that are times

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Predictions in the type that the targets had."""
        return time_after(self.origin, values)


def typed_classes(names: Sequence[str]) -> np.ndarray:
    """A file's class names as a data frame would hold them: as whole numbers, booleans or text."""
    if all(re.fullmatch(r"-?(?:0|[1-9][0-9]{0,14})(?:\.0)?", name) for name in names):
        typed = np.array([int(float(name)) for name in names])
    elif all(name.lower() in ("true", "false") for name in names):
        typed = np.array([name.lower() == "true" for name in names])
    else:
        return np.array(names, object)
    return typed if len(set(typed)) == len(names) else np.array(names, object)
