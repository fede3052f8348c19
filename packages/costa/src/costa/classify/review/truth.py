"""Reads a table of true labels and scores a run against it. Nothing here is learned."""

import os
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._shared.errors import InputError
from ..._shared.names import name_key
from ..._shared.tables import clean_name, label_key, open_photo_table
from ...names import UNKNOWN_NAME
from ..labels import Label, content_tag, is_content_tag
from ..supervision.definitions import Knowledge
from .accuracy import Accuracy, measure
from .checks import unchecked

_NAMES_LISTED = 8


class TrueLabel(NamedTuple):
    """`content` is the `content_tag` of the photo that the user saw, if the table has it."""

    item: str
    label: str
    content: str = ""


class Truth:
    """The rows of a table of ``item`` and ``label`` that have a label.

    Args:
        root: The folder of photos. A path may start from it, from the table's folder, or from the
            working folder.
    """

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.path = path
        self.starts = [start for start in (Path(), root, self.path.parent) if start]
        self.rows = []
        with open_photo_table(self.path, {"content": ["content"]}) as photos:
            photos.require("path")
            photos.require("label")
            for cells in (cells for _, cells in photos if "label" in cells):
                tag = tag if is_content_tag(tag := cells.get("content", "")) else ""
                self.rows.append(TrueLabel(cells.get("path", ""), clean_name(cells["label"]), tag))
        if not self.rows:
            raise InputError(f"{self.path} has no row with a label.")

    def score(self, labels: Sequence[Label], known: Knowledge) -> Accuracy:
        """Score the labels that the model gave. A true label that is no class means unknown."""
        found, lost = self._match(labels)
        notes = (
            [f"{len(lost):,} row(s) are of no photo of this run, such as {lost[0]}."]
            if lost
            else []
        )
        if accuracy := score(labels, found, known, notes):
            return accuracy
        cause = "Give its paths as labels.csv does, for the same photos."
        if found:
            cause = "You have checked all of its events yourself."
        raise InputError(f"{self.path} has no photo that the model labelled here. {cause}")

    def _match(self, labels: Sequence[Label]) -> tuple[dict[int, str], list[str]]:
        """Return the true label by a photo's position, and the items that match no photo."""
        position = {_normal(Path(), label.item): i for i, label in enumerate(labels)}
        found: dict[int, str] = {}
        lost, disputed = [], {}
        for item, name, content in self.rows:
            # A spreadsheet may write the row number 7 as 7.0.
            places = (_normal(start, item.removesuffix(".0")) for start in self.starts)
            i = next((position[place] for place in places if place in position), None)
            if i is not None and (not content or content in _tags(labels[i])):
                if name_key(found.setdefault(i, name)) != name_key(name):
                    disputed[i] = f"{item} has two true labels, {found[i]} and {name}"
            else:
                lost.append(item)
        if disputed:
            warnings.warn(
                f"{self.path}: {next(iter(disputed.values()))}. "
                f"The {len(disputed):,} such photo(s) are left out of the score.",
                stacklevel=4,
            )
        return {i: name for i, name in found.items() if i not in disputed}, lost


def score(
    labels: Sequence[Label], truth: Mapping[int, str], known: Knowledge, notes: Sequence[str] = ()
) -> Accuracy | None:
    """Score the model's own labels that have a `truth`, by position; None if there are none."""
    scored = [i for i in unchecked(labels) if i in truth]
    if not scored:
        return None
    names = {name: _spelled(name, known) for name in {truth[i] for i in scored}}
    notes = list(notes)
    if own := len(truth) - len(scored):
        notes.append(f"{own:,} photo(s) of events that you checked yourself are left out.")
    if unlisted := sorted(name for name in names if names[name] is None):
        more = " and others" if len(unlisted) > _NAMES_LISTED else ""
        listing = ", ".join(unlisted[:_NAMES_LISTED])
        notes.append(f"These are no classes, so unknown is right for them: {listing}{more}.")
    return measure(
        [names[truth[i]] or UNKNOWN_NAME for i in scored],
        [labels[i].label for i in scored],
        [labels[i].event or -1 - i for i in scored],
        notes,
    )


def _tags(label: Label) -> list[str]:
    return [content_tag(key) for key in (label.photo, *(each.key for each in label.boxes or ()))]


def _normal(start: Path, item: str) -> str:
    """The same for every spelling of a path, be it by Windows or with its accents apart."""
    path = os.path.normpath((start / item.replace("\\", "/")).absolute())
    return unicodedata.normalize("NFC", path)


def _spelled(name: str, known: Knowledge) -> str | None:
    """Return a true label as costa spells it, or None if costa cannot give that label."""
    numbers = {label_key(each): each for each in known.names}
    return known.index().get(name) or numbers.get(label_key(name))
