"""Nouns as an encoder embeds them.

The everyday ones show the scale of its cosines. The longer list names what is unknown, and gives
NegLabel its negatives. The default encoder's embeddings are shipped, since they take minutes to
compute; ``tools/make_vocabulary.py`` writes them.
"""

from functools import cache
from pathlib import Path

import numpy as np

from .._shared.openset import everyday_words
from .._shared.state import read_arrays
from .._shared.vision.embedder import Embedder
from ..maths import unit
from ..names import DEFAULT_TEMPLATES, fill

_FOLDER = Path(__file__).with_name("words")
# Rounding the shipped embeddings to bytes costs less than this; other weights come nowhere near.
_SAME_WEIGHTS = 0.999
# Its prompts have a cosine of 0.6 or more to their centre, and another encoder's of about 0.
_SAME_SPACE = 0.4
SHIPPED_SCALE = 112.7


@cache
def _words() -> list[str]:
    """The everyday words, and then the other nouns."""
    return everyday_words() + (_FOLDER / "nouns.txt").read_text("utf-8").split()


@cache
def shipped() -> np.ndarray:
    """All the words, as the default encoder embeds them."""
    arrays = read_arrays(_FOLDER / "siglip2-base.npz")
    return unit(arrays["mean"] + arrays["step"] * arrays["codes"])


def shipped_everyday() -> np.ndarray:
    return shipped()[: len(everyday_words())]


def is_by_default_encoder(text: np.ndarray) -> bool:
    """Whether the default encoder made this text (C, D). All its prompts point much one way."""
    centre = unit(shipped().mean(0))
    return text.shape[1] == len(centre) and bool((unit(text) @ centre).mean() > _SAME_SPACE)


class Vocabulary:
    """Words in the plain prompt, as unit vectors."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder

    def everyday(self) -> np.ndarray:
        """About 200 words, which another encoder embeds in under a minute on a CPU."""
        return self._first(len(everyday_words()))

    def nouns(self) -> np.ndarray:
        """All the words."""
        return self._first(len(_words()))

    def at_hand(self) -> tuple[list[str], np.ndarray]:
        """As many words as can be had quickly, and their embeddings."""
        text = shipped() if self._is_shipped() else self.everyday()
        return _words()[: len(text)], text

    def _first(self, count: int) -> np.ndarray:
        return shipped()[:count] if self._is_shipped() else self._embed(count)

    def _is_shipped(self) -> bool:
        """By what the weights make of one word, so a copy under any name or format is known."""
        (probe,) = self._embed(1)
        return probe.shape == shipped()[0].shape and bool(probe @ shipped()[0] > _SAME_WEIGHTS)

    def _embed(self, count: int) -> np.ndarray:
        words = _words()[:count]
        return unit(self.embedder.embed_text([fill(DEFAULT_TEMPLATES[0], word) for word in words]))
