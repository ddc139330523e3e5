"""A plan says what a search does, whatever its queries are. It never changes, so trees share it.

A job has a *planner*, which makes its plan from a geometry and one parameter, such as k. Plans are kept by
those three, so after the first call of a kind, with any tree, making one is a look-up.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from .._search.measure import Metric
from .._search.protocol import Collector
from .geometry import Geometry

MOST_PLANS = 1024


class Plan(NamedTuple):
    metric: Metric
    collector: Collector  #: with no outputs yet. For the k best, the engine may prefer another.
    by_key: bool = False  #: whether limits are keys and not distances
    ranked: bool = True  #: whether hits come nearest first with distances, or by id without
    k: int = 0  #: how many of the best it keeps, or 0 for all within the radius
    boxes: bool = False  #: whether queries are boxes, and meet the coordinates as they were given
    only_later: bool = False  #: whether a stored point finds only those after it
    result_class: type[tuple] = tuple


Planner: TypeAlias = Callable[[Geometry, Any], Plan]


@lru_cache(MOST_PLANS)
def plan_for(geometry: Geometry, planner: Planner, parameter: Hashable) -> Plan:
    return planner(geometry, parameter)
