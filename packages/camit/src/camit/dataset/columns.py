"""The columns that stages fill, and selections of photos and boxes by them."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

Table = Literal["photos", "boxes"]
_SQL_TYPES = {float: "REAL", int: "INTEGER", str: "TEXT"}


class Column(NamedTuple):
    """One result for each photo or box. It is empty until its stage has run."""

    table: Table
    name: str
    kind: type = float


class Selection(NamedTuple):
    """Some photos or boxes. Only this package looks at the SQL; the rest pass it along."""

    table: Table
    sql: str

    def __and__(self, other: "Selection") -> "Selection":
        table = self.table if self.table == other.table else "boxes"
        return Selection(table, f"({self.sql}) AND ({other.sql})")


EVERY = Selection("boxes", "1")
KEPT = Selection("boxes", "boxes.dropped IS NULL")
# What the filters keep, whatever raters say of it.
FILTERED = Selection("boxes", "coalesce(boxes.dropped, 'review') = 'review'")
DROPPED_BY_RATERS = Selection("boxes", "boxes.dropped = 'review'")
LABELLED = Selection("boxes", "boxes.label IS NOT NULL")
NOT_IMPORTED_WITH_LABEL = Selection("boxes", "given IS NULL")
FOR_TESTING = Selection("boxes", "split = 'test'")


def missing(column: Column) -> Selection:
    return Selection(column.table, f"{column.table}.{column.name} IS NULL")


def present(column: Column) -> Selection:
    return Selection(column.table, f"{column.table}.{column.name} IS NOT NULL")


def quoted(text: str) -> str:
    """Text as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def add_missing(database: sqlite3.Connection, columns: Iterable[Column]) -> None:
    """Add the columns that a catalogue lacks, so that a new stage needs no migration."""
    known = {
        (table, row[1])
        for table in ("photos", "boxes")
        for row in database.execute(f"PRAGMA table_xinfo({table})")
    }
    for table, name, kind in columns:
        if (table, name) not in known:
            database.execute(f"ALTER TABLE {table} ADD COLUMN {name} {_SQL_TYPES[kind]}")


def write(database: sqlite3.Connection, key: int, values: Mapping[Column, object]) -> None:
    """Set columns of the photo or box with the id `key`."""
    (table,) = {column.table for column in values}
    assignments = ", ".join(f"{column.name} = ?" for column in values)
    database.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", [*values.values(), key])


def clear(database: sqlite3.Connection, columns: Sequence[Column]) -> None:
    """Empty the columns in every row."""
    for table, name, _ in columns:
        database.execute(f"UPDATE {table} SET {name} = NULL WHERE {name} IS NOT NULL")
