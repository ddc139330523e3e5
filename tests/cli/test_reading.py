"""Each way of saving a table gives the clean file's values, or a message that names the cause."""

import bz2
import datetime
import gzip
import io
import json
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from nearwood._tables.forms import read_column
from nearwood._tables.wording import InputError
from nearwood.cli.files.arrow_cells import as_text
from nearwood.cli.files.file_table import FileFormat
from nearwood.cli.files.reading import read_table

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
        codes, keys, *_ = read_column(table, column, "text").values
        return [keys[code] for code in codes]

    return [values(column) for column in range(len(table.names))]


@pytest.fixture
def read(write):
    return lambda content, **options: read_table(write("table", content), FileFormat(**options))


def workbook(sheets, corner=(0, 0)):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                sheet.write_row(corner[0] + row, corner[1], cells)
    return content.getvalue()


def ods(rows, more=""):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{body}{more}</table:table>')
    return content.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


CLEAN, TYPED = joined(), [NAMES, *zip(*EXPECTED, strict=True)]
TOTALS = f"{sum(EXPECTED[0]):.2f},{sum(EXPECTED[1]):.0f}"
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in TYPED[1:]]
ARFF = """% animals
@RELATION zoo

@attribute size real
@attribute 'mass'\tinteger
@attribute kind {'red fox', 'grey owl'}
@data
"""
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
    "xls": Path(__file__).with_name("animals.xls").read_bytes(),
    "ods": ods(TYPED),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "json lines": "".join(json.dumps(record) + "\r\n" for record in RECORDS),
    "json list": json.dumps(RECORDS, indent=1),
    "arff": ARFF + "".join(f"{a}, {b},'{c}' % seen\n%\n" for a, b, c in ROWS),
    "arff with spaces": ARFF + "".join(f' {a}\t{b} "{c}" \n' for a, b, c in ROWS),
    "orange": joined([NAMES, ["c", "continuous", "d"], ["", "", "class"], *ROWS], "\t"),
    "orange without roles": joined([NAMES, ["c", "c", "d"], [], *ROWS], "\t"),
    "average below": f"{CLEAN}Average,{np.mean(EXPECTED[1]):.1f},\n",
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
        ("Dublin,53.35 N,6.26 W\nLisbon,38.72 N,9.14 W\n", None, 2),
        ("72 kg,36:13,slow\n60 kg,21:05,fast\n", None, 2),
        ("name,100 m\nAnn,11 s\nBo,12 s\n", ["name", "100 m"], 2),
        ("weight (kg)\n72\n", ["weight (kg)"], 1),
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
        ("name,x,y\nAnn,1,2\nBo,3,4\n\nCy,,\n", ["name", "x", "y"], 3),
        ("name,x,y\nAl,1,2\nBo,3,4\nBartholomew,,\n", ["name", "x", "y"], 3),
        ("effort,x\nMin,1\nAverage,2\nMax,4\n", ["effort", "x"], 3),
        ("quality,size,rooms\nGood,120,4\nPoor,60,2\nAverage,90,3\n", ["quality", "size", "rooms"], 3),
        ("quality,town,size\nGood,Ely,120\nPoor,Rye,70\nAverage,,90\n", ["quality", "town", "size"], 3),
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
        ("cp1252", ["name", "José", "a", "b"]),
        ("cp1252", ["zona", "España", "Francia", "Italia"]),
        ("cp1252", ["temp (°C)", "a", "b", "c"]),
        ("cp1252", ["ville", "Besançon", "Zürich", "São Paulo"]),
        ("cp1250", ["miasto", "Łódź", "Kraków", "Gdańsk"]),
        ("cp1251", ["город", "Москва", "Казань", "Пермь"]),
        ("cp932", ["都市", "とうきょう", "大阪", "さっぽろ"]),
        ("utf-16-le", ["name", "José", "a", "b"]),
        ("utf-8", ["Größe", "青绿", "Привет", "🦉"]),
    ],
)
def test_encodings_are_detected_and_printed(read, capsys, encoding, words):
    table = read(joined([[words[0], "n"], *([word, "1"] for word in words[1:] * 5)]).encode(encoding))
    assert [table.names[0], *as_text(table.columns[0]).to_pylist()[:3]] == words
    assert table.encoding in capsys.readouterr().err


def test_an_accent_far_into_a_file_is_decoded(read):
    table = read("name,n\n" + "plain,1\n" * 40_000 + "Málaga,2\n")
    assert as_text(table.columns[0])[-1].as_py() == "Málaga"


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
        ('{"x": 1}\n{"x": "a"}\n', "not a table in JSON"),
        ("[\n[1, 2],\n[3, 4]\n]", "not a table in JSON"),
        ("<html></html>", "not a table"),
        (ARFF + "{0 1.5, 2 'red fox'}\n", "sparse"),
        (ARFF + "1.5,940,'red fox'\n% odd\n2.5,'red fox'\n", "line 10: 2 cells"),
        (CLEAN.replace("1.50,940", "tiny,small"), 'line 2, column "size": "tiny" is not a number'),
        ("", "is empty"),
        ("\n \n,,\n", "is empty"),
        ("x,y\n", "a header but no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "does not look like a table"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged"),
        (b"\xfd7zXZ", "compressed"),
        (b"\xd0\xcf\x11\xe0", "damaged"),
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


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        ("Yes|YES|5|5.0|NA|None", 4),
        ("Y|y|N|n", 2),
        ("Y|yes|TRUE|n|No", 2),
        ("M|m|Male|F|f.", 2),
        ("ny|NY|Ca|CA|tx", 3),
        ("AA|Aa|aa", 3),
        ("K|k|Q|q|R|r|B|b|P|p", 10),
        ("f|n|t|y", 4),
        ("NA|EU|APAC|", 4),
        ("Na|K|Mg|", 4),
        ("NA|YES|NO|", 3),
        ("NA|MALE|FEMALE|", 3),
        ("NA|A|B|", 3),
    ],
)
def test_spellings_of_categories(read, cells, categories):
    table = read([["n", "code"], *([1, cell] for cell in cells.split("|") * 3)])
    assert len(read_column(table, 1, "text").values.keys) == categories


