"""The classifier that a user holds: told the classes, it labels images and learns as it goes."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._shared.errors import InputError
from .._shared.state import load_state, save_state, uninterrupted
from .._shared.vision.embedder import Embedder, batched
from .._shared.vision.images import UnreadableImage
from ..encoders import default_encoder
from ..examples import labelled_photos
from ..image_sets import StoredSet, as_raw, noise_embeddings
from ..maths import unit
from ..methods import Method, create_method
from ..methods.exemplars import misfits
from ..methods.plus import CostaPlus
from ..prompts import DEFAULT_TEMPLATES, text_prototypes
from ..task import Answers
from ..vocabulary import vocabulary_for
from .inputs import Item, as_batch, as_images, photo_items, stored_items
from .knowledge import UNKNOWN_NAME, Knowledge, name_key

_KIND, _VERSION = "costa classifier state", 1
ExampleSource = str | os.PathLike[str] | Mapping[str, Any]


class Label(NamedTuple):
    """One image's answer, as in ``labels.csv``. It is unknown when its score is above 0.5."""

    item: str
    label: str
    confidence: float
    unknown_score: float


class Classifier:
    """Labels images with the given classes or ``unknown``, and improves with no labels.

    Args:
        classes: Class names. They need an encoder that reads text.
        examples: A folder with a folder of photos for each class, or a mapping from class name to
            images. Those under the name ``unknown`` show what to reject.
        reject: Names of things to reject.
        encoder: By default CLIP ViT-B/16 if there are names, else DINOv2-small.
        method: A name, with settings if you like: ``costa-plus:strictness=0.7,views=32``.
        templates: Prompts with ``{}`` for the name.
        descriptions: More sentences for some of the classes.
    """

    def __init__(
        self,
        classes: Sequence[str] = (),
        *,
        examples: ExampleSource | None = None,
        reject: Sequence[str] = (),
        encoder: str | os.PathLike[str] | None = None,
        resolution: int | None = None,
        device: str = "auto",
        method: str = "costa-plus",
        templates: Sequence[str] = DEFAULT_TEMPLATES,
        descriptions: Mapping[str, Sequence[str]] | None = None,
        seed: int = 0,
    ) -> None:
        name = encoder or default_encoder(needs_text=bool(classes or reject))
        self.embedder = Embedder(name, device=device, resolution=resolution)
        self.spec = method
        self.templates = list(templates)
        self.method: Method = create_method(method, {"seed": seed})
        self.knowledge = Knowledge()
        # What earlier runs answered, by content key.
        self.answered: dict[str, tuple[str, float, float]] = {}
        self.superseded: dict[str, list[tuple[str, float, float]]] = {}
        self.uses_encoder = False
        self._noise: np.ndarray | None = None
        self._names: list[str] = []  # the classes that the method was started with
        self._stale = True
        self.add(classes, examples=examples, reject=reject, descriptions=descriptions)

    @property
    def classes(self) -> list[str]:
        return list(self.knowledge.names)

    def add(
        self,
        classes: Sequence[str] = (),
        *,
        examples: ExampleSource | None = None,
        reject: Sequence[str] = (),
        descriptions: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """Add classes, examples or things to reject, keeping what has been learned."""
        if isinstance(classes, str) or isinstance(reject, str):
            raise InputError('Give names as a list, such as ["fox", "deer"].')
        if any(name_key(name) == UNKNOWN_NAME for name in classes):
            raise InputError(
                "A class cannot be called 'unknown', the label of the rest. Rename it."
            )
        known = self.knowledge
        if reject and not (classes or known.text):
            raise InputError("Things to reject can be named only if the classes are. Show them.")
        shown = list(self._example_items(examples)) if examples is not None else []
        if classes or known.text:
            # Embed first, so that a name which cannot be embedded leaves nothing behind.
            draft = Knowledge(list(known.names))
            draft.resolve([*classes, *(name for name, _ in shown)])
            self._describe(
                [n for n in draft.names if n not in known.text], known.text, descriptions
            )
            known.names = draft.names
        self._describe(
            [name for name in reject if name not in known.reject_text], known.reject_text
        )
        self.show(shown)

    def configure(self, **settings: float) -> None:
        """Change `strictness` or `views`, which leave what was learned as it is."""
        name, _, rest = self.spec.partition(":")
        pairs = [pair for pair in rest.split(",") if pair and pair.split("=")[0] not in settings]
        pairs += [f"{key}={value}" for key, value in settings.items()]
        spec = f"{name}:{','.join(pairs)}".rstrip(":")
        checked = create_method(spec)
        self.spec = spec
        for key in settings:
            setattr(self.method, key, getattr(checked, key))

    def add_stored(self, stored: StoredSet) -> None:
        """Take the classes and the noise that a file of embeddings brings along."""
        self._noise = stored.noise
        if stored.text is None or stored.names is None:
            return
        if len(stored.names) != len(stored.text):
            raise InputError(
                f"{stored.path} needs one row of 'text' for each of its 'class_names'."
            )
        names = self.knowledge.resolve(stored.names)
        if UNKNOWN_NAME in names or len(set(names)) < len(names):
            raise InputError(f"{stored.path} repeats a class name or has one called 'unknown'.")
        for name, vector in zip(names, stored.text.astype(np.float32), strict=True):
            self._stale |= name not in self.knowledge.text
            before = self.knowledge.text.setdefault(name, vector)
            if before.shape != vector.shape or unit(before) @ unit(vector) < 0.5:
                raise InputError(f"The state and {stored.path} come from different encoders.")

    def show(self, examples: Sequence[tuple[str, Item]]) -> None:
        """Learn from embedded images whose class (or ``unknown``) is certain."""
        known = self.knowledge
        names = known.resolve(name for name, _ in examples)
        if known.text:
            self._describe([name for name in known.names if name not in known.text], known.text)
        new = {}
        for name, (_, item) in zip(names, examples, strict=True):
            if known.examples.get(item.key, ("",))[0] != name:
                known.examples[item.key], new[item.key] = (name, item.embedding), item.name
        if new:
            if not known.text:  # a class whose examples all moved has been renamed or merged
                shown = {name for name, _ in known.examples.values()}
                known.names = [name for name in known.names if name in shown]
            self._stale = True
            self._point_out_misfits(new)

    def classify(self, images: Any) -> list[Label]:
        """Label images in order, learning from them. An unreadable one is skipped with a warning.

        `images` is a folder, or any number of paths, PIL images, arrays or tensors.
        """
        return [label for _, label in self.label(self._readable(images))]

    def relabel(self, images: Any) -> list[Label]:
        """Label images again with all that has been learned since, and learn nothing."""
        return [label for _, label in self.label(self._readable(images), again=True)]

    def embed(self, images: Any) -> Iterator[Item | UnreadableImage]:
        """The images as items for `label`."""
        self.uses_encoder = True
        return photo_items(self.embedder, as_images(images))

    def label(self, items: Iterable[Item], *, again: bool = False) -> Iterator[tuple[Item, Label]]:
        """Yield each item with its answer. One in `answered` keeps it, and teaches nothing."""
        method = self.ready(second_pass=again)
        names = [*self._names, UNKNOWN_NAME]
        for group in batched(items, method.batch_size):
            fresh = [item for item in group if again or item.key not in self.answered]
            found: dict[int, tuple[str, float, float]] = {}
            if fresh:
                label, confidence, score, _ = self._answer(method, fresh, again)
                for i, item in enumerate(fresh):
                    found[id(item)] = names[label[i]], float(confidence[i]), float(score[i])
            for item in group:
                answer = found.get(id(item)) or self.answered[item.key]
                if told := self.knowledge.examples.get(item.key):
                    answer = told[0], 1.0, float(told[0] == UNKNOWN_NAME)
                yield item, Label(item.name, *answer)

    def note(self, item: Item, label: Label) -> None:
        """Mark an item as done. Earlier answers stay, or an old output would look edited."""
        before = self.answered.get(item.key)
        if before and before[0] != label.label:
            self.superseded.setdefault(item.key, []).append(before)
        self.answered[item.key] = label[1:]

    def is_edited(self, item: Item, label: str, confidence: float) -> bool:
        """Whether a row of one of our outputs has another label than we wrote there."""
        if item.key not in self.answered:
            return False
        earlier, latest = self.superseded.get(item.key, []), self.answered[item.key]
        if name_key(latest[0]) == name_key(label):
            return False
        # The confidence tells which output the row is from: the latest, or one that said `label`.
        gaps = [abs(c - confidence) for name, c, _ in earlier if name_key(name) == name_key(label)]
        return not gaps or abs(latest[1] - confidence) < min(gaps)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the classes and all that was learned to one file, which holds no code."""
        method, answers = self.ready(), self.answered.values()
        state = {
            "encoder": self.embedder.name,
            "resolution": self.embedder.resolution,
            "fingerprint": self.embedder.fingerprint if self.uses_encoder else None,
            "method": self.spec,
            "templates": self.templates,
            "knowledge": self.knowledge.state_dict(),
            "noise": self._noise,
            "learned": method.state_dict(),
            "answered_keys": np.array(list(self.answered), "S32"),
            "superseded": self.superseded,
            "answered_labels": [label for label, _, _ in answers],
            "answered_scores": np.array([answer[1:] for answer in answers]),
        }
        save_state(Path(path), state, kind=_KIND, version=_VERSION)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        encoder: str | os.PathLike[str] | None = None,
        resolution: int | None = None,
        device: str = "auto",
        method: str | None = None,
    ) -> Self:
        """Go on from `save`. Name the `encoder` if it has moved, the `method` for new settings."""
        state = load_state(Path(path), kind=_KIND, version=_VERSION)
        self = cls(
            encoder=encoder or state["encoder"],
            resolution=resolution or state["resolution"],
            device=device,
            method=method or state["method"],
            templates=state["templates"],
        )
        if type(self.method) is not type(create_method(state["method"])):
            raise InputError(
                f"{path} was learned by {state['method']}. Use it, or a new state file."
            )
        self.uses_encoder = state["fingerprint"] is not None
        if self.uses_encoder and state["fingerprint"] != self.embedder.fingerprint:
            size = f" at {state['resolution']} pixels" if state["resolution"] else ""
            raise InputError(
                f"{path} was learned with another encoder or resolution: {state['encoder']}{size}. "
                "Use that one, or a new state file."
            )
        self.knowledge, self._noise = Knowledge.from_state(state["knowledge"]), state["noise"]
        self.ready().load_state_dict(state["learned"])
        columns = (
            state["answered_keys"],
            state["answered_labels"],
            state["answered_scores"].tolist(),
        )
        self.answered = {k.decode(): (name, *pair) for k, name, pair in zip(*columns, strict=True)}
        self.superseded = state["superseded"]
        return self

    def _answer(self, method: Method, items: list[Item], again: bool) -> Answers:
        batch = as_batch(items)
        if batch.features.shape[1] != self._width:
            raise InputError(
                f"The images have {batch.features.shape[1]} dimensions and the classes have "
                f"{self._width}. Embed both with one encoder."
            )
        with uninterrupted():
            return (
                method.revisit(batch)
                if again and isinstance(method, CostaPlus)
                else method.step(batch)
            )

    def ready(self, *, second_pass: bool = False) -> Method:
        """The method, brought up to date with the classes."""
        if second_pass and not isinstance(self.method, CostaPlus):
            raise InputError("Only costa-plus has a second pass.")
        if not self._stale:
            return self.method
        known, method = self.knowledge, self.method
        if not known.names:
            raise InputError("There are no classes yet. Name them with --classes or --examples.")
        if not isinstance(method, CostaPlus):
            if self._names:
                raise InputError("Only costa-plus takes new classes or examples after it started.")
            if known.reject_text or any(n == UNKNOWN_NAME for n, _ in known.examples.values()):
                raise InputError("Only costa-plus takes things to reject.")
        parts: dict[str, Any] = {}
        if self.uses_encoder:
            parts = {
                "embedder": self.embedder,
                "noise": cache(partial(noise_embeddings, self.embedder)),
                "vocabulary": vocabulary_for(self.embedder) if known.text else None,
                "templates": self.templates if known.text else (),
            }
        elif self._noise is not None:
            parts = {"noise": partial(as_raw, self._noise)}
        task = known.task(**parts)
        learned = method.state_dict() if self._names else None
        method.start(task)
        if learned and isinstance(method, CostaPlus):
            method.carry_over(learned, self._names)
        self._names, self._width, self._stale = list(known.names), task.prototypes.shape[1], False
        return method

    def _describe(
        self,
        names: list[str],
        into: dict[str, np.ndarray],
        descriptions: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if names:
            vectors = text_prototypes(self.embedder, names, self.templates, descriptions)
            into.update(zip(names, vectors, strict=True))
            self.uses_encoder = self._stale = True

    def _readable(self, images: Any) -> Iterator[Item]:
        return _skip_unreadable(self.embed(images))

    def _example_items(self, examples: ExampleSource) -> Iterator[tuple[str, Item]]:
        if isinstance(examples, Mapping):
            for name, images in examples.items():
                yield from ((name, item) for item in self._readable(images))
        elif Path(examples).is_file():
            stored = StoredSet.load(Path(examples))
            yield from zip(stored.label_names(), stored_items(stored), strict=True)
        else:
            paths, names = labelled_photos(Path(examples))
            name_of = dict(zip(map(str, paths), names, strict=True))
            yield from ((name_of[item.name], item) for item in self._readable(paths))

    def _point_out_misfits(self, new: Mapping[str, str]) -> None:
        shown = {k: v for k, v in self.knowledge.examples.items() if v[0] != UNKNOWN_NAME}
        names, labels = np.unique([name for name, _ in shown.values()], return_inverse=True)
        if len(names) < 2:
            return
        odd = misfits(unit(np.stack([x for _, x in shown.values()])), labels)
        for key, label, is_odd in zip(shown, labels, odd, strict=True):
            if is_odd and key in new:
                warnings.warn(
                    f"The example {new[key]} is unlike the others of '{names[label]}'. Check it.",
                    stacklevel=4,
                )


def _skip_unreadable(results: Iterable[Item | UnreadableImage]) -> Iterator[Item]:
    for result in results:
        if isinstance(result, UnreadableImage):
            warnings.warn(f"{result} Skipped.", stacklevel=4)
        else:
            yield result
