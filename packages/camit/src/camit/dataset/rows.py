"""A data set's boxes as plain records, for programs."""

from collections.abc import Iterator
from typing import TypedDict

from .boxes import JOINED, KEPT, group_of
from .catalog import Catalog


class Row(TypedDict):
    """One box.

    Attributes:
        box: Its id, which `give_verdicts` takes.
        path: Its photo's file.
        corners: Left, top, right and bottom in pixels; None for the whole photo.
        label: None if it has none. `labelled_by` says where it comes from.
        year: When the photo was taken. `date` is the day or the month, if that is known.
        group: Photos of one object or one owner, which a split keeps together.
        split: ``train``, ``test`` or None.
        suggestion: A model's guess, or ``none of these``, with its `confidence`.
        review_place: From 0, its suggestion's place in the review; None once it has a verdict.
        dropped: The stage that drops it, with the `reason`; None if it is kept.
    """

    box: int
    path: str
    corners: tuple[float, float, float, float] | None
    label: str | None
    labelled_by: str | None
    year: int
    date: str | None
    group: str
    split: str | None
    suggestion: str | None
    confidence: float | None
    review_place: int | None
    dropped: str | None
    reason: str | None


def rows(catalog: Catalog, *, dropped: bool) -> Iterator[Row]:
    waiting = catalog.execute(
        """SELECT box FROM suggestions
        WHERE place IS NOT NULL AND box NOT IN (SELECT id FROM boxes WHERE judged)
        ORDER BY place"""
    )
    places = {box: place for place, (box,) in enumerate(waiting)}
    found = catalog.pages(
        f"""SELECT boxes.id, path, "group", x1, y1, x2, y2, label, labelled_by, year, date, split,
               suggested, confidence, boxes.dropped, boxes.reason
        FROM {JOINED} LEFT JOIN suggestions ON box = boxes.id
        WHERE boxes.id > ? AND {"1" if dropped else KEPT} ORDER BY boxes.id"""
    )
    for box, path, group, x1, y1, x2, y2, *rest in found:
        label, labelled_by, year, date, split, suggestion, confidence, stage, reason = rest
        yield Row(
            box=box,
            path=str(catalog.folder / path),
            corners=None if x1 is None else (x1, y1, x2, y2),
            label=label,
            labelled_by=labelled_by,
            year=year,
            date=date,
            group=group_of(path, group),
            split=split,
            suggestion=suggestion,
            confidence=confidence,
            review_place=None if label else places.get(box),
            dropped=stage,
            reason=reason,
        )
