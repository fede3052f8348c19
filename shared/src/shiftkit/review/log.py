"""Verdicts are entries in a log, from which none is removed. This says what they add up to."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

Kind = Literal["verdict", "pass", "withdrawal", "ruling", "interim", "undo"]


class Entry(NamedTuple):
    """What one rater said of one subject, such as a crop or a frame.

    Attributes:
        kind: A ``verdict`` is given on the card itself, and a ``pass`` by "The rest are right". A
            ``withdrawal`` takes back the rater's earlier entries. A ``ruling`` settles a dispute,
            and an ``interim`` one holds a label until anyone speaks again. An ``undo`` cancels the
            entries of its `step`.
        shown: The label that the subject came with; empty if it had none.
        label: What the rater takes it for. None says only that `shown` is wrong.
        queue: Where the card was.
        step: Names the entries that were made together, and are undone together.
    """

    subject: str
    rater: str
    kind: Kind
    shown: str = ""
    label: str | None = None
    queue: str = ""
    step: str = ""


class Outcome(NamedTuple):
    """`label` is None if the raters name no class. `raters` are those who give it that label."""

    label: str | None
    raters: list[str]
    disputed: bool = False


def in_force(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that have not been undone."""
    undone = {entry.step for entry in entries if entry.kind == "undo"}
    return [entry for entry in entries if entry.step not in undone]


def standing(entries: Sequence[Entry]) -> dict[str, Entry]:
    """Each rater's latest word on one subject. A pass never replaces a verdict."""
    latest: dict[str, Entry] = {}
    for entry in in_force(entries):
        has_verdict = entry.rater in latest and latest[entry.rater].kind == "verdict"
        if entry.kind == "withdrawal":
            latest.pop(entry.rater, None)
        elif entry.kind == "verdict" or (entry.kind == "pass" and not has_verdict):
            latest[entry.rater] = entry
    return latest


def ruling(entries: Sequence[Entry]) -> Entry | None:
    """The latest ruling on one subject."""
    return next((e for e in reversed(in_force(entries)) if e.kind == "ruling"), None)


def decide(entries: Sequence[Entry], shown: str | None = None) -> Outcome:
    """A majority decides, and passes count only where nobody gave a verdict.

    If most are against the label that is `shown`, the class that most of them name takes its place.
    Any disagreement is a dispute. A ruling ends that, until someone gives another verdict.

    >>> decide([Entry("1", "ada", "verdict", "van", "bus"), Entry("1", "bo", "pass", "van", "van")])
    Outcome(label='bus', raters=['ada'], disputed=True)
    """
    entries = in_force(entries)
    if entries and entries[-1].kind == "interim":
        return Outcome(entries[-1].label, [entries[-1].rater], disputed=True)
    if ruled := ruling(entries):
        since = standing(entries[entries.index(ruled) :]).values()
        reopened = any(e.kind == "verdict" and e.label != ruled.label for e in since)
        return Outcome(ruled.label, [ruled.rater], reopened)

    words = list(standing(entries).values())
    counted = [word for word in words if word.kind == "verdict"] or words
    votes = Counter(word.label for word in counted)
    label = shown
    if shown is None or 2 * votes[shown] < votes.total():
        named = [(count, name) for name, count in votes.items() if name not in (None, shown)]
        leaders = [name for count, name in named if count == max(named)[0]]
        label = leaders[0] if len(leaders) == 1 else None
    disputed = len({word.label for word in words}) > 1
    return Outcome(label, sorted(word.rater for word in words if word.label == label), disputed)
