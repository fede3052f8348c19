"""One run of ``qisk run``: a table goes in, predictions come out, in bounded memory."""

import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from itertools import chain, islice

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.state import locked, uninterrupted
from .._shared.tables import Feed, Row, Table, open_table
from ..model import Model, warm_up
from ..table.parser import Label, Record, RowParser
from ..table.schema import SAMPLE
from .alerts import Alerts
from .catch_up import pass_over, recognise, spooled_rows
from .decision import Threshold
from .live import is_pipe, stopping_on_sigterm
from .options import Options
from .output import Output
from .place import HEAD, Line
from .session import Session
from .store import Saver, load_session
from .summary import Summary

BLOCK = 200  # rows; on a pipe, a block ends as soon as no row is at hand
SAVE_SECONDS = 30.0
# How long a pipe's first row waits for more, from which to tell the columns or a known file.
LEARN_COLUMNS_SECONDS = 1.0
KNOWN_COLUMNS_SECONDS = 0.01
MALFORMED_NAMED = 20
MALFORMED_KEPT = 1000


def run_job(options: Options) -> Summary:
    """Do all that the options ask, but for printing the summary."""
    with ExitStack() as stack:
        return Job(options, stack).run()


class Job:
    """Opens the state, the table and the output on `stack`, which closes them."""

    def __init__(self, options: Options, stack: ExitStack) -> None:
        self.options = options
        self._stack = stack
        self._live = is_pipe(options.file)
        threshold = Threshold.parse(options.threshold) if options.threshold else None
        stack.enter_context(stopping_on_sigterm())
        saved = self._open_state()
        self._resumed = saved is not None
        if self._live:
            warm_up(late=True)
            if saved and isinstance(saved.model, Model):
                saved.model.engine.fit_late_heads()
            say("Ready for rows.")

        self._patience = KNOWN_COLUMNS_SECONDS if saved else LEARN_COLUMNS_SECONDS
        self.table = self._open_table(saved)
        sample = self._take_sample()
        if saved:
            self.session = options.resume(saved, self.table, sample)
        else:
            self.session = options.begin(self.table, sample)
        self.session.threshold = threshold
        self.session.adopt_schema()
        schema = self.session.schema
        for note in (*self.table.notes, *schema.describe(), *schema.notes):
            say(note)
        self.parser = RowParser(schema, self.table, sample, self.session.spellings)
        self._first = self._read(sample)
        self._output: Output | None = None
        self._alerts = Alerts(self.session)

    def run(self) -> Summary:
        session = self.session
        if any(line.record and line.record.x is not None for line in self._first):
            for name in self.parser.absent:
                message = f"{self.table.name} has no column {name!r}; it counts as missing."
                warnings.warn(message, stacklevel=2)
        classes = self._classes() if self.options.probabilities else None
        blocks, news = self._catch_up()
        goes_on = False
        if self.options.out:
            output = Output(self.options.out, session.schema.id, classes)
            goes_on = output.open(session.place)
            self._stack.callback(output.close)
            self._output = output
            if session.place.rows and not goes_on and not news:
                say(f"{output.path} gets the rows from {session.place.rows + 1:,} on.")
        try:
            with uninterrupted():
                if news:
                    self._answer(news, write=not goes_on)
            self._stream(blocks)
        except (KeyboardInterrupt, SystemExit, BrokenPipeError):
            self._save()
            raise
        session.learn_joined()
        self._alerts.say_new()
        self._save()
        self._check_outcome()
        if self._saver and not self._resumed:
            warm_up(late=True)  # compiled now, a service that starts from this state need not wait
        config = {**asdict(self.options), **session.settings, "columns": session.schema.kinds}
        return Summary(
            {**config, "target": session.schema.target, "id": session.schema.id}, session
        )

    def _open_state(self) -> Session | None:
        path = self.options.state
        self._saver = Saver(path) if path else None
        if not (path and self._saver):
            return None
        self._stack.enter_context(locked(path))
        self._stack.callback(self._saver.close)
        return load_session(path, self.options.device) if path.exists() else None

    def _open_table(self, saved: Session | None) -> Table:
        options = self.options
        target, id_column = options.target, options.id
        columns = []
        if saved:
            target, id_column = saved.schema.target, saved.schema.id or id_column
            columns = list(saved.schema.kinds)
        named = [name for name in (target, id_column) if name]
        # JSON objects may bring features alone at first, or on a pipe a label alone.
        keys = [target] if target and (saved or id_column) else []
        table = open_table(
            options.file,
            expect=[*named, *columns],
            patience=self._patience if self._live else None,
            keys=[*columns, *keys] if self._live else keys,
        )
        return self._stack.enter_context(table)

    def _take_sample(self) -> list[Row]:
        if not self._live:
            return list(islice(self.table.rows, SAMPLE))
        ready = list(islice(self.table.rows, self.table.ready))
        self._feed = Feed(self.table.rows)
        return ready or self._feed.take(SAMPLE, self._patience)

    def _read(self, rows: list[Row]) -> list[Line]:
        return [Line.read(self.parser, row) for row in rows]

    def _classes(self) -> list[str]:
        """The spellings of the classes that are known, and of those that the table will bring."""
        spellings = dict(self.session.spellings)
        labels: Iterator[Label | None] = (line.record.label for line in self._first if line.record)
        with ExitStack() as stack:
            if not self._live and str(self.options.file) != "-":
                again = stack.enter_context(
                    open_table(self.options.file, expect=self.table.columns)
                )
                rows = again.rows if again.columns == self.table.columns else ()
                labels = chain(labels, (self.parser.label(row) for row in rows if not row.problem))
            for key, spelling in filter(None, labels):
                spellings.setdefault(key, spelling)
        return list(spellings.values())

    def _catch_up(self) -> tuple[Iterator[list[Line]], list[tuple[int, Record]]]:
        """Turn to this file. Returns its new rows in blocks, and its old ones that have news."""
        session = self.session
        state = self.options.state
        first = self._first
        if self._live and 0 < len(first) < HEAD and self._may_be_known(first[0]):
            first += self._read(self._feed.take(HEAD, LEARN_COLUMNS_SECONDS, wait=False))
        known = recognise(session, first, live=self._live)
        if known:
            session.turn_to(known)
            # Ids, or having had no label, make it safe to read the rows as new if they differ.
            is_safe = bool(session.schema.id) or not (known.labels or known.hashes_cells)
            spool = self._stack.enter_context(tempfile.TemporaryFile("w+")) if is_safe else None  # noqa: SIM115
            rest = iter(self._feed) if self._live else self.table.rows
            unread = iter(first)
            lines = chain(unread, (Line.read(self.parser, row) for row in rest))
            news = pass_over(session, lines, spool)
            if news is not None:
                say(f"Going on from {state} after row {session.place.rows:,}.")
                return self._blocks(unread), news
            if spool is None:
                raise InputError(
                    f"{self.table.name} starts like a file that {state} has read, but its first "
                    f"{known.rows:,} rows have changed. Put the rows that are new, or newly "
                    "labelled, in a file of their own; or start a new state."
                )
            old = (Line.read(self.parser, row) for row in spooled_rows(spool))
            blocks = self._blocks(chain(old, unread))
        else:
            blocks = self._blocks(iter(first))
        if session.files:
            say(f"Going on from {state}, with {self.table.name} as the next part of the stream.")
        session.turn_to(None)
        return blocks, []

    def _may_be_known(self, first: Line) -> bool:
        known = (place for place in self.session.files if place.rows >= HEAD)
        return any(place.first == place.chained("", first) for place in known)

    def _blocks(self, read: Iterator[Line]) -> Iterator[list[Line]]:
        """The lines that have been `read`, and then the rest of the table."""
        while lines := list(islice(read, BLOCK)):
            yield lines
        try:
            while rows := self._next_rows():
                yield self._read(rows)
        except InputError:  # the table is damaged from here on; what came before is kept
            self._save()
            raise

    def _next_rows(self) -> list[Row]:
        return self._feed.take(BLOCK) if self._live else list(islice(self.table.rows, BLOCK))

    def _stream(self, blocks: Iterator[list[Line]]) -> None:
        session = self.session
        saved_at = time.monotonic()
        with progress("Rows", None) as advance:
            for block in blocks:
                with uninterrupted():
                    numbered = []
                    for line in block:
                        session.place.advance(line)
                        numbered.append((session.place.rows, line.record))
                        if line.record is None:
                            self._report_malformed(line.row)
                    self._answer(numbered, write=True)
                    if self._live:
                        session.prepare()
                self._alerts.say_new()
                advance(len(block), session.tally.running())
                if time.monotonic() - saved_at > SAVE_SECONDS:
                    self._save()
                    saved_at = time.monotonic()

    def _answer(self, rows: Sequence[tuple[int, Record | None]], *, write: bool) -> None:
        session = self.session
        good = [(session.ticket_name(record, number), record) for number, record in rows if record]
        tickets = iter(session.step(good))
        if self._output and write:
            lines = (
                (n, record.id, next(tickets)) if record else (n, "", None) for n, record in rows
            )
            self._output.write(
                lines, [session.spellings[str(key)] for key in session.model.classes]
            )

    def _report_malformed(self, row: Row) -> None:
        tally = self.session.tally
        tally.malformed += 1
        if tally.malformed <= MALFORMED_KEPT:
            tally.malformed_lines.append(row.line)
        if tally.malformed <= MALFORMED_NAMED:
            error = self.table.error(row.line, row.problem)
            warnings.warn(f"{error} It gets no prediction.", stacklevel=2)

    def _save(self) -> None:
        session = self.session
        # A run that learned nothing binds no later one, unless its rows wait under their ids.
        if self._saver and (session.spellings or session.schema.id):
            with uninterrupted():
                session.place.output = ""
                if self._output:
                    self._output.mark(session.files)
                self._saver.start(session)

    def _check_outcome(self) -> None:
        session = self.session
        if not session.spellings and not (session.schema.id and self._saver):
            raise InputError(f"No row has a label in {session.schema.target!r}. Check --target.")
        if session.pending and not session.model.classes:
            say("No label was revealed, so nothing was predicted. Lower the batch or the delay.")
        if len(session.spellings) == 1:
            only = next(iter(session.spellings.values()))
            warnings.warn(f"{only!r} is the only class, so the scores say nothing.", stacklevel=2)
        if session.threshold and session.threshold.find(session.model.classes) is None:
            warnings.warn("The class of --threshold has not occurred.", stacklevel=2)
