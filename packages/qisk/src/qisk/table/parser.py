"""Turns a table's rows into features, labels and ids, by its schema."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._shared.errors import argument
from .._shared.tables import (
    NumberStyle,
    Row,
    Table,
    is_label,
    is_missing,
    label_key,
    may_be_gap,
)
from ..core.hashing import row_key
from ..features.dates import read_seconds
from ..features.kinds import DROP, misfit_outcome
from .schema import Schema

WARNINGS_A_COLUMN = 3
MAX_REMEMBERED = 2000  # spellings of labels
_OTHER_KIND = {"date-dmy": "date-mdy", "date-mdy": "date-dmy"}


class Label(NamedTuple):
    """A class's key, which is the same for 1 and 1.0, and how the table spells it."""

    key: str
    spelling: str


class Record(NamedTuple):
    """A row that has been read. One that only brings a label for an id has no `x` or `key`."""

    id: str
    x: list[float] | None
    label: Label | None
    key: int = 0
    time: float = math.nan  # in seconds, as is the next
    label_time: float = math.nan


class RowParser:
    """Reads one table's rows.

    Args:
        schema: What the columns are.
        table: The table.
        sample: Its first rows, whose labels help to tell a class from a gap.
        classes: The keys of the classes that are known already.
    """

    def __init__(
        self, schema: Schema, table: Table, sample: Sequence[Row], classes: Collection[str] = ()
    ) -> None:
        self._schema = schema
        self.name = table.name
        self._style = schema.features.style = NumberStyle(schema.decimal)
        self._target = table.find(schema.target)
        self._id = table.find(schema.id) if schema.id else None
        self._times = [table.find(n) if n else None for n in (schema.time, schema.label_time)]
        kinds = {
            name: kind for name, kind in schema.features.kinds.items() if name != schema.target
        }
        positions = {name: table.find(str(name)) for name in kinds}
        found = {name: i for name, i in positions.items() if i is not None}
        self._used = {name: i for name, i in found.items() if kinds[name] != DROP}
        self._dropped = [i for name, i in found.items() if kinds[name] == DROP]
        self.absent = [name for name in schema.features.used if name not in found]
        self._misfits: Counter[Hashable] = Counter()

        self._classes = set(classes)
        self._labels: dict[str, Label | None] = {}
        self._cells_seen = set(classes)
        if self._target is not None:
            self._classes |= set(table.levels.get(table.columns[self._target], ())) - {"?"}
            self._cells_seen |= {row.cells[self._target] for row in sample if not row.problem}

    def record(self, row: Row) -> Record | None:
        """None for a malformed row."""
        if row.problem:
            return self._bare_label(row)
        row_id = "" if self._id is None else row.cells[self._id]
        label = self.label(row)
        if row_id and not any(row.cells[i] for i in self._used.values()):
            return Record(row_id, None, label)
        x = self.features(row)
        return Record(row_id, x, label, row_key(np.array([x], float), 0), *self.times(row))

    def times(self, row: Row) -> tuple[float, float]:
        """When the row came and when its label did, in seconds or NaN."""
        return self._seconds(row, self._times[0]), self._seconds(row, self._times[1])

    def unread_cells(self, row: Row) -> list[str]:
        """The cells of dropped columns, which help to tell one file's rows from another's."""
        return [] if row.problem else [row.cells[i] for i in self._dropped]

    def features(self, row: Row) -> list[float]:
        features = self._schema.features
        values = features.read(self._used, [row.cells[i] for i in self._used.values()])
        while features.misfits:
            self._misfit(row, *features.misfits.pop())
        return values

    def label(self, row: Row) -> Label | None:
        """None if the row has no label."""
        cell = "" if self._target is None else row.cells[self._target]
        if cell in self._labels:
            return self._labels[cell]
        label = Label(label_key(cell, self._style.decimal), cell) if self._is_class(cell) else None
        if len(self._labels) < MAX_REMEMBERED:
            self._labels[cell] = label
            self._cells_seen.add(cell)
        return label

    def _seconds(self, row: Row, position: int | None) -> float:
        """The time in this column, or NaN if there is no such column or the cell is empty."""
        if position is None or is_missing(cell := row.cells[position]):
            return math.nan
        time = read_seconds(cell, self._schema.time_kind, self._style)
        if time is None:
            self._misfits[""] += 1
            if self._misfits[""] <= WARNINGS_A_COLUMN:
                self._warn(f"{self.name}, line {row.line}: {cell[:40]!r} is not a time.")
        return math.nan if time is None else time

    def _is_class(self, cell: str) -> bool:
        schema = self._schema
        if not cell or schema.missing is not None:
            return bool(cell) and cell not in (schema.missing or ())
        if not may_be_gap(cell) or cell in self._classes:
            return True
        is_class = cell not in schema.gaps and is_label(cell, self._cells_seen)
        flag = argument("missing")
        if is_class:
            self._warn(
                f"The label {cell!r} is read as a class. If it is a gap, add {flag} '{cell}'."
            )
        elif cell not in schema.gaps:
            schema.gaps.append(cell)
            self._warn(f"The label {cell!r} is read as a gap. If it is a class, add {flag} ''.")
        return is_class

    def _bare_label(self, row: Row) -> Record | None:
        """A line of just an id and a known class, in a table that is wider."""
        if self._id is None or self._target is None or len(row.cells) != 2:
            return None
        row_id, cell = row.cells if self._id < self._target else reversed(row.cells)
        key = label_key(cell, self._style.decimal)
        label = self._labels.get(cell) or (Label(key, cell) if key in self._classes else None)
        return Record(row_id, None, label) if label and row_id else None

    def _misfit(self, row: Row, name: Hashable, cell: str) -> None:
        self._misfits[name] += 1
        kind = self._schema.features.kinds[name]
        if self._misfits[name] <= WARNINGS_A_COLUMN:
            self._warn(
                f"{self.name}, line {row.line}: {cell[:40]!r} does not fit the column {name!r}, "
                f"and {misfit_outcome(kind)}. To read it otherwise, give `qisk run` "
                f"--type '{name}={_OTHER_KIND.get(kind, 'category')}'."
            )

    def _warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=3)
