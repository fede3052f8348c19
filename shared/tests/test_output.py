import json
import math
import re
from pathlib import Path

import pytest

from shiftkit.cli import check_outputs
from shiftkit.errors import InputError
from shiftkit.report import Picture, Report
from shiftkit.results import ResultTable, write_json

NASTY = "<script>x</script> $\\frac$ a|b_c"


def test_a_report_is_one_offline_file_in_which_text_stays_text():
    report = Report(NASTY, NASTY, {"setting": NASTY, "nested": {"seed": 7}})
    report.table(ResultTable(NASTY, [NASTY], [[NASTY]], NASTY))
    report.gallery(NASTY, [Picture(b"jpeg", NASTY, NASTY)])
    with report.figure(NASTY) as figure:
        figure.subplots().set_title(NASTY)
    report.write(Path("report.html"))
    page = Path("report.html").read_text()
    assert "<script" not in page
    assert "nested.seed" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_tables_escape_for_each_format():
    table = ResultTable("t", ["name", "x"], [["=a|b_c", "1 ± 2"]])
    assert table.csv().splitlines()[1] == "'=a|b_c,1 ± 2"
    assert table.markdown().splitlines()[2] == "| =a\\|b_c | 1 ± 2 |"
    assert "=a|b\\_c & 1 $\\pm$ 2 \\\\" in table.latex()


def test_json_has_null_for_undefined():
    write_json(Path("out.json"), {"path": Path("a")}, [{"score": math.nan}])
    document = json.loads(Path("out.json").read_text())
    assert (document["config"], document["results"]) == ({"path": "a"}, [{"score": None}])


def test_an_output_may_not_replace_an_input_or_another_output():
    with pytest.raises(InputError, match="an input"):
        check_outputs(Path("x/../a.csv"), inputs=[Path("a.csv")])
    with pytest.raises(InputError, match="another output"):
        check_outputs(Path("a"), Path("a"))
