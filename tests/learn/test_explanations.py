"""`explain`: contributions, voters with their cells, and what the voters share."""

import json
import pickle
from dataclasses import asdict
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearwood._learn import shapley
from nearwood._learn.targets import Rows
from nearwood.sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV

pytestmark = pytest.mark.filterwarnings("ignore:.*gives y away")
PLAIN = {"n_neighbors": 7, "learn_space": False, "column_weights": None, "scaling": "zscore"}


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"P{row:05}" for row in range(300)],
            "age": rng.integers(20, 70, 300),
            "smoker": rng.choice(["yes", "Yes", "no"], 300, p=[0.1, 0.1, 0.8]),
            "idle": rng.normal(size=300),
        }
    )
    return X, 100.0 * X.age + 6000 * (X.smoker != "no") + rng.normal(0, 100, 300)


@pytest.fixture(scope="module")
def model(patients):
    return KNeighborsRegressorCV().fit(*patients)


SMOKER = {"id": "new", "age": 65, "smoker": "yes", "idle": 0.25}


def test_contributions_are_near_the_truth_and_add_up(patients, model):
    (X, y), found = patients, model.explain(patients[0][:20])
    amounts, smokes = pd.DataFrame([each.contributions for each in found]), X.smoker != "no"
    assert list(amounts) == list(X) and not amounts["id"].any() and amounts.idle.abs().mean() < 50
    assert_allclose(amounts.age, 100 * (X.age - X.age.mean())[:20], atol=250)
    assert_allclose(amounts.smoker, 6000 * (smokes - smokes.mean())[:20], atol=250)
    assert [each.prediction for each in found] == pytest.approx(model.predict(X[:20]), rel=1e-12)
    assert_allclose(found[0].baseline + amounts.sum(axis=1), model.predict(X[:20]), rtol=1e-12)
    assert found[0].baseline == pytest.approx(y.mean(), rel=0.02)


def test_sampled_values_are_near_the_exact_ones_where_columns_interact(rng, monkeypatch):
    def predict(points):
        return (points[:, 0] * (points[:, 1] + points[:, 2]) * points[:, 3] + points[:, 3])[:, None]

    points, query, columns = rng.random((200, 4)), np.array([2.0, 1, 3, 2]), np.array([0, 2, 2, 5])
    exact = dict.fromkeys([0, 2, 5], 0)
    for order in permutations(exact):
        levels = [predict(np.where(np.isin(columns, order[:n]), query, points)).mean() for n in range(4)]
        for column, change in zip(order, np.diff(levels), strict=True):
            exact[column] += change / 6
    monkeypatch.setattr(shapley, "_FEATURES_AT_ONCE", 300)
    walks = shapley.Walks(Rows(points, predict(points), np.ones(200), 0), columns, predict)
    assert_allclose(walks.shapley_values(query, slice(None))[1][:, 0], list(exact.values()), rtol=0.1)


def test_the_main_voters_come_with_their_cells(patients, model):
    (X, y), (found,), (voters,) = patients, model.explain(SMOKER), model.voters(SMOKER)
    assert found.cells == {"age": 65, "smoker": "yes", "idle": 0.25} and found.voter_count == len(voters.rows)
    assert [each["share"] for each in found.voters] == sorted(voters.shares)[::-1][:5]
    for voter in found.voters:
        assert voter["cells"] == X.drop(columns="id").iloc[voter["row"]].to_dict()
        assert voter["label"] == y[voter["row"]]


def test_what_the_voters_share_is_counted_over_all_of_them(patients, model):
    (X, _), (found,), (voters,) = patients, model.explain(SMOKER), model.voters(SMOKER)
    assert list(found.in_common) == ["smoker", "age"] and found.in_common["smoker"]["low"].lower() == "yes"
    age = found.in_common["age"]
    for name, has_it in ("smoker", X.smoker != "no"), ("age", X.age.between(age["low"], age["high"])):
        assert found.in_common[name]["of_vote"] == pytest.approx(voters.shares @ has_it[voters.rows])
        assert found.in_common[name]["of_rows"] == has_it.mean() < 0.4


def test_it_is_plain_data_and_the_same_alone_in_a_batch_and_from_a_file(patients, model, tmp_path):
    model.save(tmp_path / "model")
    X, (found,) = patients[0], model.explain(patients[0][2:3])
    assert (
        found == model.explain(X[:3])[2] == KNeighborsRegressorCV.load(tmp_path / "model").explain(X[2:3])[0]
    )
    assert json.loads(json.dumps(asdict(found))) == asdict(pickle.loads(pickle.dumps(found)))


@pytest.mark.parametrize("options", [{}, PLAIN], ids=["learned", "textbook"])
def test_a_class_has_its_probability_explained(patients, options):
    X, y = (
        patients[0][:150],
        pd.cut(patients[1][:150], [0, 4000, 7500, np.inf], labels=["low", "mid", "high"]),
    )
    model = KNeighborsClassifierCV(**options).fit(X, y)
    found = model.explain(X[:8])
    assert [each.prediction for each in found] == model.predict(X[:8]).tolist()
    for each, shares in zip(found, model.predict_proba(X[:8]), strict=True):
        assert each.baseline + sum(each.contributions.values()) == pytest.approx(shares.max(), abs=1e-12)
        assert each.probability == pytest.approx(shares.max(), abs=1e-12)
        assert each.baseline == pytest.approx(np.mean(y == each.prediction), abs=0.08)


