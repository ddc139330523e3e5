import io
import sys

import numpy as np
import pyarrow.parquet
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from nearwood.cli.commands import neighbors
from tests.cuda.devices import has_gpu

HAVERSINE = ["--metric", "haversine"]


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


PORTS = "name,lat,lon,berths\nSuva,-18.1,178.4,900\nOslo,59.9,10.7,12\nLima,-12.0,-77.0,3\n"


@pytest.mark.parametrize(
    "options", [[], ["--columns", "lon,lat"], ["--ignore", "berths"], ["--scaling", "none"]]
)
@pytest.mark.parametrize("ships", ["ship,lat,lon\nA,-17,-179.9\n", "lng,latitude,berths\n179.9 W,17 S,3\n"])
def test_places_are_measured_in_kilometres_by_default(nearwood, write, ships, options):
    files = write("ports.csv", PORTS), write("ships.csv", ships)
    (row,) = nearwood("neighbors", *files, "--join", "--within", 300, *options).rows
    assert (row["neighbor_name"], float(row["distance"])) == ("Suva", pytest.approx(217.8, abs=0.1))


@pytest.mark.parametrize(
    "options",
    [["--metric", "euclidean"], ["--columns", "2-4"], ["--keep", "berths"], ["--scaling", "zscore"]],
)
def test_places_may_be_measured_with_other_columns(nearwood, write, options):
    assert (
        "euclidean distance over lat, lon, berths" in nearwood("neighbors", write("p", PORTS), *options).err
    )


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(("scaling", "spread"), [("zscore", np.std), ("minmax", np.ptp)])
def test_scaling_is_fitted_on_the_points_alone(nearwood, write, rng, own, scaling, spread):
    points, queries = (rng.integers(1, 999, (rows, 2)) * [500, 1] for rows in (30, 4))
    files = [
        write("countries.csv", [["income", "births", "moons"], *([*row, 1] for row in points)]),
        write("new.csv", [["moons", "births", "income"], *([2, *row[::-1]] for row in queries)]),
    ][: 2 - own]
    assert "Add --scaling zscore" in nearwood("neighbors", *files).err
    outcome, unit = nearwood("neighbors", *files, "--scaling", scaling), spread(points, axis=0)
    expected = brute_force(points / unit, None if own else queries / unit, k=5)
    np.testing.assert_allclose(numbers(outcome), expected)
    assert "decides" not in outcome.err


@pytest.mark.parametrize("command", ["neighbors", "cluster", "outliers"])
def test_a_row_that_scaling_leaves_without_a_cosine_is_named(nearwood, write, command):
    options = "--metric", "cosine", "--scaling", "minmax"
    points, others = write("p.csv", "a,b\n2,5\n1,1\n3,2\n9,4\n"), write("o.csv", "a,b\n1,5\n3,1\n")
    for files in [[points], [others, points]][: 1 + (command == "neighbors")]:
        error = nearwood(command, *files, *options).error
        assert "p.csv" in error and "line 3" in error and "under --scaling minmax" in error


DUBLIN = {
    "prefixed names": "name,store_lon,store_lat\nDublin,-6.26,53.35\n",
    "joined names": "name,decimalLongitude,decimalLatitude\nDublin,-6.26,53.35\n",
    "chinese names": "name,经度,纬度\nDublin,-6.26,53.35\n",
    "hemispheres": "name,lat,lon\nDublin,53.35 N,6.26 W\n",
    "hemispheres first": "name,lat,lon\nDublin,N53.35,W6.26\n",
    "hemispheres alone": "name,a,b\nDublin,6.26° W,53.35° N\n",
    "words": "name;lat;lon\nDublin;53,35 north;6,26 west\n",
    "minutes and seconds": "name,lat,lon\nDublin,53°21'N,6°15\u203236\u2033W\n",
    "hemispheres in the names": "name,lat (N),lon (°W)\nDublin,53.35,6.26\n",
    "hemispheres in a row": "name,lat,lon\n,°N,°W\nDublin,53.35,6.26\nLisbon,38.72,9.14\n",
    "hemispheres in columns": "name,lat,lat_side,lon,lon_side\nDublin,53.35,N,6.26,W\n",
    "degree signs": "name,lat (deg),lon (deg)\nDublin,53.35°,-6.26°\n",
}


