"""Adds class names to the kernel classifier, so that it also names classes that have no photo.

The names alone divide the probability between the learned classes and the others, since photos
say nothing of a class that has none. Among the learned classes, photos and names both count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import normalize

from .._shared.openset.unknown import far_log_odds_of
from ..naming.zero_shot import ZeroShot, trust_in_names
from .kernel_ridge import KernelRidge

_NAMES = 1 / 16  # on zero-shot logits, beside kernel scores of about 0 to 1
_MOST_LOST = 0.05  # the share of learned photos that may go to a class with no photo
_USUAL_SHARPNESS = 8.0  # where no held-out photos calibrate it


class Naming:
    """What the names add to a classifier, as it stands now.

    Args:
        classifier: One that has learned something.
        zero_shot: Has text for its classes and for the `listed` ones.
        listed: The classes that may be named without a photo.
    """

    def __init__(self, classifier: KernelRidge, zero_shot: ZeroShot, listed: Sequence[str]) -> None:
        learned = classifier.classes_
        self.unlearned = [name for name in listed if name not in learned]
        self.zero_shot = zero_shot.of([*learned, *self.unlearned])
        self._learned = len(learned)
        self._names = self.zero_shot.for_open_set()

        in_a_class = classifier.anchor_values_[:, 0] > 0
        own, others = self._logits(classifier.anchors_[in_a_class].cpu())
        labels = classifier.anchor_labels_[in_a_class].cpu().numpy()
        self.weight = _NAMES * trust_in_names(own.numpy(), labels)
        # A name that would take photos which are known not to be of it must clear a higher bar.
        lead = others.numpy().max(1, initial=-1e4) - own.logsumexp(1).numpy()
        self.handicap = max(0.0, float(np.quantile(lead, 1 - _MOST_LOST)))

    # These take embeddings (N, D) as tensors on the CPU, so that they can be exported too.

    def scores(self, x: Tensor, kernel_scores: Tensor) -> Tensor:
        """The scores (N, C) of the learned classes, with their names."""
        return kernel_scores + self.weight * self._logits(x)[0]

    def spread(self, x: Tensor, among_learned: Tensor) -> Tensor:
        """From probabilities (N, C) of the learned classes, those of `zero_shot`'s classes."""
        if not self.unlearned:
            return among_learned
        own, others = self._logits(x)
        shares = torch.cat([own, others - self.handicap], 1).softmax(1)
        learned = shares[:, : self._learned].sum(1, keepdim=True)
        return torch.cat([learned * among_learned, shares[:, self._learned :]], 1)

    def no_name_fits(self, x: Tensor) -> Tensor:
        """The probability (N,) that an image, judged alone, is of none of the classes."""
        names = self._names
        cosines, words = (normalize(x) @ torch.tensor(text).T for text in (names.text, names.words))
        mean, deviation = words.mean(1), words.std(1, correction=0)
        fit = (cosines.amax(1) - mean) / deviation
        return torch.sigmoid(far_log_odds_of(fit, deviation, names.scale, torch))

    def _logits(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits = self._names.scale * normalize(x) @ torch.tensor(self._names.text).T
        return logits[:, : self._learned], logits[:, self._learned :]


@dataclass(kw_only=True)
class NamedKernelRidge:
    """`KernelRidge` with `Naming`, under a classifier's interface, to be evaluated beside them."""

    zero_shot: ZeroShot
    listed: Sequence[str]
    kernel: KernelRidge = field(default_factory=KernelRidge)

    def __post_init__(self) -> None:
        self.classes_: list[str] = []

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if self.kernel.partial_fit(X, y).classes_:
            self._naming = Naming(self.kernel, self.zero_shot, self.listed)
            self.classes_ = self._naming.zero_shot.names
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        x = torch.tensor(np.asarray(X, "f4"))
        scores = self._naming.scores(x, torch.from_numpy(self.kernel.decision_function(X)))
        return self._naming.spread(x, (_USUAL_SHARPNESS * scores).softmax(1)).numpy()

    @property
    def n_parameters(self) -> int:
        return self.kernel.n_parameters + len(self.classes_) * self.kernel.dimensions_
