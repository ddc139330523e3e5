"""A rare class: finding it, ranking rows by its probability, and the scores that show both."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, precision_score, roc_auc_score

OPTIONS = "--metric", "euclidean", "--scaling", "zscore", "--weights", "uniform", "--k", 15


@pytest.fixture
def claims(write, rng):
    fraud = rng.random(1200) < 0.08
    rows = [[*(rng.normal(size=2) + 1.3 * is_fraud), "fraud" if is_fraud else "fair"] for is_fraud in fraud]
    header = ["a", "b", "kind"]
    return (
        write("train.csv", [header, *rows[:700]]),
        "--test",
        write("test.csv", [header, *rows[700:]]),
        *OPTIONS,
    )


def test_the_report_agrees_with_scikit_learn(nearwood, claims):
    report = nearwood("classify", *claims, "--predict", "test.csv", "--json").json
    rows = pd.DataFrame(report["predictions"])
    actual, predicted, risk = rows["kind"], rows["prediction"], rows["probability_fraud"]
    assert np.allclose(risk + rows["probability_fair"], 1)
    assert report["roc_auc"] == pytest.approx(roc_auc_score(actual == "fraud", risk))
    assert report["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(actual, predicted))
    precisions = precision_score(actual, predicted, average=None)
    assert [each["precision"] for each in report["classes"]] == pytest.approx(precisions)
    bins = pd.DataFrame(report["calibration"]["bins"])
    assert (report["calibration"]["class"], bins["rows"].sum()) == ("fraud", 500)
    assert bins["rows"] @ bins["observed"] == pytest.approx((actual == "fraud").sum())
    assert bins["rows"] @ bins["probability"] == pytest.approx(risk.sum(), 1e-4)


def test_balanced_finds_the_rare_class_and_is_saved(nearwood, claims):
    plain = nearwood("classify", *claims, "--json").json
    balanced = nearwood("classify", *claims, "--balanced", "--json", "--save", "model").json
    assert balanced["classes"][1]["recall"] > 0.5 > plain["classes"][1]["recall"]
    predicted = [row["prediction"] for row in nearwood("predict", "model", "test.csv").rows]
    assert predicted.count("fraud") == sum(row[1] for row in balanced["confusion"])
    text = nearwood("classify", *claims).out
    assert all(words in text for words in ("Precision", f"{plain['roc_auc']:.3f}", "--balanced finds more"))


def test_a_class_that_only_the_test_rows_have(nearwood, write, fruit):
    test = write("test.csv", [*fruit[:7], [5, 5, "red", "fig"]])
    report = nearwood("classify", "fruit.csv", "--test", test, *OPTIONS, "--json", "--plot", "a.svg").json
    fig = report["classes"][1]
    assert (fig["name"], fig["recall"], fig["precision"], fig["roc_auc"]) == ("fig", 0, None, None)
