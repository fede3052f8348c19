"""The label that each teacher and student gives a box."""

from collections.abc import Iterable
from typing import NamedTuple

from ..dataset.boxes import FILTERED, JOINED
from ..dataset.catalog import Catalog

ROLES = ("first", "second", "first student", "second student", "student")


class Vote(NamedTuple):
    """`label` is None for an answer that is not on the class list."""

    box: int
    model: str
    label: str | None
    confidence: float


def replace_votes(catalog: Catalog, role: str, votes: Iterable[Vote]) -> None:
    """Of two votes on one box, the later counts."""
    catalog.execute("DELETE FROM votes WHERE role = ?", [role])
    catalog.execute_many(
        "REPLACE INTO votes (role, box, model, label, confidence) VALUES (?, ?, ?, ?, ?)",
        ((role, *vote) for vote in votes),
    )


def votes_on(catalog: Catalog, box: int) -> dict[str, Vote]:
    """By role, teachers first."""
    rows = catalog.execute(
        "SELECT role, box, model, label, confidence FROM votes WHERE box = ?", [box]
    )
    found = {role: Vote(*vote) for role, *vote in rows}
    return {role: found[role] for role in ROLES if role in found}


def propose(catalog: Catalog, *, min_class: int, min_cell: int) -> None:
    """Pass the first teacher's labels on, where their class and their year are large enough."""
    catalog.execute("UPDATE boxes SET proposed = NULL WHERE proposed IS NOT NULL")
    catalog.execute(
        f"""UPDATE boxes SET proposed = named.label
        FROM (
            SELECT box, votes.label,
                   count(*) OVER (PARTITION BY votes.label) AS in_class,
                   count(*) OVER (PARTITION BY votes.label, year) AS in_cell
            FROM {JOINED} JOIN votes ON boxes.id = box
            WHERE role = 'first' AND {FILTERED}
        ) AS named
        WHERE boxes.id = box AND in_class >= ? AND in_cell >= ?""",
        (min_class, min_cell),
    )
