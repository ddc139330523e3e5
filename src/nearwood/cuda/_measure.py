"""The CPU's metric definitions, compiled for the device.

Keys are those of `_search.measure`: smaller is better in both directions, and a box's key bounds
those of its points exactly. The one difference is how floats are added. The compiler would fuse
`total + gap * gap` and round once, where the CPU rounds twice; it never fuses `dadd_rn`.
"""

import math
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.cuda.libdevice import dadd_rn, double_as_longlong, longlong_as_double

from .._search import protocol
from .._search.integers import needs_integer_keys
from .._search.measure import reach_of
from .._search.spaces import GREATEST_INTEGER_KEY, Flat, Integers
from ._device import Array, on_device

#: Up to this many axes, kernels are compiled for their number and keep a query in registers.
MOST_FIXED_AXES = 8
_AXES_AT_ONCE = 8
_GREATEST_FLOAT = float(np.finfo(np.float64).max)
#: Shared functions start with a norm or a space. Here it is chosen before compiling, and this stands in.
IT = 0


def _ported(function: Any, **callees: Any) -> Any:
    """`function` for the device, calling these in place of the CPU's helpers of the same names."""
    return on_device(FunctionType(function.__code__, function.__globals__ | callees))


def _method(owner: type, name: str, **callees: Any) -> Any:
    return _ported(getattr(owner, name, getattr(protocol, name)), **callees)


@on_device
def _unfused_sum(_: int, total: float, term: float) -> float:
    return dadd_rn(total, term)


@on_device
def _negative(_: int, key: float) -> float:
    return -key


@on_device
def _integer_gap(x: float, coordinate: float) -> np.uint64:
    return np.uint64(abs(np.int64(x) - np.int64(coordinate)))


@on_device
def _bits_of(key: float, _: type) -> np.uint64:
    return np.uint64(double_as_longlong(key))


@on_device
def _float_with(bits: np.uint64, _: type) -> float:
    return longlong_as_double(np.int64(bits))


# Functions, since numba-cuda-mlir cannot capture an integer of 2**63 or more in a closure.
_last_float, _beyond_floats = on_device(lambda: _GREATEST_FLOAT), on_device(lambda: math.inf)
_last_integer, _beyond_integers = on_device(lambda: GREATEST_INTEGER_KEY), on_device(lambda: ~np.uint64(0))


class Metric(NamedTuple):
    """What a kernel is compiled for."""

    norm: type
    axes: int  #: 0 for any number
    integers: bool = False
    far: bool = False

    @property
    def key_type(self) -> Any:
        return np.uint64 if self.integers else np.float64

    @property
    def last_key(self) -> Any:
        return GREATEST_INTEGER_KEY if self.integers else _GREATEST_FLOAT


def metric_for(norm: type, axes: int, integers: bool = False, far: bool = False) -> Metric:
    return Metric(norm, axes if axes <= MOST_FIXED_AXES else 0, integers, far)


def missing_distance_for(far: bool) -> float:
    return -math.inf if far else math.inf


class Measures(NamedTuple):
    """Device functions. Points and boxes are rows of flat arrays; a box is its low, then its high corner."""

    point_key: Any  #: (points, position, query, reach)
    box_key: Any  #: (boxes, node, query, reach)
    greatest_key: Any  #: (boxes, node, query), never reversed
    worst_key: Any  #: (reach): the greatest key that a candidate can have
    distance_of: Any  #: (key)
    beyond: Any  #: (): the key of what is no candidate
    missing_distance: float


