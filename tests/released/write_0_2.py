"""Wrote the files in 0.2.0/, with that release's answers. They are never written again.

    PYTHONPATH=<the src folder of release 0.2.0> python -m tests.released.write_0_2

It ran on the lowest dependencies that the release declares, since old pickles load on newer libraries.
The files named `tree-format2` came first, from `format_2_trees` on commit abdadfb.
"""

import json
import pickle
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import tests.cuda.simulator  # noqa: F401 (must come before Numba)

# isort: split
import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold

import nearwood
import nearwood.sklearn as learn
from tests.released import tables
from tests.released.questions import queries, rows
from tests.released.questions_0_2 import FILES, answers_of, ask_command, load, run_command
from tests.released.write import FIXED, FRAME, LABELS, POINTS, VALUES, WHOLE, X, with_gaps

OWN_IDS = np.array([7, -5, 2**62, 0, 900, 3, 41, 40, -(2**40), 12, 11, 10])
PLACES = pd.DataFrame(POINTS * [19, -9], columns=["lon", "lat"])
BLOBS = np.vstack([rows(10, 2) / 4, rows(12, 2, 3) / 4 + 6, [[30, 30]]])


def format_2_trees():
    yield "format2-gaps", with_gaps(nearwood.KDTree(POINTS.astype(np.float32), "manhattan"))
    yield "format2-named", nearwood.KDTree(FRAME, period=[10, np.inf], algorithm="scan")
    yield "format2-longitude-first", nearwood.KDTree(PLACES, "haversine")


def upserted(tree):
    tree.upsert(tree.points()[:3] + 1, [tree.ids[4], 77, tree.ids[0]])
    tree.remove([tree.ids[1]])
    return tree


def trees():
    wide, tree = rows(12, 5) - 4, nearwood.KDTree
    for engine in "tree", "scan":
        yield f"{engine}-gaps", with_gaps(tree(POINTS, algorithm=engine))
        yield f"{engine}-own-ids-upserted", upserted(tree(POINTS, ids=OWN_IDS, algorithm=engine))
        yield f"{engine}-inner-product", tree(wide.astype(np.float32), "inner_product", algorithm=engine)
        yield f"{engine}-bits", tree(rows(12, 19) > 5, "hamming", algorithm=engine)
    yield "own-ids", tree(POINTS, "chebyshev", ids=OWN_IDS, split="cycle", workers=1)
    yield "counted-ids-upserted", upserted(tree(POINTS))
    yield "packed-bits", tree(np.packbits(rows(12, 24) > 5, axis=1), "packed_hamming", ids=OWN_IDS)
    yield "float16-cosine", tree(wide.astype(np.float16), "cosine")
    yield "int8-inner-product", tree((wide * 20).astype(np.int8), "inner_product")
    yield "uint8", with_gaps(tree(WHOLE.astype(np.uint8)))
    yield "uint16-manhattan", tree(WHOLE.astype(np.uint16) * 700, "manhattan")
    yield "int64", tree(WHOLE.astype(np.int64) * 2**40, "chebyshev")
    yield "named-periodic", tree(FRAME, period=[10, np.inf])
    yield "longitude-first", tree(PLACES, "haversine")
    yield "minkowski", tree(POINTS, "minkowski", p=1.5)
    yield "empty", tree(np.empty((0, 2), np.float32))


