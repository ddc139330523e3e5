"""Ordinary faults of real tables neither mislead the model nor go unmentioned."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearwood.sklearn import KNeighborsClassifierCV as Classifier
from nearwood.sklearn import KNeighborsRegressorCV as Regressor
from tests.helpers.spoilings import HARMLESS, SPOILINGS

QUICK = {"n_neighbors": [5], "scaling": "zscore", "metric": "euclidean", "column_weights": None}


def costs(rows, seed):
    """Never negative, and with a long tail."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 65, rows), "bmi": rng.normal(28, 5, rows).round(2)})
    X["visits"] = rng.gamma(2, size=rows).round(3)
    X["smoker"] = pd.Categorical(rng.choice(["yes", "no"], rows, p=[0.2, 0.8]))
    return X, (150 * X["age"] + 9000 * (X["smoker"] == "yes")).to_numpy() * rng.lognormal(0, 0.6, rows)


(X, y), (X_new, y_new) = costs(300, 0), costs(1000, 1)


@cache
def answers(classify, spoiling=None):
    rows, values, new = (
        SPOILINGS[spoiling](X, y, X_new, np.random.default_rng(0)) if spoiling else (X, y, X_new)
    )
    if classify:
        return Classifier().fit(rows, values > 7000).predict_proba(new)[:, 1], None
    return (model := Regressor().fit(rows, values)).predict(new), model.predict_interval(new)


def covered(bounds, truth):
    return np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("spoiling", SPOILINGS)
def test_a_spoilt_table_predicts_as_the_clean_one(spoiling, classify):
    (found, bounds), (clean, _) = answers(classify, spoiling), answers(classify)
    truth = y_new > 7000 if classify else y_new
    assert np.square(found - truth).mean() < 1.08 * np.square(clean - truth).mean()
    assert classify or covered(bounds, y_new) == pytest.approx(0.9, abs=0.05)
    if SPOILINGS[spoiling] in HARMLESS and not (classify and spoiling == "sorted_and_numbered"):
        assert np.isclose(found, clean, rtol=1e-2).mean() > 0.98


# ---- Copies


@pytest.mark.parametrize("options", [{}, {"learn_space": False}])
def test_copies_do_not_vouch_for_each_other_and_yet_help_a_row_that_repeats_one(options):
    model = Regressor(**options).fit(pd.concat([X, X]), np.tile(y, 2))
    assert model.n_neighbors_ > 4 and model.best_score_ < 0.6
    assert covered(model.predict_interval(X_new), y_new) == pytest.approx(0.9, abs=0.05)
    # Textbook KNN measures along idle columns too, so their shares move with the folds.
    idle, useful = model.feature_importances_[[[1, 2], [0, 3]]]
    assert 2 * idle.max() < useful.min()
    if not options:
        assert idle.sum() < 0.2
        assert model.score(X, y) > 0.99 and model.score(None, np.tile(y, 2)) < 0.6
        assert_allclose([each.shares @ y[each.rows] for each in model.voters(X[:9])], model.predict(X[:9]))
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[:9]), model.predict(X[:9]))


def test_folds_of_a_table_that_is_there_twice_all_have_rows():
    assert Regressor(cv=2).fit(pd.concat([X[:60]] * 2), np.tile(y[:60], 2)).n_scored_rows_ == 60


def test_a_few_rows_that_all_repeat_are_remembered():
    assert Regressor().fit(pd.concat([X[:25]] * 9), np.tile(y[:25], 9)).score(X[:25], y[:25]) > 0.99


def test_rows_that_are_equal_by_chance_all_count(rng):
    flags = rng.integers(2, size=(3000, 5))
    labels = rng.random(3000) < np.where(flags[:, 0] ^ flags[:, 1], 0.9, 0.2)
    model = Classifier().fit(flags, labels)
    assert_allclose(model.predict_proba([[0, 1, 0, 0, 0], [1, 1, 0, 0, 0]])[:, 1], [0.9, 0.2], atol=0.08)


@pytest.mark.parametrize("popularity", [np.ones(100), 1 / np.arange(1, 101)])
def test_repeats_that_count_how_often_a_target_occurs_are_not_merged(rng, popularity):
    products, prices = rng.normal(size=(100, 3)), rng.integers(10, 500, 100) + 0.99
    sold = rng.choice(100, 3000, p=popularity / popularity.sum())
    paid = prices[sold] * np.where(rng.random(3000) < 0.05, 0.5, 1)
    assert (
        Regressor().fit(products[sold[:1500]], paid[:1500]).score(products[sold[1500:]], paid[1500:]) > 0.85
    )


# ---- Gaps, spellings and strange values


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize("share", [0.03, 0.15])
def test_a_gap_is_told_from_the_median(rng, share, form):
    ratings, left = rng.integers(1, 6, 600).astype(float), rng.random(600) < share
    rows = form(np.column_stack([np.where(left, np.nan, ratings), rng.normal(size=600)]))
    assert Classifier().fit(rows[:400], left[:400]).score(rows[400:], left[400:]) == 1


