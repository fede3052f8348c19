"""Gives each column its features, and adds features as values come that need them.

A number or a duration gives one feature. A text gives its code, and one for each word. A date gives
the time of day, the weekday, the day, and the time since each other date.
"""

import math
import re
import unicodedata
import warnings
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from datetime import date
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._shared.tables import NumberStyle, clean_name, flatten
from ..categories import category_code, is_missing, plain_text
from ..core import heads
from ..served.rows import hashable
from . import kinds
from .dates import PARTS, date_features, read_date
from .durations import duration

if TYPE_CHECKING:
    import pandas as pd

SAMPLE = 200  # rows, from which a table's kinds are inferred
# Keys may keep coming, as words do. This many more than one row holds get a column each. Later
# ones share features by their hash (Weinberger et al., 2009), which keeps time and memory flat.
SPARE_COLUMNS = 256
OTHERS = "other features"
SHARED = 128
PAIRED_DATES = 6  # the time between two dates is a feature for so many of them
REMEMBERED = 1000  # cells of one column, whose features are not worked out again
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_Cell = tuple[tuple[int, float], ...]  # places in the row, and their values


class Feature(NamedTuple):
    """One number of a row: a `part` of a `column`. `other` is the second of two dates."""

    column: Hashable
    part: str
    role: int  # one of the kinds in `core.heads`
    other: Hashable = None

    @property
    def is_watched(self) -> bool:
        """Whether it can raise alerts. Dates, words and ids are meant to move."""
        return not self.part and not _ID_NAME.search(str(self.column))


