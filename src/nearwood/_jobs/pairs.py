"""Every pair of stored points within a radius, once."""

import numpy as np

from .._core.geometry import Geometry
from .._core.plan import Plan
from .._core.queries import Limit
from .._core.search import new_search
from .._core.store import Store
from .radius import SMALLER_RADIUS, hits_of, plan_hits


def plan_pairs(geometry: Geometry, _: None) -> Plan:
    return plan_hits(geometry, ranked=False)._replace(only_later=True)


def pairs_within(store: Store, radius: float, way_out: str = SMALLER_RADIUS) -> np.ndarray:
    if np.ndim(radius):
        raise ValueError("r must be one number, since each pair has two ends")
    with store.reading() as reading:
        search = new_search(reading, plan_pairs, None, None, Limit(radius))
        return hits_of(search, way_out).answers.ids.reshape(-1, 2)
