"""The k nearest or farthest points."""

from numpy.typing import ArrayLike

from .._core.geometry import Geometry
from .._core.plan import Plan, Planner
from .._core.queries import Limit
from .._core.results import Neighbors
from .._core.search import Search, new_search
from .._core.store import Store
from .._runtime.threads import in_parallel
from .._search.answers import Answers
from .._search.best import quickest_for
from .._search.measure import Far
from .._search.protocol import MADE_IN_KERNEL
from .._search.unique_rows import UniqueRows, find_unique_rows

_ROWS_TRIED_FOR_REPEATS = 512
_WAY_OUT = "lower k, or ask for fewer queries at a time"


def plan_nearest(geometry: Geometry, k: int) -> Plan:
    collector = quickest_for(k)(MADE_IN_KERNEL, k)
    return Plan(geometry.nearness, collector, geometry.limits_are_keys, k=k, result_class=Neighbors)


def plan_farthest(geometry: Geometry, k: int) -> Plan:
    return plan_nearest(geometry, k)._replace(metric=geometry.nearness._replace(direction=Far()))


def best(
    store: Store,
    planner: Planner,
    k: int,
    queries: ArrayLike | None,
    radius: ArrayLike,
    allowed: ArrayLike | None,
) -> Neighbors:
    with store.reading() as reading:
        search = new_search(reading, planner, k, queries, Limit(radius, "max_distance"), allowed)
        distances, ids, *_ = best_of(search, k)
    assert distances is not None
    shape = *search.shape, k
    return Neighbors(distances.reshape(shape), ids.reshape(shape))


def _repeats(search: Search) -> UniqueRows | None:
    """The unique queries, where the first rows of a large batch show many repeats."""
    batch, rows = search.queries.batch, search.rows
    if rows <= _ROWS_TRIED_FOR_REPEATS or batch.own is not None or batch.radii is not None:
        return None
    points = batch.points.reshape(rows, -1)
    tried = find_unique_rows(points[: min(rows // 8, _ROWS_TRIED_FOR_REPEATS)])
    return find_unique_rows(points) if len(tried.sizes) < 0.75 * len(tried.of_row) else None


def _answer_each(search: Search, k: int, keyed: bool) -> Answers:
    rows = search.rows
    answers = search.new_answers(rows * k, f"{rows:,} x {k:,} neighbours", _WAY_OUT, keyed)
    collector = search.engine.best_collector(k)(answers, k)
    search.run(lambda: collector)
    return answers


def best_of(search: Search, k: int, keyed: bool = False) -> Answers:
    """Flat answers, k to a row. Identical queries are answered once."""
    unique = None if keyed else _repeats(search)
    if unique is None:
        return _answer_each(search, k, keyed)
    answers = search.new_answers(search.rows * k, f"{search.rows:,} x {k:,} neighbours", _WAY_OUT)
    try:
        found = _answer_each(search.part(unique.first_rows), k, False)
    except ValueError:
        return _answer_each(search, k, False)  # to raise with the row's number among all queries

    def spread(start: int, stop: int) -> None:
        for source, target in (found.distances, answers.distances), (found.ids, answers.ids):
            assert source is not None and target is not None
            source.reshape(-1, k).take(
                unique.of_row[start:stop], 0, target.reshape(-1, k)[start:stop], "clip"
            )

    in_parallel(spread, 0, search.rows, search.threads, 1 + 100_000 // k)
    return answers
