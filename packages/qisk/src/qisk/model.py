"""The engine with names on it: features, classes and row ids. All front ends use it."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ._shared.errors import InputError, choose
from ._shared.state import load_state, save_state
from .core.combiner import HEADS
from .core.devices import choose_backend
from .core.engine import Engine
from .core.presets import PRESETS

MAX_CLASSES = 1000
MAX_WAITING = 100_000
_KIND, _VERSION = "qisk model", 1
_VANISHED_AFTER = 200


class Drift(NamedTuple):
    """A jump in the error rate. `row` and `noticed` count the rows learned from before them."""

    row: int
    noticed: int
    error_before: float
    error_after: float
    moved: list[Hashable]


class Model:
    """Maps feature names to columns and labels to class numbers, in order of appearance."""

    def __init__(self, *, preset: str, balanced: bool, device: str, seed: int | None) -> None:
        self.settings: dict[str, Any] = {"preset": preset, "balanced": balanced, "seed": seed}
        self.engine = Engine(
            choose(PRESETS, preset, "preset"),
            choose_backend(device),
            balanced=balanced,
            seed=int(np.random.default_rng().integers(2**32)) if seed is None else seed,
        )
        self.features: dict[Hashable, int] = {}
        self.classes: dict[Hashable, int] = {}
        self.waiting: dict[Hashable, Any] = {}  # rows by id, until their labels come
        self.has_categories = False
        self._vanished: set[int] = set()

    def add_features(self, categorical: Mapping[Hashable, bool]) -> None:
        """Append features, each with whether it holds category codes."""
        self.features |= {name: i for i, name in enumerate(categorical, len(self.features))}
        self.engine.add_features(list(categorical.values()))
        self.has_categories |= any(categorical.values())

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """(n, K) in the order of `classes`; K is 0 before the first label."""
        if not self.classes or not len(X):
            return np.zeros((len(X), len(self.classes)))
        return self.engine.predict(np.ascontiguousarray(X, float))

    def learn(self, X: np.ndarray, labels: Iterable[Hashable]) -> np.ndarray:
        """Learn from rows in order. Returns each one's probabilities from just before its label."""
        y = np.array([self._code(label) for label in labels], np.int64)
        before = self.engine.rows_ // _VANISHED_AFTER
        p = self.engine.learn(np.ascontiguousarray(X, float), y)
        if self.engine.rows_ // _VANISHED_AFTER > before:
            self._warn_of_vanished()
        return p

    def hold(self, row_id: Hashable, row: Any) -> None:
        """Keep a row until its label comes."""
        self.waiting[row_id] = row
        if len(self.waiting) > MAX_WAITING:
            del self.waiting[next(iter(self.waiting))]

    @property
    def drifts(self) -> list[Drift]:
        names = list(self.features)
        return [
            Drift(a, b, c, d, [names[j] for j in moved])
            for a, b, c, d, moved in self.engine.drifts_
        ]

    @property
    def importances(self) -> dict[Hashable, float]:
        shares = zip(self.features, self.engine.importances().tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    @property
    def head_weights(self) -> dict[str, float]:
        return dict(zip(HEADS, self.engine.combiner_.weights_.tolist(), strict=True))

    def save(self, path: Path, **more: Any) -> None:
        """Write the model, and `more` plain data beside it."""
        waiting = [[key, list(row.items())] for key, row in self.waiting.items()]
        state = {
            "settings": self.settings,
            "features": list(self.features),
            "classes": list(self.classes),
            "waiting": waiting,
            "engine": self.engine.state_dict(),
            "more": more,
        }
        try:
            save_state(path, state, kind=_KIND, version=_VERSION, compress=True)
        except TypeError as error:
            raise InputError(f"{error} Use text or numbers as names, labels and ids.") from None

    @classmethod
    def load(cls, path: Path, *, device: str = "cpu") -> tuple[Self, dict[str, Any]]:
        """The model, and what was saved beside it."""
        state = load_state(path, kind=_KIND, version=_VERSION)
        model = cls(**state["settings"], device=device)
        model.features = {_hashable(name): i for i, name in enumerate(state["features"])}
        model.classes = {_hashable(label): i for i, label in enumerate(state["classes"])}
        model.waiting = {_hashable(key): dict(_hashable(row)) for key, row in state["waiting"]}
        model.engine.load_state_dict(state["engine"])
        model.has_categories = bool(model.engine.categorical_.any())
        return model, state["more"]

    def _code(self, label: Hashable) -> int:
        if label not in self.classes:
            if len(self.classes) >= MAX_CLASSES:
                raise InputError(f"There are over {MAX_CLASSES:,} classes. Is the target a number?")
            self.classes[label] = len(self.classes)
            self.engine.add_class()
        return self.classes[label]

    def _warn_of_vanished(self) -> None:
        present = np.isfinite(self.engine.X_[-5 * _VANISHED_AFTER :])
        lately = present[-_VANISHED_AFTER:].any(0)
        self._vanished -= set(np.flatnonzero(lately).tolist())
        usual = present[:-_VANISHED_AFTER].sum(0) > len(present[:-_VANISHED_AFTER]) / 2
        for j in set(np.flatnonzero(usual & ~lately).tolist()) - self._vanished:
            self._vanished.add(j)
            warnings.warn(
                f"The feature {list(self.features)[j]!r} has been missing for {_VANISHED_AFTER} "
                "rows. The model goes on without it.",
                stacklevel=4,
            )


def _hashable(value: Any) -> Any:
    """JSON gives tuples back as lists."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
