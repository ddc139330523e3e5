"""The kernels of the scan. They choose the filter and the type of the rows at run time."""

from collections.abc import Iterator

from ..._scan import answer, codes, copies, encode, filters, index, rows
from ..._search.measure import Metric
from ..examples import OneOf, Optional, Unit, Variant, array
from .common import (
    ANY_METRIC,
    BATCH,
    COUNT,
    FLOATS,
    HISTOGRAM,
    INTEGER_METRIC,
    INTEGERS,
    MANY,
    NUMBER_TABLE,
    WITHIN,
    of,
    relayed,
    variant,
)
from .jobs import KERNEL_SUM


def units() -> Iterator[Unit]:
    kinds = OneOf(*filters.FILTERS.values())
    words, terms, centre_words = array("i4", 3), array("f4", 3), Optional("i4")
    members = Optional("i4", 2)
    coded = of(codes.PointCodes, words, terms, FLOATS, 0.0, 0.0, NUMBER_TABLE, centre_words, 0, 0.0, members)
    points = of(rows.StoredRows, OneOf(*rows.NUMBER_TYPES.values()), array("u1", 2), 0, Optional("f8", 2))
    stored = of(answer.Stored, kinds, points, coded, 0, 0)

    def search(metric: Metric, collector: tuple) -> Variant:
        return variant(answer.scan_rows, stored, metric, collector, BATCH, INTEGERS, Optional("i4"))

    yield (
        variant(encode.encode_points, kinds, coded, points, 0, 0),
        variant(copies.find_families, coded, points, 0, 0),
    )
    yield (variant(index._take_in, coded, INTEGERS, 0, INTEGERS),)
    for collector in MANY, COUNT, WITHIN:
        yield search(ANY_METRIC, collector), relayed(stored, ANY_METRIC, collector)
        yield (search(INTEGER_METRIC, collector),)
    yield (search(ANY_METRIC, KERNEL_SUM),)
    yield (search(ANY_METRIC, HISTOGRAM),)
