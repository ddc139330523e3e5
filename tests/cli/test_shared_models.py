"""The estimators and the command read each other's model files."""

import datetime
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from nearwood._core import archive
from nearwood.sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV
from tests.cli.test_fuzz import altered
from tests.cli.test_saved_models import VERSION_1
from tests.released.questions import FILES, load
from tests.tables.test_frames import QUICK, as_arrow, mixed_table

FRAME, Y = mixed_table()
LABELS = {
    "text": np.where(Y > 0.3, "High", "low"),
    "whole": np.digitize(Y, [0, 1]) * 5,
    "truth": Y > 0.3,
    "number": Y,
    "outputs": pd.DataFrame({"a": Y, "b": -Y}),
    "date": np.datetime64("2020-01-01") + (Y * 100).astype(int),
    "duration": abs(Y * 100).astype("m8[s]"),
}


def fitted(label, **parameters):
    estimator = KNeighborsClassifierCV if label in ("text", "whole", "truth") else KNeighborsRegressorCV
    return estimator(**QUICK | parameters).fit(FRAME, LABELS[label], np.arange(120) % 9)


@pytest.mark.parametrize("label", LABELS)
def test_a_loaded_model_answers_exactly_as_the_saved_one(tmp_path, label):
    model = fitted(label, cv=KFold(3), random_state=np.random.RandomState(0), unscaled=np.array(["size"]))
    model.save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model")
    for rows in FRAME, None:
        assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
        assert_equal(loaded.voters(rows), model.voters(rows))
    assert (loaded.best_params_, loaded.best_score_) == (model.best_params_, model.best_score_)
    assert clone(loaded).fit(FRAME, LABELS[label]).best_params_ == model.best_params_


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("file", ["new.csv", "new.parquet"])
def test_the_command_predicts_with_a_model_from_python(nearwood, label, file):
    (model := fitted(label)).save("model")
    new = FRAME.iloc[:30, ::-1]
    new.to_csv(file, index=False) if file.endswith("csv") else new.to_parquet(file)
    outcome = nearwood("predict", "model", file, "--explain")
    rows, expected = pd.DataFrame(outcome.rows), model.predict(new)
    assert "not seen" not in outcome.err
    assert rows["neighbors"][0].startswith(f"row {model.voters(new)[0].rows[0] + 1}: ")
    if label == "outputs":
        assert_allclose(rows[["prediction_a", "prediction_b"]].astype(float), expected)
    elif label == "number":
        assert_allclose(rows["prediction"].astype(float), expected)
    elif label == "duration":
        assert_array_equal(pd.to_timedelta(rows["prediction"]), expected)
    else:
        assert rows["prediction"].tolist() == list(map(str, expected))
    if hasattr(model, "classes_"):
        shares = rows[[f"probability_{name}" for name in model.classes_]].astype(float)
        assert_allclose(shares, model.predict_proba(new), atol=1e-6)


def test_a_model_of_an_array_takes_columns_by_position(nearwood, write, rng):
    X = rng.random((30, 2))
    (model := KNeighborsRegressorCV(**QUICK).fit(X, X[:, 0])).save("model")
    rows = nearwood("predict", "model", write("new.csv", X.tolist())).rows
    assert_allclose([float(row["prediction"]) for row in rows], model.predict(X))
    assert "has 3 columns" in nearwood("predict", "model", write("new.csv", "1.5,2.5,3.5\n")).error


@pytest.mark.parametrize("label", ["text", "whole", "truth"])
def test_python_predicts_with_a_model_from_the_command(nearwood, label):
    FRAME.assign(label=LABELS[label]).to_csv("train.csv", index=False)
    options = "--categories", "grade", "--test-size", 0, "--scaling", "zscore", "--save", "model"
    first = nearwood("classify", "train.csv", *options, "--predict", "train.csv", "--explain")
    rows, model = pd.DataFrame(first.rows), KNeighborsClassifierCV.load("model")
    assert model.classes_.tolist() == np.unique(LABELS[label]).tolist()
    for table in FRAME, as_arrow(FRAME):
        shares = rows[[f"probability_{name}" for name in model.classes_]].astype(float)
        assert_allclose(model.predict_proba(table), shares, atol=1e-6)
    model.save("again")
    assert nearwood("predict", "again", "train.csv", "--explain").out == first.out


@pytest.mark.parametrize("name", ["text_and_gaps", "target_classes", "target_numbers"])
def test_python_reads_version_1_and_saves_it_again(nearwood, name):
    estimator = KNeighborsRegressorCV if name == "target_numbers" else KNeighborsClassifierCV
    model, answers = (
        estimator.load(VERSION_1 / f"{name}.model"),
        pd.read_csv(VERSION_1 / f"{name}.answers.csv"),
    )
    assert model.predict(answers).tolist() == pytest.approx(answers["prediction"].tolist())
    model.save("again")
    old, new = (
        nearwood("predict", file, VERSION_1 / f"{name}.csv")
        for file in (VERSION_1 / f"{name}.model", "again")
    )
    assert old.rows == new.rows


