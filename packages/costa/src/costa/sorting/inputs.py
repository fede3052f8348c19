"""Paths, PIL images, tensors and stored embeddings, as one kind of item."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .._shared.errors import InputError
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import ImageSource, UnreadableImage, content_digest, find_images
from ..image_sets import ImageSet, PhotoSet, StoredSet
from ..task import Batch


class Item(NamedTuple):
    """One embedded image: its name in the output, its content's key, and where its crops are."""

    name: str
    key: str
    embedding: np.ndarray
    source: ImageSet
    row: int = 0

    @property
    def image(self) -> ImageSource | None:
        return self.source.images[self.row] if isinstance(self.source, PhotoSet) else None


def as_images(images: Any) -> Iterable[Any]:
    """One image, a folder, or many images, as many."""
    if isinstance(images, str | os.PathLike) and Path(images).is_dir():
        return find_images(Path(images))[0]
    single = isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 0) == 3
    return [images] if single else images


def as_source(image: Any) -> ImageSource:
    """A path or a PIL image. Arrays and tensors hold bytes, or floats from 0 to 1."""
    if isinstance(image, str | os.PathLike | Image.Image):
        return image
    if hasattr(image, "detach"):
        image = image.detach().cpu()
        image = image.float() if image.is_floating_point() else image
    array = np.asarray(image)
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise InputError(f"An image must be C × H × W or H × W × C, not of shape {array.shape}.")
    if array.dtype != np.uint8:
        if array.dtype.kind != "f" or not 0 <= array.min() <= array.max() <= 1:
            raise InputError("Pixels must be bytes, or floats from 0 to 1. Do not normalise them.")
        array = (255 * array).round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)


def photo_items(embedder: Embedder, images: Iterable[Any]) -> Iterator[Item | UnreadableImage]:
    """Embed as the images come. One without a path is named by its position."""
    ahead, behind = tee(map(as_source, images))
    for i, (result, image) in enumerate(zip(embedder.embed(ahead), behind, strict=True)):
        if isinstance(result, UnreadableImage):
            yield result
            continue
        key = content_digest(image)
        name = str(i) if isinstance(image, Image.Image) else os.fspath(image)
        yield Item(name, key.hex(), result, PhotoSet([image], embedder, keys={0: key}))


def stored_items(stored: StoredSet) -> Iterator[Item]:
    """Each row, named by its index from 0."""
    for start in range(0, len(stored), 1024):
        rows = np.arange(start, min(start + 1024, len(stored)))
        for row, vector in zip(rows.tolist(), stored.embedding(rows), strict=True):
            yield Item(str(row), hashlib.sha256(vector).hexdigest()[:32], vector, stored, row)


def as_batch(items: list[Item]) -> Batch:
    images = [item.image for item in items if item.image is not None]
    return Batch(
        np.stack([item.embedding for item in items]),
        crops=lambda i, count: items[i].source.crops(items[i].row, count),
        images=images or None,
    )
