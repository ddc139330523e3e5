import io

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

from nearwood._learn.folds import RowGroups, report_split
from nearwood._learn.targets import Targets
from nearwood.cli.commands import predictions
from nearwood.sklearn._tuned_estimators import KNeighborsClassifierCV

PLAIN = "--metric", "euclidean", "--scaling", "none", "--weights", "uniform"
NEW_FRUIT = [
    ["note", "Colour", "WIDTH", "weight"],
    ["007", "green", "3.50", "71"],
    ["a, b", "Red", "", "7.0"],
]


def split(values, classify, share, seed):
    return report_split(Targets(values, values.max() + 1 if classify else 0), RowGroups(), share, seed)


def test_the_report_in_words_and_as_json(nearwood, fruit):
    report, text = nearwood("classify", "fruit.csv", "--json").json, nearwood("classify", "fruit.csv").out
    assert (report["score"], report["rows"], report["test_rows"], report["dropped"]) == (1, 90, 27, {})
    assert (report["baseline"], report["confusion"]) == (pytest.approx(1 / 3), (9 * np.eye(3)).tolist())
    assert report["columns"] == {"weight": "number", "width": "number", "colour": "one-hot"}
    assert list(report["score_by_k"]) == [str(k) for k in range(1, 32)]
    assert "100.0% on 27 test rows" in text and "33.3% by always answering cherry" in text
    assert f"k = {report['settings']['k']}, {report['settings']['metric']}" in text


def test_the_report_leads_with_what_matters_and_only_textbook_knn_has_a_chart_of_k(nearwood, fruit):
    text = nearwood("classify", "fruit.csv").out
    places = [text.index(heading) for heading in ("Accuracy", "Importance", "Calibration", "Settings")]
    assert places == sorted(places) and "against k" not in text and "column weights" not in text
    assert "Accuracy against k" in nearwood("classify", "fruit.csv", "--plain").out


def test_classes_agree_with_brute_force(nearwood, write, rng):
    points, labels = rng.random((120, 3)), rng.choice(["no", "yes"], 120)
    rows = [[*point, label] for point, label in zip(points, labels, strict=True)]
    files = write("train.csv", rows[:80]), "--test", write("test.csv", rows[80:]), "--predict", "test.csv"
    report = nearwood("classify", *files, "--k", 3, *PLAIN, "--json", "--explain").json
    nearest = ((points[80:, None] - points[:80]) ** 2).sum(axis=2).argsort()[:, :3]
    yes = (labels[nearest] == "yes").mean(axis=1)
    expected = np.where(yes > 0.5, "yes", "no")
    assert [row["prediction"] for row in report["predictions"]] == expected.tolist()
    assert [row["probability"] for row in report["predictions"]] == pytest.approx(
        np.maximum(yes, 1 - yes), 1e-5
    )
    voters = [voter.split(" at ")[0] for voter in report["predictions"][0]["neighbors"].split(" | ")]
    assert voters == [f"line {row + 1}: {labels[row]}" for row in nearest[0]]
    assert report["score"] == np.mean(expected == labels[80:])
    assert report["classes"][0]["recall"] == np.mean(expected[labels[80:] == "no"] == "no")


def test_regression_agrees_with_brute_force(nearwood, write, rng):
    rows = rng.random((120, 3))
    files = write("train.csv", rows[:80].tolist()), "--test", write("test.csv", rows[80:].tolist())
    report = nearwood("regress", *files, "--label", 1, "--k", 4, *PLAIN, "--json").json
    nearest = ((rows[80:, None, 1:] - rows[:80, 1:]) ** 2).sum(axis=2).argsort()[:, :4]
    errors = rows[nearest, 0].mean(axis=1) - rows[80:, 0]
    expected = 1 - np.mean(errors**2) / rows[80:, 0].var(), np.abs(errors).mean(), np.mean(errors**2) ** 0.5
    assert (report["score"], report["mae"], report["rmse"]) == pytest.approx(expected)


def test_options_narrow_the_choice(nearwood, fruit):
    report = nearwood(
        "classify", "fruit.csv", "--k", "9,3, 5", "--scaling", "Min-Max", "--repeats", 3, "--json"
    ).json
    assert (list(report["score_by_k"]), report["settings"]["scaling"]) == (["3", "5", "9"], "minmax")
    assert (len(report["scores"]), np.sum(report["confusion"])) == (3, 81)
    assert nearwood("classify", "fruit.csv", "--k", "sqrt", "--json").json["settings"]["k"] == 3


