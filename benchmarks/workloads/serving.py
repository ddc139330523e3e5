"""A fitted self-tuning model at work: predicting batches, and taking more rows."""

from functools import cache
from statistics import mean, median

from benchmarks.measure import best_time, timed
from benchmarks.races import describe
from benchmarks.registry import Group, Result, at_most, scaled
from benchmarks.workloads.boosting import REGRESSIONS, for_boosting, long_table, new_model, split

#: Limits on the time over boosting's. Each is 2.5 times less than release 0.2 took.
LARGEST, ALL_THREE = {"adult": 7.7, "bike_sharing": 1.8, "king_county": 6.8}, 6.2
CALLS, BATCH = 100, 100


@cache
def seconds_to_predict(side, name):
    X, X_test, y, _ = split(name, seed=0)
    model = new_model(side, name in REGRESSIONS, X.select_dtypes("category"))
    if side != "nearwood":
        X, X_test = for_boosting(X, X), for_boosting(X_test, X)
    model.fit(X, y).predict(X_test)
    return best_time(lambda: model.predict(X_test), budget=2)


def over_boosting(names):
    ours, theirs = (
        sum(seconds_to_predict(side, name) for name in names) for side in ("nearwood", "scikit-learn")
    )
    return Result(ours / theirs, f"{1000 * ours:.0f} ms against {1000 * theirs:.0f} ms")


@cache
def times_to_add():
    count, batch = scaled(100_000, least=2000), scaled(BATCH, least=2)
    X, y = long_table(count + CALLS * batch)
    model = new_model("nearwood", regression=False).fit(X[:count], y[:count])
    batches = (slice(start, start + batch) for start in range(count, len(X), batch))
    return [timed(lambda rows=rows: model.partial_fit(X[rows], y[rows]))[0] for rows in batches], describe(
        X[:count]
    )


def time_to_add(summary):
    times, size = times_to_add()
    return Result(1000 * summary(times), size)


group = Group(
    "serve",
    "Predicting and adding rows",
    "Default models predict the 30% held out of the three largest tables, as does scikit-learn's histogram "
    f"boosting. `partial_fit` is called {CALLS} times, so its mean includes indexing all rows anew.",
    order=64,
)
group.add(
    "batch",
    "Time to predict, three tables",
    over_boosting,
    LARGEST,
    target=at_most(ALL_THREE, "of boosting's"),
)
for name, limit in LARGEST.items():
    group.add(name, f"Time to predict, {name}", over_boosting, [name], target=at_most(limit, "of boosting's"))
for summary in median, mean:
    label = f"Adding {BATCH} rows, {summary.__name__}"
    group.add(f"add-{summary.__name__}", label, time_to_add, summary, target=at_most(20, "ms"))
