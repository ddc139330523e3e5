"""Wrote the files in 0.1.0/, with that release's answers. They are never written again.

    PYTHONPATH=<the src folder of release 0.1.0> python -m tests.released.write

It ran on the lowest dependencies that the release declares, since old pickles load on newer libraries.
"""

import json
import pickle

import tests.cuda.simulator  # noqa: F401 (must come before Numba)

# isort: split
import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

import nearwood
import nearwood.sklearn as learn
from tests.released.questions import FILES, answers_of, load, queries, rows

POINTS, WHOLE = rows(12, 2), (rows(12, 2) * 10).astype(np.int16)
X = rows(20, 2)
LABELS, VALUES = np.where(X[:, 0] > 5, "pear", np.where(X[:, 1] > 5, "fig", "apple")), X[:, 0] * X[:, 1]
FRAME = pd.DataFrame(X, columns=["width", "height"])
FIXED = {"scaling": "zscore", "metric": "euclidean", "weights": "uniform", "column_weights": None}


def with_gaps(tree):
    tree.insert(tree.points()[:3] + 1)
    tree.remove([0, 5, 14])
    return tree


def trees():
    yield "plain", nearwood.KDTree(POINTS)
    yield "empty", nearwood.KDTree(np.empty((0, 2)))
    yield "float32-gaps", with_gaps(nearwood.KDTree(POINTS.astype(np.float32), split="cycle", workers=1))
    yield "int16-manhattan", nearwood.KDTree(WHOLE, "manhattan")
    yield "int64-chebyshev", nearwood.KDTree(WHOLE.astype(np.int64) * 2**40, "chebyshev")
    yield "minkowski", nearwood.KDTree(POINTS, "minkowski", p=3)
    yield "fractional", nearwood.KDTree(POINTS, "minkowski", p=1.5)
    yield "cosine", nearwood.KDTree(POINTS, "cosine")
    yield "haversine-gaps", with_gaps(nearwood.KDTree(POINTS * [-9, 30], "haversine"))
    yield "periodic", nearwood.KDTree(POINTS, period=[5, np.inf])
    yield "scan-gaps", with_gaps(nearwood.KDTree(POINTS, algorithm="scan"))


def drop_ins():
    sizes = {"KN": {"n_neighbors": 3}, "Ra": {"radius": 5.0}, "Ne": {"n_neighbors": 3, "radius": 2.0}}
    for name in learn.__all__:
        if name[0].isupper() and name != "Voters" and not name.endswith("CV"):
            model, y = getattr(learn, name)(**sizes[name[:2]]), VALUES if "Regressor" in name else LABELS
            yield f"{name}-unfitted", model
            yield f"{name}-frame", clone(model).fit(FRAME, y)
            yield f"{name}-grown", clone(model).fit(X[:15], y[:15]).partial_fit(X[15:], y[15:])
    nearest = learn.KNeighborsClassifier
    yield "sqrt", nearest("sqrt", weights="distance").fit(X, LABELS)
    yield "two-outputs", nearest(3).fit(X, np.column_stack([LABELS, LABELS[::-1]]))
    yield "promised-class", nearest(3).partial_fit(X, LABELS, classes=["apple", "fig", "kiwi", "pear"])
    yield "cosine-zero-row", nearest(3, metric="cosine").fit(X * (np.arange(20) > 0)[:, None], LABELS)
    yield "haversine", nearest(3, metric="haversine").fit(X / 9, LABELS)
    yield "sparse", nearest(3).fit(sparse.csr_matrix(X), LABELS)
    yield "brute-force", nearest(3, metric="sqeuclidean").fit(X, LABELS)
    yield "ball-tree", nearest(3, metric="canberra").fit(X, LABELS)
    yield "metric-set-after-fit", nearest(3, p=1).fit(X, LABELS).set_params(p=2)
    yield "outliers", learn.RadiusNeighborsClassifier(1.0, outlier_label="most_frequent").fit(X, LABELS)


