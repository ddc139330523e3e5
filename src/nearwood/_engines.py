"""Builds an index with either engine, and for `algorithm="auto"` decides which.

The scan's cost follows from the sizes. The tree's depends on the data and the queries, so it is
probed: a few real queries are given as much work as the scan would take. The other engine takes
over once it would have saved more time than it takes to build. Costs are in CPU cycles, roughly.
"""

from typing import Any, NamedTuple

import numpy as np

from ._geometry import Geometry
from ._runtime.byte_sums import PRODUCTS_PER_CYCLE
from ._runtime.machine import default_workers
from ._scan.codes import Unfiltered
from ._scan.index import ScanIndex, filter_for
from ._search.answers import NO_NAMES, Answers
from ._search.batch import NO_LABELS, Batch
from ._search.best import best_collector
from ._search.index import Index
from ._search.measure import Near
from ._search.metrics import Cosine
from ._search.protocol import LEAF
from ._search.ranges import Count
from ._tree.index import TreeIndex

SPLITS = "variance", "cycle"
ALGORITHMS = "auto", "tree", "scan"

ALWAYS_TREE, _TREE_FIRST = 6, 20  # dimensions up to which the scan is never tried, and not at first
_FEW_POINTS, _FEW_COORDINATES = 256, 4096  # up to which the scan is not tried at first, and never
_SAMPLE, _PROBES = 2048, 16
_ROWS_PER_PROBE = 256  # so that probing adds a few percent at most
_PROBED_NEIGHBOURS = 1 << 20  # a larger k gets fewer probes, as each writes a whole answer
_TINY_JOB = 16_384
_MOST_THREADS = 1024  # each takes memory, and `workers` may come from a file


class Settings(NamedTuple):
    geometry: Geometry
    split: str
    algorithm: str
    workers: int | None

    @property
    def threads(self) -> int:
        return min(self.workers or default_workers(), _MOST_THREADS)

    def threads_for(self, coordinates: int) -> int:
        """For a job on at most so many. Looking up the default would be a good part of a tiny one."""
        return 1 if coordinates < _TINY_JOB else self.threads


def build_index(
    settings: Settings, engine: str, given: np.ndarray, roomy: bool = False, like: Index | None = None
) -> Index:
    """An index of points of a storage type, which stay the caller's. It has the labels of `like`, if any."""
    geometry, threads = settings.geometry, settings.threads_for(given.size)
    labels = NO_LABELS if like is None or len(like) == like.issued else like.labels()

    def by_label(points: np.ndarray) -> np.ndarray:
        if like is None or labels is NO_LABELS:
            return points
        spread = np.ones((like.issued, points.shape[1]), points.dtype)
        spread[labels] = points
        return spread

    as_given = geometry.embedder is None or (engine == "scan" and isinstance(geometry.norm, Cosine))
    if as_given and geometry.embedder is not None:
        geometry.refuse_rows(np.asarray(given.any(axis=1)), "points")
    points = given if as_given else geometry.embed(given, "points", threads)
    if engine == "scan":
        live = None if like is None or labels is NO_LABELS else like.live(slice(None))
        index: Index = ScanIndex(by_label(points), geometry.norm, geometry.space, threads, live)
    else:
        issued = len(points) if like is None else like.issued
        index = TreeIndex(points, settings.split == "cycle", threads, roomy, labels, issued)
    index.originals = None if as_given else by_label(given).copy()
    return index


def rebuilt_as(settings: Settings, engine: str, index: Index) -> Any:
    """The same points under the same labels, in a new index of this engine."""
    return build_index(settings, engine, index.given_points(index.labels()), like=index)


def _may_scan(settings: Settings, points: int) -> bool:
    geometry = settings.geometry
    if (
        settings.algorithm != "auto"
        or geometry.axes <= ALWAYS_TREE
        or points * geometry.axes <= _FEW_COORDINATES
    ):
        return False
    return not isinstance(filter_for(geometry.norm, geometry.space), Unfiltered)


