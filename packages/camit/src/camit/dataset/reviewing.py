"""What the review reads: the boxes of each queue, a box's card, and the verdicts to sum up."""

from collections.abc import Iterator
from typing import NamedTuple

from .boxes import FILTERED, JOINED
from .catalog import Catalog
from .suggestions import NONE
from .verdicts import PRIOR_LABEL, SHOWN

# After any of these, the labels or the votes may differ.
_LABELLING = "'import', 'suggest', 'accept', 'first', 'second', 'students', 'consensus'"


class Card(NamedTuple):
    """`confidence` and `model` are its suggestion's, if that is what is shown."""

    shown: str
    year: int
    title: str | None
    labelled: bool
    confidence: float | None
    model: str | None


class Judgement(NamedTuple):
    """One rater's verdict on a label, with the ruling on that box if there is one."""

    box: int
    label: str
    rater: str
    correct: bool
    queue: str | None
    audited: bool | None  # `correct` as it was in the random audit
    ruled_correct: bool | None


class Dispute(NamedTuple):
    box: int
    path: str
    shown: str
    label: str | None


def revision(catalog: Catalog) -> float:
    """A number that changes whenever a stage has changed what there is to review."""
    return float(catalog.one(f"SELECT total(seconds) FROM stages WHERE name IN ({_LABELLING})"))


def reviewable(catalog: Catalog) -> Iterator[tuple]:
    """For each box that the filters keep, in a plain tuple since there may be millions:

    its id, what is shown, its year, whether that is a label, the confidence of its least sure
    vote (below 0 if that is against the label), and its suggestion's place and offer.
    """
    sureness = f"iif(votes.label IS {PRIOR_LABEL}, votes.confidence, -votes.confidence)"
    return catalog.pages(
        f"""SELECT boxes.id, coalesce({PRIOR_LABEL}, suggested, ''), year,
               {PRIOR_LABEL} IS NOT NULL,
               (SELECT min({sureness}) FROM votes WHERE votes.box = boxes.id), place, offer
        FROM {JOINED} LEFT JOIN suggestions ON suggestions.box = boxes.id
        WHERE boxes.id > ? AND {FILTERED} ORDER BY boxes.id"""
    )


def judged_by(catalog: Catalog, rater: str) -> list[tuple[int, bool]]:
    """The box of each of a rater's verdicts on what is shown now, and whether it was audited."""
    return catalog.execute(
        f"SELECT box, audited IS NOT NULL FROM verdicts JOIN boxes ON id = box "
        f"WHERE rater = ? AND shown = {SHOWN}",
        [rater],
    ).fetchall()


def card(catalog: Catalog, box: int) -> Card:
    row = catalog.execute(
        f"""SELECT {SHOWN}, year, title, {PRIOR_LABEL} IS NOT NULL, confidence, model
        FROM {JOINED} LEFT JOIN suggestions ON suggestions.box = boxes.id WHERE boxes.id = ?""",
        [box],
    ).fetchone()
    return Card(*row)


def raters_classes(catalog: Catalog) -> set[str]:
    """Every class that a rater has given."""
    rows = catalog.execute(
        "SELECT correction FROM verdicts WHERE correction IS NOT NULL "
        "UNION SELECT correction FROM rulings WHERE correction IS NOT NULL"
    )
    return {name for (name,) in rows} - {NONE}


def relabelled(catalog: Catalog) -> list[tuple[int, str, int, bool]]:
    """Each box that raters put in another class: that class, its year, and if it had a label."""
    label = "iif(outside, :none, corrected)"
    return catalog.execute(
        f"""SELECT boxes.id, {label}, year, {PRIOR_LABEL} IS NOT NULL FROM {JOINED}
        WHERE boxes.id IN (
            SELECT box FROM verdicts WHERE NOT correct OR of_suggestion
            UNION SELECT box FROM rulings
        ) AND {label} <> {SHOWN} ORDER BY boxes.id""",
        {"none": NONE},
    ).fetchall()


def count_disputes(catalog: Catalog) -> int:
    return int(catalog.one(f"SELECT count(*) FROM {JOINED} WHERE disputed AND {FILTERED}"))


def disputes(catalog: Catalog) -> list[Dispute]:
    """Those that wait to be settled, each with the label that it has meanwhile."""
    rows = catalog.execute(
        f"""SELECT boxes.id, path, {SHOWN}, iif(boxes.dropped IS NULL, label, NULL)
        FROM {JOINED} WHERE disputed AND {FILTERED} ORDER BY boxes.id"""
    )
    return [Dispute(*row) for row in rows]


def settled(catalog: Catalog) -> list[int]:
    return [box for (box,) in catalog.execute("SELECT box FROM rulings ORDER BY box")]


def judgements(catalog: Catalog) -> list[Judgement]:
    """The verdicts on what is shown now, by box. A name for a bare crop judges nothing."""
    rows = catalog.execute(
        f"""SELECT verdicts.box, verdicts.shown, verdicts.rater, verdicts.correct, queue,
               audited, rulings.correct
        FROM verdicts JOIN boxes ON id = verdicts.box
        LEFT JOIN rulings ON rulings.box = id AND rulings.shown = verdicts.shown
        WHERE verdicts.shown = {SHOWN} AND verdicts.shown <> '' ORDER BY verdicts.box"""
    )
    return [Judgement(*row) for row in rows]


def has_verdicts(catalog: Catalog) -> bool:
    return bool(catalog.one("SELECT 1 FROM verdicts"))
