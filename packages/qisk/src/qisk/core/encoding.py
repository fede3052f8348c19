"""From raw columns to qubits: one for each number, and one for each common category.

A number becomes asinh((x − median) / robust scale), which tames long tails, and is then
standardised. A category becomes 0 or 1. Shapes: n rows, d columns, q qubits.
"""

import math

import numpy as np

from ..categories import MAX_LEVELS
from .compiled import compiled
from .heads import CATEGORY, WORD
from .state import Stateful

# The columns of an encoding's table, which has a row for each qubit.
LEVEL, CENTRE, SCALE, MEAN, SPREAD = range(5)
NUMBER = -1  # the level of a qubit that stands for a number

CLIP = 6.0  # standard deviations; beyond it an angle would start to wrap around
ASINH_LIMIT = 1e3  # above the asinh of any finite number; only an overflow reaches it
MAX_SCALE = 1e300  # keeps the scale finite when the quartiles are near the largest float
IQR_PER_SIGMA = 1.35  # the interquartile range of a normal distribution
STANDARDISE_ROWS = 2000  # the mean and spread come from the latest rows, to follow a drift
# All categories share one spread, so that any two are as far apart: 2 standard deviations.
CATEGORY_SPREAD = 0.7
# Among this many rows or more, a level that occurs once is more like an id than a category.
ROWS_TO_SPOT_IDS = 50
# Each qubit costs time in every row, so of more levels only those most tied to the labels get one.
MAX_CATEGORY_QUBITS = 96
# A new level forces an early refresh if it has this share of an epoch's rows, and this many rows.
NEW_LEVEL_SHARE = 0.1
NEW_LEVEL_ROWS = 3


@compiled(inner=True)
def encode(x: np.ndarray, source: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Set `out` (q,) to the standardised row (d,). A missing number counts as the centre."""
    for q in range(len(source)):
        raw = x[source[q]]
        value = 0.0
        if table[q, LEVEL] != NUMBER:
            value = 1.0 if raw == table[q, LEVEL] else 0.0
        elif math.isfinite(raw) and raw != table[q, CENTRE]:
            value = math.asinh((raw - table[q, CENTRE]) / table[q, SCALE])
            value = min(max(value, -ASINH_LIMIT), ASINH_LIMIT)
        out[q] = min(max((value - table[q, MEAN]) / table[q, SPREAD], -CLIP), CLIP)


@compiled()
def _encode_rows(X: np.ndarray, source: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(X)):
        encode(X[i], source, table, out[i])


class Encoding(Stateful):
    """For each qubit: its column, its row of the table, and whether its value varies.

    Attributes:
        stand_ins_: For each column of numbers that has had no gap, its median; else NaN. Trees
            have learned nothing of a gap there, and would take it for the lowest value.
    """

    def __init__(self) -> None:
        self.source_ = np.zeros(0, np.int64)
        self.table_ = np.zeros((0, 5))
        self.varies_ = np.zeros(0, bool)
        self.stand_ins_ = np.zeros(0)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        out = np.empty((len(X), len(self.source_)))
        _encode_rows(np.ascontiguousarray(X), self.source_, self.table_, out)
        return out

    def fit(self, X: np.ndarray, y: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Fit to rows (n, d). Returns each qubit's earlier index, or −1 if it is new."""
        earlier = {key: q for q, key in enumerate(self._keys())}
        qubits: list[tuple[float, ...]] = []  # column, level, centre, scale
        ties: list[float] = []
        self.stand_ins_ = np.full(len(kinds), np.nan)
        for j in np.flatnonzero(kinds != WORD).tolist():
            is_there = np.isfinite(X[:, j])
            if not len(values := X[is_there, j]):
                continue
            if kinds[j] == CATEGORY:
                levels, own_ties = _common_levels(values, y[is_there])
                qubits += [(j, level, 0.0, 1.0) for level in levels.tolist()]
                ties += own_ties.tolist()
            else:
                qubits.append((j, NUMBER, *_centre_and_scale(np.sort(values), len(X))))
                ties.append(np.inf)
                self.stand_ins_[j] = qubits[-1][2] if is_there.all() else np.nan
        ranked = np.argsort(np.negative(ties), kind="stable")
        kept = np.reshape(qubits, (-1, 4))[
            np.sort(ranked[: ties.count(np.inf) + MAX_CATEGORY_QUBITS])
        ]
        self.source_ = kept[:, 0].astype(np.int64)
        self.table_ = np.hstack([kept[:, 1:], np.zeros((len(kept), 2))])
        self._standardise(X[-STANDARDISE_ROWS:])
        return np.array([earlier.get(key, -1) for key in self._keys()], int)

    def lacks_level(self, X: np.ndarray, kinds: np.ndarray) -> bool:
        """Whether a level is common in these rows, and has no qubit though there is room."""
        if (self.table_[:, LEVEL] != NUMBER).sum() >= MAX_CATEGORY_QUBITS:
            return False
        common = max(NEW_LEVEL_ROWS, NEW_LEVEL_SHARE * len(X))
        for j in np.flatnonzero(kinds == CATEGORY):
            levels = self.table_[self.source_ == j, LEVEL]
            new = X[np.isfinite(X[:, j]) & (X[:, j, None] != levels).all(1), j]
            may_be_common = len(levels) < MAX_LEVELS and len(new) >= common
            if may_be_common and np.unique(new, return_counts=True)[1].max() >= common:
                return True
        return False

    def _standardise(self, X: np.ndarray) -> None:
        # A first pass with so wide a spread that nothing is clipped gives the raw values.
        self.table_[:, SPREAD] = ASINH_LIMIT
        raw = ASINH_LIMIT * self(X)
        spread = raw.std(0)
        self.varies_ = spread > 1e-9
        self.table_[:, MEAN] = raw.mean(0)
        self.table_[:, SPREAD] = np.where(self.varies_, spread, 1)
        self.table_[self.table_[:, LEVEL] != NUMBER, SPREAD] = CATEGORY_SPREAD

    def _keys(self) -> list[tuple[int, float]]:
        """Return each qubit's column and level."""
        return list(zip(self.source_.tolist(), self.table_[:, LEVEL].tolist(), strict=True))


def _centre_and_scale(values: np.ndarray, rows: int) -> tuple[float, float]:
    """Return the median of sorted values, and a robust scale that is never zero."""
    n = len(values)
    low, median, high = values[[n // 4, n // 2, 3 * n // 4]]
    if low == high == 1 and n < rows / 2:
        return 0.0, 1.0  # a sparse flag, such as a word's presence, for which missing means 0
    with np.errstate(over="ignore"):
        scale = (high - low) / IQR_PER_SIGMA
        scale = scale or np.abs(values - median).mean() or abs(median) or 1
    return median, min(scale, MAX_SCALE)


def _common_levels(codes: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return up to MAX_LEVELS levels, the commonest first, and each one's χ² with the labels."""
    levels, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    order = order[: max((counts[order] > (len(codes) >= ROWS_TO_SPOT_IDS)).sum(), 1)]
    shares = np.bincount(y) / len(y)
    found = np.bincount(places * len(shares) + y, minlength=len(levels) * len(shares))
    expected = counts[order, None] * shares
    squares = (found.reshape(len(levels), -1)[order] - expected) ** 2
    return levels[order], (squares / (expected + 1)).sum(1)
