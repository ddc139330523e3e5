import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans
from sklearn.datasets import load_wine, make_circles
from sklearn.metrics.pairwise import haversine_distances

from nearwood.cli.files import given_rows, writing
from tests.cli.test_join import read_back

EARTH_KM = 6371.0088


def labels(outcome):
    return [int(row["cluster"]) for row in outcome.rows]


def by_size(expected, min_size=1):
    """Another program's labels, numbered as the command's are."""
    groups = [np.flatnonzero(expected == label) for label in range(expected.max() + 1)]
    groups = sorted(
        (rows for rows in groups if len(rows) >= min_size), key=lambda rows: (-len(rows), rows[0])
    )
    numbers = np.full(len(expected), -1)
    for number, rows in enumerate(groups):
        numbers[rows] = number
    return numbers.tolist()


def texts_of(picture):
    return [element.text for element in ElementTree.parse(picture).iterfind(".//{*}text")]


@pytest.fixture
def blobs(rng):
    """Three of different sizes and densities, among scattered points."""
    clumps = [
        rng.normal(centre, spread, (size, 2))
        for centre, spread, size in [(0, 0.3, 40), (5, 0.6, 90), (11, 0.2, 25)]
    ]
    return rng.permutation(np.vstack([*clumps, rng.uniform(-4, 15, (25, 2))]))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("min_points", "min_size"), [(1, 1), (1, 3), (5, 1), (9, 30)])
def test_within_is_dbscan(nearwood, write, blobs, monkeypatch, metric, min_points, min_size):
    monkeypatch.setattr(given_rows, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(writing, "_ROWS_PER_RUN", 3)
    options = "--within", 0.4, "--metric", metric, "--min-points", min_points, "--min-size", min_size
    outcome = nearwood("cluster", write("t.csv", [["x", "y"], *blobs]), *options)
    expected = DBSCAN(0.4, min_samples=min_points, metric=metric, algorithm="brute").fit_predict(blobs)
    assert labels(outcome) == by_size(expected, min_size)
    assert [[float(row["x"]), float(row["y"])] for row in outcome.rows] == blobs.tolist()


@pytest.mark.parametrize(
    ("options", "min_size", "min_points"),
    [
        ([], 13, 5),
        (["--min-size", 30, "--min-points", 2], 30, 2),
        (["--min-size", 4, "--min-points", 1], 4, 1),
    ],
)
def test_the_default_is_hdbscan(nearwood, write, blobs, options, min_size, min_points):
    outcome = nearwood("cluster", write("t.csv", [["x", "y"], *blobs]), *options)
    expected = HDBSCAN(min_size, min_points, algorithm="brute", copy=True).fit_predict(blobs)
    # Above 2 points, a row between two clusters can be equally reachable from both.
    tied = np.not_equal(labels(outcome), by_size(expected)).sum()
    assert tied <= (min_points > 2) and expected.max() >= 1
    assert f"HDBSCAN with --min-size {min_size} --min-points {min_points}" in outcome.err


def test_other_columns_are_measured_in_standard_deviations(nearwood, write, blobs):
    rows = [[f"p{n}", age, 1000 * income] for n, (age, income) in enumerate(blobs)]
    outcome = nearwood("cluster", write("t.csv", [["name", "age", "income"], *rows]), "--within", 0.1)
    assert labels(outcome) == by_size(DBSCAN(0.1, algorithm="brute").fit_predict(blobs / blobs.std(axis=0)))
    assert "--within 0.1, in standard deviations" in outcome.err


def test_places_are_measured_in_kilometres_across_the_date_line(nearwood, write, blobs, tmp_path):
    places = np.column_stack([blobs[:, 0] + 50, (blobs[:, 1] + 355) % 360 - 180])
    path = write("t.csv", [["lon", "lat"], *places[:, ::-1]])
    outcome = nearwood("cluster", path, "--within", 40, "--plot", "map.svg")
    distances = EARTH_KM * haversine_distances(np.radians(places))
    assert labels(outcome) == by_size(DBSCAN(40, metric="precomputed").fit_predict(distances))
    assert np.ptp(places[np.equal(labels(outcome), 0), 1]) > 350
    ticks = texts_of(tmp_path / "map.svg")
    assert {"lon", "lat", "180"} <= set(ticks) and "0" not in ticks


@pytest.mark.parametrize(
    ("names", "centre", "options"),
    [
        ("lat,lon", [52.37, 4.9], []),
        ("lat,lon", [-17, 180], []),
        ("x,y,z", [0, 0, 0], []),
        ("age,height,weight,pulse", [1, 1, 1, 1], ["--metric", "cosine"]),
    ],
)
def test_one_cloud_is_one_cluster_with_its_strays(nearwood, write, names, centre, options):
    """Now and then, chance makes clumps that are as clear as true ones."""
    right = 0
    for seed in range(10):
        points = centre + np.random.RandomState(seed).normal(0, 0.003, (102, len(centre)))
        points[[0, 50], 0] += 0.5, -3
        points[points > 180] -= 360
        outcome = nearwood("cluster", write("t.csv", [names.split(","), *points]), *options)
        right += labels(outcome) == [-1, *[0] * 49, -1, *[0] * 51] and "--clusters N" in outcome.err
    assert right >= 8


def test_given_sizes_keep_the_clumps_of_one_cloud(nearwood, write):
    path = write("t.csv", [["x", "y"], *np.random.RandomState(0).normal(size=(900, 2))])
    assert (
        max(labels(nearwood("cluster", path))) == 0 < max(labels(nearwood("cluster", path, "--min-size", 30)))
    )


@pytest.mark.parametrize("table", ["wine", "rings", "touching"])
def test_faint_groups_among_noise_are_not_taken_for_one_cloud(nearwood, write, table):
    random = np.random.RandomState(0)
    points = {
        "wine": (wine := load_wine().data) / wine.std(axis=0),
        "rings": np.vstack(
            [make_circles(400, noise=0.02, factor=0.4, random_state=0)[0], random.uniform(-9, 9, (150, 2))]
        ),
        "touching": random.normal(size=(200, 8)) + 5 * np.eye(8)[0] * (np.arange(200) % 2)[:, None],
    }[table]
    found = labels(nearwood("cluster", write("t.csv", points.tolist()), "--scaling", "none"))
    assert max(found) >= 1 and found.count(-1) > 0.15 * len(found)


def test_a_number_of_clusters_is_k_means_on_the_scaled_table(nearwood, write, rng):
    points = rng.random((90, 2)) * [60, 90_000]
    outcome = nearwood(
        "cluster", write("t.csv", [["age", "income"], *points]), "--clusters", 4, "--plot", "c.svg"
    )
    expected = KMeans(4, n_init=10, random_state=0).fit_predict(points / points.std(axis=0))
    assert labels(outcome) == by_size(expected) and outcome.err.count("typically") == 4


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("lat,lon\n0,179\n1,-179\n2,179.5\n0,100\n1,101\n", []),
        ("a,b\n1,0\n900,1\n50,2\n0,1\n1,800\n", ["--metric", "cosine"]),
    ],
)
def test_k_means_follows_the_metric(nearwood, write, text, options):
    assert labels(nearwood("cluster", write("t.csv", text), "--clusters", 2, *options)) == [0, 0, 0, 1, 1]


