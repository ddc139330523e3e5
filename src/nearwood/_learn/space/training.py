"""Trains several spaces side by side, and stops them all where their held-out rows do best.

One space's held-out rows are too few to stop by. Work is counted in steps, never in time, and each space has
its own random numbers, so the result does not depend on the number of threads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._runtime.threads import in_parallel
from .blas import single_threaded_blas
from .kernels import LANES, Ballots, Moments, moment_scales, pulls, soft_votes, step_weights
from .network import DIMENSIONS, Layers, Space, backward, forward
from .ramps import fit_ramps, fit_squash

_RAMP_ROWS, _MOST_STEPPED_CLASSES = 30_000, 30
_CHECK_VOTERS, _CHECK_HEATS = 2048, (1.0, 2.5)
_FEWEST_OF_A_CLASS = 16  # in a batch; rarer classes are drawn more often, and weigh less to make up
_FIRST_LOOK, _LOOK_GROWTH, _STEPS_AT_ONCE = 18, 1.5, 25
#: Training ends after this many looks in a row that gain less than `_GAIN`, but not before
#: `_FEWEST_STEPS`, or on a very small table `_FEWEST_PASSES` over its rows.
_PATIENCE, _GAIN, _FEWEST_STEPS, _FEWEST_PASSES = 2, 0.005, 200, 40
#: An average of spaces gains from longer training than one space does, so a slightly worse look is kept.
_SLACK = 0.01


class Recipe(NamedTuple):
    bins: int = 8  #: the most gentle ramps for a feature
    cuts: int = 16  #: the most steep ones
    hidden: int = 96
    deep: bool = True
    dropout: float = 0.15
    batch: int = 256
    rate: float = 8e-3
    feature_gate_pace: float = 12
    ramp_gate_pace: float = 4
    decay: float = 0.2


class Examples(NamedTuple):
    points: np.ndarray
    targets: np.ndarray  #: (n,) class numbers, or (n, outputs) values of variance about 1
    weights: np.ndarray
    blocks: np.ndarray  #: related rows share a number, and do not vote on each other

    @property
    def classify(self) -> bool:
        return self.targets.ndim == 1


def _outcomes(examples: Examples, count: int) -> np.ndarray:
    """The first rows' targets as columns of numbers."""
    targets = examples.targets[:count]
    if not examples.classify:
        return targets
    return (targets[:, None] == np.arange(min(targets.max() + 1, _MOST_STEPPED_CLASSES))).astype(np.float64)


def _ballots(examples: Examples, rows: np.ndarray | slice, coordinates: np.ndarray) -> Ballots:
    return Ballots(
        np.einsum("rd,rd->r", coordinates, coordinates),
        examples.blocks[rows].astype(np.int32),
        examples.weights[rows].astype(np.float32),
        np.array(examples.targets[rows].T, np.float32, order="C", ndmin=2),
    )


def _chances(examples: Examples, batch: int) -> np.ndarray:
    """How often each row is drawn, with a mean of 1."""
    chances = examples.weights / examples.weights.sum()
    if examples.classify:
        in_batch = np.bincount(examples.targets, chances)[examples.targets] * batch
        chances = chances * np.sqrt(_FEWEST_OF_A_CLASS / in_batch).clip(1)
    return chances / chances.mean()


