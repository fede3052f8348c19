"""Reads boxes, each with what is needed to cut it from its photo."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._shared.errors import InputError
from .._shared.vision.images import Corners, Crop
from .catalog import Catalog

JOINED = "boxes JOIN photos ON photos.id = boxes.photo"
# Conditions on `JOINED`, which the functions below take as `where`.
KEPT = "boxes.dropped IS NULL"
FILTERED = "coalesce(boxes.dropped, 'review') = 'review'"  # kept, whatever raters say of it
LABELLED = "boxes.label IS NOT NULL"
FOR_TESTING = "split = 'test'"
CREDIT = ("url", "owner", "licence", "title", "tags", "taken", "uploaded", "date")
# A model gave the label, and no rater has confirmed it.
_BY_MODEL = "(labelled_by GLOB 'model: *' OR labelled_by GLOB 'models: *') AND vouched IS NULL"
_SELECT = f"""
    SELECT boxes.id, path, x1, y1, x2, y2, width, height, label, year, "group", split, photo,
           faces, score, proposed, date, {_BY_MODEL}
    FROM {JOINED}
"""


class Box(NamedTuple):
    """A box. `group` is the photo's group, or stands for the photo if it has none."""

    id: int
    crop: Crop
    label: str  # empty if it has none
    year: int
    group: str
    split: str | None
    photo: int = 0
    faces: tuple[Corners, ...] = ()  # to be blurred
    score: float | None = None
    proposed: str | None = None  # by the first teacher
    date: str | None = None  # the day or the month, if it is known
    by_model: bool = False  # a model gave its label, and no rater has confirmed that


def group_of(path: str, group: str | None) -> str:
    """A photo with no group is its own. By its path's end, so that it is the same elsewhere."""
    return group or "/".join(path.split("/")[-3:])


def boxes(catalog: Catalog, where: str = KEPT) -> Iterator[Box]:
    """The selected boxes, in the order of their ids."""
    rows = catalog.pages(f"{_SELECT} WHERE boxes.id > ? AND ({where}) ORDER BY boxes.id")
    return (_box(catalog, *row) for row in rows)


def one_box(catalog: Catalog, key: int) -> Box | None:
    """One box, kept or not."""
    row = catalog.execute(f"{_SELECT} WHERE boxes.id = ?", [key]).fetchone()
    return row and _box(catalog, *row)


def whole_photo(catalog: Catalog, photo: int) -> Box | None:
    """A box that covers a photo, with the photo's faces."""
    box = one_box(catalog, catalog.one("SELECT id FROM boxes WHERE photo = ?", photo))
    return box and box._replace(crop=Crop(box.crop.path, None, box.crop.size))


def by_photo(
    catalog: Catalog, where: str = KEPT, *, give: str | None = None
) -> Iterator[list[Box]]:
    """For each photo that has any, the selected boxes; or its boxes that `give` selects."""
    has_any = f"EXISTS (SELECT 1 FROM boxes WHERE boxes.photo = photos.id AND ({where}))"
    query = f"{_SELECT} WHERE photos.id = ? AND ({give or where}) ORDER BY boxes.id"
    for (photo,) in catalog.pages(f"SELECT id FROM photos WHERE id > ? AND {has_any} ORDER BY id"):
        if found := [_box(catalog, *row) for row in catalog.execute(query, [photo])]:
            yield found


def labelled(catalog: Catalog) -> list[Box]:
    """Every kept box that has a label, in an order that does not depend on the import's."""
    found = list(boxes(catalog, f"{KEPT} AND {LABELLED}"))
    if not found:
        raise InputError(
            f"{catalog.folder} has no labelled photos at hand. Import some with labels, "
            "or see `camit status` for those that are dropped or still to be downloaded."
        )
    return sorted(found, key=lambda box: (str(box.crop.path), box.crop.corners or ()))


def count_boxes(catalog: Catalog, where: str = "1") -> int:
    return int(catalog.one(f"SELECT count(*) FROM {JOINED} WHERE {where}"))


def count_photos(catalog: Catalog, where: str = "1") -> int:
    """How many photos have a selected box."""
    return int(catalog.one(f"SELECT count(DISTINCT photo) FROM {JOINED} WHERE {where}"))


def cells(catalog: Catalog) -> dict[tuple[str | None, int], int]:
    """The number of boxes, kept or not, for each class and year."""
    rows = catalog.execute(
        f"SELECT label, year, count(*) FROM {JOINED} GROUP BY label, year ORDER BY label, year"
    )
    return {(label, year): count for label, year, count in rows}


def provenance(catalog: Catalog, box: Box) -> dict[str, Any]:
    """Where a box's label comes from, and the credit of its photo and of that photo's copies."""
    names = ("labelled_by", *CREDIT)
    query = f"SELECT {', '.join(names)} FROM {JOINED} WHERE boxes.id = ?"
    found = dict(zip(names, catalog.execute(query, [box.id]).fetchone(), strict=True))
    copies = catalog.execute(
        "SELECT url, owner, licence FROM photos WHERE twin = ? ORDER BY id", [box.photo]
    ).fetchall()
    if copies:  # there is no telling which is the original
        urls, owners, licences = zip(*copies, strict=True)
        found["url"] = next(filter(None, (found["url"], *urls)), None)
        for name, others in (("owner", owners), ("licence", licences)):
            found[name] = "; ".join(dict.fromkeys(filter(None, (found[name], *others)))) or None
    return found


def is_searched_for_faces(catalog: Catalog, photo: int) -> bool:
    return bool(catalog.one("SELECT faces IS NOT NULL FROM photos WHERE id = ?", photo))


def _box(catalog: Catalog, *row: Any) -> Box:
    key, path, *corners, width, height = row[:8]
    label, year, group, split, photo, faces, score, proposed, date, by_model = row[8:]
    crop = Crop(
        catalog.folder / path,
        None if corners[0] is None else tuple(corners),
        (width, height) if width else None,
    )
    return Box(
        id=key,
        crop=crop,
        label=label or "",
        year=year,
        group=group_of(path, group),
        split=split,
        photo=photo,
        faces=_to_blur(catalog, faces),
        score=score,
        proposed=proposed,
        date=date,
        by_model=bool(by_model),
    )


def _to_blur(catalog: Catalog, faces: str | None) -> tuple[Corners, ...]:
    """The stored faces that reach the threshold."""
    if faces in (None, "[]"):
        return ()
    least = catalog.settings.faces.score
    return tuple(tuple(corners) for *corners, score in json.loads(faces) if score >= least)
