"""Explanations: how near their contributions are to the truth, and how long one takes."""

from functools import cache

import numpy as np

from benchmarks.measure import best_time
from benchmarks.races import describe
from benchmarks.registry import Group, Result, Target, at_most, scaled
from nearwood.sklearn import KNeighborsRegressorCV

COLUMNS, EXPLAINED_ROWS = 20, 100
#: Each has a mean of 0 on standard normal numbers, and so is its column's true contribution.
EFFECTS = (
    lambda x: 2 * x,
    lambda x: x**2 - 1,
    lambda x: 1.5 * np.sin(2 * x),
    lambda x: 0.75 * np.sign(x),
    lambda x: -x,
)


def additive(rows, active, seed):
    rng = np.random.default_rng(seed)
    X, truth = rng.normal(size=(rows, COLUMNS)), np.zeros((rows, COLUMNS))
    for column in range(active):
        truth[:, column] = EFFECTS[column % len(EFFECTS)](X[:, column])
    return X, truth.sum(axis=1) + rng.normal(0, 0.3, rows), truth


@cache
def explained(active):
    """A fitted model, its size, and the found and the true contributions of new rows."""
    X, y, _ = additive(scaled(10_000, least=500), active, seed=0)
    model = KNeighborsRegressorCV().fit(X, y)
    rows, _, truth = additive(scaled(EXPLAINED_ROWS, least=10), active, seed=1)
    found = np.array([list(each.contributions.values()) for each in model.explain(rows)])
    return model, describe(X), found, truth


def correlation(active):
    _, size, found, truth = explained(active)
    return Result(np.corrcoef(found.ravel(), truth.ravel())[0, 1], size)


def idle_share(active):
    _, size, found, _ = explained(active)
    return Result(100 * np.abs(found[:, active:]).sum() / np.abs(found).sum(), size)


def one_explanation():
    (model, size, *_), row = explained(10), additive(1, 10, seed=2)[0]
    return Result(1000 * best_time(lambda: model.explain(row)), size)


group = Group(
    "explain",
    "Explanations",
    "The target is a sum of linear, curved and stepped effects of some of 20 columns, plus noise. The "
    "contributions that the default model gives for 100 new rows are compared with those effects.",
    order=62,
)
for active in 10, 5:
    idle = COLUMNS - active
    label = f"Contributions against the truth, {idle} idle columns"
    group.add(f"truth-{idle}", label, correlation, active, target=Target(0.95, "correlation"))
    label = f"Contributions of {idle} idle columns"
    group.add(f"idle-{idle}", label, idle_share, active, target=at_most(2, "% of the total"))
group.add("one-row", "One explanation", one_explanation, target=at_most(50, "ms"))
