"""Drop-ins that predict from the k nearest training rows."""

from typing import Self

import numpy as np
from sklearn import neighbors

from .._learn.time_targets import time_after
from .._learn.votes.rules import class_shares, majority, neighbour_weights, square_root_rule, weighted_mean
from ._drop_in import Table
from ._growing import GrowingClassifier, GrowingRegressor
from ._parameters import with_device
from ._searching import Nearest


@with_device
class KNeighborsClassifier(Nearest, GrowingClassifier, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier` on a nearwood tree, with `partial_fit` and `device`.

    `n_neighbors` may also be "sqrt": the largest odd number up to the square root of the smallest class's
    size, at most 9. `n_neighbors_` is the number that vote. A tied vote goes to the smallest label.
    """

    _sqrt_k = 0  #: found when first needed

    def _stand_ins(self) -> dict[str, object]:
        by_rule = isinstance(self.n_neighbors, str) and self.n_neighbors == "sqrt"
        return super()._stand_ins() | ({"n_neighbors": None} if by_rule else {})

    def _relabelled(self) -> Self:
        self._sqrt_k = 0
        return self

    @property
    def n_neighbors_(self) -> int:
        outputs = self._outputs()  # an AttributeError before fitting, as for any fitted attribute
        if self.n_neighbors != "sqrt":
            return self.n_neighbors
        self._sqrt_k = self._sqrt_k or min(square_root_rule(np.bincount(numbers)) for _, numbers in outputs)
        return self._sqrt_k

    def _count(self, n_neighbors: int | None) -> int:
        return self.n_neighbors_ if n_neighbors is None else n_neighbors

    def _votes(self, X: Table | None) -> tuple[np.ndarray, np.ndarray | None]:
        distances, rows = self.kneighbors(X)
        weights = neighbour_weights(distances, self.weights)
        if weights is not None and callable(self.weights) and not weights.any(axis=1).all():
            super().predict(X)  # scikit-learn words the error
        return rows, weights

    def predict(self, X: Table | None) -> np.ndarray:
        """The label with the most votes for each row. With None, each training row is left out in turn."""
        rows, weights = self._votes(X)
        labels = [names[majority(numbers[rows], weights, len(names))] for names, numbers in self._outputs()]
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Table | None) -> np.ndarray | list[np.ndarray]:
        """Each class's share of the vote, in the order of `classes_`. Several outputs give a list."""
        rows, weights = self._votes(X)
        shares = [class_shares(numbers[rows], weights, len(classes)) for classes, numbers in self._outputs()]
        return shares if self.outputs_2d_ else shares[0]


@with_device
class KNeighborsRegressor(Nearest, GrowingRegressor, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor` on a nearwood tree, with `partial_fit` and `device`."""

    def predict(self, X: Table | None) -> np.ndarray:
        """The mean target of each row's neighbours. With None, each training row is left out in turn."""
        distances, rows = self.kneighbors(X)
        means = weighted_mean(self._y[rows], neighbour_weights(distances, self.weights))
        return time_after(self._origin, means)
