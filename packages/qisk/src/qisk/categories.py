"""Categories travel as hash codes, so any number of them fits one column in constant memory."""

import zlib
from collections.abc import Sequence

import numpy as np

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
