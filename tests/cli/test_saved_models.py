"""Models that earlier releases saved. Beside each are rows to predict, and the answers given then."""

import csv
import re
from pathlib import Path

import pytest

VERSION_1 = Path(__file__).with_name("version1")
NAMES = "text_and_gaps", "target_classes", "target_numbers", "units", "no_header", "clocks_as_text"


@pytest.mark.parametrize("name", NAMES)
def test_version_1_answers_as_it_did(nearwood, name):
    rows = nearwood("predict", VERSION_1 / f"{name}.model", VERSION_1 / f"{name}.csv", "--explain").rows
    with open(VERSION_1 / f"{name}.answers.csv", encoding="utf-8", newline="") as file:
        expected = list(csv.DictReader(file))
    for row in expected:
        if "probability" not in row:  # processors differ in the last digit of a weighted mean
            row["prediction"] = pytest.approx(float(row["prediction"]), rel=1e-12)
    for row in rows:
        if "probability" not in row:
            row["prediction"] = float(row["prediction"])
    for row, old in zip(rows, expected, strict=True):
        row["neighbors"] = re.sub(r" \([\d.]+%\)", "", row["neighbors"])  # that release gave no shares
        assert {name: row[name] for name in old} == old


def test_version_1_finds_its_columns_in_any_order(nearwood, write):
    new = write("new.csv", [["farm", "weight", "colour"], ["farm 3", 71, "green"], ["", 9, "red"]])
    rows = nearwood("predict", VERSION_1 / "fruit.model", new).rows
    assert [row["prediction"] for row in rows] == ["lime", "cherry"]
