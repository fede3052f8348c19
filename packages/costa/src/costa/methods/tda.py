"""TDA (Karmanov et al., CVPR 2024): a positive and a negative cache, with no training.

This is the open-set form of AdaND's benchmark: one view, and rejection by the frozen classifier.
"""

from dataclasses import dataclass

import numpy as np

from ..maths import affinity, entropy, scaled_entropy, softmax
from ..task import Answers, Batch, Task
from .base import Method
from .parts.caches import EntropyCache, contents
from .parts.threshold import AdaptiveThreshold

# All are the authors' values.
POSITIVE_SIZE = 3
NEGATIVE_SIZE = 2
NEGATIVE_ALPHA = 0.117
NEGATIVE_BETA = 1.0
# An image of middling entropy is evidence against each class that it gives this probability.
NEGATIVE_ENTROPY = (0.2, 0.5)
NEGATIVE_PROBABILITY = 0.03


@dataclass(kw_only=True)
class TDA(Method):
    """Rejected images enter the caches too, as in AdaND's benchmark, unless `gated`."""

    alpha: float = 2.0
    beta: float = 5.0
    gated: bool = False

    def start(self, task: Task) -> None:
        self.task = task
        classes, dimensions = task.prototypes.shape
        self.positive_ = EntropyCache(classes, POSITIVE_SIZE, dimensions)
        self.negative_ = EntropyCache(classes, NEGATIVE_SIZE, dimensions)
        self.masks_ = np.zeros((classes, NEGATIVE_SIZE, classes), np.float32)
        self.threshold_ = AdaptiveThreshold()
        self.position_ = 0

    def step(self, batch: Batch) -> Answers:
        return Answers.join([self._answer(f) for f in batch.features])

    def _answer(self, f: np.ndarray) -> Answers:
        logits = self.task.logits(f)
        p = softmax(logits)
        score = 1 - p.max()
        label = int(p.argmax())
        uncertainty = float(entropy(p))
        threshold = self.threshold_.push(score)
        if score <= threshold or not self.gated:
            self.positive_.offer(label, f, uncertainty, self.position_)
            if NEGATIVE_ENTROPY[0] < scaled_entropy(p) < NEGATIVE_ENTROPY[1]:
                slot = self.negative_.offer(label, f, uncertainty, self.position_)
                if slot is not None:
                    self.masks_[label, slot] = p > NEGATIVE_PROBABILITY
        self.position_ += 1
        support = affinity(self.positive_.features_ @ f, self.alpha, self.beta)  # (C, 3)
        penalty = affinity(self.negative_.features_ @ f, NEGATIVE_ALPHA, NEGATIVE_BETA)  # (C, 2)
        logits += (support * self.positive_.filled).sum(1)
        logits -= penalty.ravel() @ self.masks_.reshape(-1, len(logits))
        return Answers.decide(softmax(logits)[None], np.array([score]), threshold)

    def remembered(self) -> tuple[np.ndarray, np.ndarray]:
        return contents(self.positive_)
