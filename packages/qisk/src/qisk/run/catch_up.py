"""Passes over the rows of a file that a state has read, and takes the labels they have gained."""

import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO

from .._shared.tables import Row
from ..table.parser import Record
from .place import HEAD, Line, Place
from .session import Session
from .tally import Tally


def recognise(session: Session, first: Sequence[Line], *, live: bool) -> Place | None:
    """The latest file of the state that starts with these lines."""
    if all(line.record is None or line.record.x is None for line in first):
        return None  # labels alone are joined by their ids, however often they come
    # On a pipe, a row or two that happen to be equal must still be answered.
    known = (place for place in reversed(session.files) if place.rows >= HEAD or not live)
    return next((place for place in known if place.starts_with(first)), None)


def pass_over(
    session: Session, lines: Iterator[Line], spool: IO[str] | None
) -> list[tuple[int, Record]] | None:
    """Read the present file's old rows. Returns those with news, or None if the rows differ.

    The last may differ, since the file may have been read while it was being written.
    `spool` gets a copy of the rows, in case they must be read as those of a new file after all.
    """
    place = session.place
    again = Place(number=place.number)
    as_before = Place(hashes_cells=True)
    news: dict[str, tuple[int, Record]] = {}
    gained_sum = 0
    for line in islice(lines, place.rows):
        again.advance(line)
        if place.hashes_cells:
            as_before.advance(line)
        if spool:
            print(json.dumps(line.row), file=spool)
        if not (line.record and line.record.label):
            continue
        name = session.ticket_name(line.record, again.rows)
        filed = session.book.labelled.get(name)
        if name in session.book.waiting:
            news[name] = again.rows, line.record
            gained_sum += line.label_sum(again.rows)
        elif filed and filed.label != line.record.label.key:
            news[name] = again.rows, line.record
        else:
            news.pop(name, None)  # of several labels for one id, the last holds

    found = as_before if place.hashes_cells else again
    if (found.rows, found.before_last) != (place.rows, place.before_last):
        return None
    is_unchanged = place.hashes_cells or again.labels == place.labels
    if not is_unchanged and not session.schema.id and again.labels - gained_sum != place.labels:
        warnings.warn(
            "Some labels differ from the last run's, in rows that no longer wait for one. They are "
            "not taken. To correct labels, give the rows ids with --id.",
            stacklevel=2,
        )
    session.files[-1] = replace(
        again,
        output=place.output,
        output_size=place.output_size,
        output_crc=place.output_crc,
        # A run that brings late labels is scored on those.
        tally=place.tally if is_unchanged or not gained_sum else Tally(),
    )
    return [] if is_unchanged else list(news.values())


def spooled_rows(spool: IO[str]) -> Iterator[Row]:
    """The rows that `pass_over` copied."""
    spool.seek(0)
    return (Row(*json.loads(text)) for text in spool)
