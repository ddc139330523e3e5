"""Drop-ins for scikit-learn's two trees.

scikit-learn's own tree is built with a single leaf, which costs one pass over the rows. That checks the
arguments, holds `data` and the weights, and words the errors. Where nearwood lacks the metric, it is built
in full and answers everything.
"""

import copyreg
import math
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.neighbors import KDTree as _TheirTree
from sklearn.utils import check_array

from .._core.archive import Archive, PlainState, check_version
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.validate import as_numbers, as_radii, refuse_masks_and_units
from .._indexes.hardware import Hardware
from .._indexes.rows import Index
from ._estimator import check_order, columns_of
from ._index import ragged
from ._metrics import (
    Metric,
    check_angles,
    check_latitude_is_first,
    check_parameter_order,
    index_for,
    only_nearwood_has,
    tree_has,
)
from ._searching import one_or_many

KIND, VERSION = "scikit-learn tree", 1
_LEAST = 1e-140  # bandwidths from this to its inverse are within the tree's range, in any unit


@lru_cache(64)
def _log_peak(kernel: str, bandwidth: float, axes: int) -> float:
    """The height that scikit-learn gives a kernel at its centre, under every metric."""
    centre = np.zeros((1, axes))
    return _TheirTree(centre).kernel_density(centre, bandwidth, kernel, return_log=True)[0]


