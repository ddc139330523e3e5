"""The CPU's metric definitions, compiled for the device.

Keys are those of `_search.measure`: smaller is better in both directions, and a box's key bounds
those of its points exactly.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import cuda

from .._search.integers import needs_integer_keys
from .._search.measure import reach_of
from .._search.metrics import NORMS
from .._search.protocol import (
    GREATEST_FLOAT,
    accepts,
    combine,
    embed,
    greatest_gap,
    point_gap,
    reverse,
    term,
    to_distance,
)
from .._search.spaces import GREATEST_INTEGER_KEY, Flat, Integers
from . import _shared  # noqa: F401 (it makes the shared definitions callable)
from ._device import Array, DeviceFunction, Kernel, Key, on_device

#: The kernels take any norm that has no parameter, keeps the number of axes, and whose total is its key.
METRICS = [
    name
    for name, norm in NORMS.items()
    if getattr(norm, "_fields", None) == () and not {"embedded_axes", "to_key"} & set(dir(norm))
]
#: Up to this many axes, kernels are compiled for their number and keep a query in registers.
MOST_FIXED_AXES = 8
_AXES_AT_ONCE = 8

# Functions, since not every CUDA compiler can capture an integer of 2**63 or more in a closure.
_last_float, _beyond_floats = on_device(lambda: GREATEST_FLOAT), on_device(lambda: math.inf)
_last_integer, _beyond_integers = on_device(lambda: GREATEST_INTEGER_KEY), on_device(lambda: ~np.uint64(0))


class Metric(NamedTuple):
    """What a kernel is compiled for."""

    norm: type
    axes: int  #: 0 for any number
    integers: bool = False
    far: bool = False

    @property
    def key_type(self) -> type:
        return np.uint64 if self.integers else np.float64

    @property
    def last_key(self) -> Key:
        return GREATEST_INTEGER_KEY if self.integers else GREATEST_FLOAT


def metric_for(norm: type, axes: int, integers: bool = False, far: bool = False) -> Metric:
    return Metric(norm, axes if axes <= MOST_FIXED_AXES else 0, integers, far)


def missing_distance_for(far: bool) -> float:
    return -math.inf if far else math.inf


class Measures(NamedTuple):
    """Device functions. Points and boxes are rows of flat arrays; a box is its low, then its high corner."""

    point_key: DeviceFunction  #: (points, position, query, reach)
    box_key: DeviceFunction  #: (boxes, node, query, reach)
    greatest_key: DeviceFunction  #: (boxes, node, query), never reversed
    worst_key: DeviceFunction  #: (reach): the greatest key that a candidate can have
    distance_of: DeviceFunction  #: (key)
    beyond: DeviceFunction  #: (): the key of what is no candidate
    missing_distance: float


@cache
def measures(metric: Metric) -> Measures:
    norm, space = metric.norm(), Integers() if metric.integers else Flat()
    _, fixed_axes, integers, far = metric
    last_key, beyond = (_last_integer, _beyond_integers) if integers else (_last_float, _beyond_floats)

    def summed(gap_at: DeviceFunction, width: int) -> DeviceFunction:
        @on_device
        def key(array: Array, row: int, query: Array) -> Key:
            axes = fixed_axes if fixed_axes else len(query)
            start = row * axes * width
            total = term(norm, gap_at(array, start, axes, query, 0))
            axis = 1
            while not fixed_axes and axis + _AXES_AT_ONCE <= axes:  # so that the waits for memory overlap
                for ahead in range(_AXES_AT_ONCE):
                    total = combine(norm, total, term(norm, gap_at(array, start, axes, query, axis + ahead)))
                axis += _AXES_AT_ONCE
            while axis < axes:  # the compiler makes slow code of a `range` that it cannot unroll
                total = combine(norm, total, term(norm, gap_at(array, start, axes, query, axis)))
                axis += 1
            return total

        return key

    @on_device
    def to_point(points: Array, start: int, axes: int, query: Array, axis: int) -> Key:
        return point_gap(space, np.float64(points[np.uint64(start + axis)]), query, axis)

    @on_device
    def to_near_side(boxes: Array, start: int, axes: int, query: Array, axis: int) -> Key:
        """The gap to the nearest coordinate that a point in the box can have. float32 clamps much faster."""
        low, high = boxes[np.uint64(start + axis)], boxes[np.uint64(start + axes + axis)]
        return point_gap(space, np.float64(min(max(boxes.dtype.type(query[axis]), low), high)), query, axis)

    @on_device
    def to_far_side(boxes: Array, start: int, axes: int, query: Array, axis: int) -> Key:
        low, high = boxes[np.uint64(start + axis)], boxes[np.uint64(start + axes + axis)]
        return greatest_gap(space, np.float64(low), np.float64(high), query, axis)

    plain_key, least_key, greatest_key = summed(to_point, 1), summed(to_near_side, 2), summed(to_far_side, 2)

    @on_device
    def point_key(points: Array, position: int, query: Array, reach: Key) -> Key:
        key = plain_key(points, position, query)
        if far:
            return reverse(space, key) if key <= reach else beyond()
        return key

    @on_device
    def box_key(boxes: Array, node: int, query: Array, reach: Key) -> Key:
        if not far:
            return least_key(boxes, node, query)
        if reach < last_key() and least_key(boxes, node, query) > reach:
            return beyond()
        return reverse(space, min(greatest_key(boxes, node, query), reach))

    @on_device
    def worst_key(reach: Key) -> Key:
        return last_key() if far else reach

    @on_device
    def distance_of(key: Key) -> float:
        return to_distance(norm, np.float64(reverse(space, key) if far else key))

    missing_distance = missing_distance_for(far)
    return Measures(point_key, box_key, greatest_key, worst_key, distance_of, beyond, missing_distance)


@cache
def reach_kernel(norm: type, integers: bool) -> Kernel:
    """Gives the greatest key within each radius."""
    metric = norm(), Integers() if integers else Flat()

    @cuda.jit
    def find_reaches(radii: Array, reaches: Array) -> None:
        for row in range(cuda.grid(1), len(reaches), cuda.gridsize(1)):
            reaches[row] = reach_of(metric[0], metric[1], radii[row])

    return find_reaches


@cache
def integer_rows_kernel(norm: type) -> Kernel:
    """Marks the queries that need integer keys, given the box of all points."""
    instance = norm()

    @cuda.jit
    def mark_integer_rows(low: Array, high: Array, queries: Array, marks: Array) -> None:
        for row in range(cuda.grid(1), len(marks), cuda.gridsize(1)):
            marks[row] = needs_integer_keys(instance, low, high, queries[row])

    return mark_integer_rows


@cache
def embed_kernel(norm: type) -> Kernel:
    """Replaces float64 rows by the coordinates that are measured."""
    instance = norm()

    @cuda.jit
    def embed_rows(points: Array, accepted: Array) -> None:
        for row in range(cuda.grid(1), len(accepted), cuda.gridsize(1)):
            accepted[row] = accepts(instance, points[row])
            embed(instance, points[row], points[row])

    return embed_rows
