"""Full dates, as tables and photos give them."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from .._shared.errors import argument
from .._shared.tables import parse_year
from .._shared.vision.images import UnreadableImage, date_taken

_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{4}")
_FOLDER = re.compile(r"\d{4}(-\d\d){0,2}")


class When(NamedTuple):
    """`date` is ``YYYY-MM-DD`` or ``YYYY-MM``, and `taken` is the camera's own time."""

    year: int
    date: str | None = None
    taken: str | None = None


@lru_cache(4096)
def year_of(cell: str) -> int | None:
    """As `parse_year`. CaMiT pools its first years as ``2005-2007``, which counts as the last."""
    pooled = re.fullmatch(r"\d{4}-(\d{4})", cell)
    return parse_year(pooled[1] if pooled else cell)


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
    bare_year = len(cell) < len("2019-5") or re.fullmatch(r"\d[\d,. ]{3,4}[.,]0+", cell)
    if bare_year or (day_first is None and is_ambiguous(cell)):
        return None
    from dateutil import parser

    # What the cell leaves out comes from the default, and so differs between these two.
    defaults = datetime(2000, 1, 1), datetime(2000, 2, 2)
    swap = bool(day_first and _DAY_OR_MONTH_FIRST.match(cell))
    try:
        a, b = (parser.parse(cell, default=d, dayfirst=swap, ignoretz=True) for d in defaults)
    except (ValueError, OverflowError):
        return None
    if a.month != b.month or a.year != parse_year(cell):
        return None
    return f"{a:%Y-%m-%d}" if a.day == b.day else f"{a:%Y-%m}"


def folder_date(name: str) -> When | None:
    """Of a folder such as ``2019``, ``2019-05`` or ``2019-05-31``."""
    year = parse_year(name[:4]) if _FOLDER.fullmatch(name) else None
    return When(year, parse_date(name)) if year else None


def camera_date(path: Path) -> When | None:
    taken = date_taken(path)
    year = parse_year(taken)
    if not year or year > date.today().year:  # the camera's clock was not set
        return None
    return When(year, parse_date(taken), taken)


def refined(when: When, path: Path) -> When:
    """A folder's year, with the camera's date if that lies in it."""
    try:
        camera = None if when.date else camera_date(path)
    except UnreadableImage:  # named by whatever first needs its pixels
        return when
    return camera if camera and camera.year == when.year else when


def photo_date(path: Path, folders: Iterable[str], year: int | None) -> When:
    """By the camera, else by the first of `folders` that is named for a date, else `year`."""
    found = camera_date(path) or next(filter(None, map(folder_date, folders)), None)
    if found:
        return found
    if year:
        return When(year)
    raise UnreadableImage(
        path, f"no EXIF date, no folder named for a year, and no {argument('year')}"
    )