class _Tree:
    """Always comes ahead of one of scikit-learn's trees among a class's bases."""

    _index: Index | None = None  #: None where scikit-learn searches
    _has_nodes = False
    sample_weight: Any
    sum_weight: float

    def __init__(
        self, data: ArrayLike, leaf_size: int = 40, metric: Metric = "minkowski",
        sample_weight: ArrayLike | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        for name, value in {"data": data, "sample_weight": sample_weight, **kwargs}.items():
            refuse_masks_and_units(value, name)
        check_latitude_is_first(data, metric)
        check_parameter_order(data, kwargs)
        sample_weight = in_order_of_rows(labels_of(data), sample_weight, "sample_weight", "data")
        self._points = check_array(data, dtype=(np.float64, np.float32), order="C", copy=True)
        check_angles(self._points, metric)
        self._weights = None if sample_weight is None else np.array(sample_weight, np.float64)
        if self._weights is not None and self._weights.shape != (rows := len(self._points),):
            raise ValueError(f"sample_weight must have shape ({rows},), not {self._weights.shape}")
        self._columns = columns_of(data)
        self._leaf_size, self._metric, self._parameters = leaf_size, metric, kwargs
        if tree_has(metric, kwargs) and leaf_size >= 1:
            self._build_theirs(len(self._points))
            self._index = index_for(self._points, metric, kwargs, Hardware())
        if self._index is None:
            self._with_nodes()

    @property
    def _theirs(self) -> Any:
        return super()

    def _build_theirs(self, leaf_size: int) -> None:
        metric = "euclidean" if only_nearwood_has(self._metric) else self._metric
        self._theirs.__init__(self._points, leaf_size, metric, self._weights, **self._parameters)

    def _with_nodes(self) -> Any:
        """scikit-learn's tree, built in full."""
        if not self._has_nodes:
            self._build_theirs(self._leaf_size)
            self._has_nodes = True
        return self._theirs

    def _queries(self, X: ArrayLike, **others: object) -> np.ndarray:
        for name, value in others.items():
            refuse_masks_and_units(value, name)
        # scikit-learn's checks cost many searches for one row, and nearwood refuses what is not finite.
        if not (type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size):
            refuse_masks_and_units(X, "X")
            check_order(self._columns, X, "X")
            check_latitude_is_first(X, self._metric)
            X = check_array(X, dtype=np.float64)
        assert isinstance(X, np.ndarray)
        if X.shape[1] != self._points.shape[1]:
            raise ValueError("query data dimension must match training data dimension")
        check_angles(X, self._metric)
        return X

    def _index_for(self, queries: np.ndarray) -> Index | None:
        """None where scikit-learn must answer, and then its tree is ready."""
        if self._index is not None and self._index.takes(queries):
            return self._index
        self._with_nodes()
        return None

    # ---- Questions

    def query(
        self, X: ArrayLike, k: int = 1, return_distance: bool = True, dualtree: bool = False,
        breadth_first: bool = False, sort_results: bool = True,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:  # fmt: skip
        """The distances to each row's k nearest points, and their row numbers, always nearest first."""
        index = self._index_for(queries := self._queries(X))
        if index is None or not (isinstance(k, Integral) and 0 < k <= len(self._points)):
            return self._theirs.query(queries, k, return_distance, dualtree, breadth_first, sort_results)
        distances, rows = index.nearest(queries, int(k))
        return (distances, rows) if return_distance else rows

    def query_radius(
        self, X: ArrayLike, r: ArrayLike, return_distance: bool = False, count_only: bool = False,
        sort_results: bool = False,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:  # fmt: skip
        """The row numbers of the points within `r` of each row, and with `return_distance` their distances.

        Each is an array of arrays, in order of row number or, with distances, nearest first.
        """
        index = self._index_for(queries := self._queries(X, r=r))
        r = in_order_of_rows(labels_of(X), r, "r", "X")
        if index is None or (count_only if return_distance else sort_results):
            return self._theirs.query_radius(queries, r, return_distance, count_only, sort_results)
        radii = as_radii(one_or_many(r), len(queries), "r")
        if count_only:
            return index.count_within(queries, radii)
        if not return_distance:
            hits = index.rows_within(queries, radii)
            return ragged(hits.ids, hits.offsets)
        hits = index.within(queries, radii)
        return ragged(hits.ids, hits.offsets), ragged(hits.distances, hits.offsets)

    def kernel_density(
        self, X: ArrayLike, h: float, kernel: str = "gaussian", atol: float = 0, rtol: float = 1e-8,
        breadth_first: bool = True, return_log: bool = False,
    ) -> np.ndarray:  # fmt: skip
        """The sum at each row of a kernel of bandwidth `h` around every point, times that point's weight.

        It is as exact as float64 allows, whatever `atol` and `rtol` are.
        """
        index = self._index_for(queries := self._queries(X, h=h))
        is_in_range = isinstance(h, Real) and _LEAST < h < 1 / _LEAST
        if index is None or not (is_in_range and self._weights_are_shares):
            theirs = self._with_nodes()
            return theirs.kernel_density(queries, h, kernel, atol, rtol, breadth_first, return_log)
        peak = _log_peak(kernel, float(h), self._points.shape[1]) + math.log(self.sum_weight)
        logs = index.log_mean_heights(queries, float(h), kernel, self._weights) + peak
        return logs if return_log else np.exp(logs)

    @cached_property
    def _weights_are_shares(self) -> bool:
        return self._weights is None or (self._weights.min() >= 0 and 0 < self.sum_weight < math.inf)

    def two_point_correlation(self, X: ArrayLike, r: ArrayLike, dualtree: bool = False) -> np.ndarray:
        """For each radius, in the order given, how many pairs of a row and a point are no farther apart."""
        queries, radii = self._queries(X), np.atleast_1d(as_numbers(r, "r")).astype(np.float64)
        if radii.ndim != 1 or np.isnan(radii).any():
            raise ValueError("r must be a 1-dimensional array, without NaN")
        counts, order = np.zeros(len(radii), np.intp), radii.argsort()[np.count_nonzero(radii < 0) :]
        if (index := self._index_for(queries)) is None:
            counts[order] = self._theirs.two_point_correlation(queries, radii[order], dualtree)
        elif len(order):
            counts[order] = index.count_pairs(queries, radii[order])
        return counts

    # ---- The nodes, which only scikit-learn's tree has

    def get_arrays(self) -> tuple[np.ndarray, ...]:
        """The points, and the arrays of the tree that scikit-learn builds of them."""
        return self._with_nodes().get_arrays()

    idx_array = property(lambda self: self._with_nodes().idx_array)
    node_data = property(lambda self: self._with_nodes().node_data)
    node_bounds = property(lambda self: self._with_nodes().node_bounds)

    # ---- Pickles and copies

    def __reduce__(self) -> tuple:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> PlainState:
        arguments = {"data": self._points, "leaf_size": self._leaf_size, "metric": self._metric}
        arguments |= {"sample_weight": self._weights, **self._parameters}
        return {"version": VERSION, "arguments": arguments, "columns": self._columns}

    def __setstate__(self, state: PlainState) -> None:
        check_version(Archive(KIND, state["version"], {}, {}), KIND, VERSION, "the pickle")
        _Tree.__init__(self, **state["arguments"])
        self._columns = state["columns"]


class KDTree(_Tree, neighbors.KDTree):
    """`sklearn.neighbors.KDTree` on a nearwood tree. Of points at equal distance, the earlier is nearer."""


class BallTree(_Tree, neighbors.BallTree):
    """`sklearn.neighbors.BallTree` on a nearwood tree. Of points at equal distance, the earlier is nearer."""
