"""The predictions file: CSV or JSON Lines, written as rows are answered, and resumed."""

import json
import sys
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.outputs import Kind, check_kind, table_with
from .._shared.state import atomic_write, writing_to
from .._shared.tables import csv_line, open_table, read_lines
from ..classes import class_key
from ..explanation import Explanation
from ..table.session import Answered
from ..table.source import Source

OWN_COLUMNS = ("row", "prediction", "probability")
REASON_COLUMNS = ("why", "similar")
FEATURES_NAMED = 3
_JSON_SUFFIXES = (".jsonl", ".ndjson")
_PREDICTIONS = Kind(
    "a file of predictions", table_with("prediction").start + rb'|\{"row": \d+, .*"prediction": '
)
_CHUNK = 1 << 20


class Output:
    """One line for each row of the input.

    Args:
        path: The file, or ``-`` for stdout.
        id_column: The name of the input's column of ids, if it has one.
        classes: If each class's probability is wanted, the spellings of those that get a column.
        jsonl: Write JSON Lines, whatever the file's name.
        explains: Add the features that moved each answer, and the most similar past rows.
    """

    def __init__(
        self,
        path: Path,
        id_column: str | None,
        classes: Sequence[str] | None,
        *,
        jsonl: bool,
        explains: bool,
    ) -> None:
        self.path = path
        self._is_json = jsonl or path.suffix.lower() in _JSON_SUFFIXES
        self._id = (
            [
                f"{id_column} (id)"
                if id_column in OWN_COLUMNS or (explains and id_column in REASON_COLUMNS)
                else id_column
            ]
            if id_column
            else []
        )
        self._classes = None if classes is None else list(classes)
        self._reasons = list(REASON_COLUMNS) if explains else []
        self._file: IO[bytes]
        self._size = 0
        self._crc = 0
        self._warned = False

    @property
    def columns(self) -> list[str]:
        by_class = [f"p_{name}" for name in self._classes or ()]
        return [OWN_COLUMNS[0], *self._id, *OWN_COLUMNS[1:], *by_class, *self._reasons]

    @property
    def written(self) -> tuple[str, int, int]:
        """The file's full name (empty for a stream), and the size and checksum of its text."""
        return self._name, self._size, self._crc

    def open(self, source: Source) -> int:
        """Start the file, or resume it where the state was saved. Returns its number of rows."""
        if self._name == source.output != "" and self.path.stat().st_size > 0:
            self._resume(source)
            return source.output_rows
        if str(self.path) == "-":
            self._file = sys.stdout.buffer
        else:
            check_kind(self.path, _PREDICTIONS)
            if self.path.is_file():
                say(f"Replacing {self.path}.")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("wb")
        self._write("" if self._is_json else csv_line(self.columns))
        return 0

    def write(self, rows: Iterable[Answered], classes: list[str]) -> None:
        """Write a line for each row. `classes` are the model's, as spelled."""
        unlisted = set(classes) - set(self._classes or classes)
        if unlisted and not self._is_json and not self._warned:
            self._warned = True
            warnings.warn(
                f"The class {min(unlisted)!r} came after the header was written, so it has no "
                "column of probabilities. JSON Lines, by --out FILE.jsonl, has them all.",
                stacklevel=2,
            )
        self._write("".join(self._line(each, classes) for each in rows))

    def close(self) -> None:
        if str(self.path) != "-":
            with writing_to(self.path):
                self._file.close()

    @property
    def _name(self) -> str:
        return str(self.path.resolve()) if str(self.path) != "-" and self.path.is_file() else ""

    def _line(self, answered: Answered, classes: list[str]) -> str:
        number, record, row, explanation = answered
        row_id = record.id if record else ""
        cells: list[Any] = [number, *([row_id] if self._id else []), None, None]
        p: Mapping[str, float] = {}
        if row and row.choice >= 0:
            served = [] if row.p is None else row.p.tolist()  # a migrated row may lack them
            cells[-2:] = classes[row.choice], served[row.choice] if served else None
            if self._classes is not None:
                p = dict.fromkeys(self._classes, 0.0) | dict(zip(classes, served, strict=False))
        why, similar = _reasons(explanation, classes)
        if not self._is_json:
            texts = [
                "; ".join(f"{name} {effect:+.2f}" for name, effect in why.items()),
                "; ".join(f"{each['id'] or each['row']}: {each['label']}" for each in similar),
            ]
            by_class = [p.get(name) for name in self._classes or ()]
            return csv_line([*cells, *by_class, *texts[: len(self._reasons)]])
        fields = dict(zip(self.columns, cells, strict=False))
        if self._classes is not None:
            fields["probabilities"] = p
        fields |= zip(self._reasons, (why, similar), strict=False)
        return json.dumps(fields, ensure_ascii=False) + "\n"

    def _write(self, text: str) -> None:
        data = text.encode(errors="replace")
        with writing_to(self.path):
            self._file.write(data)
            self._file.flush()
        self._size += len(data)
        self._crc = zlib.crc32(data, self._crc)

    def _resume(self, source: Source) -> None:
        if not self._is_json:
            self._take_header()
        if self._checksum(source.output_size) != source.output_crc:
            self._rewrite(source.output_rows)
            self._checksum(self.path.stat().st_size)
        self._file = self.path.open("r+b")
        self._file.truncate(self._file.seek(self._size))

    def _take_header(self) -> None:
        with open_table(self.path, expect=OWN_COLUMNS, encoding="auto") as table:
            found = table.columns
        if self._classes is not None:
            self._classes = [name[2:] for name in found if name.startswith("p_")] or self._classes
        if found != self.columns:
            raise InputError(
                f"{self.path} has other columns than this run would add to it. "
                "Name another file with --out."
            )

    def _checksum(self, size: int) -> int:
        """Take the file's first `size` bytes as what has been written."""
        self._size = self._crc = 0
        with self.path.open("rb") as file:
            while chunk := file.read(min(_CHUNK, size - self._size)):
                self._size += len(chunk)
                self._crc = zlib.crc32(chunk, self._crc)
        return self._crc

    def _rewrite(self, rows: int) -> None:
        """Restore a file that another program saved again, and keep its first `rows` rows."""
        with atomic_write(self.path) as file:
            if self._is_json:
                lines = (text for _, text in read_lines(self.path, "auto"))
                file.writelines(f"{text}\n".encode() for text in islice(lines, rows))
                return
            file.write(csv_line(self.columns).encode())
            with open_table(self.path, expect=OWN_COLUMNS, encoding="auto") as table:
                for row in table.rows:
                    if not row.problem and row.cells[0].isdecimal() and int(row.cells[0]) <= rows:
                        file.write(csv_line(row.cells).encode())


def _reasons(
    explanation: Explanation | None, classes: list[str]
) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """Return the largest effects, and the neighbours with their labels as the input spells them."""
    if explanation is None:
        return {}, []
    largest = islice(explanation.effects.items(), FEATURES_NAMED)
    spelled = {class_key(name): name for name in classes}
    similar = [
        {**each._asdict(), "label": spelled.get(class_key(each.label), str(each.label))}
        for each in explanation.neighbours
    ]
    return {str(name): effect for name, effect in largest}, similar
