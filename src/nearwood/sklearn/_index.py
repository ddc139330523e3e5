"""A tree on the chosen device, under scikit-learn's rules for zero vectors, angles and threads.

The drop-ins and the self-tuning estimators both search through these classes, so each rule is only here.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import nearwood
from nearwood import Hits, Neighbors
from nearwood._core.limits import require_memory
from nearwood._core.validate import as_choice, as_radii, as_workers, place_of
from nearwood._runtime.machine import default_workers
from nearwood._search.metrics import EARTH_RADIUS_KM
from nearwood._search.protocol import NOT_STORED


class Hardware(NamedTuple):
    device: str
    workers: int | None

    @property
    def threads(self) -> int:
        return as_workers(self.workers) or default_workers()


def hardware_for(device: str, n_jobs: int | None) -> Hardware:
    """`n_jobs` of None and -1 give the tree's default. Other negative numbers count back, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    workers = n_jobs if n_jobs is None or n_jobs >= -1 else max(default_workers() + 1 + n_jobs, 1)
    return Hardware(as_choice(device, ("cpu", "cuda"), "device"), workers)


class Index:
    """Without queries, each stored row is one, and the tree leaves it out of its own answer."""

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        self.device, self.workers = hardware
        self.tree: nearwood.KDTree
        if self.device == "cuda":
            self.tree = nearwood.cuda.KDTree(self._converted(points), metric)
        else:
            self.tree = nearwood.KDTree(self._converted(points), metric, p=p, workers=self.workers)

    def __len__(self) -> int:
        return len(self.tree)

    def use_workers(self, workers: int | None) -> None:
        if workers != self.workers and self.device == "cpu":
            self.tree.workers = self.workers = workers

    def insert(self, points: np.ndarray) -> None:
        self.tree.insert(self._converted(points))

    def nearest(self, queries: np.ndarray | None, k: int) -> Neighbors:
        return self.tree.nearest(None if queries is None else self._converted(queries), k)

    def within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        return self.tree.within(None if queries is None else self._converted(queries), radius)

    def _converted(self, points: np.ndarray) -> np.ndarray:
        """As floats, since scikit-learn rounds integers beyond 2**53, which the tree would refuse."""
        if points.dtype.kind == "f" and points.itemsize <= 8:
            return points
        return points.astype(np.float32 if points.itemsize <= 2 else np.float64)


class _RadianIndex(Index):
    """scikit-learn's haversine takes and gives radians, where the tree takes degrees and gives kilometres."""

    def nearest(self, queries: np.ndarray | None, k: int) -> Neighbors:
        distances, rows = super().nearest(queries, k)
        return Neighbors(distances / EARTH_RADIUS_KM, rows)

    def within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        # The change of units rounds, so search a little farther and decide by the reported angle.
        radii = _radius_of_each(radius, len(self if queries is None else queries))
        hits = super().within(queries, radii * (EARTH_RADIUS_KM * (1 + 1e-12)))
        angles = hits.distances / EARTH_RADIUS_KM
        inside = angles <= radii[queries_of(hits)]
        offsets = hits.offsets - np.flatnonzero(~inside).searchsorted(hits.offsets)
        return Hits(angles[inside], hits.ids[inside], offsets)

    def _converted(self, points: np.ndarray) -> np.ndarray:
        """Latitudes past a pole, which scikit-learn accepts, come down on its other side."""
        degrees = np.degrees(points, dtype=np.float64)
        beyond = np.flatnonzero(np.abs(degrees[:, 0]) > 90)
        from_south_pole = (degrees[beyond, 0] + 90) % 360
        degrees[beyond, 0] = 90 - np.abs(180 - from_south_pole)
        degrees[beyond, 1] += 180 * (from_south_pole > 180)
        degrees[np.abs(degrees[:, 1]) > 360, 1] %= 360
        return degrees


