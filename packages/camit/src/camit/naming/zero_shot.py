"""Classes from their names alone, with a text-image model such as SigLIP 2 or CLIP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._shared.errors import InputError
from .._shared.maths import unit
from .._shared.names import readable
from .._shared.openset import Names

_TRUSTS = np.linspace(0, 1, 11)
_LABEL_NOISE = 0.02  # so that one wrong label cannot discredit the names
_TRUST_PRIOR = 3.0  # the log-likelihood that it takes to give the names up altogether


def prompt(name: str) -> str:
    """The sentence whose embedding stands for a class.

    >>> prompt("ford_taurus"), prompt("087.Mallard")
    ('a photo of a ford taurus.', 'a photo of a Mallard.')
    """
    return f"a photo of a {readable(name)}."


@dataclass(frozen=True)
class ZeroShot:
    """Text embeddings of some classes.

    Attributes:
        names: The C classes.
        text: An embedding for each, (C, D).
        background: Embeddings of everyday words, (B, D). There may be none.
        scale: What the model learned to multiply a cosine by.
    """

    names: list[str]
    text: np.ndarray
    background: np.ndarray
    scale: float

    def logits(self, x: np.ndarray) -> np.ndarray:
        """For image embeddings (N, D): (N, C)."""
        return self._against(x, self.text)

    def for_open_set(self) -> Names:
        words = unit(self.background, np.float32) if len(self.background) else None
        return Names(unit(self.text, np.float32), self.scale, words)

    def check_width(self, width: int) -> None:
        if self.text.shape[1] != width:
            raise InputError(
                f"The embeddings have {width} dimensions and the encoder's have "
                f"{self.text.shape[1]}. Name the encoder that made them."
            )

    def of(self, names: Sequence[str]) -> Self:
        """The same for some of its classes, in that order."""
        place = {name: i for i, name in enumerate(self.names)}
        return replace(self, names=list(names), text=self.text[[place[name] for name in names]])

    def _against(self, x: np.ndarray, text: np.ndarray) -> np.ndarray:
        return self.scale * (unit(x, np.float32) @ unit(text, np.float32).T)


def trust_in_names(logits: np.ndarray, labels: np.ndarray) -> float:
    """From 0 to 1, the factor on zero-shot `logits` (N, C) that best predicts `labels` (N,).

    Names such as ``class_07`` say nothing, and get 0. With no labels it is 1.
    """
    from scipy.special import softmax

    def evidence(trust: float) -> float:
        own = softmax(trust * logits, axis=1)[np.arange(len(labels)), labels]
        likelihood = (1 - _LABEL_NOISE) * own + _LABEL_NOISE / logits.shape[1]
        return float(np.log(likelihood).sum() - _TRUST_PRIOR * (1 - trust))

    return float(max(_TRUSTS, key=evidence)) if len(labels) else 1.0
