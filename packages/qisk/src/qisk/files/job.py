"""One run of ``qisk run``: a table goes in, predictions come out, in constant memory."""

import hashlib
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.state import locked, uninterrupted
from .._shared.tables import Row, Table, csv_line, open_table
from .schema import SAMPLE, RowParser, Schema
from .session import Session
from .summary import Summary

SAVE_SECONDS = 30.0
BLOCK = 200
_HEADER = b"row,prediction,probability\n"
_NAMED = 20


@dataclass(kw_only=True)
class Job:
    """The options of ``qisk run``. Those left at None come from the state, or are the defaults."""

    file: Path
    out: Path | None = None
    target: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    label_batch: int | None = None
    method: str | None = None
    balanced: bool | None = None
    state: Path | None = None
    device: str = "cpu"
    seed: int | None = None

    def run(self) -> Summary:
        with ExitStack() as stack:
            if self.state:
                stack.enter_context(locked(self.state))
            saved = (
                Session.load(self.state, self.device)
                if self.state and self.state.exists()
                else None
            )
            table = stack.enter_context(open_table(self.file))
            sample = list(islice(table.rows, SAMPLE))
            session = self._resume(saved, table, sample) if saved else self._begin(table, sample)
            for line in (*table.notes, *session.schema.describe(), *session.schema.notes):
                say(line)
            rows = self._skip_done(session, table, chain(sample, table.rows))
            out = stack.enter_context(self._open_output(session)) if self.out else None
            self._stream(session, table, rows, out)
        config = {**asdict(self), **session.settings, "columns": session.schema.kinds}
        return Summary({**config, "target": session.schema.target}, session)

    def _begin(self, table: Table, sample: list[Row]) -> Session:
        schema = Schema.infer(table, sample, target=self.target, kinds=self.kinds)
        given = {key: getattr(self, key) for key in Session.DEFAULTS}
        settings = {k: Session.DEFAULTS[k] if v is None else v for k, v in given.items()}
        if self.state and settings["method"].lower() == "qisk-paper":
            raise InputError("qisk-paper keeps no state. Drop --state, or use --method qisk.")
        return Session(schema, settings, device=self.device)

    def _resume(self, session: Session, table: Table, sample: list[Row]) -> Session:
        """Check that this run asks for what the state was made with."""
        schema = session.schema
        for key, before in session.settings.items():
            if getattr(self, key) not in (None, before):
                flag = key.replace("_", "-")
                raise InputError(
                    f"{self.state} was made with --{flag} {before}. Keep it, or start anew."
                )
        same_target = self.target is None or table.find(self.target) == table.find(schema.target)
        was = {table.find(name): kind for name, kind in schema.kinds.items()}
        retyped = [
            n for n, k in self.kinds.items() if not was.get(table.require(n), k).startswith(k)
        ]
        if retyped or not same_target:
            raise InputError(
                f"{self.state} reads {(retyped or [self.target])[0]!r} otherwise. "
                "Keep its columns as they were, or start a new state."
            )
        session.meet(table, sample, self.kinds)
        return session

    def _skip_done(self, session: Session, table: Table, rows: Iterator[Row]) -> Iterator[Row]:
        """Pass over what the state has seen, if this is the same file grown or a run cut short."""
        first = list(islice(rows, min(session.file_rows, SAMPLE)))
        rows = chain(first, rows)
        if not first or _digest("", first) != session.head_digest:
            if session.file_rows:
                say(
                    f"Going on from {self.state}, with {table.name} as the next part of the stream."
                )
            session.start_file()
            return rows
        digest = ""
        for row in islice(rows, session.file_rows):
            digest = _digest(digest, [row])
        if digest != session.digest:
            raise InputError(
                f"{table.name} starts like the file that {self.state} has read, but its first "
                f"{session.file_rows:,} rows have changed. Give only new rows, or start anew."
            )
        say(f"Going on from {self.state} after row {session.file_rows:,}.")
        return rows

    def _open_output(self, session: Session) -> IO[bytes]:
        """Go on with the predictions of a resumed file, from where the state was saved."""
        assert self.out is not None
        self.out.parent.mkdir(parents=True, exist_ok=True)
        path, size = session.output
        ours = session.file_rows and path == str(self.out.resolve()) and self.out.is_file()
        if ours and self.out.stat().st_size >= size:
            file = self.out.open("r+b")
            file.truncate(file.seek(size))
            return file
        if session.file_rows:
            say(f"{self.out} gets the rows from {session.file_rows + 1:,} on.")
        fresh = self.out.open("wb")
        fresh.write(_HEADER)
        return fresh

    def _stream(
        self, session: Session, table: Table, rows: Iterator[Row], out: IO[bytes] | None
    ) -> None:
        parser = RowParser(session.schema, table)
        for name in parser.absent:
            warnings.warn(
                f"{table.name} has no column {name!r}; it counts as missing.", stacklevel=2
            )
        saved = time.monotonic()

        def save() -> None:
            if self.state:
                if out and self.out and self.out.is_file():
                    session.output = (str(self.out.resolve()), out.tell())
                session.save(self.state)

        with progress("Rows", None) as advance:
            try:
                while block := list(islice(rows, BLOCK - session.file_rows % BLOCK)):
                    with uninterrupted():
                        lines = self._answer(session, table, parser, block)
                        if out:
                            out.write("".join(lines).encode())
                            out.flush()
                    advance(len(block), session.tally.running())
                    if time.monotonic() - saved > SAVE_SECONDS:
                        save()
                        saved = time.monotonic()
            except KeyboardInterrupt:
                save()
                raise
        save()
        if not session.spellings:
            raise InputError(f"No row has a label in {session.schema.target!r}. Check --target.")

    def _answer(
        self, session: Session, table: Table, parser: RowParser, block: list[Row]
    ) -> list[str]:
        good = [row for row in block if not row.problem]
        for row in (row for row in block if row.problem):
            session.tally.malformed += 1
            if len(session.tally.malformed_lines) < 1000:
                session.tally.malformed_lines.append(row.line)
            if session.tally.malformed <= _NAMED:
                warnings.warn(
                    f"{table.error(row.line, row.problem)} It gets no prediction.", stacklevel=2
                )
        X = np.array([parser.features(row) for row in good]).reshape(
            len(good), len(session.schema.features)
        )
        answers = iter(session.step(X, [parser.label(row) for row in good]))
        lines = []
        for row in block:
            session.file_rows += 1
            session.digest = _digest(session.digest, [row])
            if session.file_rows <= SAMPLE:
                session.head_digest = session.digest
            answer: Any = (None, None) if row.problem else next(answers)
            lines.append(csv_line((session.file_rows, *answer)))
        return lines


def _digest(start: str, rows: list[Row]) -> str:
    """A hash that can be carried on from its own value."""
    for row in rows:
        start = hashlib.blake2b("\0".join([start, *row.cells]).encode(), digest_size=12).hexdigest()
    return start
