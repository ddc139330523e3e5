"""The kernels of the whole jobs."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..._jobs import aggregate, assignment, hierarchy, linear_map, neighbourhoods, normals, sample
from ..._jobs import donor_kernels as donors
from ..._search import components, forest, ranges
from ..._search.integers import IntegerOutside
from ..._search.kernel_sums import KernelShape, KernelSum
from ..._search.measure import Metric, Near
from ..._search.spaces import Flat, Integers, Outside, Periodic
from ..._tree import leafwise, lightest, linking, traverse
from ..examples import OneOf, Optional, Unit, array
from .common import (
    ANSWERS,
    ANY_METRIC,
    BATCH,
    BOX_SPACES,
    EUCLIDEAN,
    EXACT_NORMS,
    FLOAT_TABLE,
    FLOATS,
    INTEGER_TABLE,
    INTEGERS,
    NORMS,
    NUMBER_TABLE,
    NUMBERS,
    STORAGES,
    of,
    tree_of,
    variant,
)

ANY_NORM, KEYS, KEY_TABLE = OneOf(*NORMS), array("u8"), array("u8", 2)
_BY_ROW_AND_POINT = Optional("f8"), Optional("f8", 2), Optional("i8", 2)
_SHAPE = KernelShape(0, 0.0, FLOATS)
KERNEL_SUM = of(KernelSum, FLOATS, _SHAPE, 0.0, ANY_NORM, False, *_BY_ROW_AND_POINT)


def units() -> Iterator[Unit]:
    tree = tree_of(np.float64)
    links = linking.Links(0.0, NUMBERS, INTEGERS, INTEGERS, array("u4", 2), NUMBERS)
    growing = forest.Forest(NUMBERS, KEYS, KEYS, KEYS, KEYS, NUMBERS, KEYS)
    lists = forest.Lists(INTEGER_TABLE, KEY_TABLE)
    labels = lightest.ForestLabels(NUMBER_TABLE, KEY_TABLE, NUMBERS, KEYS)
    finder = lightest.FindLightest(growing, labels, 0)
    visitors = (
        of(linking.FindCores, links, 0, Optional("i8", 2), 0),
        linking.LinkCores(links, NUMBERS),
        linking.AttachBorders(links, NUMBERS),
        finder,
    )
    any_nearness = of(Metric, ANY_NORM, OneOf(Flat(), Periodic(FLOATS)), Near()), OneOf(*BOX_SPACES)
    exact = of(Metric, EXACT_NORMS, Integers(), Near()), IntegerOutside()
    for metrics, visitor in *product([(EUCLIDEAN, Outside()), any_nearness], visitors), (exact, finder):
        yield (variant(leafwise.walk_leaves, tree, *metrics, visitor, NUMBERS, 0, 0),)
    yield (
        variant(components.flatten, NUMBERS),
        variant(components.join_neighbours, NUMBERS, INTEGERS, INTEGER_TABLE),
        variant(ranges.keys_to_distances, ANY_NORM, FLOATS, FLOATS),
        variant(ranges._find_reach, ANY_NORM, Flat(), 0.0),
    )
    yield (
        variant(forest.take_lists, growing, INTEGERS, lists, 0, 0),
        variant(forest.renew_edges, growing, lists, 0, 0),
        variant(forest.merge_components, growing, 0, False, NUMBERS, forest.Edges(KEYS, INTEGERS), 0),
        variant(lightest.label_boxes, tree, NUMBERS, growing, labels),
    )
    gaps, cells = (FLOAT_TABLE, FLOAT_TABLE, FLOAT_TABLE, NUMBER_TABLE), array("f8", 3)
    for metric in EUCLIDEAN, any_nearness[0]:
        yield (variant(sample.extend_sample, tree, metric, *gaps, 0.0, 0, NUMBERS, NUMBERS, 0),)
    statistic = of(aggregate.Statistic, FLOAT_TABLE, cells, Optional("i8"), 0, 0.0, 0.0, _SHAPE)
    for fold in statistic, of(normals.Covariance, FLOAT_TABLE, FLOAT_TABLE, Optional("i8")):
        yield (variant(neighbourhoods.fold_lists, fold, ANSWERS, INTEGERS, INTEGERS, INTEGERS),)
    yield (variant(aggregate.sum_up_piles, 0, cells, INTEGERS, cells),)
    yield (variant(normals.principal_axes, FLOAT_TABLE, FLOAT_TABLE, FLOAT_TABLE),)
    tables = (array(storage, 2) for storage in STORAGES)
    yield tuple(variant(assignment.assign_rows, EUCLIDEAN, table, table, ANSWERS, 0) for table in tables)
    for storage, metric in product(STORAGES, (EUCLIDEAN, ANY_METRIC)):
        search = tree_of(storage), metric, KERNEL_SUM, BATCH, Optional("i4", 2)
        yield (variant(traverse.search_rows, *search, 0, 0, 0),)


def for_estimators() -> Iterator[Unit]:
    """HDBSCAN's hierarchy, the imputer and Mahalanobis distances."""
    tree = hierarchy.Dendrogram(INTEGER_TABLE, FLOATS, INTEGERS)
    clusters = hierarchy.Condensed(INTEGERS, INTEGERS, FLOATS, FLOATS, FLOATS)
    yield (
        variant(hierarchy.merge_edges, INTEGER_TABLE, tree, INTEGERS, INTEGERS),
        variant(hierarchy.condense, tree, 0, clusters, INTEGERS, FLOATS),
        variant(hierarchy.keep_stable, clusters, array("?"), FLOATS),
        variant(hierarchy.hand_down, INTEGERS, INTEGERS),
        variant(linear_map.multiply_rows, FLOAT_TABLE, FLOAT_TABLE, FLOAT_TABLE),
    )
    blocks = donors.Blocks(array("f4", 3), array("f4", 2), INTEGER_TABLE)
    receivers = donors.Receivers(FLOAT_TABLE, INTEGER_TABLE, INTEGERS, array("f4", 2), 0.0, array("f4"))
    best = donors.Best(FLOAT_TABLE, INTEGER_TABLE)
    yield (
        variant(donors.offer_listed, FLOAT_TABLE, INTEGER_TABLE, receivers, INTEGERS, best),
        variant(donors.offer_blocks, FLOAT_TABLE, blocks, receivers, INTEGERS, best),
    )