def drop_ins():
    gappy = FRAME.mask(rows(20, 2, 5) > 7.5)
    nearest = {"n_neighbors": 3}
    for name, parameters, table, y in (
        ("KNeighborsClassifier", nearest | {"weights": "distance"}, FRAME, LABELS),
        ("KNeighborsRegressor", nearest | {"p": 1}, FRAME, X * [1, 1000]),
        ("KNeighborsTransformer", nearest, FRAME, None),
        ("NearestNeighbors", nearest | {"radius": 2.0}, FRAME, None),
        ("RadiusNeighborsClassifier", {"radius": 1.5, "outlier_label": "most_frequent"}, FRAME, LABELS),
        ("RadiusNeighborsRegressor", {"radius": 5.0}, FRAME, VALUES),
        ("RadiusNeighborsTransformer", {"radius": 3.0}, FRAME, None),
        ("DBSCAN", {"eps": 1.0, "min_samples": 3}, BLOBS, None),
        ("HDBSCAN", {"min_cluster_size": 4, "store_centers": "both"}, BLOBS, None),
        ("LocalOutlierFactor", nearest | {"novelty": True}, X, None),
        ("KNNImputer", nearest | {"add_indicator": True}, gappy, None),
        ("KernelDensity", {"bandwidth": "scott"}, FRAME, None),
    ):
        yield f"{name}-unfitted", (model := getattr(learn, name)(**parameters))
        yield name, clone(model).fit(table, y)
    classifier, days = learn.KNeighborsClassifier, np.datetime64("2020-01-01") + (VALUES * 9).astype(int)
    yield "grown", classifier(3).fit(X[:15], LABELS[:15]).partial_fit(X[15:], LABELS[15:])
    yield "two-outputs", classifier("sqrt").fit(X, np.column_stack([LABELS, LABELS[::-1]]))
    yield "sparse", classifier(3).fit(sparse.csr_matrix(X), LABELS)
    yield "ball-tree", classifier(3, metric="canberra").fit(X, LABELS)
    yield "cosine-float32", classifier(3, metric="cosine").fit(X.astype(np.float32), LABELS)
    yield "dates", learn.KNeighborsRegressor(3).fit(X, days)
    yield "DBSCAN-weighted", learn.DBSCAN(1.0, metric="manhattan").fit(BLOBS, sample_weight=np.arange(23) % 4)
    yield "HDBSCAN-gaps", learn.HDBSCAN(4).fit(np.vstack([BLOBS, [[np.nan, 1], [np.inf, 1]]]))
    yield "LocalOutlierFactor-training", learn.LocalOutlierFactor(4, contamination=0.1).fit(BLOBS)
    yield "KNNImputer-marked", learn.KNNImputer(missing_values=-1, weights="distance").fit(gappy.fillna(-1))
    density = learn.KernelDensity(bandwidth=4.0, kernel="epanechnikov")
    yield "KernelDensity-weighted", density.fit(X, sample_weight=VALUES)


def searches():
    for name, tree in trees():
        yield f"tree-{name}.nearwood", tree
        yield f"tree-{name}.pickle", tree
        if name in ("tree-gaps", "tree-own-ids-upserted", "minkowski"):
            yield f"handle-{name}.pickle", nearwood.numba.handle(tree)
    yield "result-neighbors.pickle", nearwood.KDTree(POINTS[:2]).nearest(queries(2), 3)
    yield "result-hits.pickle", nearwood.KDTree(POINTS).within(queries(2), 3.0)
    yield "spanning-tree.pickle", nearwood.KDTree(POINTS).spanning_tree(2)
    yield "scipy-KDTree.pickle", nearwood.scipy.KDTree(POINTS)
    yield "scipy-cKDTree-periodic.pickle", nearwood.scipy.cKDTree(POINTS, 4, boxsize=10)
    yield "cuda-cosine.pickle", nearwood.cuda.KDTree(POINTS.astype(np.float32), "cosine")
    yield "dask-plain.pickle", (spread := nearwood.dask.KDTree(POINTS, partitions=2))
    yield "dask-own-ids.pickle", nearwood.dask.KDTree(WHOLE, "manhattan", ids=OWN_IDS, partitions=2)
    yield "dask-neighbors.pickle", spread.nearest(queries(2), 3).persist()
    yield "dask-hits.pickle", spread.within(queries(2), 3.0).persist()
    yield "sklearn-KDTree.pickle", learn.KDTree(X, sample_weight=VALUES)
    yield "sklearn-BallTree.pickle", learn.BallTree(X, 5, "minkowski", p=3)
    yield "sklearn-BallTree-canberra.joblib", learn.BallTree(X, metric="canberra")
    for name, model in drop_ins():
        yield f"estimator-{name}.{'joblib' if name.endswith(('grown', 'weighted')) else 'pickle'}", model