def bins(values):
    return pd.cut(values, [0, 10, 20, 30])


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (pd.Categorical(["02134", "00501", "10001"]), [2134, 501, 10001]),
        (pd.Categorical([2134, 501, 10001]), ["02134", "00501", "10001.0"]),
        (["02134", "00501", "SW1"], [2134.0, 501, "sw1 "]),
        (pd.Categorical([True, False]), [1, 0]),
        (["yes", "no"], [True, False]),
        (["yes", "no", "maybe"], ["Y", "N", "Maybe"]),
        ([1, 0], ["yes", "N"]),
        ([True, False], ["Y", "0"]),
        (pd.Categorical([0.1, 0.7, 1e-7]), np.float32([0.1, 0.7, 1e-7]).astype(float)),
        (bins([5, 15, 25]), bins([5, 15, 25, np.nan]).to_numpy()[:3]),
        (pd.Categorical(pd.to_datetime(["2020-01-05", "2021-03-01"])), ["2020-01-05", "2021-03-01"]),
        (["1.234,5", "2.500,5", "9.000,5"], ["1.234", "2.500", "9.000"]),
    ],
)
def test_a_value_is_the_same_in_any_type_or_spelling(trained, asked):
    labels = np.arange(30) % len(trained)
    model = Classifier(**QUICK).fit(pd.DataFrame({"code": pd.Series(trained).take(labels)}), labels)
    with warnings.catch_warnings(action="error"):
        assert_array_equal(model.predict({"code": list(asked)}), np.arange(len(trained)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bmi": 3020}, "check the units: bmi"),
        ({"smoker": "daily"}, 'not seen in training: "daily" in smoker'),
        ({"age": np.nan}, "take the training median: age"),
    ],
)
def test_what_is_unseen_or_far_away_gets_one_warning(change, words):
    with pytest.warns(UserWarning, match=words) as caught:
        Regressor(**QUICK).fit(X, y).predict_interval(X_new[:9].assign(**change))
    assert len(caught) == 1 and caught[0].filename == __file__


def test_an_ordinary_share_of_new_categories_gets_none(rng):
    towns = pd.DataFrame({"town": [f"town {number}" for number in rng.zipf(1.3, 1200)]})
    model = Regressor(**QUICK).fit(towns[:900], rng.random(900))
    assert not towns["town"][900:].isin(towns["town"][:900]).all()
    with warnings.catch_warnings(action="error"):
        model.predict(towns[900:])
        model.predict(pd.DataFrame({"town": ["new town"]}))


def test_a_wild_value_gets_no_narrower_interval():
    model = Regressor().fit(X, y)
    with pytest.warns(UserWarning, match="bmi"):
        wild = model.predict_interval(X_new.assign(bmi=3020))
    assert np.mean(np.diff(wild) >= np.diff(model.predict_interval(X_new))) > 0.99


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_value_that_stands_for_none_is_named_and_can_be_declared(form, tmp_path):
    rows, is_missing = X[["age", "bmi"]].astype(float), np.arange(300) % 7 == 0
    marked, values = (
        rows.assign(bmi=rows["bmi"].mask(is_missing, -200)),
        np.where(np.arange(300) < 20, -200, y),
    )
    with pytest.warns(UserWarning, match="-200 is common in .*'y'.*missing_values=-200"):
        Regressor(**QUICK).fit(form(marked), values)
    Regressor(**QUICK, missing_values=-200).fit(form(marked), values).save(tmp_path / "model")
    blank = marked.replace(-200, np.nan)
    expected = Regressor(**QUICK).fit(form(blank)[20:], y[20:]).predict(form(blank))
    assert_allclose(Regressor.load(tmp_path / "model").predict(form(marked)), expected)


def test_a_label_that_stands_for_none_is_no_class():
    labels = np.where(np.arange(300) % 9 == 0, "open", np.where(X["age"] > 40, "old", "young"))
    model = (
        Classifier(**QUICK, missing_values="open")
        .fit(X[:200], labels[:200])
        .partial_fit(X[200:], labels[200:])
    )
    assert list(model.classes_) == ["old", "young"]
    assert model.score(X_new, np.where(X_new["age"] > 40, "old", "young")) > 0.9


def test_a_row_of_a_frame_is_a_row():
    model = Regressor(**QUICK).fit(X, y)
    assert_array_equal(model.predict(X_new.iloc[3]), model.predict(X_new[3:4]))


# ---- Ids and series


def shops(rng, ids, levels):
    promo = rng.integers(2, size=len(ids))
    return pd.DataFrame({"store_id": ids, "promo": promo}), levels[ids] + 3 * promo + rng.normal(
        size=len(ids)
    ) / 3


