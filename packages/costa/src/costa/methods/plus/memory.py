"""The images that costa-plus remembers, and how a new image is pooled with its neighbours there."""

from typing import NamedTuple

import numpy as np

from ..base import Stateful
from ..parts.exemplars import COPY

SIZE = 4096
NEIGHBOURS = 6
# A neighbour at this whitened cosine counts as much as the image itself. Its weight falls with the
# cube below that, so a photo with no likeness in the folder is judged alone.
CLOSE = 0.65
# A class keeps the mean of the images that left the memory, at the weight of so many at most.
MOST_FORGOTTEN = 50
# Rows of the table of cosines that are held at once.
_CHUNK = 512


def kinship(cosine: np.ndarray) -> np.ndarray:
    """From 0 to 1: how surely two images at this whitened cosine show the same kind of thing."""
    return np.clip(cosine / CLOSE, 0, 1) ** 3


class Pooled(NamedTuple):
    """Images, each averaged with its neighbours.

    Attributes:
        joined: The mean of their joined views, (B, D + E).
        white: The mean of their whitened views, (B, D + E).
        density: The mean whitened cosine to the neighbours, (B,).
        support: How many images' weight stands behind each mean, (B,).
    """

    joined: np.ndarray
    white: np.ndarray
    density: np.ndarray
    support: np.ndarray

    def only(self, rows: np.ndarray) -> "Pooled":
        return Pooled(*(column[rows] for column in self))


class Memory(Stateful):
    """Up to `SIZE` images. When it is full the commonest class gives way, so rare ones stay."""

    def __init__(self, classes: int, width: int, seed: int) -> None:
        self.joined_ = np.zeros((SIZE, width), np.float32)
        self.white_ = np.zeros((SIZE, width), np.float32)
        self.closest_ = np.zeros(SIZE, int)
        self.accepted_ = np.zeros(SIZE, bool)
        self.forgotten_sums_ = np.zeros((classes, width), np.float32)
        self.forgotten_counts_ = np.zeros(classes, np.float32)
        self.rng_ = np.random.default_rng(seed)
        self.seen_ = 0

    def __len__(self) -> int:
        return min(self.seen_, SIZE)

    @property
    def joined(self) -> np.ndarray:
        return self.joined_[: len(self)]

    @property
    def white(self) -> np.ndarray:
        return self.white_[: len(self)]

    def add(self, joined: np.ndarray) -> np.ndarray:
        """Store images, and return their slots. The caller fills in the other columns."""
        free = np.arange(len(self), SIZE)[: len(joined)]
        slots = np.concatenate([free, self._make_room(len(joined) - len(free))])
        self.joined_[slots] = joined
        self.seen_ += len(joined)
        return slots

    def pool(self, joined: np.ndarray, white: np.ndarray) -> Pooled:
        """Average each image with its nearest remembered ones. Its own copies do not count."""
        if len(joined) > _CHUNK:
            starts = range(0, len(joined), _CHUNK)
            parts = [self.pool(joined[i : i + _CHUNK], white[i : i + _CHUNK]) for i in starts]
            return Pooled(*map(np.concatenate, zip(*parts, strict=True)))
        # Empty slots are zero, so they serve as neighbours of no weight.
        cosine = white @ self.white_[: max(len(self), NEIGHBOURS)].T
        cosine[cosine > COPY] = 0
        slots = np.argpartition(cosine, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
        nearness = np.take_along_axis(cosine, slots, 1)
        weights = kinship(nearness)  # (B, k)
        total = 1 + weights.sum(1, keepdims=True)

        def average(own: np.ndarray, remembered: np.ndarray) -> np.ndarray:
            return (own + (weights[:, None] @ remembered[slots])[:, 0]) / total

        # Capped, or a burst of near copies would pass for a tight class of its own.
        density = nearness.clip(0, CLOSE).mean(1)
        return Pooled(
            average(joined, self.joined_), average(white, self.white_), density, total[:, 0]
        )

    def _make_room(self, count: int) -> np.ndarray:
        """Free `count` slots, at random from the fullest groups of one class and one verdict."""
        if not count:
            return np.zeros(0, int)
        group = (2 * self.closest_ + self.accepted_)[: len(self)]
        order = np.lexsort((self.rng_.random(len(group)), group))
        rank_in_group = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        slots = order[np.argsort(rank_in_group, kind="stable")[-count:]]
        known = slots[self.accepted_[slots]]
        np.add.at(self.forgotten_sums_, self.closest_[known], self.joined_[known])
        np.add.at(self.forgotten_counts_, self.closest_[known], 1)
        self.fade()
        return slots

    def fade(self) -> None:
        """Hold what left the memory to `MOST_FORGOTTEN` images a class, so classes can drift."""
        kept = MOST_FORGOTTEN / np.maximum(self.forgotten_counts_, MOST_FORGOTTEN)
        self.forgotten_sums_ *= kept[:, None]
        self.forgotten_counts_ *= kept
