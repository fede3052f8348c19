"""Remembers what the heads said of rows that still wait for their labels.

When labels come late or in batches, the heads that lean on the last few rows are less right than
they would look in hindsight. Judging them on what they said at the time lets the combiner find the
weights for the real delay, without being told of it.
"""

from typing import Any

import numpy as np

from .state import Part, widen

# Numbers kept in all; the oldest rows are dropped beyond it, and are then judged in hindsight.
BUDGET = 150_000
_NOTHING = np.zeros((0, 0, 0))


class Ledger(Part):
    """Scores (heads, K) by the row's bytes, with a count of equal rows that wait."""

    def __init__(self) -> None:
        self.waiting: dict[bytes, tuple[np.ndarray, int]] = {}

    def note(self, X: np.ndarray, scores: np.ndarray) -> None:
        waiting = self.waiting
        for i in range(len(X)):
            key = X[i].tobytes()
            waiting[key] = scores[i].copy(), waiting.pop(key, (None, 0))[1] + 1
        while len(waiting) * (X.size + scores.size) > BUDGET * len(X):
            del waiting[next(iter(waiting))]

    def settle(self, X: np.ndarray, classes: int) -> np.ndarray:
        """What was said of these rows (n, heads, K), with NaN for those never asked about."""
        told = _NOTHING
        for i in range(len(X) if self.waiting else 0):
            if found := self.waiting.pop(key := X[i].tobytes(), None):
                said, count = found
                if count > 1:
                    self.waiting[key] = said, count - 1
                if len(X) == 1:
                    return widen(said, classes)[None]
                if not len(told):
                    told = np.full((len(X), len(said), classes), np.nan)
                told[i] = widen(said, classes)
        return told

    def state_dict(self) -> dict[str, Any]:
        entries = [(key.hex(), said.tolist(), count) for key, (said, count) in self.waiting.items()]
        return {"waiting": entries}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.waiting = {bytes.fromhex(k): (np.array(said), n) for k, said, n in state["waiting"]}
