"""A stage that puts a form about each crop to a vision-language model, within the budget."""

import json
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

from PIL import Image

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.vision.images import cut
from ..dataset.boxes import KEPT, Box, count_boxes
from ..dataset.catalog import Catalog
from ..dataset.pixels import open_photo
from ..stages.running import PhotoStage
from ..stages.work import Job
from ..vlm.forms import Assistant, Form, NoReply, Reply
from ..vlm.server import ServerAssistant, price
from ..vlm.settings import Asker
from .faces import Faces


def has_replies(catalog: Catalog, role: str) -> bool:
    return bool(catalog.one("SELECT 1 FROM replies WHERE role = ?", role))


def total_spent(catalog: Catalog) -> float:
    """The dollars that all stored replies have cost."""
    return float(catalog.one("SELECT total(cost) FROM replies"))


class Asking(PhotoStage):
    """Its `name` is the role of its replies, and `section` that of its settings."""

    section: ClassVar[str]
    candidates: ClassVar[str] = "1"  # the SQL condition for the boxes that it asks about

    @abstractmethod
    def form(self, box: Box) -> Form: ...

    def store(self, catalog: Catalog, box: Box, answer: dict[str, Any]) -> None:
        """Take a parsed answer into the box's own columns, if it has any."""

    @property
    def asker(self) -> Asker:
        return getattr(self.settings, self.section)

    @property
    def made_with(self) -> dict[str, Any]:
        return {"model": self.asker.model, "object": self.settings.object}

    @property
    def cost(self) -> float:
        return price(self.asker) if self.asker.server else 0.0

    @property
    def pending(self) -> str:
        # A reply that cannot be parsed is asked for again only where that is free.
        reply = f"role = '{self.name}'" + ("" if self.cost else " AND answer IS NOT NULL")
        unanswered = f"NOT EXISTS (SELECT 1 FROM replies WHERE box = boxes.id AND {reply})"
        blurred = "faces IS NOT NULL" if self.asker.server else "1"
        return " AND ".join((KEPT, self.candidates, unanswered, blurred))

    @cached_property
    def assistant(self) -> Assistant:
        if self.asker.server:
            return ServerAssistant(self.asker, self.section)
        from ..vlm.local import LocalAssistant

        tokens = None if self.asker.max_tokens == "auto" else self.asker.max_tokens
        return LocalAssistant(self.asker.model, self.device, self.section, tokens)

    @cached_property
    def _outcomes(self) -> list[Reply | NoReply]:
        """Those of the batch in hand."""
        return []

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> None:
        """A server is asked from this process, not Ray, so that no paid reply is in transit."""
        if self.asker.server:
            self.prepare(catalog, ray, redo=redo)
            super().run(catalog)
        else:
            super().run(catalog, ray=ray, redo=redo)

    def prepare(self, catalog: Catalog, ray: str | None, *, redo: bool) -> None:
        """Before crops go to a server: set an earlier model's replies aside, and find faces."""
        self.begin(catalog, redo=redo)
        self.commit(catalog)
        Faces(self.settings).run(catalog, ray=ray)

    def undo(self, catalog: Catalog) -> None:
        super().undo(catalog)
        # They stay stored, and stay counted as spent.
        catalog.execute("UPDATE replies SET role = 'earlier ' || role WHERE role = ?", [self.name])

    def ran_with(self, catalog: Catalog) -> dict[str, Any] | None:
        # A server that never answered leaves nothing to mix up.
        return super().ran_with(catalog) if has_replies(catalog, self.name) else None

    def jobs(self, catalog: Catalog) -> Iterator[Job]:
        """As many as the budget allows. Shows the estimate before the first."""
        self._spent = total_spent(catalog)
        room = self.settings.budget - self._spent
        each = self.estimate(catalog)
        if self.cost and (waiting := self.waiting(catalog)):
            say(
                f"{waiting:,} crops for {self.asker.model}: about ${waiting * each:,.2f}. "
                f"${max(room, 0):,.2f} of the budget is left."
            )
        for job in super().jobs(catalog):
            room -= len(job) * each
            if self.cost and room < 0:
                return
            yield job

    def estimate(self, catalog: Catalog) -> float:
        """The dollars for one crop: what they have cost so far, or else a guess."""
        paid = "SELECT avg(cost) FROM replies WHERE role = ? AND cost > 0"
        return catalog.one(paid, self.name) or self.cost

    def waiting(self, catalog: Catalog) -> int:
        return count_boxes(catalog, self.pending)

    def open(self, job: Job) -> Image.Image:
        photo = open_photo(job[0])
        for box in job:
            cut(photo, box.crop)  # raises now for a box that lies outside
        return photo

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        requests = [
            (cut(photo, box.crop), self.form(box))
            for job, photo in zip(jobs, photos, strict=True)
            for box in job
        ]
        outcomes = iter(self.assistant.ask(requests))
        return [[next(outcomes)._asdict() for _ in job] for job in jobs]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        for box, fields in zip(job, result, strict=True):
            outcome = Reply(**fields) if "text" in fields else NoReply(**fields)
            if isinstance(outcome, Reply):
                self._spent += outcome.cost
                outcome = self.keep(catalog, box, outcome, self.asker.model)
            self._outcomes.append(outcome)

    def keep(self, catalog: Catalog, box: Box, reply: Reply, model: str) -> Reply | NoReply:
        """Store a reply. One that was cut off counts as spent, and leaves its box waiting."""
        answer = self.form(box).parse(reply.text)
        cut_off = reply.cut and not answer
        role = f"cut off {self.name}" if cut_off else self.name
        text = reply.text.encode(errors="replace").decode()  # it may hold half a surrogate pair
        catalog.execute(
            "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)",
            (box.id, role, model, text, answer and json.dumps(answer), reply.cost),
        )
        if cut_off:
            return NoReply(
                f"{model} ran out of tokens before it answered. "
                f"Raise {self.section}.max_tokens, and run the command again"
            )
        if answer:
            self.store(catalog, box, answer)
        return reply

    def check(self, catalog: Catalog) -> None:
        failures = [outcome for outcome in self._outcomes if isinstance(outcome, NoReply)]
        all_failed = len(failures) == len(self._outcomes)
        self._outcomes.clear()
        for failure in failures:
            if failure.fatal or all_failed:
                raise InputError(f"{failure.reason}. What was answered is kept.")
        if failures:
            warnings.warn(f"{failures[0].reason}.", stacklevel=2)
        if self.cost and self._spent >= self.settings.budget:  # the estimate was too low
            self.stop_at_budget(catalog)

    def finish(self, catalog: Catalog) -> None:
        self.stop_at_budget(catalog)
        boxes = "SELECT 1 FROM replies WHERE role = ? GROUP BY box HAVING count(answer) = 0"
        if unparsed := catalog.one(f"SELECT count(*) FROM ({boxes})", self.name):
            warnings.warn(
                f"{unparsed:,} replies of {self.asker.model} cannot be parsed, and count as "
                "no answer.",
                stacklevel=2,
            )

    def stop_at_budget(self, catalog: Catalog) -> None:
        waiting = self.waiting(catalog)
        spent = total_spent(catalog)
        needed = waiting * self.estimate(catalog)
        if self.cost and waiting and spent + needed > self.settings.budget:
            raise InputError(
                f"Stopped at the budget: ${spent:,.2f} of ${self.settings.budget:,.2f} is spent, "
                f"and {waiting:,} crops need about ${needed:,.2f}. Raise budget in camit.toml."
            )
