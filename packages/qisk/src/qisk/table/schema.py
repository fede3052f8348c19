"""Decides what each column of a table is, from its first rows, and turns cells into numbers."""

import math
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from .._shared.errors import InputError, choose
from .._shared.tables import NumberStyle, Row, Table, clean_name, is_missing
from ..categories import cell_value
from .dates import PARTS, date_features, infer_day_first, parse_date

SAMPLE = 200
_KINDS = {kind: kind for kind in ("number", "category", "date", "date-dmy", "date-mdy", "drop")}
_TARGET_NAMES = ("target", "label", "class")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_WARNINGS_A_COLUMN = 3


@dataclass
class Schema:
    """The label's column, and the kind of each other one. It is plain data, so it can be saved."""

    target: str
    kinds: dict[str, str]
    decimal: str = "."
    notes: list[str] = field(default_factory=list)

    @classmethod
    def infer(
        cls,
        table: Table,
        sample: Sequence[Row],
        *,
        target: str | None = None,
        kinds: Mapping[str, str] | None = None,
        decimal: str | None = None,
    ) -> "Schema":
        """`kinds` overrides what would be inferred, by column name."""
        named = table.require(target) if target else table.find(*_TARGET_NAMES)
        schema = cls(table.columns[-1 if named is None else named], {})
        schema.extend(table, sample, kinds or {}, decimal)
        _check_target(table, schema.target, _cells(table, sample)[schema.target], schema.decimal)
        if set(schema.kinds.values()) <= {"drop"}:
            raise InputError(f"{table.name} has no column to predict {schema.target!r} from.")
        return schema

    def extend(
        self, table: Table, sample: Sequence[Row], kinds: Mapping[str, str], decimal: str | None
    ) -> dict[Hashable, bool]:
        """Add the table's new columns. Returns their features, and whether each is categorical."""
        columns, before = _cells(table, sample), len(self.features)
        style = NumberStyle.infer(chain(*columns.values()), table.separator)
        style = NumberStyle(decimal) if decimal else style
        self.decimal, other = style.decimal, NumberStyle("." if style.decimal == "," else ",")
        marked = [c for c in chain(*columns.values()) if ("." in c or "," in c) and style.parse(c)]
        if marked and not decimal and all(other.parse(cell) for cell in marked):
            self.notes.append(
                f"{marked[0]} was read as {style.parse(marked[0]):g}. "
                f"If that is wrong, add --decimal '{other.decimal}'."
            )
        forced = {table.require(name): choose(_KINDS, kind, "type") for name, kind in kinds.items()}
        if table.find(self.target) in forced:
            raise InputError(f"{self.target!r} is the target. Name another with --target.")
        known = {table.find(name) for name in (self.target, *self.kinds)}
        if self.kinds and known <= {None, table.find(self.target)}:
            raise InputError(f"{table.name} has none of the model's columns. Start a new state.")
        if table.find(self.target) is None:
            # A new column here may well be the target under another name.
            new = [name for i, name in enumerate(columns) if i not in known]
            unread = f" Not read: {', '.join(new)}." if new else ""
            self.notes.append(f"There is no column {self.target!r}, so nothing is learned.{unread}")
            return {}
        for i, (name, cells) in enumerate(columns.items()):
            if i in known:
                continue
            declared = "category" if name in table.categorical else None
            kind = forced.get(i) or declared or _kind(cells, style)
            self.kinds[name] = self._date_kind(name, cells) if kind == "date" else kind
            if i not in forced and _is_id(cells, kind, style):
                self.notes.append(f"{name!r} looks like an id. Leave it out with --drop '{name}'.")
        return dict(list(zip(self.features, self.categorical, strict=True))[before:])

    def _date_kind(self, name: str, cells: list[str]) -> str:
        day_first, guessed = infer_day_first(cells)
        kind, other = ("date-dmy", "date-mdy") if day_first else ("date-mdy", "date-dmy")
        if guessed:
            self.notes.append(
                f"Dates such as {cells[0]} in {name!r} are ambiguous and were read as {kind}. "
                f"If that is wrong, add --type '{name}={other}'."
            )
        return kind

    @property
    def features(self) -> list[str]:
        """The names of the model's inputs. A date gives three."""
        names = []
        for name, kind in self.kinds.items():
            if kind.startswith("date"):
                names += [f"{name} ({part})" for part in PARTS]
            elif kind == "either":
                names += [name, f"{name} (text)"]
            elif kind != "drop":
                names.append(name)
        return names

    @property
    def categorical(self) -> list[bool]:
        """For each of `features`, whether it holds category codes."""
        texts = {f"{name} (text)" for name, kind in self.kinds.items() if kind == "either"}
        return [self.kinds.get(name) == "category" or name in texts for name in self.features]

    def describe(self) -> list[str]:
        """What was decided, a line for each kind of column."""
        lines = [f"Target: {self.target}"]
        titles = {
            "number": "Numbers",
            "category": "Categories",
            "date": "Dates",
            "either": "Empty so far",
            "drop": "Dropped",
        }
        for prefix, title in titles.items():
            if names := [name for name, kind in self.kinds.items() if kind.startswith(prefix)]:
                more = f" and {len(names) - 12} more" if len(names) > 12 else ""
                lines.append(f"{title}: {', '.join(names[:12])}{more}")
        return lines


