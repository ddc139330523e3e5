"""Each way of saving a table gives the clean file's values, or a message that names the cause."""

import datetime
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from nearwood.cli.tables.reading import read_table
from nearwood.cli.tables.table import Reading
from nearwood.cli.terminal import InputError

NAMES = ["size", "mass", "kind"]
ROWS = [
    [f"{1.5 + row * 0.37:.2f}", str(940 + row * row * 13), ["red fox", "grey owl"][row % 2]]
    for row in range(12)
]
EXPECTED = [[float(row[0]) for row in ROWS], [float(row[1]) for row in ROWS], [row[2] for row in ROWS]]


def joined(rows=(NAMES, *ROWS), separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def respelt(size=str, mass=str, kind=str, separator=","):
    return joined([NAMES, *([size(a), mass(b), kind(c)] for a, b, c in ROWS)], separator)


def with_comma(cell):
    return cell.replace(".", ",")


def enclosed(cell):
    return f'"{cell}"'


def values_of(table):
    def values(column):
        if table.is_numeric(column):
            return table.numbers(column).tolist()
        codes, keys, _ = table.categories(column)
        return [keys[code] for code in codes]

    return [values(column) for column in range(len(table.names))]


@pytest.fixture
def read(write):
    return lambda content, **options: read_table(write("table", content), Reading(**options))


def workbook(sheets, corner=(0, 0)):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                sheet.write_row(corner[0] + row, corner[1], cells)
    return content.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


CLEAN, TYPED = joined(), [NAMES, *zip(*EXPECTED, strict=True)]
TOTALS = f"{sum(EXPECTED[0]):.2f},{sum(EXPECTED[1]):.0f}"
SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": joined(separator=";"),
    "tabs": joined(separator="\t"),
    "bars": joined(separator="|"),
    "full-width commas": joined(separator="\uff0c"),
    "aligned with spaces": respelt(lambda cell: cell.rjust(8), kind=enclosed, separator="  "),
    "spaces and decimal commas": respelt(with_comma, kind=enclosed, separator=" "),
    "decimal commas": respelt(with_comma, separator=";"),
    "quoted decimal commas": respelt(lambda cell: enclosed(with_comma(cell))),
    "thousands points": respelt(with_comma, lambda cell: f"{int(cell):,}".replace(",", "."), separator=";"),
    "thousands commas": respelt(mass=lambda cell: enclosed(f"{int(cell):,}")),
    "thousands spaces": respelt(mass=lambda cell: f"{int(cell):,}".replace(",", "\u00a0")),
    "one unit": respelt(lambda cell: f"{cell} cm", lambda cell: f"${cell}"),
    "full-width digits": CLEAN.replace("940", "\uff19\uff14\uff10"),
    "padded": joined(separator=" , "),
    "space before quotes": respelt(kind=enclosed, separator=", "),
    "other spellings": CLEAN.replace("red fox", "Red  Fox.", 1),
    "windows": joined(end="\r\n"),
    "old mac": joined(end="\r"),
    "no last line end": CLEAN[:-1],
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": joined(separator="\t", end="\r\n").encode("utf-16"),
    "blank rows": "\n" + CLEAN.replace("fox\n", "fox\n\n  \n,,\n"),
    "trailing separators": joined(end=",\n"),
    "trailing separators below the header": joined([NAMES]) + joined(ROWS, end=",\n"),
    "trailing separator on the header": joined([NAMES], end=",\n") + joined(ROWS),
    "title": "Animals seen, 2024\n\n" + CLEAN,
    "padded title": "Animals seen,,\n,,\n" + CLEAN,
    "export details": "Source,Field notes,\nRows,12,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + joined(separator=";"),
    "numpy comments": "# made by hand\n# " + CLEAN,
    "groups above the names": "body,body,other\n" + CLEAN,
    "units": CLEAN.replace("kind\n", "kind\ncm,g,\n"),
    "no units": CLEAN.replace("kind\n", "kind\n-,-,\n"),
    "markdown": "```\n|size|mass|kind|\n|---|--:|---|\n|" + joined(ROWS, "|", "|\n|")[:-1] + "```\n",
    "header repeated": joined([NAMES, *ROWS[:5], NAMES, *ROWS[5:]]),
    "totals without a heading": f"{CLEAN}{TOTALS},\n",
    "totals with a heading at the end": f"{CLEAN}{TOTALS},Total\n",
    "totals with a heading over a number": f"{CLEAN}Total,{sum(EXPECTED[1]):.0f},\n",
    "units without a space": respelt(lambda cell: f"{cell}cm"),
    "totals with another heading": f"{CLEAN}{TOTALS},All\n",
    "statistics below": f"{CLEAN}Total (12 rows),{sum(EXPECTED[1]):.0f},\nMax,2513,\n",
    "note below": CLEAN + "\nSource: field notes\n",
    "xlsx": workbook({"Data": TYPED}),
    "xlsx with a title, off the corner": workbook({"Data": [["Animals"], [], *TYPED]}, corner=(2, 1)),
    "xlsx with numbers as text": workbook({"Data": [NAMES, *ROWS]}),
    "xlsx after a cover sheet": workbook({"About": [["Animals"], ["by", "me"]], "Data": TYPED}),
    "parquet": parquet(**dict(zip(NAMES, EXPECTED, strict=True))),
    "npy with fields": npy(np.rec.fromarrays(EXPECTED, names=NAMES)),
}


