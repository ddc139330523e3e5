"""What a cell means beyond its digits is kept, and a table to predict is read as the training table was."""

import datetime
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from nearwood._tables.forms import notation_of, read_column, read_like
from nearwood._tables.wording import InputError
from nearwood.cli.files.file_table import FileTable

NEAREST = "-k", 1, "--metric", "euclidean", "--test-size", 0
DAY = 19_753  # 31 January 2024


def table_of(text):
    """From a name and its cells."""
    name, *cells = text.split("|")
    return FileTable("table", [name], [pa.array(cells)], np.arange(2, len(cells) + 2))


def column_of(text):
    table = table_of(text)
    return read_column(table, 0, notation_of(table, 0))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("t|36:13|5:02.5||-0:30", [2173, 302.5, np.nan, -30]),
        ("t|59:30|1:02:03", [3570, 3723]),
        ("t|8:30|09:15:30", [30_600, 33_330]),
        ("t|12:30 AM|1:00 p.m.", [1800, 46_800]),
        ("t|0 days 00:36:13|1 day, 1:00:00", [2173, 90_000]),
        ("d|2024-01-31|2024/2/1 12:00|2024-01-31T06:00:00+06:00", [DAY, DAY + 1.5, DAY]),
        ("d|31/1/2024|1/2/24", [DAY, DAY + 1]),
        ("d|1/31/2024|2/1/2024 6:00 PM", [DAY, DAY + 1.75]),
        ("d|01.02.2024|02.02.2024", [DAY + 1, DAY + 2]),
        ("d|31 Jan 2024|February 1, 2024|Feb-24|20240131T120000", [DAY, DAY + 1, DAY + 1, DAY + 0.5]),
        ("d|01/02/2023|01/02/2024|01/03/2024", [DAY - 364, DAY + 1, DAY + 30]),
        ("Sale date|20240131|20240201", [DAY, DAY + 1]),
        ("Sale date|45322|45323.5", [DAY, DAY + 1.5]),
        ("x|6.5 W|13.5 E", [-6.5, 13.5]),
        ("lat|33.9 S|12", [-33.9, 12]),
        ("x|6°30'W|-6°30'", [-6.5, -6.5]),
        ("power|60 W|40 W", [60, 40]),
        ("w|5 kg|6 KG|7 kilograms", [5, 6, 7]),
    ],
)
def test_notations(text, values):
    np.testing.assert_allclose(column_of(text).values, values, rtol=1e-12)


@pytest.mark.parametrize("text", ["seat|12E|14W|3E", "ratio|16:9|16:10|4:3|16:10", "version|1.0.10|2.0.11"])
def test_codes_that_look_like_a_notation_are_not_read_as_one(text):
    assert notation_of(table_of(text), 0) not in ("angle", "duration", "date")


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ("w|5 lb|6 lb", "w|7 pounds", [7]),
        ("w (kg)|5|6", "w|7 kg", [7]),
        ("w|5 kg|6 kg", "w|7", [7]),
        ("p|45%|50%", "p|0.3", [0.3]),
        ("p|45%|50%", "p (%)|30", [0.3]),
        ("p (%)|45|50", "p (%)|30%", [30]),
        ("lon|-6.5|13.5", "lon|9.5 W", [-9.5]),
        ("x|6.5 W|13.5 E", "x|9.5 W", [-9.5]),
        ("t|26:13|39:00", "t|1:02:03", [3723]),
        ("t|26:13|39:00", "t|36:13:00", [2173]),
        ("t|0:59:00|1:20:00", "t|58:30", [3510]),
        ("d|1/31/2024|2/5/2024", "d|2/1/2024", [DAY + 1]),
        ("d|2024-01-31|2024-02-05", "d|45323", [DAY + 1]),
        ("d|31/1/2024|5/2/2024", "d|2024-02-01", [DAY + 1]),
    ],
)
def test_a_second_table_is_read_as_the_first_was(first, second, values):
    np.testing.assert_allclose(read_like(table_of(second), 0, column_of(first).form, "training"), values)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("w|5 kg|6 kg", "w|7 lb", "is in lb, but in training it is in kg"),
        ("w_kg|5|6", "w_kg|7 lbs", "is in lb, but in training it is in kg"),
        ("c|$5|$6", "c|7 €", r"is in €, but in training it is in \$"),
        ("t|5°C|6°C", "t|41°F", "is in °F"),
        ("p (mW)|5|6", "p (MW)|7", "is in MW"),
        ("p|45%|50%", "p|30", "has no unit"),
        ("p|45|50", "p|30%", "is in %"),
        ("x|-6.5|13.5", "x|9.5 W", "is in W"),
        ("x|6.5 W|9.5 W", "x|13.5 E", "is in E"),
        ("t|26:13|39:00", "t|36.2", "is not a time"),
        ("t|0:05|23:00", "t|0:10:00", "is in h:mm:ss"),
        ("d|2024-01-31|2024-02-05", "d|2/1/2024", "day or its month first"),
    ],
)
def test_a_second_table_that_means_something_else_is_refused(first, second, message):
    with pytest.raises(InputError, match=message):
        read_like(table_of(second), 0, column_of(first).form, "training")


