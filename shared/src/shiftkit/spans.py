"""Lengths of time as users type them."""

import re

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d|w)")


def seconds_in(text: str) -> float | None:
    """None if the text is no length of time.

    >>> seconds_in("1.5h"), seconds_in("30")
    (5400.0, None)
    """
    match = _SPAN.fullmatch(text.strip())
    return match and float(match[1]) * _SECONDS[match[2]]
