"""Writes CSV in which users' text cannot become a spreadsheet formula."""

import csv
import io
import math
import re
from collections.abc import Iterable

_FORMULA = re.compile(r"'*[=+\-@\t\r].", re.DOTALL)
_NUMBER = re.compile(r"[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def csv_line(cells: Iterable[object]) -> str:
    """One line of CSV. Text that a spreadsheet would run gets a leading apostrophe.

    >>> csv_line(["=1+1", "-1", None, 0.25])
    "'=1+1,-1,,0.25\\n"
    """
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(_guard, cells))
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def _guard(cell: object) -> object:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.6g}"
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def unguard(cell: str) -> str:
    """Take back the apostrophe that `csv_line` adds."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
