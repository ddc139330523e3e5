"""Learns how much each column should count, one column at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from ._electorate import Engine, Rows
from ._folds import Fold, ScaledFold, Trial
from ._voting import Weights

_FACTOR = 4.0
_PASSES = 3
_SEARCH_ROWS = 2000
_STEP_EVIDENCE = 2.5


def learn_column_weights(
    rows: Rows, folds: list[Fold], scaling: str, unscaled: np.ndarray, metric: str, ks: np.ndarray,
    weightings: Sequence[Weights], engine: Engine, progress: Callable[[float], None],
) -> np.ndarray | None:  # fmt: skip
    folds = [fold._replace(test=fold.test[: _SEARCH_ROWS // len(folds[:3])]) for fold in folds[:3]]
    scaled = [ScaledFold(rows, fold, scaling, unscaled) for fold in folds]
    importance = rows.weights[np.concatenate([fold.test for fold in folds])]

    def errors_of(weights: np.ndarray) -> np.ndarray:
        polls = [Trial(fold, metric, weights, engine).poll(ks, weightings) for fold in scaled]
        errors = np.concatenate([poll.errors for poll in polls], axis=-1).reshape(-1, len(importance))
        errors = errors * importance
        return errors[errors.sum(axis=1).argmin()]

    weights = np.ones(rows.points.shape[1])
    errors = errors_of(weights)
    for done in range(_PASSES):
        before = weights
        for column in range(min(len(weights), 24)):
            for factor in _FACTOR, 1 / _FACTOR:
                proposal = weights.copy()
                proposal[column] *= factor
                proposed = errors_of(proposal)
                gains = errors - proposed
                if gains.mean() * len(gains) ** 0.5 > _STEP_EVIDENCE * gains.std():
                    weights, errors = proposal, proposed
                    break
            progress((done + (column + 1) / len(weights)) / _PASSES)
        if weights is before:
            break
    return None if (weights == 1).all() else weights
