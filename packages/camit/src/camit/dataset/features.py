"""The embeddings of some boxes, with their class, year and split."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import UnreadableImage
from .boxes import Box

DEFAULT_ENCODER = "facebook/dinov2-small"


@dataclass(frozen=True)
class Features:
    """Raw embeddings (N, D), and for each its class name, year and whether it is for testing.

    Attributes:
        boxes, groups: The box behind each row, and its group; empty for a features file.
        skipped: Photos that could not be read.
    """

    embedding: np.ndarray
    label: np.ndarray
    year: np.ndarray
    is_test: np.ndarray
    boxes: list[Box] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @property
    def years(self) -> list[int]:
        return np.unique(self.year).tolist()


def embed_boxes(boxes: Sequence[Box], embedder: Embedder) -> Features:
    """Embed some boxes through the cache. Unreadable photos are left out."""
    kept: list[Box] = []
    vectors, skipped = np.zeros((0, 0), np.float32), []
    with progress(f"Embedding with {embedder.checkpoint.name}", len(boxes)) as advance:
        for box, result in zip(boxes, embedder.embed(box.crop for box in boxes), strict=True):
            if isinstance(result, UnreadableImage):
                warnings.warn(f"{result} Skipped.", stacklevel=2)
                skipped.append(result.item)
            else:
                if not kept:
                    vectors = np.empty((len(boxes), len(result)), np.float32)
                vectors[len(kept)] = result
                kept.append(box)
            advance(1)
    if not kept:
        raise InputError(
            "No photo of the data set can be read. If they were moved, move them back."
        )
    return Features(
        vectors[: len(kept)],
        np.array([box.label for box in kept]),
        np.array([box.year for box in kept]),
        np.array([box.split == "test" for box in kept]),
        kept,
        [box.group for box in kept],
        skipped,
    )