def test_a_workbook_keeps_its_types_and_offers_its_sheets(write):
    path = write(
        "book.xlsx", workbook({"First": TYPED, "Second": [["x", "ok"], [3.751, True], [950, False]]})
    )
    table = read_table(f"{path}:second", FileFormat(decimal=","))
    assert values_of(table) == [[3.751, 950], ["yes", "no"]]
    with pytest.raises(InputError, match='Did you mean "Second"'):
        read_table(f"{path}:Secund", FileFormat())


def test_a_merged_cell_holds_for_each_of_its_rows(read):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["kind", "", "", "owl"])
        sheet.write_column("C2", ["size", 1, 5, 2])
        sheet.merge_range("B3:B4", "fox")
    assert values_of(read(content.getvalue())) == [["fox", "fox", "owl"], [1, 5, 2]]


def test_a_merged_cell_holds_for_each_of_its_rows_in_ods_too(read):
    merged = (
        '<table:table-row><table:table-cell office:value-type="float" office:value="5"/>'
        '<table:table-cell office:value-type="string" table:number-rows-spanned="2"><text:p>fox</text:p>'
        '</table:table-cell></table:table-row><table:table-row><table:table-cell office:value-type="float" '
        'office:value="2"/><table:covered-table-cell/></table:table-row>'
    )
    assert values_of(read(ods([["size", "kind"], [1, "owl"]], merged))) == [[1, 5, 2], ["owl", "fox", "fox"]]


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


def test_parquet_extensions_records_and_maps(read, capsys):
    ids = [uuid.UUID(int=2**127 + 1), uuid.UUID(int=255)]
    table = read(
        parquet(
            id=pa.array([each.bytes for each in ids], pa.uuid()),
            image=pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4.0).reshape(2, 1, 2)),
            tags=pa.array([[("a", 1)], [("b", 2)]], pa.map_(pa.string(), pa.int8())),
            at=[{"x": 1, "y": [2, 3]}, {"x": 4, "y": None}],
            lap=[datetime.timedelta(seconds=90.5), None],
        )
    )
    assert table.names == ["id", "image 1", "image 2", "at.x", "at.y 1", "at.y 2", "lap"]
    assert [as_text(table.columns[column]).to_pylist() for column in range(7)] == [
        [str(each) for each in ids],
        *(["0", "2"], ["1", "3"], ["1", "4"], ["2", ""], ["3", ""], ["0:01:30.5", ""]),
    ]
    assert 'left out "tags"' in capsys.readouterr().err


def test_json_keeps_the_text_of_dates(read):
    table = read('{"x": 1, "day": "2024-01-31"}\n{"x": 2}\n')
    assert (table.names, as_text(table.columns[1]).to_pylist()) == (["x", "day"], ["2024-01-31", ""])


def test_a_long_cell_among_cells_of_several_lines(read):
    table = read([["x", "text"], [1, "two\nlines"], [2, "a" * 140_000], [3, "b"]])
    assert (table.lines.tolist(), len(as_text(table.columns[1])[1].as_py())) == ([2, 4, 5], 140_000)


@pytest.mark.parametrize("dtype", ["<f2", ">f8", "u1"])
def test_npy_in_any_type_and_order(read, dtype):
    assert values_of(read(npy(np.asfortranarray([[1, 2], [3, 4], [5, 6]], dtype)))) == [[1, 3, 5], [2, 4, 6]]


def test_sizes_past_the_limits_are_refused_before_they_are_allocated(read, tmp_path):
    with xlsxwriter.Workbook(far_cell := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write("A1", 1)
        sheet.write("XFD1048576", 1)
    boastful = npy(np.ones((1, 1))).replace(b"(1, 1), }" + b" " * 12, b"(9999999999999, 1), }")
    repeated = ods(
        [],
        '<table:table-row table:number-rows-repeated="999999"><table:table-cell office:value-type="float" '
        'office:value="1" table:number-columns-repeated="9999"/></table:table-row>',
    )
    keys = "".join(f'{{"k{n}": 1}}\n' for n in range(30_000))
    for content in far_cell.getvalue(), repeated, keys, boastful, "1," * 30_000 + "\n", "1 " * 30_000 + "\n":
        with pytest.raises(InputError, match="the limit is"):
            read(content)
    with open(tmp_path / "huge.csv", "wb") as sparse:
        sparse.truncate(2_000_000_001)
    with pytest.raises(InputError, match="over 2 GB"):
        read_table(str(tmp_path / "huge.csv"), FileFormat())


def test_a_zip_of_something_else_is_named(read):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", CLEAN)
    with pytest.raises(InputError, match="not an xlsx or ods workbook"):
        read(content.getvalue())


def test_columns_are_found_by_name_position_and_range(read):
    table = read([["Body Mass (g)", "a,b", "2", "x", "X"], [1, 2, 3, 4, 5]], header=True)
    assert table.find_all(["body_mass_g", "a,b", "2", "-1"]) == [0, 1, 2, 4]
    assert table.find_all(["3-5,1"]) == [2, 3, 4, 0]
    assert (table.find("x"), table.find("X")) == (3, 4)
    with pytest.raises(InputError, match="Count from 1 to 5"):
        table.find("0")
