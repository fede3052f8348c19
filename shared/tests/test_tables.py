import bz2
import csv
import gzip
import io
import lzma
import math
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from shiftkit.errors import InputError
from shiftkit.tables import NumberStyle, csv_line, open_table, parse_year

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
    "json lines": '{"size": 1.5, "name": "Zoë", "class": "a"}\n'
    '{"name": "Ann Lee", "size": 2.5, "class": "b"}\n\n{"size": 3.5, "name": "Bo", "class": "a"}',
}


def typed(table, rows):
    style = NumberStyle.infer((row[0] for row in rows), table.separator)
    return table.columns, [[style.parse(row[0]), *row[1:]] for row in rows]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(form):
    assert typed(*read(SAVED[form])) == EXPECTED


def test_windows_text_is_read_with_a_warning():
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert typed(*read(CLEAN.encode("cp1252"))) == EXPECTED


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
        ("a,b,a\n1,2,3\n", "two columns named 'a'"),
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
