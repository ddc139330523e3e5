import io
import sys

import numpy as np
import pyarrow.parquet
import pytest
from python_calamine import CalamineWorkbook

from nearwood.cli import neighbors
from tests.cuda.devices import has_gpu


def brute_force(points, queries, k=None, farthest=False, within=np.inf):
    rows = []
    for query, place in enumerate(points if queries is None else queries):
        distances = np.sqrt(((points - place) ** 2).sum(axis=1))
        order = np.argsort(-distances if farthest else distances, kind="stable")
        order = [i for i in order if distances[i] <= within and (queries is not None or i != query)]
        rows += [(query + 1, rank + 1, i + 1, distances[i]) for rank, i in enumerate(order[:k])]
    return rows


def numbers(outcome):
    return [(int(r["query"]), int(r["rank"]), int(r["neighbor"]), float(r["distance"])) for r in outcome.rows]


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    ("options", "question"),
    [
        ([], {"k": 5}),
        (["--k", 2], {"k": 2}),
        (["--k", 10**12], {}),
        (["--farthest"], {"k": 5, "farthest": True}),
        (["--within", 0.5], {"within": 0.5}),
        (["--within", 0.5, "-k", 3], {"within": 0.5, "k": 3}),
        (["--within", 1, "--farthest"], {"within": 1, "farthest": True}),
    ],
)
def test_answers_are_those_of_brute_force(nearwood, write, rng, monkeypatch, own, options, question):
    monkeypatch.setattr(neighbors, "_CHUNK", 50)
    points, queries = rng.integers(4, size=(70, 2)) / 2, rng.integers(8, size=(30, 2)) / 2  # full of ties
    files = [
        write("points.csv", [["x", "y"], *points]),
        write("queries.csv", [["Y", "X"], *queries[:, ::-1]]),
    ]
    outcome = nearwood("neighbors", *files[: 2 - own], *options)
    assert numbers(outcome) == brute_force(points, None if own else queries, **question)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU and the cuda extra")
@pytest.mark.parametrize("options", [["--k", 3], ["--within", 0.1], ["--farthest"]])
def test_the_gpu_gives_the_same_rows(nearwood, write, rng, options):
    points = write("points.csv", rng.random((300, 3)).tolist())
    assert (
        nearwood("neighbors", points, *options, "--device", "cuda").rows
        == nearwood("neighbors", points, *options).rows
    )


def test_names_and_counters_are_not_coordinates(nearwood, write):
    rows = [["row", "name", "colour", "x", "y"], *([n, f"p{n}", "red", n, n * n + 0.5] for n in range(12))]
    outcome = nearwood("neighbors", write("points.csv", rows), "--k", 1, "--id", "name")
    assert "over x, y;" in outcome.err and "Not used: row, colour" in outcome.err
    assert outcome.rows[0] == {"query": "p0", "rank": "1", "neighbor": "p1", "distance": repr(2**0.5)}


def test_a_coordinate_that_counts_up_is_kept(nearwood, write):
    rows = [["x", "y", "z"], *([n, n % 3, 0.5] for n in range(30))]
    assert "over x, y, z;" in nearwood("neighbors", write("points.csv", rows)).err


def test_queries_without_a_header_match_by_position(nearwood, write):
    points = write("points.csv", "name,x,y\na,0.5,0\nb,3.5,4\n")
    assert nearwood("neighbors", points, write("q", "3.5 3\n"), "-k", 1).out.endswith("\n1,1,b,1\n")
    assert nearwood("neighbors", points, write("q", "c,3.5,3\n"), "-k", 1).out.endswith("\nc,1,b,1\n")
    assert "cannot be matched" in nearwood("neighbors", points, write("q", "1,2,3,4\n")).error


