"""The one loop that serves every method: predict first, reveal the labels after."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

WINDOW = 200
BLOCK = 1000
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

    With a `label_batch`, that many rows are predicted and then all their labels are revealed; the
    first window is not scored. Without, the paper's protocol: learn from the first 80% of each
    window and predict the rest, whose labels are never revealed.
    """

    label_batch: int | None = None
    window: int = WINDOW

    @property
    def scored_per_window(self) -> int:
        return self.window if self.label_batch else self.window // 5

    def describe(self) -> str:
        if not self.label_batch:
            held = self.scored_per_window
            return f"Each {self.window}-row window: learn {self.window - held}, predict {held}."
        when = "each row" if self.label_batch == 1 else f"every {self.label_batch} rows"
        return f"Test then train, labels after {when}; the first {self.window} are not scored."

    def steps(self, rows: int) -> Iterator[Step]:
        if self.label_batch:
            for start in range(0, rows, self.label_batch):
                batch = slice(start, start + self.label_batch)
                yield Step(batch, batch)
            return
        for stop in range(self.window, rows + 1, self.window):
            cut = stop - self.scored_per_window
            yield Step(slice(0, 0), slice(stop - self.window, cut))
            yield Step(slice(cut, stop), slice(0, 0))

    def scored(self, rows: int) -> np.ndarray:
        """The rows that count."""
        if self.label_batch:
            return np.arange(self.window, rows)
        whole = np.arange(rows // self.window * self.window)
        return whole[whole % self.window >= self.window - self.scored_per_window]


class Outcome(NamedTuple):
    """For each row, the predicted class and the probability given to the true one."""

    predicted: np.ndarray
    p_true: np.ndarray
    seconds: float


def evaluate(learner: Learner, X: np.ndarray, y: np.ndarray, schedule: Schedule) -> Outcome:
    """Run a fresh `learner` over rows (n, d) with class indices (n,)."""
    predicted, p_true = np.full(len(y), NO_PREDICTION), np.zeros(len(y))

    def record(rows: slice, p: np.ndarray) -> None:
        classes = np.asarray(learner.classes_)
        predicted[rows] = classes[p.argmax(1)]
        p_true[rows] = (p * (classes == y[rows, None])).sum(1)

    began, taught = time.perf_counter(), False
    if schedule.label_batch == 1 and (in_blocks := getattr(learner, "predict_then_fit", None)):
        # The same answers as the loop below, which the tests hold it to.
        for start in range(0, len(y), BLOCK):
            block = slice(start, start + BLOCK)
            record(block, in_blocks(X[block], y[block]))
        predicted[0] = NO_PREDICTION
        return Outcome(predicted, p_true, time.perf_counter() - began)
    for asked, revealed in schedule.steps(len(y)):
        if taught and len(rows := X[asked]):
            record(asked, learner.predict_proba(rows))
        if len(rows := X[revealed]):
            learner.partial_fit(rows, y[revealed])
            taught = True
    return Outcome(predicted, p_true, time.perf_counter() - began)
