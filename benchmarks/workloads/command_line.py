"""The `nearwood` command, as a whole process."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.data import data_file
from benchmarks.measure import check, run_python, timed
from benchmarks.registry import Group, Result, Target, Timing, at_most, faster, scaled

PANDAS_AND_SCIPY = """
import sys, numpy, pandas, scipy.spatial
points = pandas.read_csv(sys.argv[1]).to_numpy()
distances, ids = scipy.spatial.KDTree(points).query(points, k=6, workers=-1)
pandas.DataFrame({
    "query": numpy.arange(1, len(points) + 1).repeat(5),
    "rank": numpy.tile(numpy.arange(1, 6), len(points)),
    "neighbor": ids[:, 1:].ravel() + 1,
    "distance": distances[:, 1:].ravel(),
}).to_csv(sys.argv[2], index=False)
"""
# A child's peak memory starts from its parent's, so a small process stands between it and this one.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def nearwood(*arguments):
    command = [sys.executable, "-m", "nearwood", *map(str, arguments)]
    return timed(lambda: subprocess.run(command, capture_output=True, check=True).stdout)


def best_of_three(*arguments):
    return min(nearwood(*arguments)[0] for _ in range(3))


def show_help():
    return Result(best_of_three("--help"), "")


def classify_penguins():
    return Result(
        best_of_three("classify", data_file("tables/penguins.csv"), "--label", "species"), "344 x 8"
    )


def first_rows(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, max_rows=10_000)


@cache
def self_join(rows, with_peer=False):
    """(seconds, peak memory, the peer's seconds)"""
    points = np.random.default_rng(0).random((3, rows))
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, name) for name in ("points.csv", "ours.csv", "theirs.csv"))
        pyarrow.csv.write_csv(pa.table(list(points), list("xyz")), source)
        command = "-c", PEAK_OF_CHILD, "-m", "nearwood", "neighbors", source, "--k", 5, "--output", ours
        seconds, peak = min(run_python(*command) for _ in range(2))
        if not with_peer:
            return seconds, int(peak), None
        peer_seconds, _ = run_python("-c", PANDAS_AND_SCIPY, source, theirs)
        check("pandas + SciPy", first_rows(theirs), first_rows(ours), 1e-9)
        return seconds, int(peak), peer_seconds


def neighbours():
    seconds, _, peer = self_join(rows := scaled(1_000_000, 1000), True)
    return Result(peer / seconds, f"{rows:,} x 3", seconds, {"pandas + SciPy": Timing(peer)})


def growth(measure):
    rows = scaled(1_000_000, 1000)
    large, small = self_join(rows, True), self_join(rows // 10)
    return Result(large[measure] / small[measure], f"{rows // 10:,} to {rows:,} rows")


def score(command, file, label):
    _, output = nearwood(command, data_file(f"tables/{file}"), "--label", label, "--repeats", 10, "--json")
    report = json.loads(output)
    return Result(report["score"], f"{report['rows']:,} rows")


group = Group(
    "command",
    "Command line",
    "The whole process. `neighbors` reads a CSV of uniform points, finds "
    "the 5 nearest to each and writes a CSV. Its peer uses `read_csv`, `KDTree` and `to_csv`.",
    order=90,
    packages=("pyarrow", "pandas"),
)
group.add("help", "`--help`", show_help, target=at_most(0.3, "s"))
group.add("penguins", "`classify penguins.csv`", classify_penguins, target=at_most(2.5, "s"))
if os.name == "posix":
    group.add("neighbors", "`neighbors`, k=5", neighbours, target=faster(3))
    group.add("time-growth", "Its time for 10x the rows", growth, 0, target=at_most(13, "x"))
    group.add("memory-growth", "Its peak memory for 10x the rows", growth, 1, target=at_most(11, "x"))

group = Group(
    "command-scores",
    "Command line: scores",
    "The mean over ten 70/30 splits (`--repeats 10`), with no other option than `--label`.",
    order=90,
)
for name, command, file, label, least in [
    ("penguins", "classify", "penguins_raw.csv", "species", 0.98),
    ("dating", "classify", "datingTestSet.txt", 4, 0.945),
    ("iris", "classify", "iris.data", 5, 0.95),
    ("raisin", "classify", "Raisin_Dataset.xlsx", "class", 0.845),
    ("wine", "classify", "winequality-red.csv", "quality", 0.66),
    ("housing", "regress", "housing.csv", "median_house_value", 0.78),
]:
    unit = "accuracy" if command == "classify" else "R²"
    group.add(name, f"`{file}`", score, command, file, label, target=Target(least, unit))
