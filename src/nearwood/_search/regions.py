"""Which regions a query must ask, when the points are divided among many indexes."""

from typing import NamedTuple

import numpy as np

from .._runtime.kernel import Kernel
from .._runtime.lanes import bits, infinity, load, lowest_bit, reinterpret, smallest
from .batch import Batch, limited_query
from .measure import Boxes, Metric, box_keys, worst_key
from .protocol import FAN


class Regions(NamedTuple):
    """FAN regions make a block."""

    boxes: np.ndarray  #: [block, axis, LOW or HIGH, lane]
    counts: np.ndarray  #: [block, lane]
    first_ids: np.ndarray  #: [block, lane]


class Routing(NamedTuple):
    """What is known and what is learnt about each row."""

    last_keys: np.ndarray | None  #: the bits of the key that a point must beat
    last_ids: np.ndarray | None  #: and the id that it must beat at that key
    homes: np.ndarray  #: the most promising region, or 0 if none is in reach
    touched: np.ndarray  #: [row, block], with a bit for each region that may hold such a point


@Kernel
def route_rows(regions: Regions, metric: Metric, batch: Batch, rows: np.ndarray, routing: Routing) -> None:
    last_keys, last_ids = routing.last_keys, routing.last_ids
    for at in range(len(rows)):
        row = rows[at]
        query = limited_query(metric, batch, row)
        worst, worst_id = worst_key(metric, query), infinity(row)
        if last_keys is not None and last_ids is not None and last_keys[row] <= reinterpret(worst, np.uint64):
            worst, worst_id = reinterpret(last_keys[row], worst), last_ids[row]
        home, best = 0, infinity(worst)
        for block in range(len(regions.counts)):
            keys = box_keys(metric, Boxes(regions.boxes, block, load(regions.counts, (block, 0), FAN)), query)
            wins_ties = load(regions.first_ids, (block, 0), FAN) < worst_id
            routing.touched[row, block] = bits((keys < worst) | ((keys == worst) & wins_ties))
            least = smallest(keys)
            if least < best:
                home, best = block * FAN + lowest_bit(bits(keys == least)), least
        routing.homes[row] = home
