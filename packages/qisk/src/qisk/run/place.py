"""How far a file has been read, and how it is known again whatever its name."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

from .._shared.tables import Row
from .tally import Tally

# A file is known by its first rows.
HEAD = 20


def _chained(digest: str, row: Row) -> str:
    return hashlib.blake2b("\0".join([digest, *row.cells]).encode(), digest_size=12).hexdigest()


@dataclass
class Place:
    """Hashes of a file's first rows, of all but its last, and of all; and its output so far."""

    rows: int = 0
    head: str = ""
    before_last: str = ""
    digest: str = ""
    output: str = ""
    output_size: int = 0
    tally: Tally = field(default_factory=Tally)

    def advance(self, row: Row) -> None:
        self.rows += 1
        self.before_last, self.digest = self.digest, _chained(self.digest, row)
        if self.rows <= HEAD:
            self.head = self.digest

    def skip(self, rows: Iterator[Row]) -> bool:
        """Pass over the rows that are done, and tell whether they are as they were.

        The last may differ, since the file may have been read while it was being written.
        """
        again = Place()
        for row in islice(rows, self.rows):
            again.advance(row)
        self.digest = again.digest
        return (again.rows, again.before_last) == (self.rows, self.before_last)


def recognise(places: Sequence[Place], first: Sequence[Row]) -> int | None:
    """The latest of `places` whose file starts with these rows."""
    heads = list(accumulate(first[:HEAD], _chained, initial=""))[1:]
    return next((i for i in reversed(range(len(places))) if places[i].head in heads), None)
