"""The tasks of a search.

Queries travel as messages of "rows" (their numbers), "queries" and perhaps "radii". Points that may have
to be merged with others travel as *entries*: "rows", "keys", "ids" and "distances". Different keys can
share a distance, so entries are ranked by key and then by id.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from .._core.plan import Plan, Planner, plan_for
from .._core.queries import Limit, Queries, given_queries
from .._core.results import MISSING
from .._core.search import Search, bound_search
from .._core.validate import as_radii, check_coordinates
from .._jobs.knn import best_of, plan_nearest
from .._jobs.radius import counts_of, hits_of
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

    @property
    def plan(self) -> Plan:
        return plan_for(self.boxes.geometry, self.planner, self.parameter)

    def queries_in(self, asked: Message, own: np.ndarray | None = None, first_row: int = 0) -> Queries:
        limit = Limit(asked.get("radii", self.radius), self.radius_name)
        return given_queries(self.boxes, self.plan, asked["queries"], limit, own, first_row)


@contextmanager
def _searching(partition: Partition, asked: Message, job: Job) -> Iterator[Search]:
    with partition.store.reading() as reading:
        contents = reading.contents
        own = contents.find_numbers(asked["rows"]) if job.own else None
        yield bound_search(reading, job.plan, job.queries_in(asked, own))


def _best(partition: Partition, asked: Message, job: Job, k: int, keyed: bool) -> Message:
    with _searching(partition, asked, job) as search:
        found = best_of(search, k, keyed)._asdict()
    return {name: found[name].reshape(-1, k) for name in ("ids", "distances", "keys")[: 2 + keyed]}


def _routed(queries: np.ndarray, radii: np.ndarray | None, start: int, job: Job) -> tuple[Message, Routing]:
    check_coordinates(queries, "queries", job.boxes.geometry.limit, start)
    asked = {"rows": np.arange(start, start + len(queries)), "queries": queries}
    if radii is not None:
        asked["radii"] = np.asarray(as_radii(radii, len(queries), job.radius_name))
    return asked, job.boxes.route(job.plan, job.queries_in(asked, first_row=start))


def _in_row_order(inbox: list[Message]) -> Message:
    message = joined(inbox)
    return taken(message, message["rows"].argsort(kind="stable"))


def _entries(rows: np.ndarray, found: Message, last: np.ndarray | np.uint64) -> Message:
    """Of (rows, k) answers, those that were found and are no worse than each row's `last` key."""
    kept = (found["ids"] != MISSING) & (found["keys"] <= last)
    return {"rows": rows.repeat(kept.sum(axis=1))} | {name: cells[kept] for name, cells in found.items()}


def _ranked(inbox: list[Message]) -> Message:
    """Entries by row, key and id. Each message is in that order, so most rows need no sorting."""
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
    found = _best(partition, asked, job, job.plan.k, keyed=False)
    answers = by_chunk({"rows": asked["rows"], **found}, starts)
    if job.planner is plan_nearest:  # the last distance is infinite unless it is within the radius
        asked["radii"] = np.minimum(asked.get("radii", job.radius), found["distances"][:, -1])
        rows, _ = _elsewhere(job.boxes.route(job.plan, job.queries_in(asked)), home)
        asked = taken(asked, rows[np.diff(rows, prepend=-1) > 0])

    # Few balls leave home. Answering those again, with keys, costs less than keeping keys for all.
    found = _best(partition, asked, job, job.plan.k, keyed=True)
    last_ids = found["ids"][:, -1].copy()
    asked["last_keys"] = np.where(last_ids == MISSING, _ANY_KEY, found["keys"][:, -1])
    rows, others = _elsewhere(
        job.boxes.route(job.plan, job.queries_in(asked), asked["last_keys"], last_ids), home
    )
    entries = by_chunk(_entries(asked["rows"], found, _ANY_KEY), starts)
    return list(zip(answers, entries, strict=True)), dealt(taken(asked, rows), others, job.boxes.partitions)


def ask_further(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked = _in_row_order(inbox)
    found = _best(
        partition, asked, job, min(job.plan.k, max(1, len(partition.store.contents.index))), keyed=True
    )
    return by_chunk(_entries(asked["rows"], found, asked["last_keys"][:, None]), starts)


def merge_best(
    from_homes: list[HomeReply], from_others: list[Message], start: int, *, job: Job
) -> tuple[np.ndarray, ...]:
    answers, open_entries = zip(*from_homes, strict=True)
    distances, ids = placed(answers, "distances", start), placed(answers, "ids", start)
    entries = _ranked([*open_entries, *from_others])
    rows = entries["rows"]
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    ranks = np.arange(len(rows)) - firsts.repeat(np.diff(firsts, append=len(rows)))
    best = ranks < job.plan.k
    cells = ((rows - start) * job.plan.k + ranks)[best]
    distances.put(cells, entries["distances"][best])
    ids.put(cells, entries["ids"][best])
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
    entries = {name: getattr(found, name) for name in ("ids", "distances", "keys")}
    return by_chunk({"rows": asked["rows"].repeat(np.diff(offsets)), **entries}, starts)


def merge_hits(inbox: list[Message], start: int, size: int, *, job: Job) -> tuple[np.ndarray, ...]:
    entries = _ranked(inbox)
    return entries["distances"], entries["ids"], np.bincount(entries["rows"] - start, minlength=size)
