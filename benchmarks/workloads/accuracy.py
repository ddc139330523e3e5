"""Held-out scores of the self-tuning estimators, against a scikit-learn pipeline tuned on the same rows."""

from functools import cache
from itertools import product

import joblib
import numpy as np
import sklearn
from sklearn import neighbors
from sklearn.compose import make_column_transformer
from sklearn.metrics import r2_score
from sklearn.model_selection import ShuffleSplit, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from benchmarks.races import describe
from benchmarks.registry import CACHE, Group, Result, at_most, scaled
from benchmarks.tables import REGRESSIONS, SOURCES, filled, table
from nearwood.sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV

SCALERS = StandardScaler(), MinMaxScaler(), "passthrough"
METRICS = "euclidean", "manhattan", "cosine"
WEIGHTS = "uniform", "distance"


def scores_by_k(distances, targets, truth, regression):
    """A fold's score for each weighting and k. GridSearchCV would search again for each, and take hours."""
    exact = distances == 0
    inverse = np.where(exact[:, :1], exact, 1 / np.where(exact, 1, distances))
    scores = []
    for weights in np.ones_like(distances), inverse:
        if regression:
            means = (weights * targets).cumsum(axis=1) / weights.cumsum(axis=1)
            scores.append(
                r2_score(np.broadcast_to(truth[:, None], means.shape), means, multioutput="raw_values")
            )
        else:
            votes = (weights[..., None] * (targets[..., None] == np.arange(targets.max() + 1))).cumsum(axis=1)
            scores.append((votes.argmax(axis=2) == truth[:, None]).mean(axis=0))
    return scores


# Scores do not depend on the machine, so the peer's are kept for each version of scikit-learn.
@joblib.Memory(CACHE / f"scikit-learn-{sklearn.__version__}", verbose=0).cache
def peer_score(X, y, X_test, y_test, codes, regression):
    targets = y if regression else np.unique(y, return_inverse=True)[1]
    fold_count = 5 if regression else min(5, max(np.bincount(targets).min(), 2))
    folds = list(check_cv(fold_count, y, classifier=not regression).split(X, y))
    most = min(31, *(len(train) for train, _ in folds))
    scalers = [make_column_transformer((scaler, ~codes), remainder="passthrough") for scaler in SCALERS]
    scores = np.zeros((len(SCALERS), len(METRICS), len(WEIGHTS), most))
    for (s, scaler), (m, metric), (train, test) in product(enumerate(scalers), enumerate(METRICS), folds):
        search = neighbors.NearestNeighbors(n_neighbors=most, metric=metric).fit(
            scaler.fit_transform(X[train])
        )
        distances, rows = search.kneighbors(scaler.transform(X[test]))
        scores[s, m] += scores_by_k(distances, targets[train][rows], targets[test], regression)
    s, m, w, k = np.unravel_index(scores.argmax(), scores.shape)
    model = neighbors.KNeighborsRegressor if regression else neighbors.KNeighborsClassifier
    pipeline = make_pipeline(scalers[s], model(k + 1, weights=WEIGHTS[w], metric=METRICS[m]))
    return pipeline.fit(X, y).score(X_test, y_test)


def splits(name):
    X, y, codes = table(name)
    for train, test in ShuffleSplit(scaled(10, least=2), test_size=0.3, random_state=0).split(X):
        yield filled(X[train], X[train]), y[train], filled(X[test], X[train]), y[test], codes


@cache
def our_scores(name):
    estimator = KNeighborsRegressorCV if name in REGRESSIONS else KNeighborsClassifierCV
    return np.array([estimator(unscaled=codes).fit(X, y).score(*test) for X, y, *test, codes in splits(name)])


def shortfall(name):
    """How far our mean score is below the peer's, in standard errors of the paired differences."""
    ours = our_scores(name)
    theirs = np.array([peer_score(*split, name in REGRESSIONS) for split in splits(name)])
    error = (theirs - ours).std(ddof=1) / np.sqrt(len(ours))
    value = (theirs - ours).mean() / max(error, 1e-9)
    return Result(float(value), f"{describe(table(name).X)}: {ours.mean():.3f} against {theirs.mean():.3f}")


def unexplained(name):
    return Result(float(1 - our_scores(name).mean()), describe(table(name).X))


group = Group(
    "accuracy",
    "Held-out scores",
    "Mean accuracy (R² for wine and housing) over ten random 70/30 splits, nearwood's first. Each side "
    "tunes on the training rows alone, with gaps filled by their medians. The peer is a scikit-learn "
    "pipeline whose scaler, metric, weighting and k from 1 to 31 are chosen by 5-fold cross-validation. The "
    "result is the peer's lead in standard errors, so it is negative where nearwood is ahead. The peer "
    "takes minutes on its first run.",
    at_most(2, "standard errors"),
    order=62,
)
for name in SOURCES:
    group.add(name, name.capitalize(), shortfall, name)
group.add("housing-r2", "Housing, 1 - R²", unexplained, "housing", target=at_most(0.22, "of the variance"))
