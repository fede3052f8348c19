"""The paper's method behind the verbs that a session uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..categories import one_hot
from ..core.engine import Answers


class PaperModel:
    """Its categories are those of its first window. Until then it predicts the classes' shares."""

    def __init__(self, categorical: list[bool], seed: int) -> None:
        from ..paper import PaperQISK

        self._model = PaperQISK(seed=seed)
        self._categorical = categorical
        self._first_rows: list[np.ndarray] = []
        self._first_labels: list[str] = []
        self.classes: dict[Any, int] = {}
        self.backlog = 0

    def predict(self, X: np.ndarray) -> Answers:
        if self._model.classes_:
            p = self._model.predict_proba(self._numbers(X))
        else:
            counts = np.bincount([self.classes[label] for label in self._first_labels])
            p = np.tile(counts / max(counts.sum(), 1), (len(X), 1))
        return Answers(p, p.argmax(1) if p.size else np.full(len(X), -1))

    def learn(self, X: np.ndarray, labels: Sequence[str]) -> None:
        for label in labels:
            self.classes.setdefault(label, len(self.classes))
        if not self._model.classes_:
            self._first_rows += list(X)
            self._first_labels += labels
            if len(self._first_labels) < self._model.window:
                return
            X = self._known = np.array(self._first_rows)
            labels = self._first_labels
        self._model.partial_fit(self._numbers(X), labels)

    def _numbers(self, X: np.ndarray) -> np.ndarray:
        return one_hot(X, self._categorical, self._known)