def first_engine(settings: Settings, given: np.ndarray) -> str:
    """The engine to build before any query is known. A small tree shows whether boxes prune."""
    geometry = settings.geometry
    if not _may_scan(settings, len(given)) or geometry.axes <= _TREE_FIRST or len(given) <= _FEW_POINTS:
        return "scan" if settings.algorithm == "scan" else "tree"
    size = min(_SAMPLE, len(given) // 8 + _FEW_POINTS)
    sample = given[np.linspace(0, len(given) - 1, size).astype(np.intp)]
    if geometry.embedder is not None:
        sample = geometry.embed(sample[sample.any(axis=1)], "points", 1)
    own = np.arange(0, len(sample), 1 + len(sample) // _PROBES, dtype=np.int32)
    batch = Batch(sample[own].astype(np.float64).reshape(-1), sample.shape[1], geometry.limit, own=own)
    tree, blocks = TreeIndex(sample, False, 1), 4 + size // (4 * LEAF)
    return (
        "tree" if _rows_answered(tree, Near(geometry.norm, geometry.space), batch, 1, blocks) == 1 else "scan"
    )


def _rows_answered(tree: TreeIndex, metric: Any, batch: Batch, k: int, blocks: float) -> float:
    """The share of the batch that the tree answers by measuring so many blocks for each row."""
    collector: Any = Count(np.empty(batch.rows, np.int64))
    if k:
        answers = Answers(np.empty(batch.rows * k), np.empty(batch.rows * k, np.int64), NO_NAMES)
        collector = best_collector(answers, k, len(tree), np.float64)
    return tree.answer_within(metric, collector, batch, int(blocks * batch.rows)) / max(batch.rows, 1)


class Chooser:
    """Keeps the accounts for one index's life."""

    unprobed_rows, rows_to_wait = 0, 0
    losing = False  #: whether the last probe found the tree slower, so that calls must be watched
    regret = 0.0  #: on the tree, cycles lost to the scan; on the scan, cycles spent
    patience = 10  #: builds of a tree that the scan must spend before one is tried

    def review(self, settings: Settings, index: Index, metric: Any, batch: Batch, k: int) -> Index:
        """The index that should answer this batch, for the best k or (k = 0) within a radius."""
        points, axes, rows = len(index), batch.width, batch.rows
        if (
            isinstance(index, ScanIndex)
            and settings.algorithm == "auto"
            and filter_for(*metric) is not index.kind
        ):
            return rebuilt_as(settings, "tree", index)  # its codes were made for another norm
        if not _may_scan(settings, points):
            return index
        k = min(k, points)
        swept = 0.45 + axes / min(PRODUCTS_PER_CYCLE, 12 * rows)
        scan_cost = points * swept + (k + 16) * (1.5 * axes + 100)
        blocks = scan_cost / ((axes * (9 if points * axes < 2e6 else 11)) + 60)  # as costly, in the tree

        def tree_over_scan(tree: TreeIndex) -> float:
            probes = min(_PROBES, 2 + _PROBED_NEIGHBOURS // (k + 1))
            sample = batch.part(np.arange(probes) * rows // probes)
            return 1 / max(_rows_answered(tree, metric, sample, k, blocks), 1e-9)

        if isinstance(index, TreeIndex):
            self.unprobed_rows += rows
            if self.unprobed_rows < self.rows_to_wait:
                return index
            lost = (tree_over_scan(index) - 1) * scan_cost * self.unprobed_rows
            self.regret, self.losing = self.regret + lost, lost > 0
            self.unprobed_rows, self.rows_to_wait = 0, _ROWS_PER_PROBE // (4 if self.losing else 1)
            if self.regret < points * (100 + 4 * axes):
                return index
            self.regret, self.patience, self.losing = 0.0, 4 * self.patience, False
            return rebuilt_as(settings, "scan", index)

        self.regret += scan_cost * rows
        if self.regret < self.patience * points * (250 + 6 * axes):
            return index
        tree, blocks = rebuilt_as(settings, "tree", index), 0.8 * blocks
        self.regret, self.patience = 0.0, 4 * self.patience
        return tree if tree_over_scan(tree) == 1 else index
