"""Builds an index with either engine, and for `algorithm="auto"` decides which.

The scan's cost follows from the sizes. The tree's depends on the data and the queries, so it is
probed: a few real queries are given as much work as the scan would take. The other engine takes
over once it would have saved more time than it takes to build. Costs are in CPU cycles, roughly.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from .._runtime.byte_sums import PRODUCTS_PER_CYCLE
from .._runtime.views import as_kernel_array
from .._search.answers import ROW_NUMBERS, Answers
from .._search.batch import Batch, OutOfRangeError
from .._search.index import REPLACED, Index, copied
from .._search.measure import Metric
from .._search.metrics import Cosine
from .._search.protocol import LEAF, MISSING, Collector
from .._search.ranges import Count
from .._tree.index import TreeIndex
from .plan import Plan
from .settings import Settings

_ALWAYS_TREE, _TREE_FIRST = 6, 20  # dimensions up to which the scan is never tried, and not at first
_FEW_POINTS, _FEW_COORDINATES = 256, 4096  # up to which the scan is not tried at first, and never
_SAMPLE, _PROBES = 2048, 16
_TRIAL_STRIDE = 8  # a trial tree has at most an eighth of the points
_TRIAL_COST = 3e6  # and costs no more than this, which goes unnoticed, or than half of the call
_LEAST_EVIDENCE = 4  # different queries that a trial tree must answer before a whole one is built
_ROWS_PER_PROBE = 256  # so that probing adds a few percent at most
_PROBED_NEIGHBOURS = 1 << 20  # a larger k gets fewer probes, as each writes a whole answer


def _by_number(points: np.ndarray, numbers: np.ndarray | None, issued: int) -> np.ndarray:
    if numbers is None:
        return points
    spread = np.ones((issued, points.shape[1]), points.dtype)
    spread[numbers] = points
    return spread


def _typical_group(groups: np.ndarray) -> tuple[int, int]:
    """The largest group, and the mean over the points of their group's size."""
    sizes = np.bincount(groups[groups > 0], minlength=1)
    return int(sizes.argmax()), int(sizes @ sizes // max(sizes.sum(), 1))


def build_index(
    settings: Settings, engine: str, given: np.ndarray, roomy: bool = False, like: Index | None = None,
    storage: np.dtype | None = None, groups: np.ndarray | None = None,
) -> Index:  # fmt: skip
    """Of points that stay the caller's. It has the point numbers and version of `like`, if any.

    `storage` is a float type that holds them, if their own is none. The scan never converts them all to it.
    """
    geometry, threads = settings.geometry, settings.threads_for(given.size)
    numbers = None if like is None or len(like) == like.issued else like.numbers()

    issued, storage = len(given) if like is None else like.issued, storage or given.dtype
    groups = groups if like is None else copied(like.groups)
    as_given = geometry.embedder is None or (engine == "scan" and isinstance(geometry.norm, Cosine))
    points = given if as_given else geometry.embed(given, threads)
    dtype = storage if as_given else points.dtype
    if engine == "scan":
        from .._scan.index import ScanIndex  # on demand, as it would add an eighth to our import

        live = None if like is None or numbers is None else like.live(slice(None))
        index: Index = ScanIndex(
            _by_number(points, numbers, issued), geometry.norm, geometry.space, threads, live, dtype, groups
        )
    else:
        points = as_kernel_array(points, dtype)
        index = TreeIndex(points, settings.split == "cycle", threads, roomy, numbers, issued, groups)
    if groups is not None and may_change_engine(settings):
        index.group_share = _typical_group(groups[:issued])[1] / max(issued, 1)
    if like is not None:  # so that what was kept of an older version is not taken for this one
        index.tally[REPLACED] = like.tally[REPLACED]
    if geometry.bits:
        index.restore = geometry.unpacked
    elif not as_given:
        index.originals = np.array(_by_number(given, numbers, issued), storage, order="C")
    return index


def rebuilt_as(settings: Settings, engine: str, index: Index) -> Any:
    """The same points under the same numbers, in a new index of this engine."""
    return build_index(settings, engine, index.given_points(index.numbers()), like=index)


def may_change_engine(settings: Settings) -> bool:
    geometry = settings.geometry
    if settings.algorithm != "auto" or (geometry.bits or geometry.axes) <= _ALWAYS_TREE:
        return False
    from .._scan.filters import Unfiltered, filter_for

    return not isinstance(filter_for(geometry.norm, geometry.space), Unfiltered)


def _may_scan(settings: Settings, points: float) -> bool:
    if settings.groups is not None and points <= _FEW_POINTS:  # a scan takes a call for each group
        return False
    return points * settings.geometry.axes > _FEW_COORDINATES and may_change_engine(settings)


def first_engine(settings: Settings, given: np.ndarray, groups: np.ndarray | None) -> str:
    """The engine to build before any query is known. A small tree shows whether boxes prune."""
    geometry = settings.geometry
    axes = geometry.bits or geometry.axes
    largest, count = (0, len(given)) if groups is None or axes <= _TREE_FIRST else _typical_group(groups)
    if axes <= _TREE_FIRST or count <= _FEW_POINTS or not _may_scan(settings, count):
        return "scan" if settings.algorithm == "scan" else "tree"
    size = min(_SAMPLE, count // 8 + _FEW_POINTS)
    rows = np.linspace(0, count - 1, size).astype(np.intp)
    sample = given[rows if groups is None else np.flatnonzero(groups == largest)[rows]]
    sample = as_kernel_array(geometry.embed(sample, 1), np.float64)
    own = np.arange(0, len(sample), 1 + len(sample) // _PROBES, dtype=np.int32)
    batch = Batch(sample[own].reshape(-1), sample.shape[1], geometry.limit, own=own)
    tree, blocks = TreeIndex(sample, False, 1), 4 + size // (4 * LEAF)
    return "tree" if _rows_answered(tree, geometry.nearness, batch, 1, blocks) == 1 else "scan"


def _rows_answered(tree: TreeIndex, metric: Metric, batch: Batch, k: int, blocks: float) -> float:
    """The share of the batch that the tree answers by measuring so many blocks for each row."""
    collector: Collector = Count(np.empty(batch.rows, np.int64))
    if k:
        answers = Answers(np.empty(batch.rows * k), np.empty(batch.rows * k, np.int64), ROW_NUMBERS)
        collector = tree.best_collector(k)(answers, k)
    try:
        return tree.answer_within(metric, collector, batch, int(blocks * batch.rows)) / max(batch.rows, 1)
    except OutOfRangeError:  # the search itself will say where
        return 1.0


def _trial_tree(index: Index, metric: Metric, probes: Batch, k: int, stride: int, threads: int) -> TreeIndex:
    """Of every so many of a scan's points, and of these queries' neighbours."""
    found = Answers(None, np.full(probes.rows * k, MISSING), ROW_NUMBERS)
    if k:
        with suppress(OutOfRangeError):  # the search itself will say where
            index.search(metric, lambda: index.best_collector(k)(found, k), probes, None, 1)
    chosen = np.zeros(index.issued, np.bool_)
    chosen[index.numbers()[::stride]] = chosen[found.ids[found.ids != MISSING]] = True
    numbers = np.flatnonzero(chosen).astype(np.int32)
    return TreeIndex(index.points(numbers), False, threads, numbers=numbers, groups=index.groups)


class Chooser:
    """Keeps the accounts for one index's life."""

    unprobed_rows = 0
    losing = False  #: whether the last probe found the tree slower, so that every call must be watched
    regret = 0.0  #: on the tree, cycles lost to the scan; on the scan, cycles spent
    patience = 10  #: builds of a tree that the scan must spend before one is tried
    evidence = 0  #: the queries that trial trees have answered in time since the last that they did not

    def __init__(self, settings: Settings, index: Index) -> None:
        self.rows_to_wait = 0 if _may_scan(settings, len(index) * index.group_share) else _ROWS_PER_PROBE

    def waives_call(self) -> bool:
        """Whether a small call may go to the engine without a review."""
        self.unprobed_rows += 1
        return not self.losing and self.unprobed_rows < self.rows_to_wait

    def review(self, settings: Settings, index: Index, plan: Plan, batch: Batch) -> Index:
        """The index that should answer this batch."""
        points, axes, rows, metric = len(index), batch.width, batch.rows, plan.metric
        if not _may_scan(settings, searched := points * index.group_share):
            self.unprobed_rows, self.rows_to_wait = 0, _ROWS_PER_PROBE
            return index
        k, axes = min(plan.k, points), 4 * axes if settings.geometry.bits else axes  # a word is four bytes
        swept = 0.45 + axes / min(PRODUCTS_PER_CYCLE, 12 * rows)
        scan_cost = searched * swept + (k + 16) * (1.5 * axes + 100)
        blocks = scan_cost / ((axes * (9 if points * axes < 2e6 else 11)) + 60)  # as costly, in the tree

        def probes() -> Batch:
            count = min(_PROBES, 2 + _PROBED_NEIGHBOURS // (k + 1))
            return batch.part(np.arange(count) * rows // count)

        def tree_over_scan(tree: TreeIndex, share: float = 1.0) -> float:
            return 1 / max(_rows_answered(tree, metric, probes(), k, share * blocks), 1e-9)

        if isinstance(index, TreeIndex):
            self.unprobed_rows += rows
            if self.unprobed_rows < self.rows_to_wait:
                return index
            # One hard query says nothing of those before it, unless the last probe was lost too.
            lost = (tree_over_scan(index) - 1) * scan_cost * (self.unprobed_rows if self.losing else rows)
            self.regret, self.losing = self.regret + lost, lost > 0
            self.unprobed_rows, self.rows_to_wait = 0, _ROWS_PER_PROBE // (4 if self.losing else 1)
            if self.regret < points * (100 + 4 * axes):
                return index
            self.regret, self.patience, self.losing = 0.0, 4 * self.patience, False
            return rebuilt_as(settings, "scan", index)

        self.regret += scan_cost * (self.unprobed_rows + rows)
        self.unprobed_rows, self.rows_to_wait = 0, _ROWS_PER_PROBE // 4
        build_cost, call_cost = points * (250 + 6 * axes), scan_cost * rows
        if self.regret < self.patience * build_cost:
            return index
        # A whole tree would be a long wait, in several times the memory, so it is built only when it will
        # stay. Its boxes are smaller than a trial tree's, so it measures no greater share of its points.
        # For a call that is longer than the build, it is enough that it will probably measure less.
        stride = max(_TRIAL_STRIDE, int(build_cost / max(_TRIAL_COST, call_cost / 2)))
        trial = _trial_tree(index, metric, probes(), k, stride, settings.threads)
        passed = tree_over_scan(trial, 0.8 / (stride if call_cost < build_cost else stride**0.5)) == 1
        self.evidence = self.evidence + rows if passed else 0
        if 0 < self.evidence < _LEAST_EVIDENCE:
            return index
        self.regret, self.patience, self.evidence = 0.0, 4 * self.patience, 0
        return rebuilt_as(settings, "tree", index) if passed else index
