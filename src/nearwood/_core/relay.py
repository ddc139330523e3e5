"""Answers a few queries in one compiled call, from the caller's array to the finished result.

For one query, the Python that prepares a batch and its results would take ten times as long as the
search. The relay has no rule of its own: it runs the helpers that the general route runs, and gives None for
whatever they do not pass or that takes long, so every error comes from the general route. It keeps
nothing between calls.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.kernel import AtomicKernel, by_type, inline, outline, replaced, typed_as
from .._runtime.objects import element, elements, facts_of, float_of, is_none, new_array, new_tuple, none
from .._runtime.views import Memory, absent, add_atomically, allocate, new_memory, part, release, reshaped
from .._search.answers import Answers, IdMap
from .._search.batch import Batch, in_range, plain_batch
from .._search.index import ISSUED, LIVE, Index
from .._search.measure import Metric
from .._search.protocol import FAN, MADE_IN_KERNEL, Collector, Norm, Space, accepts, embed, is_distance
from .._search.ranges import END, NEXT_PLACE, UNWRITTEN, Count, Within
from .._search.spaces import GREATEST_EXACT_INTEGER, Flat, Outside
from .._tree.bookkeeping import copy_points, list_slots
from .._tree.layout import NO_SLOT, Tree
from .._tree.traverse import COORDINATES_ALONE, answer_rows, with_room_for
from .contents import Contents
from .geometry import Geometry
from .groups import INTEGERS
from .plan import Plan

_MOST_ROWS, _MOST_PLACES = 1024, 1 << 15  # queries, and their neighbours or hits, in one call
_PLACES_FOR_A_ROW = 2048
_MOST_STORED = 512  # points as their own queries. More are worth starting from their homes.
READERS, CLOSED = 0, 1
_SLICES = 32  # of the work that one thread should do alone
_FLOAT64, _FLOAT32, _INT64, _INT32, _UINT8, _BOOL = (
    np.dtype(name).num for name in ["f8", "f4", "i8", "i4", "u1", "?"]
)


class Request(NamedTuple):
    """What the relay needs of a plan."""

    metric: Metric
    collector: Collector  #: with no outputs yet
    embedder: Norm | Space
    columns: int  #: of a query as it is given
    width: int  #: and as it is measured
    limit: float  #: on the size of a coordinate
    by_key: bool
    ranked: bool
    only_later: bool
    result_class: type[tuple]


class Source(NamedTuple):
    """What it needs of a tree's contents. They hold until the next update."""

    arrays: Any  #: what the index's `arrays` gave
    tally: np.ndarray
    id_map: IdMap
    integer_limit: float  #: the size up to which a whole coordinate needs no integer keys
    #: READERS counts the relays that are running, and the store sets CLOSED before an update.
    gate: np.ndarray
    root: int = 0  #: of the group that is searched
    gives_queries: bool = False  #: whether its points need no check, and are all in one group


@inline
def _read_row(queries: object, number_class: type, row: int, given: np.ndarray) -> None:
    for column in range(len(given)):
        given[column] = element(queries, number_class, row, column)


@outline
def _read(
    embedder: Norm | Space, queries: object, limit: float, integer_limit: float, given: np.ndarray,
    points: np.ndarray,
) -> bool:  # fmt: skip
    """Fill `points`, if every query is of a common type and passes the checks."""
    facts = facts_of(queries)
    width = len(points) // facts.rows
    for row in range(facts.rows):
        if facts.type_number == _FLOAT64:
            _read_row(queries, np.float64, row, given)
        elif facts.type_number == _FLOAT32:
            _read_row(queries, np.float32, row, given)
        elif facts.type_number == _INT64:
            _read_row(queries, np.int64, row, given)
        elif facts.type_number == _INT32:
            _read_row(queries, np.int32, row, given)
        elif facts.type_number == _UINT8:
            _read_row(queries, np.uint8, row, given)
        else:
            return False
        whole = facts.type_number != _FLOAT64 and facts.type_number != _FLOAT32
        if not in_range(given, integer_limit if whole else limit) or not accepts(embedder, given):
            return False
        embed(embedder, given, part(points, row * width, width))
    return True