def test_the_typical_longitude_of_a_cluster_on_the_date_line(nearwood, write):
    longitudes = (np.linspace(178, 182, 41) + 180) % 360 - 180
    path = write("t.csv", [["lat", "lon"], *([row % 3 / 100, lon] for row, lon in enumerate(longitudes))])
    assert "lon = -180" in nearwood("cluster", path, "--within", 50).err


def test_each_cluster_is_described(nearwood, fruit):
    outcome = nearwood("cluster", "fruit.csv", "--ignore", "kind")
    assert labels(outcome) == [0, 1, 2] * 30 and "3 clusters, and 0 rows in none" in outcome.err
    cherries, limes, _ = (line for line in outcome.err.splitlines() if "typically" in line)
    assert cherries.startswith("  0: 30 rows, typically weight ") and limes.endswith("colour = green")
    assert float(cherries.split()[6].rstrip(",")) == pytest.approx(8, abs=1)


def test_similar_clusters_are_told_apart(nearwood, write, rng):
    kinds = [[0, 0, 0, 0]] * 60 + [[9, 9, 9, -1]] * 20 + [[9, 9, 9, 1]] * 15 + [[0, 0, 0, 5]] * 10
    path = write("t.csv", [["age", "height", "weight", "mood"], *(kinds + rng.normal(0, 0.01, (105, 4)))])
    lines = [
        line for line in nearwood("cluster", path, "--within", 0.2).err.splitlines() if "typically" in line
    ]
    assert [round(float(line.split("mood = ")[1])) for line in lines] == [0, -1, 1, 5]


def test_a_column_that_the_clusters_repeat_is_named(nearwood, fruit):
    assert 'The clusters repeat "kind"' in nearwood("cluster", "fruit.csv").err
    assert "repeat" not in nearwood("cluster", "fruit.csv", "--ignore", "kind").err


def test_too_short_a_reach_gets_a_better_one(nearwood, write, blobs):
    path = write("t.csv", [["x", "y"], *blobs])
    fifth = np.sort(np.linalg.norm(blobs[:, None] - blobs, axis=2))[:, 4]
    assert (
        f"half would with --within {np.median(fifth):.3g}\n"
        in nearwood("cluster", path, "--within", 0.01).err
    )
    assert "smaller --min-size" in nearwood("cluster", path, "--within", 0.5, "--min-size", 150).err


