"""Spaces: the ways to measure a gap along one axis."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.kernel import by_type, inline
from .._runtime.lanes import Vector, convert, count_bits, infinity, like, reinterpret, select
from .protocol import Space, clearance, greatest_gap, least_gap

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

    def is_from_box(self) -> bool:
        return True

    def accepts(self, given: np.ndarray) -> bool:
        axes, in_order = len(given) // 2, True
        for axis in range(axes):
            in_order &= given[axis] <= given[axes + axis]
        return in_order

    def point_gap(self, x: Vector, point: np.ndarray, axis: int) -> Vector:
        return least_gap(self, x, x, point, axis)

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
    point_gap, hide_absent = Outside.point_gap, Outside.hide_absent  # type: ignore[misc]

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        widest = max(point[len(point) // 2 + axis] - low, high - point[axis])
        return min(least_gap(Outside(), low, high, point, axis), self.period[axis] - widest)

    def clearance(self, low: float, high: float, point: np.ndarray, axis: int) -> float:
        return 0.0


def space_of_boxes(space: Space) -> Outside | PeriodicOutside:
    return PeriodicOutside(space.period) if isinstance(space, Periodic) else Outside()


class Factors(NamedTuple):
    """For inner products, a "gap" is minus the product of two coordinates. Here its sign does matter."""

    point_gap, hide_absent = Outside.point_gap, Outside.hide_absent  # type: ignore[misc]

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return min(low * -point[axis], high * -point[axis])

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        return max(low * -point[axis], high * -point[axis])


WORD_BITS = 32
#: A point has at most 8 * MAX_DIMENSIONS bits. That is below 2**COUNT_BITS, so one float64 holds two counts.
COUNT_BITS = 26


@inline
def _as_words(x: Vector) -> Vector:
    return convert(min(max(x, -(2.0**31)), 2.0**31 - 1), np.int32)  # an empty lane is infinite


@inline
def _bits_between(low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """The bits that all words from `low` to `high` have, and those that any may have.

    They agree in all bits above the first in which those two differ.
    """
    varying = _as_words(low) ^ _as_words(high)
    for shift in 1, 2, 4, 8, 16:
        varying = varying | varying >> shift
    return _as_words(low) & ~varying, _as_words(low) | varying


@inline
def _query_bits(space: "Bits", example: Vector, point: np.ndarray, axis: int) -> tuple[Vector, Vector]:
    low = like(example, point[axis])
    if space.from_box:
        return _bits_between(low, like(example, point[len(point) // 2 + axis]))
    return _bits_between(low, low)


@inline
def _bit_gap(space: "Bits", differing: Vector, shared: Vector) -> Vector:
    gap = convert(count_bits(differing), np.float64)
    return gap + convert(count_bits(shared), np.float64) * 2.0**COUNT_BITS if space.counts_shared else gap


class Bits(NamedTuple):
    """Each coordinate is a word of 32 bits, as a signed integer. A gap counts the bits that differ."""

    from_box: bool  #: whether the query is a box, as in Outside
    #: Whether a gap also counts the bits that both have, above its low COUNT_BITS. More of those is nearer.
    counts_shared: bool
    point_gap, hide_absent = Outside.point_gap, Outside.hide_absent  # type: ignore[misc]

    def least_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        (has, may), (query_has, query_may) = _bits_between(low, high), _query_bits(self, low, point, axis)
        return _bit_gap(self, has & ~query_may | query_has & ~may, may & query_may)

    def greatest_gap(self, low: Vector, high: Vector, point: np.ndarray, axis: int) -> Vector:
        (has, may), (query_has, query_may) = _bits_between(low, high), _query_bits(self, low, point, axis)
        return _bit_gap(self, may & ~query_has | query_may & ~has, has & query_has)


@by_type
def is_from_box(space: Space) -> bool:
    return False
