"""The points within a radius: counted, listed, listed in chunks, or listed as pairs.

The size of a listing is not known in advance. A large batch is *drafted* in one pass, into room sized from a
sample, and then put in order. Small batches, and rows that outgrow the draft, are counted and then listed.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.geometry import Geometry
from .._core.limits import has_room, too_large
from .._core.plan import Plan
from .._core.queries import as_limit
from .._core.results import Hits
from .._core.search import Search, new_search
from .._core.store import Store
from .._runtime.threads import in_parallel
from .._search.answers import Answers
from .._search.batch import own_hits
from .._search.protocol import MADE_IN_KERNEL
from .._search.ranges import UNWRITTEN, Count, Within, copy_rows
from .piles import repeated_questions

SMALLER_RADIUS = "use a smaller radius, count_within to count them, or iter_within to take them in chunks"
_SAMPLED_ROWS, _HIT_BYTES = 128, 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, in step with no pattern in the rows
# A draft saves the second search, but doubles the memory, and with many hits a row copying costs as much.
_MOST_DRAFTED, _MOST_DRAFTED_EACH, _DRAFTED_UNSAMPLED = 20_000_000, 1000, 1_000_000


def plan_counts(geometry: Geometry, _: None) -> Plan:
    return Plan(geometry.nearness, Count(MADE_IN_KERNEL), geometry.limits_are_keys)


def plan_hits(geometry: Geometry, ranked: bool, ordered: bool = True) -> Plan:
    collector = Within(MADE_IN_KERNEL, MADE_IN_KERNEL, 0, False, ordered)
    return Plan(geometry.nearness, collector, geometry.limits_are_keys, ranked)


#: Each row's hits as the search meets them. `ranked` says only whether they have distances.
plan_unordered_hits = partial(plan_hits, ordered=False)


def plan_pairs(geometry: Geometry, _: None) -> Plan:
    return plan_hits(geometry, ranked=False)._replace(only_later=True)


def _collector(search: Search, answers: Answers, starts: np.ndarray, most: int, *draft: Any) -> Within:
    planned: Any = search.plan.collector
    return Within(answers, starts, most, search.plan.only_later, planned.ordered, *draft)


def count_within(
    store: Store, queries: ArrayLike | None, radius: ArrayLike | None, allowed: ArrayLike | None
) -> Any:
    if (found := store.relay(plan_counts, None, queries, radius, allowed)) is not None:
        return found[0][()]
    with store.reading(in_part=queries is not None) as reading:
        search = new_search(reading, plan_counts, None, queries, as_limit(radius), allowed)
        counts = counts_of(search)
    return counts.reshape(search.shape)[()]


def within(
    store: Store, queries: ArrayLike | None, radius: ArrayLike | None, allowed: ArrayLike | None = None,
    ranked: bool = True, way_out: str = SMALLER_RADIUS, ordered: bool = True,
) -> Hits:  # fmt: skip
    planner = plan_hits if ordered else plan_unordered_hits
    if (found := store.relay(planner, ranked, queries, radius, allowed)) is not None:
        return Hits(*found)
    with store.reading(in_part=queries is not None) as reading:
        search = new_search(reading, planner, ranked, queries, as_limit(radius), allowed)
        return hits_of(search, way_out).as_hits()


def pairs_within(store: Store, radius: Any, way_out: str = SMALLER_RADIUS) -> np.ndarray:
    """Every pair of stored points within the radius, once."""
    if (found := store.relay(plan_pairs, None, None, radius, None)) is not None:
        return found[1].reshape(-1, 2)
    if np.ndim((limit := as_limit(radius)).radius):
        raise ValueError(f"{limit.name} must be one number, since each pair has two ends")
    with store.reading() as reading:
        search = new_search(reading, plan_pairs, None, None, limit)
        return hits_of(search, way_out).answers.ids.reshape(-1, 2)


def within_in_chunks(
    store: Store,
    queries: ArrayLike | None,
    radius: ArrayLike | None,
    allowed: ArrayLike | None,
    max_hits: int,
    ordered: bool,
) -> Iterator[tuple[slice, Hits]]:
    planner = plan_hits if ordered else plan_unordered_hits

    def chunks() -> Iterator[Any]:
        with store.reading(in_part=queries is not None) as reading:
            search = _with_own_queries(new_search(reading, planner, True, queries, as_limit(radius), allowed))
            counts = counts_of(search)
            yield None
            yield from chunks_of(search, counts, max_hits)

    started = chunks()
    next(started)  # so that bad arguments raise here
    return started


def chunks_of(search: Search, counts: np.ndarray, max_hits: int) -> Iterator[tuple[slice, Hits]]:
    start, ends = 0, counts.cumsum()
    while start < search.rows:
        stop = ends.searchsorted(min(int(ends[start] - counts[start]) + max_hits, ends[-1]), "right")
        rows = slice(start, max(int(stop), start + 1))
        yield rows, _listed(search.part(rows), counts[rows], None, SMALLER_RADIUS, False).as_hits()
        start = rows.stop


def _with_own_queries(search: Search) -> Search:
    """Hits are counted and then listed. Both passes must see the same queries, whoever writes to them."""
    batch = search.queries.batch
    return search.with_batch(batch._replace(points=batch.points.copy()))


def counts_of(search: Search) -> np.ndarray:
    """Each row's hits. A pair counts at both ends."""
    batch = search.queries.batch
    if batch.own is not None and search.contents.settings.geometry.is_distance:
        # With nothing left out, whole subtrees are counted at once. A point is within any radius of itself.
        counts = counts_of(search.with_batch(batch._replace(own=None, only_later=False)))
        counts -= own_hits(batch.own, batch.allowed) & (counts > 0)  # a skipped row has found nothing
    elif piles := repeated_questions(search):
        counts = counts_of(search.part(piles.first_rows))[piles.of_row]
    else:
        counts = np.empty(search.rows, np.int64)
        search.with_batch(batch._replace(only_later=False)).run(lambda: Count(counts))
    return counts


