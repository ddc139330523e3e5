"""The one list of every kernel and the signatures that it is compiled for.

A package is built with just these, and a checkout refuses any other call, so the tests show what is missing.
Each variant of a search takes a second or two to build. So Euclidean and Manhattan searches have their own,
and the rest share one that chooses at run time, which is about a seventh slower.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .._core import geometry, ids, relay
from .._learn.space import kernels as space
from .._runtime.kernel import Kernel
from .._runtime.objects import fingerprint_of
from .._scan import answer, codes, rows
from .._scan import index as scan_index
from .._search import integers, ranges, regions, unique_rows
from .._search.answers import Answers, IdMap
from .._search.batch import Batch
from .._search.best import Few, Many, One, Several
from .._search.histogram import Edges, Histogram, Weights
from .._search.measure import Far, Metric, Near
from .._search.metrics import INTEGER_NORMS, Cosine, Euclidean, Manhattan, every_norm, sums_like
from .._search.spaces import Flat, Integers, Outside, Periodic, PeriodicOutside, space_of_boxes
from .._tree import bookkeeping, build, graft, join, order, split, traverse, update
from .._tree.layout import Tree
from .._votes import counting
from .examples import OBJECT, OneOf, Optional, Unit, Variant, array

STORAGES = np.float64, np.float32
FLOATS, INTEGERS, NUMBERS = array("f8"), array("i8"), array("i4")
FLOAT_TABLE, INTEGER_TABLE, NUMBER_TABLE = array("f8", 2), array("i8", 2), array("i4", 2)


def of(record: Any, *fields: object) -> Any:
    """A NamedTuple of examples, which are not of the types that it declares."""
    return record(*fields)


def variant(kernel: Kernel, *args: object) -> Variant:
    return Variant(kernel, args)


# ---- Metrics, in the order in which a call tries them

NORMS, DIRECTIONS = every_norm(), OneOf(Near(), Far())
SPACES, BOX_SPACES = (Flat(), Periodic(FLOATS), Outside()), (Outside(), PeriodicOutside(FLOATS))
EMBEDDERS = OneOf(*SPACES, *(norm for norm in NORMS if hasattr(norm, "embed")))

EUCLIDEAN_SUMS = OneOf(*(norm for norm in NORMS if sums_like(norm, Euclidean)), specialised=True)
EUCLIDEAN, FARTHEST = of(Metric, EUCLIDEAN_SUMS, Flat(), Near()), of(Metric, EUCLIDEAN_SUMS, Flat(), Far())
PERIODIC = Metric(Euclidean(), Periodic(FLOATS), Near())
MANHATTAN = Metric(Manhattan(), Flat(), Near())
ANY_METRIC = of(Metric, OneOf(*NORMS), OneOf(*SPACES), DIRECTIONS)
EXACT_NORMS = OneOf(*(norm() for norm in INTEGER_NORMS))
INTEGER_METRIC = of(Metric, EXACT_NORMS, Integers(), DIRECTIONS)

# ---- Collectors

ID_MAP = IdMap(INTEGERS, 0)
ANSWERS = of(Answers, Optional("f8"), INTEGERS, ID_MAP, Optional("u8"))
BATCH = of(Batch, FLOATS, 0, 0.0, 0.0, Optional("f8"), False, Optional("i4"), False, Optional("u1", 2))
COUNT = ranges.Count(INTEGERS)
WITHIN = of(ranges.Within, ANSWERS, INTEGERS, 0, False, Optional("i8"), Optional("i8"))
HISTOGRAM = Histogram(
    Edges(FLOATS, NUMBERS, 0), of(Weights, *[Optional("f8")] * 3), INTEGERS, FLOATS, FLOATS, NUMBERS
)
ONE, FEW, SEVERAL, MANY = (best(ANSWERS, 0) for best in (One, Few, Several, Many))
COLLECTORS = ONE, FEW, SEVERAL, MANY, COUNT, WITHIN


def _tree_of(storage: type) -> Tree:
    return Tree(array(storage, 3), NUMBER_TABLE, array(storage, 4), array("i4", 3), FLOAT_TABLE)


def _relay(arrays: tuple, metric: Metric, collector: tuple) -> Variant:
    unfilled = of(type(collector), *(field if isinstance(field, int) else None for field in collector))
    request = of(relay.Request, metric, unfilled, EMBEDDERS, 0, 0, 0.0, False, False, OBJECT)
    source = of(relay.Source, arrays, INTEGERS, ID_MAP, 0.0, INTEGERS)
    return variant(relay.relay, request, source, OBJECT, OBJECT, OBJECT)


def _tree_searches(storage: type) -> Iterator[Unit]:
    tree, work = _tree_of(storage), (0, 0, 0)
    wide = storage is np.float64  # as periodic points and SciPy's are
    metrics = [EUCLIDEAN, MANHATTAN, *[PERIODIC] * wide, ANY_METRIC]

    def search(metric: Metric, collector: tuple) -> Variant:
        return variant(traverse.search_rows, tree, metric, collector, BATCH, Optional("i4", 2), *work)

    for metric, collector in *product([FARTHEST], COLLECTORS[:4]), *product(metrics, COLLECTORS):
        yield search(metric, collector), _relay(tree, metric, collector)
    for metric, collector in (
        *product([INTEGER_METRIC], COLLECTORS),
        *product([EUCLIDEAN, ANY_METRIC] * wide, [HISTOGRAM]),
    ):
        yield (search(metric, collector),)
    for metric in metrics:
        box_space = OneOf(*BOX_SPACES) if metric is ANY_METRIC else space_of_boxes(metric.space)
        listing = WITHIN, BATCH, FLOAT_TABLE, NUMBER_TABLE
        yield (variant(join.join_leaves, tree, metric, *listing, box_space, 0, *work),)


def _tree_upkeep(storage: type) -> Iterator[Unit]:
    tree, points = _tree_of(storage), array(storage, 2)
    splitter = split.Splitter(points, NUMBERS, NUMBER_TABLE, FLOATS, 0, False)
    yield (
        variant(split.split_ranges, splitter, 0, INTEGER_TABLE, Optional("i8", 2)),
        variant(build._link, splitter, INTEGER_TABLE, tree.links, tree.planes, NUMBER_TABLE),
        variant(build._fill, tree, splitter, Optional("i4", 2), NUMBER_TABLE, 0, 0, False),
    )
    yield (variant(build._build_at_once, points, Optional("i4", 2), Optional("i8", 2), 0, False, OBJECT),)
    yield (variant(order._descend, tree, FLOATS, 0, NUMBER_TABLE, 0, 0),)
    yield (
        variant(bookkeeping.list_slots, tree, NUMBERS, NUMBERS, INTEGERS),
        variant(bookkeeping.note_all_slots, tree, NUMBERS, NUMBERS),
        variant(bookkeeping.copy_points, tree, NUMBERS, Optional("i4"), points, Optional("i4", 2)),
    )
    books = of(bookkeeping.Bookkeeping, INTEGERS, Optional("i4"), NUMBERS, NUMBERS, NUMBER_TABLE)
    rebuilds = graft.Rebuilds(NUMBERS, INTEGER_TABLE, INTEGERS, NUMBERS)
    numbered = graft.Numbered(points, NUMBERS)
    grafted = graft.Graft(tree, rebuilds, NUMBERS, INTEGERS)
    yield (
        variant(graft.plan_rebuilds, tree, NUMBER_TABLE, NUMBER_TABLE, rebuilds),
        variant(graft.gather_members, tree, rebuilds, NUMBERS, NUMBER_TABLE, numbered, numbered),
        variant(graft.needs_of, tree, grafted),
        variant(update.insert_batch, tree, books, points, NUMBER_TABLE, grafted),
        variant(update.insert_few, tree, books, points),
        variant(update.remove_batch, tree, books, NUMBERS, INTEGERS, ID_MAP, NUMBER_TABLE),
    )


def _scan(storage: type) -> Iterator[Unit]:
    filters = OneOf(codes.Products(), codes.Differences())
    coded = codes.Codes(array("i4", 3), array("f4", 3), FLOATS, 0.0, 0.0)
    points = of(rows.Rows, array(storage, 2), Optional("f8", 2))
    stored = of(answer.Stored, filters, points, coded, 0)

    def search(metric: Metric, collector: tuple) -> Variant:
        return variant(answer.scan_rows, stored, metric, collector, BATCH, INTEGERS, Optional("i4"))

    yield (variant(codes.encode_points, filters, coded, points, 0, 0),)
    yield (variant(rows.find_divisors, of(Cosine), array(storage, 2), FLOAT_TABLE, 0, 0),)
    for collector in MANY, COUNT, WITHIN:
        yield search(ANY_METRIC, collector), _relay(stored, ANY_METRIC, collector)
        yield (search(INTEGER_METRIC, collector),)
    if storage is np.float64:
        yield (search(ANY_METRIC, HISTOGRAM),)


def _others() -> Iterator[Unit]:
    yield (variant(fingerprint_of, OBJECT),)
    yield (variant(order._sort_by_home, NUMBER_TABLE, 0, NUMBERS, NUMBER_TABLE),)
    yield (variant(ranges.copy_rows, ANSWERS, INTEGERS, ANSWERS, INTEGERS, False, 0, 0),)
    yield (variant(scan_index._mark_removed, array("f4", 3), INTEGERS, INTEGERS, ID_MAP, array("f4")),)
    yield (variant(integers.mark_integer_rows, EXACT_NORMS, FLOATS, FLOATS, FLOAT_TABLE, array("?")),)
    yield (
        variant(ids.write_ids, ID_MAP, NUMBERS, INTEGERS),
        variant(ids.write_numbers, ID_MAP, INTEGERS, 0, NUMBERS),
    )
    yield (
        variant(geometry.embed_rows, EMBEDDERS, FLOAT_TABLE, FLOAT_TABLE),
        *(variant(geometry.count_accepted, EMBEDDERS, array(storage, 2)) for storage in STORAGES),
    )
    yield (
        variant(unique_rows._hash_rows, array("u8", 2), array("u8")),
        variant(
            unique_rows._group_rows,
            array("u8", 2),
            NUMBERS,
            unique_rows.UniqueRows(INTEGERS, INTEGERS, INTEGERS),
        ),
    )
    boxes = regions.Regions(array("f8", 4), NUMBER_TABLE, INTEGER_TABLE)
    routing = of(regions.Routing, Optional("u8"), Optional("i8"), INTEGERS, array("u1", 2))
    yield tuple(
        variant(regions.route_rows, boxes, metric, BATCH, INTEGERS, routing)
        for metric in (ANY_METRIC, INTEGER_METRIC)
    )


def _votes() -> Iterator[Unit]:
    near = counting.Neighbourhoods(INTEGERS, INTEGERS, INTEGERS, FLOAT_TABLE, INTEGER_TABLE, INTEGER_TABLE)
    classes = counting.ClassVotes(INTEGERS, INTEGERS, FLOATS, INTEGERS, FLOATS)
    targets = counting.TargetVotes(FLOATS, FLOAT_TABLE, FLOATS, FLOAT_TABLE)
    yield (
        variant(counting.find_ends, near, INTEGERS, INTEGERS, array("?")),
        variant(
            counting.count_votes,
            near,
            FLOAT_TABLE,
            classes,
            INTEGERS,
            FLOATS,
            FLOATS,
            INTEGER_TABLE,
            FLOAT_TABLE,
            array("f8", 3),
        ),
        variant(counting.average, near, FLOAT_TABLE, targets, array("f8", 3)),
    )


def _learned_space() -> Iterator[Unit]:
    singles, table = array("f4"), array("f4", 2)
    ballots = space.Ballots(singles, NUMBERS, singles, table)
    yield (
        variant(space.soft_votes, table, ballots, ballots, 0.0, singles),
        variant(space.pulls, table, ballots, False, singles, singles, singles),
        variant(space.step_weights, space.Moments(*[singles] * 5), singles, 0.0, 0.0, 0.0, 0.0),
        variant(space.climb, table, INTEGERS, table, table),
    )


#: Units in groups that share many helpers, so that a build gives each group to one process.
GROUPS = [
    [*_tree_searches(np.float64), *_scan(np.float64)],
    [
        *_tree_searches(np.float32),
        *_scan(np.float32),
        *(unit for each in STORAGES for unit in _tree_upkeep(each)),
    ],
    [*_others(), *_votes(), *_learned_space()],
]
UNITS = [unit for group in GROUPS for unit in group]
