"""Which rows train and which are scored, and the votes of the first on the second."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._indexes.rows import Hardware
from .._learn.preparation import Recoding
from .._learn.scaling import fit_scaling
from .._learn.votes.rules import Weights
from ._vote_index import Rows, VoteIndex, Votes

RESULTS_AT_ONCE = 1 << 21


class Fold(NamedTuple):
    """Without `train`, all rows train, and each row of `test` is left out in turn."""

    train: np.ndarray | None
    test: np.ndarray
    recoding: Recoding | None = None  #: takes the place of the features that were made from labels

    def voters(self, row_count: int) -> int:
        return row_count - 1 if self.train is None else len(self.train)

    def among(self, kept: np.ndarray) -> "Fold":
        """This fold for a table of only the rows that the mask keeps."""
        places = kept.cumsum() - 1
        train = None if self.train is None else places[self.train[kept[self.train]]]
        recoding = self.recoding and self.recoding._replace(values=self.recoding.values[kept])
        return Fold(train, places[self.test[kept[self.test]]], recoding)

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


class ScaledFold:
    """A fold's rows, scaled by what its training rows alone show."""

    def __init__(self, rows: Rows, fold: Fold, scaling: str, unscaled: np.ndarray) -> None:
        train = rows if fold.train is None else fold.take(rows, fold.train)
        scale = fit_scaling(train.points, scaling, unscaled)
        self.train, self.fold = train._replace(points=scale(train.points)), fold
        self.queries, self.truth = scale(fold.take(rows, fold.test).points), rows.targets[fold.test]
        self.importance = rows.weights[fold.test]


class Trial:
    """A scaled fold under one metric and one set of column weights."""

    def __init__(
        self, scaled: ScaledFold, metric: str, column_weights: np.ndarray | None, hardware: Hardware
    ) -> None:
        train, self.queries, self.truth, self.fold = scaled.train, scaled.queries, scaled.truth, scaled.fold
        if column_weights is not None:
            train, self.queries = (
                train._replace(points=train.points * column_weights),
                self.queries * column_weights,
            )
        self.index = VoteIndex(train, metric, hardware)

    def vote(
        self, ks: np.ndarray, weightings: Sequence[Weights], part: slice, with_shares: bool = False
    ) -> Votes:
        """The votes on this part of the test rows."""
        own_rows = self.fold.test[part] if self.fold.train is None else None
        return self.index.vote(self.queries[part], own_rows, ks, weightings, self.truth[part], with_shares)

    def votes_in_pieces(
        self, ks: np.ndarray, weightings: Sequence[Weights], part: slice = slice(None)
    ) -> Iterator[tuple[slice, Votes]]:
        """`vote`, in pieces of bounded memory."""
        start, stop, _ = part.indices(len(self.queries))
        step = 1 + RESULTS_AT_ONCE // (len(ks) * len(weightings) * self.truth[0].size)
        for first in range(start, stop, step):
            piece = slice(first, min(first + step, stop))
            yield piece, self.vote(ks, weightings, piece)
