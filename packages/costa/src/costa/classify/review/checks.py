"""Logs the user's checks, and teaches a labeller what they add up to."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..._shared.review.log import Entry, decide
from ...inputs.items import Item
from ..labelling.labeller import Labeller
from ..labels import Label

# Who gives a check, in a table or on the page, unless they give a name.
RATER = "me"
TABLE = "table"  # in place of the queue, for a check that did not come from the page
AUDIT = "audit"  # the blind queue. Its subjects start with this word, and are never learned


def by_subject(log: Sequence[Entry]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in log:
        found[entry.subject].append(entry)
    return dict(found)


def take_checks(labeller: Labeller, entries: Sequence[Entry], items: Mapping[str, Item]) -> None:
    """Log all of the entries or none. `items` has their subjects, by key."""
    examples, logged = labeller.knowledge.examples, by_subject(labeller.log)
    subjects = dict.fromkeys(e.subject for e in entries if not e.subject.startswith(AUDIT))
    # An example comes back if the check that overruled it is undone.
    first = [
        Entry(key, RATER, "verdict", label=examples[key].name, queue=TABLE)
        for key in subjects
        if key in examples and key not in logged
    ]
    log = [*labeller.log, *first, *entries]
    logged = by_subject(log)
    labels = {key: decide(logged[key]).label for key in subjects}
    shown = [
        (label, items.get(key) or labeller.example(key)) for key, label in labels.items() if label
    ]
    withdrawn = [key for key, label in labels.items() if not label]
    labeller.classes.add(shown=shown, as_corrections=True, withdrawn=withdrawn)
    labeller.log = log


def unchecked(labels: Sequence[Label]) -> list[int]:
    """The positions of the labels that are the model's own. A check gives its whole event away."""
    checked = {label.event for label in labels if label.corrected} - {None}
    return [i for i, x in enumerate(labels) if not x.corrected and x.event not in checked]


def audit_sample(labels: Sequence[Label], size: int, seed: int) -> list[Label]:
    """A simple random sample of the model's labels. A photo's content alone sets its place."""
    own = {labels[i].photo: labels[i] for i in unchecked(labels)}
    order = sorted(own, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
    return [own[key] for key in order[:size]]


def audited(log: Sequence[Entry], labels: Sequence[Label]) -> dict[int, str]:
    """The true label that the audit gave each photo, by its position."""
    logged = by_subject(log)
    found = {i: decide(logged.get(AUDIT + x.photo, [])).label for i, x in enumerate(labels)}
    return {i: name for i, name in found.items() if name}
