"""SciPy's arguments, shapes and padding over a nearwood index."""

import math
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._core.archive import Archive, check_version
from .._core.columns import Header, Names, column_order, names_of
from .._core.contents import checked_contents
from .._core.results import MISSING
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.validate import as_choice
from .._search.histogram import PairWeights
from ._arguments import as_float, as_floats, as_ranks, as_threads, as_weights, in_order, read_only
from ._containers import MATRIX_TYPES, lists_of, matrix_of, set_of
from ._view import View

_MOST_VIEWS = 16
_KIND, _VERSION = "SciPy tree", 1
OtherTree: TypeAlias = Any  #: one of ours, or one of SciPy's


def _added_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that a subclass or the caller has set."""
    return {name: value for name, value in attributes.items() if not hasattr(cKDTree, name)}


class cKDTree:
    """`scipy.spatial.cKDTree`, with exact answers whatever `eps` is, and ties going to the lower index.

    `leafsize`, `compact_nodes` and `balanced_tree` only shape SciPy's tree, and have no effect here.
    A tree built from a data frame matches the columns of queries and of other trees by name.

    Attributes:
        data, n, m, leafsize, boxsize, mins, maxes, indices: As in SciPy. There is no `tree` or `size`.
    """

    __slots__ = (
        "__dict__", "__weakref__", "_boxsize", "_contents", "_data", "_labels", "_leafsize", "_m", "_n",
        "_names", "_views",
    )  # fmt: skip
    _index_type: type = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points, names = as_floats(data, "data"), names_of(data)
        if points.ndim != 2:
            raise ValueError(f"data must have shape (n, m), not {points.shape}")
        if int(leafsize) < 1:
            raise ValueError(f"leafsize must be at least 1, not {leafsize}")
        sides = None
        if boxsize is not None:
            sides = np.broadcast_to(in_order(names, boxsize, "boxsize"), points.shape[1]).copy()
        self._build(points.copy() if copy_data else points, int(leafsize), sides, names)
        self._labels = labels_of(data)
        if sides is not None and (outside := (sides > 0) & ((self.mins < 0) | (self.maxes >= sides))).any():
            raise ValueError(f"column {outside.argmax()} of data has values outside [0, boxsize)")

    def _build(
        self, data: np.ndarray, leafsize: int, boxsize: np.ndarray | None, names: Names | None
    ) -> None:
        self._data, self._leafsize, self._boxsize, self._names = data, leafsize, boxsize, names
        (self._n, self._m), self._labels = data.shape, None
        period = (
            None if boxsize is None or (boxsize <= 0).all() else np.where(boxsize <= 0, math.inf, boxsize)
        )
        self._contents = checked_contents(data, "euclidean", None, period, "variance", "auto", None)
        self._views: dict[tuple[float, int | None], View] = {}

    def __getstate__(self) -> dict[str, Any]:
        added = _added_attributes(vars(self))
        boxsize = None if self._boxsize is None else self._boxsize.tolist()
        fields = {"leafsize": self._leafsize, "boxsize": boxsize, "columns": self._names, "added": added}
        return Archive(_KIND, _VERSION, fields, {"points": self._points()})._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "data" in state:  # release 0.1.0 pickled the attributes
            fields = state | {"columns": None, "added": _added_attributes(state)}
            state = Archive(_KIND, 0, fields, {"points": state["data"]})._asdict()
        archive = Archive(**state)
        check_version(archive, _KIND, _VERSION, "the pickle")
        leafsize, boxsize, names = (archive.fields[name] for name in ("leafsize", "boxsize", "columns"))
        vars(self).update(archive.fields["added"])
        self._build(archive.arrays["points"], leafsize, None if boxsize is None else np.array(boxsize), names)

    # ---- Attributes, which cannot be set

    data = property(lambda self: read_only(self._data))
    n = property(lambda self: self._n)
    m = property(lambda self: self._m)
    leafsize = property(lambda self: self._leafsize)
    boxsize = property(lambda self: None if self._boxsize is None else read_only(self._boxsize))
    mins = property(lambda self: read_only(self._bounds[0]))
    maxes = property(lambda self: read_only(self._bounds[1]))
    indices = property(lambda self: read_only(self._indices))

    @property
    def tree(self) -> NoReturn:
        raise AttributeError("nearwood's index has none of SciPy's nodes, so there is no `tree` or `size`")

    size = tree

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        points = self._points() if self._n else np.zeros((1, self._m))
        return points.min(axis=0), points.max(axis=0)

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.arange(self._n)

    # ---- Arguments

    def _points(self) -> np.ndarray:
        """The points as they were at the build. The caller may have written to `data` since."""
        return self._contents.points()

    def _view(self, p: float, workers: int | None = 1) -> View:
        key = as_float(p, "p"), workers
        view = self._views.get(key)
        if view is None:
            if len(self._views) >= _MOST_VIEWS:
                self._views.clear()
            view = self._views[key] = View(self._contents, key[0], as_threads(workers))
        return view

    def _as_queries(self, x: ArrayLike) -> np.ndarray:
        x = in_order(self._names, x, "x")
        if x.shape[-1] != self._m:
            raise ValueError(f"x must consist of vectors of length {self._m}, but has shape {x.shape}")
        return x

    def _as_other(self, other: OtherTree) -> "cKDTree":
        """The other tree as one of ours, with this tree's order of columns and periodic box."""
        if not hasattr(other, "query_ball_tree"):
            raise TypeError(f"other must be a KDTree, not {type(other).__name__}")
        if other.data.shape[1] != self._m:
            raise ValueError(f"the trees have different dimensionality: {self._m} and {other.data.shape[1]}")
        points = other.data
        if isinstance(other, cKDTree):
            order = column_order(self._names, Header(other._names or ()), "other")
            if order is None and np.array_equal(np.asarray(other._boxsize), np.asarray(self._boxsize)):
                return other
            points = other._points()[:, order or slice(None)]
        twin = cKDTree.__new__(cKDTree)
        twin._build(points, self._leafsize, self._boxsize, None)
        return twin

    # ---- Queries

    def query(
        self,
        x: ArrayLike,
        k: ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """Distances and indices of the k nearest points, or of those whose ranks (from 1) `k` lists.

        Only points strictly nearer than `distance_upper_bound` count. A missing neighbour has an
        infinite distance and the index `n`. For `k=1`, the results have no last axis.
        """
        count, columns = (k, None) if type(k) is int and k > 0 else as_ranks(k)
        x, bound = self._as_queries(x), as_float(distance_upper_bound, "distance_upper_bound")
        if columns is not None:  # a rank far past the last point must not cost memory
            count, columns = min(count, self._n + 1), np.minimum(columns, self._n)
        rows = x if x.ndim < 3 else x.reshape(-1, self._m)
        distances, ids = self._view(p, workers).nearest(rows, count, bound)
        if count > self._n or bound != math.inf:
            np.putmask(ids, ids == MISSING, self._n)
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

        With `return_sorted=False`, they are in no stated order. With `return_length`, how many there are.
        """
        labels, x, view = labels_of(x), self._as_queries(x), self._view(p, workers)
        rows, shape = x.reshape(-1, self._m), x.shape[:-1]
        if isinstance(r, float | int):
            r = float(r)
        else:
            radii = as_floats(in_order_of_rows(labels if shape else None, r, "r", "x"), "r")
            r = np.broadcast_to(radii, shape).reshape(-1) if np.ndim(r) else radii.item()
        if return_length:
            return view.count(rows, r).reshape(shape)[()]
        hits = view.within(rows, r, ordered=return_sorted is None or bool(return_sorted))
        if not shape:
            return hits.ids.tolist()
        return np.fromiter(lists_of(hits, self._n), object, len(rows)).reshape(shape)

    def query_ball_tree(
        self, other: OtherTree, r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point of this tree, the ascending indices of the points of `other` within `r`."""
        tree = self._as_other(other)
        return lists_of(tree._view(p).within(self._points(), as_float(r, "r")), tree.n)

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs of indices i < j within `r` of each other: a "set", or an ascending "ndarray"."""
        as_choice(output_type, ("set", "ndarray"), "output_type")
        pairs = self._view(p).pairs(as_float(r, "r"))
        return set_of(pairs) if output_type == "set" else pairs

    def count_neighbors(
        self,
        other: OtherTree,
        r: ArrayLike,
        p: float = 2.0,
        weights: ArrayLike | tuple | None = None,
        cumulative: bool = True,
    ) -> Any:
        """How many pairs of a point of this tree and one of `other` lie within each `r`.

        Args:
            weights: A tuple of the weights of this tree's points and of the other's, either of which may
                be None, or one array if `other` is this tree. A pair counts for the product.
            cumulative: If false, `r` must not decrease, and each count leaves out those before it.
        """
        if np.ndim(r) > 1:
            raise ValueError(f"r must be one number or a 1-D array, not shape {np.shape(r)}")
        radii = as_floats(r, "r")
        if not cumulative and not (radii[:-1] <= radii[1:]).all():
            raise ValueError("r must be non-decreasing unless the count is cumulative")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("two different trees need their weights as a tuple of two arrays")
            weights = weights, weights
        tree, (ours, theirs) = self._as_other(other), weights
        ours = as_weights(ours, self._labels, self.n)
        sides = (self, ours), (tree, as_weights(theirs, getattr(other, "_labels", None), tree.n))
        (smaller, of_smaller), (larger, of_larger) = sorted(sides, key=lambda side: side[0].n)
        edges, places = np.unique(np.fmax(radii, -1), return_inverse=True)
        bins = larger._view(p).histogram(smaller._points(), edges, PairWeights(of_smaller, of_larger))
        totals = (bins.cumsum() if cumulative else bins)[places]
        if not cumulative:
            totals[1:][places[1:] == places[:-1]] = 0
        if np.ndim(r):
            return totals
        return totals[0] if totals.dtype.kind == "f" else int(totals[0])

    def sparse_distance_matrix(
        self, other: OtherTree, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to `max_distance` from this tree's points to those of `other`.

        `output_type` is "dok_array", "coo_array", "dok_matrix", "coo_matrix", "dict", or "ndarray" for
        records of i, j and v.
        """
        as_choice(output_type, MATRIX_TYPES, "output_type")
        tree, radius = self._as_other(other), as_float(max_distance, "max_distance")
        hits = tree._view(p).within(self._points(), radius, ranked=True, ordered=False)
        return matrix_of(hits, tree.n, output_type)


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
