"""AdaNeg: Zhang and Zhang, "AdaNeg: Adaptive Negative Proxy Guided OOD Detection with
Vision-Language Models", NeurIPS 2024. NegLabel, plus a memory of images under each label.

Images that NegLabel is sure of are kept under their nearest class or negative. They make proxies
that lie where the stream does, and the proxies' score is added to NegLabel's. This is the
sample-adaptive form. Neither it nor its defaults have been checked against the paper or its code.
The memory is updated once a batch, before the batch is scored.
"""

from dataclasses import dataclass

import numpy as np

from ..maths import affinity, entropy, softmax, unit
from ..task import Answers, Batch, Task
from .base import Method
from .neglabel import mine_negatives
from .parts.caches import EntropyCache
from .parts.threshold import AdaptiveThreshold


@dataclass(kw_only=True)
class AdaNeg(Method):
    """Learns its memory and the threshold.

    Attributes:
        share: That of the nouns that serve as negatives.
        memory_size: Images kept for each class and each negative.
        gap: An image is kept if its score is this share of the way from 0.5 to 0 or to 1.
        beta: The sharpness with which a proxy favours the entries nearest to the image.
        weight: That of the proxies' score beside NegLabel's.
    """

    share: float = 0.15
    memory_size: int = 10
    gap: float = 0.5
    beta: float = 5.5
    weight: float = 0.1

    def start(self, task: Task) -> None:
        self.task = task
        self.labels = np.vstack([task.prototypes, mine_negatives(task, self.share)])
        self.memory_ = EntropyCache(len(self.labels), self.memory_size, self.labels.shape[1])
        self.threshold_ = AdaptiveThreshold()
        self.position_ = 0

    def step(self, batch: Batch) -> Answers:
        classes, scale = len(self.task.names), self.task.scale
        cosine = batch.features @ self.labels.T
        by_text = softmax(scale * cosine)[:, classes:].sum(1)
        for feature, row, score in zip(batch.features, cosine, by_text, strict=True):
            self._offer(feature, row, float(score))
        by_proxy = softmax(scale * self._to_proxies(batch.features, cosine))[:, classes:].sum(1)
        score = (by_text + self.weight * by_proxy) / (1 + self.weight)
        known = softmax(scale * cosine[:, :classes])
        return Answers.decide(known, score, self.threshold_.push(score))

    def _offer(self, feature: np.ndarray, cosine: np.ndarray, unknown: float) -> None:
        classes = len(self.task.names)
        if abs(unknown - 0.5) > self.gap / 2:
            label = (
                classes + cosine[classes:].argmax() if unknown > 0.5 else cosine[:classes].argmax()
            )
            doubt = float(entropy(np.array([unknown, 1 - unknown]).clip(0)))
            self.memory_.offer(int(label), feature, doubt, self.position_)
        self.position_ += 1

    def _to_proxies(self, features: np.ndarray, cosine: np.ndarray) -> np.ndarray:
        """Cosines (B, C + M) to each label's text and images, weighted by nearness to the image."""
        found = cosine.copy()
        for label in np.flatnonzero(self.memory_.filled.any(1)):
            images = self.memory_.features_[label, self.memory_.filled[label]]
            entries = np.vstack([self.labels[label], images])
            proxies = unit(affinity(features @ entries.T, 1, self.beta) @ entries)
            found[:, label] = np.einsum("bd,bd->b", features, proxies)
        return found
