"""`neighbors --join`, `--skip-missing`, and tables with names of their own."""

import csv

import numpy as np
import pyarrow.parquet
import pytest
from python_calamine import CalamineWorkbook

from nearwood.cli.commands import neighbors
from nearwood.cli.files import given_rows
from tests.cli.test_neighbors import HAVERSINE, TRICKY, brute_force, numbers

STORES = "name,lat,lon\nBoston,42.36,-71.06\nChicago,41.88,-87.63\nDenver,39.74,-104.99\n"
CUSTOMERS = "customer_id,lat,lon\nC17,42.52,-70.90\nC4,42.51,-70.89\nC9,40.01,-105.27\n"


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    ("options", "question"),
    [
        (["--k", 3], {"k": 3}),
        (["--within", 0.5], {"within": 0.5}),
        (["--within", 0, "-k", 2], {"within": 0, "k": 2}),
        (["--farthest", "-k", 2], {"k": 2, "farthest": True}),
    ],
)
def test_rows_with_gaps_are_skipped_and_the_rest_joined(
    nearwood, write, rng, monkeypatch, own, options, question
):
    monkeypatch.setattr(neighbors, "_CHUNK", 20)
    monkeypatch.setattr(given_rows, "_PIECE_BYTES", 500)
    points, queries = rng.integers(6, size=(40, 2)) / 2, rng.integers(10, size=(30, 2)) / 2
    points[[0, 7, 8, 39], [0, 1, 0, 1]] = queries[[0, 1, 15, 29], [1, 0, 0, 1]] = np.nan
    files = [
        write(f"{side}.csv", [["tag", "x", "y"], *([f"{side}{n + 1}", *row] for n, row in enumerate(rows))])
        for side, rows in [("p", points), ("q", queries)][: 2 - own]
    ]
    pairs = brute_force(points, None if own else queries, **question)  # NaN is never within a distance
    outcome = nearwood("neighbors", *files, *options, "--skip-missing", "--join")
    expected = []
    for query in range(1, len(points if own else queries) + 1):
        found = [(str(rank), f"p{point}", distance) for q, rank, point, distance in pairs if q == query]
        expected += [(f"{'p' if own else 'q'}{query}", *rest) for rest in found or [("", "", "")]]
    written = [
        (r["tag"], r["rank"], r["neighbor_tag"], r["distance"] and float(r["distance"])) for r in outcome.rows
    ]
    assert written == expected
    assert "p.csv: skipped 4 rows without coordinates (lines 2, 9, 10, 41)" in outcome.err
    assert numbers(nearwood("neighbors", *files, *options, "--skip-missing", "--ignore", "tag")) == pairs


def test_each_table_names_its_own_rows(nearwood, write):
    files = write("stores.csv", STORES), write("customers.csv", CUSTOMERS)
    rows = nearwood("neighbors", *files, *HAVERSINE, "-k", 1).rows
    assert [(r["query"], r["neighbor"]) for r in rows] == [
        ("C17", "Boston"),
        ("C4", "Boston"),
        ("C9", "Denver"),
    ]
    assert nearwood("neighbors", *files, *HAVERSINE, "--query-id", "lat").rows[0]["query"] == "42.52"
    joined = nearwood("neighbors", *files, *HAVERSINE, "--within", 30, "--join").out.splitlines()
    assert joined[0] == "customer_id,lat,lon,rank,distance,neighbor_name,neighbor_lat,neighbor_lon"
    assert joined[1].startswith("C17,42.52,-70.90,1,22.11") and joined[3] == "C9,40.01,-105.27,,,,,"


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        ("x,y", "Y_pos,X_pos", []),
        ("easting,northing", "y,x", []),
        ("lat,lon", "longitude,latitude", []),
        ("lon,lat", "latitude,lng", []),
        ("lon,lat", "d,c", ["--query-columns", "c,d"]),
        ("lat,lon", "d,c", ["--query-columns", "c,d"]),
        ("a,b", "d,c", ["--query-columns", "c,d"]),
        ("x,y", "x,y", ["--query-columns", "y,x"]),
        ("lat,lon", "d,c", [*HAVERSINE, "--query-columns", "c,d"]),
    ],
)
def test_coordinates_under_other_names(nearwood, write, ours, theirs, options):
    files = write("p.csv", f"{ours}\n1.5,20.5\n20.5,1.5\n"), write("q.csv", f"{theirs}\n20.5,1.5\n")
    assert numbers(nearwood("neighbors", *files, "-k", 1, *options)) == [(1, 1, 1, 0)]


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        ("a,b\n1.5,2\n", [], "--query-columns"),
        ("from_x,from_y,to_x,to_y\n1.5,2,3,4\n", [], "--query-columns"),
        ("a,b\n1.5,2\n", ["--query-columns", "a"], "one column for each of x (km), y (km)"),
        ("a (mi),b (mi)\n1.5,2\n", ["--query-columns", "a (mi),b (mi)"], "is in mi"),
        ("pos x (mi),pos y (mi)\n1.5,2\n", [], "is in mi"),
        ("x,y\n1.5,2\n3,\n", [], "--skip-missing"),
        ("x,y\n1.5,\n,3\n", ["--skip-missing"], "No row of q.csv has all of x, y"),
        ("x,y\n1.5,2\n2.5,3\n3.5,here\n", ["--skip-missing"], '"here" is not a number'),
        ("easting,northing\n", [], "a header but no rows"),
        (None, ["--query-id", "name"], "second table"),
    ],
)
def test_refusals(nearwood, write, queries, options, message):
    files = [write("p.csv", "x (km),y (km)\n1.5,2\n3,4\n"), *([write("q.csv", queries)] if queries else [])]
    assert message in nearwood("neighbors", *files, *options).error


