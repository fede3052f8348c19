"""Images to draw a stream from: embeddings stored in a file, or photos and an encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ._shared.errors import InputError
from ._shared.state import read_arrays
from ._shared.vision.embedder import Embedder, derived_key
from ._shared.vision.images import ImageSource, UnreadableImage, content_digest, read_image

# The detectors' learning rate assumes raw CLIP embeddings, which are about this long.
RAW_LENGTH = 10.0
NOISE_IMAGES = 64


@dataclass
class StoredSet:
    """An ``.npz`` file: ``image`` (N, views, D), and whichever optional arrays it has."""

    path: Path
    image: np.ndarray
    labels: np.ndarray | None = None
    names: list[str] | None = None
    text: np.ndarray | None = None
    noise: np.ndarray | None = None

    @classmethod
    def load(cls, path: Path) -> "StoredSet":
        arrays = read_arrays(path)
        if "image" not in arrays:
            raise InputError(f"{path} needs an array 'image'. It has: {', '.join(arrays)}.")
        image = _embeddings(path, arrays, "image", (2, 3))
        stored = cls(path, image.reshape(len(image), -1, image.shape[-1]))
        for key in {"text", "noise"} & arrays.keys():
            setattr(stored, key, _embeddings(path, arrays, key, (2,)))
            if arrays[key].shape[1] != image.shape[-1]:
                raise InputError(
                    f"{path}: {key!r} has {arrays[key].shape[1]} dimensions and 'image' has "
                    f"{image.shape[-1]}. Embed both with one encoder."
                )
        if "class_names" in arrays:
            stored.names = _strings(arrays["class_names"])
        if "label" in arrays:
            stored._take_labels(arrays["label"].squeeze() if len(image) > 1 else arrays["label"])
        if stored.names is None and stored.text is not None:
            stored.names = [f"class {i}" for i in range(len(stored.text))]
        return stored

    def _take_labels(self, labels: np.ndarray) -> None:
        if labels.shape != (len(self),):
            raise InputError(
                f"{self.path}: 'label' needs one entry for each of {len(self)} images."
            )
        if labels.dtype.kind in "SU":
            if self.names is None and self.text is not None:
                raise InputError(f"{self.path}: add 'class_names' to tie the labels to 'text'.")
            self.names = self.names or sorted(set(_strings(labels)))
            index = {name: i for i, name in enumerate(self.names)}
            labels = np.array([index.get(name, -1) for name in _strings(labels)])
        if labels.dtype.kind not in "iuf" or not np.array_equal(labels, np.round(labels)):
            raise InputError(f"{self.path}: 'label' must hold whole numbers or class names.")
        self.labels = labels.astype(int)

    def label_names(self, names: Sequence[str] | None = None) -> list[str]:
        """Each row's class name, for use as examples. `names` stands in for the file's own."""
        if self.labels is None:
            raise InputError(f"{self.path} needs an array 'label' to serve as examples.")
        names = self.names or names or [str(i) for i in range(self.labels.max() + 1)]
        if self.labels.min() < 0 or self.labels.max() >= len(names):
            raise InputError(
                f"{self.path}: each label must be a class, from 0 to {len(names) - 1}."
            )
        return [names[label] for label in self.labels]

    def __len__(self) -> int:
        return len(self.image)

    @property
    def views(self) -> int:
        return self.image.shape[1]

    def embedding(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Raw embeddings of the whole images, (B, D)."""
        return as_raw(self.image[rows, 0])

    def crops(self, row: int, count: int) -> np.ndarray:
        """Embeddings of an image's first `count` crops."""
        if count >= self.views:
            raise InputError(
                f"{self.path} holds {self.views} view(s) of each image, not {count + 1}. "
                "Lower --views, or run on the photos."
            )
        return self.image[row, 1 : count + 1].astype(np.float32)


def as_raw(embedding: np.ndarray) -> np.ndarray:
    """Embeddings (B, D) in float32; those saved at unit length get CLIP's usual length back."""
    embedding = embedding.astype(np.float32)
    is_unit = np.abs(np.linalg.norm(embedding, axis=1, keepdims=True) - 1) < 0.01
    return np.where(is_unit, RAW_LENGTH * embedding, embedding)


