"""Watches each feature for a fault, with labels or without, and names it.

Every 50 rows, the latest are compared with a reference of up to 1,000 rows before them. Values are
replaced by their ranks in the reference, so the tests hold for any distribution. How far a mean
may wander is measured on the reference too, so a feature that moves slowly raises no alarm.
A feature that has raised alerts before stays quiet for longer after each.
"""

import numpy as np

from ..core.state import Stateful, widen
from .faults import (
    FLIPPED,
    KINDS,
    QUANTILES,
    RANK,
    SCALE,
    SHIFT,
    STEP_SIGMAS,
    TESTED,
    WINDOW,
    describe,
    find_faults,
    find_flips,
    find_limits,
)
from .notices import PREDICTED

MAX_REFERENCE = 1000  # rows
MAX_ALERTS = 1000
QUIET_ROWS = 2 * MAX_REFERENCE + TESTED  # after an alert, until the reference is of the new rows
QUIET_GROWTH = 4


class Watch(Stateful):
    """Holds the latest rows, and limits for the features that its reference had."""

    def __init__(self) -> None:
        self.rows_ = 0
        self.older_ = np.zeros((0, 0))  # the next reference
        self.latest_ = np.zeros((0, 0))  # the windows under test, oldest first
        self.window_ = np.zeros((WINDOW, 0))
        self.categorical_ = np.zeros(0, bool)
        self.quiet_until_ = np.zeros(0)
        self.renew_at_ = 0
        self.quantiles_ = np.zeros((0, QUANTILES))
        self.limits_: list[np.ndarray] = []  # those of `find_limits`
        self.wandering_ = np.zeros((0, 2), int)
        self.windows_ = np.zeros((0, 3, TESTED // WINDOW))
        self.by_class_ = np.zeros((0, 0))
        self.links_ = np.zeros((2, 0, 2))
        self.alerts_: list[tuple[int, str, int]] = []  # the rows by then, a kind, a feature
        self.raised_ = 0

    def add_features(self, categorical: np.ndarray) -> None:
        """Widen to all of these columns. A new one is watched once the reference holds it."""
        self.categorical_ = categorical
        self.older_ = widen(self.older_, len(categorical), np.nan)
        self.latest_ = widen(self.latest_, len(categorical), np.nan)
        self.window_ = widen(self.window_, len(categorical), np.nan)
        self.quiet_until_ = widen(self.quiet_until_, len(categorical))

    def add_alert(self, kind: str, subject: int) -> None:
        self.alerts_ = [*self.alerts_, (self.rows_, kind, subject)][-MAX_ALERTS:]
        self.raised_ += 1

    def see(self, X: np.ndarray) -> None:
        """Take the stream's next rows (n, d)."""
        if len(X) == 1 and (self.rows_ + 1) % WINDOW:  # the usual case, without the loop
            self.window_[self.rows_ % WINDOW] = X[0]
            self.rows_ += 1
            return
        start = 0
        while start < len(X):
            filled = self.rows_ % WINDOW
            count = min(WINDOW - filled, len(X) - start)
            self.window_[filled : filled + count] = X[start : start + count]
            self.rows_ += count
            start += count
            if filled + count == WINDOW:
                self._end_window()

    def see_labels(self, X: np.ndarray, y: np.ndarray, classes: int) -> None:
        """Take an epoch's labelled rows. Only labels show that a symmetric feature has flipped."""
        width = len(self.quantiles_)
        if not width:
            return
        self.by_class_ = widen(self.by_class_, classes)
        ranks = describe(X[:, :width], self.quantiles_)[:, RANK]
        for j in np.flatnonzero(find_flips(ranks, y, self.by_class_, *self.links_)).tolist():
            if not (self.categorical_[j] or self.wandering_[j, 0] > 0):
                self._raise(FLIPPED, j)

    def _end_window(self) -> None:
        self.latest_ = np.concatenate([self.latest_[WINDOW - TESTED :], self.window_])
        if width := len(self.quantiles_):
            tested = self.latest_[:, :width]
            for j, kind in find_faults(tested, self.windows_, self.quantiles_, *self.limits_):
                self._raise(SHIFT if kind == SCALE and self.categorical_[j] else kind, j)
        if self.rows_ % TESTED == 0:
            # Later references stop short of the latest rows, where a change may just have begun.
            if len(self.older_) and self.rows_ >= self.renew_at_:
                self._renew(self.older_)
            elif not len(self.older_):
                self._renew(self.latest_)
            self.older_ = np.concatenate([self.older_[TESTED - MAX_REFERENCE :], self.latest_])

    def _renew(self, reference: np.ndarray) -> None:
        """Take these rows (n, d) as the reference."""
        self.renew_at_ = self.rows_ + min(self.rows_, MAX_REFERENCE)
        columns = np.where(np.isfinite(reference), reference, np.nan).T.copy()
        columns.sort()  # the missing go last
        present = np.isfinite(columns).sum(1, keepdims=True)
        places = present * (np.arange(QUANTILES) + 0.5) / QUANTILES
        self.quantiles_ = np.take_along_axis(columns, places.astype(int), axis=1)
        with np.errstate(all="ignore"):
            mean = np.nansum(columns, axis=1, keepdims=True) / present
            sigma = np.sqrt(np.nansum((columns - mean) ** 2 / present, axis=1))
        has_steps = (sigma > 0) & ~self.categorical_
        steps = np.where(has_steps, STEP_SIGMAS * sigma, np.inf)
        self.wandering_ = widen(self.wandering_.T, len(columns)).T
        self.limits_ = find_limits(reference, self.quantiles_, steps, self.wandering_)

        added = len(columns) - len(self.windows_)
        if added:
            self.windows_ = np.pad(self.windows_, ((0, added), (0, 0), (0, 0)))
            self.by_class_ = np.pad(self.by_class_, ((0, added), (0, 0)))
            self.links_ = np.pad(self.links_, ((0, 0), (0, added), (0, 0)))

    def _raise(self, kind: int, feature: int) -> None:
        if self.rows_ < self.quiet_until_[feature]:
            return
        before = sum(j == feature and name != PREDICTED for _, name, j in self.alerts_)
        self.quiet_until_[feature] = self.rows_ + QUIET_ROWS * QUIET_GROWTH ** min(before, 3)
        self.add_alert(KINDS[kind], feature)
