"""Interrupts, unlucky timing and scarce memory lose nothing, and refuse only what cannot be done."""

import signal
import sys
import threading
from functools import partial
from unittest import mock

import numpy as np
import psutil
import pytest

from nearwood import KDTree
from nearwood._jobs import radius
from nearwood._runtime import threads
from nearwood._scan import index as scan
from nearwood._tree import index as tree_index
from tests.helpers.checked import Checked
from tests.helpers.invariants import check
from tests.helpers.private import index_of, running
from tests.helpers.processes import in_a_fresh_process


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


def whole_jobs_under_a_memory_cap():
    import resource

    points = np.random.default_rng(0).random((1_000_000, 2))
    small, large = KDTree(points[:1000], workers=1), KDTree(points, workers=1)
    jobs = (
        lambda tree: tree.clusters(0.05, 3),
        lambda tree: tree.spanning_tree().pairs,
        lambda tree: tree.density(None, 0.01),
        lambda tree: tree.sample(50),
        lambda tree: tree.normals(k=5).vectors,
        lambda tree: tree.aggregate(None, tree.ids.astype(np.float32), k=5),
    )
    before = [job(small) for job in jobs]
    cap = psutil.Process().memory_info().vms + 30_000_000
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
    for job, expected in zip(jobs, before, strict=True):
        with pytest.raises(ValueError, match="more memory than is available"):
            job(large)
        assert np.array_equal(job(small), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_whole_jobs_beyond_a_memory_cap_are_refused():
    in_a_fresh_process(whole_jobs_under_a_memory_cap)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_under_a_memory_cap_only_what_does_not_fit_is_refused():
    in_a_fresh_process(search_under_a_memory_cap)


def test_the_pairs_of_a_crowd_are_refused_without_visiting_them(rng, monkeypatch):
    points = rng.random((10_000, 2))
    points[:3000] = 0
    monkeypatch.setattr(radius, "has_room", lambda nbytes: nbytes < 10**6)
    monkeypatch.delattr(radius, "drafted")
    with pytest.raises(ValueError, match=f"^the first {128 * 2999 // 2:,} pairs alone"):
        KDTree(points).pairs_within(0.0)


def test_an_estimate_alone_never_refuses(rng, monkeypatch):
    points, radii = rng.random((3000, 2)), np.full(3000, 0.001)
    radii[(np.arange(128) * radius._GOLDEN_RATIO % 1 * 3000).astype(int)] = 2  # just the sampled rows
    monkeypatch.setattr(radius, "has_room", lambda nbytes: nbytes < 16 * 200 * 3000)
    with running(radius, "_refuse_beyond_memory"):
        Checked(KDTree, points, sample=50).within(points, radii)


def test_a_few_wide_radii_among_many_narrow_ones(rng):
    points, radii = rng.random((150_000, 2)), np.where(np.arange(104_935) < 70, 2, 0.001)
    tree = KDTree(points)
    assert (
        np.diff(tree.within(points[:104_935], radii).offsets) == tree.count_within(points[:104_935], radii)
    ).all()


def use_the_tree_in_a_signal_handler(path):
    def handler(*_):
        tree.save(path)
        seen.append((KDTree.load(path).points(), tree.nearest(points[0]).ids.tolist()))
        with pytest.raises(RuntimeError, match="signal handler"):
            tree.insert(points[0])

    def signal_then(real, *args):
        signal.raise_signal(signal.SIGTERM)
        return real(*args)

    points, seen = np.random.default_rng(0).random((30_040, 2)), []
    tree = KDTree(points[:30_000])
    signal.signal(signal.SIGTERM, handler)
    with mock.patch.object(tree_index, "insert_batch", partial(signal_then, tree_index.insert_batch)):
        tree.insert(points[30_000:])
    ((saved, nearest),) = seen
    assert np.array_equal(saved, points[:30_000]) and nearest == [0]
    assert np.array_equal(tree.points(), points)
    check(tree)


def test_a_signal_handler_may_save_a_tree_that_is_being_updated(tmp_path):
    in_a_fresh_process(use_the_tree_in_a_signal_handler, tmp_path / "tree")


def test_an_absurd_number_of_workers_is_capped(rng):
    points = rng.random((2048, 2))
    assert KDTree(points, workers=10**12).within(points, 0.0).ids.tolist() == list(range(2048))


def test_searches_go_on_where_no_thread_can_be_started(rng, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    Checked(KDTree, rng.random((50_000, 3)), workers=4, sample=20).nearest(rng.random((20_000, 3)), 3)


def test_a_tree_that_was_interrupted_while_it_grew_loses_no_room(rng, monkeypatch):
    def unless_grown(tally, slots, free_leaves, *others, books=tree_index.Bookkeeping):
        if len(free_leaves) > leaves + 1:
            raise KeyboardInterrupt
        return books(tally, slots, free_leaves, *others)

    tree = KDTree(rng.random((20_000, 2)))
    leaves = len(index_of(tree).tree.points)
    monkeypatch.setattr(tree_index, "Bookkeeping", unless_grown)
    with pytest.raises(KeyboardInterrupt):
        tree.insert(rng.random((50, 2)) / 100)
    assert len(tree) == 20_000
    check(tree)
