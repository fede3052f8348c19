"""One stream with its classes and its images, and how it is drawn."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._shared.errors import InputError
from .._shared.vision.images import ImageSource
from ..inputs.image_sets import ImageSet, PhotoSet, Place, batch_of
from ..metrics import UNKNOWN
from ..task import Batch, Task
from .streams import Stream, mix

_DIGEST_ROWS = 4096


@dataclass(frozen=True)
class Episode:
    """A stream, the images that it draws from, and the classes.

    The unknowns are one image set, or a list of places in several.
    """

    task: Task
    known: ImageSet
    unknown: ImageSet | list[Place]
    stream: Stream

    def __len__(self) -> int:
        return len(self.stream.truth)

    def places(self, start: int, stop: int) -> list[Place]:
        """The image set and the row behind each position."""
        truth, rows = (column[start:stop].tolist() for column in self.stream)
        return [self._place(label, row) for label, row in zip(truth, rows, strict=True)]

    def _place(self, label: int, row: int) -> Place:
        if label != UNKNOWN:
            return self.known, row
        return self.unknown[row] if isinstance(self.unknown, list) else (self.unknown, row)

    def image(self, position: int) -> ImageSource | None:
        ((images, row),) = self.places(position, position + 1)
        return images.images[row] if isinstance(images, PhotoSet) else None

    def batch(self, start: int, stop: int) -> Batch:
        places = self.places(start, stop)
        embedding = np.empty((len(places), self.task.prototypes.shape[1]), np.float32)
        appearance = np.empty((len(places), self.task.appearance_width), np.float32)
        for images in {id(images): images for images, _ in places}.values():
            positions = [i for i, place in enumerate(places) if place[0] is images]
            rows = [places[i][1] for i in positions]
            embedding[positions] = images.embedding(rows)
            if self.task.appearance_width:
                appearance[positions] = images.appearance(rows)
        return batch_of(places, embedding, appearance if self.task.appearance_width else None)

    def digest(self) -> str:
        """Changes whenever the classes, the images or their order do."""
        task = self.task
        digest = hashlib.sha256(task.prototypes.tobytes() + self.stream.truth.tobytes())
        digest.update(repr((task.scale, task.vocabulary is None)).encode())
        for array in (task.examples, task.reject_examples):
            digest.update(b"" if array is None else array.tobytes())
        for start in range(0, len(self), _DIGEST_ROWS):
            batch = self.batch(start, start + _DIGEST_ROWS)
            digest.update(batch.embedding.tobytes())
            digest.update(b"" if batch.appearance is None else batch.appearance.tobytes())
        return digest.hexdigest()


def draw_episode(
    task: Task, known: ImageSet, pools: Sequence[ImageSet | None], *, seed: int, **mixing: Any
) -> Episode:
    """Mix a known set with pools of unknowns. A pool of None is half of the set's own classes."""
    assert known.labels is not None
    labels = known.labels
    if any(pool is None for pool in pools):
        task, labels = unlist_half(task, labels, seed)
    known_rows = np.flatnonzero(labels != UNKNOWN)
    unlisted_rows = np.flatnonzero(labels == UNKNOWN)
    unknown: list[Place] = []
    kinds = []
    for position, pool in enumerate(pools):
        rows = unlisted_rows if pool is None else np.arange(len(pool))
        unknown += [(known if pool is None else pool, row) for row in rows.tolist()]
        # Within the near split, each unlisted class is a kind of its own.
        within = known.labels[rows] if pool is None else np.zeros(len(rows))
        kinds.append(position + within / (known.labels.max() + 1))
    stream = mix(labels[known_rows], len(unknown), seed=seed, kinds=np.concatenate(kinds), **mixing)
    is_known = stream.truth != UNKNOWN
    stream.rows[is_known] = known_rows[stream.rows[is_known]]
    return Episode(task, known, unknown, stream)


def unlist_half(task: Task, labels: np.ndarray, seed: int) -> tuple[Task, np.ndarray]:
    """The task for a random half of the classes, and `labels` with the others as `UNKNOWN`."""
    count = len(task.names)
    if count < 4:
        raise InputError(f"The near split needs four classes or more, and there are {count}.")
    listed = np.sort(np.random.default_rng(seed).permutation(count)[: count // 2])
    renumbered = np.full(count, UNKNOWN)
    renumbered[listed] = np.arange(len(listed))
    shown = renumbered[task.example_labels] != UNKNOWN

    def only(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
        return None if array is None else array[rows]

    halved = replace(
        task,
        names=[task.names[i] for i in listed],
        text=only(task.text, listed),
        examples=only(task.examples, shown),
        example_appearance=only(task.example_appearance, shown),
        example_labels=renumbered[task.example_labels[shown]],
    )
    return halved, renumbered[labels]
