"""A statistic of the neighbours' values for each query."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core.allowed import Allowed
from .._core.limits import require_room
from .._core.store import Store
from .._core.validate import as_choice, as_numbers, as_size
from .._runtime.kernel import Kernel, inline
from .._runtime.lanes import Vector, lane, load_up_to, select, splat
from .._runtime.views import as_kernel_array
from .._search.kernel_sums import KernelShape, heights_at
from .all_points import require_distances
from .kernel_shapes import KERNEL_SHAPES, checked_bandwidth
from .neighbourhoods import fold_all, search_around

STATS, WEIGHTS = ("mean", "sum", "std", "min", "max"), ("uniform", "distance", *KERNEL_SHAPES)
_BYTES_TO_ORDER = 24  # for each query
_MEAN, _SUM, _STD, _MIN, _MAX = range(len(STATS))
_LANES = 8
#: Of some values: their weight; their sum, mean (for _STD) or extreme; and their summed squared deviations.
Summary = tuple[float, float, float]


@inline
def _read(table: np.ndarray, place: int, column: int) -> Summary:
    """A cell is a summary, or one plain value."""
    if table.shape[2] == 1:
        return 1.0 - math.isnan(table[place, column, 0]), table[place, column, 0], 0.0
    return table[place, column, 0], table[place, column, 1], table[place, column, 2]


@inline
def _merged(stat: int, old: Summary, new: Summary) -> Summary:
    (weight, value, spread), (added, other, other_spread) = old, new
    if not (weight and added):
        return new if added else old
    if stat == _STD:  # Chan, Golub and LeVeque's update, which does not cancel
        step = (other - value) * (added / (weight + added))
        return weight + added, value + step, spread + other_spread + (other - value) * step * weight
    value = value + other if stat <= _SUM else min(value, other) if stat == _MIN else max(value, other)
    return weight + added, value, 0.0


@Kernel
def sum_up_piles(stat: int, values: np.ndarray, piles: np.ndarray, table: np.ndarray) -> None:
    """In thirds of a table of zeros: each pile, each point's pile less the point, and each pile backwards."""
    for step in range(2 * len(values)):
        place = min(step, 2 * len(values) - 1 - step)
        total, others = piles[place] + 2 * len(values) * (place != step), len(values) + place
        for column in range(values.shape[1]):
            for row, new in (others, _read(table, total, column)), (total, _read(values, place, column)):
                merged = _merged(stat, _read(table, row, column), new)
                table[row, column, 0], table[row, column, 1], table[row, column, 2] = merged


class Statistic(NamedTuple):
    results: np.ndarray
    table: np.ndarray  #: [place, column, field]
    own_piles: np.ndarray | None  #: by row, where stored points search among piles
    stat: int
    power: float  #: of inverse distances, or 0
    bandwidth: float  #: of the kernel, or 0
    kernel: KernelShape

    def fold_row(self, row: int, places: np.ndarray, distances: np.ndarray) -> None:
        own = -1 if self.own_piles is None else self.own_piles[row]
        for column in range(self.table.shape[1]):
            total, nearest, origin = (0.0, math.nan, 0.0), math.nan, 0.0
            heights, start = splat(1.0, _LANES), -_LANES
            for i in range(len(places)):
                place = len(self.results) + row if places[i] == own else places[i]
                count, value, spread = _read(self.table, place, column)
                if count and math.isnan(nearest):  # the first value
                    total, nearest, origin = (0.0, 0.0, 0.0), distances[i], value
                weight = _inverse(self, distances[i], nearest) if count and self.power else 1.0
                if count and self.bandwidth:
                    if i >= start + _LANES:
                        heights, start = _heights(self, load_up_to(distances, i, _LANES), nearest), i
                    weight = lane(heights, i - start)
                value = value - origin if self.stat == _STD else value * weight
                total = _merged(self.stat, total, (count * weight, value, spread * weight))
            weight, value, spread = total
            value = math.sqrt(spread / weight) if self.stat == _STD else value
            self.results[row, column] = value / weight if self.stat == _MEAN else value


@inline
def _inverse(fold: Statistic, distance: float, nearest: float) -> float:
    """Except in a sum, a weight is relative to that of the nearest value, so that far ones do not vanish."""
    x = (1.0 if fold.stat == _SUM else nearest) / distance if nearest else 1.0 * (distance == 0)
    return x if fold.power == 1 else x * x if fold.power == 2 else x**fold.power


@inline
def _heights(fold: Statistic, distances: Vector, nearest: float) -> Vector:
    """Likewise, for the kernels that never end."""
    origin = nearest if fold.kernel.halvings and fold.stat != _SUM else 0.0
    x = (distances - origin) / fold.bandwidth
    x = x if fold.kernel.power == 1 else x * (distances + origin) / fold.bandwidth
    heights = heights_at(fold.kernel, x)
    return heights if fold.kernel.halvings else select(distances < fold.bandwidth, heights, 0)


def aggregate(
    store: Store, queries: Any, values: Any, k: Any, r: Any, stat: str, weights: str, power: Any,
    bandwidth: Any, allowed: Any,
) -> Any:  # fmt: skip
    code = STATS.index(as_choice(stat, STATS, "stat"))
    kernel = KERNEL_SHAPES.get(as_choice(weights, WEIGHTS, "weights"))
    if (power is not None and weights != "distance") or (bandwidth is not None and not kernel):
        raise ValueError(f"power goes with weights='distance' and bandwidth with a kernel; got {weights!r}")
    power = as_size(1 if power is None else power, "power") if weights == "distance" else 0.0
    bandwidth = checked_bandwidth(bandwidth) if kernel else 0.0
    power, bandwidth = (power, bandwidth) if code < _MIN else (0.0, 0.0)  # extremes have no weights
    weighting = power, bandwidth, kernel or KERNEL_SHAPES["tophat"]
    with store.reading() as reading:
        contents, count = reading.contents, len(reading.contents.index)
        if weights != "uniform":
            require_distances(reading, f"weights={weights!r}")
        given = as_numbers(contents.in_order(values, "values"), "values")
        if given.shape[:1] != (count,) or given.ndim > 2:
            raise ValueError(f"values must have shape ({count},) or ({count}, c), not {given.shape}")
        require_room(count, 8 * (columns := math.prod(given.shape[1:])))
        table = as_kernel_array(given, np.float64).reshape(count, columns, 1)
        search, piles = search_around(reading, queries, k, r, allowed)
        require_room(search.rows + (9 * count if piles else 0), _BYTES_TO_ORDER + 8 * columns)
        if piles and allowed is not None:
            flags = Allowed(contents, allowed).flags()[contents.index.numbers()]
            table = np.where(flags[:, None], table, math.nan)
        if piles:
            plain, table = table, np.zeros((3 * count, columns, 3))
            sum_up_piles(code, plain, piles.of_row, table)
        results, own = np.empty((search.rows, columns)), piles.of_row if piles and queries is None else None
        fold_all(Statistic(results, table, own, code, *weighting), search, own is None)
    return results.reshape((*search.shape, *given.shape[1:]))[()]
