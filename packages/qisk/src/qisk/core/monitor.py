"""Watches each epoch for a jump in the error, which is reported, and a reversal, which resets."""

from typing import NamedTuple

import numpy as np

from .state import Part

HISTORY = 1000
MIN_SIDE = 30
# Errors come in runs on real streams, so the bar is far above that of an independent sample.
JUMP_Z = 4.5
REVERSAL_Z = 3.0


class Drift(NamedTuple):
    """A jump in the error. Rows count those learned from, and `moved` holds feature indices."""

    row: int
    noticed: int
    error_before: float
    error_after: float
    moved: list[int]


class Monitor(Part):
    def __init__(self) -> None:
        self.errors_ = np.zeros(0)
        self.skill_ = 0.0

    def jump(self, wrong: np.ndarray) -> tuple[int, float, float] | None:
        """Add an epoch's errors. If they jumped: how many rows ago, from what rate, to what."""
        errors = self.errors_ = np.concatenate([self.errors_, wrong])[-HISTORY:]
        n, rate = len(errors), errors.mean()
        after = np.arange(MIN_SIDE, min(n - 100, 400))
        if not len(after) or not 0 < rate < 1:
            return None
        late = errors[::-1].cumsum()[after - 1] / after
        early = (n * rate - late * after) / (n - after)
        z = (late - early) / np.sqrt(rate * (1 - rate) * n / (after * (n - after)))
        best = z.argmax()
        if z[best] < JUMP_Z or late[best] - early[best] < 0.1:
            return None
        self.errors_ = np.zeros(0)  # one change is reported once
        return int(after[best]), float(early[best]), float(late[best])

    def reversal(self, scores: np.ndarray, targets: np.ndarray) -> int:
        """For how many of the last rows a memory that was right has pointed the wrong way."""
        agreement = ((scores - scores.mean(0)) * (targets - targets.mean(0))).sum(1)
        for rows in (100, 50):
            tail = agreement[-rows:]
            reversed_ = tail.mean() * np.sqrt(rows) < -REVERSAL_Z * tail.std()
            if len(tail) == rows and self.skill_ > 0.02 and reversed_:
                self.skill_ = 0.0
                return rows
        self.skill_ += 0.3 * (float(agreement.mean()) - self.skill_)
        return 0
