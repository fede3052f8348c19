"""The text files that ``costa classify`` reads: a class list, and a corrected ``labels.csv``."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._shared.errors import InputError
from .._shared.tables import clean_name, open_table, read_lines
from .knowledge import UNKNOWN_NAME, name_key


def read_names(path: Path) -> list[str]:
    """One name a line. Blank lines, ``#`` comments and what a spreadsheet adds are passed over."""
    names: dict[str, str] = {}
    for number, line in read_lines(path):
        name = line.rstrip(",;\t ")
        if quoted := re.fullmatch(r'"(.*)"', name):
            name = quoted[1].replace('""', '"')
        name = clean_name(name)
        if not name or re.match(r"#( |$)", name):
            continue
        if name_key(name) == UNKNOWN_NAME:
            raise InputError(
                f"{path}, line {number}: {name!r} is the label of the rest, not a class. Remove it."
            )
        if name_key(name) in names:
            warnings.warn(f"{path}, line {number}: {name!r} is repeated. Used once.", stacklevel=2)
        names.setdefault(name_key(name), name)
    if not names or (len(names) == 1 and re.search("[,;]", line)):
        raise InputError(f"{path} must list the classes, one name a line.")
    return list(names.values())


def read_corrections(path: Path) -> tuple[list[tuple[str, str]], bool]:
    """Each row's item and label, and whether this is a whole output rather than chosen rows."""
    with open_table(path, expect=("item", "label", "confidence")) as table:
        item, label = table.require("item", "path"), table.require("label")
        rows = [(row.cells[item], row.cells[label]) for row in table if row.cells[label]]
        return rows, table.find("confidence") is not None


def paths_on_stdin() -> Iterator[str]:
    """One path a line, as they come."""
    return (line for _, line in read_lines(Path("-")))
