"""The sweep through `nearwood neighbors`, as a whole process from CSV files to a CSV file."""

import tempfile
from pathlib import Path
from subprocess import DEVNULL

import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import check, run_python
from benchmarks.registry import THREADS, Timing
from benchmarks.sweep.race import Job, result_for

PANDAS_AND_SCIPY = """
import os, sys, numpy, pandas, scipy.spatial
points, queries = (pandas.read_csv(path).to_numpy() for path in sys.argv[1:3])
k, p, workers = int(sys.argv[4]), float(sys.argv[5]), int(os.environ["OMP_NUM_THREADS"])
distances, ids = scipy.spatial.KDTree(points, 16, balanced_tree=False).query(queries, k, p=p, workers=workers)
pandas.DataFrame({
    "query": numpy.arange(1, len(queries) + 1).repeat(k),
    "rank": numpy.tile(numpy.arange(1, k + 1), len(queries)),
    "neighbor": ids.ravel() + 1,
    "distance": distances.ravel(),
}).to_csv(sys.argv[3], index=False)
"""


def through_command_line(cell):
    job, env = Job(cell, most_calls=1), {"OMP_NUM_THREADS": "1" if cell.threads == "1" else str(THREADS)}
    with tempfile.TemporaryDirectory() as folder:
        points, queries, ours, theirs = (Path(folder, f"{name}.csv") for name in ("p", "q", "ours", "theirs"))
        for path, rows in (points, job.points), (queries, job.queries[: cell.m]):
            pyarrow.csv.write_csv(pa.table(list(rows.T), [f"x{axis}" for axis in range(cell.d)]), path)
        options = "--k", cell.k, "--metric", cell.metric, "--columns", f"1-{cell.d}", "--output", ours
        command = "-m", "nearwood", "neighbors", points, queries, *options
        script = "-c", PANDAS_AND_SCIPY, points, queries, theirs, cell.k, job.metric.power
        seconds, peer = (
            min(run_python(*run, env=env, stderr=DEVNULL)[0] for _ in range(2)) for run in (command, script)
        )
        check("pandas + SciPy", *(pyarrow.csv.read_csv(path)["distance"] for path in (theirs, ours)))
    return result_for(cell, seconds, {"pandas + SciPy": Timing(peer)})
