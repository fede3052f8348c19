"""A teacher through OpenAI's Batch API. A batch is in the catalogue before it is sent."""

import json
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.vision.images import UnreadableImage
from ..catalog import Catalog
from ..pixels import open_box
from ..vlm.forms import NoReply, Reply
from ..vlm.server import ServerAssistant

if TYPE_CHECKING:
    from .teachers import Teaching

MAX_REQUESTS, MAX_BYTES = 50_000, 199_000_000
POLL_SECONDS = 30.0
_FRUITLESS_ROUNDS = 3
# Before this many crops are sent blind, one is asked directly to learn its real cost.
PROBE_FROM = 100
_FINAL = ("completed", "failed", "expired", "cancelled")
_CHAT = "/v1/chat/completions"


def settle_batches(catalog: Catalog, stage: "Teaching") -> None:
    """Take in what earlier runs sent, whether or not the teacher is still set to batches."""
    if _open_batches(catalog, stage.name):
        with _service(catalog, stage) as batches:
            batches.settle()


def send_batches(catalog: Catalog, stage: "Teaching") -> None:
    """Send what is missing, and wait for it."""
    if stage.waiting(catalog):
        with _service(catalog, stage) as batches:
            batches.send_until_done()
        stage.finish(catalog)


@contextmanager
def _service(catalog: Catalog, stage: "Teaching") -> Iterator["_Batches"]:
    if not stage.asker.server:
        raise InputError(f"The Batch API needs a server under [{stage.section}] in camit.toml.")
    batches = _Batches(catalog, stage)
    try:
        yield batches
    except batches.server.openai.APIError as error:
        raise InputError(
            f"{batches.server.failure(error).reason}. What was sent is kept."
        ) from None


def _open_batches(catalog: Catalog, role: str) -> list[tuple[str, str | None]]:
    return catalog.execute(
        "SELECT id, remote FROM batches WHERE role = ? AND NOT closed", [role]
    ).fetchall()


