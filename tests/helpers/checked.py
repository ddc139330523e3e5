"""A tree and the oracle side by side: every call goes to both, and must agree."""

import numpy as np
from numpy.testing import assert_array_equal

from tests.helpers.oracle import MISSING, Oracle


class Checked:
    """Each method returns the tree's answer. Of a batch, `sample` evenly spread rows are compared, or all."""

    def __init__(self, build, points, metric="euclidean", *, p=None, period=None, sample=None, **settings):
        self.tree = build(points, metric=metric, p=p, period=period, **settings)
        self.oracle = Oracle(points, metric, p=p, period=period, ids=settings.get("ids"))
        self.sample = sample
        self.compared = 0

    def insert(self, points, ids=None):
        given = self.tree.insert(points, ids)
        assert_array_equal(np.atleast_1d(given), self.oracle.insert(points, ids), strict=True)
        return given

    def upsert(self, points, ids):
        self.tree.upsert(points, ids)
        self.oracle.insert(points, ids)

    def remove(self, ids):
        self.tree.remove(ids)
        self.oracle.remove(ids)

    def content(self):
        assert len(self.tree) == len(self.oracle)
        assert_array_equal(self.tree.ids, self.oracle.ids, strict=True)
        assert_array_equal(self.tree.points(), self.oracle.points)

    def _named(self, **limits):
        """Under inner products, the tree takes any radius as `min_product`."""
        names = {"r", "max_distance"} if self.oracle.metric == "inner_product" else ()
        return {"min_product" if name in names else name: value for name, value in limits.items()}

    def nearest(self, queries=None, k=1, **limits):
        result = self.tree.nearest(queries, k, **self._named(**limits))
        return self._neighbours(result, queries, k, farthest=False, **limits)

    def farthest(self, queries=None, k=1, **limits):
        result = self.tree.farthest(queries, k, **self._named(**limits))
        return self._neighbours(result, queries, k, farthest=True, **limits)

    def within(self, queries=None, r=None, *, allowed=None, **order):
        hits = self.tree.within(queries, **self._named(r=r), allowed=allowed, **order)
        assert len(hits) == len(self.oracle.batch(queries)[0])
        assert hits.offsets[0] == 0
        assert hits.offsets[-1] == len(hits.ids) == len(hits.distances)
        radii = np.broadcast_to(r, len(hits))
        for row, query, own_id in self._rows(queries):
            found = hits[row] if order.get("ordered", True) else self._in_order(*hits[row], query)
            self._compare(*found, query, None, max_distance=radii[row], allowed=allowed, own_id=own_id)
        return hits

    def count_within(self, queries=None, r=None, *, allowed=None):
        result = self.tree.count_within(queries, **self._named(r=r), allowed=allowed)
        counts = np.atleast_1d(result)
        assert np.shape(result) == self._batch_shape(queries)
        radii = np.broadcast_to(r, len(counts))
        for row, query, own_id in self._rows(queries):
            distances = self.oracle.measure(query)[1][self.oracle.eligible(allowed, own_id)]
            fewest, most = self._count_range(distances, radii[row])
            assert fewest <= counts[row] <= most, f"{query} has {most} within {radii[row]}, not {counts[row]}"
        return result

    def pairs_within(self, r):
        pairs = self.tree.pairs_within(**self._named(r=r))
        assert_array_equal(pairs, self.oracle.pairs_within(r), strict=True)
        return pairs

    def in_box(self, low, high):
        ids = self.tree.in_box(low, high)
        assert_array_equal(ids, self.oracle.in_box(low, high), strict=True)
        return ids

    def _in_order(self, distances, ids, query):
        rows = self.oracle.rows_of(ids)
        order = np.lexsort((rows, self.oracle.measure(query)[0][rows] if self.oracle.exact else distances))
        return distances[order], ids[order]

    def _batch_shape(self, queries):
        return (len(self.oracle),) if queries is None else np.shape(queries)[:-1]

    def _rows(self, queries):
        queries, own_ids = self.oracle.batch(queries)
        count = min(len(queries), self.sample or len(queries))
        self.compared += count
        for row in np.linspace(0, len(queries) - 1, count).round().astype(int).tolist():
            yield row, queries[row], own_ids[row]

    def _neighbours(self, result, queries, k, *, farthest, **limits):
        assert result.distances.shape == result.ids.shape == (*self._batch_shape(queries), k)
        distances, ids, found = map(np.atleast_2d, (result.distances, result.ids, result.found))
        assert_array_equal(found, ids != MISSING)
        assert (found[:, :-1] >= found[:, 1:]).all(), "a missing neighbour comes before a real one"
        assert (distances[~found] == self.oracle.missing_distance(farthest)).all()
        for row, query, own_id in self._rows(queries):
            answer = distances[row, found[row]], ids[row, found[row]]
            self._compare(*answer, query, k, farthest=farthest, own_id=own_id, **limits)
        return result

    def _compare(self, distances, ids, query, k, **search):
        assert (distances.dtype, ids.dtype) == (np.float64, np.int64)
        if not self.oracle.exact:
            self._compare_to_tolerance(distances, ids, query, k, **search)
            return
        right_distances, right_ids = self.oracle.ranking(query, k, **search)
        assert np.array_equal(ids, right_ids) and np.array_equal(distances, right_distances), (
            f"query {query.tolist()}, k={k}, {search}\n"
            f"found {ids[:20]} at {distances[:20].tolist()} ({len(ids)} in all)\n"
            f"right {right_ids[:20]} at {right_distances[:20].tolist()} ({len(right_ids)} in all)"
        )

    def _compare_to_tolerance(
        self, distances, ids, query, k, *, farthest=False, max_distance=None, allowed=None, own_id=None
    ):
        """Points whose distances lie within the tolerance of each other may come in either order."""
        oracle = self.oracle
        where = f"query {query.tolist()}, k={k}, farthest={farthest}, max_distance={max_distance}"
        limit = np.inf if max_distance is None else max_distance
        true, eligible = oracle.measure(query)[1], oracle.eligible(allowed, own_id)
        rows = oracle.rows_of(ids)
        assert np.array_equal(oracle.ids[rows], ids) and eligible[rows].all(), where
        assert len(np.unique(ids)) == len(ids), where
        assert (np.abs(distances - true[rows]) <= oracle.tolerance(true[rows])).all(), where
        assert (distances <= limit).all(), where
        sign = -1 if farthest else 1
        assert (np.diff(sign * distances) >= 0).all(), where
        eligible[rows] = False
        others = true[eligible]
        others = others[others + oracle.tolerance(others) < limit]
        if len(ids) == k:
            others = others[sign * others + oracle.tolerance(others) < sign * distances[-1]]
        assert not len(others), f"{where}: missed points at {others[:20]}"

    def _count_range(self, distances, r):
        slack = self.oracle.tolerance(distances)
        return (np.count_nonzero(self.oracle.reaches(distances + error, r)) for error in (slack, -slack))
