"""The common ground of models that are refitted window by window."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.svm import SVC

from .._shared.errors import InputError

# The training part of one of the paper's 200-row windows.
WINDOW = 160


@dataclass(kw_only=True)
class WindowLearner(ABC):
    """Gathers rows until it has a `window` of them, then learns from them all at once.

    Until the first window is full, it predicts the commonest class.
    """

    window: int = WINDOW
    seed: int = 0

    def __post_init__(self) -> None:
        self.classes_: list[Any] = []
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._counts = np.zeros(0)
        self._width: int | None = None
        self._fitted = False

    @abstractmethod
    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        """Learn from a window. Labels are indices into `classes_`."""

    @abstractmethod
    def _predict(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the classes that the model knows, and their probabilities."""

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Take the next rows, and refit if they fill a window.

        Args:
            X: Rows (n, d). NaN and infinity count as missing.
            y: Their labels.

        Returns:
            This model.
        """
        rows = self._check(X)
        labels = np.asarray(y).tolist()
        if len(labels) != len(rows):
            raise InputError(f"There are {len(rows)} rows but {len(labels)} labels.")
        self._width = rows.shape[1]
        self.classes_ += [label for label in dict.fromkeys(labels) if label not in self.classes_]
        codes = np.array([self.classes_.index(label) for label in labels], int)
        self._counts = np.pad(self._counts, (0, len(self.classes_) - len(self._counts)))
        np.add.at(self._counts, codes, 1)
        self._pending.append((rows, codes))
        if sum(len(part) for part, _ in self._pending) >= self.window:
            self._learn(*(np.concatenate(parts) for parts in zip(*self._pending, strict=True)))
            self._pending = []
            self._fitted = True
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give each class's probability.

        Args:
            X: Rows (n, d).

        Returns:
            Probabilities (n, K), in the order of `classes_`.
        """
        rows = self._check(X)
        if not self._fitted:
            return np.tile(self._counts / max(self._counts.sum(), 1), (len(rows), 1))
        p = np.zeros((len(rows), len(self.classes_)))
        known, own = self._predict(rows)
        p[:, known] = own
        return p

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Classify rows.

        Args:
            X: Rows (n, d).

        Returns:
            The likeliest class of each.
        """
        if not self.classes_:
            raise InputError("The model has seen no label yet. Call partial_fit first.")
        return np.array(self.classes_)[self.predict_proba(X).argmax(1)]

    def _check(self, X: ArrayLike) -> np.ndarray:
        rows = np.asarray(X, float)
        if rows.ndim != 2 or rows.shape[1] != (self._width or rows.shape[1]):
            raise InputError(f"Expected rows of {self._width or 'd'} features, not {rows.shape}.")
        return np.where(np.isfinite(rows), rows, np.nan)


class Svm:
    """An SVM that copes with one class. Its probabilities are a softmax, and not calibrated."""

    def __init__(
        self, kernel: str, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
    ) -> None:
        self._classes = np.unique(y)
        self._svc = SVC(kernel=kernel).fit(X, y, weights) if len(self._classes) > 1 else None

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._svc is None:
            return self._classes, np.ones((len(X), 1))
        margin = self._svc.decision_function(X)
        margins = np.stack([-margin, margin], 1) if margin.ndim == 1 else margin
        return self._classes, softmax(margins, axis=1)
