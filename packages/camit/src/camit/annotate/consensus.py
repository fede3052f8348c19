"""Labels a crop if both teachers and both students agree confidently (appendix A.3, steps 7, 8)."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TypedDict

from .._shared.errors import InputError
from .._shared.results import ResultTable
from ..dataset import suggestions, verdicts
from ..dataset.boxes import KEPT
from ..dataset.catalog import Catalog
from ..dataset.rules import judge
from ..dataset.settings import Count, Section, Share
from ..filter.asking import has_replies, total_spent
from ..listing import Listing
from ..naming.names import Names
from ..stages.stage import Stage
from . import votes

TEACHERS = ("first", "second")
SUGGEST = "suggest"  # as a teacher's model: take its votes from the suggestions
TEACHER_STEPS = 4  # how many of the first steps of the consensus need no student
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
_FIRST_FAILED_STEP = "CASE {} END".format(
    " ".join(f"WHEN ({rule}) IS NOT 1 THEN {step}" for step, rule in enumerate(_STEPS.values()))
)


class ConsensusSettings(Section):
    min_class: Count = 20
    """A class, or a class in one year, is dropped if the first teacher names fewer crops of it."""
    min_cell: Count = 2
    teachers: Share = 0.0
    """The least confidence of each teacher, and of each student."""
    students: Share = 0.5


class Step(TypedDict):
    """How many crops get past one step of the consensus, and how many fall out there."""

    step: str
    kept: int
    dropped: int


class Consensus(Stage):
    """Sets the labels from the stored votes and the thresholds. It runs no model."""

    name = "consensus"
    help = "Label the crops on which both teachers and both students agree."
    sections = {"consensus": ConsensusSettings}
    paper = {"consensus": {"min_class": 2000, "min_cell": 40, "teachers": 0.9, "students": 0.85}}

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> Listing[Step]:
        for role in TEACHERS:
            count_votes(catalog, role)
        if not catalog.one("SELECT 1 FROM votes WHERE role = 'second student'"):
            raise InputError(
                "There are no four votes yet. Run `camit label`, then `camit students`."
            )
        least = self.settings.consensus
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
            least.model_dump(),
        )
        verdicts.settle_all(catalog)
        judge(catalog)
        catalog.begin_stage(self.name, least.model_dump())
        catalog.commit(self.name)
        return funnel(catalog, len(_STEPS))


def count_votes(catalog: Catalog, teacher: str) -> None:
    """Match a teacher's stored answers to the class list as it is now. No model is run."""
    if getattr(catalog.settings, f"{teacher}_teacher").model == SUGGEST:
        cast = _suggested(catalog)
    else:
        cast = _answered(catalog, teacher)
    votes.replace_votes(catalog, teacher, cast)
    if teacher == TEACHERS[0]:
        least = catalog.settings.consensus
        votes.propose(catalog, min_class=least.min_class, min_cell=least.min_cell)
    catalog.commit(teacher)


def _answered(catalog: Catalog, teacher: str) -> Iterator[votes.Vote]:
    if not has_replies(catalog, teacher):
        return
    settings = catalog.settings
    lines = settings.class_lines() if settings.classes else suggestions.listed_classes(catalog)
    match = lru_cache(100_000)(Names(lines or settings.class_lines()).match)
    for _, box, model, answer in catalog.pages(
        "SELECT rowid, box, model, answer FROM replies "
        "WHERE rowid > ? AND role = ? AND answer IS NOT NULL ORDER BY rowid",
        teacher,
    ):
        said = json.loads(answer)
        is_real = said.get("real", 1) >= 0.5
        yield votes.Vote(box, model, match(said["name"]) if is_real else None, said["confidence"])


def _suggested(catalog: Catalog) -> Iterator[votes.Vote]:
    for box, label, confidence, model in suggestions.all_suggestions(catalog):
        yield votes.Vote(box, model, None if label == suggestions.NONE else label, confidence)


def funnel(catalog: Catalog, steps: int) -> Listing[Step]:
    """How many kept crops get past each of the first `steps`."""
    least = catalog.settings.consensus
    failed = dict(
        catalog.execute(
            f"SELECT {_FIRST_FAILED_STEP}, count(*) FROM {_FOUR_VOTES} WHERE {KEPT} GROUP BY 1",
            least.model_dump(),
        )
    )
    left = sum(failed.values())
    results = [Step(step="answered by the first teacher", kept=left, dropped=0)]
    for place, step in enumerate(list(_STEPS)[:steps]):
        dropped = failed.get(place, 0)
        left -= dropped
        results.append(Step(step=step, kept=left, dropped=dropped))
    rows = [[r["step"].capitalize(), f"{r['kept']:,}", f"{r['dropped']:,}"] for r in results]
    note = (
        f"${total_spent(catalog):,.2f} spent. Crops that fall out stay in the data set, unlabelled."
    )
    summary = f"{left:,} of {results[0]['kept']:,} crops get past the last step: {step}."
    table = ResultTable("Labels", ["Step", "Crops", "Fell out"], rows, note)
    return Listing(
        [table], {"dataset": catalog.folder, **least.model_dump()}, results, summary=summary
    )
