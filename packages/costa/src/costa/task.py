"""What a method is given (`Task`, `Batch`) and what it gives back (`Answers`). No labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ._shared.errors import InputError
from ._shared.metrics.open_set import UNKNOWN
from ._shared.vision.embedder import Embedder
from ._shared.vision.images import ImageSource
from .maths import unit

CLIP_SCALE = 100.0
MAX_CLASSES = 25_000


@dataclass(frozen=True, kw_only=True)
class Task:
    """The classes to tell apart, described by text, by examples or both.

    Attributes:
        names: The C class names.
        text: Text embeddings (C, D), or None.
        examples: Embeddings of example images (M, D), or None.
        example_labels: The class of each example, (M,).
        reject_text: Text embeddings (R, D) of things to reject, or None.
        reject_examples: Embeddings (R, D) of images to reject, or None.
        vocabulary: Makes text embeddings of everyday words, which show the scale of an encoder's
            cosines; None for OpenAI's ViT-B models, whose scale is known.
        noise: Makes raw embeddings of noise images; None where there are none.
        embedder: The encoder, for methods that need its gradients; None for stored embeddings.
        templates: The prompts behind `text`, where they are known.
    """

    names: Sequence[str]
    text: np.ndarray | None = None
    examples: np.ndarray | None = None
    example_labels: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    reject_text: np.ndarray | None = None
    reject_examples: np.ndarray | None = None
    vocabulary: Callable[[], np.ndarray] | None = None
    noise: Callable[[], np.ndarray] | None = None
    embedder: Embedder | None = None
    templates: Sequence[str] = ()

    def __post_init__(self) -> None:
        count = len(self.names)
        if not 2 <= count <= MAX_CLASSES:
            raise InputError(f"Found {count} class(es). Give between 2 and {MAX_CLASSES:,}.")
        if self.text is not None and len(self.text) != count:
            raise InputError(f"There are {count} classes but {len(self.text)} text embeddings.")
        if self.text is None and (bare := set(range(count)) - set(self.example_labels.tolist())):
            raise InputError(f"The class {self.names[min(bare)]!r} has no example. Add one.")

    @cached_property
    def prototypes(self) -> np.ndarray:
        """Unit vectors (C, D): the text where there is text, else the mean of the examples."""
        if self.text is not None:
            return unit(self.text.astype(np.float32))
        assert self.examples is not None
        sums = np.zeros((len(self.names), self.examples.shape[1]), np.float32)
        np.add.at(sums, self.example_labels, unit(self.examples.astype(np.float32)))
        return unit(sums)

    @cached_property
    def scale(self) -> float:
        """What turns a cosine to `prototypes` into a logit.

        Cosines between images spread far wider than CLIP's between image and text, by an amount
        that depends on the encoder, so for examples it follows the distance between classes.
        """
        if self.text is not None:
            return CLIP_SCALE
        count = len(self.names)
        between = (np.sum(self.prototypes.sum(0) ** 2) - count) / (count * (count - 1))
        return 20 / max(1 - float(between), 20 / CLIP_SCALE)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """The frozen classifier: unit features (..., D) to logits (..., C)."""
        return self.scale * (features @ self.prototypes.T)


class Batch:
    """The next images of a stream.

    Attributes:
        embedding: Raw embeddings of the whole images, (B, D).
        features: The same at unit length.
        images: The images themselves, or None for stored embeddings.
    """

    def __init__(
        self,
        embedding: np.ndarray,
        *,
        crops: Callable[[int, int], np.ndarray] | None = None,
        images: Sequence[ImageSource] | None = None,
    ) -> None:
        self.embedding = np.asarray(embedding, np.float32)
        self.features = unit(self.embedding)
        self.images = images
        self._crops = crops

    def __len__(self) -> int:
        return len(self.embedding)

    def views(self, index: int, count: int) -> np.ndarray:
        """Unit features (count, D) of one image: itself, then random crops, encoded on demand."""
        whole = self.features[index : index + 1]
        if count == 1:
            return whole
        if self._crops is None:
            raise InputError(f"{count} views were asked for, but there is one. Use views=1.")
        return np.concatenate([whole, unit(self._crops(index, count - 1))])


class Answers(NamedTuple):
    """One entry for each image of a batch.

    Attributes:
        label: The class's index, or `UNKNOWN`.
        confidence: The method's probability for the likeliest known class.
        unknown_score: Higher means more likely unknown.
        threshold: The score above which the image was rejected.
    """

    label: np.ndarray
    confidence: np.ndarray
    unknown_score: np.ndarray
    threshold: np.ndarray

    @classmethod
    def decide(
        cls, p: np.ndarray, unknown_score: np.ndarray, threshold: float | np.ndarray
    ) -> "Answers":
        """The likeliest class of `p` (B, C), or `UNKNOWN` where the score is over the threshold."""
        label = np.where(unknown_score > threshold, UNKNOWN, p.argmax(1))
        return cls(label, p.max(1), unknown_score, np.broadcast_to(threshold, label.shape))

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        """Several batches' answers, end to end."""
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))
