"""Each example, run as a script, against brute force."""

import io
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from examples import demo, lidar_map
from tests.helpers import generators
from tests.helpers.oracle import Oracle

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def output_lines(name, *arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return output_lines


def as_text(*tables):
    return "".join(" ".join(map(str, row)) + "\n" for table in tables for row in table)


@pytest.mark.parametrize(("name", "sample"), [("kth_farthest", "jzpfar"), ("insert_and_nearest", "sjy")])
def test_published_samples(run, real_data, name, sample):
    question, answer = ((real_data / "contests" / f"{sample}.{end}").read_text() for end in ("in", "out"))
    assert run(name, stdin=question) == answer.split()


def test_kth_farthest_tells_apart_squared_distances_that_differ_by_one_near_8e18(run):
    edge, points = 10**9, [[998_000_000, 999_999_001], [998_001_001, 999_998_001]]
    first, second = ((x + edge) ** 2 + (y + edge) ** 2 for x, y in points)
    assert second - first == 1
    queries = [[-edge, -edge, 1], [-edge, -edge, 2]]
    assert run("kth_farthest", stdin=as_text([[2]], points, [[2]], queries)) == ["2", "1"]


def test_kth_farthest(run, rng):
    points = generators.near_tied_integers(rng, 400, 2).tolist()
    queries = np.column_stack([generators.near_tied_integers(rng, 60, 2), rng.integers(1, 21, 60)]).tolist()
    expected = [
        sorted((-((x - a) ** 2) - (y - b) ** 2, id_) for id_, (a, b) in enumerate(points, 1))[k - 1][1]
        for x, y, k in queries
    ]
    assert run("kth_farthest", stdin=as_text([[400]], points, [[60]], queries)) == list(map(str, expected))


def test_kth_farthest_refuses_a_rank_beyond_the_points(run):
    with pytest.raises(SystemExit, match="from 1 to 1"):
        run("kth_farthest", stdin="1\n0 0\n1\n5 5 2\n")


def test_insert_and_nearest(run, rng):
    points = rng.integers(10**6, size=(50, 2)).tolist()
    steps = np.column_stack([rng.integers(1, 3, 600), rng.integers(10**6, size=(600, 2))]).tolist()
    question, expected = as_text([[50, 600]], points, steps), []
    for kind, x, y in steps:
        if kind == 1:
            points.append([x, y])
        else:
            expected.append(str(min(abs(x - a) + abs(y - b) for a, b in points)))
    assert run("insert_and_nearest", stdin=question) == expected


def test_classify_trades(run, rng, tmp_path):
    old, new = rng.random((2, 100, 3))
    labels = np.where(old[:, 2] > np.sort(old[:, 2])[39], "green", "red")  # 40 red, so k is 5
    np.savetxt(tmp_path / "old", np.column_stack([old, labels]), "%s", ",", header="x,y,z,label")
    np.savetxt(tmp_path / "new", new, delimiter=",", header="x,y,z")
    expected = [Counter(labels[ids]).most_common(1)[0][0] for ids in Oracle(old).nearest(new, 5)[1]]
    assert run("classify_trades", tmp_path / "old", tmp_path / "new") == expected


def test_classify_trades_uses_the_third_coordinate_of_its_sample(run):
    files = (EXAMPLES / "data" / f"{age}_trades.csv" for age in ("old", "new"))
    assert run("classify_trades", *files)[:2] == ["green", "red"]


def test_lidar_map():
    scans = list(lidar_map.simulated_scans(count=8, size=400))
    masks = list(lidar_map.unseen_points(scans, window=3, tolerance=1.0))
    assert masks[0].all()
    for number in range(1, 8):
        recent = Oracle(np.vstack(scans[max(0, number - 3) : number]))
        assert_array_equal(masks[number], recent.nearest(scans[number])[0][:, 0] > 1.0)


def test_reverse_geocode(run, rng):
    file = EXAMPLES / "data" / "cities.csv"
    cities, positions = (
        np.loadtxt(file, str, delimiter=",", skiprows=1, encoding="utf-8"),
        generators.places(rng, 50),
    )
    distances, ids = Oracle(cities[:, 1:].astype(float), "haversine").nearest(positions)
    expected = [f"{cities[id_, 0]}, {km:.1f} km" for km, id_ in zip(distances.flat, ids.flat, strict=True)]
    assert run("reverse_geocode", file, stdin=as_text(positions)) == expected


def test_demo(capsys):
    demo.classify_digits()
    demo.search_points(n=5000)
    output = capsys.readouterr().out
    assert "correct: 444 of 450" in output
    assert "10 of 10 queries" in output
