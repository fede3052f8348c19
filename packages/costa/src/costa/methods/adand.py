"""AdaND (Cao et al., ICLR 2025): a frozen classifier, and a detector taught by zero-shot rejection.

The authors shuffle noise images into the stream and cut batches of 128. Here each batch of 114
real images gets 14 of them, which is the same share and leaves the stream's order to the caller.
"""

from dataclasses import dataclass

import numpy as np

from ..maths import softmax, unit
from ..task import Answers, Batch, Task
from .base import Method
from .parts.detector import LinearDetector
from .parts.threshold import AdaptiveThreshold

TAKEOVER = 11


@dataclass(kw_only=True)
class AdaND(Method):
    """The detector answers once it has had 11 updates."""

    batch_size: int = 114

    CHANGES_SCORER = True

    def start(self, task: Task) -> None:
        self.task = task
        self.noise = task.noise() if task.noise else None
        self.rng_ = np.random.default_rng(self.seed)
        self.detector_ = LinearDetector(task.prototypes.shape[1], self.rng_)
        self.teacher_threshold_ = AdaptiveThreshold()
        self.detector_threshold_ = AdaptiveThreshold()

    def step(self, batch: Batch) -> Answers:
        real, embedding = len(batch), batch.embedding
        if self.noise is not None:
            embedding = np.concatenate([embedding, self.rng_.choice(self.noise, real // 8)])
        p = softmax(self.task.logits(unit(embedding)))
        score = 1 - p.max(1)
        threshold = self.teacher_threshold_.push(score)
        unknown = score > threshold
        unknown[real:] = True
        if self.detector_.updates >= TAKEOVER:
            score = self.detector_.score(embedding)
            threshold = self.detector_threshold_.push(score)
        self.detector_.learn(embedding, unknown)
        return Answers.decide(p[:real], score[:real], threshold)

    def caveat(self) -> str:
        return "without noise" if self.noise is None else ""
