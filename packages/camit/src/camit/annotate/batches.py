"""Asks a teacher through OpenAI's Batch API. Each batch is recorded before it is sent."""

import json
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import openai

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.vision.embedder import batched
from .._shared.vision.images import UnreadableImage
from ..dataset.boxes import one_box
from ..dataset.catalog import Catalog
from ..dataset.pixels import open_box
from ..filter.asking import Asking
from ..stages.work import Job
from ..vlm.api import Fault
from ..vlm.forms import NoReply
from ..vlm.server import ServerAssistant

CHAT = "/v1/chat/completions"
MAX_REQUESTS = 50_000
MAX_BYTES = 199_000_000
POLL_SECONDS = 30.0
# If at least this many crops wait, one is first sent directly, to learn the real cost of a crop.
PROBE_FROM = 100
_MOST_FAILED_ROUNDS = 3
_FINAL = ("completed", "failed", "expired", "cancelled")
_SHOWN_CHARACTERS = 160


class Batch(NamedTuple):
    """Requests to a Batch API. `remote` is its id there, once the service has confirmed it."""

    key: str
    remote: str | None
    model: str
    boxes: list[int]


def _open_batches(catalog: Catalog, role: str) -> list[Batch]:
    rows = catalog.execute(
        "SELECT id, remote, model, boxes FROM batches WHERE role = ? AND NOT closed", [role]
    )
    return [Batch(key, remote, model, json.loads(boxes)) for key, remote, model, boxes in rows]


def settle_batches(catalog: Catalog, stage: Asking) -> None:
    """Collect the results of earlier runs' batches, even if the teacher no longer uses batches."""
    if _open_batches(catalog, stage.name):
        with _service(catalog, stage) as batches:
            batches.settle()


def send_batches(catalog: Catalog, stage: Asking) -> None:
    """Send the crops that have no answer, and wait for the answers."""
    if stage.waiting(catalog):
        with _service(catalog, stage) as batches:
            batches.send_until_done()
        stage.finish(catalog)


@contextmanager
def _service(catalog: Catalog, stage: Asking) -> Iterator["_Batches"]:
    if not stage.asker.server:
        raise InputError(f"The Batch API needs a server under [{stage.section}] in camit.toml.")
    batches = _Batches(catalog, stage)
    try:
        yield batches
    except openai.APIError as error:
        reason = batches.server.failure(Fault.of(error)).reason
        raise InputError(f"{reason}. What was sent is kept.") from None


