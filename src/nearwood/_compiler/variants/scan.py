"""The kernels of the scan."""

from collections.abc import Iterator

import numpy as np

from ..._scan import answer, codes, rows
from ..._search.measure import Metric
from ..._search.metrics import Cosine
from ..examples import OneOf, Optional, Unit, Variant, array
from .common import (
    ANY_METRIC,
    BATCH,
    COUNT,
    FLOAT_TABLE,
    FLOATS,
    HISTOGRAM,
    INTEGER_METRIC,
    INTEGERS,
    MANY,
    WITHIN,
    of,
    relayed,
    variant,
)
from .jobs import BUMP_SUM


def units(storage: type) -> Iterator[Unit]:
    filters = OneOf(codes.Products(), codes.Differences())
    coded = codes.Codes(array("i4", 3), array("f4", 3), FLOATS, 0.0, 0.0)
    points = of(rows.Rows, array(storage, 2), Optional("f8", 2))
    stored = of(answer.Stored, filters, points, coded, 0)

    def search(metric: Metric, collector: tuple) -> Variant:
        return variant(answer.scan_rows, stored, metric, collector, BATCH, INTEGERS, Optional("i4"))

    yield (variant(codes.encode_points, filters, coded, points, 0, 0),)
    yield (variant(rows.find_divisors, of(Cosine), array(storage, 2), FLOAT_TABLE, 0, 0),)
    for collector in MANY, COUNT, WITHIN:
        yield search(ANY_METRIC, collector), relayed(stored, ANY_METRIC, collector)
        yield (search(INTEGER_METRIC, collector),)
    yield (search(ANY_METRIC, BUMP_SUM),)
    if storage is np.float64:
        yield (search(ANY_METRIC, HISTOGRAM),)
