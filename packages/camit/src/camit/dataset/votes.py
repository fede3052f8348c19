"""The label that each teacher and student gives a box, and where they all agree."""

from collections.abc import Iterable
from typing import NamedTuple

from .boxes import JOINED, Box, boxes
from .catalog import Catalog
from .columns import FILTERED, NOT_IMPORTED_WITH_LABEL, Selection

PROPOSED = Selection("boxes", "proposed IS NOT NULL")
ROLES = ("first", "second", "first student", "second student", "student")

_SECOND = "(SELECT label FROM votes WHERE box = boxes.id AND role = 'second')"
_NAMED_BY_BOTH = NOT_IMPORTED_WITH_LABEL & PROPOSED & Selection("boxes", f"{_SECOND} IS NOT NULL")
_OWN_LABEL = "coalesce(corrected, given, accepted)"
_NOT_FLAGGED = Selection("boxes", "outside IS NULL AND coalesce(rejected <> label, 1)")
# For each student: the label that it learns, and the boxes that it learns it on. Raters' labels
# come before any other, and what they flagged is not learned.
_LESSONS = {
    "first student": ("coalesce(corrected, proposed)", _NAMED_BY_BOTH),
    "second student": (f"coalesce(corrected, {_SECOND})", _NAMED_BY_BOTH),
    "student": (_OWN_LABEL, Selection("boxes", f"{_OWN_LABEL} IS NOT NULL")),
}
STUDENTS = tuple(_LESSONS)

_FOUR_VOTES = """boxes
    JOIN votes AS a ON a.box = boxes.id AND a.role = 'first'
    LEFT JOIN votes AS b ON b.box = boxes.id AND b.role = 'second'
    LEFT JOIN votes AS c ON c.box = boxes.id AND c.role = 'first student'
    LEFT JOIN votes AS d ON d.box = boxes.id AND d.role = 'second student'
"""
# In order: what must hold to get past each step of the consensus.
_STEPS = {
    "named by the first teacher, on the class list": "a.label IS NOT NULL",
    "in a class and year that are large enough": "proposed IS NOT NULL",
    "named by the second teacher too": "b.label IS NOT NULL",
    "the teachers agree": "a.label = b.label",
    "the students agree with them": "a.label = c.label AND a.label = d.label",
    "all four are sure enough": """min(a.confidence, b.confidence) >= :teachers
        AND min(c.confidence, d.confidence) >= :students""",
}
STEPS = tuple(_STEPS)
_FIRST_FAILED_STEP = "CASE {} END".format(
    " ".join(f"WHEN ({rule}) IS NOT 1 THEN {step}" for step, rule in enumerate(_STEPS.values()))
)


class Vote(NamedTuple):
    """`label` is None for an answer that is not on the class list."""

    box: int
    model: str
    label: str | None
    confidence: float


class Mistake(NamedTuple):
    """A label that its student is sure to be wrong."""

    box: int
    path: str
    label: str
    suggested: str
    confidence: float


def replace_votes(catalog: Catalog, role: str, votes: Iterable[Vote]) -> None:
    """Of two votes on one box, the later counts."""
    catalog.execute("DELETE FROM votes WHERE role = ?", [role])
    catalog.execute_many(
        "REPLACE INTO votes (role, box, model, label, confidence) VALUES (?, ?, ?, ?, ?)",
        ((role, *vote) for vote in votes),
    )


def has_votes(catalog: Catalog, role: str) -> bool:
    return bool(catalog.one("SELECT 1 FROM votes WHERE role = ?", role))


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
            WHERE role = 'first' AND {FILTERED.sql}
        ) AS named
        WHERE boxes.id = box AND in_class >= ? AND in_cell >= ?""",
        (min_class, min_cell),
    )


def lesson(catalog: Catalog, student: str) -> list[Box]:
    """The boxes that a student learns from, each with the label that it is taught."""
    label, which = _LESSONS[student]
    which = FILTERED & _NOT_FLAGGED & which
    taught = dict(catalog.execute(f"SELECT id, {label} FROM boxes WHERE {which.sql}"))
    return [box._replace(label=taught[box.id]) for box in boxes(catalog, which) if box.id in taught]


def likely_mistakes(catalog: Catalog, least_confidence: float) -> list[Mistake]:
    """Among imported and accepted labels that no rater has corrected, the surest first."""
    rows = catalog.execute(
        f"""SELECT box, path, {_OWN_LABEL}, votes.label, confidence
        FROM {JOINED} JOIN votes ON boxes.id = box
        WHERE role = 'student' AND votes.label <> {_OWN_LABEL} AND corrected IS NULL
          AND confidence >= ?
        ORDER BY confidence DESC""",
        [least_confidence],
    )
    return [Mistake(*row) for row in rows]


def label_where_all_agree(catalog: Catalog, *, teachers: float, students: float) -> None:
    """`teachers` and `students` are the least confidence of each."""
    catalog.execute("UPDATE boxes SET agreed = NULL, agreed_by = NULL WHERE agreed IS NOT NULL")
    catalog.execute(
        f"""UPDATE boxes SET agreed = found.label, agreed_by = models
        FROM (
            SELECT boxes.id, a.label,
                   printf('models: %s, %s, and two students (%s)', a.model, b.model, c.model)
                   AS models
            FROM {_FOUR_VOTES} WHERE {_FIRST_FAILED_STEP} IS NULL
        ) AS found
        WHERE boxes.id = found.id""",
        {"teachers": teachers, "students": students},
    )


def count_by_failed_step(
    catalog: Catalog, *, teachers: float, students: float
) -> dict[int | None, int]:
    """How many kept boxes fall out at each place in `STEPS`. Those under None pass them all."""
    rows = catalog.execute(
        f"SELECT {_FIRST_FAILED_STEP}, count(*) FROM {_FOUR_VOTES} "
        "WHERE dropped IS NULL GROUP BY 1",
        {"teachers": teachers, "students": students},
    )
    return dict(rows)
