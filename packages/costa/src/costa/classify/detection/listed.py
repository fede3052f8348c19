"""Finds each photo's boxes in a file that another tool wrote."""

import os
import unicodedata
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from ..._shared.errors import InputError, argument
from ..._shared.vision.frames import is_sideways, turn_upright
from ..._shared.vision.images import ImageSource, open_header, orientation_of, upright_size
from ...inputs.items import is_file
from .formats import Entry, read_entries
from .subjects import Subject, with_margin

Parts = tuple[str, ...]


class ListedBoxes:
    """Gives a photo's boxes by its path, which need only end as the file's entry does.

    Attributes:
        root: The folder of photos, below which an entry's path may begin.
        unlisted: How many photos asked for were not in the file. They are taken whole.
        failures: Why the detector failed on a photo, by its path. These are taken whole too.
    """

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.path = path
        self.root = root
        self.unlisted = 0
        self.failures: dict[str, str] = {}
        self._by_name: dict[str, list[tuple[Parts, Entry]]] = defaultdict(list)
        self._photo_of: dict[str, Path] = {}
        self._has_turned = False
        for entry in read_entries(path):
            parts = _parts(entry.name)
            self._by_name[parts[-1]].append((parts, entry))

    def __call__(self, source: ImageSource) -> list[Subject] | None:
        if not is_file(source):
            raise InputError(f"{argument('boxes')} needs photos by path.")
        photo = Path(source)
        entry = self.entry(photo)
        if entry is None:
            self.unlisted += 1
            return None
        if entry.failure:
            self.failures[str(photo)] = entry.failure
            return None
        if entry.is_doubtful and not entry.boxes:
            return None
        size = upright_size(photo)
        orientation = 1
        if entry.is_stored or (entry.may_be_sideways and is_sideways(entry.size or size, size)):
            orientation = self._orientation(photo)
        frame = entry.size or (size[::-1] if orientation > 4 else size)
        shares = [tuple(np.divide(found.corners, 2 * frame)) for found in entry.boxes]
        shares = [turn_upright(box, orientation) for box in shares]
        boxes = [with_margin(np.multiply(each, 2 * size), size) for each in shares]
        return [
            Subject(box, found.category, found.confidence)
            for box, found in zip(boxes, entry.boxes, strict=True)
            if box
        ]

    def warn_of_failures(self) -> None:
        if self.failures:
            photo, reason = next(iter(self.failures.items()))
            warnings.warn(
                f"{self.path} says that the detector failed on {len(self.failures):,} photo(s), "
                f"such as {photo} ({reason}). They were labelled whole.",
                stacklevel=3,
            )

    def entry(self, photo: Path) -> Entry | None:
        parts = _parts(str(photo.absolute()))
        inside = self.root and photo.is_relative_to(self.root)
        depth = len(photo.relative_to(self.root).parts if self.root and inside else photo.parts)
        matches = []
        for listed, entry in self._by_name.get(parts[-1], ()):
            shared = _shared_ending(listed, parts)
            if shared >= min(len(listed), depth) and not self._is_of_another(entry, photo):
                matches.append((shared, listed, entry))
        longest = max((shared for shared, _, _ in matches), default=0)
        best = {listed: entry for shared, listed, entry in reversed(matches) if shared == longest}
        if len(best) > 1:
            raise InputError(
                f"{self.path} has several entries that could be {photo}. Name the folder above."
            )
        for entry in best.values():
            first = self._photo_of.setdefault(entry.name, photo)
            if first.resolve() != photo.resolve():
                raise InputError(
                    f"The entry {entry.name} of {self.path} could be {first} or {photo}. "
                    "Put the file in the folder that its paths start from."
                )
            return entry
        return None

    def _is_of_another(self, entry: Entry, photo: Path) -> bool:
        """Whether the entry's path leads to another photo. Cameras all use the same names."""
        for start in filter(None, (self.root, self.path.parent, Path())):
            file = (start / entry.name.replace("\\", "/")).absolute()
            is_in_run = not self.root or file.is_relative_to(self.root.absolute())
            if is_in_run and os.path.isfile(file):  # noqa: PTH113 (the name may be too long)
                return file.resolve() != photo.resolve()
        return False

    def _orientation(self, photo: Path) -> int:
        with open_header(photo) as image:
            orientation = orientation_of(image)
        if orientation > 4 and not self._has_turned:
            self._has_turned = True
            warnings.warn(
                f"{self.path} measures photos such as {photo} on their side. "
                "Their boxes are turned as the photos are.",
                stacklevel=2,
            )
        return orientation


def _parts(path: str) -> Parts:
    """The same for a path as Windows, macOS and Linux write it."""
    text = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return tuple(part for part in text.split("/") if part not in ("", ".")) or ("",)


def _shared_ending(a: Parts, b: Parts) -> int:
    pairs = list(zip(reversed(a), reversed(b), strict=False))
    return next((i for i, (x, y) in enumerate(pairs) if x != y), len(pairs))
