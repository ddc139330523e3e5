"""A collector that sums a density's kernel over the points in reach.

Each height is rounded to a multiple of 2**-52 and added as an integer. So the sum does not depend on the
order in which an engine meets the points, and a point whose height rounds to zero may be skipped.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import inline, outline
from .._runtime.lanes import (
    Vector,
    bits,
    gather,
    lane_sum,
    last,
    load,
    lowest_bit,
    reinterpret,
    select,
    splat,
    square_root,
    store,
)
from .._runtime.powers import polynomial, power_of_two
from .._runtime.views import on_stack
from .measure import Metric
from .protocol import LEAF, NO_POINT, NOT_STORED, Key, Norm, Query, to_distance

FRACTION_BITS = 52
_BITS_OF_ONE = int(np.float64(1).view(np.int64))
_FRACTION = 2**FRACTION_BITS - 1
_HALF_BITS = FRACTION_BITS // 2
_LOW_HALF = 2**_HALF_BITS - 1


class KernelShape(NamedTuple):
    """With x = (distance / bandwidth) ** power: 2 ** (-halvings * x), or else a polynomial in x up to 1."""

    power: int
    halvings: float
    coefficients: np.ndarray  #: from the highest power down


@inline
def heights_at(shape: KernelShape, x: Vector) -> Vector:
    return power_of_two(x * -shape.halvings) if shape.halvings else max(polynomial(x, shape.coefficients), 0)


@outline
def _distances_of(norm: Norm, keys: Vector, lanes: int) -> Vector:
    values = on_stack(0.0, LEAF)
    store(values, 0, keys)
    while lanes:
        values[lowest_bit(lanes)] = to_distance(norm, values[lowest_bit(lanes)])
        lanes &= lanes - 1
    return load(values, 0, LEAF)


@inline
def _raised(collector: "KernelSum", keys: Vector, lanes: int) -> Vector:
    """In these lanes, the distances to the kernel's power."""
    if collector.keys_are_squares:
        return keys if collector.shape.power == 2 else square_root(keys)
    distances = _distances_of(collector.norm, keys, lanes)
    return distances * distances if collector.shape.power == 2 else distances


class _Summing(NamedTuple):
    worst_key: Key
    worst_number: int
    nearest: float  #: the raised distance that has a height of one
    whole: int
    fraction: int


class KernelSum(NamedTuple):
    """Writes the logarithm of each row's sum."""

    logs: np.ndarray
    shape: KernelShape
    scale: float  #: 1 / bandwidth ** power
    norm: Norm
    keys_are_squares: bool
    #: Under an endless kernel, each row's least key. Heights are relative to its height, so none underflows.
    nearest: np.ndarray | None
    weights: np.ndarray | None  #: a column, by point number, from 0 to 1
    sizes: np.ndarray | None  #: a column, by point number: how many copies each point stands for

    def begin(self, query: Query, worst: Key) -> _Summing:
        key = 0.0 if self.nearest is None else self.nearest[query.row]
        own_copies = 0 if self.sizes is None or query.own == NOT_STORED else self.sizes[query.own, 0] - 1
        return _Summing(worst, NO_POINT, last(_raised(self, splat(key, LEAF), 1 << LEAF - 1)), own_copies, 0)

    def offer(self, state: _Summing, query: Query, keys: Vector, numbers: Vector) -> _Summing:
        in_reach = keys <= query.reach
        if not bits(in_reach):
            return state
        x = (_raised(self, keys, bits(in_reach)) - state.nearest) * self.scale
        heights = heights_at(self.shape, x)
        if self.weights is not None:
            heights = heights * gather(self.weights, min(numbers, len(self.weights) - 1), 0)
        steps = reinterpret(select(in_reach, heights, 0) + 1, np.int64) - _BITS_OF_ONE
        whole, fraction = state.whole, state.fraction
        if self.sizes is not None:  # by halves, so that no product overflows
            sizes = gather(self.sizes, min(numbers, len(self.sizes) - 1), 0)
            high, steps = lane_sum((steps >> _HALF_BITS) * sizes), (steps & _LOW_HALF) * sizes
            whole, fraction = whole + (high >> _HALF_BITS), fraction + ((high & _LOW_HALF) << _HALF_BITS)
        fraction += lane_sum(steps)
        whole += fraction >> FRACTION_BITS
        return _Summing(state.worst_key, NO_POINT, state.nearest, whole, fraction & _FRACTION)

    def finish(self, state: _Summing, metric: Metric, query: Query) -> None:
        total = state.whole + state.fraction * 2.0**-FRACTION_BITS
        halvings_of_nearest = state.nearest * self.scale * self.shape.halvings
        self.logs[query.row] = math.log(total) - halvings_of_nearest * math.log(2)
