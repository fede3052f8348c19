"""A data set is a folder with settings and one SQLite catalogue of photos and their boxes."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ._shared.errors import InputError
from ._shared.state import check_version, locked
from ._shared.vision.images import Corners, Crop
from .judging import apply_thresholds, thresholds
from .settings import FILE as SETTINGS
from .settings import Settings, read_settings

FILE = "catalog.sqlite"
_APPLICATION_ID = 0x43614D54  # "CaMT"
# File i takes the schema from version i to i + 1. Add to the list; never edit a released file.
_MIGRATIONS = ("schema.sql",)
_PAGE = 4096
_BOXES = (
    'SELECT boxes.id, path, x1, y1, x2, y2, width, height, label, year, "group", split, photo, '
    "faces, score, proposed FROM boxes JOIN photos ON photos.id = photo WHERE"
)


class Box(NamedTuple):
    """A kept box. `group` is the photo's group, or stands for the photo if it has none."""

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


def own_files(dataset: Path) -> list[Path]:
    """What no output may replace."""
    return [dataset / FILE, dataset / SETTINGS]


def group_of(path: str, group: str | None) -> str:
    """A photo with no group is its own. By its path's end, so that it is the same elsewhere."""
    return group or "/".join(path.split("/")[-3:])


class Catalog:
    """An open data set. Get one from `open_catalog`."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self.database = database
        self.execute = database.execute
        self._clock = time.monotonic()

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.folder)

    def one(self, query: str, *values: object) -> Any:
        """The first value of a query's first row, or None."""
        row = self.execute(query, values).fetchone()
        return row and row[0]

    def pages(self, query: str, *values: object) -> Iterator[Any]:
        """Rows in short reads, so that others can write meanwhile.

        The query takes a last id as its first parameter, and is ordered by its first column.
        """
        last = 0
        while rows := self.execute(f"{query} LIMIT {_PAGE}", (last, *values)).fetchall():
            yield from rows
            last = rows[-1][0]

    def boxes(self, where: str = "1", *values: object) -> Iterator[Box]:
        """The kept boxes that meet an SQL condition, in the order of their ids."""
        return self.any_boxes(f"boxes.dropped IS NULL AND ({where})", *values)

    def any_boxes(self, where: str, *values: object) -> Iterator[Box]:
        """Like `boxes`, with the dropped ones."""
        return map(
            self._box, self.pages(f"{_BOXES} boxes.id > ? AND ({where}) ORDER BY boxes.id", *values)
        )

    def box(self, key: int) -> Box | None:
        """One box, kept or not."""
        row = self.execute(f"{_BOXES} boxes.id = ?", [key]).fetchone()
        return row and self._box(row)

    def by_photo(self, where: str, *, beside: str | None = None) -> Iterator[list[Box]]:
        """For each photo that has any, the boxes that meet `where`; or those that meet `beside`."""
        has = f"EXISTS (SELECT 1 FROM boxes WHERE boxes.photo = photos.id AND ({where}))"
        for (photo,) in self.pages(f"SELECT id FROM photos WHERE id > ? AND {has} ORDER BY id"):
            rows = self.execute(
                f"{_BOXES} photos.id = ? AND ({beside or where}) ORDER BY boxes.id", [photo]
            )
            if boxes := list(map(self._box, rows)):
                yield boxes

    def _box(self, row: tuple[Any, ...]) -> Box:
        key, path, x1, y1, x2, y2, w, h, label, year, group, split, photo, faces, *rest = row
        corners = None if x1 is None else (x1, y1, x2, y2)
        crop = Crop(self.folder / path, corners, (w, h) if w else None)
        group = group_of(path, group)
        return Box(key, crop, label or "", year, group, split, photo, self.to_blur(faces), *rest)

    def labelled(self) -> list[Box]:
        """Every kept box that has a label, in an order that does not depend on the import's."""
        found = list(self.boxes("label IS NOT NULL"))
        if not found:
            raise InputError(
                f"{self.folder} has no labelled photos at hand. Import some with labels, "
                "or see `camit status` for those that are dropped or still to be downloaded."
            )
        return sorted(found, key=lambda box: (str(box.crop.path), box.crop.corners or ()))

    def to_blur(self, faces: str | None) -> tuple[Corners, ...]:
        """The stored faces that reach the threshold."""
        if faces in (None, "[]"):
            return ()
        least = self.settings.faces.score
        return tuple(tuple(face[:4]) for face in json.loads(faces) if face[4] >= least)

    def cells(self) -> dict[tuple[str | None, int], int]:
        """The number of boxes, kept or not, for each class and year."""
        rows = self.execute(
            "SELECT label, year, count(*) FROM boxes JOIN photos ON photos.id = photo "
            "GROUP BY label, year ORDER BY label, year"
        )
        return {(label, year): count for label, year, count in rows}

    def note(self, key: str) -> Any:
        """What `set_note` stored, or None."""
        return json.loads(self.one("SELECT value FROM notes WHERE key = ?", key) or "null")

    def set_note(self, key: str, value: object) -> None:
        self.execute("REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))

    def stage_settings(self, stage: str) -> dict[str, Any] | None:
        """What a stage's results were made with, or None if it has never run."""
        return json.loads(self.one("SELECT settings FROM stages WHERE name = ?", stage) or "null")

    def begin_stage(self, stage: str, settings: Mapping[str, Any]) -> None:
        """Record a stage's settings."""
        self.execute(
            "INSERT INTO stages (name, settings) VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET settings = excluded.settings",
            (stage, json.dumps(settings)),
        )

    def commit(self, stage: str) -> None:
        """Make the work so far final, and add the time since the last commit to the stage's."""
        began, self._clock = self._clock, time.monotonic()
        spent = self._clock - began
        self.execute("UPDATE stages SET seconds = seconds + ? WHERE name = ?", (spent, stage))
        self.database.commit()

    @property
    def is_current(self) -> bool:
        """Whether what is kept and dropped follows the settings file."""
        return bool(self.note("thresholds") == thresholds(self.settings))


@contextmanager
def open_catalog(folder: Path, *, write: bool = False, create: bool = False) -> Iterator[Catalog]:
    """Open a data set. A writer is alone; what it has not committed counts only if all ends well.

    Thresholds that have changed in the settings file are applied first.
    """
    path = folder.resolve() / FILE
    if folder.is_file() or not (create or path.exists()):
        raise InputError(f"{folder} is not a camit data set. Make one with `camit import`.")
    with ExitStack() as stack:
        if write:
            stack.enter_context(locked(path))
        try:
            database = stack.enter_context(
                closing(sqlite3.connect(path, timeout=120, check_same_thread=False))
            )
            _migrate(database, path)
            catalog = Catalog(path.parent, database)
            if not catalog.is_current:
                # A reader waits, since the processes of one launch all come here together.
                with ExitStack() if write else locked(path, wait=15), database:
                    if not catalog.is_current:
                        apply_thresholds(database, catalog.settings, catalog.folder)
                        catalog.set_note("thresholds", thresholds(catalog.settings))
            with database:
                yield catalog
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our mistakes, not the user's
        except sqlite3.DatabaseError as error:
            hints = {
                "SQLITE_FULL": "Free some space and run again; finished work is kept",
                "SQLITE_BUSY": "Wait for the other run to finish",
                "SQLITE_READONLY": "Make the folder writable, or work on a copy",
            }
            hint = hints.get(
                "_".join(error.sqlite_errorname.split("_")[:2]),
                "Check the disk, or restore the file from a copy",
            )
            raise InputError(f"Cannot use {path} ({error}). {hint}.") from None


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (owner,) = database.execute("PRAGMA application_id").fetchone()
    if owner != _APPLICATION_ID and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise InputError(f"{path} is another program's database. Name another folder.")
    check_version(path, version, len(_MIGRATIONS))
    for number, name in enumerate(_MIGRATIONS[version:], version + 1):
        database.executescript(
            f"BEGIN; {Path(__file__).with_name(name).read_text('utf-8')} "
            f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT;"
        )
