"""The drop-in for DBSCAN."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import cluster
from sklearn.utils.validation import validate_data

from .._core.row_labels import in_order_of_rows, labels_of
from .._core.validate import refuse_masks_and_units
from ._drop_in import Table
from ._estimator import sample_weights
from ._metrics import Clusterer
from ._parameters import in_place_of


class DBSCAN(Clusterer, cluster.DBSCAN):
    """`sklearn.cluster.DBSCAN` on a nearwood tree, with the same labels. No list of neighbours is kept."""

    def fit(self, X: Table, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_fit(X)
            refuse_masks_and_units(sample_weight, "sample_weight")
            sample_weight = in_order_of_rows(labels_of(X), sample_weight, "sample_weight", "X")
            self._validate_params()
            if not self._fit_on_tree(X, sample_weight):
                super().fit(X, y, sample_weight)
        return self

    def _fit_on_tree(self, X: Table, sample_weight: ArrayLike | None) -> bool:
        given = self.metric_params or {}
        parameters = ({"p": self.p} if self.metric == "minkowski" else {}) | given
        twice = self.p is not None and "p" in given  # scikit-learn warns of that
        if twice or not self._tree_takes(X, parameters):
            return False
        points = validate_data(self, X)
        index = self._whole_index(points, parameters)
        if index is None or not index.can_cluster(self.eps):
            return False
        weights = None if sample_weight is None else sample_weights(sample_weight, len(points))
        self.labels_, core = index.clusters(float(self.eps), int(self.min_samples), weights)
        self.core_sample_indices_ = rows = np.flatnonzero(core)
        self.components_ = points.take(rows, axis=0) if len(rows) else np.empty((0, points.shape[1]))
        return True


@in_place_of(cluster.dbscan, device=False)
def dbscan(X: Table, sample_weight: ArrayLike | None, **parameters: Any) -> tuple[np.ndarray, np.ndarray]:
    """`sklearn.cluster.dbscan`: the row numbers of the core points, and each row's label."""
    model = DBSCAN(**parameters).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
