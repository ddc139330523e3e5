"""Brute force: the one right answer to every search. It shares no code with nearwood.

Gaps are subtracted and summed in float64, axis by axis, and ranked by that sum and then by stored order.
Integers are summed exactly where the sum from the query to the far corner of the live points is below 2**64.
"""

from fractions import Fraction
from functools import reduce

import numpy as np

MISSING = 2**52 + 2**31 - 1
EARTH_RADIUS_KM = 6371.0088
POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "cosine": 2, "haversine": None}
OF_BITS = "hamming", "packed_hamming", "jaccard", "packed_jaccard"
POWERS |= dict.fromkeys(["inner_product", *OF_BITS], 1)  # of the terms that they sum


def is_integer(array):
    return array.dtype.kind in "biu"


def widened(values):
    values = np.asarray(values)
    return values.astype(np.int64 if is_integer(values) else np.float64)


def unit_vectors(vectors):
    scaled = vectors / np.abs(vectors).max(axis=-1, keepdims=True)
    return scaled / np.sqrt(reduce(np.add, scaled.T * scaled.T))[..., None]


def wrapped(coordinates, period):
    finite = np.isfinite(period)
    inside = np.mod(coordinates, np.where(finite, period, 1.0))
    # A tiny negative coordinate rounds up to the period itself.
    return np.where(finite, np.where(inside == period, 0.0, inside), coordinates)


def great_circle_km(columns, query):
    """Vincenty's formula for a sphere, which is accurate at every distance."""
    latitudes, latitude = np.radians(columns[0]), np.radians(query[0])
    turn = np.radians(columns[1] - query[1])
    east = np.cos(latitudes) * np.sin(turn)
    north = np.cos(latitude) * np.sin(latitudes) - np.sin(latitude) * np.cos(latitudes) * np.cos(turn)
    up = np.sin(latitude) * np.sin(latitudes) + np.cos(latitude) * np.cos(latitudes) * np.cos(turn)
    return EARTH_RADIUS_KM * np.arctan2(np.hypot(east, north), up)


def jaccard(columns, query):
    """For each point, an integer that orders as its exact fraction does, and its distance."""
    differing, either = (each.sum(axis=0) for each in (columns != query, (columns + query) > 0))
    codes, inverse = np.unique(differing << 32 | np.maximum(either, 1), return_inverse=True)
    fractions = [Fraction(*divmod(code, 1 << 32)) for code in codes.tolist()]
    keys = np.array([int(fraction * 2**62) for fraction in fractions], np.int64)
    return keys[inverse], np.array(fractions, float)[inverse]


def combine(gaps, p):
    """The sum that ranks, from one gap (or array of gaps) per axis."""
    if p == np.inf:
        return reduce(np.maximum, gaps)
    return sum(gap if p == 1 else gap * gap if p == 2 else gap**p for gap in gaps)


