"""The kernels that build, change and search a tree."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..._runtime.kernel import Kernel
from ..._search.measure import Metric
from ..._search.spaces import space_of_boxes
from ..._tree import bookkeeping, build, graft, join, lockstep, order, soundness, split, traverse, update
from ..examples import OBJECT, OneOf, Optional, Unit, Variant, array
from .common import (
    ANY_METRIC,
    BATCH,
    BOX_SPACES,
    COLLECTORS,
    EUCLIDEAN,
    FARTHEST,
    FLOAT_TABLE,
    FLOATS,
    HISTOGRAM,
    ID_MAP,
    INTEGER_METRIC,
    INTEGER_TABLE,
    INTEGERS,
    MANHATTAN,
    NUMBER_TABLE,
    NUMBERS,
    ONE,
    PERIODIC,
    WITHIN,
    of,
    relayed,
    tree_of,
    variant,
)


def searches(storage: type) -> Iterator[Unit]:
    tree, work = tree_of(storage), (0, 0, 0)
    wide = storage is np.float64  # as periodic points and SciPy's are
    metrics = [EUCLIDEAN, MANHATTAN, *[PERIODIC] * wide, ANY_METRIC]

    def search(metric: Metric, collector: tuple, kernel: Kernel = traverse.search_rows) -> Variant:
        return variant(kernel, tree, metric, collector, BATCH, Optional("i4", 2), *work)

    for metric, collector in *product([FARTHEST], COLLECTORS[:4]), *product(metrics, COLLECTORS):
        unit = [search(metric, collector), relayed(tree, metric, collector)]
        if metric is EUCLIDEAN and collector is ONE:  # in one unit, they share the traversal
            unit.append(search(metric, ONE, lockstep.search_in_lockstep))
        yield tuple(unit)
    histograms = product([*[EUCLIDEAN] * wide, ANY_METRIC], [HISTOGRAM])
    for metric, collector in *product([INTEGER_METRIC], COLLECTORS), *histograms:
        yield (search(metric, collector),)
    for metric in metrics:
        box_space = OneOf(*BOX_SPACES) if metric is ANY_METRIC else space_of_boxes(metric.space)
        listing = WITHIN, BATCH, FLOAT_TABLE, NUMBER_TABLE
        yield (variant(join.join_leaves, tree, metric, *listing, box_space, 0, *work),)


def upkeep(storage: type) -> Iterator[Unit]:
    tree, points = tree_of(storage), array(storage, 2)
    splitter = split.Splitter(points, NUMBERS, NUMBER_TABLE, FLOATS, 0, False)
    yield (
        variant(split.split_ranges, splitter, 0, INTEGER_TABLE, Optional("i8", 2)),
        variant(build._link, splitter, INTEGER_TABLE, tree.links, tree.planes, NUMBER_TABLE),
        variant(build._fill, tree, splitter, Optional("i4", 2), NUMBER_TABLE, 0, 0, False),
    )
    yield (variant(build._build_at_once, points, Optional("i4", 2), Optional("i8", 2), 0, False, OBJECT),)
    yield (variant(order._descend, tree, FLOATS, 0, Optional("i4"), NUMBER_TABLE, 0, 0),)
    yield (
        variant(bookkeeping.list_slots, tree, NUMBERS, NUMBERS, INTEGERS),
        variant(bookkeeping.note_all_slots, tree, NUMBERS, NUMBERS),
        variant(bookkeeping.copy_points, tree, NUMBERS, 0, Optional("i4"), points, Optional("i4", 2)),
        variant(soundness.has_sound_nodes, tree, 0.0),
        variant(soundness.has_sound_leaves, tree, array("u1")),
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
        variant(update.insert_few, tree, books, points, 0),
        variant(update.remove_batch, tree, books, NUMBERS, INTEGERS, ID_MAP, NUMBER_TABLE),
        variant(update.hand_over, tree, books, NUMBERS, INTEGERS),
    )
