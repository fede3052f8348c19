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
    "class name", "class names", "model class", "common name", "vernacular name", "display name",
    "name", "names", "class", "classes", "label", "labels", "species", "category", "categories",
    "scientific name",
)  # fmt: skip
_HEADINGS = {loose(heading) for heading in HEADINGS}
# A table's header may stand under a title.
_TITLE_ROWS = 5
_COMMENT_OR_SEPARATOR_HINT = re.compile(r'#( |$)|"?sep=.?"?[,;]*$', re.IGNORECASE)
# SpeciesNet's labels: a UUID, class, order, family, genus, species and common name.
_TAXON = re.compile(r"[0-9a-f-]{36}(;[^;]*){0,6}")
_WITH_ID = (
    re.compile(r"n\d{8}[ \t]+(?P<name>.+)"),
    re.compile(r"(?P<id>\d{1,9})(?:[,;:\t] *|[.)]? +)(?P<name>[^,;\t]+)"),
    re.compile(r"(?P<name>[^,;\t]+)[,;\t] *(?P<id>\d{1,9})"),
)
_JSON_OR_YAML = re.compile(r"""\{|\[(["'{]|$)|<[?\w]+[^>]*>.*<|<\?xml|(names|nc|item) ?[:{]""")
# A comma before a space is part of a name, as in "deer, roe".
_SEVERAL_CELLS = re.compile(r'^("[^"]*"|[^"]+?)(\t|[,;](?! ))')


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
            is_taxonomy = table.find("family", "genus") is not None  # where a class is a rank
            column = table.require(*(h for h in HEADINGS if h != "class" or not is_taxonomy))
            yield from ((row.line, row.cells[column]) for row in table)
        return
    lines = list(_lines(path))
    if len(lines) == 1 and re.search("[,;]", lines[0][1]) and not _TAXON.fullmatch(lines[0][1]):
        return  # several names in one line
    lines = _without_ids(lines)
    _check_is_a_list(path, lines)
    for position, (number, line) in enumerate(lines):
        name = line.rstrip(",;\t ")
        if quoted := re.fullmatch(r'"(.*)"', name):
            name = quoted[1].replace('""', '"')
        if _TAXON.fullmatch(name):
            name = name.rpartition(";")[2]
        is_header = position == 0 and loose(name) in _HEADINGS
        if not is_header and not _COMMENT_OR_SEPARATOR_HINT.match(name):
            yield number, name


def _without_ids(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Take off what tools put beside each name: its position, or ImageNet's id."""
    for pattern in _WITH_ID:
        found = [(number, match) for number, line in lines if (match := pattern.fullmatch(line))]
        if len(lines) < 2 or len(found) < len(lines):
            continue
        if "id" not in pattern.groupindex:  # ImageNet's synonyms have commas between them
            return [(number, match["name"].replace(",", " |")) for number, match in found]
        ids = sorted(int(match["id"]) for _, match in found)
        is_distinct = len({match["name"] for _, match in found}) == len(found)  # not "1 Series"
        if is_distinct and ids in (list(range(len(ids))), list(range(1, len(ids) + 1))):
            return [(number, match["name"]) for number, match in found]
    return lines


def _check_is_a_list(path: Path, lines: list[tuple[int, str]]) -> None:
    texts = [line.rstrip(",;\t ") for _, line in lines]
    if any(map(_JSON_OR_YAML.match, texts)) or (texts and all(t[:2] == "- " for t in texts)):
        raise InputError(f"{path} is JSON, YAML or XML. List the classes one name a line.")
    if texts and all(_SEVERAL_CELLS.search(t) and not _TAXON.fullmatch(t) for t in texts):
        raise InputError(
            f"{path} has several columns. Head the one with the classes 'name', or keep it alone."
        )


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
