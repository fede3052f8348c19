"""Learns from a user's corrections: a table of them, or an edited copy of ``labels.csv``."""

import math
import os
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..._shared.errors import InputError, argument
from ..._shared.names import name_key, near_names
from ..._shared.review.log import Entry, standing
from ..._shared.tables import NumberStyle, label_key, open_photo_table
from ..._shared.vision.images import ImageSource
from ...inputs.image_sets import StoredSet
from ...inputs.items import Item, is_file, photo_items, stored_items
from ...names import EMPTY_NAME, UNKNOWN_NAME
from ..detection.subjects import cropped
from ..labelling.labeller import Labeller
from ..labels import Box, box_text, content_tag, is_content_tag
from ..supervision.definitions import Knowledge
from .checks import RATER, TABLE, by_subject, take_checks

_OWN_COLUMNS = ("confidence", "unknown_score", "box", "boxes", "old_name", "content", "source")


class Row(NamedTuple):
    """What the user says an image is, or with `old_name`, what a class is to be called.

    Attributes:
        confidence: Only a row of ``labels.csv`` has one.
        content: The `content_tag` of the image that the user saw, if the row has it.
        is_checked: Whether a row of ``labels.csv`` has the source ``user``.
        has_subject: False if the row says that no subject was found in the photo.
    """

    item: ImageSource
    label: str
    confidence: float | None = None
    box: Box | None = None
    unknown_score: float | None = None
    old_name: str = ""
    content: str = ""
    is_checked: bool = False
    has_subject: bool = True

    @property
    def place(self) -> str:
        """The path and the box, which together name an image until the file is replaced."""
        return f"{self.item} {box_text(self.box)}"


class Learned(NamedTuple):
    """How many corrections were new, how many of those replaced one, and the classes they made."""

    corrections: int
    replaced: int
    new_classes: list[str]
    renamed: Sequence[tuple[str, str]] = ()


def read_corrections(path: Path, root: Path | None = None) -> list[Row]:
    """Return the rows that have a label, in order.

    A photo's path may start from the working folder, from `root`, or from the table's folder.
    """
    starts = [start for start in (Path(), root, path.parent) if start]
    with open_photo_table(path, {name: [name] for name in _OWN_COLUMNS}) as photos:
        photos.require("path")
        photos.require("label")
        photos.has_gaps = False  # a class may have any name
        rows = []
        for line, cells in ((line, cells) for line, cells in photos if "label" in cells):
            if "old_name" in photos.where and "path" not in cells:
                rows.append(Row("", cells["label"], old_name=cells.get("old_name", "")))
                continue
            confidence = _number(cells.get("confidence", ""))
            if "confidence" in photos.where and confidence is None:
                confidence = math.nan
            try:
                corners = _box(cells.get("box", ""))
            except ValueError:
                raise photos.table.error(line, "a box must be four whole numbers") from None
            content, boxes = cells.get("content", ""), _number(cells.get("boxes", ""))
            if name_key(cells["label"]) == EMPTY_NAME and (boxes or 0) > 1:
                corners, content, boxes = None, "", 0  # it is the photo that is empty, not one box
            rows.append(
                Row(
                    _on_disk(cells.get("path", ""), starts),
                    cells["label"],
                    confidence if "confidence" in photos.where else None,
                    corners,
                    _number(cells.get("unknown_score", ""))
                    if "unknown_score" in photos.where
                    else None,
                    content=content if is_content_tag(content) else "",
                    is_checked=cells.get("source", "").casefold() == "user",
                    has_subject=boxes != 0,
                )
            )
    last = {(row.place, row.content): row.label for row in rows}
    if overruled := [r.item for r in rows if r.item and r.label != last[r.place, r.content]]:
        message = f"{path} gives {overruled[0]} more than one label. The last counts."
        warnings.warn(message, stacklevel=3)
    return rows


def _number(text: str) -> float | None:
    return NumberStyle().parse(text.replace(",", "."))


def _box(text: str) -> Box | None:
    if not text.strip():
        return None
    left, top, right, bottom = map(int, text.split())
    return left, top, right, bottom


def learn_corrections(
    labeller: Labeller, rows: Sequence[Row], stored: StoredSet | None = None
) -> Learned:
    """Learn from the rows that say something new. An image's last row wins."""
    if not labeller.history.answered and any(row.confidence is not None for row in rows):
        raise InputError(
            f"To tell which rows you changed, give the {argument('state')} of the run that wrote "
            "them; or keep only the rows that you checked, and the columns item and label."
        )
    renamed = _rename(labeller, [row for row in rows if row.old_name])
    rows = [row for row in rows if not row.old_name]
    # Photos in which no subject was found were never embedded, and there may be thousands.
    rows = [row for row in rows if row.is_checked or not _is_left_empty(row)]
    known = labeller.knowledge
    index = known.index()
    numbers = {label_key(name): name for name in known.names}
    by_key: dict[str, tuple[str, Item, Row]] = {}
    confirmed = set()
    for row, item in _of_same_content(_with_items(labeller, rows, stored), known):
        key = item.key
        name = index.get(row.label) or numbers.get(label_key(row.label), row.label)
        if key in known.corrected:  # then going back to our first answer is a change too
            is_new = name != known.examples[key].name
        else:
            is_new = row.is_checked or _is_edited(labeller, key, name, row)
            # A photo in which no subject was found has no answer on record.
            is_new |= not row.has_subject or (row.confidence == 0 and name != UNKNOWN_NAME)
        if is_new:
            by_key[key] = name, item, row
        elif row.confidence is None:  # this row repeats the correction on record
            by_key.pop(key, None)
        elif key in known.corrected:
            confirmed.add(key)
    # In labels.csv, the unedited row of a corrected photo's copy must not undo the correction.
    changed = [
        (name, item)
        for key, (name, item, row) in by_key.items()
        if key not in confirmed or _is_edited(labeller, key, name, row)
    ]
    changed = _not_overruled(changed, labeller)
    replaced = sum(item.key in known.corrected for _, item in changed)
    names = known.copy().resolve((name for name, _ in changed), retyped=True)
    items = {item.key: item for _, item in changed}
    pairs = zip(items, names, strict=True)
    take_checks(labeller, [Entry(key, RATER, "verdict", "", x, TABLE) for key, x in pairs], items)
    places = {row.place: key for key, (_, _, row) in by_key.items() if is_file(row.item)}
    labeller.knowledge.corrected_items.update(places)
    new = [name for name in labeller.knowledge.names if name not in known.names]
    _point_out_typos(new, known.names)
    return Learned(len(changed), replaced, new, renamed)


