"""Radius searches, and the metrics that few peers have."""

from functools import partial

import numpy as np

import nearwood
from benchmarks import data
from benchmarks.measure import Contender, best_time, check, race
from benchmarks.peers import EUCLIDEAN, TREES, Metric, Nearwood, SciPy, SklearnHaversine
from benchmarks.races import describe, each_setting, search, spelled
from benchmarks.registry import Group, Result, at_most, faster
from benchmarks.sweep.libraries import Unordered, on_unit_vectors, scattered_ids

UNIFORM = partial(data.synthetic, data.uniform, 300_000, 3, 100_000)
AUTZEN = partial(data.real, "autzen_trim")


def radius_for(points, hits):
    """The radius in which the median point has this many neighbours, and which no pair lies exactly on."""
    tree = SciPy(points, EUCLIDEAN, balanced_tree=False).tree
    return float(np.median(tree.query(points[:: len(points) // 200], [hits])[0])) * (1 + np.pi * 1e-6)


def around(source, operation, hits, **limits):
    return search(source, operation, radius_for(source()[0], hits), **limits)


def large_balls(source, hits):
    """Few queries, so they are taken from all over: a scan's first rows lie at its edge."""
    points, queries = source()
    spread = np.ascontiguousarray(queries[:: max(1, len(queries) * hits // 4_000_000)])
    return around(lambda: (points, spread), "within", min(hits, len(points) // 4), ours=Unordered)


def pairs(source, hits):
    points, _ = source()
    r = radius_for(points, hits)

    def contender(peer, setting):
        def prepare(share):
            slab = points[points[:, 0] <= np.quantile(points[:, 0], share)]  # as dense as the whole
            return partial(peer(slab, EUCLIDEAN, **setting).pairs_within, r)

        return Contender(peer.name, spelled(setting), prepare, lambda found: np.bincount(found.ravel()))

    able = [peer for peer in TREES if hasattr(peer, "pairs_within")]
    return race(describe(points), contender(Nearwood, {}), each_setting(able, contender))


def among_ten(own_ids):
    """Microseconds for one query, each with other allowed ids."""
    points, queries = data.synthetic(data.uniform, 10_000_000, 3, 1000, np.float32)
    ids = scattered_ids(len(points)) if own_ids else np.arange(len(points))
    tree, rng = nearwood.KDTree(points, ids=ids if own_ids else None), np.random.default_rng(0)
    rows = np.array([rng.choice(len(points), 10, replace=False) for _ in queries])
    calls = list(zip(queries, ids[rows], strict=True))

    def run():
        return [tree.nearest(query, 3, allowed=allowed).distances for query, allowed in calls]

    check("NumPy", np.sort(EUCLIDEAN.distances(points[rows], queries[:, None]))[:, :3], run())
    seconds = best_time(run) / len(calls)
    return Result(seconds * 1e6, describe(points), seconds)


group = Group(
    "range",
    "Radius search",
    "nearwood returns sorted ids with distances, and sorted pairs. "
    "The peers return the cheapest form they have, which is unsorted.",
    faster(3),
    order=30,
)
for name, label, source in (("uniform", "uniform", UNIFORM), ("autzen", "Autzen scan", AUTZEN)):
    for operation, hits, most in (
        ("within", 10, None),
        ("within", 100, 30_000),
        ("count_within", 10, None),
        ("count_within", 1000, 10_000),
    ):
        title = f"`{operation}`, {label}, about {hits} hits"
        group.add(f"{operation}-{name}-{hits}", title, around, source, operation, hits, most=most)
    group.add(f"pairs_within-{name}", f"`pairs_within`, {label}, about 10 hits", pairs, source, 10)

group = Group(
    "range-unordered",
    "Large balls, in no order",
    "`within(..., ordered=False)`. nearwood returns ids with distances, and the peers their cheapest form.",
    faster(2),
    order=30,
)
for name, label, source in (("uniform", "Uniform", UNIFORM), ("autzen", "Autzen scan", AUTZEN)):
    for hits in 1000, 10_000:
        group.add(f"{name}-{hits}", f"{label}, about {hits:,} hits", large_balls, source, hits)

group = Group(
    "allowed",
    "A search among ten allowed ids",
    "One query a call, k=3. A tree's first such call also maps its ids to its points, which is not timed.",
    at_most(100, "µs"),
    order=30,
)
group.add("row-numbers", "Row numbers as ids", among_ten, False)
group.add("own-ids", "Your own ids", among_ten, True)

on_spheres = Group(
    "haversine-vectors",
    "Latitude and longitude, against KD-trees on unit vectors",
    "The fastest way to use the peers: places become points on a sphere, where the straight-line distance "
    "ranks them alike. Converting the queries is timed. The peers do not convert distances to kilometres.",
    faster(2),
    order=30,
)
ball_tree = Group(
    "haversine",
    "Latitude and longitude, against BallTree",
    "The one peer that has haversine built in. It is the usual way, but far from the fastest.",
    faster(10),
    order=30,
)
for group, peers in (on_spheres, list(map(on_unit_vectors, TREES))), (ball_tree, [SklearnHaversine]):
    for k in (1, 10):
        source = partial(data.real, "cities1000_latlon")
        rules = {"peers": peers, "metric": Metric("haversine"), "most": 20_000}
        group.add(f"cities-k{k}", f"Cities, k={k}", search, source, "nearest", k, **rules)

group = Group("metric", "Periodic and Minkowski", "", faster(3), order=30)
for name, label, metric, k in (
    ("periodic-k1", "Periodic", Metric(period=1.0), 1),
    ("periodic-k10", "Periodic", Metric(period=1.0), 10),
    ("minkowski-3", "Minkowski p=3", Metric("minkowski", p=3), 10),
    ("minkowski-1.5", "Minkowski p=1.5", Metric("minkowski", p=1.5), 10),
):
    group.add(
        name, f"{label}, k={k}", search, UNIFORM, "nearest", k, peers=[SciPy], metric=metric, most=50_000
    )