class Oracle:
    """Takes the arguments of `nearwood.KDTree`, and trusts them."""

    def __init__(self, points, metric="euclidean", *, p=None, period=None, ids=None):
        self.metric = metric
        self.p = p if metric == "minkowski" else POWERS[metric]
        self.exact = self.p in (1, 2, np.inf)
        points = widened(points)
        self.period = None if period is None else np.broadcast_to(np.asarray(period, float), points.shape[1])
        self.next_id = len(points) if ids is None else None
        self.hold(points, np.arange(len(points)) if ids is None else np.array(ids, np.int64))

    def __len__(self):
        return len(self.ids)

    def hold(self, points, ids):
        """Replace the content. It is in stored order."""
        self.points, self.ids = points, ids
        self._columns = np.ascontiguousarray(self._embedded(points).T)
        self._corners = (points.min(axis=0).tolist(), points.max(axis=0).tolist()) if len(ids) else ([], [])

    def insert(self, points, ids=None):
        """Also the oracle of `upsert`."""
        points = np.atleast_2d(widened(points))
        if ids is None:
            ids = self.next_id + np.arange(len(points))
            self.next_id += len(points)
        else:
            ids = np.array(ids, np.int64, ndmin=1)
            self.next_id = self.next_id if np.isin(ids, self.ids).all() else None
            places = {id_: place for place, id_ in enumerate(self.ids.tolist())}
            known = np.isin(ids, self.ids)
            if known.any():
                changed = self.points.astype(np.result_type(self.points, points))
                changed[[places[id_] for id_ in ids[known].tolist()]] = points[known]
                self.hold(np.concatenate([changed, points[~known]]), np.concatenate([self.ids, ids[~known]]))
                return ids
        if len(points):
            self.hold(np.concatenate([self.points, points]), np.concatenate([self.ids, ids]))
        return ids

    def remove(self, ids):
        kept = ~np.isin(self.ids, ids)
        self.hold(self.points[kept], self.ids[kept])

    def tolerance(self, distances):
        """How far a reported distance may lie from each of these."""
        if self.exact:
            return np.zeros_like(distances)
        if self.metric == "minkowski":
            return 1e-12 * distances
        # A micrometre, growing to a metre at the antipode, where chords stop telling arcs apart.
        return 1e-9 / np.maximum(np.cos(distances / (2 * EARTH_RADIUS_KM)), 1e-6)

    def measure(self, query):
        """The ranking sums and the distances from one query to every point, in stored order."""
        query = widened(query)
        if self.metric == "haversine":
            return (great_circle_km(self._columns, query),) * 2
        if self.metric == "inner_product":
            products = reduce(np.add, self._columns * self._embedded(query)[:, None])
            products[np.abs(products) <= 2.0**-600] = 0
            return -products, products
        if self.metric.endswith("jaccard"):
            return jaccard(self._columns, self._embedded(query)[:, None])
        if self._ranks_exactly(query):
            gaps = np.abs(self.points - query).T.astype(np.uint64)
        else:
            gaps = np.abs(self._columns - self._embedded(query)[:, None])
            if self.period is not None:
                gaps = np.minimum(gaps, self.period[:, None] - gaps)
        sums = combine(gaps, self.p)
        return sums, self._distances(sums.astype(np.float64))

    def ranking(self, query, k=None, *, farthest=False, max_distance=None, allowed=None, own_id=None):
        """The distances and ids of the best `k` points for one query, or of all. Nothing is padded.

        Under inner products, `max_distance` stands for the least product.
        """
        sums, distances = self.measure(query)
        if farthest:
            sums = ~sums if is_integer(sums) else -sums
        rows = np.flatnonzero(self.eligible(allowed, own_id) & self.reaches(distances, max_distance))
        if k is not None and k < len(rows):
            rows = rows[sums[rows] <= np.partition(sums[rows], k - 1)[k - 1]]
        rows = rows[np.argsort(sums[rows], kind="stable")][:k]
        return distances[rows], self.ids[rows]

    def reaches(self, distances, limit):
        return limit is None or (distances >= limit if self.metric == "inner_product" else distances <= limit)

    def eligible(self, allowed=None, own_id=None):
        mask = np.ones(len(self), bool) if own_id is None else self.ids != own_id
        if allowed is None:
            return mask
        allowed = np.asarray(allowed)
        return mask & (allowed if allowed.dtype == bool else np.isin(self.ids, allowed))

    def batch(self, queries):
        """The query rows, and the id that each excludes."""
        if queries is None:
            return self.points, self.ids
        queries = np.atleast_2d(widened(queries))
        return queries, [None] * len(queries)

    def nearest(self, queries=None, k=1, *, farthest=False, **limits):
        """Distances and ids, both (m, k)."""
        queries, own_ids = self.batch(queries)
        distances = np.full((len(queries), k), self.missing_distance(farthest))
        ids = np.full((len(queries), k), MISSING)
        for row, (query, own_id) in enumerate(zip(queries, own_ids, strict=True)):
            found_distances, found = self.ranking(query, k, farthest=farthest, own_id=own_id, **limits)
            distances[row, : len(found)], ids[row, : len(found)] = found_distances, found
        return distances, ids

    def missing_distance(self, farthest):
        return -np.inf if farthest != (self.metric == "inner_product") else np.inf

    def farthest(self, queries=None, k=1, **limits):
        return self.nearest(queries, k, farthest=True, **limits)

    def within(self, queries=None, r=None, *, allowed=None):
        """A list with the distances and ids of each query."""
        queries, own_ids = self.batch(queries)
        return [
            self.ranking(query, max_distance=radius, allowed=allowed, own_id=own_id)
            for query, own_id, radius in zip(queries, own_ids, np.broadcast_to(r, len(queries)), strict=True)
        ]

    def count_within(self, queries=None, r=None, *, allowed=None):
        return np.array([len(ids) for _, ids in self.within(queries, r, allowed=allowed)], np.int64)

    def pairs_within(self, r):
        found = (np.sort(self.rows_of(ids)) for _, ids in self.within(r=r))
        pairs = [(first, second) for first, rows in enumerate(found) for second in rows[rows > first]]
        return self.ids[np.array(pairs, np.int64).reshape(-1, 2)]

    def rows_of(self, ids):
        order = np.argsort(self.ids, kind="stable")
        return order[np.searchsorted(self.ids, ids, sorter=order)]

    def in_box(self, low, high):
        inside = (self.points >= low) & (self.points <= high)
        if self.metric == "haversine" and np.isfinite([low[1], high[1]]).all():
            width = high[1] - low[1] + 360 * (low[1] > high[1])
            inside[:, 1] = (self.points[:, 1] - low[1]) % 360 <= width
        return self.ids[inside.all(axis=1)]

    def _embedded(self, coordinates):
        if self.metric.startswith("packed_"):
            coordinates = np.unpackbits(coordinates.astype(np.uint8), axis=-1)
        coordinates = coordinates.astype(np.float64)
        if self.metric == "cosine":
            return unit_vectors(coordinates)
        return coordinates if self.period is None else wrapped(coordinates, self.period)

    def _ranks_exactly(self, query):
        plain = self.exact and self.metric not in ("cosine", *OF_BITS) and self.period is None
        if not (plain and len(self) and is_integer(self.points) and is_integer(query)):
            return False
        axes = zip(query.tolist(), *self._corners, strict=True)
        return int(combine([max(abs(x - low), abs(x - high)) for x, low, high in axes], self.p)) < 2**64

    def _distances(self, sums):
        if self.metric == "cosine":
            return np.minimum(sums / 2, 2.0)
        if self.p in (1, np.inf):
            return sums
        return np.sqrt(sums) if self.p == 2 else sums ** (1 / self.p)
