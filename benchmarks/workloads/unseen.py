"""The self-tuning estimators on tables that nothing was tuned on. These are the headline figures."""

from functools import cache
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.data import data_file
from benchmarks.measure import best_time
from benchmarks.registry import Group, Result, Target, at_most
from benchmarks.workloads.boosting import SPLITS, load_kernels, new_model, of_theirs, timed_fit
from nearwood._learn.features import NumberEncoding

REGRESSIONS = "diamond", "mpg", "taxis"
TABLES = "employee", "juice", "planets", *REGRESSIONS
DATES = {"taxis": ["pickup", "dropoff"]}
PEERS = {"catboost": "CatBoost", "boosting": "scikit-learn"}


class Outcome(NamedTuple):
    squared_error: float
    coverage: float
    fit: float
    predict: float


def days_of(column):
    return column.to_numpy("M8[s]").astype(float) / 86_400


def for_boosting(X, train):
    """Categories as codes, and each date as the very features that nearwood makes of it."""
    X = X.assign(**{column: X[column].cat.codes for column in X.select_dtypes("category")})
    for column in X.select_dtypes("datetime"):
        encoding = NumberEncoding.fit(column, "date", days_of(train[column]))
        X = X.assign(**dict(zip(encoding.feature_names, encoding.encode(days_of(X[column])).T, strict=True)))
    return X


def on_split(side, name, seed):
    import pandas as pd

    X = pd.read_csv(data_file(f"unseen/{name}.csv"), parse_dates=DATES.get(name, False))
    y, regression = X.pop(X.columns[-1]).to_numpy(), name in REGRESSIONS
    X = X.astype({column: "category" for column in X if X[column].dtype.kind == "O"})
    y = y.astype(float) if regression else np.unique(y, return_inverse=True)[1]
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.3, random_state=seed, stratify=None if regression else y
    )
    model, coverage = new_model(side, regression, X.select_dtypes("category")), np.nan
    if side == "nearwood":
        load_kernels()
    else:
        X, X_test = for_boosting(X, X), for_boosting(X_test, X)
    fit = timed_fit(model, X, y)[0]
    predict = model.predict if regression else model.predict_proba
    misses = predict(X_test) - (y_test if regression else y_test[:, None] == np.unique(y))
    if regression and side == "nearwood":
        lower, upper = model.predict_interval(X_test).T
        coverage = np.mean((lower <= y_test) & (y_test <= upper))
    return Outcome(np.square(misses).sum() / len(misses), coverage, fit, best_time(lambda: predict(X_test)))


@cache
def outcome(side, name):
    return Outcome(*np.mean([on_split(side, name, seed) for seed in range(SPLITS)], axis=0).tolist())


def over(peer, field, tables=TABLES):
    ours, theirs = (
        geometric_mean(getattr(outcome(side, name), field) for name in tables) for side in ("nearwood", peer)
    )
    times = f", {1e3 * ours:,.0f} ms against {1e3 * theirs:,.1f} ms" * (field != "squared_error")
    return Result(ours / theirs, (f"{len(tables)} tables" if len(tables) > 1 else "") + times)


def coverage(summary):
    return Result(summary(100 * outcome("nearwood", name).coverage for name in REGRESSIONS), "3 tables")


group = Group(
    "unseen",
    "Against gradient boosting, on unseen tables",
    "Nothing was tuned on these tables. Errors are on 30% held out, as means over three splits, with every "
    "model at its defaults. Squared error is Brier's score for classes. Boosting is scikit-learn's "
    "histogram boosting. The peers get categories as such, and the same features of each date that nearwood "
    "makes. Means over tables are geometric.",
    order=62,
    packages=("catboost",),
)
for key, peer in PEERS.items():
    target = of_theirs(1, "boosting" if key == "boosting" else peer)
    for field, label in (
        ("squared_error", "Squared error"),
        ("fit", "Time to fit"),
        ("predict", "Time to predict"),
    ):
        group.add(f"{field.replace('_', '-')}-{key}", f"{label}, mean", over, peer, field, target=target)
for name in TABLES:
    group.add(
        name,
        f"Squared error, {name}",
        over,
        "CatBoost",
        "squared_error",
        [name],
        target=of_theirs(1.3, "CatBoost"),
    )
group.add("least-coverage", "Coverage of 90% intervals, least", coverage, min, target=Target(86, "%"))
group.add("most-coverage", "Coverage of 90% intervals, most", coverage, max, target=at_most(94, "%"))
