"""Writes the stored results into the docs: each table goes under the comment that names it."""

import re
from typing import NamedTuple

from common import PUBLISHED, ROOT, formatted, stored_tables

from shiftkit.results import ResultTable

README = ROOT / "README.md"
PAGES = sorted([README, *ROOT.glob("docs/*.md")])
TABLE = r"(?:\n(?:\|.*\n)+)?"
# Such as ``<!-- qisk_tables: Raw tables, AUC -->``, and any table that follows it.
SLOT = re.compile(rf"^(<!-- (\w+): (.+) -->\n){TABLE}", re.MULTILINE)
HEADLINE_SLOT = re.compile(rf"^(<!-- headlines -->\n){TABLE}", re.MULTILINE)


class Headline(NamedTuple):
    """One cell of a stored table. Every row that is not named after `ours` is a peer."""

    text: str
    script: str
    table: str
    ours: str
    column: str


HEADLINES = [
    Headline(
        "costa, by name: 25 subjects in six kinds of folder",
        "openset_subjects",
        "All subjects",
        "costa-plus",
        "mean",
    ),
    Headline(
        "costa, after 40 random checks",
        "openset_subjects",
        "After 40 checks",
        "costa-plus",
        "random",
    ),
    Headline(
        "qisk: later rows of three streams, with a label after each row",
        "qisk_late",
        "Unseen rows",
        "qisk",
        "prompt",
    ),
    Headline(
        "qisk: the same, with each label 1,000 rows late",
        "qisk_late",
        "Unseen rows",
        "qisk",
        "late",
    ),
    Headline(
        "camit suggest: four data sets, from class names alone",
        "camit_suggest",
        "From names, held out, right, %",
        "suggest",
        "mean",
    ),
]


def stored(script, title):
    return stored_tables(PUBLISHED / f"{script}.json")[title]


def headlines():
    cells = []
    for text, script, title, ours, column in HEADLINES:
        rows = stored(script, title)["rows"]
        peers = {name: row[column] for name, row in rows.items() if not name.startswith(ours)}
        best = max(peers, key=peers.get)
        cells.append([text, best, f"{peers[best]:.1f}", f"{rows[ours][column]:.1f}"])
    return ResultTable("Headlines", ["", "Best peer", "Its score", "Ours"], cells, labels=2)


def filled(text):
    def fill(slot):
        comment, script, title = slot.groups()
        return f"{comment}\n{formatted(stored(script, title)).markdown()}"

    text = HEADLINE_SLOT.sub(lambda slot: f"{slot[1]}\n{headlines().markdown()}", text)
    return SLOT.sub(fill, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
