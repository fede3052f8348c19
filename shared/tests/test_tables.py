import bz2
import csv
import gzip
import io
import lzma
import math
import os
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from shiftkit.errors import InputError
from shiftkit.tables import (
    NumberStyle,
    assuming_encoding,
    csv_line,
    is_label,
    label_key,
    open_table,
    parse_year,
    read_names,
)

CLEAN = "size,name,class\n1.5,Zoë,a\n2.5,Ann Lee,b\n3.5,Bo,a\n"
EXPECTED = ["size", "name", "class"], [[1.5, "Zoë", "a"], [2.5, "Ann Lee", "b"], [3.5, "Bo", "a"]]


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("table.csv", data)
        archive.writestr("__MACOSX/._table.csv", "junk")
    return buffer.getvalue()


def read(content):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    with open_table(Path("table")) as table:
        return table, [row.cells for row in table]


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales report\nExported today,by us\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "one stray comma": CLEAN.replace("b\n", "b,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces round quotes": CLEAN.replace("Ann Lee", ' "Ann Lee" '),
    "repeated header": CLEAN.replace("3.5", "size,name,class\n3.5"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "arff": "% note\n@RELATION t\n@attribute size real\n@attribute 'name' string\n"
    "@attribute class {a,b}\n@data\n1.5,Zoë,a\n2.5,'Ann Lee',b % why\n{0 3.5, 1 Bo}\n",
    "arff with spaces, tabs and weights": "@relation t\n@attribute size real\n"
    "@attribute name string\n@attribute class {a b}\n@data\n"
    "1.5 Zoë\ta {2}\n2.5, 'Ann Lee'  b,{0.5} % why\n{0 3.5, 1 Bo}, {3}\n",
    "numpy's header": "# " + CLEAN,
    "a comment as wide as the table": "# exported, by us, today\n" + CLEAN,
    "json lines": '{"size": 1.5, "name": "Zoë", "class": "a"}\n'
    '{"name": "Ann Lee", "size": 2.5, "class": "b"}\n\n{"size": 3.5, "name": "Bo", "class": "a"}',
}


def typed(table, rows):
    style = NumberStyle.infer((row[0] for row in rows), table.separator)
    return table.columns, [[style.parse(row[0]), *row[1:]] for row in rows]


@pytest.mark.filterwarnings("ignore:.*row weights")
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(form):
    assert typed(*read(SAVED[form])) == EXPECTED


def test_windows_text_is_read_with_a_warning():
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert typed(*read(CLEAN.encode("cp1252"))) == EXPECTED


def test_an_encoding_shows_late_or_is_named():
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read(("a,b\n" + "1,x\n" * 20_000 + "2,café\n").encode("cp1252"))[1][-1][1] == "café"
    japanese = "x,class\n1,正常\n2,異常\n".encode("shift_jis")
    with assuming_encoding("shift_jis"):
        assert read(japanese)[1] == [["1", "正常"], ["2", "異常"]]
    with assuming_encoding("utf-8"), pytest.raises(InputError, match=r"line 2: .*`encoding`"):
        read(japanese)
    with assuming_encoding("zlib"), pytest.raises(InputError, match="no encoding 'zlib'"):
        read(japanese)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.text("正常異猫犬あいトヨ", min_size=1, max_size=3), min_size=2, unique=True))
def test_labels_in_a_guessed_encoding_never_merge(labels):
    text = "x,class\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels))
    try:
        rows = read(text.encode("shift_jis"))[1]
    except InputError as error:
        rows = [[0, label] for label in labels if "`encoding`" in str(error)]
    assert len({row[1] for row in rows}) == len(labels)


