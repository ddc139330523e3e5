"""The score is the one that new rows will get: groups stay together, and a series is scored on later rows."""

import numpy as np
import pytest

from nearwood._learn.folds import RowGroups, default_splits, encoding_splits, report_split
from nearwood._learn.targets import Targets
from tests.cli.test_columns import QUICK, columns


@pytest.fixture
def visits(rng):
    """Five alike rows for each of 60 people, whose label is chance."""
    who = np.tile(np.arange(60), 5)
    a, b = rng.normal(size=(2, 60))[:, who] + rng.normal(0, 0.01, (2, 300))
    return who, {"a": a, "b": b, "sick": rng.integers(2, size=60)[who]}


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("patient_id", "P{:03}"), ("subject#", "{}"), ("UserID", "90071992547409{:03}"), ("id", "{}")],
)
def test_a_repeated_id_groups_the_rows_in_scoring_and_tuning(nearwood, write, visits, name, spelling):
    who, values = visits
    table = write("a.csv", columns(**{name: map(spelling.format, who)}, **values))
    report = nearwood("classify", table, *QUICK).json
    assert (report["group"], report["dropped"], report["splits"]) == (name, {}, 5)
    assert report["score"] < 0.7 and max(report["score_by_k"].values()) < 0.8
    assert (report["giveaways"], report["later"]) == ([], None)


def test_options_name_the_groups_or_release_them(nearwood, write, visits):
    who, values = visits

    def report(name, *options):
        table = write("a.csv", columns(**{name: [f"P{n}" for n in who]}, **values))
        return nearwood("classify", table, *QUICK, "--repeats", 1, *options).json

    assert report("ward")["giveaways"] == ["ward"]
    assert report("ward", "--group", "ward")["score"] < 0.8
    assert report("patient", "--ignore", "patient")["group"] == "patient"
    assert report("patient", "--group", "none")["score"] > 0.95
    assert report("shop_id", "--keep", "shop_id")["group"] is None


def test_a_test_table_with_the_same_groups_is_pointed_out(nearwood, write, visits):
    table = write("a.csv", columns(patient=visits[0], **visits[1]))
    assert 'shares 60 values of "patient"' in nearwood("classify", table, "--test", table, *QUICK).err


def test_the_final_model_is_tuned_by_groups_and_needs_no_id(nearwood, write, visits):
    who, values = visits
    table, new = write("a.csv", columns(patient=who, **values)), write("new.csv", "a,b\n0,0\n")
    report = nearwood("classify", table, "--test-size", 0, "--predict", new, *QUICK).json
    assert max(report["score_by_k"].values()) < 0.8 and len(report["predictions"]) == 1


@pytest.mark.parametrize("panel", [True, False])
@pytest.mark.parametrize("by", ["groups", "times", "both"])
def test_no_split_shares_a_group_or_looks_ahead(rng, panel, by):
    groups = rng.integers(30, size=400)
    times = rng.integers(40, size=400) if panel else groups + rng.integers(3, size=400)
    ties = RowGroups(None if by == "times" else groups, None if by == "groups" else times)
    splits = [report_split(Targets(groups % 2, 2), ties, 0.3, 0), *default_splits(ties, 0)]
    assert len(splits) >= 4
    for train, test in splits:
        assert len(train) > len(test) > 0
        assert by == "times" or not set(groups[train]) & set(groups[test])
        assert by == "groups" or times[train].max() < times[test].min()
    encoded = encoding_splits(400, ties, 0)
    assert sorted(np.concatenate([test for _, test in encoded])) == list(range(400))
    assert by == "times" or not any(set(groups[train]) & set(groups[test]) for train, test in encoded)


@pytest.fixture
def walks(rng):
    """Unrelated random walks, which a random split takes for related."""
    return dict(zip("abcy", rng.normal(size=(4, 400)).cumsum(axis=1), strict=True))


DAYS = (np.datetime64("2022-01-01") + np.arange(400)).tolist()


