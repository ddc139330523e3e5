"""What the jobs that relate all stored points to each other share."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from .._core.queries import Limit
from .._core.search import Search, new_search
from .._core.store import Reading
from .._runtime.threads import in_slices
from .._search.answers import ROW_NUMBERS, Answers
from .._search.batch import batch_flags
from .._search.forest import NO_EDGE, Lists
from .._search.index import rows_by_group
from .._search.protocol import MISSING
from .knn import plan_nearest
from .piles import store_of

_ROWS_PER_TASK = 512


def require_distances(reading: Reading, job: str) -> None:
    geometry = reading.contents.settings.geometry
    if not geometry.is_distance:
        raise ValueError(f"{job} needs distances, and the {geometry.metric} metric has none")


def renumbered(reading: Reading, rows: np.ndarray | None) -> AbstractContextManager[Reading]:
    """All the points, or these, in such a way that a point's row and its number are the same."""
    if rows is None and len(reading.contents.index) == reading.contents.index.issued:
        return nullcontext(reading)
    return store_of(reading.contents, slice(None) if rows is None else rows).reading()


def own_search(reading: Reading, k: int, limit: Limit) -> Search:
    """For the k nearest among `renumbered` points. It gives their numbers."""
    search = new_search(reading, plan_nearest, k, None, limit)
    marks = search.queries.integer_rows
    if marks is not None and not marks.all():  # both ends of a pair must agree on its key
        search = search._replace(queries=search.queries._replace(integer_rows=None))
    return search._replace(contents=search.contents.by_numbers())


def among(search: Search, chosen: np.ndarray) -> Search:
    """The search for only the points whose numbers are flagged. Unlike `allowed`, it keeps their numbers."""
    return search.with_batch(search.queries.batch._replace(allowed=batch_flags(chosen)))


def nearest_lists(search: Search, k: int) -> Lists:
    """Of a part of an `own_search`."""
    shape, own = (search.rows, k), search.queries.batch.own
    lists = Lists(np.empty(shape, np.int64), np.empty(shape, np.uint64))
    answers = Answers(None, lists.numbers.reshape(-1), ROW_NUMBERS, lists.keys.reshape(-1))
    search.run(lambda: search.engine.best_collector(k)(answers, k))
    if own is not None and (lists.numbers[:, -1] == MISSING).any():
        rows, columns = np.nonzero(lists.numbers == MISSING)
        lists.numbers[rows, columns], lists.keys[rows, columns] = own[rows], NO_EDGE
    return lists


def nearest_apart(
    search: Search, numbers: np.ndarray, roots: np.ndarray, k: int, eligible: np.ndarray | bool = True
) -> Lists:
    """For each of these points, the k nearest in other components. Only the `eligible` count."""
    lists = Lists(np.empty((len(numbers), k), np.int64), np.empty((len(numbers), k), np.uint64))
    by_component = rows_by_group(np.arange(len(numbers)), roots[numbers]).values()
    tasks = [
        rows[at : at + _ROWS_PER_TASK] for rows in by_component for at in range(0, len(rows), _ROWS_PER_TASK)
    ]

    def run_task(task: slice) -> None:
        (rows,) = tasks[task]
        part = among(search.part(numbers[rows]), (roots != roots[numbers[rows[0]]]) & eligible)
        lists.numbers[rows], lists.keys[rows] = nearest_lists(part._replace(threads=1), k)

    in_slices(run_task, len(tasks), search.threads, 1)
    return lists
