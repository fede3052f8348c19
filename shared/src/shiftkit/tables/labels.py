"""Reads a column of labels: which cells name a class, and which spellings are one class."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal

from ..names import clean_name, name_key
from .values import is_missing

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d*)?([eE][-+]?\d{1,2})?", re.ASCII)
_DASHES = frozenset({"-", "--", "---", "–", "—", "−", "."})
_CODE = re.compile(r"[A-Z]{2,5}|[A-Z][a-z]")  # of a region, a country or an element
# Beside answers such as these, NA is R's mark for a gap.
_ANSWERS = frozenset({"true", "false", "yes", "no", "up", "down", "ok", "pass", "fail"})
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


def label_key(cell: str, decimal: str = ".") -> str:
    """One spelling for labels that are the same name, or the same whole number.

    >>> [label_key(cell) for cell in ("1", "+1", "1.0e+00", "911.0", "007", "1.10", "a  b")]
    ['1', '1', '1', '911', '007', '1.10', 'a b']
    """
    name = clean_name(cell)
    text = name.replace(decimal, ".").replace("−", "-")
    if _NUMBER.fullmatch(text) and (number := Decimal(text)) == number.to_integral_value():
        return str(int(number))
    return name


def may_be_gap(cell: str) -> bool:
    """Whether a cell could say that there is no label. `is_label` decides."""
    return is_missing(cell) or cell in _DASHES


def is_label(cell: str, column: Collection[str]) -> bool:
    """Whether a cell names a class, given the other values of its column.

    ``-`` does beside ``+``. ``NA`` does among codes, or where it would leave only one class.

    >>> is_label("NA", {"EU", "APAC"}), is_label("NA", {"yes", "no"}), is_label("-", {"a", "b"})
    (True, False, False)
    """
    if not may_be_gap(cell):
        return True
    if cell in ("-", "−"):
        return "+" in column
    if cell not in ("NA", "Na"):
        return False
    others = {other for other in column if not may_be_gap(other)}
    if not others or any(name.lower() in _ANSWERS or _NUMBER.fullmatch(name) for name in others):
        return False
    return len(others) == 1 or all(_CODE.fullmatch(name) for name in others)


def near_key(label: str) -> str:
    """The same for labels that differ only by case, spacing or stray punctuation.

    >>> near_key("High.") == near_key("high"), near_key(">50K") == near_key("<=50K")
    (True, False)
    """
    return name_key(unicodedata.normalize("NFKC", label).strip(" .,;:!?*'\""))


def truth_value(cell: str) -> bool | None:
    """What a cell means in a column that is known to hold booleans, in any database's spelling.

    >>> [truth_value(cell) for cell in ("t", "FALSE", "1", "N", "maybe")]
    [True, False, True, False, None]
    """
    return _BOOLEANS.get(label_key(cell).casefold())
