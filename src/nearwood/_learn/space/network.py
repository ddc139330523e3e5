"""The network from ramps to coordinates: a linear map, plus one through hidden layers.

    ramps x gates --+--------------------------------------------+--> coordinates
                    +--> ReLU --+--------------+--> hidden units -+
                                +--> ReLU -----+    (if deep)

Each feature and each ramp has a gate. Gates learn faster than weights, which shuts idle columns out early.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._runtime.kernel import Kernel, inline
from ..._runtime.lanes import Vector, lane_sum, like, load, multiply_add, select, store
from ..._runtime.views import aligned_empty, zeroed
from .products import ROWS, WIDTH, add_product, add_transposed_product, transposed

DIMENSIONS = WIDTH


class Layers(NamedTuple):
    """The hidden units are a multiple of `WIDTH`, and the ramps of `ROWS`."""

    first: np.ndarray  # (ramps, DIMENSIONS + hidden)
    first_bias: np.ndarray
    second: np.ndarray  # (hidden, hidden), or empty
    second_bias: np.ndarray
    last: np.ndarray  # (hidden, DIMENSIONS)
    feature_gates: np.ndarray
    ramp_gates: np.ndarray

    @staticmethod
    def shapes(features: int, ramps: int, hidden: int, deep: bool) -> list[tuple[int, ...]]:
        middle = hidden if deep else 0
        weights = (ramps, DIMENSIONS + hidden), (hidden,), (middle, middle), (middle,), (hidden, DIMENSIONS)
        return [*weights, (features + -features % ROWS,), (ramps,)]

    @classmethod
    def within(cls, flat: np.ndarray, shapes: list[tuple[int, ...]]) -> "Layers":
        """Views of one array, which the optimiser can step through in one pass."""
        spans = pairwise(accumulate(map(math.prod, shapes), initial=0))
        return cls(*(flat[a:b].reshape(shape) for (a, b), shape in zip(spans, shapes, strict=True)))

    def gates(self, features: np.ndarray) -> np.ndarray:
        """What multiplies each ramp, given which feature it is of."""
        return self.feature_gates[features] * self.ramp_gates


class Units(NamedTuple):
    """A number for each row and each unit of the network: its value, or the loss's slope in it."""

    sums: np.ndarray  # of the first layer
    shallow: np.ndarray
    deep: np.ndarray  # what the second layer adds to `shallow`, until `shallow` is added to it
    coordinates: np.ndarray

    @classmethod
    def room(cls, rows: int, layers: Layers, dtype: DTypeLike) -> "Units":
        widths = layers.first.shape[1], len(layers.first_bias), len(layers.second_bias), DIMENSIONS
        return cls(*(aligned_empty((rows, width), dtype) for width in widths))


@Kernel
def forward(layers: Layers, heights: np.ndarray, dropout: np.ndarray, units: Units) -> None:
    """Fill `units` from the gated `heights`. `dropout` multiplies the shallow units, unless it is empty."""
    sums, shallow, deep, coordinates = units
    add_product(zeroed(sums), heights, layers.first)
    for row in range(len(sums)):
        store(coordinates, (row, 0), load(sums, (row, 0), WIDTH))
        for at in range(0, shallow.shape[1], WIDTH):
            value = max(load(sums, (row, DIMENSIONS + at), WIDTH) + load(layers.first_bias, at, WIDTH), 0)
            store(shallow, (row, at), value * load(dropout, (row, at), WIDTH) if len(dropout) else value)
        for at in range(0, deep.shape[1], WIDTH):
            store(deep, (row, at), load(layers.second_bias, at, WIDTH))
    add_product(deep, shallow, layers.second)
    for row in range(len(deep)):
        for at in range(0, deep.shape[1], WIDTH):
            store(deep, (row, at), max(load(deep, (row, at), WIDTH), 0) + load(shallow, (row, at), WIDTH))
    add_product(coordinates, deep if deep.size else shallow, layers.last)


@inline
def _through_relu(slope: Vector, active: Vector, bias_slopes: np.ndarray, at: int) -> Vector:
    """The slope before the ReLU, which is also added to that of the bias."""
    slope = select(active, slope, like(slope, 0))
    store(bias_slopes, at, load(bias_slopes, at, WIDTH) + slope)
    return slope


@inline
def backward(
    layers: Layers, heights: np.ndarray, dropout: np.ndarray, seen: Units, slopes: Units, room: np.ndarray,
    gradient: Layers,
) -> None:  # fmt: skip
    """Add to the weights' `gradient`, given `slopes.coordinates`. `room` is for a transposed layer."""
    add_transposed_product(gradient.last, seen.deep if seen.deep.size else seen.shallow, slopes.coordinates)
    add_product(zeroed(slopes.shallow), slopes.coordinates, transposed(layers.last, room))
    for row in range(len(heights)):
        for at in range(0, seen.deep.shape[1], WIDTH):
            active = load(seen.deep, (row, at), WIDTH) > load(seen.shallow, (row, at), WIDTH)
            slope = load(slopes.shallow, (row, at), WIDTH)
            store(slopes.deep, (row, at), _through_relu(slope, active, gradient.second_bias, at))
    add_transposed_product(gradient.second, seen.shallow, slopes.deep)
    add_product(slopes.shallow, slopes.deep, transposed(layers.second, room))
    for row in range(len(heights)):
        store(slopes.sums, (row, 0), load(slopes.coordinates, (row, 0), WIDTH))
        for at in range(0, seen.shallow.shape[1], WIDTH):
            active = load(seen.shallow, (row, at), WIDTH) > 0
            slope = load(slopes.shallow, (row, at), WIDTH) * load(dropout, (row, at), WIDTH)
            store(slopes.sums, (row, DIMENSIONS + at), _through_relu(slope, active, gradient.first_bias, at))
    add_transposed_product(gradient.first, heights, slopes.sums)


@inline
def add_gate_slopes(layers: Layers, features: np.ndarray, gradient: Layers) -> None:
    """Growing a ramp's gate by some share does the same as growing all its weights by that share."""
    for ramp in range(len(features)):
        products = like(load(layers.first, (ramp, 0), WIDTH), 0)
        for at in range(0, layers.first.shape[1], WIDTH):
            weights = load(layers.first, (ramp, at), WIDTH)
            products = multiply_add(weights, load(gradient.first, (ramp, at), WIDTH), products)
        slope = lane_sum(products)
        if slope != 0:  # so neither gate is 0
            gradient.ramp_gates[ramp] = slope / layers.ramp_gates[ramp]
            gradient.feature_gates[features[ramp]] += slope / layers.feature_gates[features[ramp]]
