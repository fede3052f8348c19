"""Says what the unknowns are: groups them by likeness, and suggests a name for each group."""

from collections import Counter

import numpy as np

from ..._shared.clustering import cluster
from ..._shared.openset import far_log_odds
from ...inputs.items import Item
from ...inputs.vocabulary import Vocabulary
from ...maths import class_sums, unit
from ...methods.plus.method import names_of
from ...names import UNKNOWN_NAME
from ...task import Task
from ..labels import Label
from ..supervision.editing import Classes

# A group points to one class if this share of it has the same closest class.
CONSISTENT = 0.7


class Unknowns:
    """Collects the unknowns of a run, with their embeddings."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._views: list[list[np.ndarray]] = []

    def add(self, item: Item | None, label: Label) -> None:
        if item is not None and label.label == UNKNOWN_NAME:
            self.labels.append(label)
            views = [v for v in (item.embedding, item.appearance) if v is not None]
            self._views.append([unit(view).astype(np.float16) for view in views])

    def describe(self, classes: Classes, task: Task) -> None:
        """Set each label's `group`, from 1 for the largest, and its `suggestion`."""
        if not self.labels:
            return
        joined = np.stack([np.concatenate(views) for views in self._views]).astype(np.float32)
        groups = cluster(joined)
        features = joined[:, : len(self._views[0][0])]
        centres = unit(class_sums(features, groups, groups.max() + 1))
        members: list[list[Label]] = [[] for _ in centres]
        for label, group in zip(self.labels, groups.tolist(), strict=True):
            label.group = group + 1
            members[group].append(label)
        nouns, is_near = _nouns(classes, centres), _is_near_a_class(task, centres)
        for labels, noun, near in zip(members, nouns, is_near, strict=True):
            listed = common_closest(labels) if near else ""
            for label in labels:
                label.suggestion = listed or noun


def common_closest(labels: list[Label]) -> str:
    """Return the class that most of a group's labels have as their closest, if there is one."""
    ((name, count),) = Counter(label.closest for label in labels).most_common(1)
    return name if count >= CONSISTENT * len(labels) else ""


def _is_near_a_class(task: Task, centres: np.ndarray) -> np.ndarray:
    """Whether each centre (G, D) is no far unknown. A far one has a closest class too."""
    if names := names_of(task):
        return far_log_odds(centres, names) < 0
    count = len(task.names)
    if count == 1:
        return np.zeros(len(centres), bool)
    # By example, a centre must be nearer to a class than the classes are to each other.
    between = (np.square(task.prototypes.sum(0)).sum() - count) / (count * (count - 1))
    return (centres @ task.prototypes.T).max(1) > between


def _nouns(classes: Classes, centres: np.ndarray) -> list[str]:
    """Return the best noun for each centre (G, D) that is not a class already."""
    embedder = classes.encoders.main
    if not (classes.uses_encoder and embedder.has_text):
        return [""] * len(centres)
    words, text = Vocabulary(embedder).at_hand()
    if text.shape[1] != centres.shape[1]:
        return [""] * len(centres)
    taken = classes.knowledge.index()
    fit = centres @ text.T
    fit[:, [bool(taken.get(word)) for word in words]] = -np.inf
    return [words[best] for best in fit.argmax(1)]
