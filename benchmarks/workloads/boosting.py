"""The self-tuning estimators against gradient boosting, all at their defaults."""

import time
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.model_selection import train_test_split

from benchmarks.data import data_file
from benchmarks.measure import in_new_process
from benchmarks.registry import THREADS, Group, Result, Skip, Target, at_most, scaled
from nearwood.sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV

REGRESSIONS = "abalone", "bike_sharing", "concrete", "king_county"
TABLES = "adult", "credit_g", "phoneme", "segment", "sick", "vehicle", *REGRESSIONS
DATES = {"bike_sharing": ["dteday"], "king_county": ["date"]}
SPLITS = 3


class Outcome(NamedTuple):
    squared_error: float
    log_loss: float
    coverage: float
    seconds: float
    cpu_seconds: float


def split(name, seed):
    import pandas as pd

    frame = pd.read_csv(data_file(f"suite/{name}.csv"), parse_dates=DATES.get(name, False))
    frame = frame.sample(scaled(len(frame), least=500), random_state=0).sort_index()
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
    X = X.astype({column: "category" for column in X if X[column].dtype.kind == "O"})
    y = y.astype(float) if name in REGRESSIONS else np.unique(y, return_inverse=True)[1]
    return train_test_split(
        X, y, test_size=0.3, random_state=seed, stratify=None if name in REGRESSIONS else y
    )


def for_boosting(X, train):
    """Dates as days and categories as codes, without the columns that are empty in training."""
    X = X.loc[:, train.notna().any()]
    days = {column: X[column].to_numpy("M8[D]").astype(int) for column in X.select_dtypes("datetime")}
    return X.assign(**days, **{column: X[column].cat.codes for column in X.select_dtypes("category")})


def new_model(side, regression, categories=()):
    if side == "nearwood":
        return (KNeighborsRegressorCV if regression else KNeighborsClassifierCV)(n_jobs=THREADS)
    if side == "scikit-learn":
        kind = (
            ensemble.HistGradientBoostingRegressor if regression else ensemble.HistGradientBoostingClassifier
        )
        return kind(categorical_features=list(categories) or None, random_state=0)
    try:
        import catboost
    except ImportError:
        raise Skip("catboost is not installed") from None
    kind = catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier
    return kind(cat_features=list(categories), thread_count=THREADS, verbose=0, allow_writing_files=False)


def timed_fit(model, X, y):
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(X, y)
    return time.perf_counter() - wall, time.process_time() - cpu


@cache
def load_kernels():
    X = np.random.default_rng(0).random((200, 20))
    KNeighborsClassifierCV().fit(X, X[:, 0] > 0.5)
    KNeighborsRegressorCV().fit(X[:, :3], X[:, 0])


def on_split(side, name, seed):
    X, X_test, y, y_test = split(name, seed)
    model = new_model(side, name in REGRESSIONS, X.select_dtypes("category"))
    if side == "nearwood":
        load_kernels()
    else:
        X, X_test = for_boosting(X, X), for_boosting(X_test, X)
    times = timed_fit(model, X, y)
    if name not in REGRESSIONS:
        shares = model.predict_proba(X_test)
        truth = y_test[:, None] == np.arange(shares.shape[1])
        log_loss = -np.log(shares[truth].clip(1e-15)).mean()
        return Outcome(np.square(shares - truth).sum(axis=1).mean(), log_loss, np.nan, *times)
    coverage = np.nan
    if side == "nearwood":
        lower, upper = model.predict_interval(X_test).T
        coverage = np.mean((lower <= y_test) & (y_test <= upper))
    return Outcome(np.square(model.predict(X_test) - y_test).mean(), np.nan, coverage, *times)


@cache
def outcome(side, name):
    return Outcome(*np.mean([on_split(side, name, seed) for seed in range(SPLITS)], axis=0).tolist())


def ratios(field, side="nearwood", peer="scikit-learn", tables=TABLES):
    return [getattr(outcome(side, name), field) / getattr(outcome(peer, name), field) for name in tables]


def over_boosting(field, summary, tables):
    ours, theirs = (summary(ratios(field, side, tables=tables)) for side in ("nearwood", "CatBoost"))
    return Result(ours, f"CatBoost: {theirs:.3f}")


def over_catboost(field):
    return Result(geometric_mean(ratios(field, peer="CatBoost")), f"{len(TABLES)} tables")


def coverage(summary):
    shares = [100 * outcome("nearwood", name).coverage for name in REGRESSIONS]
    return Result(summary(shares), f"{len(REGRESSIONS)} tables")


def long_table(rows):
    """Friedman's first function of five columns, among 20, cut into two noisy classes."""
    rng = np.random.default_rng(0)
    X = rng.random((rows, 20))
    a, b, c, d, e = X[:, :5].T
    return X, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=rows) > 14


def fit_long_table(side):
    """The seconds, the CPU seconds, and the peak gigabytes of this process."""
    load_kernels()
    times = timed_fit(new_model(side, regression=False), *long_table(scaled(1_000_000, least=2000)))
    status = Path("/proc/self/status").read_text()  # getrusage's peak would include the parent's
    return *times, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


@cache
def long_fit(side):
    return in_new_process(partial(fit_long_table, side), {})


def long_time():
    ours, theirs = long_fit("nearwood")[0], long_fit("CatBoost")[0]
    return Result(ours / theirs, f"{ours:.0f} s against {theirs:.0f} s")


def long_memory():
    return Result(long_fit("nearwood")[2], "the whole process")


def of_theirs(limit, peer="boosting"):
    return at_most(limit, f"of {peer}'s")


group = Group(
    "boosting",
    "Against gradient boosting",
    "The design was tuned on these tables. Errors on 30% held out, as means over three splits, with every "
    "model at its defaults. Squared error is Brier's score for classes. Boosting is scikit-learn's "
    "histogram boosting. nearwood gets the data frame as read, and the others get its categories as such "
    "and its dates as day numbers. Means over tables are geometric.",
    of_theirs(1.3),
    order=63,
    packages=("catboost",),
)
CLASSIFICATIONS = [name for name in TABLES if name not in REGRESSIONS]
for name, label, target, *call in [
    (
        "squared",
        "Squared error, mean",
        of_theirs(0.93),
        over_boosting,
        "squared_error",
        geometric_mean,
        TABLES,
    ),
    ("catboost", "Squared error, mean", of_theirs(1, "CatBoost"), over_catboost, "squared_error"),
    (
        "log-loss",
        "Log loss, mean",
        of_theirs(0.95),
        over_boosting,
        "log_loss",
        geometric_mean,
        CLASSIFICATIONS,
    ),
    *((name, f"Squared error, {name}", None, over_boosting, "squared_error", max, [name]) for name in TABLES),
    ("least-coverage", "Coverage of 90% intervals, least", Target(87, "%"), coverage, min),
    ("most-coverage", "Coverage of 90% intervals, most", at_most(93, "%"), coverage, max),
    ("time", "Time to fit, mean", of_theirs(0.5, "CatBoost"), over_catboost, "seconds"),
    ("long-time", "Time to fit 1M x 20", of_theirs(1, "CatBoost"), long_time),
    ("long-memory", "Memory to fit 1M x 20", at_most(3, "GB"), long_memory),
]:
    group.add(name, label, *call, target=target)
