"""Whether an image belongs to a named class. A margin is positive for a known image.

Fit is an image's cosine to a name, in spreads: standard deviations of its cosines to everyday
words. That unit carries over between encoders, and needs no other image.

A stranger fits no name better than chance allows. A look-alike fits one, but worse than that
class's own members do.
"""

import numpy as np

from ...maths import class_sums, unit
from ...task import Task
from ..base import Stateful
from .memory import Pooled

# The mean and the spread of OpenAI's ViT-B, for stored embeddings that come with no encoder.
VIT_B_MEAN = 0.195
VIT_B_SPREAD = 0.018
# The fit that a stranger stays under. The best of many names fits better by chance, so it rises
# from a list of one name to a list of `LONG_LIST`.
STRANGER_FIT = (2.0, 3.6)
LONG_LIST = 50
# How far under its class's best images a known image may fit: always, for a photo that has no
# neighbours to average with, for a broad name, and for a class whose best images lie apart.
TOLERANCE = 0.5
ALONE_TOLERANCE = 1.2
BROAD_TOLERANCE = 1.0
SCATTER_TOLERANCE = 2.1
# The share by which a fine name's own best fit gives way to the usual one of all names.
USUAL_SHARE = 0.65
# A class's best images are those within about this many spreads of the very best.
BEST_WITHIN = 0.35
# A name is broad, like "dog", if it lies as near to the centre of the everyday words as they do,
# and fine, like "pug", if it lies further out: in standard deviations of theirs.
FINE_TO_BROAD = (-3.5, -1.5)
# With no everyday words, the same by the cosine to the centre of the listed names.
FINE_TO_BROAD_IN_LIST = (0.85, 0.92)


def breadth(text: np.ndarray, words: np.ndarray | None) -> np.ndarray:
    """From 0 for a fine name to 1 for a broad one, (C,)."""
    if words is None:
        return np.interp(text @ unit(text.mean(0)), FINE_TO_BROAD_IN_LIST, (0, 1))
    centre = unit(words.mean(0))
    usual = words @ centre
    return np.interp((text @ centre - usual.mean()) / max(usual.std(), 1e-6), FINE_TO_BROAD, (0, 1))


class NameTest(Stateful):
    """`level`, if not 0, is the cosine that a stranger stays under, in place of `STRANGER_FIT`."""

    def __init__(self, task: Task, level: float) -> None:
        self.text = task.prototypes
        self.level = level
        self.words = unit(task.vocabulary().astype(np.float32)) if task.vocabulary else None
        plain = self.text if task.plain_text is None else unit(task.plain_text)
        self.breadth = breadth(plain, self.words)
        classes = len(self.text)
        self.stranger_fit = np.interp(np.log(classes), (0, np.log(LONG_LIST)), STRANGER_FIT)
        self.spread_ = VIT_B_SPREAD
        # Each class's best images, as sums weighted by exp((fit − top) / BEST_WITHIN).
        self.top_ = np.full(classes, -np.inf)
        self.weight_ = np.zeros(classes)
        self.fit_sum_ = np.zeros(classes)
        self.scatter_ = np.zeros(classes)
        self.usual_best_ = -np.inf

    def against_strangers(self, pooled: Pooled) -> np.ndarray:
        """Margins (B,)."""
        best = self._cosines(pooled, self.text).max(1)
        mean, spread = self._background(pooled)
        if self.level:
            return (best - self.level) / spread
        return (best - mean) / spread - self.stranger_fit

    def against_look_alikes(self, pooled: Pooled) -> np.ndarray:
        """Margins (B,). A class that has not occurred yet accepts all."""
        closest, fit = self._closest(pooled)
        broad = self.breadth[closest]
        best = np.where(self.weight_[closest] > 0, self._best()[closest], fit)
        # A fine name should reach what the other names reach, so a look-alike cannot stand in for
        # an absent class. A broad name fits less well, and its members are of many kinds.
        expected = best
        if np.isfinite(self.usual_best_):
            expected = best + USUAL_SHARE * (1 - broad) * (self.usual_best_ - best)
        tolerance = (
            TOLERANCE
            + ALONE_TOLERANCE / np.sqrt(pooled.support)
            + BROAD_TOLERANCE * broad
            + SCATTER_TOLERANCE * self.scatter_[closest]
        )
        return fit - expected + tolerance

    def fit(self, pooled: Pooled, white: np.ndarray) -> None:
        """Start afresh from the images that are no strangers."""
        self.top_[:] = -np.inf
        for total in (self.weight_, self.fit_sum_, self.scatter_):
            total[:] = 0
        self.usual_best_ = -np.inf
        if not len(white):
            return
        self.spread_ = float(np.mean(self._background(pooled)[1]))
        self.learn(pooled)
        closest, fit = self._closest(pooled)
        shares = self._weights(closest, fit) / self.weight_[closest]
        centres = unit(
            class_sums(shares[:, None].astype(np.float32) * white, closest, len(self.text))
        )
        to_centre = np.einsum("nd,nd->n", pooled.white, centres[closest])
        apart = np.maximum(pooled.density - to_centre, 0)
        self.scatter_[:] = np.bincount(closest, shares * apart, len(self.text))
        fine = closest[self.breadth[closest] < 1]
        if len(fine):
            self.usual_best_ = float(np.median(self._best()[fine]))

    def learn(self, pooled: Pooled) -> None:
        """Add images between two fits."""
        closest, fit = self._closest(pooled)
        before = self.top_.copy()
        np.maximum.at(self.top_, closest, fit)
        risen = np.flatnonzero(self.top_ > before)
        kept = np.exp((before[risen] - self.top_[risen]) / BEST_WITHIN)
        self.weight_[risen] *= kept
        self.fit_sum_[risen] *= kept
        weights = self._weights(closest, fit)
        np.add.at(self.weight_, closest, weights)
        np.add.at(self.fit_sum_, closest, weights * fit)

    def _cosines(self, pooled: Pooled, text: np.ndarray) -> np.ndarray:
        return pooled.joined[:, : text.shape[1]] @ text.T

    def _background(self, pooled: Pooled) -> tuple[np.ndarray | float, np.ndarray | float]:
        if self.words is None:
            return VIT_B_MEAN, VIT_B_SPREAD
        cosines = self._cosines(pooled, self.words)
        return cosines.mean(1), cosines.std(1).clip(1e-6)

    def _closest(self, pooled: Pooled) -> tuple[np.ndarray, np.ndarray]:
        cosines = self._cosines(pooled, self.text)
        return cosines.argmax(1), cosines.max(1).astype(float) / self.spread_

    def _weights(self, closest: np.ndarray, fit: np.ndarray) -> np.ndarray:
        return np.exp((fit - self.top_[closest]) / BEST_WITHIN)

    def _best(self) -> np.ndarray:
        return self.fit_sum_ / np.maximum(self.weight_, 1e-12)