def test_python_reads_times_of_two_parts_as_the_command_did(nearwood, write):
    rows = [[f"{hour}:{7 * hour % 60:02}", hour + 0.5] for hour in range(24)]
    options = "--k", 1, "--plain", "--test-size", 0, "--save", "model"
    nearwood("regress", write("train.csv", [["start", "load"], *rows]), *options)
    model = KNeighborsRegressorCV.load("model")
    assert_allclose(model.predict(pd.DataFrame({"start": ["14:30", "3:20", None]}))[:2], [14.5, 3.5])
    for cells in [datetime.time(14, 30)], pd.to_timedelta(["14.5h"]), ["3:20", "14:30:00"]:
        assert_allclose(model.predict(pd.DataFrame({"start": cells}))[-1], 14.5)
    with pytest.raises(ValueError, match="is in h:mm:ss, but in training it is in mm:ss"):
        model.predict(pd.DataFrame({"start": ["0:10:00"]}))  # ten minutes, or 600 seconds


def test_an_old_pickle_can_be_saved(tmp_path):
    model = load(FILES / "estimator-KNeighborsClassifierCV-frame.pickle")
    model.save(tmp_path / "model")
    assert_array_equal(type(model).load(tmp_path / "model").predict_proba(None), model.predict_proba(None))


def test_what_cannot_be_saved_or_loaded_is_refused(tmp_path):
    fitted("text").save(path := tmp_path / "model")
    with pytest.raises(NotFittedError):
        KNeighborsClassifierCV().save(path)
    with pytest.raises(TypeError, match=r"cannot hold .* at options/weights"):
        fitted("number", weights=lambda distances: 1 / (1 + distances)).save(path)
    with pytest.raises(ValueError, match=r"use KNeighborsClassifierCV\.load"):
        KNeighborsRegressorCV.load(path)


def test_damaged_models_of_the_present_version(nearwood, fruit, write):
    nearwood("classify", "fruit.csv", "--test-size", 0, "--scaling", "none", "--save", "whole")
    saved, statuses = archive.read("whole", "model", 3), set()
    write("new.csv", fruit[:3])
    for seed in range(150):
        rng = random.Random(seed)
        name, array = rng.choice(list(saved.arrays.items()))
        arrays = saved.arrays | {
            name: rng.choice([array[:-1], array.T, -array, array * 9, array > 0, array[None]])
        }
        changes = {"arrays": arrays} if seed % 3 == 0 else {"fields": altered(saved.fields, rng)}
        archive.write(Path("model"), saved._replace(**changes))
        outcome = nearwood("predict", "model", "new.csv", "--explain")
        assert outcome.error if outcome.status else len(outcome.rows) == 2, seed
        statuses.add(outcome.status)
    assert statuses == {0, 1}


def typed_by_hand(rng, rows=150):
    return pd.DataFrame(
        {
            "customer number": np.arange(rows) + 1000,
            "price": [f"${price:,.2f}" for price in rng.integers(5, 3000, rows)],
            "member": rng.choice(["y", "Yes", "N", "no", ""], rows),
            "arrival": [f"{hour}:{minute:02}" for hour, minute in rng.integers(1, 24, (rows, 2))],
            "paid": rng.choice(["TRUE", "FALSE"], rows),
            "weight": [f"{weight:.1f} kg".replace(".", ",") for weight in rng.uniform(1, 9, rows)],
            "place": [f"POINT ({east:.2f} {north:.2f})" for east, north in rng.uniform(-9, 9, (rows, 2))],
            "tip": rng.gamma(2, size=rows).round(2),
        }
    )


@pytest.mark.parametrize("dtype", [None, str])
def test_a_file_and_its_frame_give_the_same_model(nearwood, rng, dtype):
    typed_by_hand(rng).to_csv("train.csv", index=False)
    assert nearwood("regress", "train.csv", "--test-size", 0, "--save", "model").status == 0
    frame, saved = pd.read_csv("train.csv", dtype=dtype), KNeighborsRegressorCV.load("model")
    model = KNeighborsRegressorCV().fit(frame.drop(columns="tip"), frame["tip"].astype(float))
    assert model.prepared_names_ == saved.prepared_names_ and len(model.prepared_names_) == 10
    assert_array_equal(model.predict(frame), saved.predict(frame))


def test_voters_are_rows_of_the_table_as_given(nearwood, rng):
    frame = pd.DataFrame({"a": rng.random(60), "cost": rng.random(60)})
    frame.loc[::3, "cost"] = np.nan
    frame.to_csv("train.csv", index=False)
    nearwood("regress", "train.csv", "--test-size", 0, "--save", "model")
    model = KNeighborsRegressorCV.load("model")
    costs = [voters.shares @ frame["cost"].to_numpy()[voters.rows] for voters in model.voters(frame)]
    assert_allclose(costs, model.predict(frame))