def self_tuning():
    weights, wide = np.arange(20) % 4, rows(90, 4)
    for kind, y in (learn.KNeighborsClassifierCV, LABELS), (learn.KNeighborsRegressorCV, VALUES):
        name = kind.__name__
        yield f"{name}-unfitted", kind()
        yield f"{name}-frame", kind([1, 3], unscaled=["width"]).fit(FRAME, y)
        yield f"{name}-weighted-copies", kind(3, **FIXED).fit(X.round() // 3, y, weights)
        cosine = FIXED | {"scaling": "none", "metric": "cosine", "weights": "distance"}
        yield f"{name}-cosine-zero-row", kind(3, **cosine).fit(X * (np.arange(20) > 0)[:, None], y)
    learned = FIXED | {"column_weights": "auto"}
    yield "learned-weights", learn.KNeighborsRegressorCV([3], cv=3, **learned).fit(wide, wide[:, 1])
    yield "two-targets", learn.KNeighborsRegressorCV(3, **FIXED).fit(X, X * [1, 1000])
    yield "balanced", learn.KNeighborsClassifierCV(4, class_weight="balanced", **FIXED).fit(X, LABELS)


def everything():
    for name, tree in trees():
        yield f"tree-{name}.nearwood", tree
        yield f"tree-{name}.pickle", tree
        if name not in ("empty", "minkowski"):
            yield f"handle-{name}.pickle", nearwood.numba.handle(tree)
    yield "result-neighbors.pickle", nearwood.KDTree(POINTS[:2]).nearest(queries(2), 3)
    yield "result-hits.pickle", nearwood.KDTree(POINTS).within(queries(2), 3.0)
    yield "scipy-KDTree.pickle", nearwood.scipy.KDTree(POINTS)
    yield "scipy-cKDTree-periodic.pickle", nearwood.scipy.cKDTree(POINTS, 4, boxsize=10)
    yield "cuda-cosine.pickle", nearwood.cuda.KDTree(POINTS.astype(np.float32), "cosine")
    yield "cuda-int16.pickle", nearwood.cuda.KDTree(WHOLE, "manhattan")
    spread = nearwood.dask.KDTree(POINTS, partitions=2)
    yield "dask-plain.pickle", spread
    yield "dask-int16.pickle", nearwood.dask.KDTree(WHOLE, "manhattan", partitions=2)
    yield "dask-periodic.pickle", nearwood.dask.KDTree(POINTS, period=[5, np.inf], partitions=2)
    yield "dask-scan.pickle", nearwood.dask.KDTree(POINTS, algorithm="scan", partitions=2)
    yield "dask-neighbors.pickle", spread.nearest(queries(2), 3).persist()
    yield "dask-hits.pickle", spread.within(queries(2), 3.0).persist()
    for name, model in (*drop_ins(), *self_tuning()):
        if name.endswith(("grown", "copies", "sqrt")):  # answering leaves more objects in a model
            answers_of(model, "estimator")
        yield f"estimator-{name}.{'joblib' if name.endswith(('grown', 'copies')) else 'pickle'}", model
    yield "voters-one.pickle", model.voters(queries(2))[0]


if __name__ == "__main__":
    assert nearwood.__version__ == FILES.name
    # That release's `voters` clips to no bound, which NumPy accepts only from 2.1.
    clip = np._core._methods._clip
    np._core._methods._clip = lambda a, min=None, max=None, **more: (
        a if min is max is None else clip(a, min, max, **more)
    )
    FILES.mkdir()
    lines = []
    for name, value in everything():
        if name.endswith(".nearwood"):
            value.save(FILES / name)
        elif name.endswith(".joblib"):
            joblib.dump(value, FILES / name)
        else:
            (FILES / name).write_bytes(pickle.dumps(value))
        lines.append(f'"{name}": {json.dumps(answers_of(load(FILES / name), name))}')
    (FILES / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
