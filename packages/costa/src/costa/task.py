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
from .maths import class_sums, unit

CLIP_SCALE = 100.0
MAX_CLASSES = 25_000
# With classes by example, an example's logit for its own class exceeds the others' by about this.
EXAMPLE_LOGIT_GAP = 20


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
        vocabulary: Makes text embeddings (V, D) of everyday words, which show the scale of an
            encoder's cosines. Without it, the scale is taken to be that of OpenAI's ViT-B.
        nouns: Makes text embeddings of all the nouns at hand, the rarer ones too; or None.
        noise: Makes raw embeddings of noise images; None where there are none.
        embedder: The encoder, for methods that need its gradients; None for stored embeddings.
        templates: The prompts behind `text`, where they are known.
        logit_scale: What the encoder learned to multiply an image-text cosine by.
        appearance_width: E, if a second encoder sees each image; else 0.
        example_appearance: The examples by that encoder, (M, E).
        reject_appearance: The images to reject by that encoder, (R, E).

    Examples:
        >>> task = Task(names=["fox", "owl"], text=np.eye(2))
        >>> task.logits(np.array([[0.6, 0.8]])).tolist()
        [[60.0, 80.0]]
    """

    names: Sequence[str]
    text: np.ndarray | None = None
    examples: np.ndarray | None = None
    example_labels: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    reject_text: np.ndarray | None = None
    reject_examples: np.ndarray | None = None
    vocabulary: Callable[[], np.ndarray] | None = None
    nouns: Callable[[], np.ndarray] | None = None
    noise: Callable[[], np.ndarray] | None = None
    embedder: Embedder | None = None
    templates: Sequence[str] = ()
    logit_scale: float = CLIP_SCALE
    appearance_width: int = 0
    example_appearance: np.ndarray | None = None
    reject_appearance: np.ndarray | None = None

    def __post_init__(self) -> None:
        count = len(self.names)
        if not 1 <= count <= MAX_CLASSES:
            raise InputError(f"Found {count:,} classes. Give between 1 and {MAX_CLASSES:,}.")
        if self.text is not None and len(self.text) != count:
            raise InputError(f"There are {count} classes but {len(self.text)} text embeddings.")
        not_shown = set(range(count)) - set(self.example_labels.tolist())
        if self.text is None and not_shown:
            raise InputError(f"The class {self.names[min(not_shown)]!r} has no example. Add one.")

    @cached_property
    def prototypes(self) -> np.ndarray:
        """Unit vectors (C, D): the text where there is text, else the mean of the examples."""
        if self.text is not None:
            return unit(self.text.astype(np.float32))
        assert self.examples is not None
        features = unit(self.examples.astype(np.float32))
        return unit(class_sums(features, self.example_labels, len(self.names)))

    @cached_property
    def scale(self) -> float:
        """What turns a cosine to `prototypes` into a logit.

        Cosines between images spread far wider than those between image and text, by an amount
        that depends on the encoder, so for examples it follows the distance between classes.
        """
        if self.text is not None:
            return self.logit_scale
        count = len(self.names)
        pairs = max(count * (count - 1), 1)
        mean_cosine = float((np.sum(self.prototypes.sum(0) ** 2) - count) / pairs)
        return EXAMPLE_LOGIT_GAP / max(1 - mean_cosine, EXAMPLE_LOGIT_GAP / CLIP_SCALE)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """The frozen classifier: unit features (..., D) to logits (..., C)."""
        return self.scale * (features @ self.prototypes.T)


class Batch:
    """The next images of a stream.

    Args:
        embedding: Raw embeddings of the whole images, (B, D).
        crops: Gives the embeddings (count, D) of the first crops of the image at an index.
        images: The images themselves, or None for stored embeddings.
        appearance: The same images by a second encoder, (B, E), or None.
        prepare_crops: Encodes the first crops of several images together, ahead of `crops`.
        events: For each image a number from 0, which the frames of one burst share, also across
            batches; or None if each image stands alone.

    Attributes:
        features: `embedding` at unit length.

    Examples:
        >>> batch = Batch(np.array([[0.0, 2.0]]))
        >>> len(batch), batch.features.tolist()
        (1, [[0.0, 1.0]])
    """

    def __init__(
        self,
        embedding: np.ndarray,
        *,
        crops: Callable[[int, int], np.ndarray] | None = None,
        images: Sequence[ImageSource] | None = None,
        appearance: np.ndarray | None = None,
        prepare_crops: Callable[[Sequence[int], int], None] | None = None,
        events: np.ndarray | None = None,
    ) -> None:
        self.embedding = np.asarray(embedding, np.float32)
        self.features = unit(self.embedding)
        self.images = images
        self.appearance = appearance
        self.events = events
        self._crops = crops
        self._prepare_crops = prepare_crops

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

    def expect_views(self, indices: Sequence[int], count: int) -> None:
        """Say which images' `views` will be asked for, so that their crops fill whole batches."""
        if count > 1 and self._prepare_crops:
            self._prepare_crops(indices, count - 1)


class Answers(NamedTuple):
    """One entry for each image of a batch.

    Attributes:
        label: The class's index, or `UNKNOWN`.
        confidence: The method's probability for the likeliest known class.
        unknown_score: Higher means more likely unknown.
        threshold: The score above which the image was rejected.
        probabilities: Every class's probability (B, C), if the method gives them.

    Examples:
        >>> p = np.array([[0.1, 0.9], [0.6, 0.4]])
        >>> Answers.decide(p, unknown_score=np.array([0.2, 0.7]), threshold=0.5).label.tolist()
        [1, -1]
    """

    label: np.ndarray
    confidence: np.ndarray
    unknown_score: np.ndarray
    threshold: np.ndarray
    probabilities: np.ndarray | None = None

    @classmethod
    def decide(
        cls, p: np.ndarray, unknown_score: np.ndarray, threshold: float | np.ndarray
    ) -> "Answers":
        """The likeliest class of `p` (B, C), or `UNKNOWN` where the score is over the threshold."""
        label = np.where(unknown_score > threshold, UNKNOWN, p.argmax(1))
        return cls(label, p.max(1), unknown_score, np.broadcast_to(threshold, label.shape), p)

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        """Several batches' answers, end to end."""
        columns = zip(*parts, strict=True)
        return cls(*(np.concatenate(c) for c in columns if all(part is not None for part in c)))