def test_splits_are_seeded_and_stratified_and_keep_rare_classes_for_training():
    targets = np.repeat([0, 1, 2], [80, 20, 1])
    train, test = split(targets, True, 0.3, seed=1)
    assert np.bincount(targets[test]).tolist() == [24, 6] and sorted([*train, *test]) == list(range(101))
    assert (
        test.tolist() == split(targets, True, 0.3, 1)[1].tolist() != split(targets, True, 0.3, 2)[1].tolist()
    )


def test_test_rows_play_no_part_in_tuning_scaling_or_filling(nearwood, write, rng):
    rows = [[*rng.normal(size=2), f"town {rng.integers(25)}", rng.normal()] for _ in range(200)]
    for row in rows[::5]:
        row[0] = ""
    before = nearwood("regress", write("a.csv", [list("abcy"), *rows]), "--json").json
    for row in split(np.zeros(200), False, 0.3, 0)[1]:
        rows[row] = [1000 * rng.random(), -1000 * rng.random(), "town 1", 50 * rng.random()]
    after = nearwood("regress", write("a.csv", [list("abcy"), *rows]), "--json").json
    assert before["score_by_k"] == after["score_by_k"] and before["score"] != after["score"]


@pytest.mark.parametrize("classes", [2, 3])
def test_many_valued_text_is_learnt_from_without_leaking_the_label(nearwood, write, rng, classes):
    towns, noise = rng.integers(150, size=600), rng.integers(classes, size=600)
    rows = [
        ["town", "real", "noise"],
        *([f"t{t}", t % classes, n] for t, n in zip(towns, noise, strict=True)),
    ]
    command = "classify", write("a.csv", rows), "--columns", "town", "--json", "--k", 15, "--label"
    real, random = nearwood(*command, "real").json, nearwood(*command, "noise").json
    assert real["columns"] == {"town": "target"} and real["score"] > 0.85
    assert random["score_by_k"]["15"] < 1 / classes + 0.17  # with a leak, it passes 1 / classes + 0.25


def test_twins_are_scored_apart(nearwood, write):
    train = write("train.csv", "x,y\n0.5,a\n1.0,a\n5.5,b\n6.0,b\n")
    test = write("test.csv", "x,y\n0.5,a\n6.0,b\n6.0,b\n0.7,c\n")
    outcome = nearwood("classify", train, "--test", test, "--k", 1, *PLAIN, "--json")
    assert (outcome.json["score"], outcome.json["twins"]) == (0.75, {"share": 0.75, "score_without": 0})
    assert 'never predicted: "c"' in outcome.err
    assert "the others score 0.0%" in nearwood("classify", train, "--test", test, "--k", 1, *PLAIN).out


def test_rows_without_a_label_are_counted_and_spellings_merged(nearwood, write, fruit):
    fruit[1][3], fruit[2][3], fruit[3][3] = "", "NA", "Plum"
    outcome = nearwood("classify", write("a.csv", fruit), "--json")
    assert (outcome.json["rows"], outcome.json["unlabelled_rows"]) == (88, 2)
    assert [each["name"] for each in outcome.json["classes"]] == ["cherry", "lime", "plum"]
    assert '"plum" = "Plum"' in outcome.err


def test_a_missing_number_takes_the_training_median(nearwood, write):
    train = write("train.csv", "x,y\n0.5,low\n10,middle\n11,high\n500,top\n9,near\n")
    outcome = nearwood(
        "classify", train, "--test-size", 0, "-k", 1, *PLAIN, "--predict", write("q", "x,id\n,q\n")
    )
    assert outcome.rows[0]["prediction"] == "middle" and "training median: x (1)" in outcome.err


