import numpy as np
import pytest
from sklearn.datasets import load_iris

from nearwood._learn.unsupervised import oddness
from nearwood.cli.files import given_rows
from tests.cli.test_join import read_back


def first_lines(outcome, count):
    return {int(row["line"]) for row in outcome.rows[:count]}


def scores(outcome):
    return [float(row["score"]) for row in sorted(outcome.rows, key=lambda row: int(row["line"]))]


def brute_force(points, k):
    distances = np.sqrt(((points[:, None] - points) ** 2).sum(axis=2)) + np.diag([np.inf] * len(points))
    near = distances.argsort(axis=1)[:, :k]
    own = np.take_along_axis(distances, near, 1).mean(axis=1)
    return own / ((own[near].mean(axis=1) + np.median(own)) / 2)


@pytest.fixture
def people(rng):
    heights = rng.normal(170, 10, 120)
    rows = zip(heights.round(1), (heights - 100 + rng.normal(0, 2, 120)).round(1), strict=True)
    return [["name", "height", "weight"], *([f"p{n}", *row] for n, row in enumerate(rows))]


@pytest.mark.parametrize(("names", "is_scaled"), [("x,y", False), ("age,income", True)])
@pytest.mark.parametrize("k", [3, 10, 1000])
def test_scores_are_those_of_brute_force(nearwood, write, rng, monkeypatch, names, is_scaled, k):
    monkeypatch.setattr(oddness, "_CELLS_AT_ONCE", 100)
    monkeypatch.setattr(given_rows, "_PIECE_BYTES", 1000)
    points = rng.normal(size=(80, 2)) * [1, 50]
    outcome = nearwood("outliers", write("t.csv", [names.split(","), *points]), "-k", k)
    expected = brute_force(points / points.std(axis=0) if is_scaled else points, min(k, 79))
    assert scores(outcome) == pytest.approx(expected, abs=1e-6)
    assert [int(row["line"]) - 2 for row in outcome.rows] == np.argsort(-expected).tolist()
    assert [int(row["rank"]) for row in outcome.rows] == [*range(1, 81)]


def test_the_odd_cell_is_named(nearwood, write, people):
    people[30][1:] = 175.0, 165.0  # pounds
    first, *others = nearwood("outliers", write("t.csv", people), "--top", 3).rows
    assert (first["name"], first["line"], first["odd_column"]) == ("p29", "31", "weight")
    assert 70 < float(first["expected"]) < 100 and len(others) == 2


def test_an_unlikely_category_is_odd(nearwood, write, fruit):
    fruit[4][2] = "green"
    first = nearwood("outliers", write("t.csv", fruit)).rows[0]
    assert (first["line"], first["odd_column"], first["expected"]) == ("5", "colour", "red")


def test_a_gap_does_not_make_a_row_odd(nearwood, write, people):
    tall = sorted(people[1:], key=lambda row: row[1])[-12]
    tall[2] = ""
    outcome = nearwood("outliers", path := write("t.csv", people))
    assert scores(outcome)[people.index(tall) - 1] < 1.5 and "weight (1)" in outcome.err
    last = nearwood("outliers", path, "--skip-missing").rows[-1]
    assert (last["name"], last["rank"], last["score"], last["odd_column"]) == (tall[0], "", "", "")


def test_copies_do_not_break_the_ranking(nearwood, write, rng):
    points = [["x", "y"], *rng.normal(size=(100, 2)).tolist(), [9.5, 9.5]]
    once = scores(nearwood("outliers", write("t.csv", points)))
    assert scores(nearwood("outliers", write("t.csv", points + points[1:] * 14))) == once * 15
    crowded = nearwood(
        "outliers", write("t.csv", points + points[-1:] * 2 + [[0, 0]] * 50 + [[-6, -6]] * 300)
    )
    assert first_lines(crowded, 3) == {102, 103, 104} and max(scores(crowded)[103:]) < 1


def test_places_are_measured_in_kilometres(nearwood, write):
    rows = [
        ["town", "lon", "lat"],
        *([f"t{n}", 179.95 - 360 * (n % 2), n / 10] for n in range(12)),
        ["far", 170, 0],
    ]
    first, second, *_ = nearwood("outliers", write("t.csv", rows), "-k", 1).rows
    assert first["town"] == "far" and float(first["distance"]) == pytest.approx(1106.4, abs=0.1)
    assert float(second["distance"]) < 16


