"""Tells what a column holds from its first cells, and reads numbers and words."""

import re
from collections.abc import Hashable, Sequence

from .._shared.tables import NumberStyle
from .._shared.tables.dates import parse_time
from .dates import DATE_KINDS, infer_day_first, numeric_date_kind
from .durations import duration

# What is inferred. Whole numbers of a NUMERIC column also count as codes. A TEXT column counts by
# its whole cell, in any letter case, and by its words. An EMPTY one is decided by its first value.
NUMERIC, TEXT, DURATION, EMPTY = "numeric", "text", "duration", "empty"
# What users can also ask for. A CATEGORY counts by its whole cell, exactly as it is spelled.
NUMBER, CATEGORY, DROP = "number", "category", "drop"
GIVEN_KINDS = (NUMBER, CATEGORY, TEXT, DURATION, "date", *DATE_KINDS, DROP)
MIN_FITTING_SHARE = 0.9  # of a column's cells, for it to be one of numbers, durations or dates
MAX_WORDS = 32  # of one cell
_BOOLEANS = {"true": 1.0, "false": 0.0}
_POSTGRES_BOOLEANS = {"t": 1.0, "f": 0.0}  # in capitals, F is as likely to mean female
# Scripts that put no spaces between words give a word for each character.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


def number(cell: str, style: NumberStyle) -> float | None:
    """A number, or a boolean as one; NaN if it is missing; None if it is neither."""
    value = style.parse(cell)
    return _BOOLEANS.get(cell.lower(), _POSTGRES_BOOLEANS.get(cell)) if value is None else value


def words(text: str) -> list[str]:
    """The distinct words of a text that has several."""
    found = _WORD.findall(text)
    return list(dict.fromkeys(found))[:MAX_WORDS] if len(found) > 1 else []


def infer_kind(name: Hashable, cells: Sequence[str], style: NumberStyle) -> tuple[str, str]:
    """A column's kind, from cells that are not missing; and a note, if that is a guess."""
    enough = MIN_FITTING_SHARE * len(cells)
    if not cells:
        return EMPTY, ""
    if sum(number(cell, style) is not None for cell in cells) >= enough:
        if kind := numeric_date_kind(str(name), cells, style):
            advice = f"If they are not, add --type '{name}=number'."
            return kind, f"Numbers such as {cells[0]} in {name!r} were read as times. {advice}"
        return NUMERIC, ""
    if sum(duration(cell) is not None for cell in cells) >= enough:
        return DURATION, ""
    if sum(any(parse_time(cell, first) for first in (True, False)) for cell in cells) >= enough:
        return date_kind(name, cells)
    return TEXT, ""


def date_kind(name: Hashable, cells: Sequence[str]) -> tuple[str, str]:
    """Whether dates have the day or the month first; and a note, if that is a guess."""
    day_first, is_guess = infer_day_first(cells)
    kind, other = ("date-dmy", "date-mdy") if day_first else ("date-mdy", "date-dmy")
    if not is_guess:
        return kind, ""
    return kind, (
        f"Dates such as {cells[0]} in {name!r} are ambiguous and were read as {kind}. "
        f"If that is wrong, add --type '{name}={other}'."
    )


def misfit_outcome(kind: str) -> str:
    """What becomes of a cell that does not fit a column of this kind."""
    return f"such cells count as {'categories' if kind in (NUMERIC, DURATION) else 'missing'}"
