"""Puts columns on a common scale."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SCALINGS = "zscore", "minmax", "none"
_ROUNDING = 4 * np.finfo(np.float64).eps


class Scaling(NamedTuple):
    offsets: np.ndarray
    factors: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        scaled = points - self.offsets
        scaled *= self.factors
        return scaled

    def weighted(self, column_weights: Sequence[float] | None) -> "Scaling":
        return self if column_weights is None else Scaling(self.offsets, self.factors * column_weights)


def unit_for(sizes: np.ndarray) -> np.ndarray:
    """A power of two near each size. Dividing by it is exact, and keeps squares in range."""
    return np.ldexp(0.5, np.frexp(sizes)[1])


def fit_scaling(points: np.ndarray, name: str, unscaled: np.ndarray | bool = False) -> Scaling:
    """`unscaled` marks the columns to leave alone. Any other column that is constant becomes zero."""
    if name == "none":
        return Scaling(np.zeros(points.shape[1]), np.ones(points.shape[1]))
    low, high = points.min(axis=0), points.max(axis=0)
    size, offsets, spreads = np.maximum(-low, high), low, high - low
    varies = spreads > _ROUNDING * size
    if name == "zscore":
        unit = unit_for(size)
        small = points / unit
        offsets, spreads = small.mean(axis=0) * unit, small.std(axis=0) * unit
    factors = np.divide(1, spreads, out=np.zeros_like(spreads), where=varies & (spreads > 0))
    return Scaling(np.where(unscaled, 0, offsets), np.where(unscaled, 1, factors))
