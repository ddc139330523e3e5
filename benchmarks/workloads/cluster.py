"""`nearwood.dask.KDTree` on a local cluster of two worker processes with one thread each."""

import logging
import os
import tempfile
from contextlib import contextmanager
from functools import cache
from unittest import mock

import dask
import dask.array as da
import numpy as np
import scipy.spatial
from distributed import Client, LocalCluster, wait

import nearwood
import nearwood.dask
from benchmarks.measure import check, timed
from benchmarks.races import describe, short
from benchmarks.registry import Group, Result, Skip, Target, Timing, at_most, faster, scaled

WORKERS, K = 2, 10


@contextmanager
def cluster(memory_limit="auto"):
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "scheduler_kwargs": scheduler, "silence_logs": logging.ERROR}
    with (
        mock.patch.dict(os.environ),  # a local cluster sets OMP_NUM_THREADS here too
        tempfile.TemporaryDirectory() as folder,
        dask.config.set({"temporary-directory": folder}),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=memory_limit,
            dashboard_address=None,
            **options,
        ) as local,
        Client(local) as client,
    ):
        yield client


def uniform(seed, n, chunks, dtype=np.float64):
    return da.random.default_rng(seed).random((n, 3), dtype, chunks=(-(-n // chunks), 3))


def settled(*arrays):
    arrays = dask.persist(*arrays)
    wait(list(arrays))
    return arrays


@cache
def ten_million():
    """The search's seconds on the cluster, in one process and in SciPy, each with its trees built."""
    n = scaled(10_000_000)
    points, queries, sample = uniform(0, n, 4), uniform(1, n, 8), slice(None, None, 1 + n // 1000)
    with cluster():
        near_points, near_queries = settled(points, queries)
        tree = nearwood.dask.KDTree(near_points)
        settled(*tree.nearest(near_queries[sample], K))  # loads the kernels
        seconds, found = timed(lambda: settled(*tree.nearest(near_queries, K)))
        answer = dask.compute(*(array[sample] for array in found))
    points, queries = dask.compute(points, queries)
    one = nearwood.KDTree(points, workers=WORKERS)
    np.testing.assert_array_equal(answer, one.nearest(queries[sample], K))
    in_process = timed(lambda: one.nearest(queries, K))[0]
    peer, share = scipy.spatial.cKDTree(points, balanced_tree=False), 10
    check("SciPy", peer.query(queries[sample], K)[0], answer[0])
    in_scipy = share * timed(lambda: peer.query(queries[::share], K, workers=WORKERS))[0]
    return describe(points, queries), seconds, Timing(in_process), Timing(in_scipy, "balanced_tree=False")


def against_one_process():
    size, seconds, in_process, _ = ten_million()
    return Result(in_process.seconds / seconds, size, seconds, {"nearwood in one process": in_process})


def against_scipy():
    size, seconds, _, in_scipy = ten_million()
    return Result(in_scipy.seconds / seconds, size, seconds, {"SciPy": in_scipy})


def partitions_asked():
    points, queries = uniform(0, scaled(6_400_000), 4), uniform(1, scaled(100_000), 1)
    tree = nearwood.dask.KDTree(points, partitions=64)
    return Result(tree.partitions_asked(queries, K), describe(points, queries))


def brute_force(block, first_id, queries):
    """Each query's K least (sum, id) in one block."""
    columns, best = np.ascontiguousarray(block.T, np.float64), []
    for query in queries:
        sums = (columns[0] - query[0]) ** 2 + (columns[1] - query[1]) ** 2 + (columns[2] - query[2]) ** 2
        rows = np.flatnonzero(sums <= np.partition(sums, K - 1)[K - 1])
        best.append(sorted(zip(sums[rows].tolist(), (rows + first_id).tolist(), strict=True))[:K])
    return best


def beyond_memory():
    """The workers' combined memory limit as a share of the index, after checking a sample by brute force."""
    if not os.environ.get("NEARWOOD_LONG_BENCHMARKS"):
        raise Skip("takes minutes and several GB of disk; set NEARWOOD_LONG_BENCHMARKS=1")
    n, limit = 100_000_000, 1_100_000_000
    points, queries = uniform(0, n, 100, np.float32), uniform(1, 1_000_000, 2)
    with cluster(limit):
        tree = nearwood.dask.KDTree(points, partitions=50)
        found = tree.nearest(queries, K)
        distances, ids, asked = dask.compute(*(array[::50_000] for array in (*found, queries)))
    starts = np.cumsum([0, *points.chunks[0][:-1]])
    blocks = zip(points.to_delayed().flat, starts, strict=True)
    by_block = dask.compute(*(dask.delayed(brute_force)(block, start, asked) for block, start in blocks))
    for row, lists in enumerate(zip(*by_block, strict=True)):
        sums, right_ids = zip(*sorted(pair for best in lists for pair in best)[:K], strict=True)
        np.testing.assert_array_equal((distances[row], ids[row]), (np.sqrt(sums), right_ids))
    size = f"{describe(points, queries)}, {tree.nbytes / 1e9:.1f} GB of trees, {short(len(asked))} checked"
    return Result(WORKERS * limit / tree.nbytes, size)


group = Group(
    "dask",
    "Dask",
    "Uniform points, k=10. Two worker processes with one thread each, against two threads. The trees are "
    "built and the queries are on the workers before the timing, and the results stay there. SciPy "
    "answers a tenth of the queries, and its time is multiplied by ten.",
    order=80,
    packages=("dask", "distributed"),
)
group.add("one-process", "Throughput, against one process", against_one_process, target=Target(0.4))
group.add("scipy", "Against one SciPy tree", against_scipy, target=faster(3))
group.add(
    "asked", "Partitions asked for each query, of 64", partitions_asked, target=at_most(1.3, "partitions")
)
group.add(
    "beyond-memory", "Finishes, exact, with less memory", beyond_memory, target=at_most(1, "of the index")
)
