"""One index seen under one call's `p` and `workers`, with SciPy's boundaries.

SciPy compares a sum of powers with the radius to that power, where nearwood compares the reported
distance with the radius. The two differ in the last bit, so radii are passed on here as keys.
"""

import math
import sys
from functools import lru_cache, partial

import numpy as np

from .._core.contents import Contents
from .._core.geometry import geometry_of
from .._core.results import MISSING, Hits, Neighbors
from .._core.store import Store
from .._jobs import knn, radius
from .._jobs.histogram import histogram
from .._search.histogram import PairWeights

Radii = float | np.ndarray  #: one, or one for each query

_WAY_OUT = "use a smaller radius, or count them with count_neighbors or return_length=True"


def _keys_of(radii: Radii, power: float) -> np.ndarray:
    """The greatest key within each radius. Nothing is within a negative radius or NaN: those give -1."""
    radii = np.asarray(radii, np.float64)
    with np.errstate(all="ignore"):
        return np.where(radii >= 0, np.minimum(radii**power, sys.float_info.max), -1.0)


@lru_cache(16)  # a loop over points tends to keep its radius
def _key_of(radius: float, power: float) -> float:
    return float(_keys_of(radius, power))


class View:
    def __init__(self, contents: Contents, p: float, threads: int | None) -> None:
        stored = contents.settings.geometry
        under_p = partial(geometry_of, stored.axes, "minkowski", p, stored.period, limits_are_keys=True)
        geometry = under_p()
        if contents.magnitude > geometry.limit or 0 < contents.magnitude < geometry.least_scale:
            geometry = under_p(rescaled=True)  # powers would overflow or vanish
        settings = contents.settings._replace(geometry=geometry, workers=threads)
        self.store = Store(contents.with_settings(settings))
        self.power = p if hasattr(geometry.norm, "from_distance") else 1.0

    def nearest(self, x: np.ndarray, k: int, upper_bound: float) -> Neighbors:
        """The k nearest that are strictly inside the bound."""
        key = math.inf if upper_bound == math.inf else math.nextafter(_key_of(upper_bound, self.power), -1)
        found = self.store.relay(knn.plan_nearest, k, x, key, None)
        found = found or knn.best(self.store, knn.plan_nearest, k, x, max(key, 0.0), None)
        if key < 0:
            found.distances[...], found.ids[...] = math.inf, MISSING
        return found

    def _balls(self, x: np.ndarray, r: Radii) -> tuple[np.ndarray, Radii, np.ndarray | None]:
        """The queries and their keys, and if those whose radius holds nothing are left out, the rest."""
        keys = _key_of(r, self.power) if isinstance(r, float) else _keys_of(r, self.power)
        if keys >= 0 if isinstance(keys, float) else keys.min(initial=0) >= 0:
            return x, keys, None
        keys = np.broadcast_to(keys, len(x))
        rows = np.flatnonzero(keys >= 0)
        return x[rows], keys[rows], rows

    def count(self, x: np.ndarray, r: Radii) -> np.ndarray:
        queries, keys, rows = self._balls(x, r)
        return _spread(radius.count_within(self.store, queries, keys, None), rows, len(x))

    def within(self, x: np.ndarray, r: Radii, ranked: bool = False, ordered: bool = True) -> Hits:
        """Each row's ids, and if `ranked` their distances. If `ordered`, by distance or else by id."""
        queries, keys, rows = self._balls(x, r)
        hits = radius.within(self.store, queries, keys, None, ranked, _WAY_OUT, ordered)
        if rows is None:
            return hits
        counts = _spread(np.diff(hits.offsets), rows, len(x))
        return Hits(hits.distances, hits.ids, np.append(0, counts.cumsum()))

    def pairs(self, r: float) -> np.ndarray:
        key = _key_of(r, self.power)
        return np.empty((0, 2), np.intp) if key < 0 else radius.pairs_within(self.store, key, _WAY_OUT)

    def histogram(self, x: np.ndarray, radii: np.ndarray, weights: PairWeights) -> np.ndarray:
        """The pairs up to each of these ascending radii and past the one before."""
        edges, weighted = _keys_of(radii, self.power), any(side is not None for side in weights)
        if not len(edges) or edges[-1] < 0:
            return np.zeros(len(edges), np.float64 if weighted else np.int64)
        counts, sums = histogram(self.store, x, edges, weights)
        return sums if weighted else counts


def _spread(counts: np.ndarray, rows: np.ndarray | None, length: int) -> np.ndarray:
    if rows is None:
        return counts
    spread = np.zeros(length, np.int64)
    spread[rows] = counts
    return spread