def _not_overruled(changed: list[tuple[str, Item]], labeller: Labeller) -> list[tuple[str, Item]]:
    """Leave out a label that a photo once had, if the user has changed it on the page since."""
    logged, kept = by_subject(labeller.log), []
    for name, item in changed:
        entries = logged.get(item.key, [])
        is_from_page = any(entry.queue != TABLE for entry in standing(entries).values())
        if not (is_from_page and any(entry.label == name for entry in entries)):
            kept.append((name, item))
    if outdated := len(changed) - len(kept):
        message = f"{outdated:,} correction(s) are older than a check in the review, which stays."
        warnings.warn(message, stacklevel=4)
    return kept


def _is_left_empty(row: Row) -> bool:
    if row.label == EMPTY_NAME:
        return not row.has_subject
    return row.confidence == 0 and row.label == UNKNOWN_NAME


def _is_edited(labeller: Labeller, key: str, name: str, row: Row) -> bool:
    """Whether the user wrote the row's label. Only ``labels.csv`` has rows that costa wrote."""
    if row.confidence is None:
        return True
    return labeller.history.is_edited(key, name, row.confidence, row.unknown_score)


def _of_same_content(pairs: list[tuple[Row, Item]], known: Knowledge) -> list[tuple[Row, Item]]:
    """Leave out the rows that were written for another photo under the same path."""

    def is_outdated(row: Row, item: Item) -> bool:
        if row.content:
            return row.content != content_tag(item.key)
        earlier = known.corrected_items.get(row.place, item.key)
        if earlier == item.key or earlier not in known.examples:
            return False
        # The same label for the same path is the same row again.
        return known.examples[earlier].name == known.index().get(row.label)

    if outdated := [row.item for row, item in pairs if is_outdated(row, item)]:
        warnings.warn(
            f"{len(outdated):,} correction(s) were made for other photos than those now at their "
            f"paths, such as {outdated[0]}, and are left out. To correct the new photos, use "
            "costa review, or copy their column 'content' from this run's labels.",
            stacklevel=4,
        )
    return [(row, item) for row, item in pairs if not is_outdated(row, item)]


def _rename(labeller: Labeller, rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Return the old and new name of each class renamed. A file repeats earlier renamings."""
    renamed = []
    for row in rows:
        before = list(labeller.knowledge.names)
        if name_key(row.old_name) in map(name_key, before):
            labeller.rename(row.old_name, row.label)
        if labeller.knowledge.names != before:
            renamed.append((row.old_name, row.label))
    return renamed


def _with_items(
    labeller: Labeller, rows: Sequence[Row], stored: StoredSet | None
) -> list[tuple[Row, Item]]:
    results: list[object]
    if stored is None:
        sources = (cropped(row.item, row.box) for row in rows)
        results = list(photo_items(labeller.classes.encoders, sources))
        labeller.classes.uses_encoder |= bool(rows)
    else:
        by_name = {item.name: item for item in stored_items(stored)}
        results = [by_name.get(str(row.item).removesuffix(".0")) for row in rows]
    pairs = list(zip(rows, results, strict=True))
    if lost := [str(row.item) for row, result in pairs if not isinstance(result, Item)]:
        problem = (
            f"The corrections name {len(lost)} item(s) that cannot be read, such as {lost[0]}."
        )
        if len(lost) == len(rows):
            raise InputError(f"{problem} Run from the folder where the labels were written.")
        warnings.warn(problem, stacklevel=4)
    return [(row, result) for row, result in pairs if isinstance(result, Item)]


def _on_disk(item: str, starts: Sequence[Path]) -> str:
    """A spreadsheet may compose the accents that the file system keeps apart, or the reverse."""
    forms = (item, *(unicodedata.normalize(f, item.replace("\\", "/")) for f in ("NFD", "NFC")))
    paths = (form if start == Path() else str(start / form) for start in starts for form in forms)
    return next(filter(os.path.isfile, paths), item)


def _point_out_typos(new: list[str], old: list[str]) -> None:
    for name, near in near_names(new, old).items():
        warnings.warn(
            f"{name!r} is a new class, and close to {near!r}. "
            f"If it is a typo, merge them with {argument('rename')}.",
            stacklevel=4,
        )
