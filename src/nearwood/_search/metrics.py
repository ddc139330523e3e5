"""The metrics. To add one, write its norm here under `@metric`. No other file lists them.

A norm is a NamedTuple with those methods of `protocol` in which it differs from Manhattan. One that measures
something other than the given coordinates has `embed`. One that does not take every point has `accepts`,
and the reason in `rejects`. One that is `of_bits` gets words of bits, and a twin "packed_" name for bytes.
"""

import math
from collections import ChainMap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._runtime.kernel import as_int, inline
from .._runtime.lanes import Vector, convert, like, reinterpret, select
from .._runtime.powers import power
from .protocol import Norm, Space, combine, divisors_of
from .spaces import COUNT_BITS, WORD_BITS, Bits, Factors, is_from_box

EARTH_RADIUS_KM = 6371.0088
GREATEST_WHOLE_POWER = 4

#: What makes the norm for each `metric=`. Only Minkowski's takes an argument, p.
ALL_NORMS = ChainMap[str, Callable[..., Norm]]({}, {})
#: Those with a space of their own, and those that measure differences. The GPU and the estimators need that.
_IN_OWN_SPACES, NORMS = ALL_NORMS.maps
Maker = TypeVar("Maker", bound=Callable[..., Norm])


def metric(name: str) -> Callable[[Maker], Maker]:
    def register(maker: Maker) -> Maker:
        for prefix in ("", "packed_") if hasattr(maker, "of_bits") else ("",):
            (_IN_OWN_SPACES if hasattr(maker, "space_under") else NORMS)[prefix + name] = maker
        return maker

    return register


@metric("manhattan")
class Manhattan(NamedTuple):
    pass


@metric("chebyshev")
class Chebyshev(NamedTuple):
    def combine(self, total: Vector, term: Vector) -> Vector:
        return max(total, term)


@metric("euclidean")
class Euclidean(NamedTuple):
    def term(self, gap: Vector) -> Vector:
        return gap * gap

    def to_distance(self, key: float) -> float:
        return math.sqrt(key)

    def from_distance(self, distance: float) -> float:
        return distance * distance


@metric("cosine")
class Cosine(NamedTuple):
    """1 - cos is half the squared distance between unit vectors, and that form does not cancel."""

    term = Euclidean.term  # type: ignore[misc]
    rejects = "is all zeros, so it has no direction for the cosine metric"  # type: ignore[misc]

    def divisors_of(self, given: np.ndarray) -> tuple[float, float]:
        greatest = total = 0.0
        for axis in range(len(given)):
            greatest = max(greatest, abs(np.float64(given[axis])))
        for axis in range(len(given)):
            scaled = np.float64(given[axis]) / greatest
            total = combine(self, total, scaled * scaled)  # `+` would be fused on a GPU
        return greatest, math.sqrt(total)

    def embed(self, given: np.ndarray, point: np.ndarray) -> None:
        greatest, length = divisors_of(self, given)
        for axis in range(len(given)):
            point[axis] = np.float64(given[axis]) / greatest / length

    def accepts(self, given: np.ndarray) -> bool:
        axis = 0
        while axis < len(given) and given[axis] == 0:
            axis += 1
        return axis < len(given)

    def to_distance(self, key: float) -> float:
        return min(key / 2, 2.0)

    def from_distance(self, distance: float) -> float:
        return 2 * distance if distance < 2 else math.inf


@metric("haversine")
class Haversine(NamedTuple):
    """An arc on the Earth grows with its chord, the distance between unit vectors."""

    term = Euclidean.term  # type: ignore[misc]
    given_axes, embedded_axes, geographic = 2, 3, True  # type: ignore[misc]
    rejects = (  # type: ignore[misc]
        "has a latitude outside ±90 or a longitude outside ±360 degrees; haversine takes (latitude, "
        "longitude), so are the columns swapped, or does the value mark a missing one?"
    )

    def embed(self, given: np.ndarray, point: np.ndarray) -> None:
        # One place gets one vector, however its longitude is written and also at the poles.
        turned = np.float64(given[1])
        if not -180 <= turned < 180:
            turned = (turned % 360 + 180) % 360 - 180
        latitude, longitude = math.radians(np.float64(given[0])), math.radians(turned)
        ring = math.cos(latitude) if abs(given[0]) < 90 else 0.0
        point[0] = ring * math.cos(longitude)
        point[1] = ring * math.sin(longitude)
        point[2] = math.sin(latitude)

    def accepts(self, given: np.ndarray) -> bool:
        return abs(given[0]) <= 90 and abs(given[1]) <= 360

    def to_distance(self, key: float) -> float:
        return 2 * EARTH_RADIUS_KM * math.asin(min(math.sqrt(key) / 2, 1.0))

    def from_distance(self, distance: float) -> float:
        chord = 2 * math.sin(distance / (2 * EARTH_RADIUS_KM))
        return chord * chord if distance < math.pi * EARTH_RADIUS_KM else math.inf


