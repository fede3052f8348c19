"""Boxes in JSON: the published CaMiT annotations, and COCO.

CaMiT has two formats under one name: a vehicle's ``bbox`` is centre and size, a face's is corners.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import ijson

from .._shared.errors import InputError
from .coco import read_coco
from .entries import photo_record, reason_of, vehicles
from .records import Record

_COCO_KEYS = {"info", "images", "licenses", "categories", "annotations"}
_RECORD_KEYS = {"time", "boxes", "faces"}
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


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


def _camit(path: Path, photos: Path, depth: int) -> Iterator[Record]:
    side = path.stem.lower().partition("_")[0]
    split = side if side in ("train", "test") else None
    layouts = (f"{side}_blurred", f"cars_dataset/{side}_blurred", side, "")
    root = next(photos / name for name in layouts if (photos / name).is_dir() or not name)
    for keys, entry in _entries(path, depth):
        try:
            folder = str(entry.get("time") or keys[0])
            photo = photo_record(entry, f"{root}/{folder}/{keys[-1]}.jpg", folder)._replace(
                split=split
            )
            yield from vehicles(photo, entry["boxes"])
        except _MALFORMED as error:
            raise InputError(f"{path}, photo {keys[-1]}: {reason_of(error)}.") from None


def _coco(path: Path, photos: Path) -> Iterator[Record]:
    def values(keys: str) -> Iterator[Any]:
        with ExitStack() as stack:
            yield from ijson.items(_open(path, stack), keys, use_float=True)

    try:
        yield from read_coco(path, photos, values)
    except _MALFORMED as error:
        raise InputError(f"{path}: {reason_of(error)}.") from None