class Learner:
    """One space in training. The rows of `train` and `check` come in random order."""

    def __init__(self, train: Examples, check: Examples, recipe: Recipe, rng: np.random.Generator) -> None:
        self.recipe, self.rng, self.steps_taken = recipe, rng, 0
        self.squash = fit_squash(train.points[:_RAMP_ROWS])
        squashed = self.squash(train.points)
        self.ramps = fit_ramps(squashed[:_RAMP_ROWS], _outcomes(train, _RAMP_ROWS), recipe.bins, recipe.cuts)
        self.batch = min(recipe.batch, len(squashed) // (2 * LANES) * LANES)
        chances = _chances(train, self.batch)
        weights = train.weights / train.weights.mean()
        self.train = train._replace(points=squashed, weights=weights / chances)
        self.voters = train._replace(points=squashed, weights=weights.clip(1e-20))
        self.check = check._replace(points=self.squash(check.points))
        self.batches = self._batches(chances)
        kept = rng.random((3 * self.batch, recipe.hidden), np.float32) >= recipe.dropout
        self.dropouts = kept / np.float32(1 - recipe.dropout)  # each step takes some rows of these

        self.shapes = Layers.shapes(squashed.shape[1], len(self.ramps.features), recipe.hidden, recipe.deep)
        self.gradient, *moments = np.zeros((6, sum(map(math.prod, self.shapes))), np.float32)
        self.moments = Moments(*moments)
        self.layers, self.slopes = (Layers.within(flat, self.shapes) for flat in (moments[0], self.gradient))
        self._initialise()

    def _initialise(self) -> None:
        layers, hidden, normal = self.layers, self.recipe.hidden, self.rng.standard_normal
        size = math.sqrt(self.ramps(self.train.points[:1000]).var(axis=0).sum()) or 1
        layers.first[:] = normal(layers.first.shape) / size
        layers.first[:, :DIMENSIONS] /= math.sqrt(DIMENSIONS)
        layers.first_bias[:] = 0.3 * normal(hidden)
        layers.second[:] = normal(layers.second.shape) / math.sqrt(hidden)
        layers.last[:] = 0.3 * normal(layers.last.shape) / math.sqrt(layers.last.size)
        layers.feature_gates[:] = layers.ramp_gates[:] = 1
        self.moments.rates[:] = self.recipe.rate
        rates = Layers.within(self.moments.rates, self.shapes)
        rates.second[:] /= 2
        rates.feature_gates[:] *= self.recipe.feature_gate_pace
        rates.ramp_gates[:] *= self.recipe.ramp_gate_pace

    def _batches(self, chances: np.ndarray) -> Iterator[np.ndarray]:
        ends, rng, batch = np.append(0, chances.cumsum()), self.rng, self.batch
        while True:
            copies = np.diff(np.floor(ends + rng.random())).astype(np.int64)
            rows = rng.permutation(np.arange(len(chances)).repeat(copies))
            yield from np.resize(rows, (max(len(rows) // batch, 1), batch))

    def step(self) -> None:
        rows, recipe = next(self.batches), self.recipe
        heights, dropout = (
            self.ramps(self.train.points[rows]),
            self.dropouts[self.rng.integers(2 * self.batch) :][: self.batch],
        )
        seen = forward(self.layers, self.ramps, heights, dropout)
        places = seen.coordinates
        pull, (*scratch, totals) = places @ places.T.copy(), np.empty((3, self.batch), np.float32)
        pulls(pull, _ballots(self.train, rows, places), self.train.classify, *scratch, totals)
        slopes = (totals[:, None] * places - pull @ places - pull.T @ places) / self.batch
        backward(self.layers, self.ramps, heights, dropout, seen, slopes, self.slopes)
        self.steps_taken += 1
        renewal = max(0.02, 6 / (self.steps_taken + 5))
        step_weights(
            self.moments, self.gradient, *moment_scales(self.steps_taken), float(recipe.decay), renewal
        )

    def space(self) -> Space:
        return Space(self.squash, self.ramps, Layers.within(self.moments.average.copy(), self.shapes))

    def errors(self) -> np.ndarray:
        """The weighted sum of squared errors on the held-out rows, for each of a few heats."""
        layers, check = self.space().layers, self.check
        some = slice(min(_CHECK_VOTERS, len(self.voters.points) // LANES * LANES))
        asking, voting = (
            forward(layers, self.ramps, self.ramps(points)).coordinates
            for points in (check.points, self.voters.points[some])
        )
        sides = _ballots(check, slice(None), asking), _ballots(self.voters, some, voting)
        truth, outcomes = check.targets, self.voters.targets[some]
        if check.classify:
            classes = np.unique(outcomes)
            truth, outcomes = truth[:, None] == classes, outcomes[:, None] == classes
        errors = []
        for heat in _CHECK_HEATS:
            shares = asking @ voting.T
            soft_votes(shares, *sides, heat, np.empty(len(voting), np.float32))
            errors.append(check.weights @ np.square(shares @ outcomes.astype(np.float32) - truth).sum(axis=1))
        return np.array(errors)


def train_together(
    learners: Sequence[Learner], most_steps: int, workers: int, progress: Callable[[float], object]
) -> list[Space]:
    errors, done, look = np.empty((len(learners), len(_CHECK_HEATS))), 0, _FIRST_LOOK

    def advance(at: int, _: int) -> int:
        learner = learners[at]
        for _step in range(min(_STEPS_AT_ONCE, done - learner.steps_taken)):
            learner.step()
        if learner.steps_taken == look:
            errors[at] = learner.errors()
        return at + (learner.steps_taken == done)

    fewest_steps = min(_FEWEST_STEPS, _FEWEST_PASSES * len(learners[0].train.points) // learners[0].batch)
    best, least, stale = [learner.space() for learner in learners], np.inf, 0
    with single_threaded_blas():
        while done < most_steps and (stale < _PATIENCE or done < fewest_steps):
            done = min(done + 4 * _STEPS_AT_ONCE, look)
            in_parallel(advance, 0, len(learners), workers)
            progress(done / most_steps)
            if done == look:
                error = errors.min(axis=1).sum()
                stale = 0 if error < least * (1 - _GAIN) else stale + 1
                if error < least * (1 + _SLACK):
                    best = [learner.space() for learner in learners]
                least, look = min(least, error), int(look * _LOOK_GROWTH)
                look = look if 1.2 * look < most_steps else most_steps
    return best