@pytest.mark.parametrize("way", DUBLIN)
@pytest.mark.parametrize("berlin", ["52.52 N,13.40 E", "52.52,13.40"])
def test_places_written_another_way_are_the_same(nearwood, write, way, berlin):
    files = write("a.csv", DUBLIN[way]), write("b.csv", f"name,lat,lon\nBerlin,{berlin}\n")
    for both in files, files[::-1]:
        distance = nearwood("neighbors", *both, *HAVERSINE).rows[0]["distance"]
        assert float(distance) == pytest.approx(1316.6, abs=0.1)


@pytest.mark.parametrize("options", [[], ["--columns", "ra,dec"]])
def test_angles_on_the_sky_are_found_by_name(nearwood, write, options):
    stars = write("stars.csv", "name,ra,dec,mag\nA,10.5,60.5,1.5\nB,10.5,61.5,7.5\n")
    distance = nearwood("neighbors", stars, *HAVERSINE, *options).rows[0]["distance"]
    assert float(distance) == pytest.approx(111.195, abs=1e-3)


def test_columns_name_the_latitude_first(nearwood, write):
    cities = write("cities.csv", "name,X,Y\nLondon,-0.13,51.51\nParis,2.35,48.86\n")
    distance = nearwood("neighbors", cities, *HAVERSINE, "--columns", "y,x").rows[0]["distance"]
    assert float(distance) == pytest.approx(343.5, abs=0.1)


@pytest.mark.parametrize("queries", ["x,y\n1 mi,2 mi\n", "x (mi),y (mi)\n1,2\n", "x,y\nmi,mi\n1,2\n3,4\n"])
def test_queries_in_another_unit_are_refused(nearwood, write, queries):
    points = write("points.csv", "x (km),y (km)\n1,2\n3,5\n")
    assert (
        "is in mi, but in points.csv it is in km" in nearwood("neighbors", points, write("q", queries)).error
    )


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "customer_number", "PointID", "store_id"])
def test_shuffled_ids_are_not_measured_unless_kept(nearwood, write, rng, name):
    ids = rng.permutation(500)[:30] // (50 if name == "store_id" else 1)
    points = write("points.csv", [[name, "x", "y"], *([n, *rng.random(2)] for n in ids)])
    assert "over x, y;" in nearwood("neighbors", points).err
    assert f"over {name or 'column 1'}, x, y;" in nearwood("neighbors", points, "--keep", 1).err


@pytest.mark.parametrize(("name", "in_doubt"), [("year", False), ("level", True)])
def test_a_leading_measurement_that_counts_up_is_measured(nearwood, write, rng, name, in_doubt):
    points = write("points.csv", [[name, "x", "y"], *([n, *rng.random(2)] for n in range(1, 30))])
    notes = nearwood("neighbors", points).err
    assert f"over {name}, x, y;" in notes and ("could be an id" in notes) == in_doubt


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3,\n5,6\n", [], 'line 3, column "y": the empty cell is no coordinate'),
        ("lat,lon\n1,2\n120,3\n", HAVERSINE, 'line 3, column "lat": "120" is no latitude'),
        ("lat,lon\n1,2\n12,-999\n", HAVERSINE, 'line 3, column "lon": "-999" is no longitude'),
        ("lat (rad),lon (rad)\n1,2\n1.5,3\n", HAVERSINE, "is in rad"),
        ("lat,lon\n1.5 N,2.5 O\n2.5 N,3.5 O\n", HAVERSINE, "is in o"),
        ("lat,lon\n1.5 E,2.5 N\n2.5 W,3.5 N\n", HAVERSINE, "is in °E"),
        ("X,Y\n-0.13,51.51\n2.35,48.86\n", HAVERSINE, "--columns LAT,LON"),
        ("51.51,-0.13\n48.86,2.35\n", HAVERSINE, "--columns LAT,LON"),
        ("lat,height\n51.51,11\n48.86,35\n", HAVERSINE, "--columns LAT,LON"),
        ("from_lat,from_lon,to_lat,to_lon\n1,2,3,4\n5,6,7,8\n", HAVERSINE, "--columns LAT,LON"),
        ("a,b\n1,2\n0,0\n", ["--metric", "cosine"], "line 3"),
        ("x,y\n1,2\n", ["--metric", "euclidian"], 'Did you mean "euclidean"'),
        ("x,y\n1,2\n", ["--within", "nan"], "--within"),
        ("lat,lon\n1,2\n3,4\n", [*HAVERSINE, "--scaling", "zscore"], "Leave out --scaling"),
        ("lat,lon\n1,2\n5100,4\n", [], "see --columns and --metric"),
        ("x,y\n1,2\n", ["--scaling", "z-scor"], 'Did you mean "zscore"'),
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


