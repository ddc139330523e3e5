"""One call's search: prepares the batch, allocates the results and runs collectors over the index."""

import copy
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ._contents import Contents
from ._engines import ALWAYS_TREE
from ._limits import has_room, result_arrays, too_large
from ._results import Hits, Neighbors
from ._runtime.threads import in_parallel
from ._runtime.views import as_kernel_array
from ._search.answers import NO_DISTANCES, Answers
from ._search.batch import NO_LABELS, Batch, OutOfRangeError
from ._search.best import best_collector
from ._search.entries import Entries
from ._search.histogram import Weights, new_histogram
from ._search.integers import mark_integer_rows
from ._search.measure import Near
from ._search.metrics import Chebyshev
from ._search.pile import new_pile
from ._search.ranges import UNWRITTEN, Count, Within, copy_rows
from ._search.sites import Sites, find_sites
from ._search.spaces import Integers, Outside
from ._tree.index import TreeIndex
from ._tree.sums import box_sums
from ._validate import as_allowed, as_radii, as_rows, check_coordinates, place_of

_SAMPLED_ROWS, _ROWS_TRIED_FOR_REPEATS = 128, 512
# A draft saves the second search, but doubles the memory, and with many hits a row copying costs as much.
_MOST_DRAFTED, _MOST_DRAFTED_EACH = 20_000_000, 1000
_SMALLER_RADIUS = "use a smaller radius, count_within to count them, or iter_within to take them in chunks"


