"""A table with a row for each photo, as people and labelling tools write it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from ..errors import InputError, choose
from .labels import is_label
from .reader import open_table
from .table import Table
from .values import is_missing

# For each field, the names that its column may have, the likeliest first.
Fields = Mapping[str, Sequence[str]]
PHOTO_FIELDS: Fields = {
    "path": ("path", "file", "filename", "filepath", "image_path", "image_name", "image", "photo",
             "item", "relative_path"),
    "folder": ("relative_path",),  # as Timelapse writes it, beside the file's name
    "label": ("label", "label_name", "common_name", "species", "class", "model", "category"),
}  # fmt: skip
_SAMPLED_ROWS = 10_000


class PhotoTable:
    """Gives each row's line, and its cells by field. An empty cell or a gap such as NA is left out.

    Attributes:
        where: The position of each field's column, for the fields that the table has.
        has_gaps: Whether a label such as NA may mean that there is none.
    """

    def __init__(self, table: Table, fields: Fields, named: Mapping[str, str]) -> None:
        self.table = table
        self.has_gaps = True
        self.where = {field: table.require(column) for field, column in named.items()}
        for field, names in fields.items():
            if field not in named and (position := table.find(*names)) is not None:
                is_taken = position in self.where.values() and field in PHOTO_FIELDS
                if not is_taken:
                    self.where[field] = position
        self._rows = iter(table)
        self._first = list(islice(self._rows, _SAMPLED_ROWS))
        self._labels = set(self.sample("label"))

    def sample(self, field: str) -> list[str]:
        """A field's first cells, from which to tell how it is written; none if it is absent."""
        return [row.cells[self.where[field]] for row in self._first if field in self.where]

    def column(self, field: str) -> str:
        return self.table.columns[self.where[field]]

    def require(self, field: str, fix: str = "") -> None:
        if field not in self.where:
            try:
                self.table.require(field)
            except InputError as error:
                raise InputError(f"{error} {fix}".strip()) from None

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        for row in chain(self._first, self._rows):
            cells = {
                field: cell
                for field, i in self.where.items()
                if (cell := row.cells[i]) and self._has_value(field, cell)
            }
            if (folder := cells.pop("folder", None)) and (name := cells.get("path")):
                is_whole = folder.replace("\\", "/").rpartition("/")[2] == name
                cells["path"] = folder if is_whole else f"{folder}/{name}"
            yield row.line, cells

    def _has_value(self, field: str, cell: str) -> bool:
        if field == "label":
            return not self.has_gaps or is_label(cell, self._labels)
        return not is_missing(cell)


@contextmanager
def open_photo_table(
    path: Path, more: Fields, named: Mapping[str, str] | None = None
) -> Iterator[PhotoTable]:
    """Open a table of paths, labels and `more` fields. `named` gives a field's column outright."""
    fields = {**PHOTO_FIELDS, **more}
    own_names = {field: field for field in fields}
    named = {choose(own_names, field, "field"): name for field, name in (named or {}).items()}
    with open_table(path, expect=[*chain(*fields.values()), *named.values()]) as table:
        yield PhotoTable(table, fields, named)