@pytest.mark.parametrize(
    "command",
    [
        ["neighbors", "t.csv", "-o"],
        ["cluster", "t.csv", "-o"],
        ["outliers", "t.csv", "-o"],
        ["regress", "t.csv", "--predict", "t.csv", "-o"],
        ["classify", "t.csv", "--save"],
        ["predict", "t.csv", "t.csv", "-o"],
    ],
    ids=lambda command: command[0],
)
def test_a_workbook_with_other_sheets_is_not_overwritten(nearwood, write, tmp_path, command):
    write("t.csv", "x,y\n1,2\n3,4\n")
    with xlsxwriter.Workbook(path := tmp_path / "Book.XLSX") as book:
        book.add_worksheet()
        book.add_worksheet("Budget").hide()
    for content, message in (
        (whole := path.read_bytes(), '"Budget", which would be lost'),
        (whole[:-99], "damaged"),
    ):
        path.write_bytes(content)
        assert message in nearwood(*command, path).error and path.read_bytes() == content


def test_a_workbook_of_one_sheet_is_replaced(nearwood, write):
    write("out.xlsx", "")
    for k in 1, 2:
        outcome = nearwood("neighbors", write("t.csv", "x\n1\n3\n4\n"), "-k", k, "-o", "out.xlsx")
        assert f"Wrote {3 * k} rows" in outcome.err


def test_an_output_with_a_long_name(nearwood, write, tmp_path):
    assert (
        nearwood("neighbors", write("points.csv", "1,2\n3,4\n"), "-o", name := "果" * 80 + ".csv").status == 0
    )
    assert (tmp_path / name).read_text().startswith("query,")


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


@pytest.mark.parametrize("vector", ["[{}, {}]", "[{} {}]"])
def test_a_column_of_written_vectors_is_measured(nearwood, write, vector):
    rows = [["a", 900, (1, 0.1)], ["b", 5, (0.9, 0.1)], ["c", 901, (0, 1)], ["d", 6, (0.1, 1)]]
    table = write(
        "t.csv", [["title", "tokens", "embedding"], *([*row[:2], vector.format(*row[2])] for row in rows)]
    )
    outcome = nearwood("neighbors", table, "--metric", "cosine", "-k", 1)
    assert [row["neighbor"] for row in outcome.rows] == list("badc") and "Not used: tokens" in outcome.err
    clustered = nearwood("cluster", table, "--within", 0.5, "--min-points", 2).rows
    assert [row["cluster"] for row in clustered] == list("0011")
    assert list(clustered[0]) == ["title", "tokens", "embedding", "cluster"]
    assert len(nearwood("outliers", table, "--columns", "embedding").rows) == 4


