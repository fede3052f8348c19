import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from shiftkit.cli import check_outputs
from shiftkit.console import show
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
    assert "=a\\textbar{}b\\_c & 1 $\\pm$ 2 \\\\" in table.latex()


def test_json_has_null_for_undefined():
    write_json(Path("out.json"), {"path": Path("a")}, [{"score": math.nan}])
    document = json.loads(Path("out.json").read_text())
    assert (document["config"], document["results"]) == ({"path": "a"}, [{"score": None}])


def test_an_output_may_not_replace_an_input_or_another_output():
    with pytest.raises(InputError, match="an input"):
        check_outputs(Path("x/../a.csv"), inputs=[Path("a.csv")])
    with pytest.raises(InputError, match="another output"):
        check_outputs(Path("a"), Path("a"))


def test_no_link_redirection_photo_or_read_only_file_is_replaced(monkeypatch):
    Path("in.csv").write_text("x")
    Path("hard.csv").hardlink_to("in.csv")
    Path("q.JPG").write_text("")
    Path("photo").write_bytes(b"\xff\xd8\xff\xe0")
    Path("kept.json").touch(0o444)
    with Path("in.csv").open("r+") as file:
        monkeypatch.setattr("sys.stdin", file)
        monkeypatch.setattr("sys.stdout", file)
        for output, source, message in [
            ("hard.csv", "in.csv", "an input"),
            ("in.csv", "-", "an input"),
            ("-", "in.csv", "an input"),
            ("q.JPG", ".", "a photo"),
            ("photo", ".", "a photo"),
            ("kept.json", "in.csv", "read-only"),
        ]:
            with pytest.raises(InputError, match=message):
                check_outputs(Path(output), inputs=[Path(source)])
    check_outputs(Path("in.csv"), Path("/dev/null"), Path("/dev/null"), inputs=[Path()])


def test_a_report_opens_with_its_finding_and_explains_each_term_once():
    report = Report("t", "s", {}, finding="Ours has the best Acc_H.", terms={"Purity": "Clean."})
    report.table(ResultTable("First", ["Method", "Acc_H", "Holm p"], [["KID", "1", "2"]]))
    with report.figure("Second", "Holm again") as figure:
        figure.subplots().set_title("Purity")
    report.write(Path("report.html"))
    found = re.findall(
        r'<(?:dt|h2 id=\S+|p class="finding")>(.*?)<', Path("report.html").read_text()
    )
    assert found == ["Ours has the best Acc_H.", "Acc_H", "First", "Holm", "Second", "Purity"]


def test_a_method_is_explained_once_and_backticks_become_code():
    report = Report("t", "Run `a <b>`.", {})
    for column in ("Class", "Method", "Against"):
        report.table(ResultTable(column, [column], [["arf"], ["costa:views=8"]]))
    report.write(Path("report.html"))
    page = Path("report.html").read_text()
    found = re.findall(r"<(?:dt|h2 id=\S+)>(.*?)<", page)
    assert found == ["Class", "Method", "arf", "costa", "Against"]
    assert "Run <code>a &lt;b&gt;</code>." in page


def test_a_phone_gets_legible_text_and_only_tables_and_figures_scroll(browser):
    report = Report("t", "s", {"a_long_name_of_a_setting" * 2: "its value"})
    report.table(ResultTable("Wide", ["column"] * 20, [["100.0"] * 20]))
    with report.figure("Panels") as figure:
        left, middle, right = figure.subplots(1, 3, sharey=True)
        left.plot([0, 1], label="a line")
        middle.twinx().plot([1, 0])
        figure.colorbar(right.imshow([[0, 1]]))
        figure.legend(loc="outside right upper")
    report.write(Path("report.html"))
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto(Path("report.html").resolve().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".plot").evaluate("plot => plot.width / plot.naturalWidth") >= 0.75
    assert page.locator(".settings td").nth(1).bounding_box()["height"] < 30
    page.locator(".scroll").first.evaluate("table => table.scrollLeft = 300")
    assert page.locator(".scroll td").first.bounding_box()["x"] >= 0


def test_the_terminal_is_brief_and_few_seeds_get_no_p(capsys):
    table = ResultTable("t", ["Against", "p"], [["near", "0.03"], ["far", "0.25"]], brief=[0])
    show(table.with_p_values_for(5))
    printed = capsys.readouterr().out
    assert [word in printed for word in ("near", "far", "0.03")] == [True, False, False]
    show(table.with_p_values_for(6), "csv")
    assert "far,0.25" in capsys.readouterr().out


PAPER = ResultTable(
    "Scores & κ",
    ["Set", "Method", "Accuracy, %", "Error"],
    [
        ["a", "[x]_1 ~ 5%", "9.5 ± 0.1", "2"],
        ["", "*y #{", "10.0 ± 3.0", "1,000"],
        ["b", "é^\\", "n/a", "−1"],
        ["b", "α × φ ≥ $", "1.0", "−1"],
    ],
    "See `--top`.",
    labels=2,
    highest=["Accuracy, %"],
    lowest=["Error"],
    short={"Accuracy, %": "Acc."},
)


def test_the_best_of_each_group_is_bold():
    assert PAPER.best_cells() == {(1, 2), (0, 3)}
    assert "| **10.0 ± 3.0** |" in PAPER.markdown()
    assert r"\textbf{10.0 $\pm$ 3.0}" in PAPER.latex()
    assert "Method & Acc. & Error" in PAPER.latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_paper_s_table_compiles():
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("t.tex").write_text(opening + PAPER.latex() + r"\end{document}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], check=True, stdin=subprocess.DEVNULL)
    assert "Overfull" not in Path("t.log").read_text(errors="replace")