@pytest.mark.parametrize("way", SAME_TABLE)
def test_a_table_saved_another_way_is_the_same(read, way):
    table = read(SAME_TABLE[way])
    assert (table.names, values_of(table)) == (NAMES, EXPECTED)


@pytest.mark.parametrize("above", ["", "Animals seen\n\n", "Animals seen,,\n"])
def test_without_a_header_no_row_is_lost(read, above):
    table = read(above + joined(ROWS))
    assert (table.has_header, values_of(table)) == (False, EXPECTED)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1 2\n3 4\n", None, 2),
        ("1,2,3\n4,5,6\n7,8,9\n", None, 3),
        ("5.1,3.5", None, 1),
        ("(1, 2)\n(3, 4)\n", None, 2),
        ("name,x\nAnn,1\nTotal,5\nMin,3\nBo,2\nMax,2\n", ["name", "x"], 5),
        ("x,y\n1,2", ["x", "y"], 1),
        ("x\n1.5\n2.5\n", ["x"], 2),
        ("1.5\n2.5\n", None, 2),
        ("city\nNew York\nSan Jose\nLos Angeles\n", ["city"], 3),
        ("city,size\nNew York,5\nSan Jose,3\n", ["city", "size"], 2),
        ("5,,\n1,2,3\n4,5,6\n", None, 3),
        ("NA,NA,a\n1,2,b\n4,5,c\n", None, 3),
        ("x,y,z\n5,,\n1,2,3\n4,5,6\n", ["x", "y", "z"], 3),
        ("x,y,z\n1,2,3\n4,5,6\n5,7,9\n", ["x", "y", "z"], 3),
        ("x,y,label\n1,2,\n3,4,\n", ["x", "y", "label"], 2),
        ("sky,wind,play\nsun,low,yes\nrain,low,no\nsun,high,no\n", ["sky", "wind", "play"], 3),
        ("sun,low,yes\nrain,low,no\nsun,high,no\nrain,high,yes\n", None, 4),
        ("id,2019,2020\n1,5,3\n2,6,1\n", ["id", "2019", "2020"], 2),
        (",a,b\n0,5,3\n1,6,1\n", ["column 1", "a", "b"], 2),
        ('"a" "b"\n"r1" 5 3\n"r2" 6 1\n"r3" 7 1\n', ["column 1", "a", "b"], 3),
        ("a,a,b\n0,5,3\n1,6,1\n", ["a", "a (2)", "b"], 2),
        ("1\t2\t3\n4\t\t5\t6\n7\t8\t9\n", None, 3),
        ("name,x\nAverage,5\nGood,3\nAverage,4\n", ["name", "x"], 3),
        ('name,x\n5" nail,1\n6" nail,2\nscrew,3\n', ["name", "x"], 3),
        ("name,x,y\nAnn Lee,1,2\nBo Ray,3,4\nCy Day,,\n", ["name", "x", "y"], 3),
    ],
)
def test_headers_and_rows_of_small_tables(read, text, names, rows):
    table = read(text)
    assert (table.names if table.has_header else None, len(table)) == (names, rows)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", ["颜色", "青绿色的西瓜", "乌黑色的西瓜", "浅白色的西瓜"]),
        ("cp1252", ["Größe", "Käse aus Österreich", "süße Früchte", "Brötchen für zwei"]),
        ("utf-8", ["Größe", "青绿", "Привет", "🦉"]),
    ],
)
def test_encodings_are_detected_and_printed(read, capsys, encoding, words):
    table = read(joined([[words[0], "n"], *([word, "1"] for word in words[1:] * 5)]).encode(encoding))
    assert [table.names[0], *table.text(0).to_pylist()[:3]] == words
    assert table.encoding in capsys.readouterr().err


