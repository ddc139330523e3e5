"""The tasks of a search.

Queries travel as messages of "rows" (their numbers), "queries" and perhaps "radii". Points that may have
to be merged with others travel as *entries*: "rows", "keys", "ids" and "distances". Different keys can
share a distance, so entries are ranked by key and then by id.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from .._queries import Search
from .._results import MISSING
from .._search.measure import Near
from .._search.regions import Survey
from .._validate import as_radii, check_coordinates
from ._build import measured
from ._messages import Message, by_chunk, dealt, joined, placed, taken
from ._partition import Direction, KeyedSearch, Partition, PartitionBoxes, PartitionSearch, visits

AnySearch = TypeVar("AnySearch", bound=Search)
HomeReply = tuple[Message, Message]  #: the answers, and the entries of the rows that are still open

_ANY_KEY = np.uint64(2**64 - 1)
_WAY_OUT = "use a smaller radius, smaller chunks of queries, or count_within to count them"


class Job(NamedTuple):
    """What all tasks of one search share."""

    boxes: PartitionBoxes
    direction: Direction
    k: int  #: including the query itself if `own`; unused in a radius search
    radius: float  #: unless the messages have radii
    radius_name: str
    own: bool  #: whether the queries are the stored points, each to be hidden from itself


def _limited(search: AnySearch, asked: Message, job: Job) -> AnySearch:
    search.limit_to(asked.get("radii", job.radius), job.radius_name)
    return search


def _routed(queries: np.ndarray, radii: np.ndarray | None, start: int, job: Job) -> tuple[Message, Survey]:
    geometry = job.boxes.geometry
    check_coordinates(queries, "queries", geometry.limit, start)
    asked = {"rows": np.arange(start, start + len(queries)), "queries": queries}
    if radii is not None:
        asked["radii"] = np.asarray(as_radii(radii, len(queries), job.radius_name))
    try:
        search = Search(job.boxes.contents, queries)
    except ValueError:
        measured(geometry, queries, "queries", start)  # raises with the row's number among all queries
        raise
    return asked, job.boxes.route(_limited(search, asked, job), job.direction)


def _in_row_order(inbox: list[Message]) -> Message:
    message = joined(inbox)
    return taken(message, message["rows"].argsort(kind="stable"))


def _entries(
    rows: np.ndarray, keys: np.ndarray, ids: np.ndarray, distances: np.ndarray, last: np.ndarray | np.uint64
) -> Message:
    """Of (rows, k) answers, those that were found and are no worse than each row's `last` key."""
    kept = (ids != MISSING) & (keys <= last)
    return {
        "rows": rows.repeat(kept.sum(axis=1)),
        "keys": keys[kept],
        "ids": ids[kept],
        "distances": distances[kept],
    }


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


def _elsewhere(routing: Survey, home: int) -> tuple[np.ndarray, np.ndarray]:
    routing.touched[:, home >> 3] &= 0xFF ^ (1 << (home & 7))
    return visits(routing.touched)


def ask_home(
    partition: Partition, inbox: list[Message], home: int, *, job: Job, starts: np.ndarray
) -> tuple[list[HomeReply], list[Message]]:
    """Gives two outboxes: answers for the chunks, and further questions for the partitions."""
    asked = joined(inbox)
    search = _limited(PartitionSearch(partition, job.boxes, asked["queries"]), asked, job)
    distances, ids = search.best(job.k, job.direction)
    answers = by_chunk({"rows": asked["rows"], "ids": ids, "distances": distances}, starts)
    if job.direction is Near:  # the last distance is infinite unless it is within the radius
        asked["radii"] = np.minimum(asked.get("radii", job.radius), distances[:, -1])
        rows, _ = _elsewhere(job.boxes.route(_limited(search, asked, job), Near), home)
        asked = taken(asked, rows[np.diff(rows, prepend=-1) > 0])

    # Few balls leave home. Answering those again, with keys, costs less than keeping keys for all.
    keyed = _limited(KeyedSearch(partition, job.boxes, asked["queries"]), asked, job)
    distances, ids = keyed.best(job.k, job.direction)
    keys, last_ids = keyed.keys.reshape(ids.shape), ids[:, -1].copy()
    asked["last_keys"] = np.where(last_ids == MISSING, _ANY_KEY, keys[:, -1])
    rows, others = _elsewhere(job.boxes.route(keyed, job.direction, asked["last_keys"], last_ids), home)
    entries = by_chunk(_entries(asked["rows"], keys, ids, distances, _ANY_KEY), starts)
    return list(zip(answers, entries, strict=True)), dealt(taken(asked, rows), others, job.boxes.partitions)


