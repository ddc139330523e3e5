"""The self-tuning estimators on tables with text, categories, booleans, dates and gaps."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, TimeSeriesSplit

from nearwood.sklearn import KNeighborsClassifierCV, KNeighborsRegressorCV

QUICK = {"n_neighbors": [5], "scaling": "zscore", "metric": "euclidean", "column_weights": None}


def mixed_table(rows=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=rows).round(3),
            "count": pd.array(rng.integers(9, size=rows), "Int64"),
            "colour": rng.choice(["Red", "green", "NA"], rows),
            "grade": pd.Categorical(rng.choice([10, 20, 30], rows)),
            "town": [f"Town {number}" for number in rng.integers(30, size=rows)],
            "sold": pd.array(rng.random(rows) < 0.5, "boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(20_000, size=rows), "h"),
            "wait": pd.to_timedelta(rng.integers(9000, size=rows), "s"),
        }
    )
    y = frame["size"].to_numpy() + (frame["colour"] == "Red").to_numpy()
    return frame.mask(rng.random(frame.shape) < 0.1), y


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def as_polars(frame):
    polars = pytest.importorskip("polars")
    table = polars.from_arrow(as_arrow(frame.astype({"grade": "Int64"})))
    return table.with_columns(polars.col("grade").cast(polars.String).cast(polars.Categorical))


FORMS = {
    "arrow": as_arrow,
    "arrow batch": lambda frame: as_arrow(frame).combine_chunks().to_batches()[0],
    "polars": as_polars,
    "arrow types": lambda frame: as_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype({name: object for name in frame if name != "grade"}),
    "dates as text": lambda frame: frame.assign(day=frame["day"].dt.strftime("%Y-%m-%d %H:%M")),
    "month first": lambda frame: frame.assign(day=frame["day"].dt.strftime("%m/%d/%Y %I:%M:%S %p")),
    "day first": lambda frame: frame.assign(day=frame["day"].dt.strftime("%d-%m-%Y %H:%M")),
    "decimals": lambda frame: frame.assign(size=[Decimal(str(size)) for size in frame["size"]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(form):
    frame, y = mixed_table()
    expected, other = KNeighborsRegressorCV(**QUICK).fit(frame, y), FORMS[form](frame)
    model = KNeighborsRegressorCV(**QUICK).fit(other, y)
    assert model.prepared_names_ == expected.prepared_names_
    for fitted, rows in (model, other), (model, frame), (expected, other):
        assert_allclose(fitted.predict(rows), expected.predict(frame))


@pytest.mark.parametrize("form", [lambda frame: frame, as_arrow, as_polars, lambda frame: frame.astype(str)])
def test_times_with_a_zone_compare_only_with_others_that_have_one(form):
    frame, y = mixed_table()
    in_utc = frame.assign(day=frame["day"].dt.tz_localize("UTC"))
    in_tokyo = in_utc.assign(day=in_utc["day"].dt.tz_convert("Asia/Tokyo"))
    naive, zoned = (KNeighborsRegressorCV(**QUICK).fit(rows, y) for rows in (frame, in_utc))
    assert_allclose(zoned.predict(form(in_tokyo)), naive.predict(frame))
    with pytest.raises(ValueError, match="'day' of X has a time zone, but in training it had none"):
        naive.predict(form(in_tokyo))
    with pytest.raises(ValueError, match="'day' of X has no time zone, but in training it had one"):
        zoned.predict(form(frame))


def test_each_feature_has_a_name_a_kind_and_a_source():
    frame, y = mixed_table()
    model = KNeighborsRegressorCV(**QUICK).fit(frame, y)
    kinds = [
        model._model.predictor.preparation.kinds[model._model.predictor.preparation.sources == at].tolist()
        for at in range(8)
    ]
    number, flag = ["number", "flag"], ["flag"]  # every column has gaps
    assert kinds == [
        number,
        number,
        flag * 3,
        flag * 4,
        ["target"],
        flag * 2,
        ["number", *["cycle"] * 6, "flag"],
        number,
    ]
    assert {"colour = Red", "colour: missing", "grade = 10", "day: week sine"} < set(model.prepared_names_)


def test_columns_are_matched_by_name():
    frame, y = mixed_table()
    model = KNeighborsRegressorCV(**QUICK).fit(frame, y)
    assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(y=y)), model.predict(frame))
    with pytest.raises(ValueError, match=r"lacks the columns \['town'\]"):
        model.predict(frame.rename(columns={"town": "city"}))
    with pytest.raises(ValueError, match='2 columns named "size"'):
        model.predict(pd.concat([frame, frame["size"]], axis=1))


def test_one_row_or_an_empty_column_is_read_as_in_training():
    frame, y = mixed_table()
    model = KNeighborsRegressorCV(**QUICK).fit(frame, y)
    alone = [model.predict(pd.DataFrame([row]))[0] for row in frame[:12].to_dict("records")]
    assert_allclose(alone, model.predict(frame[:12]))
    blanks = [pd.DataFrame({name: [gap] for name in frame}) for gap in (None, np.nan, pd.NA, pd.NaT, "")]
    assert len({model.predict(blank)[0] for blank in blanks}) == 1


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("size", "big", "'size' of X holds 'big'.*fitted on numbers"),
        ("size", np.inf, "'size' of X holds 'inf' in row 0"),
        ("size", datetime.date(2020, 1, 1), "fitted on numbers"),
        ("day", 18_000, "fitted on dates"),
        ("day", "1/2/2020", "such as 2024-12-31"),
        ("sold", "perhaps", "fitted on booleans"),
        ("town", ["a"], "'town' of X cannot be used"),
    ],
)
def test_a_cell_of_the_wrong_type_is_named(column, cell, message):
    frame, y = mixed_table()
    with pytest.raises((TypeError, ValueError), match=message):
        KNeighborsRegressorCV(**QUICK).fit(frame, y).predict(frame[:1].assign(**{column: [cell]}))


@pytest.mark.parametrize("pattern", ["{}.5", "2020-01-{:02}", "202001{:02}T120000"])
def test_a_stray_word_does_not_turn_a_column_into_categories(pattern):
    cells, model = [pattern.format(day) for day in range(1, 30)], KNeighborsRegressorCV(**QUICK)
    assert model.fit(pd.DataFrame({"a": [*cells, "?"]}), range(30)).prepared_names_[0] == "a"
    with pytest.raises(ValueError, match=r"'a' of X holds 'unknown' in row 29.*make it categorical"):
        model.fit(pd.DataFrame({"a": [*cells, "unknown"]}), range(30))


def test_the_order_of_day_and_month_is_remembered_and_never_guessed():
    days = pd.date_range("2020-01-01", periods=60)
    frame, model = pd.DataFrame({"day": days.strftime("%d/%m/%Y")}), KNeighborsRegressorCV(**QUICK)
    assert model.fit(frame, range(60)).predict(frame[1:2]) == model.predict(pd.DataFrame({"day": days[1:2]}))
    with pytest.raises(ValueError, match="day or its month first"):
        model.fit(frame[:12], range(12))


@pytest.mark.parametrize(
    "notation",
    ["%d %b %Y %H:%M", "%B %d, %Y %I:%M %p", "%m/%d/%y %H:%M", "%Y%m%dT%H%M", "%Y-%m-%dT%H:%M:%SZ"],
)
def test_dates_are_read_in_the_notations_that_the_command_knows(notation):
    days = pd.date_range("2020-01-01", periods=60, freq="1447min")
    written, typed = (pd.DataFrame({"day": cells}) for cells in (days.strftime(notation), days))
    model, expected = (KNeighborsRegressorCV(**QUICK).fit(frame, range(60)) for frame in (written, typed))
    assert model.prepared_names_ == expected.prepared_names_
    assert_allclose(model.kneighbors(written)[0], expected.kneighbors(typed)[0], atol=1e-6)


@pytest.mark.parametrize("as_text", [str, lambda length: str(length).removeprefix("0 days ")])
def test_durations_are_read_as_a_csv_file_holds_them(as_text):
    typed = pd.DataFrame({"lap": pd.to_timedelta(np.arange(40) * 777, "s")})
    written, model = typed.map(as_text), KNeighborsRegressorCV(**QUICK)
    expected = model.fit(typed, range(40)).predict(typed)
    assert_array_equal(model.predict(written), expected)
    assert_array_equal(model.fit(written, range(40)).predict(typed), expected)
    with pytest.raises(ValueError, match="'lap' of X is in mm:ss, but in training it is in h:mm:ss"):
        model.predict(pd.DataFrame({"lap": ["14:30"]}))


@pytest.mark.parametrize("cells", [[1.0, 2.0, np.nan], ["a", "b", None], pd.Series(["a", "b", pd.NA])])
def test_a_gap_in_the_labels_or_the_groups_is_named(cells):
    with pytest.raises(ValueError, match=r"y has no value .* in row 2"):
        KNeighborsClassifierCV().fit(np.eye(3), cells)
    with pytest.raises(ValueError, match=r"groups has no value .* in row 2"):
        KNeighborsRegressorCV().fit(np.eye(3), range(3), groups=cells)


def test_a_gap_in_an_array_is_marked_and_a_list_may_hold_text(rng):
    X, y = rng.normal(size=(2, 41, 2))
    X[:2, 0] = np.nan
    filled = np.column_stack([np.where(np.isnan(X), np.nanmedian(X, axis=0), X), np.isnan(X[:, 0])])
    model = KNeighborsRegressorCV(**QUICK).fit(X, y)
    expected = KNeighborsRegressorCV(**QUICK, unscaled=[2]).fit(filled, y)
    assert_allclose(model.predict(X), expected.predict(filled))
    assert np.isnan(X).sum() == 2
    rows = [[number, "ab"[number % 2]] for number in range(20)]
    assert KNeighborsRegressorCV(**QUICK).fit(rows, y[:20]).prepared_names_ == ["0", "1 = a", "1 = b"]


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("h", 100, ["day"]),
        ("D", 100, ["week"]),
        ("MS", 60, ["year"]),
        ("ME", 60, ["year"]),
        ("W", 30, []),
        ("YS", 30, []),
        ("D", 8, []),
    ],
)
def test_dates_get_the_cycles_that_they_can_show(step, count, cycles):
    frame = pd.DataFrame({"t": pd.date_range("2001-01-01", periods=count, freq=step)})
    names = KNeighborsRegressorCV(**QUICK).fit(frame, np.arange(count)).prepared_names_
    assert names[1::2] == [f"t: {cycle} sine" for cycle in cycles]


def test_a_weekly_pattern_carries_into_the_future():
    frame = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=300)})
    weekend = frame["day"].dt.day_of_week >= 5
    model = KNeighborsClassifierCV(**QUICK).fit(frame[:250], weekend[:250], times=frame["day"][:250])
    assert model.score(frame[250:], weekend[250:]) == 1


@pytest.mark.parametrize("by", ["rows", "folds", "groups", "times", "series"])
def test_target_encoding_does_not_flatter_the_score(rng, by):
    """The label is chance, but it is shared by the rows of a group, or of a span of time."""
    rows = np.arange(1500)
    towns = rng.integers(500, size=1500) if by in ("rows", "folds") else rows // 5
    y = rng.normal(size=1500)[rows if by in ("rows", "folds") else towns]
    cv = {"folds": KFold(3, shuffle=True, random_state=0), "series": TimeSeriesSplit(3)}.get(by)
    ties = {by: towns} if by in ("groups", "times") else {}
    model = KNeighborsRegressorCV(**QUICK | {"n_neighbors": [1, 5, 30], "cv": cv})
    assert model.fit(pd.DataFrame({"town": pd.Categorical(towns)}), y, **ties).best_score_ < 0.02


def test_the_score_of_a_fold_is_that_of_a_model_which_never_saw_its_labels(rng):
    towns = rng.integers(40, size=300)
    frame, y = pd.DataFrame({"town": pd.Categorical(towns)}), towns % 7 + rng.normal(size=300)
    model = KNeighborsRegressorCV(**QUICK, weights="uniform", cv=[(np.arange(200), np.arange(200, 300))])
    alone = clone(model).set_params(cv=None).fit(frame[:200], y[:200])
    assert model.fit(frame, y).best_score_ == pytest.approx(alone.score(frame[200:], y[200:]))
    assert model.best_score_ > 0.6


def test_ids_and_rows_of_weight_zero_change_nothing():
    frame, y = mixed_table()
    expected = KNeighborsRegressorCV(**QUICK).fit(frame[:90], y[:90]).predict(frame)
    frame["id"] = [f"row {number}" for number in range(120)]
    assert_allclose(
        KNeighborsRegressorCV(**QUICK).fit(frame, y, np.arange(120) < 90).predict(frame), expected
    )


def test_best_params_and_pickles_rebuild_the_model():
    frame, y = mixed_table()
    model = KNeighborsClassifierCV(metric="euclidean", scaling="zscore").fit(frame, y > 0.3)
    assert len(model.column_weights_) == len(model.prepared_names_) > 8
    for again in (
        clone(model).set_params(**model.best_params_).fit(frame, y > 0.3),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_array_equal(again.predict_proba(frame), model.predict_proba(frame))


def test_weights_may_be_given_by_column():
    frame, y = mixed_table()
    weights = pd.Series(frame.columns == "colour", frame.columns, float)[::-1]
    model = KNeighborsRegressorCV(**QUICK | {"column_weights": weights}).fit(frame, y)
    assert model.column_weights_.tolist() == [name.startswith("colour") for name in model.prepared_names_]


@pytest.mark.parametrize("times", [[1, 2], ["a"] * 120, [np.nan] * 120, [5] * 120])
def test_unusable_times_are_refused(times):
    with pytest.raises(ValueError, match="times"):
        KNeighborsRegressorCV(**QUICK).fit(*mixed_table(), times=times)


def test_rows_as_dicts_go_by_name():
    frame, y = mixed_table()
    model, some = KNeighborsRegressorCV(**QUICK).fit(frame, y), frame.iloc[:9, ::-1]
    expected = model.predict(some)
    assert_allclose(model.predict(some.to_dict("records")), expected)
    assert_allclose(model.predict(some.to_dict("list")), expected)
    assert_allclose(model.predict(some.iloc[0].to_dict()), expected[:1])
    assert_allclose(clone(model).fit(frame.to_dict("series"), y).predict(some), expected)
    with pytest.raises(ValueError, match="lacks the columns"):
        model.predict({"size": 1.0})


def test_types_that_numpy_lacks_are_read():
    polars, numbers = pytest.importorskip("polars"), np.arange(40)
    words, seconds = [f"w{number % 3}" for number in numbers], numbers * 600
    plain = pd.DataFrame({"n": numbers, "w": words, "t": pd.to_timedelta(seconds, "s")})
    clock = pa.array(seconds * 10**9 + 1, pa.time64("ns"))
    arrow = pa.table({"n": numbers, "w": pa.array(words, pa.string_view()), "t": clock})
    wide = polars.from_arrow(arrow).with_columns(polars.col("n").cast(polars.Int128))
    expected = KNeighborsRegressorCV(**QUICK).fit(plain, numbers).predict(plain)
    for table in arrow, wide, arrow.to_pandas(types_mapper=pd.ArrowDtype):
        assert_allclose(
            KNeighborsRegressorCV(**QUICK).fit(table, numbers).predict(plain), expected, atol=1e-9
        )


@pytest.mark.parametrize("dtype", [object, float, "string", "category"])
def test_a_column_that_was_empty_in_training_is_ignored(dtype):
    frame, y = mixed_table()
    model = KNeighborsRegressorCV(**QUICK).fit(frame.assign(note=pd.Series([None] * 120, dtype=dtype)), y)
    assert model.dropped_columns_ == {"note": "empty"}
    assert_array_equal(model.predict(frame.assign(note="late")), clone(model).fit(frame, y).predict(frame))


def test_a_dropped_column_keeps_its_place_in_every_list(rng):
    frame = pd.DataFrame({"id": np.arange(90), "a": rng.random(90), "one": 1, "b": rng.random(90)})
    model = KNeighborsRegressorCV(**QUICK | {"column_weights": [5, 2, 7, 3]}).fit(
        frame, frame["a"] * frame["b"]
    )
    assert model.prepared_names_ == ["id: not used", "a", "one: not used", "b"]
    assert model.column_weights_.tolist() == model.best_params_["column_weights"] == [0, 2, 0, 3]
    assert (model.feature_importances_ > 0).tolist() == [False, True, False, True]
    assert model.set_params(keep=["id"]).fit(frame, frame["a"] * frame["b"]).prepared_names_[0] == "id"


def test_python_is_told_of_a_column_that_gives_the_label_away():
    frame, y = mixed_table()
    with pytest.warns(UserWarning, match="'refund' alone gives y away"):
        KNeighborsRegressorCV(**QUICK).fit(frame.assign(refund=y * 3), y)


def test_python_keeps_the_rows_of_a_repeated_id_together(rng):
    patients = np.arange(400) // 4
    frame = pd.DataFrame(
        rng.normal(size=(100, 3))[patients] + rng.normal(size=(400, 3)) / 5, columns=list("abc")
    )
    model = KNeighborsClassifierCV(**QUICK | {"n_neighbors": [3]})
    model.fit(frame.assign(patient_id=patients), (rng.random(100) < 0.5)[patients])
    assert model.group_column_ == "patient_id" and model.best_score_ < 0.62


@pytest.mark.parametrize("written", [list, np.array, str, lambda vector: str(np.array(vector))])
def test_a_column_of_vectors_is_one_column(rng, written):
    vectors = rng.normal(size=(60, 4)).round(3)
    frame = pd.DataFrame({"v": list(map(written, vectors.tolist())), "idle": rng.random(60)})
    flat = np.column_stack([frame["idle"], vectors])
    model, expected = (KNeighborsRegressorCV(**QUICK).fit(X, vectors.sum(axis=1)) for X in (frame, flat))
    assert_allclose(model.predict(frame), expected.predict(flat))
    assert model.feature_importances_.shape == (2,) and model.feature_importances_[0] > 0.9
    assert np.isfinite(model.predict({"v": None, "idle": 0.5})).all()
