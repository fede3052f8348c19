"""One run of ``qisk run``: a table goes in, predictions come out, in constant memory."""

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
from ..table.schema import SAMPLE, RowParser, Schema
from .live import blocks, live_blocks
from .place import Place, recognise
from .session import Session
from .summary import Summary

SAVE_SECONDS = 30.0
_HEADER = b"row,prediction,probability\n"
_NAMED = 20


@dataclass(kw_only=True)
class Job:
    """The options of ``qisk run``. Those left at None come from the state, or are the defaults."""

    file: Path
    out: Path | None = None
    target: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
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
            rows = self._skip_done(session, table, sample)
            out = stack.enter_context(self._open_output(session.place)) if self.out else None
            self._stream(session, table, rows, out)
        config = {**asdict(self), **session.settings, "columns": session.schema.kinds}
        return Summary({**config, "target": session.schema.target}, session)

    def _begin(self, table: Table, sample: list[Row]) -> Session:
        schema = Schema.infer(
            table, sample, target=self.target, kinds=self.kinds, decimal=self.decimal
        )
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
                f"{self.state} reads {retyped[0] if retyped else self.target!r} otherwise. "
                "Keep its columns as they were, or start a new state."
            )
        session.add_features(schema.extend(table, sample, self.kinds, self.decimal))
        return session

    def _skip_done(self, session: Session, table: Table, sample: list[Row]) -> Iterator[Row]:
        """Pass over what the state has seen, if this is a file that it knows."""
        rows, known = chain(sample, table.rows), recognise(session.files, sample)
        if known is None and session.files:
            say(f"Going on from {self.state}, with {table.name} as the next part of the stream.")
        session.turn_to(known)
        if known is not None:
            if not session.place.skip(rows):
                raise InputError(
                    f"{table.name} starts like a file that {self.state} has read, but its first "
                    f"{session.place.rows:,} rows have changed. Put the rows that are new, or "
                    "newly labelled, in a file of their own; or start a new state."
                )
            say(f"Going on from {self.state} after row {session.place.rows:,}.")
        return rows

    def _open_output(self, place: Place) -> IO[bytes]:
        """Go on with the predictions of a resumed file, from where the state was saved."""
        assert self.out is not None
        self.out.parent.mkdir(parents=True, exist_ok=True)
        ours = place.output == str(self.out.resolve()) and self.out.is_file()
        if ours and self.out.stat().st_size >= place.output_size:
            file = self.out.open("r+b")
            file.truncate(file.seek(place.output_size))
            return file
        if place.rows:
            say(f"{self.out} gets the rows from {place.rows + 1:,} on.")
        elif self.out.is_file():
            say(f"Replacing {self.out}.")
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
            if self.state and session.spellings:  # a run that learned nothing binds no later one
                path = str(self.out.resolve()) if self.out and self.out.is_file() else ""
                for place in session.files:  # another file's predictions there are gone
                    place.output = "" if place.output == path else place.output
                session.place.output = path
                session.place.output_size = out.tell() if out and path else 0
                session.save(self.state)

        with progress("Rows", None) as advance:
            try:
                for block in (live_blocks if str(self.file) == "-" else blocks)(rows):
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
        if not session.model.classes:
            say("No batch of labels was complete, so nothing was predicted. Lower --label-batch.")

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
            session.place.advance(row)
            answer: Any = (None, None) if row.problem else next(answers)
            lines.append(csv_line((session.place.rows, *answer)))
        return lines