def test_ids_and_counters_are_not_measured(nearwood, write, rng):
    rows = [[n + 1, n // 4, f"0{1000 + n}", *rng.random(2)] for n in range(40)]
    outcome = nearwood("outliers", write("t.csv", [["nth", "patient_id", "post", "age", "score"], *rows]))
    assert "over age, score, in standard deviations" in outcome.err
    assert outcome.out.startswith("rank,line,new score,odd_column,expected,nth,")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_outputs(nearwood, write, people, tmp_path, suffix):
    people[30] = ["=007", 175.0, 165.0]
    nearwood("outliers", write("t.csv", people), "-o", f"out.{suffix}")
    written = read_back(tmp_path / f"out.{suffix}")
    assert [written[name][0] for name in ("rank", "name", "weight")] == [1, "=007", 165] and len(
        written["rank"]
    ) == 120


def test_a_terminal_gets_the_first_rows(nearwood, write, people, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    outcome = nearwood("outliers", write("t.csv", people))
    assert len(outcome.rows) == 20 and "first 20 of 120 rows" in outcome.err


@pytest.fixture
def irises():
    """Fisher's, with the labels on lines 5, 22 and 122 changed."""
    iris = load_iris()
    rows = [
        [*row, iris.target_names[kind]] for row, kind in zip(iris.data.tolist(), iris.target, strict=True)
    ]
    rows[3][4], rows[20][4], rows[120][4] = "virginica", "versicolor", "setosa"
    return [["sepal_length", "sepal_width", "petal_length", "petal_width", "species"], *rows]


def test_changed_labels_come_first_though_rows_repeat(nearwood, write, irises):
    once = nearwood("outliers", write("t.csv", irises), "--label", "species")
    assert first_lines(once, 4) >= {5, 22, 122}
    assert {row["line"]: row["expected"] for row in once.rows}["122"] == "virginica"
    thrice = nearwood("outliers", write("t.csv", irises + irises[1:] * 2), "--label", "species")
    assert scores(thrice) == scores(once) * 3


def test_a_misspelt_class_comes_first_and_a_blank_last(nearwood, write, fruit):
    fruit[7][3], fruit[9][3] = "chery", ""
    rows = nearwood("outliers", write("t.csv", fruit), "--label", "kind", "--plain").rows
    assert (rows[0]["line"], rows[0]["expected"]) == ("8", "cherry")
    assert (len(rows), rows[-1]["line"], rows[-1]["score"]) == (90, "10", "")


def test_among_few_categories_equal_rows_are_evidence(nearwood, write):
    rows = [[a, b, "yes" if (a == "p") == (b == "u") else "no"] for a in "pqr" for b in "uvw"] * 8
    rows[13] = [*rows[13][:2], "no"]
    outcome = nearwood("outliers", write("t.csv", [["a", "b", "ok"], *rows]), "--label", "ok")
    assert first_lines(outcome, 1) == {15} and "wins the vote: 1 row of 72" in outcome.err


def test_a_wrong_number_is_judged_by_the_scatter_around_it(nearwood, write, rng):
    sizes = np.linspace(1, 10, 300) + rng.random(300) / 100
    prices = 10 * sizes + rng.normal(size=300) * np.where(sizes > 6, 60, 2)
    prices[40] += 90  # less than many errors among the large ones
    first = nearwood(
        "outliers",
        write("t.csv", [["size", "price"], *zip(sizes, prices, strict=True)]),
        "--label",
        2,
        "--plain",
    ).rows[0]
    assert first["line"] == "42" and float(first["expected"]) == pytest.approx(10 * sizes[40], abs=15)


def test_a_few_whole_numbers_are_classes_unless_told(nearwood, write, rng):
    path = write("t.csv", [["x", "stars"], *([x, int(x)] for x in rng.random(60) * 4 + 1)])
    assert "taken as 4 classes" in nearwood("outliers", path, "--label", "stars", "--plain").err
    amounts = nearwood("outliers", path, "--label", "stars", "--task", "regress", "-k", 4)
    assert any(float(row["expected"]) % 1 for row in amounts.rows) and np.isfinite(scores(amounts)).all()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3,4\n", [], "too few rows"),
        ("x,y\n1,2\n1,2\n1,2\n", [], "all rows are the same"),
        ("name\nann\nbo\ncy\n", [], "no column to measure"),
        ("x,y\n1,2\n3,\n5,6\n", [], "--skip-missing"),
        ("x,y\n1,2\n", ["--metric", "haversine", "--scaling", "zscore"], "Leave out --scaling"),
        ("x,y\n1,2\n", ["--task", "regress"], "Add --label"),
        ("x,y\n1,a\n2,b\n4,a\n", ["--label", "y"], "under 10 distinct rows"),
        ("x,y\n1,2\n", ["--label", "y", "--skip-missing"], "Leave out --skip-missing"),
        ("x,y\n1,2\n", ["-o", "t.csv"], "would be overwritten"),
    ],
)
def test_refusals(nearwood, write, text, options, message):
    assert message in nearwood("outliers", write("t.csv", text), *options).error
