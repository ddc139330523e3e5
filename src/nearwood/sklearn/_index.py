"""Indexes that translate scikit-learn's metrics and units into those of a tree."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.results import rows_of
from .._indexes.hardware import Hardware
from .._indexes.rows import Index, Radii
from .._indexes.zero_vectors import CosineIndex
from .._jobs.linear_map import mapped
from .._search.metrics import EARTH_RADIUS_KM


class MappedIndex(Index):
    """A Minkowski distance after a linear change of coordinates: a factor for each column, or a matrix."""

    _WIDER = 1 + 1e-10  # the change rounds, and must not lose a row that lies exactly on the radius

    def __init__(self, points: np.ndarray, change: np.ndarray, p: float, hardware: Hardware) -> None:
        # Measuring from each column's smallest value keeps the digits that an offset would take, and unlike
        # a mean it cannot be dragged away by one wild row.
        floats = super()._converted(points)
        self.origin = floats[np.abs(floats).argmin(axis=0), np.arange(points.shape[1])].astype(np.float64)
        self.change, named = change, {1.0: "manhattan", 2.0: "euclidean"}.get(p)
        super().__init__(points, named or "minkowski", None if named else p, hardware)

    def _converted(self, points: np.ndarray) -> np.ndarray:
        moved = super()._converted(points) - self.origin
        if self.change.ndim == 1:
            return np.multiply(moved, self.change, out=moved)
        return mapped(moved, self.change, Hardware(self.workers).threads)

    def _reach(self, radii: Radii) -> Radii:
        return radii * self._WIDER

    def _rim(self, bandwidth: float, is_step: bool) -> float:
        return bandwidth / self._WIDER if is_step else bandwidth


class _SquaredIndex(Index):
    def _reported(self, distances: np.ndarray) -> np.ndarray:
        """Squaring a root may miss by a bit, so a whole number with the same root is given in its place."""
        squares = distances * distances
        whole = np.rint(squares)
        return np.where(np.sqrt(whole) == distances, whole, squares)

    def _reach(self, radii: Radii) -> Radii:
        return np.sqrt(radii)

    def _linking_key(self, radius: float) -> float:
        return radius


class _IndexInUnits(Index):
    """scikit-learn's distance is the tree's over `unit`."""

    unit: float

    def _reported(self, distances: np.ndarray) -> np.ndarray:
        return distances / self.unit

    def _reach(self, radii: Radii) -> Radii:
        """The greatest distance that is reported as at most the radius: the product, give or take a bit."""
        with np.errstate(over="ignore"):
            reach = np.nextafter(np.nextafter(radii * self.unit, np.inf), np.inf)
        for _ in range(3):
            reach = np.where(reach / self.unit > radii, np.nextafter(reach, 0), reach)
        return reach


class _RadianIndex(_IndexInUnits):
    """scikit-learn's haversine takes and gives radians, where the tree takes degrees and gives kilometres."""

    unit = EARTH_RADIUS_KM

    def _converted(self, points: np.ndarray) -> np.ndarray:
        """Latitudes past a pole, which scikit-learn accepts, come down on its other side."""
        degrees = np.degrees(points, dtype=np.float64)
        beyond = np.flatnonzero(np.abs(degrees[:, 0]) > 90)
        from_south_pole = (degrees[beyond, 0] + 90) % 360
        degrees[beyond, 0] = 90 - np.abs(180 - from_south_pole)
        degrees[beyond, 1] += 180 * (from_south_pole > 180)
        degrees[np.abs(degrees[:, 1]) > 360, 1] %= 360
        return degrees


class _BitIndex(Index):
    def takes(self, rows: ArrayLike) -> bool:
        return are_bits(np.asarray(rows))

    def _converted(self, points: np.ndarray) -> np.ndarray:
        return points.astype(np.bool_, copy=False)


class _HammingIndex(_BitIndex, _IndexInUnits):
    """scikit-learn gives the share of the columns that differ, and the tree their number."""

    def __init__(self, points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> None:
        self.unit = points.shape[1]
        super().__init__(points, metric, p, hardware)


class _CorrelationIndex(CosineIndex):
    """The cosine of rows less their means. That makes a constant row a zero vector."""

    def _zero_vectors(self, points: np.ndarray) -> np.ndarray:
        return (points == points[:, :1]).all(axis=1)

    def _converted(self, points: np.ndarray) -> np.ndarray:
        floats = super()._converted(points)
        rises = np.subtract(floats, floats[:, :1], dtype=np.float64, order="C")  # an offset would take digits
        return np.subtract(rises, rises.mean(axis=1, keepdims=True), out=rises)


#: For each of scikit-learn's metrics that needs translating, its index and the tree's metric.
_INDEXES: dict[str, tuple[type[Index], str]] = {
    "correlation": (_CorrelationIndex, "cosine"),
    "cosine": (CosineIndex, "cosine"),
    "hamming": (_HammingIndex, "hamming"),
    "haversine": (_RadianIndex, "haversine"),
    "jaccard": (_BitIndex, "jaccard"),
    "sqeuclidean": (_SquaredIndex, "euclidean"),
}


def new_index(points: np.ndarray, metric: str, p: float | None, hardware: Hardware) -> Index:
    kind, metric = _INDEXES.get(metric, (Index, metric))
    return kind(points, metric, p, hardware)


def are_bits(values: np.ndarray) -> bool:
    kind = values.dtype.kind
    return kind == "b" or (kind in "iufO" and bool(((values == 0) | (values == 1)).all()))


def ragged(flat: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An array of arrays, one for each query."""
    return np.fromiter(rows_of(flat, offsets), object, len(offsets) - 1)
