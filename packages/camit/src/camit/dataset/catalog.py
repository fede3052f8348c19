"""The open catalogue: its connection, its notes, and what each stage ran with."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from .._shared.errors import InputError
from .._shared.outputs import is_read_only
from .._shared.state import check_version
from .settings import DINO, Common, read_file
from .settings import FILE as SETTINGS

FILE = "catalog.sqlite"
_APPLICATION_ID = 0x43614D54  # "CaMT"
# File i takes the schema from version i to i + 1. Add to the list; never edit a released file.
_MIGRATIONS = ("schema.sql", "schema-2.sql", "schema-3.sql")
_EARLIER_DEFAULTS = "earlier defaults"
_OLDEST_SQLITE = (3, 35)  # for RETURNING and DROP COLUMN
_PAGE_ROWS = 4096
_BUSY_SECONDS = 120
_RESTORE = "Check the disk, or restore the file from a copy"
# The faults of a file or a disk. Any other error is a mistake of ours, and keeps its traceback.
_HINTS = {
    sqlite3.SQLITE_FULL: "Free some space and run again; finished work is kept",
    sqlite3.SQLITE_BUSY: "Wait for the other run to finish",
    sqlite3.SQLITE_READONLY: "Make the folder writable, or work on a copy",
    sqlite3.SQLITE_PERM: "Make the folder writable, or work on a copy",
    sqlite3.SQLITE_CANTOPEN: "Check that the folder and the file can be read and written",
    sqlite3.SQLITE_IOERR: "Check that the disk has room and works",
    sqlite3.SQLITE_CORRUPT: _RESTORE,
    sqlite3.SQLITE_NOTADB: _RESTORE,
}


class Declaration(Protocol):
    """What the catalogue needs to know of a stage. `camit.stages.stage.Stage` explains each."""

    name: Any
    unit: Any
    columns: Any
    rules: Any
    thresholds: Any

    def unmeasured(self) -> str: ...

    def rejudge(self, catalog: "Catalog") -> None: ...


class Plan(NamedTuple):
    """The stages in their order, and the settings file that they make up."""

    stages: Sequence[Declaration]
    settings: type[Common]


def own_files(dataset: Path) -> list[Path]:
    """What no output may replace."""
    return [dataset / FILE, dataset / SETTINGS]


class Catalog:
    """An open data set. Get one from `camit.pipeline.opening.open_catalog`."""

    def __init__(self, folder: Path, database: sqlite3.Connection, plan: Plan) -> None:
        self.folder = folder
        self.database = database
        self.plan = plan
        self.execute = database.execute
        self.execute_many = database.executemany
        self._clock = time.monotonic()

    @cached_property
    def settings(self) -> Common:
        """The settings file, over the defaults that the data set began with."""
        return read_file(self.folder, self.plan.settings, self.note(_EARLIER_DEFAULTS))

    @property
    def newest_encoder(self) -> str:
        """The encoder that the settings file names, or else today's default."""
        return read_file(self.folder, self.plan.settings).encoder

    def one(self, query: str, *values: object) -> Any:
        """The first value of a query's first row, or None."""
        row = self.execute(query, values).fetchone()
        return row and row[0]

    def pages(self, query: str, *values: object) -> Iterator[Any]:
        """Rows in short reads, so that others can write meanwhile.

        The query takes a last id as its first parameter, and is ordered by its first column.
        """
        last = 0
        while rows := self.execute(f"{query} LIMIT {_PAGE_ROWS}", (last, *values)).fetchall():
            yield from rows
            last = rows[-1][0]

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

    def commit(self, stage: str = "") -> None:
        """Make the work so far final, and add the time since the last commit to the stage's."""
        now = time.monotonic()
        spent = now - self._clock
        self._clock = now
        self.execute("UPDATE stages SET seconds = seconds + ? WHERE name = ?", (spent, stage))
        self.database.commit()

    def forbid_writes(self) -> None:
        """For a catalogue that cannot be written, so that no write to its copy seems to count."""
        self.execute("PRAGMA query_only = 1")

    def rollback(self) -> None:
        self.database.rollback()


@contextmanager
def connect(path: Path, plan: Plan) -> Iterator[Catalog]:
    """Open a catalogue file at today's schema. What is not committed counts if all ends well."""
    try:
        with closing(_open(path, plan)) as database, database:
            yield Catalog(path.parent, database, plan)
    except sqlite3.DatabaseError as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code not in _HINTS:
            raise
        raise InputError(f"Cannot use {path} ({error}). {_HINTS[primary_code]}.") from None


def _open(path: Path, plan: Plan) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(
            f"camit needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
            "Use a newer Python, such as one that uv or conda installs."
        )
    database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
    try:
        if _version(database, path) < len(_MIGRATIONS):
            if any(map(is_read_only, (path, path.parent))):
                database = _copy_to_read(database)
            _migrate(database, path)
        _add_columns(database, plan)
    except BaseException:
        database.close()
        raise
    return database


def _add_columns(database: sqlite3.Connection, plan: Plan) -> None:
    """Add the stages' columns that a catalogue lacks, so that a new stage needs no migration."""
    for column, kind in (pair for stage in plan.stages for pair in stage.columns.items()):
        table, name = column.split(".")
        if name not in (row[1] for row in database.execute(f"PRAGMA table_xinfo({table})")):
            database.execute(f"ALTER TABLE {table} ADD COLUMN {name} {kind}")


def _copy_to_read(original: sqlite3.Connection) -> sqlite3.Connection:
    """A temporary copy, so that an older catalogue on a read-only disk can still be read."""
    copy = sqlite3.connect("", check_same_thread=False)
    with closing(original):
        original.backup(copy)
    return copy


def _version(database: sqlite3.Connection, path: Path) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (owner,) = database.execute("PRAGMA application_id").fetchone()
    if owner != _APPLICATION_ID and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise InputError(f"{path} is another program's database. Name another folder.")
    check_version(path, version, len(_MIGRATIONS))
    return int(version)


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    """In one transaction, so that a kill leaves the file as it was."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        version = _version(database, path)  # again, since another run may have been first
        for name in _MIGRATIONS[version:]:
            for statement in _statements(Path(__file__).with_name(name)):
                database.execute(statement)
        if version == 1:
            _keep_defaults_of_version_1(database)
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")


def _statements(script: Path) -> Iterator[str]:
    """One by one, because ``executescript`` would end the transaction."""
    statement = ""
    for line in script.read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _keep_defaults_of_version_1(database: sqlite3.Connection) -> None:
    """So that its results stay comparable, and the stages that ran go on with the same models."""
    defaults: dict[str, Any] = {"encoder": DINO}
    if database.execute("SELECT 1 FROM stages WHERE name = 'content'").fetchone():
        defaults["content"] = {"model": "HuggingFaceTB/SmolVLM-256M-Instruct"}
    if database.execute("SELECT 1 FROM stages WHERE name = 'second'").fetchone():
        defaults["second_teacher"] = {"model": "gpt-4o"}
    database.execute("INSERT INTO notes VALUES (?, ?)", (_EARLIER_DEFAULTS, json.dumps(defaults)))
