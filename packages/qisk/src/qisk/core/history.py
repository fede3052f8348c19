"""Rows from before the buffer. A stream that does not drift is learned better from more."""

import numpy as np

from .state import Part, widen

MAX_ROWS = 20_000
MAX_NUMBERS = 600_000  # 5 MB, which bounds the saved state of a wide stream


class History(Part):
    """The rows that were learned before row `end_`, oldest first."""

    def __init__(self) -> None:
        self.X_ = np.zeros((0, 0))
        self.y_ = np.zeros(0, np.int64)
        self.end_ = 0

    def add_features(self, width: int) -> None:
        self.X_ = widen(self.X_, width, np.nan)

    def with_buffer(
        self, X: np.ndarray, y: np.ndarray, end: int, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """All the rows that are held from `start` on, given the buffer, which runs up to `end`."""
        overlap = self.end_ - (end - len(y))
        older = max(len(self.y_) - overlap, 0) if overlap >= 0 else 0
        X = np.concatenate([self.X_[:older], X])
        y = np.concatenate([self.y_[:older], y])
        return X[start - end :], y[start - end :]

    def take(self, X: np.ndarray, y: np.ndarray, end: int, start: int) -> None:
        """Add the buffer's rows, and drop the oldest and those before row `start`."""
        X, y = self.with_buffer(X, y, end, start)
        rows = min(MAX_ROWS, MAX_NUMBERS // max(X.shape[1], 1))
        self.X_ = X[-rows:].copy()
        self.y_ = y[-rows:].copy()
        self.end_ = end

    def relabel(self, row: int, label: int) -> None:
        if 0 < self.end_ - row <= len(self.y_):
            self.y_[row - self.end_] = label
