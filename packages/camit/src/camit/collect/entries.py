"""From one entry of any source to a `Record`."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._shared.tables import clean_name
from .._shared.tables.dates import parse_date
from .dates import year_of
from .records import Record

# The authors' loaders pass over these, so their boxes get no label.
_NO_LABEL = ("unknown", "citroen_ds")
CREDIT = ("group", "url", "owner", "licence", "title", "tags", "taken", "uploaded")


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


def in_pixels(
    photo: Record, shares: Sequence[float], size: tuple[int, int]
) -> tuple[Record, list[float]]:
    """Return the record with this size, and corners that were shares of it as pixels."""
    corners = [share * side for share, side in zip(shares, 2 * size, strict=True)]
    return photo._replace(width=size[0], height=size[1]), corners


def photo_record(entry: Mapping[str, Any], path: str, year: object) -> Record:
    parsed = year_of(str(year))
    if parsed is None and year is not None:
        raise ValueError(f"{year!r} is not a year")
    credit: dict[str, Any] = {key: str(entry[key]) for key in CREDIT if entry.get(key)}
    date = parse_date(str(entry.get("date") or entry.get("date_captured") or ""))
    credit["date"] = date if date and date.startswith(str(parsed)) else None
    size: dict[str, Any] = {key: int(entry[key]) for key in ("width", "height") if entry.get(key)}
    faces = faces_text(entry["faces"]) if "faces" in entry else None
    return Record(os.path.normpath(path), parsed, **credit, **size, faces=faces)


def reason_of(error: Exception) -> str:
    """What is wrong with a malformed entry."""
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