def test_a_workbook():
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Sales")  # the first sheet stays empty
    for row in (["Sales report"], [], [*EXPECTED[0], "when"]):
        sheet.append(row)
    for i, row in enumerate(EXPECTED[1]):
        sheet.append([*row, datetime(2024, 1, 2, 3) if i else 911.0])
    book.save("t.xlsx")
    table, rows = read(Path("t.xlsx").read_bytes())
    assert (table.columns[:3], rows[0]) == (EXPECTED[0], ["1.5", "Zoë", "a", "911"])
    assert rows[2] == ["3.5", "Bo", "a", "2024-01-02 03:00:00"]
    assert "'Sales'" in table.notes[-1]
    assert read_names(Path("t.xlsx")) == ["Zoë", "Ann Lee", "Bo"]  # its column "name"


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (",label\n0,a\n1,b\n", ["column_1", "label"]),
        (",kind\n0,a\n1,b\n", ["column_1", "kind"]),
        (",,label\n0,0,a\n0,1,b\n", ["column_1", "column_2", "label"]),
        (",0,1,2\n0,5,6,7\n1,5,6,8\n", ["column_1", "0", "1", "2"]),
        ("# of items,size,kind\n1,2,\n3,4,\n", ["# of items", "size", "kind"]),
        ("#,items,#items\n1,2,3\n3,4,5\n", ["#", "items", "#items"]),
        ('"x","kind"\n"1",2,"a"\n"2",4,"b"\n', ["column_1", "x", "kind"]),
        ("a,b,a,a_3\n1,2,3,4\n5,6,7,8\n", ["a", "b", "a_3_", "a_3"]),
    ],
)
def test_an_odd_header_is_still_the_header(content, columns):
    table, rows = read(content)
    assert (table.columns, len(rows)) == (columns, 2)


def test_every_column_of_the_widest_table_is_found():
    """Were each search to pass over all the columns, this would take minutes."""
    table, _ = read(",".join(f"c {i}" for i in range(20_000)))
    assert [table.find(f"C_{i}") for i in range(20_000)] == list(range(20_000))


@pytest.mark.parametrize("lines", ["x,y\n1,2\n", '{"x": 1, "y": 2}\n'])
def test_a_pipe_gives_its_first_row_before_a_second_comes(lines, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as source, os.fdopen(writing, "w") as sink:
        monkeypatch.setattr("sys.stdin", source)
        print(lines, end="", file=sink, flush=True)
        with open_table(Path("-"), patience=0) as table:
            assert (table.ready, next(table.rows).cells) == (1, ["1", "2"])
            sink.close()
            assert list(table.rows) == []


@given(st.integers(-(10**9), 10**9))
def test_a_whole_number_is_one_label_however_it_is_written(n):
    spellings = (f"{n}", f"{n:+}", f"{n:.1f}", f"{n:.18e}")
    assert {label_key(cell) for cell in spellings} == {label_key(f"{n},0", ",")} == {str(n)}


@pytest.mark.parametrize(
    ("cell", "column", "expected"),
    [
        ("NA", ["EU", "APAC", ""], True),
        ("NA", ["Europe"], True),
        ("NA", ["UP", "DOWN"], False),
        ("NA", ["0"], False),
        ("NA", ["setosa", "virginica"], False),
        ("-", ["+"], True),
        ("-", ["high", "low"], False),
        ("?", ["EU"], False),
        ("None", ["Mild"], True),
    ],
)
def test_a_gap_or_a_class(cell, column, expected):
    assert is_label(cell, column) is expected


def test_parquet():
    columns = dict(zip(EXPECTED[0], zip(*EXPECTED[1], strict=True), strict=True))
    parquet.write_table(pa.table(columns), "t.parquet")
    assert typed(*read(Path("t.parquet").read_bytes())) == EXPECTED


def test_a_missing_header_loses_no_row():
    table, rows = read("1,2,a\n3,4,b\n")
    assert (table.columns, len(rows)) == (["column_1", "column_2", "column_3"], 2)
    assert read("0,1,2,target\n5,6,7,1\n")[0].columns == ["0", "1", "2", "target"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN + "4.5,Cy\n", "line 5: expected 3 cells, found 2"),
        (CLEAN + '4.5,"Cy,a\n5.5,Di,b\n', "line 5: a quote"),
        (CLEAN + f"4.5,{'x' * 140_000},a\n", "line 5: a cell is longer than 131,072 characters\\."),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(1, 200)), "not a text file"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged|unpack"),
        (b"\xd0\xcf\x11\xe0", "Excel"),
        ("@relation t\n@attribute a real\n", "no @data"),
        ("x" * 4_000_001, "longer than"),
        (",".join(f"c{i}" for i in range(20_001)), "the limit is"),
    ],
    ids=range(10),
)
def test_a_bad_file_gets_a_message_that_names_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(list(SAVED)), st.integers(0, 200), st.binary(max_size=6), st.integers(0, 9))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(form, at, junk, cut):
    data = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    at %= len(data)
    try:
        table, rows = read(data[:at] + junk + data[at + cut :])
    except InputError:
        return
    assert all(len(row) == len(table.columns) for row in rows)


