"""Chooses a class by a threshold on its probability."""

from typing import Any, NamedTuple

import numpy as np

from ._shared.errors import InputError, argument
from .classes import Classes, class_key, from_text

_POSITIVE = ("1", "yes", "positive")


class Threshold(NamedTuple):
    """Predict the class `label` whenever its probability reaches `level`.

    A `label` of None stands for the class that is called 1, true, yes or positive.
    """

    label: Any
    level: float

    @classmethod
    def parse(cls, given: str | float | tuple[Any, float]) -> "Threshold":
        """From a class and a probability, as a pair or as ``CLASS=P``; or from P alone."""
        label: Any
        level: Any
        try:
            if isinstance(given, str):
                text, _, level = given.rpartition("=")
                label = from_text(text) if text else None
            else:
                label, level = given if isinstance(given, tuple | list) else (None, given)
            threshold = cls(label, float(level))
        except (TypeError, ValueError):
            threshold = cls(None, np.nan)
        if not 0 < threshold.level < 1:
            example = "fraud=0.2" if isinstance(given, str) else "('fraud', 0.2)"
            raise InputError(
                f"{argument('threshold')} takes a class and a probability, such as {example}, "
                f"not {given!r}."
            )
        return threshold

    def __str__(self) -> str:
        return f"{self.level:g}" if self.label is None else f"{self.label}={self.level:g}"

    def find(self, classes: Classes) -> int | None:
        """The class's number, if it has occurred."""
        if self.label is not None:
            return classes.find(self.label)
        keys = [str(class_key(name)).lower() for name in classes.names]
        found = next((k for k, key in enumerate(keys) if key in _POSITIVE), None)
        if found is None and len(classes) > 1:
            example = self._replace(label=classes.names[-1])
            raise InputError(f"Say which class {argument('threshold')} is for, as in '{example}'.")
        return found

    def apply(self, p: np.ndarray, choices: np.ndarray, classes: Classes) -> np.ndarray:
        """The class where it reaches the level, and elsewhere the likeliest of the others."""
        k = self.find(classes)
        if k is None or len(classes) < 2:
            return choices
        others = np.where(np.arange(len(classes)) == k, -1, p)
        decided = np.where(p[:, k] >= self.level, k, others.argmax(1))
        # With no other class seen yet, or none at all, there was nothing to decide.
        had_choice = (p > 0).sum(1) > 1
        return np.where(had_choice, decided, choices)
