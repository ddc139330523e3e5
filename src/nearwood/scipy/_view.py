"""One index seen under one call's `p` and `workers`, with SciPy's boundaries.

SciPy compares a sum of powers with the radius to that power, where nearwood compares the reported
distance with the radius. The two differ in the last bit, so radii are passed on here as keys.
"""

import copy
import math
import sys
from typing import Any

import numpy as np

from .._contents import Contents
from .._geometry import Geometry
from .._queries import Search
from .._results import MISSING, Hits, Neighbors
from .._search.histogram import NO_WEIGHTS
from .._search.measure import Near
from .._search.metrics import AnyPower
from .._shortcuts import COUNTING, IDS_IN_BALLS, Shortcuts

Radii = float | np.ndarray  #: one, or one for each query
Weights = np.ndarray | None

_WAY_OUT = "use a smaller radius, or count them with count_neighbors or return_length=True"


class View:
    def __init__(self, contents: Contents, p: float, threads: int) -> None:
        stored = contents.settings.geometry
        geometry = Geometry(stored.axes, "minkowski", p, stored.period)
        if contents.magnitude > geometry.limit or 0 < contents.magnitude < geometry.least_scale:
            geometry = copy.copy(stored)  # plain powers would overflow or vanish
            geometry.norm = AnyPower(p)
        self.contents = copy.copy(contents)
        self.contents.settings = contents.settings._replace(geometry=geometry, workers=threads)
        self.power = p if hasattr(geometry.norm, "from_distance") else 1.0
        self._last_key = 0.0, 0.0
        self._shortcuts = Shortcuts(self.contents, by_key=True)

    def keys_of(self, radii: Radii) -> np.ndarray:
        """The greatest key within each radius. Nothing is within a negative radius or NaN: those give -1."""
        radii = np.asarray(radii, np.float64)
        with np.errstate(all="ignore"):
            return np.where(radii >= 0, np.minimum(radii**self.power, sys.float_info.max), -1.0)

    def _key_of(self, radius: float) -> float:
        known, key = self._last_key
        if radius != known:  # a loop over points tends to keep its radius
            key = float(self.keys_of(radius))
            self._last_key = radius, key
        return key

    def _ask(self, purpose: Any, x: np.ndarray, key: float) -> Any:
        route = self._shortcuts.routes.get(purpose)
        return route and route.ask_plainly(x, key)

    def _learn(self, purpose: Any, rows: int, places: int = 0) -> None:
        if self._shortcuts.index is not self.contents.index:  # the other engine has taken over
            self._shortcuts = Shortcuts(self.contents, by_key=True)
        self._shortcuts.learn(purpose, rows, places)

    def nearest(self, x: np.ndarray, k: int, upper_bound: float) -> Neighbors:
        """The k nearest that are strictly inside the bound."""
        key = math.inf if upper_bound == math.inf else math.nextafter(self._key_of(upper_bound), -1)
        if (found := self._ask(k, x, key)) is None:
            search = Search(self.contents, x).limit_to_keys(max(key, 0.0))
            found = search.best(k, Near)
            self._learn(k, search.rows)
        if key < 0:
            found.distances[...], found.ids[...] = math.inf, MISSING
        return found

    def _ball(self, x: np.ndarray, r: Radii) -> tuple[Search, np.ndarray | None]:
        """The search, and if it has to leave out rows whose radius holds nothing, the rows that it has."""
        keys = self.keys_of(r)
        if keys.min(initial=0) >= 0:
            return Search(self.contents, x).limit_to_keys(keys), None
        keys = np.broadcast_to(keys, len(x))
        rows = np.flatnonzero(keys >= 0)
        return Search(self.contents, x[rows]).limit_to_keys(keys[rows]), rows

    def count(self, x: np.ndarray, r: Radii) -> np.ndarray:
        if type(r) is float and (found := self._ask(COUNTING, x, self._key_of(r))):
            return found[0]
        search, rows = self._ball(x, r)
        counts = search.count()
        self._learn(COUNTING, len(x))
        return _spread(counts, rows, len(x))

    def within(self, x: np.ndarray, r: Radii, ranked: bool = False) -> Hits:
        """Each row's ids in ascending order, or if `ranked`, nearest first and with their distances."""
        if not ranked and type(r) is float and (found := self._ask(IDS_IN_BALLS, x, self._key_of(r))):
            return Hits(*found)
        search, rows = self._ball(x, r)
        hits = search.hits(ranked=ranked, way_out=_WAY_OUT)
        self._learn(IDS_IN_BALLS, len(x), len(hits.ids))
        if rows is None:
            return hits
        counts = _spread(np.diff(hits.offsets), rows, len(x))
        return Hits(hits.distances, hits.ids, np.append(0, counts.cumsum()))

    def pairs(self, r: float) -> np.ndarray:
        key = self.keys_of(r)
        if key < 0:
            return np.empty((0, 2), np.intp)
        return Search(self.contents, None).limit_to_keys(key).pairs(_WAY_OUT)

    def histogram(self, x: np.ndarray, radii: np.ndarray, weights: tuple[Weights, Weights]) -> np.ndarray:
        """The pairs up to each of these ascending radii and past the one before. Weights: of x, then ours."""
        edges, weighted = self.keys_of(radii), any(side is not None for side in weights)
        if not len(edges) or edges[-1] < 0:
            return np.zeros(len(edges), np.float64 if weighted else np.int64)
        of_rows, of_points = (NO_WEIGHTS if side is None else side for side in weights)
        counts, sums = Search(self.contents, x).histogram(edges, of_rows, of_points)
        return sums if weighted else counts


def _spread(counts: np.ndarray, rows: np.ndarray | None, length: int) -> np.ndarray:
    if rows is None:
        return counts
    spread = np.zeros(length, np.int64)
    spread[rows] = counts
    return spread
