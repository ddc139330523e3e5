"""One call's search: a plan and its queries, bound to the index that answers them.

Nothing changes a search once it is made. A job runs collectors over it, as often as it needs to.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._search.answers import Answers
from .._search.batch import Batch, OutOfRangeError
from .._search.index import Index
from .._search.measure import Metric
from .._search.protocol import Collector
from .._tree.index import TreeIndex
from .allowed import Allowed
from .contents import Contents
from .limits import result_arrays
from .plan import Plan, Planner, plan_for
from .queries import Limit, Queries, prepared_queries
from .store import Reading
from .validate import check_coordinates


class Search(NamedTuple):
    contents: Contents
    engine: Index
    plan: Plan
    queries: Queries
    allowed: Allowed | None
    threads: int
    #: By index and kind of key. Kept from the pass that counts for the one that lists.
    orders: dict[tuple[Index, type], np.ndarray | None]

    @property
    def rows(self) -> int:
        return self.queries.batch.rows

    @property
    def shape(self) -> tuple[int, ...]:
        """In which the caller gave the rows."""
        return (self.rows,) if self.queries.shape is None else self.queries.shape

    def part(self, rows: slice | np.ndarray) -> "Search":
        return self._replace(queries=self.queries.part(rows), orders={})

    def with_batch(self, batch: Batch) -> "Search":
        """For a batch with the same queries in the same order."""
        return self._replace(queries=self.queries._replace(batch=batch))

    def with_own_points(self) -> "Search":
        """In which a stored point finds itself too."""
        return self.with_batch(self.queries.batch._replace(own=None))

    def new_answers(self, size: int, what: str, way_out: str, keyed: bool = False) -> Answers:
        """With `keyed`, they have the bits of their keys too, by which they can be merged with others."""
        dtypes = np.int64, *[np.float64] * self.plan.ranked, *[np.uint64] * keyed
        ids, *others = result_arrays(size, dtypes, what, way_out)
        distances = others[0] if self.plan.ranked else None
        return Answers(distances, ids, self.contents.id_map, others[-1] if keyed else None)

    def run(self, new_collector: Callable[[], Collector]) -> None:
        """Answer every row. `new_collector` is called on the thread that will use what it gives."""
        batch = self.queries.batch
        try:
            for metric, rows in self.queries.passes(self.plan.metric):
                self._run(metric, new_collector, batch, rows)
        except OutOfRangeError:
            check_coordinates(batch.points.reshape(-1, batch.width), "queries", batch.limit)
            raise ValueError("queries changed during the search") from None

    def _run(
        self, metric: Metric, new_collector: Callable[[], Collector], batch: Batch, rows: np.ndarray | None
    ) -> None:
        index, allowed = self.engine, self.allowed
        if allowed is not None and index.has_boxes:
            # Skipping the other points is cheap for a few queries, but can mean scanning most of the tree
            # for each. Try it for as long as indexing the allowed points alone would take.
            if allowed.index is None:
                budget = 1024 + allowed.count // 2 + min(len(index) // 8, 2 * allowed.count)
                few = rows is None and batch.rows < budget
                if few and index.answer_within(metric, new_collector(), batch, budget) == batch.rows:
                    return
                assert batch.allowed is not None
                self.contents.check_file()
                numbers = np.flatnonzero(batch.allowed.view(np.bool_)).astype(np.int32)
                points = index.points(numbers)
                allowed.index = TreeIndex(points, False, self.threads, numbers=numbers, groups=index.groups)
            index, batch = allowed.index, batch._replace(allowed=None)
        if (key := (index, type(metric.space))) not in self.orders:
            self.orders[key] = index.order_for(batch, rows, self.threads)
        index.search(metric, new_collector, batch, self.orders[key], self.threads)


def bound_search(reading: Reading, plan: Plan, queries: Queries, allowed: ArrayLike | None = None) -> Search:
    contents, batch = reading.contents, queries.batch
    mask = None if allowed is None else Allowed(contents, allowed)
    if mask is not None and mask.are_few(batch.rows):
        contents, batch = mask.alone(batch)
        queries, index, mask = queries._replace(batch=batch), contents.index, None
    else:
        if mask is not None:
            queries = queries._replace(batch=batch._replace(allowed=mask.flags()))
        index = reading.index_for(plan, queries.batch)
    orders: dict[tuple[Index, type], np.ndarray | None] = {}
    if queries.order is not None and queries.integer_rows is None:
        source, order = queries.order  # an earlier search of this job may have changed the engine
        orders[source, type(plan.metric.space)] = order
    threads = contents.settings.threads_for(len(batch.points) * (1 + len(index) // 8))
    return Search(contents, index, plan, queries, mask, threads, orders)


def new_search(
    reading: Reading, planner: Planner, parameter: Hashable, data: ArrayLike | None, limit: Limit,
    allowed: ArrayLike | None = None,
) -> Search:  # fmt: skip
    plan = plan_for(reading.contents.settings.geometry, planner, parameter)
    return bound_search(reading, plan, prepared_queries(reading.contents, plan, data, limit), allowed)
