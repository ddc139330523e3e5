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

PILES = 0.01, 0.1, 0.5


def rows(n, d=3, shape=data.uniform, pile=0):
    """With about this share of the rows multiplied by 0, which gives them both 0.0 and -0.0."""
    rng = np.random.default_rng(n)
    points = shape(rng, n, d)
    if pile:
        points[rng.random(n) < pile] *= 0
    return points


def directions(rng, n, d):
    """A pile at the origin is equally far from all of these, so no box rules any out."""
    points = data.gaussian(rng, n, d)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def flags(rng, n, d):
    return 1.0 * (rng.random((n, d)) < 0.5)


def with_timestamps(rng, n, d):
    return np.column_stack([1.7e9 + 1e8 * rng.random(n), data.gaussian(rng, n, d - 1)])


def radius_for(n, hits):
    return (hits / n * 3 / (4 * np.pi)) ** (1 / 3)


def build(n, shape=data.uniform, d=3, pile=0):
    return partial(nearwood.KDTree, rows(n, d, shape, pile))


def nearest(n, shape=data.uniform, d=3, k=10, pile=0, **metric):
    return partial(nearwood.KDTree(rows(n, d, shape, pile), **metric).nearest, rows(n + 1, d, shape, pile), k)


def from_the_centre(n, pile=0):
    return partial(nearwood.KDTree(rows(n, 3, directions)).nearest, rows(n + 1, 3, directions, pile), 10)


def within(n, pile=0):
    return partial(nearwood.KDTree(rows(n, pile=pile)).within, rows(n + 1), radius_for(n, 10))


def pairs(n):
    return partial(nearwood.KDTree(rows(n)).pairs_within, radius_for(n, 10))


def count_all(n, pile=0):
    return partial(nearwood.KDTree(rows(n, pile=pile)).count_within, rows(n + 1, pile=pile), 2.0)


def large_k(k, pile=0):
    return partial(nearwood.KDTree(rows(1_000_000, pile=pile)).nearest, rows(100), k)


def scan(n, pile=0):
    return partial(
        nearwood.KDTree(rows(n, 64, data.gaussian, pile), algorithm="scan").nearest,
        rows(500, 64, data.gaussian),
        10,
    )


def clusters(n, shape=data.uniform, r=0.03, pile=0):
    """The radius stays, so the pairs grow a hundredfold."""
    return partial(nearwood.KDTree(rows(n, 3, shape, pile)).clusters, r, 10)


def spanning_tree(n, shape=data.clustered, pile=0):
    return partial(nearwood.KDTree(rows(n, 3, shape, pile)).spanning_tree, 5)


def density(n, pile=0):
    return partial(nearwood.KDTree(rows(n, pile=pile)).density, None, radius_for(n, 30), "epanechnikov")


def aggregate(n, k=None, pile=0):
    tree, r = nearwood.KDTree(rows(n, pile=pile)), None if k else radius_for(n, 30)
    return partial(tree.aggregate, None, rows(n, 2), k=k, r=r, stat="std", weights="distance")


