"""A tree's metric settings, checked, and the coordinates that they make of given points.

This is the home of which points a metric takes, for the stored ones and for queries alike.
"""

import math
import numbers
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from .._runtime.kernel import Kernel
from .._runtime.threads import in_slices
from .._runtime.views import as_kernel_array, row_of
from .._search.measure import Metric, Near
from .._search.metrics import ALL_NORMS, INTEGER_NORMS, AnyPower, Euclidean, Packing, WholePower
from .._search.protocol import Norm, Space, accepts, embed
from .._search.spaces import GREATEST_EXACT_INTEGER, WORD_BITS, Flat, Periodic
from .validate import as_choice, as_numbers, check_coordinates, place_of

_COORDINATES_PER_CALL = 1 << 16
_BELOW_ROUNDING = GREATEST_EXACT_INTEGER - 1.0  # a larger integer may have been rounded on its way to a float
_PLAIN_SETTINGS = {type(None), int, float}


@Kernel
def embed_rows(embedder: Norm | Space, given: np.ndarray, points: np.ndarray) -> None:
    for row in range(len(given)):
        embed(embedder, row_of(given, row), row_of(points, row))


@Kernel
def count_accepted(embedder: Norm | Space, given: np.ndarray) -> int:
    """The rows before the first that is refused."""
    row = 0
    while row < len(given) and accepts(embedder, row_of(given, row)):
        row += 1
    return row


def _checked_p(metric: str, p: Any) -> float | None:
    if metric != "minkowski":
        if p is not None:
            raise ValueError(f"p goes with metric='minkowski', not with {metric!r}")
        return None
    if p is None:
        return 2.0
    if isinstance(p, bool) or not isinstance(p, numbers.Real):
        raise TypeError(f"p must be a number, not {p!r:.60}")
    with suppress(OverflowError):
        if float(p) >= 1:
            return float(p)
    raise ValueError(f"p must be at least 1 and fit a float, not {p!s:.60}")


def _checked_period(period: Any, axes: int, limit: float) -> np.ndarray:
    periods = as_numbers(period, "period").astype(np.float64)
    if periods.shape not in ((), (axes,)):
        raise ValueError(
            f"period must be one number or one for each of the {axes} columns, not shape {periods.shape}"
        )
    if not all(1 / limit <= side <= limit or side == math.inf for side in periods.ravel().tolist()):
        raise ValueError(
            f"period must be positive, from {1 / limit:.0e} to {limit:.0e}, or inf for an axis that does not "
            f"wrap; got {period!r:.60}"
        )
    return np.full(axes, periods)


