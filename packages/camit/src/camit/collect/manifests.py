"""Tables with a row for each photo or box, and Parquet files that hold the images themselves."""

import json
import os
import re
import warnings
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._shared.console import say
from .._shared.errors import InputError, argument
from .._shared.state import atomic_write
from .._shared.tables import (
    NumberStyle,
    PhotoTable,
    Table,
    label_key,
    loose,
    open_photo_table,
)
from .._shared.tables.dates import day_comes_first, is_ambiguous, parse_date, with_century
from .._shared.vision.images import upright_size
from .dates import year_of
from .entries import CREDIT, faces_text, in_pixels, reason_of, vehicles, with_corners
from .paths import split_in_name, split_named
from .records import Record, stored_path

_DATES = ("date", "time", "datetime", "date_taken", "taken", "observed_on", "date_time_original")
# Beside the path and the label: each field, and the names that people give its column.
FIELDS = {
    "url": ("image_url", "photo_url", "url_z", "url", "link"),  # a bare url may be a web page's
    "year": ("year", *_DATES),
    "date": _DATES,
    "licence": ("licence", "license"),
    "taken": ("taken", "date_taken"),
    "uploaded": ("uploaded", "date_upload"),
    "bbox": ("bbox", "box"),  # centre and size, as in CaMiT
    "xywh": ("xywh",),  # corner and size, as in COCO
    "xyxy": ("xyxy",),  # two corners
    "x1": ("x1", "xmin", "bbox_left", "bbox_x", "xtl", "left", "x"),
    "y1": ("y1", "ymin", "bbox_top", "bbox_y", "ytl", "top", "y"),
    "x2": ("x2", "xmax", "bbox_right", "xbr", "right"),
    "y2": ("y2", "ymax", "bbox_bottom", "ybr", "bottom"),
    "box_width": ("box_width", "bbox_width", "bbox_w", "w"),
    "box_height": ("box_height", "bbox_height", "bbox_h", "h"),
    "width": ("image_width", "file_width", "width"),
    "height": ("image_height", "file_height", "height"),
    **{name: (name,) for name in ("group", "split", "owner", "title", "tags", "labelled_by")},
    "boxes": ("boxes",),
    "faces": ("faces",),
}
_CORNERS = ("x1", "y1", "x2", "y2")
_CORNER_AND_SIZE = ("x1", "y1", "box_width", "box_height")
# The ways to give a box. The first that a table has is read.
_BOX_FORMS = (("boxes",), ("xywh",), ("xyxy",), ("bbox",), _CORNERS, _CORNER_AND_SIZE)
_BOX_FIELDS = {field for form in _BOX_FORMS for field in form}
_BOX_LIKE = re.compile(r"box|^[xy]\d?$|^[xy]m(in|ax)|cent(er|re)|^c[xy]$|region|polygon|^objects$")
# As a share of the photo's width, with room for a box that juts out.
_LARGEST_SHARE = 1.5
_label = lru_cache(4096)(label_key)


def read_manifest(
    path: Path, base: Path, named: Mapping[str, str], dataset: Path
) -> Iterator[Record]:
    """Paths start from `base`. `named` gives a field's column, and overrules any guess."""
    named = {field.lower(): column for field, column in named.items()}
    if dated_by := named.get("date") or named.get("taken"):
        named = {"year": dated_by, "date": dated_by} | named
    with open_photo_table(path, FIELDS, named) as photos:
        table, where = photos.table, photos.where
        if "url" not in where:
            photos.require("path", f"Name it with {_naming('path')}.")
        for note in table.notes:
            say(note)
        if not photos.sample("path") + photos.sample("url"):
            raise InputError(f"{table.name} has a header and no rows. Add a row for each photo.")
        if not where.keys() & {"label", "boxes"}:
            say(f"{table.name} has no column 'label', so its photos are imported unlabelled.")
        elif "label" in where.keys() - named.keys() and loose(photos.column("label")) != "label":
            say(
                f"The labels are read from {photos.column('label')}; {_naming('label')} changes it."
            )
        # The published Parquet files say which split they are in their names alone, and the hub's
        # image folders in their folder's.
        split = split_in_name(path) if path.suffix == ".parquet" else None
        split = split_named(path.parent.name) if path.stem == "metadata" else split
        day_first = _date_order(photos)
        in_shares = _choose_box_columns(photos, named, is_parquet=path.suffix == ".parquet")
        read = _row_reader(
            table, f"{base}{os.sep}", day_first, dated="year" in where, in_shares=in_shares
        )
        for line, cells in photos:
            if split and "split" not in where:
                cells["split"] = split
            try:
                if cells.get("path", "").startswith('{"bytes"'):
                    cells["path"] = _unpack(json.loads(cells["path"]), dataset)
                yield from read(cells)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise table.error(line, reason_of(error)) from None