@by_type
def read_stored(tree: Tree, limit: float, own: np.ndarray, points: np.ndarray, memory: Memory) -> bool:
    """Fill `points` with the stored ones, and `own` with their numbers, which have no gaps."""
    tops, starts = allocate(memory, np.int32(0), 1), allocate(memory, 0, 2)
    tops[0], filled = NO_SLOT, allocate(memory, np.int32(0), len(tree.links) * FAN)
    list_slots(tree, tops, filled, starts)
    for row in range(len(own)):
        own[row] = row
    rows = reshaped(points, (len(own), tree.points.shape[1]))
    copy_points(tree, part(filled, 0, starts[1]), 0, own, rows, absent(np.int32(0), 2))
    return in_range(points, limit)


@by_type
def answer_quickly(tree: Tree, metric: Metric, collector: Collector, batch: Batch, memory: Memory) -> bool:
    """Gives False as soon as the rows show that they are worth other threads. The scan has its own."""
    rows, done, spent = len(batch.points) // batch.width, 0, 0
    collector = with_room_for(tree, metric, collector, memory)
    budget = 1 + COORDINATES_ALONE // _SLICES // tree.points.shape[1]
    while done < rows and done * _SLICES >= rows * spent:
        done = answer_rows(tree, metric, collector, batch, absent(np.int32(0), 2), done, rows, budget)
        spent += 1
    return done == rows


@outline
def _new_answers(memory: Memory, places: int, ranked: bool, id_map: IdMap) -> Answers:
    distances = allocate(memory, 0.0, places) if ranked else absent(0.0, 1)
    return Answers(distances, allocate(memory, 0, places), id_map, absent(np.uint64(0), 1))


@outline
def _neighbours(result_class: type[tuple], answers: Answers, ndim: int, rows: int, k: int) -> Any:
    shape = (rows, k) if ndim == 2 else (k, 0)
    distances, ids = new_array(answers.distances, ndim, shape), new_array(answers.ids, ndim, shape)
    return new_tuple(result_class, (distances, ids))


def _relay_best(best: Any, request: Request, source: Source, batch: Batch, ndim: int, memory: Memory) -> Any:
    """(distances, ids)."""
    rows = len(batch.points) // batch.width
    if best.k > _MOST_PLACES // rows:
        return none()
    answers = _new_answers(memory, rows * best.k, True, source.id_map)
    if not answer_quickly(source.arrays, request.metric, replaced(best, "answers", answers), batch, memory):
        return none()
    return _neighbours(request.result_class, answers, ndim, rows, best.k)


