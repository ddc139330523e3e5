"""Spaces: the ways to measure a gap along one axis."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import by_type, inline
from .._runtime.lanes import Vector, convert, count_bits, infinity, like, reinterpret, select
from .protocol import Space, clearance, greatest_gap, hide_absent, least_gap

GREATEST_EXACT_INTEGER = 2**53
#: The one uint64 above this marks an empty lane.
GREATEST_INTEGER_KEY = np.uint64(2**64 - 2)


class Flat(NamedTuple):
    pass


class Periodic(NamedTuple):
    """Each axis wraps around after its period, which may be infinite."""

    period: np.ndarray

    def embed(self, given: np.ndarray, point: np.ndarray) -> None:
        for axis in range(len(given)):
            x, period = np.float64(given[axis]), self.period[axis]
            if period < math.inf and not 0 <= x < period:
                x %= period
            point[axis] = 0.0 if x == period else x  # a tiny negative x rounds up to the period

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        direct = abs(x - point[axis])
        return min(direct, self.period[axis] - direct)

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        direct = abs(least_gap(Flat(), low, high, point, axis))
        return min(direct, self.period[axis] - greatest_gap(Flat(), low, high, point, axis))

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        around = self.period[axis] - abs(least_gap(Flat(), low, high, point, axis))
        return min(min(greatest_gap(Flat(), low, high, point, axis), around), self.period[axis] / 2)

    def clearance(self, low: float, high: float, point: np.ndarray, axis: int) -> float:
        rounding = self.period[axis] * 2.0**-50 if self.period[axis] < math.inf else 0.0  # of the way around
        return clearance(Flat(), low, high, point, axis) - rounding


@inline
def _integer_gap(x: Vector, coordinate: float) -> Vector:
    finite = min(max(x, -GREATEST_EXACT_INTEGER), GREATEST_EXACT_INTEGER)
    return reinterpret(abs(convert(finite, np.int64) - np.int64(coordinate)), np.uint64)


class Integers(NamedTuple):
    """Whole coordinates whose keys are too large for float64 to hold, but fit uint64."""

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        return _integer_gap(x, point[axis])

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return _integer_gap(min(max(point[axis], low), high), point[axis])

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return max(_integer_gap(low, point[axis]), _integer_gap(high, point[axis]))

    def clearance(self, low: float, high: float, point: np.ndarray, axis: int) -> float:
        return 0.0  # a float's key would be rounded

    def ordinal_of(self, key: float) -> np.uint64:
        return np.uint64(key) if key < 2.0**64 else GREATEST_INTEGER_KEY

    def key_with_ordinal(self, ordinal: np.uint64) -> np.uint64:
        return ordinal

    def reverse(self, key: Vector) -> Vector:
        return GREATEST_INTEGER_KEY - key

    def hide_absent(self, keys: Vector, present: Vector) -> Vector:
        return select(present, keys, infinity(keys))


class Outside(NamedTuple):
    """Gaps to a box, given as its low corner and then its high one. A point in the box has none."""

    def bitwise(self) -> "Bits":
        return Bits(True)

    def accepts(self, given: np.ndarray) -> bool:
        axes, in_order = len(given) // 2, True
        for axis in range(axes):
            in_order &= given[axis] <= given[axes + axis]
        return in_order

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        return max(max(point[axis] - x, x - point[len(point) // 2 + axis]), 0)

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return max(max(point[axis] - high, low - point[len(point) // 2 + axis]), 0)

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return max(max(point[axis] - low, high - point[len(point) // 2 + axis]), 0)

    def clearance(self, low: float, high: float, point: np.ndarray, axis: int) -> float:
        return min(point[axis] - low, high - point[len(point) // 2 + axis])

    def hide_absent(self, keys: Vector, present: Vector) -> Vector:
        return select(present, keys, math.inf)


class PeriodicOutside(NamedTuple):
    """The same in a periodic space, for a box that does not wrap."""

    period: np.ndarray

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        return least_gap(self, x, x, point, axis)

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        widest = max(point[len(point) // 2 + axis] - low, high - point[axis])
        return min(least_gap(Outside(), low, high, point, axis), self.period[axis] - widest)

    def clearance(self, low: float, high: float, point: np.ndarray, axis: int) -> float:
        return 0.0

    def hide_absent(self, keys: Vector, present: Vector) -> Vector:
        return hide_absent(Outside(), keys, present)


def space_of_boxes(space: Space) -> Outside | PeriodicOutside:
    return PeriodicOutside(space.period) if isinstance(space, Periodic) else Outside()


class Factors(NamedTuple):
    """For inner products, a "gap" is minus the product of two coordinates. Here its sign does matter."""

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        return x * -point[axis]

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return min(low * -point[axis], high * -point[axis])

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return max(low * -point[axis], high * -point[axis])

    def hide_absent(self, keys: Vector, present: Vector) -> Vector:
        return select(present, keys, math.inf)


WORD_BITS = 32


@inline
def _as_words(x: Vector) -> Vector:
    return convert(min(max(x, -(2.0**31)), 2.0**31 - 1), np.int32)  # an empty lane is infinite


@inline
def _varying_bits(low: Vector, high: Vector) -> Vector:
    """The words from `low` to `high` share all bits above the first in which those two differ."""
    varying = low ^ high
    for shift in 1, 2, 4, 8, 16:
        varying = varying | varying >> shift
    return varying


@inline
def _compared_bits(space: "Bits", low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
    """The bits in which `low` differs from the query, and those for which that may not hold throughout."""
    words, query = _as_words(low), like(low, point[axis])
    varying = _varying_bits(words, _as_words(high))
    if space.from_box:
        corner = like(low, point[len(point) // 2 + axis])
        varying = varying | _varying_bits(_as_words(query), _as_words(corner))
    return words ^ _as_words(query), varying


class Bits(NamedTuple):
    """Each coordinate is a word of 32 bits, as a signed integer. A gap counts the bits that differ."""

    from_box: bool  #: whether the query is a box, as in Outside

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        return least_gap(self, x, x, point, axis)

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        differing, varying = _compared_bits(self, low, high, point, axis)
        return convert(count_bits(differing & ~varying), np.float64)

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        differing, varying = _compared_bits(self, low, high, point, axis)
        return convert(count_bits(differing | varying), np.float64)

    def hide_absent(self, keys: Vector, present: Vector) -> Vector:
        return select(present, keys, math.inf)


@by_type
def bitwise(space: Space) -> Bits:
    """This space, for coordinates that are words of bits."""
    return Bits(False)
