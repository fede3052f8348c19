"""What the class names say of an image, before anything is learned from other images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .constants import SETTINGS
from .maths import TINY, softmax

# The mean and the standard deviation of the cosines between a photo and everyday words, for
# OpenAI's ViT-B. They stand in where no words are given. The mean varies from 0.17 to 0.205 with
# the subject, and the highest lets the fewest far unknowns through.
VIT_B_BACKGROUND = (0.205, 0.018)


def everyday_words() -> list[str]:
    """About 200 nouns of all kinds. The weights were fitted with their embeddings as `words`."""
    return Path(__file__).with_name("everyday.txt").read_text("utf-8").split()


@dataclass(frozen=True)
class Names:
    """The classes' names, as an image-text encoder embeds them.

    Attributes:
        text: Unit vectors, (C, D).
        scale: What the encoder learned to multiply a cosine by.
        words: Unit vectors (V, D) of everyday words. They show the scale of the encoder's cosines.
        background: Without words, the mean and the standard deviation of cosines to such words.
    """

    text: np.ndarray
    scale: float
    words: np.ndarray | None = None
    background: tuple[float, float] = VIT_B_BACKGROUND

    def cosines(self, x: np.ndarray) -> np.ndarray:
        """From images (N, D or more), whose first view is the names' encoder's, to (N, C)."""
        return x[:, : self.text.shape[1]] @ self.text.T

    def logits(self, cosines: np.ndarray) -> np.ndarray:
        """The frozen classifier's, with a mean of 0 in each row."""
        return self.scale * (cosines - cosines.mean(1, keepdims=True))

    def guess(self, x: np.ndarray) -> np.ndarray:
        """First class probabilities, (N, C)."""
        return softmax(SETTINGS.name_softness * self.logits(self.cosines(x)))

    def against_words(self, x: np.ndarray) -> np.ndarray:
        """The mean, the standard deviation and the largest of each image's cosines to the words."""
        if self.words is None:
            mean, deviation = self.background
            best = mean + SETTINGS.usual_best_word * deviation
            return np.full((len(x), 3), [mean, deviation, best], np.float32)
        cosines = x[:, : self.text.shape[1]] @ self.words.T
        return np.stack([cosines.mean(1), cosines.std(1).clip(TINY), cosines.max(1)], 1)

    def fits(self, x: np.ndarray) -> np.ndarray:
        """Each image's best cosine to a name, in standard deviations above those to the words."""
        mean, deviation, _ = self.against_words(x).T
        return (self.cosines(x).max(1) - mean) / deviation
