"""Trains several spaces side by side, and stops them all where their held-out rows do best.

One space's held-out rows are too few to stop by. Work is counted in steps, never in time, and each space has
its own random numbers, so the result does not depend on the number of threads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._runtime.threads import in_parallel
from ..._runtime.views import aligned_empty
from .descent import Batch, Moments, Steps, Trainee, take_steps
from .mapping import Space, placed
from .network import DIMENSIONS, Layers
from .principal_axes import principal_axes
from .products import WIDTH
from .ramps import Ramps, fit_ramps, fit_squash
from .recipes import Recipe
from .soft_votes import Scratch, VotingRows, soft_sums

_RAMP_ROWS, _TURNING_ROWS, _MOST_STEPPED_CLASSES = 30_000, 2000, 30
_CHECK_ROWS, _CHECK_VOTERS, _CHECK_INVERSE_TEMPERATURES = 1500, 2048, np.array([1.0, 2.5])
_FEWEST_OF_A_CLASS = 16  # in a batch; rarer classes are drawn more often, and weigh less to make up
_FIRST_CHECKPOINT, _CHECKPOINT_GROWTH, _STEPS_PER_REPORT = 18, 1.5, 200
_LEARNING_RATE = 8e-3
_WORK_AT_ONCE = 10**9  # steps x rows x parameters
#: Training ends after this many checkpoints in a row that gain less than `_GAIN`, but not before
#: `_FEWEST_STEPS`, or on a very small table `_FEWEST_PASSES` over its rows, unless the error has risen by
#: `_OVERFITTED`.
_PATIENCE, _GAIN, _FEWEST_STEPS, _FEWEST_PASSES, _OVERFITTED = 2, 0.005, 200, 40, 0.1
#: An average of spaces gains from longer training than one does, so a slightly worse checkpoint is kept.
_SLACK = 0.01
_FEWER_AXES, _LOSS_FOR_FEWER_AXES = (4, 6, 8), 0.002


class RelatedRows(NamedTuple):
    points: np.ndarray
    targets: np.ndarray  #: (n,) class numbers, or (n, outputs) values of variance about 1
    weights: np.ndarray
    blocks: np.ndarray  #: related rows share a number, and do not vote on each other

    @property
    def classify(self) -> bool:
        return self.targets.ndim == 1


def _outcomes(examples: RelatedRows, count: int) -> np.ndarray:
    """The first rows' targets as columns of numbers."""
    targets = examples.targets[:count]
    if not examples.classify:
        return targets
    return (targets[:, None] == np.arange(min(targets.max() + 1, _MOST_STEPPED_CLASSES))).astype(np.float64)


def _voting_rows(examples: RelatedRows, weights: np.ndarray) -> VotingRows:
    """Of as many rows as have weights."""
    return VotingRows(
        examples.blocks[: len(weights)].astype(np.int32),
        weights.astype(np.float32),
        np.array(examples.targets[: len(weights)].T, np.float32, order="C", ndmin=2),
    )


def _chances(examples: RelatedRows, batch: int) -> np.ndarray:
    """How often each row is drawn, with a mean of 1."""
    chances = examples.weights / examples.weights.sum()
    if examples.classify:
        in_batch = np.bincount(examples.targets, chances)[examples.targets] * batch
        chances = chances * np.sqrt(_FEWEST_OF_A_CLASS / in_batch).clip(1)
    return chances / chances.mean()