cells = (
    st.text(st.sampled_from("ab=+-@',;\"\n é1"), min_size=1, max_size=8).map(str.strip).filter(bool)
)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=8))
def test_written_text_is_no_formula_and_reads_back(rows):
    text = "sep=,\nleft,right\n" + "".join(map(csv_line, rows))
    for cell in (cell for row in list(csv.reader(io.StringIO(text)))[2:] for cell in row):
        assert cell[0] not in "=+-@" or len(cell) == 1 or NumberStyle(",").parse(cell) is not None
    Path("t.csv").write_text(text)
    with open_table(Path("t.csv"), expect=("left", "right")) as table:
        assert [tuple(row.cells) for row in table] == rows


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1 234,5", ",", 1234.5),
        ("−2", ".", -2),
        ("($3.50)", ".", -3.5),
        ("1,5E-3", ",", 0.0015),
        ("1,5", ".", None),
        ("1_000", ".", None),
        ("abc", ".", None),
    ],
)
def test_numbers(cell, mark, value):
    assert NumberStyle(mark).parse(cell) == value


def test_missing_and_infinite_numbers_are_nan():
    assert all(
        math.isnan(NumberStyle().parse(cell)) for cell in ("", "?", "NA", "inf", "1e999", "-")
    )


def test_years():
    spellings = ["2016", "2,016", "2016-05-03T10:00:00+0200", "03/05/2016", "May 3, 2016"]
    assert {parse_year(cell) for cell in spellings} == {2016}
    assert {parse_year(cell) for cell in ("16", "2015-2016", "42493", "soon", "")} == {None}


@pytest.mark.parametrize(
    "text",
    [
        "model_class,class,family,species\nfox,mammalia,a,vulpes\nowl,aves,b,bubo",
        "scientificName,vernacularName\nVulpes,fox\nBubo,owl",
        "fox,0\nowl,1",
        "0 fox\n1 owl",
        "n01847000 fox\nn01537544 owl",
    ],
)
def test_class_lists_as_tools_write_them(text):
    Path("names").write_text(text)
    assert read_names(Path("names")) == ["fox", "owl"]


@pytest.mark.parametrize(
    "text", ["nc: 2\nnames: [fox, owl]", '{\n"0": "fox"\n}', "- fox\n- owl", "fox,red\nowl,grey"]
)
def test_a_file_of_another_shape_is_no_class_list(text):
    Path("names").write_text(text)
    with pytest.raises(InputError, match=r"YAML|several columns"):
        read_names(Path("names"))


def test_numbers_that_are_part_of_the_names_stay():
    Path("names").write_text("1 Series\n2 Series\n3 Series")
    assert read_names(Path("names")) == ["1 Series", "2 Series", "3 Series"]


@pytest.mark.parametrize("second", ["UInt8,Nullable(Float64),String", "--,---,--", "cm,kg,"])
def test_a_second_row_of_header_is_no_data(second):
    Path("t.csv").write_text(f"a,b,c\n{second}\n" + "1,2.5,x\n" * 12)
    with open_table(Path("t.csv")) as table:
        assert [row.cells for row in table] == [["1", "2.5", "x"]] * 12
        assert "line 2" in table.notes[0]


def test_pandas_s_index_comes_first_and_its_durations_are_seconds():
    import pandas as pd

    frame = pd.DataFrame({"id": [7], "stay": [pd.Timedelta("26h 1.5s")], "label": ["a"]})
    frame.set_index("id").to_parquet("t.parquet", index=True)
    frame.to_csv("t.csv", index=False)
    for name in ("t.parquet", "t.csv"):
        with open_table(Path(name)) as table:
            assert table.columns == ["id", "stay", "label"]
            assert NumberStyle().parse(next(iter(table)).cells[1]) == 26 * 3600 + 1.5


@pytest.mark.parametrize("cell", ["Mar 1, 2024 @ 13:19:20.000", "01-MAR-24 01.19.20.000000000 PM"])
def test_kibana_s_and_oracle_s_times(cell):
    from shiftkit.tables.dates import parse_time

    assert parse_time(cell, False) == datetime(2024, 3, 1, 13, 19, 20)