def test_a_known_id_helps_and_a_new_one_does_no_harm(rng, tmp_path):
    levels = rng.normal(size=700) * 2
    train, known, new = (
        shops(rng, ids, levels) for ids in (np.arange(500) % 100, np.arange(100), np.arange(100, 700))
    )
    Regressor().fit(*train).save(tmp_path / "model")
    model, without = Regressor.load(tmp_path / "model"), Regressor().fit(train[0][["promo"]], train[1])
    assert model.score(*known) > 0.9 and model.score(*new) > without.score(*new) - 0.03
    assert covered(model.predict_interval(new[0]), new[1]) == pytest.approx(0.9, abs=0.07)
    assert_array_equal(model.predict(new[0][["promo"]]), model.predict(new[0]))
    mixed = pd.concat([known[0][:5], new[0][:5]]).iloc[[5, 0, 1, 6, 2, 7]]
    assert_allclose(model.predict(mixed), [model.predict(mixed[at : at + 1])[0] for at in range(6)])
    assert_allclose([each.shares @ train[1][each.rows] for each in model.voters(mixed)], model.predict(mixed))


@pytest.mark.parametrize("count", [15, 40])
def test_a_known_id_helps_under_the_weights_that_were_learnt_for_new_ones(rng, count):
    rows, sales = shops(rng, np.arange(300) % count, rng.normal(size=count) * 2)
    rows["region"] = rng.choice(["north", "south"], 300)
    model = Regressor(**QUICK | {"column_weights": [0.0, 4.0, 0.1, 0.1]}).fit(rows[:220], sales[:220])
    assert model.score(rows[220:], sales[220:]) > 0.7


@pytest.mark.parametrize("pattern", ["{}_{}", "S{}-rep{}", "p{}.{}"])
def test_the_repeated_part_of_an_id_groups_the_rows(rng, pattern):
    samples = np.arange(300) // 3
    rows = pd.DataFrame(
        rng.normal(size=(100, 4))[samples] + rng.normal(size=(300, 4)) / 8, columns=list("abcd")
    )
    rows["sample_id"] = [pattern.format(300 + sample, at % 3) for at, sample in enumerate(samples)]
    model = Classifier(**QUICK | {"n_neighbors": [1]}).fit(rows, (rng.random(100) < 0.5)[samples])
    assert model.group_column_ == "sample_id" and model.best_score_ < 0.65


@pytest.mark.parametrize("options", [{}, {"learn_space": False}])
@pytest.mark.parametrize("time", ["month", "t"])
def test_later_rows_get_intervals_measured_on_later_rows(rng, time, options):
    steps = np.arange(150)
    rows = pd.DataFrame({time: pd.date_range("2010", periods=150, freq="MS") if time == "month" else steps})
    riders = 100 + 3 * steps + 20 * np.sin(steps * np.pi / 6) + rng.normal(size=150) * 8
    with warnings.catch_warnings(action="ignore"):  # time alone gives the riders away
        model = Regressor(**options).fit(rows[:125], riders[:125])
    later, earlier = model.predict_interval(rows[125:]), model.predict_interval(rows[:125])
    assert covered(later, riders[125:]) >= 0.8 and np.diff(earlier).mean() < np.diff(later).mean()


def test_later_rows_are_covered_when_a_drift_turns(rng):
    days = pd.DataFrame({"date": pd.date_range("2020", periods=560)})
    levels = -np.abs(np.arange(560.0) - 500) + rng.normal(size=560)
    with warnings.catch_warnings(action="ignore"):
        model = Regressor(**QUICK).fit(days[:500], 1000 + levels[:500])
    assert covered(model.predict_interval(days[500:]), 1000 + levels[500:]) > 0.8


# ---- Quantiles


@pytest.mark.parametrize("options", [{}, {"learn_space": False}])
def test_quantiles_follow_a_lopsided_target(options):
    model, levels = Regressor(**options).fit(*costs(1200, 2)), [0.01, 0.05, 0.25, 0.5, 0.500001, 0.75, 0.95]
    quantiles = model.predict_quantiles(X_new, levels)
    assert quantiles.shape == (1000, 7) and (np.diff(quantiles) >= 0).all() and quantiles.min() >= 0
    assert_allclose((y_new[:, None] <= quantiles).mean(axis=0), levels, atol=0.05)
    assert_allclose(model.predict_interval(X_new), quantiles[:, [1, -1]])
    assert_allclose(model.predict_quantiles(X_new[:5], [0.95, 0.05]), quantiles[:5, [-1, 1]])
    assert np.abs(quantiles[:, 3] - y_new).mean() < np.abs(model.predict(X_new) - y_new).mean()


def test_bounds_of_dates_do_not_stop_at_the_first_rows():
    order = np.argsort(-y)
    dates = np.datetime64("2020-01-01T00:00") + (np.log(y[order]) * 1000).astype("m8[m]")
    assert Regressor(**QUICK).fit(X.iloc[order], dates).predict_interval(X_new, 0.99).max() > dates[0]


@pytest.mark.parametrize("levels", [[], [0], [0.5, 1.0], 90, [[0.5]], "0.5", [np.nan]])
def test_impossible_quantiles_are_refused(levels):
    with pytest.raises(ValueError, match="q must be between 0 and 1"):
        Regressor(**QUICK).fit(X, y).predict_quantiles(X_new[:1], levels)
