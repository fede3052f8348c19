"""The one loop that serves every method: predict first, reveal the labels after."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

WINDOW = 200
NO_PREDICTION = -1


class Learner(Protocol):
    """scikit-learn's verbs. `predict_proba` has a column for each of `classes_`."""

    @property
    def classes_(self) -> Sequence[Any] | np.ndarray: ...

    def partial_fit(self, X: np.ndarray, y: np.ndarray, /) -> object: ...

    def predict_proba(self, X: np.ndarray, /) -> np.ndarray: ...


class Step(NamedTuple):
    """Rows to predict, then rows whose labels are revealed."""

    predict: slice
    learn: slice


@dataclass(frozen=True)
class Schedule:
    """When labels arrive.

    With a `label_batch`, that many rows are predicted and then as many labels are revealed: their
    own, or those of `label_delay` rows earlier. Scoring starts a window after the first label.
    Without, the paper's protocol: learn from the first 80% of each window and predict the rest,
    whose labels are never revealed.
    """

    label_batch: int | None = None
    window: int = WINDOW
    label_delay: int = 0

    @property
    def scored_per_window(self) -> int:
        return self.window if self.label_batch else self.window // 5

    def describe(self) -> str:
        if not self.label_batch:
            held = self.scored_per_window
            return f"Each {self.window}-row window: learn {self.window - held}, predict {held}."
        when = "each row" if self.label_batch == 1 else f"every {self.label_batch} rows"
        labels = f"labels after {when}"
        if self.label_delay:
            labels = f"each label {self.label_delay:,} rows late"
        unscored = self.window + self.label_delay
        return f"Test then train, {labels}; the first {unscored:,} are not scored."

    def steps(self, rows: int) -> Iterator[Step]:
        if self.label_batch:
            for start in range(0, rows, self.label_batch):
                stop = start + self.label_batch
                revealed = slice(max(start - self.label_delay, 0), max(stop - self.label_delay, 0))
                yield Step(slice(start, stop), revealed)
            return
        for stop in range(self.window, rows + 1, self.window):
            cut = stop - self.scored_per_window
            yield Step(slice(0, 0), slice(stop - self.window, cut))
            yield Step(slice(cut, stop), slice(0, 0))

    def scored(self, rows: int) -> np.ndarray:
        """The rows that count."""
        if self.label_batch:
            return np.arange(self.window + self.label_delay, rows)
        whole = np.arange(rows // self.window * self.window)
        return whole[whole % self.window >= self.window - self.scored_per_window]


class Outcome(NamedTuple):
    """For each row, the predicted class and the probability given to the true one."""

    predicted: np.ndarray
    p_true: np.ndarray
    seconds: float


def evaluate(learner: Learner, X: np.ndarray, y: np.ndarray, schedule: Schedule) -> Outcome:
    """Run a fresh `learner` over rows (n, d) with class indices (n,).

    One that sets `answers_unfitted` is also asked about the rows before its first label.
    """
    predicted = np.full(len(y), NO_PREDICTION)
    p_true = np.zeros(len(y))
    can_answer = getattr(learner, "answers_unfitted", False)
    began = time.perf_counter()
    for asked, revealed in schedule.steps(len(y)):
        if can_answer and len(rows := X[asked]):
            p = learner.predict_proba(rows)
            if p.size:
                classes = np.asarray(learner.classes_)
                predicted[asked] = classes[p.argmax(1)]
                p_true[asked] = (p * (classes == y[asked, None])).sum(1)
        if len(rows := X[revealed]):
            learner.partial_fit(rows, y[revealed])
            can_answer = True
    return Outcome(predicted, p_true, time.perf_counter() - began)
