"""Parquet, JSON and npy as other programs write them: every cell comes out as it went in."""

import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NUMBERS = {"x": [0.5, 1.5, 4.0, 9.5], "y": [2.5, 0.5, 1.0, 7.5]}
WORDS, CELLS = ["a", "=b", None, "a"], ["a", "'=b", "", "a"]
AMOUNTS = [Decimal("1.25"), Decimal("-3.50"), None, Decimal("1.25")]
LISTS = [[word, "c"] for word in WORDS]


def written(nearwood, path, *options):
    """The table's own columns, as `cluster` writes them."""
    rows = nearwood("cluster", path, "--columns", "x,y", *options).rows
    return {name: [row[name] for row in rows] for name in rows[0] if name not in ("x", "y", "cluster")}


ARROW_TYPES = {
    "string view": (pa.array(WORDS, pa.string_view()), {"c": CELLS}),
    "large string": (pa.array(WORDS, pa.large_string()), {"c": CELLS}),
    "dictionary": (pa.array(WORDS, pa.large_string()).dictionary_encode(), {"c": CELLS}),
    "json": (pa.array(WORDS, pa.string_view()).cast(pa.json_(pa.string_view())), {"c": CELLS}),
    "record of views": (
        pa.array([{"d": word} for word in WORDS], pa.struct({"d": pa.string_view()})),
        {"c.d": CELLS},
    ),
    **{
        f"{kind.__name__} of views": (
            pa.array(LISTS, kind(pa.string_view())),
            {"c 1": CELLS, "c 2": ["c"] * 4},
        )
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    },
    **{
        kind.__name__: (pa.array(AMOUNTS, kind(5, 2)), {"c": ["1.25", "-3.50", "", "1.25"]})
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    },
    "float16": (pa.array(np.float16([0.5, 2, 3, 4])), {"c": ["0.5", "2", "3", "4"]}),
    "uint64": (pa.array([2**64 - 1, 0, None, 1], pa.uint64()), {"c": [str(2**64 - 1), "0", "", "1"]}),
    "time": (
        pa.array([1, 0, None, 0], pa.time64("ns")),
        {"c": ["00:00:00.000000001", "00:00:00.000000000", "", "00:00:00.000000000"]},
    ),
    "null": (pa.nulls(4), {"c": [""] * 4}),
    "binary view": (pa.array([b"\xff"] * 4, pa.binary_view()), {}),
}


