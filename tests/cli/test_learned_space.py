"""What the command shows of the default model: its blend, its voters, and intervals."""

import re

import numpy as np
import pytest


@pytest.fixture
def plots(write, monkeypatch):
    monkeypatch.setattr("nearwood.cli.reports.explanations._MOST_ROWS_WITH_REASONS", 10)  # they are slow
    rng = np.random.default_rng(0)
    length, width, noise = rng.uniform(1, 9, (3, 330)).round(2)
    area = (length * width + rng.normal(size=330)).round(2)
    rows = list(zip(length, width, noise, area, np.where(area > 20, "large", "small"), strict=True))
    header = ["length", "width", "noise", "area", "size"]
    write("plots.csv", [header, *rows[:130]])
    write("new.csv", [header, *rows[130:]])


def entries(text):
    """(who, label, share) for each entry of an explanation."""
    found = [
        re.fullmatch(r"(.+): (?:mean )?(\S+)(?: at \S+)? \((\S+)%\)", entry) for entry in text.split(" | ")
    ]
    return [(match[1], match[2], float(match[3]) / 100) for match in found]


def test_the_shares_explained_give_the_probabilities(nearwood, plots):
    options = "--ignore", "area", "--test-size", 0, "--predict", "new.csv", "--explain"
    outcome = nearwood("classify", "plots.csv", *options)
    assert "neighbours in learned spaces" in outcome.err and "prior" in outcome.err
    assert re.search(r"Importance +(length|width) \d+%, (length|width) \d+%", outcome.err)
    for row in outcome.rows:
        votes = entries(row["neighbors"])
        assert [who for who, *_ in votes[-2:]] == ["prior", "prior"]
        for name in "large", "small":
            stated = float(row[f"probability_{name}"])
            assert (
                0
                < stated
                == pytest.approx(sum(share for _, label, share in votes if label == name), abs=1e-3)
            )


def test_a_regression_is_explained_and_bounded_also_from_a_saved_model(nearwood, plots):
    extras = "--explain", "--interval", 0.8
    options = "--label", "area", "--ignore", "size", "--test-size", 0, "--save", "m", "--predict", "new.csv"
    rows = nearwood("regress", "plots.csv", *options, *extras).rows
    assert nearwood("predict", "m", "new.csv", *extras).rows == rows
    assert (
        0.7
        < np.mean([float(row["lower"]) <= float(row["area"]) <= float(row["upper"]) for row in rows])
        < 0.95
    )
    for row in rows:
        mean = sum(float(label) * share for _, label, share in entries(row["neighbors"]))
        assert mean == pytest.approx(float(row["prediction"]), rel=1e-3)
    assert "999 held-out rows" in nearwood("predict", "m", "new.csv", "--interval", 0.999).error


@pytest.mark.parametrize("options", [["--k", 3], ["--plain"]])
def test_textbook_knn_is_one_option_away(nearwood, plots, options):
    report = nearwood("classify", "plots.csv", "--ignore", "area", *options, "--json").json
    assert "blend" not in report["settings"]
    assert list(report["importances"])[-1] == "noise"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["classify", "--predict", "new.csv", "--interval", 0.9], "is for numbers"),
        (["regress", "--predict", "new.csv", "--interval", 90], "between 0 and 1"),
        (["regress", "--interval", 0.9], "Add --predict"),
    ],
)
def test_an_interval_that_cannot_be_given_is_refused(nearwood, plots, arguments, words):
    assert words in nearwood(arguments[0], "plots.csv", *arguments[1:]).error
