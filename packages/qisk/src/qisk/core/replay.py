"""Changes to labels that were already learned, and the checkpoints to relearn from.

The engine is a function of its history. So a change is exact if the engine goes back to a
checkpoint before the changed row, and learns the rows after it again.
"""

from typing import Any

import numpy as np

from .history import FIRST_LABEL, LABEL, LAG, SERIAL, TURN, History
from .state import Stateful

WITHDRAWN = -1
# Changes reach this many learned rows back. With many features they reach fewer, to save memory.
MAX_REACH = 20_000
MIN_REACH = 4000
REACH_NUMBERS = 2_000_000
CHECKPOINT_ROWS = 2000  # between two checkpoints, at least
# Frequent corrections must not cause a replay each. A replay starts a cooldown of its number of
# rows plus MIN_COOLDOWN. Each later change and row shortens it, and the next replay waits for it.
MIN_COOLDOWN = 4000
COOLING_PER_CHANGE = 100
COOLING_PER_ROW = 2
# If MISLED_LABELS of the MISLED_ROWS labels before an answer were wrong, the heads were misled.
# A replay scores that row afresh.
MISLED_LABELS = 20
MISLED_ROWS = 2000


def reach(features: int) -> int:
    """Return how many of the latest learned labels can be changed."""
    return min(max(REACH_NUMBERS // max(features, 1), MIN_REACH), MAX_REACH)


class Revisions(Stateful):
    """Changes the history's notes, and knows from where the next replay must go."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.checkpoints_: list[dict[str, Any]] = []  # oldest first; each has its "epoch_start_"
        self.changed_: int | None = None  # the first position whose note has changed
        self.cooldown_ = 0

    def relabel(self, position: int, label: int) -> None:
        """Change a row's label, or withdraw it with WITHDRAWN."""
        self.history.notes[position - self.history.start, LABEL] = label
        self._note_change(position)

    def restore(self, turns: list[int]) -> None:
        """Have the rows with these turns, which were learned last, go back to their places."""
        is_later = self.history.held_notes[:, TURN] >= min(turns)
        self._note_change(self.history.start + int(is_later.argmax()), len(turns))

    def sort_from(self, serial: int, changes: int) -> None:
        """Have the rows from `serial` on take their turns in the order that they were served."""
        notes = self.history.held_notes
        later = np.flatnonzero(notes[:, SERIAL] >= serial)
        notes[later[np.argsort(notes[later, SERIAL])], TURN] = np.sort(notes[later, TURN])
        if len(later):
            self._note_change(self.history.start + int(later[0]), changes)

    def forget_before(self, position: int) -> int:
        """Drop the checkpoints that no replay from `position` needs. Returns the oldest's place."""
        position = position if self.changed_ is None else min(position, self.changed_)
        del self.checkpoints_[: self.last_before(position)]
        return int(self.checkpoints_[0]["epoch_start_"])

    def last_before(self, position: int) -> int:
        """Return the index of the last checkpoint up to `position`, or else of the oldest."""
        return max(sum(each["epoch_start_"] <= position for each in self.checkpoints_) - 1, 0)

    def revised(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return copies of the rows, notes and scores between two positions, as they now stand."""
        history = self.history
        span = history.span(start, end)
        notes = history.notes[span]
        kept = np.flatnonzero(notes[:, LABEL] != WITHDRAWN)
        kept = kept[np.argsort(notes[kept, TURN], kind="stable")]
        notes, scores = notes[kept], history.scores[span][kept]
        held = history.held_notes[history.held_notes[:, LABEL] != WITHDRAWN]
        wrong = np.sort(held[held[:, LABEL] != held[:, FIRST_LABEL], TURN])
        answered = notes[:, TURN] - notes[:, LAG]
        seen = np.searchsorted(wrong, answered) - np.searchsorted(wrong, answered - MISLED_ROWS)
        scores[seen >= MISLED_LABELS] = 0
        return history.X[span][kept], notes, scores

    def _note_change(self, position: int, changes: int = 1) -> None:
        self.changed_ = position if self.changed_ is None else min(position, self.changed_)
        self.cooldown_ -= COOLING_PER_CHANGE * changes
