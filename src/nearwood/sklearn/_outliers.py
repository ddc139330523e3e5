"""The local outlier factor (Breunig et al., 2000): how much denser a row's neighbours lie than it does."""

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from ._drop_in import Metric, Table
from ._searching import Nearest


def _scores_new_rows(model: "LocalOutlierFactor") -> bool:
    return model._check_novelty_score_samples()


class LocalOutlierFactor(Nearest, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor` on a nearwood tree, with `device`."""

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, object] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors, algorithm=algorithm, leaf_size=leaf_size, metric=metric, p=p,
            metric_params=metric_params, contamination=contamination, novelty=novelty, n_jobs=n_jobs,
        )  # fmt: skip
        self.device = device

    @available_if(_scores_new_rows)
    def score_samples(self, X: Table) -> np.ndarray:
        """The negated outlier factor of each new row: about -1 for a usual one, and lower for an odd one."""
        # scikit-learn's makes an array of X first, which loses its column names and masks unchecked.
        distances, rows = self.kneighbors(X, self.n_neighbors_)
        scores = -self._lrd[rows].mean(axis=1) / self._local_reachability_density(distances, rows)
        return scores.astype(self._lrd.dtype, copy=False)
