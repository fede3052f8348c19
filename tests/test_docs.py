"""The shell examples: every one is parsed, and the README's are run. Python's are doctests."""

import re
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import typer

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("packages/*/README.md")),
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def examples(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        for part in re.split(r" && | \| ", line):
            part = re.sub(r"^accelerate launch .*-m |^(\w+=\S+ )+", "", part)
            words = shlex.split(re.sub(r"^(costa|qisk)-(run|bench)", r"\1 \2", part), comments=True)
            if words[:1] in (["costa"], ["qisk"], ["camit"]):
                yield words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_settings_load_and_links_lead_somewhere(page):
    from camit.settings import read_settings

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


@pytest.mark.hub
def test_the_readme_s_commands_run(command, hub):
    from camit.synthetic import write_cars

    hub("facebook/dinov2-small")
    hub("google/siglip2-base-patch16-224")
    write_cars(Path(), per_cell=2, years=[2013, 2014])
    Path("names.txt").write_text("van\npickup\n")
    shutil.copytree("photos", "examples", ignore=shutil.ignore_patterns("1.png"))
    Path("stream.csv").write_text(
        "x,label\n" + "".join(f"{i % 7},{i % 7 > 3}\n" for i in range(300))
    )
    for words in examples(ROOT / "README.md"):
        command(*words)
    assert sorted(path.name for path in Path().glob("*.html")) == [
        "ageing.html",
        "gallery.html",
        "run.html",
    ]
