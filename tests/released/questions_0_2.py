"""What is asked of the objects that release 0.2.0 stored, through public names and the command alone."""

import csv
import runpy
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.base import clone

import nearwood.sklearn as learn
from tests.released import questions, tables
from tests.released.questions import queries

FILES = Path(__file__).parent / "0.2.0"
ATTRIBUTES = """
    n_samples_fit_ n_features_in_ feature_names_in_ classes_ n_neighbors_ best_params_ best_score_ best_index_
    n_scored_rows_ column_weights_ prepared_names_ blend_ class_prior_ feature_importances_ effective_metric_
    labels_ core_sample_indices_ components_ probabilities_ centroids_ medoids_ negative_outlier_factor_
    offset_ bandwidth_
""".split()  # noqa: SIM905


def load(path):
    if path.suffix != ".model":
        return questions.load(path)
    return (learn.KNeighborsClassifierCV if "classif" in path.name else learn.KNeighborsRegressorCV).load(
        path
    )


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        kind = value.dtype.kind
        return {kind: ((value - np.array(0, f"{kind}8[s]")) / np.timedelta64(1, "s")).tolist()}
    if hasattr(value, "dtype"):
        return plain(value.toarray().tolist() if hasattr(value, "toarray") else np.asarray(value).tolist())
    return float(f"{value:.11g}") if isinstance(value, float) else value


def ask_tree(tree):
    shown = "metric", "p", "period", "split", "algorithm", "workers", "columns", "ids"
    answers = {name: getattr(tree, name) for name in shown} | {"dtype": str(tree.dtype)}
    points = tree.points()
    asked = points[:3] if tree.columns is None else pd.DataFrame(points[:3], columns=tree.columns)
    answers |= {"points": points, "nearest": tree.nearest(asked, 3), "farthest": tree.farthest(asked, 2)}
    if tree.columns is not None:
        answers["by name"] = tree.nearest(asked.iloc[:, ::-1], 3)
    try:
        return answers | {"next id": tree.insert(asked[:1])}
    except (TypeError, ValueError):
        return answers | {"next id": "the user's own"}


def ask_dask(value):
    return questions.ask_dask(value) | ({"ids": value.ids} if hasattr(value, "partition_sizes") else {})


def ask_sklearn_tree(tree):
    asked = queries(2)
    answers = {"data": np.asarray(tree.data), "query": tree.query(asked, 3)}
    answers["counts"] = tree.query_radius(asked, 3.0, count_only=True)
    with suppress(ValueError):  # not every metric has a density
        answers["density"] = tree.kernel_density(asked, 2.0)
    return answers


def ask_voters(voters):
    """By row, since rounding may swap equal shares."""
    order = voters.rows.argsort()
    parts = {name: getattr(voters, name)[order] for name in ("rows", "distances", "shares")}
    return parts | {"prior": voters.prior}


def described(model):
    answers = {"parameters": {name: repr(value) for name, value in model.get_params().items()}}
    return answers | {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}


def ask_estimator(model):
    answers = described(model)
    if not hasattr(model, "n_features_in_"):
        return answers
    asked = queries(model.n_features_in_)
    if isinstance(model, learn.KNNImputer):
        asked[[0, 2], [0, 1]] = model.missing_values
        answers["names out"] = model.get_feature_names_out()
    if isinstance(model, learn.HDBSCAN):
        answers["cut"] = model.dbscan_clustering(1.2, 3)
    if hasattr(model, "feature_names_in_"):
        asked = pd.DataFrame(asked, columns=model.feature_names_in_)
    methods = "predict predict_proba kneighbors radius_neighbors transform score_samples decision_function"
    return answers | {name: getattr(model, name)(asked) for name in methods.split() if hasattr(model, name)}


def ask_model(model, asked):
    """A self-tuning estimator. Without `asked`, only about its training rows."""
    answers = described(model)
    if not hasattr(model, "best_params_"):
        return answers | {"clone": described(clone(model))}
    if hasattr(model, "cv_results_"):
        answers["scores"] = model.cv_results_["mean_test_score"][:20]
        answers["last setting"] = model.cv_results_["params"][-1]
    for title, X in [("left out", None)] + [("new", asked)] * (asked is not None):
        found = {
            "predict": model.predict(X)[:12],
            "kneighbors": [part[:3] for part in model.kneighbors(X, 4)],
        }
        found["voters"] = list(map(ask_voters, model.voters(X)[-1:]))
        if hasattr(model, "predict_proba"):
            found["predict_proba"] = model.predict_proba(X)[:6]
        else:
            found["predict_interval"] = [model.predict_interval(X, share)[:6] for share in (0.5, 0.9)]
        answers[title] = found
    return answers


def new_rows_for(name):
    """The second word of a model's name says which table it learnt from."""
    origin, table = name.split("-")[:2]
    if origin != "command":
        return tables.new_rows(table)
    return None if table in ("written", "vectors", "european") else tables.new_rows(table)


def run_command(*arguments):
    """As `python -m nearwood`, but in this process, and without its settings for a process of its own."""
    with (
        mock.patch.object(sys, "argv", ["nearwood", *map(str, arguments)]),
        mock.patch("sys.stdout"),
        mock.patch("signal.signal"),
        mock.patch("os.dup2"),
        mock.patch.multiple("gc", freeze=mock.DEFAULT, set_threshold=mock.DEFAULT),
    ):
        try:
            runpy.run_module("nearwood", run_name="__main__")
        except SystemExit as end:
            assert not end.code, arguments


def ask_command(path):
    """The columns that `nearwood predict` adds to a table of new rows."""
    (new,) = FILES.glob(f"new-{path.name.split('-')[1]}.*")
    options = ["--explain"] + ["--interval", "0.8"] * ("regress" in path.name)
    with TemporaryDirectory() as folder:
        run_command("predict", path, new, *options, "--output", output := Path(folder) / "out.tsv")
        names, *lines = csv.reader(output.read_text("utf-8-sig").splitlines(), delimiter="\t")
    first = next(at for at, name in enumerate(names) if name.startswith("prediction"))
    columns = {name: [line[at] for line in lines] for at, name in enumerate(names) if at >= first}
    return columns | {"neighbors": [sorted(cell.split(" | ")) for cell in columns["neighbors"][-2:]]}


#: By the first word of a file's name.
QUESTIONS = questions.QUESTIONS | {
    "tree": ask_tree,
    "spanning": lambda edges: edges._asdict(),
    "voters": ask_voters,
    "dask": ask_dask,
    "sklearn": ask_sklearn_tree,
    "estimator": ask_estimator,
}


def answers_of(value, name):
    kind = name.split("-")[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the new rows have categories that were never seen
        found = QUESTIONS[kind](value) if kind in QUESTIONS else ask_model(value, new_rows_for(name))
    return {"class": type(value).__name__} | plain(found)
