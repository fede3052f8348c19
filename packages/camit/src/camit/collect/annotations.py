"""Boxes in JSON: the published CaMiT annotations, and COCO.

CaMiT has two formats under one name: a vehicle's ``bbox`` is centre and size, a face's is corners.
"""

import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import ijson

from .._shared.errors import InputError
from .._shared.tables import clean_name
from ..dataset.records import Record
from .dates import parse_date, year_of
from .paths import find_listed, split_in_name, split_named

# The authors' loaders pass over these, so their boxes get no label.
_NO_LABEL = ("unknown", "citroen_ds")
CREDIT = ("group", "url", "owner", "licence", "title", "tags", "taken", "uploaded")
_COCO_KEYS = {"info", "images", "licenses", "categories", "annotations"}
_RECORD_KEYS = {"time", "boxes", "faces"}
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def with_corners(record: Record, corners: list[float]) -> Record:
    """The record of one box. Raises ValueError unless it has an area."""
    x1, y1, x2, y2 = (round(float(value), 3) for value in corners)
    if not (x1 < x2 and y1 < y2 and math.isfinite(x1 + y1 + x2 + y2)):
        raise ValueError(f"the box from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) has no area")
    return record._replace(x1=x1, y1=y1, x2=x2, y2=y2)


def vehicles(photo: Record, boxes: list[Mapping[str, Any]]) -> Iterator[Record]:
    """A record for each of CaMiT's vehicle boxes."""
    for box in boxes:
        x, y, w, h = map(float, box["bbox"] if "bbox" in box else box["box"])
        label = clean_name(str(box.get("class") or box.get("gpt_class") or photo.given or ""))
        labelled = photo._replace(given=label, given_by=box.get("labelled_by"))
        # A box that says who labelled it is from an export of ours, where any class counts.
        if not label or label in (_NO_LABEL[:1] if box.get("labelled_by") else _NO_LABEL):
            labelled = photo._replace(given=None, split=None)
        yield with_corners(labelled, [x - w / 2, y - h / 2, x + w / 2, y + h / 2])


def faces_text(faces: list[Mapping[str, Any]]) -> str:
    """CaMiT's faces as the catalogue stores them. They were blurred there, so all count here."""
    corners = (map(float, face["bbox"]) for face in faces)
    return json.dumps([[x1, y1, x2, y2, 1.0] for x1, y1, x2, y2 in corners])


def read_annotations(path: Path, photos: Path) -> Iterator[Record]:
    """Read either format. `photos` is the folder that holds the photos' own folders."""
    try:
        with ExitStack() as stack:
            head = islice(ijson.parse(_open(path, stack)), 200)
            keys = [(prefix, key) for prefix, event, key in head if event == "map_key"]
        if any(not prefix and key in _COCO_KEYS for prefix, key in keys):
            yield from _coco(path, photos)
        elif inner := [prefix for prefix, key in keys if prefix and key in _RECORD_KEYS]:
            yield from _camit(path, photos, depth=1 if inner[0] == keys[0][1] else 2)
        else:
            raise InputError(f"{path} is neither CaMiT's annotations nor COCO's. Name a manifest.")
    except (ijson.JSONError, UnicodeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is not whole JSON in UTF-8 ({reason}).") from None


def _open(path: Path, stack: ExitStack) -> Any:
    file = stack.enter_context(path.open("rb"))
    if file.read(3) != b"\xef\xbb\xbf":
        file.seek(0)
    return file


def _entries(path: Path, depth: int) -> Iterator[tuple[list[str], Any]]:
    """The values that lie `depth` keys deep, each with its keys, one at a time."""
    keys, level, builder = [""] * depth, 0, ijson.ObjectBuilder()
    with ExitStack() as stack:
        for event, value in ijson.basic_parse(_open(path, stack), use_float=True):
            level += event.startswith("start_")
            if level > depth:
                builder.event(event, value)
            elif event == "map_key":
                keys[level - 1], builder = value, ijson.ObjectBuilder()
            if event.startswith("end_") and (level := level - 1) == depth:
                yield keys, builder.value


def _photo(entry: Mapping[str, Any], path: str, year: object) -> Record:
    parsed = year_of(str(year))
    if parsed is None and year is not None:
        raise ValueError(f"{year!r} is not a year")
    credit: dict[str, Any] = {key: str(entry[key]) for key in CREDIT if entry.get(key)}
    date = parse_date(str(entry.get("date") or entry.get("date_captured") or ""))
    credit["date"] = date if date and date.startswith(str(parsed)) else None
    size: dict[str, Any] = {key: int(entry[key]) for key in ("width", "height") if entry.get(key)}
    faces = faces_text(entry["faces"]) if "faces" in entry else None
    return Record(os.path.normpath(path), parsed, **credit, **size, faces=faces)


def _camit(path: Path, photos: Path, depth: int) -> Iterator[Record]:
    side = path.stem.lower().partition("_")[0]
    split = side if side in ("train", "test") else None
    layouts = (f"{side}_blurred", f"cars_dataset/{side}_blurred", side, "")
    root = next(photos / name for name in layouts if (photos / name).is_dir() or not name)
    for keys, entry in _entries(path, depth):
        try:
            folder = str(entry.get("time") or keys[0])
            photo = _photo(entry, f"{root}/{folder}/{keys[-1]}.jpg", folder)._replace(split=split)
            yield from vehicles(photo, entry["boxes"])
        except _MALFORMED as error:
            raise InputError(f"{path}, photo {keys[-1]}: {reason_of(error)}.") from None


def _coco(path: Path, photos: Path) -> Iterator[Record]:
    def items(name: str) -> Iterator[Any]:
        with ExitStack() as stack:
            yield from ijson.items(_open(path, stack), f"{name}.item", use_float=True)

    # The photos may lie beside it, or as COCO's own do: annotations/instances_val2017.json
    part = path.stem.rpartition("_")[2]
    folders = [
        top / inner
        for top in (photos, photos.parent)
        for inner in ("", f"images/{part}", part, "images")
    ]
    try:
        names = {kind["id"]: clean_name(str(kind["name"])) for kind in items("categories")}
        known = {}
        for image in items("images"):
            when = str(image.get("year") or image.get("date_captured") or "")
            file = find_listed(image["file_name"], folders)
            known[image["id"]] = _photo(image, file, when if year_of(when) else None)
        without_boxes = set(known)
        for box in items("annotations"):
            x, y, w, h = map(float, box["bbox"])
            name = names[box["category_id"]]
            label = None if name == "unknown" else name
            split = split_named(box["split"] or "") if "split" in box else split_in_name(path)
            record = known[box["image_id"]]._replace(
                given=label, given_by=box.get("labelled_by"), split=split
            )
            without_boxes.discard(box["image_id"])
            try:
                yield with_corners(record, [x, y, x + w, y + h])
            except ValueError as error:
                warnings.warn(f"{record.path}: {error}. Skipped.", stacklevel=2)
        if without_boxes:
            problem = f"{len(without_boxes):,} photo(s) of {path} have no box, and are left out."
            warnings.warn(problem, stacklevel=2)
    except _MALFORMED as error:
        raise InputError(f"{path}: {reason_of(error)}.") from None


def reason_of(error: Exception) -> str:
    """What is wrong with a malformed entry."""
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
