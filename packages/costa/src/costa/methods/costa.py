"""COSTA: a detector rejects unknown images, and the accepted images refine the class prototypes.

Only the paper's appendix is available. Cache sizes, views, losses, optimisers and window lengths
come from it; the order of the steps, the exact score and the admission rule are our
reconstruction. docs/costa-paper.md lists each choice, and ``costa ablate`` measures most.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from ..maths import confident_views, entropy, softmax, unit
from ..task import Answers, Batch, Task
from .base import Method
from .parts.caches import EntropyCache, contents
from .parts.detector import LinearDetector
from .parts.residuals import Prototypes
from .parts.threshold import AdaptiveThreshold


@dataclass(kw_only=True)
class Costa(Method):
    """The paper's method. It works image by image, so `batch_size` changes no answer.

    Attributes:
        views: How many views of an image: itself and random crops. The paper takes 32.
        alpha, beta: Height and sharpness of the bonus for being near a visual prototype.
        bonus: Whether that bonus is added to the ``cosine``, before the logit scale, or to the
            ``logit``, as in TDA's code. At the paper's α, the second is too small to matter.
        entropy_size, proto_size: Images that each of the two caches holds for a class.
        score: Whether the MPS (maximum prototype similarity) score uses only the text prototypes,
            or the visual ones too.
        constraint: Whether the prototype cache admits by distance as well as by entropy.
        detector: Whether the online detector takes over from the MPS score.
        residuals: ``fast`` renews the alignment gradient every 64 steps, ``exact`` at each.
    """

    views: int = 1
    alpha: float = 1.0
    beta: float = 7.0
    bonus: Literal["cosine", "logit"] = "cosine"
    entropy_size: int = 10
    proto_size: int = 60
    score: Literal["text", "refined"] = "text"
    constraint: bool = True
    detector: bool = True
    residuals: Literal["fast", "exact", "off"] = "fast"

    CHANGES_SCORER = True
    WARM_UP: ClassVar[int] = 128
    SCORE_WINDOW: ClassVar[int] = 128
    DETECTOR_WINDOW: ClassVar[int] = 512
    DETECTOR_BATCH: ClassVar[int] = 16
    TAKEOVER: ClassVar[int] = 8
    NOISE_EVERY: ClassVar[int] = 8
    ALIGNMENT: ClassVar[float] = 0.5
    TEMPERATURE: ClassVar[float] = 1.0
    LEARNING_RATE: ClassVar[float] = 1e-4
    # The weight of a visual prototype in the refined score, and in a class's centre (as in MCP).
    VISUAL_IN_SCORE: ClassVar[float] = 0.1
    VISUAL_IN_CENTRE: ClassVar[float] = 0.8
    TEXT_IN_CENTRE: ClassVar[float] = 0.2

    def start(self, task: Task) -> None:
        self.task = task
        classes, dimensions = task.prototypes.shape
        self.noise = task.noise() if task.noise and self.detector and self.NOISE_EVERY else None
        self.rng_ = np.random.default_rng(self.seed)
        self.prototypes_ = Prototypes(
            text_=task.prototypes.copy(),
            scale=task.scale,
            alpha=self.alpha * (task.scale if self.bonus == "cosine" else 1),
            beta=self.beta,
            lr=self.LEARNING_RATE,
            alignment=self.ALIGNMENT,
            temperature=self.TEMPERATURE,
            symmetric=True,
            exact=self.residuals == "exact",
        )
        self.entropy_cache_ = EntropyCache(classes, self.entropy_size, dimensions)
        self.proto_cache_ = EntropyCache(classes, self.proto_size, dimensions)
        self.score_threshold_ = AdaptiveThreshold(self.SCORE_WINDOW, grid=False)
        self.detector_ = LinearDetector(dimensions, self.rng_)
        self.detector_threshold_ = AdaptiveThreshold(self.DETECTOR_WINDOW)
        self.lesson_ = np.zeros((self.DETECTOR_BATCH, dimensions + 1), np.float32)
        self.taught_ = 0
        self.position_ = 0

    def step(self, batch: Batch) -> Answers:
        p = np.empty((len(batch), len(self.task.names)), np.float32)
        score = np.empty(len(batch))
        threshold = np.empty(len(batch))
        if self.views > 1:
            batch.expect_views(self._likely_accepted(batch), self.views)
        for i in range(len(batch)):
            score[i], threshold[i] = self._detect(batch.embedding[i], batch.features[i])
            if score[i] > threshold[i] or self.position_ < self.WARM_UP:
                p[i] = softmax(self.prototypes_.logits(batch.features[i]))
            else:
                p[i] = self._adapt(batch.views(i, self.views))
            self.position_ += 1
            if self.noise is not None and self.position_ % self.NOISE_EVERY == 0:
                noise = self.noise[self.rng_.integers(len(self.noise))]
                self._detect(noise, unit(noise), is_noise=True)
        return Answers.decide(p, score, threshold)

    def _likely_accepted(self, batch: Batch) -> list[int]:
        """Guess which images will be accepted, so that their crops can be encoded in one batch."""
        if self.detector and self.detector_.updates >= self.TAKEOVER:
            scores = self.detector_.score(batch.embedding)
            accepted = scores <= self.detector_threshold_.peek(scores)
        else:
            scores = np.array([self._mps(f) for f in batch.features])
            accepted = scores <= self.score_threshold_.peek(scores)
        warm = self.position_ + np.arange(len(batch)) >= self.WARM_UP
        return np.flatnonzero(accepted & warm).tolist()

    def _mps(self, f: np.ndarray) -> float:
        """One minus the maximum prototype similarity."""
        similarity = self.prototypes_.text_ @ f
        if self.score == "refined":
            # The visual cosines are centred over the classes. Otherwise one unknown image that was
            # cached early would raise the similarity of all unknown images like it.
            visual, seen = self.prototypes_.visual_ @ f, self.prototypes_.seen_
            similarity += self.VISUAL_IN_SCORE * seen * (visual - visual.sum() / max(seen.sum(), 1))
        return 1 - float(similarity.max())

    def _detect(self, g: np.ndarray, f: np.ndarray, is_noise: bool = False) -> tuple[float, float]:
        """Return this image's score and threshold, and train the detector on the MPS decision."""
        score = self._mps(f)
        threshold = self.score_threshold_.push(score)
        if not self.detector:
            return score, threshold
        # `lesson_` is the detector's training batch, and `taught_` counts the rows put into it.
        slot = self.taught_ % self.DETECTOR_BATCH
        self.lesson_[slot, :-1] = g
        self.lesson_[slot, -1] = is_noise or score > threshold  # the pseudo-label
        self.taught_ += 1
        if self.detector_.updates >= self.TAKEOVER:
            score = float(self.detector_.score(g))
            threshold = self.detector_threshold_.push(score)
        if slot == self.DETECTOR_BATCH - 1:
            self.detector_.learn(self.lesson_[:, :-1], self.lesson_[:, -1])
        return score, threshold

    def _adapt(self, views: np.ndarray) -> np.ndarray:
        """Learn from an accepted image's views (V, D) and return its prediction (C,)."""
        each = softmax(self.task.scale * (views @ self.prototypes_.text_.T))
        best = confident_views(each)
        self._remember(views[0], each[0], each[best].mean(0))
        return self._predict(views[best])

    def _predict(self, confident: np.ndarray) -> np.ndarray:
        if self.residuals == "off":
            return softmax(self.prototypes_.logits(confident)).mean(0)
        return self.prototypes_.adapt(confident, confident)

    def _remember(self, f: np.ndarray, whole_p: np.ndarray, views_p: np.ndarray) -> None:
        """Offer `f` to the caches, by the whole image's prediction and by that of its views."""
        first, second = int(whole_p.argmax()), int(views_p.argmax())
        centre = self._centre(second) if self.constraint else None
        self.entropy_cache_.offer(first, f, float(entropy(whole_p)), self.position_)
        self.proto_cache_.offer(second, f, float(entropy(views_p)), self.position_, centre)
        for label in {first, second}:
            self.prototypes_.see(label, self._total(label))

    def _total(self, label: int) -> np.ndarray:
        return self.entropy_cache_.sums_[label] + self.proto_cache_.sums_[label]

    def _centre(self, label: int) -> np.ndarray:
        caches = (self.entropy_cache_, self.proto_cache_)
        count = sum(np.count_nonzero(cache.position_[label] >= 0) for cache in caches)
        text = self.prototypes_.text_[label]
        if not count:
            return text
        return self.VISUAL_IN_CENTRE * self._total(label) / count + self.TEXT_IN_CENTRE * text

    def remembered(self) -> tuple[np.ndarray, np.ndarray]:
        return contents(self.entropy_cache_, self.proto_cache_)

    def caveat(self) -> str:
        return "without noise" if self.task.noise is None else ""
