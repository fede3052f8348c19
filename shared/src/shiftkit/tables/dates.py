"""Reads a cell as a date or a time, however a person or a spreadsheet wrote it."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache

from .values import parse_year

_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{4}")
_TWO_NUMBERS_FIRST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2")
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# dateutil reads nearly any number or word as a time, so a cell must first look like one.
_LOOKS_LIKE_TIME = re.compile(
    rf"\d{{1,4}}([-/.]) ?\d{{1,2}}\1 ?\d{{2,4}}|^\d{{1,2}}:\d\d|\d.*{_MONTH}\b.*\d"
    rf"|{_MONTH}\.? \d{{1,2}}\b.*\d",
    re.IGNORECASE,
)
_DOTTED_CLOCK = re.compile(r"(?<=\d[ -])(\d\d?)\.(\d\d)\.(\d\d)(?!\d)")
_SHORT_YEAR = re.compile(r"\d\d?(?:([/.])\d\d?\1|-[A-Za-z]{3}-)(?=(\d\d)(?: |$))")
_LONGEST_TIME = 60  # characters
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)?(\d\d)?)?")
# From 1970 to 2100. An earlier day number, such as 20160, is more likely a mistyped year.
_SPREADSHEET_DAYS = (25_569, 73_000)
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
# From 1980 to 2100, in seconds, or in thousandths, millionths or billionths of them.
_UNIX_SECONDS = (3.15e8, 4.1e9)
_UNIX_UNITS = (1, 1e3, 1e6, 1e9)
UNIX_ZERO = datetime(1970, 1, 1)
DEFAULT_DAY = datetime(2000, 1, 1)  # gives the parts that a cell leaves out


def spreadsheet_time(days: float | None) -> datetime | None:
    """The time of a spreadsheet's day number, whose fraction is the time of day."""
    if not days or not _SPREADSHEET_DAYS[0] <= days <= _SPREADSHEET_DAYS[1]:
        return None
    return _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(days * 86_400))


def spreadsheet_date(cell: str) -> date | None:
    """The date of a spreadsheet's day number, if that lies between 1970 and today.

    >>> str(spreadsheet_date("42077")), spreadsheet_date("20160")
    ('2015-03-14', None)
    """
    if not re.fullmatch(r"[0-9]{5}([.,][0-9]*)?", cell):
        return None
    time = spreadsheet_time(int(cell[:5]))
    return time.date() if time and time.date() <= date.today() else None


def unix_time(value: float | None) -> datetime | None:
    """The UTC time of a Unix timestamp. The size of the number tells its unit.

    >>> str(unix_time(1_700_000_000)), unix_time(1.7e12) == unix_time(1.7e9), unix_time(42)
    ('2023-11-14 22:13:20', True, None)
    """
    for unit in _UNIX_UNITS:
        if value and _UNIX_SECONDS[0] <= value / unit <= _UNIX_SECONDS[1]:
            return UNIX_ZERO + timedelta(seconds=value / unit)
    return None


def compact_time(cell: str) -> datetime | None:
    """The time of digits such as 20240131 or 202401310930."""
    if not (match := _COMPACT.fullmatch(cell)):
        return None
    year, month, day, hour, minute, second = map(int, match.groups("0"))
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None


def with_century(cell: str) -> str:
    """A past date with its two-digit year, which comes last, written out. Any other cell as it is.

    >>> with_century("21/05/19 10:00"), with_century("01-MAR-98"), with_century("2019-05-21")
    ('21/05/2019 10:00', '01-MAR-1998', '2019-05-21')
    """
    if not (found := _SHORT_YEAR.match(cell)):
        return cell
    century = "20" if int(found[2]) <= date.today().year % 100 else "19"
    return f"{found[0]}{century}{cell[found.end() :]}"


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """Whether a column writes 03/05/2019 for the 3rd of May. None if no cell tells.

    >>> day_comes_first(["03/05/2019", "04/30/2019"]), day_comes_first(["03.05.2019"])
    (False, True)
    """
    dotted = False
    for found in filter(None, map(_DAY_OR_MONTH_FIRST.match, cells)):
        first, separator, second = int(found[1]), found[2], int(found[3])
        if max(first, second) > 12:
            return first > 12
        dotted |= separator == "."
    return True if dotted else None


def is_ambiguous(cell: str) -> bool:
    found = _DAY_OR_MONTH_FIRST.match(cell)
    return bool(found and int(found[1]) != int(found[3]) and max(map(int, found.group(1, 3))) <= 12)


@lru_cache(16_384)
def parse_date(cell: str, day_first: bool | None = None) -> str | None:
    """A date to the day or to the month. None for a bare year, or if the month is in doubt.

    >>> [parse_date(cell) for cell in ("2019-05-31T14:03Z", "May 2019", "2019", "03/05/2019")]
    ['2019-05-31', '2019-05', None, None]
    """
    if re.match(r"\d{4}[-:]\d\d[-:]\d\d", cell):  # nearly always, so without the slow parser
        try:
            return date.fromisoformat(cell[:10].replace(":", "-")).isoformat()
        except ValueError:
            return None
    if day := spreadsheet_date(cell):
        return day.isoformat()
    bare_year = len(cell) < len("2019-5") or re.fullmatch(r"\d[\d,. ]{3,4}[.,]0+", cell)
    if bare_year or (day_first is None and is_ambiguous(cell)):
        return None
    # What the cell leaves out comes from the default, and so differs between these two.
    a, b = (_parse(cell, bool(day_first), day) for day in (DEFAULT_DAY, datetime(2000, 2, 2)))
    if not (a and b) or a.month != b.month or a.year != parse_year(cell):
        return None
    return f"{a:%Y-%m-%d}" if a.day == b.day else f"{a:%Y-%m}"


def parse_time(cell: str, day_first: bool) -> datetime | None:
    """The clock time that a cell gives, in its own time zone. None if it is no date or time.

    >>> str(parse_time("03/05/2019 2:30 pm", day_first=True)), parse_time("30/04/2019", False)
    ('2019-05-03 14:30:00', None)
    """
    if len(cell) > _LONGEST_TIME or not _LOOKS_LIKE_TIME.search(cell):
        return None
    try:
        return datetime.fromisoformat(cell).replace(tzinfo=None)
    except ValueError:
        pass
    numbers = _TWO_NUMBERS_FIRST.match(cell)
    if numbers and int(numbers[3 if day_first else 1]) > 12:
        return None  # dateutil would swap the day and the month for this one cell
    return _parse(cell, day_first, DEFAULT_DAY)


def _parse(cell: str, day_first: bool, default: datetime) -> datetime | None:
    from dateutil import parser

    cell = _DOTTED_CLOCK.sub(r"\1:\2:\3", cell.replace(" @ ", " "))  # Oracle's, and Kibana's
    swap = day_first and bool(_TWO_NUMBERS_FIRST.match(cell))  # a year first is followed by a month
    try:
        return parser.parse(cell, default=default, dayfirst=swap, ignoretz=True)
    except (ValueError, OverflowError):
        return None
