"""costa-plus: open-set adaptation that needs no particular share of unknowns. It is ours.

1. Both views of each image are joined and whitened by the images seen so far (`space`).
2. Each image is averaged with its nearest neighbours there (`memory`).
3. It is rejected as a stranger or a look-alike, by name or by example (`by_name`, `by_example`).
4. The accepted images teach class means that correct the frozen classifier (`discriminant`).

All of it is fitted anew on the remembered images each time that the stream has grown by a third.
An answer may use the rest of its batch, and never a later one.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._shared.errors import InputError
from ...maths import sigmoid, softmax, unit
from ...task import Answers, Batch, Task
from ..base import Method
from .by_example import ExampleTest
from .by_name import NameTest
from .discriminant import Discriminant
from .memory import SIZE, Memory, Pooled
from .space import Space, join

# The weight of the learned class means: beside names, and where every class has examples.
TRUST_BESIDE_NAMES = 28.0
TRUST_WITH_EXAMPLES = 70.0
# Beside names, the means have half of that weight at so many images a class.
HALF_TRUST_COUNT = 8
# Added to both error rates, which few examples measure.
LEAST_ERROR = 0.03
# The share of an image's logits by name that comes from its pooled neighbourhood.
POOLED_SHARE = 0.15
# An example counts as this many images of the stream.
EXAMPLE_WEIGHT = 3
# The logit that a near twin of a corrected image gains for its class.
CORRECTION_LOGIT = 8.0
# Some known images always fail the look-alike test. While few fail it, they are the likelier
# cause, so the margin gains this much, falling to nothing as the failing share rises.
LENIENCY = 2.5
FAILING_SHARE = (0.14, 0.32)
# What the whole range of `strictness` moves a margin by, in spreads.
STRICTNESS_RANGE = 6.0
GROWTH_BETWEEN_FITS = 0.33
# More views are drawn, twice as many each time, while the top class is less likely than this.
DOUBT = 0.85
FIRST_VIEWS = 8


class _Images(NamedTuple):
    """Images in each form that a step needs: joined, in the two spaces, and pooled."""

    joined: np.ndarray
    white: np.ndarray
    directions: np.ndarray
    pooled: Pooled


@dataclass(kw_only=True)
class CostaPlus(Method):
    """The default of ``costa classify``.

    Attributes:
        strictness: From 0 to 1. Higher misses fewer unknowns and rejects more known images.
        views: The most views of a doubtful image; a clear one gets no extra view.
        level: The image-text cosine that a stranger stays under; 0 chooses it.
    """

    strictness: float = 0.5
    views: int = 1
    level: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.strictness <= 1:
            raise InputError(f"strictness must be from 0 to 1, not {self.strictness:g}.")
        if self.batch_size > SIZE // 2:
            raise InputError(f"batch_size must be at most {SIZE // 2}, not {self.batch_size}.")

    def start(self, task: Task) -> None:
        self.task = task
        classes, self.dimensions = task.prototypes.shape
        width = self.dimensions + task.appearance_width
        self.memory_ = Memory(classes, width, self.seed)
        self.neighbour_space_ = Space(self.dimensions, task.appearance_width)
        self.class_space_ = Space(self.dimensions, task.appearance_width)
        self.by_name_ = None if task.text is None else NameTest(task, self.level)
        self.by_example_ = ExampleTest(task)
        half_trust = 0 if self.by_example_.all_shown else HALF_TRUST_COUNT
        self.discriminant_ = Discriminant(classes, width, self._trust(), half_trust)
        self.leniency_ = LENIENCY
        self.fitted_at_ = 0
        self.passes_ = 0
        self._hindsight: CostaPlus | None = None

    def step(self, batch: Batch) -> Answers:
        memory = self.memory_
        joined = join(batch.features, batch.appearance, self.task.appearance_width)
        slots = memory.add(joined)
        self._hindsight = None
        self.passes_ += len(batch)
        growth = min(GROWTH_BETWEEN_FITS * self.fitted_at_, SIZE / 2)
        if memory.seen_ > self.fitted_at_ + growth:
            self._fit()
            return self._answer(batch, self._place(joined))
        memory.white_[slots] = self.neighbour_space_.project(joined)
        images = self._place(joined, memory.white_[slots])
        self._learn(images, slots)
        return self._answer(batch, images)

    def revisit(self, batch: Batch) -> Answers:
        """Answer images again with all that has been learned since, and learn nothing."""
        if self._hindsight is None:
            self._hindsight = self._refitted_copy()
        later = self._hindsight
        later.strictness = self.strictness
        later.views = self.views
        joined = join(batch.features, batch.appearance, self.task.appearance_width)
        return later._answer(batch, later._place(joined))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._hindsight = None
        if "evidence_" in state:
            self._take_version_1(state)
        else:
            super().load_state_dict(state)

    def carry_over(self, state: Mapping[str, Any], names: Sequence[str]) -> None:
        """Take what was learned under other classes or examples; `names` are its classes."""
        learned, memory = state["memory_"], self.memory_
        memory.load_state_dict({k: v for k, v in learned.items() if "forgotten" not in k})
        index = {name: i for i, name in enumerate(self.task.names)}
        for old, name in enumerate(names):
            if name in index:
                memory.forgotten_sums_[index[name]] += learned["forgotten_sums_"][old]
                memory.forgotten_counts_[index[name]] += learned["forgotten_counts_"][old]
        self._fit()

    def encoder_passes(self, classes: int) -> float:
        return (self.views - 1) / 4

    def _trust(self) -> float:
        """With names and examples both, it follows which of the two errs less on the examples."""
        shown = self.by_example_
        if not shown.all_shown:
            return TRUST_BESIDE_NAMES
        if self.task.text is None:
            return TRUST_WITH_EXAMPLES
        guesses = self.task.logits(shown.joined[:, : self.dimensions]).argmax(1)
        names_error = float(np.mean(guesses != shown.labels))
        ratio = (names_error + LEAST_ERROR) / (shown.error_rate() + LEAST_ERROR)
        return TRUST_WITH_EXAMPLES * min(ratio, 2)

    def _take_version_1(self, state: Mapping[str, Any]) -> None:
        """That format held the latest 2,048 images and each class's sum. The rest follows."""
        ring, memory = state["memory_"], self.memory_
        memory.add(ring["features_"][: ring["seen_"]])
        if ring["seen_"] > len(memory):
            memory.forgotten_sums_ += state["model_"]["sums_"]
            memory.forgotten_counts_ += state["model_"]["counts_"]
            memory.fade()
        self.passes_ = state["passes_"]
        self._fit()

    def _refitted_copy(self) -> "CostaPlus":
        later = copy.copy(self)
        later.start(self.task)
        later.load_state_dict(self.state_dict())
        if later.fitted_at_ < later.memory_.seen_ or not later.fitted_at_:
            later._fit()
        return later

    def _place(self, joined: np.ndarray, white: np.ndarray | None = None) -> _Images:
        white = self.neighbour_space_.project(joined) if white is None else white
        pooled = self.memory_.pool(joined, white)
        return _Images(joined, white, self.class_space_.project(joined), pooled)

    def _fit(self) -> None:
        """Learn everything anew from the remembered images and the examples."""
        memory, shown = self.memory_, self.by_example_
        self.fitted_at_ = memory.seen_
        joined = np.vstack([memory.joined, shown.joined])
        guesses = self.task.logits(memory.joined[:, : self.dimensions]).argmax(1)
        groups = np.concatenate([guesses, shown.labels])
        self.neighbour_space_.fit(joined, groups, local=True)
        memory.white[:] = self.neighbour_space_.project(memory.joined)
        pooled = memory.pool(memory.joined, memory.white)

        plausible = self._against_strangers(pooled) > 0
        space = self.class_space_
        counted = np.concatenate([plausible, np.ones(len(shown.labels), bool)])
        space.fit(joined[counted], groups[counted], local=False)
        shown.fit(self.neighbour_space_, space)
        if self.by_name_:
            self.by_name_.fit(pooled.only(plausible), memory.white[plausible])
        failing = self._against_look_alikes(pooled)[plausible] < 0
        share = failing.sum() / max(len(failing), 1)
        self.leniency_ = float(np.interp(share, FAILING_SHARE, (LENIENCY, 0)))

        images = _Images(memory.joined, memory.white, space.project(memory.joined), pooled)
        accepted = self._margin(images) > 0
        given = EXAMPLE_WEIGHT * shown.sums(space.project(shown.joined))
        given_counts = EXAMPLE_WEIGHT * np.bincount(shown.labels, minlength=shown.classes)
        self.discriminant_.reset(given, given_counts)
        frozen, first = self._frozen_logits(images), self._first_guess(images)
        forgotten = space.project_sums(memory.forgotten_sums_, memory.forgotten_counts_)
        self.discriminant_.reset(given + forgotten, given_counts + memory.forgotten_counts_)
        self.discriminant_.fit(images.directions[accepted], frozen[accepted], first[accepted])
        memory.closest_[: len(memory)] = self._logits(images).argmax(1)
        memory.accepted_[: len(memory)] = accepted

    def _learn(self, images: _Images, slots: np.ndarray) -> None:
        """Take in new images between two fits."""
        if self.by_name_:
            self.by_name_.learn(images.pooled.only(self._against_strangers(images.pooled) > 0))
        # What is learned does not depend on the strictness, so that can change between runs.
        accepted = self._margin(images) > 0
        frozen, first = self._frozen_logits(images), self._first_guess(images)
        self.discriminant_.learn(images.directions[accepted], frozen[accepted], first[accepted])
        self.memory_.closest_[slots] = first.argmax(1)
        self.memory_.accepted_[slots] = accepted

    def _answer(self, batch: Batch, images: _Images) -> Answers:
        margin = self._margin(images) - STRICTNESS_RANGE * (self.strictness - 0.5)
        logits = self._logits(images)
        if self.views > 1:
            self._look_closer(batch, images.joined, logits, np.flatnonzero(margin > 0))
        return Answers.decide(softmax(logits), sigmoid(-margin), 0.5)

    def _margin(self, images: _Images) -> np.ndarray:
        """How surely each image is known, (B,). It must pass both tests."""
        margin = self._against_look_alikes(images.pooled) + self.leniency_
        margin = np.minimum(margin, self._against_strangers(images.pooled))
        shown = self.by_example_
        if len(shown.labels) and not shown.all_shown:
            # A correction vouches for its twins, even under a name that means nothing.
            kinship = shown.kinship(images.white).max(1)
            margin = np.where(kinship > 0.5, np.maximum(margin, kinship), margin)
        return np.minimum(margin, self._against_rejects(images))

    def _against_strangers(self, pooled: Pooled) -> np.ndarray:
        margin = self.by_example_.against_strangers(pooled)
        if self.by_name_:
            margin = np.maximum(margin, self.by_name_.against_strangers(pooled))
        return margin

    def _against_look_alikes(self, pooled: Pooled) -> np.ndarray:
        margins = []
        if self.by_name_:
            margins.append(self.by_name_.against_look_alikes(pooled))
        if self.by_example_.all_shown:
            margin = self.by_example_.against_look_alikes(pooled, self.class_space_)
            margins += [] if margin is None else [margin]
        return np.mean(margins, axis=0) if margins else np.full(len(pooled.joined), np.inf)

    def _against_rejects(self, images: _Images) -> np.ndarray:
        """Whether an image is nearer to the classes than to what the user rejected."""
        task = self.task
        margin = self.by_example_.against_rejects(images.joined)
        if task.reject_text is None:
            return margin
        features = images.joined[:, : self.dimensions]
        rejected = task.scale * (features @ unit(task.reject_text).T).max(1)
        return np.minimum(margin, task.logits(features).max(1) - rejected)

    def _logits(self, images: _Images) -> np.ndarray:
        return self._frozen_logits(images) + self.discriminant_.logits(images.directions)

    def _first_guess(self, images: _Images) -> np.ndarray:
        """Means of only some classes would draw in the images of all the others."""
        return self._logits(images) if self.by_example_.all_shown else self._frozen_logits(images)

    def _frozen_logits(self, images: _Images) -> np.ndarray:
        """What the names and the corrections say, (B, C)."""
        shown = self.by_example_
        if self.task.text is None:
            return np.zeros((len(images.joined), shown.classes), np.float32)
        smoothed = (1 - POOLED_SHARE) * images.joined + POOLED_SHARE * images.pooled.joined
        logits = self.task.logits(smoothed[:, : self.dimensions])
        if len(shown.labels) and not shown.all_shown:
            logits += CORRECTION_LOGIT * shown.kinship(images.white)
        return logits

    def _look_closer(
        self, batch: Batch, joined: np.ndarray, logits: np.ndarray, accepted: np.ndarray
    ) -> None:
        """Mend the `logits` of doubtful images by their crops, in place."""
        sure = softmax(logits).max(1)
        if self.task.text is not None:  # an image has taught its own class, which flatters it
            sure = np.minimum(sure, softmax(self.task.logits(batch.features)).max(1))
        doubtful = accepted[sure[accepted] < DOUBT]
        count = 1
        while count < self.views and len(doubtful):
            more = min(self.views, max(FIRST_VIEWS, 2 * count))
            batch.expect_views(doubtful.tolist(), more)
            blended = joined[doubtful]
            for row, index in zip(blended, doubtful.tolist(), strict=True):
                views = batch.views(index, more)
                # A crop counts by how much of the whole image's content it keeps.
                weights = np.exp((views @ views[0] - 1) / self.by_example_.radius)
                row[: self.dimensions] = unit(weights @ views)
            logits[doubtful] = self._logits(self._place(blended))
            self.passes_ += (more - count) * len(doubtful)
            doubtful = doubtful[softmax(logits[doubtful]).max(1) < DOUBT]
            count = more
