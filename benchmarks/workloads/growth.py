"""How time and memory grow when a job is ten times as large."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import nearwood
from benchmarks import data
from benchmarks.measure import best_time
from benchmarks.races import short
from benchmarks.registry import Group, Result, at_most, scaled
from benchmarks.sweep.shapes import lattice
from benchmarks.workloads.footprint import traced
from nearwood.sklearn import (
    HDBSCAN,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNNImputer,
    LocalOutlierFactor,
)


def rows(n, d=3, shape=data.uniform):
    return shape(np.random.default_rng(n), n, d)


def radius_for(n, hits):
    return (hits / n * 3 / (4 * np.pi)) ** (1 / 3)


def build(n, shape=data.uniform, d=3):
    return partial(nearwood.KDTree, rows(n, d, shape))


def nearest(n, shape=data.uniform, d=3, k=10):
    return partial(nearwood.KDTree(rows(n, d, shape)).nearest, rows(n + 1, d, shape), k)


def within(n):
    return partial(nearwood.KDTree(rows(n)).within, rows(n + 1), radius_for(n, 10))


def pairs(n):
    return partial(nearwood.KDTree(rows(n)).pairs_within, radius_for(n, 10))


def count_all(n):
    return partial(nearwood.KDTree(rows(n)).count_within, rows(n + 1), 2.0)


def large_k(k):
    return partial(nearwood.KDTree(rows(1_000_000)).nearest, rows(100), k)


def scan(n):
    return partial(
        nearwood.KDTree(rows(n, 64, data.gaussian), algorithm="scan").nearest,
        rows(500, 64, data.gaussian),
        10,
    )


def clusters(n):
    """The radius stays, so the pairs grow a hundredfold."""
    return partial(nearwood.KDTree(rows(n)).clusters, 0.03, 10)


def spanning_tree(n):
    return partial(nearwood.KDTree(rows(n, 3, data.clustered)).spanning_tree, 5)


def density(n):
    return partial(nearwood.KDTree(rows(n)).density, None, radius_for(n, 30), "epanechnikov")


def fit(n, estimator):
    return partial(estimator().fit, rows(n, 3, data.clustered))


def impute(n):
    X = rows(n, 4)
    X[np.arange(0, n, 5), np.arange(0, n, 5) % 4] = np.nan
    return partial(KNNImputer().fit_transform, X)


def vectors(n, metric):
    points, queries = (rows(count, 256, data.gaussian).astype(np.float32) for count in (n, 200))
    if metric == "hamming":
        points, queries = points > 0, queries > 0
    return partial(nearwood.KDTree(points, metric, algorithm="scan").nearest, queries, 10)


def upsert(n):
    points, ids = rows(n), np.random.default_rng(0).permutation(n) * 1_000_003

    def run():
        tree = nearwood.KDTree(points, ids=ids)
        for start in range(0, n, 1000):
            tree.upsert(1 - points[start : start + 1000], ids[start : start + 1000])

    return run


def grow_and_empty(n):
    points = rows(n, 3, data.drifting)

    def run():
        tree = nearwood.KDTree(points[:0])
        for ids in [tree.insert(points[start : start + 1000]) for start in range(0, n, 1000)]:
            tree.remove(ids)

    return run


def save_and_load(n):
    tree = nearwood.KDTree(rows(n))

    def run():
        with tempfile.TemporaryDirectory() as folder:
            tree.save(Path(folder, "tree"))
            return nearwood.KDTree.load(Path(folder, "tree"))

    return run


def classify(n, estimator):
    X = rows(n, 4)
    return lambda: estimator().fit(X, X[:, 0] > X[:, 1]).predict(X)


@cache
def costs(job, size):
    """(seconds, peak bytes)"""
    call = job(size)
    call()
    return best_time(call), traced(call)[1]


def growth(job, usual, which):
    usual = scaled(usual, least=2000)
    small, large = costs(job, usual), costs(job, 10 * usual)
    return Result(large[which] / small[which], f"{short(usual)} to {short(10 * usual)}")


group = Group(
    "growth",
    "Ten times the size",
    "Points and queries both grow, unless the row says otherwise. n log n would give about 12x, and the "
    "larger job also leaves the CPU's caches. A quadratic step would give 100x. Memory is the peak that "
    "`tracemalloc` sees.",
    order=47,
)
for name, label, job, usual in [
    ("build", "Build", build, 1_000_000),
    ("build-zeros", "Build, 98% zeros", partial(build, shape=data.sparse, d=8), 200_000),
    ("nearest", "`nearest`, k=10", nearest, 300_000),
    ("nearest-lattice", "`nearest`, lattice", partial(nearest, shape=lattice), 100_000),
    ("nearest-zeros", "`nearest`, 98% zeros", partial(nearest, shape=data.sparse, d=8), 100_000),
    ("large-k", "`nearest`, only k grows", large_k, 5000),
    ("within", "`within`, 10 hits", within, 200_000),
    ("pairs", "`pairs_within`, 10 hits", pairs, 200_000),
    ("count-all", "`count_within`, all points", count_all, 200_000),
    ("scan", "The scan, only the points grow", scan, 100_000),
    ("clusters", "`clusters`, at one radius", clusters, 200_000),
    ("spanning-tree", "`spanning_tree`", spanning_tree, 100_000),
    ("density", "`density`, 30 points in reach", density, 100_000),
    ("hdbscan", "`HDBSCAN`", partial(fit, estimator=partial(HDBSCAN, copy=True)), 100_000),
    ("outliers", "`LocalOutlierFactor`", partial(fit, estimator=LocalOutlierFactor), 100_000),
    ("impute", "`KNNImputer`", impute, 30_000),
    (
        "inner-product",
        "Inner products, only the points grow",
        partial(vectors, metric="inner_product"),
        20_000,
    ),
    ("hamming", "Hamming, only the points grow", partial(vectors, metric="hamming"), 20_000),
    ("upsert", "Upsert every point, under your own ids", upsert, 50_000),
    ("updates", "Insert drifting points, then remove them", grow_and_empty, 200_000),
    ("saving", "Save and load", save_and_load, 500_000),
    ("classify", "Fit and predict", partial(classify, estimator=KNeighborsClassifier), 100_000),
    ("tune", "Tune and predict", partial(classify, estimator=KNeighborsClassifierCV), 20_000),
]:
    group.add(f"{name}-time", f"{label}: time", growth, job, usual, 0, target=at_most(20, "x"))
    group.add(f"{name}-memory", f"{label}: memory", growth, job, usual, 1, target=at_most(11, "x"))