def _cells(table: Table, sample: Sequence[Row]) -> dict[str, list[str]]:
    """Each column's cells that are not missing."""
    rows = [row.cells for row in sample if not row.problem]
    if not rows:
        first = f" (line {sample[0].line}: {sample[0].problem})" if sample else ""
        raise InputError(f"{table.name} has no usable rows under its header{first}.")
    columns = zip(table.columns, zip(*rows, strict=True), strict=True)
    return {name: [cell for cell in cells if not is_missing(cell)] for name, cells in columns}


def _number(cell: str, style: NumberStyle) -> float | None:
    value = style.parse(cell)
    return _BOOLEANS.get(cell.lower()) if value is None else value


def _kind(cells: list[str], style: NumberStyle) -> str:
    if not cells:
        return "either"  # empty so far, so it gets a feature for numbers and one for text
    if sum(_number(cell, style) is not None for cell in cells) >= 0.9 * len(cells):
        return "number"
    dates = sum(any(parse_date(cell, first) for first in (True, False)) for cell in cells)
    return "date" if dates >= 0.9 * len(cells) else "category"


def _is_id(cells: list[str], kind: str, style: NumberStyle) -> bool:
    if len(cells) < 20 or len(set(cells)) < len(cells):
        return False
    if kind != "number":
        return kind == "category"
    numbers = [style.parse(cell) or 0.0 for cell in cells]
    return all(x.is_integer() for x in numbers) and numbers == sorted(numbers)


def _check_target(table: Table, name: str, cells: list[str], decimal: str) -> None:
    distinct, style = set(cells), NumberStyle(decimal)
    fractions = sum((style.parse(cell) or 0.0) % 1 > 0 for cell in distinct)
    if fractions > 20 or (len(cells) >= 100 and len(distinct) > 0.95 * len(cells)):
        raise InputError(
            f"{name!r} has {len(distinct)} values in the first {len(cells)} rows of {table.name}, "
            "so it does not look like a class. Name the label's column with --target."
        )


class RowParser:
    """Turns one table's rows into features and labels. A cell that does not fit is missing."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self._name = table.name
        self._style = NumberStyle(schema.decimal)
        self._target = table.find(schema.target)
        used = {name: kind for name, kind in schema.kinds.items() if kind != "drop"}
        self._columns = [(name, table.find(name), kind) for name, kind in used.items()]
        self.absent = [name for name, position, _ in self._columns if position is None]
        self.misfits: Counter[str] = Counter()

    def features(self, row: Row) -> list[float]:
        values: list[float] = []
        for name, position, kind in self._columns:
            cell = "" if position is None else row.cells[position]
            if kind == "number":
                if (value := _number(cell, self._style)) is None:
                    self._misfit(row, name, cell, "category")
                values.append(math.nan if value is None else value)
            elif kind == "category":
                values.append(cell_value(clean_name(cell), categorical=True))
            elif kind == "either":
                value = _number(cell, self._style)
                text = cell_value(clean_name(cell), categorical=True)
                values += [math.nan, text] if value is None else [value, math.nan]
            else:
                date = parse_date(cell, kind == "date-dmy")
                if date is None and not is_missing(cell):
                    self._misfit(row, name, cell, "date-mdy" if kind == "date-dmy" else "date-dmy")
                values += date_features(date) if date else [math.nan] * len(PARTS)
        return values

    def label(self, row: Row) -> tuple[str, str] | None:
        """The class's key, the same for 1 and 1.0, and its spelling; None if there is no label."""
        cell = "" if self._target is None else row.cells[self._target]
        if is_missing(cell):
            return None
        whole, mark, zeros = cell.partition(self._style.decimal)
        padded = mark and whole.lstrip("-").isdecimal() and not zeros.strip("0")
        return (whole if padded else clean_name(cell)), cell

    def _misfit(self, row: Row, name: str, cell: str, other: str) -> None:
        self.misfits[name] += 1
        if self.misfits[name] <= _WARNINGS_A_COLUMN:
            warnings.warn(
                f"{self._name}, line {row.line}: {cell[:40]!r} does not fit the column {name!r} "
                f"and counts as missing. To read it otherwise, add --type '{name}={other}'.",
                stacklevel=2,
            )
