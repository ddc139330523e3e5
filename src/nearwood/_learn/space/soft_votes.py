"""Votes weighted by exp(-distance), and the slope of their loss. All work in float32."""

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
    select,
    smallest,
    splat,
    square_root,
    store,
)
from ..._runtime.powers import polynomial
from ..._runtime.views import aligned_empty, part, reshaped, zeroed
from .network import DIMENSIONS
from .products import WIDTH, add_product, add_transposed_product, some_rows, transposed

_QUERIES_AT_ONCE = WIDTH
_FAR, _NEAREST_SQUARE = 1e6, 1e-4
_FARTHEST_VOTER, _SQUARINGS = 28, 5
_ROOT_SERIES = tuple((-(0.5**_SQUARINGS)) ** degree / math.factorial(degree) for degree in range(4, -1, -1))


class VotingRows(NamedTuple):
    """What each of some rows brings to a vote, besides its coordinates."""

    blocks: np.ndarray  # (n,) a row does not vote on a row of its own block
    weights: np.ndarray  # (n,)
    targets: np.ndarray  # (outputs, n) values, or (1, n) class numbers


class Scratch(NamedTuple):
    axes: np.ndarray  # (DIMENSIONS, voters) the voters' coordinates
    norms: np.ndarray  # (voters,) minus half their squared lengths
    distances: np.ndarray  # (queries at once, voters)
    votes: np.ndarray  # (queries at once, voters)
    slopes: np.ndarray  # (voters,) of one query's loss in each vote
    totals: np.ndarray  # (voters,) of the pulls on each

    @classmethod
    def room(cls, voters: int) -> "Scratch":
        leading = (DIMENSIONS,), (), (_QUERIES_AT_ONCE,), (_QUERIES_AT_ONCE,), (), ()
        return cls(*(aligned_empty((*shape, voters), np.float32) for shape in leading))


@inline
def _decay(x: Vector) -> Vector:
    """exp(-x) for x >= 0, to three digits where it counts. It levels off, as subnormal numbers are slow."""
    root = polynomial(min(x, _FARTHEST_VOTER), _ROOT_SERIES)
    for _ in range(_SQUARINGS):
        root = root * root
    return root


@inline
def _squared_length(coordinates: np.ndarray, row: int) -> float:
    place = load(coordinates, (row, 0), DIMENSIONS)
    return lane_sum(place * place)


@inline
def _place_voters(coordinates: np.ndarray, scratch: Scratch) -> None:
    transposed(coordinates, scratch.axes)
    for row in range(len(coordinates)):
        scratch.norms[row] = _squared_length(coordinates, row) * -0.5


@inline
def _measure(queries: np.ndarray, blocks: np.ndarray, voters: VotingRows, scratch: Scratch) -> None:
    """Fill `scratch.distances`, by way of dot products."""
    distances = scratch.distances
    for row in range(len(queries)):
        for at in range(0, distances.shape[1], WIDTH):
            store(distances, (row, at), load(scratch.norms, at, WIDTH))
    add_product(distances, queries, scratch.axes)
    for row in range(len(queries)):
        length, block = _squared_length(queries, row), blocks[row]
        for at in range(0, distances.shape[1], WIDTH):
            distance = square_root(max(load(distances, (row, at), WIDTH) * -2 + length, _NEAREST_SQUARE))
            related = load(voters.blocks, at, WIDTH) == block
            store(distances, (row, at), select(related, like(distance, _FAR), distance))


@inline
def _vote(row: int, inverse_temperature: float, voters: VotingRows, scratch: Scratch) -> float:
    """Fill a row of `scratch.votes` from its distances, and give their sum."""
    nearest, total = splat(np.float32(_FAR), WIDTH), splat(np.float32(0), WIDTH)
    for at in range(0, len(voters.weights), WIDTH):
        nearest = min(nearest, load(scratch.distances, (row, at), WIDTH))
    least = smallest(nearest)
    for at in range(0, len(voters.weights), WIDTH):
        beyond = load(scratch.distances, (row, at), WIDTH) - least
        votes = _decay(beyond * inverse_temperature) * load(voters.weights, at, WIDTH)
        store(scratch.votes, (row, at), votes)
        total = total + votes
    return lane_sum(total)


