"""Categories travel as hash codes, so any number of them fits one column in constant memory."""

import math
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._shared import tables

MAX_LEVELS = 32


def category_code(text: str) -> float:
    """The same number for the same text, in every run."""
    return float(zlib.crc32(text.encode(errors="replace")))


def one_hot(X: np.ndarray, categorical: Sequence[bool], known: np.ndarray) -> np.ndarray:
    """Spread each categorical column of `X` over the first levels that occur in `known`.

    This is for the methods that take numbers only. Two levels need one column.
    """
    parts = []
    for j, is_category in enumerate(categorical):
        if not is_category:
            parts.append(X[:, j : j + 1])
            continue
        levels = list(dict.fromkeys(known[~np.isnan(known[:, j]), j].tolist()))[:MAX_LEVELS]
        parts.append(X[:, j : j + 1] == np.array(levels[:1] if len(levels) == 2 else levels))
    return np.hstack(parts).astype(float)


def is_missing(value: Any) -> bool:
    """None, NaN, infinity, pandas' NA, or text such as ``?`` and ``NA``."""
    if isinstance(value, str):
        return tables.is_missing(value.strip())
    try:
        return bool(value is None or value != value or value in (math.inf, -math.inf))
    except TypeError:  # NA has no truth value
        return True


def is_missing_label(value: Any) -> bool:
    """Like `is_missing`, but the text ``NA`` is a class: Python has None for a gap."""
    return is_missing(value) and not (isinstance(value, str) and value in ("NA", "Na"))


def is_category(value: Any) -> bool:
    """Whether a feature with this value holds categories. ``"1.5"`` is a number, ``"007"`` not."""
    padded = isinstance(value, str) and re.match(r"0\d", value)
    return bool(padded) or math.isnan(cell_value(value, categorical=False))


def cell_value(value: Any, categorical: bool) -> float:
    """Any Python value as the number that stands for it; NaN if it cannot be one."""
    if categorical:
        if is_missing(value):
            return math.nan
        # One gap turns a pandas column of integers into floats, and 1.0 is still category 1.
        return category_code(re.sub(r"^(-?\d+)\.0+$", r"\1", str(value)))
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
