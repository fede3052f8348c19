"""A model in the middle of a user's stream: it serves rows, joins labels to them, and scores."""

import warnings
from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Any, ClassVar

import numpy as np

from .._shared.errors import InputError, choose
from .._shared.tables import near_key
from ..core.engine import Answers
from ..core.ledger import row_keys
from ..core.pace import PROMPT_ROWS
from ..model import Model
from ..table.parser import Label, Record, id_key
from ..table.schema import Schema
from .decision import Threshold
from .paper_model import PaperModel
from .place import Place
from .tally import Tally
from .tickets import NOT_LEARNED, Book, Ticket, stack

METHODS = {"qisk": "default", "qisk-fast": "fast", "qisk-paper": ""}
MAX_FILES = 400


class Session:
    """Every row is scored by the answer that it was first served, whenever its label comes.

    Attributes:
        spellings: How the input first spelled each class, by its key.
        served: Rows answered so far.
        pending: Labelled rows that `label_batch` or `label_delay` still hides from the model.
        files: How far each file has been read. The last is the present one.
    """

    DEFAULTS: ClassVar[dict[str, Any]] = {
        "method": "qisk",
        "label_batch": 1,
        "label_delay": 0,
        "balanced": False,
        "seed": 0,
    }

    def __init__(self, schema: Schema, settings: dict[str, Any], model: Model | PaperModel) -> None:
        self.schema = schema
        self.settings = settings
        self.model = model
        self.threshold: Threshold | None = None
        self.spellings: dict[str, str] = {}
        self.last_label: str | None = None
        self.served = 0
        self.pending: deque[Ticket] = deque()
        self.book = Book()
        self.files: list[Place] = []
        self._width = 0
        self._joined: list[Ticket] = []  # late labels, gathered to be learned in their rows' order
        if isinstance(model, Model):
            model.warns = False

    @classmethod
    def begin(cls, schema: Schema, settings: dict[str, Any], device: str) -> "Session":
        """With a model that knows nothing."""
        if preset := choose(METHODS, settings["method"], "method"):
            model = Model(
                preset=preset, balanced=settings["balanced"], device=device, seed=settings["seed"]
            )
            return cls(schema, settings, model)
        if settings["balanced"] or device not in ("auto", "cpu"):
            raise InputError("qisk-paper has no --balanced and no --device. Use --method qisk.")
        return cls(schema, settings, PaperModel(schema.categorical, settings["seed"]))

    @property
    def place(self) -> Place:
        return self.files[-1]

    @property
    def tally(self) -> Tally:
        return self.place.tally

    def turn_to(self, place: Place | None) -> None:
        """Make one of `files` the present one, or a new one. Rows are scored file by file."""
        if place is None:
            place = Place(number=1 + max((known.number for known in self.files), default=0))
        self.files = [*(known for known in self.files if known is not place), place][-MAX_FILES:]

    def adopt_schema(self) -> None:
        """Give the model the schema's features that it lacks."""
        self._width = len(self.schema.features)
        if isinstance(self.model, Model):
            kinds = list(zip(self.schema.features, self.schema.categorical, strict=True))
            self.model.add_features(dict(kinds[len(self.model.features) :]))
            self.model.raise_no_alerts(self.schema.date_features)

    def ticket_name(self, record: Record, row: int) -> str:
        """What the present file's `row`, from 1, is known by."""
        return f"id {id_key(record.id)}" if record.id else f"{self.place.number}:{row}"

    def step(self, records: Sequence[tuple[str, Record]]) -> list[Ticket | None]:
        """Take records in order, by their tickets' names. An unknown id gets no ticket."""
        tickets = []
        new: list[Ticket] = []
        for name, record in records:
            label = self._class_of(record.label)
            key = 0 if record.x is None else int(row_keys(record.x[None])[0])
            ticket = self._find(name, record, key)
            if ticket is None and record.x is not None:
                self.learn_joined()
                ticket = self._open(name, record, key, label)
                new.append(ticket)
            elif label is not None:
                self._serve(new)
                new = []
                self._take_label(name, ticket, label)
            tickets.append(ticket)
        self._serve(new)
        return tickets

    def learn_joined(self) -> None:
        """Score and learn the late labels that have come, in the order that their rows did."""
        joined = sorted(self._joined, key=lambda ticket: ticket.serial)
        self._joined = []
        for ticket in joined:
            self.tally.labelled += 1
            self._score(ticket)
        self._learn(joined)

    def prepare(self) -> None:
        """Between a pipe's rows, do the work that the next one would otherwise wait for."""
        self.learn_joined()
        model = self.model
        if isinstance(model, Model) and (model.engine.is_late or model.backlog >= PROMPT_ROWS):
            model.engine.fit_late_heads()

    def _class_of(self, label: Label | None) -> str | None:
        if label is None:
            return None
        if label.key not in self.spellings:
            near = near_key(label.key)
            if twin := next((old for old in self.spellings if near_key(old) == near), None):
                message = f"The labels {twin!r} and {label.key!r} count as two classes."
                warnings.warn(message, stacklevel=2)
            self.spellings[label.key] = label.spelling
        return label.key

    def _find(self, name: str, record: Record, key: int) -> Ticket | None:
        """The ticket of an earlier row that this record is about."""
        if ticket := self.book.waiting.get(name):
            return ticket if record.label or record.x is None or ticket.key == key else None
        if ticket := self.book.labelled.get(name):
            return ticket if record.x is None or ticket.key == key else None
        if record.id or not record.label:
            return None
        # With no id, a row is known by its features. Within one file that could be chance.
        ticket = self.book.latest_equal(key)
        if ticket and (ticket.file != self.place.number or self.schema.rows_are_distinct):
            return ticket
        return None

    def _open(self, name: str, record: Record, key: int, label: str | None) -> Ticket:
        assert record.x is not None
        early = self.book.early.pop(name, None)
        ticket = Ticket(name, self.served, key, self.place.number, label or early, x=record.x)
        self.served += 1
        if name in self.book.waiting or name in self.book.labelled:
            self.tally.reused_ids += 1
        if ticket.label is None:
            self.book.hold(ticket, len(self.spellings))
        elif record.id:
            self.book.file(ticket)
        return ticket

    def _take_label(self, name: str, ticket: Ticket | None, label: str) -> None:
        if ticket is None:
            self.tally.unknown_ids += 1
            self.book.keep_early(name, label)
        elif ticket.label is None:
            self.tally.late += 1
            self.book.release(ticket.name)
            ticket.label = label
            if ticket.name.startswith("id "):
                self.book.file(ticket)
            self._joined.append(ticket)
        elif ticket.label == label:
            self.tally.repeated += 1
        else:
            self.tally.corrected += 1
            self._correct(ticket, label)

    def _correct(self, ticket: Ticket, label: str) -> None:
        is_scored = ticket.learned != NOT_LEARNED or any(ticket is t for t in self.pending)
        if is_scored and ticket.file == self.place.number:
            self._score(ticket, -1)
        ticket.label = label
        if is_scored:
            self._score(ticket)
        if ticket.learned != NOT_LEARNED and isinstance(self.model, Model):
            self.model.engine.relabel(ticket.learned, self.model.code(label))

    def _serve(self, tickets: list[Ticket]) -> None:
        """Answer new rows, and reveal their labels to the model when the settings say."""
        batch = self.settings["label_batch"]
        delay = self.settings["label_delay"]
        if batch == 1 and not delay and isinstance(self.model, Model):
            for has_label, run in groupby(tickets, lambda ticket: ticket.label is not None):
                (self._predict_then_learn if has_label else self._predict_unlabelled)(list(run))
            return
        for _, run in groupby(tickets, lambda ticket: ticket.serial // batch):
            part = list(run)
            self._predict(part)
            self.pending += [ticket for ticket in part if ticket.label is not None]
            revealed = (part[-1].serial + 1) // batch * batch - delay
            due = []
            while self.pending and self.pending[0].serial < revealed:
                due.append(self.pending.popleft())
            self._learn(due)

    def _predict_unlabelled(self, tickets: list[Ticket]) -> None:
        """After a few rows in turn with no label, the rest are answered as if labels are late."""
        prompt = max(PROMPT_ROWS - self.model.backlog, 0)
        for part in (tickets[:prompt], tickets[prompt:]):
            if part:
                self.model.backlog += len(part)
                self._predict(part)

    def _predict(self, tickets: list[Ticket]) -> None:
        self._answer(tickets, self.model.predict(self._rows(tickets)), labels_follow=False)

    def _predict_then_learn(self, tickets: list[Ticket]) -> None:
        assert isinstance(self.model, Model)
        labels = [ticket.label for ticket in tickets]
        answers = self.model.learn(self._rows(tickets), labels, first_sight=True)
        self._answer(tickets, answers, labels_follow=True)
        self._mark_learned(tickets)

    def _answer(self, tickets: list[Ticket], answers: Answers, *, labels_follow: bool) -> None:
        if self.threshold:
            answers = self.threshold.apply(answers, self.model.classes)
        for ticket, p, choice in zip(tickets, answers.p, answers.choices.tolist(), strict=True):
            ticket.p = p
            ticket.choice = choice
            ticket.last_label = self.last_label
            if ticket.label is None:
                self.tally.unlabelled += 1
                continue
            self.tally.labelled += 1
            self._score(ticket)
            if labels_follow:
                self.last_label = ticket.label

    def _learn(self, tickets: list[Ticket]) -> None:
        if tickets:
            self.model.learn(self._rows(tickets), [str(ticket.label) for ticket in tickets])
            self.last_label = tickets[-1].label
            self._mark_learned(tickets)

    def _mark_learned(self, tickets: list[Ticket]) -> None:
        end = self.model.engine.rows_ if isinstance(self.model, Model) else len(tickets)
        for place, ticket in enumerate(tickets, end - len(tickets)):
            ticket.learned = place
            ticket.x = np.zeros(0)

    def _score(self, ticket: Ticket, times: int = 1) -> None:
        ticket.file = self.place.number
        if ticket.choice >= 0 and ticket.label is not None:
            classes = self.model.classes
            guess = str(list(classes)[ticket.choice])
            self.tally.add(ticket.label, guess, ticket.last_label, times)
            self.tally.add_probabilities(ticket.p, classes.get(ticket.label, len(classes)), times)

    def _rows(self, tickets: list[Ticket]) -> np.ndarray:
        return stack(tickets, self._width)
