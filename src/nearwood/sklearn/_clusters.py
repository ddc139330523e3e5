"""The drop-ins for DBSCAN and HDBSCAN."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import cluster
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.validation import check_array, validate_data

from .._core.results import SpanningTree
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.validate import refuse_masks_and_units
from .._devices import hardware_for
from .._indexes.rows import Index
from .._jobs.hierarchy import Dendrogram, Selection, dendrogram_of, flat_clusters
from .._search.unique_rows import find_unique_rows
from ._drop_in import Table
from ._estimator import sample_weights
from ._metrics import Parameters, WithMetric, check_angles, index_for, tree_has, usual_name
from ._parameters import in_place_of

_HAS_INFINITY, _HAS_NAN = -2, -3  # scikit-learn's labels for such rows
_MEGABYTES_OF_DISTANCES = 4  # at a time
_MERGE = [("left_node", np.intp), ("right_node", np.intp), ("value", float), ("cluster_size", np.intp)]


class Clusterer(WithMetric):
    """Needs its index only while it is fitted."""

    _FITTED = "labels_"

    def _tree_takes(self, X: object, parameters: Parameters | None) -> bool:
        return not issparse(X) and tree_has(self.metric, parameters, self.algorithm)

    def _whole_index(self, points: np.ndarray, parameters: Parameters | None) -> Index | None:
        """An index of all these rows, or None where scikit-learn must cluster them."""
        check_angles(points, self.metric)
        return index_for(points, self.metric, parameters, hardware_for("cpu", self.n_jobs))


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


def _merges_of(tree: Dendrogram) -> np.ndarray:
    """In the form that scikit-learn's `dbscan_clustering` cuts."""
    merges = np.empty(len(tree.distances), _MERGE)
    merges["left_node"], merges["right_node"] = tree.children.T
    merges["value"], merges["cluster_size"] = tree.distances, tree.sizes[len(merges) + 1 :]
    return merges


def _over_all_rows(edges: SpanningTree, finite: np.ndarray) -> SpanningTree:
    """From the tree of the finite rows. The others join it at an infinite distance."""
    kept, others = np.flatnonzero(finite), np.flatnonzero(~finite)
    joins = np.column_stack([others, np.full(len(others), kept[0])])
    distances = np.append(edges.distances, np.full(len(others), np.inf))
    return SpanningTree(distances, np.vstack([kept[edges.pairs], joins]))


def _first_copies(X: Table) -> np.ndarray:
    """For each row of points or of distances, the first that equals it."""
    rows = check_array(X, accept_sparse=True, ensure_all_finite=False)
    if not issparse(rows):
        return find_unique_rows(rows).first_copies
    rows, seen = rows.tolil(), dict[tuple, int]()
    return np.array([seen.setdefault((*rows.rows[at], *cells), at) for at, cells in enumerate(rows.data)])


