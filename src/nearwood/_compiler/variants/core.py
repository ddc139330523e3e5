"""The small kernels that serve every engine."""

from collections.abc import Iterator

from ..._core import geometry, ids
from ..._runtime.objects import fingerprint_of
from ..._scan import index as scan_index
from ..._search import index, integers, ranges, regions, unique_rows
from ..._tree import order
from ..examples import OBJECT, Optional, Unit, array
from .common import (
    ANSWERS,
    ANY_METRIC,
    BATCH,
    EMBEDDERS,
    EXACT_NORMS,
    FLOAT_TABLE,
    FLOATS,
    ID_MAP,
    INTEGER_METRIC,
    INTEGER_TABLE,
    INTEGERS,
    NUMBER_TABLE,
    NUMBERS,
    STORAGES,
    of,
    variant,
)


def units() -> Iterator[Unit]:
    yield (variant(fingerprint_of, OBJECT),)
    yield (variant(order._sort_by_home, NUMBER_TABLE, 0, NUMBERS, NUMBER_TABLE),)
    yield (variant(ranges.copy_rows, ANSWERS, INTEGERS, ANSWERS, INTEGERS, False, 0, 0),)
    yield (variant(scan_index._mark_removed, array("f4", 3), INTEGERS, INTEGERS, ID_MAP, array("f4")),)
    yield (variant(index.move_rows, array("u1", 2), 0, INTEGERS),)
    yield (variant(integers.mark_integer_rows, EXACT_NORMS, FLOATS, FLOATS, FLOAT_TABLE, array("?")),)
    yield (
        variant(ids.write_ids, ID_MAP, NUMBERS, INTEGERS),
        variant(ids.write_numbers, ID_MAP, INTEGERS, 0, NUMBERS),
        variant(ids.hash_ids, INTEGERS, NUMBERS, 0, 0, 0),
        variant(ids.look_up_ids, INTEGERS, NUMBERS, 0, INTEGERS, NUMBERS),
    )
    yield (
        variant(geometry.embed_rows, EMBEDDERS, FLOAT_TABLE, FLOAT_TABLE),
        *(variant(geometry.count_accepted, EMBEDDERS, array(storage, 2)) for storage in STORAGES),
    )
    bits, unique = array("u8", 2), unique_rows.UniqueRows(INTEGERS, INTEGERS, INTEGERS)
    yield (
        variant(unique_rows._hash_rows, bits, array("u8")),
        variant(unique_rows._group_rows, bits, NUMBERS, unique, 0, 0),
    )
    boxes = regions.Regions(array("f8", 4), NUMBER_TABLE, INTEGER_TABLE)
    routing = of(regions.Routing, Optional("u8"), Optional("i8"), INTEGERS, array("u1", 2))
    metrics = ANY_METRIC, INTEGER_METRIC
    yield tuple(variant(regions.route_rows, boxes, metric, BATCH, INTEGERS, routing) for metric in metrics)
