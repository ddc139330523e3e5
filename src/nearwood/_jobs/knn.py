"""The k nearest or farthest points."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._core.geometry import Geometry
from .._core.limits import has_room
from .._core.plan import Plan, Planner
from .._core.queries import Limit, as_limit
from .._core.results import Neighbors
from .._core.search import Search, new_search
from .._core.store import Reading, Store
from .._core.validate import check_coordinates
from .._runtime.threads import in_parallel
from .._search.answers import Answers
from .._search.best import quickest_for
from .._search.measure import Far
from .._search.protocol import MADE_IN_KERNEL, MISSING
from .piles import repeated_questions

_BYTES_PER_NEIGHBOUR = 24
_ROWS_TO_ASSIGN = 2048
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
    with store.reading(in_part=queries is not None) as reading:
        plain = k == 1 and planner is plan_nearest and allowed is None and radius is math.inf
        if plain and isinstance(queries, np.ndarray) and queries.dtype.kind == "f":
            many = math.prod(queries.shape[:-1]) >= _ROWS_TO_ASSIGN
            if many and (found := _nearest_centres(reading, queries)) is not None:
                return found
        search = new_search(reading, planner, k, queries, as_limit(radius, "max_distance"), allowed)
        distances, ids, *_ = best_of(search, k)
    assert distances is not None
    shape = *search.shape, k
    return Neighbors(distances.reshape(shape), ids.reshape(shape))


def _nearest_centres(reading: Reading, queries: np.ndarray) -> Neighbors | None:
    from .assignment import assigned, suits_assignment  # on demand, so that a small search does not wait

    if not suits_assignment(reading.contents):
        return None
    rows, shape = reading.contents.settings.batch_of(queries, "queries")
    distances, ids, *_ = assigned(reading.contents, rows)
    assert distances is not None
    if len(unsure := np.flatnonzero(ids == MISSING)):
        limit = reading.contents.settings.geometry.limit
        if not np.abs(rest := rows[unsure]).max().item() <= limit:
            check_coordinates(rows, "queries", limit)  # names it among all the rows
        distances[unsure], ids[unsure], *_ = best_of(new_search(reading, plan_nearest, 1, rest, Limit()), 1)
    return Neighbors(distances.reshape(*shape, 1), ids.reshape(*shape, 1))


def best_of(search: Search, k: int, keyed: bool = False) -> Answers:
    """Flat answers, k to a row."""
    answers = search.new_answers(search.rows * k, f"{search.rows:,} x {k:,} neighbours", _WAY_OUT, keyed)
    piles = repeated_questions(search)
    if piles is None or not has_room(_BYTES_PER_NEIGHBOUR * k * (search.rows + len(piles.sizes))):
        collector = search.engine.best_collector(k)(answers, k)
        search.run(lambda: collector)
        return answers
    found = best_of(search.part(piles.first_rows), k, keyed)

    def spread(start: int, stop: int) -> None:
        for source, target in zip(found, answers, strict=True):
            if isinstance(source, np.ndarray) and isinstance(target, np.ndarray):
                rows = target.reshape(-1, k)[start:stop]
                source.reshape(-1, k).take(piles.of_row[start:stop], 0, rows, "clip")

    in_parallel(spread, 0, search.rows, search.threads, 1 + 100_000 // k)
    return answers
