"""The votes of a fold's training rows on its test rows, under one scaling, metric and set of weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._indexes.hardware import Hardware
from .folds import Fold
from .scaling import fit_scaling
from .targets import Rows
from .votes.index import RESULTS_AT_ONCE, Tally, VoteIndex
from .votes.rules import Weights


class ScaledFold:
    """A fold's rows, scaled by what its training rows alone show."""

    def __init__(self, rows: Rows, fold: Fold, scaling: str, unscaled: np.ndarray) -> None:
        train = rows if fold.leaves_one_out else fold.take(rows, fold.train)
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
            train = train._replace(points=train.points * column_weights)
            self.queries = self.queries * column_weights
        self.index = VoteIndex(train, metric, hardware)

    def vote(
        self, ks: np.ndarray, weightings: Sequence[Weights], part: slice, with_shares: bool = False
    ) -> Tally:
        """The votes on this part of the test rows."""
        own_rows = self.fold.test[part] if self.fold.leaves_one_out else None
        return self.index.vote(self.queries[part], own_rows, ks, weightings, self.truth[part], with_shares)

    def votes_in_pieces(self, ks: np.ndarray, weightings: Sequence[Weights]) -> Iterator[tuple[slice, Tally]]:
        """`vote`, in pieces of bounded memory."""
        step = 1 + RESULTS_AT_ONCE // (len(ks) * len(weightings) * self.truth[0].size)
        for start in range(0, len(self.queries), step):
            piece = slice(start, start + step)
            yield piece, self.vote(ks, weightings, piece)