class _Batches:
    def __init__(self, catalog: Catalog, stage: Asking) -> None:
        self.catalog = catalog
        self.stage = stage
        self.server = ServerAssistant(stage.asker, stage.section)
        self.client = self.server.client
        self.requests_per_file = MAX_REQUESTS
        self.queue_refusals = 0  # files of this round that were refused because the queue was full
        self.rejected: set[int] = set()  # boxes of this round that got HTTP 400
        self.last_problem = ""
        self.reason_to_stop = ""  # an error that another round would only repeat or pay for

    def send_until_done(self) -> None:
        if self.stage.waiting(self.catalog) >= PROBE_FROM and not self.stage.ran_with(self.catalog):
            self._ask_directly(islice(self.stage.jobs(self.catalog), 1))
        failed_rounds = 0
        files_per_round = None
        while waiting := self.stage.waiting(self.catalog):
            self.queue_refusals = 0
            sizes = [self._send(*file) for file in islice(self._files(), files_per_round)]
            if not sizes:
                return
            self.settle()
            if self.reason_to_stop:
                raise InputError(f"{self.reason_to_stop}. What was answered is kept.")
            self._ask_about_rejected()
            if self.queue_refusals:  # upload no more in a round than the account may queue
                files_per_round = max(len(sizes) - self.queue_refusals, 1)
            if self.stage.waiting(self.catalog) < waiting:
                continue
            if self.queue_refusals and max(sizes) > 1:  # even one file is more than it may queue
                self.requests_per_file = max(sizes) // 2
            else:
                failed_rounds += 1
            if failed_rounds == _MOST_FAILED_ROUNDS:
                raise InputError(
                    f"{waiting:,} crops keep failing ({self.last_problem}). "
                    "Run the command again later."
                )
            time.sleep(POLL_SECONDS)

    def settle(self) -> None:
        """Wait for every open batch, and store what it gave."""
        while waiting := _open_batches(self.catalog, self.stage.name):
            closed = [self._close_if_over(sent) for sent in waiting]
            if not all(closed):
                time.sleep(POLL_SECONDS)

    def _ask_about_rejected(self) -> None:
        """Send rejected crops directly, to learn whether the crop or a setting is at fault."""
        if self.rejected:
            jobs = self.stage.jobs(self.catalog)
            self._ask_directly(job for job in jobs if any(box.id in self.rejected for box in job))
            self.rejected.clear()

    def _ask_directly(self, jobs: Iterable[Job]) -> None:
        for some in batched(jobs, self.stage.batch_size):
            for job, result in zip(some, self.stage.process(some), strict=True):
                if isinstance(result, list):
                    self.stage.record(self.catalog, job, result)
            self.catalog.commit(self.stage.name)
            self.stage.check(self.catalog)

    def _requests(self) -> Iterator[tuple[int, bytes]]:
        """Each waiting box's id, and its line of a batch file."""
        for box in chain.from_iterable(self.stage.jobs(self.catalog)):
            try:
                body = self.server.body(open_box(box), self.stage.form(box))
            except UnreadableImage as error:
                warnings.warn(f"{error} Skipped.", stacklevel=2)
                continue
            request = {"custom_id": str(box.id), "method": "POST", "url": CHAT, "body": body}
            yield box.id, json.dumps(request).encode() + b"\n"

    def _files(self) -> Iterator[tuple[IO[bytes], list[int]]]:
        boxes: list[int] = []
        with tempfile.TemporaryFile(dir=self.catalog.folder) as file:
            for box, line in self._requests():
                full = len(boxes) == self.requests_per_file or file.tell() + len(line) > MAX_BYTES
                if boxes and full:
                    yield file, boxes
                    boxes = []
                    file.seek(0)
                    file.truncate()
                file.write(line)
                boxes.append(box)
            if boxes:
                yield file, boxes

    def _send(self, file: IO[bytes], boxes: list[int]) -> int:
        key, role = uuid.uuid4().hex, self.stage.name
        file.seek(0)
        uploaded = self.client.files.create(file=(f"{key}.jsonl", file.read()), purpose="batch")
        self.catalog.execute(
            "INSERT INTO batches (id, role, model, boxes) VALUES (?, ?, ?, ?)",
            (key, role, self.stage.asker.model, json.dumps(boxes)),
        )
        self.catalog.commit(role)
        # One try: after a lost reply, a second would bill the batch twice.
        remote = (
            self.client.with_options(max_retries=0)
            .batches.create(
                input_file_id=uploaded.id,
                endpoint=CHAT,
                completion_window="24h",
                metadata={"camit": key},
            )
            .id
        )
        self.catalog.execute("UPDATE batches SET remote = ? WHERE id = ?", (remote, key))
        self.catalog.commit(role)
        say(f"Sent {len(boxes):,} crops as {remote}. You may stop and run the command again later.")
        return len(boxes)

    def _close_if_over(self, sent: Batch) -> bool:
        # With no id on record, the run stopped just as it sent the batch.
        batches = self.client.batches
        found = [batches.retrieve(sent.remote)] if sent.remote else batches.list(limit=100)
        ours = (b for b in found if sent.remote or (b.metadata or {}).get("camit") == sent.key)
        batch = next((one.to_dict() for one in ours), None)
        if batch and batch["status"] not in _FINAL:
            return False
        if batch:
            self._take(sent, batch)
        self.catalog.execute("UPDATE batches SET closed = 1 WHERE id = ?", [sent.key])
        self.catalog.commit(self.stage.name)
        if batch:  # do not leave the user's crops with the provider
            with suppress(openai.APIError):
                self.client.files.delete(batch["input_file_id"])
        return True

    def _take(self, sent: Batch, batch: dict[str, Any]) -> None:
        """Store a batch's rows. They come in any order, and an expired batch may have some."""
        for error in (batch.get("errors") or {}).get("data") or ():
            if error.get("code") == "token_limit_exceeded":
                self.queue_refusals += 1
                self.last_problem = str(error.get("message"))[:_SHOWN_CHARACTERS]
            else:
                self._failed(400, error)
        unanswered = set(map(str, sent.boxes))
        for row in self._rows(batch):
            if row["custom_id"] in unanswered:
                self._take_row(row, sent.model, unanswered)

    def _take_row(self, row: dict[str, Any], model: str, unanswered: set[str]) -> None:
        response = row.get("response") or {}
        body = response.get("body") or {}
        reply = self.server.reply(body)
        if isinstance(reply, NoReply):
            error = row.get("error") or body.get("error") or {}
            if self._failed(response.get("status_code"), error).rejected:
                self.rejected.add(int(row["custom_id"]))
            return
        unanswered.remove(row["custom_id"])
        if box := one_box(self.catalog, int(row["custom_id"])):
            kept = self.stage.keep(self.catalog, box, reply._replace(cost=reply.cost / 2), model)
            if isinstance(kept, NoReply):
                self.reason_to_stop = kept.reason

    def _failed(self, status: int | None, error: dict[str, Any]) -> NoReply:
        """Take note of an error, as a direct call would have reported it."""
        self.last_problem = str(error.get("message"))[:_SHOWN_CHARACTERS]
        failure = self.server.failure(Fault(status, error))
        if failure.fatal:
            self.reason_to_stop = failure.reason
        return failure

    def _rows(self, batch: dict[str, Any]) -> Iterator[dict[str, Any]]:
        names = filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
        try:
            files = [self.client.files.content(name).content for name in names]
        except openai.NotFoundError:
            warnings.warn(
                f"The results of {batch['id']} are gone; they are kept for 30 days.", stacklevel=2
            )
            return
        for file in files:
            yield from (json.loads(line) for line in file.splitlines() if line.strip())
