"""Steps 4 and 6: a student for each teacher's labels, and one for imported labels."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.vision.embedder import Embedder
from ..catalog import Box, Catalog
from ..features import embed_boxes
from ..listing import Listing
from .heads import calibrated, head_scores, with_years

FOLDS = 5
_SHOWN = 20
_VOTE = "SELECT label FROM votes WHERE box = boxes.id AND role = '{}'"


def assign_folds(groups: Sequence[str], labels: Sequence[str]) -> np.ndarray:
    """A fold for each row. A group stays whole, and each class's groups are dealt out in turn."""
    own = dict(zip(groups, labels, strict=True))
    order = sorted(own, key=lambda group: (own[group], hashlib.sha256(group.encode()).digest()))
    fold = {group: i % FOLDS for i, group in enumerate(order)}
    return np.array([fold[group] for group in groups])


def students(catalog: Catalog, *, device: str = "auto") -> Listing:
    """Predict each crop by the fold that did not see it, and list likely mistakes of imports."""
    # Those that raters rejected take part too, or the labels would change with each verdict.
    kept = "coalesce(boxes.dropped, 'review') = 'review'"
    both = (
        f"{kept} AND given IS NULL AND proposed IS NOT NULL "
        f"AND ({_VOTE.format('second')}) IS NOT NULL"
    )
    lessons = {
        "first student": ("proposed", both),
        "second student": (f"({_VOTE.format('second')})", both),
        "student": ("given", f"{kept} AND given IS NOT NULL"),
    }
    rows = []
    for role, (source, where) in lessons.items():
        labels = dict(catalog.execute(f"SELECT id, {source} FROM boxes WHERE {where}"))
        boxes = [
            box._replace(label=labels[box.id])
            for box in catalog.any_boxes(where)
            if box.id in labels
        ]
        enough = len({box.group for box in boxes}) >= FOLDS
        votes = _predict(catalog, boxes, device) if enough else []
        model = f"{catalog.settings.students.method} on {catalog.settings.students.encoder}"
        catalog.execute("DELETE FROM votes WHERE role = ?", [role])
        catalog.database.executemany(
            "INSERT INTO votes VALUES (?, ?, ?, ?, ?)",
            [(box, role, model, *vote) for box, *vote in votes],
        )
        if votes:
            catalog.begin_stage("students", catalog.settings.students.model_dump())
            rows.append(
                [
                    role,
                    f"{len(votes):,}",
                    percent(np.mean([labels[box] == name for box, name, _ in votes]).item()),
                ]
            )
        catalog.commit("students")
    if not rows:
        raise InputError(
            f"Students need labels on {FOLDS} or more photos or groups. Import some, or see what "
            "`camit label` gave."
        )
    summary = ResultTable("Students", ["Student", "Crops", "Agrees with its labels, %"], rows)
    return _with_mistakes(catalog, summary)


def _predict(catalog: Catalog, boxes: list[Box], device: str) -> list[tuple[int, str, float]]:
    settings = catalog.settings.students
    if settings.method == "head":
        features = embed_boxes(boxes, Embedder(settings.encoder, device=device))
        boxes = features.boxes
    names, y = np.unique([box.label for box in boxes], return_inverse=True)
    folds = assign_folds([box.group for box in boxes], [box.label for box in boxes])
    if settings.method == "head":
        found = calibrated(
            head_scores(with_years(features.embedding, features.year), y, folds, device), y
        )
    else:
        from .deit import deit_probabilities

        found = deit_probabilities(boxes, y, folds, settings, device, catalog.folder / "students")
    return [
        (box.id, str(names[p.argmax()]), float(p.max()))
        for box, p in zip(boxes, found, strict=True)
        if p.any()
    ]


def _with_mistakes(catalog: Catalog, summary: ResultTable) -> Listing:
    found = catalog.execute(
        "SELECT box, path, given, votes.label, confidence FROM votes JOIN boxes ON boxes.id = box "
        "JOIN photos ON photos.id = photo WHERE role = 'student' AND votes.label <> given "
        "AND confidence >= ? ORDER BY confidence DESC",
        [catalog.settings.consensus.students],
    ).fetchall()
    rows = [
        [Path(*Path(path).parts[-3:]).as_posix(), given, ours, percent(p)]
        for _, path, given, ours, p in found[:_SHOWN]
    ]
    note = f"{len(found):,} in all; --json lists them, and `camit review` shows them first."
    mistakes = ResultTable(
        "Likely mistakes among imported labels",
        ["Photo", "Label", "Student", "Sure, %"],
        rows,
        note,
        labels=3,
    )
    results = [
        dict(zip(("box", "path", "label", "suggested", "confidence"), row, strict=True))
        for row in found
    ]
    config = {"dataset": catalog.folder, **catalog.settings.students.model_dump()}
    return Listing([summary, mistakes] if found else [summary], config, results)
