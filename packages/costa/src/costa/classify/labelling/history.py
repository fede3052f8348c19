"""What earlier runs answered: to skip what is done, and to tell which rows a user has edited."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._shared.names import name_key
from ...names import UNKNOWN_NAME
from ..labels import Guess, Label

# labels.csv rounds its figures, so smaller differences say nothing.
_WRITTEN_DIGITS = 5


class Answer(NamedTuple):
    label: str
    confidence: float
    unknown_score: float
    guesses: tuple[Guess, ...] = ()


def mark_changes(labels: Iterable[Label], earlier: Mapping[str, str]) -> None:
    """Set `previous` on each of the model's labels that differs from the `earlier` one."""
    for label in labels:
        if not label.corrected and earlier.get(label.key, label.label) != label.label:
            label.previous = earlier[label.key]


@dataclass
class History:
    """By content key: the latest answer, and those that it replaced."""

    answered: dict[str, Answer] = field(default_factory=dict)
    superseded: dict[str, list[Answer]] = field(default_factory=dict)

    def note(self, label: Label) -> None:
        """Mark an image as done. Earlier answers stay, or an old output would look edited."""
        before = self.answered.get(label.key)
        if before and before.label != label.label:
            self.superseded.setdefault(label.key, []).append(before._replace(guesses=()))
        answer = Answer(label.label, label.confidence, label.unknown_score, label.guesses)
        self.answered[label.key] = answer

    def note_all(self, label: Label) -> None:
        """Mark a photo as done, or each of its subjects."""
        for each in [label] if label.boxes is None else label.boxes:
            self.note(each)

    def labels(self) -> dict[str, str]:
        """Return the latest label of each image, by its key."""
        return {key: answer.label for key, answer in self.answered.items()}

    def is_edited(
        self, key: str, label: str, confidence: float, score: float | None = None
    ) -> bool:
        """Whether a row of one of our outputs has another label than we wrote there."""
        latest = self.answered.get(key)
        if latest is None or name_key(latest.label) == name_key(label):
            return False

        # The figures tell which output the row is from: the latest, or one that said `label`.
        def gap(answer: Answer) -> float:
            other = 0 if score is None else abs(answer.unknown_score - score)
            return round(abs(answer.confidence - confidence) + other, _WRITTEN_DIGITS)

        gaps = [gap(answer) for answer in self._earlier(key, label)]
        return not gaps or gap(latest) < min(gaps)

    def _earlier(self, key: str, label: str) -> list[Answer]:
        return [a for a in self.superseded.get(key, []) if name_key(a.label) == name_key(label)]

    def rename(self, old: str, new: str, *, is_class: bool) -> None:
        """Give a class's answers its new name, which stays among the guesses if it `is_class`."""
        for key, answer in self.answered.items():
            merged: dict[str, float] = {}
            for name, probability in answer.guesses:
                if name != old or is_class:
                    name = new if name == old else name
                    merged[name] = merged.get(name, 0) + probability
            answer = answer._replace(guesses=tuple(map(Guess._make, merged.items())))
            if answer.label == old:
                score = 1 if new == UNKNOWN_NAME else answer.unknown_score
                answer = answer._replace(label=new, unknown_score=score)
            self.answered[key] = answer
        for key, earlier in self.superseded.items():
            self.superseded[key] = [a._replace(label=new) if a.label == old else a for a in earlier]

    def state_dict(self) -> dict[str, Any]:
        answers = self.answered.values()
        return {
            "answered_keys": np.array(list(self.answered), "S32"),
            "answered_labels": [answer.label for answer in answers],
            "answered_scores": np.array([answer[1:3] for answer in answers]),
            "answered_guesses": [answer.guesses for answer in answers],
            "superseded": self.superseded,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        columns = zip(
            state["answered_keys"],
            state["answered_labels"],
            state["answered_scores"].tolist(),
            state["answered_guesses"],
            strict=True,
        )
        answered = {
            key.decode(): Answer(label, confidence, score, tuple(map(Guess._make, guesses)))
            for key, label, (confidence, score), guesses in columns
        }
        earlier = {
            key: [Answer(*row[:3]) for row in rows] for key, rows in state["superseded"].items()
        }
        return cls(answered, earlier)
