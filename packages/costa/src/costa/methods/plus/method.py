"""costa-plus: open-set adaptation that needs no particular share of unknowns. It is ours.

The model is `shiftkit.openset`. It is fitted anew on the remembered images each time that they have
grown by a third, and takes in each batch between two fits. An answer may use the rest of its batch,
and never a later one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._shared.errors import InputError, argument
from ..._shared.openset import UNKNOWN, UNLABELLED, VIT_B_BACKGROUND, Names, OpenSet
from ...maths import sigmoid, softmax, unit
from ...task import Answers, Batch, Task
from ..base import Method
from ..parts.exemplars import GROSS, misfits
from . import memory
from .memory import Memory

GROWTH_BETWEEN_FITS = 0.33
# Loading a state replays the batches since the last fit, so there must not be many.
MOST_BATCHES_BETWEEN_FITS = 64
# The whole range of `strictness` moves the threshold by so much, in log odds of "unknown".
STRICTNESS_RANGE = 6.0
# The `level` that goes with `VIT_B_BACKGROUND`.
VIT_B_LEVEL = 0.25
# ViT-B's width, and a mean cosine between images and names that it stays above.
VIT_B_WIDTH, VIT_B_FLOOR = 512, 0.13
# Under this `OpenSet.separation`, the user is told that the names say little.
LEAST_SEPARATION = 0.0
# More views are drawn, twice as many each time, while the top class is less likely than this.
DOUBT = 0.85
FIRST_VIEWS = 8
# A crop's weight falls by a factor of e at this cosine distance from the whole image.
CROP_DISTANCE = 0.15


@dataclass(kw_only=True)
class CostaPlus(Method):
    """The default of ``costa classify``.

    Attributes:
        strictness: From 0 to 1. Higher misses fewer unknowns and rejects more known images. It
            moves the decision, and never the probabilities.
        views: The most views of a doubtful image; a clear one gets no extra view.
        level: The image-text cosine that a far unknown stays under; 0 chooses it.
    """

    strictness: float = 0.5
    views: int = 1
    level: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.strictness <= 1:
            raise InputError(f"strictness must be from 0 to 1, not {self.strictness:g}.")
        if self.batch_size > (most := memory.SIZE // 2):
            raise InputError(f"batch_size must be at most {most}, not {self.batch_size}.")

    def start(self, task: Task) -> None:
        self.task = task
        self._widths = [task.prototypes.shape[1], *filter(None, [task.appearance_width])]
        self._names = names_of(task, self.level)
        self._examples, self._labels = self._read_examples()
        self.memory_ = Memory(sum(self._widths), self.seed)
        self.passes_ = 0
        self._model: OpenSet | None = None
        self._hindsight: OpenSet | None = None

    def step(self, batch: Batch) -> Answers:
        joined, events = self._read(batch)
        if not self.memory_.seen_:
            self._check_scale(batch)
        self.passes_ += len(batch)
        most = memory.SIZE // 2
        starts = range(0, len(batch), most)
        p = np.vstack([self._learn(joined[i : i + most], events[i : i + most]) for i in starts])
        return self._decide(batch, p)

    def revisit(self, batch: Batch) -> Answers:
        """Answer images again with all that has been learned since, and learn nothing."""
        joined, events = self._read(batch)
        if not self.memory_.held_:
            return self._decide(batch, self._fitted(joined, events).answers()[: len(batch)])
        if self._hindsight is None:
            is_fresh = not self.memory_.batches.any()
            self._hindsight = self._current() if is_fresh else self._fitted(*self.memory_.rows())
        return self._decide(batch, self._hindsight.predict(joined, events))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._model = self._hindsight = None
        if "held_" in state["memory_"]:
            super().load_state_dict(state)
        else:
            self.memory_ = Memory(sum(self._widths), self.seed)
            self.memory_.take_earlier_format(state, self._widths)
            self.passes_ = state["passes_"]

    def carry_over(self, state: Mapping[str, Any]) -> None:
        """Take the images that were remembered under other classes or examples."""
        self.load_state_dict(state)
        self.memory_.batches_[:] = 0

    def encoder_passes(self, classes: int) -> float:
        return (self.views - 1) / 4

    @property
    def names_say_little(self) -> bool:
        """Whether the best name fits the images so far hardly better than the second best does."""
        model = self._hindsight or self._model
        return bool(self._names and model and model.separation < LEAST_SEPARATION)

    def _check_scale(self, batch: Batch) -> None:
        """Refuse cosines that are plainly not ViT-B's, where nothing else gives their scale."""
        names = self._names
        if names is None or names.words is not None or self.level:
            return
        if self._widths[0] != VIT_B_WIDTH and names.cosines(batch.features).mean() < VIT_B_FLOOR:
            raise InputError(
                "These embeddings are neither SigLIP 2's nor on the scale of OpenAI's ViT-B, so "
                f"costa-plus cannot tell a good fit. Name their {argument('encoder')}."
            )

    def _learn(self, joined: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Remember images, and return their probabilities (B, C + 1)."""
        held = self.memory_
        self._hindsight = None
        fitted = int(np.sum(held.batches == 0))
        is_full = len(joined) > held.room
        has_grown = (
            fitted < memory.SIZE and held.held_ + len(joined) > (1 + GROWTH_BETWEEN_FITS) * fitted
        )
        if not (is_full or has_grown or held.batches.max() >= MOST_BATCHES_BETWEEN_FITS):
            model = self._current()
            held.add(joined, events)
            return model.add(joined, events)
        if is_full:
            examples = np.arange(fitted, fitted + len(self._labels))
            p = np.delete(self._current().answers(), examples, axis=0)
            held.cut(2 * p[:, :-1].argmax(1) + (p[:, -1] > 0.5))
        held.add(joined, events)
        held.batches_[:] = 0
        self._model = self._fitted(*held.rows())
        return self._model.answers()[held.held_ - len(joined) : held.held_]

    def _current(self) -> OpenSet:
        """The model as the batches so far have left it. After loading, they are replayed."""
        if self._model is None:
            batches = self.memory_.batches
            self._model = self._fitted(*self.memory_.rows(batches == 0))
            for number in range(1, batches.max() + 1):
                self._model.add(*self.memory_.rows(batches == number))
        return self._model

    def _fitted(self, joined: np.ndarray, events: np.ndarray) -> OpenSet:
        """A model of these images, and then of the examples."""
        model = OpenSet(len(self.task.names), self._widths, self._names)
        own_events = np.iinfo(np.int64).min + np.arange(len(self._labels))
        model.fit(
            np.vstack([joined, self._examples]),
            np.r_[np.full(len(joined), UNLABELLED), self._labels],
            np.r_[events, own_events],
        )
        return model

    def _decide(self, batch: Batch, p: np.ndarray) -> Answers:
        task, unknown = self.task, p[:, -1].astype(float)
        in_class = p[:, :-1] + 1e-30
        in_class /= in_class.sum(1, keepdims=True)
        if task.reject_text is not None:
            rejected = task.scale * (batch.features @ unit(task.reject_text).T).max(1)
            unknown = np.maximum(unknown, sigmoid(rejected - task.logits(batch.features).max(1)))
        if self.views > 1:
            self._look_closer(batch, in_class, np.flatnonzero(unknown < 0.5))
        threshold = sigmoid(np.array(STRICTNESS_RANGE * (0.5 - self.strictness)))
        return Answers.decide((1 - unknown[:, None]) * in_class, unknown, threshold)

    def _look_closer(self, batch: Batch, p: np.ndarray, accepted: np.ndarray) -> None:
        """Mend the class probabilities `p` of doubtful images by their crops, in place."""
        whole = self.task.logits(batch.features)
        learned = np.log(p) - whole
        sure = np.minimum(p.max(1), softmax(whole).max(1))
        doubtful = accepted[sure[accepted] < DOUBT]
        count = 1
        while count < self.views and len(doubtful):
            more = min(self.views, max(FIRST_VIEWS, 2 * count))
            batch.expect_views(doubtful.tolist(), more)
            for index in doubtful.tolist():
                views = batch.views(index, more)
                blended = unit(np.exp((views @ views[0] - 1) / CROP_DISTANCE) @ views)
                p[index] = softmax(learned[index] + self.task.logits(blended))
            self.passes_ += (more - count) * len(doubtful)
            doubtful = doubtful[p[doubtful].max(1) < DOUBT]
            count = more

    def _read(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        events = self.memory_.own_events(len(batch)) if batch.events is None else batch.events
        return self._join(batch.features, batch.appearance), events

    def _join(self, features: np.ndarray, appearance: np.ndarray | None) -> np.ndarray:
        """Both views side by side, each at unit length."""
        views, width = [features], self.task.appearance_width
        if width:
            if appearance is None or appearance.shape[1] != width:
                raise InputError(
                    f"The classes were learned with a second view of {width} dimensions, which "
                    f"these images lack. Give the same {argument('appearance')}."
                )
            views.append(appearance)
        return np.hstack([unit(view.astype(np.float32)) for view in views])

    def _read_examples(self) -> tuple[np.ndarray, np.ndarray]:
        """The examples that fit their class, and then the images to reject, with their labels."""
        task = self.task
        joined, labels = np.zeros((0, sum(self._widths)), np.float32), np.zeros(0, int)
        if task.examples is not None:
            joined = self._join(task.examples, task.example_appearance)
            fitting = ~misfits(unit(joined), task.example_labels, GROSS)
            joined, labels = joined[fitting], task.example_labels[fitting]
        if task.reject_examples is not None:
            joined = np.vstack([joined, self._join(task.reject_examples, task.reject_appearance)])
            labels = np.r_[labels, np.full(len(task.reject_examples), UNKNOWN)]
        return joined, labels


def names_of(task: Task, level: float = 0) -> Names | None:
    """Return a task's class names as the open-set model takes them, if it has names."""
    if task.text is None:
        return None
    if level:
        mean, deviation = VIT_B_BACKGROUND
        background = mean + level - VIT_B_LEVEL, deviation
        return Names(task.prototypes, task.scale, None, background)
    words = unit(task.vocabulary().astype(np.float32)) if task.vocabulary else None
    return Names(task.prototypes, task.scale, words)
