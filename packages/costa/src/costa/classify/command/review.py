"""What ``costa review`` shows of a state: a card for each event, and where its checks go."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from ..._shared.errors import InputError
from ..._shared.review.log import Entry, decide, in_force, standing
from ..._shared.review.source import (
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
from ..._shared.vision.images import read_for_boxes, read_image
from ...maths import unit
from ...names import EMPTY_NAME, UNKNOWN_NAME
from ..labels import Label
from ..review.accuracy import with_interval
from ..review.checks import AUDIT, RATER, audit_sample, audited, by_subject, take_checks
from ..review.truth import score
from .session import Session

TOKEN = "COSTA_REVIEW_TOKEN"
AUDIT_SIZE = 100
# A frame with another label than its event's follows a change to the event, unless it is so sure.
_SURE = 0.7
# The subjects of one event, the card's own first.
Event = list[Label]


class Events(Source):
    default_rater = RATER
    for_all_parts = (EMPTY_NAME,)

    def __init__(self, session: Session) -> None:
        self.session = session
        place = ascii((session.state.resolve(), [shot.key for shot in session.photos.shots]))
        self.identity = hashlib.sha256(place.encode()).hexdigest()[:16]
        subjects = [each for label in session.labels for each in label.boxes or [label]]
        self._places = {each.key: (each.item, each.box) for each in subjects}
        self._places |= {AUDIT + x.photo: (x.item, None) for x in session.labels}
        self._sorted: tuple[list[Label], list[Event]] = [], []

    def overview(self, rater: str) -> Overview:
        session = self.session
        with session.lock:
            known, queues = session.labeller.knowledge, self._listed(rater)
            # A class whose only photo is disputed has gone from the model, and may yet win.
            logged = by_subject(session.labeller.log)
            named = {name for x, *_ in queues[-1][1] for name in raters_words(logged[x.key])[1]}
            return Overview(
                name=session.job.photos.resolve().name,
                queues=[queue for queue, _ in queues],
                classes=sorted({*known.names, *named} - {*known.non_classes}, key=str.casefold),
                others=list(known.non_classes),
                status="Learning…" if session.is_busy else session.status,
                busy=session.is_busy,
                action="Update the files",
            )

    def cards(self, rater: str, queue: str, start: int) -> list[Card]:
        with self.session.lock:
            # A page waits for what the last one taught, or it would ask what is known already.
            self.session.lock.wait_for(lambda: not self.session.is_busy)
            logged = by_subject(self.session.labeller.log)
            events = next((own for found, own in self._listed(rater) if found.key == queue), [])
            return [self._card(e, rater, queue, logged) for e in events[start : start + PAGE]]

    def picture(self, subject: str, *, whole: bool) -> Image.Image:
        if subject not in self._places:
            raise InputError("There is no such photo.")
        item, box = self._places[subject]
        photo = read_for_boxes(item) if box else read_image(item, min_side=1200 if whole else 360)
        return framed(photo, box, whole=whole)

    def length(self) -> int:
        return len(self.session.labeller.log)

    def since(self, length: int) -> list[Entry]:
        return self.session.labeller.log[length:]

    def last_step(self, rater: str) -> list[Entry]:
        own = [e for e in in_force(self.session.labeller.log) if e.rater == rater and e.step]
        return [entry for entry in own if entry.step == own[-1].step]

    def append(self, entries: Sequence[Entry]) -> None:
        if any(e.kind != "undo" and not (e.subject in self._places and e.label) for e in entries):
            raise InputError("A check needs a photo of this run, and a label.")
        with self.session.changing() as labeller:
            for label in {entry.label for entry in entries if entry.label}:
                labeller.knowledge.free_name(label)
            items = {e.subject: self.session.item(e.subject) for e in entries}
            take_checks(labeller, entries, {key: item for key, item in items.items() if item})

    def rename(self, old: str, new: str) -> None:
        with self.session.changing() as labeller:
            labeller.rename(old, new)

    def act(self) -> str:
        return self.session.write_outputs()

    def _events(self) -> list[Event]:
        """The least sure first. In each, the frames that show a class most clearly come first."""
        session = self.session
        if self._sorted[0] is not session.labels:
            prototypes, known = session.labeller.ready().prototypes, session.labeller.knowledge

            def faintness(label: Label) -> tuple[bool, bool, float]:
                item = session.items.get(label.key)
                cosine = (prototypes @ unit(item.embedding)).max() if item else -1
                return label.is_empty, label.label in known.non_classes, -cosine

            events: dict[object, dict[str, Label]] = defaultdict(dict)
            for label in session.labels:
                is_overruled = label.corrected and label.box is None
                for each in [label] if is_overruled else label.boxes or [label]:
                    events[label.event].setdefault(each.key, each)  # copies are one subject
            found = [sorted(own.values(), key=faintness) for own in events.values()]
            self._sorted = session.labels, sorted(found, key=lambda event: event[0].probability)
        return self._sorted[1]

    def _listed(self, rater: str) -> list[tuple[Queue, list[Event]]]:
        """Each queue, with the events that it shows this rater. The disputes come last."""
        events, labeller = self._events(), self.session.labeller
        checked, logged = labeller.knowledge.examples, by_subject(labeller.log)
        disputed = {key for key, entries in logged.items() if decide(entries).disputed}

        def entry(queue: Queue, own: list[Event]) -> tuple[Queue, list[Event]]:
            left = [event for event in own if not any(x.key in checked for x in event)]
            queue.size, queue.left = len(own), len(left)
            return queue, own if queue.keeps_done else left

        def having(key: Callable[[Label], Any]) -> dict[Any, list[Event]]:
            """The events by each value of `key` in them, led by a subject that has that value."""
            found = defaultdict(list)
            for event in events:
                for value in filter(None, dict.fromkeys(map(key, event))):
                    found[value].append(
                        [x for x in event if key(x) == value]
                        + [x for x in event if key(x) != value]
                    )
            return found

        task = "The least sure come first. Change the wrong ones; costa learns from each check."
        listed = [entry(Queue("doubt", "Check these first", task), events)]
        task = "Your checks changed these labels."
        listed += [
            entry(Queue("changed", "Changed", task), having(lambda x: bool(x.previous))[True])
        ]
        for group, own in sorted(having(lambda x: x.group).items()):
            guess = f": {own[0][0].suggestion}?" if own[0][0].suggestion else ""
            task = "These look alike. If they are of one class, label them all."
            listed += [
                entry(Queue(f"group {group}", "Unknowns", task, f"Group {group}{guess}"), own)
            ]
        by_label = having(lambda x: x.label)
        for name in (
            *sorted(labeller.knowledge.names, key=str.casefold),
            *labeller.knowledge.non_classes,
        ):
            queue = Queue(
                f"class {name}", "By label", "Change the wrong ones.", name, keeps_done=True
            )
            queue.label = name if name in labeller.knowledge.names else ""
            listed += [entry(queue, by_label[name])]
        own = [[x] for event in events for x in event if x.key in disputed]
        task = "Raters disagree on these. Your choice settles each."
        queue = Queue(DISPUTE, "Disputed", task, size=len(own), left=len(own), can_pass=False)
        return [*listed, self._audit(rater, logged), (queue, own)]

    def _audit(self, rater: str, logged: dict[str, list[Entry]]) -> tuple[Queue, list[Event]]:
        labels, labeller = self.session.labels, self.session.labeller
        sample = audit_sample(labels, self.session.job.audit or AUDIT_SIZE, labeller.method.seed)
        left = [[x] for x in sample if rater not in standing(logged.get(AUDIT + x.photo, []))]
        task = "A random sample, with costa's labels hidden. Label each; costa never learns these."
        if not left and (found := score(labels, audited(labeller.log, labels), labeller.knowledge)):
            task = f"Labels right, in % with a 95% interval: {with_interval(found.accuracy)}."
        return Queue(AUDIT, "Audit", task, size=len(sample), left=len(left), can_pass=False), left

    def _card(self, event: Event, rater: str, queue: str, logged: dict[str, list[Entry]]) -> Card:
        lead, known = event[0], self.session.labeller.knowledge
        where = " · ".join(filter(None, [lead.taken[:19], lead.station]))
        if queue == AUDIT:
            few = known.names if len(known.names) < PAGE // 2 else []
            part = Part(AUDIT + lead.photo, "", "", caption=lead.item)
            return Card([part], title=where, choices=[*few, *known.non_classes[:2]])
        boxes = Counter(x.photo for x in event)
        parts = []
        for x in event:
            is_loose = x.label == UNKNOWN_NAME or (x.label in known.names and x.probability < _SURE)
            follows = x.label == lead.label or (
                is_loose and not x.corrected and boxes[x.photo] == 1
            )
            own = None if queue == DISPUTE else standing(logged.get(x.key, [])).get(rater)
            # A weaker frame goes with its card, or a checked event would be two in the records.
            is_weaker = x.label == UNKNOWN_NAME or x.probability <= lead.probability
            label = lead.label if follows and is_weaker and lead.label in known.names else x.label
            parts.append(Part(x.key, label, "", own, follows, f"{x.item} {x.taken[11:19]}"))
        card = Card(parts, "checked" if lead.corrected else f"{lead.probability:.0%}", where)
        card.title = where if lead.taken else Path(lead.item).name
        card.choices = [guess.name for guess in lead.guesses if guess.name != lead.label][:2]
        card.choices += [EMPTY_NAME] if known.fixed_camera and lead.label != EMPTY_NAME else []
        if lead.previous:
            card.lines.append(Line("Was", lead.previous))
        if queue == DISPUTE:
            card.lines, card.choices = raters_words(logged[lead.key])
        return card
