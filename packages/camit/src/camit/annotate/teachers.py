"""Steps 1 to 3: one model names each crop, rare names are set aside, and a second confirms."""

import json
from functools import lru_cache
from typing import ClassVar

from ..catalog import Box, Catalog
from ..filter.asking import Asking, ask, prepare, retire
from ..names import Names
from ..settings import Teacher
from ..vlm.forms import Form, Question
from .batches import send_batches, settle_batches

_SURE = Question("confidence", "sure", "How likely is that name to be right, from 0 to 1?")


class Teaching(Asking):
    batch_size: ClassVar[int] = 16

    @property
    def asker(self) -> Teacher:
        return getattr(self.settings, self.section)

    @property
    def cost(self) -> float:
        return super().cost / (2 if self.asker.batch else 1)


class First(Teaching):
    name, section = "first", "first_teacher"
    candidates = "given IS NULL"
    undo = (retire(name),)

    def form(self, box: Box) -> Form:
        text = (
            f"What make and model is this {self.settings.object}? Say unknown if you cannot tell."
        )
        return Form((Question("name", "text", text), _SURE))


class Second(Teaching):
    name, section = "second", "second_teacher"
    candidates = "given IS NULL AND proposed IS NOT NULL"
    undo = (retire(name),)

    def form(self, box: Box) -> Form:
        thing = self.settings.object
        text = (
            f"This {thing} may be a {box.proposed}. If so, repeat that name; "
            "if not, give its make and model."
        )
        real = Question("real", "yes", f"Is this a photo of a real {thing}?")
        return Form((Question("name", "text", text), _SURE, real))


def label(
    catalog: Catalog, *, ray: str | None = None, device: str = "auto", redo: bool = False
) -> None:
    """Ask both teachers about the unlabelled crops that they have not answered for.

    `redo` concerns only a teacher whose model has changed, so the other is not paid again.
    """
    for stage in (First(catalog.settings, device), Second(catalog.settings, device)):
        try:
            settle_batches(catalog, stage)
            changed = redo and stage.ran_with(catalog) not in (None, stage.made_with)
            if stage.asker.batch:
                prepare(catalog, stage, ray, redo=changed)
                send_batches(catalog, stage)
            else:
                ask(catalog, stage, ray, redo=changed)
        except BaseException:
            catalog.database.rollback()
            raise
        finally:  # so that a run that stops at the budget can be used as far as it got
            count_votes(catalog, stage.name)
            catalog.commit(stage.name)


def count_votes(catalog: Catalog, role: str) -> None:
    """Match a teacher's stored answers to the class list as it is now. It asks nothing."""
    match = lru_cache(100_000)(Names(catalog.settings.class_lines()).match)
    replies = catalog.pages(
        "SELECT rowid, box, model, answer FROM replies WHERE rowid > ? AND role = ? "
        "AND answer IS NOT NULL ORDER BY rowid",
        role,
    )
    catalog.execute("DELETE FROM votes WHERE role = ?", [role])
    catalog.database.executemany(
        "REPLACE INTO votes VALUES (?, ?, ?, ?, ?)",
        (
            (
                box,
                role,
                model,
                match(said["name"]) if said.get("real", 1) >= 0.5 else None,
                said["confidence"],
            )
            for _, box, model, answer in replies
            for said in [json.loads(answer)]
        ),
    )
    if role == First.name:
        _propose(catalog)


def _propose(catalog: Catalog) -> None:
    least = catalog.settings.consensus
    catalog.execute("UPDATE boxes SET proposed = NULL WHERE proposed IS NOT NULL")
    catalog.execute(
        "UPDATE boxes SET proposed = named.label FROM ("
        " SELECT box, votes.label, count(*) OVER (PARTITION BY votes.label) AS in_class,"
        "  count(*) OVER (PARTITION BY votes.label, year) AS in_cell"
        " FROM votes JOIN boxes ON boxes.id = box JOIN photos ON photos.id = photo"
        " WHERE role = 'first' AND coalesce(boxes.dropped, 'review') = 'review'"
        ") AS named WHERE boxes.id = box AND in_class >= ? AND in_cell >= ?",
        (least.min_class, least.min_cell),
    )
