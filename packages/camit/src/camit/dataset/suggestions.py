"""What models take the unlabelled boxes for, and the bulk acceptance of the sure ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._shared.review.log import Entry, ruling
from .._shared.vision.images import Corners
from .boxes import KEPT
from .catalog import Catalog
from .rules import judge
from .verdicts import NONE, append, entries_of, settle, settle_all

# The kept boxes, and those that raters put in no class, which teach what that looks like.
IN_THE_POOL = "(boxes.dropped IS NULL OR outside AND boxes.dropped = 'review')"
_CLASSES = "suggested classes"  # the note of the class list that was last given
_ENCODERS = "suggest encoders"  # the note of every encoder that has made suggestions
_SAME_OBJECT_IOU = 0.5
# A suggestion stays as it is once a rater has built on it, or while it waits for its audit.
_FROZEN = "(offer IS NOT NULL OR (SELECT vouched IS NOT NULL FROM boxes WHERE id = box))"


class Suggestion(NamedTuple):
    box: int
    label: str
    confidence: float
    model: str


class Audit(NamedTuple):
    """The open offer: its size, the sampled boxes that wait, and the verdicts on the others."""

    offered: int
    waiting: list[int]
    judged: int
    wrong: int


def listed_classes(catalog: Catalog) -> list[str]:
    """The class list that `suggest` was last given, or else that of the settings, if any."""
    settings = catalog.settings
    written = settings.class_names() if settings.classes else []
    remembered = catalog.note(_CLASSES)
    # A list that was given stands until the settings file's own list changes.
    if remembered and remembered["settings"] == written:
        return list(remembered["given"])
    return written


def remember_classes(catalog: Catalog, classes: Sequence[str]) -> None:
    written = catalog.settings.class_names() if catalog.settings.classes else []
    catalog.set_note(_CLASSES, {"given": list(classes), "settings": written})


def teaching_labels(catalog: Catalog) -> dict[int, str]:
    """The labels to learn from: raters', imported and agreed ones, but no accepted suggestion."""
    label = "iif(outside, :none, coalesce(corrected, given, agreed))"
    query = f"SELECT id, {label} FROM boxes WHERE {label} IS NOT NULL"
    return dict(catalog.execute(query, {"none": NONE}))


def predicted_new(catalog: Catalog, encoder: str) -> dict[int, Suggestion]:
    """The boxes that a deployed model called new, by the predictions that were imported.

    Such a suggestion names the table that it came from, where `suggest` names its `encoder`.
    """
    own = {encoder, *(catalog.note(_ENCODERS) or ())}
    catalog.set_note(_ENCODERS, sorted(own))
    return {s.box: s for s in all_suggestions(catalog) if s.label == NONE and s.model not in own}


def rule_out_flagged(catalog: Catalog) -> list[tuple[int, str]]:
    """Remember each suggestion that raters rejected. Returns every box with such a class."""
    catalog.execute(
        """INSERT OR IGNORE INTO ruled_out
        SELECT box, suggested FROM suggestions JOIN boxes ON id = box WHERE rejected = suggested"""
    )
    return catalog.execute("SELECT box, class FROM ruled_out").fetchall()


def store(catalog: Catalog, in_order: Iterable[Suggestion]) -> int:
    """Store suggestions for unlabelled boxes, in the order in which they should be reviewed.

    Returns how many were stored. Others that still wait for a verdict go on after them.
    """
    rule_out_flagged(catalog)
    first = catalog.one("SELECT coalesce(min(place), 0) FROM suggestions")
    rows = list(in_order)
    _start_afresh(catalog, rows)
    stored = catalog.execute_many(
        f"""INSERT INTO suggestions (box, suggested, confidence, model, place)
        SELECT ?1, ?2, ?3, ?4, ?5 FROM boxes WHERE id = ?1 AND label IS NULL AND outside IS NULL
        ON CONFLICT DO UPDATE SET (suggested, confidence, model, place) = (?2, ?3, ?4, ?5)
        WHERE NOT {_FROZEN}""",
        ((*row, place) for place, row in enumerate(rows, first - len(rows))),
    )
    settle_all(catalog)
    return int(stored.rowcount)


