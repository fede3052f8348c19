"""Reads a column of dates, and makes features of them."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from dateutil import parser

PARTS = ("time of day", "weekday", "day")
_LOOKS = re.compile(
    r"\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{2,4}|^\d{1,2}:\d\d"
    r"|\d.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d{1,2}\b.*\d",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2")
_BASE = datetime(2000, 1, 1)


def parse_date(cell: str, day_first: bool) -> datetime | None:
    """The clock time that a cell gives, in its own time zone, or None."""
    if len(cell) > 60 or not _LOOKS.search(cell):
        return None
    try:
        return datetime.fromisoformat(cell).replace(tzinfo=None)
    except ValueError:
        pass
    numeric = _NUMERIC.match(cell)
    if numeric and int(numeric[3 if day_first else 1]) > 12:
        return None  # dateutil would swap day and month for this one cell
    try:
        return parser.parse(
            cell, default=_BASE, ignoretz=True, dayfirst=day_first and bool(numeric)
        )
    except (ValueError, OverflowError):
        return None


def infer_day_first(cells: Sequence[str]) -> tuple[bool, bool]:
    """Whether days come before months, and whether that is a guess.

    Where both readings work, a stream is in time order, so the one with smaller steps wins.
    """
    readings = {first: [parse_date(cell, first) for cell in cells] for first in (True, False)}
    read = {first: [date for date in dates if date] for first, dates in readings.items()}
    if len(read[True]) != len(read[False]):
        return len(read[True]) > len(read[False]), False

    def travel(dates: list[datetime]) -> float:
        return sum(abs((b - a).total_seconds()) for a, b in pairwise(dates))

    ambiguous = any(_NUMERIC.match(cell) for cell in cells)
    return travel(read[True]) <= travel(read[False]), ambiguous


def date_features(date: datetime) -> tuple[float, float, float]:
    """One number for each of `PARTS`."""
    hours = date.hour + date.minute / 60 + date.second / 3600
    return hours, date.weekday(), (date - _BASE).days
