"""What goes to the process that computes a stage, and what comes back."""

from typing import Any, NamedTuple, Protocol

from ..dataset.boxes import Box

Job = list[Box]  # the boxes of one photo that a stage is given


class Unreadable(NamedTuple):
    """In place of a photo's result."""

    reason: str


class Worker(Protocol):
    """The part of a stage that needs no catalogue."""

    @property
    def device(self) -> str: ...

    @property
    def batch_size(self) -> int: ...

    def process(self, jobs: list[Job]) -> list[Any]:
        """A result or an `Unreadable` for each job."""
