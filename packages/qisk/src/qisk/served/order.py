"""Keeps the learned labels a fair sample when one class is reported sooner than the others.

Chargebacks, for one, come before the news that the other orders were fine. In the stream's order
they form a run of one class with unlabelled rows between them. If chance cannot explain that run,
its labels are held until the rows between them have theirs.
"""

from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.compiled import compiled
from ..core.state import Stateful
from .rows import NO_LABEL, Row

REPLACED = -2  # a row whose id was served again, so that it can get no label
# A run is held from this length on, if its chance is below HOLD_CHANCE.
MIN_RUN = 3
HOLD_CHANCE = 0.05
# Classes also come in runs by nature. So a run with other classes' labels after it needs more
# evidence: this length and chance, and under half of the labelled share of the rows after it.
MIN_INNER_RUN = 10
INNER_CHANCE = 1e-6


@compiled()
def _find_biased_runs(labels: np.ndarray, first: int, shares: np.ndarray, runs: np.ndarray) -> int:
    """Fill `runs` with the start and end of each biased run that reaches beyond `first`.

    The last run comes first. Returns how many there are.
    """
    found = 0
    end = len(labels)
    while end and labels[end - 1] < 0:
        end -= 1
    newest = end
    labelled_after = 0
    while end > first:
        label = labels[end - 1]
        start = before = end
        count = gaps = passed = 0
        while before and (labels[before - 1] == label or labels[before - 1] < 0):
            before -= 1
            passed += labels[before] == NO_LABEL
            if labels[before] == label:
                start, count, gaps = before, count + 1, passed
        chance = shares[label] ** float(count)
        # The unlabelled rows must be enough to hold at least half of the missing classes.
        has_room = 2 * gaps >= (1 - shares[label]) * (count + gaps)
        if labelled_after:
            is_sparse = 2 * count * (newest - end) < labelled_after * (end - start)
            is_unlikely = count >= MIN_INNER_RUN and chance < INNER_CHANCE and is_sparse
        else:
            is_unlikely = count >= MIN_RUN and chance < HOLD_CHANCE
        if has_room and is_unlikely:
            runs[found, 0], runs[found, 1] = start, end
            found += 1
        labelled_after += count
        end = before
    return found


class Order(Stateful):
    """The label of each of the latest rows, in the stream's order."""

    def __init__(self) -> None:
        self.start_ = 0  # the serial of the first of them
        self.newest_ = -1  # the highest serial that has been learned
        self.streak_ = (NO_LABEL, 0, 0)  # see `note_learned`: the class, length and oldest serial
        self._labels = array("h")

    def append(self, label: int, kept: int) -> None:
        """Add the next row. At least the last `kept` stay."""
        self._labels.append(label)
        if (extra := len(self._labels) - kept) > kept:
            del self._labels[:extra]
            self.start_ += extra

    def __getitem__(self, serial: int) -> int:
        return self._labels[serial - self.start_] if serial >= self.start_ else REPLACED

    def __setitem__(self, serial: int, label: int) -> None:
        if serial >= self.start_:
            self._labels[serial - self.start_] = label

    def unfair(self, first: int, shares: np.ndarray) -> list[list[int]]:
        """The spans of serials, from `first` on, whose labels are no fair sample."""
        labels = np.frombuffer(self._labels, np.int16)
        first = max(first - self.start_, 0)
        runs = np.empty((len(labels) - first + 1, 2), np.int64)
        found = _find_biased_runs(labels, first, shares, runs)
        return (self.start_ + runs[:found][::-1]).tolist()

    def note_learned(self, rows: Sequence[Row], shares: Callable[[], np.ndarray]) -> int | None:
        """Count labels of one class that are learned after those of newer rows.

        If there are too many in a row, that class was reported later than the others. Returns the
        serial from which the rows must then be relearned in the stream's order.
        """
        found = None
        for row in rows:
            if row.serial > self.newest_:
                self.newest_, self.streak_ = row.serial, (NO_LABEL, 0, 0)
                continue
            last, length, oldest = self.streak_
            if row.label != last:
                length, oldest = 0, row.serial
            self.streak_ = _, length, oldest = row.label, length + 1, min(oldest, row.serial)
            if length >= MIN_INNER_RUN and shares()[row.label] ** length < INNER_CHANCE:
                found = oldest if found is None else min(found, oldest)
        return found

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "labels": np.array(self._labels, np.int16)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        rest = dict(state)
        self._labels = array("h", rest.pop("labels").tolist())
        super().load_state_dict(rest)
