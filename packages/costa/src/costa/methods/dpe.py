"""DPE (Zhang et al., NeurIPS 2024): text and visual prototypes that evolve by residual steps.

DPE is a closed-set method, so zero-shot rejection comes first, and DPE learns from accepted images.
Visual prototypes are at unit length before the step, and the views are crops without AugMix.
"""

from dataclasses import dataclass

import numpy as np

from ..maths import confident_views, entropy, softmax, unit
from ..task import Answers, Batch, Task
from .base import Method
from .parts.caches import EntropyCache, contents
from .parts.residuals import Prototypes
from .parts.threshold import AdaptiveThreshold


@dataclass(kw_only=True)
class DPE(Method):
    """The defaults are the authors' for Stanford Cars."""

    views: int = 1
    alpha: float = 3.0
    beta: float = 7.0
    lr: float = 1e-4
    alignment: float = 1.5

    def start(self, task: Task) -> None:
        self.task = task
        self.cache_ = EntropyCache(len(task.names), 3, task.prototypes.shape[1])
        self.prototypes_ = Prototypes(
            text_=task.prototypes.copy(),
            scale=task.scale,
            alpha=self.alpha,
            beta=self.beta,
            lr=self.lr,
            alignment=self.alignment,
            temperature=0.01,
            symmetric=False,
            exact=True,
        )
        self.threshold_ = AdaptiveThreshold()
        self.position_ = 0

    def step(self, batch: Batch) -> Answers:
        scores = 1 - softmax(self.task.logits(batch.features)).max(1)
        likely = np.flatnonzero(scores <= self.threshold_.peek(scores))
        batch.expect_views(likely.tolist(), self.views)
        return Answers.join([self._answer(batch, i) for i in range(len(batch))])

    def _answer(self, batch: Batch, i: int) -> Answers:
        whole = batch.views(i, 1)
        p = softmax(self.task.logits(whole))
        score = 1 - p.max(1)
        threshold = self.threshold_.push(score)
        if score[0] <= threshold:
            views = batch.views(i, self.views)
            each = softmax(self.task.scale * views @ self.prototypes_.text_.T)
            best = confident_views(each)
            mean, feature = each[best].mean(0), views[best].mean(0, keepdims=True)
            label = int(mean.argmax())
            self.cache_.offer(label, unit(feature[0]), float(entropy(mean)), self.position_)
            self.prototypes_.see(label, self.cache_.sums_[label])
            p = self.prototypes_.adapt(feature, whole)[None]
        self.position_ += 1
        return Answers.decide(p, score, threshold)

    def remembered(self) -> tuple[np.ndarray, np.ndarray]:
        return contents(self.cache_)
