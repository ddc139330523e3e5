"""The kernels of clusters, spanning trees and densities."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..._search import components, conversions, forest
from ..._search.integers import IntegerOutside
from ..._search.kernel_sums import KernelShape, KernelSum
from ..._search.measure import Metric, Near
from ..._search.spaces import Flat, Integers, Outside, Periodic
from ..._tree import leafwise, lightest, linking, traverse
from ..examples import OneOf, Optional, Unit, array
from .common import (
    ANY_METRIC,
    BATCH,
    BOX_SPACES,
    EUCLIDEAN,
    EXACT_NORMS,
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
KERNEL_SUM = of(KernelSum, FLOATS, KernelShape(0, 0.0, FLOATS), 0.0, ANY_NORM, False, *_BY_ROW_AND_POINT)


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
        variant(conversions.keys_to_distances, ANY_NORM, FLOATS),
        variant(conversions._find_reach, ANY_NORM, 0.0, FLOATS),
    )
    yield (
        variant(forest.take_lists, growing, INTEGERS, lists, 0, 0),
        variant(forest.renew_edges, growing, lists, 0, 0),
        variant(forest.list_doubtful, growing, 0, INTEGERS),
        variant(forest.merge_components, growing, 0, False, NUMBERS, forest.Edges(KEYS, INTEGERS), 0),
        variant(lightest.label_boxes, tree, NUMBERS, growing, labels),
    )
    for storage, metric in product(STORAGES, (EUCLIDEAN, ANY_METRIC)):
        search = tree_of(storage), metric, KERNEL_SUM, BATCH, Optional("i4", 2)
        yield (variant(traverse.search_rows, *search, 0, 0, 0),)
