"""Finds a column that alone all but decides the label, as one filled in afterwards does.

The rows are split in two by time. Each value takes its commonest label from one half, and is tested
on the other. Numbers count by their quantiles.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .core.heads import CATEGORY
from .stream import Stream

ROWS = 10_000  # the latest that were learned
BINS = 64
MAX_ERRORS = 0.05  # as a share of the errors of always naming the commonest class
MIN_ERRORS = 30  # of that class's; with fewer, a perfect column may be chance
MIN_FILLED = 0.1  # a column is also tested on just the rows that have it, if they are this share


class Leak(NamedTuple):
    """Alone, the `column` is `right` on this share of the rows; or of those where it is filled."""

    column: Hashable
    right: float
    where_filled: bool

    def __str__(self) -> str:
        rows = "the rows that have it" if self.where_filled else "the rows"
        return (
            f"Likely leak: {self.column!r} alone gives the label of {self.right:.1%} of {rows}. "
            f"If it is not known when a row is served, add --drop '{self.column}'."
        )


def find_leaks(stream: Stream) -> list[Leak]:
    X, y = stream.engine.history_.rows(stream.engine.rows - ROWS, stream.engine.rows)
    found: dict[Hashable, Leak] = {}
    for feature, values in zip(stream.features.listed, X.T, strict=False):
        is_filled = np.isfinite(values)
        if feature.part.startswith("word") or not is_filled.any():
            continue
        if feature.role != CATEGORY and len(np.unique(values[is_filled])) > BINS:
            edges = np.quantile(values[is_filled], np.linspace(0, 1, BINS), method="lower")
            values = np.searchsorted(edges, values)
        codes = np.unique(np.where(is_filled, values, np.inf), return_inverse=True)[1]
        tests = [slice(None), is_filled] if MIN_FILLED <= is_filled.mean() < 1 else [slice(None)]
        for rows in tests:
            if (right := _right_alone(codes[rows], y[rows])) is not None:
                found.setdefault(feature.column, Leak(feature.column, right, rows is is_filled))
    return list(found.values())


def _right_alone(codes: np.ndarray, y: np.ndarray) -> float | None:
    """Return the share of labels that the codes give, if they leave almost no error."""
    half = np.arange(len(y)) >= len(y) // 2
    counts = np.zeros((2, codes.max() + 1, y.max() + 1))
    np.add.at(counts, (half.astype(int), codes, y), 1)
    shares = np.bincount(y) / (len(y) + 1)  # they settle ties, and values that a half lacks
    errors = int(((counts + shares).argmax(2)[1 - half, codes] != y).sum())
    usual = len(y) - np.bincount(y).max()
    return 1 - errors / len(y) if usual >= MIN_ERRORS and errors <= MAX_ERRORS * usual else None
