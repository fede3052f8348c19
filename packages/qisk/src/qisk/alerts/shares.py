"""Tells when the share of a predicted class moves, which needs no labels."""

import numpy as np

from ..core.state import Stateful, widen

WINDOW = 200  # answers
MIN_WINDOWS, MAX_WINDOWS = 3, 10  # earlier ones, which a window is compared with
# The share must move by this many of its usual steps; and by so much, or by such a factor.
MOVE_Z = 5.0
MIN_MOVE = 0.1
MIN_FACTOR = 3.0


class Shares(Stateful):
    """Keeps each class's share (windows, K) of the latest answers."""

    def __init__(self) -> None:
        self.choices_: list[int] = []
        self.earlier_ = np.zeros((0, 0))

    def forget(self) -> None:
        self.choices_, self.earlier_ = [], np.zeros((0, 0))

    def see(self, choices: list[int]) -> list[int]:
        """Take the next answers. Returns the class that moved most in each window where any did."""
        self.choices_ += choices
        moved: list[int] = []
        while len(self.choices_) >= WINDOW:
            window = np.array(self.choices_[:WINDOW])
            del self.choices_[:WINDOW]
            if window.min() >= 0:  # all were answered
                moved += self._moved(np.bincount(window, minlength=self.earlier_.shape[1]) / WINDOW)
        return moved

    def _moved(self, shares: np.ndarray) -> list[int]:
        earlier = widen(self.earlier_, len(shares))
        self.earlier_ = np.vstack([earlier, shares])[-MAX_WINDOWS:]
        if len(earlier) < MIN_WINDOWS:
            return []
        usual = earlier.mean(0)
        middle = (usual + shares) / 2
        chance = np.sqrt(middle * (1 - middle) / WINDOW)
        step = np.maximum(earlier.std(0, ddof=1), chance) * np.sqrt(1 + 1 / len(earlier))
        move = np.abs(shares - usual)
        is_large = (move > MIN_MOVE) | (
            np.maximum(shares, usual) > MIN_FACTOR * np.minimum(shares, usual)
        )
        if not (has_moved := is_large & (move > MOVE_Z * step)).any():
            return []
        self.earlier_ = self.earlier_[:0]  # one change is reported once
        return [int(np.argmax(np.where(has_moved, shares - usual, -np.inf)))]