@cache
def measures(metric: Metric) -> Measures:
    norm, fixed_axes, integers, far = metric
    space = Integers if integers else Flat
    term, to_distance = _method(norm, "term"), _method(norm, "to_distance")
    combine = _method(norm, "combine") if integers or hasattr(norm, "combine") else _unfused_sum
    point_gap = _method(space, "point_gap", _integer_gap=_integer_gap)
    greatest_gap = _method(space, "greatest_gap", _integer_gap=_integer_gap)
    reverse = _method(Integers, "reverse") if integers else _negative
    last_key, beyond = (_last_integer, _beyond_integers) if integers else (_last_float, _beyond_floats)

    def summed(gap_at: Any, width: int) -> Any:
        @on_device
        def key(array: Array, row: int, query: Array) -> Any:
            axes = fixed_axes if fixed_axes else len(query)
            start = row * axes * width
            total = term(IT, gap_at(array, start, axes, query, 0))
            axis = 1
            while not fixed_axes and axis + _AXES_AT_ONCE <= axes:  # so that the waits for memory overlap
                for ahead in range(_AXES_AT_ONCE):
                    total = combine(IT, total, term(IT, gap_at(array, start, axes, query, axis + ahead)))
                axis += _AXES_AT_ONCE
            while axis < axes:  # the compiler makes slow code of a `range` that it cannot unroll
                total = combine(IT, total, term(IT, gap_at(array, start, axes, query, axis)))
                axis += 1
            return total

        return key

    @on_device
    def to_point(points: Array, start: int, axes: int, query: Array, axis: int) -> Any:
        return point_gap(IT, np.float64(points[np.uint64(start + axis)]), query, axis)

    @on_device
    def to_near_side(boxes: Array, start: int, axes: int, query: Array, axis: int) -> Any:
        """The gap to the nearest coordinate that a point in the box can have. float32 clamps much faster."""
        low, high = boxes[np.uint64(start + axis)], boxes[np.uint64(start + axes + axis)]
        return point_gap(IT, np.float64(min(max(boxes.dtype.type(query[axis]), low), high)), query, axis)

    @on_device
    def to_far_side(boxes: Array, start: int, axes: int, query: Array, axis: int) -> Any:
        low, high = boxes[np.uint64(start + axis)], boxes[np.uint64(start + axes + axis)]
        return greatest_gap(IT, np.float64(low), np.float64(high), query, axis)

    plain_key, least_key, greatest_key = summed(to_point, 1), summed(to_near_side, 2), summed(to_far_side, 2)

    @on_device
    def point_key(points: Array, position: int, query: Array, reach: Any) -> Any:
        key = plain_key(points, position, query)
        if far:
            return reverse(IT, key) if key <= reach else beyond()
        return key

    @on_device
    def box_key(boxes: Array, node: int, query: Array, reach: Any) -> Any:
        if not far:
            return least_key(boxes, node, query)
        if reach < last_key() and least_key(boxes, node, query) > reach:
            return beyond()
        return reverse(IT, min(greatest_key(boxes, node, query), reach))

    @on_device
    def worst_key(reach: Any) -> Any:
        return last_key() if far else reach

    @on_device
    def distance_of(key: Any) -> float:
        return to_distance(IT, np.float64(reverse(IT, key) if far else key))

    return Measures(
        point_key, box_key, greatest_key, worst_key, distance_of, beyond, missing_distance_for(far)
    )


@cache
def reach_kernel(norm: type, integers: bool) -> Any:
    """Gives the greatest key within each radius."""
    space = Integers if integers else Flat
    reach = _ported(
        reach_of,
        key_number=_method(space, "key_number", reinterpret=_bits_of),
        numbered_key=_method(space, "numbered_key", reinterpret=_float_with),
        to_distance=_method(norm, "to_distance"),
        from_distance=_method(norm, "from_distance"),
    )

    @cuda.jit
    def find_reaches(radii: Array, reaches: Array) -> None:
        for row in range(cuda.grid(1), len(reaches), cuda.gridsize(1)):
            reaches[row] = reach((IT, IT), radii[row])

    return find_reaches


@cache
def integer_rows_kernel(norm: type) -> Any:
    """Marks the queries that need integer keys, given the box of all points."""
    needs = _ported(needs_integer_keys, term=_method(norm, "term"), combine=_method(norm, "combine"))

    @cuda.jit
    def mark_integer_rows(low: Array, high: Array, queries: Array, marks: Array) -> None:
        for row in range(cuda.grid(1), len(marks), cuda.gridsize(1)):
            marks[row] = needs(IT, low, high, queries[row])

    return mark_integer_rows


@cache
def embed_kernel(norm: type) -> Any:
    """Replaces float64 rows by the coordinates that are measured."""
    embed = _method(norm, "embed", divisors_of=_method(norm, "divisors_of", combine=_unfused_sum))

    @cuda.jit
    def embed_rows(points: Array, accepted: Array) -> None:
        for row in range(cuda.grid(1), len(accepted), cuda.gridsize(1)):
            accepted[row] = embed(IT, points[row], points[row])

    return embed_rows
