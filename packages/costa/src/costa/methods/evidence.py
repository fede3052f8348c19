"""How well an image fits the known classes, on a scale that does not depend on the stream.

Evidence is 0 where known and unknown are equally likely, and 1 is about one spread of the known.
"""

import numpy as np

from ..maths import unit
from ..task import Task
from .base import Stateful
from .discriminant import Discriminant
from .exemplars import GROSS, class_sums, member_cosines, misfits

# The cosine between an image and its class's text for OpenAI's ViT-B, and its spread.
TEXT_LEVEL, TEXT_SPREAD = 0.26, 0.025
# The cosine distance within which two CLIP embeddings tend to show the same kind of thing.
TEXT_RADIUS = 0.2
# A stranger lies this many times as far from a class's examples as its members do.
STRANGER = 1.9
# A look-alike reaches less than this share of a member's cosine in the whitened space.
LOOK_ALIKE = 0.7


class Evidence(Stateful):
    """Two tests: against strangers, and, where every class has examples, against look-alikes."""

    def __init__(self, task: Task, level: float) -> None:
        self.classes = len(task.names)
        self.text = None if task.text is None else task.prototypes
        self.words = unit(task.vocabulary()) if task.vocabulary and not level else None
        self.level = level or TEXT_LEVEL
        self.examples = np.zeros((0, task.prototypes.shape[1]), np.float32)
        self.labels = np.zeros(0, int)
        if task.examples is not None:
            features = unit(task.examples.astype(np.float32))
            fitting = ~misfits(features, task.example_labels, GROSS)
            self.examples, self.labels = features[fitting], task.example_labels[fitting]
        self.means = unit(class_sums(self.examples, self.labels, self.classes))
        self.all_shown = len(set(self.labels.tolist())) == self.classes
        self.radius = TEXT_RADIUS
        if self.all_shown:
            self.radius = max(
                1e-3, 1 - float(np.median(member_cosines(self.examples, self.labels)))
            )
            # Examples from one burst of shots are closer than their class is. So a member may
            # always lie half of the way to the next class.
            gaps = 1 - (self.means @ self.means.T - 2 * np.eye(self.classes)).max(1)
            self.radius = max(self.radius, float(np.median(gaps)) / 2 / STRANGER)
        self.word_fit_ = np.zeros(3)  # images seen, and the sums of their best and mean cosines
        self.white_means_ = np.zeros_like(self.means)
        self.white_level_ = 0.0

    def observe(self, features: np.ndarray) -> None:
        """Note how well everyday words fit these images."""
        if self.words is not None:
            cosine = features @ self.words.T
            self.word_fit_ += (len(features), cosine.max(1).sum(), cosine.mean(1).sum())

    def against_strangers(self, features: np.ndarray) -> np.ndarray:
        """(B,): the better of the fit to a class's text and to its examples."""
        found = []
        if self.text is not None:
            level, spread = self.level, TEXT_SPREAD
            if self.word_fit_[0]:
                best, mean = self.word_fit_[1:] / self.word_fit_[0]
                level, spread = best + 0.25 * (best - mean), 0.45 * max(best - mean, 1e-6)
            found.append(((features @ self.text.T).max(1) - level) / spread)
        if len(self.examples):
            distance = (1 - (features @ self.means.T).max(1)).clip(1e-4)
            reach = self.radius * (STRANGER if self.text is None else 0.75)
            found.append(-4 * np.log(distance / reach))
        return np.max(found, axis=0).clip(-6, 6)

    def refit(self, model: Discriminant) -> None:
        """Follow the discriminant's covariance, which damps what all known images share."""
        if self.all_shown and len(self.labels) >= 2 * self.classes and model.precision_.any():
            white = self._whiten(self.examples, model)
            self.white_means_ = unit(class_sums(white, self.labels, self.classes))
            low, middle = np.percentile(member_cosines(white, self.labels), [30, 50])
            # Where the examples are few or vary widely, the test backs off.
            self.white_level_ = float(min(LOOK_ALIKE * middle, low)) * len(white) / (len(white) + 3)

    def against_look_alikes(self, features: np.ndarray, model: Discriminant) -> np.ndarray:
        """(B,); high for all where there are too few examples to tell."""
        if self.white_level_ <= 0:
            return np.full(len(features), 6.0)
        cosine = (self._whiten(features, model) @ self.white_means_.T).max(1)
        return (cosine - self.white_level_) / 0.1

    @staticmethod
    def _whiten(features: np.ndarray, model: Discriminant) -> np.ndarray:
        return unit((features - model.mean_) @ model.whitener_)
