"""Watches each epoch for a jump in the error, which is reported, and a reversal, which resets."""

from typing import NamedTuple

import numpy as np

from .state import Part

HISTORY = 1000  # rows whose errors are kept
# A jump is looked for this many rows back, and needs MIN_BEFORE rows to be compared with.
MIN_AFTER = 30
MAX_AFTER = 400
MIN_BEFORE = 100
# Errors come in runs on real streams, so the bar is far above that of an independent sample.
JUMP_Z = 4.5
MIN_JUMP = 0.1  # a smaller rise in the error rate is not worth a report
REVERSAL_Z = 3.0
REVERSAL_ROWS = (100, 50)  # a whole epoch, or its second half
# Only a memory that was right can be reversed. Its skill is an average over about three epochs.
MIN_SKILL = 0.02
SKILL_RATE = 0.3


class Drift(NamedTuple):
    """A jump in the error. Rows count those learned from, and `moved` holds feature indices."""

    row: int
    noticed: int
    error_before: float
    error_after: float
    moved: list[int]


class Monitor(Part):
    """Keeps the latest errors, and the long memory's skill: its covariance with the labels."""

    def __init__(self) -> None:
        self.errors_ = np.zeros(0)
        self.skill_ = 0.0

    def jump(self, wrong: np.ndarray) -> tuple[int, float, float] | None:
        """Add an epoch's errors. If they jumped: how many rows ago, from what rate, to what."""
        self.errors_ = np.concatenate([self.errors_, wrong])[-HISTORY:]
        n = len(self.errors_)
        after = np.arange(MIN_AFTER, min(n - MIN_BEFORE, MAX_AFTER))  # each place to split
        if not len(after) or not 0 < (rate := self.errors_.mean()) < 1:
            return None
        rate_after = self.errors_[::-1].cumsum()[after - 1] / after
        rate_before = (n * rate - rate_after * after) / (n - after)
        rise = rate_after - rate_before
        z = rise / np.sqrt(rate * (1 - rate) * n / (after * (n - after)))
        best = z.argmax()
        if z[best] < JUMP_Z or rise[best] < MIN_JUMP:
            return None
        self.errors_ = np.zeros(0)  # one change is reported once
        return int(after[best]), float(rate_before[best]), float(rate_after[best])

    def reversal(self, scores: np.ndarray, targets: np.ndarray) -> int:
        """For how many of the last rows a memory that was right has pointed the wrong way."""
        agreement = ((scores - scores.mean(0)) * (targets - targets.mean(0))).sum(1)
        for rows in REVERSAL_ROWS:
            tail = agreement[-rows:]
            disagrees = tail.mean() * np.sqrt(rows) < -REVERSAL_Z * tail.std()
            if len(tail) == rows and self.skill_ > MIN_SKILL and disagrees:
                self.skill_ = 0.0
                return rows
        self.skill_ += SKILL_RATE * (float(agreement.mean()) - self.skill_)
        return 0