def _naming(field: str) -> str:
    return f"{argument('columns', '--column')} {field}=NAME"


def _date_order(photos: PhotoTable) -> bool | None:
    """Whether the day comes before the month. What had to be assumed is said."""
    written = photos.sample("year") + photos.sample("date")
    dates = list(map(with_century, written))
    if short := next((a for a, b in zip(written, dates, strict=True) if a != b), None):
        say(f"Dates such as {short} are read with the year last, as {with_century(short)}.")
    day_first = day_comes_first(dates)
    if day_first is None and (unclear := next(filter(is_ambiguous, dates), None)):
        say(f"{unclear} could be either of two months, so only the year is kept of such dates.")
    return day_first


def _choose_box_columns(photos: PhotoTable, named: Mapping[str, str], *, is_parquet: bool) -> bool:
    """Keep the columns of one form of box. Return whether they hold shares of the photo's size."""
    where, table = photos.where, photos.table
    has_bare_size = "width" not in named and table.find("width") is not None
    if "x1" in where and has_bare_size and not where.keys() & {"x2", "box_width"}:
        for side in ("width", "height"):  # beside a lone corner, these are the box's
            where[f"box_{side}"] = table.require(side)
            if where.get(side) == where[f"box_{side}"]:
                del where[side]
    asked = named.keys() & _BOX_FIELDS
    forms = (form for form in _BOX_FORMS if asked <= set(form) <= where.keys())
    form: tuple[str, ...] = next(forms, ())
    if not form and (asked or where.keys() & {"x2", "y2"}):
        for field in _CORNERS:
            photos.require(field, f"Name it with {_naming(field)}.")
    for field in _BOX_FIELDS.difference(form):
        where.pop(field, None)
    columns = ", ".join(map(photos.column, form))
    if not form and (unread := [name for name in table.columns if _BOX_LIKE.search(loose(name))]):
        warnings.warn(
            f"{', '.join(unread)} may hold boxes, but the photos are imported whole. "
            f"For boxes, give their corners with {_naming('x1')}, and so y1, x2 and y2.",
            stacklevel=3,
        )
    elif form == _CORNER_AND_SIZE and not asked:
        say(f"{columns} are read as a box's top left corner and its size.")
    elif form == ("bbox",) and not is_parquet:
        say(
            f"{columns} is read as centre and size, as in CaMiT. For corner and size, as in COCO, "
            f"give {argument('columns', '--column')} xywh={columns}; for two corners, "
            f"xyxy={columns}."
        )
    return len(form) == 4 and _are_shares(photos.sample(form[2]))


def _unpack(image: dict[str, Any], dataset: Path) -> str:
    """Keep an image that the table holds, as Hugging Face `datasets` stores them, as a file."""
    if not image["bytes"]:
        return str(image["path"])
    data, name = b64decode(image["bytes"]), image.get("path") or ""
    if not (path := dataset / stored_path(data + name.encode(), name)).exists():
        with atomic_write(path) as file:
            file.write(data)
    return str(path)


