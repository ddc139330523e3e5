"""The drop-in for kernel density estimates."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.utils.validation import check_non_negative, validate_data

from .._core.row_labels import in_order_of_rows, labels_of
from ._estimator import sample_weights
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
            self._validate_params()
            with self._replacing(self._stand_ins()):
                algorithm = self._choose_algorithm(self.algorithm, self.metric)
            points = validate_data(self, X, dtype=(np.float64, np.float32))
            if sample_weight is not None:
                in_order = in_order_of_rows(labels_of(X), sample_weight, "sample_weight", "X")
                check_non_negative(sample_weight := sample_weights(in_order, len(points)), "`sample_weight`")
            self.bandwidth_ = self._bandwidth_for(*points.shape)
            kind = KDTree if algorithm == "kd_tree" else BallTree
            self.tree_ = kind(points, self.leaf_size, self.metric, sample_weight, **self.metric_params or {})
        return self

    def _bandwidth_for(self, rows: int, columns: int) -> float:
        if not isinstance(self.bandwidth, str):
            return self.bandwidth
        return (rows if self.bandwidth == "scott" else rows * (columns + 2) / 4) ** (-1 / (columns + 4))

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log of the density at each row."""
        self._check_rows(X)
        return super().score_samples(X)
