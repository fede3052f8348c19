"""Raters' verdicts, and the label that their majority sets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._shared.errors import InputError
from .boxes import JOINED
from .catalog import Catalog
from .columns import FILTERED
from .rules import judge

# A rater sees the label as it was before any verdict, so that no one sees another's.
SHOWN = "coalesce(given, agreed)"


class Verdict(NamedTuple):
    """`correct` is None to take a verdict back. `queue` is set once its whole page is judged."""

    box: int
    shown: str
    correct: bool | None
    correction: str | None = None
    queue: str | None = None


def record(catalog: Catalog, rater: str, verdicts: Sequence[Verdict]) -> None:
    """Store all or none, on disk before it returns."""
    catalog.execute("BEGIN IMMEDIATE")
    for verdict in verdicts:
        photo, shown = catalog.execute(
            f"SELECT photo, {SHOWN} FROM boxes WHERE id = ?", [verdict.box]
        ).fetchone()
        if shown != verdict.shown:
            raise InputError("A label has changed since the page was loaded. Load it again.")
        catalog.execute("DELETE FROM verdicts WHERE box = ? AND rater = ?", (verdict.box, rater))
        if verdict.correct is not None:
            catalog.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", (rater, *verdict))
        _settle(catalog, verdict.box, shown)
        judge(catalog, [photo])
    catalog.database.commit()


def _settle(catalog: Catalog, box: int, shown: str) -> None:
    """If most raters flag it, it takes the label that most of those give, or else is rejected."""
    votes = catalog.execute(
        "SELECT rater, correct, correction FROM verdicts WHERE box = ? AND shown = ? "
        "ORDER BY rater",
        (box, shown),
    ).fetchall()
    against = [correction for _, correct, correction in votes if not correct]
    flagged, named = 2 * len(against) > len(votes), Counter(filter(None, against))
    corrected = next((name for name, n in named.items() if flagged and 2 * n > named.total()), None)
    raters = (
        "raters: " + ", ".join(rater for rater, _, name in votes if name == corrected)
        if corrected
        else None
    )
    catalog.execute(
        "UPDATE boxes SET corrected = ?, raters = ?, rejected = ? WHERE id = ?",
        (corrected, raters, shown if flagged and not corrected else None, box),
    )


def all_verdicts(catalog: Catalog) -> Iterator[tuple[int, str, bool, str | None]]:
    """The box, label, judgement and queue of each verdict that stands, by box."""
    return catalog.execute(
        "SELECT box, shown, correct, queue FROM verdicts JOIN boxes ON id = box "
        f"WHERE shown = {SHOWN} ORDER BY box"
    )


def reviewable(catalog: Catalog) -> Iterator[tuple[int, str, int, float | None]]:
    """Each box's id, label and year, and its least sure vote; below 0 if that is against it."""
    sureness = f"iif(votes.label IS {SHOWN}, confidence, -confidence)"
    return catalog.pages(
        f"""SELECT boxes.id, {SHOWN}, year, (SELECT min({sureness}) FROM votes WHERE box = boxes.id)
        FROM {JOINED}
        WHERE boxes.id > ? AND {SHOWN} IS NOT NULL AND {FILTERED.sql} ORDER BY boxes.id"""
    )


def judged_by(catalog: Catalog, rater: str, queue: str | None) -> Iterator[int]:
    rows = catalog.execute(
        f"SELECT box FROM verdicts JOIN boxes ON id = box WHERE rater = ? AND shown = {SHOWN} "
        "AND (?2 IS NULL OR queue = ?2)",
        (rater, queue),
    )
    return (box for (box,) in rows)


def card(catalog: Catalog, box: int, rater: str) -> dict[str, Any]:
    """What a rater is shown of a box, with their own verdict."""
    label, year, title = catalog.execute(
        f"SELECT {SHOWN}, year, title FROM {JOINED} WHERE boxes.id = ?", [box]
    ).fetchone()
    own = catalog.execute(
        "SELECT correct, correction, queue FROM verdicts WHERE box = ? AND rater = ? AND shown = ?",
        (box, rater, label),
    ).fetchone()
    verdict = own and {"correct": bool(own[0]), "correction": own[1], "queue": own[2]}
    return {"id": box, "label": label, "year": year, "title": title, "verdict": verdict}
