"""Embed once, replay often: an encoder with parallel decoding and a cache in front of it."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from .cache import EmbeddingCache, cache_home
from .checkpoint import Checkpoint, locate
from .images import ImageSource, UnreadableImage, content_digest, read_image

if TYPE_CHECKING:
    from .encoder import Encoder

T = TypeVar("T")

# Raise this when the record layout or the preprocessing changes.
_CACHE_VERSION = 1
_BATCH = 32


@dataclass
class _Job:
    """One image on its way through: a key, then either a cached vector or pixels to encode."""

    key: bytes
    vector: np.ndarray | None
    pixels: np.ndarray | None = None


class Embedder:
    """Embeds images and text with an open_clip, transformers or timm model.

    The model is loaded at the first miss of the cache.

    Args:
        name: A folder, a hub name, or an open_clip pair such as ``ViT-B-16:openai``.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        resolution: The side of the input in pixels, if not the model's own.
        cache: The cache's folder, if not ``$SHIFTKIT_CACHE`` or the user's cache folder.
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
        with self._loading:
            if self._encoder is None:
                from .encoder import Encoder

                self._encoder = Encoder(
                    self.checkpoint, device=self.device, resolution=self.resolution
                )
            return self._encoder

    @cached_property
    def cache(self) -> EmbeddingCache:
        cache = EmbeddingCache(self._home / f"embeddings-v{_CACHE_VERSION}" / self.fingerprint)
        cache.refresh()
        return cache

    def embed(self, images: Iterable[ImageSource]) -> Iterator[np.ndarray | UnreadableImage]:
        """Yield each image's raw embedding (D,), or why it has none, in order.

        Threads decode the next batch while the model works on this one.
        """
        self.cache.refresh()
        with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
            ahead: deque[list[Future[_Job | UnreadableImage]]] = deque()
            for batch in batched(images, _BATCH):
                self.cache.refresh()
                ahead.append([pool.submit(self._start, image) for image in batch])
                if len(ahead) > 1:
                    yield from self._finish([job.result() for job in ahead.popleft()])
            for jobs in ahead:
                yield from self._finish([job.result() for job in jobs])

    def embed_text(self, texts: Sequence[str]) -> np.ndarray:
        """Raw text embeddings, (N, D)."""
        keys = [derived_key(b"text", text) for text in texts]
        return self.cached(keys, lambda rows: self.encoder.encode_text([texts[i] for i in rows]))

    def cached(
        self, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """The vectors under `keys`, (N, D). `compute` gets the positions that are missing."""
        vectors = {i: v for i, key in enumerate(keys) if (v := self.cache.get(key)) is not None}
        for rows in batched([i for i in range(len(keys)) if i not in vectors], _BATCH):
            computed = compute(rows)
            self.cache.put([keys[i] for i in rows], computed)
            vectors.update(zip(rows, computed, strict=True))
        return np.stack([vectors[i] for i in range(len(keys))])

    def _start(self, source: ImageSource) -> _Job | UnreadableImage:
        try:
            key = content_digest(source)
            job = _Job(key, self.cache.get(key))
            if job.vector is None:
                # Decode first, so that a bad file alone never makes a cached run load the model.
                image = read_image(source, min_side=2 * (self.resolution or 256))
                job.pixels = self.encoder.prepare(image)
        except UnreadableImage as error:
            return error
        return job

    def _finish(self, jobs: list[_Job | UnreadableImage]) -> Iterator[np.ndarray | UnreadableImage]:
        todo = {j.key: j.pixels for j in jobs if isinstance(j, _Job) and j.pixels is not None}
        fresh: dict[bytes, np.ndarray] = {}
        if todo:
            vectors = self.encoder.encode(np.stack(list(todo.values())))
            self.cache.put(list(todo), vectors)
            fresh = dict(zip(todo, vectors, strict=True))
        for job in jobs:
            if isinstance(job, UnreadableImage):
                yield job
            else:
                yield fresh[job.key] if job.vector is None else job.vector


def derived_key(base: bytes, variant: str) -> bytes:
    """The cache key of something made from `base`, such as one crop of an image."""
    return hashlib.sha256(base + b"/" + variant.encode()).digest()[:16]


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items; the last may be shorter."""
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch
