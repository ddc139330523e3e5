"""Building and searching a tree that does not change."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks import data
from benchmarks.measure import Contender, race
from benchmarks.peers import EUCLIDEAN, Flannrust, Mlpack, Napf, Nearwood, Pykdtree, SciPy
from benchmarks.races import build, each_setting, head, search, short, spelled
from benchmarks.registry import Group, faster

MILLION = 1_000_000
UNIFORM = partial(data.synthetic, data.uniform, MILLION, 3, MILLION)
CLUSTERED = partial(data.synthetic, data.clustered, MILLION, 3, MILLION)
ORDERED = partial(data.in_tree_order, MILLION)
LIDAR = partial(data.real, "lidar_frame0", "lidar_frame1")
CITIES = partial(data.real, "cities1000_latlon")


def uniform(n, d=3, m=0):
    return partial(data.synthetic, data.uniform, n, d, m)


def add_nearest(group, name, label, source):
    for k in (1, 10):
        group.add(f"{name}-k{k}", f"{label}, k={k}", search, source, "nearest", k)


group = Group(
    "nearest-shuffled",
    "Nearest, shuffled queries",
    "Queries come from the same distribution as the points, in random order.",
    faster(10),
    order=10,
)
add_nearest(group, "clustered", "Clustered", CLUSTERED)
add_nearest(group, "uniform", "Uniform", UNIFORM)


def z_order(queries):
    """Of 3-D queries, on a grid of 1,024 steps a side."""
    spread = sum((np.arange(1024, dtype=np.int32) >> bit & 1) << 3 * bit for bit in range(10))
    codes = 0
    for axis, x in enumerate(queries.T):
        codes = codes | spread[((x - x.min()) * (1023 / np.ptp(x))).astype(np.int32)] << axis
    return codes.argsort()


def sorting_first(peer):
    class Sorting(peer):
        def nearest(self, queries, k):
            found = super().nearest(queries.take(order := z_order(queries), axis=0), k)
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            return found.take(places, axis=0)

    return Sorting


group = Group(
    "nearest-sorted",
    "Nearest, shuffled queries that the peers sort first",
    "The same data. Each peer's time includes putting the queries in Z-order with NumPy, and the answers "
    "back.",
    faster(2),
    order=10,
)
SORTING = [sorting_first(peer) for peer in (Flannrust, Napf, Pykdtree, SciPy)]
for (name, source), k in product((("clustered", CLUSTERED), ("uniform", UNIFORM)), (1, 10)):
    group.add(f"{name}-k{k}", f"{name.capitalize()}, k={k}", search, source, "nearest", k, peers=SORTING)

group = Group("nearest-large-k", "Nearest, large k", "", faster(2), order=10)
for k, most in ((32, 100_000), (100, 50_000), (1000, 5000)):
    group.add(f"uniform-k{k}", f"Uniform, k={k}", search, UNIFORM, "nearest", k, most=most)
group.add("lidar-k100", "LiDAR frame against the next, k=100", search, LIDAR, "nearest", 100, most=50_000)

group = Group(
    "nearest-real",
    "Nearest, real and cache-friendly data",
    "Real sets keep their file order and, except for LiDAR, are queried with their own points. "
    "Ordered queries and small trees stay in cache, which suits the peers.",
    faster(3),
    order=10,
)
add_nearest(group, "lidar", "LiDAR frame against the next", LIDAR)
add_nearest(group, "bunny", "Stanford bunny", partial(data.real, "bunny"))
add_nearest(group, "autzen", "Autzen aerial scan", partial(data.real, "autzen_trim"))
add_nearest(group, "cities", "Cities", CITIES)
add_nearest(group, "ordered", "Uniform, points and queries in tree order", ORDERED)
add_nearest(group, "small", "Small tree", uniform(10_000, 3, 200_000))
add_nearest(group, "8d", "Uniform 8-D", uniform(200_000, 8, 20_000))

group = Group("nearest-repeats", "Nearest, repeated points", "", faster(2), order=10)
add_nearest(group, "skin", "Skin colours (4 rows in 5 are repeats)", partial(data.real, "skin"))
add_nearest(group, "sparse", "98% zeros", partial(data.synthetic, data.sparse, 50_000, 8, 5000))

group = Group("farthest", "Farthest", "The other peers have no farthest search.", faster(2), order=10)
for name, d, k in (("2d-k1", 2, 1), ("2d-k20", 2, 20), ("3d-k10", 3, 10)):
    source = uniform(100_000, d, 100_000)
    group.add(name, f"Uniform {d}-D, k={k}", search, source, "farthest", k, peers=[Mlpack])

group = Group(
    "build-large",
    "Build, large and shuffled",
    "flannrust and napf build on all threads. A peer's setting is the one that builds fastest.",
    faster(2),
    order=10,
)
for n in (MILLION, 10 * MILLION):
    group.add(f"uniform-{short(n)}", "Uniform", build, uniform(n), trial=100_000 / n)
group.add("clustered-1M", "Clustered", build, CLUSTERED)

group = Group("build-any", "Build, small or ordered", "", faster(1.3), order=10)
for n in (10_000, 100_000):
    group.add(f"uniform-{short(n)}", "Uniform", build, uniform(n))
group.add("lidar", "LiDAR frame", build, LIDAR)
group.add("cities", "Cities", build, CITIES)
group.add("ordered", "Uniform, in tree order", build, ORDERED)
group.add("grid", "Grid, ascending", build, partial(data.grid, 500))
group.add("circle", "Circle, in angle order", build, partial(data.circle, 250_000))

group = Group("one-query", "One query per call", "A Python loop over the queries.", faster(1.2), order=10)
for k in (1, 10):
    group.add(f"k{k}", f"Uniform, k={k}", search, uniform(100_000, 3, 20_000), "one_by_one", k)


def small_clouds(k):
    clouds = data.synthetic(data.uniform, 160_000, 3)[0].reshape(-1, 80, 3)

    def contender(peer, setting):
        def each(some):
            return [peer(cloud, EUCLIDEAN, **setting).nearest(cloud, k) for cloud in some]

        return Contender(
            peer.name, spelled(setting), lambda share: partial(each, head(clouds, share)), np.ravel
        )

    return race(
        f"{len(clouds):,} clouds of 80 x 3", contender(Nearwood, {}), each_setting([Pykdtree], contender)
    )


group = Group(
    "clouds", "Many tiny trees", "Each cloud is built, and searched with its own points.", faster(1), order=10
)
for k in (1, 5):
    group.add(f"k{k}", f"Uniform, k={k}", small_clouds, k)
