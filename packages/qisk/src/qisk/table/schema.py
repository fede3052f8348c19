"""Decides what each column of a table is, from its first rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from .._shared.errors import InputError, argument, choose
from .._shared.tables import NumberStyle, Row, Table, is_missing
from ..features.columns import Features
from ..features.dates import DATE_KINDS, numeric_date_kind
from ..features.kinds import (
    CATEGORY,
    DROP,
    DURATION,
    GIVEN_KINDS,
    NUMERIC,
    TEXT,
    date_kind,
    infer_kind,
)

MIN_ROWS_FOR_ID = 20
NAMES_SHOWN = 12
# A target is taken for a measurement if its first rows hold this many fractions, or if at least
# MIN_ROWS_FOR_TARGET of them are nearly all different.
MAX_FRACTIONS = 20
MIN_ROWS_FOR_TARGET = 100
MAX_DISTINCT_SHARE = 0.95
_KINDS = {kind: kind for kind in GIVEN_KINDS}
_TARGET_NAMES = ("target", "label", "class")
_TITLES = {"num": "Numbers", CATEGORY: "Categories", TEXT: "Categories", DURATION: "Durations"}
_TITLES |= {"date": "Dates", "empty": "Empty so far", DROP: "Dropped"}


@dataclass
class Schema:
    """Which columns hold the labels, the ids and the times, and how a table writes them.

    Attributes:
        features: The stream's, to which the other columns are added.
        id: The column of ids.
        missing: If the user has named them: the only texts that mean that a row has no label.
        gaps: Otherwise: texts such as ``NA`` that have been taken to mean so.
        rows_are_distinct: Whether no two of the first rows had the same features.
        time, label_time: The columns that say when a row came, and when its label did.
        time_kind: How both are read: as one of the kinds of date, or as a ``number`` of seconds.
        lacks_target: Whether the model came from Python, and no table has had its labels yet.
    """

    features: Features
    target: str
    decimal: str = "."
    notes: list[str] = field(default_factory=list)
    id: str | None = None
    missing: list[str] | None = None
    gaps: list[str] = field(default_factory=list)
    rows_are_distinct: bool = False
    time: str | None = None
    label_time: str | None = None
    time_kind: str = "number"
    lacks_target: bool = False

    @classmethod
    def infer(
        cls,
        features: Features,
        table: Table,
        sample: Sequence[Row],
        *,
        target: str | None = None,
        id_column: str | None = None,
        kinds: Mapping[str, str] | None = None,
        decimal: str | None = None,
    ) -> "Schema":
        """`kinds` overrides what would be inferred, by column name."""
        id_name = table.columns[table.require(id_column)] if id_column else None
        schema = cls(features, _target_name(table, target, id_name), id=id_name)
        schema.extend(table, sample, kinds or {}, decimal)
        labels = _cells(table, sample).get(schema.target, [])
        _check_target(table, schema.target, labels, schema.decimal)
        used = [table.require(str(name)) for name in features.used]
        if not used:
            raise InputError(f"{table.name} has no column to predict {schema.target!r} from.")
        rows = [tuple(row.cells[i] for i in used) for row in sample if not row.problem]
        schema.rows_are_distinct = len(set(rows)) == len(rows)
        return schema

    def extend(
        self, table: Table, sample: Sequence[Row], kinds: Mapping[str, str], decimal: str | None
    ) -> None:
        """Add the table's new columns."""
        is_later = bool(self.features.kinds)
        if sample and is_later and all(row.problem for row in sample):
            return  # a pipe's first line may be a bare label, or malformed
        columns = _cells(table, sample)
        style = self._number_style(list(chain(*columns.values())), table.separator, decimal)
        forced = {table.require(name): choose(_KINDS, kind, "type") for name, kind in kinds.items()}
        if self.id and (position := table.find(self.id)) is not None:
            forced[position] = DROP
        if table.find(self.target) in forced:
            raise InputError(
                f"{self.target!r} is the target. Name another with {argument('target')}."
            )
        known = {table.find(name) for name in (self.target, *self.columns)}
        new = {i: name for i, name in enumerate(columns) if i not in known}
        if is_later and not self._takes_new_columns(table, list(new.values())):
            return
        declared = {self.target: DROP} if not self.lacks_target else {}
        for i, name in new.items():
            cells = columns[name]
            kind = forced.get(i) or (CATEGORY if name in table.categorical else None)
            declared[name] = self._kind(name, cells, style, kind)
            if not kind and not self.id and _is_id(cells, declared[name], style):
                self.notes.append(
                    f"{name!r} looks like an id. To join labels by it, add --id '{name}'."
                )
        self.features.declare(declared)

    @property
    def columns(self) -> list[str]:
        """All that earlier tables have had, but for the target."""
        return [str(name) for name in self.features.kinds if name != self.target]

    def plain(self) -> dict[str, Any]:
        """What is saved."""
        saved = {
            key: value for key, value in vars(self).items() if key not in ("features", "notes")
        }
        return saved | {"gaps": list(self.gaps)}

    def find_target(self, table: Table, target: str | None) -> None:
        """For a model from Python: the target is the one given, or else the column left over."""
        known = {table.find(name) for name in (*map(str, self.features.kinds), self.id) if name}
        others = [name for i, name in enumerate(table.columns) if i not in known]
        usual = table.find(*_TARGET_NAMES)
        if not target and usual is not None and usual not in known:
            target = table.columns[usual]
        if target or len(others) == 1:
            self.target = target or others[0]
            self.lacks_target = False

    def use_time(self, table: Table, sample: Sequence[Row], column: str) -> None:
        """Take each row's time from this column."""
        self.time = name = table.columns[table.require(column)]
        kind = self.features.kinds.get(name, DROP)
        if kind == DROP:
            cells, style = _cells(table, sample)[name], NumberStyle(self.decimal)
            kind = numeric_date_kind("time", cells, style) or self._kind(name, cells, style, None)
        if kind.startswith("num") or kind == DURATION:
            kind = "number"
            self.notes.append(f"The values in {name!r} are taken as seconds.")
        elif kind not in DATE_KINDS:
            raise InputError(f"{name!r} holds neither dates nor numbers, so it cannot be --time.")
        self.time_kind = kind

    def _takes_new_columns(self, table: Table, new: list[str]) -> bool:
        """Whether a later table may add features. One that cannot be used at all is refused."""
        has_features = any(table.find(str(name)) is not None for name in self.features.used)
        has_target = table.find(self.target) is not None
        has_id = self.id is not None and table.find(self.id) is not None
        if not has_features and not (has_id and has_target):
            raise InputError(
                f"{table.name} has none of the model's features. To bring labels alone, serve the "
                f"rows with --id COLUMN, and give that column and {self.target!r} here."
            )
        if self.id and not has_id:
            self.notes.append(f"There is no column {self.id!r}, so these rows have no ids.")
        if not has_target:
            # A new column here may well be the target under another name.
            unread = f" Not read: {', '.join(new)}." if new else ""
            self.notes.append(f"There is no column {self.target!r}, so nothing is learned.{unread}")
        return has_features and has_target

    def _number_style(self, cells: list[str], separator: str, decimal: str | None) -> NumberStyle:
        style = NumberStyle(decimal) if decimal else NumberStyle.infer(cells, separator)
        self.decimal = style.decimal
        other = NumberStyle("." if style.decimal == "," else ",")
        marked = [cell for cell in cells if ("." in cell or "," in cell) and style.parse(cell)]
        if marked and not decimal and all(other.parse(cell) for cell in marked):
            self.notes.append(
                f"{marked[0]} was read as {style.parse(marked[0]):g}. "
                f"If that is wrong, add --decimal '{other.decimal}'."
            )
        return style

    def _kind(self, name: str, cells: list[str], style: NumberStyle, given: str | None) -> str:
        if given == "date":
            kind = numeric_date_kind("date", cells, style)
            kind, note = (kind, "") if kind else date_kind(name, cells)
        else:
            kind, note = (given, "") if given else infer_kind(name, cells, style)
        self.notes += [note] if note else []
        return kind

    def describe(self) -> list[str]:
        """What was decided, a line for each kind of column."""
        lines = [f"Target: {self.target}", *([f"Ids: {self.id}"] if self.id else [])]
        by_title: dict[str, list[str]] = {title: [] for title in _TITLES.values()}
        for name, kind in self.features.kinds.items():
            if name not in (self.id, self.target):
                by_title[next(_TITLES[k] for k in _TITLES if kind.startswith(k))].append(str(name))
        for title, names in by_title.items():
            more = f" and {len(names) - NAMES_SHOWN} more" if names[NAMES_SHOWN:] else ""
            lines += [f"{title}: {', '.join(names[:NAMES_SHOWN])}{more}"] if names else []
        return lines


