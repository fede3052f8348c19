"""Reads a length of time."""

import re

_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "wk", "week"), 604_800),
    **dict.fromkeys(("mon", "month"), 2_629_800),
    **dict.fromkeys(("y", "yr", "year"), 31_557_600),
    "ms": 0.001,
}
_AMOUNT = r"\d+(?:\.\d+)?"
_PART = re.compile(rf"([-+]?{_AMOUNT}) ?([a-z]+),? ?")
_DURATION = re.compile(rf"((?:{_PART.pattern})*)(?:(?P<sign>[-+]?)(\d+):(\d\d)(?::({_AMOUNT}))?)?")
_ISO_DURATION = re.compile(rf"P((?:{_AMOUNT}[YMWD])*)(?:T((?:{_AMOUNT}[HMS])+))?")
_LONGEST_DURATION = 60  # characters


def duration(cell: str) -> float | None:
    """A length of time in seconds, as pandas, Python, Postgres, ISO 8601 or people write it.

    >>> [duration(cell) for cell in ("1 days 00:00:01", "1:30:00", "PT2M", "2 weeks", "4B")]
    [86401.0, 5400.0, 120.0, 1209600.0, None]
    """
    if iso := _ISO_DURATION.fullmatch(cell):
        cell = (iso[1].replace("M", "mon") + (iso[2] or "")).lower()
    # Capitals are left alone, since 3M and 4D are more likely codes.
    cell = re.sub(r"[A-Za-z]{3,}", lambda word: word[0].lower(), cell)
    if not (0 < len(cell) <= _LONGEST_DURATION and (match := _DURATION.fullmatch(cell))):
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups()[-3:])
    total = (3600 * hours + 60 * minutes + seconds) * (-1 if match["sign"] == "-" else 1)
    for amount, name in _PART.findall(match[1]):
        if (unit := _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))) is None:
            return None
        total += float(amount) * unit
    return total