def test_a_vector_and_a_date_are_one_column_each_and_gaps_are_shared(rng):
    days, gaps = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(80) * 20, "D"), np.arange(80) % 4 == 0
    X = pd.DataFrame(
        {"v": list(rng.random((80, 3))), "day": days, "x": np.where(gaps, np.nan, rng.random(80))}
    )
    model = KNeighborsRegressorCV(**PLAIN).fit(X, 10 * gaps + np.arange(80) / 10)
    (found,) = model.explain(X[:1])
    assert list(found.contributions) == ["v", "day", "x"] and found.cells == {"day": "2020-01-01", "x": None}
    assert found.in_common["x"]["low"] is None and found.in_common["x"]["of_rows"] == 0.25
    assert "x: (missing) in" in str(found)


def test_an_id_counts_only_where_it_is_known(rng):
    shops = rng.integers(30, size=240)
    X = pd.DataFrame({"shop_id": [f"S{shop}" for shop in shops], "x": rng.random(240)})
    model = KNeighborsRegressorCV(**PLAIN).fit(X, shops + X.x)
    rows = pd.DataFrame({"shop_id": ["S29", "S99"], "x": 0.5})
    known, new = model.explain(rows)
    assert known.contributions["shop_id"] > 10 and new.contributions["shop_id"] == 0
    totals = [each.baseline + sum(each.contributions.values()) for each in (known, new)]
    assert_allclose(totals, model.predict(rows))
    assert model.explain(rows[["x"]])[0].contributions == new.contributions


def test_several_outputs_and_times_add_up_too(rng):
    X = rng.random((60, 3))
    model = KNeighborsRegressorCV(**PLAIN).fit(X, X[:, :2] * [1, 100])
    (found,) = model.explain(X[:1])
    assert_allclose(np.sum([found.baseline, *found.contributions.values()], axis=0), model.predict(X[:1])[0])
    assert str(found).startswith("Predicted")
    for origin in np.datetime64("2020-01-01"), np.timedelta64(0, "ns"):
        model.fit(X, origin + (999 * X[:, 0]).astype("m8[D]"))
        (found,) = model.explain(X[:1])
        assert (
            sum(found.contributions.values(), found.baseline) == found.prediction == model.predict(X[:1])[0]
        )
        assert str(found).startswith("Predicted")


@pytest.mark.parametrize("rows", [2, 30])
def test_a_constant_target_has_no_reasons(rng, rows):
    X = rng.random((rows, 2))
    (found,) = KNeighborsRegressorCV(1, learn_space=False).fit(X, np.ones(rows)).explain(X[:1])
    assert (found.baseline, found.contributions, found.in_common) == (1, {"0": 0, "1": 0}, {})
    assert "2 other columns  +0" in str(found)


def test_text_stays_text_and_numbers_are_rounded(rng):
    X = pd.DataFrame({"<b>": ["<script>\x1b[2J", "a & b"] * 20, "x": rng.random(40)})
    (found,) = KNeighborsRegressorCV(**PLAIN).fit(X, np.tile([12345.678, 0], 20)).explain(X[:1])
    assert str(found).startswith("Predicted 12,346 (baseline 6,173)\n  <b> = <script>\\x1b[2J  +6,173")
    assert "<b>: <script>\\x1b[2J in 100% of the vote, and 50% of all rows" in str(found)


def test_a_model_without_cells_recovers_them_from_its_features(rng):
    X = pd.DataFrame({"x": [None, *rng.normal(5, 3, 59).round(2)], "kind": ["Oak", "Elm", None] * 20})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9, 60), "D")
    X["town"] = [f"town {row % 30}" for row in range(60)]
    model = KNeighborsRegressorCV(**PLAIN, keep=["town"]).fit(X, rng.random(60))
    old = pickle.loads(pickle.dumps(model))
    old._model.cells = None
    for found, expected in zip(old.explain(X[:12]), model.explain(X[:12]), strict=True):
        for voter in expected.voters:
            del voter["cells"]["town"]  # it is held only as a mean label
        assert (found.voters, found.contributions) == (expected.voters, expected.contributions)


def test_added_rows_are_shown_and_removed_ones_are_not(patients):
    model = KNeighborsRegressorCV(**PLAIN).fit(*patients)
    gone = model.explain(SMOKER)[0].voters[0]["row"]
    (found,) = model.partial_fit(SMOKER, [12_500]).remove_rows([gone]).explain(SMOKER)
    assert (found.voters[0]["row"], found.voters[0]["cells"]) == (300, found.cells)
    assert gone not in [each["row"] for each in found.voters]
    assert found.baseline + sum(found.contributions.values()) == pytest.approx(model.predict(SMOKER)[0])


def test_short_cells_are_printed_with_all_their_digits(rng):
    X = {"longitude": rng.uniform(-124, -114, 50)}
    (why,) = KNeighborsRegressorCV(3).fit(X, X["longitude"]).explain({"longitude": -121.95})
    assert "longitude = -121.95 " in str(why)