def _target_name(table: Table, target: str | None, id_name: str | None) -> str:
    if target and id_name and table.find(target) is None:
        return target  # labels may all come later, by id
    position = table.require(target) if target else table.find(*_TARGET_NAMES)
    others = [name for name in table.columns if name != id_name] or table.columns
    name = others[-1] if position is None else table.columns[position]
    is_copy = name.rpartition("_")[0] in table.repeated and position is None
    if name in table.repeated or is_copy:
        raise InputError(f"{table.name} has two columns named as its target. Rename or remove one.")
    return name


def _cells(table: Table, sample: Sequence[Row]) -> dict[str, list[str]]:
    """Each column's cells that are not missing."""
    rows = [row.cells for row in sample if not row.problem]
    if not rows:
        first = f" (line {sample[0].line}: {sample[0].problem})" if sample else ""
        raise InputError(f"{table.name} has no usable rows under its header{first}.")
    columns = zip(table.columns, zip(*rows, strict=True), strict=True)
    return {name: [cell for cell in cells if not is_missing(cell)] for name, cells in columns}


def _is_id(cells: list[str], kind: str, style: NumberStyle) -> bool:
    if len(cells) < MIN_ROWS_FOR_ID or len(set(cells)) < len(cells):
        return False
    if kind != NUMERIC:
        return kind == TEXT and not any(" " in cell for cell in cells)
    numbers = [style.parse(cell) or 0.0 for cell in cells]
    return all(x.is_integer() for x in numbers) and numbers == sorted(numbers)


def _check_target(table: Table, name: str, cells: list[str], decimal: str) -> None:
    distinct = set(cells)
    style = NumberStyle(decimal)
    fractions = sum((style.parse(cell) or 0.0) % 1 > 0 for cell in distinct)
    all_differ = len(cells) >= MIN_ROWS_FOR_TARGET and len(distinct) > MAX_DISTINCT_SHARE * len(
        cells
    )
    if fractions > MAX_FRACTIONS or all_differ:
        raise InputError(
            f"{name!r} has {len(distinct)} values in the first {len(cells)} rows of {table.name}, "
            f"so it does not look like a class. Name the label's column with {argument('target')}."
        )
