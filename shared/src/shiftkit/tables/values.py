"""Reads cells as people write them: missing values, numbers and years."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

_MISSING = frozenset({
    "", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "\\n", "#n/a", "#na", "#div/0!", "#value!",
    "#num!", "#ref!",
})  # fmt: skip
# A number column may also leave a gap with these, which could be real names of categories.
_NO_NUMBER = frozenset({"-", "--", "–", "—", ".", "none"})
_DECORATION = str.maketrans("−", "-", "$€£¥ \u00a0\u202f'’")
# As pandas and Python write it. Its value is in seconds.
_DURATION = re.compile(r"(-?\d{1,9}) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:{other}\d{{2,3}})*{other}\d{{3}}|\d+)(?:{own}\d*)?|{own}\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, own, other in ((".", r"\.", ","), (",", ",", r"\."))
}


def is_missing(cell: str) -> bool:
    """Whether a cell says that it has no value.

    >>> is_missing("N/A"), is_missing("0")
    (True, False)
    """
    return cell.lower() in _MISSING


@dataclass(frozen=True)
class NumberStyle:
    """How one table writes its numbers.

    >>> NumberStyle(",").parse("1.234,5"), NumberStyle(".").parse("12%")
    (1234.5, 0.12)
    """

    decimal: str = "."

    @classmethod
    def infer(cls, cells: Iterable[str], separator: str = "") -> "NumberStyle":
        """Go by the cells that only one style can read; without any, semicolons mean commas."""
        point, comma = cls("."), cls(",")
        votes = 0
        for cell in cells:
            if "," in cell or "." in cell:
                votes += (comma.parse(cell) is not None) - (point.parse(cell) is not None)
        return comma if votes > 0 or (votes == 0 and separator == ";") else point

    def parse(self, cell: str) -> float | None:
        """The cell's value, NaN if it is missing or infinite, or None if it is no number."""
        if (self.decimal == "." or "." not in cell) and "_" not in cell:
            try:
                value = float(cell)
            except ValueError:
                pass
            else:
                return value if math.isfinite(value) else math.nan
        if is_missing(cell) or cell.lower() in _NO_NUMBER:
            return math.nan
        if span := _DURATION.fullmatch(cell):
            days, hours, minutes, seconds = map(float, span.groups())
            return ((24 * days + hours) * 60 + minutes) * 60 + seconds
        text, factor = unicodedata.normalize("NFKC", cell).translate(_DECORATION), 1.0
        if text.endswith("-"):  # as ERP exports write it
            text = f"-{text[:-1]}"
        if text.startswith("(") and text.endswith(")"):  # an accountant's minus
            text, factor = text[1:-1], -1.0
        if text.endswith("%"):
            text, factor = text[:-1], factor * 100
        if not _PATTERNS[self.decimal].fullmatch(text):
            return None
        text = text.replace("," if self.decimal == "." else ".", "").replace(",", ".")
        return value if math.isfinite(value := float(text) / factor) else math.nan


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number in either style."""
    values = (NumberStyle(mark).parse(cell) for mark in ".,")
    return any(value is not None and not math.isnan(value) for value in values)


def parse_year(cell: str) -> int | None:
    """The year of a number or of a date in any spelling that writes it with four digits.

    >>> [parse_year(cell) for cell in ("2016", "2016.0", "3 May 2016", "20160503", "05/03/16")]
    [2016, 2016, 2016, 2016, None]
    """
    if compact := re.fullmatch(r"([12])[,. '’\u00a0\u202f]?(\d{3})(?:[.,]0+)?", cell):
        years = {compact[1] + compact[2]}
    elif stamp := re.fullmatch(r"(\d{4})[01]\d[0-3]\d(?:[T_ ]?\d{4,6}Z?)?", cell):
        years = {stamp[1]}
    else:
        day = re.sub(r"\d\d:\d\d(:\d\d)?\.\d+|(?<=:\d\d) ?[-+]\d{4}$", " ", cell)
        years = set(re.findall(r"(?<!\d)\d{4}(?!\d)", day))
    year = int(years.pop()) if len(years) == 1 else 0
    return year if 1800 <= year <= 2200 else None
