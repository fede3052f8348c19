"""Trains a student on each teacher's labels, and one on existing labels (appendix A.3, step 6)."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.vision.embedder import Embedder
from ..dataset.boxes import FILTERED, JOINED, Box, boxes
from ..dataset.catalog import Catalog
from ..dataset.features import embed_boxes
from ..dataset.settings import Section
from ..listing import Listing
from ..stages.stage import Stage
from . import votes
from .consensus import TEACHERS, count_votes

FOLDS = 5
_SHOWN_MISTAKES = 20
_SECOND = "(SELECT label FROM votes WHERE box = boxes.id AND role = 'second')"
_NAMED_BY_BOTH = f"given IS NULL AND proposed IS NOT NULL AND {_SECOND} IS NOT NULL"
_OWN_LABEL = "coalesce(corrected, given, accepted)"
# For each student: the label that it learns, and the boxes that it learns it on. Raters' labels
# come before any other.
_LESSONS = {
    "first student": ("coalesce(corrected, proposed)", _NAMED_BY_BOTH),
    "second student": (f"coalesce(corrected, {_SECOND})", _NAMED_BY_BOTH),
    "student": (_OWN_LABEL, f"{_OWN_LABEL} IS NOT NULL"),
}


class StudentSettings(Section):
    method: Literal["head", "deit"] = "head"
    """A "head" on frozen embeddings takes seconds; "deit" is the paper's fine-tuning."""
    encoder: str = ""
    """If empty, the data set's. For "deit", a MoCo checkpoint or a timm model."""
    epochs: Annotated[int, Field(ge=1)] = 150
    """For "deit" only, like the batch size."""
    batch_size: Annotated[int, Field(ge=2)] = 512


class Mistake(NamedTuple):
    """A label that its student is sure to be wrong."""

    box: int
    path: str
    label: str
    suggested: str
    confidence: float


def _lesson(catalog: Catalog, student: str) -> list[Box]:
    """The boxes that a student learns from, with the labels that it is taught. None is flagged."""
    label, which = _LESSONS[student]
    which = f"{FILTERED} AND outside IS NULL AND coalesce(rejected <> label, 1) AND {which}"
    taught = dict(catalog.execute(f"SELECT id, {label} FROM boxes WHERE {which}"))
    return [box._replace(label=taught[box.id]) for box in boxes(catalog, which) if box.id in taught]


def assign_folds(groups: Sequence[str], labels: Sequence[str]) -> np.ndarray:
    """A fold for each row. A group stays whole, and a class's groups are spread over the folds."""
    own = dict(zip(groups, labels, strict=True))
    order = sorted(own, key=lambda group: (own[group], hashlib.sha256(group.encode()).digest()))
    fold = {group: i % FOLDS for i, group in enumerate(order)}
    return np.array([fold[group] for group in groups])


class Students(Stage):
    """Predicts each crop with a model that was not trained on it, and lists likely mistakes."""

    name = "students"
    help = "Train students on the teachers' labels; on imported ones, list the likely mistakes."
    sections = {"students": StudentSettings}
    paper = {"students": {"method": "deit", "encoder": "moco"}}

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> Listing:
        for teacher in TEACHERS:  # the class list or the least counts may have changed
            count_votes(catalog, teacher)
        rows = []
        for student in _LESSONS:
            training = _lesson(catalog, student)
            enough = len({box.group for box in training}) >= FOLDS
            cast = self._vote(training, catalog.folder) if enough else []
            votes.replace_votes(catalog, student, cast)
            if cast:
                catalog.begin_stage(self.name, self.settings.students.model_dump())
                given = {box.id: box.label for box in training}
                agreement = sum(given[vote.box] == vote.label for vote in cast) / len(cast)
                rows.append([student, f"{len(cast):,}", percent(agreement)])
            catalog.commit(self.name)
        if not rows:
            raise InputError(
                f"Students need labels on {FOLDS} or more photos or groups. Import some, or see "
                "what `camit label` gave."
            )
        summary = ResultTable("Students", ["Student", "Crops", "Agrees with its labels, %"], rows)
        return _with_mistakes(catalog, summary)

    def _vote(self, boxes: list[Box], folder: Path) -> list[votes.Vote]:
        own = self.settings.students
        settings = own.model_copy(update={"encoder": own.encoder or self.settings.encoder})
        if settings.method == "head":
            features = embed_boxes(boxes, Embedder(settings.encoder, device=self.device))
            boxes = features.boxes  # unreadable photos are left out
        labels = [box.label for box in boxes]
        names, y = np.unique(labels, return_inverse=True)
        folds = assign_folds([box.group for box in boxes], labels)
        if settings.method == "head":
            from .heads import calibrated, head_scores, with_years

            x = with_years(features.embedding, features.year)
            probabilities = calibrated(head_scores(x, y, folds, self.device), y)
        else:
            from .deit import deit_probabilities

            probabilities = deit_probabilities(
                boxes,
                y,
                folds,
                **settings.model_dump(exclude={"method"}),
                device=self.device,
                home=folder / "students",
            )
        model = f"{settings.method} on {settings.encoder}"
        return [
            votes.Vote(box.id, model, str(names[p.argmax()]), float(p.max()))
            for box, p in zip(boxes, probabilities, strict=True)
            if p.any()
        ]


def _with_mistakes(catalog: Catalog, summary: ResultTable) -> Listing[dict[str, Any]]:
    """Among imported and accepted labels that no rater has corrected, the surest first."""
    doubted = catalog.execute(
        f"""SELECT box, path, {_OWN_LABEL}, votes.label, confidence
        FROM {JOINED} JOIN votes ON boxes.id = box
        WHERE role = 'student' AND votes.label <> {_OWN_LABEL} AND corrected IS NULL
          AND confidence >= ?
        ORDER BY confidence DESC""",
        [catalog.settings.consensus.students],
    )
    found = [Mistake(*row) for row in doubted]
    tables = [summary]
    if found:
        rows = [
            ["/".join(Path(m.path).parts[-3:]), m.label, m.suggested, percent(m.confidence)]
            for m in found[:_SHOWN_MISTAKES]
        ]
        columns = ["Photo", "Label", "Student", "Sure, %"]
        note = f"{len(found):,} in all; --json lists them, and `camit review` shows them first."
        tables.append(
            ResultTable("Likely mistakes among the labels", columns, rows, note, labels=3)
        )
    config = {"dataset": catalog.folder, **catalog.settings.students.model_dump()}
    finding = f"The students take {len(found):,} labels for likely mistakes."
    terms = {"Student": "A classifier that judges each crop without having seen it or its group."}
    results = [mistake._asdict() for mistake in found]
    return Listing(tables, config, results, summary=finding, terms=terms)
