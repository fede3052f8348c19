"""The interface of every method, ours, the baselines and a user's own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, get_args, get_origin, get_type_hints

import numpy as np

from .._shared.errors import InputError
from .._shared.stateful import Stateful
from ..task import Answers, Batch, Task


@dataclass(kw_only=True)
class Method(Stateful, ABC):
    """Answers a stream batch by batch, and may learn from it.

    Dataclass fields are the settings. What is learned goes in attributes ending in an underscore.

    Args:
        seed: For the method's random choices.
        batch_size: How many images each `step` gets.

    Examples:
        >>> @dataclass(kw_only=True)
        ... class Nearest(Method):
        ...     def start(self, task):
        ...         self.text = task.prototypes
        ...
        ...     def step(self, batch):
        ...         cosine = batch.features @ self.text.T
        ...         return Answers.decide(cosine, 1 - cosine.max(1), threshold=0.5)
        >>> method = Nearest()
        >>> method.start(Task(names=["fox", "owl"], text=np.eye(3)[:2]))
        >>> method.step(Batch(np.eye(3))).label.tolist()
        [0, 1, -1]
    """

    seed: int = 0
    batch_size: int = 64

    # Whether one scorer of unknowns takes over from another along the stream.
    CHANGES_SCORER: ClassVar[bool] = False

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if get_origin(hints[name]) is Literal and value not in get_args(hints[name]):
                choices = ", ".join(get_args(hints[name]))
                raise InputError(f"{name} cannot be {value!r}. Choose from: {choices}.")
            if (name == "views" or name.endswith("_size")) and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}.")

    @abstractmethod
    def start(self, task: Task) -> None:
        """Forget everything and get ready for a new stream."""

    @abstractmethod
    def step(self, batch: Batch) -> Answers:
        """Answer the next images."""

    def remembered(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Stream positions of the images in the method's caches, and the classes they are under."""
        return None

    def caveat(self) -> str:
        """What a reader of this method's figures must know, such as "without noise"."""
        return ""

    def encoder_passes(self, classes: int) -> float:
        """Roughly how many more forward passes an image costs, for the estimate of time."""
        return getattr(self, "views", 1) - 1
