"""Steps of gradient descent, each on one batch of rows. They run in one kernel, so threads need no GIL."""

from typing import NamedTuple

import numpy as np

from ..._runtime.kernel import Kernel, inline
from ..._runtime.lanes import load, square_root, store
from ..._runtime.views import aligned_empty, copy, row_of, zeroed
from .network import Layers, Units, add_gate_slopes, backward, forward
from .products import ROWS, some_rows
from .ramps import Ramps, climb
from .soft_votes import Scratch, VotingRows, loss_slopes

_FIRST_KEPT, _SECOND_KEPT = 0.9, 0.99  # of each moment, at each step
_LEAST_RENEWAL = 0.02


class Moments(NamedTuple):
    """The state of AdamW (Loshchilov and Hutter, 2019), with a running average of the parameters."""

    parameters: np.ndarray
    gradient: np.ndarray
    rates: np.ndarray
    first: np.ndarray
    second: np.ndarray
    average: np.ndarray


class Steps(NamedTuple):
    """An entry for each step."""

    rows: np.ndarray  # (steps, batch)
    dropout_rows: np.ndarray  # where its rows of `Trainee.dropouts` start
    first_scales: np.ndarray  # the moments start at zero, which these make up for
    second_scales: np.ndarray
    renewals: np.ndarray  # the share of the way that the average moves to the new parameters

    @classmethod
    def after(cls, taken: int, rows: np.ndarray, dropout_rows: np.ndarray) -> "Steps":
        numbers = taken + 1 + np.arange(len(rows))
        first, second = (1 / (1 - kept**numbers) for kept in (_FIRST_KEPT, _SECOND_KEPT))
        return cls(rows, dropout_rows, first, second, np.maximum(_LEAST_RENEWAL, 6 / (numbers + 5)))


class Trainee(NamedTuple):
    """A network, and the rows that it learns from. `layers` and `gradient` are views of `moments`."""

    layers: Layers
    gradient: Layers
    moments: Moments
    decay: float
    dropouts: np.ndarray
    ramps: Ramps
    points: np.ndarray
    voters: VotingRows
    classify: bool


class Batch(NamedTuple):
    """Room for all that a step computes."""

    voters: VotingRows
    ramp_shapes: np.ndarray  # with the gates in their slopes
    heights: np.ndarray
    seen: Units
    slopes: Units
    scratch: Scratch
    transposed: np.ndarray

    @classmethod
    def room(cls, size: int, trainee: Trainee) -> "Batch":
        layers = trainee.layers
        return cls(
            VotingRows(*(part[..., :size].copy() for part in trainee.voters)),
            np.empty_like(trainee.ramps.shapes),
            aligned_empty((size, len(layers.first)), np.float32),
            Units.room(size, layers, np.float32),
            Units.room(size, layers, np.float32),
            Scratch.room(size),
            aligned_empty((max(layers.second.size, layers.last.size),), np.float32),
        )


@inline
def _draw(trainee: Trainee, rows: np.ndarray, batch: Batch) -> None:
    layers, features, voters = trainee.layers, trainee.ramps.features, trainee.voters
    for at in range(len(rows)):
        batch.voters.blocks[at] = voters.blocks[rows[at]]
        batch.voters.weights[at] = voters.weights[rows[at]]
        for output in range(len(voters.targets)):
            batch.voters.targets[output, at] = voters.targets[output, rows[at]]
    copy(trainee.ramps.shapes, batch.ramp_shapes)
    for ramp in range(len(features)):
        batch.ramp_shapes[3, ramp] *= layers.feature_gates[features[ramp]] * layers.ramp_gates[ramp]
    climb(trainee.points, rows, features, batch.ramp_shapes, batch.heights)


@inline
def _update(state: Moments, first_scale: float, second_scale: float, decay: float, renewal: float) -> None:
    for at in range(0, len(state.gradient), ROWS):
        slope, old = load(state.gradient, at, ROWS), load(state.parameters, at, ROWS)
        # The small constants keep the moments of an idle parameter from becoming subnormal.
        first = load(state.first, at, ROWS) * _FIRST_KEPT + slope * (1 - _FIRST_KEPT) + 1e-25
        second = load(state.second, at, ROWS) * _SECOND_KEPT + slope * slope * (1 - _SECOND_KEPT) + 1e-16
        move = first * first_scale / square_root(second * second_scale) + old * decay
        new, average = old - move * load(state.rates, at, ROWS), load(state.average, at, ROWS)
        store(state.first, at, first)
        store(state.second, at, second)
        store(state.parameters, at, new)
        store(state.average, at, average + (new - average) * renewal)


@Kernel
def take_steps(trainee: Trainee, steps: Steps, batch: Batch) -> None:
    layers, gradient, seen, slopes = trainee.layers, trainee.gradient, batch.seen, batch.slopes
    for step in range(len(steps.rows)):
        _draw(trainee, row_of(steps.rows, step), batch)
        dropout = some_rows(trainee.dropouts, steps.dropout_rows[step], len(batch.heights))
        forward(layers, batch.heights, dropout, seen)
        loss_slopes(seen.coordinates, batch.voters, trainee.classify, batch.scratch, slopes.coordinates)
        zeroed(trainee.moments.gradient)
        backward(layers, batch.heights, dropout, seen, slopes, batch.transposed, gradient)
        add_gate_slopes(layers, trainee.ramps.features, gradient)
        first_scale, second_scale = steps.first_scales[step], steps.second_scales[step]
        _update(trainee.moments, first_scale, second_scale, trainee.decay, steps.renewals[step])