@contextmanager
def narrow_spaces():
    """The release's own networks take up to 1 MB a model. These are fewer and narrower, and stored alike.

    They are also weaker, so they are given some of the vote whether they earn it or not.
    """
    from nearwood._learn.space import recipes
    from nearwood.sklearn import _blending

    def plan(recipe_list, steps, most_rows, real=recipes.Plan):
        return real([r._replace(hidden=16, bins=1, cuts=1) for r in recipe_list[:2]], steps, most_rows)

    def plain_share(*arguments, real=_blending.Blender._plain_share):
        return min(real(*arguments), 0.4)

    with (
        mock.patch.object(recipes, "Plan", plan),
        mock.patch.object(_blending, "_FEWEST_TRAINING_ROWS", 20),
        mock.patch.object(_blending.Blender, "_plain_share", plain_share),
    ):
        yield


def python_models():
    """Each with its table, its name, the estimator, `y`, the other arguments of `fit`, and the suffixes."""
    classifier, regressor = learn.KNeighborsClassifierCV, learn.KNeighborsRegressorCV
    amounts, classes, places = tables.amounts(), tables.classes(), np.arange(tables.TRAINING_ROWS)
    two = pd.DataFrame({"cost": amounts, "tax": 1000 * amounts[::-1] + 3000 * amounts})
    weighted, both = {"sample_weight": places % 4}, "model pickle"
    small = {"n_neighbors": [3, 7], "metric": ["manhattan"], "scaling": ["zscore", "minmax"]}
    blended = small | {"learn_space": True}
    yield "pair", "regressor-learned-full-size", regressor(), amounts, {}, "model"
    yield "typed", "classifier-learned", classifier(**blended), classes, {}, both
    yield "typed", "regressor-learned-groups", regressor(), amounts, {"groups": places // 3}, "model"
    yield "numbers", "regressor-learned-two-outputs", regressor(**blended), two, weighted, "model joblib"
    balanced = classifier(class_weight="balanced", **blended)
    yield "numbers", "classifier-learned-weighted", balanced, amounts > 42, weighted, both
    yield "times", "regressor-learned-series", regressor(**blended), amounts, {"times": places}, "model"
    yield "numbers", "regressor-column-weights", regressor(**small), tables.training("pair")[:, 0], {}, both
    textbook = classifier(4, class_weight={1: 3.0, 5: 1.0}, **FIXED | {"metric": "cosine"})
    yield "numbers", "classifier-textbook", textbook, np.where(amounts > 40, 1, 5), {}, both
    given = regressor(3, unscaled=[0], **FIXED | {"column_weights": [2, 0.5, 0], "weights": "distance"})
    yield "numbers", "regressor-given-weights", given, amounts, {"groups": places // 5}, "model"
    days = np.datetime64("2020-01-01", "s") + (amounts * 1e6).astype(int)
    yield "pair", "regressor-of-dates", regressor(3, **FIXED), days, {}, both
    yield "pair", "regressor-of-durations", regressor(3, **FIXED), days - days.min(), {}, "model"
    folds = classifier(cv=KFold(3), scoring="balanced_accuracy", **small)
    yield "pair", "classifier-own-folds", folds, classes, {}, "pickle"


def command_models(folder):
    """Writes the tables of new rows too."""
    amounts, classes, written = tables.amounts(), tables.classes(), tables.training("written")
    for table in tables.TABLES:
        new = pd.DataFrame(tables.new_rows(table))
        new.to_csv(FILES / f"new-{table}.csv", index=False, header=table not in ("numbers", "pair"))
    unlabelled = np.where(np.arange(len(classes)) % 11 == 2, "", classes)
    written.assign(label=unlabelled).to_csv(folder / "classes.csv", index=False)
    written.assign(label=amounts).to_csv(folder / "amounts.csv", index=False)
    laps = [f"{int(amount)}:{int(amount % 1 * 60):02}" for amount in amounts]
    written.assign(label=laps).to_csv(folder / "laps.csv", index=False)
    tables.training("typed").assign(label=amounts).to_parquet(folder / "typed.parquet")
    np.savetxt(folder / "bare.txt", np.column_stack([tables.training("pair"), amounts > 38]), "%g")
    european = {"sep": ";", "decimal": ",", "encoding": "cp1252", "index": False}
    few = ["size", "few gaps", "colour"]
    tables.training("typed")[few].assign(Preis=amounts).to_csv(folder / "european.csv", **european)
    tables.new_rows("typed")[few[::-1]].to_csv(FILES / "new-european.csv", **european)
    for path, numbers, more in (
        (folder / "vectors.jsonl", tables.training("pair"), {"label": classes}),
        (FILES / "new-vectors.jsonl", tables.new_rows("pair"), {}),
    ):
        nested = {"embedding": numbers.tolist(), "box": [{"side": side % 3} for side in numbers[:, 1]]}
        pd.DataFrame(nested | more).to_json(path, orient="records", lines=True)
    roles = "--categories zip --ignore remark"
    yield "written-classifier-learned", "classify", "classes.csv", f"{roles} --balanced"
    yield "written-regressor-learned-time", "regress", "amounts.csv", f"{roles} --time day --group none"
    yield (
        "written-regressor-of-laps",
        "regress",
        "laps.csv",
        "--columns weight,sex,lap --plain --group patient",
    )
    yield "typed-regressor-parquet", "regress", "typed.parquet", "--k 3,5 --metric euclidean"
    yield "pair-classifier-no-header", "classify", "bare.txt", "--k 3 --scaling none --weights uniform"
    yield "european-regressor", "regress", "european.csv", "--plain --encoding cp1252"
    yield "vectors-classifier-learned", "classify", "vectors.jsonl", ""


def models():
    for table, name, model, y, more, suffixes in python_models():
        with nullcontext() if "full-size" in name else narrow_spaces():
            model.fit(tables.training(table), y, **more)
        for suffix in suffixes.split():
            if suffix != "model":  # answering leaves more in a model
                answers_of(model, f"python-{table}")
            yield f"python-{table}-{name}.{suffix}", model
        if name == "classifier-learned":
            yield "voters-learned.pickle", model.voters(tables.new_rows(table))[0]
    yield "python-pair-classifier-unfitted.pickle", learn.KNeighborsClassifierCV(class_weight="balanced")
    yield "python-pair-regressor-unfitted.pickle", learn.KNeighborsRegressorCV([3, 5], learn_space=True)


def store(name, value):
    if name.endswith((".nearwood", ".model")):
        value.save(FILES / name)
    elif name.endswith(".joblib"):
        joblib.dump(value, FILES / name)
    else:
        (FILES / name).write_bytes(pickle.dumps(value))


def recorded(path):
    answers = answers_of(load(path), path.name)
    if "blend_" in answers:
        assert ("learned" in path.name) == (answers["blend_"]["learned"] > 0), path
        assert "column-weights" not in path.name or set(answers["column_weights_"]) != {1}, path
    return answers | ({"command": ask_command(path)} if path.suffix == ".model" else {})


if __name__ == "__main__":
    assert nearwood.__version__ == FILES.name
    with TemporaryDirectory() as folder, narrow_spaces():
        for name, task, table, options in command_models(Path(folder)):
            saving = "--test-size", 0, "--save", FILES / f"command-{name}.model"
            run_command(task, Path(folder) / table, *options.split(), *saving)
    for made in models(), searches():
        for name, value in made:
            store(name, value)
    stored = sorted(path for path in FILES.iterdir() if not path.name.startswith(("new-", "answers")))
    lines = [f'"{path.name}": {json.dumps(recorded(path), separators=(",", ":"))}' for path in stored]
    (FILES / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
