"""Alerts and drifts, as users see them."""

from collections.abc import Hashable
from typing import NamedTuple

PREDICTED = "predicted"
_FAULTS = {
    "vanished": "has been missing lately",
    "stuck": "is stuck at one value",
    "shift": "has shifted",
    "scale": "has changed its scale",
    "flipped": "now points to the labels the other way round",
}


class Drift(NamedTuple):
    """A jump in the error rate. `row` and `noticed` count the rows learned from before them."""

    row: int
    noticed: int
    error_before: float
    error_after: float
    moved: list[Hashable]

    def __str__(self) -> str:
        moved = f" These moved: {', '.join(map(str, self.moved))}." if self.moved else ""
        return f"The error rose from {self.error_before:.0%} to {self.error_after:.0%}.{moved}"


class Alert(NamedTuple):
    """A fault in one feature, `noticed` after so many rows, labelled or not.

    Its `kind` is ``vanished``, ``stuck``, ``shift``, ``scale`` or ``flipped``. Or it is
    ``predicted``, and `feature` is a class whose share of the answers has moved.
    """

    noticed: int
    kind: str
    feature: Hashable

    def __str__(self) -> str:
        if self.kind == PREDICTED:
            return f"The share of the predictions that are {self.feature!r} has moved."
        return f"The feature {self.feature!r} {_FAULTS[self.kind]}."
