"""A data set is a folder with one SQLite catalogue of photos and of the boxes on them.

A box with no corners is the whole photo. Photos stay where they are; the catalogue holds paths,
relative for those inside the folder so that it can be moved.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ._shared.errors import InputError
from ._shared.state import check_version, locked

FILE = "catalog.sqlite"
_APPLICATION_ID = 0x43614D54  # "CaMT"
# Entry i takes the schema from version i to i + 1. Add to the list; never edit an entry.
_MIGRATIONS = (
    """
    CREATE TABLE photos (
        id INTEGER PRIMARY KEY,
        path TEXT NOT NULL UNIQUE,
        year INTEGER NOT NULL,
        "group" TEXT  -- photos of one car, which a split keeps together
    );
    CREATE TABLE boxes (
        id INTEGER PRIMARY KEY,
        photo INTEGER NOT NULL REFERENCES photos,
        x1 REAL, y1 REAL, x2 REAL, y2 REAL,
        label TEXT,
        split TEXT CHECK (split IN ('train', 'test'))
    );
    CREATE INDEX boxes_by_photo ON boxes (photo);
    """,
)


class Photo(NamedTuple):
    """A photo to add, with what is known of it."""

    path: Path
    year: int
    label: str | None = None
    group: str | None = None
    split: str | None = None


class Box(NamedTuple):
    """A labelled box. `group` is the photo's group, or stands for the photo if it has none."""

    id: int
    path: Path
    label: str
    year: int
    group: str
    split: str | None


class Catalog:
    """The queries that the commands need. Get one from `open_catalog`."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self.database = database

    def add(self, photos: Iterable[Photo]) -> tuple[int, int, int]:
        """Add photos; one that is there already takes the new details.

        Returns how many were added, changed and already the same.
        """
        added = changed = same = 0
        execute = self.database.execute
        for photo in photos:
            inside = photo.path.is_relative_to(self.folder)
            path = (photo.path.relative_to(self.folder) if inside else photo.path).as_posix()
            known = execute(
                'SELECT photos.id, year, label, "group", split FROM photos '
                "JOIN boxes ON photo = photos.id WHERE path = ?",
                (path,),
            ).fetchone()
            if known is None:
                key = execute(
                    'INSERT INTO photos (path, year, "group") VALUES (?, ?, ?)',
                    (path, photo.year, photo.group),
                ).lastrowid
                execute(
                    "INSERT INTO boxes (photo, label, split) VALUES (?, ?, ?)",
                    (key, photo.label, photo.split),
                )
                added += 1
                continue
            key, *before = known
            after = [
                old if new is None else new for old, new in zip(before, photo[1:], strict=True)
            ]
            if after == before:
                same += 1
                continue
            year, label, group, split = after
            execute('UPDATE photos SET year = ?, "group" = ? WHERE id = ?', (year, group, key))
            execute("UPDATE boxes SET label = ?, split = ? WHERE photo = ?", (label, split, key))
            changed += 1
        return added, changed, same

    def labelled(self) -> list[Box]:
        """Every box that has a label, in an order that does not depend on how it was imported."""
        rows = self.database.execute(
            'SELECT boxes.id, path, label, year, "group", split '
            "FROM boxes JOIN photos ON photos.id = photo WHERE label IS NOT NULL "
            "ORDER BY path, boxes.id"
        )
        return [
            # The last three parts of the path, so that a split is the same on another machine.
            Box(
                key, self.folder / path, label, year, group or "/".join(path.split("/")[-3:]), split
            )
            for key, path, label, year, group, split in rows
        ]

    def cells(self) -> dict[tuple[str | None, int], int]:
        """The number of boxes for each class and year."""
        rows = self.database.execute(
            "SELECT label, year, count(*) FROM boxes JOIN photos ON photos.id = photo "
            "GROUP BY label, year ORDER BY label, year"
        )
        return {(label, year): count for label, year, count in rows}

    def set_split(self, splits: Iterable[tuple[str, int]]) -> None:
        """Take pairs of ``train`` or ``test`` and a box's id."""
        self.database.executemany("UPDATE boxes SET split = ? WHERE id = ?", splits)


@contextmanager
def open_catalog(folder: Path, *, write: bool = False, create: bool = False) -> Iterator[Catalog]:
    """Open a data set. A writer is alone, and its changes count only if the block ends well."""
    path = folder.resolve() / FILE
    if folder.is_file() or not (create or path.exists()):
        raise InputError(f"{folder} is not a camit data set. Make one with `camit import`.")
    with ExitStack() as stack:
        if write:
            stack.enter_context(locked(path))
        try:
            database = stack.enter_context(closing(sqlite3.connect(path)))
            _migrate(database, path)
            with database:
                yield Catalog(path.parent, database)
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our mistakes, not the user's
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot use {path} ({error}). Check the disk, or restore the file from a copy."
            ) from None


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (owner,) = database.execute("PRAGMA application_id").fetchone()
    if owner != _APPLICATION_ID and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise InputError(f"{path} is another program's database. Name another folder.")
    check_version(path, version, len(_MIGRATIONS))
    for number, script in enumerate(_MIGRATIONS[version:], version + 1):
        database.executescript(
            f"BEGIN; {script} PRAGMA application_id = {_APPLICATION_ID}; "
            f"PRAGMA user_version = {number}; COMMIT;"
        )
