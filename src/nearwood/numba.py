"""The searches, callable inside your own `@njit` functions, `prange` loops included.

    snapshot = nearwood.numba.handle(tree)

    @numba.njit
    def nearest_id(snapshot, query):
        distances, ids = np.empty(1), np.empty(1, np.int64)
        found = nearwood.numba.nearest(snapshot, query, distances, ids)
        return ids[0] if found else -1

A query is a 1-D array. Results go into float64 and int64 arrays of equal length.
"""

import numpy as np

from ._core.columns import column_order
from ._core.store import Store
from ._extras import require
from ._kdtree import KDTree
from ._migrate import tree_state_of_handle

require("numba", "nearwood.numba", "numba")

from ._compiler.sealed import Sealed  # noqa: E402
from ._compiler.snapshot import make_callable, snapshot_of  # noqa: E402

__all__ = ["Handle", "count_within", "farthest", "handle", "nearest", "within"]


class Handle(Sealed):
    """A snapshot of a tree, made by `handle`. Its pickle holds that tree, as it was."""

    def __init__(self, tree: KDTree | tuple) -> None:
        if isinstance(tree, tuple):  # from a pickle of release 0.1.0
            state, tree = tree_state_of_handle(tree), KDTree.__new__(KDTree)
            tree.__setstate__(state)
        with tree._store.reading() as reading:
            reading.keep()
            self._contents, settings = reading.contents, reading.contents.settings
        if not settings.geometry.is_distance:
            raise ValueError(f"nearwood.numba takes distances, not metric={settings.geometry.metric!r}")
        if settings.is_grouped:
            raise ValueError("nearwood.numba takes no tree with groups or missing='skip'; build a plain one")
        column_order(settings.columns, None, "a query in compiled code", settings.geometry.geographic)
        super().__init__(snapshot_of(self._contents))

    def __reduce__(self) -> tuple[type, tuple[KDTree]]:
        tree = KDTree.__new__(KDTree)
        tree._store = Store(self._contents.with_index(self._contents.index.copy()))
        return type(self), (tree,)


def handle(tree: KDTree) -> Handle:
    """A snapshot to pass to compiled code. Later updates of the tree do not show through it."""
    if not isinstance(tree, KDTree):
        raise TypeError(f"tree must be a nearwood.KDTree, not {type(tree).__name__}")
    return Handle(tree)


def _compiled_only(name: str) -> TypeError:
    return TypeError(f"nearwood.numba.{name} runs inside @njit functions; in Python, call tree.{name}")


def nearest(handle: Handle, query: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
    """Write the `len(ids)` nearest points, nearest first, and give how many were found."""
    raise _compiled_only("nearest")


def farthest(handle: Handle, query: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
    """Write the `len(ids)` farthest points, farthest first, and give how many were found."""
    raise _compiled_only("farthest")


def within(handle: Handle, query: np.ndarray, r: float, distances: np.ndarray, ids: np.ndarray) -> int:
    """Give how many points are within `r`, and write the nearest of them, as many as fit."""
    raise _compiled_only("within")


def count_within(handle: Handle, query: np.ndarray, r: float) -> int:
    """How many points are within `r`."""
    raise _compiled_only("count_within")


for _public in (nearest, farthest, within, count_within):
    make_callable(_public)
