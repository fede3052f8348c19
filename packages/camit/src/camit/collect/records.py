"""What every source is read into, and how that joins the catalogue.

Records first go into a temporary table, ``incoming``. So memory stays flat, and the merge is a few
statements however many there are.
"""

import hashlib
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._shared.vision.images import SUFFIXES
from ..dataset.catalog import Catalog
from ..dataset.renaming import follow_renames, renamed_classes
from ..dataset.rules import judge
from ..dataset.verdicts import settle_all
from .files import stored_form


class Record(NamedTuple):
    """One box with its photo. Without corners it is the photo's main box.

    `path` is absolute, or None for a photo that is to be downloaded from `url`. `year` may be
    None until the import has looked the photo up.
    """

    path: str | None
    year: int | None
    group: str | None = None
    url: str | None = None
    owner: str | None = None
    licence: str | None = None
    title: str | None = None
    tags: str | None = None
    taken: str | None = None
    uploaded: str | None = None
    width: int | None = None
    height: int | None = None
    faces: str | None = None
    given: str | None = None
    given_by: str | None = None
    split: str | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    date: str | None = None


class Added(NamedTuple):
    """Boxes that were new, that took new details, and that were the same already."""

    added: int
    changed: int
    same: int


# A box is known by its photo's path and its corners. A later import may change any other field.
_CORNERS = ("x1", "y1", "x2", "y2")
_BOX_DETAILS = ("given", "given_by", "split")
_PHOTO_DETAILS = tuple(
    f'"{name}"' for name in Record._fields if name not in ("path", *_CORNERS, *_BOX_DETAILS)
)
_SAME_BOX = """
    boxes.photo = incoming.photo AND CASE
        WHEN incoming.x1 IS NULL THEN origin = 'main'
        ELSE origin = 'imported' AND (boxes.x1, boxes.y1, boxes.x2, boxes.y2)
                                   = (incoming.x1, incoming.y1, incoming.x2, incoming.y2)
    END
"""
# Below this share of the catalogue, judging the imported photos by id beats a pass over all.
_SMALL_IMPORT = 0.1
_WARNINGS = 3


def stored_path(key: str | bytes, name: str = "") -> str:
    """Where, inside the data set, the photo with this URL or content is kept."""
    digest = hashlib.sha256(key.encode() if isinstance(key, str) else key).hexdigest()
    suffix = name[name.rfind(".") :].lower()
    return f"photos/{digest[:2]}/{digest[2:24]}{suffix if suffix in SUFFIXES else '.jpg'}"


def has_photos(catalog: Catalog) -> bool:
    return bool(catalog.one("SELECT 1 FROM photos"))


def add(catalog: Catalog, records: Iterable[Record]) -> Added:
    """Add records. A photo or box that is there already takes the details that they give."""
    last_photo = catalog.one("SELECT coalesce(max(id), 0) FROM photos")
    last_box = catalog.one("SELECT coalesce(max(id), 0) FROM boxes")

    _load_incoming(catalog, records)
    _match_files_with_urls(catalog)
    _add_new_photos(catalog)
    _add_new_boxes(catalog)
    _warn_of_contradictions(catalog)
    changed = _count_changed(catalog, last_box)
    renamed = renamed_classes(catalog, last_box) if changed else {}
    _take_details(catalog, "photos", _PHOTO_DETAILS, "incoming.photo")
    _take_details(catalog, "boxes", _BOX_DETAILS, "incoming.box")
    if changed:
        catalog.execute("UPDATE photos SET date = NULL WHERE substr(date, 1, 4) <> '' || year")
        follow_renames(catalog, renamed)
        settle_all(catalog)

    total = catalog.one("SELECT count(DISTINCT box) FROM incoming")
    added = catalog.one("SELECT count(*) FROM boxes WHERE id > ?", last_box)
    if total < _SMALL_IMPORT * last_photo:
        touched = catalog.execute("SELECT DISTINCT photo FROM incoming")
        judge(catalog, [photo for (photo,) in touched])
    else:
        judge(catalog)
    return Added(added, changed, total - added - changed)


