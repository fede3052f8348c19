"""Keeps a method in step with what is known of the classes, and labels embedded images with it."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._shared.errors import InputError, argument, choose
from ..._shared.review.log import Entry
from ..._shared.state import uninterrupted
from ..._shared.threads import one_thread
from ..._shared.vision.loader import batched
from ...inputs.encoders import Encoders
from ...inputs.image_sets import StoredSet
from ...inputs.items import Item, as_batch
from ...inputs.tasks import Supply, Wording, build_task, stack
from ...maths import softmax, unit
from ...methods import Method
from ...methods.plus import CostaPlus
from ...names import EMPTY_NAME, UNKNOWN_NAME
from ...task import Answers, Task
from ..labels import Guess, Label
from ..supervision.definitions import Knowledge
from ..supervision.editing import Classes
from .events import Events
from .history import Answer, History

# Guesses that are kept for every image, for the review.
GUESSES = 3
# A confidence of 1 marks the user's own labels, also in the history.
_MOST_CONFIDENT = 0.9999
# A second pass learns nothing, so it can take more at once, which is several times as fast.
_SECOND_PASS_BATCH = 2048


class Sighting(NamedTuple):
    """A photo, for the records. `subjects` has the label of each, by its key."""

    item: str
    camera: str
    taken: str
    subjects: dict[str, str]


class Labeller:
    """Holds the classes, the method and the earlier answers. `Classifier` and the CLI use it.

    Attributes:
        log: Every check that was made or undone.
        sightings: Every photo that was labelled, by its key.
        runs: What the command was given for each folder of photos, the latest last.
    """

    def __init__(self, classes: Classes, method: Method) -> None:
        self.classes = classes
        self.method = method
        self.history = History()
        self.log: list[Entry] = []
        self.sightings: dict[str, Sighting] = {}
        self.runs: dict[str, dict[str, Any]] = {}
        self.events = Events()  # kept between calls, so that a burst may come a frame at a time
        self.noise: np.ndarray | None = None
        self.appearance_width: int | None = None  # settled when the method first starts
        self.seed_is_known = True
        self.task: Task | None = None
        self._started_with: list[str] = []

    @property
    def knowledge(self) -> Knowledge:
        return self.classes.knowledge

    @property
    def encoders_in_use(self) -> Encoders:
        """The encoders, less the second if the method gets no second view."""
        encoders = self.classes.encoders
        return Encoders(encoders.main) if self.appearance_width == 0 else encoders

    def draft(self) -> "Labeller":
        """Return a copy that can take checks and renamings, and leave this one as it is."""
        draft = copy.copy(self)
        draft.classes, draft.method = copy.copy(self.classes), copy.copy(self.method)
        draft.classes.knowledge, draft.classes.changed = self.knowledge.copy(), True
        draft.history = History(dict(self.history.answered), dict(self.history.superseded))
        return draft

    def batch_size(self, *, again: bool) -> int:
        return _SECOND_PASS_BATCH if again else self.method.batch_size

    def note(self, label: Label) -> None:
        """Mark a photo as done, and enter it in the records."""
        self.history.note_all(label)
        self.sight(label)

    def sight(self, label: Label) -> None:
        subjects = {each.key: each.label for each in label.boxes or [label]}
        if label.is_empty and not label.boxes:
            subjects = {label.key: EMPTY_NAME}
        self.sightings[label.photo] = Sighting(label.item, label.station, label.taken, subjects)

    def example(self, key: str) -> Item:
        """An example as an item, for a check on a photo that is not at hand."""
        if key not in self.knowledge.examples:
            raise InputError("That check is of an earlier card. Classify that card again first.")
        _, embedding, appearance = self.knowledge.examples[key]
        return Item(key, key, embedding, StoredSet(Path(), embedding[None, None]), 0, appearance)

    def add_stored(self, stored: StoredSet) -> None:
        """Take the classes, the noise and the second view that a file of embeddings brings."""
        self.noise = stored.noise
        if self.appearance_width is None:
            self.appearance_width = stored.appearance_width
        self.classes.add_stored(stored)

    def rename(self, old: str, new: str) -> None:
        """Rename a class, merge it into another, or make it ``unknown``."""
        if renamed := self.classes.rename(old, new):
            old, new = renamed
            self.history.rename(old, new, is_class=new not in self.knowledge.non_classes)
            self.log = [e._replace(label=new) if e.label == old else e for e in self.log]
            self.sightings = {
                key: s._replace(subjects={k: new if x == old else x for k, x in s.subjects.items()})
                for key, s in self.sightings.items()
            }
            self._started_with = [new if name == old else name for name in self._started_with]

    def configure(self, **settings: float) -> None:
        """Change settings that leave what was learned as it is: `strictness` and `views`."""
        for key in settings:
            choose({setting.name: None for setting in fields(self.method)}, key, "method setting")
        checked = replace(self.method, **settings)  # type: ignore[arg-type]
        for key in settings:
            setattr(self.method, key, getattr(checked, key))

    def ready(self, *, second_pass: bool = False) -> Task:
        """Bring the method up to date with the classes."""
        known, method = self.knowledge, self.method
        is_plus = isinstance(method, CostaPlus)
        if second_pass and not is_plus:
            raise InputError("Only costa-plus has a second pass.")
        if self.task and not self.classes.changed:
            return self.task
        if not known.names:
            raise InputError(
                f"There are no classes yet. Give {argument('classes')} or {argument('examples')}."
            )
        task = self._build_task()
        if not is_plus:
            if self._started_with:
                raise InputError("Only costa-plus takes new classes or examples after it started.")
            if task.reject_text is not None or task.reject_examples is not None:
                raise InputError("Only costa-plus takes things to reject.")
            if len(task.names) == 1 and type(method).__module__.startswith("costa."):
                raise InputError("Only costa-plus takes a single class.")
        if self._started_with and task.appearance_width != self.appearance_width:
            raise InputError("These examples lack the second view that the state was learned with.")
        learned = method.state_dict() if self._started_with else None
        with one_thread():
            method.start(task)
        if learned and isinstance(method, CostaPlus):
            method.carry_over(learned)
        self.task = task
        self.appearance_width = task.appearance_width
        self._started_with = list(known.names)
        self.classes.changed = False
        return task

    def label(
        self, items: Iterable[Item], *, again: bool = False, top: int = 0
    ) -> Iterator[tuple[Item, Label]]:
        """Yield each item with its label. An item that was answered before is not learned again."""
        task = self.ready(second_pass=again)
        count = min(max(top, GUESSES), len(task.names))
        names = {*task.names, *self.knowledge.non_classes}
        for group in batched(items, self.batch_size(again=again)):
            answers = [None if again else self._kept(item, names) for item in group]
            fresh = [i for i, answer in enumerate(answers) if answer is None]
            found = self._answer(task, [group[i] for i in fresh], count, learn=not again)
            for i, answer in zip(fresh, found, strict=True):
                answers[i] = answer
            # An earlier run kept fewer guesses than are asked for now.
            short = [i for i, a in enumerate(answers) if a and len(a.guesses) < count]
            found = self._answer(task, [group[i] for i in short], count, learn=False)
            guesses = {i: answer.guesses for i, answer in zip(short, found, strict=True)}
            for i, (item, kept) in enumerate(zip(group, answers, strict=True)):
                assert kept is not None
                yield (
                    item,
                    self._as_label(item, kept._replace(guesses=guesses.get(i, kept.guesses))),
                )

    def _kept(self, item: Item, names: set[str]) -> Answer | None:
        """Return the answer of an earlier run, unless its class has gone."""
        answer = self.history.answered.get(item.key)
        if answer is None or answer.label not in names:
            return None
        return answer._replace(guesses=tuple(g for g in answer.guesses if g.name in names))

    def _as_label(self, item: Item, answer: Answer) -> Label:
        if told := self.knowledge.examples.get(item.key):
            answer = Answer(told.name, 1.0, float(told.name == UNKNOWN_NAME), answer.guesses)
        label = Label(item.name, answer.label, answer.confidence, answer.unknown_score)
        label.guesses = tuple(sorted(answer.guesses, key=lambda guess: guess.name != answer.label))
        if answer.label != label.closest and answer.label in self.knowledge.names:
            label.guesses = (Guess(answer.label, answer.confidence), *label.guesses[:-1])
        label.key = item.key
        label.taken = item.taken
        label.corrected = told is not None
        return label

    def _answer(self, task: Task, items: list[Item], count: int, *, learn: bool) -> list[Answer]:
        """Return each item's answer. Only the items that show a subject go to the method."""
        answers = [_settled_answer(task, item, count) for item in items]
        asked = [item for item, answer in zip(items, answers, strict=True) if answer is None]
        found = iter(self._ask_method(task, asked, count, learn=learn))
        return [answer or next(found) for answer in answers]

    def _ask_method(
        self, task: Task, items: list[Item], count: int, *, learn: bool
    ) -> list[Answer]:
        if not items:
            return []
        batch, method = as_batch(items), self.method
        check_width(batch.features, task)

        def frozen() -> np.ndarray:
            return softmax(task.logits(batch.features))

        with uninterrupted(), one_thread():
            if learn:
                answers = method.step(batch)
            elif isinstance(method, CostaPlus):
                answers = method.revisit(batch)
            else:
                answers = Answers.decide(frozen(), np.zeros(len(batch)), 1)
        if any(np.shape(column) != (len(batch),) for column in answers[:4]):
            raise InputError(f"{type(method).__name__}.step must give one answer for each image.")
        p = frozen() if answers.probabilities is None else answers.probabilities
        names = [*task.names, UNKNOWN_NAME]  # UNKNOWN is −1
        found = []
        for item, row, label, confidence, score in zip(items, p, *answers[:3], strict=True):
            guesses = _guesses(task, item.presence * row, count)
            confidence = min(confidence, _MOST_CONFIDENT)
            scores = float(item.presence * confidence), float(item.presence * score)
            found.append(Answer(names[label], *scores, guesses))
        return found

    def _build_task(self) -> Task:
        known = self.knowledge
        if self.appearance_width is None:
            self.appearance_width = (
                self.classes.encoders.appearance_width if self.classes.uses_encoder else 0
            )
        taught = {UNKNOWN_NAME, *known.names}  # and not the empty frames
        return build_task(
            known.names,
            text=known.text_rows,
            examples=[e for e in known.examples.values() if e.name in taught],
            embedder=self.classes.encoders.main if self.classes.uses_encoder else None,
            wording=Wording(
                templates=self.classes.templates,
                reject_text=stack(list(known.reject_text.values())),
            ),
            supply=Supply(has_photos=self.noise is None, noise=self.noise),
            appearance_width=self.appearance_width,
        )


def check_width(features: np.ndarray, task: Task) -> None:
    if features.shape[1] != task.prototypes.shape[1]:
        raise InputError(
            f"The images have {features.shape[1]} dimensions and the classes have "
            f"{task.prototypes.shape[1]}. Embed both with one encoder."
        )


def _settled_answer(task: Task, item: Item, count: int) -> Answer | None:
    """Return the answer for an empty frame, a person or a vehicle, with the frozen guesses."""
    if item.settled is None:
        return None
    name, probability = item.settled
    frozen = softmax(task.logits(unit(item.embedding)))
    return Answer(name, probability, 0.0, _guesses(task, (1 - probability) * frozen, count))


def _guesses(task: Task, p: np.ndarray, count: int) -> tuple[Guess, ...]:
    best = np.argsort(-p, kind="stable")[:count]
    return tuple(Guess(task.names[c], float(p[c])) for c in best)
