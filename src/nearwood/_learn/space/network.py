"""The network from ramps to coordinates: a linear map, plus one through hidden layers.

    ramps x gates --+--------------------------------------------+--> coordinates
                    +--> ReLU --+--------------+--> hidden units -+
                                +--> ReLU -----+    (if deep)

Each feature and each ramp has a gate. Gates learn faster than weights, which shuts idle columns out early.
"""

import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.threads import in_parallel
from .blas import single_threaded_blas
from .kernels import LANES
from .ramps import Ramps, Squash

DIMENSIONS = 16
_ROWS_AT_ONCE = 1024


class Layers(NamedTuple):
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
        return [*weights, (features + -features % LANES,), (ramps,)]

    @classmethod
    def within(cls, flat: np.ndarray, shapes: list[tuple[int, ...]]) -> "Layers":
        """Views of one array, which the optimiser can step through in one pass."""
        spans = pairwise(accumulate(map(math.prod, shapes), initial=0))
        return cls(*(flat[a:b].reshape(shape) for (a, b), shape in zip(spans, shapes, strict=True)))


class Activations(NamedTuple):
    coordinates: np.ndarray
    shallow: np.ndarray
    deep: np.ndarray
    gates: np.ndarray


def forward(
    layers: Layers, ramps: Ramps, heights: np.ndarray, dropout: np.ndarray | None = None
) -> Activations:
    gates = layers.feature_gates[ramps.features] * layers.ramp_gates
    sums = (heights * gates) @ layers.first
    deep = shallow = np.maximum(sums[:, DIMENSIONS:] + layers.first_bias, 0)
    if dropout is not None:
        shallow *= dropout
    if layers.second.size:
        deep = shallow + np.maximum(shallow @ layers.second + layers.second_bias, 0)
    return Activations(sums[:, :DIMENSIONS] + deep @ layers.last, shallow, deep, gates)


def backward(
    layers: Layers, ramps: Ramps, heights: np.ndarray, dropout: np.ndarray, seen: Activations,
    slopes: np.ndarray, gradient: Layers,
) -> None:  # fmt: skip
    """Write the `gradient`, given the loss's `slopes` in the coordinates."""
    hidden = slopes @ layers.last.T
    np.matmul(seen.deep.T, slopes, out=gradient.last)
    if layers.second.size:
        second = hidden * (seen.deep > seen.shallow)
        np.matmul(seen.shallow.T, second, out=gradient.second)
        second.sum(axis=0, out=gradient.second_bias)
        hidden += second @ layers.second.T
    hidden *= dropout
    hidden *= seen.shallow > 0
    hidden.sum(axis=0, out=gradient.first_bias)
    first = np.matmul(heights.T, np.hstack([slopes, hidden]), out=gradient.first)
    gates = np.einsum("ru,ru->r", first, layers.first)
    first *= seen.gates[:, None]
    gradient.feature_gates[:] = np.bincount(
        ramps.features, gates * layers.ramp_gates, len(layers.feature_gates)
    )
    gradient.ramp_gates[:] = gates * layers.feature_gates[ramps.features]


class Space(NamedTuple):
    """A trained map from features to coordinates."""

    squash: Squash
    ramps: Ramps
    layers: Layers

    def coordinates(self, points: np.ndarray, workers: int) -> np.ndarray:
        """Computed in float64 and rounded to float32, so that a row's do not depend on the rows beside it."""
        layers = Layers(*(part.astype(np.float64) for part in self.layers))
        found = np.empty((len(points), DIMENSIONS))

        def place(piece: int, _: int) -> int:
            rows = slice(piece * _ROWS_AT_ONCE, (piece + 1) * _ROWS_AT_ONCE)
            heights = self.ramps(self.squash(points[rows]))
            found[rows] = forward(layers, self.ramps, heights).coordinates.astype(np.float32)
            return piece + 1

        with single_threaded_blas():
            in_parallel(place, 0, -(-len(points) // _ROWS_AT_ONCE), workers)
        return found

    def state(self) -> dict[str, np.ndarray]:
        return self.squash._asdict() | self.ramps._asdict() | self.layers._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any], features: int) -> "Space":
        """Checks the state, since it may come from a file and the kernels check no bounds."""
        squash = Squash(*(np.array(state[name], np.float64) for name in Squash._fields))
        ramps = Ramps(np.array(state["features"], np.int64), np.array(state["shapes"], np.float32, order="C"))
        layers = Layers(*(np.array(state[name], np.float32) for name in Layers._fields))
        count = len(ramps.features)
        shapes = Layers.shapes(
            features + squash.contrasts.shape[1], count, len(layers.first_bias), layers.second.size > 0
        )
        agree = (
            [part.shape for part in (*squash, *ramps, *layers)]
            == [*[(features,)] * 2, (features + 1, squash.contrasts.shape[1]), (count,), (4, count), *shapes]
            and count % LANES == 0
            and 0 <= ramps.features.min() <= ramps.features.max() < features + squash.contrasts.shape[1]
            and all(
                np.isfinite(part).all() for part in (squash.centres, squash.contrasts, ramps.shapes, *layers)
            )
            and (squash.spreads > 0).all()
        )
        if not agree:
            raise ValueError("its parts do not agree")
        return cls(squash, ramps, layers)