def _start_afresh(catalog: Catalog, rows: Sequence[Suggestion]) -> None:
    """Withdraw the verdicts on a suggestion that was ruled wrong, once there is another.

    They would freeze the box, and bring back the class that was overruled.
    """
    overruled = dict(
        catalog.execute(
            """SELECT box, suggested FROM suggestions JOIN boxes ON id = box
            WHERE rejected = suggested AND vouched AND label IS NULL AND disputed IS NULL
              AND offer IS NULL"""
        )
    )
    for box in (row.box for row in rows if overruled.get(row.box, row.label) != row.label):
        if ruling(entries := entries_of(catalog, box)):
            raters = {entry.rater for entry in entries}
            append(catalog, (Entry(str(box), rater, "withdrawal") for rater in sorted(raters)))
            settle(catalog, [box])


def all_suggestions(catalog: Catalog) -> Iterator[Suggestion]:
    rows = catalog.pages(
        "SELECT box, suggested, confidence, model FROM suggestions WHERE box > ? ORDER BY box"
    )
    return (Suggestion(*row) for row in rows)


def box_at(catalog: Catalog, photo: int, corners: Corners | None) -> int | None:
    """The box of a photo that a prediction is about: the one that it overlaps, or the main one."""
    rows = catalog.execute(
        "SELECT id, x1, y1, x2, y2 FROM boxes WHERE photo = ? AND origin <> 'replaced' "
        "ORDER BY dropped IS NOT NULL, origin <> 'main', id",
        [photo],
    ).fetchall()
    if corners is None:
        return int(rows[0][0])
    overlaps = {box: _iou(own, corners) for box, *own in rows if own[0] is not None}
    if not overlaps:  # the photo is one box
        return int(rows[0][0])
    best = max(overlaps, key=overlaps.__getitem__)
    return best if overlaps[best] >= _SAME_OBJECT_IOU else None


def _iou(a: Sequence[float], b: Sequence[float]) -> float:
    width = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height / (areas - width * height)


def acceptable(catalog: Catalog) -> list[tuple[int, float]]:
    """The box and confidence of each suggestion of a class that no one has seen, surest first."""
    return catalog.execute(
        f"""SELECT box, confidence FROM suggestions JOIN boxes ON id = box
        WHERE {KEPT} AND label IS NULL AND suggested <> ? AND judged IS NULL
        ORDER BY confidence DESC, box""",
        [NONE],
    ).fetchall()


def offer(catalog: Catalog, boxes: Sequence[int], sample: Sequence[int]) -> None:
    for part, chosen in (("rest", boxes), ("sample", sample)):
        catalog.execute_many(
            "UPDATE suggestions SET offer = ? WHERE box = ?", ((part, box) for box in chosen)
        )


def withdraw_offer(catalog: Catalog) -> None:
    catalog.execute("UPDATE suggestions SET offer = NULL WHERE offer IS NOT NULL")


def audit_of_offer(catalog: Catalog) -> Audit | None:
    """A sampled suggestion is wrong if the raters' outcome is, or if they dispute it."""
    offered = catalog.one("SELECT count(*) FROM suggestions WHERE offer IS NOT NULL")
    sample = catalog.execute(
        """SELECT box,
               label IS NOT NULL OR judged IS NOT NULL,
               label IS NOT suggested OR disputed IS NOT NULL OR outside IS NOT NULL
        FROM suggestions JOIN boxes ON id = box
        WHERE offer = 'sample' AND coalesce(dropped, 'review') = 'review'"""
    ).fetchall()
    waiting = [box for box, judged, _ in sample if not judged]
    wrong = sum(is_wrong for _, judged, is_wrong in sample if judged)
    return Audit(offered, waiting, len(sample) - len(waiting), wrong) if offered else None


def accept_offer(catalog: Catalog, audit: str) -> int:
    """Make labels of the offered suggestions that no rater has judged. Returns how many."""
    accepted = catalog.execute(
        """UPDATE boxes
        SET accepted = suggested, accepted_by = printf('model: %s, accepted %s', model, ?)
        FROM suggestions
        WHERE id = box AND offer IS NOT NULL AND label IS NULL AND judged IS NULL""",
        [audit],
    ).rowcount
    withdraw_offer(catalog)
    judge(catalog)
    return int(accepted)