def test_clashing_names_give_way_and_units_stay(nearwood, write):
    points = write("p.csv", "name,x,y\n,km,km\na,0.5,0\nb,3.5,4\n")
    queries = write("q.csv", "distance,neighbor_name,x,y\nfar,z,0.5,1\n")
    outcome = nearwood("neighbors", points, queries, "--join", "-k", 1)
    assert "distance in km" in outcome.err
    assert outcome.out.splitlines() == [
        "distance,neighbor_name,x,y,rank,new distance,new neighbor_name,neighbor_x (km),neighbor_y (km)",
        "far,z,0.5,1,1,1,a,0.5,0",
    ]


def test_one_decimal_mark_throughout(nearwood, write, tmp_path):
    german = write("de.csv", "Ort;x;Preis;Tag\nSt. Gallen;0,5;1.200,50;13.02.2024\n")
    english = write("en.csv", "town,x\nSt. Ives,2.25\n")
    options = "--join", "--columns", "x", "-o", "out.csv"
    nearwood("neighbors", english, german, *options)
    assert (
        (tmp_path / "out.csv")
        .read_text()
        .endswith("St. Gallen;0,5;1.200,50;13.02.2024;1;1,75;St. Ives;2,25\n")
    )
    nearwood("neighbors", german, english, *options)
    assert (
        (tmp_path / "out.csv")
        .read_text()
        .endswith('St. Ives,2.25,1,1.75,St. Gallen,0.5,"1,200.50",13.02.2024\n')
    )


def read_back(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    else:
        rows = csv.reader(
            path.read_text("utf-8").splitlines(), delimiter="\t" if path.suffix == ".tsv" else ","
        )
    return {name: cells for name, *cells in zip(*rows, strict=True)}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_every_format_keeps_text_codes_and_numbers(nearwood, write, tmp_path, suffix):
    rows = [[name, f"0213{n}", f"{n}.50", f"1.{n + 1}"] for n, name in enumerate(TRICKY)]
    points = write("p.csv", [["=name", "zip", "x", "version"], *rows])
    queries = write("q.csv", [["x"], *([n + 0.5] for n in [*range(len(TRICKY)), 99])])
    options = "--join", "--within", 0.1, "--ignore", "version", "-o", f"out.{suffix}"
    assert "Not used: zip" in nearwood("neighbors", points, queries, *options).err
    written, is_text = read_back(tmp_path / f"out.{suffix}"), suffix in ("csv", "tsv")
    blank = None if suffix == "parquet" else ""
    assert written["neighbor_=name"] == [*("'" * is_text + name for name in TRICKY[:4]), *TRICKY[4:], blank]
    assert written["neighbor_zip"][0] == "02130" and written["neighbor_version"][-2] == "1.10"
    assert written["neighbor_x"][-2:] == ["9.50" if is_text else 9.5, blank]
    assert written["rank"][-2:] == ["1" if is_text else 1, blank]


def test_degrees_on_a_plane_are_pointed_out(nearwood, write):
    outcome = nearwood("neighbors", write("stores.csv", STORES), "--metric", "euclidean")
    assert "add --metric haversine" in outcome.err


@pytest.mark.parametrize(("names", "is_noted"), [("length,grams", True), ("x,y", False)])
def test_a_column_that_decides_the_distances_is_pointed_out(nearwood, write, names, is_noted):
    outcome = nearwood("neighbors", write("t.csv", f"{names}\n4.5,3750\n3.9,5200\n5.1,4100\n"))
    assert ('"grams" varies so much' in outcome.err) == ("varies" in outcome.err) == is_noted
