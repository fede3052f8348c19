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
from ..catalog import Box, Catalog
from ..pixels import open_photo
from ..settings import Asker
from ..vlm.forms import Assistant, Form, NoReply, Reply
from ..vlm.server import ServerAssistant, price
from .faces import Faces
from .running import begin, run_stage
from .stage import Job, Stage


class Asking(Stage):
    """Its `name` is the role of its replies, and `section` that of its settings."""

    section: ClassVar[str]
    undo: ClassVar[tuple[str, ...]] = ()
    candidates: ClassVar[str] = "1"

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
    def pending(self) -> str:  # type: ignore[override]
        # A reply that cannot be parsed is asked for again only where that is free.
        settled = "1" if self.cost else "answer IS NOT NULL"
        searched = "faces IS NOT NULL" if self.asker.server else "1"
        return (
            f"({self.candidates}) AND {searched} AND NOT EXISTS (SELECT 1 FROM replies "
            f"WHERE box = boxes.id AND role = '{self.name}' AND {settled})"
        )

    @cached_property
    def assistant(self) -> Assistant:
        if self.asker.server:
            return ServerAssistant(self.asker, self.section)
        from ..vlm.local import LocalAssistant

        return LocalAssistant(self.asker.model, self.device, self.section)

    @cached_property
    def _outcomes(self) -> list[Reply | NoReply]:
        return []

    def ran_with(self, catalog: Catalog) -> dict[str, Any] | None:
        # A server that never answered leaves nothing to mix up.
        answered = catalog.one("SELECT 1 FROM replies WHERE role = ?", self.name)
        return super().ran_with(catalog) if answered else None

    def jobs(self, catalog: Catalog) -> Iterator[Job]:
        """As many as the budget allows. Shows the estimate before the first."""
        waiting, self._spent = self.waiting(catalog), spent(catalog)
        room, each = self.settings.budget - self._spent, self.estimate(catalog)
        if self.cost and waiting:
            say(
                f"{waiting:,} crops for {self.asker.model}: about ${waiting * each:,.2f}. "
                f"${max(room, 0):,.2f} of the budget is left."
            )
        for job in super().jobs(catalog):
            if self.cost and (room := room - len(job) * each) < 0:
                return
            yield job

    def estimate(self, catalog: Catalog) -> float:
        """The dollars for one crop: what they have cost so far, or else a guess."""
        return (
            catalog.one("SELECT avg(cost) FROM replies WHERE role = ? AND cost > 0", self.name)
            or self.cost
        )

    def waiting(self, catalog: Catalog) -> int:
        return int(
            catalog.one(
                "SELECT count(*) FROM boxes JOIN photos ON photos.id = photo "
                f"WHERE boxes.dropped IS NULL AND {self.pending}"
            )
        )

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
        replies = iter(self.assistant.ask(requests))
        return [[next(replies) for _ in job] for job in jobs]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        for box, found in zip(job, result, strict=True):
            self._outcomes.append(reply := self.settled(catalog, found))
            if isinstance(reply, Reply):
                self.keep(catalog, box, reply, self.asker.model)
                self._spent += reply.cost

    def settled(self, catalog: Catalog, found: Reply | NoReply) -> Reply | NoReply:
        """A request that is rejected while others are answered is at fault itself, for good."""
        if isinstance(found, NoReply) and found.rejected and self.ran_with(catalog):
            return Reply(found.reason.replace("{", "("))
        return found

    def keep(self, catalog: Catalog, box: Box, reply: Reply, model: str) -> None:
        answer, text = (
            self.form(box).parse(reply.text),
            reply.text.encode(errors="replace").decode(),
        )
        row = box.id, self.name, model, text, answer and json.dumps(answer), reply.cost
        catalog.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)", row)
        if answer:
            self.store(catalog, box, answer)

    def check(self, catalog: Catalog) -> None:
        failures = [outcome for outcome in self._outcomes if isinstance(outcome, NoReply)]
        hopeless = len(failures) == len(self._outcomes)
        self._outcomes.clear()
        for failure in failures:
            if failure.fatal or hopeless:
                raise InputError(f"{failure.reason}. What was answered is kept.")
        if failures:
            warnings.warn(f"{failures[0].reason}.", stacklevel=2)
        if self.cost and self._spent >= self.settings.budget:  # the estimate was too low
            self.stop_at_budget(catalog)

    def finish(self, catalog: Catalog) -> None:
        self.stop_at_budget(catalog)
        unparsed = catalog.one(
            "SELECT count(*) FROM (SELECT 1 FROM replies WHERE role = ? GROUP BY box HAVING "
            "count(answer) = 0)",
            self.name,
        )
        if unparsed:
            warnings.warn(
                f"{unparsed:,} replies of {self.asker.model} cannot be parsed, and count as "
                "no answer.",
                stacklevel=2,
            )

    def stop_at_budget(self, catalog: Catalog) -> None:
        waiting, used, each = self.waiting(catalog), spent(catalog), self.estimate(catalog)
        if self.cost and waiting and used + waiting * each > self.settings.budget:
            raise InputError(
                f"Stopped at the budget: ${used:,.2f} of ${self.settings.budget:,.2f} is "
                "spent, and "
                f"{waiting:,} crops need about ${waiting * each:,.2f}. "
                "Raise budget in camit.toml."
            )


def spent(catalog: Catalog) -> float:
    """The dollars that all stored replies have cost."""
    return float(catalog.one("SELECT total(cost) FROM replies"))


def retire(role: str) -> str:
    """SQL that sets a role's replies aside. They stay stored, and stay counted as spent."""
    return f"UPDATE replies SET role = 'earlier {role}' WHERE role = '{role}'"


def prepare(catalog: Catalog, stage: Asking, ray: str | None, *, redo: bool) -> None:
    """Before crops go to a server: set an earlier model's replies aside, and search for faces."""
    begin(catalog, stage, redo=redo)
    catalog.begin_stage(stage.name, stage.made_with)
    catalog.commit(stage.name)
    run_stage(catalog, Faces(catalog.settings), ray=ray)


def ask(catalog: Catalog, stage: Asking, ray: str | None, *, redo: bool) -> None:
    """A server is asked from this process, never from Ray, so that no paid reply is in transit."""
    if stage.asker.server:
        prepare(catalog, stage, ray, redo=redo)
        run_stage(catalog, stage)
    else:
        run_stage(catalog, stage, ray=ray, redo=redo)
