"""A model in the middle of a user's stream, with all that is needed to stop and go on."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from .._shared.errors import InputError, choose
from ..categories import one_hot
from ..model import Model
from ..table.schema import Schema
from .place import Place
from .tally import Tally

METHODS = {"qisk": "default", "qisk-fast": "fast", "qisk-paper": ""}
MAX_FILES = 400
Answer = tuple[str | None, float | None]


class PaperModel:
    """The paper's method behind `Model`'s verbs. Its categories are those of its first window."""

    def __init__(self, categorical: list[bool], seed: int) -> None:
        from ..paper import PaperQISK

        self._model, self._categorical = PaperQISK(seed=seed), categorical
        self._first: list[tuple[np.ndarray, str]] = []
        self.classes: dict[Any, int] = {}

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        if self._model.classes_:
            return self._model.predict_proba(one_hot(X, self._categorical, self._known))
        counts = np.bincount([self.classes[label] for _, label in self._first])
        return np.tile(counts / max(counts.sum(), 1), (len(X), 1))

    def learn(self, X: np.ndarray, labels: Sequence[str]) -> None:
        for label in labels:
            self.classes.setdefault(label, len(self.classes))
        if not self._model.classes_:
            self._first += zip(X, labels, strict=True)
            if len(self._first) < self._model.window:
                return
            X, labels = np.array([x for x, _ in self._first]), [label for _, label in self._first]
            self._known: np.ndarray = X
        self._model.partial_fit(one_hot(X, self._categorical, self._known), labels)


class Session:
    """Predicts rows, holds their labels back until a batch is full, and keeps the score."""

    DEFAULTS: ClassVar[dict[str, Any]] = {
        "method": "qisk",
        "label_batch": 1,
        "balanced": False,
        "seed": 0,
    }

    def __init__(self, schema: Schema, settings: dict[str, Any], *, device: str) -> None:
        self.schema, self.settings = schema, settings
        self.model: Model | PaperModel
        if preset := choose(METHODS, settings["method"], "method"):
            self.model = Model(
                preset=preset, balanced=settings["balanced"], device=device, seed=settings["seed"]
            )
            self.model.add_features(dict(zip(schema.features, schema.categorical, strict=True)))
        elif settings["balanced"] or device not in ("auto", "cpu"):
            raise InputError("qisk-paper has no --balanced and no --device. Use --method qisk.")
        else:
            self.model = PaperModel(schema.categorical, settings["seed"])
        self.spellings: dict[str, str] = {}
        self.last_label: str | None = None
        self.batch_rows = 0  # predicted since labels were last revealed
        self.held_X = np.zeros((0, len(schema.features)))
        self.held_labels: list[str] = []
        self.files: list[Place] = []

    def turn_to(self, index: int | None) -> None:
        """Make one of `files` the current one, or a new one. Rows are scored file by file."""
        self.files.append(Place() if index is None else self.files.pop(index))
        del self.files[:-MAX_FILES]

    @property
    def place(self) -> Place:
        return self.files[-1]

    @property
    def tally(self) -> Tally:
        return self.place.tally

    def add_features(self, added: Mapping[Hashable, bool]) -> None:
        """Take on the columns that a later file adds."""
        if added and isinstance(self.model, Model):
            self.model.add_features(added)
            self.held_X = np.pad(self.held_X, ((0, 0), (0, len(added))), constant_values=np.nan)

    def step(self, X: np.ndarray, labels: Sequence[tuple[str, str] | None]) -> list[Answer]:
        """Answer rows (n, d) in order. A label is its class's key and its spelling."""
        keys = [label[0] if label else None for label in labels]
        for key, spelling in filter(None, labels):
            if key not in self.spellings:
                self._warn_of_case(key)
                self.spellings[key] = spelling
        answers: list[Answer] = []
        size = self.settings["label_batch"]
        if size == 1 and isinstance(self.model, Model):
            for labelled, run in groupby(keys, lambda key: key is not None):
                part = list(run)
                rows = X[len(answers) : len(answers) + len(part)]
                p = self.model.learn(rows, part) if labelled else self.model.predict_proba(rows)
                answers += self._score(p, part, at_once=True)
            return answers
        while len(answers) < len(keys):
            part = keys[len(answers) : len(answers) + size - self.batch_rows]
            rows = X[len(answers) : len(answers) + len(part)]
            answers += self._score(self.model.predict_proba(rows), part, at_once=False)
            self.held_X = np.vstack([self.held_X, rows[[key is not None for key in part]]])
            self.held_labels += [key for key in part if key is not None]
            self.batch_rows = (self.batch_rows + len(part)) % size
            if not self.batch_rows and self.held_labels:
                self.model.learn(self.held_X, self.held_labels)
                self.last_label, self.held_X, self.held_labels = self.held_labels[-1], X[:0], []
        return answers

    def _score(self, p: np.ndarray, keys: Sequence[str | None], *, at_once: bool) -> list[Answer]:
        classes = [str(key) for key in self.model.classes]
        answers: list[Answer] = []
        for row, key in zip(p.tolist(), keys, strict=True):
            best = max(row, default=0)
            guess = classes[row.index(best)] if best else None
            answers.append((None, None) if guess is None else (self.spellings[guess], best))
            self.tally.add(key, guess, self.last_label)
            if at_once and key is not None:
                self.last_label = key
        return answers

    def _warn_of_case(self, key: str) -> None:
        if twin := next((old for old in self.spellings if old.casefold() == key.casefold()), None):
            warnings.warn(f"The labels {twin!r} and {key!r} count as two classes.", stacklevel=2)

    def save(self, path: Path) -> None:
        assert isinstance(self.model, Model)
        state = {name: value for name, value in vars(self).items() if name != "model"}
        state.update(schema=asdict(self.schema), files=[asdict(place) for place in self.files])
        self.model.save(path, session=state)

    @classmethod
    def load(cls, path: Path, device: str) -> Self:
        model, more = Model.load(path, device=device)
        if "session" not in more:
            raise InputError(f"{path} was saved from Python and has no columns. Start a new state.")
        state = more["session"]
        session = cls(Schema(**state.pop("schema")), state["settings"], device=device)
        files = [Place(**{**place, "tally": Tally(**place["tally"])}) for place in state["files"]]
        vars(session).update(state, model=model, files=files)
        session.schema.notes = []
        return session
