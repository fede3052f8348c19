"""All that the user has told us of the classes, as embeddings. It is saved with the state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._shared.errors import InputError
from .._shared.tables import clean_name
from ..prompts import readable
from ..task import Task

UNKNOWN_NAME = "unknown"
MAX_EXAMPLES = 20_000


def name_key(name: str) -> str:
    """Equal for spellings of one class, such as ``red fox`` and the folder ``Red_Fox``."""
    return clean_name(readable(name)).casefold()


@dataclass
class Knowledge:
    """Classes by name and by example, and things to reject by name and by example.

    Attributes:
        text: Each class's text embedding, by its name; empty where examples alone describe them.
        examples: For each example's content key, its class (or ``unknown``) and its embedding.
    """

    names: list[str] = field(default_factory=list)
    text: dict[str, np.ndarray] = field(default_factory=dict)
    examples: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    reject_text: dict[str, np.ndarray] = field(default_factory=dict)

    def resolve(self, names: Iterable[str]) -> list[str]:
        """Each name as it was first spelled. Those that are new become classes."""
        known = {name_key(name): name for name in (UNKNOWN_NAME, *self.names)}
        resolved = []
        for name in names:
            if not name_key(name):
                raise InputError(f"{name!r} cannot be a class's name. Use letters or digits.")
            if name_key(name) not in known:
                known[name_key(name)] = clean_name(name)
                self.names.append(clean_name(name))
            resolved.append(known[name_key(name)])
        return resolved

    def task(self, **parts: Any) -> Task:
        """The classes as a method needs them."""
        if len(self.examples) > MAX_EXAMPLES:
            raise InputError(
                f"There are {len(self.examples):,} examples; the limit is {MAX_EXAMPLES:,}."
            )
        index = {name: i for i, name in enumerate(self.names)}
        shown = [(index[name], x) for name, x in self.examples.values() if name in index]
        rejects = [x for name, x in self.examples.values() if name not in index]
        return Task(
            names=list(self.names),
            text=_stack([self.text[name] for name in self.names if self.text]),
            examples=_stack([x for _, x in shown]),
            example_labels=np.array([label for label, _ in shown], int),
            reject_text=_stack(list(self.reject_text.values())),
            reject_examples=_stack(rejects),
            **parts,
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "text": _stack([self.text[name] for name in self.names if self.text]),
            "example_keys": list(self.examples),
            "example_names": [name for name, _ in self.examples.values()],
            "examples": _stack([x for _, x in self.examples.values()]),
            "reject_names": list(self.reject_text),
            "reject_text": _stack(list(self.reject_text.values())),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Knowledge":
        def rows(key: str) -> list[np.ndarray]:
            return [] if state[key] is None else list(state[key])

        shown = zip(state["example_names"], rows("examples"), strict=True)
        return cls(
            state["names"],
            dict(zip(state["names"], rows("text"), strict=False)),
            dict(zip(state["example_keys"], shown, strict=True)),
            dict(zip(state["reject_names"], rows("reject_text"), strict=True)),
        )


def _stack(vectors: list[np.ndarray]) -> np.ndarray | None:
    if len({len(vector) for vector in vectors}) > 1:
        raise InputError("The classes' embeddings differ in width. Make them with one encoder.")
    return np.stack(vectors).astype(np.float32) if vectors else None
