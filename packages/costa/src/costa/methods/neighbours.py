"""The latest images, so that each new one can be judged together with those that look like it."""

from typing import NamedTuple

import numpy as np

from .base import Stateful

SIZE = 2048
NEIGHBOURS = 10
# An image's own weight, where a neighbour at distance 0 has 1.
OWN_WEIGHT = 0.1
_LEVELS = np.linspace(-2, 2, 41)


class Neighbourhood(NamedTuple):
    """Slots (B, k) and weights (B, k) of each image's neighbours, and its own slot or −1."""

    slots: np.ndarray
    weights: np.ndarray
    own: np.ndarray


class Memory(Stateful):
    """A ring of features, each with its evidence and the class that it was learned under."""

    def __init__(self, dimensions: int) -> None:
        self.features_ = np.zeros((SIZE, dimensions), np.float32)
        self.evidence_ = np.zeros((SIZE, 2), np.float32)
        self.pooled_ = np.zeros(SIZE, np.float32)
        self.label_ = np.zeros(SIZE, int)
        self.share_ = np.zeros(SIZE, np.float32)
        self.seen_ = 0

    def __len__(self) -> int:
        return min(self.seen_, SIZE)

    def add(self, features: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Overwrite the oldest entries, and return their slots."""
        slots = (self.seen_ + np.arange(len(features))) % SIZE
        self.features_[slots], self.evidence_[slots] = features, evidence
        self.seen_ += len(features)
        return slots

    def near(self, features: np.ndarray, radius: float) -> Neighbourhood:
        """An image and its copies are not its neighbours."""
        cosine = features @ self.features_[: max(len(self), NEIGHBOURS + 1)].T
        same = cosine > 0.99999
        cosine[same], cosine[:, len(self) :] = -np.inf, -np.inf
        slots = np.argpartition(cosine, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
        distance = 1 - np.take_along_axis(cosine, slots, 1)
        own = np.where(same.any(1), same.argmax(1), -1)
        return Neighbourhood(slots, np.exp(-((distance / radius) ** 2)), own)

    def pool(self, evidence: np.ndarray, near: Neighbourhood) -> np.ndarray:
        """The weighted mean (B, 2) of images' own evidence and their neighbours'."""
        theirs = np.einsum("bk,bke->be", near.weights, self.evidence_[near.slots])
        return (OWN_WEIGHT * evidence + theirs) / (OWN_WEIGHT + near.weights.sum(1, keepdims=True))

    def valley(self) -> float:
        """A level near 0 where few images lie.

        With two groups it falls between them, and with one it moves aside instead of cutting it.
        """
        counts, edges = np.histogram(self.pooled_[: len(self)], 70, (-3.5, 3.5))
        density = np.exp(-(((edges[:-1] + 0.05 - _LEVELS[:, None]) / 0.3) ** 2) / 2) @ counts
        cost = np.log(density + 1 + 0.002 * len(self)) + (_LEVELS / 0.3) ** 2 / 2
        return float(_LEVELS[cost.argmin()])
