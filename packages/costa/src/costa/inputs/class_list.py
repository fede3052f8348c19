"""Reads a list of classes: one a line, or a column of a table."""

import re
import tempfile
from pathlib import Path

from .._shared.errors import InputError
from .._shared.tables import loose, open_table, read_lines, read_names
from ..names import UNKNOWN_NAME, name_key

# What the column of names may be called, the likeliest first.
HEADINGS = (
    "class name", "class names", "common name", "name", "names", "class", "classes", "label",
    "labels", "species", "category", "categories",
)  # fmt: skip
_HEADINGS = {loose(heading) for heading in HEADINGS}
# A table's header may stand under a title.
_TITLE_ROWS = 5


def read_class_list(path: Path) -> list[str]:
    """Each class's line, which may give other names for it as ``a | b``."""
    if path.exists() and not path.is_file() and not path.is_dir():  # a pipe can be read only once
        with tempfile.TemporaryDirectory() as folder:
            (kept := Path(folder, "classes")).write_bytes(path.read_bytes())
            return read_class_list(kept)
    if str(path) == "-":
        return read_names(path, name_key)
    lines = [line for _, line in read_lines(path) if not re.match(r"#( |$)", line)]
    has_hint = bool(lines) and _is_separator_hint(lines[0])
    top = [re.split(r"[,;\t]", line.rstrip(",;\t ")) for line in lines[has_hint:][:_TITLE_ROWS]]
    headers = [any(loose(cell) in _HEADINGS for cell in cells) for cells in top]
    if any(is_header and len(cells) > 1 for is_header, cells in zip(headers, top, strict=True)):
        names = _column(path)
    else:
        names = read_names(path, name_key)[has_hint + any(headers[:1]) :]
    if not names:
        raise InputError(f"{path} must list the classes, one name a line.")
    return names


def spellings(line: str) -> list[str]:
    """A class's name, then its other names.

    >>> spellings("puma | cougar |")
    ['puma', 'cougar']
    """
    return [name.strip() for name in line.split("|") if name.strip()] or [line]


def _is_separator_hint(line: str) -> bool:
    return bool(re.fullmatch(r'"?sep=.?"?[,;]*', line, re.IGNORECASE))


def _column(path: Path) -> list[str]:
    with open_table(path, expect=HEADINGS) as table:
        column = table.require(*HEADINGS)
        names = []
        for row in table:
            if name_key(row.cells[column]) == UNKNOWN_NAME:
                raise table.error(row.line, "'unknown' is the label of the rest, not a class")
            if row.cells[column].strip():
                names.append(row.cells[column])
        return names
