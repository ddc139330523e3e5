"""The self-tuning estimators on spoilt tables, and how honest their intervals are."""

import warnings
from functools import cache
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.registry import THREADS, Group, Result, Skip, Target, at_most
from benchmarks.workloads.boosting import REGRESSIONS, SPLITS, TABLES, for_boosting, new_model, split
from tests.helpers.spoilings import SPOILINGS

COVERAGES = 0.9, 0.5
LONG_TABLES = "abalone", "bike_sharing", "king_county"  # of over 4,000 rows


class Outcome(NamedTuple):
    squared_error: float
    truth: np.ndarray
    predictions: np.ndarray
    quantiles: np.ndarray | None  # at 5%, 25%, 50%, 75% and 95%

    def covered(self, coverage):
        lower, upper = self.quantiles[:, [0, 4] if coverage == 0.9 else [1, 3]].T
        return (lower <= self.truth) & (self.truth <= upper)


@cache
def outcome(name, spoiling=None, seed=0):
    X, X_test, y, y_test = split(name, seed)
    if spoiling:
        X, y, X_test = SPOILINGS[spoiling](X, y, X_test, np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = new_model("nearwood", name in REGRESSIONS).fit(X, y)
        if name not in REGRESSIONS:
            shares = model.predict_proba(X_test)
            error = np.square(shares - (y_test[:, None] == model.classes_)).sum(axis=1).mean()
            return Outcome(error, y_test, shares, None)
        predictions, quantiles = (
            model.predict(X_test),
            model.predict_quantiles(X_test, [0.05, 0.25, 0.5, 0.75, 0.95]),
        )
    return Outcome(np.square(predictions - y_test).mean(), y_test, predictions, quantiles)


def harm(spoiling):
    return {name: outcome(name, spoiling).squared_error / outcome(name).squared_error for name in TABLES}


def mean_harm(spoiling):
    ratios = harm(spoiling)
    worst = max(ratios, key=ratios.get)
    return Result(geometric_mean(ratios.values()), f"worst {ratios[worst]:.3f}, on {worst}")


def worst_harm():
    ratio, spoiling, name = max(
        (ratio, each, name) for each in SPOILINGS for name, ratio in harm(each).items()
    )
    return Result(ratio, f"{spoiling.replace('_', ' ')}, on {name}")


def worst_coverage(coverage):
    """In points, less two standard errors of the test rows' share."""
    misses = []
    for name in REGRESSIONS:
        for spoiling in None, *SPOILINGS:
            covered = outcome(name, spoiling).covered(coverage)
            noise = 2 * np.sqrt(coverage * (1 - coverage) / len(covered))
            misses.append((max(abs(covered.mean() - coverage) - noise, 0), covered.mean()))
    shares = [share for _, share in misses]
    return Result(100 * max(misses)[0], f"{min(shares):.1%} to {max(shares):.1%}")


def clean(name):
    return [outcome(name, None, seed) for seed in range(SPLITS)]


def least_covered_fifth():
    def of(name):
        by_split = [np.array_split(each.covered(0.9)[each.predictions.argsort()], 5) for each in clean(name)]
        return 100 * np.mean([list(map(np.mean, fifths)) for fifths in by_split], axis=0).min()

    shares = {name: of(name) for name in LONG_TABLES}
    return Result(min(shares.values()), ", ".join(f"{name} {share:.1f}" for name, share in shares.items()))


@cache
def catboost_quantiles(name, seed):
    try:
        from catboost import CatBoostRegressor
    except ImportError:
        raise Skip("catboost is not installed") from None
    X, X_test, y, _ = split(name, seed)
    options = {"cat_features": list(X.select_dtypes("category")), "thread_count": THREADS, "verbose": 0}
    models = (
        CatBoostRegressor(loss_function=f"Quantile:alpha={level}", allow_writing_files=False, **options)
        for level in (0.05, 0.5, 0.95)
    )
    return np.column_stack(
        [model.fit(for_boosting(X, X), y).predict(for_boosting(X_test, X)) for model in models]
    )


def interval_score(quantiles, truth):
    """Winkler's: the width, plus 20 times any miss."""
    lower, upper = quantiles[:, 0], quantiles[:, -1]
    return np.mean(upper - lower + 20 * ((lower - truth).clip(0) + (truth - upper).clip(0)))


def median_error(quantiles, truth):
    return np.abs(quantiles[:, quantiles.shape[1] // 2] - truth).mean()


def over_catboost(score):
    ratios = {
        name: sum(score(each.quantiles, each.truth) for each in clean(name))
        / sum(score(catboost_quantiles(name, seed), each.truth) for seed, each in enumerate(clean(name)))
        for name in REGRESSIONS
    }
    return Result(
        geometric_mean(ratios.values()), ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    )


group = Group(
    "spoilt",
    "Spoilt tables and intervals",
    "The ten tables above, each spoilt in a way that should not matter (`tests/helpers/spoilings.py`), and "
    "scored on the same 30% of fresh rows. Each ratio is a geometric mean over the tables. Coverage is that "
    "of the four regressions, clean and spoilt, in points from the promised share beyond two standard "
    "errors. Fifths go by the size of the prediction. CatBoost is fitted with quantile loss.",
    at_most(1.03, "of the clean table's"),
    order=64,
    packages=("catboost",),
)
for spoiling in SPOILINGS:
    label = f"Squared error, {spoiling.replace('_', ' ').replace('csv', 'CSV').replace('parquet', 'Parquet')}"
    group.add(spoiling.replace("_", "-"), label, mean_harm, spoiling)
group.add("worst", "Squared error, worst table", worst_harm, target=at_most(1.15, "of the clean table's"))
for coverage in COVERAGES:
    group.add(
        f"coverage-{coverage:.0%}"[:-1],
        f"Coverage of {coverage:.0%} intervals",
        worst_coverage,
        coverage,
        target=at_most(4, "points off"),
    )
group.add("fifth", "Least covered fifth, at 90%", least_covered_fifth, target=Target(85, "%"))
group.add(
    "interval-score", "Interval score", over_catboost, interval_score, target=at_most(1, "of CatBoost's")
)
group.add(
    "median",
    "Absolute error of the median",
    over_catboost,
    median_error,
    target=at_most(0.9, "of CatBoost's"),
)
