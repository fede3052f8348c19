"""Embed once, replay often: an encoder with parallel decoding and a cache in front of it."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .cache import EmbeddingCache, cache_home
from .checkpoint import Checkpoint, locate
from .images import ImageSource, UnreadableImage, content_digest, date_taken, is_box, read_bytes
from .loader import batched, prefetch
from .pixels import Decoded, decode_for_model, framed
from .precision import float32_forced

if TYPE_CHECKING:
    from .encoder import Encoder

__all__ = ["Embedded", "Embedder", "batched", "derived_key", "embed_images"]

# Raise these when the record layout or the preparation of images, or of text, changes.
_CACHE_VERSION = 1
_TEXT_KEY = b"text-v2"
# Until a model is loaded, its device is not known.
_FIRST_BATCH = 32
# A batch goes to the model part full once this many cached images wait behind it.
_MOST_WAITING = 4096
# A large JPEG is decoded at twice the side of a usual model, so that resizing still averages.
_USUAL_SIDE = 256


class Embedded(NamedTuple):
    """An image, the key of its content, and its raw embedding (D,) by each encoder."""

    source: ImageSource
    key: bytes
    vectors: list[np.ndarray]
    taken: str = ""


class Embedder:
    """Embeds images and text with an open_clip, transformers or timm model.

    The model is loaded at the first miss of the cache.

    Args:
        name: A folder, a hub name, or an open_clip pair such as ``ViT-B-16:openai``.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        resolution: The side of the input in pixels, if not the model's own.
        cache: The cache's folder, if not ``$SHIFTKIT_CACHE`` or the user's cache folder.

    Attributes:
        whole_boxes: Whether a subject's box is framed so that none of it is cut off. It is false
            for a saved state whose boxes were framed as photos are, since the two must not mix.
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        device: str = "auto",
        resolution: int | None = None,
        cache: Path | None = None,
    ) -> None:
        self.name = os.fspath(name)
        self.device = device
        self.resolution = resolution
        self.whole_boxes = True
        self._home = cache or cache_home()
        self._encoder: Encoder | None = None
        self._loading = Lock()

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return locate(self.name)

    @property
    def fingerprint(self) -> str:
        """Equal for two embedders when their embeddings can be mixed."""
        resolution = self.resolution or self.checkpoint.resolution or "native"
        return f"{self.checkpoint.fingerprint}-{resolution}"

    @property
    def encoder(self) -> "Encoder":
        """The model, in the precision in which it embeds fastest."""
        return self._load(inference_only=True)

    @property
    def exact_encoder(self) -> "Encoder":
        """The model in float32, for gradients or an export. It takes the place of `encoder`."""
        if self._encoder and self._encoder.inference_only:
            self._encoder = None
        return self._load(inference_only=False)

    def _load(self, *, inference_only: bool) -> "Encoder":
        with self._loading:
            if self._encoder is None:
                from .encoder import Encoder

                self._encoder = Encoder(
                    self.checkpoint,
                    device=self.device,
                    resolution=self.resolution,
                    inference_only=inference_only,
                )
            return self._encoder

    @property
    def batch_size(self) -> int:
        """How many images go to the model at once."""
        return self._encoder.batch_size if self._encoder else _FIRST_BATCH

    @cached_property
    def cache(self) -> EmbeddingCache:
        # Whoever forces float32 must not be served what was computed in half precision.
        name = f"{self.fingerprint}-float32" if float32_forced() else self.fingerprint
        cache = EmbeddingCache(self._home / f"embeddings-v{_CACHE_VERSION}" / name)
        cache.compact()
        cache.refresh()
        return cache

    @cached_property
    def logit_scale(self) -> float:
        """What the model learned to multiply an image-text cosine by."""
        return self._fact("logit scale", lambda encoder: encoder.logit_scale)

    @cached_property
    def has_text(self) -> bool:
        return bool(self._fact("has text", lambda encoder: encoder.backend.has_text))

    @cached_property
    def width(self) -> int:
        """The number of dimensions of an embedding."""

        def measure(encoder: "Encoder") -> int:
            return encoder.encode(np.zeros((1, 3, encoder.size, encoder.size), np.uint8)).shape[1]

        return int(self._fact("width", measure))

    def _fact(self, name: str, find: Callable[["Encoder"], float]) -> float:
        """A number about the model, cached so that a run which needs no model loads none."""
        key = derived_key(name.encode(), "")
        return float(self.cached([key], lambda _: np.array([[find(self.encoder)]]))[0, 0])

    def image_key(self, source: ImageSource, content: bytes) -> bytes:
        """The cache key of an image's embedding, given the key of its content."""
        return derived_key(content, "whole box") if self.whole_boxes and is_box(source) else content

    def embed(self, images: Iterable[ImageSource]) -> Iterator[np.ndarray | UnreadableImage]:
        """Yield each image's raw embedding (D,), or why it has none, in order."""
        for result in embed_images([self], images):
            yield result if isinstance(result, UnreadableImage) else result.vectors[0]

    def embed_text(self, texts: Sequence[str]) -> np.ndarray:
        """Raw text embeddings, (N, D). The text is prepared as the model was trained."""
        keys = [derived_key(_TEXT_KEY, text) for text in texts]
        return self.cached(keys, lambda rows: self.encoder.encode_text([texts[i] for i in rows]))

    def cached(
        self, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """The vectors under `keys`, (N, D). `compute` gets the positions that are missing."""
        vectors = {i: v for i, key in enumerate(keys) if (v := self.cache.get(key)) is not None}
        missing = [i for i in range(len(keys)) if i not in vectors]
        for rows in batched(missing, self.encoder.batch_size if missing else 1):
            computed = compute(rows).astype(np.float32)
            self.cache.put([keys[i] for i in rows], computed)
            vectors.update(zip(rows, computed, strict=True))
        return np.stack([vectors[i] for i in range(len(keys))])


def embed_images(
    embedders: Sequence[Embedder], images: Iterable[ImageSource], *, with_dates: bool = False
) -> Iterator[Embedded | UnreadableImage]:
    """Embed each image with every encoder, in order. Its file is read and decoded once.

    Threads load two batches ahead, and a GPU starts on a batch before the last is handed out.
    """
    for embedder in embedders:
        embedder.cache.refresh()

    def batch_size() -> int:
        return max(embedder.batch_size for embedder in embedders)

    jobs = prefetch(partial(_load, embedders, with_dates), images, ahead=lambda: 2 * batch_size())
    running: _Batch | None = None
    for group in _groups(jobs, batch_size):
        batch = _Batch(embedders, group)
        if running:
            yield from running.finish()
        running = batch
        if not batch.overlaps:
            yield from batch.finish()
            running = None
    if running:
        yield from running.finish()


@dataclass
class _Job:
    """One image on its way. By an encoder's position: its cached vector, or pixels to encode."""

    source: ImageSource
    key: bytes
    vectors: dict[int, np.ndarray] = field(default_factory=dict)
    pixels: dict[int, np.ndarray] = field(default_factory=dict)
    image: Decoded | None = None
    taken: str = ""


def _load(
    embedders: Sequence[Embedder], with_dates: bool, source: ImageSource
) -> _Job | UnreadableImage:
    try:
        data = read_bytes(source) if isinstance(source, str | os.PathLike) else None
        job = _Job(source, content_digest(source, data))
        if with_dates and isinstance(source, str | os.PathLike):
            with suppress(UnreadableImage):  # decoding names a bad file; a bad date is none
                job.taken = date_taken(Path(source), data)
        for i, embedder in enumerate(embedders):
            if (vector := embedder.cache.get(embedder.image_key(source, job.key))) is not None:
                job.vectors[i] = vector
        if len(job.vectors) == len(embedders):
            return job
        # Decode first, so that a bad file alone never makes a cached run load the model.
        side = max(embedder.resolution or _USUAL_SIDE for embedder in embedders)
        image = decode_for_model(source, data, min_side=2 * side)
    except UnreadableImage as error:
        return error
    # While one thread loads a model, the others go on decoding. Only a reduced JPEG is small
    # enough to wait in memory.
    job.image = image
    if not (isinstance(image, np.ndarray) and any(e._loading.locked() for e in embedders)):
        _frame(embedders, job)
    return job


def _frame(embedders: Sequence[Embedder], job: _Job) -> None:
    """Turn the decoded image into the input of each encoder that lacks its vector."""
    for i, embedder in enumerate(embedders):
        if job.image is not None and i not in job.vectors:
            encoder = embedder.encoder
            framing = encoder.framing(box=embedder.whole_boxes and is_box(job.source))
            job.pixels[i] = framed(job.image, encoder.size, framing)
    job.image = None


def _groups(
    jobs: Iterable[_Job | UnreadableImage], batch_size: Callable[[], int]
) -> Iterator[list[_Job | UnreadableImage]]:
    """Runs of jobs that hold one full batch for the model, however many are cached between."""
    group: list[_Job | UnreadableImage] = []
    misses = 0
    for job in jobs:
        group.append(job)
        misses += isinstance(job, _Job) and (bool(job.pixels) or job.image is not None)
        if misses == 0 or misses >= batch_size() or len(group) >= _MOST_WAITING:
            yield group
            group, misses = [], 0
    if group:
        yield group


class _Batch:
    """Starts the encoders on what a group of jobs lacks."""

    def __init__(self, embedders: Sequence[Embedder], group: list[_Job | UnreadableImage]) -> None:
        self.group = group
        self.jobs = [job for job in group if isinstance(job, _Job)]
        for job in self.jobs:
            _frame(embedders, job)
        self.started = {}
        for i, embedder in enumerate(embedders):
            # By key, so that copies of one photo are encoded once.
            missing = (job for job in self.jobs if i in job.pixels)
            if pixels := {embedder.image_key(j.source, j.key): j.pixels[i] for j in missing}:
                result = embedder.encoder.start(list(pixels.values()))
                self.started[i] = embedder, list(pixels), result
        devices = (embedder.encoder.device for embedder, _, _ in self.started.values())
        self.overlaps = any(device.type == "cuda" for device in devices)

    def finish(self) -> Iterator[Embedded | UnreadableImage]:
        for i, (embedder, keys, result) in self.started.items():
            vectors = result()
            embedder.cache.put(keys, vectors)
            by_key = dict(zip(keys, vectors, strict=True))
            for job in self.jobs:
                if i in job.pixels:
                    job.vectors[i] = by_key[embedder.image_key(job.source, job.key)]
        for outcome in self.group:
            if isinstance(outcome, UnreadableImage):
                yield outcome
            else:
                vectors_in_order = [outcome.vectors[i] for i in sorted(outcome.vectors)]
                yield Embedded(outcome.source, outcome.key, vectors_in_order, outcome.taken)


def derived_key(base: bytes, variant: str) -> bytes:
    """The cache key of something made from `base`, such as one crop of an image."""
    return hashlib.sha256(base + b"/" + variant.encode(errors="surrogateescape")).digest()[:16]
