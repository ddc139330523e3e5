"""The points in axis-aligned boxes. They are those at distance 0 in a space that measures from a box."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.geometry import Geometry
from .._core.plan import Plan, plan_for
from .._core.queries import Queries
from .._core.results import rows_of
from .._core.search import bound_search
from .._core.store import Store
from .._core.validate import check_coordinates, place_of
from .._search.batch import Batch
from .._search.measure import Metric, Near
from .._search.metrics import Chebyshev
from .._search.spaces import Outside
from .radius import hits_of, plan_hits


def plan_boxes(geometry: Geometry, _: None) -> Plan:
    return plan_hits(geometry, ranked=False)._replace(
        metric=Metric(Chebyshev(), Outside(), Near()), boxes=True
    )


def _are_one_plain_box(low: Any, high: Any) -> bool:
    arrays = type(low) is type(high) is np.ndarray and low.ndim == 1 and low.shape == high.shape
    return arrays and low.dtype.kind == high.dtype.kind == "f"


def in_boxes(store: Store, low: ArrayLike, high: ArrayLike) -> np.ndarray | list[np.ndarray]:
    plain = _are_one_plain_box(low, high)  # the relay checks the rest: 1.4x for such a call
    if plain and (found := store.relay(plan_boxes, None, np.concatenate((low, high)), 0.0, None)):
        return found[1]
    settings = store.contents.settings
    (lows, single), (highs, _) = settings.rows_of(low, "low"), settings.rows_of(high, "high")
    if lows.shape != highs.shape:
        raise ValueError(f"low and high must have the same shape, not {lows.shape} and {highs.shape}")
    corners = np.concatenate((lows, highs), axis=1, dtype=np.float64)
    floats = lows.dtype.kind == highs.dtype.kind == "f"
    if floats and not plain and (found := store.relay(plan_boxes, None, corners, 0.0, None)) is not None:
        _, ids, offsets = found
        return ids if single else rows_of(ids, offsets)

    check_coordinates(lows, "low", math.inf)
    check_coordinates(highs, "high", math.inf)
    if (crossed := lows > highs).any():
        raise ValueError(f"{place_of('low', lows.shape, int(crossed.argmax()))} is greater than that of high")
    queries = Queries(Batch(corners.reshape(-1), corners.shape[1], math.inf, 0.0))
    with store.reading() as reading:
        search = bound_search(reading, plan_for(settings.geometry, plan_boxes, None), queries)
        answers, offsets = hits_of(search, "ask for fewer or smaller boxes")
    return answers.ids if single else rows_of(answers.ids, offsets)