def ask_further(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked = _in_row_order(inbox)
    search = _limited(KeyedSearch(partition, job.boxes, asked["queries"]), asked, job)
    distances, ids = search.best(min(job.k, max(1, search.candidates)), job.direction)
    entries = _entries(
        asked["rows"], search.keys.reshape(ids.shape), ids, distances, asked["last_keys"][:, None]
    )
    return by_chunk(entries, starts)


def merge_best(
    from_homes: list[HomeReply], from_others: list[Message], start: int, *, job: Job
) -> tuple[np.ndarray, ...]:
    answers, open_entries = zip(*from_homes, strict=True)
    distances, ids = placed(answers, "distances", start), placed(answers, "ids", start)
    entries = _ranked([*open_entries, *from_others])
    rows = entries["rows"]
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    ranks = np.arange(len(rows)) - firsts.repeat(np.diff(firsts, append=len(rows)))
    best = ranks < job.k
    cells = ((rows - start) * job.k + ranks)[best]
    distances.put(cells, entries["distances"][best])
    ids.put(cells, entries["ids"][best])
    if not job.own:
        return distances, ids
    kept = ids != np.arange(start, start + len(ids))[:, None]
    kept[kept.all(axis=1), -1] = False
    return distances[kept].reshape(-1, job.k - 1), ids[kept].reshape(-1, job.k - 1)


def count_asks(outbox: list[Message]) -> int:
    return sum(len(message["rows"]) for message in outbox)


# ---- Within a radius: the ball is known, so one round asks every partition that it touches


def send_around(queries: np.ndarray, radii: np.ndarray | None, start: int, *, job: Job) -> list[Message]:
    asked, routing = _routed(queries, radii, start, job)
    rows, partitions = visits(routing.touched)
    return dealt(taken(asked, rows), partitions, job.boxes.partitions)


def ask_count(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked = joined(inbox)
    counts = _limited(PartitionSearch(partition, job.boxes, asked["queries"]), asked, job).count()
    return by_chunk({"rows": asked["rows"], "counts": counts}, starts)


def merge_counts(inbox: list[Message], start: int, size: int, *, job: Job) -> np.ndarray:
    counts = np.full(size, -1 if job.own else 0, np.int64)
    for message in inbox:
        counts[message["rows"] - start] += message["counts"]
    return counts


def ask_hits(partition: Partition, inbox: list[Message], *, job: Job, starts: np.ndarray) -> list[Message]:
    asked = joined(inbox)
    search = _limited(KeyedSearch(partition, job.boxes, asked["queries"]), asked, job)
    hits = search.hits(way_out=_WAY_OUT)
    rows = asked["rows"].repeat(np.diff(hits.offsets))
    entries = {"rows": rows, "keys": search.keys, "ids": hits.ids, "distances": hits.distances}
    return by_chunk(taken(entries, np.flatnonzero(rows != hits.ids)) if job.own else entries, starts)


def merge_hits(inbox: list[Message], start: int, size: int, *, job: Job) -> tuple[np.ndarray, ...]:
    entries = _ranked(inbox)
    return entries["distances"], entries["ids"], np.bincount(entries["rows"] - start, minlength=size)
