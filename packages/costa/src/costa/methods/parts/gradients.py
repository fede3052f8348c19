"""What Tent, SoTTA and TPT share: the model behind a task, and entropy in torch."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..._shared.errors import InputError
from ..._shared.vision.images import read_image
from ...task import Batch, Task

if TYPE_CHECKING:
    from ..._shared.vision.encoder import Encoder

# Images in one backward pass; this bounds memory and changes no gradient.
CHUNK = 16
_NEEDS_PHOTOS = "{} changes the model, so it needs photos. Give folders, not stored embeddings."


def encoder_of(task: Task, method: str) -> "Encoder":
    if task.embedder is None:
        raise InputError(_NEEDS_PHOTOS.format(method))
    return task.embedder.exact_encoder


def pixels_of(batch: Batch, encoder: "Encoder") -> np.ndarray:
    """The batch's images as bytes (B, 3, size, size)."""
    if batch.images is None:
        raise InputError(_NEEDS_PHOTOS.format("This method"))
    images = (read_image(image, min_side=2 * encoder.size) for image in batch.images)
    return np.stack([encoder.prepare(image) for image in images])


def entropy(log_p: Tensor) -> Tensor:
    return -(log_p.exp() * log_p).sum(-1)


def _top_blocks(tower: nn.Module, count: int) -> list[nn.Module]:
    """The last `count` blocks of a transformer, always leaving one. Other networks give none."""
    stacks = [
        list(layer)
        for name, layer in tower.named_modules()
        if isinstance(layer, nn.ModuleList | nn.Sequential)
        and name.rpartition(".")[2] in ("blocks", "resblocks", "layer", "layers")
    ]
    blocks = max(stacks, key=len, default=[])
    return blocks[max(1, len(blocks) - count) :]


class NormTuning:
    """Runs the encoder with other scales and shifts in its normalisation layers.

    They are passed as one flat array, so the encoder that other methods share is never changed.
    Batch-norm layers keep their stored statistics.
    """

    def __init__(self, task: Task, method: str, *, frozen_blocks: int = 0) -> None:
        self.encoder = encoder_of(task, method)
        self.classifier = torch.from_numpy(task.scale * task.prototypes).to(self.encoder.device)
        tower = self.encoder.backend.image_tower()
        tuned = {
            id(parameter)
            for layer in tower.modules()
            if "Norm" in type(layer).__name__
            for parameter in layer.parameters(recurse=False)
        }
        tuned -= {id(p) for block in _top_blocks(tower, frozen_blocks) for p in block.parameters()}
        self.original = {n: p for n, p in self.encoder.named_parameters() if id(p) in tuned}
        if not self.original:
            raise InputError(f"{method} tunes normalisation layers, and this encoder has none.")

    def initial(self) -> np.ndarray:
        return torch.cat([p.flatten() for p in self.original.values()]).cpu().numpy()

    @torch.no_grad()
    def predict(self, weights: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Class probabilities (B, C)."""
        flat = torch.tensor(weights, device=self.encoder.device)
        return self._logits(flat, torch.from_numpy(pixels)).softmax(1).cpu().numpy()

    def entropy_gradient(self, weights: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """The gradient of the images' mean entropy by `weights`."""
        flat = torch.tensor(weights, device=self.encoder.device, requires_grad=True)
        for chunk in torch.from_numpy(pixels).split(CHUNK):
            (entropy(self._logits(flat, chunk).log_softmax(1)).sum() / len(pixels)).backward()
        assert flat.grad is not None
        return flat.grad.cpu().numpy()

    def _logits(self, flat: Tensor, pixels: Tensor) -> Tensor:
        parts = flat.split([p.numel() for p in self.original.values()])
        named = {n: x.view_as(p) for (n, p), x in zip(self.original.items(), parts, strict=True)}
        embedding = functional_call(self.encoder, named, (pixels,))
        return nn.functional.normalize(embedding) @ self.classifier.T
