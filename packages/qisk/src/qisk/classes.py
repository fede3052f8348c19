"""Tells which labels are one class, and numbers the classes in order of appearance."""

import warnings
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from ._shared.errors import InputError
from ._shared.tables import label_key, near_key

MAX_CLASSES = 1000
SETTLED_LABELS = 100  # after this many of only two classes, a third is likely a mistake
_POSTGRES = {"t": "1", "f": "0", "1": "t", "0": "f"}
_BOOLEANS = {"true": True, "false": False}


def from_text(text: str) -> bool | int | str:
    """A label of a table as Python would have it.

    >>> [from_text(text) for text in ("TRUE", "-1", "007", "fraud")]
    [True, -1, '007', 'fraud']
    """
    digits = text.removeprefix("-")
    if digits.isascii() and digits.isdecimal() and str(int(text)) == text:
        return int(text)
    return _BOOLEANS.get(text.lower(), text)


def class_key(label: Hashable) -> Hashable:
    """One key for the spellings of a boolean or of a number.

    >>> {class_key(label) for label in (1, 1.0, True, "1", "1.0", "True", "true")}
    {'1'}
    """
    if not isinstance(label, str | Real | np.bool_):
        return label
    key = label_key(str(label))
    return str(int(_BOOLEANS[key.lower()])) if key.lower() in _BOOLEANS else key


class Classes:
    """A class keeps the spelling that it first came with. `names` holds those, by number."""

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self.names: list[Any] = []
        self._by_name: dict[Hashable, int] = {}
        self._by_key: dict[Hashable, int] = {}
        for name in names:
            self.add(name)

    def __len__(self) -> int:
        return len(self.names)

    def find(self, label: Hashable) -> int | None:
        """The number of this label's class, if it has occurred."""
        number = self._by_name.get(label)
        if number is not None or (number := self._by_key.get(key := class_key(label))) is not None:
            return number
        # Only beside booleans are t and f booleans. Among other letters, they are letters.
        are_booleans = self._by_key.keys() in ({"0", "1"}, {"t", "f"})
        if are_booleans or all(isinstance(name, bool) for name in self.names):
            return self._by_key.get(_POSTGRES.get(str(key)))
        return None

    def warn_of_new(self, label: Hashable, learned: int) -> None:
        """Point out a new class that may be a mistake, after so many labels were `learned`."""
        known = self.names
        if twins := [old for old in known if near_key(str(old)) == near_key(str(label))]:
            message = f"The labels {twins[0]!r} and {label!r} count as two classes."
            warnings.warn(message, stacklevel=2)
        elif len(known) == 2 and learned >= SETTLED_LABELS:
            message = f"The label {label!r} is a third class, beside {known[0]!r} and {known[1]!r}."
            warnings.warn(message, stacklevel=2)

    def add(self, name: Hashable) -> int:
        if len(self.names) >= MAX_CLASSES:
            raise InputError(f"There are over {MAX_CLASSES:,} classes. Is the target a number?")
        self._by_name[name] = len(self.names)
        self._by_key.setdefault(class_key(name), len(self.names))
        self.names.append(name)
        return self._by_name[name]