@pytest.mark.parametrize("order", ["sorted", "newest first", "shuffled"])
@pytest.mark.parametrize(
    "times", [DAYS, [f"{day:%m/%d/%Y}" for day in DAYS], range(1600, 2000)], ids=["iso", "us", "years"]
)
def test_a_dated_series_is_also_scored_on_its_later_rows(nearwood, write, rng, walks, times, order):
    name = "year" if isinstance(times, range) else "when"
    head, *rows = columns(**{name: times}, **walks)
    rows = {"sorted": rows, "newest first": rows[::-1], "shuffled": rng.permutation(rows)}[order]
    table = write("a.csv", [head, *rows])
    report, timed = (nearwood("regress", table, *QUICK, *time).json for time in ([], ["--time", name]))
    later = report["later"]
    assert (later["time"], later["test_rows"], later["score"]) == (name, 120, timed["score"])
    assert later["score"] < 0.5 < 0.8 < report["score"]
    assert max(timed["score_by_k"].values()) < 0.5 and (timed["time"], timed["later"]) == (name, None)


def test_the_order_of_the_rows_can_show_a_series(nearwood, write, walks):
    table = write("a.csv", columns(**walks))
    later = nearwood("regress", table, *QUICK).json["later"]
    assert later["score"] == nearwood("regress", table, *QUICK, "--time", "rows").json["score"] < 0.5
    assert "on the last 120 by their order" in nearwood("regress", table).out


@pytest.mark.parametrize("command", ["classify", "regress"])
def test_rows_sorted_by_their_label_are_no_series(nearwood, write, rng, command):
    y = np.repeat([0, 1, 2], 50)
    table = write("a.csv", columns(x=y + rng.normal(0, 0.3, 150), born=rng.permutation(DAYS[:150]), y=y))
    report = nearwood(command, table, *QUICK).json
    assert (report["later"], report["giveaways"], report["columns"]["born"]) == (None, [], "date")


def test_a_row_without_a_time_is_named(nearwood, write):
    table = write("a.csv", "t,x,y\n1,2,3\n,5,6\n3,1,2\n")
    assert 'line 3, column "t": the empty cell is no time' in nearwood("regress", table, "--time", "t").error


@pytest.mark.parametrize("leak", ["text", "number", "blank", "copy"])
def test_a_column_that_gives_the_label_away_is_named(nearwood, write, rng, leak):
    left, amount = rng.random(200) < 0.3, rng.random(200)
    cells = {
        "text": np.where(left, rng.choice(["moved", "price"], 200), "active"),
        "number": left + amount,
        "blank": np.where(left, amount, ""),
        "copy": 1.2 * amount,
    }
    command, label = ("regress", amount) if leak == "copy" else ("classify", left)
    table = write("a.csv", columns(hint=left + rng.normal(0, 0.4, 200), status=cells[leak], y=label))
    assert nearwood(command, table, *QUICK).json["giveaways"] == ["status"]
    assert "status alone gives the label away" in nearwood(command, table, "--test-size", 0).out


@pytest.mark.parametrize(
    ("file", "command", "series"),
    [
        ("suite/bike_sharing.csv", "regress", "dteday"),
        ("suite/king_county.csv", "regress", None),
        ("suite/concrete.csv", "regress", None),
        ("suite/abalone.csv", "regress", None),
        ("suite/segment.csv", "classify", None),
        ("tables/iris.data", "classify", None),
    ],
)
def test_public_tables_raise_no_false_alarm(nearwood, real_data, file, command, series):
    report = nearwood(command, real_data / file, *QUICK, "-k", 3).json
    assert (report["group"], report["doubts"], report["giveaways"]) == (None, {}, [])
    assert (report["later"] or {}).get("time") == series


def test_the_report_scores_new_and_known_ids_and_a_saved_model_uses_them(nearwood, write, rng):
    levels = rng.normal(size=30) * 1000 + 5000
    rows = [
        [100 + at % 30, at % 7, round(levels[at % 30] + 50 * (at % 7) + rng.normal() * 20)]
        for at in range(300)
    ]
    command = "regress", write("a.csv", [["store_id", "day", "sales"], *rows]), "--repeats", 1
    report = nearwood(*command, "--json", "--save", "model").json
    assert report["score"] < 0.3 and report["known_ids"]["score"] > 0.9 and not report["dropped"]
    known, new = nearwood("predict", "model", write("b.csv", "store_id,day\n103,0\n999,0\n")).rows
    assert (
        abs(float(known["prediction"]) - levels[3]) < 200
        and abs(float(new["prediction"]) - levels.mean()) < 300
    )


def test_copies_stay_on_one_side_of_the_split(nearwood, write, rng):
    rows = rng.normal(size=(150, 4)).round(3).tolist()
    report = nearwood("regress", write("a.csv", [list("abcy"), *rows, *rows]), "--json").json
    assert report["score"] < 0.1 and report["twins"]["share"] == 0
