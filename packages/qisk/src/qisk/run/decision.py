"""Chooses a class by a threshold on its probability."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._shared.errors import InputError
from .._shared.tables import label_key
from ..core.engine import Answers

_POSITIVE = ("1", "true", "yes", "positive")


class Threshold(NamedTuple):
    """Predict the class `label` whenever its probability reaches `level`."""

    label: str | None
    level: float

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        """From ``CLASS=P``, or from ``P`` alone where a class is 1, true or yes."""
        label, _, level = text.rpartition("=")
        try:
            threshold = cls(label_key(label) or None, float(level))
        except ValueError:
            threshold = cls(None, np.nan)
        if not 0 < threshold.level < 1:
            raise InputError(f"--threshold takes CLASS=P, such as fraud=0.2, not {text!r}.")
        return threshold

    def find(self, classes: Mapping[Any, int]) -> int | None:
        """The class's number, if it has occurred."""
        if self.label is not None:
            return classes.get(self.label)
        found = next((k for name, k in classes.items() if name.lower() in _POSITIVE), None)
        if found is None and len(classes) > 1:
            example = f"{list(classes)[-1]}={self.level:g}"
            raise InputError(f"Say which class the threshold is for: --threshold '{example}'.")
        return found

    def apply(self, answers: Answers, classes: Mapping[Any, int]) -> Answers:
        """The class where it reaches the level, and elsewhere the likeliest of the others."""
        k = self.find(classes)
        if k is None or len(classes) < 2:
            return answers
        others = np.where(np.arange(len(classes)) == k, -1, answers.p)
        choices = np.where(answers.p[:, k] >= self.level, k, others.argmax(1))
        # With no other class seen yet, or none at all, there was nothing to decide.
        had_choice = (answers.p > 0).sum(1) > 1
        return Answers(answers.p, np.where(had_choice, choices, answers.choices))
