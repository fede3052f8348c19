"""Logs raters' verdicts, and sets the labels that follow from them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from .._shared.errors import InputError
from .._shared.review.log import Entry, Kind, decide, in_force, ruling, standing
from ..naming.names import NEW
from .boxes import FILTERED, JOINED
from .catalog import Catalog
from .rules import judge

NONE = "none of these"
# The label that a box came with, and what a rater judges. No rater sees another's correction.
PRIOR_LABEL = "coalesce(given, agreed, accepted)"
SHOWN = f"coalesce({PRIOR_LABEL}, (SELECT suggested FROM suggestions WHERE box = boxes.id), '')"
ENTRY = "CAST(box AS TEXT), rater, log.kind, shown, log.label, queue, step"
EARLIER = "earlier decisions"  # the note that the migration to the log leaves


class Dispute(NamedTuple):
    """`label` is what the box has meanwhile."""

    box: int
    path: str
    shown: str
    label: str | None


def record(catalog: Catalog, entries: Sequence[Entry]) -> None:
    """Store all or none, on disk before it returns."""
    if not catalog.database.in_transaction:
        catalog.execute("BEGIN IMMEDIATE")
    for entry in (entry for entry in entries if entry.kind != "undo"):
        if entry.shown != shown_label(catalog, int(entry.subject)):
            raise InputError("A label has changed since the page was loaded.")
        if entry.label and entry.label != entry.shown:
            check_class_name(entry.label)
    append(catalog, entries)
    settle(catalog, [int(entry.subject) for entry in entries])
    catalog.commit()


def append(catalog: Catalog, entries: Iterable[Entry]) -> None:
    catalog.execute_many(
        f"""INSERT INTO log (box, rater, kind, shown, label, queue, step, of_suggestion)
        SELECT id, ?2, ?3, ?4, ?5, ?6, ?7, {PRIOR_LABEL} IS NULL FROM boxes WHERE id = ?1""",
        entries,
    )


def check_class_name(name: str) -> None:
    if name.casefold() == NEW:
        raise InputError(
            f"A class cannot be called {name!r}: a model says that of what it does not know. "
            f"Give the class its own name, or say {NONE!r}."
        )


def shown_label(catalog: Catalog, box: int) -> str | None:
    """None if there is no such box."""
    return catalog.one(f"SELECT {SHOWN} FROM boxes WHERE id = ?", box)


def by_box(
    catalog: Catalog, where: str = "1", *values: object
) -> Iterator[tuple[int, list[Entry]]]:
    """Each box's entries that are in force, and bear on what it is shown as now.

    A class that a rater gave is about the crop, and holds whatever label the crop gets later. A
    flag or a confirmation is about one label, and goes with it.
    """
    rows = catalog.execute(
        f"""SELECT {ENTRY} FROM log JOIN boxes ON boxes.id = box
        WHERE {where} AND (shown = {SHOWN} OR log.kind IN ('undo', 'withdrawal')
            OR log.kind <> 'ruling' AND (log.label <> shown OR of_suggestion AND log.label = shown))
        ORDER BY box, log.id""",
        values,
    )
    for box, own in groupby(map(Entry._make, rows), lambda entry: entry.subject):
        yield int(box), in_force(list(own))


def entries_of(catalog: Catalog, box: int) -> list[Entry]:
    return dict(by_box(catalog, "box = ?", box)).get(box, [])


def settle(catalog: Catalog, boxes: Iterable[int]) -> None:
    """Set each box's label from its verdicts, and mark it if they are at odds."""
    photos = []
    for box in boxes:
        photo, prior, shown = catalog.execute(
            f"SELECT photo, {PRIOR_LABEL}, {SHOWN} FROM boxes WHERE id = ?", [box]
        ).fetchone()
        entries = entries_of(catalog, box)
        outcome = decide(entries, shown)
        words = list(filter(None, [*standing(entries).values(), ruling(entries)]))
        names_a_class = outcome.raters and outcome.label not in (None, NONE, "", prior)
        catalog.execute(
            "UPDATE boxes SET (corrected, raters, rejected, outside, disputed, judged, vouched) = "
            "(?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
            (
                outcome.label if names_a_class else None,
                f"raters: {', '.join(outcome.raters)}" if names_a_class else None,
                shown if outcome.label is None else None,
                bool(outcome.label == NONE and outcome.raters) or None,
                outcome.disputed or None,
                bool(words) or None,
                any(word.label for word in words) or None,
                box,
            ),
        )
        photos.append(photo)
    judge(catalog, photos)


def settle_all(catalog: Catalog) -> None:
    """After labels have changed under the verdicts."""
    settle(catalog, [box for (box,) in catalog.execute("SELECT DISTINCT box FROM log")])


def disputes(catalog: Catalog) -> list[Dispute]:
    """Those that wait to be settled."""
    rows = catalog.execute(
        f"""SELECT boxes.id, path, {SHOWN}, iif(boxes.dropped IS NULL, label, NULL)
        FROM {JOINED} WHERE disputed AND {FILTERED} ORDER BY boxes.id"""
    )
    return [Dispute(*row) for row in rows]


def keep_earlier_decisions(catalog: Catalog) -> None:
    """End the migration. Where the log gives another outcome, the old one becomes a ruling."""
    for box, entries in list(by_box(catalog)) if catalog.note(EARLIER) else ():
        shown, label, raters, disputed = catalog.execute(
            f"""SELECT {SHOWN}, CASE WHEN outside THEN ? WHEN corrected IS NOT NULL THEN corrected
                WHEN rejected IS NULL THEN {SHOWN} END, substr(raters, 9), disputed IS NOT NULL
            FROM boxes WHERE id = ?""",
            (NONE, box),
        ).fetchone()
        outcome = decide(entries, shown)
        if (outcome.label, outcome.disputed) != (label, disputed):
            agreeing = [e.rater for e in standing(entries).values() if e.label == label]
            kind: Kind = "interim" if disputed else "ruling"
            append(catalog, [Entry(str(box), raters or ", ".join(agreeing), kind, shown, label)])
