"""Reads a list of classes: one a line, or a column of a table."""

import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..names import clean_name, name_key
from .reader import MAX_TEXT, open_table, read_lines, too_long
from .source import open_bytes
from .table import loose
from .workbook import is_workbook, sheet_rows

# What the column of names may be called, the likeliest first.
HEADINGS = (
    "class name", "class names", "common name", "name", "names", "class", "classes", "label",
    "labels", "species", "category", "categories",
)  # fmt: skip
_HEADINGS = {loose(heading) for heading in HEADINGS}
# A table's header may stand under a title.
_TITLE_ROWS = 5
_COMMENT_OR_SEPARATOR_HINT = re.compile(r'#( |$)|"?sep=.?"?[,;]*$', re.IGNORECASE)
# SpeciesNet's labels: a UUID, class, order, family, genus, species and common name.
_TAXON = re.compile(r"[0-9a-f-]{36}(;[^;]*){0,6}")


def read_names(path: Path) -> list[str]:
    """Return the classes, without a header, ``#`` comments and what a spreadsheet adds.

    Spellings of one name are one class, and ``unknown`` is none.
    """
    is_pipe = str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir())
    if not is_pipe:
        return _distinct(path, _listed(path))
    with ExitStack() as stack:  # a pipe can be read only once
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "classes")
        copy.write_bytes(open_bytes(path, stack).read(MAX_TEXT + 1))
        return _distinct(path, _listed(copy))


def _listed(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each name with the number of its line."""
    if any(len(cells) > 1 and _HEADINGS & set(map(loose, cells)) for cells in _top_rows(path)):
        with open_table(path, expect=HEADINGS) as table:
            column = table.require(*HEADINGS)
            yield from ((row.line, row.cells[column]) for row in table)
        return
    lines = list(_lines(path))
    if len(lines) == 1 and re.search("[,;]", lines[0][1]) and not _TAXON.fullmatch(lines[0][1]):
        return  # several names in one line
    for position, (number, line) in enumerate(lines):
        name = line.rstrip(",;\t ")
        if quoted := re.fullmatch(r'"(.*)"', name):
            name = quoted[1].replace('""', '"')
        if _TAXON.fullmatch(name):
            name = name.rpartition(";")[2]
        is_header = position == 0 and loose(name) in _HEADINGS
        if not is_header and not _COMMENT_OR_SEPARATOR_HINT.match(name):
            yield number, name


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    room = MAX_TEXT
    for number, line in read_lines(path):
        if (room := room - len(line)) < 0:
            raise too_long(path)
        if line.strip(",;\t ") and not _COMMENT_OR_SEPARATOR_HINT.match(line):
            yield number, line


def _top_rows(path: Path) -> list[list[str]]:
    with ExitStack() as stack:
        if is_workbook(raw := open_bytes(path, stack)):
            rows, _ = sheet_rows(str(path), raw)
            return [list(filter(None, row.cells)) for row in islice(rows, _TITLE_ROWS)]
    top = islice(_lines(path), _TITLE_ROWS)
    return [re.split(r"[,;\t]", line.rstrip(",;\t ")) for _, line in top]


def _distinct(path: Path, listed: Iterable[tuple[int, str]]) -> list[str]:
    names: dict[str, str] = {}
    repeats = []
    for number, text in listed:
        if not (name := clean_name(text)):
            continue
        if name_key(name) == "unknown":
            raise InputError(
                f"{path}, line {number}: {name!r} is the label of the rest, not a class. Remove it."
            )
        if name_key(name) in names:
            repeats.append((number, name))
        names.setdefault(name_key(name), name)
    if not names:
        raise InputError(f"{path} must list the classes, one name a line.")
    if repeats:
        number, name = repeats[0]
        more = f", and so are {len(repeats) - 1:,} later line(s)" if repeats[1:] else ""
        message = f"{path}, line {number}: {name!r} is repeated{more}. Each name is used once."
        warnings.warn(message, stacklevel=3)
    return list(names.values())
