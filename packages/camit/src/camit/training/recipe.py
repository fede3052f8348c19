"""How long and how fast to train. It imports no torch, so that ``--help`` can name it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from .._shared.errors import InputError, argument

PRECISIONS = ("auto", "fp32", "bf16", "fp16")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of one run of the loop.

    Attributes:
        batch_size: Samples in one update, over all processes.
        accumulate: The batch is cut into this many parts, to save memory.
        clip: The largest norm of the gradient.
        precision: ``auto`` is bf16 where the device has it, else fp16 on CUDA, else fp32.
    """

    epochs: int
    batch_size: int
    lr: float
    accumulate: int = 1
    clip: float | None = None
    precision: str = "auto"
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"{argument('precision')} must be one of {', '.join(PRECISIONS)}.")
        if not (self.lr > 0 and min(self.epochs, self.batch_size, self.accumulate) > 0):
            raise InputError("The epochs, batch size and learning rate must be above 0.")

    def but(self, **changes: Any) -> Self:
        """A copy with those changes that are not None."""
        return replace(self, **{key: value for key, value in changes.items() if value is not None})

    def check_size(self, count: int, what: str) -> None:
        if count < self.batch_size:
            raise InputError(
                f"There are {count:,} {what}, too few for a batch of {self.batch_size:,}. "
                f"Lower {argument('batch_size')}, or add photos."
            )
