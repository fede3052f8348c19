"""Adapts the paper's method to the engine's interface, so that ``qisk run`` can serve it."""

import numpy as np

from ..categories import one_hot
from ..core.backend import Backend
from ..core.engine import Answers, Engine
from ..core.heads import HEADS, NO_CHOICE, SHARES
from ..core.history import LABEL
from ..core.presets import PRESETS
from ..core.state import widen


class PaperEngine(Engine):
    """Predicts the classes' shares until the first window is full, and then runs `PaperQISK`.

    The first window fixes the values of each category. No history is kept, so a learned label
    cannot be changed.
    """

    def __init__(self, seed: int) -> None:
        from ..paper import PaperQISK

        super().__init__(PRESETS["fast"], Backend(), balanced=False, seed=seed)
        self._model = PaperQISK(seed=seed)
        self._first_rows: list[np.ndarray] = []
        self._first_labels: list[int] = []

    @property
    def reach(self) -> int:
        return 0

    def answer(self, X: np.ndarray, fresh: int) -> Answers:
        scores = np.zeros((len(X), len(HEADS), self.classes_), np.float32)
        p = np.tile(self.counts / max(self.counts.sum(), 1), (len(X), 1))
        scores[:, SHARES] = p
        if self._model.classes_:
            p[:] = 0
            p[:, self._model.classes_] = self._model.predict_proba(self._numbers(X))
        return Answers(p, p.argmax(1) if self.counts.any() else np.full(len(X), NO_CHOICE), scores)

    def learn(self, X: np.ndarray, notes: np.ndarray, scores: np.ndarray) -> Answers:
        parts = []
        for x, label in zip(X[:, None], notes[:, LABEL].tolist(), strict=True):
            parts.append(self.answer(x, 0))
            self._learn_one(x, label)
        return Answers.joined(parts)

    def replay(self) -> None:
        """Rows stay in the order that they were learned in."""

    def _learn_one(self, x: np.ndarray, label: int) -> None:
        self.counts[label] += 1
        if self._model.classes_:
            self._model.partial_fit(self._numbers(x), [label])
            return
        self._first_rows.append(x)
        self._first_labels.append(label)
        if len(self._first_labels) == self._model.window:
            self._known = np.concatenate(
                [widen(row, x.shape[1], np.nan) for row in self._first_rows]
            )
            self._model.partial_fit(self._numbers(self._known), self._first_labels)

    def _numbers(self, X: np.ndarray) -> np.ndarray:
        width = self._known.shape[1]
        return one_hot(X[:, :width], self.kinds_[:width].tolist(), self._known)
