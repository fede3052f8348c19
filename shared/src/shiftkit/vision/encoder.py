"""A frozen image encoder on its device, with its preprocessing."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..errors import InputError, argument, first_line
from .backends import BACKENDS, Backend
from .checkpoint import Checkpoint, training_record
from .cpu import IMAGES_A_CORE, on_all_cores, prefers_bfloat16
from .device import mixed_precision, pick_device, stack_on
from .pixels import Framing, square

# Images in a batch. A GPU needs many to be busy, and each takes memory; on a CPU more gain nothing.
CPU_BATCH = 32
MAX_GPU_BATCH = 256
GPU_BYTES_A_PIXEL = 640  # 256 images of 224 × 224 pixels for each 8 GB


class Encoder(nn.Module):
    """Maps pixels (N, 3, size, size), valued 0 to 255, to raw embeddings (N, D).

    Args:
        inference_only: Keep the image tower in bfloat16 on a CPU that computes in it. Whatever
            takes gradients or exports the weights needs them in float32.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        device: str = "auto",
        resolution: int | None = None,
        inference_only: bool = False,
    ) -> None:
        super().__init__()
        self.name = checkpoint.name
        self.inference_only = inference_only
        self.device = pick_device(device)
        resolution = resolution or checkpoint.resolution
        try:
            self.backend: Backend = BACKENDS[checkpoint.library](checkpoint.folder, resolution)
        except Exception as error:  # each library has its own types for a bad checkpoint
            reason = first_line(error, 200)
            raise InputError(
                f"{checkpoint.library} cannot load {self.name} as an image encoder ({reason}). "
                f"Check the folder, or choose another {argument('encoder')}."
            ) from error
        self.size = self.backend.size
        self._trained_on_boxes = checkpoint.library == "moco" or bool(
            training_record(checkpoint.folder)
        )
        self.register_buffer("mean", 255 * torch.tensor(self.backend.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(self.backend.std).view(3, 1, 1))
        # For weights that need no gradient, PyTorch's attention layer copies them for each token,
        # which doubles SigLIP's time. Inference runs under no_grad anyway.
        self.to(self.device).eval().requires_grad_(inference_only)
        self.batch_size = _batch_size(self.device, self.size)
        self._half = self.device.type == "cpu" and prefers_bfloat16(self.backend.image_tower())
        self.dtype = torch.bfloat16 if self._half and inference_only else torch.float32
        for part in self.backend.image_parts():
            part.to(self.dtype)

    def framing(self, *, box: bool) -> Framing:
        """How a whole photo, or a subject's box, becomes the model's square.

        A centre crop would cut off a subject's ends. Of the two framings that keep them,
        padding suits CLIP and stretching suits DINOv2 (``benchmarks/costa_boxes.py``).
        """
        if self.backend.squash:
            return "stretch"
        if not box or self._trained_on_boxes:
            return "crop"
        return "pad" if self.backend.has_text else "stretch"

    def prepare(self, image: Image.Image) -> np.ndarray:
        """An RGB image as the model takes it: bytes (3, size, size)."""
        return square(image, self.size, squash=self.backend.squash).transpose(2, 0, 1).copy()

    def forward(self, pixels: Tensor) -> Tensor:
        normalised = (pixels.to(self.device).float() - self.mean) / self.std
        return self.backend(normalised.to(self.dtype))

    def encode(self, pixels: np.ndarray | Tensor) -> np.ndarray:
        """Embed pixels (N, 3, size, size) without gradients, in half precision where it is fast."""
        return self._launch(torch.as_tensor(pixels))()

    def start(self, squares: Sequence[np.ndarray]) -> Callable[[], np.ndarray]:
        """Start to embed images (size, size, 3). On CUDA only calling the result waits for it."""
        return self._launch(stack_on(self.device, squares).permute(0, 3, 1, 2))

    @torch.no_grad()
    def _launch(self, pixels: Tensor) -> Callable[[], np.ndarray]:
        on_cuda = self.device.type == "cuda"
        try:
            if self.device.type == "cpu":
                embeddings = on_all_cores(self._on_cpu, pixels)
            else:
                with mixed_precision(self.device):
                    embeddings = self(pixels).float().to("cpu", non_blocking=on_cuda)
        except torch.cuda.OutOfMemoryError:
            if len(pixels) == 1:
                raise
            self.batch_size = max(1, min(self.batch_size, len(pixels) // 2))
            return lambda: np.concatenate([self.encode(half) for half in pixels.chunk(2)])
        copied = torch.cuda.current_stream(self.device).record_event() if on_cuda else None

        def result() -> np.ndarray:
            if copied:
                copied.synchronize()
            if embeddings.isfinite().all():
                return embeddings.numpy().copy()  # a copy frees the pinned memory
            return self._in_float32(pixels)  # some models overflow in half precision

        return result

    def _on_cpu(self, pixels: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=self._half and self.dtype == torch.float32):
            return self(pixels).float()

    @torch.no_grad()
    def _in_float32(self, pixels: Tensor) -> np.ndarray:
        embeddings = torch.cat([self(part).float().cpu() for part in pixels.split(CPU_BATCH)])
        if not embeddings.isfinite().all():
            raise InputError(
                f"{self.name} gives NaN embeddings. Choose another {argument('encoder')}."
            )
        return embeddings.numpy()

    @property
    def logit_scale(self) -> float:
        """What the model learned to multiply an image-text cosine by; CLIP's if it has none."""
        self._need_text()
        learned = getattr(self.backend.model, "logit_scale", None)
        return 100.0 if learned is None else learned.exp().item()

    def tokenize(self, texts: list[str]) -> Tensor:
        """Token ids (N, L) on the device."""
        self._need_text()
        return self.backend.tokenize(texts).to(self.device)

    @torch.no_grad()
    def encode_text(self, texts: list[str]) -> np.ndarray:
        """Raw text embeddings, (N, D)."""
        tokens, encode = self.tokenize(texts), self.backend.encode_tokens
        return (on_all_cores(encode, tokens) if tokens.is_cpu else encode(tokens)).cpu().numpy()

    def _need_text(self) -> None:
        if not self.backend.has_text:
            raise InputError(
                f"{self.name} cannot read text. Give the classes by example, "
                f"or choose a model such as SigLIP 2 or CLIP as {argument('encoder')}."
            )


def _batch_size(device: torch.device, size: int) -> int:
    if device.type != "cuda":
        return max(CPU_BATCH, IMAGES_A_CORE * torch.get_num_threads())
    memory = torch.cuda.get_device_properties(device).total_memory
    return max(1, min(MAX_GPU_BATCH, memory // (GPU_BYTES_A_PIXEL * size * size)))