class _CosineIndex(Index):
    """scikit-learn puts a zero vector at distance 1 from everything, other zero vectors included.

    It has no direction, so it stays out of the tree, and is merged into the answers that reach that far.
    """

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        zero = _zero_vectors(points)
        super().__init__(_nonzero(points, zero), metric, p, hardware)
        self.zero_rows = np.flatnonzero(zero)

    def __len__(self) -> int:
        return len(self.tree) + len(self.zero_rows)

    def insert(self, points: np.ndarray) -> None:
        zero, first = _zero_vectors(points), len(self)
        super().insert(_nonzero(points, zero))
        if zero.any():
            self.zero_rows = np.append(self.zero_rows, first + np.flatnonzero(zero))

    def _nearest_in_tree(self, queries: np.ndarray | None, k: int) -> Neighbors:
        return super().nearest(queries, k)

    def nearest(self, queries: np.ndarray | None, k: int) -> Neighbors:
        zero = self._are_zero(queries)
        found = self._nearest_in_tree(None if queries is None else _nonzero(queries, zero), k)
        if not (zero.any() or len(self.zero_rows)):
            return found
        distances, rows = np.full((len(zero), k), np.inf), np.zeros((len(zero), k), np.int64)
        distances[~zero], rows[~zero] = found.distances, self._rows_of(found.ids)
        reach = distances[:, -1] >= 1
        pairs = np.flatnonzero(reach).repeat(k), rows[reach].ravel(), distances[reach].ravel()
        hits = self._with_zeros(*pairs, zero, reach, queries is None, most=k + 1)
        first = hits.offsets[:-1][reach, None] + np.arange(k)
        distances[reach], rows[reach] = hits.distances[first], hits.ids[first]
        return Neighbors(distances, rows)

    def within(self, queries: np.ndarray | None, radius: ArrayLike) -> Hits:
        zero = self._are_zero(queries)
        if not (zero.any() or len(self.zero_rows)):
            return super().within(queries, radius)
        radii = _radius_of_each(radius, len(zero))
        hits = super().within(None if queries is None else queries[~zero], radii[~zero])
        pairs = np.flatnonzero(~zero)[queries_of(hits)], self._rows_of(hits.ids), hits.distances
        return self._with_zeros(*pairs, zero, radii >= 1, queries is None, most=len(self))

    def _are_zero(self, queries: np.ndarray | None) -> np.ndarray:
        return np.isin(np.arange(len(self)), self.zero_rows) if queries is None else _zero_vectors(queries)

    def _rows_of(self, ids: np.ndarray) -> np.ndarray:
        """The tree's ids count only the rows that are not zero."""
        return ids + (self.zero_rows - np.arange(len(self.zero_rows))).searchsorted(ids, "right")

    def _with_zeros(
        self, queries: np.ndarray, rows: np.ndarray, distances: np.ndarray,
        zero: np.ndarray, reach: np.ndarray, stored: bool, most: int,
    ) -> Hits:  # fmt: skip
        """These ranked pairs, and for each query in `reach` the `most` earliest that involve a zero vector.

        `zero` marks the queries that are zero. `stored` says that the queries are the stored rows.
        """
        for asking, partners in (zero, np.arange(min(most, len(self)))), (~zero, self.zero_rows[:most]):
            askers = np.flatnonzero(asking & reach)
            count = len(askers) * len(partners)
            require_memory(80 * count, f"{count:,} neighbours at distance 1", "leave out the rows of zeros")
            askers, partners = askers.repeat(len(partners)), np.tile(partners, len(askers))
            kept = is_other_row(partners, askers if stored else NOT_STORED)
            queries, rows = np.append(queries, askers[kept]), np.append(rows, partners[kept])
            distances = np.append(distances, np.ones(np.count_nonzero(kept)))
        order = np.lexsort((rows, distances, queries)) if reach.any() else slice(None)
        return Hits(distances[order], rows[order], queries[order].searchsorted(np.arange(len(zero) + 1)))


class UnitVectorIndex(_CosineIndex):
    """Cosine on a Euclidean tree, so that tuning compiles no more kernels. Rows have length 1 or 0."""

    def __init__(self, units: np.ndarray, hardware: Hardware) -> None:
        super().__init__(units, "euclidean", None, hardware)

    def _nearest_in_tree(self, queries: np.ndarray | None, k: int) -> Neighbors:
        chords, ids = super()._nearest_in_tree(queries, k)
        return Neighbors(np.where(chords < np.inf, np.minimum(chords * chords / 2, 2), np.inf), ids)


def new_index(points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> Index:
    return {"cosine": _CosineIndex, "haversine": _RadianIndex}.get(metric, Index)(points, metric, p, hardware)


def check_radians(points: np.ndarray) -> None:
    """A sum of two angles may pass one turn. Beyond two, they are degrees or marks for missing values."""
    if (wild := np.abs(points) > 4 * np.pi).any():
        raise ValueError(
            f"{place_of('X', points.shape, int(wild.argmax()))} is {points.flat[wild.argmax()]:g}, more than "
            "two full turns; haversine takes radians, so convert degrees with np.radians"
        )


def is_other_row(rows: np.ndarray, own_rows: np.ndarray | int) -> np.ndarray:
    """Leaves a stored row out of its own answer, where that answer is not the tree's."""
    return rows != own_rows


def queries_of(hits: Hits) -> np.ndarray:
    """The query that each hit belongs to."""
    return np.arange(len(hits)).repeat(np.diff(hits.offsets))


def _zero_vectors(points: np.ndarray) -> np.ndarray:
    return np.logical_not(points.any(axis=1))


def _nonzero(points: np.ndarray, zero: np.ndarray) -> np.ndarray:
    return points[~zero] if zero.any() else points


def _radius_of_each(radius: ArrayLike, count: int) -> np.ndarray:
    return np.broadcast_to(as_radii(radius, count, "radius"), count)