def _row_reader(
    table: Table, base: str, day_first: bool | None, *, dated: bool, in_shares: bool
) -> Callable[[dict[str, str]], Iterator[Record]]:
    styles = NumberStyle("," if table.separator == ";" else "."), NumberStyle(".")

    def number(cell: str) -> float:
        # Pixels have no thousands marks, so a point is always the decimal one.
        if (value := styles["." in cell].parse(cell)) is None or value != value:
            raise ValueError(f"{cell!r} is not a number of pixels")
        return value

    def read(cells: dict[str, str]) -> Iterator[Record]:
        if (path := cells.get("path")) and "://" in path[:12]:
            cells["url"], path = path, None
        if not path and "url" not in cells:
            raise ValueError("the path is empty. Fill it in or remove the row")
        year = year_of(with_century(cells.get("year", "")))
        if dated and year is None:
            raise ValueError(f"{cells.get('year', '')!r} is not a year. Write it with four digits")
        split = split_named(cells.get("split", ""))
        if "split" in cells and not split:
            raise ValueError(f"the split must be train, valid or test, not {cells['split']!r}")
        if path:  # as strings: pathlib would take most of a large import's time
            path = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111
            path = os.path.normpath(path if os.path.isabs(path) else base + path)  # noqa: PTH117
        sized = "width" in cells and "height" in cells and cells.keys() & _BOX_FIELDS
        credit: dict[str, Any] = {key: cells[key] for key in CREDIT if key in cells}
        date = parse_date(with_century(cells.get("date") or cells.get("year", "")), day_first)
        credit["date"] = date if date and date.startswith(str(year)) else None
        record = Record(
            path,
            year,
            **credit,
            width=round(number(cells["width"])) if sized else None,
            height=round(number(cells["height"])) if sized else None,
            faces=faces_text(json.loads(cells["faces"])) if "faces" in cells else None,
            given=_label(cells.get("label", ""), styles[0].decimal) or None,
            given_by=cells.get("labelled_by"),
            split=split,
        )
        if "boxes" in cells:
            yield from vehicles(record, _box_list(json.loads(cells["boxes"])))
        elif "bbox" in cells:
            yield from vehicles(record, [{"bbox": json.loads(cells["bbox"])}])
        elif "xywh" in cells:
            x, y, w, h = map(float, json.loads(cells["xywh"]))
            yield with_corners(record, [x, y, x + w, y + h])
        elif "xyxy" in cells:
            yield with_corners(record, json.loads(cells["xyxy"]))
        elif not cells.keys().isdisjoint(_BOX_FIELDS):
            if "box_width" in cells:
                x, y, w, h = (number(cells[key]) for key in _CORNER_AND_SIZE)
                corners = [x, y, x + w, y + h]
            else:
                corners = [number(cells[key]) for key in _CORNERS]
            yield _of_shares(record, corners) if in_shares else with_corners(record, corners)
        else:
            yield record

    return read


def _are_shares(right_edges: list[str]) -> bool:
    """Whether most boxes would end within the first pixel or two."""
    values = (NumberStyle("." if "." in cell else ",").parse(cell) for cell in right_edges if cell)
    small = [value <= _LARGEST_SHARE for value in values if value is not None]
    return 2 * sum(small) > len(small)


def _of_shares(record: Record, shares: list[float]) -> Record:
    if record.width and record.height:
        return with_corners(*in_pixels(record, shares, (record.width, record.height)))
    if record.path and Path(record.path).is_file():
        return with_corners(*in_pixels(record, shares, upright_size(Path(record.path))))
    if record.url:
        raise ValueError("its corners are shares of the photo, so it needs width and height")
    return record  # the import names a missing photo


def _box_list(boxes: Any) -> Any:
    """`datasets` stores a list of records as a record of lists."""
    if isinstance(boxes, dict):
        return [dict(zip(boxes, row, strict=True)) for row in zip(*boxes.values(), strict=True)]
    return boxes
