"""costa-plus: open-set adaptation that needs no particular share of unknowns. It is ours.

The published methods cut recent scores in two, so they need a stream that is part unknown. This
one measures each image's fit on an absolute scale, pools it with the images that look like it, and
only nudges the threshold toward a gap. Accepted images teach a linear discriminant that corrects
the frozen classifier, in the spirit of DOTA and StatA.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._shared.errors import InputError
from ..maths import softmax, unit
from ..task import Answers, Batch, Task
from .base import Method
from .discriminant import Discriminant
from .evidence import Evidence
from .neighbours import SIZE, Memory, Neighbourhood

# More views are drawn, twice as many each time, while the top class is less likely than this.
DOUBT = 0.85
FIRST_VIEWS = 8


@dataclass(kw_only=True)
class CostaPlus(Method):
    """The default of ``costa classify``.

    Attributes:
        strictness: From 0 to 1. Higher misses fewer unknowns and rejects more known images.
            Above 0.5 it also rejects images whose class is in doubt.
        views: The most views of a doubtful image; a clear one gets no extra view.
        level: The image-text cosine between known and unknown; 0 chooses it.
    """

    strictness: float = 0.5
    views: int = 1
    level: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.strictness <= 1:
            raise InputError(f"strictness must be from 0 to 1, not {self.strictness:g}.")
        if self.batch_size > SIZE:
            raise InputError(f"batch_size must be at most {SIZE}, not {self.batch_size}.")

    def start(self, task: Task) -> None:
        self.task = task
        self.evidence_ = Evidence(task, self.level)
        self.model_ = Discriminant(len(task.names), self.evidence_.examples, self.evidence_.labels)
        self.memory_ = Memory(task.prototypes.shape[1])
        self.refit_at_ = 0
        self.passes_ = 0
        self._refit()

    def step(self, batch: Batch) -> Answers:
        features, memory = batch.features, self.memory_
        self.evidence_.observe(features)
        evidence = self._evidence(features)
        slots = memory.add(features, evidence)
        pooled = memory.pool(evidence, memory.near(features, self.evidence_.radius))
        memory.pooled_[slots] = pooled[:, 0]
        pooled[:, 0] -= memory.valley()
        answers, logits = self._answer(batch, pooled, self._logits(features))
        # What is learned does not depend on the strictness, so that can change between runs.
        taught = np.minimum(pooled[:, 0], self._against_rejects(features)) > 0
        shares = softmax(1.5 * logits) * taught[:, None]
        memory.label_[slots], memory.share_[slots] = shares.argmax(1), shares.max(1)
        self.model_.learn(features[taught], shares[taught])
        self._refit()
        return answers

    def revisit(self, batch: Batch) -> Answers:
        """Answer images again with all that has been learned since, and learn nothing."""
        features = batch.features
        near = self.memory_.near(features, self.evidence_.radius)
        pooled = self.memory_.pool(self._evidence(features), near)
        pooled[:, 0] -= self.memory_.valley()
        return self._answer(batch, pooled, self._logits(features) - self._echo(features, near))[0]

    def carry_over(self, state: Mapping[str, Any], names: Sequence[str]) -> None:
        """Take what was learned under other classes or examples, matching classes by name."""
        fresh = self.state_dict()
        self.load_state_dict(state)
        old = {name: i for i, name in enumerate(names)}
        source = np.array([old.get(name, -1) for name in self.task.names])
        self.model_.sums_ = self.model_.sums_[source] * (source >= 0)[:, None]
        self.model_.counts_ = self.model_.counts_[source] * (source >= 0)
        # The covariance must describe the images that the sums do; if classes left, start it anew.
        if len(set(source.tolist()) - {-1}) < len(names):
            self.model_.load_state_dict(fresh["model_"])
        self.evidence_.white_means_ = fresh["evidence_"]["white_means_"]
        self.evidence_.white_level_ = 0.0
        self.memory_.share_[:], self.memory_.label_[:] = 0, 0
        self.refit_at_ = 0
        self._refit()
        held = slice(len(self.memory_))
        features = self.memory_.features_[held]
        self.memory_.evidence_[held] = self._evidence(features)
        near = self.memory_.near(features, self.evidence_.radius)
        self.memory_.pooled_[held] = self.memory_.pool(self.memory_.evidence_[held], near)[:, 0]

    def _refit(self) -> None:
        memory, model = self.memory_, self.model_
        if memory.seen_ >= self.refit_at_:
            self.refit_at_ = memory.seen_ + int(np.clip(memory.seen_ // 3, 32, SIZE))
            model.refit_covariance(all_shown=self.evidence_.all_shown)
            self.evidence_.refit(model)
            held = memory.features_[: len(memory)]
            memory.evidence_[: len(memory), 1] = self.evidence_.against_look_alikes(held, model)
        model.refit_means()

    def _evidence(self, features: np.ndarray) -> np.ndarray:
        strangers = self.evidence_.against_strangers(features)
        return np.stack([strangers, self.evidence_.against_look_alikes(features, self.model_)], 1)

    @property
    def _trust(self) -> float:
        """The discriminant's weight beside the frozen classifier."""
        return 0.25 if self.task.text is None else 0.15

    def _frozen(self, features: np.ndarray) -> np.ndarray:
        shown = self.evidence_
        if self.task.text is None:
            return self.task.scale * features @ shown.means.T
        logits = self.task.logits(features)
        return logits + 25 * features @ shown.means.T if shown.all_shown else logits

    def _logits(self, features: np.ndarray) -> np.ndarray:
        model, shown = self.model_, self.evidence_
        # Some classes attract every image. Take off part of what they score on the mean image,
        # and lean against those that have been chosen most.
        centre = 0.3 * model.total / (model.total + 100) * model.mean_
        crowding = np.log((model.counts_ + 3) / (model.counts_.mean() + 3))
        logits = self._frozen(features - centre) - crowding + self._trust * model.logits(features)
        if len(shown.examples) and not shown.all_shown:  # a few corrections beside the names
            closeness = np.exp(-((2 * (1 - features @ shown.examples.T) / shown.radius) ** 2))
            bonus = np.zeros_like(logits.T)
            np.maximum.at(bonus, shown.labels, closeness.T)
            logits += 6 * bonus.T
        return logits

    def _echo(self, features: np.ndarray, near: Neighbourhood) -> np.ndarray:
        """What remembered images add to their own logits (B, C); it would repeat a mistake."""
        labels, shares = self.memory_.label_[near.own], self.memory_.share_[near.own]
        echo = np.zeros((len(features), len(self.task.names)), np.float32)
        support = self._trust * shares * self.model_.self_support(features, labels)
        echo[np.arange(len(features)), labels] = np.where(near.own >= 0, support, 0)
        return echo

    def _against_rejects(self, features: np.ndarray) -> np.ndarray:
        """Evidence (B,) that an image is nearer to the classes than to what the user rejected."""
        task, shown, margin = self.task, self.evidence_, np.full(len(features), 6.0)
        if task.reject_text is not None:
            named = task.scale * (features @ unit(task.reject_text).T).max(1)
            margin = np.minimum(margin, task.logits(features).max(1) - named)
        if task.reject_examples is not None:
            distance = (1 - (features @ unit(task.reject_examples).T).max(1)).clip(1e-6)
            nearest = 1 - (features @ shown.examples.T).max(1, initial=-1)
            reach = nearest if shown.all_shown else np.minimum(nearest, 0.75 * shown.radius)
            margin = np.minimum(margin, 4 * np.log(distance / reach.clip(1e-6)))
        return margin

    def _answer(
        self, batch: Batch, pooled: np.ndarray, logits: np.ndarray
    ) -> tuple[Answers, np.ndarray]:
        lean = self.strictness - 0.5
        margin = np.minimum(pooled[:, 0] - 2 * lean, pooled[:, 1] - 4 * lean)
        margin = np.minimum(margin, self._against_rejects(batch.features))
        self.passes_ += len(batch)
        for i in np.flatnonzero(margin > 0).tolist() if self.views > 1 else ():
            logits[i] = self._look_closer(batch, i, logits[i])
        p = softmax(logits)
        if lean > 0:
            margin = np.minimum(margin, 4 * np.log(p.max(1) / (1.5 * lean)))
        return Answers.decide(p, 1 / (1 + np.exp(margin.clip(-30, 30))), 0.5), logits

    def _look_closer(self, batch: Batch, index: int, logits: np.ndarray) -> np.ndarray:
        count = 1
        while count < self.views and softmax(logits).max() < DOUBT:
            count = min(self.views, max(FIRST_VIEWS, 2 * count))
            logits = self._from_views(batch.views(index, count))
        self.passes_ += count - 1
        return logits

    def _from_views(self, views: np.ndarray) -> np.ndarray:
        """A crop counts by how much of the whole image's content it keeps."""
        weights = np.exp((views @ views[0] - 1) / self.evidence_.radius)
        return self._logits(unit(weights @ views)[None])[0]

    def encoder_passes(self, classes: int) -> float:
        return (self.views - 1) / 4
