"""Categories travel as hash codes, so any number of them fits one column in constant memory."""

import math
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._shared import tables
from .core.heads import CATEGORY, WORD

MAX_LEVELS = 32


def category_code(text: str) -> float:
    """The same number for the same text, in every run."""
    return float(zlib.crc32(text.encode(errors="replace")))


def one_hot(X: np.ndarray, roles: Sequence[int], known: np.ndarray) -> np.ndarray:
    """Spread each categorical column of `X` over the first levels that occur in `known`.

    This is for the methods that take numbers only. Two levels need one column, and words get none.
    """
    parts = []
    for j, role in enumerate(roles):
        if role == WORD:
            continue
        if role != CATEGORY:
            parts.append(X[:, j : j + 1])
            continue
        levels = list(dict.fromkeys(known[~np.isnan(known[:, j]), j].tolist()))[:MAX_LEVELS]
        parts.append(X[:, j : j + 1] == np.array(levels[:1] if len(levels) == 2 else levels))
    return np.hstack(parts).astype(float)


def is_missing(value: Any) -> bool:
    """None, NaN, infinity, pandas' NA, or text such as ``?`` and ``NA``."""
    if isinstance(value, str):
        return tables.is_missing(value.strip())
    if isinstance(value, int):
        return False
    try:
        return bool(value is None or value != value or value in (math.inf, -math.inf))
    except TypeError:  # NA has no truth value
        return True


def is_missing_label(value: Any) -> bool:
    """Like `is_missing`, but the text ``NA`` is a class: Python has None for a gap."""
    return is_missing(value) and not (isinstance(value, str) and value in ("NA", "Na"))


def plain_text(value: Any) -> str:
    """A value as a table would hold it. One gap makes pandas write whole numbers as 17.0."""
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())
