"""Tables with free text, against CatBoost with `text_features`."""

from functools import cache

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.data import data_file
from benchmarks.registry import Group, Result, at_most, scaled
from benchmarks.workloads.boosting import load_kernels, new_model, of_theirs, timed_fit

#: The columns of free text in each table.
TEXTS = {"app_reviews": ["review"], "clothing_reviews": ["Title", "Review Text"], "banking77": ["text"]}


@cache
def outcome(side, name):
    """The squared error, and the seconds to fit."""
    import pandas as pd

    frame = pd.read_csv(data_file(f"text/{name}.csv"))
    X = frame.sample(scaled(len(frame), least=300), random_state=0).sort_index()
    y, regression = X.pop(X.columns[-1]), name == "clothing_reviews"
    y = y.to_numpy(float) if regression else pd.factorize(y, sort=True)[0]
    strings = [column for column in X if not pd.api.types.is_numeric_dtype(X[column])]
    model = new_model(side, regression, [column for column in strings if column not in TEXTS[name]])
    if side == "nearwood":
        load_kernels()
    else:
        model.set_params(text_features=TEXTS[name])
        X[strings] = X[strings].fillna("").astype(object)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    seconds, _ = timed_fit(model, X, y)
    if regression:
        return np.square(model.predict(X_test) - y_test).mean(), seconds
    misses = model.predict_proba(X_test) - (y_test[:, None] == model.classes_)
    return np.square(misses).sum(axis=1).mean(), seconds


def error_over_catboost(name):
    ours, theirs = (outcome(side, name)[0] for side in ("nearwood", "CatBoost"))
    return Result(ours / theirs, f"{ours:.3f} against {theirs:.3f}")


def time_over_catboost(name):
    ours, theirs = (outcome(side, name)[1] for side in ("nearwood", "CatBoost"))
    return Result(ours / theirs, f"{ours:.1f} s against {theirs:.0f} s")


def brier_score(name):
    error, seconds = outcome("nearwood", name)
    return Result(error, f"fitted in {seconds:.0f} s")


group = Group(
    "text",
    "Free text",
    "Errors on 30% held out, in one split, with every model at its defaults. Squared error is Brier's score "
    "for classes. CatBoost is told which columns are text, and nearwood gets the data frame as read. "
    "CatBoost is not run on the 77 classes of banking77.",
    of_theirs(0.75, "CatBoost"),
    order=65,
    packages=("catboost",),
)
for name in "app_reviews", "clothing_reviews":
    group.add(name, f"Squared error, {name}", error_over_catboost, name)
    group.add(
        f"{name}-time", f"Time to fit, {name}", time_over_catboost, name, target=of_theirs(0.1, "CatBoost")
    )
group.add(
    "banking77", "Squared error, banking77", brier_score, "banking77", target=at_most(0.13, "Brier's score")
)