class Listing(NamedTuple):
    answers: Answers
    offsets: np.ndarray

    def as_hits(self) -> Hits:
        distances, ids, *_ = self.answers
        return Hits(np.empty(0) if distances is None else distances, ids, self.offsets)


class _Draft(NamedTuple):
    answers: Answers
    starts: np.ndarray  #: of each row, or UNWRITTEN
    counts: np.ndarray


def _noun(search: Search) -> str:
    return "pairs" if search.plan.only_later else "hits"


def _refuse_beyond_memory(search: Search, way_out: str) -> None:
    """Count in growing parts, and raise as soon as memory cannot hold the hits that have been counted."""
    start, stop, total = 0, _SAMPLED_ROWS, 0
    while start < search.rows:
        total += int(counts_of(search.part(slice(start, stop))).sum())
        if not has_room(_HIT_BYTES * (size := total >> search.plan.only_later)):
            what = f"{size:,} {_noun(search)}"
            what = what if stop >= search.rows else f"the first {what} alone"
            raise too_large(_HIT_BYTES * size, what, way_out)
        start, stop = stop, 2 * stop


def drafted(search: Search, places: int, most: int, way_out: str) -> _Draft:
    """With so many places for each thread. Those that stay unused take no real memory."""
    paired = search.plan.only_later
    answers = search.new_answers(places * search.threads << paired, "the hits", way_out)
    starts, counts = np.empty((2, search.rows), np.int64)
    unclaimed = [np.array([thread * places, (thread + 1) * places]) for thread in range(search.threads)]
    no_room = np.zeros(2, np.int64)
    rooms: dict[int, np.ndarray] = defaultdict(lambda: unclaimed.pop() if unclaimed else no_room)
    search.run(lambda: _collector(search, answers, starts, most, counts, rooms[threading.get_ident()]))
    return _Draft(answers, starts, counts)


def hits_of(search: Search, way_out: str, keyed: bool = False) -> Listing:
    search, paired = _with_own_queries(search), search.plan.only_later
    if search.rows >= 16 * _SAMPLED_ROWS:
        sampled_rows = (np.arange(_SAMPLED_ROWS) * _GOLDEN_RATIO % 1 * search.rows).astype(int)
        sample = counts_of(search.part(sampled_rows))
        expected = int(sample.mean() * search.rows) >> paired
        if not has_room(_HIT_BYTES * expected):
            _refuse_beyond_memory(search, way_out)
        places = 3 * expected // max(search.threads, 2) + 1024
        few = not keyed and expected < _MOST_DRAFTED and sample.mean() < _MOST_DRAFTED_EACH
        if few and has_room(2 * _HIT_BYTES * places * search.threads):  # the result too
            draft = drafted(search, places, 4 * int(sample.max()) + 256, way_out)
            return _listed(search, draft.counts, draft, way_out, keyed)
    elif not search.engine.has_boxes and not keyed:  # a scan would sweep twice, which takes twice as long
        places = min(search.rows * (points := len(search.engine)), _DRAFTED_UNSAMPLED // search.threads)
        draft = drafted(search, places, min(points, places), way_out)
        return _listed(search, draft.counts, draft, way_out, keyed)
    counts = drafted(search, 0, 0, way_out).counts if paired else counts_of(search)
    return _listed(search, counts, None, way_out, keyed)


def _listed(search: Search, counts: np.ndarray, draft: _Draft | None, way_out: str, keyed: bool) -> Listing:
    """Lists the rows that the draft, if any, does not have."""
    offsets, paired = np.zeros(search.rows + 1, np.int64), search.plan.only_later
    total = int(counts.cumsum(out=offsets[1:])[-1]) if search.rows else 0
    answers = search.new_answers(total << paired, f"{total:,} {_noun(search)}", way_out, keyed)
    rest, starts = search, offsets
    if draft is not None:
        copy = partial(copy_rows, draft.answers, draft.starts, answers, offsets, paired)
        in_parallel(copy, 0, search.rows, search.threads, 8192)
        rows = np.flatnonzero(draft.starts == UNWRITTEN)
        rest, starts, counts = search.part(rows), offsets[rows], counts[rows]
    if most := int(counts.max(initial=0)):
        rest.run(lambda: _collector(search, answers, starts, most))
    return Listing(answers, offsets)