class HDBSCAN(Clusterer, cluster.HDBSCAN):
    """`sklearn.cluster.HDBSCAN` on a nearwood tree. Clusters are numbered in order of their first rows."""

    labels_: np.ndarray
    centroids_: np.ndarray
    medoids_: np.ndarray

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`. A fit that fails leaves the model as it was."""
        with self._all_or_nothing():
            self._start_fit(X)
            self._validate_params()
            if not (self.alpha == 1 and self._tree_takes(X, self.metric_params) and self._fit_on_tree(X)):
                super().fit(X)  # which also words the errors
                self._relabel(_first_copies(X))
            elif self.copy == "warn":  # the words start as scikit-learn's do, so that existing filters match
                message = "The default value of `copy` will change from False to True in 1.10."
                warnings.warn(f"{message} Pass copy=True to silence this.", FutureWarning, stacklevel=2)
        return self

    def _fit_on_tree(self, X: ArrayLike) -> bool:
        rows = validate_data(self, X, dtype=(np.float64, np.float32), ensure_all_finite=False)
        cells = np.isfinite(rows)
        finite = None if cells.all() else cells.all(axis=1)
        points = rows if finite is None else rows[finite]
        min_points = int(self.min_samples or self.min_cluster_size)
        index = self._whole_index(points, self.metric_params) if len(points) else None
        if index is None or len(index.tree) < max(min_points, 2):
            return False
        edges = index.spanning_tree(min_points)
        tree = dendrogram_of(*edges)
        self.labels_, self.probabilities_ = flat_clusters(tree, self._selection(), index.first_copies())
        if self.store_centers:
            self._find_centres(points.astype(np.float64, copy=False))
        if finite is not None:
            self._label_other_rows(finite, np.isnan(rows).any(axis=1))
            tree = dendrogram_of(*_over_all_rows(edges, finite))
        self._single_linkage_tree_ = _merges_of(tree)
        return True

    def _relabel(self, first_copies: np.ndarray) -> None:
        """As on the tree: a row goes with its first copy, and clusters are in order of their first rows."""
        self.labels_, self.probabilities_ = self.labels_[first_copies], self.probabilities_[first_copies]
        clustered = self.labels_ >= 0
        kept, firsts, places = np.unique(self.labels_[clustered], return_index=True, return_inverse=True)
        self.labels_[clustered], order = firsts.argsort().argsort()[places], kept[firsts.argsort()]
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = self.centroids_[order]
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = self.medoids_[order]

    def _selection(self) -> Selection:
        return Selection(
            self.min_cluster_size, self.max_cluster_size, self.cluster_selection_method == "leaf",
            self.cluster_selection_epsilon, bool(self.allow_single_cluster),
        )  # fmt: skip

    def _label_other_rows(self, finite: np.ndarray, has_nan: np.ndarray) -> None:
        labels, strengths = np.where(has_nan, _HAS_NAN, _HAS_INFINITY), np.where(has_nan, np.nan, 0)
        labels[finite], strengths[finite] = self.labels_, self.probabilities_
        self.labels_, self.probabilities_ = labels, strengths

    def _find_centres(self, points: np.ndarray) -> None:
        """Each row counts as much as it belongs to its cluster."""
        order = self.labels_.argsort(kind="stable")
        starts = self.labels_[order].searchsorted(np.arange(self.labels_.max() + 1))
        members = [(points[rows], self.probabilities_[rows]) for rows in np.split(order, starts)[1:]]
        shape = len(members), points.shape[1]
        if self.store_centers != "medoid":
            self.centroids_ = np.reshape([self._centroid(rows, weights) for rows, weights in members], shape)
        if self.store_centers != "centroid":
            self.medoids_ = np.reshape([self._medoid(rows, weights) for rows, weights in members], shape)

    def _centroid(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.metric != "haversine" or np.ptp(rows[:, 1]) <= np.pi:
            return np.average(rows, 0, weights)
        # Longitudes have no mean across their seam or around a pole, but the unit vectors do.
        (latitudes, longitudes), west = rows.T, -np.pi if rows[:, 1].min() < 0 else 0
        equatorial = np.average(np.cos(latitudes) * np.exp(1j * longitudes), 0, weights)
        latitude = np.arctan2(np.average(np.sin(latitudes), 0, weights), abs(equatorial))
        return np.array([latitude, (np.angle(equatorial) - west) % (2 * np.pi) + west])

    def _medoid(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        unique, parameters = find_unique_rows(rows), self.metric_params or {}
        rows, weights = rows[unique.first_rows], np.bincount(unique.of_row, weights)
        metric, megabytes = usual_name(self.metric), _MEGABYTES_OF_DISTANCES + len(rows) / 2**17
        chunks = pairwise_distances_chunked(rows, metric=metric, working_memory=megabytes, **parameters)
        return rows[np.concatenate([(distances * weights).sum(axis=1) for distances in chunks]).argmin()]