class Geometry:
    def __init__(
        self,
        axes: int,
        metric: Any,
        p: Any = None,
        period: Any = None,
        limits_are_keys: bool = False,
        rescaled: bool = False,
    ) -> None:
        """With `rescaled`, a Minkowski sum is scaled by its greatest gap, so that no size is out of range."""
        self.axes, self.metric = axes, as_choice(metric, ALL_NORMS, "metric")
        self.p = _checked_p(metric, p)
        maker: Any = AnyPower if rescaled and self.p is not None else ALL_NORMS[metric]
        self.norm: Any = maker() if self.p is None else maker(self.p)
        self.limits_are_keys, self.rescaled = limits_are_keys, rescaled
        self.geographic: bool = getattr(self.norm, "geographic", False)
        if (needed := getattr(self.norm, "given_axes", axes)) != axes:
            raise ValueError(f"the {metric} metric takes points with {needed} columns, not {axes}")
        self.embedded_axes: int = getattr(self.norm, "embedded_axes", axes)
        self.is_distance = Metric(self.norm, Flat(), Near()).is_distance
        #: What changes coordinates before they are measured, if anything.
        self.embedder: Any = self.norm if hasattr(self.norm, "embed") else None
        self.bits = 0  #: of a point, where it is measured and stored as words of them
        if hasattr(self.norm, "of_bits"):
            self.embedder = Packing(8 if metric.startswith("packed_") else 1)
            self.bits = axes * self.embedder.column_bits
            self.embedded_axes = -(-self.bits // WORD_BITS)
        self.refuses_some = hasattr(self.embedder, "accepts")

        # Powers of gaps must neither overflow in a sum, nor all underflow.
        power = self.norm.p if isinstance(self.norm, WholePower) else 2
        self.limit, self.least_scale = 10.0 ** (300 // power), 10.0 ** -(280 // power)
        #: For a stored coordinate other than 0. Between smaller ones, the power of a gap could vanish.
        self.least_size = 10.0 ** -(240 // power) if power > 2 else 0.0
        self.limit, self.least_scale = getattr(self.norm, "sizes", (self.limit, self.least_scale))
        if self.embedder is not None:
            self.limit, self.least_scale = float(np.finfo(np.float64).max), 0.0

        self.period, self.space = None, Flat()  # type: np.ndarray | None, Any
        if period is not None:
            if self.embedder is not None or not self.is_distance:
                raise ValueError(f"period cannot be combined with the {metric} metric")
            self.period = _checked_period(period, axes, self.limit)
            self.embedder = self.space = Periodic(self.period)
        self.ranks_integers = isinstance(self.norm, INTEGER_NORMS) and self.embedder is None
        self.nearness = Metric(self.norm, self.space, Near())
        #: Its plans as the relay takes them, for each engine and storage type. The stores fill these.
        self.relays: dict[tuple[type, np.dtype], dict] = {}

    def __reduce__(self) -> tuple:
        return Geometry, (self.axes, self.metric, self.p, self.period, self.limits_are_keys, self.rescaled)

    def check_points(self, points: np.ndarray, name: str, magnitude: float = 0.0, workers: int = 1) -> float:
        """Check points that join others of this greatest coordinate size. Gives the new such size."""
        found = check_coordinates(points, name, self.limit, 0, workers)
        magnitude = found if found > magnitude else magnitude
        if magnitude < self.least_scale:
            self.check_magnitude(magnitude, name)
        if self.refuses_some and isinstance(points, np.ndarray):  # a GPU checks its own as it embeds them
            self.check_accepted(points, name)
        least = self.least_size
        if least and (tiny := (points != 0) & (np.abs(points, dtype=np.float64) < least)).any():
            raise ValueError(
                f"{place_of(name, points.shape, int(tiny.argmax()))} is {points.flat[tiny.argmax()]:g}, "
                f"outside the supported range for p={self.p:g}, which is 0 or a size from "
                f"{self.least_size:.0e} to {self.limit:.0e}; rescale or round the data"
            )
        return magnitude

    def check_magnitude(self, magnitude: float, name: str) -> None:
        if 0 < magnitude < self.least_scale:
            raise ValueError(
                f"the largest coordinate of {name} is {magnitude:g}, outside the supported range of "
                f"{self.least_scale:.0e} to {self.limit:.0e}; rescale the data"
            )

    def check_accepted(self, points: np.ndarray, name: str, first_row: int = 0) -> None:
        """Refuse the finite points that the norm has no place for, such as a zero vector under cosine."""
        if not self.refuses_some:
            return
        grain = 1 + _COORDINATES_PER_CALL // self.axes
        dtype = np.promote_types(points.dtype, np.float32)
        for start in range(0, len(points), grain):
            some = as_kernel_array(points[start : start + grain], dtype)
            if (accepted := count_accepted(self.embedder, some)) < len(some):
                raise self.refusal(first_row + start + accepted, name)

    def refusal(self, row: int, name: str) -> ValueError:
        return ValueError(f"row {row} of {name} {self.embedder.rejects.format(metric=self.metric)}")

    def embed(self, points: np.ndarray, workers: int) -> np.ndarray:
        """The coordinates that are measured for these checked points."""
        if self.embedder is None:
            return points
        embedded, grain = np.empty((len(points), self.embedded_axes)), 1 + _COORDINATES_PER_CALL // self.axes

        def embed_some(rows: slice) -> None:
            embed_rows(self.embedder, as_kernel_array(points[rows], np.float64), embedded[rows])

        in_slices(embed_some, len(points), workers, grain)
        return embedded

    def unpacked(self, words: np.ndarray) -> np.ndarray:
        """The given points, from the words of bits that `embed` made of them."""
        columns = words.astype("<i4", order="C").view(np.uint8)
        if self.bits == self.axes:
            columns = np.unpackbits(columns, axis=1, bitorder="little")
        return columns[:, : self.axes].astype(np.float32)

    def integer_limit(self, dtype: np.dtype, magnitude: float) -> float:
        """The size of whole query up to which float keys are right, for points of this type and size."""
        if dtype.kind == "f" or not self.ranks_integers:
            return _BELOW_ROUNDING
        share = GREATEST_EXACT_INTEGER // self.axes - 1
        return (math.isqrt(share) if isinstance(self.norm, Euclidean) else share) - magnitude


_shared_geometry = lru_cache(64, typed=True)(Geometry)


def geometry_of(axes: int, metric: Any, p: Any = None, period: Any = None, **options: bool) -> Geometry:
    """Trees with the same plain settings share one, and with it their plans."""
    plain = type(metric) is str and {type(p), type(period)} <= _PLAIN_SETTINGS
    return (_shared_geometry if plain else Geometry)(axes, metric, p, period, **options)