def test_an_accent_far_into_a_file_is_decoded(read):
    table = read("name,n\n" + "plain,1\n" * 40_000 + "Málaga,2\n")
    assert table.text(0)[-1].as_py() == "Málaga"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["(1.5)", "2.5-", "\u22123.5", "+4.5", ".5", "1E3"], [-1.5, -2.5, -3.5, 4.5, 0.5, 1000]),
        (["50%", "12.5%"], [0.5, 0.125]),
        (["1,23,456.5", "1'234.5"], [123456.5, 1234.5]),
        (["1", "n/a", "?", "#DIV/0!", "-", "", "NaN"], [1, *[np.nan] * 6]),
        (["3.750", "2.125"], [3.75, 2.125]),
    ],
)
def test_spellings_of_numbers(read, cells, numbers):
    table = read([["x", "kind"], *([cell, "a"] for cell in cells)])
    np.testing.assert_array_equal(table.numbers(0), numbers)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1057", "about 1057"), 'line 5, column "mass": "about 1057" is not a number'),
        (CLEAN.replace("1057", "1057 kg"), 'line 5, column "mass": "1057 kg" is not a number'),
        (CLEAN.replace("1057", "10²"), 'line 5, column "mass"'),
        (CLEAN.replace("1057", "inf"), 'line 5, column "mass": "inf" is outside the range'),
        (CLEAN.replace("1.50", "tiny"), 'line 2, column "size": "tiny" is not a number'),
        (joined(ROWS).replace("1.50", "tiny"), 'line 1, column "column 1": "tiny" is not a number'),
        (CLEAN.replace("2.61", '"2,61"'), 'line 5, column "size": "2,61" is not a number where the decimal'),
        (CLEAN.replace("2.61", "2,61"), "line 5: 4 cells where the other rows have 3"),
        (CLEAN.replace("2.61,", ""), "line 5: 2 cells where the other rows have 3"),
        ("x,y\n" + "1,2\n" * 200 + "1,2,3\n" * 2000, "line 202: 3 cells where the other rows have 2"),
        (CLEAN[:-12], "line 13: 2 cells where the other rows have 3"),
        (joined(ROWS).replace("1.50,", "", 1), "line 1: 2 cells where the other rows have 3"),
        (respelt(with_comma), "line 1: 3 cells where the other rows have 4"),
        (CLEAN.replace("1057,", '1057,"'), r'line 5: a quote \("\) is left open'),
        (CLEAN.replace("1057", '"1057'), r'line 5: a quote \("\) is left open'),
        (CLEAN.replace("940,red fox", '940,"red\n\nfox"').replace("1057", "x"), 'line 7, column "mass"'),
        ("mass;kind\n3.750;a\n950;b\n", 'line 2, column "mass": "3.750" could be a fraction or'),
        ('mass,kind\n950,b\n"3,750",a\n', 'line 3, column "mass": "3,750" could be a fraction or'),
        ("name,x\na,1\nb,2\nc,4\nTotal,99\n", 'line 5: "Total" looks like a row of totals'),
        ("0,1,2\n" + "0.5,0.25,0.75\n" * 9, "line 1: 0, 1, 2 could be column names or data"),
        ("400,410,class\n" + "7,3,a\n9,2,b\n" * 5, "line 1: 400, 410, class could be column names or data"),
        ("Country,2019,2020\nA,5,3\nB,6,1\n", "could be column names or data"),
        ("name,x\na,1\nb,2\nTotal,3\nc,5\nd,1\nTotal,6\n", "line 4: a row of totals among the data"),
        ("x,y\n<0.5,1\n<0.5,1\n<0.5,1\n1.5,2\n", 'line 2, column "x": "<0.5" is not a number'),
        ("x\n1,5\n2,25\n", "line 1: 1 cell where the other rows have 2"),
        ('{"x": 1}\n{"x": 2}\n', "not a table"),
        ("", "is empty"),
        ("\n \n,,\n", "is empty"),
        ("x,y\n", "a header but no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "does not look like text"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"\xd0\xcf\x11\xe0", "xls workbook"),
        (SAME_TABLE["xlsx"][:-99], "damaged"),
        (SAME_TABLE["parquet"][:-9], "damaged"),
        (npy(np.ones((9, 2)))[:-9], "damaged"),
        (npy(np.ones((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (npy(np.array([{}, {}])), "holds object"),
        (workbook({"Data": [NAMES, [1, 2, "a"], [3, "x", "b"], [4, 5, "a"]]}), 'row 3, column "mass": "x"'),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        values_of(read(content))


def test_options_settle_what_a_file_leaves_open(read):
    assert read("mass;kind\n3.750;a\n950;b\n", decimal=",").numbers(0).tolist() == [3750, 950]
    assert read("mass;kind\n3.750;a\n950;b\n", decimal=".").numbers(0).tolist() == [3.75, 950]
    assert len(read("0,1,2\n" + "0.5,0.25,0.75\n" * 9, header=True)) == 9
    assert len(read("0,1,2\n" + "0.5,0.25,0.75\n" * 9, header=False)) == 10
    assert len(read("red,tall\nblue,short\n", header=False)) == 2
    assert read("имя,x\nя,1\n".encode("koi8-r"), encoding="koi8-r").names == ["имя", "x"]
    with pytest.raises(InputError, match="line 2: this is not utf-8 text"):
        read("name,x\né,1\n".encode("cp1252"), encoding="utf-8")
    with pytest.raises(InputError, match="no encoding"):
        read(CLEAN, encoding="klingon")


def test_skipped_lines_are_reported(read, capsys):
    read(f"Animals seen\n\n{CLEAN}{TOTALS},\n")
    assert "skipped lines 1, 16," in capsys.readouterr().err


def test_codes_and_counts_with_words_are_text(read):
    table = read(
        [["doors", "ticket"], *([["2", "4", "5+"][n % 3], f"{'AB'[: n % 3]}{n}"] for n in range(30))]
    )
    assert not table.is_numeric(0) and not table.is_numeric(1)


def test_case_tells_short_codes_apart(read):
    table = read(
        [["code", "n"], *([cell, 1] for cell in ["a", "A", "Aa", "Yes", "YES", "5", "5.0", "NA", "None"])]
    )
    assert table.categories(0).keys == ["", "5", "A", "Aa", "a", "none", "yes"]


def test_a_workbook_keeps_its_types_and_offers_its_sheets(write):
    path = write(
        "book.xlsx", workbook({"First": TYPED, "Second": [["x", "ok"], [3.751, True], [950, False]]})
    )
    table = read_table(f"{path}:second", Reading(decimal=","))
    assert values_of(table) == [[3.751, 950], ["true", "false"]]
    with pytest.raises(InputError, match='Did you mean "Second"'):
        read_table(f"{path}:Secund", Reading())


def test_a_merged_cell_holds_for_each_of_its_rows(read):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["kind", "", "", "owl"])
        sheet.write_column("C2", ["size", 1, 5, 2])
        sheet.merge_range("B3:B4", "fox")
    assert values_of(read(content.getvalue())) == [["fox", "fox", "owl"], [1, 5, 2]]


def test_parquet_vectors_become_columns(read):
    day = datetime.date(2024, 1, 31)
    table = read(
        parquet(
            v=[[1.0, 2.0], [3.0, 4.0]],
            tags=[["a"], []],
            day=[day, None],
            c=pa.array("ab").dictionary_encode(),
        )
    )
    assert table.names == ["v 1", "v 2", "day", "c"]
    assert values_of(table) == [[1, 3], [2, 4], ["2024-01-31", ""], ["a", "b"]]


@pytest.mark.parametrize("dtype", ["<f2", ">f8", "u1"])
def test_npy_in_any_type_and_order(read, dtype):
    assert values_of(read(npy(np.asfortranarray([[1, 2], [3, 4], [5, 6]], dtype)))) == [[1, 3, 5], [2, 4, 6]]


def test_sizes_past_the_limits_are_refused_before_they_are_allocated(read, tmp_path):
    with xlsxwriter.Workbook(far_cell := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write("A1", 1)
        sheet.write("XFD1048576", 1)
    boastful = npy(np.ones((1, 1))).replace(b"(1, 1), }" + b" " * 12, b"(9999999999999, 1), }")
    for content in far_cell.getvalue(), boastful, "1," * 30_000 + "\n", "1 " * 30_000 + "\n":
        with pytest.raises(InputError, match="the limit is"):
            read(content)
    with open(tmp_path / "huge.csv", "wb") as sparse:
        sparse.truncate(2_000_000_001)
    with pytest.raises(InputError, match="over 2 GB"):
        read_table(str(tmp_path / "huge.csv"), Reading())


def test_a_zip_of_something_else_is_named(read):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", CLEAN)
    with pytest.raises(InputError, match="not an xlsx workbook"):
        read(content.getvalue())


def test_columns_are_found_by_name_position_and_range(read):
    table = read([["Body Mass (g)", "a,b", "2", "x", "X"], [1, 2, 3, 4, 5]], header=True)
    assert table.find_all(["body_mass_g", "a,b", "2", "-1"]) == [0, 1, 2, 4]
    assert table.find_all(["3-5,1"]) == [2, 3, 4, 0]
    assert (table.find("x"), table.find("X")) == (3, 4)
    with pytest.raises(InputError, match="Count from 1 to 5"):
        table.find("0")
