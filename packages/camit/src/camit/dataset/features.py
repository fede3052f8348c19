"""The embeddings of some boxes, with their class, date and split; and those of class names."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.openset import everyday_words
from .._shared.vision.embedder import Embedder, embed_images
from .._shared.vision.images import UnreadableImage
from ..naming.zero_shot import ZeroShot, prompt
from .boxes import Box
from .periods import Period, month_of

_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Features:
    """Raw embeddings (N, D), and for each its class name, year and whether it is for testing.

    Attributes:
        boxes, groups: The box behind each row, and its group; empty for a features file.
        skipped: Photos that could not be read.
        month: From 1 to 12 for each row, or 0 if unknown. None if no row has one.
        keys: For each row, what identifies its pixels; empty for a features file.
    """

    embedding: np.ndarray
    label: np.ndarray
    year: np.ndarray
    is_test: np.ndarray
    boxes: list[Box] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    month: np.ndarray | None = None
    keys: list[bytes] = field(default_factory=list)

    @property
    def years(self) -> list[int]:
        return np.unique(self.year).tolist()

    @property
    def events(self) -> np.ndarray:
        """Each row's group, as text. Views of one object are right or wrong together."""
        return np.array(self.groups or range(len(self.label))).astype(str)

    @property
    def by_model(self) -> np.ndarray:
        """For each row, whether a model gave its label and no rater has confirmed that."""
        if not self.boxes:
            return np.zeros(len(self.label), bool)
        return np.array([box.by_model for box in self.boxes])

    def by(self, period: Period) -> Self:
        """The same rows, with the number of their month or quarter in place of their year."""
        months = np.zeros_like(self.year) if self.month is None else self.month
        return replace(self, year=period.number(self.year, months))

    def take(self, chosen: np.ndarray) -> Self:
        """The rows for which `chosen` (N,) is true."""
        rows = np.flatnonzero(chosen).tolist()
        return replace(
            self,
            embedding=self.embedding[chosen],
            label=self.label[chosen],
            year=self.year[chosen],
            is_test=self.is_test[chosen],
            month=None if self.month is None else self.month[chosen],
            boxes=self.boxes and [self.boxes[i] for i in rows],
            groups=self.groups and [self.groups[i] for i in rows],
            keys=self.keys and [self.keys[i] for i in rows],
        )


def embed_boxes(boxes: Sequence[Box], embedder: Embedder) -> Features:
    """Embed some boxes through the cache. Unreadable photos are left out."""
    kept: list[Box] = []
    keys = []
    skipped = []
    vectors = np.zeros((0, 0), np.float32)
    with progress(f"Embedding with {embedder.checkpoint.name}", len(boxes)) as advance:
        results = embed_images([embedder], (box.crop for box in boxes))
        for box, result in zip(boxes, results, strict=True):
            advance(1)
            if isinstance(result, UnreadableImage):
                skipped.append(result.item)
                if len(skipped) <= _MOST_WARNINGS:
                    warnings.warn(f"{result} Skipped.", stacklevel=2)
                continue
            if not kept:
                vectors = np.empty((len(boxes), len(result.vectors[0])), np.float32)
            vectors[len(kept)] = result.vectors[0]
            kept.append(box)
            keys.append(result.key)
    if not kept:
        raise InputError("No photo of the data set can be read. If they moved, run `camit relink`.")
    if len(skipped) > _MOST_WARNINGS:
        warnings.warn(
            f"{len(skipped):,} photos cannot be read. If they moved, run `camit relink`.",
            stacklevel=2,
        )
    return Features(
        embedding=vectors[: len(kept)],
        label=np.array([box.label for box in kept]),
        year=np.array([box.year for box in kept]),
        is_test=np.array([box.split == "test" for box in kept]),
        boxes=kept,
        groups=[box.group for box in kept],
        skipped=skipped,
        month=np.array([month_of(box.date) for box in kept]),
        keys=keys,
    )


def reads_text(embedder: Embedder) -> bool:
    """Whether it is a text-image model, as its files tell, so that no model need be loaded."""
    checkpoint = embedder.checkpoint
    if checkpoint.library != "transformers":
        return checkpoint.library == "open_clip"
    return "text_config" in json.loads((checkpoint.folder / "config.json").read_bytes())


def embed_names(names: Sequence[str], embedder: Embedder) -> ZeroShot:
    """The text embeddings of some classes, and of the everyday words that show their scale."""
    if not reads_text(embedder):
        raise InputError(
            f"{embedder.name} cannot read class names. Choose a text-image encoder, such as "
            "google/siglip2-base-patch16-224."
        )
    text = embedder.embed_text([prompt(name) for name in (*names, *everyday_words())])
    return ZeroShot(list(names), text[: len(names)], text[len(names) :], embedder.logit_scale)