class WholePower(NamedTuple):
    """Minkowski for a small whole p, by multiplication."""

    p: int

    def term(self, gap: Vector) -> Vector:
        square = gap * gap
        product = square * abs(gap) if self.p & 1 else square
        for _ in range(self.p // 2 - 1):
            product = product * square
        return product

    def to_distance(self, key: float) -> float:
        root = key ** (1 / self.p)
        # 1 / p is rounded, which leaves the cube root of 125 just under 5: a whole root is given exactly.
        whole = product = np.rint(root)
        for _ in range(self.p - 1):
            product *= whole
        return whole if product == key else min(root, whole) if product > key else max(root, whole)

    def from_distance(self, distance: float) -> float:
        return distance ** float(self.p)


class AnyPower(NamedTuple):
    """Minkowski for any p. A total is (g, s) for g**p * s, with g the greatest gap, so nothing overflows."""

    p: float

    def term(self, gap: Vector) -> Any:
        return abs(gap), like(gap, 1)

    def combine(self, total: Any, term: Any) -> Any:
        (before, share), gap = total, term[0]
        greatest = max(before, gap)
        ratio = power(min(before, gap) / max(greatest, 5e-324), self.p)
        return greatest, select(gap > before, share * ratio + 1, share + ratio)

    def to_key(self, total: Any, outward: float) -> Vector:
        return total[0] * power(total[1], 1 / self.p) * (outward * 1e-10 + 1)

    def hide_absent(self, keys: Vector, present: Vector) -> Vector:
        return select(present, keys, math.inf)


@metric("minkowski")
def minkowski(p: float) -> Norm:
    if p in (1, 2, math.inf):
        return {1: Manhattan, 2: Euclidean, math.inf: Chebyshev}[p]()
    return WholePower(int(p)) if p <= GREATEST_WHOLE_POWER and p == int(p) else AnyPower(float(p))


#: Keys are floats from zero up, so they have one bit less than a signed product. They give up the sizes below
#: 2**-600, which count as 0, and those above 2**420, which no coordinates within the limit reach.
_LEAST_PRODUCT_BITS, _ZERO_PRODUCT_BITS = (int(np.float64(x).view(np.int64)) for x in (2.0**-600, 1.0))


@metric("inner_product")
class InnerProduct(NamedTuple):
    """The total is minus the product, so that the largest product has the least key."""

    sizes = 1e60, 1e-60  # type: ignore[misc]  # the limits on the largest coordinate

    def is_distance(self) -> bool:
        return False

    def space_under(self, space: Space) -> Factors:
        return Factors()

    def term(self, gap: Vector) -> Vector:
        return gap

    def to_key(self, total: Vector, outward: float) -> Vector:
        size = max(reinterpret(abs(total), np.int64) - _LEAST_PRODUCT_BITS, 0)
        return reinterpret(select(total < 0, 0 - size, size) + _ZERO_PRODUCT_BITS, np.float64)

    def to_distance(self, key: float) -> float:
        steps = _ZERO_PRODUCT_BITS - reinterpret(key, np.int64)
        size = reinterpret(abs(steps) + _LEAST_PRODUCT_BITS, np.float64)
        return size if steps > 0 else -size if steps < 0 else 0.0

    def least_key_beyond(self, gap: float) -> float:
        return 0.0


@inline
def _pack(given: np.ndarray, column_bits: int, point: np.ndarray) -> None:
    """Fill each word from its lowest bit up."""
    columns = WORD_BITS // column_bits
    for axis in range(len(point)):
        word = 0
        for place in range(min(columns, len(given) - axis * columns)):
            word |= as_int(given[axis * columns + place]) << place * column_bits
        point[axis] = np.int32(word)


class Packing(NamedTuple):
    """Embeds the points of any norm of bits."""

    column_bits: int  #: 1 for booleans, 8 for bytes

    @property
    def rejects(self) -> str:
        if self.column_bits == 1:
            return (
                "has a value other than 0 and 1, but the {metric} metric takes booleans; for bytes of eight "
                "bits each, as from np.packbits, use metric='packed_{metric}'"
            )
        return (
            "has a value that is no byte from 0 to 255, which the {metric} metric takes; for int8, pass "
            "array.view(np.uint8)"
        )

    def embed(self, given: np.ndarray, point: np.ndarray) -> None:
        _pack(given, 1, point) if self.column_bits == 1 else _pack(given, 8, point)  # constants unroll

    def accepts(self, given: np.ndarray) -> bool:
        fits = True
        for column in range(len(given)):
            x = np.float64(given[column])
            fits &= x == np.int64(min(max(x, 0.0), (1 << self.column_bits) - 1.0))
        return fits


@metric("hamming")
class Hamming(NamedTuple):
    of_bits = True  # type: ignore[misc]

    def space_under(self, space: Space) -> Bits:
        return Bits(is_from_box(space), False)

    def least_key_beyond(self, gap: float) -> float:
        return min(gap, 1.0)


@metric("jaccard")
class Jaccard(NamedTuple):
    """Of the bits that either point has, the share that differ, or 0 if there are none.

    Both counts are below 2**26, so unequal fractions are over 2**-52 apart, and rounding keeps their order.
    """

    of_bits = True  # type: ignore[misc]

    def space_under(self, space: Space) -> Bits:
        return Bits(is_from_box(space), True)

    def to_key(self, total: Vector, outward: float) -> Vector:
        shared = convert(convert(total * 2.0**-COUNT_BITS, np.int32), np.float64)
        differing = total - shared * 2.0**COUNT_BITS
        return differing / max(differing + shared, 1.0)

    def least_key_beyond(self, gap: float) -> float:
        return min(gap, 2.0**-COUNT_BITS)


def sums_like(norm: Norm, *others: type) -> bool:
    """Whether its keys are made as those of one of these classes are, so that their bounds hold for it."""
    methods = "term", "combine", "to_key", "space_under"
    ours, *theirs = ([getattr(each, name, None) for name in methods] for each in (type(norm), *others))
    return ours in theirs


def every_norm() -> list[Norm]:
    """An example of each class."""
    plain = (maker() for maker in dict.fromkeys(ALL_NORMS.values()) if maker is not minkowski)
    return [*plain, WholePower(3), AnyPower(1.5)]


#: The norms that rank integers exactly.
INTEGER_NORMS = Euclidean, Manhattan, Chebyshev
