"""What every source is read into, and how that joins the catalogue."""

import hashlib
import os
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from .._shared.vision.images import SUFFIXES
from ..catalog import Catalog
from ..judging import judge


class Record(NamedTuple):
    """One box with its photo. Without corners it is the photo's main box.

    `path` is absolute, or None for a photo that is to be downloaded from `url`.
    """

    path: str | None
    year: int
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


class Added(NamedTuple):
    """Boxes that were new, that took new details, and that were the same already."""

    added: int
    changed: int
    same: int


_PHOTO = [f'"{name}"' for name in Record._fields[1:13]]
_BOX = Record._fields[13:16]
_SAME_BOX = (
    "boxes.photo = s.photo AND CASE WHEN s.x1 IS NULL THEN origin = 'main' ELSE origin = "
    "'imported' "
    "AND (boxes.x1, boxes.y1, boxes.x2, boxes.y2) = (s.x1, s.y1, s.x2, s.y2) END"
)


def stored_path(key: str | bytes, name: str = "") -> str:
    """Where, inside the data set, the photo with this URL or content is kept."""
    digest = hashlib.sha256(key.encode() if isinstance(key, str) else key).hexdigest()
    suffix = name[name.rfind(".") :].lower()
    return f"photos/{digest[:2]}/{digest[2:24]}{suffix if suffix in SUFFIXES else '.jpg'}"


def add(catalog: Catalog, records: Iterable[Record]) -> Added:
    """Add records. A photo or box that is there already takes the details that they give."""
    execute, inside = catalog.execute, f"{catalog.folder}{os.sep}"
    columns = ", ".join(["path", "fetch", *_PHOTO, *Record._fields[13:]])
    # In a table on disk, so that memory is flat and the merge is a few statements.
    execute("DROP TABLE IF EXISTS temp.s")
    execute(f"CREATE TEMP TABLE s ({columns}, photo INTEGER, box INTEGER)")
    catalog.database.executemany(
        f"INSERT INTO s ({columns}) VALUES (?{', ?' * len(Record._fields)})",
        (
            (r.path.removeprefix(inside).replace(os.sep, "/"), None, *r[1:])
            if r.path
            else (stored_path(r.url or "", r.url or ""), "wanted", *r[1:])
            for r in records
        ),
    )
    # A photo may come once with its file and once by its URL alone.
    execute(
        "UPDATE OR IGNORE photos SET path = s.path, fetch = NULL, fetch_problem = NULL FROM s "
        "WHERE photos.url = s.url AND s.fetch IS NULL AND photos.fetch <> 'done'"
    )
    execute(
        "UPDATE s SET path = photos.path FROM photos WHERE photos.url = s.url "
        "AND photos.path <> s.path AND coalesce(s.fetch, photos.fetch) IS NOT NULL"
    )
    last_photo, last_box = (
        catalog.one(f"SELECT coalesce(max(id), 0) FROM {table}") for table in ("photos", "boxes")
    )
    photo = ", ".join(_PHOTO)
    execute(
        f"INSERT OR IGNORE INTO photos (path, fetch, {photo}) SELECT path, fetch, {photo} FROM s"
    )
    execute("UPDATE s SET photo = (SELECT id FROM photos WHERE path = s.path)")
    execute(
        "INSERT INTO boxes (photo, origin, x1, y1, x2, y2, given, given_by, split) "
        "SELECT photo, iif(x1 IS NULL, 'main', 'imported'), x1, y1, x2, y2, given, given_by, split "
        "FROM s WHERE rowid IN (SELECT min(rowid) FROM s GROUP BY photo, x1, y1, x2, y2) "
        f"AND NOT EXISTS (SELECT 1 FROM boxes WHERE {_SAME_BOX})"
    )
    execute("UPDATE photos SET outlined = 1 WHERE id IN (SELECT photo FROM s WHERE x1 IS NOT NULL)")
    execute(f"UPDATE s SET box = (SELECT id FROM boxes WHERE {_SAME_BOX})")
    for (path,) in execute(
        "SELECT path FROM s GROUP BY box HAVING min(given) <> max(given) OR min(year) <> "
        "max(year) LIMIT 3"
    ):
        warnings.warn(
            f"{path} is listed twice with another label or year. Only one counts.", stacklevel=2
        )
    updates = {
        "photos": (_PHOTO, "photos.id = s.photo"),
        "boxes": (_BOX, "boxes.id = s.box"),
    }
    differs = {
        table: " OR ".join(f"coalesce(s.{n}, {table}.{n}) IS NOT {table}.{n}" for n in names)
        for table, (names, _) in updates.items()
    }
    changed = catalog.one(
        "SELECT count(DISTINCT box) FROM s JOIN photos ON photos.id = s.photo JOIN boxes "
        f"ON boxes.id = box WHERE box <= ? AND ({' OR '.join(differs.values())})",
        last_box,
    )
    for table, (names, match) in updates.items():
        new = ", ".join(f"{name} = coalesce(s.{name}, {table}.{name})" for name in names)
        execute(f"UPDATE {table} SET {new} FROM s WHERE {match} AND ({differs[table]})")
    total = catalog.one("SELECT count(DISTINCT box) FROM s")
    added = catalog.one("SELECT count(*) FROM boxes WHERE id > ?", last_box)
    few = total < last_photo // 10
    touched = (row[0] for row in execute("SELECT DISTINCT photo FROM s")) if few else None
    judge(catalog.database, catalog.settings, touched)
    return Added(added, changed, total - added - changed)
