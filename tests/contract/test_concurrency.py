"""Threads, fork and Ctrl-C. tests/core/test_change_of_engine.py has those that meet a change of engine."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearwood import KDTree
from tests.contract.engines import ENGINES
from tests.helpers import generators
from tests.helpers.checked import Checked
from tests.helpers.generators import own_ids
from tests.helpers.invariants import check
from tests.helpers.oracle import Oracle
from tests.helpers.private import engine_of
from tests.helpers.processes import in_a_fresh_process

needs = pytest.mark.needs


def assert_runs_on(tree, engine):
    assert engine_of(tree) == ("scan" if engine == "scan" else "tree")


@needs("workers")
def test_the_answer_does_not_depend_on_the_workers(checked, rng):
    points, queries = generators.lattice(rng, 60_000, 3), generators.lattice(rng, 20_000, 3)
    alone = checked(points, workers=1, sample=10).nearest(queries, 5)
    index = checked(points, workers=7, sample=10)
    for workers in 7, 2, -1:
        index.tree.workers = workers
        assert_array_equal(index.nearest(queries, 5), alone)


def count_threads():
    points = np.random.default_rng(0).random((100_000, 2))
    tree = KDTree(points)
    tree.nearest(points)
    assert threading.active_count() == 1
    tree.workers = 3
    tree.nearest(points)
    assert threading.active_count() == 3


def test_omp_num_threads_limits_the_default_and_workers_overrides_it(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    in_a_fresh_process(count_threads)


def test_many_threads_share_one_tree(checked, rng):
    index = checked(rng.random((20_000, 3)), sample=5)
    batches = [rng.random((m, 3)) for m in [1, 1, 30, 5000] * 8]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda queries: index.tree.nearest(queries, 5), batches))
    for queries, result in zip(batches, results, strict=True):
        assert_array_equal(result, index.nearest(queries, 5))


@needs("updates")
def test_inserts_from_many_threads_get_their_own_ids(build, rng):
    tree, batches = build(np.empty((0, 2))), [rng.random((n, 2)) for n in [1, 1, 20, 700] * 20]
    with ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(tree.insert, batches)))
    assert_array_equal(np.sort(ids), tree.ids)
    assert_array_equal(tree.points(ids), np.concatenate(batches))
    check(tree)


def query_beside_updates(engine):
    rng = np.random.default_rng(0)
    points, extra, queries = rng.random((3, 3000, 2))
    tree, done = ENGINES[engine].build(points), threading.Event()
    before, after = (Oracle(rows).nearest(queries, 5)[0] for rows in (points, np.vstack([points, extra])))

    def read():
        rounds = 0
        while rounds < 3 or not done.is_set():
            for rows in slice(None), rounds % 3000:
                distances = tree.nearest(queries[rows], 5).distances
                assert np.array_equal(distances, before[rows]) or np.array_equal(distances, after[rows])
            assert len(tree.points()) in (3000, 6000)
            assert len(tree.nearest().ids) in (3000, 6000)
            assert len(tree.within(queries[:2], np.inf).ids) in (6000, 12_000)
            rounds += 1

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for _ in range(40):
                tree.remove(tree.insert(extra))
        finally:
            done.set()
        for reader in readers:
            reader.result()
    check(tree)
    assert_runs_on(tree, engine)


@needs("processes", "updates", "ranges", "own_points")
def test_a_query_sees_all_of_an_update_or_none(engine):
    in_a_fresh_process(query_beside_updates, engine)


def query_on_both_sides_of_a_fork(engine, updates):
    rng = np.random.default_rng(0)
    points, queries = rng.random((2, 30_000, 3))
    index, done = Checked(ENGINES[engine].build, points, sample=5), threading.Event()
    index.nearest(queries, 5)
    if updates:
        index.remove(index.insert(queries[:5]))

    def keep_busy():
        while not done.is_set():
            index.tree.nearest(queries, 5)

    def child():
        if updates:
            index.insert(queries[:5])
        index.nearest(queries, 5)
        assert_runs_on(index.tree, engine)

    # The fork copies whatever the busy thread holds at that moment, but not the thread.
    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(4):
        time.sleep(0.005)
        in_a_fresh_process(child, method="fork", patience=30)
    done.set()
    index.nearest(queries, 5)


@needs("processes")
def test_a_forked_child_can_use_the_tree(engine):
    in_a_fresh_process(query_on_both_sides_of_a_fork, engine, "updates" in ENGINES[engine].has)


def press_ctrl_c_after(seconds):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    signal.setitimer(signal.ITIMER_REAL, seconds)


def interrupt_a_long_search(engine):
    # Left alone, either search would outlast the test's patience several times over.
    points = np.random.default_rng(0).random((2_000_000, 8) if engine == "scan" else (400_000, 32))
    index = Checked(ENGINES[engine].build, points, sample=1)
    small = ENGINES[engine].build(points[:100])  # a checkout compiles the kernels here
    small.aggregate(None, small.ids, k=5), small.sample()
    for workers in 1, 2:
        index.tree.workers = workers
        index.nearest(points[0] / 2, 5)
        press_ctrl_c_after(0.5)
        with pytest.raises(KeyboardInterrupt):
            index.tree.nearest(points, 5)
        index.nearest(points[:4] / 2, 5)
    # A thread that has taken on some thousand queries must drop them too.
    for job in partial(index.tree.aggregate, None, points[:, 0], k=5), index.tree.sample:
        press_ctrl_c_after(0.5)
        with pytest.raises(KeyboardInterrupt):
            job()
    assert_runs_on(index.tree, engine)


@needs("processes", "workers")
def test_ctrl_c_stops_a_long_search(engine):
    in_a_fresh_process(interrupt_a_long_search, engine)


def interrupted(update, seconds):
    """Press Ctrl-C during `update` or soon after, and say whether that cut it short."""
    finished = False
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c_after(seconds)
        update()
        finished = True
        for _ in range(10_000):
            time.sleep(0.001)
    return not finished


def interrupt_updates(engine):
    rng = np.random.default_rng(0)
    tree, cut_short = ENGINES[engine].build(rng.random((2000, 2))), 0
    gc.disable()  # Python swallows a KeyboardInterrupt that falls into a finaliser.
    for turn in range(400):
        ids, points = tree.ids, tree.points()
        size, inserting = rng.choice([1, 50, 1500]), len(ids) < 4000
        batch, gone = rng.random((size, 2)) + turn / 100, ids[:size]
        update = partial(tree.insert, batch.squeeze()) if inserting else partial(tree.remove, gone)
        if turn < 100:
            update()  # Load every kernel first, which also runs finalisers.
        else:
            cut_short += interrupted(update, 10 ** rng.uniform(-5.5, -3))
        if len(tree) != len(ids):
            points = np.vstack([points, batch]) if inserting else points[size:]
        assert_array_equal(tree.points(), points)
        check(tree)
        assert_runs_on(tree, engine)
        assert_array_equal(tree.nearest(batch[:2], 5).distances, Oracle(points).nearest(batch[:2], 5)[0])
    assert cut_short


def interrupt_upserts(engine):
    rng = np.random.default_rng(0)
    ids, cut_short = own_ids(rng, 3000), 0
    tree, oracle = ENGINES[engine].build(points := rng.random((3000, 2)), ids=ids), Oracle(points, ids=ids)
    gc.disable()
    for turn in range(300):
        moved = rng.permutation(ids)[: rng.choice([1, 1, 50, 1500])]
        batch = rng.random((len(moved), 2))
        if turn < 60:
            tree.upsert(batch, moved)
        else:
            cut_short += interrupted(partial(tree.upsert, batch, moved), 10 ** rng.uniform(-5.5, -3))
        if (tree.points(moved[0]) == batch[0]).all():
            oracle.insert(batch, moved)
        assert_array_equal(tree.ids, oracle.ids)
        assert_array_equal(tree.points(oracle.ids), oracle.points)
        assert_array_equal(tree.nearest(batch[:2], 5).ids, oracle.nearest(batch[:2], 5)[1])
    check(tree)
    assert cut_short


@needs("processes", "updates", "own_ids")
def test_an_interrupted_upsert_happens_wholly_or_not_at_all(engine):
    in_a_fresh_process(interrupt_upserts, engine)


@needs("processes", "updates")
def test_an_interrupted_update_happens_wholly_or_not_at_all(engine):
    in_a_fresh_process(interrupt_updates, engine)
