"""Which encoders to use when the user names none."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._shared.vision.embedder import Embedded, Embedder, embed_images
from .._shared.vision.images import ImageSource, UnreadableImage
from ..methods import Method
from ..methods.plus import CostaPlus

# Apache-licensed, and far better than CLIP at fine names.
SIGLIP = "google/siglip2-base-patch16-224"
# Apache-licensed and small. It tells apart by their looks what SigLIP 2 cannot name.
DINO = "facebook/dinov2-small"
# open_clip's ViT-B-16 with OpenAI's weights; the repository's config turns QuickGELU on.
CLIP = "timm/vit_base_patch16_clip_224.openai"
NO_APPEARANCE = "none"
ModelName = str | os.PathLike[str]


def single_encoder(*, needs_text: bool) -> str:
    """The paper's encoder, which stored embeddings are taken to have too if none is named."""
    return CLIP if needs_text else DINO


@dataclass(frozen=True)
class Encoders:
    """The encoder that the classes are described to, and one for a second view of each image."""

    main: Embedder
    appearance: Embedder | None = None

    @classmethod
    def choose(
        cls,
        encoder: ModelName | None = None,
        appearance: ModelName | None = None,
        *,
        device: str = "auto",
        resolution: int | None = None,
        cache: Path | None = None,
    ) -> "Encoders":
        """SigLIP 2 with DINOv2 by default. An `encoder` that is named alone means only that one."""
        appearance = appearance or (NO_APPEARANCE if encoder else DINO)

        def embedder(name: ModelName) -> Embedder:
            return Embedder(name, device=device, resolution=resolution, cache=cache)

        second = None if str(appearance).lower() == NO_APPEARANCE else embedder(appearance)
        return cls(embedder(encoder or SIGLIP), second)

    @classmethod
    def for_method(
        cls, method: Method, encoder: ModelName | None, appearance: ModelName | None, **options: Any
    ) -> "Encoders":
        """Like `choose`, but by default with no second encoder for a method that cannot use it."""
        if appearance is None and not isinstance(method, CostaPlus):
            appearance = NO_APPEARANCE
        return cls.choose(encoder, appearance, **options)

    @property
    def all(self) -> list[Embedder]:
        return [self.main, self.appearance] if self.appearance else [self.main]

    @property
    def appearance_width(self) -> int:
        return self.appearance.width if self.appearance else 0

    def embed(self, images: Iterable[ImageSource]) -> Iterator[Embedded | UnreadableImage]:
        return embed_images(self.all, images, with_dates=True)
