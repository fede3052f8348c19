"""Steps 7 and 8: a crop is labelled where all four models agree, each surely enough."""

from functools import lru_cache
from typing import TypedDict

from .._shared.errors import InputError
from .._shared.results import ResultTable
from ..dataset import replies, votes
from ..dataset.catalog import Catalog
from ..dataset.rules import judge
from ..dataset.settings import Count, Section, Share
from ..stages.stage import Stage
from ..support.listing import Listing
from ..support.names import Names

TEACHERS = ("first", "second")
TEACHER_STEPS = 4  # the first of the consensus's steps, which need no student


class ConsensusSettings(Section):
    min_class: Count = 20
    """Classes and cells with fewer crops named by the first teacher go no further."""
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
        if not votes.has_votes(catalog, "second student"):
            raise InputError(
                "There are no four votes yet. Run `camit label`, then `camit students`."
            )
        least = self.settings.consensus
        votes.label_where_all_agree(catalog, teachers=least.teachers, students=least.students)
        judge(catalog)
        catalog.begin_stage(self.name, least.model_dump())
        catalog.commit(self.name)
        return funnel(catalog, len(votes.STEPS))


def count_votes(catalog: Catalog, teacher: str) -> None:
    """Match a teacher's stored answers to the class list as it is now. It asks nothing."""
    match = lru_cache(100_000)(Names(catalog.settings.class_lines()).match)

    def vote(answer: replies.Answer) -> votes.Vote:
        is_real = answer.said.get("real", 1) >= 0.5
        label = match(answer.said["name"]) if is_real else None
        return votes.Vote(answer.box, answer.model, label, answer.said["confidence"])

    votes.replace_votes(catalog, teacher, map(vote, replies.answers(catalog, teacher)))
    if teacher == TEACHERS[0]:
        least = catalog.settings.consensus
        votes.propose(catalog, min_class=least.min_class, min_cell=least.min_cell)
    catalog.commit(teacher)


def funnel(catalog: Catalog, steps: int) -> Listing[Step]:
    """How many kept crops get past each of the first `steps`."""
    least = catalog.settings.consensus
    failed = votes.count_by_failed_step(catalog, teachers=least.teachers, students=least.students)
    left = sum(failed.values())
    results = [Step(step="answered by the first teacher", kept=left, dropped=0)]
    for place, step in enumerate(votes.STEPS[:steps]):
        dropped = failed.get(place, 0)
        left -= dropped
        results.append(Step(step=step, kept=left, dropped=dropped))
    rows = [[r["step"].capitalize(), f"{r['kept']:,}", f"{r['dropped']:,}"] for r in results]
    note = (
        f"${replies.spent(catalog):,.2f} spent. "
        "Crops that fall out stay in the data set, unlabelled."
    )
    table = ResultTable("Labels", ["Step", "Crops", "Fell out"], rows, note)
    return Listing([table], {"dataset": catalog.folder, **least.model_dump()}, results)
