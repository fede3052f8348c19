"""Tracks how far an input file has been read, and recognises the file by its rows' hashes."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from .._shared.tables import Row
from ..served.rows import id_key
from .parser import Record, RowParser

HEAD = 20  # a file is known by this many rows


class Line(NamedTuple):
    """A table's row, its parsed record (None if the row is malformed), and its fingerprint."""

    row: Row
    record: Record | None
    fingerprint: str

    @classmethod
    def read(cls, parser: RowParser, row: Row) -> "Line":
        """Parse a row. Its fingerprint depends neither on the label nor on numbers' spelling."""
        record = parser.record(row)
        if record is None:
            return cls(row, None, "")
        key = "" if record.x is None else str(record.key)
        return cls(row, record, "\0".join([key, str(id_key(record.id)), *parser.unread_cells(row)]))

    def label_sum(self, number: int) -> int:
        """Return what this line, as row `number`, adds to the checksum of its file's labels."""
        label = self.record.label if self.record else None
        return zlib.crc32(f"{number} {label.key}".encode(errors="replace")) if label else 0


@dataclass
class Source:
    """An input file that a state has read, in part or in whole.

    Attributes:
        number: Identifies this file within the state.
        rows: Rows read.
        first, head, before_last, digest: Hashes of its first row, of its first `HEAD` rows, of all
            but its last, and of all.
        labels: The checksum of its labels.
        hashes_cells: Whether the hashes are of whole rows as text, and not of what was read.
        first_serial: How many rows the model had been served before this file's first.
        is_undone: Whether a rollback may have taken back some of its labels.
        output, output_rows, output_size, output_crc: The name of its predictions file, and how
            much has been written there.
        reused_ids: Rows with the id of an earlier row but other features. Each counts as new.
        tally: Its scores as plain data. During its run, the stream has the present ones.
    """

    number: int = 0
    rows: int = 0
    first: str = ""
    head: str = ""
    before_last: str = ""
    digest: str = ""
    labels: int = 0
    hashes_cells: bool = False
    first_serial: int = 0
    is_undone: bool = False
    output: str = ""
    output_rows: int = 0
    output_size: int = 0
    output_crc: int | None = None
    malformed: int = 0
    malformed_lines: list[int] = field(default_factory=list)
    reused_ids: int = 0
    alerts: list[dict[str, Any]] = field(default_factory=list)
    tally: dict[str, Any] = field(default_factory=dict)

    def advance(self, line: Line) -> None:
        self.rows += 1
        self.labels += line.label_sum(self.rows)
        self.before_last = self.digest
        self.digest = self.chained(self.digest, line)
        if self.rows == 1:
            self.first = self.digest
        if self.rows <= HEAD:
            self.head = self.digest

    def chained(self, digest: str, line: Line) -> str:
        parts = [line.fingerprint]
        if self.hashes_cells:
            parts = [] if line.row.problem else line.row.cells
        text = "\0".join([digest, *parts])
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()

    def starts_with(self, lines: Sequence[Line]) -> bool:
        """Whether these are this file's first lines."""
        if not lines or (self.first and self.first != self.chained("", lines[0])):
            return False
        return self.head in list(accumulate(lines[:HEAD], self.chained, initial=""))[1:]
