"""One run of ``qisk run``: a table goes in, predictions come out, in bounded memory."""

import gc
import json
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from itertools import chain, islice
from typing import Any

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.state import uninterrupted
from .._shared.tables import Feed, Row, Table, label_key, open_table
from ..classes import class_key
from ..core.compiled import is_cached
from ..features.columns import SAMPLE
from ..storage.file import StateFile
from ..stream import warm_up
from ..table.parser import RowParser
from ..table.session import Answered, Session
from ..table.source import HEAD, Line, Source
from .catch_up import OldRows, recognise, skip_old_rows, spooled_rows
from .live import SAVE_SECONDS, is_pipe, stopping_on_sigterm
from .options import Options
from .output import Output
from .summary import Summary
from .time_order import TimeOrder

BLOCK = 200  # rows; on a pipe, a block ends as soon as no row is at hand
# How long a pipe's first row waits for more rows, which show the column types or a known file.
LEARN_COLUMNS_SECONDS = 1.0
KNOWN_COLUMNS_SECONDS = 0.01
MALFORMED_NAMED = 20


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
        stack.enter_context(stopping_on_sigterm())
        if not is_cached():
            say("The first run compiles qisk's kernels, which takes about ten seconds.")
        saved = self._open_state()
        if self._live:
            warm_up()
            # A full garbage collection of all that is loaded by now would hold up a row.
            gc.freeze()
            stack.callback(gc.unfreeze)
            say("Ready for rows.")

        self._patience = KNOWN_COLUMNS_SECONDS if saved else LEARN_COLUMNS_SECONDS
        self.table = self._open_table(saved)
        sample = self._take_sample()
        if saved:
            self.session = options.resume(saved, self.table, sample)
        else:
            self.session = options.begin(self.table, sample)
        options.configure(self.session)
        self.session.withdraws, self.session.explains = options.withdraw, options.explain
        schema = self.session.schema
        for note in (*self.table.notes, *schema.describe(), *schema.notes):
            say(note)
        classes = [label_key(spelling) for spelling in self.session.spellings]
        self.parser = RowParser(schema, self.table, sample, classes)
        self._order = TimeOrder(self.session, self.parser, is_live=self._live)
        self._check_whole_order()
        self._first = self._read(sample)
        self._output: Output | None = None
        self._answered: set[int] = set()  # old rows that a pipe's client has had again
        self._saved_at = time.monotonic()
        self._is_saved = True

    def run(self) -> Summary:
        session, options = self.session, self.options
        if any(line.record and line.record.x is not None for line in self._first):
            for name in self.parser.absent:
                session.lacking.add(name)
                message = f"{self.table.name} has no column {name!r}; it counts as missing."
                warnings.warn(message, stacklevel=2)
        if self._is_dialogue:
            self._open_output(Source())
        blocks, old = self._catch_up()
        written = self._open_output(session.source) if options.out and not self._output else 0
        session.start(f"{self.table.name}, {datetime.now():%Y-%m-%d %H:%M:%S}")
        self._write_again(old, written)
        try:
            with uninterrupted():
                session.step(old.new_labels)
            self._stream(blocks)
        except (KeyboardInterrupt, SystemExit, BrokenPipeError):
            self._save()
            raise
        session.stream.advance(finishes=True)
        self._say_alerts()
        self._save()
        self._check_outcome()
        return Summary(self._config(), session)

    @property
    def _is_dialogue(self) -> bool:
        """Whether a client sends rows and reads their answers."""
        return self._live and str(self.options.out) == "-"

    def _open_output(self, source: Source) -> int:
        """Open the output, and return how many of the source's rows it has."""
        options, session = self.options, self.session
        assert options.out is not None
        classes = self._classes() if options.probabilities else None
        self._output = Output(
            options.out, session.schema.id, classes, jsonl=options.jsonl, explains=options.explain
        )
        written = self._output.open(source)
        self._stack.callback(self._output.close)
        for other in session.files:  # another file's predictions under this name are gone
            if other is not source and other.output == self._output.written[0]:
                other.output = ""
        return written

    def _config(self) -> dict[str, Any]:
        """Return the options, with those filled in that the state or the table has decided."""
        schema, model = self.session.schema, self.session.stream
        kinds = schema.features.kinds
        found = {name: getattr(schema, name) for name in ("target", "id", "time", "label_time")}
        found |= {
            "columns": {str(k): v for k, v in kinds.items() if k != schema.target},
            "max_waiting": model.store.limit,
        }
        found["threshold"] = model.threshold and str(model.threshold)
        if model.silence:
            found |= {"assume": model.silence[0], "after": str(model.silence[1])}
        return {**asdict(self.options), **self.session.settings, **found}

    def _open_state(self) -> Session | None:
        path = self.options.state
        self._state = self._stack.enter_context(StateFile(path)) if path else None
        if not (self._state and self._state.path.exists()):
            return None
        stream = self._state.load(self.options.device)
        if self._live:  # or the first row would wait for these
            stream.engine.prepare()
            self._state.commit(stream)
        return Session.of(stream)

    def _open_table(self, saved: Session | None) -> Table:
        options = self.options
        target, id_column = options.target, options.id
        columns = []
        if saved:
            id_column = saved.schema.id or id_column
            target = target if saved.schema.lacks_target and target else saved.schema.target
            columns = saved.schema.columns
        named = [name for name in (target, id_column, *options.kinds) if name]
        # The first JSON objects may lack the label. On a pipe, they may also lack the features.
        keys = [target] if target and (saved or id_column) else []
        table = open_table(
            options.file,
            expect=[*named, *columns],
            patience=self._patience if self._live else None,
            keys=[*columns, *keys] if self._live else keys,
            flat=True,
        )
        return self._stack.enter_context(table)

    def _take_sample(self) -> list[Row]:
        if not self._live:
            return list(islice(self.table.rows, SAMPLE))
        ready = list(islice(self.table.rows, self.table.ready))
        self._feed = Feed(self.table.rows)
        return ready or self._feed.take(SAMPLE, self._patience)

    def _read(self, rows: list[Row]) -> list[Line]:
        self._order.check(rows)
        return [Line.read(self.parser, row) for row in rows]

    def _rows_again(self) -> Iterator[Row]:
        """Yield all of the table's rows, if it is a file that can be read twice."""
        if not self._live and str(self.options.file) != "-":
            with open_table(self.options.file, expect=self.table.columns, flat=True) as again:
                yield from again.rows if again.columns == self.table.columns else ()

    def _check_whole_order(self) -> None:
        """Refuse a file that runs backwards in time before any of it is learned."""
        if self._order.refuses:
            with warnings.catch_warnings(action="ignore"):  # the run itself gives them
                parser = RowParser(self.session.schema, self.table, [])
                TimeOrder(self.session, parser, is_live=self._live).check(self._rows_again())

    def _classes(self) -> list[str]:
        """Return the spellings of the known classes, and of all others in the table."""
        spellings = {class_key(label_key(text)): text for text in self.session.spellings}
        first = (line.record.label for line in self._first if line.record)
        others = (self.parser.label(row) for row in self._rows_again() if not row.problem)
        for key, spelling in filter(None, chain(first, others)):
            if self.session.stream.classes.find(key) is None:
                spellings.setdefault(class_key(key), spelling)
        if silence := self.session.stream.silence:
            spellings.setdefault(class_key(silence[0]), str(silence[0]))
        return list(spellings.values())

    def _catch_up(self) -> tuple[Iterator[list[Line]], OldRows]:
        """Find out how much of this file was read before. Returns new blocks, and old rows."""
        session = self.session
        state = self.options.state
        first = self._first
        if self._live and 0 < len(first) < HEAD and self._may_be_known(first[0]):
            first += self._read(self._feed.take(HEAD, LEARN_COLUMNS_SECONDS, wait=False))
        known = None if self.options.withdraw else recognise(session, first, live=self._live)
        if known:
            session.turn_to(known)
            # A changed file can be read as new if no row would then be learned twice: either the
            # rows have ids, or none of them had a label.
            is_safe = bool(session.schema.id) or not (known.labels or known.hashes_cells)
            spool = self._stack.enter_context(tempfile.TemporaryFile("w+")) if is_safe else None  # noqa: SIM115
            rest = iter(self._feed) if self._live else self.table.rows
            unread = iter(first)
            lines = chain(unread, (Line.read(self.parser, row) for row in rest))
            passed = skip_old_rows(
                session, lines, spool, self._answer_again if self._is_dialogue else None
            )
            if passed is not None:
                say(f"Going on from {state} after row {session.source.rows:,}.")
                return self._blocks(unread), passed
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
        return blocks, OldRows([], [])

    def _may_be_known(self, first: Line) -> bool:
        known = (source for source in self.session.files if source.rows >= HEAD)
        return any(source.first == source.chained("", first) for source in known)

    def _blocks(self, read: Iterator[Line]) -> Iterator[list[Line]]:
        """Yield blocks of the lines that were already `read`, and then of the table's rest."""
        while lines := list(islice(read, BLOCK)):
            yield lines
        try:
            while rows := self._next_rows():
                yield self._read(rows)
        except InputError:  # the table is damaged from here on; what came before is kept
            self._save()
            raise

    def _next_rows(self) -> list[Row]:
        if not self._live:
            return list(islice(self.table.rows, BLOCK))
        if not self._is_saved:
            patience = self._saved_at + SAVE_SECONDS - time.monotonic()
            feed = self._feed
            if rows := feed.take(BLOCK, wait=False) or feed.take(1, patience, wait=False):
                return rows
            self._save()  # the stream has gone quiet
        return self._feed.take(BLOCK)

    def _answer_again(self, answered: Answered) -> None:
        """The client that sent this row before may never have read its answer."""
        self._write([answered] if _is_question(answered) else [])
        self._answered.add(answered.number)

    def _write_again(self, old: OldRows, written: int) -> None:
        """Write the kept answers of those old rows that the output does not have yet."""
        if not self._output or self._is_dialogue:
            return
        missing = [answered for answered in old.answered if answered.number > written]
        first = missing[0].number if missing else self.session.source.rows + 1
        if first > written + 1:
            say(f"{self.options.out} gets the rows from {first:,} on.")
        self._write(missing)

    def _stream(self, blocks: Iterator[list[Line]]) -> None:
        session = self.session
        with progress("Rows", None) as advance:
            for block in blocks:
                self._report_malformed(block)
                with uninterrupted():
                    answered = session.take(block)
                    self._say_alerts()
                    self._commit()  # before anyone sees an answer
                    self._write(filter(_is_question, answered) if self._live else answered)
                    if self._live:  # the work that the next row would otherwise wait for
                        session.stream.advance()
                advance(len(block), session.tally.running())
                if time.monotonic() - self._saved_at > SAVE_SECONDS:
                    self._save()

    def _write(self, answered: Iterable[Answered]) -> None:
        if self._output:
            new = (each for each in answered if each.number not in self._answered)
            self._output.write(new, self.session.spellings)
            if self._output.written[0]:
                source = self.session.source
                source.output, source.output_size, source.output_crc = self._output.written
                source.output_rows = source.rows

    def _report_malformed(self, block: list[Line]) -> None:
        rows = [line.row for line in block if line.record is None]
        for row in rows[: max(MALFORMED_NAMED - self.session.source.malformed, 0)]:
            error = self.table.error(row.line, row.problem)
            warnings.warn(f"{error} It gets no prediction.", stacklevel=2)

    def _say_alerts(self) -> None:
        for notice in self.session.take_notices():
            text = f"Alert at row {notice['row']:,}: {notice['message']}"
            say(json.dumps(notice) if self.options.jsonl else text)

    @property
    def _is_worth_saving(self) -> bool:
        """Whether there are labels, or rows with ids. Else a wrong --target would be saved."""
        return bool(self.session.spellings or self.session.schema.id)

    def _commit(self) -> None:
        self.session.sync()
        if self._state and self._is_worth_saving:
            self._state.commit(self.session.stream)
            self._is_saved = False

    def _save(self) -> None:
        with uninterrupted():
            self.session.stream.advance()
            self.session.sync()
            if self._state and self._is_worth_saving:
                self._state.start_save(self.session.stream)
        self._saved_at = time.monotonic()
        self._is_saved = True

    def _check_outcome(self) -> None:
        session, model = self.session, self.session.stream
        if not session.spellings and not (session.schema.id and self._state):
            raise InputError(f"No row has a label in {session.schema.target!r}. Check --target.")
        if model.store.scheduled and not model.store.learned:
            say("No label was revealed, so nothing was predicted. Lower the batch or the delay.")
        if held := model.store.arrived:
            say(
                f"{len(held):,} labels are held back, since one class has come without the others. "
                "They are learned when the rows around them have labels too."
            )
        if len(session.spellings) == 1:
            only = session.spellings[0]
            warnings.warn(f"{only!r} is the only class, so the scores say nothing.", stacklevel=2)
        if model.threshold and model.threshold.find(model.classes) is None:
            warnings.warn("The class of --threshold has not occurred.", stacklevel=2)


def _is_question(answered: Answered) -> bool:
    """Whether a line asks for an answer. A line with only an id and a label does not."""
    record = answered.record
    return not (record and record.label and record.x is None)