def in_groups(n, pile=0):
    points = rows(n, pile=pile)
    return lambda: nearwood.KDTree(points, groups=np.arange(n) // 50).nearest(k=4)


def repeated_readings(n):
    """A hundred stations and one radius, so the pairs grow a hundredfold."""
    return partial(nearwood.KDTree(rows(100)[np.arange(n) % 100]).aggregate, rows(n), rows(n, 1), r=0.2)


def normals(n, k=None, pile=0):
    return partial(nearwood.KDTree(rows(n, pile=pile)).normals, k=k, r=None if k else radius_for(n, 30))


def sample(n, pile=0):
    return nearwood.KDTree(rows(n, pile=pile)).sample


def fit(n, estimator, pile=0):
    return partial(estimator().fit, rows(n, 3, data.clustered, pile))


def impute(n, pile=0):
    X = rows(n, 4, pile=pile)
    X[np.arange(0, n, 5), np.arange(0, n, 5) % 4] = np.nan
    return partial(KNNImputer().fit_transform, X)


def impute_scattered(n, shape):
    X = rows(n, 10, shape)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    return partial(KNNImputer().fit_transform, X)


def vectors(n, metric, pile=0):
    points, queries = rows(n, 256, data.gaussian, pile), rows(200, 256, data.gaussian)
    points, queries = (
        table > 0 if metric in ("hamming", "jaccard") else table.astype(np.float32)
        for table in (points, queries)
    )
    return partial(nearwood.KDTree(points, metric, algorithm="scan").nearest, queries, 10)


def upsert(n, pile=0):
    points, ids = rows(n, pile=pile), np.random.default_rng(0).permutation(n) * 1_000_003

    def run():
        tree = nearwood.KDTree(points, ids=ids)
        for start in range(0, n, 1000):
            tree.upsert(1 - points[start : start + 1000], ids[start : start + 1000])

    return run


def grow_and_empty(n, pile=0):
    points = rows(n, 3, data.drifting, pile)

    def run():
        tree = nearwood.KDTree(points[:0])
        for ids in [tree.insert(points[start : start + 1000]) for start in range(0, n, 1000)]:
            tree.remove(ids)

    return run


def save_and_load(n, pile=0):
    tree = nearwood.KDTree(rows(n, pile=pile))

    def run():
        with tempfile.TemporaryDirectory() as folder:
            tree.save(Path(folder, "tree"))
            return nearwood.KDTree.load(Path(folder, "tree"))

    return run


def classify(n, estimator, pile=0):
    X = rows(n, 4, pile=pile)
    return lambda: estimator().fit(X, X[:, 0] > X[:, 1]).predict(X)


@cache
def costs(job, size, pile):
    """(seconds, peak bytes)"""
    call = job(size, pile=pile) if pile else job(size)
    call()
    return best_time(call), traced(call)[1]


def growth(job, usual, which, pile=0):
    usual = scaled(usual, least=2000)
    small, large = costs(job, usual, pile), costs(job, 10 * usual, pile)
    return Result(large[which] / small[which], f"{short(usual)} to {short(10 * usual)}")


def growth_with_piles(job, usual, which):
    results = {pile: growth(job, usual, which, pile) for pile in PILES}
    worst = max(results, key=lambda pile: results[pile].value)
    return Result(results[worst].value, f"{results[worst].size}, worst at {worst:.0%}")


group = Group(
    "growth",
    "Ten times the size",
    "Points and queries both grow, unless the row says otherwise. n log n would give about 12x, and the "
    "larger job also leaves the CPU's caches. A quadratic step would give 100x. Memory is the peak that "
    "`tracemalloc` sees. A row with a pile gives the worst of three runs, in which 1%, 10% and 50% of the "
    "points are equal. `pairs_within` has none, since its answer would be quadratic.",
    order=47,
)
JOBS = [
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
    ("aggregate-k", "`aggregate`, k=8", partial(aggregate, k=8), 200_000),
    ("aggregate-r", "`aggregate`, 30 points in reach", aggregate, 100_000),
    ("aggregate-stations", "`aggregate`, readings at 100 stations", repeated_readings, 100_000),
    ("normals-k", "`normals`, k=20", partial(normals, k=20), 100_000),
    ("normals-r", "`normals`, 30 points in reach", normals, 100_000),
    ("sample", "`sample`, all points", sample, 100_000),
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
    ("jaccard", "Jaccard, only the points grow", partial(vectors, metric="jaccard"), 20_000),
    ("groups", "Build and search clouds of 50 as groups", in_groups, 100_000),
    ("upsert", "Upsert every point, under your own ids", upsert, 50_000),
    ("updates", "Insert drifting points, then remove them", grow_and_empty, 200_000),
    ("saving", "Save and load", save_and_load, 500_000),
    ("classify", "Fit and predict", partial(classify, estimator=KNeighborsClassifier), 100_000),
    ("tune", "Tune and predict", partial(classify, estimator=KNeighborsClassifierCV), 20_000),
]
ONLY_PLAIN = {"build-zeros", "nearest-zeros", "pairs", "aggregate-stations"}
ONLY_PILED = [
    ("minkowski", "`nearest`, p=1.5", partial(nearest, metric="minkowski", p=1.5), 100_000),
    ("centre", "`nearest`, queries at a sphere's centre", from_the_centre, 100_000),
    ("clusters-sphere", "`clusters`, unit vectors", partial(clusters, shape=directions, r=0.99), 100_000),
    ("spanning-sphere", "`spanning_tree`, unit vectors", partial(spanning_tree, shape=directions), 100_000),
]
piled = [
    (f"{name}-pile", f"{label}, with a pile", *rest)
    for name, label, *rest in JOBS + ONLY_PILED
    if name not in ONLY_PLAIN
]
for measure, jobs in (growth, JOBS), (growth_with_piles, piled):
    for name, label, job, usual in jobs:
        group.add(f"{name}-time", f"{label}: time", measure, job, usual, 0, target=at_most(20, "x"))
        group.add(f"{name}-memory", f"{label}: memory", measure, job, usual, 1, target=at_most(11, "x"))


def beside_gaussian(shape):
    """Scattered gaps make most pairs of rows meet, so this job is quadratic on any data."""
    size = scaled(30_000, least=2000)
    ours, usual = (best_time(impute_scattered(size, each)) for each in (shape, data.gaussian))
    return Result(ours / usual, f"{short(size)} x 10")


for name, shape in ("flags", flags), ("timestamps", with_timestamps):
    label = f"`KNNImputer` on {name}: time over that on Gaussian data of one size"
    group.add(f"impute-{name}", label, beside_gaussian, shape, target=at_most(2, "x"))