class _Batches:
    def __init__(self, catalog: Catalog, stage: "Teaching") -> None:
        self.catalog, self.stage = catalog, stage
        self.server = ServerAssistant(stage.asker, stage.section)
        self.client = self.server.client
        self.most, self.queue_full, self.problem = MAX_REQUESTS, 0, ""

    def send_until_done(self) -> None:
        fruitless, at_once = 0, None
        if self.stage.waiting(self.catalog) >= PROBE_FROM and not self.stage.ran_with(self.catalog):
            self._probe()
        while waiting := self.stage.waiting(self.catalog):
            self.queue_full = 0
            sizes = [self._send(file, boxes) for file, boxes in islice(self._files(), at_once)]
            if not sizes:
                return
            self.settle()
            if self.queue_full:  # upload no more in a round than the account may queue
                at_once = max(len(sizes) - self.queue_full, 1)
            if self.stage.waiting(self.catalog) < waiting:
                continue
            if (
                self.queue_full and max(sizes) > 1
            ):  # even one file is more than the account may queue
                self.most = max(sizes) // 2
            elif (fruitless := fruitless + 1) == _FRUITLESS_ROUNDS:
                raise InputError(
                    f"{waiting:,} crops keep failing ({self.problem}). Run the command again later."
                )
            time.sleep(POLL_SECONDS)

    def _probe(self) -> None:
        for job in islice(self.stage.jobs(self.catalog), 1):
            if isinstance(result := self.stage.process([job])[0], list):
                self.stage.record(self.catalog, job, result)
                self.catalog.commit(self.stage.name)
                self.stage.check(self.catalog)

    def _files(self) -> Iterator[tuple[IO[bytes], list[int]]]:
        boxes: list[int] = []
        with tempfile.TemporaryFile(dir=self.catalog.folder) as file:
            for box in (box for job in self.stage.jobs(self.catalog) for box in job):
                try:
                    body = self.server.body(open_box(box), self.stage.form(box))
                except UnreadableImage as error:
                    warnings.warn(f"{error} Skipped.", stacklevel=2)
                    continue
                line = json.dumps(
                    {"custom_id": str(box.id), "method": "POST", "url": _CHAT, "body": body}
                )
                if boxes and (len(boxes) == self.most or file.tell() + len(line) >= MAX_BYTES):
                    yield file, boxes
                    boxes = []
                    file.seek(0)
                    file.truncate()
                file.write(line.encode() + b"\n")
                boxes.append(box.id)
            if boxes:
                yield file, boxes

    def _send(self, file: IO[bytes], boxes: list[int]) -> int:
        key = uuid.uuid4().hex
        file.seek(0)
        uploaded = self.client.files.create(file=(f"{key}.jsonl", file.read()), purpose="batch")
        row = key, self.stage.name, self.stage.asker.model, json.dumps(boxes)
        self.catalog.execute(
            "INSERT INTO batches (id, role, model, boxes) VALUES (?, ?, ?, ?)", row
        )
        self.catalog.commit(self.stage.name)
        # No retry: a reply that is lost would start, and bill, the batch twice.
        batch = self.client.with_options(max_retries=0).batches.create(
            input_file_id=uploaded.id,
            endpoint=_CHAT,
            completion_window="24h",
            metadata={"camit": key},
        )
        self.catalog.execute("UPDATE batches SET remote = ? WHERE id = ?", (batch.id, key))
        self.catalog.commit(self.stage.name)
        say(
            f"Sent {len(boxes):,} crops as {batch.id}. You may stop and run the command "
            "again later."
        )
        return len(boxes)

    def settle(self) -> None:
        """Wait for every open batch, and store what it gave."""
        while waiting := _open_batches(self.catalog, self.stage.name):
            closed = 0
            for key, remote in waiting:
                batch = self.client.batches.retrieve(remote) if remote else self._find(key)
                if batch and batch.status not in _FINAL:
                    continue
                if batch:
                    self._take(key, batch)
                self.catalog.execute("UPDATE batches SET closed = 1 WHERE id = ?", [key])
                self.catalog.commit(self.stage.name)
                closed += 1
                if batch:  # the crops need not stay with the provider
                    with suppress(self.server.openai.APIError):
                        self.client.files.delete(batch.input_file_id)
            if closed < len(waiting):
                time.sleep(POLL_SECONDS)

    def _find(self, key: str) -> Any:
        """A batch whose id never reached the catalogue, if the service has it."""
        return next(
            (
                b
                for b in self.client.batches.list(limit=100)
                if (b.metadata or {}).get("camit") == key
            ),
            None,
        )

    def _take(self, key: str, batch: Any) -> None:
        """Rows come in any order, also from a batch that expired or was cancelled."""
        for error in (batch.errors and batch.errors.data) or ():
            self.queue_full += error.code == "token_limit_exceeded"
            self.problem = str(error.message)[:160]
        boxes, model = self.catalog.execute(
            "SELECT boxes, model FROM batches WHERE id = ?", [key]
        ).fetchone()
        unanswered = {str(box) for box in json.loads(boxes)}
        try:
            files = [
                self.client.files.content(i).content
                for i in (batch.output_file_id, batch.error_file_id)
                if i
            ]
        except self.server.openai.NotFoundError:
            warnings.warn(
                f"The results of {batch.id} are gone; they are kept for 30 days.", stacklevel=2
            )
            return
        for row in (
            json.loads(line) for file in files for line in file.splitlines() if line.strip()
        ):
            response = row.get("response") or {}
            reply = self.server.reply(response.get("body"))
            if not isinstance(reply, Reply):
                error = row.get("error") or (response.get("body") or {}).get("error") or {}
                self.problem = str(error.get("message"))[:160]
                failure = NoReply(self.problem, rejected=response.get("status_code") == 400)
                if not isinstance(reply := self.stage.settled(self.catalog, failure), Reply):
                    continue
            if row["custom_id"] in unanswered and (box := self.catalog.box(int(row["custom_id"]))):
                unanswered.remove(row["custom_id"])
                self.stage.keep(self.catalog, box, reply._replace(cost=reply.cost / 2), model)
