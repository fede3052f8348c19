"""A forest whose trees are replanted one at a time, so that no row waits for all of them.

Between two plantings, a tree grows with the labelled rows. When each tree is planted, and with
which seed, depends only on how many rows have been learned. The forest is therefore a function of
the history: it is never saved, and it can be brought up to date at any time.
"""

import math
from typing import Any

import numpy as np

from .history import History
from .trees import FIRST, NODE, PLANTED, SEED, SEEN, SIZE, grow, plant

# While rows are few, a tree is replanted each time that their number has grown by this factor.
GROWTH = 4.0
# Later, a tree is replanted after it has grown by this share of the forest's window.
GROWN_SHARE = 0.4


def plantings(trees: int, age: int, period: int) -> tuple[np.ndarray, np.ndarray]:
    """At which age each tree was last planted, and at which it is due again. Ages count rows.

    A clock runs with the logarithm of the age, until one tick takes `period` rows, and then at that
    pace. Each tree is planted once a tick, at its own phase.
    """
    rate = math.log(GROWTH)
    turn = period / rate  # the age from which the pace is steady
    now = math.log(min(age, turn) / turn) / rate + max(age - turn, 0) / period
    phases = np.arange(trees) / trees
    ticks = np.floor(now + phases) - phases + np.arange(-1, 3)[:, None]  # spare ones, for rounding
    ages = np.ceil(turn * np.exp(rate * ticks.clip(max=0)) + period * ticks.clip(min=0))
    last = np.where(ages <= age, ages, 1).max(0)
    return last.astype(np.int64), np.where(ages > age, ages, np.inf).min(0).astype(np.int64)


class Forest:
    """Covers at most the last `window` rows of one history, none of them before `concept_start`."""

    def __init__(self, trees: int, window: int, concept_start: int, seed: int) -> None:
        self.window = window
        self.concept_start = concept_start
        self.seed = seed
        # A row adds two nodes at most. Memory that no node has reached costs nothing.
        self._trees = np.zeros((trees, 2 * window + 4), NODE)
        self._table = np.full((trees, 5), -1)
        self._nodes = np.zeros(trees, np.int64)  # room for one node of each tree
        self._due = 0  # the position at which the next tree is replanted

    def covers(self, trees: int, window: int, concept_start: int) -> bool:
        """Whether this forest was made with these settings."""
        return (len(self._trees), self.window, self.concept_start) == (trees, window, concept_start)

    def arrays(self, history: History) -> tuple[Any, ...]:
        """Return what `vote` reads: the trees, where their rows start, the labels, and room."""
        firsts = self._table[:, FIRST] - history.start
        return self._trees, firsts, history.y, self._nodes

    def catch_up(self, history: History, end: int, since: np.ndarray) -> None:
        """Learn the history up to `end`. `since` (d,) gives the position of each column's start."""
        if not len(self._trees) or end <= max(self.concept_start, history.start):
            return
        if end >= self._due:
            self._replant(history, end, since)
        features = np.flatnonzero(since < end)
        grow(
            self._trees,
            self._table,
            history.X,
            history.y,
            features,
            self._nodes,
            history.start,
            end,
        )

    def _replant(self, history: History, end: int, since: np.ndarray) -> None:
        period = int(GROWN_SHARE * self.window)
        last, following = plantings(len(self._trees), end - self.concept_start, period)
        self._due = self.concept_start + int(following.min())
        oldest = max(self.concept_start, history.start)
        planted = np.maximum(self.concept_start + last, oldest + 1)
        first = np.maximum(planted - (self.window - period), oldest)
        table = self._table
        for t in np.flatnonzero(table[:, PLANTED] != planted):
            table[t, FIRST] = first[t]
            table[t, PLANTED] = table[t, SEEN] = planted[t]
            table[t, SEED] = hash((self.seed, int(t), int(planted[t]))) >> 2
            X, y = history.rows(first[t], planted[t])
            room = np.empty((2, y.max() + 1), np.int64), np.empty((len(y), 4), np.int64)
            order = np.arange(len(y)), np.flatnonzero(since < planted[t])
            table[t, SIZE] = plant(self._trees[t], X, y, table[t, SEED], *order, *room)