def test_a_skipped_row_keeps_its_place(nearwood, write, blobs):
    rows = [["x", "y"], *blobs.tolist()]
    whole = [row["cluster"] for row in nearwood("cluster", write("t.csv", rows)).rows]
    rows.insert(4, [1.5, ""])
    outcome = nearwood("cluster", write("t.csv", rows), "--skip-missing")
    assert [row["cluster"] for row in outcome.rows] == [*whole[:3], "", *whole[3:]]
    assert "skipped 1 row without coordinates (line 5)" in outcome.err


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_outputs(nearwood, write, tmp_path, suffix):
    path = write("t.csv", "name,x,y\n=1+1,0,0\n007,0,1\nfar,9,9\n")
    nearwood("cluster", path, "--within", 1, "--min-points", 2, "-o", f"out.{suffix}")
    written = read_back(tmp_path / f"out.{suffix}")
    assert (written["name"], written["cluster"]) == (["=1+1", "007", "far"], [0, 0, -1])


def test_an_earlier_result_is_kept_but_not_measured(nearwood, write, blobs):
    first = nearwood("cluster", write("t.csv", [["x", "y"], *blobs]))
    again = nearwood("cluster", write("again.csv", first.out), "--within", 0.4)
    assert [row["cluster"] for row in again.rows] == [row["cluster"] for row in first.rows]
    expected = by_size(DBSCAN(0.4, algorithm="brute").fit_predict(blobs))
    assert [int(row["new cluster"]) for row in again.rows] == expected


@pytest.mark.parametrize(
    ("text", "options", "expected", "advice"),
    [
        ("x,y\n1,2\n", [], [-1], "too few rows"),
        ("x,y\n1,2\n", ["--within", 1, "--min-points", 1], [0], ""),
        ("x,y\n1,2\n3,4\n", ["--within", 9, "--min-points", 10**30], [-1, -1], "a smaller --min-points"),
        ("x,y\n" + "1,2\n" * 12, ["--within", 0], [0] * 12, "one cluster"),
        ("x,y\n" + "1,2\n" * 6 + "5,2\n" * 7, [], [1] * 6 + [0] * 7, ""),
        ("x,y\n" + "1,2\n" * 12, [], [0] * 12, "hardly fall into groups"),
    ],
)
def test_few_or_equal_rows(nearwood, write, text, options, expected, advice):
    outcome = nearwood("cluster", write("t.csv", text), *options, "--plot", "c.svg")
    assert labels(outcome) == expected and advice in outcome.err


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        (["$cost$ <b>", "age"], ["$cost$ <b>", "age"]),
        (["age"], ["age", "line in the file"]),
        (["x", "y", "z"], ["x", "y (looking along z)"]),
        (["age", "height", "weight"], ["First principal component", "Second principal component"]),
    ],
)
def test_the_picture_names_its_axes_and_clusters(nearwood, write, blobs, tmp_path, names, axes):
    points = np.column_stack([blobs, blobs.sum(axis=1)])[:, : len(names)]
    found = labels(nearwood("cluster", write("t.csv", [names, *points]), "--plot", "c.svg"))
    texts = texts_of(tmp_path / "c.svg")
    assert all(any(text.startswith(axis) for text in texts) for axis in axes)
    assert f"0: {found.count(0)}" in texts and f"1: {found.count(1)}" in texts


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3,\n", [], "--skip-missing"),
        ("x,y\n1,2\n", ["--min-size", 1], "Raise --min-size"),
        ("x,y\n1,2\n1,2\n3,4\n", ["--clusters", 3], "different rows, not 2"),
        ("x,y\n1,2\n", ["--clusters", 10**30], "different rows, not 1"),
        ("x,y\n1,2\n", ["--clusters", 1, "--within", 0], "Leave out --within"),
        ("x,y\n1,2\n", ["--clusters", 1, "--metric", "manhattan"], "around their means"),
        ("x,y\n1,2\n", ["--within", "nan"], "--within"),
        ("x,y\n1,2\n", ["--plot", "c.gif"], "End it in .png"),
        ("x,y\n1,2\n", ["-o", "t.csv"], "would be overwritten"),
        ("lat,lon,price\n1,2,3.5\n4,5,7.5\n", ["--within", 1], "the unit of --within is unclear"),
        ("name\nann\nbo\ncy\n", [], "no column to measure"),
    ],
)
def test_refusals(nearwood, write, text, options, message):
    assert message in nearwood("cluster", write("t.csv", text), *options).error
