"""The tasks of a search.

Queries travel as messages of "rows" (their numbers), "queries" and perhaps "radii". Points that may have
to be merged with others travel as *entries*: "rows", "keys", "ids" and "distances". Different keys can
share a distance, so entries are ranked by key and then by id. An id is a row number here. A caller's own
ids travel beside them as "own_ids", and take their place in the result.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._core.plan import Plan, Planner, plan_for
from .._core.queries import Limit, Queries, given_queries
from .._core.results import MISSING
from .._core.search import Search, bound_search
from .._core.validate import as_radii, check_coordinates
from .._jobs.knn import best_of, plan_nearest
from .._jobs.radius import counts_of, hits_of
from .._search.answers import Answers
from .._search.regions import Routing
from ._messages import Message, by_chunk, dealt, joined, placed, taken
from ._partition import Partition, PartitionBoxes, visits

HomeReply = tuple[Message, Message]  #: the answers, and the entries of the rows that are still open

_ANY_KEY = np.uint64(2**64 - 1)
_WAY_OUT = "use a smaller radius, smaller chunks of queries, or count_within to count them"


class Job(NamedTuple):
    """What all tasks of one search share."""

    boxes: PartitionBoxes
    planner: Planner
    parameter: int | bool | None  #: the planner's, such as k
    radius: float  #: unless the messages have radii
    radius_name: str
    own: bool  #: whether the queries are the stored points, each to be left out of its own answer
    reported: str  #: the column that the result's ids are taken from

    @property
    def plan(self) -> Plan:
        return plan_for(self.boxes.geometry, self.planner, self.parameter)

    def queries_in(self, asked: Message, own: np.ndarray | None = None) -> Queries:
        limit = Limit(asked.get("radii", self.radius), self.radius_name)
        return given_queries(self.boxes, self.plan, asked["queries"], limit, own)


@contextmanager
def _searching(partition: Partition, asked: Message, job: Job) -> Iterator[Search]:
    with partition.store.reading() as reading:
        contents = reading.contents
        own = contents.find_numbers(asked["rows"]) if job.own else None
        search = bound_search(reading, job.plan, job.queries_in(asked, own))
        yield search if job.reported == "ids" else search._replace(contents=search.contents.by_numbers())


def _columns(partition: Partition, found: Answers, job: Job) -> Message:
    """Only answers with keys are merged, so only they need row numbers beside the caller's ids."""
    columns: dict[str, Any] = {"distances": found.distances, job.reported: found.ids}
    if job.reported == "own_ids":
        columns["own_ids"] = partition.own_ids_of(found.ids)
    if found.keys is not None:
        columns["keys"] = found.keys
        columns["ids"] = found.ids if job.reported == "ids" else partition.rows_of(found.ids)
    return columns


def _best(partition: Partition, asked: Message, job: Job, k: int, keyed: bool) -> Message:
    with _searching(partition, asked, job) as search:
        found = _columns(partition, best_of(search, k, keyed), job)
    return {name: column.reshape(-1, k) for name, column in found.items()}


def _checked(queries: np.ndarray, radii: np.ndarray | None, start: int, job: Job) -> Message:
    check_coordinates(queries, "queries", job.boxes.geometry.limit, start)
    job.boxes.geometry.check_accepted(queries, "queries", start)
    asked = {"rows": np.arange(start, start + len(queries)), "queries": queries}
    if radii is not None:
        asked["radii"] = np.asarray(as_radii(radii, len(queries), job.radius_name))
    return asked


def _routed(queries: np.ndarray, radii: np.ndarray | None, start: int, job: Job) -> tuple[Message, Routing]:
    asked = _checked(queries, radii, start, job)
    return asked, job.boxes.route(job.plan, job.queries_in(asked))


def _in_row_order(inbox: list[Message]) -> Message:
    message = joined(inbox)
    return taken(message, message["rows"].argsort(kind="stable"))


def _entries(rows: np.ndarray, found: Message, last: np.ndarray | np.uint64) -> Message:
    """Of (rows, k) answers, those that were found and are no worse than each row's `last` key."""
    kept = (found["ids"] != MISSING) & (found["keys"] <= last)
    return {"rows": rows.repeat(kept.sum(axis=1))} | {name: cells[kept] for name, cells in found.items()}


def _ranked(inbox: list[Message]) -> Message:
    """Entries by row, key and id. Each message is in that order, so most rows need no sorting: 2.6x."""
    entries = joined(inbox)
    order = entries["rows"].argsort(kind="stable")
    rows, keys = entries["rows"][order], entries["keys"][order]
    same_row = rows[1:] == rows[:-1]
    runs = np.append(0, (~same_row).cumsum())[: len(rows)]
    unsettled = np.zeros(len(rows), np.bool_)
    unsettled[runs[1:][same_row & (keys[1:] <= keys[:-1])]] = True
    places = np.flatnonzero(unsettled[runs])
    order[places] = order[places][np.lexsort((entries["ids"][order[places]], keys[places], rows[places]))]
    return taken(entries, order)


# ---- The k best: the home partition first, then those that may have better


def send_home(queries: np.ndarray, radii: np.ndarray | None, start: int, *, job: Job) -> list[Message]:
    asked, routing = _routed(queries, radii, start, job)
    return dealt(asked, routing.homes, job.boxes.partitions)


