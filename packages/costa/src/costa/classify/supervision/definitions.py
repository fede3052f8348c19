"""The definitions of the classes, as embeddings of names and examples. A state saves them."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._shared.errors import InputError
from ..._shared.names import NameIndex, name_key
from ..._shared.tables import clean_name, label_key
from ...inputs.tasks import Example, stack
from ...names import EMPTY_NAME, PERSON_NAME, UNKNOWN_NAME, VEHICLE_NAME


@dataclass
class Knowledge:
    """Classes by name and by example, and things to reject by name and by example.

    Attributes:
        text: Each class's text embedding, by its name; empty where examples alone describe them.
        examples: The examples and corrections, by their content's key.
        other_names: Synonyms of a class. They go into its prompts, and are accepted in files.
        former_names: The current name of each renamed or merged class. An old name is accepted in
            files, but is not put into prompts.
        coined: The classes that a correction made. Such a class goes with its last example.
        corrected: The keys of the examples that are corrections or confirmations.
        corrected_items: The key that each corrected path had, since another card reuses paths.
        text_is_stored: Whether `text` came from a file, and so cannot be embedded anew.
        fixed_camera: Whether the photos are of fixed cameras. ``empty`` is then no class.
    """

    names: list[str] = field(default_factory=list)
    text: dict[str, np.ndarray] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)
    reject_text: dict[str, np.ndarray] = field(default_factory=dict)
    other_names: dict[str, list[str]] = field(default_factory=dict)
    descriptions: dict[str, list[str]] = field(default_factory=dict)
    former_names: dict[str, str] = field(default_factory=dict)
    coined: set[str] = field(default_factory=set)
    corrected: set[str] = field(default_factory=set)
    corrected_items: dict[str, str] = field(default_factory=dict)
    text_is_stored: bool = False
    fixed_camera: bool = False

    def copy(self) -> "Knowledge":
        """Return a draft to change, so that a change which fails leaves nothing behind."""
        return Knowledge(**{name: copy.copy(value) for name, value in vars(self).items()})

    @property
    def non_classes(self) -> tuple[str, ...]:
        """The labels that a user may give without making a class."""
        others = (EMPTY_NAME, PERSON_NAME, VEHICLE_NAME) if self.fixed_camera else ()
        listed = set(map(name_key, self.names)) if others else ()
        return UNKNOWN_NAME, *(name for name in others if name not in listed)

    def free_name(self, name: str) -> None:
        """Let the name of a class that was renamed, merged or dropped make a class again."""
        key = name_key(name)
        self.former_names = {k: v for k, v in self.former_names.items() if name_key(k) != key}

    def index(self, *, without: Collection[str] = ()) -> NameIndex:
        """Return the label that each accepted spelling means, `without` some non-classes."""
        index = NameIndex()
        for old, new in self.former_names.items():
            index.add(old, new)
        for name, others in self.other_names.items():
            for other in others:
                index.add(other, name)
        for name in (*(name for name in self.non_classes if name not in without), *self.names):
            index.add(name)
        return index

    def resolve(
        self, names: Iterable[str], *, retyped: bool = False, listed: bool = False
    ) -> list[str]:
        """Return each name as it was first spelled. A new name becomes a class.

        With `retyped`, a spreadsheet may have turned a class ``911`` into ``911.0``. Names that
        are `listed` as classes may include people and vehicles, which only a detector finds else.
        """
        index = self.index(without=(PERSON_NAME, VEHICLE_NAME) if listed else ())
        numbers = {label_key(name): name for name in self.names} if retyped else {}
        resolved = []
        for name in names:
            if not name_key(name):
                raise InputError(f"{name!r} cannot be a class's name. Use letters or digits.")
            if not (label := index.get(name) or numbers.get(label_key(name))):
                self.names.append(label := clean_name(name))
                index.add(label)
            resolved.append(label)
        return resolved

    def drop_abandoned(self, *, by_name: bool) -> None:
        """Remove each class that was defined by examples alone, and has none left."""
        shown = {example.name for example in self.examples.values()}
        for name in list(self.names):
            if name not in shown and (name in self.coined or not by_name):
                self._forget(name)

    def rename(self, old: str, new: str) -> None:
        """Call the class `old` by the name `new`, which may be another class's, or ``unknown``."""
        if new not in (*self.names, *self.non_classes):
            self.names.insert(self.names.index(old), new)
            for column in (self.other_names, self.descriptions):
                if old in column:
                    column[new] = column[old]
            if self.text_is_stored and old in self.text:
                self.text[new] = self.text[old]
        self.remove_class(old, new)
        self.former_names[old] = new

    def remove_class(self, old: str, new: str) -> None:
        """Remove the class `old`, and give its examples the label `new`."""
        self._forget(old)
        self.examples = {
            key: example._replace(name=new) if example.name == old else example
            for key, example in self.examples.items()
        }
        self.former_names = {k: new if v == old else v for k, v in self.former_names.items()}

    def _forget(self, name: str) -> None:
        self.names.remove(name)
        self.coined.discard(name)
        for column in (self.text, self.other_names, self.descriptions):
            column.pop(name, None)

    @property
    def text_rows(self) -> np.ndarray | None:
        return stack([self.text[name] for name in self.names if self.text])

    def state_dict(self) -> dict[str, Any]:
        examples = self.examples.values()
        second_views = [e.appearance for e in examples if e.appearance is not None]
        whole = len(second_views) == len(examples) and len({len(v) for v in second_views}) == 1
        return {
            "names": self.names,
            "text": self.text_rows,
            "example_keys": list(self.examples),
            "example_names": [example.name for example in examples],
            "examples": stack([example.embedding for example in examples]),
            "example_appearance": stack(second_views) if whole else None,
            "reject_names": list(self.reject_text),
            "reject_text": stack(list(self.reject_text.values())),
            "other_names": self.other_names,
            "descriptions": self.descriptions,
            "former_names": self.former_names,
            "coined": sorted(self.coined),
            "corrected": sorted(self.corrected),
            "corrected_items": list(self.corrected_items.items()),
            "fixed_camera": self.fixed_camera,
            "text_is_stored": self.text_is_stored,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Knowledge":
        def rows(key: str) -> list[np.ndarray]:
            return [] if state[key] is None else list(state[key])

        second_views: list[Any] = rows("example_appearance")
        second_views = second_views or [None] * len(state["example_keys"])
        columns = zip(state["example_names"], rows("examples"), second_views, strict=True)
        return cls(
            names=state["names"],
            text=dict(zip(state["names"], rows("text"), strict=False)),
            examples=dict(zip(state["example_keys"], map(Example._make, columns), strict=True)),
            reject_text=dict(zip(state["reject_names"], rows("reject_text"), strict=True)),
            other_names=state["other_names"],
            descriptions=state["descriptions"],
            former_names=state["former_names"],
            coined=set(state["coined"]),
            corrected=set(state["corrected"]),
            corrected_items=dict(state["corrected_items"]),
            fixed_camera=state["fixed_camera"],
            text_is_stored=state["text_is_stored"],
        )