@pytest.mark.parametrize("point", ["POINT ({} {})", "SRID=4326;Point({} {})", "POINT Z ({} {} 30)"])
@pytest.mark.parametrize(
    "options", [(), ("--metric", "haversine"), ("--columns", "geometry", "--id", "name")]
)
def test_points_in_well_known_text_are_places(nearwood, write, point, options):
    cities = [["Paris", 4, point.format(2.35, 48.86)], ["Brussels", 30, point.format(4.35, 50.85)]]
    table = write("t.csv", [["name", "bays", "geometry"], *cities])
    first = nearwood("neighbors", table, "-k", 1, *options).rows[0]
    assert (first["neighbor"], round(float(first["distance"]))) == ("Brussels", 264)


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    ("options", "question"),
    [
        ([], {"k": 5}),
        (["--farthest", "--within", 1], {"within": 1, "farthest": True}),
        (["--within", 1], {"within": 1}),
    ],
)
def test_by_searches_within_groups(nearwood, write, rng, monkeypatch, own, options, question):
    monkeypatch.setattr(neighbors, "_CHUNK", 50)
    points, queries = rng.integers(4, size=(40, 2)) / 2, rng.integers(8, size=(20, 2)) / 2
    groups, asked = np.append(rng.integers(3, size=39), 7) * 100, np.arange(20) % 4 * 100
    files = [
        write("points.csv", [["x", "site", "y"], *zip(points[:, 0], groups, points[:, 1], strict=True)]),
        write("queries.csv", [["Site", "x", "y"], *zip(asked + 0.0, *queries.T, strict=True)]),
    ]
    outcome, expected = nearwood("neighbors", *files[: 2 - own], "--by", "site", *options), []
    for group in np.unique(groups):
        members, askers = np.flatnonzero(groups == group), np.flatnonzero((groups if own else asked) == group)
        found = brute_force(points[members], None if own else queries[askers], **question)
        expected += [(askers[query - 1] + 1, rank, members[i - 1] + 1, gap) for query, rank, i, gap in found]
    assert numbers(outcome) == sorted(expected)
    assert ("only the queries have: 300" in outcome.err) != own


def test_by_keeps_apart_ids_that_differ_in_case_but_not_words(nearwood, write):
    def found(*groups):
        table = write(
            "points.csv", [["x", "y", "site"], *([x + 0.5, x / 4, g] for x, g in enumerate(groups))]
        )
        return [row[2] for row in numbers(nearwood("neighbors", table, "--by", "site", "--k", 1))]

    assert found("aB3x", "Ab3x", "aB3x", "Ab3x") == [3, 4, 1, 2]
    assert found("North", "north", "iPhone12", "IPHONE12") == [2, 1, 4, 3]


def test_by_names_its_mistakes(nearwood, write):
    points = write("points.csv", "x,y,site\n0.5,1,a\n1.5,2,\n2.5,2,b\n")
    assert "line 3, column 'site'" in nearwood("neighbors", points, "--by", "site").error.replace('"', "'")
    points, queries = write("points.csv", "x,y,site\n0.5,1,a\n1.5,2,a\n"), write("queries.csv", "x,y\n1,2\n")
    assert "site" in nearwood("neighbors", points, queries, "--by", "site").error
    assert "--device" in nearwood("neighbors", points, "--by", "site", "--device", "cuda").error


def test_a_mean_over_the_neighbours(nearwood, write):
    write(
        "gauges.csv",
        "name,x,y,rain,side\na,0,0,10 mm,n\nb,1,0,,n\nc,3,0,40 mm,s\nd,,0,7 mm,n\ne,4,0,20 mm,n\n",
    )
    write("farms.csv", "farm,x,y,side\nf,2,0,n\ng,0,0,s\nh,50,0,n\n")

    def means(*arguments):
        outcome = nearwood("neighbors", "gauges.csv", *arguments, "--mean", "rain", "--skip-missing")
        return [row["mean_rain (mm)"] and round(float(row["mean_rain (mm)"]), 9) for row in outcome.rows]

    assert means("farms.csv", "--within", 2) == [27.5, 10, ""]
    assert means("farms.csv", "--k", 2) == [40, 10, round((20 * 47 + 40 * 46) / 93, 9)]
    assert means("farms.csv", "--within", 3, "--by", "side") == [15, 40, ""]
    assert means("--k", 2) == [40, 20, 20, "", 40]  # each from the others
    for arguments, message in (["name"], "is not a number"), (["rain", "--farthest"], "Leave out --farthest"):
        assert message in nearwood("neighbors", "gauges.csv", "--skip-missing", "--mean", *arguments).error