def _embeddings(
    path: Path, arrays: dict[str, np.ndarray], key: str, ranks: tuple[int, ...]
) -> np.ndarray:
    array = arrays[key]
    if array.ndim not in ranks or not array.size or array.dtype.kind not in "fiu":
        raise InputError(
            f"{path}: {key!r} must hold numbers, one embedding a row, "
            f"not {array.dtype} of shape {array.shape}."
        )
    bad = ~(np.isfinite(array).all(-1) & array.any(-1)).reshape(len(array), -1).all(1)
    if bad.any():
        raise InputError(
            f"{path}: {key!r} is NaN, infinite or zero in {bad.sum()} row(s), first in row "
            f"{bad.argmax()}. Drop those rows or embed them again."
        )
    return array


def _strings(array: np.ndarray) -> list[str]:
    items = array.ravel().tolist()
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in items]


@dataclass
class PhotoSet:
    """Photos whose embeddings live in the embedder's cache, not in memory."""

    images: Sequence[ImageSource]
    embedder: Embedder
    labels: np.ndarray | None = None
    names: list[str] | None = None
    keys: dict[int, bytes] = field(default_factory=dict)
    unreadable: dict[int, UnreadableImage] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.images)

    def missing(self, rows: Sequence[int]) -> list[int]:
        """Those of `rows` that the encoder has yet to see."""
        for row in set(rows) - self.keys.keys() - self.unreadable.keys():
            try:
                self.keys[row] = content_digest(self.images[row])
            except UnreadableImage as error:
                self.unreadable[row] = error
        readable = (row for row in rows if row not in self.unreadable)
        return [row for row in readable if self.keys[row] not in self.embedder.cache]

    def prepare(self, rows: Sequence[int], advance: Callable[[int], None] = lambda _: None) -> None:
        """Embed what is missing of `rows`, and note the images that cannot be read."""
        missing = self.missing(rows)
        results = self.embedder.embed(self.images[row] for row in missing)
        for row, result in zip(missing, results, strict=True):
            if isinstance(result, UnreadableImage):
                self.unreadable[row] = result
            advance(1)

    def embedding(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Raw embeddings of prepared images, (B, D)."""

        def again(positions: list[int]) -> np.ndarray:  # the cache was deleted meanwhile
            encoder = self.embedder.encoder
            images = (read_image(self.images[rows[i]]) for i in positions)
            return encoder.encode(np.stack([encoder.prepare(image) for image in images]))

        return self.embedder.cached([self.keys[row] for row in rows], again)

    def crops(self, row: int, count: int) -> np.ndarray:
        """Embeddings of an image's first `count` crops.

        The image's content seeds them, so every method, seed and run gets the same ones.
        """
        keys = [derived_key(self.keys[row], f"crop {i}") for i in range(count)]

        def encode(positions: list[int]) -> np.ndarray:
            from .crops import random_crops

            encoder = self.embedder.encoder
            image = read_image(self.images[row], min_side=4 * encoder.size)
            seeds = [int.from_bytes(keys[i]) for i in positions]
            return encoder.encode(random_crops(image, seeds, encoder.size, encoder.device))

        return self.embedder.cached(keys, encode)


ImageSet = StoredSet | PhotoSet


def noise_embeddings(embedder: Embedder) -> np.ndarray:
    """Raw embeddings of Gaussian noise stretched to bytes, as AdaND makes it.

    They are so alike that a small fixed pool serves, and saves an eighth of the encoder's work.
    """

    def encode(seeds: list[int]) -> np.ndarray:
        shape = (3, embedder.encoder.size, embedder.encoder.size)
        noise = [np.random.default_rng(seed).standard_normal(shape) for seed in seeds]
        pixels = [(255 * (x - x.min()) / np.ptp(x)).astype(np.uint8) for x in noise]
        return embedder.encoder.encode(np.stack(pixels))

    return embedder.cached([derived_key(b"noise", str(i)) for i in range(NOISE_IMAGES)], encode)