def _load_incoming(catalog: Catalog, records: Iterable[Record]) -> None:
    """A row for each record. Its ``photo`` and ``box`` are filled in once they have ids."""

    def row(record: Record) -> tuple[object, ...]:
        path, *details = record
        if path:
            return None, stored_form(catalog, str(path)), *details
        url = record.url or ""
        return "wanted", stored_path(url, url), *details

    names = ["fetch", *Record._fields]
    columns = ", ".join(f'"{name}"' for name in names)
    places = ", ".join("?" for _ in names)
    catalog.execute("DROP TABLE IF EXISTS temp.incoming")
    catalog.execute(f"CREATE TEMP TABLE incoming ({columns}, photo INTEGER, box INTEGER)")
    catalog.execute_many(f"INSERT INTO incoming ({columns}) VALUES ({places})", map(row, records))


def _match_files_with_urls(catalog: Catalog) -> None:
    """A photo may come once with its file and once by its URL alone, in either order."""
    # A file for a photo that is still to be downloaded takes the download's place.
    catalog.execute(
        """UPDATE OR IGNORE photos SET path = incoming.path, fetch = NULL, fetch_problem = NULL
        FROM incoming
        WHERE photos.url = incoming.url AND incoming.fetch IS NULL AND photos.fetch <> 'done'"""
    )
    # Otherwise the record means the photo that is there.
    catalog.execute(
        """UPDATE incoming SET path = photos.path
        FROM photos
        WHERE photos.url = incoming.url AND photos.path <> incoming.path
          AND coalesce(incoming.fetch, photos.fetch) IS NOT NULL"""
    )


def _add_new_photos(catalog: Catalog) -> None:
    columns = ", ".join(["path", "fetch", *_PHOTO_DETAILS])
    catalog.execute(f"INSERT OR IGNORE INTO photos ({columns}) SELECT {columns} FROM incoming")
    catalog.execute(
        "UPDATE incoming SET photo = (SELECT id FROM photos WHERE path = incoming.path)"
    )


def _add_new_boxes(catalog: Catalog) -> None:
    columns = ", ".join(["photo", *_CORNERS, *_BOX_DETAILS])
    first_of_each_box = "SELECT min(rowid) FROM incoming GROUP BY photo, x1, y1, x2, y2"
    catalog.execute(
        f"""INSERT INTO boxes (origin, {columns})
        SELECT iif(x1 IS NULL, 'main', 'imported'), {columns} FROM incoming
        WHERE rowid IN ({first_of_each_box})
          AND NOT EXISTS (SELECT 1 FROM boxes WHERE {_SAME_BOX})"""
    )
    catalog.execute(
        """UPDATE photos SET outlined = 1
        WHERE id IN (SELECT photo FROM incoming WHERE x1 IS NOT NULL)"""
    )
    catalog.execute(f"UPDATE incoming SET box = (SELECT id FROM boxes WHERE {_SAME_BOX})")


def _warn_of_contradictions(catalog: Catalog) -> None:
    rows = catalog.execute(
        """SELECT path FROM incoming GROUP BY box
        HAVING min(given) <> max(given) OR min(year) <> max(year) LIMIT ?""",
        [_WARNINGS],
    )
    for (path,) in rows:
        warnings.warn(
            f"{path} is listed twice with another label or year. Only one counts.", stacklevel=3
        )


def _merged(table: str, name: str) -> str:
    """A detail after the import. A record that leaves it out leaves it as it is."""
    return f"coalesce(incoming.{name}, {table}.{name})"


def _differs(table: str, details: Sequence[str]) -> str:
    return " OR ".join(f"{_merged(table, name)} IS NOT {table}.{name}" for name in details)


def _count_changed(catalog: Catalog, last_box: int) -> int:
    """How many of the boxes that were there before are about to take new details."""
    query = f"""
        SELECT count(DISTINCT box) FROM incoming
        JOIN photos ON photos.id = incoming.photo
        JOIN boxes ON boxes.id = incoming.box
        WHERE box <= ?
          AND ({_differs("photos", _PHOTO_DETAILS)} OR {_differs("boxes", _BOX_DETAILS)})
    """
    return int(catalog.one(query, last_box))


def _take_details(catalog: Catalog, table: str, details: Sequence[str], key: str) -> None:
    assignments = ", ".join(f"{name} = {_merged(table, name)}" for name in details)
    catalog.execute(
        f"""UPDATE {table} SET {assignments} FROM incoming
        WHERE {table}.id = {key} AND ({_differs(table, details)})"""
    )
