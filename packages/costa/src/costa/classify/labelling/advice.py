"""Warns of labels that are more likely a mistake in the input than a fact about the photos."""

import warnings
from collections import Counter
from collections.abc import Sequence

from ..._shared.errors import argument
from ...inputs.advice import ENOUGH_IMAGES, NEARLY_ALL, warn_if_lopsided
from ...methods.plus import CostaPlus
from ...names import UNKNOWN_NAME
from ...task import Task
from ..labels import Label
from .labeller import Labeller
from .unknown_groups import common_closest

# From this share on, many photos are rejected.
MANY_REJECTED = 0.25
# A smaller group is consistent by chance.
LEAST_GROUP = 5


def warn_of_results(labels: Sequence[Label], labeller: Labeller) -> None:
    """The unknowns among the `labels` must have their groups."""
    task, method = labeller.ready(), labeller.method
    subjects = [label for label in labels if not label.is_empty]
    warn_if_lopsided(Counter(label.label for label in subjects), task)
    _warn_if_consistent(subjects, task)
    is_unchecked = len(subjects) >= ENOUGH_IMAGES and task.examples is None
    if is_unchecked and isinstance(method, CostaPlus) and method.names_say_little:
        warnings.warn(
            "These names hardly tell these photos apart, so many labels will be wrong. Check a few "
            f"photos of each class, or give about four of each as {argument('examples')}.",
            stacklevel=3,
        )


def _warn_if_consistent(labels: list[Label], task: Task) -> None:
    """Hard photos of a listed class are rejected together, and all point to that class."""
    rejected = [label for label in labels if label.label == UNKNOWN_NAME and not label.corrected]
    share = len(rejected) / max(len(labels), 1)
    if len(rejected) < ENOUGH_IMAGES or not MANY_REJECTED <= share < NEARLY_ALL:
        return
    groups: dict[int | None, list[Label]] = {}
    for label in rejected:
        groups.setdefault(label.group, []).append(label)
    consistent: Counter[str] = Counter()
    for group in groups.values():
        if len(group) >= LEAST_GROUP and (name := common_closest(group)):
            consistent[name] += len(group)
    # With one class, every photo has the same closest class.
    if len(task.names) > 1 and 2 * consistent.total() >= len(rejected):
        names = ", ".join(repr(name) for name, _ in consistent.most_common(3))
        warnings.warn(
            f"{share:.0%} of the photos are unknown, and most of those come in groups that point "
            f"to one class each, such as {names}. They may be unlisted kinds, or hard photos of "
            f"those classes. If they are listed, correct a few or lower {argument('strictness')}.",
            stacklevel=3,
        )
