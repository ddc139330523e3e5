"""Pickles, copies and failed fits leave a model as it was."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import nearwood.sklearn as ours
from nearwood._indexes.rows import Index
from tests.released.test_released import globals_in
from tests.sklearn.models import DROP_INS, ESTIMATORS, X, answers, labels_or_values, new


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_a_pickle_names_only_the_class_and_numpy(name, metric):
    model = new(name, metric="manhattan" if name.endswith("CV") and metric == "canberra" else metric)
    model.note = "kept"
    expected = answers(model.fit(pd.DataFrame(X), labels_or_values(model)))
    again, named = globals_in(pickle.dumps(model))
    assert {pair for pair in named if not pair[0].startswith("numpy")} == {("nearwood.sklearn", name)}
    assert_equal(answers(again), expected)
    assert again.note == "kept"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickle_from_a_newer_release_is_refused(name):
    state = new(name).__getstate__()
    state["nearwood"]["version"] += 1
    with pytest.raises(ValueError, match=r"newer nearwood.*upgrade"):
        new(name).__setstate__(state)


def test_a_lent_tree_keeps_its_own_metric_in_a_pickle():
    lender = neighbors.NearestNeighbors(metric="canberra").fit(X)
    model = ours.NearestNeighbors().fit(lender)
    assert_equal(pickle.loads(pickle.dumps(model)).kneighbors(X), lender.kneighbors(X))


def memory_mapped(mode):
    def twin(model, path):
        joblib.dump(model, path)
        return joblib.load(path, mmap_mode=mode)

    return twin


TWINS = {
    "copy": lambda model, _: copy.copy(model),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "read-only": memory_mapped("r"),
    "writable": memory_mapped("r+"),
}


@pytest.mark.parametrize("name", DROP_INS)
@pytest.mark.parametrize("how", TWINS)
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_a_model_and_its_copy_grow_apart(tmp_path, name, how, metric):
    model = new(name, metric=metric)
    y = labels_or_values(model)
    first, last = (["a"], ["z"]) if is_classifier(model) else ([-9.0], [9.0])
    before = answers(model.fit(X[:20], y[:20]).partial_fit(X[20:], y[20:]))  # which leaves room to grow in
    twin = TWINS[how](model, tmp_path / "model").partial_fit(X[:1] + 0.01, first)
    assert_equal(answers(model), before)
    model.partial_fit(X[1:2] + 0.01, last)
    for grown, row, target in (twin, X[:1], first), (model, X[1:2], last):
        whole = new(name, metric=metric).fit(np.vstack([X, row + 0.01]), np.append(y, target))
        assert_equal(answers(grown), answers(whole))
    if (tmp_path / "model").exists():
        assert_equal(answers(joblib.load(tmp_path / "model")), before)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("how", TWINS)
def test_a_copy_answers_the_same_and_is_refitted_alone(tmp_path, name, how):
    model = new(name)
    before = answers(model.fit(X, labels_or_values(model)))
    twin = TWINS[how](model, tmp_path / "model")
    assert_equal(answers(twin), before)
    twin.fit(X[::-1], labels_or_values(model))
    assert_equal(answers(model), before)


@pytest.mark.parametrize("name", DROP_INS)
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_the_caller_may_fill_the_same_arrays_again(name, metric):
    model = new(name, metric=metric)
    y = labels_or_values(model)
    rows, targets = X[:10].copy(), y[:10].copy()
    for start in 0, 10, 20:
        rows[:], targets[:] = X[start : start + 10], y[start : start + 10]
        model.partial_fit(rows, targets)
    assert_equal(answers(copy.copy(model)), answers(new(name, metric=metric).fit(X, y)))


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("fault", ["infinity", "metric"])
def test_a_failed_fit_changes_nothing(name, fault):
    model, other = new(name), pd.DataFrame(np.hstack([X, X]), columns=list("abcd"))
    y, metric = labels_or_values(model), model.metric

    def fail():
        model.set_params(metric="nearness" if fault == "metric" else metric)
        with pytest.raises(ValueError):
            model.fit(other * (np.inf if fault == "infinity" else 1), y[::-1])
        model.set_params(metric=metric)

    fail()
    with pytest.raises(NotFittedError):
        answers(model)
    before = answers(model.fit(X, y))
    fail()
    assert_equal(answers(model), before)
    assert model.n_features_in_ == 2 and not hasattr(model, "feature_names_in_")


def test_fits_that_fail_late_change_nothing():
    def stop(share):
        raise KeyboardInterrupt

    tuned, radius = new("KNeighborsClassifierCV"), new("RadiusNeighborsClassifier", outlier_label="b")
    y = labels_or_values(tuned)
    before = [answers(tuned.fit(X, y)), tuned.cv_results_, answers(radius.fit(X, y))]
    with pytest.raises(KeyboardInterrupt):
        tuned.fit(X[:, :1], y, progress=stop)
    with pytest.raises(TypeError, match="outlier_label"):
        radius.fit(X[::-1], np.arange(30) % 2)
    assert_equal([answers(tuned), tuned.cv_results_, answers(radius)], before)


@pytest.mark.parametrize("name", DROP_INS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_interrupted_partial_fit_changes_nothing(monkeypatch, name, metric):
    def insert_and_stop(index, points, insert=Index.insert):
        insert(index, points)
        raise KeyboardInterrupt

    model = new(name, metric=metric)
    before = answers(model.fit(X, labels_or_values(model)))
    monkeypatch.setattr(Index, "insert", insert_and_stop)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X[:1], ["a"] if is_classifier(model) else [7.0])
    assert_equal(answers(model), before)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_refused_classes_undo_the_rows_that_came_with_them(form):
    model = new("KNeighborsClassifier")
    y = labels_or_values(model)
    with pytest.raises(ValueError):
        model.partial_fit(form(X), y, classes=[1, 2])
    assert not hasattr(model, "classes_")
    before = answers(model.fit(form(X), y))
    with pytest.raises(ValueError):
        model.partial_fit(form(X), y[::-1], classes=[1, 2])
    assert_equal(answers(model), before)