def _elsewhere(routing: Routing, home: int) -> tuple[np.ndarray, np.ndarray]:
    routing.touched[:, home >> 3] &= 0xFF ^ (1 << (home & 7))
    return visits(routing.touched)


def ask_home(
    partition: Partition, inbox: list[Message], home: int, *, job: Job, starts: np.ndarray
) -> tuple[list[HomeReply], list[Message]]:
    """Gives two outboxes: answers for the chunks, and further questions for the partitions."""
    asked = joined(inbox)
    has_ball = job.planner is plan_nearest and job.boxes.geometry.is_distance
    found = _best(partition, asked, job, job.plan.k, keyed=not has_ball)
    answered = {name: found[name] for name in ("distances", job.reported)}
    answers = by_chunk({"rows": asked["rows"], **answered}, starts)
    if has_ball:  # the last distance is infinite unless it is within the radius
        asked["radii"] = np.minimum(asked.get("radii", job.radius), found["distances"][:, -1])
        rows, _ = _elsewhere(job.boxes.route(job.plan, job.queries_in(asked)), home)
        asked = taken(asked, rows[np.diff(rows, prepend=-1) > 0])
        # Few balls leave home. Answering those again, with keys, is 1.6x as fast as keeping keys for all.
        found = _best(partition, asked, job, job.plan.k, keyed=True)

    last_ids = found["ids"][:, -1].copy()
    asked["last_keys"] = np.where(last_ids == MISSING, _ANY_KEY, found["keys"][:, -1])
    routing = job.boxes.route(job.plan, job.queries_in(asked), (asked["last_keys"], last_ids))
    rows, others = _elsewhere(routing, home)
    entries = by_chunk(_entries(asked["rows"], found, _ANY_KEY), starts)
    return list(zip(answers, entries, strict=True)), dealt(taken(asked, rows), others, job.boxes.partitions)


def ask_further(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked, size = _in_row_order(inbox), len(partition.store.contents.index)
    found = _best(partition, asked, job, min(job.plan.k, max(1, size)), keyed=True)
    return by_chunk(_entries(asked["rows"], found, asked["last_keys"][:, None]), starts)


def merge_best(
    from_homes: list[HomeReply], from_others: list[Message], start: int, *, job: Job
) -> tuple[np.ndarray, ...]:
    answers, open_entries = zip(*from_homes, strict=True)
    distances, ids = placed(answers, "distances", start), placed(answers, job.reported, start)
    entries = _ranked([*open_entries, *from_others])
    rows = entries["rows"]
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    ranks = np.arange(len(rows)) - firsts.repeat(np.diff(firsts, append=len(rows)))
    best = ranks < job.plan.k
    cells = ((rows - start) * job.plan.k + ranks)[best]
    distances.put(cells, entries["distances"][best])
    ids.put(cells, entries[job.reported][best])
    return distances, ids


def count_asks(outbox: list[Message]) -> int:
    return sum(len(message["rows"]) for message in outbox)


# ---- Within a radius: the ball is known, so one round asks every partition that it touches


def send_around(queries: np.ndarray, radii: np.ndarray | None, start: int, *, job: Job) -> list[Message]:
    asked, routing = _routed(queries, radii, start, job)
    rows, partitions = visits(routing.touched)
    return dealt(taken(asked, rows), partitions, job.boxes.partitions)


def ask_count(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked = joined(inbox)
    with _searching(partition, asked, job) as search:
        return by_chunk({"rows": asked["rows"], "counts": counts_of(search)}, starts)


def merge_counts(inbox: list[Message], start: int, size: int, *, job: Job) -> np.ndarray:
    counts = np.zeros(size, np.int64)
    for message in inbox:
        counts[message["rows"] - start] += message["counts"]
    return counts


def ask_hits(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked = joined(inbox)
    with _searching(partition, asked, job) as search:
        found, offsets = hits_of(search, _WAY_OUT, keyed=True)
    entries = _columns(partition, found, job)
    return by_chunk({"rows": asked["rows"].repeat(np.diff(offsets)), **entries}, starts)


def merge_hits(inbox: list[Message], start: int, size: int, *, job: Job) -> tuple[np.ndarray, ...]:
    entries = _ranked(inbox)
    return entries["distances"], entries[job.reported], np.bincount(entries["rows"] - start, minlength=size)


# ---- Without routing: every partition answers a whole chunk


def ask_directly(
    partition: Partition, queries: np.ndarray, radii: np.ndarray | None, start: int, *,
    ask: Callable[..., list[Message]], job: Job,
) -> Message:  # fmt: skip
    starts = np.array([start, start + len(queries)])
    return ask(partition, [_checked(queries, radii, start, job)], job=job, starts=starts)[0]


def ask_best(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    return [_best(partition, inbox[0], job, job.plan.k, keyed=job.boxes.partitions > 1)]


def best_among(inbox: list[Message], start: int, size: int, *, job: Job) -> tuple[np.ndarray, ...]:
    if len(inbox) == 1:
        return inbox[0]["distances"], inbox[0][job.reported]
    found = {name: np.hstack([message[name] for message in inbox]) for name in inbox[0]}
    order = np.lexsort((found["ids"], found["keys"], found["ids"] == MISSING))[:, : job.plan.k]
    return tuple(np.take_along_axis(found[name], order, 1) for name in ("distances", job.reported))