def _relay_counts(_: Count, request: Request, source: Source, batch: Batch, ndim: int, memory: Memory) -> Any:
    """(counts,)."""
    counts = allocate(memory, 0, len(batch.points) // batch.width)
    if not answer_quickly(source.arrays, request.metric, Count(counts), batch, memory):
        return none()
    return new_tuple(request.result_class, (new_array(counts, ndim - 1, (len(counts), 0)),))


@outline
def _hits(result_class: type[tuple], answers: Answers, offsets: np.ndarray, total: int) -> Any:
    for row in range(len(offsets) - 1):
        if offsets[row] == UNWRITTEN:
            return none()
    offsets[len(offsets) - 1] = total
    distances = new_array(answers.distances, 1, (0 if answers.distances is None else total, 0))
    ids = new_array(answers.ids, 1, (total, 0))
    return new_tuple(result_class, (distances, ids, new_array(offsets, 1, (len(offsets), 0))))


def _relay_hits(
    hits: Within, request: Request, source: Source, batch: Batch, ndim: int, memory: Memory
) -> Any:
    """(distances, ids, offsets). Rows that are drafted in order need no copying."""
    rows = len(batch.points) // batch.width
    offsets, counts, room = allocate(memory, 0, rows + 1), allocate(memory, 0, rows), allocate(memory, 0, 2)
    room[NEXT_PLACE], room[END] = 0, min(rows * _PLACES_FOR_A_ROW, _MOST_PLACES)
    paired = request.only_later
    answers = _new_answers(memory, room[END] << paired, request.ranked, source.id_map)
    draft = Within(answers, offsets, _PLACES_FOR_A_ROW, paired, hits.ordered, counts, room, MADE_IN_KERNEL)
    if not answer_quickly(source.arrays, request.metric, draft, batch, memory):
        return none()
    return _hits(request.result_class, answers, offsets, room[NEXT_PLACE] << paired)


_relay = typed_as(_relay_best, {Count: _relay_counts, Within: _relay_hits})


@inline
def _answer(request: Request, source: Source, queries: object, radius: float, allowed: object) -> Any:
    facts, mask, flags = facts_of(queries), facts_of(allowed), absent(np.uint8(0), 2)
    rows, ndim, width, stored = facts.rows, facts.ndim, request.width, is_none(queries)
    if stored:  # 3x for the pairs among 100 points
        rows, ndim = source.tally[LIVE], 2
        suits = source.gives_queries and source.tally[ISSUED] == rows <= _MOST_STORED
    else:
        suits = rows <= _MOST_ROWS and ndim <= 2 and facts.columns == request.columns
    if not (suits and 0 < rows * width <= _MOST_PLACES):
        return none()
    if not (0 <= radius < GREATEST_EXACT_INTEGER and is_distance(request.metric.norm)) and radius != np.inf:
        return none()
    if not is_none(allowed):  # a mask serves as it is while the ids have no gaps
        plain = mask.type_number == _BOOL and mask.ndim == 1 and mask.contiguous
        if not (plain and 0 < mask.columns == source.tally[LIVE] == source.tally[ISSUED]):
            return none()
        flags = reshaped(elements(allowed, np.uint8, mask.columns), (mask.columns, 1))
    memory = new_memory()
    points = allocate(memory, 0.0, rows * width)
    batch = replaced(plain_batch(points, width, radius, request.by_key, flags), "root", source.root)
    if stored:
        own = allocate(memory, np.int32(0), rows)
        batch = replaced(replaced(batch, "own", own), "only_later", request.only_later)
        is_read = read_stored(source.arrays, source.integer_limit, own, points, memory)
    else:
        given = allocate(memory, 0.0, request.columns)
        is_read = _read(request.embedder, queries, request.limit, source.integer_limit, given, points)
    found = _relay(request.collector, request, source, batch, ndim, memory) if is_read else none()
    release(memory)
    return found


@AtomicKernel
def relay(request: Request, source: Source, queries: object, radius: object, allowed: object) -> Any:
    add_atomically(source.gate, READERS, 1)
    found = none() if source.gate[CLOSED] else _answer(request, source, queries, float_of(radius), allowed)
    add_atomically(source.gate, READERS, -1)
    return found


def source_of(contents: Contents, earlier: Source | None = None) -> Source | None:
    """None for contents that the relay cannot serve. An `earlier` one that still holds is opened again."""
    arrays, id_map, limit = contents.index.arrays(), contents.id_map, contents.integer_limit
    if earlier and earlier.arrays is arrays and earlier.id_map is id_map and earlier.integer_limit == limit:
        earlier.gate[CLOSED] = 0
        return earlier
    if contents.settings.longitude_first:
        return None
    gives_queries = contents.file is None and not contents.settings.is_grouped
    return Source(arrays, contents.index.tally, id_map, limit, np.zeros(2, np.int64), 0, gives_queries)


def source_in_group(source: Source, contents: Contents, label: Any) -> Source | None:
    """For a call in one known group. It has the gate of `source`, which closes before the group changes."""
    if (table := contents.settings.groups) is None:
        group = 1 if label is None else None
    else:
        group = table.get(label) if isinstance(label, (str, INTEGERS)) else None
    if group is None or (found := contents.index.group_arrays(group)) is None:
        return None
    return Source(found[0], source.tally, source.id_map, source.integer_limit, source.gate, found[1])


#: The relay for one plan. It takes a source, the queries, the radius and `allowed`.
Relayed: TypeAlias = Callable[[Source, object, object, object], Any]


def relayed(geometry: Geometry, plan: Plan, index: Index, source: Source) -> Relayed:
    """A plan as the relay takes it, for any index of this engine and type."""
    other_coordinates = plan.boxes and geometry.embedder is not None
    refused = not (plan.k or plan.boxes or geometry.is_distance)
    if other_coordinates or refused or plan.k > _MOST_PLACES or not index.prunes_for(plan.metric):
        return lambda *_: None
    reading: tuple[Any, int, int, float] = Outside(), 2 * geometry.axes, 2 * geometry.axes, np.inf
    if not plan.boxes:
        embedder = Flat() if geometry.embedder is None else geometry.embedder
        reading = embedder, geometry.axes, geometry.embedded_axes, geometry.limit
    collector = index.best_collector(plan.k)(MADE_IN_KERNEL, plan.k) if plan.k else plan.collector
    options = plan.by_key, plan.ranked, plan.only_later, plan.result_class
    request = Request(plan.metric, collector, *reading, *options)
    return partial(relay.variant_for(request, source, object(), object(), object()), request)
