"""The manual: every command in it is parsed, its walks are run, and its figures are measured."""

import csv
import json
import re
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import typer
from manual import ROOT, blocks, examples

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("packages/*/README.md")),
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_settings_load_and_links_lead_somewhere(page):
    from camit.pipeline.settings import read_settings

    for program, *words in examples(page):
        command = typer.main.get_command(import_module(f"{program}.cli").app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(program, words)
    for text in blocks(page, "toml"):
        Path("camit.toml").write_text(text)
        assert tomllib.loads(text).keys() <= read_settings(Path()).model_dump().keys()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("package", ["costa", "qisk", "camit"])
def test_the_reference_lists_the_public_names(package):
    page = (ROOT / f"docs/{package}-api.md").read_text()
    listed = re.findall(rf"^::: {package}\.(\w+)$", page, re.MULTILINE)
    assert set(import_module(package).__all__) <= set(listed)


def test_each_measured_table_stands_once_and_as_it_was_measured(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    pages = import_module("pages")
    shown = []
    for page in pages.PAGES:
        text = page.read_text()
        assert pages.filled(text) == text, "run benchmarks/pages.py"
        shown += [(script, title) for _, script, title in pages.SLOT.findall(text)]
    files = pages.PUBLISHED.glob("*.json")
    stored = [(path.stem, title) for path in files for title in pages.stored_tables(path)]
    assert sorted(shown) == sorted(stored)


def test_qisk_s_walk_with_late_labels(command):
    def write(name, columns, orders):
        rows = ({"order": i, "sum": i * 37 % 101, "fraud": i * 37 % 101 > 70} for i in orders)
        with Path(name).open("w", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)

    write("history.csv", ["order", "sum", "fraud"], range(400))
    write("today.csv", ["order", "sum"], range(400, 500))
    write("labels.csv", ["order", "fraud"], reversed(range(400, 500)))
    for words in examples(ROOT / "docs/qisk-classifier.md"):
        if words[2] in ("history.csv", "today.csv", "labels.csv"):
            command(*words)
    scores = json.loads(Path("scores.json").read_text())
    assert (scores["labels"]["late"], scores["labels"]["waiting"]) == (100, 0)
    assert scores["results"][0]["mean_accuracy"] > 0.9


@pytest.mark.hub
def test_the_readme_s_commands_run(command, hub):
    from camit.collect.synthetic import write_cars

    hub("facebook/dinov2-small")
    hub("google/siglip2-base-patch16-224")
    write_cars(Path(), per_cell=2, years=[2013, 2014])
    Path("names.txt").write_text("van\npickup\n")
    shutil.copytree("photos", "examples", ignore=shutil.ignore_patterns("1.png"))
    Path("stream.csv").write_text(
        "x,label\n" + "".join(f"{i % 7},{i % 7 > 3}\n" for i in range(300))
    )
    for words in examples(ROOT / "README.md"):
        # The papers' benchmarks are too long to run here. test_clip.py and test_bench.py run them.
        # The review serves until it is stopped.
        if words[:2] not in (["costa", "run"], ["qisk", "bench"], ["costa", "review"]):
            command(*words)
    assert sorted(path.name for path in Path().glob("*.html")) == [
        "ageing.html",
        "gallery.html",
        "run.html",
    ]
