"""The rows that the engine has learned, in order. Refits and replays read them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .heads import HEADS
from .state import Stateful, widen
from .trees import MISSING

# The columns of a row's note, which says how the row was served and learned:
#   SERIAL: its place in the stream.
#   TURN: its place among the labels. A label that is withdrawn and given again keeps its turn.
#   LAG: how many other labels were learned between its answer and its label.
#   IS_FRESH: whether the labels of the rows just before it were known at its answer.
#   FIRST_LABEL, LABEL: its label as it was first learned, and as it now stands.
NOTE = SERIAL, TURN, LAG, IS_FRESH, FIRST_LABEL, LABEL = range(6)
_COLUMNS = ("X", "y", "notes", "scores", "inputs")


class History(Stateful):
    """Holds the rows at positions `start` up to `end`. A position counts the rows before it.

    Each array begins at `start`, and ends in spare room.

    Attributes:
        X, y: The rows (n, d) and the labels that the heads have learned.
        notes: See `NOTE`.
        scores: The heads' scores (n, H, K) behind each answer; zeros where a replay can tell them.
        inputs: What the boosted trees read of each row (n, f).
    """

    def __init__(self) -> None:
        self.start = self.end = 0
        self.X = np.zeros((0, 0))
        self.y = np.zeros(0, np.int64)
        self.notes = np.zeros((0, len(NOTE)), np.int64)
        self.scores = np.zeros((0, len(HEADS), 0), np.float32)
        self.inputs = np.zeros((0, 0), np.float32)

    def make_room(self, rows: int, features: int, classes: int, inputs: int) -> None:
        """Have room for so many more `rows`, of these widths."""
        self.X = widen(self.X, features, np.nan)
        self.scores = widen(self.scores, classes)
        self.inputs = widen(self.inputs, inputs, MISSING)
        if (total := self.end - self.start + rows) > len(self.y):
            for name in _COLUMNS:
                held = getattr(self, name)
                spare = np.zeros((total + total // 4 - len(held), *held.shape[1:]), held.dtype)
                setattr(self, name, np.concatenate([held, spare]))

    def span(self, start: int, end: int) -> slice:
        """Return where the rows between two positions lie, less any that were dropped."""
        return slice(max(start - self.start, 0), max(end - self.start, 0))

    def rows(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the rows and labels between two positions."""
        span = self.span(start, end)
        return self.X[span], self.y[span]

    @property
    def held_notes(self) -> np.ndarray:
        return self.notes[: self.end - self.start]

    def as_served(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of a row and of its scores."""
        return self.X[position - self.start].copy(), self.scores[position - self.start].copy()

    def drop_before(self, position: int) -> None:
        if position > self.start:
            span = self.span(position, self.end)
            for name in _COLUMNS:
                held = getattr(self, name)
                held[: self.end - position] = held[span]
            self.start = position

    def state_dict(self) -> dict[str, Any]:
        held = {name: getattr(self, name)[: self.end - self.start].copy() for name in _COLUMNS}
        return {"start": self.start, "end": self.end, **held}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: state[name] for name in ("start", "end", *_COLUMNS)})
