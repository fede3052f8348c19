"""Passes a table's lines to the stream, and keeps how far each file has been read."""

import warnings
from collections.abc import Hashable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from ..classes import class_key, from_text
from ..explanation import Explanation, explain, lacking, lacking_message
from ..features.columns import stacked
from ..served.rows import NO_LABEL, Row, id_key
from ..served.tally import Tally
from ..served.times import Reveal, Span
from ..stream import Stream
from .parser import Label, Record
from .schema import Schema
from .source import Line, Source

METHODS = {"qisk": "default", "qisk-fast": "fast", "qisk-paper": ""}
DEFAULTS: dict[str, Any] = {
    "method": "qisk",
    "label_batch": 1,
    "label_delay": 0,
    "balanced": False,
    "seed": 0,
}
MAX_FILES = 400
LISTED = 1000  # of a file's malformed lines, and of its alerts
HINTED_IDS = 3  # a near match is searched for only the first few unknown ids of a file
RUN_SNAPSHOT = "before "  # starts the name of the snapshot that each run takes


class Answered(NamedTuple):
    """A line by its number in the file, what was read from it, and the served row it is about."""

    number: int
    record: Record | None
    row: Row | None
    explanation: Explanation | None = None


class Session:
    """What a command knows beside the stream. The stream saves it, as its `job`.

    Attributes:
        spellings: How the input first spelled each class, by its number.
        files: How far each file has been read. The last is the present one.
        withdraws: Whether the present file names rows whose labels are taken back.
        explains: Whether each new row gets an explanation.
        lacking: The columns whose absence has been pointed out.
    """

    def __init__(self, stream: Stream, schema: Schema, settings: dict[str, Any]) -> None:
        self.stream = stream
        self.schema = schema
        self.settings = settings
        self.spellings: list[str] = []
        self.files: list[Source] = []
        self.withdraws = self.explains = False
        self.lacking: set[Hashable] = set()
        self._spelled: dict[Hashable, str] = {}
        self._drifts_taken = stream.monitor.rows_
        stream.take_alerts()

    @classmethod
    def of(cls, stream: Stream) -> "Session":
        """Return a saved stream's session, or a new one if only Python has used the stream."""
        if job := stream.job:
            session = cls(stream, Schema(stream.features, **job["schema"]), job["settings"])
            session.spellings = job["spellings"]
            session.files = [Source(**plain) for plain in job["files"]]
        else:
            preset = stream.settings["preset"].lower()
            given = {key: stream.settings[key] for key in ("balanced", "seed")}
            given["method"] = next(name for name in METHODS if METHODS[name] == preset)
            schema = Schema(stream.features, "label", lacks_target=True)
            session = cls(stream, schema, DEFAULTS | given)
        session.spell_new_classes()
        return session

    @property
    def source(self) -> Source:
        return self.files[-1]

    @property
    def tally(self) -> Tally:
        assert self.stream.tally is not None
        return self.stream.tally

    def turn_to(self, source: Source | None) -> None:
        """Make `source` the present file, or with None a new file. Each has its own scores."""
        if source is None:
            number = 1 + max((known.number for known in self.files), default=0)
            source = Source(number, first_serial=self.stream.store.served, tally=self.new_tally())
        self.files = [*(known for known in self.files if known is not source), source][-MAX_FILES:]

    def new_tally(self) -> dict[str, Any]:
        number = 1 + max((known.tally["number"] for known in self.files), default=0)
        return Tally(number, self.stream.monitor.rows_).plain()

    def start(self, name: str) -> None:
        """Give the stream the table's columns, and take a snapshot for ``qisk rollback``."""
        stream = self.stream
        stream.take_features(stream.features.state_dict())
        tally = self.source.tally  # a known file with prompt labels goes on as if unbroken
        is_fresh = bool(tally["labelled"]) and not tally["unlabelled"] and not self._reveal([])
        stream.start_job(self.plain(), is_fresh)
        # Two runs in one second must not share a name, or one snapshot would replace the other.
        name = RUN_SNAPSHOT + name
        taken = {snapshot.name for snapshot in stream.snapshots.listed()}
        names = chain([name], (f"{name} ({number})" for number in count(2)))
        stream.snapshot(next(each for each in names if each not in taken), RUN_SNAPSHOT)

    def plain(self) -> dict[str, Any]:
        files = [dict(vars(source)) for source in self.files]
        return {**self._changing(), "settings": self.settings, "files": files}

    def sync(self) -> None:
        """Give the stream what has changed here, so that it is journalled with the rows."""
        self.spell_new_classes()
        job = self.stream.job
        assert job is not None
        changes = [
            {key: value for key, value in now.items() if key != "tally" and value != before[key]}
            for now, before in ((self._changing(), job), (vars(self.source), job["files"][-1]))
        ]
        if any(changes):
            self.stream.note_job(*changes)

    def spell_new_classes(self) -> None:
        if new := self.stream.classes.names[len(self.spellings) :]:
            spelled = (self._spelled.get(class_key(name), str(name)) for name in new)
            self.spellings = [*self.spellings, *spelled]

    def class_of(self, label: Label | None) -> Hashable:
        """Return the name by which the stream knows a label's class, or will."""
        if label is None or self.withdraws:
            return None
        classes = self.stream.classes
        if (number := classes.find(label.key)) is not None:
            return classes.names[number]
        self._spelled.setdefault(class_key(label.key), label.spelling)
        return from_text(label.key)

    def row_id(self, record: Record, number: int) -> str:
        """Return a row's id. A row without one is named by its `number` in the present file."""
        return record.id or f"row {number} of file {self.source.number}"

    def take(self, lines: Sequence[Line]) -> list[Answered]:
        """Serve or label the present file's next lines, and advance its position."""
        source = self.source
        numbered = []
        for line in lines:
            source.advance(line)
            numbered.append((source.rows, line.record))
        if malformed := [line.row.line for line in lines if line.record is None]:
            source.malformed += len(malformed)
            source.malformed_lines = [*source.malformed_lines, *malformed][:LISTED]
        return self.step(numbered)

    def step(self, records: Sequence[tuple[int, Record | None]]) -> list[Answered]:
        """Serve new rows and join labels to old ones, in order. An unknown id gets no row."""
        answered = {number: Answered(number, record, None) for number, record in records}
        new: dict[int, Record] = {}  # a run of rows, to be served in one call
        unserved: set[Hashable] = set()  # their ids, and the keys of those without a label
        for number, record in records:
            if record is None:
                continue
            row_id = self.row_id(record, number)
            if (
                self.explains
                or id_key(row_id) in unserved
                or (record.label and record.key in unserved)
            ):
                answered |= self._serve(new, unserved)
            row = self._find(row_id, record)
            if row is None and record.x is not None and not self.withdraws:
                new[number] = record
                unserved |= {id_key(row_id)} if record.label else {id_key(row_id), record.key}
                continue
            answered[number] = Answered(number, record, row)
            if record.label or self.withdraws:
                answered |= self._serve(new, unserved)
                self._label(row.id if row else row_id, record.label)
        return list((answered | self._serve(new, unserved)).values())

    def warn_of_lacking(self, X: np.ndarray) -> None:
        for name in lacking(self.stream, X, self.lacking):
            self.lacking.add(name)
            warnings.warn(lacking_message(name), stacklevel=2)

    def take_notices(self) -> list[dict[str, Any]]:
        """Return the alerts and drifts since the last call, and list those alerts for the file."""
        stream, source, notices = self.stream, self.source, []
        for alert in stream.take_alerts():
            row = max(source.rows - (stream.monitor.watch_.rows_ - alert.noticed), 1)
            feature = str(alert.feature)
            listed = {"row": row, "kind": alert.kind, "feature": feature}
            source.alerts = [*source.alerts, listed][-LISTED:]
            notices.append(
                {"alert": alert.kind, "row": row, "feature": feature, "message": str(alert)}
            )
        if stream.monitor.drifts_ and stream.monitor.drifts_[-1][1] > self._drifts_taken:
            for drift in (each for each in stream.drifts if each.noticed > self._drifts_taken):
                errors = {"error_before": drift.error_before, "error_after": drift.error_after}
                notice = {
                    "alert": "error",
                    "row": source.rows,
                    "moved": list(map(str, drift.moved)),
                }
                notices.append(notice | errors | {"message": str(drift)})
            self._drifts_taken = stream.monitor.rows_
        return notices

    def _changing(self) -> dict[str, Any]:
        return {"schema": self.schema.plain(), "spellings": self.spellings}

    def _find(self, row_id: str, record: Record) -> Row | None:
        """Return the served row that this record repeats or labels, if there is one."""
        store = self.stream.store
        if row := store.find(row_id):
            is_awaited = record.label and row.known_label == NO_LABEL
            if record.x is None or row.key == record.key or is_awaited:
                return row
            self.source.reused_ids += 1
        if record.id or not record.label:
            return None
        # With no id, rows are matched by their features. Within one file, a match may be chance.
        row = store.match(record.key)
        if row is None or row.id is None or row.coming != NO_LABEL:
            return None
        is_sure = row.serial < self.source.first_serial or self.schema.rows_are_distinct
        return row if is_sure else None

    def _serve(self, new: dict[int, Record], unserved: set[Hashable]) -> dict[int, Answered]:
        """Serve these records, and empty both collections."""
        if not new:
            return {}
        stream, records = self.stream, new.values()
        X = stacked([record.x or () for record in records], len(stream.features.listed))
        self.warn_of_lacking(X)
        times = [record.time for record in records]
        why = None
        if self.explains:
            stream.advance(times[0])
            why = explain(stream, X) if stream.engine.rows else None
        ids = [self.row_id(record, number) for number, record in new.items()]
        labels = [self.class_of(record.label) for record in records]
        rows = stream.serve(X, ids, times, labels, self._reveal(list(records)))
        answered = {n: Answered(n, new[n], row, why) for n, row in zip(new, rows, strict=True)}
        new.clear()
        unserved.clear()
        return answered

    def _reveal(self, records: list[Record]) -> Reveal | None:
        if self.schema.label_time:
            return Reveal(is_time=True, times=[record.label_time for record in records])
        batch, delay = self.settings["label_batch"], self.delay
        return Reveal(batch, *delay) if batch > 1 or delay.amount or delay.is_time else None

    @property
    def delay(self) -> Span:
        return Span.parse(self.settings["label_delay"], "--label-delay")

    def _label(self, row_id: Hashable, label: Label | None) -> None:
        outcome = self.stream.label([self.class_of(label)], [row_id], waits=True)[0]
        is_hinted = outcome == "unknown_ids" and self.tally.counts[outcome] <= HINTED_IDS
        if is_hinted and (near := self.stream.store.near(row_id)):
            warnings.warn(f"No row has the id {row_id!r}. Is it {near!r}?", stacklevel=2)
