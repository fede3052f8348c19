"""Checks that a table's rows are in the order of their times. Else a replay sees later labels."""

import math
import warnings
from collections.abc import Iterable

from .._shared.errors import InputError
from .._shared.tables import Row
from ..table.parser import RowParser
from ..table.session import Session

# Logs are never quite in order, so a row is behind only if it is older than an earlier row by this
# share of the wait for a label. Time runs backwards once so many more rows are behind than not.
TOLERATED_SHARE = 0.5
MAX_BEHIND = 20


class TimeOrder:
    """Refuses rows that run backwards if labels go by the clock, and otherwise warns once."""

    def __init__(self, session: Session, parser: RowParser, *, is_live: bool) -> None:
        silence = session.stream.silence
        spans = [session.delay, *([silence.after] if silence and not is_live else [])]
        waits = [span.amount for span in spans if span.is_time]
        self.refuses = bool(waits or session.schema.label_time)
        self._parser = parser
        self._column = session.schema.time
        self._wait = min(waits, default=0.0)
        self._latest = -math.inf
        self._lines = (0, 0)  # of the latest time, and of the first row that is behind it
        self._behind = 0

    def check(self, rows: Iterable[Row]) -> None:
        for row in (row for row in rows if self._column and not row.problem):
            time, label_time = self._parser.times(row)
            if label_time > time:
                self._wait = label_time - time
            if time < self._latest - TOLERATED_SHARE * self._wait:
                self._behind += 1
                self._lines = self._lines[0], self._lines[1] or row.line
                if self._behind == MAX_BEHIND:
                    self._tell()
            elif not math.isnan(time):
                self._behind = max(self._behind - 1, 0)
                if time > self._latest:
                    self._latest, self._lines = time, (row.line, 0)

    def _tell(self) -> None:
        latest, first = self._lines
        message = (
            f"{self._parser.name}, line {first}: time runs backwards from line {latest}. Sort the "
            f"rows by {self._column!r}, oldest first; or mend line {latest} if its time is wrong."
        )
        if self.refuses:
            raise InputError(message)
        self._column = None
        warnings.warn(message, stacklevel=2)
