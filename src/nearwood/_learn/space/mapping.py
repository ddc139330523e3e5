"""A trained map from features to coordinates."""

from typing import Any

import numpy as np

from ..._core.archive import check_parts
from ..._runtime.threads import in_slices
from .network import DIMENSIONS, Layers, Units, forward
from .products import ROWS, WIDTH
from .ramps import Ramps, Squash

_ROWS_AT_ONCE = 512


def placed(layers: Layers, ramps: Ramps, squashed: np.ndarray) -> np.ndarray:
    """The coordinates of these rows, computed in the type of `layers`."""
    dtype, gates = layers.first.dtype, layers.gates(ramps.features)
    rows = np.arange(len(squashed) + -len(squashed) % ROWS).clip(max=len(squashed) - 1)
    found = np.empty((len(rows), DIMENSIONS), dtype)
    room = Units.room(min(len(rows), _ROWS_AT_ONCE), layers, dtype)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        heights = ramps(squashed, rows[start : start + _ROWS_AT_ONCE]) * gates
        units = Units(*(part[: len(heights)] for part in room))
        forward(layers, heights, np.empty((0, 0), dtype), units)
        found[start : start + len(heights)] = units.coordinates
    return found[: len(squashed)]


class Space:
    def __init__(self, squash: Squash, ramps: Ramps, layers: Layers) -> None:
        self.squash, self.ramps, self.layers = squash, ramps, layers
        self._precise_layers = Layers(*(part.astype(np.float64) for part in layers))
        self._axes = 1 + np.flatnonzero(layers.last.any(axis=0)).max(initial=0)  # the others are all zero

    def coordinates(self, points: np.ndarray, workers: int) -> np.ndarray:
        """Computed in float64 and rounded to float32, so that they hardly ever depend on the CPU."""
        found = np.empty((len(points), self._axes))

        def place(rows: slice) -> None:
            precise = placed(self._precise_layers, self.ramps, self.squash(points[rows]))
            found[rows] = precise[:, : self._axes].astype(np.float32)

        in_slices(place, len(points), workers, 4 * _ROWS_AT_ONCE)
        return found

    def state(self) -> dict[str, np.ndarray]:
        return self.squash._asdict() | self.ramps._asdict() | self.layers._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any], features: int) -> "Space":
        squash = Squash(*(np.array(state[name], np.float64) for name in Squash._fields))
        ramps = Ramps(np.array(state["features"], np.int64), np.array(state["shapes"], np.float32, order="C"))
        layers = Layers(*(np.array(state[name], np.float32, order="C") for name in Layers._fields))
        count = len(ramps.features)
        inputs = features + squash.contrasts.shape[1]
        shapes = Layers.shapes(inputs, count, len(layers.first_bias), layers.second.size > 0)
        numbers = squash.centres, squash.contrasts, ramps.shapes, *layers
        check_parts(
            [part.shape for part in (*squash, *ramps, *layers)]
            == [*[(features,)] * 2, (features + 1, squash.contrasts.shape[1]), (count,), (4, count), *shapes]
            and count % ROWS == len(layers.first_bias) % WIDTH == 0
            and 0 <= ramps.features.min() <= ramps.features.max() < inputs
            and all(np.isfinite(part).all() for part in numbers)
            and (squash.spreads > 0).all()
        )
        return cls(squash, ramps, layers)
