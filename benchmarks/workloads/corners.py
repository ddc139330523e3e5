"""The sweep for slow corners, through each interface."""

from benchmarks.peers import SCANS, TREES, DistanceMatrix, Mlpack, Nearwood, SciPy
from benchmarks.registry import Group, at_most, faster
from benchmarks.sweep.libraries import (
    Estimator,
    LiveFlannrust,
    LiveNearwood,
    NearwoodEstimator,
    NearwoodSciPy,
)
from benchmarks.sweep.lot import LARGE, METRICS, draw
from benchmarks.sweep.race import race_cell

EUCLIDEAN_ONLY = {"metric": ["euclidean"]}
ON_ITSELF = {"m": [0]}
NO_QUERIES = {"m": [1], "k": [1]}
LOW_DIMENSIONS = {"d": [1, 2, 3, 4, 6, 10]}
OPERATIONS = {
    "nearest": {},
    "build": NO_QUERIES | {"d": [1, 2, 3, 3, 6, 16]},
    "within": {},
    "count_within": {},
    "nearest_to_each": ON_ITSELF,
    "nearest_within": LOW_DIMENSIONS,
    "farthest": {"metric": [name for name in METRICS if name not in ("haversine", "periodic")]},
    "pairs_within": ON_ITSELF | LOW_DIMENSIONS,
    "nearest_among": {},
    "in_cubes": EUCLIDEAN_ONLY | LOW_DIMENSIONS,
    "update": EUCLIDEAN_ONLY | LOW_DIMENSIONS | {"k": [1, 5], "m": [1, 10, 100, 1000]},
}
TITLES = {
    "nearest_to_each": "nearest, no queries",
    "nearest_within": "nearest, max_distance",
    "nearest_among": "nearest, allowed",
    "in_cubes": "in_box",
    "update": "insert, remove, nearest",
}


def some(*names):
    return {name: OPERATIONS[name] for name in names}


def through_kdtree(cell):
    if cell.operation == "update":
        return race_cell(cell, LiveNearwood, [LiveFlannrust])
    if cell.operation == "farthest":
        return race_cell(cell, Nearwood, [Mlpack], [DistanceMatrix])
    scans = SCANS if cell.d >= 10 and cell.operation != "build" else []
    return race_cell(cell, Nearwood, TREES, scans)


def through_scipy(cell):
    return race_cell(cell, NearwoodSciPy, [SciPy])


def through_sklearn(cell):
    return race_cell(cell, NearwoodEstimator, [Estimator])


def add(name, title, method, race, cells):
    group = Group(f"corners-{name}", title, method, order=45, summarised=True)
    for cell in cells:
        target = faster(1.5) if cell.n >= LARGE else at_most(20, "µs behind")
        group.add(cell.name, TITLES.get(cell.operation, cell.operation), race, cell, target=target)


HUGE = {"n": [10_000_000], "d": [2, 3], "m": [1, 1000, 1_000_000], "dtype": ["float32", "float64"]}
add(
    "kdtree",
    "Sweep: KDTree",
    "",
    through_kdtree,
    draw(some("nearest"), 50) + draw(OPERATIONS, 110) + draw(some("nearest", "count_within"), 2, **HUGE),
)
add(
    "scipy",
    "Sweep: SciPy drop-in",
    "",
    through_scipy,
    draw(
        some("nearest", "build", "within", "count_within", "nearest_within", "pairs_within"),
        36,
        metric=[name for name in METRICS if name not in ("cosine", "haversine")] + ["euclidean"] * 4,
    ),
)
add(
    "sklearn",
    "Sweep: scikit-learn drop-in",
    "",
    through_sklearn,
    draw(
        some("nearest", "within", "nearest_to_each"),
        24,
        lambda cell: cell.metric != "cosine" or cell.n * cell.m < 1e8,  # it has no tree for cosine
        metric=[name for name in METRICS if name != "periodic"] + ["euclidean"] * 4,
    ),
)
