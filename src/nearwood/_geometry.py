"""A tree's metric settings, checked, and the coordinates that they make of given points."""

import math
import numbers
from contextlib import suppress
from typing import Any

import numpy as np

from ._runtime.compiler import Kernel
from ._runtime.threads import in_parallel
from ._runtime.views import as_kernel_array, row_of
from ._search.metrics import INTEGER_NORMS, NORMS, Euclidean, WholePower
from ._search.protocol import embed
from ._search.spaces import GREATEST_EXACT_INTEGER, Flat, Periodic
from ._validate import as_choice, as_numbers, check_coordinates, place_of

_COORDINATES_PER_CALL = 1 << 16


@Kernel
def _embed_rows(embedder: Any, given: np.ndarray, points: np.ndarray, accepted: np.ndarray) -> None:
    for row in range(len(given)):
        accepted[row] = embed(embedder, row_of(given, row), row_of(points, row))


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
    def __init__(self, axes: int, metric: Any, p: Any = None, period: Any = None) -> None:
        self.axes, self.metric = axes, as_choice(metric, NORMS, "metric")
        self.p = _checked_p(metric, p)
        self.norm = NORMS[metric]() if self.p is None else NORMS[metric](self.p)
        if getattr(self.norm, "given_axes", axes) != axes:
            raise ValueError(
                f"the {metric} metric takes points with {self.norm.given_axes} columns, not {axes}"
            )
        self.embedded_axes: int = getattr(self.norm, "embedded_axes", axes)
        #: The norm or space that changes coordinates before they are measured, if any.
        self.embedder: Any = self.norm if hasattr(self.norm, "embed") else None

        # Powers of gaps must neither overflow in a sum, nor all underflow.
        power = self.norm.p if isinstance(self.norm, WholePower) else 2
        self.limit, self.least_scale = 10.0 ** (300 // power), 10.0 ** -(280 // power)
        #: For a stored coordinate other than 0. Between smaller ones, the power of a gap could vanish.
        self.least_size = 10.0 ** -(240 // power) if power > 2 else 0.0
        if self.embedder is not None:
            self.limit, self.least_scale = float(np.finfo(np.float64).max), 0.0

        self.period, self.space = None, Flat()  # type: np.ndarray | None, Any
        if period is not None:
            if self.embedder is not None:
                raise ValueError(f"period cannot be combined with the {metric} metric")
            self.period = _checked_period(period, axes, self.limit)
            self.embedder = self.space = Periodic(self.period)
        self.ranks_integers = isinstance(self.norm, INTEGER_NORMS) and self.embedder is None

    def check_points(self, points: np.ndarray, name: str, magnitude: float = 0.0, workers: int = 1) -> float:
        """Check points that join others of this greatest coordinate size. Gives the new such size."""
        magnitude = max(magnitude, check_coordinates(points, name, self.limit, workers=workers))
        self.check_magnitude(magnitude, name)
        if (
            self.least_size
            and (tiny := (points != 0) & (np.abs(points, dtype=np.float64) < self.least_size)).any()
        ):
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

    def embed(self, points: np.ndarray, name: str, workers: int, first_row: int = 0) -> np.ndarray:
        """The float64 coordinates that are measured for these checked points, given an embedder."""
        embedded, accepted = np.empty((len(points), self.embedded_axes)), np.empty(len(points), np.bool_)
        grain = 1 + _COORDINATES_PER_CALL // self.axes

        def step(start: int, stop: int) -> int:
            rows = slice(start, min(stop, start + grain))
            _embed_rows.keyed(
                type(self.embedder),
                self.embedder,
                as_kernel_array(points[rows], np.float64),
                embedded[rows],
                accepted[rows],
            )
            return rows.stop

        in_parallel(step, 0, len(points), workers, grain)
        self.refuse_rows(accepted, name, first_row)
        return embedded

    def refuse_rows(self, accepted: np.ndarray, name: str, first_row: int = 0) -> None:
        if np.count_nonzero(accepted) < len(accepted):  # quicker than `all` on a few
            raise ValueError(f"row {first_row + accepted.argmin()} of {name} {self.embedder.rejects}")

    def float_exact_limit(self, magnitude: float) -> float:
        """The size of integer query up to which float64 keys are exact, for points up to `magnitude`."""
        share = GREATEST_EXACT_INTEGER // self.axes - 1
        return (math.isqrt(share) if isinstance(self.norm, Euclidean) else share) - magnitude
