"""Answers queries with the scan: measures each one's shortlist, or every point, by the shared metrics."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel, inline, outline
from .._runtime.lanes import infinity, load, positions, select, store
from .._runtime.views import Memory, absent, allocate, new_memory, on_stack, part, release, row_of, zeroed
from .._search.batch import (
    OUT_OF_RANGE,
    Batch,
    excludes_points,
    in_range,
    limited_query,
    mask_excluded,
    query_at,
    radius_of,
)
from .._search.measure import Metric, greatest_key, plain_key, point_keys, sign_of, worst_key
from .._search.protocol import (
    LEAF,
    NO_POINT,
    Collector,
    Key,
    Query,
    State,
    begin,
    finish,
    offer,
    take_counted,
    wanted,
    with_room,
)
from .codes import BLOCK, PointCodes, number_at
from .filters import Filter, score_of
from .refine import Scan
from .rows import StoredRows, as_block
from .shortlist import drop_certain
from .sums import blocks_of, prepare_query
from .sweep import Group, new_group, new_query_codes, sweep_alone, sweep_together

MEASURED_PER_CALL = 200_000_000  #: coordinates that take well under a second
_AXES_PER_OFFER = 16  # that take as long to measure as a point takes to fetch and collect
_SLOWEST_NORM = 4  # times the usual cost. Such norms have no filter, so their points are all listed.
MOST_IN_GROUP = 128  #: queries
_LEAF_AND_EIGHT = LEAF + 8
_MOST_LISTED = 1 << 21  # candidates in all of a group's lists
SWEPT_ALONE = 8_000_000  #: coordinates that take about as long as waking a thread is worth


class Stored(NamedTuple):
    """A scan's points, as its kernels take them."""

    kind: Filter
    rows: StoredRows
    codes: PointCodes
    issued: int
    first_block: int = 0  #: at which a sweep starts

    def read_stored(self, limit: float, own: np.ndarray, points: np.ndarray, memory: Memory) -> bool:
        return False  # the relay takes only a tree's points as queries

    def answer_quickly(self, metric: Metric, collector: Collector, batch: Batch, memory: Memory) -> bool:
        order = allocate(memory, 0, len(batch.points) // batch.width)
        if len(order) * 4 * self.codes.words.shape[1] * self.issued > SWEPT_ALONE:
            return False
        for row in range(len(order)):
            order[row] = row
        done = answer_by_scan(self, metric, collector, batch, order, absent(np.int32(0), 1))
        return done == len(order)


@outline
def _measure_exactly(
    scan: Scan, metric: Metric, collector: Collector, state: State, query: Query, candidates: np.ndarray,
    leaf: np.ndarray,
) -> State:  # fmt: skip
    """Offer the collector the points at these places in the codes."""
    some, found = on_stack(NO_POINT, _LEAF_AND_EIGHT), on_stack(query.reach, LEAF)
    for at in range(0, len(candidates), LEAF):
        count = min(LEAF, len(candidates) - at)
        for lane in range(_LEAF_AND_EIGHT):
            some[lane] = number_at(scan.codes, candidates[min(at + lane, len(candidates) - 1)])
        for lane in range(0, count, 8):
            block = as_block(scan.rows, part(some, lane, 16), min(count - lane, 8), leaf)
            store(found, lane, point_keys(metric, block, query))
        keys, numbers = load(found, 0, LEAF), load(some, 0, LEAF)
        if excludes_points(scan.batch):
            keys = mask_excluded(scan.batch, query, keys, numbers)
        used = positions(numbers) < count
        keys, numbers = select(used, keys, infinity(keys)), select(used, numbers, NO_POINT)
        state = offer(collector, state, query, keys, numbers)
    return state


@inline
def _score_of(scan: Scan, metric: Metric, i: int, key: Key) -> float:
    return score_of(scan.kind, scan.codes, scan.queries, i, np.float64(plain_key(metric, key)), scan.sign)


@outline
def _shortlist(scan: Scan, metric: Metric, group: Group, order: np.ndarray, k: int, first_block: int) -> None:
    """Start each query's list. Several queries sweep the codes together here, and a lone one later."""
    lists, together = group.lists, len(order) > 1 or not scan.issued
    for i in range(len(order)):
        prepare_query(scan.kind, scan, i, order[i])
        lists.sizes[i], lists.dues[i] = 0, k
        query = limited_query(metric, scan.batch, order[i])
        lists.cuts[i] = _score_of(scan, metric, i, worst_key(metric, query))
        group.resume[i], group.held_cuts[i] = blocks_of(scan) if together else first_block, math.nan
    if together:
        sweep_together(scan.kind, scan, group, order, k, first_block)


@inline
def _answer(
    scan: Scan, metric: Metric, collector: Collector, group: Group, order: np.ndarray, i: int, k: int,
    leaf: np.ndarray,
) -> int:  # fmt: skip
    """Finish one query of a group. Gives how many points it measured."""
    query = limited_query(metric, scan.batch, order[i])
    lists, block, measured = group.lists, group.resume[i], LEAF
    state = begin(collector, query, worst_key(metric, query))
    if not math.isnan(group.held_cuts[i]):
        lists.cuts[i] = group.held_cuts[i]
    if block < blocks_of(scan):
        zeroed(group.seen)
    while True:
        if block < blocks_of(scan) and 2 * lists.sizes[i] <= lists.capacity:
            block = sweep_alone(scan.kind, scan, group, order, i, k, block)
        if take_counted(collector, state, 0)[1]:
            state, _ = take_counted(collector, state, drop_certain(lists, i))
        candidates = part(row_of(lists.numbers, i), 0, lists.sizes[i])
        state = _measure_exactly(scan, metric, collector, state, query, candidates, leaf)
        measured += len(candidates)
        if block == blocks_of(scan):
            finish(collector, state, metric, query)
            return measured
        lists.sizes[i] = 0
        lists.cuts[i] = min(lists.cuts[i], np.float32(_score_of(scan, metric, i, state.worst_key)))


@outline
def _inspect(batch: Batch, order: np.ndarray) -> tuple[bool, bool]:
    """Whether these rows are all in range, and whether any has a radius."""
    fit, limited = True, False
    for i in range(len(order)):
        fit &= in_range(query_at(batch, order[i], 0.0).point, batch.limit)
        limited |= radius_of(batch, order[i]) < math.inf
    return fit, limited


@outline
def answer_by_scan(
    stored: Stored,
    metric: Metric,
    collector: Collector,
    batch: Batch,
    order: np.ndarray,
    listed: np.ndarray | None,
) -> int:
    """Answer the rows in `order`, until enough has been measured for one call. Gives how many it did.

    With `listed` point numbers, nothing is swept, and each row measures just those.
    """
    kind, rows, codes, issued, first_block = stored
    capacity = min(max(6 * wanted(collector), 8 * len(codes.centre), 1024), 2 * issued + 2)
    order = part(order, 0, min(len(order), max(_MOST_LISTED // capacity, 1)))
    fit, limited = _inspect(batch, order)
    if not fit:
        return OUT_OF_RANGE
    # The farthest candidates may be beyond the radius, so there the k-th of a list bounds nothing.
    k = 0 if limited and sign_of(metric) < 0 else wanted(collector)
    memory, budget, done = new_memory(), MEASURED_PER_CALL // (batch.width + _AXES_PER_OFFER), 0
    swept = len(order) if listed is None else 0
    queries = new_query_codes(memory, codes, swept)
    scaled, words = allocate(memory, 0.0, len(codes.centre)), (codes.words.shape[1] + 7) // 8 * 8
    transposed = allocate(memory, np.int32(0), 0 if codes.centre_words is None else words * BLOCK)
    scan = Scan(kind, sign_of(metric), rows, codes, issued, batch, queries, scaled, transposed)
    collector = with_room(collector, memory, greatest_key(metric), issued)
    leaf = zeroed(allocate(memory, 0.0, 8 * len(codes.centre)))  # room for eight points, axis by axis
    group = new_group(memory, codes, swept, capacity)
    if listed is None:
        _shortlist(scan, metric, group, order, k, first_block)
    while done < len(order) and budget > 0:
        if listed is None:
            budget -= _answer(scan, metric, collector, group, order, done, k, leaf)
        else:
            query = limited_query(metric, scan.batch, order[done])
            state = begin(collector, query, worst_key(metric, query))
            state = _measure_exactly(scan, metric, collector, state, query, listed, leaf)
            finish(collector, state, metric, query)
            budget -= len(listed) * _SLOWEST_NORM
        done += 1
    release(memory)
    return done


scan_rows = Kernel(answer_by_scan)
