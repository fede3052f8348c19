"""A frozen image encoder on its device, with its preprocessing."""

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from ..errors import InputError, first_line
from .backends import BACKENDS, Backend
from .checkpoint import Checkpoint
from .device import mixed_precision, pick_device


class Encoder(nn.Module):
    """Maps pixels (N, 3, size, size), valued 0 to 255, to raw embeddings (N, D)."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, checkpoint: Checkpoint, *, device: str = "auto", resolution: int | None = None
    ) -> None:
        super().__init__()
        self.name = checkpoint.name
        self.device = pick_device(device)
        resolution = resolution or checkpoint.resolution
        try:
            self.backend: Backend = BACKENDS[checkpoint.library](checkpoint.folder, resolution)
        except Exception as error:  # each library has its own types for a bad checkpoint
            reason = first_line(error, 200)
            raise InputError(
                f"{checkpoint.library} cannot load {self.name} as an image encoder ({reason}). "
                "Check the folder, or choose another --encoder."
            ) from error
        self.size = self.backend.size
        self.register_buffer("mean", 255 * torch.tensor(self.backend.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(self.backend.std).view(3, 1, 1))
        self.to(self.device).eval().requires_grad_(False)

    def prepare(self, image: Image.Image) -> np.ndarray:
        """The central square of an RGB image at the model's size, as bytes (3, size, size)."""
        resize = Image.Image.resize if self.backend.squash else ImageOps.fit
        square = resize(image, (self.size, self.size), Image.Resampling.BICUBIC)
        return np.array(square).transpose(2, 0, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.backend((pixels.to(self.device).float() - self.mean) / self.std)

    @torch.no_grad()
    def encode(self, pixels: np.ndarray | Tensor) -> np.ndarray:
        """Embed without gradients, in mixed precision where the device has it."""
        pixels = torch.as_tensor(pixels)
        try:
            with mixed_precision(self.device):
                embeddings = self(pixels)
            if not embeddings.isfinite().all():  # some models overflow in half precision
                embeddings = self(pixels)
        except torch.cuda.OutOfMemoryError:
            if len(pixels) == 1:
                raise
            return np.concatenate([self.encode(half) for half in pixels.chunk(2)])
        if not embeddings.isfinite().all():
            raise InputError(f"{self.name} gives NaN embeddings. Choose another --encoder.")
        return embeddings.float().cpu().numpy()

    def tokenize(self, texts: list[str]) -> Tensor:
        """Token ids (N, L) on the device."""
        if not self.backend.has_text:
            raise InputError(
                f"{self.name} cannot read text. Give the classes with --examples, "
                "or choose a CLIP model as --encoder."
            )
        return self.backend.tokenize(texts).to(self.device)

    @torch.no_grad()
    def encode_text(self, texts: list[str]) -> np.ndarray:
        """Raw text embeddings, (N, D)."""
        return self.backend.encode_tokens(self.tokenize(texts)).float().cpu().numpy()
