"""SciPy's arguments, shapes and padding over a nearwood index."""

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._contents import checked_contents
from .._results import MISSING
from .._runtime.machine import default_workers
from .._validate import as_choice
from ._containers import lists_of, matrix_of, set_of
from ._view import View

_MOST_VIEWS = 16


def _as_floats(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("KDTree does not work with complex data")
    return np.ascontiguousarray(array, np.float64)


def _as_threads(workers: int | None) -> int:
    count = 1 if workers is None else operator.index(workers)
    if count < 1 and count != -1:
        raise ValueError(f"workers must be -1 or positive, not {count}")
    return default_workers() if count == -1 else count


def _as_ranks(k: Any) -> tuple[int, np.ndarray | None]:
    """How many neighbours to find, and which columns of them to give if not all."""
    ranks = np.asarray(k)
    if (
        ranks.dtype.kind not in "iufb"
        or ranks.ndim > 1
        or not ranks.size
        or (ranks % 1).any()
        or ranks.min() < 1
    ):
        raise ValueError(f"k must be an integer or a sequence of integers, from 1 up, not {k!r:.60}")
    return int(ranks.max()), ranks.astype(np.intp) - 1 if ranks.ndim else None


def _as_weights(weights: Any, n: int) -> np.ndarray | None:
    if weights is not None and (weights := _as_floats(weights)).shape != (n,):
        raise ValueError(f"weights must have one entry for each of the {n} points, not shape {weights.shape}")
    return weights


class cKDTree:
    """`scipy.spatial.cKDTree`, with exact answers whatever `eps` is, and ties going to the lower index.

    `leafsize`, `compact_nodes` and `balanced_tree` only shape SciPy's tree, and have no effect here.

    Attributes:
        data, n, m, leafsize, boxsize, mins, maxes, indices: As in SciPy. There is no `tree` or `size`.
    """

    _index_type: Any = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        self.data, self.leafsize = _as_floats(data), int(leafsize)
        if self.data.ndim != 2:
            raise ValueError(f"data must have shape (n, m), not {self.data.shape}")
        if self.leafsize < 1:
            raise ValueError(f"leafsize must be at least 1, not {leafsize}")
        if copy_data:
            self.data = self.data.copy()
        self.n, self.m = self.data.shape
        self.boxsize = None if boxsize is None else np.broadcast_to(_as_floats(boxsize), self.m).copy()
        self._build()
        if self.boxsize is not None:
            outside = (self.boxsize > 0) & ((self.mins < 0) | (self.maxes >= self.boxsize))
            if outside.any():
                raise ValueError(f"column {outside.argmax()} of data has values outside [0, boxsize)")

    def _build(self) -> None:
        period = None
        if self.boxsize is not None and not (self.boxsize <= 0).all():
            period = np.where(self.boxsize <= 0, math.inf, self.boxsize)
        self._contents = checked_contents(self.data, "euclidean", None, period, "variance", "auto", None)
        self._views: dict[tuple[float, int | None], View] = {}

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_contents", "_views")}
        return state | {"data": self._points()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build()

    @cached_property
    def mins(self) -> np.ndarray:
        return self._points().min(axis=0) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> np.ndarray:
        return self._points().max(axis=0) if self.n else np.zeros(self.m)

    @cached_property
    def indices(self) -> np.ndarray:
        return np.arange(self.n)

    # ---- Arguments

    def _points(self) -> np.ndarray:
        """The points as they were at the build. The caller may have written to `data` since."""
        return self._contents.given_points(self._contents.labels())

    def _view(self, p: float, workers: int | None = 1) -> View:
        key = float(p), workers
        view = self._views.get(key)
        if view is None:
            if len(self._views) >= _MOST_VIEWS:
                self._views.clear()
            view = self._views[key] = View(self._contents, key[0], _as_threads(workers))
        return view

    def _as_queries(self, x: ArrayLike) -> np.ndarray:
        x = _as_floats(x)
        if x.shape[-1] != self.m:
            raise ValueError(f"x must consist of vectors of length {self.m}, but has shape {x.shape}")
        return x

    def _as_other(self, other: Any) -> "cKDTree":
        """The other tree, ours or SciPy's, as one of ours with this tree's periodic box."""
        if not hasattr(other, "query_ball_tree"):
            raise TypeError(f"other must be a KDTree, not {type(other).__name__}")
        if other.m != self.m:
            raise ValueError(f"the trees have different dimensionality: {self.m} and {other.m}")
        ours = isinstance(other, cKDTree)
        if ours and np.array_equal(np.asarray(other.boxsize), np.asarray(self.boxsize)):
            return other
        twin = cKDTree.__new__(cKDTree)
        data = other._points() if ours else other.data
        twin.__setstate__({"data": data, "n": other.n, "m": other.m, "boxsize": self.boxsize})
        return twin

    # ---- Queries

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """Distances and indices of the k nearest points, or of those whose ranks (from 1) `k` lists.

        Only points strictly nearer than `distance_upper_bound` count. A missing neighbour has an
        infinite distance and the index `n`. For `k=1`, the results have no last axis.
        """
        count, columns = (k, None) if type(k) is int and k > 0 else _as_ranks(k)
        x, bound = self._as_queries(x), float(distance_upper_bound)
        if columns is not None:  # a rank far past the last point must not cost memory
            count, columns = min(count, self.n + 1), np.minimum(columns, self.n)
        rows = x if x.ndim < 3 else x.reshape(-1, self.m)
        distances, ids = self._view(p, workers).nearest(rows, count, bound)
        if count > self.n or bound != math.inf:
            np.putmask(ids, ids == MISSING, self.n)
        if columns is not None:
            distances, ids = distances.take(columns, axis=-1), ids.take(columns, axis=-1)
        squeeze = count == 1 and columns is None
        if x.ndim == 1:
            return (distances.item(), self._index_type(ids.item())) if squeeze else (distances, ids)
        shape = x.shape[:-1] if squeeze else (*x.shape[:-1], ids.shape[-1])
        return distances.reshape(shape), ids.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The ascending indices within `r` of a point, as a list, or an object array of such lists.

        With `return_length`, how many there are.
        """
        x, view = self._as_queries(x), self._view(p, workers)
        rows, shape = x.reshape(-1, self.m), x.shape[:-1]
        if isinstance(r, float | int):
            r = float(r)
        else:
            r = np.asarray(r, np.float64)
            r = np.broadcast_to(r, shape).reshape(-1) if r.ndim else r
        if return_length:
            return view.count(rows, r).reshape(shape)[()]
        hits = view.within(rows, r)
        if not shape:
            return hits.ids.tolist()
        return np.fromiter(lists_of(hits, self.n), object, len(rows)).reshape(shape)

    def query_ball_tree(self, other: Any, r: float, p: float = 2.0, eps: float = 0.0) -> list[list[int]]:
        """For each point of this tree, the ascending indices of the points of `other` within `r`."""
        return lists_of(self._as_other(other)._view(p).within(self._points(), float(r)), other.n)

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs of indices i < j within `r` of each other: a "set", or an ascending "ndarray"."""
        as_choice(output_type, ("set", "ndarray"), "output_type")
        pairs = self._view(p).pairs(r)
        return set_of(pairs) if output_type == "set" else pairs

    def count_neighbors(
        self, other: Any, r: ArrayLike, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """How many pairs of a point of this tree and one of `other` lie within each `r`.

        Args:
            weights: A tuple of the weights of this tree's points and of the other's, either of which may
                be None, or one array if `other` is this tree. A pair counts for the product.
            cumulative: If false, `r` must not decrease, and each count leaves out those before it.
        """
        if np.ndim(r) > 1:
            raise ValueError(f"r must be one number or a 1-D array, not shape {np.shape(r)}")
        radii = _as_floats(r)
        if not cumulative and not (radii[:-1] <= radii[1:]).all():
            raise ValueError("r must be non-decreasing unless the count is cumulative")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("two different trees need their weights as a tuple of two arrays")
            weights = weights, weights
        trees = self, self._as_other(other)
        sides = [(tree, _as_weights(side, tree.n)) for tree, side in zip(trees, weights, strict=True)]
        (smaller, of_smaller), (larger, of_larger) = sorted(sides, key=lambda side: side[0].n)
        edges, places = np.unique(np.fmax(radii, -1), return_inverse=True)
        bins = larger._view(p).histogram(smaller._points(), edges, (of_smaller, of_larger))
        totals = (bins.cumsum() if cumulative else bins)[places]
        if not cumulative:
            totals[1:][places[1:] == places[:-1]] = 0
        if np.ndim(r):
            return totals
        return totals[0] if totals.dtype.kind == "f" else int(totals[0])

    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to `max_distance` from this tree's points to those of `other`.

        `output_type` is "dok_matrix", "coo_matrix", "dict", or "ndarray" for records of i, j and v.
        """
        as_choice(output_type, ("dok_matrix", "coo_matrix", "dict", "ndarray"), "output_type")
        table = self._as_other(other)._view(p).entries(self._points(), float(max_distance))
        return matrix_of(table, (self.n, other.n), output_type)


class KDTree(cKDTree):
    """`scipy.spatial.KDTree`: a `cKDTree` whose `leafsize` is 10, and whose lone index is a NumPy integer."""

    _index_type = np.intp

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)


KDTree.__module__ = cKDTree.__module__ = "nearwood.scipy"  # pickles name the public place
