"""The sweep for slow corners, through each interface."""

from benchmarks.peers import SCANS, TREES, DistanceMatrix, Faiss, FaissBinary, Mlpack, Nearwood, SciPy
from benchmarks.registry import DELAY, Group, at_most, faster
from benchmarks.sweep.cluster import through_dask
from benchmarks.sweep.command import through_command_line
from benchmarks.sweep.libraries import (
    Estimator,
    LiveFlannrust,
    LiveNearwood,
    NearwoodEstimator,
    NearwoodSciPy,
    OwnIds,
    Unordered,
    USearchBits,
)
from benchmarks.sweep.lot import CHOICES, LARGE, METRICS, draw
from benchmarks.sweep.race import race_cell

EUCLIDEAN_ONLY = {"metric": ["euclidean"]}
ON_ITSELF = {"m": [0]}
NO_QUERIES = {"m": [1], "k": [1]}
LOW_DIMENSIONS = {"d": [1, 2, 3, 4, 6, 10]}
VECTORS = {"d": [3, 16, 32, 128, 512, 1536]}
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
#: Each is raced as the operation that it names first, with nearwood's adapter for it.
OPTIONS = {
    "nearest_own_ids": ("nearest", OwnIds),
    "update_by_upsert": ("update", OwnIds),
    "within_unordered": ("within", Unordered),
    "nearest_among_few": ("nearest_among", Nearwood),
}
TITLES = {
    "nearest_own_ids": "nearest, your own ids",
    "update_by_upsert": "upsert, nearest",
    "within_unordered": "within, ordered=False",
    "nearest_among_few": "nearest, few allowed ids",
    "nearest_to_each": "nearest, no queries",
    "nearest_within": "nearest, max_distance",
    "nearest_among": "nearest, allowed",
    "in_cubes": "in_box",
    "update": "insert, remove, nearest",
}


def some(*names):
    return {name: OPERATIONS[name] for name in names}


def through_kdtree(cell, ours=None, **limits):
    if cell.operation in OPTIONS:
        operation, ours = OPTIONS[cell.operation]
        return through_kdtree(cell._replace(operation=operation), ours, few_allowed="few" in cell.operation)
    if cell.operation == "update":
        return race_cell(cell, ours or LiveNearwood, [LiveFlannrust])
    if cell.operation == "farthest":
        return race_cell(cell, Nearwood, [Mlpack], [DistanceMatrix])
    scans = SCANS if cell.d >= 10 and cell.operation != "build" else []
    return race_cell(cell, ours or Nearwood, TREES, scans, **limits)


def against_a_flat_index(cell):
    peer = {"packed_hamming": FaissBinary, "packed_jaccard": USearchBits}.get(cell.metric, Faiss)
    return race_cell(cell, Nearwood, [peer])


def through_scipy(cell):
    return race_cell(cell, NearwoodSciPy, [SciPy])


def through_sklearn(cell):
    return race_cell(cell, NearwoodEstimator, [Estimator])


def add(name, title, method, race, cells):
    group = Group(f"corners-{name}", f"Random calls to {title}", method, order=45, summarised=True)
    for cell in cells:
        target = faster(1.5) if cell.n >= LARGE else at_most(20, DELAY)
        group.add(cell.name, TITLES.get(cell.operation, cell.operation), race, cell, target=target)


def metrics_but(*names):
    return [name for name in CHOICES["metric"] if name not in names]


HUGE = {"n": [10_000_000], "d": [2, 3], "m": [1, 1000, 1_000_000], "dtype": ["float32", "float64"]}
add(
    "kdtree",
    "KDTree",
    "The peers are all that have the query. Under cosine and haversine they get unit vectors. For `allowed` "
    "they rebuild, or use pykdtree's mask. For `farthest` they are mlpack and a distance matrix, and for "
    "updates flannrust's dynamic tree. Their hits are unsorted and have no distances, and they give row "
    "numbers where nearwood gives your own ids.",
    through_kdtree,
    draw(some("nearest"), 50)
    + draw(OPERATIONS, 110)
    + draw(some("nearest", "count_within"), 2, **HUGE)
    + draw(
        {name: OPERATIONS[operation] for name, (operation, _) in OPTIONS.items()},
        20,
        lambda cell: "upsert" not in cell.operation or cell.m <= cell.n,
    ),
)
add(
    "flat",
    "KDTree with inner products or bits",
    "The peers are FAISS's flat indexes, and USearch's exact search for Jaccard. For `allowed` they rebuild.",
    against_a_flat_index,
    draw(some("nearest", "nearest_among"), 12, metric=["inner_product"], dtype=["float32"], **VECTORS)
    + draw(
        some("nearest", "nearest_to_each"), 8, metric=["packed_hamming"], dtype=["uint8"], d=[4, 8, 32, 128]
    )
    + draw(
        some("nearest"),
        6,
        metric=["packed_jaccard"],
        dtype=["uint8"],
        d=[8, 32, 128, 256],
        n=[1000, 10_000, 100_000],
    ),
)
add(
    "scipy",
    "the SciPy drop-in",
    "The same call on SciPy's tree, at its best settings.",
    through_scipy,
    draw(
        some("nearest", "build", "within", "count_within", "nearest_within", "pairs_within"),
        36,
        metric=metrics_but("cosine", "haversine"),
    ),
)
add(
    "sklearn",
    "the scikit-learn drop-in",
    "The same call on scikit-learn's `NearestNeighbors`, with its best algorithm.",
    through_sklearn,
    draw(
        some("nearest", "within", "nearest_to_each"),
        24,
        lambda cell: cell.metric != "cosine" or cell.n * cell.m < 1e8,  # it has no tree for cosine
        metric=metrics_but("periodic"),
    ),
)
add(
    "command",
    "the command",
    "`nearwood neighbors` as a whole process, from CSV to CSV, against a script with pandas and SciPy.",
    through_command_line,
    draw(
        some("nearest"),
        8,
        lambda cell: cell.n * cell.d <= 4e6 and cell.m * cell.k <= 1e6,
        metric=["euclidean", "manhattan", "chebyshev"],
    ),
)
add(
    "dask",
    "Dask",
    "Two worker processes. The peer has a whole SciPy tree on each, and maps it over the queries' chunks. "
    "Both take the queries from the client and bring the results back.",
    through_dask,
    draw(some("nearest", "count_within"), 8, metric=metrics_but("cosine", "haversine"), threads=["all"]),
)