@pytest.mark.parametrize(
    ("train", "new"),
    [
        ("w,y\n50 kg,1\n60 kg,2\n", "w,n\n110 lb,1\n"),
        ("w (kg),y\n50,1\n60,2\n", "w (lb)\n110\n"),
        ("w,y\nkg,mg\n50,1\n60,2\n", "w,n\n[lb],\n110,1\n120,1\n"),
    ],
)
def test_units_are_saved_with_the_model(nearwood, write, train, new):
    assert nearwood("regress", write("a.csv", train), *NEAREST, "--save", "model").status == 0
    assert "is in lb, but in training it is in kg" in nearwood("predict", "model", write("b.csv", new)).error


def test_the_unit_of_the_label_is_compared_too(nearwood, write):
    train, test = write("a.csv", "x,y\n1,5 mg\n2,6 mg\n"), write("b.csv", "x,y\n1,5 g\n2,6 g\n")
    assert "is in g, but" in nearwood("regress", train, "--test", test).error


def test_a_model_keeps_notations_and_spellings(nearwood, write):
    rows = ["26:00,Y,NA,1/31/2024,3:10:00", "39:00,n,EU,2/13/2024,4:30:30", "39:00,y,,2/13/2024,5:00:00"]
    train = write("a.csv", "\n".join(["5k,club,region,day,marathon", *rows]))
    assert nearwood("regress", train, *NEAREST, "--save", "model").status == 0
    new = write("b.csv", "5k,club,region,day\n0:26:00,yes,NA,1/31/2024\n0:39:00,N,EU,2024-02-13\n")
    outcome = nearwood("predict", "model", new, "--explain")
    assert [row["neighbors"] for row in outcome.rows] == [
        "line 2: 3:10:00 at 0 (100%)",
        "line 3: 4:30:30 at 0 (100%)",
    ]
    assert [row["prediction"] for row in outcome.rows] == ["3:10:00", "4:30:30"]


HOUSES = "quality,size,rooms,price\n" + "Good,120,4,300\nAverage,90,3,200\nTotal,5,1,9\nPoor,60,2,100\n" * 2
SIX = "Good,120,4\nPoor,60,2\n" * 3


@pytest.mark.parametrize(
    ("new", "rows"),
    [
        ("Good,120,4\nPoor,60,2\nAverage,90,3\n", 3),
        (f"{SIX}Average,90,3\n", 7),
        (f"{SIX}Mean,90,3\n", 7),
        (f"{SIX}Average,90,\n", 7),
        (f"{SIX}Total,540,18\n", 7),
        (f"{SIX}Total,540,18\nGood,1,1\n", 8),
        (f"{SIX}Average,90,3\nMax,120,4\n", 8),
        (f"{SIX}{SIX}Grand,1080,36\n", 13),
        (f"{SIX}\nAverage,,\n", 7),
        (f"Average,,\n{SIX}", 7),
        (f"{SIX}Sum,540,18\n\nSource: a survey\n", 6),
    ],
)
@pytest.mark.parametrize("header", ["quality,size,rooms\n", ""])
def test_no_row_to_predict_is_lost(nearwood, write, header, new, rows):
    command = "regress", write("a.csv", HOUSES), *NEAREST, "--predict", write("b.csv", header + new)
    assert len(nearwood(*command).rows) == rows


def test_types_pass_through_to_workbooks_and_parquet(nearwood, write):
    names = ["x", "day", "at", "clock", "lap", "flag", "code"]
    day, lap = datetime.date(2024, 1, 31), datetime.timedelta(hours=33)
    cells = [1.5, day, datetime.datetime(2024, 1, 31, 8, 30), datetime.time(8, 30), lap, True, "12"]
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write_row(0, 0, names)
        for column, code in enumerate(["0.0", "d/m/yy", "d/m/yy h:mm", "h:mm", "[h]:mm", "0", "@"]):
            sheet.write(1, column, cells[column], book.add_format({"num_format": code}))
        sheet.write(2, 0, 2.5)
    write("new.xlsx", content.getvalue())
    command = "regress", write("a.csv", "x,y\n1,5\n3,6\n"), *NEAREST, "--predict"
    for source, target in ("new.xlsx", "a.xlsx"), ("new.xlsx", "a.parquet"), ("a.parquet", "b.xlsx"):
        assert nearwood(*command, source, "-o", target).status == 0
    assert list(pyarrow.parquet.read_table("a.parquet").to_pylist()[0].values()) == [*cells, 5]
    for name in "a.xlsx", "b.xlsx":
        rows = CalamineWorkbook.from_path(name).get_sheet_by_index(0, load_merged_cells=False).to_python()
        assert [(type(cell), cell) for cell in rows[1][:7]] == [(type(cell), cell) for cell in cells]
        assert rows[2][:7] == [2.5, *[""] * 6]
