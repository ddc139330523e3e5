"""The public class."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy as cp
import numpy as np

from .._core.archive import Archive, check_version
from .._core.columns import names_of
from .._core.refusals import refuse_the_rest
from .._core.results import Hits, Neighbors
from .._core.row_labels import RowLabels
from .._core.validate import as_count, as_ids, as_one_id
from .._kdtree import KDTree as FullTree
from ._arrays import NUMPY, device_of, in_library, library_of, on_host, working_on
from ._contents import Contents
from ._queries import Search

_KIND, _VERSION = "GPU tree", 1


class KDTree:
    """A fixed set of points on a GPU, with the searches and the exact answers of `nearwood.KDTree`.

    A point's id is its row number. Results are arrays of the queries' library: CuPy and PyTorch
    results stay on the device, and anything in host memory gets NumPy arrays. Without queries,
    the library of the points decides. Work is queued on that library's current stream, and is
    done when the call returns. The tree copies the points, and may be used from several threads.

    Args:
        points: (n, d) numbers. The tree lives on their GPU, or else on CuPy's current one. If they are a
            data frame, the columns of queries are matched to theirs by name.
        metric: "euclidean", "manhattan", "chebyshev" or "cosine" (1 - cos).
    """

    def __init__(self, points: Any, metric: str = "euclidean") -> None:
        self._library, self._device = library_of(points), device_of(points)
        with working_on(self._device, self._library):
            self._contents = Contents(points, metric, names_of(points))

    @contextmanager
    def _search(self, queries: Any, allowed: Any, radius: Any, radius_name: str) -> Iterator[Search]:
        library = self._library if queries is None else library_of(queries)
        # These may come from another library than the queries, so they are read before the stream changes.
        allowed, radius = on_host(allowed, "allowed"), on_host(radius, radius_name)
        with working_on(self._device, library):
            yield Search(self._contents, queries, allowed, library).limit_to(radius, radius_name)

    def nearest(
        self, queries: Any = None, k: int = 1, *, max_distance: Any = None, allowed: Any = None
    ) -> Neighbors:
        """The k nearest points to each query, nearest first. See `nearwood.KDTree.nearest`."""
        return self._best(queries, k, max_distance, allowed, far=False)

    def farthest(
        self, queries: Any = None, k: int = 1, *, max_distance: Any = None, allowed: Any = None
    ) -> Neighbors:
        """The k farthest points from each query, farthest first. The arguments are those of `nearest`."""
        return self._best(queries, k, max_distance, allowed, far=True)

    def _best(self, queries: Any, k: int, max_distance: Any, allowed: Any, far: bool) -> Neighbors:
        k = as_count(k, "k")
        radius = math.inf if max_distance is None else max_distance
        with self._search(queries, allowed, radius, "max_distance") as search:
            return search.best(k, far)

    def within(self, queries: Any = None, r: Any = None, *, allowed: Any = None) -> Hits:
        """The points at distance `r` or less from each query, nearest first. `r` may differ by query."""
        with self._search(queries, allowed, r, "r") as search:
            return search.hits()

    def count_within(self, queries: Any = None, r: Any = None, *, allowed: Any = None) -> Any:
        """How many points `within` would give: (m,) int64, or one number for one query."""
        with self._search(queries, allowed, r, "r") as search:
            counts = in_library(search.count(), search.library)
            return counts[0] if search.single else counts

    def __len__(self) -> int:
        return self._contents.count

    def __contains__(self, id_: int) -> bool:
        return any(0 <= row < len(self) for row in as_one_id(id_).tolist())

    def __repr__(self) -> str:
        sizes = f"{len(self):,} points, {self.dimensions} dimensions"
        return f"<KDTree of {sizes}, {self.dtype}, {self.metric}, on GPU {self._device}>"

    @property
    def ids(self) -> Any:
        """The ids of the stored points, ascending."""
        with working_on(self._device, self._library):
            return in_library(cp.arange(len(self), dtype=np.int64), self._library)

    def points(self, ids: Any = None) -> Any:
        """A copy of these points as they were given, with shape `ids.shape + (d,)`. By default, all."""
        ids = on_host(ids, "ids")
        with working_on(self._device, self._library):
            if ids is None:
                return in_library(self._contents.given_points(slice(None)), self._library)
            wanted = self._contents.known(as_ids(ids, "ids"), "ids")
            points = self._contents.given_points(cp.asarray(wanted.reshape(-1)))
            return in_library(points.reshape(*wanted.shape, self.dimensions), self._library)

    @property
    def dimensions(self) -> int:
        return self._contents.geometry.axes

    @property
    def dtype(self) -> np.dtype:
        return self._contents.dtype

    @property
    def nbytes(self) -> int:
        """The device memory that the tree takes."""
        return self._contents.nbytes

    @property
    def metric(self) -> str:
        return self._contents.geometry.metric

    def __getstate__(self) -> dict[str, Any]:
        """The points and settings. Loading rebuilds the tree, on the current GPU."""
        with working_on(self._device, NUMPY):
            points = cp.asnumpy(self._contents.given_points(slice(None)))
        fields: dict[str, Any] = {"metric": self.metric, "library": self._library}
        fields |= {"columns": self._contents.names, "row_labels": self._contents.rows.saved()}
        return Archive(_KIND, _VERSION, fields, {"points": points})._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" in state:  # release 0.1.0 pickled the points among the fields
            check_version(Archive(**state), _KIND, _VERSION, "the pickle")
            state = state["fields"] | state["arrays"]
        KDTree.__init__(self, state["points"], state["metric"])
        self._library, self._contents.names = state["library"], state.get("columns")
        self._contents.rows = RowLabels(*state.get("row_labels", ()))


refuse_the_rest(KDTree, FullTree)
KDTree.__module__ = "nearwood.cuda"  # pickles name the public place, so private modules can move
