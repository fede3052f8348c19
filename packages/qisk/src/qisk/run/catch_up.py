"""Skips the rows of a file that a state has read before, and collects their new labels."""

import json
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO, NamedTuple

from .._shared.tables import Row
from ..served.rows import NO_LABEL
from ..table.parser import Record
from ..table.session import Answered, Session
from ..table.source import HEAD, Line, Source

_READ_AGAIN = ("first", "head", "before_last", "digest", "labels", "hashes_cells", "is_undone")


class OldRows(NamedTuple):
    """A file's rows that were read before: those with a new label, and those with a kept answer."""

    new_labels: list[tuple[int, Record]]
    answered: Sequence[Answered]


def recognise(session: Session, first: Sequence[Line], *, live: bool) -> Source | None:
    """Return the last file that the state has read which starts with these lines, if any."""
    if all(line.record is None or line.record.x is None for line in first):
        return None  # labels alone are joined by their ids, however often they come
    # On a pipe, a row or two that happen to be equal must still be answered.
    known = (source for source in reversed(session.files) if source.rows >= HEAD or not live)
    return next((source for source in known if source.starts_with(first)), None)


def skip_old_rows(
    session: Session,
    lines: Iterator[Line],
    spool: IO[str] | None,
    answer: Callable[[Answered], None] | None,
) -> OldRows | None:
    """Read the present file's old rows. Returns None if they differ from those read before.

    The last old row may differ, because the file may have been read while it was being written.
    `spool` gets a copy of the rows, so that they can be read again as a new file if they differ.
    If a client may wait for each kept answer, `answer` gets it at once.
    """
    source, model = session.source, session.stream
    again = Source(number=source.number)
    as_before = Source(hashes_cells=True)
    new_labels: dict[str, tuple[int, Record]] = {}
    answered: deque[Answered] = deque(maxlen=2 * model.store.limit)
    has_gained = False
    for line in islice(lines, source.rows):
        again.advance(line)
        if source.hashes_cells:
            as_before.advance(line)
        if spool:
            print(json.dumps(line.row), file=spool)
        record = line.record
        row_id = session.row_id(record, again.rows) if record else ""
        row = model.store.find(row_id)
        is_same = row and record and (record.x is None or record.key == row.key)
        if answer and is_same:
            answer(Answered(again.rows, record, row))
        elif is_same or answered:
            without_features = record and record._replace(x=None)
            answered.append(Answered(again.rows, without_features, row if is_same else None))
        if not (row and record and record.label):
            continue
        if row.known_label == model.classes.find(record.label.key):
            new_labels.pop(row_id, None)  # of several labels for one id, the last holds
        elif is_same or row.known_label == NO_LABEL:
            new_labels[row_id] = again.rows, record
            has_gained |= row.known_label == NO_LABEL

    found = as_before if source.hashes_cells else again
    if (found.rows, found.before_last) != (source.rows, source.before_last):
        return None
    is_unchanged = (source.hashes_cells or again.labels == source.labels) and not source.is_undone
    if not (is_unchanged or new_labels or source.is_undone or session.schema.id):
        warnings.warn(
            "Some labels differ from the last run's, in rows that the state no longer holds. "
            "They are not taken.",
            stacklevel=2,
        )
    session.files[-1] = replace(
        source,
        **{name: getattr(again, name) for name in _READ_AGAIN},
        # A run that brings late labels is scored on those.
        tally=session.new_tally() if has_gained and not is_unchanged else source.tally,
    )
    return OldRows([] if is_unchanged else list(new_labels.values()), answered)


def spooled_rows(spool: IO[str]) -> Iterator[Row]:
    """Return the rows that `skip_old_rows` copied."""
    spool.seek(0)
    return (Row(*json.loads(text)) for text in spool)
