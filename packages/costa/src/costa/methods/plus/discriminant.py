"""Class means in the whitened space, learned from the stream by expectation-maximisation.

They correct the frozen classifier, in the spirit of DOTA and StatA.
"""

import numpy as np

from ...maths import entropy, softmax
from ..base import Stateful

# A class's mean is half trusted once about this many images' worth of direction stand behind it.
PRIOR_COUNT = 1.5
ROUNDS = 5
# Logits are scaled by this before they teach, so that a wrong first guess can be undone.
SOFTNESS = 0.6
# Some names attract every image. Where the classes look equally common, they are pushed toward
# that; where they do not, the common ones are favoured, as Bayes' rule has it. For each evenness
# (the perplexity of the class shares over the number of classes), the exponent of a class's count.
EVENNESS = (0.6, 0.85, 0.97)
COUNT_EXPONENT = (0.5, 0.0, -2.0)
# Where most listed classes never occur, they would each take over a part of one that does. So
# beside names, only this share of the trust is given at each of these evennesses.
CAUTION_EVENNESS = (0.25, 0.6)
CAUTION = (0.25, 1.0)
# A shorter list looks even by chance, so it is pushed less.
MANY_CLASSES = 40
# Added to each count, since small ones differ by chance.
CHANCE_COUNT = 8
# N draws from C equal classes have a perplexity of about C / (1 + this · C / N).
_SAMPLING_LOSS = 0.75


class Discriminant(Stateful):
    """Gives logits (B, C) to add to the frozen ones: `trust` for an image along a class's mean."""

    def __init__(self, classes: int, width: int, trust: float, half_trust_count: float) -> None:
        self.trust = trust
        self.half_trust_count = half_trust_count
        self.sums_ = np.zeros((classes, width), np.float32)
        self.counts_ = np.zeros(classes, np.float32)
        self.bias_ = np.zeros(classes, np.float32)
        self.offset_ = 0.0
        self.caution_ = 1.0

    def logits(self, directions: np.ndarray) -> np.ndarray:
        squares = np.einsum("cd,cd->c", self.sums_, self.sums_)
        own_length = self.offset_ * squares / (self.counts_ + PRIOR_COUNT)
        scale = self._earned_trust() / np.sqrt(squares + PRIOR_COUNT**2)
        return (directions @ self.sums_.T - own_length) * scale + self.bias_

    def reset(self, sums: np.ndarray, counts: np.ndarray) -> None:
        """Forget the stream, and keep only sums (C, D + E) of images whose class is certain."""
        self.sums_ = sums
        self.counts_ = counts.astype(np.float32)
        self.bias_ = np.zeros_like(self.bias_)
        self.offset_ = 0.0

    def fit(self, directions: np.ndarray, frozen: np.ndarray, first_guess: np.ndarray) -> None:
        """After `reset`, learn from images (N, D + E) with their frozen and their first logits."""
        if not len(directions):
            return
        evenness = _evenness(first_guess)
        exponent = float(np.interp(evenness, EVENNESS, COUNT_EXPONENT))
        if exponent < 0:
            exponent *= min(1, len(self.bias_) / MANY_CLASSES)
        # A linear discriminant takes off half of a mean's own length. Where many classes never
        # occur, that would hand them the images of the others.
        self.offset_ = float(np.interp(evenness, EVENNESS[:2], (0, 0.5)))
        self.caution_ = float(np.interp(evenness, CAUTION_EVENNESS, CAUTION))
        given = self.sums_, self.counts_
        logits = first_guess
        for _ in range(ROUNDS):
            counts = self._assign(given, directions, logits)
            crowding = np.log(counts + CHANCE_COUNT)
            # Evening out is a feedback, so its steps add up; a prior is simply replaced.
            self.bias_ = exponent * crowding + (self.bias_ if exponent < 0 else 0)
            logits = frozen + self.logits(directions)

    def learn(self, directions: np.ndarray, frozen: np.ndarray, first_guess: np.ndarray) -> None:
        """Add images between two fits. The first guess lets an empty class gain some."""
        before = self.sums_, self.counts_
        self._assign(before, directions, first_guess)
        self._assign(before, directions, frozen + self.logits(directions))

    def _earned_trust(self) -> float:
        """It grows with the images that a typical image's class has."""
        if not self.half_trust_count:
            return self.trust
        typical = float(self.counts_ @ self.counts_) / max(float(self.counts_.sum()), 1e-6)
        return self.caution_ * self.trust * typical / (typical + self.half_trust_count)

    def _assign(
        self, before: tuple[np.ndarray, np.ndarray], directions: np.ndarray, logits: np.ndarray
    ) -> np.ndarray:
        """Set the sums and counts to those `before` plus these images; give the images' counts."""
        shares = _shares(logits)
        self.sums_ = before[0] + shares.T @ directions
        self.counts_ = before[1] + shares.sum(0)
        return shares.sum(0)


def _evenness(logits: np.ndarray) -> float:
    """From 0 to 1, allowing for how uneven a short stream of equally common classes looks."""
    p = softmax(logits)
    count, classes = p.shape
    sampling = np.log1p(_SAMPLING_LOSS * classes * np.mean(np.sum(p**2, axis=1)) / count)
    return float(np.exp(entropy(p.mean(0)) + sampling) / classes)


def _shares(logits: np.ndarray) -> np.ndarray:
    """How much of each image goes to each class."""
    shares = softmax(SOFTNESS * logits)
    # Products of tiny numbers are subnormal, and a CPU takes a hundred times as long on them.
    return np.where(shares < 1e-6, 0, shares)
