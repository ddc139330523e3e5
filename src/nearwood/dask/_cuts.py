"""Divides space into regions that hold equal shares of a sample."""

from typing import NamedTuple

import numpy as np


class Cut(NamedTuple):
    """Points are ordered along the axis and then by id, so that even identical ones can be divided."""

    axis: int
    value: float
    id: int
    below: "Cut | int"  #: a further cut, or a region's number
    above: "Cut | int"


def plan_cuts(points: np.ndarray, ids: np.ndarray, regions: range) -> Cut | int:
    if len(regions) == 1 or not len(points):
        return regions[0]
    # Unlike the variance, this spread cannot overflow, and outliers do not decide it.
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    axis = int((high - low if (high > low).any() else np.ptp(points, axis=0)).argmax())
    half = len(regions) // 2
    below, above = np.split(np.lexsort((ids, points[:, axis])), [len(points) * half // len(regions)])
    lower = plan_cuts(points[below], ids[below], regions[:half])
    upper = plan_cuts(points[above], ids[above], regions[half:])
    return Cut(axis, float(points[above[0], axis]), int(ids[above[0]]), lower, upper)


def regions_of(cuts: Cut | int, points: np.ndarray, first_id: int) -> np.ndarray:
    """The region of each point. Their ids count up from `first_id`."""
    regions, pending = np.empty(len(points), np.intp), [(cuts, np.arange(len(points)))]
    while pending:
        cut, rows = pending.pop()
        if isinstance(cut, int):
            regions[rows] = cut
        elif len(rows):
            x, tied = points[:, cut.axis][rows], rows.searchsorted(cut.id - first_id)
            above = np.concatenate([x[:tied] > cut.value, x[tied:] >= cut.value])
            pending += [(cut.below, rows.compress(~above)), (cut.above, rows.compress(above))]
    return regions
