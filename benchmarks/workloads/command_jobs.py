"""`cluster`, `outliers` and `neighbors --join` as whole processes, beside the scripts that they replace."""

import tempfile
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.data import clustered, data_file
from benchmarks.measure import best_time, check, run_python
from benchmarks.registry import Group, Result, Timing, faster, scaled

PEER = "pandas + scikit-learn"
READ = """
import sys, numpy, pandas
table = pandas.read_csv(sys.argv[2])
"""
COORDINATES = "X = table.to_numpy()\n"
SCALED = """
numbers = table.select_dtypes("number")
numbers = numbers.fillna(numbers.median())
X = pandas.get_dummies(table.assign(**(numbers - numbers.mean()) / numbers.std(ddof=0))).to_numpy(float)
"""
CLUSTER = """
from sklearn.cluster import DBSCAN, HDBSCAN
table.assign(cluster={}.fit_predict(X)).to_csv(sys.argv[1], index=False)
"""
OUTLIERS = """
from sklearn.neighbors import LocalOutlierFactor
table.insert(0, "score", -LocalOutlierFactor(10, n_jobs=-1).fit(X).negative_outlier_factor_)
table.sort_values("score", ascending=False).to_csv(sys.argv[1], index=False)
"""
WRONG_LABELS = """
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict
X, y = table.iloc[:, :-1], pandas.factorize(table.iloc[:, -1])[0]
shares = cross_val_predict(HistGradientBoostingClassifier(), X, y, method="predict_proba")
table.insert(0, "score", 1 - shares[numpy.arange(len(y)), y])
table.sort_values("score", ascending=False).to_csv(sys.argv[1], index=False)
"""
JOIN = """
from sklearn.neighbors import NearestNeighbors
queries = pandas.read_csv(sys.argv[3])
search = NearestNeighbors(n_neighbors=1, metric="haversine", n_jobs=-1)
search.fit(numpy.radians(table[["lat", "lon"]].to_numpy()))
distances, ids = search.kneighbors(numpy.radians(queries[["lat", "lon"]].to_numpy()))
found = table.iloc[ids[:, 0]].add_prefix("neighbor_").reset_index(drop=True)
queries.assign(rank=1, distance=6371.0088 * distances[:, 0]).join(found).to_csv(sys.argv[1], index=False)
"""


def same_distances(ours, theirs):
    check(PEER, theirs["distance"], ours["distance"])


def same_clusters(ours, theirs):
    """HDBSCAN's ties may move a few rows."""
    from sklearn.metrics import adjusted_rand_score

    check(PEER, adjusted_rand_score(ours["cluster"], theirs["cluster"]), 1, 0.01)


def same_length(ours, theirs):
    """The two score by different formulas."""
    check(PEER, len(theirs), len(ours), 0)


def race(tables, arguments, script, agree):
    """Each table is a file, or is written to one."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.csv"), Path(folder, "theirs.csv")
        paths = [t if isinstance(t, Path) else Path(folder, f"{at}.csv") for at, t in enumerate(tables)]
        for table, path in zip(tables, paths, strict=True):
            if table is not path:
                pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
        command = "-m", "nearwood", arguments[0], *paths, *arguments[1:], "--output", ours
        seconds = best_time(lambda: run_python(*command, stderr=DEVNULL))
        peer = best_time(lambda: run_python("-c", READ + script, theirs, *paths, stderr=DEVNULL))
        agree(*map(pyarrow.csv.read_csv, (ours, theirs)))
        rows, columns = pyarrow.csv.read_csv(paths[-1]).shape
    return Result(peer / seconds, f"{rows:,} x {columns}", seconds, {PEER: Timing(peer)})


def measurements(rows):
    values = clustered(np.random.default_rng(0), scaled(rows), 6).astype(float).round(5)
    return pa.table(list(values.T), ["age", "height", "weight", "pulse", "income", "visits"])


def laser_scan():
    points = np.load(data_file("points/lidar_frame0.npz"))["points"]
    return pa.table(list(points[: scaled(len(points))].T), list("xyz"))


def housing():
    return data_file("tables/housing.csv")


def penguins():
    return data_file("tables/penguins.csv")


def join(stores, customers):
    places = np.random.default_rng(0).permutation(
        np.load(data_file("points/cities1000_latlon.npz"))["points"]
    )
    tables = [
        pa.table([[f"{name} {n}" for n in range(len(rows))], *rows.T], [name, "lat", "lon"])
        for name, rows in [("store", places[-scaled(stores) :]), ("customer", places[: scaled(customers)])]
    ]
    return race(tables, ["neighbors", "--join", "--k", 1, "--metric", "haversine"], JOIN, same_distances)


def dbscan(table, preparation, radius):
    script = preparation + CLUSTER.format(f"DBSCAN({radius}, n_jobs=-1)")
    return race([table()], ["cluster", "--within", radius], script, same_clusters)


def hdbscan(rows, min_size):
    script = SCALED + CLUSTER.format(f"HDBSCAN({min_size}, 5, n_jobs=-1)")
    return race([measurements(rows)], ["cluster", "--min-size", min_size], script, same_clusters)


def outliers(table):
    return race([table()], ["outliers"], SCALED + OUTLIERS, same_length)


def wrong_labels(name):
    return race([data_file(f"suite/{name}.csv")], ["outliers", "--label", -1], WRONG_LABELS, same_length)


group = Group(
    "command-jobs",
    "Command line: joins, clusters and outliers",
    "The whole process, from CSV to CSV, against a script with pandas and scikit-learn. For odd rows the "
    "script uses `LocalOutlierFactor`, and for wrong labels it cross-validates gradient boosting, so its "
    "scores differ from ours.",
    faster(2),
    order=90,
    packages=("pyarrow", "pandas"),
)
group.add("join-small", "`neighbors --join`, the nearest of 100 places", join, 100, 1000)
group.add("join", "`neighbors --join`, the nearest of 10,000 places", join, 10_000, 150_000)
group.add("dbscan-scan", "`cluster --within`, a laser scan", dbscan, laser_scan, COORDINATES, 0.4)
group.add("dbscan-table", "`cluster --within`, a table", dbscan, lambda: measurements(30_000), SCALED, 0.1)
group.add("hdbscan-small", "`cluster`, a small table", hdbscan, 2000, 44)
group.add("hdbscan", "`cluster`, a table", hdbscan, 20_000, 100)
group.add("outliers-small", "`outliers penguins.csv`", outliers, penguins)
group.add("outliers-housing", "`outliers housing.csv`", outliers, housing)
group.add("outliers", "`outliers`, a large table", outliers, lambda: measurements(80_000))
group.add("labels", "`outliers vehicle.csv --label`", wrong_labels, "vehicle")
