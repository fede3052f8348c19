"""What ``camit review`` shows of a data set, and where its verdicts go."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from .._shared.errors import InputError
from .._shared.review.log import Entry, standing
from .._shared.review.source import (
    DISPUTE,
    PAGE,
    Card,
    Line,
    Overview,
    Part,
    Queue,
    Source,
    framed,
    raters_words,
)
from ..annotate.votes import votes_on
from ..dataset import verdicts
from ..dataset.boxes import JOINED, one_box
from ..dataset.catalog import FILE, Catalog
from ..dataset.pixels import open_photo
from ..dataset.verdicts import ENTRY, NONE, PRIOR_LABEL, SHOWN
from ..pipeline.labelling import rename
from ..pipeline.opening import open_catalog
from .queues import Queues, revision

TOKEN = "CAMIT_REVIEW_TOKEN"
_FLAG = "Flag every photo whose label is wrong."
_TABS = {
    "sure": ("Audit of sure ones", f"A random sample. {_FLAG} Then run camit accept again."),
    "suggest": ("Suggestions", "The least sure first. Change the wrong ones, then suggest again."),
    "cell": ("By class and year", "Flag every photo that is not of this class."),
    "audit": ("Random audit", f"A random sample, the same for every rater. {_FLAG}"),
    "doubt": ("Most doubtful", f"The labels that the models doubt most come first. {_FLAG}"),
    DISPUTE: ("Disputed", "Raters disagree on these. Your choice settles each."),
}
_BLIND = ("audit", "sure")  # random samples, which show no model's view
_ROLES = {"first": "Teacher 1", "second": "Teacher 2", "student": "Student"}
_ROLES |= {"first student": "Student 1", "second student": "Student 2"}


class Crops(Source):
    """Each card is one box. Every call opens the catalogue, so other commands can run meanwhile."""

    can_flag = True

    def __init__(self, dataset: Path) -> None:
        self.dataset = dataset
        with open_catalog(dataset) as catalog:
            self._queues = Queues(catalog)
        place = ascii((dataset.resolve(), (dataset / FILE).stat().st_ino))
        self.identity = hashlib.sha256(place.encode()).hexdigest()[:16]

    def overview(self, rater: str) -> Overview:
        with open_catalog(self.dataset) as catalog:
            queues = [queue for queue, _ in self._listed(catalog, rater)]
            return Overview(catalog.folder.name, queues, self._queues.classes(catalog), [NONE])

    def cards(self, rater: str, queue: str, start: int) -> list[Card]:
        with open_catalog(self.dataset) as catalog:
            for found, order in self._listed(catalog, rater):
                if found.key == queue:
                    boxes = self._queues.ids[order[start : start + PAGE]].tolist()
                    return [_card(catalog, box, rater, found) for box in boxes]
        return []

    def picture(self, subject: str, *, whole: bool) -> Image.Image:
        with open_catalog(self.dataset) as catalog:
            box = one_box(catalog, self._box(subject))
        if not (box and box.crop.path.is_file()):
            raise InputError("This photo is gone. If the photos moved, run camit relink.")
        return framed(open_photo(box), box.crop.corners, whole=whole)

    def length(self) -> int:
        with open_catalog(self.dataset) as catalog:
            return int(catalog.one("SELECT coalesce(max(id), 0) FROM log"))

    def since(self, length: int) -> list[Entry]:
        return self._entries("id > ?", length)

    def last_step(self, rater: str) -> list[Entry]:
        undone = "SELECT step FROM log WHERE kind = 'undo'"
        steps = f"SELECT step FROM log WHERE rater = ?1 AND step <> '' AND step NOT IN ({undone})"
        return self._entries(f"rater = ?1 AND step = ({steps} ORDER BY id DESC LIMIT 1)", rater)

    def append(self, entries: Sequence[Entry]) -> None:
        for entry in (entry for entry in entries if entry.kind != "undo"):
            self._box(entry.subject)
        with open_catalog(self.dataset) as catalog:
            verdicts.record(catalog, entries)

    def rename(self, old: str, new: str) -> None:
        rename(self.dataset, old, new)

    def _box(self, subject: str) -> int:
        if not (subject.isdecimal() and len(subject) < 19 and int(subject) in self._queues):
            raise InputError("There is no such box.")
        return int(subject)

    def _entries(self, where: str, value: object) -> list[Entry]:
        with open_catalog(self.dataset) as catalog:
            rows = catalog.execute(f"SELECT {ENTRY} FROM log WHERE {where} ORDER BY id", [value])
            return list(map(Entry._make, rows))

    def _listed(self, catalog: Catalog, rater: str) -> list[tuple[Queue, np.ndarray]]:
        """Each queue, with the positions of the boxes that it shows this rater."""
        if self._queues.revision != revision(catalog):
            self._queues = Queues(catalog)
        done, orders = self._queues.done(catalog, rater), self._queues.orders(catalog)
        listed = []
        for key, (tab, task) in _TABS.items():
            if key != "cell":
                left = orders[key][~done.get(key, done[""])[orders[key]]]
                queue = Queue(key, tab, task, "", len(orders[key]), len(left))
                queue.can_pass = key != DISPUTE
                listed.append((queue, left))
                continue
            for (label, year), order in sorted(self._queues.cells(catalog).items()):
                counts = len(order), int(np.sum(~done[""][order]))
                queue = Queue(f"cell {year} {label}", tab, task, f"{label}, {year}", *counts)
                queue.keeps_done, queue.label = True, label
                listed.append((queue, order))
        return listed


def _card(catalog: Catalog, box: int, rater: str, queue: Queue) -> Card:
    """Only a disputed card shows other raters. In a cell, a crop may be there by a correction."""
    shown, year, title, is_label, confidence = catalog.execute(
        f"""SELECT {SHOWN}, year, title, {PRIOR_LABEL} IS NOT NULL, confidence
        FROM {JOINED} LEFT JOIN suggestions ON suggestions.box = boxes.id WHERE boxes.id = ?""",
        [box],
    ).fetchone()
    entries = verdicts.entries_of(catalog, box)
    own = None if queue.key == DISPUTE else standing(entries).get(rater)
    card = Card([Part(str(box), queue.label or shown, shown, own)], str(year), title or "")
    if queue.label not in ("", shown):
        card.lines.append(Line("Was", shown or "unlabelled"))
    elif shown and not is_label:
        card.lines.append(Line("Suggested", "", "" if queue.key in _BLIND else f"{confidence:.0%}"))
    for role, vote in ({} if queue.key in _BLIND else votes_on(catalog, box)).items():
        differs = vote.label != shown
        says = (vote.label or "unknown") if differs else "agrees"
        card.lines.append(Line(_ROLES[role], says, f"{vote.confidence or 0:.0%}", differs))
        card.choices += [vote.label] if differs and vote.label else []
    if queue.key == DISPUTE:
        lines, named = raters_words(entries)
        card.lines, card.choices = card.lines + lines, [shown, *named]
    card.choices = list(dict.fromkeys(filter(None, card.choices)))
    return card
