"""The running score of a stream, beside the last-label baseline, in constant memory."""

import math
from dataclasses import dataclass, field

from .._shared.results import percent

WINDOW = 200
MAX_POINTS = 1000


@dataclass
class Score:
    """For each class: rows, hits and times predicted; overall, and in this window."""

    total: dict[str, list[int]] = field(default_factory=dict)
    window: dict[str, list[int]] = field(default_factory=dict)
    worst: float = math.inf
    worst_balanced: float = math.inf

    def add(self, truth: str, guess: str | None) -> None:
        for counts in (self.total, self.window):
            own = counts.setdefault(truth, [0, 0, 0])
            own[0] += 1
            own[1] += guess == truth
            if guess is not None:
                counts.setdefault(guess, [0, 0, 0])[2] += 1

    def close_window(self, *, counts: bool) -> float:
        plain, balanced, _ = rates(self.window)
        if counts:
            self.worst, self.worst_balanced = (
                min(self.worst, plain),
                min(self.worst_balanced, balanced),
            )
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
    """Accuracy, balanced accuracy and macro-F1."""
    present = [(rows, hits) for rows, hits, _ in counts.values() if rows]
    if not present:
        return math.nan, math.nan, math.nan
    return (
        sum(hits for _, hits in present) / sum(rows for rows, _ in present),
        sum(hits / rows for rows, hits in present) / len(present),
        sum(2 * hits / (rows + said) for rows, hits, said in counts.values()) / len(counts),
    )


@dataclass
class Tally:
    """Rows with a label and a prediction are scored. The first window is never the worst one.

    Attributes:
        curve: The last scored row of a stretch, and both accuracies in it. Stretches are merged
            in pairs as the stream grows.
    """

    ours: Score = field(default_factory=Score)
    baseline: Score = field(default_factory=Score)
    labelled: int = 0
    scored: int = 0
    unlabelled: int = 0
    malformed: int = 0
    malformed_lines: list[int] = field(default_factory=list)
    curve: list[list[float]] = field(default_factory=list)
    stretch: int = 1

    def __post_init__(self) -> None:
        for name in ("ours", "baseline"):  # plain dicts, when read from a state file
            if isinstance(saved := getattr(self, name), dict):
                setattr(self, name, Score(**saved))

    def add(self, truth: str | None, guess: str | None, last_label: str | None) -> None:
        self.unlabelled += truth is None
        self.labelled += truth is not None
        if truth is None or guess is None:
            return
        self.ours.add(truth, guess)
        self.baseline.add(truth, last_label)
        self.scored += 1
        if self.scored % WINDOW == 0:
            both = [s.close_window(counts=self.scored > WINDOW) for s in (self.ours, self.baseline)]
            self._plot(both)

    def _plot(self, both: list[float]) -> None:
        done = (self.scored // WINDOW - 1) % self.stretch
        if done:
            both = [
                (old * done + new) / (done + 1)
                for old, new in zip(self.curve.pop()[1:], both, strict=True)
            ]
        self.curve.append([self.labelled, *both])
        if len(self.curve) == MAX_POINTS and done + 1 == self.stretch:
            pairs = zip(self.curve[::2], self.curve[1::2], strict=True)
            self.curve = [[b[0], (a[1] + b[1]) / 2, (a[2] + b[2]) / 2] for a, b in pairs]
            self.stretch *= 2

    def running(self) -> str:
        ours, baseline = (percent(rates(score.total)[0]) for score in (self.ours, self.baseline))
        return f"accuracy {ours}, last label {baseline}"
