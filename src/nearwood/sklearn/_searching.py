"""The drop-ins' searches: for the k nearest rows, and for those within a radius."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._core.results import Hits
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.validate import refuse_masks_and_units
from .._indexes.rows import Index, in_order_of_row
from ._drop_in import DropIn, Sparse, Table
from ._index import ragged

#: Distances and row numbers, or only the row numbers.
Found = tuple[np.ndarray, np.ndarray] | np.ndarray


def one_or_many(radius: ArrayLike) -> ArrayLike:
    """In scikit-learn, an array of one radius serves every query."""
    return radius if type(radius) is float or np.shape(radius) != (1,) else np.ravel(radius)[0]


class Nearest(DropIn):
    def _count(self, n_neighbors: int | None) -> int:
        return self.n_neighbors if n_neighbors is None else n_neighbors

    def kneighbors(
        self, X: Table | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Found:
        """The distances to each row's nearest training rows, and their row numbers, nearest first.

        Of rows at equal distance, the earlier is nearer. Without `X`, the queries are the training rows,
        and none is its own neighbour.
        """
        index = self._index_for(X)
        k = self._count(n_neighbors)
        if index is None or not (isinstance(k, Integral) and 0 < int(k) <= self.n_samples_fit_ - (X is None)):
            return super().kneighbors(X, k, return_distance)  # which also words the errors
        distances, rows = index.nearest(self._queries(X), int(k))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Table | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Sparse:
        """`kneighbors` as a sparse matrix of ones or, with `mode="distance"`, of distances."""
        check_is_fitted(self)
        return super().kneighbors_graph(X, self._count(n_neighbors), mode)


class InRadius(DropIn):
    def _hits(self, index: Index, X: Table | None, radius: ArrayLike | None = None) -> Hits:
        return index.within(self._queries(X), self.radius if radius is None else radius)

    def radius_neighbors(
        self,
        X: Table | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Found:
        """The distances to the training rows within `radius` of each row, and their row numbers.

        Each is an array of arrays, in order of row number or, with `sort_results`, nearest first. Without
        `X`, the queries are the training rows, and none is its own neighbour.
        """
        index = self._index_for(X)
        refuse_masks_and_units(self.radius if radius is None else radius, "radius")
        if radius is not None:
            rows = self._row_labels if X is None else labels_of(X)
            radius = one_or_many(in_order_of_rows(rows, radius, "radius", "X"))
        if index is None or (sort_results and not return_distance):
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        if not return_distance:
            hits = index.rows_within(self._queries(X), self.radius if radius is None else radius)
            return ragged(hits.ids, hits.offsets)
        hits = self._hits(index, X, radius)
        hits = hits if sort_results else in_order_of_row(hits, self.n_samples_fit_)
        return ragged(hits.distances, hits.offsets), ragged(hits.ids, hits.offsets)
