"""Whether an image belongs to a class that was shown. A margin is positive for a known image.

How near a true member comes is read from the examples themselves, each left out in turn.
"""

import numpy as np

from ...maths import class_sums, unit
from ...task import Task
from ..base import Stateful
from ..parts.exemplars import COPY, GROSS, leave_one_out, member_cosines, misfits
from .memory import Pooled, kinship
from .space import Space, join

# A stranger lies this many times as far from a class's examples as its members do.
STRANGER = 1.9
# A look-alike reaches less than this share of an example's whitened cosine to its classmates.
# Averaging with neighbours raises a member's cosine, so the share rises with their weight.
LOOK_ALIKE = (0.55, 1.14)
SUPPORT = (1.5, 5.0)
# Fewer classes than this span too little of the class space. They are tested in the neighbours'
# space, which tells less but is steady, at one share.
MANY_CLASSES = 12
LOOK_ALIKE_AMONG_FEW = 0.75
# The cosine distance of a member from its class, where too few examples show it.
USUAL_RADIUS = 0.15
# These bring the margins to about one spread of the known images, the unit of those by name.
_PER_LOG_DISTANCE = 4.0
_PER_COSINE = 30.0
_PER_NEIGHBOUR_COSINE = 15.0
_SURE = 6.0


class ExampleTest(Stateful):
    """Holds the examples that fit their class; there may be none, or some for only a few."""

    def __init__(self, task: Task) -> None:
        self.classes = len(task.names)
        width = task.prototypes.shape[1] + task.appearance_width
        self.joined = np.zeros((0, width), np.float32)
        self.labels = np.zeros(0, int)
        if task.examples is not None:
            joined = join(task.examples, task.example_appearance, task.appearance_width)
            fitting = ~misfits(unit(joined), task.example_labels, GROSS)
            self.joined = joined[fitting]
            self.labels = task.example_labels[fitting]
        self.shown = np.unique(self.labels)
        self.all_shown = len(self.shown) == self.classes
        self.many = len(self.shown) >= MANY_CLASSES
        self.means = unit(self.sums(self.joined))[self.shown]
        self.length = 2**0.5 if task.appearance_width else 1.0
        self.radius = self._radius()
        self.rejects = None
        if task.reject_examples is not None:
            self.rejects = join(task.reject_examples, task.reject_appearance, task.appearance_width)
        self.white_ = np.zeros_like(self.joined)
        self.centres_ = np.zeros_like(self.means)
        self.level_ = 0.0

    def fit(self, neighbour_space: Space, class_space: Space) -> None:
        """Follow a new fit of the spaces."""
        self.white_ = neighbour_space.project(self.joined)
        directions = class_space.project(self.joined) if self.many else self.white_
        self.centres_ = unit(self.sums(directions)[self.shown])
        if len(self.labels) >= 2 * len(self.shown) > 0:
            members = leave_one_out(directions, self.labels)
            usual = np.median(members[members < COPY]) if (members < COPY).any() else 0
            self.level_ = float(usual)

    def against_strangers(self, pooled: Pooled) -> np.ndarray:
        """Margins (B,)."""
        distance = 1 - (pooled.joined @ self.means.T).max(1, initial=-1) / self.length
        return _log_ratio(STRANGER * self.radius, distance)

    def against_look_alikes(self, pooled: Pooled, class_space: Space) -> np.ndarray | None:
        """Margins (B,), or None where there are too few examples to tell."""
        if self.level_ <= 0:
            return None
        if not self.many:
            cosine = (pooled.white @ self.centres_.T).max(1)
            return _PER_NEIGHBOUR_COSINE * (cosine - LOOK_ALIKE_AMONG_FEW * self.level_)
        cosine = (class_space.project(pooled.joined) @ self.centres_.T).max(1)
        share = np.interp(pooled.support, SUPPORT, LOOK_ALIKE)
        return _PER_COSINE * (cosine - share * self.level_)

    def against_rejects(self, joined: np.ndarray) -> np.ndarray:
        """Margins (B,): whether an image is nearer to an example than to one shown as unknown."""
        if self.rejects is None:
            return np.full(len(joined), np.inf)
        to_reject = 1 - (joined @ self.rejects.T).max(1) / self.length**2
        to_example = 1 - (joined @ self.joined.T).max(1, initial=-1) / self.length**2
        reach = to_example if self.all_shown else np.minimum(to_example, self.radius)
        return _log_ratio(to_reject, reach)

    def error_rate(self) -> float:
        """How often an example, left out, is nearest to another class; 0.5 if none can be."""
        features = unit(self.joined)
        own = leave_one_out(features, self.labels)
        others = features @ self.means.T
        others[self.labels[:, None] == self.shown] = -1
        judged = ~np.isnan(own)
        return float(np.mean(own[judged] < others.max(1)[judged])) if judged.any() else 0.5

    def kinship(self, white: np.ndarray) -> np.ndarray:
        """From 0 to 1, (B, C): how surely each image is of the kind of an example of each class."""
        found = np.zeros((self.classes, len(white)), np.float32)
        np.maximum.at(found, self.labels, kinship(self.white_ @ white.T))
        return found.T

    def sums(self, vectors: np.ndarray) -> np.ndarray:
        return class_sums(vectors, self.labels, self.classes)

    def _radius(self) -> float:
        repeated = len(self.labels) > len(self.shown)
        if not (self.all_shown and (repeated or self.classes > 1)):
            return USUAL_RADIUS
        radius = 1 - float(np.median(member_cosines(unit(self.joined), self.labels)))
        if self.classes == 1:
            return max(radius, USUAL_RADIUS / STRANGER)
        # Examples from one burst of shots are closer than their class is. So a member may always
        # lie half of the way to the next class.
        gaps = 1 - (self.means @ self.means.T - 2 * np.eye(self.classes)).max(1)
        return max(radius, float(np.median(gaps)) / 2 / STRANGER, 1e-3)


def _log_ratio(far: np.ndarray | float, near: np.ndarray) -> np.ndarray:
    ratio = np.maximum(far, 1e-6) / np.maximum(near, 1e-6)
    return np.clip(_PER_LOG_DISTANCE * np.log(ratio), -_SURE, _SURE)
