"""COCO's JSON, also as Roboflow, Label Studio and COCO Camera Traps write it."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._shared.tables.dates import parse_date
from .._shared.vision.coco import is_label_studio, read_annotations
from .._shared.vision.frames import is_sideways, turn_upright
from .._shared.vision.images import UnreadableImage, open_header, orientation_of, upright_size
from .dates import year_of
from .entries import in_pixels, photo_record, with_corners
from .paths import find_listed, split_in_name, split_named
from .records import Record

# Gives the values under a path of keys, such as ``images.item``, one at a time.
Values = Callable[[str], Iterator[Any]]


def read_coco(path: Path, photos: Path, values: Values) -> Iterator[Record]:
    """Yield a record for each box, and for each label of a whole photo."""
    # The photos may lie beside it, or as COCO's own do: annotations/instances_val2017.json
    part = path.stem.rpartition("_")[2]
    inner = ("", f"images/{part}", part, "images")
    folders = [*(top / each for top in (photos, photos.parent) for each in inner), path.parent]
    known = {str(image["id"]): _photo(image, folders) for image in values("images.item")}
    sideways = {key: turn for key, photo in known.items() if (turn := _sideways_turn(photo))}
    is_stretched = bool(sideways) and is_label_studio(path, next(values("info"), None))
    file_split = split_in_name(path) or split_named(path.parent.name)
    left_out = dict(known)
    for key, name, placed, in_shares, box in read_annotations(
        values("categories.item"), values("annotations.item")
    ):
        left_out.pop(key, None)
        record = known[key]._replace(
            given=None if name in ("", "unknown") else name,
            given_by=box.get("labelled_by"),
            split=split_named(box["split"] or "") if "split" in box else file_split,
        )
        if not placed:
            yield record._replace(width=None, height=None)
            continue
        corners = list(placed)
        try:
            if in_shares:
                record, corners = _from_shares(record, corners, key in sideways)
            elif turn := sideways.get(key):
                record, corners = _upright(record, corners, 1 if is_stretched else turn)
            yield with_corners(record, corners)
        except ValueError as error:
            warnings.warn(f"{record.path}: {error}. Skipped.", stacklevel=2)
    if sideways:
        how = "fitted to the upright photo, as Label Studio draws" if is_stretched else "turned too"
        warnings.warn(
            f"{path} gives {len(sideways):,} rotated photo(s) their size before the turn, such as "
            f"{known[next(iter(sideways))].path}. Their boxes are {how}. Check them in the review.",
            stacklevel=2,
        )
    if left_out:
        warnings.warn(
            f"{len(left_out):,} photo(s) of {path} are empty or have no box, and are left out. "
            f"The first is {next(iter(left_out.values())).path}.",
            stacklevel=2,
        )


def _photo(image: Mapping[str, Any], folders: list[Path]) -> Record:
    """Exporters put the time of the export in ``date_captured``, so it gives no year yet."""
    file = find_listed(image["file_name"], folders)
    entry = {"group": image.get("seq_id"), "date": image.get("datetime"), **image}
    stated = str(image.get("year") or image.get("datetime") or "")
    if year_of(stated):
        return photo_record(entry, file, stated)
    exported = str(image.get("date_captured") or "")
    date = parse_date(exported) or year_of(exported)
    return photo_record(entry, file, None)._replace(date=str(date) if date else None)


def _sideways_turn(photo: Record) -> int | None:
    """The EXIF orientation of a photo whose listed size is that of its stored pixels."""
    if not (photo.path and photo.width and photo.height):
        return None
    try:
        with open_header(Path(photo.path)) as image:
            turn, upright = orientation_of(image), image.size[::-1]
    except UnreadableImage:  # named by whatever first needs its pixels
        return None
    return turn if turn > 4 and is_sideways((photo.width, photo.height), upright) else None


def _upright(photo: Record, corners: list[float], turn: int) -> tuple[Record, list[float]]:
    assert photo.width
    assert photo.height
    x1, y1, x2, y2 = corners
    shares = x1 / photo.width, y1 / photo.height, x2 / photo.width, y2 / photo.height
    return in_pixels(photo, turn_upright(shares, turn), (photo.height, photo.width))


def _from_shares(photo: Record, shares: list[float], is_turned: bool) -> tuple[Record, list[float]]:
    if photo.width and photo.height and not is_turned:
        return in_pixels(photo, shares, (photo.width, photo.height))
    return in_pixels(photo, shares, upright_size(Path(photo.path or "")))
