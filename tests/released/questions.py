"""What is asked of each stored object: once by the release that wrote it, and again by every test run."""

import pickle
import warnings
from functools import cache
from pathlib import Path

import joblib
import numpy as np

import nearwood

FILES = Path(__file__).parent / "0.1.0"


def load(path):
    if path.suffix == ".nearwood":
        return nearwood.KDTree.load(path)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # from another scikit-learn
        return joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())


def rows(count, columns, seed=0):
    """Numbers from 1 to 9. RandomState's stream is frozen, unlike a Generator's."""
    return np.random.RandomState(seed).uniform(1, 9, (count, columns))


def queries(columns):
    return rows(3, columns, seed=1)


def ask_tree(tree):
    shown = "metric", "p", "period", "split", "algorithm", "workers", "ids"
    answers = {name: getattr(tree, name) for name in shown} | {"dtype": str(tree.dtype)}
    answers |= {"points": tree.points(), "nearest": tree.nearest(queries(tree.dimensions), 3)}
    return answers | {"next id": tree.insert(np.ones((1, tree.dimensions), tree.dtype))}


def ask_static_tree(tree):
    found = tree.nearest(queries(tree.dimensions), 3)
    return {"metric": tree.metric, "dtype": str(tree.dtype), "points": tree.points(), "nearest": found}


def ask_dask(value):
    if hasattr(value, "partition_sizes"):
        return ask_static_tree(value) | {"partitions": len(value.partition_sizes)}
    return ask_result(value.compute())


def ask_result(result):
    return {"distances": result.distances, "ids": result.ids, "offsets": getattr(result, "offsets", None)}


def ask_scipy(tree):
    shown = "data", "n", "m", "leafsize", "boxsize", "mins", "maxes"
    return {name: getattr(tree, name) for name in shown} | {"query": tree.query(queries(tree.m), 3)}


@cache
def _compiled_search():
    """Numba is imported here, since the other questions are also asked without it."""
    import numba

    from nearwood.numba import nearest

    return numba.njit(lambda handle, query, distances, ids: nearest(handle, query, distances, ids))


def ask_handle(handle):
    distances, ids = np.empty(99), np.empty(99, np.int64)
    count = _compiled_search()(handle, queries(2)[0], distances, ids)
    return {"distances": distances[:count], "ids": ids[:count]}


def ask_estimator(model):
    answers = {"parameters": {name: repr(value) for name, value in model.get_params().items()}}
    if not hasattr(model, "n_samples_fit_"):
        return answers
    shown = "n_samples_fit_", "n_features_in_", "feature_names_in_", "classes_", "effective_metric_"
    tuned = "n_neighbors_", "best_params_", "best_score_", "best_index_", "n_scored_rows_", "column_weights_"
    answers |= {name: getattr(model, name) for name in shown + tuned if hasattr(model, name)}
    if hasattr(model, "cv_results_"):
        answers["scores"] = model.cv_results_["mean_test_score"]
    if hasattr(model, "get_feature_names_out"):
        answers["last name out"] = model.get_feature_names_out()[-1]
    asked = queries(model.n_features_in_)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        for method in "predict", "predict_proba", "kneighbors", "radius_neighbors", "voters", "transform":
            if hasattr(model, method):
                answers[method] = getattr(model, method)(asked)
    if hasattr(model, "predict"):
        answers["each left out"] = model.predict(None)
    return answers


#: By the first word of a file's name.
QUESTIONS = {
    "tree": ask_tree,
    "result": ask_result,
    "voters": lambda voters: voters._asdict(),
    "scipy": ask_scipy,
    "handle": ask_handle,
    "cuda": ask_static_tree,
    "dask": ask_dask,
    "estimator": ask_estimator,
}


def plain(value):
    """As JSON holds it."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "toarray"):
        return value.toarray().tolist()
    return plain(np.asarray(value).tolist()) if hasattr(value, "dtype") else value


def answers_of(value, name):
    return {"class": type(value).__name__} | plain(QUESTIONS[name.split("-")[0]](value))