class _Validator:
    """Scores a network by the soft vote of some training rows on the held-out rows. Both come squashed."""

    def __init__(self, train: RelatedRows, check: RelatedRows) -> None:
        count = min(_CHECK_VOTERS, len(train.points) // WIDTH * WIDTH)
        self.points, self.scratch = train.points[:count], Scratch.room(count)
        self.voters = _voting_rows(train, (train.weights[:count] / train.weights.mean()).clip(1e-20))
        check = RelatedRows(*(part[:_CHECK_ROWS] for part in check))
        rows = np.arange(len(check.points) + -len(check.points) % WIDTH).clip(max=len(check.points) - 1)
        self.queries, self.blocks = check.points[rows], check.blocks[rows].astype(np.int32)
        self.truth, self.weights, outcomes = check.targets, check.weights, train.targets[:count]
        if check.classify:
            classes = np.unique(outcomes)
            self.truth, outcomes = self.truth[:, None] == classes, outcomes[:, None] == classes
        # The columns of ones that fill the last vector give the sum of the votes.
        padding = (0, 0), (0, WIDTH - outcomes.shape[1] % WIDTH)
        self.outcomes = np.pad(outcomes.astype(np.float32, order="C"), padding, constant_values=1)

    def errors(self, layers: Layers, ramps: Ramps) -> np.ndarray:
        """The weighted sum of squared errors, for each of a few temperatures."""
        asking, voting = (placed(layers, ramps, points) for points in (self.queries, self.points))
        settings = _CHECK_INVERSE_TEMPERATURES
        sums = np.empty((len(settings), len(asking), self.outcomes.shape[1]), np.float32)
        soft_sums(asking, self.blocks, voting, self.voters, self.outcomes, settings, self.scratch, sums)
        rows, outputs = self.truth.shape
        misses = sums[:, :rows, :outputs] / sums[:, :rows, -1:] - self.truth
        return np.einsum("hro,hro,r->h", misses, misses, self.weights)


class Learner:
    """One space in training. The rows of `train` and `check` come in random order."""

    def __init__(
        self, train: RelatedRows, check: RelatedRows, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self.recipe, self.rng, self.steps_taken = recipe, rng, 0
        self.squash = fit_squash(train.points[:_RAMP_ROWS])
        train, check = (rows._replace(points=self.squash(rows.points)) for rows in (train, check))
        ramps = fit_ramps(train.points[:_RAMP_ROWS], _outcomes(train, _RAMP_ROWS))
        self.batch_size = min(recipe.batch, len(train.points) // (2 * WIDTH) * WIDTH)
        chances = _chances(train, self.batch_size)
        self.batches, self.validator = self._batches(chances), _Validator(train, check)
        kept = rng.random((3 * self.batch_size, recipe.hidden), np.float32) >= recipe.dropout

        self.shapes = Layers.shapes(train.points.shape[1], len(ramps.features), recipe.hidden, recipe.deep)
        size = sum(map(math.prod, self.shapes))
        moments = Moments(*(aligned_empty((size,), np.float32) for _ in Moments._fields))
        for part in moments:
            part[:] = 0
        self.trainee = Trainee(
            Layers.within(moments.parameters, self.shapes),
            Layers.within(moments.gradient, self.shapes),
            moments,
            float(recipe.decay),
            kept / np.float32(1 - recipe.dropout),
            ramps,
            train.points,
            _voting_rows(train, train.weights / train.weights.mean() / chances),
            train.classify,
        )
        self.batch = Batch.room(self.batch_size, self.trainee)
        self._initialise()

    def _initialise(self) -> None:
        trainee, hidden, normal = self.trainee, self.recipe.hidden, self.rng.standard_normal
        layers, heights = trainee.layers, trainee.ramps(trainee.points, np.arange(len(trainee.points))[:1000])
        size = math.sqrt(heights.var(axis=0).sum()) or 1
        layers.first[:] = normal(layers.first.shape) / size
        layers.first[:, :DIMENSIONS] /= math.sqrt(DIMENSIONS)
        layers.first_bias[:] = 0.3 * normal(hidden)
        layers.second[:] = normal(layers.second.shape) / math.sqrt(hidden)
        layers.last[:] = 0.3 * normal(layers.last.shape) / math.sqrt(layers.last.size)
        layers.feature_gates[:] = layers.ramp_gates[:] = 1
        trainee.moments.rates[:] = _LEARNING_RATE
        rates = Layers.within(trainee.moments.rates, self.shapes)
        rates.second[:] /= 2
        rates.feature_gates[:] *= self.recipe.feature_gate_pace
        rates.ramp_gates[:] *= self.recipe.ramp_gate_pace

    def _batches(self, chances: np.ndarray) -> Iterator[np.ndarray]:
        ends, rng, batch = np.append(0, chances.cumsum()), self.rng, self.batch_size
        while True:
            copies = np.diff(np.floor(ends + rng.random())).astype(np.int64)
            rows = rng.permutation(np.arange(len(chances)).repeat(copies))
            yield from np.resize(rows, (max(len(rows) // batch, 1), batch))

    def advance(self, most_steps: int) -> None:
        """Take up to so many steps, but few enough that Ctrl-C is soon noticed."""
        count = min(most_steps, 1 + _WORK_AT_ONCE // (self.batch_size * len(self.trainee.moments.rates)))
        rows = np.array(list(islice(self.batches, count)))
        steps = Steps.after(self.steps_taken, rows, self.rng.integers(2 * self.batch_size, size=count))
        take_steps(self.trainee, steps, self.batch)
        self.steps_taken += count

    def space(self, parameters: np.ndarray) -> Space:
        """Turned to its principal axes, which a tree's boxes fit closely. Axes that add nothing are zero."""
        layers, ramps = Layers.within(parameters, self.shapes), self.trainee.ramps
        coordinates = placed(layers, ramps, self.trainee.points[:_TURNING_ROWS])
        axes = principal_axes(coordinates)[1][:, ::-1]
        for weights in layers.first[:, :DIMENSIONS], layers.last:
            weights[:] = np.einsum("uc,ca->ua", weights, axes)
        allowed = (1 + _LOSS_FOR_FEWER_AXES) * self.validator.errors(layers, ramps).min()
        for count in _FEWER_AXES:
            fewer = Layers.within(parameters.copy(), self.shapes)
            fewer.first[:, count:DIMENSIONS] = fewer.last[:, count:] = 0
            if self.validator.errors(fewer, ramps).min() <= allowed:
                return Space(self.squash, ramps, fewer)
        return Space(self.squash, ramps, layers)

    def errors(self) -> np.ndarray:
        layers = Layers.within(self.trainee.moments.average, self.shapes)
        return self.validator.errors(layers, self.trainee.ramps)


def train_together(
    learners: Sequence[Learner], most_steps: int, workers: int, progress: Callable[[float], object]
) -> list[Space]:
    errors = np.empty((len(learners), len(_CHECK_INVERSE_TEMPERATURES)))
    done = 0
    checkpoint = _FIRST_CHECKPOINT

    def advance(at: int, _: int) -> int:
        learner = learners[at]
        learner.advance(done - learner.steps_taken)
        if learner.steps_taken == checkpoint:
            errors[at] = learner.errors()
        return at + (learner.steps_taken == done)

    steps_to_pass = _FEWEST_PASSES * len(learners[0].trainee.points) // learners[0].batch_size
    fewest_steps = min(_FEWEST_STEPS, steps_to_pass)
    averages = [learner.trainee.moments.average for learner in learners]
    best, least, without_gain = [average.copy() for average in averages], np.inf, 0
    while done < most_steps and (without_gain < _PATIENCE or done < fewest_steps):
        done = min(done + _STEPS_PER_REPORT, checkpoint)
        in_parallel(advance, 0, len(learners), workers)
        progress(done / most_steps)
        if done == checkpoint:
            error = errors.min(axis=1).sum()
            without_gain = 0 if error < least * (1 - _GAIN) else without_gain + 1
            if error < least * (1 + _SLACK):
                best = [average.copy() for average in averages]
            if without_gain >= _PATIENCE and error > least * (1 + _OVERFITTED):
                break
            least, checkpoint = min(least, error), int(checkpoint * _CHECKPOINT_GROWTH)
            checkpoint = checkpoint if 1.2 * checkpoint < most_steps else most_steps
    return [learner.space(parameters) for learner, parameters in zip(learners, best, strict=True)]