class Search:
    """Queries for some contents. Without queries, they are the stored points, each hidden from itself."""

    copies = True  #: whether answers may be copied after they are written

    def __init__(self, contents: Contents, queries: Any, allowed: Any = None) -> None:
        self.contents, self.index, geometry = contents, contents.index, contents.settings.geometry
        #: By index and kind of key. Kept from the pass that counts for the one that lists.
        self.orders: dict[tuple, np.ndarray] = {}
        self.norm, self.space = geometry.norm, geometry.space
        if queries is None:
            own, self.single = self.index.labels(), False
            self.given, self.orders[self.index, None] = self.index.as_queries(own)
            self.whole = contents.dtype.kind != "f"
        else:
            own, (self.given, self.single) = NO_LABELS, as_rows(queries, geometry.axes, "queries")
            self.whole = self.given.dtype.kind != "f"
        points, self.rows = self.given, len(self.given)
        self.threads = contents.settings.threads_for(points.size * (1 + len(self.index) // 8))
        if geometry.embedder is not None and queries is not None:
            check_coordinates(points, "queries", geometry.limit)
            points = geometry.embed(points, "queries", self.threads)
        flat = as_kernel_array(points, np.float64).reshape(-1)
        self.batch = Batch(flat, geometry.embedded_axes, geometry.limit, own=own)
        #: Marks the rows that are ranked by integer keys, if there may be any.
        self.integer_rows = self._integer_rows() if self.whole else None
        self.candidates, self.narrowed = len(self.index), False
        if allowed is not None:
            self._allow(allowed)

    def _integer_rows(self) -> np.ndarray | None:
        contents, geometry = self.contents, self.contents.settings.geometry
        magnitude = check_coordinates(self.given, "queries", geometry.limit)
        exact = contents.ranks_integers and len(self.index)
        if not exact or magnitude <= geometry.float_exact_limit(contents.magnitude):
            return None
        marks, (low, high) = np.empty(self.rows, np.bool_), np.array(self.index.bounds(), np.float64)
        mark_integer_rows(self.norm, low, high, self.batch.points.reshape(-1, geometry.axes), marks)
        return marks

    def _allow(self, allowed: Any) -> None:
        mask = as_allowed(allowed, len(self.index))
        flags = np.zeros(self.index.issued + 1, np.bool_)
        if mask.dtype.kind != "b":
            flags[self.contents.labels_of(mask, "allowed")] = True
        else:
            flags[:-1][slice(None) if len(mask) == self.index.issued else self.contents.labels()] = mask
        self.batch = self.batch.among(flags)
        self.candidates = int(np.count_nonzero(flags))

    def limit_to(self, radius: Any, name: str) -> "Search":
        radii = as_radii(radius, self.rows, name)
        batch = self.batch
        self.batch = batch._replace(radius=radii) if isinstance(radii, float) else batch._replace(radii=radii)
        return self

    def limit_to_keys(self, keys: Any) -> "Search":
        """Like `limit_to`, with the greatest key in place of the radius. Not for integer keys."""
        limit = {"radii": np.array(keys)} if np.ndim(keys) else {"radius": float(keys)}
        self.batch = self.batch._replace(by_key=True, **limit)
        return self

    def with_own_queries(self) -> "Search":
        """Hits are counted and then listed. Both passes must see the same queries, whoever writes to them."""
        self.batch = self.batch._replace(points=self.batch.points.copy())
        return self

    def part(self, rows: slice | np.ndarray) -> "Search":
        part = copy.copy(self)
        part.batch, part.integer_rows = self.batch.part(rows), self.integer_rows
        part.rows, part.orders = part.batch.rows, {}
        if self.integer_rows is not None:
            part.integer_rows = self.integer_rows[rows]
        return part

    # ---- Running

    def run(
        self, new_collector: Callable[[Any], Any], direction: Any = Near, batch: Batch | None = None
    ) -> None:
        """Answer every row. `new_collector(key_type)` makes a collector for one thread."""
        batch, marks = batch or self.batch, self.integer_rows
        groups: list[tuple[Any, Any, np.ndarray | None]] = [(self.space, np.float64, None)]
        if marks is not None and marks.any():
            groups = [(Integers(), np.uint64, np.flatnonzero(marks))]
            groups += [] if marks.all() else [(self.space, np.float64, np.flatnonzero(~marks))]
        try:
            for space, key_type, rows in groups if self.rows else ():
                self._run(direction(self.norm, space), partial(new_collector, key_type), batch, rows)
        except OutOfRangeError:
            check_coordinates(self.given, "queries", batch.limit)
            raise ValueError("queries changed during the search") from None

    def _run(
        self, metric: Any, new_collector: Callable[[], Any], batch: Batch, rows: np.ndarray | None
    ) -> None:
        if len(batch.allowed) and isinstance(self.index, TreeIndex):
            # Skipping hidden points is cheap for a few queries, but can mean scanning most of the tree
            # for each. Try it for as long as indexing the allowed points alone would take.
            if not self.narrowed:
                budget = 1024 + self.candidates // 2 + len(self.index) // 8
                few = rows is None and self.rows < budget
                if few and self.index.answer_within(metric, new_collector(), batch, budget) == self.rows:
                    return
                labels = np.flatnonzero(batch.allowed).astype(np.int32)
                self.index = TreeIndex(self.index.points(labels), False, self.threads, labels=labels)
                self.narrowed = True
            batch = batch._replace(allowed=batch.allowed[:0])
        group = self.index, None if rows is None else type(metric.space)
        if group not in self.orders:
            self.orders[group] = self.index.order_for(batch, rows, self.threads)
        self.index.search(metric, new_collector, batch, self.orders[group], self.threads)

    def choose_engine(self, k: int, direction: Any = Near) -> None:
        """Let `algorithm="auto"` see this search before it runs. `k` is 0 within a radius."""
        if self.batch.width <= ALWAYS_TREE or not self.rows:
            return
        contents, metric = self.contents, direction(self.norm, self.space)
        if self.index is contents.index and self.space is contents.settings.geometry.space:
            with suppress(OutOfRangeError):  # the search itself says where
                index = contents.chooser.review(contents.settings, self.index, metric, self.batch, k)
                self.index = contents.index = index

    # ---- The kinds of query

    def new_answers(self, size: int, what: str, way_out: str, ranked: bool = True) -> Answers:
        dtypes = (np.int64, np.float64) if ranked else (np.int64,)
        ids, *distances = result_arrays(size, dtypes, what, way_out)
        return Answers(distances[0] if ranked else NO_DISTANCES, ids, self.contents.naming)

    def _repeats(self) -> Sites | None:
        """The distinct queries, where the first rows of a large batch show many repeats."""
        batch = self.batch
        if self.rows <= _ROWS_TRIED_FOR_REPEATS or len(batch.own) or len(batch.radii) or not self.copies:
            return None
        points = batch.points.reshape(self.rows, -1)
        tried = find_sites(points[: min(self.rows // 8, _ROWS_TRIED_FOR_REPEATS)])
        return find_sites(points) if len(tried.sizes) < 0.75 * len(tried.of_row) else None

    def best(self, k: int, direction: Any) -> Neighbors:
        what, way_out = f"{self.rows:,} x {k:,} neighbours", "lower k, or ask for fewer queries at a time"
        answers = self.new_answers(self.rows * k, what, way_out)
        if (sites := self._repeats()) is None:
            self.choose_engine(k, direction)
            self.run(lambda key_type: best_collector(answers, k, self.candidates, key_type), direction)
        else:
            distinct = self.part(sites.first_rows)
            distinct.copies = False
            found = distinct.best(k, direction)

            def spread(start: int, stop: int) -> None:
                for source, target in (found.distances, answers.distances), (found.ids, answers.ids):
                    source.take(sites.of_row[start:stop], 0, target.reshape(-1, k)[start:stop], "clip")

            in_parallel(spread, 0, self.rows, self.threads, 1 + 100_000 // k)
        shape = (k,) if self.single else (self.rows, k)
        return Neighbors(answers.distances.reshape(shape), answers.ids.reshape(shape))

    def count(self) -> np.ndarray:
        counts, batch = np.empty(self.rows, np.int64), self.batch
        self.choose_engine(0)
        if batch.only_later or not len(batch.own):
            self.run(lambda _: Count(counts))
        else:  # with nothing hidden, whole subtrees can be counted at once
            self.run(lambda _: Count(counts), batch=batch._replace(own=NO_LABELS))
            counts -= batch.allowed[batch.own, 0] if len(batch.allowed) else 1
        return counts

    def _counts_of(self, rows: slice | np.ndarray) -> np.ndarray:
        """Of some rows, counting both ends of each pair, since that is quicker."""
        part = self.part(rows)
        part.batch = part.batch._replace(only_later=False)
        return part.count()

    def _sample(self) -> np.ndarray:
        return self._counts_of(np.arange(min(self.rows, _SAMPLED_ROWS)) * 2654435761 % self.rows)

    def _refuse_hopeless(self, sample: np.ndarray, expected: int, way_out: str) -> None:
        """Raise early if memory cannot hold the hits, of which this sample of counts expects so many."""
        paired = self.batch.only_later
        if has_room(16 * expected):
            return
        # Half of the sample has the median or more, so at least a quarter of all rows surely do.
        if not has_room(16 * (int(np.median(sample) * self.rows / 4) >> paired)):
            raise too_large(16 * expected, f"about {expected:,} {'pairs' if paired else 'hits'}", way_out)
        # Counting each pair once visits all of a crowd's pairs, where counting both ends takes it whole.
        if paired and not has_room(16 * (total := int(self._counts_of(slice(None)).sum()) // 2)):
            raise too_large(16 * total, f"{total:,} pairs", way_out)

    def hits(
        self, counts: np.ndarray | None = None, ranked: bool = True, way_out: str = _SMALLER_RADIUS
    ) -> Hits:
        """Counts the hits and then lists them, or where a sample shows few, drafts them in one pass."""
        paired, draft = self.batch.only_later, None
        what = "pairs" if paired else "hits"
        if counts is None and self.rows >= 16 * _SAMPLED_ROWS:
            sample = self._sample()
            expected = int(sample.mean() * self.rows) >> paired
            self._refuse_hopeless(sample, expected, way_out)
            few = self.copies and expected < _MOST_DRAFTED and sample.mean() < _MOST_DRAFTED_EACH
            if few and has_room(2 * 16 * self._draft_places(expected) * self.threads):  # the result too
                draft, starts, counts = self._draft(expected, int(sample.max()), ranked, way_out)
        if counts is None:
            counts = self.with_own_queries().count()

        offsets = np.zeros(self.rows + 1, np.int64)
        total = int(counts.cumsum(out=offsets[1:])[-1]) if self.rows else 0
        answers = self.new_answers(total << paired, f"{total:,} {what}", way_out, ranked)
        rest, places = self, offsets
        if draft is not None:
            in_parallel(
                partial(copy_rows, draft, starts, answers, offsets, paired), 0, self.rows, self.threads, 8192
            )
            rows = np.flatnonzero(starts == UNWRITTEN)
            rest, places, counts = self.part(rows), offsets[rows], counts[rows]
        if most := int(counts.max(initial=0)):
            rest.run(lambda key_type: Within(answers, places, new_pile(most, key_type), paired))
        return Hits(answers.distances, answers.ids, offsets)

    def _draft_places(self, expected: int) -> int:
        """For each thread."""
        return 3 * expected // max(self.threads, 2) + 1024

    def _draft(
        self, expected: int, most: int, ranked: bool, way_out: str
    ) -> tuple[Answers, np.ndarray, np.ndarray]:
        """The draft, and each row's start and count. Places that stay unused take no real memory."""
        paired, each = self.batch.only_later, self._draft_places(expected)
        draft = self.new_answers(each * self.threads << paired, "the hits", way_out, ranked)
        starts, counts = np.empty((2, self.rows), np.int64)
        unclaimed = [np.array([at, at + each]) for at in range(0, each * self.threads, each)]
        rooms: dict[int, np.ndarray] = defaultdict(
            lambda: unclaimed.pop() if unclaimed else np.zeros(2, np.int64)
        )

        def new_collector(key_type: Any) -> Within:
            return Within(
                draft,
                starts,
                new_pile(4 * most + 256, key_type),
                paired,
                counts,
                rooms[threading.get_ident()],
            )

        self.choose_engine(0)
        self.with_own_queries().run(new_collector)
        return draft, starts, counts

    def histogram(self, edges: np.ndarray, of_rows: np.ndarray, of_labels: np.ndarray) -> tuple[Any, Any]:
        """The count and the weight of the hits between these keys. Empty weights stand for ones."""
        weights = Weights(of_rows, of_labels)
        if len(of_labels) and isinstance(self.index, TreeIndex):
            weights = weights._replace(of_boxes=box_sums(self.index.tree, of_labels))
        by_thread = defaultdict(lambda: new_histogram(edges, weights), {0: new_histogram(edges, weights)})
        self.limit_to_keys(edges[-1]).run(lambda _: by_thread[threading.get_ident()])
        return sum(bins.counts for bins in by_thread.values()), sum(bins.sums for bins in by_thread.values())

    def chunks(self, counts: np.ndarray, max_hits: int) -> Iterator[tuple[slice, Hits]]:
        ends, start = counts.cumsum(), 0
        while start < self.rows:
            stop = int(ends.searchsorted(min(int(ends[start] - counts[start]) + max_hits, ends[-1]), "right"))
            rows = slice(start, max(stop, start + 1))
            yield rows, self.part(rows).hits(counts[rows])
            start = rows.stop

    def pairs(self, way_out: str = _SMALLER_RADIUS) -> np.ndarray:
        """For a search without queries: each pair of ids once."""
        self.batch = self.batch._replace(only_later=True)
        return self.hits(ranked=False, way_out=way_out).ids.reshape(-1, 2)

    def entries(self, way_out: str) -> np.ndarray:
        """A line of `Entries` for each hit, in no particular order. Labels must be ids."""
        room = int(1.25 * self._sample().mean() * self.rows) + self.rows if self.rows else 0
        if room > _MOST_DRAFTED:  # so that a refusal is exact and early
            room = int(self.count().sum())
        self.choose_engine(0)
        self.threads = 1
        pile = new_pile(self.candidates, np.float64)  # pages that no row needs stay untouched
        while True:
            (cells,) = result_arrays(3 * room, (np.int64,), f"{room:,} pairs", way_out)
            entries = Entries(cells.reshape(room, 3), np.zeros(1, np.int64), pile)
            self.run(lambda _, collector=entries: collector)  # type: ignore[misc]
            if entries.total[0] <= room:
                return entries.table[: entries.total[0]]
            room = int(entries.total[0])


def in_boxes(contents: Contents, low: Any, high: Any) -> tuple[Hits, bool]:
    """The ids in each box, and whether it is one box. Boxes apply to the points as they were given."""
    geometry = contents.settings.geometry
    (lows, single), (highs, _) = as_rows(low, geometry.axes, "low"), as_rows(high, geometry.axes, "high")
    if lows.shape != highs.shape:
        raise ValueError(f"low and high must have the same shape, not {lows.shape} and {highs.shape}")
    check_coordinates(lows, "low", math.inf)
    check_coordinates(highs, "high", math.inf)
    if (crossed := lows > highs).any():
        raise ValueError(f"{place_of('low', lows.shape, int(crossed.argmax()))} is greater than that of high")

    search = Search(contents, np.empty((0, geometry.axes)))
    search.norm, search.space, search.rows = Chebyshev(), Outside(), len(lows)
    search.threads = contents.settings.threads
    search.batch = Batch(
        np.hstack([lows, highs], dtype=np.float64).reshape(-1), 2 * geometry.axes, math.inf, 0.0
    )
    if geometry.embedder is not None:
        search.index = contents.index_of_originals()
    return search.hits(ranked=False, way_out="ask for fewer or smaller boxes"), single
