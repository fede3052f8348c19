"""From raw columns to qubits: one for each number, and one for each common category."""

import numpy as np
from numba import njit

from ..categories import MAX_LEVELS
from .state import Part

CLIP = 6.0


@njit(cache=True)
def encode(X: np.ndarray, source: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Rows (n, d) to standardised values (n, q). A missing number counts as the median."""
    out = np.empty((len(X), len(source)))
    for i in range(len(X)):
        for q in range(len(source)):
            level, centre, scale, mean, spread = table[q]
            x = X[i, source[q]]
            if level >= 0:
                value = 1.0 if x == level else 0.0
            else:
                value = np.arcsinh((x - centre) / scale) if np.isfinite(x) else 0.0
            out[i, q] = min(max((min(max(value, -1e3), 1e3) - mean) / spread, -CLIP), CLIP)
    return out


class Encoding(Part):
    """For each qubit: its column, its category (−1 for a number), and how it is scaled."""

    def __init__(self) -> None:
        self.source_ = np.zeros(0, np.int64)
        self.table_ = np.zeros((0, 5))
        self.varies_ = np.zeros(0, bool)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return encode(X, self.source_, self.table_)

    def fit(self, X: np.ndarray, categorical: np.ndarray) -> np.ndarray:
        """Fit to rows (n, d). Returns each qubit's earlier index, or −1 if it is new."""
        before = {key: q for q, key in enumerate(self._keys())}
        qubits: list[tuple[float, ...]] = []
        for j, column in enumerate(np.ascontiguousarray(X.T)):
            values = np.sort(column[np.isfinite(column)])
            if not len(values):
                continue
            if categorical[j]:
                qubits += [(j, level, 0, 1, 0, 1) for level in _common(values)]
                continue
            low, centre, high = values[[len(values) // 4, len(values) // 2, 3 * len(values) // 4]]
            with np.errstate(over="ignore"):
                scale = (high - low) / 1.35 or np.abs(values - centre).mean() or abs(centre) or 1
            qubits.append((j, -1, centre, min(scale, 1e300), 0, 1))
        table = np.array(qubits, float).reshape(-1, 6)
        self.source_, self.table_ = table[:, 0].astype(np.int64), table[:, 1:].copy()
        self.table_[:, 4] = 1e3  # wide enough that this first pass clips nothing
        raw = 1e3 * self(X[-2000:])
        self.varies_ = raw.std(0) > 1e-9
        self.table_[:, 3], self.table_[:, 4] = raw.mean(0), np.where(self.varies_, raw.std(0), 1)
        # All of a column's categories share one scale, so any two differ by the same distance.
        self.table_[self.table_[:, 0] >= 0, 4] = 0.7
        return np.array([before.get(key, -1) for key in self._keys()], int)

    def lacks(self, X: np.ndarray, categorical: np.ndarray) -> bool:
        """Whether these rows hold a new feature, or a new category in a tenth of them."""
        if np.isfinite(np.delete(X, self.source_, axis=1)).any():
            return True
        for j in np.flatnonzero(categorical):
            levels = self.table_[self.source_ == j, 0]
            _, counts = np.unique(
                X[np.isfinite(X[:, j]) & ~np.isin(X[:, j], levels), j], return_counts=True
            )
            if len(levels) < MAX_LEVELS and counts.max(initial=0) >= max(3, len(X) / 10):
                return True
        return False

    def _keys(self) -> list[tuple[int, float]]:
        return list(zip(self.source_.tolist(), self.table_[:, 0].tolist(), strict=True))


def _common(codes: np.ndarray) -> np.ndarray:
    """The commonest levels. One that occurs once among many rows is more like an id."""
    levels, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    return levels[order[(counts[order] > 1) | (len(codes) < 50) | (order == order[0])]]
