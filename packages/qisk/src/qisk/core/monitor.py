"""Watches each epoch for a jump in the error, which is reported, and a reversal, which resets."""

from typing import NamedTuple

import numpy as np

from .encoding import Encoding
from .state import Part
from .watch import Watch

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
MAX_DRIFTS = 1000
# A drift names the features whose means moved by this many standard deviations from those of the
# rows before it, and those with an alert from ALERT_BEFORE rows before it to ALERT_AFTER after.
MOVED_SIGMAS = 0.5
MOVED_BASELINE_ROWS = 500
MOVED_NAMED = 5
ALERT_BEFORE = 100
ALERT_AFTER = 400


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
        """Add an epoch's errors, NaN where unknown.

        If they jumped, returns how many rows ago, from what rate, and to what.
        """
        judged = wrong[~np.isnan(wrong)]
        self.errors_ = np.concatenate([self.errors_, judged])[-HISTORY:]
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


def moved_columns(encoding: Encoding, X: np.ndarray, ago: int) -> list[int]:
    """The columns of the buffer `X` whose means moved `ago` rows back, the farthest first."""
    values = encoding(X[-ago - MOVED_BASELINE_ROWS :])
    shift = np.abs(values[-ago:].mean(0) - values[:-ago].mean(0))
    order = np.argsort(-shift)
    columns = encoding.source_[order[shift[order] > MOVED_SIGMAS]]
    return list(dict.fromkeys(columns.tolist()))[:MOVED_NAMED]


def with_faults(drift: Drift, learned: int, watch: Watch, delay: float) -> Drift:
    """A drift that also names the features with an alert around it, if it is recent."""
    ago = learned - drift.row
    if ago > ALERT_AFTER:
        return drift
    # The watch saw these rows a delay before their labels came.
    since = watch.rows_ - delay - ago - ALERT_BEFORE
    faulty = [feature for noticed, _, feature in watch.alerts_ if noticed >= since]
    return drift._replace(moved=list(dict.fromkeys(faulty + drift.moved))[:MOVED_NAMED])