@pytest.mark.parametrize("command", ["classify", "regress"])
@pytest.mark.parametrize("rows", [3, 4, 5])
def test_tiny_tables(nearwood, write, command, rows):
    table = write("a.csv", [["x", "y"], *([n * n + 0.5, n // 2] for n in range(rows))])
    assert nearwood(command, table, "--json").json["rows"] == rows
    assert nearwood(command, table, "--plot", "a.svg").status == 0


def test_predictions_keep_the_rows_and_their_text(nearwood, write, fruit, monkeypatch):
    monkeypatch.setattr(predictions, "_CHUNK_CELLS", 1)
    outcome = nearwood(
        "classify", "fruit.csv", "--plain", "--predict", write("new.csv", NEW_FRUIT[:2] + NEW_FRUIT[1:2])
    )
    added = "prediction,probability,probability_cherry,probability_lime,probability_plum"
    assert outcome.out == f"note,Colour,WIDTH,weight,{added}\n" + "007,green,3.50,71,lime,1,0,1,0\n" * 2
    assert "Accuracy" in outcome.err
    nearwood("classify", "fruit.csv", "--predict", write("new.csv", NEW_FRUIT), "-o", "out.parquet")
    written = pyarrow.parquet.read_table("out.parquet").to_pydict()
    assert (written["note"], written["weight"]) == (["007", "a, b"], [71, 7])


@pytest.mark.parametrize(("command", "label"), [("classify", "kind"), ("regress", "width")])
def test_a_saved_model_predicts_exactly_what_the_original_did(nearwood, write, fruit, rng, command, label):
    rows = [[*row, f"farm {rng.integers(30)}" if n else "farm"] for n, row in enumerate(fruit)]
    train, new = (
        write("train.csv", rows[:80]),
        write("new.csv", [rows[0], *rows[80:], ["", "", "blue", "", "?"]]),
    )
    first = nearwood(command, train, "--label", label, "--predict", new, "--explain", "--save", "model")
    assert len(first.rows) == 12 and first.out == nearwood("predict", "model", new, "--explain").out
    assert '"blue" in colour' in first.err


@pytest.mark.parametrize("rows", ["71,3.5,green\n", "71,3.5,green,\n", "71,3.5,green,plum\n"])
def test_rows_without_a_header_match_by_position(nearwood, write, fruit, rows):
    assert nearwood("classify", "fruit.csv", "--predict", write("new", rows)).rows[0]["prediction"] == "lime"


@pytest.mark.parametrize("header", ["", "sky,wind,play\n"])
def test_a_first_row_of_words_is_a_header_only_if_it_has_the_training_names(nearwood, write, header):
    train = write("train.csv", header + "sun,low,yes\nrain,low,no\nsun,high,yes\nrain,high,no\n" * 3)
    for new in ["sun,low\nrain,high\n"] + ["Wind,Sky\nlow,sun\nhigh,rain\n"] * bool(header):
        rows = nearwood("classify", train, "--predict", write("new.csv", new)).rows
        assert [row["prediction"] for row in rows] == ["yes", "no"]


def test_values_in_other_units_are_pointed_out(nearwood, write, fruit):
    new = write("new.csv", "weight,width,colour\n70000,3.5,red\n")
    assert "check the units: weight (trained on" in nearwood("classify", "fruit.csv", "--predict", new).err


def test_cell_text_is_not_markup(nearwood, write, fruit, tmp_path):
    names = {"cherry": "[bold]x[/red]", "lime": "\x1b[2J:smile:", "plum": r"$\oops$", "kind": "[/]"}
    write("a.csv", [[*row[:3], names[row[3]]] for row in fruit])
    outcome = nearwood("classify", "a.csv", "--plot", "a.svg", "--encoding", "ascii")
    assert all(text in outcome.out for text in ("[bold]x[/red]", r"\x1b[2J:smile:", "Predicting [/]"))
    assert "\x1b" not in outcome.out + outcome.err and r"$\oops$" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("command", "panels"),
    [(["classify"], 3), (["classify", "--plain"], 4), (["regress", "--label", "width"], 2)],
)
def test_every_panel_of_the_plot_is_drawn(nearwood, fruit, tmp_path, command, panels):
    assert nearwood(*command, "fruit.csv", "--plot", "a.png").status == 0
    pixels = np.array(Image.open(io.BytesIO((tmp_path / "a.png").read_bytes())).convert("RGB"), int)
    blue = pixels[..., 2] - pixels[..., 0] > 50
    assert all(part.sum() > 400 for part in np.array_split(blue, panels, axis=1))
    assert pixels.shape[1] == 845 * panels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify missing.csv", "missing.csv: No such file"),
        ("classify .", "Is a directory"),
        ("classify fruit.csv --label knd", 'Did you mean "kind"'),
        ("classify fruit.csv --lable kind", "--label"),
        ("classify fruit.csv --label weight", "Use nearwood regress"),
        ("regress fruit.csv --label width --balanced", "is for classes"),
        ("regress fruit.csv", "Use nearwood classify"),
        ("classify fruit.csv --columns kind", "is the label"),
        ("classify fruit.csv --ignore 1-3", "no column to learn from"),
        ("classify fruit.csv --group kind", "is the label"),
        ("classify fruit.csv --group colour", "2 groups are too few"),
        ("classify fruit.csv --time colour", 'line 2, column "colour": "red" is not a date'),
        ("classify fruit.csv --time rows --repeats 2", "only one split"),
        ("classify fruit.csv --keep knd", 'Did you mean "kind"'),
        ("classify fruit.csv --k 0", "--k takes"),
        ("classify fruit.csv --k 99", "lower --k"),
        ("classify fruit.csv --scaling standard", "Choose from"),
        ("classify fruit.csv --test-size 30", "share below 1"),
        ("classify fruit.csv --test fruit.csv --repeats 2", "takes the place of the split"),
        ("classify fruit.csv --output out.csv", "Add --predict"),
        ("classify fruit.csv --save fruit.csv", "would be overwritten"),
        ("classify fruit.csv --save a.png --plot a.png", "two outputs"),
        ("classify fruit.csv --plot a.txt", "End it in .png"),
        ("classify fruit.csv --predict new.csv --save model", 'new.csv has no column "width"'),
        ("classify fruit.csv --test new.csv --ignore width", 'new.csv has no column "kind"'),
        ("classify - --predict -", "standard input"),
        ("predict fruit.csv new.csv", "with --save"),
        ("clasify fruit.csv", "classify"),
    ],
)
def test_refusals(nearwood, write, fruit, tmp_path, arguments, message):
    write("new.csv", "weight,colour\n5,red\n")
    assert message in nearwood(*arguments.split()).error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fruit.csv", "new.csv"]


@pytest.mark.parametrize(
    ("file", "label", "rows", "columns"),
    [
        ("tables/penguins.csv", "species", 344, 7),
        ("tables/penguins_raw.csv", "species", 344, 12),
        ("tables/winequality-red.csv", "quality", 1599, 11),
        ("tables/iris.data", "5", 150, 4),
        ("tables/datingTestSet.txt", "4", 1000, 3),
        ("tables/watermelon3_utf8_bom.csv", "好瓜", 17, 8),
        ("tables/watermelon3_gbk.csv", "好瓜", 17, 8),
        ("tables/Raisin_Dataset.xlsx", "class", 900, 7),
        ("tables/housing.csv", "ocean_proximity", 20640, 9),
        ("uci/letter-recognition.data", "1", 20000, 16),
        ("uci/optdigits.tra", "65", 3823, 62),
        ("uci/optdigits.tes", "65", 1797, 61),
    ],
)
def test_public_tables_need_only_a_label(nearwood, real_data, file, label, rows, columns):
    report = nearwood("classify", real_data / file, "--label", label, *PLAIN, "-k", 1, "--json").json
    assert (report["rows"], len(report["columns"])) == (rows, columns)


def test_quantiles_are_added_to_predictions(nearwood, write, rng):
    table = write("a.csv", [["x", "y"], *([x, x * rng.lognormal()] for x in rng.random(90).tolist())])
    command = "regress", table, "--test-size", 0, "--predict", table
    for row in nearwood(*command, "--quantiles", "0.1, .5,0.90", "--interval", 0.8).rows:
        assert 0 <= float(row["quantile_0.1"]) <= float(row["quantile_0.5"]) <= float(row["quantile_0.9"])
        assert float(row["upper"]) == pytest.approx(float(row["quantile_0.9"]))
    assert "between 0 and 1" in nearwood(*command, "--quantiles", "10,90").error


def test_a_value_that_stands_for_none_is_named_and_can_be_declared(nearwood, write, rng):
    rows = [
        [-200 if at % 9 == 0 else x, "n.d." if at == 5 else "ab"[at % 2], 2 * x]
        for at, x in enumerate(rng.random(90).round(3))
    ]
    command = "regress", write("a.csv", [["x", "kind", "y"], *rows]), "--plain", "--test-size", 0
    assert "-200 is common in 'x'" in nearwood(*command).err
    declared = nearwood(*command, "--missing", -200, "--missing", "n.d.", "--save", "model")
    assert "is common" not in declared.err and "x (10)" in declared.err
    marked, blank = nearwood("predict", "model", write("b.csv", "x,kind,n\n-200.0,n.d.,1\n,,2\n")).rows
    assert marked["prediction"] == blank["prediction"]


def test_a_test_table_is_checked_for_strange_values(nearwood, write, fruit):
    grams = [fruit[0], *([1000 * row[0], *row[1:]] for row in fruit[1:])]
    assert "check the units: weight" in nearwood("classify", "fruit.csv", "--test", write("b.csv", grams)).err


def test_novelty_is_added_to_predictions_of_a_model_whose_rows_changed(nearwood, write, rng, tmp_path):
    rows = [[x, "no" if x < 0.5 else "yes"] for x in rng.random(60).tolist()]
    table, new = write("a.csv", [["x", "y"], *rows]), write("b.csv", [["x"], [rows[5][0]], [2.5]])
    command = "classify", table, "--test-size", 0, "-k", 1, "--save", (path := tmp_path / "model")
    usual, strange = (float(row["novelty"]) for row in nearwood(*command, "--predict", new, "--novelty").rows)
    assert usual < strange == 1
    KNeighborsClassifierCV.load(path).partial_fit([{"x": 2.5}] * 5, ["maybe"] * 5).remove_rows(0).save(path)
    usual, added = nearwood("predict", path, new, "--novelty", "--explain").rows
    assert (usual["prediction"], added["prediction"], float(added["novelty"])) == (rows[5][1], "maybe", 0)
    assert "line 62" in added["neighbors"]
