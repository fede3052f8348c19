"""The interface of the time-incremental classifiers.

Shapes throughout: N rows, D dimensions, C classes. No classifier is told the year; one call of
`partial_fit` is one year.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._shared.errors import InputError
from .._shared.vision.device import pick_device

# Rows handled at once, which bounds memory.
CHUNK = 2048


@dataclass(kw_only=True)
class Classifier(ABC):
    """Learns from frozen embeddings year by year. New classes may come at any time.

    To add one, write `_learn`, `_score` and `n_parameters`.

    Args:
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Of any random choice.

    Attributes:
        classes_: The labels seen so far, in the order of the scores.

    Examples:
        >>> from camit.classifiers import CLASSIFIERS
        >>> model = CLASSIFIERS["ncm-ti"]()
        >>> model.partial_fit([[1.0, 0.0]], ["911"]).partial_fit([[0.0, 1.0]], ["Macan"]).classes_
        ['911', 'Macan']
    """

    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        self.classes_: list[Any] = []
        self.dimensions_ = 0

    @abstractmethod
    def _learn(self, x: Tensor, y: Tensor) -> None:
        """Learn from embeddings (N, D) and their indices into `classes_`."""

    @abstractmethod
    def _score(self, x: Tensor) -> Tensor:
        """Scores (N, C); the highest wins."""

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """How many learned numbers it must keep in order to go on learning."""

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn one year.

        Args:
            X: Raw embeddings, (N, D).
            y: Their labels, (N,).

        Returns:
            This classifier.
        """
        x, labels = self.as_tensor(X), np.asarray(y)
        if labels.shape != (len(x),):
            raise InputError(f"There are {len(x)} embeddings but labels of shape {labels.shape}.")
        if len(x):
            self.dimensions_ = x.shape[1]
            names, inverse = np.unique(labels, return_inverse=True)
            self.classes_ += [name for name in names.tolist() if name not in self.classes_]
            index = np.array([self.classes_.index(name) for name in names.tolist()])
            self._learn(x, torch.from_numpy(index[inverse]).to(x.device))
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Score each class; the highest wins.

        Args:
            X: Raw embeddings, (N, D).

        Returns:
            Scores (N, C), in the order of `classes_`.
        """
        if not self.classes_:
            raise InputError("The classifier has learned nothing yet. Call partial_fit first.")
        return torch.cat([self._score(x) for x in self.as_tensor(X).split(CHUNK)]).cpu().numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Name each embedding's class.

        Args:
            X: Raw embeddings, (N, D).

        Returns:
            Labels, (N,).
        """
        return np.array(self.classes_)[self.decision_function(X).argmax(1)]

    def as_tensor(self, X: ArrayLike) -> Tensor:
        """Checked embeddings (N, D), on the classifier's device."""
        device = pick_device(self.device)
        x = X.detach().float() if isinstance(X, Tensor) else torch.from_numpy(np.array(X, "f4"))
        if x.ndim != 2 or x.shape[1] != (self.dimensions_ or x.shape[1]):
            expected = f"N × {self.dimensions_ or 'D'}"
            raise InputError(f"Expected embeddings of shape {expected}, not {tuple(x.shape)}.")
        if not x.isfinite().all():
            raise InputError("The embeddings hold NaN or infinity. Drop those rows.")
        # Sums run in float64, which MPS lacks.
        return x.to("cpu" if device.type == "mps" else device)


def add_by_class(total: Tensor | None, values: Tensor, y: Tensor, classes: int) -> Tensor:
    """Add `values` (N, ...) to their classes' rows of a float64 `total`, grown to `classes`."""
    grown = values.new_zeros((classes, *values.shape[1:]), dtype=torch.float64)
    if total is not None:
        grown[: len(total)] = total
    return grown.index_add_(0, y, values.double())
