"""Draws the cells. A cell that would keep the peers busy for more than about a second is drawn again."""

import os
from itertools import cycle
from typing import NamedTuple

import numpy as np

from benchmarks.peers import Metric
from benchmarks.races import short
from benchmarks.sweep.shapes import SHAPES, UNPRUNED

SEED = int(os.environ.get("NEARWOOD_SWEEP_SEED", "8"))
LARGE = 10_000  # points from which a cell is judged by its ratio, and below which by its delay
METRICS = {
    "euclidean": Metric(),
    "manhattan": Metric("manhattan"),
    "chebyshev": Metric("chebyshev"),
    "cosine": Metric("cosine"),
    "p3": Metric("minkowski", p=3),
    "p1.5": Metric("minkowski", p=1.5),
    "haversine": Metric("haversine"),
    "periodic": Metric(period=1.0),
}
#: Those that only flat indexes have.
FLAT_METRICS = {name: Metric(name) for name in ("inner_product", "packed_hamming", "packed_jaccard")}
CHOICES = {
    "shape": list(SHAPES),
    "n": [100, 1000, 10_000, 10_000, 30_000, 100_000, 100_000, 1_000_000],
    "d": [1, 2, 2, 3, 3, 3, 4, 6, 10, 16, 32, 128, 512, 1536],
    "m": [1, 10, 100, 1000, 10_000, 100_000, 1_000_000],
    "k": [1, 1, 5, 5, 20, 100, 1000],
    "metric": ["euclidean"] * 5 + list(METRICS),
    "dtype": ["float64"] * 3 + ["float32"] * 2 + ["int64", "int32", "uint8"],
    "threads": ["1", "all"],
}
_MOST_STEPS, _MOST_COORDINATES, _MOST_RESULTS = 1e9, 3.2e7, 3e6


class Cell(NamedTuple):
    operation: str
    shape: str
    n: int
    d: int
    m: int  #: queries in a call
    k: int  #: neighbours, or about how many hits
    metric: str
    dtype: str
    threads: str

    @property
    def name(self):
        return "-".join(map(str, self))

    @property
    def size(self):
        threads = "1 thread" if self.threads == "1" else "all threads"
        asked = f", batches of {short(self.m)}, k={self.k}" if self.operation != "build" else ""
        return f"{self.shape}, {short(self.n)} x {self.d} {self.dtype}, {self.metric}{asked}, {threads}"

    @property
    def steps_per_query(self):
        """Roughly, for the peers."""
        if self.metric in FLAT_METRICS:
            return 200 + 50 * self.k + self.n * (2 + self.d * 0.2)
        visited = min(self.n, (self.k + 30) * 2 ** min(self.d / 1.5, 40))
        if self.shape in UNPRUNED or self.operation == "farthest":
            visited = max(visited, self.n / (1 if self.metric != "euclidean" else 20))
        slowness = 30 if self.metric.startswith("p") else 0.3 if self.metric in ("euclidean", "cosine") else 1
        return 200 + 50 * self.k + visited * (4 + self.d * slowness)


def _feasible(cell):
    whole, metric = "int" in cell.dtype, cell.metric
    if (metric == "haversine" and cell.d != 2) or (whole and metric in ("haversine", "periodic")):
        return False
    if cell.d == 1 and (metric == "cosine" or cell.shape in ("surface", "sphere-patch")):
        return False
    # Where nearly all points coincide, a radius holds them all, and the peers' builds take minutes.
    crowded = cell.shape == "mostly-zeros" or (whole and cell.shape in ("heavy-tails", "sphere-patch"))
    crowded |= cell.dtype == "uint8" and (cell.shape in ("line", "mixed-scales", "far-queries") or cell.d < 3)
    hits = cell.n if crowded and "nearest" not in cell.operation else cell.k
    return (
        4 * cell.k < cell.n <= (30_000 if crowded else cell.n)
        and (cell.n + cell.m) * cell.d <= _MOST_COORDINATES / (1 if cell.d < 4 or cell.d > 30 else 8)
        and cell.m * hits <= _MOST_RESULTS
        and (cell.operation == "build" or cell.m * cell.steps_per_query <= _MOST_STEPS)
    )


def draw(operations, count, affordable=lambda cell: True, **narrowed):
    """`count` cells, taking the operations in turn. Each operation may narrow the choices further."""
    rng, cells = np.random.default_rng([SEED, count, len(operations)]), {}
    for operation in cycle(operations):
        choices = CHOICES | narrowed | operations[operation]
        # Drawn first, or only the sizes that are always feasible would be common.
        kept = {name: choices[name][rng.integers(len(choices[name]))] for name in ("n", "d", "metric")}
        for attempt in range(10_000):
            drawn = {name: values[rng.integers(len(values))] for name, values in choices.items()}
            cell = Cell(operation, **(drawn | kept if attempt < 100 else drawn))
            if kept["metric"] == "haversine" and attempt < 100:
                cell = cell._replace(d=2)
            cell = cell._replace(m=cell.m or cell.n)
            if _feasible(cell) and affordable(cell):
                cells[cell] = None
                break
        if len(cells) == count:
            return list(cells)
