"""Every estimator at small settings, and everything that each can be asked."""

import numpy as np
from sklearn.base import is_classifier

import nearwood.sklearn as ours

#: Those that predict from neighbours, or give them.
ESTIMATORS = [name for name in ours.__all__ if "Neighbors" in name]
DROP_INS = [name for name in ESTIMATORS if not name.endswith("CV")]
PREDICTORS = [name for name in ESTIMATORS if hasattr(getattr(ours, name), "predict")]
METHODS = (
    "predict", "predict_proba", "kneighbors", "radius_neighbors", "voters", "transform",
    "kneighbors_graph", "radius_neighbors_graph",
)  # fmt: skip
X = np.random.default_rng(0).random((30, 2)) + 0.2


def new(name, **options):
    tuned = {"n_neighbors": [1, 3], "metric": "euclidean", "scaling": "none", "column_weights": None}
    return getattr(ours, name)(**(tuned if name.endswith("CV") else {}) | options)


def labels_or_values(model):
    return np.array(list("bcd") * 10) if is_classifier(model) else np.arange(30.0)


def methods_of(model):
    return [getattr(model, name) for name in METHODS if hasattr(model, name)]


def plain(answer):
    if hasattr(answer, "toarray"):
        return answer.toarray()
    ragged = isinstance(answer, list | tuple) or answer.dtype == object
    return [plain(part) for part in answer] if ragged else answer


def answers(model, queries=X[:6] + 0.02):
    return [plain(method(queries)) for method in methods_of(model)]
