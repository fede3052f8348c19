"""Feeds the watch on features and the tests on answers, and names the features behind a drift."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.encoding import Encoding
from ..core.heads import CATEGORY, FRESH_ROWS
from ..core.history import LAG, History
from ..core.state import Stateful
from .errors import Errors
from .notices import PREDICTED, Drift
from .shares import Shares
from .watch import Watch

CHECK_ROWS = 100  # labelled rows between two checks
MAX_DRIFTS = 1000
# A drift names the features whose means moved by this many standard deviations from those of the
# rows before it, and those with an alert from ALERT_BEFORE rows before it to ALERT_AFTER after.
MOVED_SIGMAS = 0.5
MOVED_BASELINE_ROWS = 500
MOVED_NAMED = 5
ALERT_BEFORE = 100
ALERT_AFTER = 400


class Monitor(Stateful):
    """Checks the labelled rows each `CHECK_ROWS`. Features are given by their places in a row."""

    def __init__(self) -> None:
        self.watch_ = Watch()
        self.shares_ = Shares()
        self.errors_ = Errors()
        self.drifts_: list[Any] = []
        self.rows_ = 0
        self.kinds_ = np.zeros(0, np.int64)
        self.wrong_: list[float] = []  # since the last check; NaN where there is no fair answer
        self.are_fresh_ = True

    def add_features(self, kinds: np.ndarray, is_watched: Sequence[bool]) -> None:
        """Widen to all of these features."""
        self.kinds_ = kinds
        self.watch_.add_features(kinds == CATEGORY)
        self.watch_.quiet_until_[~np.array(is_watched, bool)] = np.inf

    def forget(self) -> None:
        """Start afresh, since later answers cannot be compared with those held."""
        self.errors_.forget()
        self.shares_.forget()
        self.wrong_ = [np.nan] * len(self.wrong_)

    def see_answers(self, choices: list[int], *, are_fresh: bool) -> None:
        """Take the chosen classes. While labels keep up, the test on errors says more."""
        for k in self.shares_.see(choices):
            if not are_fresh:
                self.watch_.add_alert(PREDICTED, k)

    def see_labels(self, wrong: list[float], history: History) -> None:
        """Take whether each answer was wrong, for the history's last rows."""
        self.wrong_ += wrong
        self.rows_ += len(wrong)
        if len(self.wrong_) >= CHECK_ROWS:
            self._check(history)

    def _check(self, history: History) -> None:
        wrong, self.wrong_ = np.array(self.wrong_, float), []
        X, y = history.rows(history.end - len(wrong), history.end)
        if not len(y):
            return
        self.watch_.see_labels(X, y, y.max() + 1)
        delay = float(np.median(history.held_notes[-len(y) :, LAG]))
        if (are_fresh := delay <= FRESH_ROWS) != self.are_fresh_:
            self.are_fresh_ = are_fresh
            self.errors_.forget()  # late answers are worse than prompt ones with no drift
        elif jump := self.errors_.jump(wrong):
            ago, before, after = jump
            drift = Drift(self.rows_ - ago, self.rows_, before, after, self._moved(history, ago))
            self.drifts_ = [*self.drifts_, drift][-MAX_DRIFTS:]
        if self.drifts_:
            self.drifts_[-1] = self._with_faults(Drift(*self.drifts_[-1]), delay)

    def _moved(self, history: History, ago: int) -> list[Any]:
        """The features whose means moved `ago` rows back, the farthest first."""
        X, y = history.rows(history.end - ago - MOVED_BASELINE_ROWS, history.end)
        if len(X) <= ago:
            return []
        encoding = Encoding()
        encoding.fit(X, y, self.kinds_)
        values = encoding(X)
        shift = np.abs(values[-ago:].mean(0) - values[:-ago].mean(0))
        order = np.argsort(-shift)
        features = encoding.source_[order[shift[order] > MOVED_SIGMAS]]
        is_watched = np.isfinite(self.watch_.quiet_until_[features])
        return list(dict.fromkeys(features[is_watched].tolist()))[:MOVED_NAMED]

    def _with_faults(self, drift: Drift, delay: float) -> Drift:
        """A drift that also names the features with an alert around it, if it is recent."""
        ago = self.rows_ - drift.row
        if ago > ALERT_AFTER:
            return drift
        # The watch saw these rows a delay before their labels came.
        since = self.watch_.rows_ - delay - ago - ALERT_BEFORE
        alerts = self.watch_.alerts_
        faulty = [j for noticed, kind, j in alerts if noticed >= since and kind != PREDICTED]
        return drift._replace(moved=list(dict.fromkeys(faulty + drift.moved))[:MOVED_NAMED])
