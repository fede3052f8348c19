"""Remembers what the heads said of rows that still wait for their labels.

When labels come late or in batches, the heads that lean on the last few rows are less right than
they would look in hindsight. Judging them on what they said at the time lets the combiner find the
weights for the real delay, without being told of it.
"""

import warnings
from bisect import bisect_right
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .state import Part

MAX_WAITING = 100_000  # rows, of any width
MAX_NUMBERS = 70_000_000  # 280 MB, which holds MAX_WAITING rows of up to 100 classes
NO_CHOICE = -1
_NO_SCORES = np.zeros((0, 0), np.float32)


@njit(cache=True)
def row_keys(X: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row. Missing values do not count, so a new column changes none."""
    keys = np.zeros(len(X), np.uint64)
    bits = X.view(np.uint64)
    for i in range(len(X)):
        key = np.uint64(0)
        for j in range(X.shape[1]):
            if np.isfinite(X[i, j]):
                # SplitMix64's mixing, with the column's position as its increment.
                key = (key ^ bits[i, j]) + np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)
                key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                key ^= key >> np.uint64(31)
        keys[i] = key
    return keys.view(np.int64)


class Entry(NamedTuple):
    """One answer. Before the first label there is no choice, and there are no scores."""

    key: int
    learned: int  # rows that had been learned by then
    choice: int = NO_CHOICE
    scores: np.ndarray = _NO_SCORES  # (H, K), of the prompt heads or of the late ones


class Ledger(Part):
    """Answers by serial number, oldest first, and the serial numbers that each row's key has."""

    def __init__(self) -> None:
        self._entries: OrderedDict[int, Entry] = OrderedDict()
        self._serials: dict[int, list[int]] = {}
        self._numbers = 0
        self._issued = 0  # the newest serial number
        self._settled = 0  # that of the last late label
        self._overflowed = False

    def __len__(self) -> int:
        return len(self._entries)

    def note(self, entry: Entry) -> None:
        """Keep an answer. Beyond the limits, the oldest is dropped."""
        self._issued += 1
        self._entries[self._issued] = entry
        self._serials.setdefault(entry.key, []).append(self._issued)
        self._numbers += entry.scores.size
        while len(self._entries) > MAX_WAITING or self._numbers > MAX_NUMBERS:
            self._pop(next(iter(self._entries.values())).key, 0)
            self._overflowed = True

    def settle(self, key: int, learned: int) -> Entry | None:
        """Take out the answer to a row whose label has come, if there is one."""
        serials = self._serials.get(key)
        if serials is None:
            if self._overflowed:
                self._overflowed = False
                self._warn_of_limit()
            return None
        if serials[-1] == self._issued and self._entries[self._issued].learned == learned:
            return self._pop(key, -1)  # it was the last row asked about
        # Labels tend to come in order, so of equal rows it is the next after the last one settled.
        position = min(bisect_right(serials, self._settled), len(serials) - 1)
        self._settled = serials[position]
        return self._pop(key, position)

    def _pop(self, key: int, position: int) -> Entry:
        serials = self._serials[key]
        entry = self._entries.pop(serials.pop(position))
        if not serials:
            del self._serials[key]
        self._numbers -= entry.scores.size
        return entry

    def _warn_of_limit(self) -> None:
        warnings.warn(
            f"More rows waited for labels than the {MAX_WAITING:,} whose answers are kept (fewer "
            "with over 100 classes). The oldest are still learned, but no longer tune the model's "
            "weights or show a drift.",
            stacklevel=2,
        )

    def state_dict(self) -> dict[str, Any]:
        entries = self._entries.items()
        table = [(n, e.key, e.learned, e.choice, *e.scores.shape) for n, e in entries]
        scores = [_NO_SCORES, *(entry.scores for _, entry in entries)]
        return {
            "table": np.array(table, np.int64),
            "scores": np.concatenate(scores, axis=None),
            "issued": self._issued,
            "settled": self._settled,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        start = 0
        for serial, key, learned, choice, heads, classes in state["table"].tolist():
            scores = state["scores"][start : start + heads * classes].reshape(heads, classes)
            start += scores.size
            self._issued = serial - 1
            self.note(Entry(key, learned, choice, scores))
        self._issued = state["issued"]
        self._settled = state["settled"]


def from_version_1(waiting: list[Any], learned: int) -> dict[str, Any]:
    """Version 1 kept each row's bytes, its scores, and how many equal rows waited."""
    ledger = Ledger()
    for row, scores, count in waiting:
        (key,) = row_keys(np.frombuffer(bytearray.fromhex(row))[None]).tolist()
        for _ in range(count):
            ledger.note(Entry(key, learned, NO_CHOICE, np.array(scores, np.float32)))
    return ledger.state_dict()
