"""Frozen CLIP that rejects by maximum concept matching (Ming et al., NeurIPS 2022).

As in AdaND's benchmark, the softmax is taken at CLIP's own temperature.
"""

from dataclasses import dataclass

from ..maths import softmax
from ..task import Answers, Batch, Task
from .base import Method
from .parts.threshold import AdaptiveThreshold


@dataclass(kw_only=True)
class ZeroShot(Method):
    """Learns nothing but the threshold."""

    def start(self, task: Task) -> None:
        self.task = task
        self.threshold_ = AdaptiveThreshold()

    def step(self, batch: Batch) -> Answers:
        p = softmax(self.task.logits(batch.features))
        score = 1 - p.max(1)
        return Answers.decide(p, score, self.threshold_.push(score))
