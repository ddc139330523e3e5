"""The points in axis-aligned boxes. They are those at distance 0 in a space that measures from a box."""

import math
from typing import Any

import numpy as np

from .._core.columns import column_order, names_of
from .._core.geometry import Geometry
from .._core.groups import as_labels, grouped, in_groups
from .._core.plan import Plan, plan_for
from .._core.queries import Queries
from .._core.results import rows_of
from .._core.row_labels import in_order_of_rows, labels_of
from .._core.search import bound_search
from .._core.store import Store
from .._core.validate import check_coordinates, place_of
from .._search.batch import Batch
from .._search.index import Index
from .._search.measure import Metric, Near
from .._search.metrics import Chebyshev
from .._search.spaces import Outside
from .radius import hits_of, plan_hits


def plan_boxes(geometry: Geometry, _: None) -> Plan:
    from_box = Metric(Chebyshev(), Outside(), Near())
    return plan_hits(geometry, ranked=False)._replace(metric=from_box, boxes=True)


def _around_the_globe(corners: np.ndarray, index: Index) -> tuple[np.ndarray, np.ndarray]:
    """The boxes at each whole turn of longitude where they meet the points, and the row of each."""
    west, east = corners[:, 1], corners[:, 3]
    finite = np.isfinite(west) & np.isfinite(east)
    turns = np.arange(-2, 3)[:, None] - np.trunc(np.where(finite, west, 0) / 360)
    turned = np.tile(corners, (len(turns), 1, 1))
    turned[..., 1], turned[..., 3] = west + 360 * turns, east + 360 * (turns + (west > east))
    least, greatest = (side[1] for side in index.bounds())
    kept = (turned[..., 1] <= greatest) & (turned[..., 3] >= least) & (finite | (turns == 0))
    return turned[kept], kept.nonzero()[1]


def in_boxes(store: Store, low: Any, high: Any, groups: Any) -> np.ndarray | list[np.ndarray]:
    if type(low) is type(high) in (list, tuple) and {*map(type, low + high)} == {float}:
        low, high = np.array(low), np.array(high)
    arrays = type(low) is type(high) is np.ndarray and low.shape == high.shape and low.ndim
    if arrays and low.dtype.kind == high.dtype.kind == "f":  # the relay checks the rest
        corners = in_groups(np.concatenate((low, high), axis=-1), groups)
        if found := store.relay(plan_boxes, None, corners, 0.0, None, False):
            return rows_of(*found[1:]) if low.ndim == 2 else found[1]
    settings = store.contents.settings
    geographic = settings.geometry.geographic
    (lows, shape), (highs, _) = settings.batch_of(low, "low"), settings.batch_of(high, "high")
    if lows.shape != highs.shape:
        raise ValueError(f"low and high must have the same shape, not {lows.shape} and {highs.shape}")
    if shape and (ordered := in_order_of_rows(labels_of(low), high, "high", "low")) is not high:
        highs, _ = settings.batch_of(ordered, "high")
    if not (settings.columns or geographic) and (order := column_order(names_of(low), high, "high")):
        highs = highs[:, order]
    corners = np.concatenate((lows, highs), axis=1, dtype=np.float64)
    labels = as_labels(settings, groups, low, shape, "boxes")
    for side, name in (lows, "low"), (highs, "high"):
        gaps = settings.missing == "skip" and side.dtype.kind == "f"
        check_coordinates(np.nan_to_num(side) if gaps else side, name, math.inf)
    crossed = lows > highs
    if geographic:
        crossed[:, 1] = corners[:, 1] > corners[:, 3] + 360
    if crossed.any():
        cure = "" if settings.geometry.period is None else "; for a box across the edge, ask for two"
        place = place_of("low", lows.shape, int(crossed.argmax()))
        raise ValueError(f"{place} is greater than that of high{cure}")
    with store.reading() as reading:
        contents, origins = reading.contents, None
        corners, groups = grouped(contents.settings, corners, labels, asking=True)
        if geographic and len(contents.index):
            corners, origins = _around_the_globe(corners, contents.index_of_originals())
            groups = None if groups is None else groups[origins]
        queries = Queries(Batch(corners.reshape(-1), corners.shape[1], math.inf, 0.0, groups=groups))
        search = bound_search(reading, plan_for(settings.geometry, plan_boxes, None), queries)
        (_, ids, *_), offsets = hits_of(search, "ask for fewer or smaller boxes")
        if origins is not None and not np.array_equal(origins, np.arange(len(lows))):
            boxes = origins.repeat(np.diff(offsets))
            _, firsts = np.unique(boxes << 32 | contents.find_numbers(ids), return_index=True)
            ids, offsets = ids[firsts], boxes[firsts].searchsorted(np.arange(len(lows) + 1))
    return rows_of(ids, offsets) if shape else ids
