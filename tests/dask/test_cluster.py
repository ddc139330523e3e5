"""A real cluster of two worker processes on loopback."""

import logging
import os
import signal
from contextlib import nullcontext

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, Event, LocalCluster, wait
from numpy.testing import assert_array_equal

import nearwood
from nearwood._runtime.cpu import built_levels
from nearwood.dask import KDTree, _graph
from tests.dask.eager import always_routed
from tests.dask.test_inputs import WHOLE, XY, merged

POINTS = np.random.default_rng(0).integers(200, size=(40_000, 2)).astype(float)
QUERIES = POINTS[:3000] + 0.5


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def client(tmp_path_factory, cache):
    """Its workers share a compile cache that starts empty."""
    settings = {"temporary-directory": str(tmp_path_factory.mktemp("spill"))}
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"NUMBA_CACHE_DIR": str(cache)}}
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=_no_dashboard(), **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _no_dashboard():
    return {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # any free port for its health checks


@pytest.fixture(scope="module")
def tree(client):
    return KDTree(da.from_array(POINTS, (10_000, 2)), partitions=4)


@pytest.fixture(scope="module")
def expected():
    return nearwood.KDTree(POINTS).nearest(QUERIES, 5)


def test_workers_that_compile_at_once_agree(client, tree, cache, expected):
    for route in always_routed(), nullcontext():
        with route:
            assert_array_equal(tree.nearest(da.from_array(QUERIES, (500, 2)), 5).compute(), expected)
    assert len({holder for holders in client.who_has(tree._held).values() for holder in holders}) == 2
    assert any(cache.rglob("route_rows*")) != bool(built_levels())


def test_dasks_shuffle_on_a_cluster(client, expected, monkeypatch):
    monkeypatch.setattr(_graph, "MOST_DIRECT_MESSAGES", 0)
    tree = KDTree(da.from_array(POINTS, (10_000, 2)), ids=-da.arange(len(POINTS)), partitions=3)
    found = tree.nearest(da.from_array(QUERIES, (1000, 2)), 5)
    assert_array_equal(found.ids, -expected.ids)
    assert_array_equal(found.distances[:10], expected.distances[:10])


def test_labels_of_a_frame_that_the_cluster_shuffles(client):
    frame = merged()
    assert_array_equal(KDTree(frame[XY], partitions=2).classify(WHOLE[XY], frame.label, 1), WHOLE.label)
    for shuffled in frame, frame.shuffle("group"):
        with pytest.raises(ValueError, match="persist"):
            KDTree(shuffled[XY].to_dask_array(lengths=True)).classify(None, WHOLE.label)


def test_an_array_that_the_cluster_rechunks_keeps_its_order(client):
    points = da.from_array(WHOLE[XY].to_numpy(), (600, 1)).rechunk((100, 2), method="p2p")
    assert_array_equal(KDTree(points).classify(WHOLE[XY], WHOLE.label, 1), WHOLE.label)


def test_no_key_stands_for_different_tasks_in_different_graphs(client, caplog):
    frame, array = dd.from_pandas(WHOLE, 4), da.from_array(POINTS[:600], (150, 2)) + 1
    logger = logging.getLogger("distributed.scheduler")
    logger.addHandler(caplog.handler)
    try:
        for points, ids in (
            (frame[XY], frame.key),
            (array, np.arange(600)),
            (array, da.arange(600, chunks=170) * 3),
        ):
            tree = KDTree(points, ids=ids, partitions=2)
            tree.classify(points, ids % 2).compute()
            tree.count_within(points, ids / 1000).compute()
    finally:
        logger.removeHandler(caplog.handler)
    assert "run_spec" not in caplog.text


def test_trees_that_were_spilled_give_the_same_answers(client, tree, expected):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()
        return dask_worker.data.spilled_total.memory

    assert sum(client.run(spill).values()) >= tree.nbytes
    assert_array_equal(tree.nearest(QUERIES, 5).compute(), expected)


def test_a_worker_killed_in_the_middle_of_a_query(client, tree, expected):
    def held_back(block, block_id):
        if block_id[0] == 5 and not Event("killed").is_set():
            Event("under way").set()
            Event("killed").wait(60)
        return block

    queries = da.from_array(QUERIES, (500, 2)).map_blocks(held_back, meta=QUERIES[:0])
    victim = next(iter(client.who_has(tree._held).values()))[0]
    process = client.run(os.getpid)[victim]
    with always_routed():
        found = tree.nearest(queries, 5).persist()
    assert Event("under way").wait(60)
    os.kill(process, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    Event("killed").set()
    wait(list(found), 120)
    assert_array_equal(found.compute(), expected)
    assert victim not in client.nthreads()