class Features:
    """The columns that a model has met, and their features in the order of a row.

    Attributes:
        kinds: By column, one of those in `features.kinds`.
        used: The same, less those that are dropped.
        style: How numbers are written in the text that is being read.
        misfits: Columns, and cells that did not fit their kinds, for the caller to tell of.
    """

    def __init__(self) -> None:
        self.kinds: dict[Any, str] = {}
        self.listed: list[Feature] = []
        self.used: dict[Any, str] = {}
        self.style = NumberStyle()
        self.misfits: list[tuple[Hashable, Any]] = []
        self._places: dict[tuple[Hashable, str], int] = {}
        self._gaps: list[tuple[int, ...]] = []  # a place, and those of two dates' hours and days
        self._remembered: dict[Hashable, dict[str, _Cell]] = {}
        self._numbers: list[Hashable] | None = []  # the columns, if each is one plain number

    @property
    def is_full(self) -> bool:
        """Whether new columns share features by their hash."""
        return (OTHERS, "0") in self._places

    def are_numbers(self, columns: list[Hashable]) -> bool:
        """Whether the numbers of these columns, in this order, are a row."""
        return self._numbers == columns

    def masks(self) -> dict[Hashable, np.ndarray]:
        """By column, which features (d,) come from it."""
        masks: dict[Hashable, np.ndarray] = {}
        for j, (column, _, _, other) in enumerate(self.listed):
            for name in (column,) if other is None else (column, other):
                masks.setdefault(name, np.zeros(len(self.listed), bool))[j] = True
        return masks

    def set_kinds(self, columns: Mapping[Any, str]) -> None:
        self.kinds |= columns
        self.used = {name: kind for name, kind in self.kinds.items() if kind != kinds.DROP}
        if not set(columns.values()) <= {kinds.NUMERIC, kinds.NUMBER, kinds.DROP}:
            self._numbers = None

    def declare(self, columns: Mapping[Any, str]) -> None:
        """Take new columns by their kinds, and give them their features."""
        self.set_kinds(columns)
        for name, kind in columns.items():
            if kind.startswith("date"):
                dates = [each.column for each in self.listed if each.part == "day"]
                for part in PARTS:
                    self.place(name, part, heads.NUMBER)
                for other in dates if len(dates) < PAIRED_DATES else ():
                    self.place(name, f"since {other}", heads.NUMBER, other)
            elif kind in (kinds.TEXT, kinds.CATEGORY):
                self.place(name, "", heads.CATEGORY)
            elif kind in (kinds.NUMERIC, kinds.NUMBER, kinds.DURATION):
                self.place(
                    name, "", heads.NUMBER_OR_CODE if kind == kinds.NUMERIC else heads.NUMBER
                )

    def place(self, column: Hashable, part: str, role: int, other: Hashable = None) -> int:
        """Return where a feature lies in a row. A new one goes at the end."""
        if (j := self._places.get((column, part))) is None:
            j = self._places[column, part] = len(self.listed)
            self.listed.append(Feature(column, part, role, other))
            if other is not None:
                ends = (self._places[n, p] for n in (column, other) for p in ("time of day", "day"))
                self._gaps.append((j, *ends))
            if part or role == heads.CATEGORY:
                self._numbers = None
            elif self._numbers is not None:
                self._numbers.append(column)
        return j

    def adopt(self, columns: Mapping[Any, Iterable[Any]], categories: Collection[Any]) -> None:
        """Declare those columns that are new and have a value, by their first values."""
        new = {}
        for name in () if self.is_full else [name for name in columns if name not in self.kinds]:
            values = (value for value in columns[name] if not is_missing(value))
            if cells := [plain_text(value) for value in islice(values, SAMPLE)]:
                new[name] = (
                    kinds.CATEGORY
                    if name in categories
                    else kinds.infer_kind(name, cells, self.style)[0]
                )
        if len(self.kinds) + len(new) <= len(columns) + SPARE_COLUMNS:
            self.declare(new)
        elif new:
            message = f"The feature {next(iter(new))!r} and all later ones share {SHARED} columns"
            warnings.warn(f"{message} by their hash.", stacklevel=2)
            for i in range(SHARED):
                self.place(OTHERS, str(i), heads.NUMBER)

    def row(self, x: Mapping[Any, Any], *, adopts: bool) -> np.ndarray:
        """One row (1, d). Columns that are new count only if it `adopts` them."""
        if self._numbers is not None and len(x) == len(self._numbers) > 1:
            try:  # plain numbers need no look at each cell
                return np.fromiter(itemgetter(*self._numbers)(x), float, len(x))[None]
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        if not x.keys() <= self.kinds.keys():
            x = flatten(x, self.kinds)
            if adopts:  # sorted, so that the dict's order changes nothing
                self.adopt({name: [x[name]] for name in sorted(x, key=repr)}, ())
        return np.array([self.read(x.keys(), x.values())], float)

    def rows(
        self, X: "pd.DataFrame", *, adopts: bool, categories: Collection[Hashable] = ()
    ) -> np.ndarray:
        """A frame's rows (n, d). Columns in `categories`, or of that type, hold categories."""
        if adopts and not set(X.columns) <= self.kinds.keys():
            declared = [name for name, kind in X.dtypes.items() if kind == "category"]
            self.adopt(dict(X.items()), {*declared, *categories})
        if self._numbers is not None and all(dtype.kind in "fiub" for dtype in X.dtypes):
            return np.array(
                X.reindex(columns=self._numbers).to_numpy(float, na_value=np.nan), order="C"
            )
        names, columns = list(X.columns), [column.tolist() for _, column in X.items()]
        rows = [self.read(names, cells) for cells in zip(*columns, strict=True)]
        return stacked(rows or [[]] * len(X), len(self.listed))

    def read(self, names: Collection[Hashable], values: Iterable[Any]) -> list[float]:
        """The features of these columns' values. Those of other columns are missing."""
        row = [math.nan] * len(self.listed)
        if self.is_full:
            first = self._places[OTHERS, "0"]
            row[first : first + SHARED] = [0.0] * SHARED
        for name, value in zip(names, values, strict=True):
            known = self._remembered.get(name)
            cell = known.get(value) if known and type(value) is str else None
            if cell is None:
                cell = (
                    self._cell(name, value)
                    if name in self.kinds
                    else self._shared(name, value, row)
                )
                if len(row) < len(self.listed):
                    row += [math.nan] * (len(self.listed) - len(row))
            for j, number in cell:
                row[j] = number
        for j, hours, day, other_hours, other_day in self._gaps:
            row[j] = row[day] - row[other_day] + (row[hours] - row[other_hours]) / 24
        return row

    def _cell(self, name: Hashable, value: Any) -> _Cell:
        kind = self.kinds[name]
        if type(value) in (float, int) and kind == kinds.NUMERIC and abs(value) < 1e308:
            return ((self._places[name, ""], value),)
        misfits = len(self.misfits)
        cell = () if kind == kinds.DROP or is_missing(value) else self._parts(name, value)
        known = self._remembered.setdefault(name, {})
        if type(value) is str and len(known) < REMEMBERED and len(self.misfits) == misfits:
            known[value] = cell
        return cell

    def _parts(self, name: Hashable, value: Any) -> _Cell:
        text = plain_text(value)
        if self.kinds[name] == kinds.EMPTY:
            self.declare({name: kinds.infer_kind(name, [text], self.style)[0]})
        kind = self.kinds[name]
        if kind == kinds.CATEGORY:
            return ((self._places[name, ""], category_code(clean_name(text))),)
        if kind == kinds.TEXT:
            folded = unicodedata.normalize("NFKC", clean_name(text)).casefold()
            whole = self._places[name, ""]
            codes = [category_code(f"{whole} {word}") for word in kinds.words(folded)]
            places = [self.place(name, f"word {i}", heads.WORD) for i in range(len(codes))]
            return (whole, category_code(folded)), *zip(places, codes, strict=True)
        if kind.startswith("date"):
            # A date object is read as its text is, whatever kind of number the column began with.
            if when := read_date(text, "date-dmy" if isinstance(value, date) else kind, self.style):
                places = [self._places[name, part] for part in PARTS]
                return tuple(zip(places, date_features(when), strict=True))
        else:
            amount = duration(text) if kind == kinds.DURATION or ":" in text else None
            amount = kinds.number(text, self.style) if amount is None else amount
            if amount is not None:
                return ((self._places[name, ""], amount),)
        self.misfits.append((name, value))
        if kind in (kinds.NUMERIC, kinds.DURATION):
            return ((self.place(name, "text", heads.CATEGORY), category_code(clean_name(text))),)
        return ()

    def _shared(self, name: Hashable, value: Any, row: Sequence[float]) -> _Cell:
        """What a column with no features of its own adds to the `row`."""
        if not self.is_full or is_missing(value):
            return ()
        if (amount := kinds.number(plain_text(value), self.style)) is None:
            name, amount = (name, value), 1
        j = self._places[OTHERS, str(int(category_code(str(name))) % SHARED)]
        return ((j, row[j] + amount),)

    def state_dict(self) -> dict[str, Any]:
        return {"kinds": list(self.kinds.items()), "listed": list(self.listed)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over a state, which holds at least the features that are here already."""
        for feature in state["listed"]:
            self.place(*hashable(feature))
        self.set_kinds({hashable(name): kind for name, kind in state["kinds"]})


def stacked(rows: Sequence[Any], width: int) -> np.ndarray:
    """Rows as an array (n, width). Features that came after a row was read are missing in it."""
    if len(rows) == 1 and isinstance(rows[0], np.ndarray) and len(rows[0]) == width:
        return rows[0][None]
    padded = [
        row if len(row) == width else [*row, *[math.nan] * (width - len(row))] for row in rows
    ]
    return np.array(padded, float).reshape(len(rows), width)
