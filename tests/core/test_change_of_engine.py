"""With `algorithm="auto"` a search can replace the index. Updates, a fork or Ctrl-C may come just then."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearwood import KDTree
from nearwood._core.engines import Chooser, rebuilt_as
from nearwood._tree.index import TreeIndex
from tests.helpers.checked import Checked
from tests.helpers.invariants import check
from tests.helpers.oracle import Oracle
from tests.helpers.private import engine_of, when_an_index_is_built
from tests.helpers.processes import in_a_fresh_process

MOST_BATCHES = 200


class Change:
    """A tree, and a batch of queries that the other engine answers faster."""

    def __init__(self, to, seed=0):
        rng, axes = np.random.default_rng(seed), 16 if to == "scan" else 24
        points, self.extra = rng.standard_normal((4000, axes)), rng.standard_normal((30, axes))
        # Boxes rule out little for a random query, and nearly everything for the nearest to a stored point.
        self.queries, self.k = (rng.standard_normal((2000, axes)), 5) if to == "scan" else (points[100:], 1)
        self.to, self.index = to, Checked(KDTree, points, sample=5)
        self.tree = self.index.tree
        assert engine_of(self.tree) != to

    def search_until(self, done):
        for _ in range(MOST_BATCHES):
            found = self.tree.nearest(self.queries, self.k)
            if done():
                return found
        raise AssertionError(f"the engine did not change to the {self.to}")

    def update(self):
        self.index.insert(self.extra)
        self.index.insert(self.queries[0] + 1e-9)
        self.index.remove(np.arange(50))

    def finish(self):
        """Let the change happen if it has not, and compare everything with brute force."""
        self.search_until(lambda: engine_of(self.tree) == self.to)
        self.index.content()
        self.index.nearest(self.queries, self.k)
        self.index.nearest(self.extra, 3)
        check(self.tree)


def update_during_the_change(to):
    change, updates = Change(to), []

    def update_in_another_thread():
        updates.append(pool.submit(change.update))
        wait(updates, 2)  # it may run now, or wait for the change

    with ThreadPoolExecutor(1) as pool, when_an_index_is_built(to, update_in_another_thread):
        change.search_until(lambda: updates)
    updates[0].result()
    change.finish()
    assert len(change.tree) == 4000 + 31 - 50


def search_beside_updates(to):
    for seed in range(3):
        change, done = Change(to, seed), threading.Event()
        tree, probes, points = change.tree, change.extra[:4] + 0.01, change.index.oracle.points
        allowed = [Oracle(rows).nearest(probes, 3)[0] for rows in (points, np.vstack([points, change.extra]))]

        def read(tree=tree, probes=probes, allowed=allowed, done=done):
            while not done.wait(0.001):
                distances = tree.nearest(probes, 3).distances
                assert any(np.array_equal(distances, right) for right in allowed)

        def write(change=change, done=done):
            while not done.wait(0.001):
                change.index.remove(change.index.insert(change.extra))

        with ThreadPoolExecutor(2) as pool:
            others = pool.submit(read), pool.submit(write)
            try:
                change.search_until(lambda tree=tree: engine_of(tree) == to)
            finally:
                done.set()
        for other in others:
            other.result()
        change.finish()


def fork_during_the_change(to):
    change, building, forked = Change(to), threading.Event(), threading.Event()

    def pause():
        building.set()
        forked.wait(100)

    def child():
        assert engine_of(change.tree) != to  # and the thread that was changing it is gone
        change.update()
        change.finish()

    with ThreadPoolExecutor(1) as pool, when_an_index_is_built(to, pause):
        search = pool.submit(change.search_until, building.is_set)
        try:
            assert building.wait(60)
            in_a_fresh_process(child, method="fork", patience=90)
        finally:
            forked.set()
        search.result()
    change.finish()


def ctrl_c_during_the_change(to):
    change = Change(to)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        when_an_index_is_built(to, lambda: signal.raise_signal(signal.SIGINT)),
        pytest.raises(KeyboardInterrupt),
    ):
        change.search_until(lambda: False)
    assert engine_of(change.tree) != to
    change.index.content()
    change.update()
    change.finish()


@pytest.mark.parametrize("to", ["scan", "tree"])
@pytest.mark.parametrize(
    "mishap",
    [update_during_the_change, search_beside_updates, fork_during_the_change, ctrl_c_during_the_change],
)
def test_nothing_is_lost(mishap, to):
    in_a_fresh_process(mishap, to)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
@pytest.mark.parametrize("axes", [20, 96])
def test_single_queries_build_no_whole_tree_that_is_not_kept(rng, monkeypatch, metric, axes):
    points, sizes = rng.standard_normal((20_000, axes)), []
    tree = KDTree(points, metric)
    tree.nearest(rng.standard_normal((300, axes)), 5)
    assert engine_of(tree) == "scan"
    build = TreeIndex.__init__
    monkeypatch.setattr(
        TreeIndex, "__init__", lambda *args, **named: (sizes.append(len(args[1])), build(*args, **named))[1]
    )
    tree._store._version.chooser.patience = 1
    for query in rng.standard_normal((1000, axes)):
        tree.nearest(query, 5)
    assert sizes and max(sizes) < len(points) / 7


def test_single_queries_get_a_tree_that_suits_them(rng):
    points = rng.standard_normal((20_000, 24))
    tree = KDTree(points)
    for point in points[:5000]:  # for the nearest to a stored point, boxes rule out nearly everything
        tree.nearest(point)
    assert engine_of(tree) == "tree"


WHOLE_JOBS = {
    "density": lambda tree: tree.density(None, 0.3),
    "density of a step": lambda tree: tree.density(None, 3, "tophat"),
    "clusters": lambda tree: tree.clusters(2, 4),
    "spanning tree": lambda tree: np.column_stack(tree.spanning_tree(3)),
}


@pytest.mark.parametrize("job", WHOLE_JOBS.values(), ids=WHOLE_JOBS)
def test_the_engine_may_change_at_each_search_of_a_job(rng, monkeypatch, job):
    def other_engine(chooser, settings, index, plan, batch):
        return rebuilt_as(settings, "scan" if isinstance(index, TreeIndex) else "tree", index)

    points = rng.standard_normal((200, 8))[rng.integers(200, size=300)]
    expected, on_a_tree, on_a_scan = job(KDTree(points, algorithm="tree")), KDTree(points), KDTree(points)
    monkeypatch.setattr(Chooser, "review", other_engine)
    on_a_scan.nearest(points.tolist())  # lists take the general route, where the chooser is asked
    assert (engine_of(on_a_tree), engine_of(on_a_scan)) == ("tree", "scan")
    assert_allclose(job(on_a_tree), expected, rtol=1e-9)
    assert_allclose(job(on_a_scan), expected, rtol=1e-9)


def test_a_density_sees_an_upsert_that_came_before_the_change(rng):
    points, queries = rng.standard_normal((2, 4000, 16))
    points[::10] = 0  # a pile, so that the density keeps an index of the unique points
    tree = KDTree(points)
    tree.density(tree.points(), 0.01)
    tree.upsert(queries[0], 1)
    before = engine_of(tree)
    assert any(tree.nearest(queries, 5) and engine_of(tree) != before for _ in range(MOST_BATCHES))
    assert_allclose(tree.density(queries, 1.0), KDTree(tree.points()).density(queries, 1.0))
