"""What every format is read into: named columns and a stream of rows of text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from ..errors import InputError

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 200
MAX_SAMPLE_CELLS = 2_000_000


class Row(NamedTuple):
    """A row's line in the file and its cells, trimmed. A malformed row has a `problem` too."""

    line: int
    cells: list[str]
    problem: str = ""


@dataclass
class Table:
    """A table that can be read once, in constant memory.

    Attributes:
        name: The file, as messages name it.
        columns: Distinct, non-empty names.
        rows: Every row, malformed ones included. Iterating over the table stops at those.
        categorical: Columns that the file itself declares to hold categories.
        separator: The separator of delimited text, else empty.
        levels: The values that it declares for some of them.
        ready: How many rows have been read already, and so can be had without waiting.
        repeated: Names that the file gave to several columns. The first of them keeps it.
        notes: What the reader decided or passed over, for the user to see.
    """

    name: str
    columns: list[str]
    rows: Iterator[Row]
    categorical: set[str] = field(default_factory=set)
    separator: str = ""
    notes: list[str] = field(default_factory=list)
    levels: dict[str, list[str]] = field(default_factory=dict)
    ready: int = 0
    repeated: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}."
            )
        names = [name or f"column_{i + 1}" for i, name in enumerate(self.columns)]
        self._positions: dict[str, int] = {}
        taken = set(names)
        for i, name in enumerate(names):
            if name in self._positions:
                self.repeated.add(name)
                name = f"{name}_{i + 1}"
                while name in taken:
                    name += "_"
                taken.add(name)
            self._positions[name] = i
        self.columns = list(self._positions)
        # Reversed, so that the first of the columns that match loosely is the one found.
        self._loose = {loose(name): i for name, i in reversed(self._positions.items())}
        if self.repeated:
            self.notes.append(
                f"Several columns are named {min(self.repeated)!r}. "
                "After the first, a repeated name gets its column's number."
            )

    def __iter__(self) -> Iterator[Row]:
        for row in self.rows:
            if row.problem:
                raise self.error(row.line, f"{row.problem}. Mend or remove the row")
            yield row

    def find(self, *names: str) -> int | None:
        """The position of the first of `names` that is a column, in any case or spacing."""
        for name in names:
            position = self._positions.get(name, self._loose.get(loose(name)))
            if position is not None:
                return position
        return None

    def require(self, *names: str) -> int:
        """Like `find`, but a missing column is an error that lists the columns found."""
        position = self.find(*names)
        if position is None:
            found = ", ".join(self.columns[:20]) + (", ..." if len(self.columns) > 20 else "")
            raise InputError(f"{self.name} has no column {names[0]!r}. Its columns are: {found}.")
        return position

    def error(self, line: int, problem: str) -> InputError:
        """An error that points at one line."""
        return InputError(f"{self.name}, line {line}: {problem}.")


def loose(name: str) -> str:
    """A name reduced to its letters and digits, for matching."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold()) or name


def fit_width(line: int, cells: list[str], width: int) -> Row:
    """Forgive stray separators at the end of a row, and no other difference in width."""
    if len(cells) == width:
        return Row(line, cells)
    if len(cells) > width and not any(cells[width:]):
        return Row(line, cells[:width])
    return Row(line, cells, f"expected {width} cells, found {len(cells)}")


def take(rows: Iterable[Row], count: int) -> list[Row]:
    """The next `count` rows, or fewer if they are large, so that a sample is always small."""
    sample: list[Row] = []
    cells = 0
    for row in islice(rows, count):
        sample.append(row)
        cells += len(row.cells)
        if cells > MAX_SAMPLE_CELLS:
            break
    return sample