@pytest.mark.parametrize("kind", ARROW_TYPES)
def test_any_arrow_type_passes_through_every_command(nearwood, kind):
    column, expected = ARROW_TYPES[kind]
    try:
        pq.write_table(pa.table({"c": column} | NUMBERS), "t.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this Arrow cannot write the type")
    assert written(nearwood, "t.parquet") == expected
    for command in (
        ["outliers"],
        ["neighbors", "--join", "--skip-missing"],
        ["regress", "--k", 1, "--no-weigh", "--test-size", 0, "--predict", "t.parquet"],
    ):
        for output in "out.csv", "out.xlsx", "out.parquet":
            outcome = nearwood(command[0], "t.parquet", *command[1:], "-o", output)
            assert outcome.status == 0, outcome.err


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (["9999-12-31 00:00:00.000000", "0001-01-01 00:00:00.000000", "2024-02-29 12:00:00.000001"], "us"),
        (
            [
                "2024-02-29 12:00:00.000000001",
                "1970-01-01 00:00:00.000000000",
                "1960-01-01 00:00:00.000000001",
            ],
            "ns",
        ),
    ],
)
def test_times_of_spark_and_hive(nearwood, times, unit):
    column = pa.array([*times, None]).cast(pa.timestamp(unit))
    table = pa.table({"until": column} | NUMBERS)
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert written(nearwood, "t.parquet") == {"until": [*times, ""]}
    nearwood("cluster", "t.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["until"].combine_chunks() == column


INDEXES = {
    "text": (pd.Index(list("abcd")), {"index": list("abcd")}),
    "named": (pd.Index(list("abcd"), name="town"), {"town": list("abcd")}),
    "row numbers": (pd.RangeIndex(4), {}),
    "stored row numbers": (pd.Index([0, 1, 2, 3]), {}),
    "what a filter left": (pd.Index([0, 3, 7, 8]), {"index": list("0378")}),
    "a slice": (pd.RangeIndex(8, 0, -2), {"index": list("8642")}),
    "a named range": (pd.RangeIndex(4, name="id"), {"id": list("0123")}),
    "a column's name": (pd.Index(list("abcd"), name="x"), {"x_index": list("abcd")}),
    "from dask": (pd.Index([0, 1, 2, 3], name="__null_dask_index__"), {}),
    "levels": (
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["shop", None]),
        {"shop": list("aabb"), "level_1": list("1212")},
    ),
    "categories": (pd.CategoricalIndex(list("abab"), name="kind"), {"kind": list("abab")}),
    "periods": (pd.period_range("2024-01", periods=4, freq="M"), {"index": [f"2024-0{n}" for n in "1234"]}),
    "intervals": (
        pd.interval_range(0, 4, name="band"),
        {"band.left": list("0123"), "band.right": list("1234")},
    ),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_the_index_of_a_pandas_frame_comes_first(nearwood, kind):
    index, expected = INDEXES[kind]
    pd.DataFrame(NUMBERS, index).to_parquet("t.parquet")
    assert written(nearwood, "t.parquet") == expected
    assert list(nearwood("cluster", "t.parquet").rows[0]) == [*expected, "x", "y", "cluster"]


def test_an_index_without_a_name_names_rows_and_is_no_feature(nearwood):
    pd.DataFrame(NUMBERS, [7, 70, 700, 7000]).to_parquet("t.parquet")
    assert nearwood("neighbors", "t.parquet").rows[0]["neighbor"] == "70"
    pd.DataFrame(NUMBERS, list("abab")).to_parquet("t.parquet")
    report = nearwood("regress", "t.parquet", "--k", 1, "--test-size", 0, "--json").json
    assert list(report["columns"]) == ["x"]


def test_an_index_without_a_name_does_not_shift_columns_that_match_by_position(nearwood, write):
    pd.DataFrame(NUMBERS, [7, 70, 700, 7000]).to_parquet("t.parquet")
    train = write("train.csv", [[*row, name] for *row, name in zip(*NUMBERS.values(), "abcd", strict=True)])
    options = "--k", 1, "--no-weigh", "--test-size", 0, "--predict", "t.parquet"
    assert [row["prediction"] for row in nearwood("classify", train, *options).rows] == list("abcd")


def test_metadata_that_no_longer_fits_is_passed_over(nearwood):
    for index in pd.RangeIndex(4, name="id"), pd.Index(list("abcd")):
        pq.write_table(pa.Table.from_pandas(pd.DataFrame(NUMBERS, index)).select(["x", "y"])[:3], "t.parquet")
        assert written(nearwood, "t.parquet") == {}


def test_periods_are_written_as_pandas_prints_them(nearwood):
    frequencies = "Y Y-JUN Q Q-MAR M 2M W W-MON W-SAT D h min s ms us ns"
    times = pd.Series(pd.to_datetime(["2024-09-03 13:05", "1965-12-31 23:59", None, "1970-01-01 00:00"]))
    frame = pd.DataFrame({f"in {each}": times.dt.to_period(each) for each in frequencies.split()})
    frame.assign(**NUMBERS).to_parquet("t.parquet")
    expected = {
        name: ["" if cell is pd.NaT else str(cell) for cell in cells] for name, cells in frame.items()
    }
    assert written(nearwood, "t.parquet") == expected
    # In a process of its own, pandas has not told Arrow of its types.
    alone = subprocess.run(
        [sys.executable, "-m", "nearwood", "neighbors", "t.parquet", "--id", "in M", "--columns", "x,y"],
        capture_output=True,
    )
    assert b"2024-09,1,1965-12," in alone.stdout


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    "ids", [[2**63, 2**63 + 1, 5, None], [10**30, -(2**63) - 1, 0, 1], [2**53 + 1, 0.5, 1, 2]]
)
def test_long_numbers_in_json_keep_every_digit(nearwood, write, ids, as_list):
    note = 'say "12", \\'
    records = [
        {"id": n, "of": {"ids": [n]}, "note": note, "x": x, "y": y}
        for n, x, y in zip(ids, *NUMBERS.values(), strict=True)
    ]
    path = write("t.json", json.dumps(records) if as_list else "\n".join(map(json.dumps, records)))
    cells = ["" if n is None else str(n) for n in ids]
    assert written(nearwood, path) == {"id": cells, "of.ids 1": cells, "note": [note] * 4}
    nearwood("cluster", path, "--columns", "x,y", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["x"].to_pylist() == NUMBERS["x"]


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("names", [["größe"], ["größe", "身長", "a\N{NO-BREAK SPACE}b"]])
def test_names_in_npy_in_any_script(nearwood, names):
    np.save(
        "t.npy", np.rec.fromarrays([*NUMBERS.values(), *[range(4)] * len(names)], names=["x", "y", *names])
    )
    assert written(nearwood, "t.npy") == {name: list("0123") for name in names}
