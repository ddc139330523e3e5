"""Cuts each feature into ramps, so that a linear layer can bend it, or make a step of it.

A ramp is flat, rises between two values, and is flat again (Gorishniy et al., arXiv 2203.05556). Some lie
between quantiles. Others are steep, and stand where the label changes.
"""

import heapq
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._runtime.kernel import Kernel
from ..._runtime.lanes import load, store
from .principal_axes import principal_axes
from .products import ROWS

_REACH = 3.0  # in spreads: values are squashed to lie within this
_NORMAL_SPAN = 2.56  # standard deviations from a normal distribution's first decile to its last
_FARTHEST = 1e9
_MOST_CONTRASTED, _LEAST_VARIANCE, _MOST_VARIANCE = 100, 1e-4, 0.1
_RISE = 0.5  # of a ramp, in spreads
_MOST_RAMPS = 1200  # unless there are more features than that
_MOST_GENTLE, _MOST_STEEP = 8, 16  # ramps for one feature
_BEYOND_NOISE, _FEWEST_BESIDE_STEP = 10, 5  # a chi-squared statistic, and a number of rows


class Squash(NamedTuple):
    """Centres and scales features, adds their contrasts, and draws in outliers without changing any order."""

    centres: np.ndarray
    spreads: np.ndarray  #: infinite for a constant feature
    contrasts: np.ndarray  #: (features + 1, contrasts), with the offsets last

    def scaled(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return ((points - self.centres) / self.spreads).clip(-_FARTHEST, _FARTHEST)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        scaled = self.scaled(points)
        # Not by BLAS, whose rounding of a row depends on the rows beside it and on the number of threads.
        contrasts = np.einsum("rf,cf->rc", np.ascontiguousarray(scaled), self.contrasts[:-1].T.copy())
        scaled = np.hstack([scaled, contrasts + self.contrasts[-1]])
        return (scaled / np.sqrt(1 + np.square(scaled / _REACH))).astype(np.float32, order="C")


def fit_squash(points: np.ndarray) -> Squash:
    """A feature of two values keeps them one apart, so that a rare flag is not stretched."""
    least, low, centres, high, most = np.quantile(points, [0, 0.1, 0.5, 0.9, 1], axis=0)
    varies = most - least > 4 * np.finfo(np.float64).eps * np.maximum(-least, most)
    ranges = np.where(varies, most - least, 1)
    deviations = ((points - centres) / ranges).std(axis=0) * ranges
    spreads = np.where(high > low, (high - low) / _NORMAL_SPAN, np.maximum(deviations, ranges / (2 * _REACH)))
    is_flag = ((points == least) | (points == most)).all(axis=0)
    spreads = np.where(varies, np.where(is_flag, ranges, spreads), np.inf)
    squash = Squash(centres, spreads, np.zeros((len(centres) + 1, 0)))
    numbers = np.flatnonzero(varies & ~is_flag)
    if not 2 <= len(numbers) <= min(_MOST_CONTRASTED, len(points) // 10):
        return squash
    return squash._replace(contrasts=_contrasts(squash.scaled(points), numbers))


def _contrasts(scaled: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The directions in which these features nearly cancel, each stretched to a variance of 1.

    Profit is the small difference of income and cost. Gradient descent is very slow to find such a direction.
    """
    values = scaled[:, numbers].clip(-3 * _REACH, 3 * _REACH)
    variances, directions = principal_axes(values)
    slight = (variances > _LEAST_VARIANCE) & (variances < _MOST_VARIANCE)
    contrasts = np.zeros((scaled.shape[1] + 1, slight.sum()))
    contrasts[numbers] = directions[:, slight] / np.sqrt(variances[slight])
    contrasts[-1] = -np.einsum("f,fc->c", values.mean(axis=0), contrasts[numbers])
    return contrasts


@Kernel
def climb(
    values: np.ndarray, rows: np.ndarray, features: np.ndarray, shapes: np.ndarray, heights: np.ndarray
) -> None:
    """Write the height of each of these rows on each ramp."""
    for row in range(len(rows)):
        source = rows[row]
        for ramp in range(len(features)):
            heights[row, ramp] = values[source, features[ramp]]
    for row in range(len(rows)):  # a pass of its own, since loading a vector that was just written stalls
        for at in range(0, len(features), ROWS):
            value = load(heights, (row, at), ROWS)
            value = min(max(value, load(shapes, (0, at), ROWS)), load(shapes, (1, at), ROWS))
            store(heights, (row, at), (value - load(shapes, (2, at), ROWS)) * load(shapes, (3, at), ROWS))


class Ramps(NamedTuple):
    features: np.ndarray  #: (ramps,) which feature each is of. Flat ramps fill the last vector.
    shapes: np.ndarray  #: (4, ramps) start, end, centre and slope

    def __call__(self, squashed: np.ndarray, rows: np.ndarray) -> np.ndarray:
        heights = np.empty((len(rows), len(self.features)), np.float32)
        climb(squashed, rows, self.features, self.shapes, heights)
        return heights


def label_steps(values: np.ndarray, outcomes: np.ndarray, most: int) -> list[tuple[float, float]]:
    """Pairs of adjacent values between which the (rows, outputs) `outcomes` change beyond noise."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    sums = np.zeros((len(distinct) + 1, outcomes.shape[1]))
    sums[1:] = np.column_stack([np.bincount(places, outcome) for outcome in outcomes.T]).cumsum(axis=0)
    sizes, noise = np.append(0, counts.cumsum()), _BEYOND_NOISE * outcomes.var(axis=0).max()
    queue: list[tuple[float, int, int, int]] = []

    def offer(start: int, stop: int) -> None:
        if stop - start > 1:
            left, size = sizes[start + 1 : stop] - sizes[start], sizes[stop] - sizes[start]
            excess = sums[start + 1 : stop] - sums[start] - np.outer(left / size, sums[stop] - sums[start])
            gains = np.square(excess).sum(axis=1) * size / (left * (size - left))
            gains[np.minimum(left, size - left) < _FEWEST_BESIDE_STEP] = 0
            if gains.max() > noise:
                heapq.heappush(queue, (-gains.max(), start, start + 1 + int(gains.argmax()), stop))

    offer(0, len(distinct))
    steps: list[tuple[float, float]] = []
    while queue and len(steps) < most:
        _, start, cut, stop = heapq.heappop(queue)
        steps.append((distinct[cut - 1], distinct[cut]))
        offer(start, cut)
        offer(cut, stop)
    return steps


def fit_ramps(squashed: np.ndarray, outcomes: np.ndarray) -> Ramps:
    """Each feature that varies gets a straight ramp, and some gentle and some steep ones."""
    least, most = squashed.min(axis=0), squashed.max(axis=0)
    ramps = [(feature, -_REACH, _REACH, 2 * _REACH) for feature in np.flatnonzero(least < most).tolist()]
    bendable = np.flatnonzero(((squashed > least) & (squashed < most)).any(axis=0)).tolist()
    room = max(_MOST_RAMPS - len(ramps), 0) // max(len(bendable), 1)
    cuts = min(_MOST_STEEP, room - room // 2)
    bins = min(_MOST_GENTLE, room - cuts)
    for feature in bendable if room else ():
        values = squashed[:, feature]
        edges = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest"))
        gentle = list(pairwise(edges)) if len(edges) > 2 else []
        ramps += [(feature, *ends, _RISE) for ends in gentle + label_steps(values, outcomes, cuts)]
    ramps += [(0, 0, 1, 0)] * (-len(ramps) % ROWS if ramps else ROWS)
    features, starts, ends, rises = np.array(ramps, np.float64).T
    slopes = rises / np.maximum(ends - starts, 1e-12)
    centres = squashed[:2000, features.astype(np.int64)].clip(starts, ends).mean(axis=0)
    return Ramps(features.astype(np.int64), np.array([starts, ends, centres, slopes], np.float32))
