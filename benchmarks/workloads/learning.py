"""The scikit-learn drop-ins and the self-tuning estimators, against scikit-learn."""

from functools import partial

import numpy as np
from sklearn import neighbors
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import nearwood.sklearn as ours
from benchmarks import data
from benchmarks.measure import Contender, best_time, race
from benchmarks.races import describe, head
from benchmarks.registry import THREADS, Group, Result, at_most, faster, scaled
from benchmarks.tables import REGRESSIONS, filled, table

KS = range(1, 32)


def labelled(points):
    """Five classes in bands across the data, with a tenth of the labels drawn at random."""
    rng = np.random.default_rng(0)
    across = points @ rng.standard_normal(points.shape[1]).astype(points.dtype)
    bands = np.digitize(across, np.quantile(across, [0.2, 0.4, 0.6, 0.8]))
    return np.where(rng.random(len(points)) < 0.1, rng.integers(5, size=len(points)), bands)


def algorithms_for(points):
    """Brute force is hopeless on many short rows, and trees are on long ones."""
    short = points.shape[1] <= 16
    return ["kd_tree"] * short + ["brute"] * (points.shape[1] >= 10)


def fit_and_predict(shape, n, d, m, dtype, names=range(5)):
    points, queries = data.synthetic(shape, n, d, m, dtype)
    names = np.array(names)
    labels = names[labelled(points)]

    def contender(name, setting, model):
        def prepare(share):
            return lambda: model.fit(head(points, share), head(labels, share)).predict(head(queries, share))

        # A peer that ranks in float32 may swap near-ties, so compare how often each class is predicted.
        return Contender(name, setting, prepare, lambda found: 1 + (found[:, None] == names).mean(axis=0))

    peers = [
        contender("scikit-learn", name, neighbors.KNeighborsClassifier(algorithm=name, n_jobs=THREADS))
        for name in algorithms_for(points)
    ]
    mine = contender("nearwood", "", ours.KNeighborsClassifier())
    mine.prepare(1)()  # loads the kernels of whichever engine the whole table takes
    return race(describe(points, queries), mine, peers, trial=1 / 4, tolerance=2e-3)


def on_iris(one_row):
    X, y = load_iris(return_X_y=True)
    queries = X[:1] if one_row else X

    def contender(name, setting, model):
        call = partial(model.fit(X, y).predict, queries) if one_row else lambda: model.fit(X, y).predict(X)
        return Contender(name, setting, lambda _: lambda: [call() for _ in range(20)], lambda runs: runs[0])

    peers = [
        contender("scikit-learn", name, neighbors.KNeighborsClassifier(algorithm=name))
        for name in ("kd_tree", "brute")
    ]
    return race("150 x 4, 20 calls", contender("nearwood", "", ours.KNeighborsClassifier()), peers, trial=1)


def tune_k(name):
    if name == "letter":
        X, y = (part[: scaled(20_000, least=2000)] for part in table(name)[:2])
        y = np.unique(y, return_inverse=True)[1]
    else:
        X = data.synthetic(data.gaussian, 20_000, 10)[0]
        y = labelled(X)
    cv = StratifiedKFold(5)
    settings = {"scaling": "none", "metric": "euclidean", "weights": "uniform", "column_weights": None}
    mine = ours.KNeighborsClassifierCV(KS, cv=cv, max_scored_rows=None, **settings).fit(X, y)
    theirs = GridSearchCV(neighbors.KNeighborsClassifier(algorithm="brute"), {"n_neighbors": KS}, cv=cv)

    def contender(name, setting, model):
        def prepare(share):
            return partial(model.fit, head(X, share), head(y, share))

        return Contender(name, setting, prepare, lambda fitted: fitted.best_score_)

    peer = contender("scikit-learn", "brute", theirs)
    return race(describe(X), contender("nearwood", "", mine), [peer], tolerance=0.01)


def tune_everything(name):
    X, y, codes = table(name)
    X, y = filled(X, X)[: scaled(len(X), least=500)], y[: scaled(len(X), least=500)]
    model = (ours.KNeighborsRegressorCV if name in REGRESSIONS else ours.KNeighborsClassifierCV)(
        unscaled=codes
    )
    model.fit(X, y)  # loads the kernels
    return Result(best_time(partial(model.fit, X, y)), describe(X))


group = Group(
    "classify",
    "scikit-learn drop-in",
    "`KNeighborsClassifier().fit(X, y).predict(queries)` with five classes, validation and voting included.",
    faster(5),
    order=60,
)
for shape, n, d, m, dtype in (
    (data.uniform, 20_000, 3, 5000, np.float64),
    (data.uniform, 1_000_000, 3, 250_000, np.float64),
    (data.gaussian, 100_000, 10, 10_000, np.float64),
    (data.gaussian, 50_000, 64, 5000, np.float64),
    (data.clustered, 20_000, 784, 5000, np.float32),
):
    group.add(f"{n}x{d}", f"Fit and predict, {shape.__name__}", fit_and_predict, shape, n, d, m, dtype)
TEXT = data.uniform, 200_000, 3, 50_000, np.float64, np.array(["ash", "elm", "fir", "oak", "yew"], object)
group.add("text-labels", "Fit and predict, text labels", fit_and_predict, *TEXT)
group.add("iris", "Fit and predict, iris", on_iris, False, target=faster(1))
group.add("one-row", "Predict one row", on_iris, True, target=faster(1))

group = Group(
    "tune",
    "Tuning",
    "For k, both sides score every row on the same five folds and then refit. `GridSearchCV` uses brute "
    "force on all cores, its fastest algorithm here. Tied votes follow different rules, so the best scores "
    "must agree to 1%. Default tuning chooses k, scaling, metric, weighting and column weights, and "
    "trains the learned spaces.",
    faster(50),
    order=61,
)
group.add("k-letter", "k = 1 to 31, letter", tune_k, "letter")
group.add("k-gaussian", "k = 1 to 31, gaussian", tune_k, "gaussian")
for name in "housing", "letter":
    group.add(f"default-{name}", f"Default tuning, {name}", tune_everything, name, target=at_most(10, "s"))
