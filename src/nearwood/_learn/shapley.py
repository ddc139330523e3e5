"""Shapley values by sampling: what each column adds to a prediction, whichever others are known before it.

A walk starts at a typical training row and takes on the query's columns one by one, in a random order. Each
step's change goes to its column, so the changes add up to the query's prediction less that of the start.
"""

from collections.abc import Callable

import numpy as np

from .targets import Rows, Targets

_STEPS, _FEWEST_WALKS, _MOST_WALKS = 400, 16, 128
_CANDIDATES, _MOST_TARGETS = 1000, 50
_FEATURES_AT_ONCE = 4_000_000
_ROUNDING = 1e-15  # of a prediction; a smaller change is no reason


def _typical_rows(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """A few rows whose means and spreads are the table's, above all in what goes with the targets."""
    by_target = rows.targets.reshape(len(rows.points), -1)[:, 0].argsort(kind="stable")
    totals, levels = rows.weights[by_target].cumsum(), np.arange(_CANDIDATES) + rng.random(_CANDIDATES)
    rows = rows.take(by_target[totals.searchsorted(levels / _CANDIDATES * totals[-1])])
    targets = Targets(rows.targets, rows.class_count).by_appearance().as_numbers()[:, :_MOST_TARGETS]
    traits = np.hstack([rows.points, abs(rows.points - rows.points.mean(axis=0)), targets])
    traits -= traits.mean(axis=0)
    traits /= np.where((spreads := np.linalg.norm(traits, axis=0)) > 0, spreads, 1)
    traits *= np.linalg.norm(traits.T @ traits[:, -targets.shape[1] :], axis=1)
    chosen, excess = [], np.square(traits).sum(axis=1)  # what each row would add to the square of their sum
    for _ in range(count):
        chosen.append(best := excess.argmin())
        excess += 2 * (traits @ traits[best])
        excess[best] = np.inf
    return rows.points[chosen]


class Walks:
    """`columns` gives each feature's. The walks are seeded, and the same for every query."""

    def __init__(self, rows: Rows, columns: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> None:
        rng, self._predict = np.random.default_rng(0), predict
        self.columns, self._places = np.unique(columns, return_inverse=True)
        pairs = int(np.clip(_STEPS // len(self.columns), _FEWEST_WALKS, _MOST_WALKS)) // 2
        # Each order is also walked backwards, so that of any two columns each comes first equally often.
        turns = rng.permuted(np.tile(np.arange(len(self.columns)), (pairs, 1)), axis=1)
        self._turns = np.stack([turns, turns.max() - turns], axis=1).reshape(2 * pairs, -1)
        self._starts = _typical_rows(rows, 2 * pairs, rng)

    def shapley_values(self, query: np.ndarray, outputs: slice) -> tuple[np.ndarray, np.ndarray]:
        """The baseline of these outputs, and what each of `columns` adds to it."""
        count, length = len(self._starts), len(self.columns) + 1
        steps, found = np.arange(count * length), []
        for some in np.array_split(steps, 1 + len(steps) * len(query) // _FEATURES_AT_ONCE):
            walks, turns = np.divmod(some, length)
            is_taken = self._turns[walks][:, self._places] < turns[:, None]
            found.append(self._predict(np.where(is_taken, query, self._starts[walks]))[:, outputs].copy())
        levels = np.concatenate(found).reshape(count, length, -1)
        changes = np.take_along_axis(np.diff(levels, axis=1), self._turns[..., None], axis=1)
        changes[abs(changes) < _ROUNDING * abs(levels).max(axis=(0, 1))] = 0
        return levels[:, 0].mean(axis=0), changes.mean(axis=0)