@Kernel
def soft_sums(
    queries: np.ndarray, blocks: np.ndarray, coordinates: np.ndarray, voters: VotingRows,
    outcomes: np.ndarray, inverse_temperatures: np.ndarray, scratch: Scratch, sums: np.ndarray,
) -> None:  # fmt: skip
    """For each (temperature, query), add up the (voters, outputs) `outcomes`, each times its vote."""
    _place_voters(coordinates, scratch)
    flat = reshaped(zeroed(sums), (len(inverse_temperatures) * len(queries), outcomes.shape[1]))
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        asking = some_rows(queries, start, _QUERIES_AT_ONCE)
        _measure(asking, part(blocks, start, _QUERIES_AT_ONCE), voters, scratch)
        for setting in range(len(inverse_temperatures)):
            for row in range(_QUERIES_AT_ONCE):
                _vote(row, inverse_temperatures[setting], voters, scratch)
            add_product(
                some_rows(flat, setting * len(queries) + start, _QUERIES_AT_ONCE), scratch.votes, outcomes
            )


@inline
def _targets(rows: VotingRows, output: int, at: int, own: float, classify: bool) -> Vector:
    """What some rows vote for: their value, or 1 if they are of the class `own`."""
    values = load(rows.targets, (output, at), WIDTH)
    return select(values == own, like(values, 1), like(values, 0)) if classify else values


@inline
def _pull(row: int, query: int, batch: VotingRows, classify: bool, scratch: Scratch) -> None:
    """Fill a row of `scratch.votes` with the slope of its loss in each distance, over that distance."""
    votes, slopes, totals, size = scratch.votes, scratch.slopes, scratch.totals, len(batch.weights)
    scale = 1 / _vote(row, 1.0, batch, scratch)
    for output in range(len(batch.targets)):
        own, weighted = batch.targets[output, query], splat(np.float32(0), WIDTH)
        for at in range(0, size, WIDTH):
            targets = _targets(batch, output, at, own, classify)
            weighted = multiply_add(load(votes, (row, at), WIDTH), targets, weighted)
        guess = lane_sum(weighted) * scale
        slope = (-1 / (guess + 1e-4) if classify else 4 * (guess - own)) * scale * batch.weights[query]
        for at in range(0, size, WIDTH):
            change = (_targets(batch, output, at, own, classify) - guess) * -slope
            store(slopes, at, change + load(slopes, at, WIDTH) if output else change)
    across = splat(np.float32(0), WIDTH)
    for at in range(0, size, WIDTH):
        pull = load(votes, (row, at), WIDTH) * load(slopes, at, WIDTH)
        pull = pull / load(scratch.distances, (row, at), WIDTH)
        store(votes, (row, at), pull)
        store(totals, at, load(totals, at, WIDTH) + pull)
        across = across + pull
    totals[query] += lane_sum(across)


@inline
def loss_slopes(
    coordinates: np.ndarray, batch: VotingRows, classify: bool, scratch: Scratch, slopes: np.ndarray
) -> None:
    """Write the slope of the mean loss in each coordinate, where the rest of a batch votes on each row.

    The loss is log loss for classes, and else squared error. Each pair of rows adds its pull, times the
    difference of their coordinates.
    """
    _place_voters(coordinates, scratch)
    zeroed(scratch.totals)
    zeroed(slopes)
    for start in range(0, len(coordinates), _QUERIES_AT_ONCE):
        asking = some_rows(coordinates, start, _QUERIES_AT_ONCE)
        _measure(asking, part(batch.blocks, start, _QUERIES_AT_ONCE), batch, scratch)
        for row in range(_QUERIES_AT_ONCE):
            _pull(row, start + row, batch, classify, scratch)
        add_product(some_rows(slopes, start, _QUERIES_AT_ONCE), scratch.votes, coordinates)
        add_transposed_product(slopes, scratch.votes, asking)
    for row in range(len(coordinates)):
        own = load(coordinates, (row, 0), DIMENSIONS) * scratch.totals[row]
        store(slopes, (row, 0), (own - load(slopes, (row, 0), DIMENSIONS)) * (1 / len(coordinates)))
