"""Takes in what the user says of the classes: names, examples, corrections and new names."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from ..._shared.errors import InputError, argument, choose
from ..._shared.names import NameIndex, name_key, spellings
from ..._shared.tables import clean_name
from ...inputs.encoders import Encoders
from ...inputs.image_sets import StoredSet
from ...inputs.items import Item
from ...inputs.prompts import Descriptions, match_descriptions, text_prototypes
from ...inputs.tasks import Example
from ...maths import unit
from ...methods.parts.exemplars import misfits
from ...names import EMPTY_NAME, UNKNOWN_NAME
from ...task import MAX_CLASSES
from .definitions import Knowledge

# One class's text by two encoders is nowhere near this alike, whatever the prompts.
_SAME_ENCODER = 0.5
_MISFITS_NAMED = 10


class Classes:
    """Holds the `Knowledge`, and embeds the text that it needs.

    Attributes:
        uses_encoder: False while all comes from stored embeddings.
        changed: Whether the knowledge has changed since a method was last given it.
    """

    def __init__(self, encoders: Encoders, templates: list[str]) -> None:
        self.encoders = encoders
        self.templates = templates
        self.knowledge = Knowledge()
        self.uses_encoder = False
        self.changed = True

    def add(
        self,
        classes: Sequence[str] = (),
        shown: Sequence[tuple[str, Item]] = (),
        reject: Sequence[str] = (),
        descriptions: Descriptions | None = None,
        *,
        as_corrections: bool = False,
        withdrawn: Sequence[str] = (),
    ) -> None:
        """Take in names, embedded examples, things to reject and descriptions; all or none.

        `withdrawn` are the keys of corrections that no longer hold.
        """
        before, known = self.knowledge, self.knowledge.copy()
        by_name = bool(classes or known.text)
        if reject and not by_name:
            raise InputError("Things to reject can be named only if the classes are. Show them.")
        if descriptions and not by_name:
            raise InputError(f"{argument('descriptions')} needs classes by name.")
        for first, *others in map(spellings, classes):
            if UNKNOWN_NAME in map(name_key, (first, *others)):
                raise InputError(
                    "A class cannot be called 'unknown', the label of the rest. Rename it."
                )
        listed = known.resolve((spellings(line)[0] for line in classes), listed=True)
        if len(known.names) > MAX_CLASSES:  # before minutes go into embedding their names
            raise InputError(f"Found {len(known.names):,} classes. Give at most {MAX_CLASSES:,}.")
        known.coined -= set(listed)
        for name, line in zip(listed, classes, strict=True):
            if name == UNKNOWN_NAME:
                message = f"{line!r} was dropped, and stays so. To undo that, rename it to itself."
                warnings.warn(message, stacklevel=4)
        for name, line in zip(listed, classes, strict=True):
            if others := spellings(line)[1:]:
                known.other_names[name] = others
        new = self._take_examples(known, shown, as_corrections)
        gone = [key for key in withdrawn if known.examples.pop(key, None)]
        known.corrected -= set(gone)
        if new or gone:
            known.drop_abandoned(by_name=by_name)
        if descriptions:
            known.descriptions.update(match_descriptions(descriptions, known.names))
        if by_name:
            self._describe(known, before)
        if unnamed := [name for name in reject if name not in known.reject_text]:
            vectors = text_prototypes(self.encoders.main, unnamed, self.templates)
            known.reject_text.update(zip(unnamed, vectors, strict=True))
            self.uses_encoder = self.changed = True
        self.knowledge = known
        self.changed |= bool(new or gone)
        if new:
            self._point_out_misfits(new)

    def use_fixed_cameras(self) -> None:
        """Make ``empty`` no class. The examples of a class of that name then show backgrounds."""
        known = self.knowledge
        known.fixed_camera = True
        for name in [name for name in known.names if name_key(name) == EMPTY_NAME]:
            known.remove_class(name, EMPTY_NAME)
            self.changed = True

    def add_stored(self, stored: StoredSet) -> None:
        """Take the classes that a file of embeddings brings along."""
        known = self.knowledge
        if stored.text is None or stored.names is None:
            return
        if len(stored.names) != len(stored.text):
            raise InputError(
                f"{stored.path} needs one row of 'text' for each of its 'class_names'."
            )
        keys = [name_key(name) for name in stored.names]
        if UNKNOWN_NAME in keys or len(set(keys)) < len(keys):
            raise InputError(f"{stored.path} repeats a class name or has one called 'unknown'.")
        known.text_is_stored = True
        former = set(map(name_key, known.former_names))
        rows = zip(
            keys,
            known.resolve(stored.names, listed=True),
            stored.text.astype(np.float32),
            strict=True,
        )
        for name, vector in ((name, vector) for key, name, vector in rows if key not in former):
            if name in known.non_classes:
                continue
            self.changed |= name not in known.text
            before = known.text.setdefault(name, vector)
            if before.shape != vector.shape or unit(before) @ unit(vector) < _SAME_ENCODER:
                raise InputError(f"The state and {stored.path} come from different encoders.")

    def rename(self, old: str, new: str) -> tuple[str, str] | None:
        """Rename, merge or drop a class. Return both names as spelled, or None for no change."""
        before, known = self.knowledge, self.knowledge.copy()
        index = known.index()
        if not name_key(new):
            raise InputError(f"{new!r} cannot be a class's name. Use letters or digits.")
        former = next((n for n in known.former_names if name_key(n) == name_key(old)), None)
        is_class = name_key(old) in map(name_key, known.names)
        if former and not is_class and name_key(new) == name_key(old):
            del self.knowledge.former_names[former]
            self.add([former] if before.text else [])
            return None
        if former and name_key(known.former_names[former]) == name_key(new):
            return None  # the same command again
        if not is_class:
            if index.get(old) and index.get(old) == index.get(new):
                return None
            choose(dict.fromkeys(known.names), old, "class")
        old = index.get(old) or old
        # Only current names count here, so that a class's old name causes no merge.
        current = NameIndex(name for name in (*known.non_classes, *known.names) if name != old)
        new = current.get(new) or clean_name(new)
        if old == new:
            return None
        known.rename(old, new)
        if not known.names:
            raise InputError(f"{old!r} is the only class. Start a new state instead.")
        if before.text:
            self._describe(known, before)
        self.knowledge = known
        self.changed = True
        return old, new

    def _take_examples(
        self, known: Knowledge, shown: Sequence[tuple[str, Item]], as_corrections: bool
    ) -> dict[str, str]:
        """Put examples into `known`, and return the items of those that are new, by key."""
        classes = set(known.names)
        names = known.resolve(
            (name for name, _ in shown), retyped=as_corrections, listed=not as_corrections
        )
        new = {}
        for name, (_, item) in zip(names, shown, strict=True):
            # A correction overrides the folder of examples, which is given again with each run.
            if item.key in known.corrected and not as_corrections:
                continue
            if item.key not in known.examples or known.examples[item.key].name != name:
                known.examples[item.key] = Example(name, item.embedding, item.appearance)
                new[item.key] = item.name
        if as_corrections:
            known.corrected.update(item.key for _, item in shown)
            known.coined |= set(known.names) - classes
        return new

    def _describe(self, known: Knowledge, before: Knowledge) -> None:
        """Embed the text of each class that is new, or whose words have changed."""
        names = [
            name
            for name in known.names
            if name not in known.text
            or known.other_names.get(name) != before.other_names.get(name)
            or known.descriptions.get(name) != before.descriptions.get(name)
        ]
        if not names:
            return
        if known.text_is_stored and not self.uses_encoder:
            raise InputError(
                f"To embed {names[0]!r}, name the stored embeddings' {argument('encoder')}."
            )
        vectors = text_prototypes(
            self.encoders.main, names, self.templates, known.descriptions, known.other_names
        )
        known.text.update(zip(names, vectors, strict=True))
        self.uses_encoder = self.changed = True

    def _point_out_misfits(self, new: Mapping[str, str]) -> None:
        classes = set(self.knowledge.names)
        shown = {k: e for k, e in self.knowledge.examples.items() if e.name in classes}
        names, labels = np.unique([e.name for e in shown.values()], return_inverse=True)
        if len(names) < 2:
            return
        odd = misfits(unit(np.stack([e.embedding for e in shown.values()])), labels)
        rows = zip(shown, labels, odd, strict=True)
        found = [(new[key], names[label]) for key, label, is_odd in rows if is_odd and key in new]
        for item, name in found[:_MISFITS_NAMED]:
            message = f"The example {item} is unlike the others of '{name}'. Check it."
            warnings.warn(message, stacklevel=5)
