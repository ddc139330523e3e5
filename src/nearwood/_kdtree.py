"""The public class. It orders searches and updates; the work is done in the modules below it."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from math import inf
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _archive, _saving
from ._contents import Contents, checked_contents
from ._queries import Search, in_boxes
from ._results import Hits, Neighbors, rows_of
from ._runtime.views import as_kernel_array
from ._search.measure import Far, Near
from ._shortcuts import COUNTING, IDS_IN_BOXES, NO_SHORTCUTS, RANKED_HITS, Shortcuts, few_points
from ._validate import as_count, as_ids, as_rows, as_workers

_COPY_BYTES_PER_SECOND = 2e9
_trees: "weakref.WeakSet[KDTree]" = weakref.WeakSet()


def _renew_locks() -> None:
    for tree in _trees:
        tree._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Reading:
    """Gives contents that will not change until the block ends."""

    __slots__ = "readers", "tree"

    def __init__(self, tree: "KDTree") -> None:
        self.tree = tree

    def __enter__(self) -> Contents:
        with self.tree._lock:
            contents = self.tree._contents
            self.readers = contents.readers
            self.readers.add(self)
        return contents

    def __exit__(self, *_: object) -> None:
        self.readers.discard(self)


def _corners(low: Any, high: Any) -> np.ndarray | None:
    alike = type(low) is type(high) is np.ndarray and low.shape == high.shape and low.dtype == high.dtype
    return np.concatenate((low, high), axis=-1) if alike and low.ndim and low.dtype.kind == "f" else None


class KDTree:
    """An index of points for exact nearest, farthest and range queries, which can be updated.

    Every answer is the one that brute force gives, with ties going to the lower id. A point's id is
    its row number, counts on at each insert and is never reused. The tree copies the points, and may
    be used from several threads at once.

    Args:
        points: (n, d) numbers: an array, data frame or nested list. n may be 0.
        metric: "euclidean", "manhattan", "chebyshev", "cosine" (1 - cos), "minkowski", or "haversine"
            (degrees of latitude and longitude in, kilometres out).
        p: The power for "minkowski", from 1 to infinity.
        period: The side of a periodic box: one number, or one for each axis (inf for no wrapping).
        split: How to choose each split's axis: the one of largest "variance", or in a "cycle".
        algorithm: "tree", "scan" (for high dimensions), or "auto" to choose by probing the data.
        workers: The threads to use. By default all cores, limited by OMP_NUM_THREADS.
    """

    def __init__(
        self,
        points: ArrayLike,
        metric: str = "euclidean",
        *,
        p: float | None = None,
        period: ArrayLike | None = None,
        split: str = "variance",
        algorithm: str = "auto",
        workers: int | None = None,
    ) -> None:
        self._start(checked_contents(points, metric, p, period, split, algorithm, workers))

    def _start(self, contents: Contents) -> None:
        self._contents, self._lock, self._shortcuts = contents, threading.Lock(), NO_SHORTCUTS
        _trees.add(self)

    # ---- Searches and updates take turns

    def _update(self, change: Callable[[Contents], Contents]) -> None:
        """Call with the lock held. Waits for readers about as long as a copy takes, then makes the copy."""
        contents, shortcuts, self._shortcuts = self._contents, self._shortcuts, NO_SHORTCUTS
        if contents.readers:
            deadline = time.monotonic() + contents.nbytes / _COPY_BYTES_PER_SECOND
            while contents.readers and time.monotonic() < deadline:
                time.sleep(1e-4)
        self._contents = change(contents.copy() if contents.readers else contents)
        if shortcuts.hold_for(self._contents):
            self._shortcuts = shortcuts

    def _current_shortcuts(self) -> Shortcuts:
        """Call with the lock held."""
        if self._shortcuts.index is not self._contents.index:
            self._shortcuts = Shortcuts(self._contents)
        return self._shortcuts

    def _learn(self, purpose: Any, rows: int, places: int = 0) -> None:
        if self._lock.locked():  # an answer should not wait for an update
            return
        with self._lock:
            shortcuts = self._current_shortcuts()
        shortcuts.learn(purpose, rows, places)  # which may compile

    def _ask(self, purpose: Any, queries: Any, radius: Any, allowed: Any) -> Any:
        """A shortcut's answer, or None."""
        shortcuts = self._shortcuts
        route = shortcuts.routes.get(purpose)
        if route is None:
            return None
        found = route.ask_plainly(queries, radius) if allowed is None and type(radius) is float else None
        found = found or route.ask(queries, radius, allowed)
        return found if shortcuts is self._shortcuts else None

    # ---- Queries

    def nearest(
        self,
        queries: ArrayLike | None = None,
        k: int = 1,
        *,
        max_distance: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
    ) -> Neighbors:
        """The k nearest points to each query, nearest first.

        Args:
            queries: (m, d), or (d,) for one. Without queries, every stored point is one, in the order
                of `ids`, and is not its own neighbour.
            k: How many to find. Past the number of points, the rest are marked missing.
            max_distance: Ignore points farther than this: one number, or one for each query.
            allowed: Consider only these ids, or those where a boolean mask aligned with `ids` is true.

        Returns:
            `distances, ids`, each (m, k), or (k,) for one query.
        """
        shortcuts = self._shortcuts
        if max_distance is allowed is None and type(k) is int and (call := shortcuts.nearest.get(k)):
            function, relay, arguments = call
            found = function(relay, arguments, queries, inf)  # the commonest call, with no detour
            if found is not None and shortcuts is self._shortcuts:
                return found
        return self._best(queries, k, max_distance, allowed, 1)

    def farthest(
        self,
        queries: ArrayLike | None = None,
        k: int = 1,
        *,
        max_distance: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
    ) -> Neighbors:
        """The k farthest points from each query, farthest first. The arguments are those of `nearest`."""
        return self._best(queries, k, max_distance, allowed, -1)

    def _best(self, queries: Any, k: int, max_distance: Any, allowed: Any, sign: int) -> Neighbors:
        k = k if type(k) is int and k > 0 else as_count(k, "k")
        found = self._ask(sign * k, queries, inf if max_distance is None else max_distance, allowed)
        if found is None:
            with Reading(self) as contents:
                search = Search(contents, queries, allowed)
                if max_distance is not None:
                    search.limit_to(max_distance, "max_distance")
                found = search.best(k, Near if sign > 0 else Far)
            self._learn(sign * k, 0 if queries is None else search.rows)
        return found

    def within(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
    ) -> Hits:
        """The points at distance `r` or less from each query, nearest first.

        `r` is one number, or one for each query. `queries` and `allowed` are as for `nearest`.
        """
        if (found := self._ask(RANKED_HITS, queries, r, allowed)) is not None:
            return Hits(*found)
        with Reading(self) as contents:
            hits = Search(contents, queries, allowed).limit_to(r, "r").hits()
        self._learn(RANKED_HITS, 0 if queries is None else len(hits), len(hits.ids))
        return hits

    def iter_within(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
        max_hits: int = 1_000_000,
    ) -> Iterator[tuple[slice, Hits]]:
        """`within`, in chunks: yields a slice of the queries and their hits.

        A chunk has at most `max_hits` hits, unless it is one query that has more. All chunks describe
        the tree as it was at this call.
        """

        def chunks() -> Iterator[Any]:
            with Reading(self) as contents:
                search = Search(contents, queries, allowed).limit_to(r, "r").with_own_queries()
                counts = search.count()
                yield None
                yield from search.chunks(counts, max_hits)

        max_hits, started = as_count(max_hits, "max_hits"), chunks()
        next(started)  # so that bad arguments raise here
        return started

    def count_within(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
    ) -> Any:
        """How many points `within` would give: (m,) int64, or one number for one query."""
        if (found := self._ask(COUNTING, queries, r, allowed)) is not None:
            return found[0][()]
        with Reading(self) as contents:
            search = Search(contents, queries, allowed).limit_to(r, "r")
            counts = search.count()
        self._learn(COUNTING, 0 if queries is None else search.rows)
        return counts[0] if search.single else counts

    def pairs_within(self, r: float) -> np.ndarray:
        """Every pair of ids i < j at distance `r` or less, as (pairs, 2) in ascending order."""
        if np.ndim(r):
            raise ValueError("r must be one number, since each pair has two ends")
        with Reading(self) as contents:
            return Search(contents, None).limit_to(r, "r").pairs()

    def in_box(self, low: ArrayLike, high: ArrayLike) -> Any:
        """The ids, ascending, of the points with `low <= x <= high` on every axis.

        Bounds may be infinite, and apply to the coordinates as they were given. With (m, d) bounds,
        gives a list of m arrays.
        """
        if (found := self._ask(IDS_IN_BOXES, _corners(low, high), 0.0, None)) is not None:
            (_, ids, offsets), single = found, low.ndim == 1  # type: ignore[union-attr]
        else:
            with Reading(self) as contents:
                hits, single = in_boxes(contents, low, high)
            ids, offsets = hits.ids, hits.offsets
            self._learn(IDS_IN_BOXES, len(hits), len(ids))
        return ids if single else rows_of(ids, offsets)

    # ---- Updates

    def insert(self, points: ArrayLike) -> Any:
        """Add (m, d) points and give their ids, or one (d,) point and give its id."""
        axes = self._contents.settings.geometry.axes
        # Converted before the lock is taken, since a lazy array may search this tree.
        if (few := few_points(points, axes)) is not None:
            with self._lock:
                new_ids = self._current_shortcuts().insert(few)
            if new_ids is not None:
                return new_ids
        rows, single = as_rows(points, axes, "points")
        with self._lock:
            first = self._contents.next_id
            if len(rows):
                self._update(lambda contents: contents.with_inserted(rows))
        return np.int64(first) if single else np.arange(first, first + len(rows))

    def remove(self, ids: ArrayLike) -> None:
        """Remove one id or many. If one is unknown or repeated, none is removed."""
        flat = as_kernel_array(as_ids(ids, "ids"), np.int64).ravel()
        if len(flat):
            with self._lock:
                self._update(lambda contents: contents.with_removed(flat))

    # ---- Contents and settings

    def __len__(self) -> int:
        return len(self._contents.index)

    def __repr__(self) -> str:
        return f"<KDTree of {len(self):,} points, {self.dimensions} dimensions, {self.dtype}, {self.metric}>"

    @property
    def ids(self) -> np.ndarray:
        """The ids of the stored points, ascending."""
        with Reading(self) as contents:
            return contents.ids_of(contents.labels())

    def points(self, ids: ArrayLike | None = None) -> np.ndarray:
        """A copy of these points as they were given, with shape `ids.shape + (d,)`. By default, all."""
        with Reading(self) as contents:
            wanted = None if ids is None else as_ids(ids, "ids")
            labels = contents.labels() if wanted is None else contents.labels_of(wanted.reshape(-1), "ids")
            points = contents.given_points(labels).astype(contents.dtype, copy=False)
        return points if wanted is None else points.reshape(*wanted.shape, self.dimensions)

    @property
    def dimensions(self) -> int:
        return self._contents.settings.geometry.axes

    @property
    def dtype(self) -> np.dtype:
        """The type of the points. An insert that it cannot hold exactly widens it."""
        return self._contents.dtype

    @property
    def nbytes(self) -> int:
        """The memory that the tree takes."""
        return self._contents.nbytes

    @property
    def metric(self) -> str:
        return self._contents.settings.geometry.metric

    @property
    def p(self) -> float | None:
        return self._contents.settings.geometry.p

    @property
    def period(self) -> np.ndarray | None:
        period = self._contents.settings.geometry.period
        return None if period is None else period.copy()

    @property
    def split(self) -> str:
        return self._contents.settings.split

    @property
    def algorithm(self) -> str:
        return self._contents.settings.algorithm

    @property
    def workers(self) -> int | None:
        """The threads to use, or None for the default. Can be set."""
        return self._contents.settings.workers

    @workers.setter
    def workers(self, workers: int | None) -> None:
        with self._lock:
            self._contents.settings = self._contents.settings._replace(workers=as_workers(workers))

    # ---- Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the points, ids and settings to a file, which is replaced in one step."""
        _archive.write(path, _archive.Archive(**self.__getstate__()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Rebuild a saved tree. Raises ValueError if the file is damaged or from a newer version."""
        tree = cls.__new__(cls)
        tree._start(_saving.from_archive(_archive.read(path, _saving.KIND, _saving.VERSION), os.fspath(path)))
        return tree

    def __getstate__(self) -> dict[str, Any]:
        with Reading(self) as contents:
            return _saving.to_archive(contents)._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        archive = _archive.Archive(**state)
        _archive.check_version(archive, _saving.KIND, _saving.VERSION, "the pickle")
        self._start(_saving.from_archive(archive, "the pickle"))


KDTree.__module__ = "nearwood"  # pickles name the public place, so private modules can move
