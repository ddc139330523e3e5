"""The drop-in for kernel density estimates."""

import sys
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors

from nearwood._core.validate import refuse_masks_and_units

from ._metrics import WithMetric
from ._trees import BallTree, KDTree


class KernelDensity(WithMetric, neighbors.KernelDensity):
    """`sklearn.neighbors.KernelDensity` on a nearwood tree."""

    _FITTED = "tree_"
    tree_: KDTree | BallTree

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows of `X`. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_fit(X)
            refuse_masks_and_units(sample_weight, "sample_weight")
            self._validate_params()
            with self._replacing(self._stand_ins() | {"leaf_size": sys.maxsize // 2}):  # it builds one leaf
                theirs = super().fit(X, y, sample_weight).tree_
            self.tree_ = (KDTree if type(theirs).__name__ == "KDTree" else BallTree)(
                np.asarray(theirs.data), self.leaf_size, self.metric, theirs.sample_weight,
                **self.metric_params or {},
            )  # fmt: skip
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log of the density at each row."""
        self._check_rows(X)
        return super().score_samples(X)
