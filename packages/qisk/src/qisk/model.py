"""The engine with names on it: features, classes and row ids. All front ends use it."""

import warnings
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ._shared.errors import InputError, choose
from ._shared.state import load_state, save_state
from .core import ledger
from .core.combiner import HEADS
from .core.devices import choose_backend
from .core.engine import Answers, Engine
from .core.late import LATE_HEADS
from .core.ledger import MAX_WAITING
from .core.pace import PROMPT_ROWS
from .core.presets import PRESETS

MAX_CLASSES = 1000
_KIND = "qisk model"
_VERSION = 2
_FAULTS = {
    "vanished": "has been missing lately",
    "stuck": "is stuck at one value",
    "shift": "has shifted",
    "scale": "has changed its scale",
    "flipped": "now points to the labels the other way round",
}


class Drift(NamedTuple):
    """A jump in the error rate. `row` and `noticed` count the rows learned from before them."""

    row: int
    noticed: int
    error_before: float
    error_after: float
    moved: list[Hashable]


class Alert(NamedTuple):
    """A fault in one feature, `noticed` after so many rows, labelled or not.

    Its `kind` is ``vanished``, ``stuck``, ``shift``, ``scale`` or ``flipped``.
    """

    noticed: int
    kind: str
    feature: Hashable

    def __str__(self) -> str:
        return f"The feature {self.feature!r} {_FAULTS[self.kind]}."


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
        self.waiting: OrderedDict[Hashable, Any] = OrderedDict()  # rows by id, until labelled
        self.backlog = 0  # rows known to wait for labels since the last one was learned
        self.has_categories = False
        self.warns = True  # of a vanished feature; a front end that shows alerts turns it off
        self._alerts_taken = 0
        self._dropped = 0

    def add_features(self, categorical: Mapping[Hashable, bool]) -> None:
        """Append features, each with whether it holds category codes."""
        self.features |= {name: i for i, name in enumerate(categorical, len(self.features))}
        self.engine.add_features(list(categorical.values()))
        self.has_categories |= any(categorical.values())

    def raise_no_alerts(self, features: Iterable[Hashable]) -> None:
        """For features that are meant to move, such as a date."""
        self.engine.watch_.ignore([self.features[name] for name in features])

    def predict(self, X: np.ndarray) -> Answers:
        """Probabilities (n, K) in the order of `classes`, and choices. K is 0 before any label."""
        late = self.backlog > PROMPT_ROWS
        answers = self.engine.predict(np.ascontiguousarray(X, float), late=late)
        self._warn_of_vanished()
        return answers

    def learn(
        self, X: np.ndarray, labels: Iterable[Hashable], *, first_sight: bool = False
    ) -> Answers:
        """Learn from rows in order. Returns each one's answer from just before its label."""
        y = np.array([self.code(label) for label in labels], np.int64)
        self.backlog = 0
        answers = self.engine.learn(np.ascontiguousarray(X, float), y, first_sight=first_sight)
        self._warn_of_vanished()
        return answers

    def code(self, label: Hashable) -> int:
        """A class's number. One that is new gets the next."""
        if label not in self.classes:
            if len(self.classes) >= MAX_CLASSES:
                raise InputError(f"There are over {MAX_CLASSES:,} classes. Is the target a number?")
            self.classes[label] = len(self.classes)
            self.engine.add_class()
        return self.classes[label]

    def hold(self, row_id: Hashable, row: Any) -> None:
        """Keep a row until its label comes."""
        self.waiting[row_id] = row
        self.backlog += 1
        if len(self.waiting) > MAX_WAITING:
            self.waiting.popitem(last=False)
            if self._dropped % MAX_WAITING == 0:
                warnings.warn(
                    f"Over {MAX_WAITING:,} rows wait for labels, so the oldest are forgotten.",
                    stacklevel=3,
                )
            self._dropped += 1

    @property
    def drifts(self) -> list[Drift]:
        names = list(self.features)
        return [
            Drift(row, noticed, before, after, [names[j] for j in moved])
            for row, noticed, before, after, moved in self.engine.drifts_
        ]

    @property
    def alerts(self) -> list[Alert]:
        names = list(self.features)
        return [Alert(noticed, kind, names[j]) for noticed, kind, j in self.engine.watch_.alerts_]

    def take_alerts(self) -> list[Alert]:
        """Those raised since the last call."""
        new = self.engine.watch_.raised_ - self._alerts_taken
        self._alerts_taken += new
        return self.alerts[-new:] if new else []

    @property
    def importances(self) -> dict[Hashable, float]:
        shares = zip(self.features, self.engine.importances().tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    @property
    def head_weights(self) -> dict[str, float]:
        """The weights of the heads that answer at present."""
        if self.engine.is_late:
            return dict(zip(LATE_HEADS, self.engine.late_.weights_.tolist(), strict=True))
        return dict(zip(HEADS, self.engine.combiner_.weights_.tolist(), strict=True))

    def state_dict(self, **more: Any) -> dict[str, Any]:
        """The model as plain data and arrays, with `more` beside it."""
        return {
            "settings": self.settings,
            "features": list(self.features),
            "classes": list(self.classes),
            "waiting": [[key, list(row.items())] for key, row in self.waiting.items()],
            "backlog": self.backlog,
            "engine": self.engine.state_dict(),
            "more": more,
        }

    def save(self, path: Path) -> None:
        write_state(path, self.state_dict())

    @classmethod
    def load(cls, path: Path, *, device: str = "cpu") -> tuple[Self, dict[str, Any]]:
        """The model, and what was saved beside it."""
        state = load_state(path, kind=_KIND, version=_VERSION)
        model = cls(**state["settings"], device=device)
        if "backlog" not in state:
            _from_version_1(state, model.engine)
        model.features = {_hashable(name): i for i, name in enumerate(state["features"])}
        model.classes = {_hashable(label): i for i, label in enumerate(state["classes"])}
        model.waiting.update(
            (_hashable(key), dict(_hashable(row))) for key, row in state["waiting"]
        )
        model.backlog = state["backlog"]
        model.engine.load_state_dict(state["engine"])
        model.has_categories = bool(model.engine.categorical_.any())
        model.take_alerts()
        return model, state["more"]

    def _warn_of_vanished(self) -> None:
        if not self.warns or self.engine.watch_.raised_ == self._alerts_taken:
            return
        for alert in self.take_alerts():
            if alert.kind == "vanished":
                warnings.warn(f"{alert} The model goes on without it.", stacklevel=4)


def write_state(path: Path, state: Mapping[str, Any]) -> None:
    """Write what `Model.state_dict` gave."""
    try:
        save_state(path, state, kind=_KIND, version=_VERSION, compress=True)
    except TypeError as error:
        raise InputError(f"{error} Use text or numbers as names, labels and ids.") from None


@cache
def warm_up(*, late: bool) -> None:
    """Load the compiled code, which would otherwise hold up the first rows that need it."""
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = (X[:, 0] > 0).tolist()
    model = Model(preset="fast", balanced=False, device="cpu", seed=0)
    model.add_features({"a": False, "b": False})
    model.learn(X, y)
    for rows in (1, 60, 100) if late else (1,):
        model.predict(X[:rows])
        model.learn(X[:rows], y[:rows])
    model.predict(X[:1])


def _from_version_1(state: dict[str, Any], fresh: Engine) -> None:
    """Version 1 had another ledger, and no history, watch or late heads. Those start empty."""
    saved = state["engine"]
    state["backlog"] = 0
    saved["ledger_"] = ledger.from_version_1(saved["ledger_"]["waiting"], saved["rows_"])
    fresh.add_features(saved["categorical_"])


def _hashable(value: Any) -> Any:
    """JSON gives tuples back as lists."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
