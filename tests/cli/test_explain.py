"""`nearwood explain`, and the reasons that --explain adds."""

import re

import numpy as np
import pytest

from nearwood.cli.reports import explanations
from tests.cli.test_saved_models import NAMES, VERSION_1
from tests.released.questions_0_2 import FILES

OLD_MODELS = [*(VERSION_1 / f"{name}.model" for name in NAMES), *sorted(FILES.glob("*.model"))]


@pytest.fixture
def patients(write):
    rng = np.random.default_rng(0)
    rows = [
        [f"secret {row}", f"{rng.integers(50, 99)} kg", smoker, "$\\ill$" if smoker == "yes" else "<well>"]
        for row, smoker in enumerate(rng.permutation(["yes"] * 20 + ["no"] * 80))
    ]
    write("train.csv", [["note", "weight", "smoker", "state"], *rows])
    write("new.csv", "smoker,weight\nno,60 kg\nyes,71 kg\nno,80 kg\n")
    return rows


@pytest.fixture
def model(nearwood, patients):
    nearwood("classify", "train.csv", "--ignore", "note", "--k", 9, "--test-size", 0, "--save", "model")


def test_a_saved_model_names_its_voters_by_line_and_shows_their_cells(nearwood, patients, model, tmp_path):
    text = nearwood("explain", "model", "new.csv", "--rows", "2").out
    assert text.startswith("Row 2 of new.csv\nPredicted $\\ill$, with probability 100.0% (baseline 20.")
    assert "smoker: yes in 100% of the vote, and 20% of all rows" in text
    voters = re.findall(r"line (\d+) +[\d.]+% +(\S+) +(\w+)", text)
    assert len(voters) == 5 and all(
        patients[int(line) - 2][2:] == [cell, label] for line, label, cell in voters
    )
    assert b"secret" not in (saved := (tmp_path / "model").read_bytes()) and patients[0][1].encode() in saved
    assert re.findall(r"Row (\d)", nearwood("explain", "model", "new.csv", "--rows", "3,1-2").out) == [*"312"]


def test_the_plot_keeps_text_as_text(nearwood, model, tmp_path):
    assert nearwood("explain", "model", "new.csv", "--rows", 2, "--plot", "a.svg").status == 0
    assert all(text in (tmp_path / "a.svg").read_text() for text in ("Predicted $\\ill$", "smoker = yes"))


def test_bad_options_are_refused(nearwood, model):
    for rows in "0", "4", "3-1", "first", "":
        assert "rows from 1 to 3" in nearwood("explain", "model", "new.csv", "--rows", rows).error
    assert "one row" in nearwood("explain", "model", "new.csv", "--rows", "1,2", "--plot", "a.png").error


def test_explained_predictions_are_short_and_give_reasons(nearwood, patients, monkeypatch):
    options = "--ignore", "note", "--test-size", 0, "--save", "model", "--predict", "new.csv", "--explain"
    row = nearwood("classify", "train.csv", *options).rows[1]
    assert re.fullmatch(r"smoker = yes: \+[78]\d\.\d% \| .*", row["reasons"]) and len(row["neighbors"]) < 400
    monkeypatch.setattr(explanations, "_MOST_ROWS_WITH_REASONS", 2)
    outcome = nearwood("predict", "model", "new.csv", "--explain")
    assert "reasons" not in outcome.rows[0] and "nearwood explain --rows" in outcome.err


@pytest.mark.parametrize("path", OLD_MODELS, ids=lambda path: path.stem)
def test_the_models_of_earlier_releases_are_explained(nearwood, path):
    new = (
        path.with_suffix(".csv")
        if path.parent != FILES
        else next(FILES.glob(f"new-{path.stem.split('-')[1]}.*"))
    )
    text = nearwood("explain", path, new, "--rows", "1-2").out
    assert text.count("\nPredicted ") == text.count("\nMain voters") == 2 and "nan" not in text.split()
