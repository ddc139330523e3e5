"""The example arguments that many signatures share."""

from typing import Any

import numpy as np

from ..._core import relay
from ..._runtime.kernel import Kernel
from ..._search import ranges
from ..._search.answers import Answers, IdMap
from ..._search.batch import Batch
from ..._search.best import Few, Many, One, Several
from ..._search.histogram import Edges, Histogram, PairWeights
from ..._search.measure import Far, Metric, Near
from ..._search.metrics import INTEGER_NORMS, Euclidean, Manhattan, Packing, every_norm, sums_like
from ..._search.spaces import Flat, Integers, Outside, Periodic, PeriodicOutside
from ..._tree.layout import Tree
from ..examples import OBJECT, OneOf, Optional, Variant, array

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
EMBEDDERS = OneOf(*SPACES, Packing(1), *(norm for norm in NORMS if hasattr(norm, "embed")))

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
BY_ROW = Optional("i4")
BATCH = of(Batch, FLOATS, 0, 0.0, 0.0, Optional("f8"), False, BY_ROW, False, BY_ROW, Optional("u1", 2))
COUNT = ranges.Count(INTEGERS)
WITHIN = of(ranges.Within, ANSWERS, INTEGERS, 0, False, False, Optional("i8"), Optional("i8"))
_PAIR_WEIGHTS = of(PairWeights, *[Optional("f8")] * 3)
HISTOGRAM = Histogram(Edges(FLOATS, NUMBERS, 0), _PAIR_WEIGHTS, INTEGERS, FLOATS, FLOATS, NUMBERS)
ONE, FEW, SEVERAL, MANY = (best(ANSWERS, 0) for best in (One, Few, Several, Many))
COLLECTORS = ONE, FEW, SEVERAL, MANY, COUNT, WITHIN


def tree_of(storage: type) -> Tree:
    return Tree(array(storage, 3), NUMBER_TABLE, array(storage, 4), array("i4", 3), FLOAT_TABLE)


def relayed(arrays: tuple, metric: Metric, collector: tuple) -> Variant:
    unfilled = of(type(collector), *(field if isinstance(field, int) else None for field in collector))
    request = of(relay.Request, metric, unfilled, EMBEDDERS, 0, 0, 0.0, False, False, False, OBJECT)
    source = of(relay.Source, arrays, INTEGERS, ID_MAP, 0.0, INTEGERS, 0, False)
    return variant(relay.relay, request, source, OBJECT, OBJECT, OBJECT)