def test_latitude_and_longitude_are_found_by_name(nearwood, write):
    cities = write("cities.csv", "city,Lon,height,Lat\nA,179.5,3,0\nB,-179.5,900,0\n")
    first = nearwood("neighbors", cities, "--metric", "haversine").rows[0]
    assert (first["neighbor"], float(first["distance"])) == ("B", pytest.approx(111.195, abs=1e-3))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3,\n5,6\n", [], 'line 3, column "y": the empty cell is no coordinate'),
        ("a,b\n1,2\n120,3\n", ["--metric", "haversine"], 'line 3, column "a": "120" is no latitude'),
        ("a,b\n1,2\n0,0\n", ["--metric", "cosine"], "line 3"),
        ("x,y\n1,2\n", ["--metric", "euclidian"], 'Did you mean "euclidean"'),
        ("x,y\n1,2\n", ["--within", "nan"], "--within"),
        ("x,y\n1,2\n", ["--k", 0], "--k"),
        ("name,kind\nann,a\nbo,b\n", [], "no column of coordinates"),
        ("x,y\n1,2\n", ["--output", "points.csv"], "would be overwritten"),
        ("x,y\n1,2\n", ["--output", "out.json"], "End it in .csv"),
        ("x,y\n1,2\n", ["--output", "nowhere/out.csv"], "no folder nowhere"),
        ("x\n" + "0.5\n" * 2000, ["--k", 1000, "--output", "out.xlsx"], "do not fit a sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals(nearwood, write, tmp_path, text, options, message):
    assert message in nearwood("neighbors", write("points.csv", text), *options).error
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("points.csv", text)]


def test_a_link_to_the_input_is_not_overwritten(nearwood, write, tmp_path):
    (tmp_path / "link.csv").symlink_to(points := write("points.csv", "1,2\n3,4\n"))
    assert "would be overwritten" in nearwood("neighbors", points, "-o", "link.csv").error


def test_standard_input(nearwood, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"0.5 0\n3.5 4\n")))
    assert numbers(nearwood("neighbors", "-")) == [(1, 1, 2, 5), (2, 1, 1, 5)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_search_that_finds_nothing_still_writes_a_table(nearwood, write, tmp_path, suffix):
    outcome = nearwood("neighbors", write("points.csv", "0.5,0\n"), "-o", f"out.{suffix}")
    assert "Wrote 0 rows" in outcome.err and "No neighbour was found for 1 row" in outcome.err


TRICKY = [
    "=1+1",
    "@SUM(A1)",
    "+A1",
    "-2+3",
    "-5",
    "007",
    'a "b", c',
    "x;=1",
    "http://a.example",
    "\x1b[31m[b]é",
]


@pytest.fixture
def tricky(write):
    return write("points.csv", [["name", "x"], *([name, n * n + 0.5] for n, name in enumerate(TRICKY))])


def test_text_stays_text_in_csv(nearwood, tricky, tmp_path):
    names = [row["query"] for row in nearwood("neighbors", tricky, "-k", 1).rows]
    assert names == [*(f"'{name}" for name in TRICKY[:4]), *TRICKY[4:-1], "\ufffd[31m[b]é"]
    nearwood("neighbors", tricky, "-k", 1, "-o", "out.csv")
    assert '\n"x;=1",' in (written := (tmp_path / "out.csv").read_text("utf-8")) and TRICKY[-1] in written


def test_text_stays_text_in_xlsx_and_parquet(nearwood, tricky):
    nearwood("neighbors", tricky, "-k", 1, "-o", "out.xlsx")
    nearwood("neighbors", tricky, "-k", 1, "-o", "out.parquet")
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[0] for row in sheet[1:]] == TRICKY and sheet[1][1:] == [1, TRICKY[1], 1]
    assert pyarrow.parquet.read_table("out.parquet")["query"].to_pylist() == TRICKY


def test_output_follows_the_input_s_decimal_mark_and_encoding(nearwood, write, tmp_path):
    points = write("points.csv", "Ort;x\nKöln;0,5\nGießen;2,0\n".encode("utf-16"))
    nearwood("neighbors", points, "-o", "out.csv")
    expected = "query;rank;neighbor;distance\nKöln;1;Gießen;1,5\nGießen;1;Köln;1,5\n"
    assert (tmp_path / "out.csv").read_bytes() == expected.encode("utf-8-sig")
    assert nearwood("neighbors", points).out == expected.replace(",", ".").replace(";", ",")
