"""The one function that builds a `Task`, for ``costa run`` and ``costa classify`` alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._shared.errors import InputError
from .._shared.names import name_key
from .._shared.vision.embedder import Embedder
from ..names import UNKNOWN_NAME
from ..task import Task
from .examples import check_example_count
from .image_sets import as_raw, noise_embeddings
from .vocabulary import SHIPPED_SCALE, Vocabulary, is_by_default_encoder, shipped, shipped_everyday


class Example(NamedTuple):
    """An image's class (or ``unknown``), its raw embedding, and its second view if it has one."""

    name: str
    embedding: np.ndarray
    appearance: np.ndarray | None = None


@dataclass(frozen=True)
class Wording:
    """How the classes were put in words.

    Attributes:
        templates: The prompts behind the classes' text, if it was embedded here.
        reject_text: Embeddings of the names of things to reject.
    """

    templates: Sequence[str] = ()
    reject_text: np.ndarray | None = None


@dataclass(frozen=True)
class Supply:
    """What comes with the images' embeddings.

    Attributes:
        has_photos: Whether the images themselves are at hand.
        noise: Stored embeddings of noise images, for when they are not.
        vocabulary: Stored embeddings of nouns, in place of the encoder's.
    """

    has_photos: bool = False
    noise: np.ndarray | None = None
    vocabulary: np.ndarray | None = None


def build_task(
    names: Sequence[str],
    *,
    text: np.ndarray | None = None,
    examples: Sequence[Example] = (),
    embedder: Embedder | None = None,
    appearance_width: int = 0,
    wording: Wording | None = None,
    supply: Supply | None = None,
) -> Task:
    """Put together what is known of the classes and of the encoder.

    Args:
        names: The classes. Each example's name is one of them in any spelling, or ``unknown``.
        embedder: The encoder behind the embeddings, if it is known.
        appearance_width: The width of the images' second view. It is used if every example has one.
    """
    wording, supply = wording or Wording(), supply or Supply()
    check_example_count(len(examples))
    widths = {0 if e.appearance is None else len(e.appearance) for e in examples}
    if widths - {appearance_width}:
        appearance_width = 0
    shown = [e for e in examples if name_key(e.name) != UNKNOWN_NAME]
    rejects = [e for e in examples if name_key(e.name) == UNKNOWN_NAME]
    index = {name_key(name): i for i, name in enumerate(names)}
    exact = {name: i for i, name in enumerate(names)}
    labels = [exact.get(e.name, index[name_key(e.name)]) for e in shown]

    parts: dict[str, Any] = {}
    if appearance_width:
        parts["example_appearance"] = stack([e.appearance for e in shown])
        parts["reject_appearance"] = stack([e.appearance for e in rejects])
    if embedder and supply.has_photos:
        parts["embedder"] = embedder
        parts["noise"] = cache(partial(noise_embeddings, embedder))
    elif supply.noise is not None:
        parts["noise"] = partial(as_raw, supply.noise)
    if embedder and text is not None:
        words = Vocabulary(embedder)
        parts["vocabulary"] = _of_width(words.everyday, text, embedder.name)
        parts["nouns"] = _of_width(words.nouns, text, embedder.name)
        parts["logit_scale"] = embedder.logit_scale
    elif text is not None and is_by_default_encoder(text):
        parts |= {"vocabulary": shipped_everyday, "nouns": shipped, "logit_scale": SHIPPED_SCALE}
    if (vocabulary := supply.vocabulary) is not None and text is not None:
        parts["nouns"] = parts["vocabulary"] = _of_width(lambda: vocabulary, text, "The vocabulary")
    task = Task(
        names=list(names),
        text=text,
        examples=stack([e.embedding for e in shown]),
        example_labels=np.array(labels, int),
        reject_text=wording.reject_text,
        reject_examples=stack([e.embedding for e in rejects]),
        templates=wording.templates if text is not None else (),
        appearance_width=appearance_width,
        **parts,
    )
    described = (text, task.reject_text, task.examples, task.reject_examples)
    stack([array[0] for array in described if array is not None])  # refuses mixed widths
    return task


def stack(vectors: Sequence[Any]) -> np.ndarray | None:
    """Embeddings as rows, or None if there are none."""
    if len({len(vector) for vector in vectors}) > 1:
        raise InputError("The classes' embeddings differ in width. Make them with one encoder.")
    return np.stack(vectors).astype(np.float32) if len(vectors) else None


def _of_width(
    make: Callable[[], np.ndarray], text: np.ndarray, source: str
) -> Callable[[], np.ndarray]:
    def checked() -> np.ndarray:
        words = make()
        if words.shape[1] != text.shape[1]:
            raise InputError(
                f"{source} gives {words.shape[1]} dimensions, but the classes have "
                f"{text.shape[1]}. Embed everything with one encoder."
            )
        return words

    return cache(checked)
