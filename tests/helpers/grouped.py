"""A tree with groups or skipped rows beside its oracle: brute force over the points that a query may see."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from nearwood._core.groups import in_groups
from nearwood._jobs.density import log_mean_heights
from tests.helpers import job_oracles
from tests.helpers.checked import Checked
from tests.helpers.invariants import check
from tests.helpers.oracle import Oracle


def gaps_of(points):
    return np.isnan(np.atleast_2d(points)).any(axis=1)


def filled(points):
    """What stands in a gap does not matter, since it is never seen."""
    return np.where(gaps_of(points)[:, None], 1, points) if gaps_of(points).any() else points


class _Masked(Oracle):
    visible = True

    def eligible(self, allowed=None, own_id=None):
        return super().eligible(allowed, own_id) & self.visible


class CheckedGroups:
    """Each call goes to the tree, and must agree with brute force. `groups` is None for a tree without."""

    sample = None

    def __init__(self, build, points, metric="euclidean", *, groups=None, ids=None, **settings):
        self.tree = build(points, metric=metric, groups=groups, ids=ids, **settings)
        self.geometry = {"metric": metric, "p": settings.get("p"), "period": settings.get("period")}
        self.oracle, self.facts, self.compared = _Masked(filled(points), ids=ids, **self.geometry), {}, 0
        self._note(self.oracle.ids, points, groups)

    def _note(self, ids, points, groups):
        labels = np.broadcast_to(np.array(groups, object), len(ids))
        self.facts |= dict(zip(ids.tolist(), zip(labels, gaps_of(points), strict=True), strict=True))

    def _stored(self):
        """Each point's label, and whether it is missing."""
        facts = np.array([self.facts[id_] for id_ in self.oracle.ids.tolist()], object).reshape(-1, 2)
        return facts[:, 0], facts[:, 1].astype(bool)

    def insert(self, points, ids=None, groups=None):
        given = np.atleast_1d(self.tree.insert(points, ids, groups=groups))
        assert_array_equal(given, self.oracle.insert(filled(points), ids))
        self._note(given, points, groups)

    def upsert(self, points, ids, groups=None):
        self.tree.upsert(points, ids, groups=groups)
        self._note(self.oracle.insert(filled(points), ids), points, groups)

    def remove(self, ids):
        self.tree.remove(ids)
        self.oracle.remove(ids)

    def content(self):
        labels, gaps = self._stored()
        assert_array_equal(self.tree.ids, self.oracle.ids)
        assert_array_equal(self.tree.points(), np.where(gaps[:, None], np.nan, self.oracle.points))
        assert self.tree.groups is None or self.tree.groups.tolist() == labels.tolist()
        check(self.tree)

    def _visible(self, queries, groups):
        """For each query in turn, the points that it may find."""
        labels, gaps = self._stored()
        asked = labels if queries is None else np.array(groups, object)
        blind = gaps if queries is None else gaps_of(queries)
        asked = np.broadcast_to(asked, len(blind))
        return lambda row: (labels == asked[row]) & ~gaps & ~blind[row]

    def ask(self, method, queries, *arguments, groups=None, **limits):
        """One of nearest, farthest, within and count_within."""
        visible, checked = self._visible(queries, groups), Checked.__new__(Checked)
        search = partial(getattr(self.tree, method), queries, groups=groups)
        checked.tree = SimpleNamespace(**{method: lambda _, *others, **named: search(*others, **named)})
        checked.oracle, checked.sample, checked.compared = self.oracle, self.sample, 0

        def rows(queries):
            for row, query, own_id in Checked._rows(checked, queries):
                self.oracle.visible = visible(row)
                yield row, query, own_id
            self.oracle.visible = True

        checked._rows = rows
        plain = queries if queries is None else filled(queries).reshape(np.shape(queries))
        result = getattr(checked, method)(plain, *arguments, **limits)
        self.compared += checked.compared
        return result

    def in_box(self, low, high, groups=None):
        visible = self._visible(low + high, groups)
        for row, found in enumerate(self.tree.in_box(low, high, groups=groups)):
            inside = self.oracle.in_box(low[row], high[row])
            assert_array_equal(found, inside[np.isin(inside, self.oracle.ids[visible(row)])])

    def _alone(self, mask):
        return Oracle(self.oracle.points[mask], ids=self.oracle.ids[mask], **self.geometry)

    def whole_jobs(self, r, min_points):
        """Pairs, clusters and the spanning tree, under a metric whose oracle is exact."""
        (labels, gaps), ids, visible = self._stored(), self.oracle.ids, self._visible(None, None)
        table = job_oracles.all_pairs(self.oracle)[1]
        table[~np.array([visible(row) for row in range(len(ids))])] = np.nan
        assert_array_equal(self.tree.pairs_within(r), ids[np.argwhere(np.triu(table <= r, 1))])
        assert_array_equal(self.tree.clusters(r, min_points), job_oracles.clusters(table, r, min_points)[0])
        members = [np.flatnonzero((labels == label) & ~gaps) for label in set(labels[~gaps])]
        min_points, edges = min(min_points, min(map(len, members), default=1)), []
        for rows in (rows for rows in members if len(rows) > 1):
            lengths, pairs = job_oracles.spanning_tree(*job_oracles.all_pairs(self._alone(rows)), min_points)
            edges += zip(lengths.tolist(), rows[pairs].tolist(), strict=True)
        distances, pairs = self.tree.spanning_tree(min_points)
        assert distances.tolist() == [length for length, _ in sorted(edges)]
        assert pairs.tolist() == [ids[ends].tolist() for _, ends in sorted(edges)]

    def density(self, queries, bandwidth, kernel, groups=None):
        found = log_mean_heights(self.tree._store, in_groups(queries, groups), bandwidth, kernel)
        visible, expected = self._visible(queries, groups), np.full(len(found), np.nan)
        for row, (query, own_id) in enumerate(zip(*self.oracle.batch(queries), strict=True)):
            if (mask := visible(row) & (self.oracle.ids != own_id)).any():
                expected[row] = job_oracles.log_mean_heights(self._alone(mask), query, bandwidth, kernel)[0]
        assert_allclose(found, expected, 1e-7, 1e-7)
