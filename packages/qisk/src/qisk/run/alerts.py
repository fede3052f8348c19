"""Tells the user of faults and drifts as they are noticed."""

from .._shared.console import say
from ..model import Model
from .session import Session


class Alerts:
    """Says each alert once, on stderr, and keeps those of features for the summary."""

    def __init__(self, session: Session) -> None:
        self._session = session
        model = session.model
        self._learned = model.engine.rows_ if isinstance(model, Model) else 0

    def say_new(self) -> None:
        model = self._session.model
        if not isinstance(model, Model):
            return
        rows = self._session.place.rows
        for alert in model.take_alerts():
            row = max(rows - (model.engine.watch_.rows_ - alert.noticed), 1)
            self._session.tally.add_alert(row, alert.kind, str(alert.feature))
            say(f"Alert at row {row:,}: {alert}")
        if model.engine.epoch_start_ <= self._learned:
            return  # drifts are only noticed at the end of an epoch
        for drift in model.drifts:
            if drift.noticed > self._learned:
                rise = f"The error rose from {drift.error_before:.0%} to {drift.error_after:.0%}."
                moved = f" These moved: {', '.join(map(str, drift.moved))}." if drift.moved else ""
                say(f"Alert at row {rows:,}: {rise}{moved}")
        self._learned = model.engine.epoch_start_
