"""The kernels behind HDBSCAN's hierarchy, the imputer and Mahalanobis distances."""

from collections.abc import Iterator

from ..._jobs import donor_kernels as donors
from ..._jobs import hierarchy, linear_map
from ..examples import Unit, array
from .common import FLOAT_TABLE, FLOATS, INTEGER_TABLE, INTEGERS, variant


def units() -> Iterator[Unit]:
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
