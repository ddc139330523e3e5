"""The steps of training that are not matrix products. All work in float32, on whole vectors of `LANES`."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.kernel import Kernel, inline
from ..._runtime.lanes import (
    Vector,
    lane_sum,
    like,
    load,
    multiply_add,
    reinterpret,
    select,
    smallest,
    splat,
    square_root,
    store,
)

LANES = 8
_FIRST_KEPT, _SECOND_KEPT = 0.9, 0.99  # of each moment, at each step
_FAR, _NEAREST_SQUARE = 1e6, 1e-4
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2**23  # adding it rounds a small float to a whole number, held in the low bits of the sum
_EXP_SERIES = tuple(math.log(2) ** degree / math.factorial(degree) for degree in range(4, -1, -1))


class Ballots(NamedTuple):
    """The rows on one side of a vote."""

    norms: np.ndarray  # (n,) squared lengths of their coordinates
    blocks: np.ndarray  # (n,) a row does not vote on a row of its own block
    weights: np.ndarray  # (n,)
    targets: np.ndarray  # (outputs, n) values, or (1, n) class numbers


@inline
def _decay(x: Vector) -> Vector:
    """exp(-x) for x >= 0, to four digits. It stops at 2 ** -40, since subnormal numbers are slow."""
    wanted = max(x * -_LOG2_E, -40)
    rounded = wanted + _ROUNDER
    fraction, total = wanted - (rounded - _ROUNDER), like(x, _EXP_SERIES[0])
    for degree in range(1, len(_EXP_SERIES)):
        total = multiply_add(total, fraction, like(x, _EXP_SERIES[degree]))
    return reinterpret(reinterpret(total, np.int32) + (reinterpret(rounded, np.int32) << 23), np.float32)


@inline
def _soft_vote(
    products: np.ndarray, row: int, queries: Ballots, voters: Ballots, heat: float, distances: np.ndarray
) -> float:
    """Replace a row of dot products by the voters' weights, and give their sum."""
    nearest, total = splat(np.float32(_FAR), LANES), splat(np.float32(0), LANES)
    norm, block = queries.norms[row], queries.blocks[row]
    for at in range(0, products.shape[1], LANES):
        squares = load(voters.norms, at, LANES) + norm - load(products, (row, at), LANES) * 2
        distance = square_root(max(squares, _NEAREST_SQUARE))
        distance = select(load(voters.blocks, at, LANES) == block, like(distance, _FAR), distance)
        store(distances, at, distance)
        nearest = min(nearest, distance)
    least = smallest(nearest)
    for at in range(0, products.shape[1], LANES):
        votes = _decay((load(distances, at, LANES) - least) * heat) * load(voters.weights, at, LANES)
        store(products, (row, at), votes)
        total = total + votes
    return lane_sum(total)


@Kernel
def soft_votes(
    products: np.ndarray, queries: Ballots, voters: Ballots, heat: float, distances: np.ndarray
) -> None:
    """Replace the (queries, voters) dot products by shares of the vote. `distances` is scratch."""
    for row in range(len(products)):
        scale = 1 / _soft_vote(products, row, queries, voters, heat, distances)
        for at in range(0, products.shape[1], LANES):
            store(products, (row, at), load(products, (row, at), LANES) * scale)


@inline
def _ballot(rows: Ballots, output: int, at: int, own: float, classify: bool) -> Vector:
    """What some rows vote for: their value, or 1 if they are of the class `own`."""
    values = load(rows.targets, (output, at), LANES)
    return select(values == own, like(values, 1), like(values, 0)) if classify else values


@Kernel
def pulls(
    products: np.ndarray,
    rows: Ballots,
    classify: bool,
    distances: np.ndarray,
    slopes: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Replace a batch's dot products by the loss's slope in each distance, over that distance.

    The loss is log loss for classes, and else squared error. `totals` gets each row's sum plus its column's.
    `distances` and `slopes` are scratch for one row.
    """
    size = len(products)
    for row in range(size):
        totals[row] = 0
    for row in range(size):
        scale = 1 / _soft_vote(products, row, rows, rows, 1.0, distances)
        for output in range(len(rows.targets)):
            own, weighted = rows.targets[output, row], splat(np.float32(0), LANES)
            for at in range(0, size, LANES):
                ballots = _ballot(rows, output, at, own, classify)
                weighted = multiply_add(load(products, (row, at), LANES), ballots, weighted)
            guess = lane_sum(weighted) * scale
            slope = (-1 / (guess + 1e-4) if classify else 4 * (guess - own)) * scale * rows.weights[row]
            for at in range(0, size, LANES):
                change = (_ballot(rows, output, at, own, classify) - guess) * -slope
                store(slopes, at, change + load(slopes, at, LANES) if output else change)
        across = splat(np.float32(0), LANES)
        for at in range(0, size, LANES):
            pull = load(products, (row, at), LANES) * load(slopes, at, LANES) / load(distances, at, LANES)
            store(products, (row, at), pull)
            store(totals, at, load(totals, at, LANES) + pull)
            across = across + pull
        totals[row] += lane_sum(across)


class Moments(NamedTuple):
    """The state of AdamW (Loshchilov and Hutter, 2019), with a running average of the parameters."""

    parameters: np.ndarray
    rates: np.ndarray
    first: np.ndarray
    second: np.ndarray
    average: np.ndarray


def moment_scales(step: int) -> tuple[float, float]:
    """The moments start at zero. These make up for that at step number `step`, from 1."""
    return 1 / (1 - _FIRST_KEPT**step), 1 / (1 - _SECOND_KEPT**step)


@Kernel
def step_weights(
    state: Moments,
    gradient: np.ndarray,
    first_scale: float,
    second_scale: float,
    decay: float,
    renewal: float,
) -> None:
    """Take a step, and move the average a share `renewal` of the way to the result."""
    for at in range(0, len(gradient), LANES):
        slope, old = load(gradient, at, LANES), load(state.parameters, at, LANES)
        # The small constants keep the moments of an idle parameter from becoming subnormal.
        first = load(state.first, at, LANES) * _FIRST_KEPT + slope * (1 - _FIRST_KEPT) + 1e-25
        second = load(state.second, at, LANES) * _SECOND_KEPT + slope * slope * (1 - _SECOND_KEPT) + 1e-16
        move = first * first_scale / square_root(second * second_scale) + old * decay
        new, average = old - move * load(state.rates, at, LANES), load(state.average, at, LANES)
        store(state.first, at, first)
        store(state.second, at, second)
        store(state.parameters, at, new)
        store(state.average, at, average + (new - average) * renewal)


@Kernel
def climb(values: np.ndarray, features: np.ndarray, shapes: np.ndarray, heights: np.ndarray) -> None:
    """Write each row's height on each ramp. The rows of `shapes` are the start, end, centre and slope."""
    for row in range(len(heights)):
        for ramp in range(len(features)):
            heights[row, ramp] = values[row, features[ramp]]
        for at in range(0, len(features), LANES):
            value = load(heights, (row, at), LANES)
            value = min(max(value, load(shapes, (0, at), LANES)), load(shapes, (1, at), LANES))
            store(heights, (row, at), (value - load(shapes, (2, at), LANES)) * load(shapes, (3, at), LANES))
