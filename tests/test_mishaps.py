"""Interrupts, unlucky timing and scarce memory lose nothing, and refuse only what cannot be done."""

import sys
import threading

import numpy as np
import psutil
import pytest

from nearwood import KDTree, _queries
from nearwood._runtime import threads
from nearwood._scan import index as scan
from nearwood._search.batch import Batch
from nearwood._tree import index as tree_index
from tests.checked import Checked
from tests.invariants import check
from tests.processes import in_a_fresh_process


def test_a_scan_that_was_interrupted_while_it_grew_takes_more_points(rng, monkeypatch):
    def no_room_for_rows(array, rows, enlarged=scan.enlarged):
        if array.ndim == 2:
            raise KeyboardInterrupt
        return enlarged(array, rows)

    both = Checked(KDTree, rng.random((1000, 3)), algorithm="scan")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scan, "enlarged", no_room_for_rows)
        both.tree.insert(rng.random((900, 3)))
    both.insert(rng.random((5, 3)))
    both.content()
    both.nearest(rng.random((10, 3)), 3)


def test_an_insert_is_kept_when_a_search_swaps_the_index_just_before_it(rng, monkeypatch):
    def then_swap(current=KDTree._current_shortcuts):
        shortcuts = current(both.tree)
        both.tree._contents.index = shortcuts.index.copy()
        return shortcuts

    both = Checked(KDTree, rng.random((50, 2)))
    monkeypatch.setattr(both.tree, "_current_shortcuts", then_swap)
    both.insert(np.array([0.5, 0.5]))
    both.content()


def insert_a_lazy_array():
    class Midpoint:
        def __array__(self, dtype=None, copy=None):
            return tree.points().mean(axis=0)

    tree = KDTree([[0.0], [2.0]])
    assert tree.points(tree.insert(Midpoint())).tolist() == [1.0]
    assert tree.points(tree.insert([Midpoint()])).tolist() == [[1.0]]


def test_inserted_points_may_be_computed_from_the_tree():
    in_a_fresh_process(insert_a_lazy_array)


def search_under_a_memory_cap():
    import resource

    points = np.random.default_rng(0).random((100_000, 2))
    tree = KDTree(points, workers=2)
    tree.within(points[:5000], 0.01), tree.nearest(points[0], 1000)  # compiling needs memory too
    size = 16 * int(tree.count_within(points, 0.015).sum())
    cap = psutil.Process().memory_info().vms + 2 * size
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
    assert 16 * len(tree.within(points, 0.015).ids) == size
    with pytest.raises(ValueError, match="iter_within"):
        tree.within(points, 0.1)
    with pytest.raises(ValueError, match="lower k"):
        tree.nearest(points, 1000)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_under_a_memory_cap_only_what_does_not_fit_is_refused():
    in_a_fresh_process(search_under_a_memory_cap)


def test_the_pairs_of_a_crowd_are_refused_without_visiting_them(rng, monkeypatch):
    def count(search, count=_queries.Search.count):
        assert not search.batch.only_later
        return count(search)

    points = rng.random((10_000, 2))
    points[:3000] = 0
    monkeypatch.setattr(_queries, "has_room", lambda nbytes: nbytes < 10**6)
    monkeypatch.setattr(_queries.Search, "count", count)
    with pytest.raises(ValueError, match=f"^{3000 * 2999 // 2:,} pairs"):
        KDTree(points).pairs_within(0.0)


def test_an_absurd_number_of_workers_is_capped(rng):
    points = rng.random((2048, 2))
    assert KDTree(points, workers=10**12).within(points, 0.0).ids.tolist() == list(range(2048))


def test_searches_go_on_where_no_thread_can_be_started(rng, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    Checked(KDTree, rng.random((50_000, 3)), workers=4, sample=20).nearest(rng.random((20_000, 3)), 3)


def test_a_mask_that_an_insert_has_just_outdated_is_refused(rng, monkeypatch):
    def after_an_insert(batch, mask, among=Batch.among):
        tree.insert(query)
        return among(batch, mask)

    tree, query, mask = KDTree(rng.random((100, 2))), np.full(2, 0.5), np.arange(1000) == 999
    tree.insert(rng.random((900, 2)))  # leaves room, so that the next insert keeps the shortcuts
    for _ in range(6):
        tree.nearest(query, 2, allowed=mask)
    monkeypatch.setattr(Batch, "among", after_an_insert)
    with pytest.raises(ValueError, match="allowed"):
        tree.nearest(query, 2, allowed=mask)


def test_a_tree_that_was_interrupted_while_it_grew_loses_no_room(rng, monkeypatch):
    def unless_grown(tally, slots, free_leaves, *others, ledger=tree_index.Ledger):
        if len(free_leaves) > leaves + 1:
            raise KeyboardInterrupt
        return ledger(tally, slots, free_leaves, *others)

    tree = KDTree(rng.random((20_000, 2)))
    leaves = len(tree._contents.index.tree.points)
    monkeypatch.setattr(tree_index, "Ledger", unless_grown)
    with pytest.raises(KeyboardInterrupt):
        tree.insert(rng.random((50, 2)) / 100)
    assert len(tree) == 20_000
    check(tree)
