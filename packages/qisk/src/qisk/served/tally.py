"""The running score of a stream, beside two baselines, in constant memory."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._shared.results import percent
from .ranking import BINS_PER_LOGIT
from .rows import NEVER, NO_LABEL, Row

WINDOW = 200
MAX_POINTS = 1000  # of the curve
MIN_PROBABILITY = 1e-6  # bounds the log loss of one row
# What can become of a label, and what the summary calls that.
LABEL_COUNTS = {
    "late": "Joined to a row that was served earlier",
    "repeated": "Repeated, and passed over",
    "corrected": "Corrected",
    "withdrawn": "Withdrawn",
    "assumed": "Given by silence",
    "unknown_ids": "Of an unknown id, and kept for its row",
}
METHODS = ("ours", "last-label", "commonest-class")


@dataclass
class Score:
    """For each class: rows, hits and times predicted; overall, and in this window."""

    total: dict[str, list[int]] = field(default_factory=dict)
    window: dict[str, list[int]] = field(default_factory=dict)
    worst: float = math.inf
    worst_balanced: float = math.inf

    def add(self, truth: str, guess: str | None, times: int = 1) -> None:
        """Count a row; or with `times` −1, take it out of the total again."""
        for counts in (self.total, self.window) if times > 0 else (self.total,):
            own = counts.setdefault(truth, [0, 0, 0])
            own[0] += times
            own[1] += times * (guess == truth)
            if guess is not None:
                counts.setdefault(guess, [0, 0, 0])[2] += times

    def close_window(self, *, counts: bool) -> float:
        plain, balanced, _ = rates(self.window)
        if counts:
            self.worst = min(self.worst, plain)
            self.worst_balanced = min(self.worst_balanced, balanced)
        self.window = {}
        return plain

    def results(self) -> dict[str, float]:
        plain, balanced, f1 = rates(self.total)
        undefined = math.isinf(self.worst)
        return {
            "mean_accuracy": plain,
            "worst_accuracy": math.nan if undefined else self.worst,
            "balanced_accuracy": balanced,
            "worst_balanced_accuracy": math.nan if undefined else self.worst_balanced,
            "macro_f1": f1,
        }


def rates(counts: dict[str, list[int]]) -> tuple[float, float, float]:
    """Return accuracy, balanced accuracy and macro-F1."""
    present = [(rows, hits) for rows, hits, _ in counts.values() if rows]
    if not present:
        return math.nan, math.nan, math.nan
    f1 = [2 * hits / (rows + said) for rows, hits, said in counts.values() if rows + said]
    return (
        sum(hits for _, hits in present) / sum(rows for rows, _ in present),
        sum(hits / rows for rows, hits in present) / len(present),
        sum(f1) / len(f1),
    )


@dataclass
class Tally:
    """Rows with a label and a prediction are scored. The first window is never the worst one.

    Attributes:
        number: Identifies this tally within the state.
        learned_before: How many labels the model had learned when this tally began.
        scores: One for each of `METHODS`.
        curve: The last scored row of a stretch, and each method's accuracy in it. Stretches are
            merged in pairs as the stream grows.
        counts: How many labels had each outcome of `LABEL_COUNTS`.
        estimated, expected: Answers to rows with no label, and the sum of their probabilities.
        logits: For two classes: the rows of each, by the binned logit of the second.
    """

    number: int = 0
    learned_before: int = 0
    scores: list[Score] = field(default_factory=lambda: [Score() for _ in METHODS])
    labelled: int = 0
    scored: int = 0
    unlabelled: int = 0
    estimated: int = 0
    expected: float = 0.0
    curve: list[list[float]] = field(default_factory=list)
    stretch: int = 1
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(LABEL_COUNTS, 0))
    losses: int = 0
    total_loss: float = 0.0
    logits: dict[str, list[int]] = field(default_factory=dict)
    _joined: list[tuple[Row, int]] = field(default_factory=list)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Tally":
        plain = copy.deepcopy(plain)
        plain["scores"] = [Score(**score) for score in plain["scores"]]
        return cls(**plain)

    def plain(self) -> dict[str, Any]:
        self.settle()
        return copy.deepcopy(vars(self) | {"scores": [vars(score) for score in self.scores]})

    @property
    def log_loss(self) -> float:
        return self.total_loss / self.losses if self.losses else math.nan

    @property
    def expected_accuracy(self) -> float:
        """What the model's own probabilities promise, on the rows that came with no label."""
        return self.expected / self.estimated if self.estimated else math.nan

    def count_served(self, rows: Sequence[Row], labels: Sequence[int]) -> None:
        """Score rows that were just answered, by the labels that came with them."""
        for row, label in zip(rows, labels, strict=True):
            if label != NO_LABEL:
                self._score(row, label)
                continue
            self.unlabelled += 1
            if row.choice >= 0:
                self.estimated += 1
                self.expected += float(row.p[row.choice])

    def count_label(self, outcome: str, row: Row | None, label: int) -> None:
        """Count a label that came after its row. `settle` scores it."""
        self.counts[outcome] += 1
        if row and (outcome != "assumed" or row.scored_in == NEVER):
            self._joined.append((row, label))

    def settle(self) -> None:
        """Score the labels that have come, in the order that their rows did."""
        if self._joined:
            for row, label in sorted(self._joined, key=lambda pair: pair[0].serial):
                self._score(row, label)
            self._joined = []

    def add(self, truth: str, guesses: Sequence[str | None], times: int = 1) -> None:
        """Count the choices of all `METHODS` for a row."""
        for score, guess in zip(self.scores, guesses, strict=True):
            score.add(truth, guess, times)
        self.scored += times > 0
        if times > 0 and self.scored % WINDOW == 0:
            self._plot([score.close_window(counts=self.scored > WINDOW) for score in self.scores])

    def running(self) -> str:
        ours, *baselines = (rates(score.total)[0] for score in self.scores)
        return f"accuracy {percent(ours)}, baseline {percent(max(baselines))}"

    def _score(self, row: Row, label: int) -> None:
        """Count a row once, with its latest label."""
        if row.scored_in == self.number:
            if row.scored_as == label:
                return
            self._count(row, row.scored_as, -1)
        row.scored_in, row.scored_as = (NEVER if label == NO_LABEL else self.number), label
        if label != NO_LABEL:
            self._count(row, label, 1)

    def _count(self, row: Row, label: int, times: int) -> None:
        self.labelled += times
        if row.choice < 0:
            return
        baselines = (None if k == NO_LABEL else str(k) for k in (row.last_label, row.commonest))
        self.add(str(label), (str(row.choice), *baselines), times)
        if row.p is None:
            return
        p = row.p.tolist()
        self.losses += times
        self.total_loss -= times * math.log(max(p[label] if label < len(p) else 0, MIN_PROBABILITY))
        if label < 2:
            first = min(max(p[0], MIN_PROBABILITY), 1 - MIN_PROBABILITY)
            place = round(BINS_PER_LOGIT * math.log((1 - first) / first))
            self.logits.setdefault(str(place), [0, 0])[label] += times

    def _plot(self, accuracies: list[float]) -> None:
        done = (self.scored // WINDOW - 1) % self.stretch
        if done:
            accuracies = (
                (np.array(self.curve.pop()[1:]) * done + accuracies) / (done + 1)
            ).tolist()
        self.curve.append([self.labelled, *accuracies])
        if len(self.curve) == MAX_POINTS and done + 1 == self.stretch:
            first, second = np.array(self.curve[::2]), np.array(self.curve[1::2])
            self.curve = np.c_[second[:, 0], (first + second)[:, 1:] / 2].tolist()
            self.stretch *= 2
