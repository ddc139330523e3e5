"""Text columns in the commands. All text here is made up."""

import numpy as np
import pytest

from tests.helpers.texts import made_up_names, reviews

NAMES = made_up_names(200, 0)


@pytest.fixture
def firms(write):
    write("firms.csv", [["firm", "staff"], *([f"{name} Trading Ltd", at] for at, name in enumerate(NAMES))])


def test_join_matches_names_with_typing_errors(nearwood, write, firms):
    typed = [f"{name[:4]}{name[5:]} trading".upper().replace("E", "É") for name in NAMES]
    write("invoices.csv", [["supplier", "sum"], *([name, 1] for name in typed), ["", 2]])
    command = "neighbors", "firms.csv", "invoices.csv", "--columns=firm", "--query-columns=supplier", "-k1"
    assert "--skip-missing" in nearwood(*command).error
    *rows, blank = (outcome := nearwood(*command, "--join", "--skip-missing")).rows
    assert [row["neighbor_staff"] for row in rows] == list(map(str, range(200)))
    assert all(0 < float(row["distance"]) < 0.6 for row in rows)
    assert (blank["sum"], blank["neighbor_firm"]) == ("2", "")
    assert "cosine distance over firm, in runs of letters" in outcome.err


def test_neighbours_within_one_table_by_two_texts(nearwood, write):
    rows = [
        ["北京华泰科技有限公司", "Leeds"],
        ["上海明光食品有限公司", "York"],
        ["北京华太科技公司", "Leeds"],
    ]
    write("firms.csv", [["firm", "town"], *rows])
    found = nearwood("neighbors", "firms.csv", "--columns", "firm,town", "--within", 0.5, "--join").rows
    assert [row["neighbor_firm"] for row in found] == [rows[2][0], "", rows[0][0]]


def test_neighbors_measures_text_beside_numbers(nearwood, write):
    sizes = 100, 90_000
    write("firms.csv", [["firm", "staff"], *([name, size] for name in NAMES[:30] for size in sizes)])
    write("asked.csv", [["firm", "staff"], *([name[:-1], 80_000] for name in NAMES[:30])])
    done = nearwood("neighbors", "firms.csv", "asked.csv", "--columns", "firm,staff", "--k", "1")
    assert "in runs of letters and standard deviations" in done.err
    assert [line.split(",")[2] for line in done.out.splitlines()[1:]] == list(map(str, range(2, 61, 2)))


def test_cluster_and_outliers_measure_text_that_is_named(nearwood, write):
    texts = [*reviews(40, 0)[0], *(f"Invoice from {name} is overdue by a week" for name in NAMES[:40])]
    write("notes.csv", [["note", "size"], *([text, at % 7] for at, text in enumerate(texts))])
    found = nearwood("cluster", "notes.csv", "--columns", "note", "--clusters", 2).rows
    assert np.flatnonzero(np.diff([int(row["cluster"]) for row in found])).tolist() == [39]
    assert "Not used: note" in nearwood("cluster", "notes.csv", "--clusters", 2).err
    write("notes.csv", [["note", "size"], *([text, 1] for text in [*texts, "Zwölf Boxkämpfer jagen quer"])])
    oddest = nearwood("outliers", "notes.csv", "--keep", "note").rows[0]
    assert (oddest["note"][:5], oddest["odd_column"]) == ("Zwölf", "note")


def test_a_model_of_text_is_reported_saved_and_used(nearwood, write):
    for name, seed in ("old.csv", 0), ("new.csv", 1):
        texts, is_good = reviews(200, seed)
        write(name, [["review", "good"], *zip(texts, is_good, strict=True)])
    assert "free text: review" in nearwood("classify", "old.csv", "--plain", "--save", "model").out
    outcome = nearwood("predict", "model", "new.csv")
    assert np.mean([row["good"] == row["prediction"] for row in outcome.rows]) > 0.95
    assert "not seen" not in outcome.err


def test_a_lone_column_of_names_is_not_split_at_its_spaces(nearwood, write):
    names = write("names.csv", [["firm"], *([f"{name} Trading Ltd"] for name in NAMES)])
    assert len(nearwood("neighbors", names, "--columns=firm", "-k1").rows) == len(NAMES)
