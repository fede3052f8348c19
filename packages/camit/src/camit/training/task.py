"""What the loop trains: a module with its loss, optimiser and schedule."""

import math

import torch
from torch import Tensor, nn

from .._shared.errors import argument


class Task(nn.Module):
    """What is trained. ``forward(*batch)`` gives the loss; `epoch` is fractional."""

    epoch = 0.0

    def to_save_memory(self) -> str:
        """The advice for when memory runs out."""
        return f"Lower {argument('batch_size')}"

    def optimiser(self, lr: float) -> torch.optim.Optimizer:
        raise NotImplementedError

    def rate(self) -> float:
        """The factor on the learning rate now."""
        return 1.0

    def changing(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint must hold."""
        frozen = {
            name for name, p in self.named_parameters(remove_duplicate=False) if not p.requires_grad
        }
        return {name: value for name, value in self.state_dict().items() if name not in frozen}


def cosine(done: float) -> float:
    """From 1 down to 0, as `done` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2
