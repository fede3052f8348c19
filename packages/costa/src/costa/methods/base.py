"""The interface of every method, ours, the baselines and a user's own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from .._shared.errors import InputError
from ..task import Answers, Batch, Task


class Stateful:
    """Saves and restores the attributes whose names end in an underscore.

    They may be arrays, JSON values, NumPy generators or other `Stateful` objects.
    """

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that was learned."""
        state: dict[str, Any] = {}
        for name, value in vars(self).items():
            if not name.endswith("_"):
                continue
            if isinstance(value, Stateful):
                state[name] = value.state_dict()
            elif isinstance(value, np.random.Generator):
                state[name] = value.bit_generator.state
            else:
                state[name] = _copy(value)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over a `state_dict`. A method must have been started first."""
        for name, value in state.items():
            current = getattr(self, name)
            if isinstance(current, Stateful):
                current.load_state_dict(value)
            elif isinstance(current, np.random.Generator):
                current.bit_generator.state = value
            else:
                setattr(self, name, _copy(value))


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | list | dict) else value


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
