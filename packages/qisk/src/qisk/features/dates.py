"""Tells which columns hold dates and in which form, and makes features of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

from .._shared.tables import NumberStyle
from .._shared.tables.dates import (
    DEFAULT_DAY,
    UNIX_ZERO,
    compact_time,
    day_comes_first,
    parse_time,
    spreadsheet_time,
    unix_time,
)
from .durations import duration

DATE_KINDS = ("date-dmy", "date-mdy", "date-ymd", "date-unix", "date-excel")
PARTS = ("time of day", "weekday", "day")
_TIME_NAME = re.compile(
    r"time|date|epoch|stamp|unix|when|day|(^|[\W_])(ts?|dt|at)($|[\W_])", re.IGNORECASE
)
_ID_NAME = re.compile(r"(^|[\W_])(id|no|number|key)$", re.IGNORECASE)
# Without a name that says so, numbers are times only if this many nearly always rise.
MIN_RISING_ROWS = 20
RISING_SHARE = 0.9


def read_date(cell: str, kind: str, style: NumberStyle) -> datetime | None:
    """A cell of one of the `DATE_KINDS`, or None if it does not fit."""
    if kind == "date-unix":
        return unix_time(style.parse(cell))
    if kind == "date-excel":
        return spreadsheet_time(style.parse(cell))
    if kind == "date-ymd":
        return compact_time(cell)
    return parse_time(cell, kind == "date-dmy")


def read_seconds(cell: str, kind: str, style: NumberStyle) -> float | None:
    """A cell as seconds since 1970, or None. A plain ``number`` is taken as seconds."""
    if kind == "number":
        return duration(cell) if (value := style.parse(cell)) is None else value
    if (date := read_date(cell, kind, style)) is None:
        return None
    with suppress(ValueError):  # ISO times may say their zone, which `read_date` leaves out
        if (zoned := datetime.fromisoformat(cell)).tzinfo:
            return zoned.timestamp()
    return (date - UNIX_ZERO).total_seconds()


def numeric_date_kind(name: str, cells: Sequence[str], style: NumberStyle) -> str | None:
    """The kind of a column of numbers that are times, such as 1700000000 or 20240131."""
    if not cells or _ID_NAME.search(name):
        return None
    # Many amounts lie in the range of a spreadsheet's days, so only a name can vouch for those.
    is_named_date = re.search(r"(^|[\W_])(date|datetime|timestamp|when)($|[\W_])", name.lower())
    for kind in ("date-ymd", "date-unix", *(["date-excel"] if is_named_date else [])):
        if not all(read_date(cell, kind, style) for cell in cells):
            continue
        times = [date for cell in cells if (date := read_date(cell, kind, style))]
        rising = sum(a <= b for a, b in pairwise(times)) >= RISING_SHARE * len(times)
        if _TIME_NAME.search(name) or (rising and len(times) >= MIN_RISING_ROWS):
            return kind
    return None


def infer_day_first(cells: Sequence[str]) -> tuple[bool, bool]:
    """Whether days come before months, and whether that is a guess.

    Where both readings work, a stream is in time order, so the one with smaller steps wins.
    """
    readings = {first: [parse_time(cell, first) for cell in cells] for first in (True, False)}
    read = {first: [date for date in dates if date] for first, dates in readings.items()}
    if len(read[True]) != len(read[False]):
        return len(read[True]) > len(read[False]), False

    def travel(dates: list[datetime]) -> float:
        return sum(abs((b - a).total_seconds()) for a, b in pairwise(dates))

    if (told := day_comes_first(cells)) is not None:
        return told, False
    is_ambiguous = any(re.match(r"\d\d?[-/.]", cell) for cell in cells)
    return travel(read[True]) <= travel(read[False]), is_ambiguous


def date_features(date: datetime) -> tuple[float, float, float]:
    """One number for each of `PARTS`."""
    hours = date.hour + date.minute / 60 + date.second / 3600
    return hours, date.weekday(), (date - DEFAULT_DAY).days
