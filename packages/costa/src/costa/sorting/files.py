"""The text files that ``costa classify`` reads: a class list, and a corrected ``labels.csv``."""

import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._shared.errors import InputError
from .._shared.tables import NumberStyle, clean_name, open_table, read_lines
from .._shared.vision.images import find_images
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


def read_corrections(path: Path) -> tuple[dict[str, tuple[str, float]], bool]:
    """Each item's label and confidence, and whether this is a whole output, not chosen rows."""
    with open_table(path, expect=("item", "label", "confidence")) as table:
        item, label = table.require("item", "path"), table.require("label")
        column, told = table.find("confidence"), {}
        for row in (row for row in table if row.cells[label]):
            number = (
                None if column is None else NumberStyle().parse(row.cells[column].replace(",", "."))
            )
            told[row.cells[item]] = row.cells[label], math.nan if number is None else number
        return told, column is not None


def paths_on_stdin() -> Iterator[str]:
    """One path a line, as they come. A folder stands for its images."""
    for _, line in read_lines(Path("-")):
        yield from map(str, find_images(Path(line))[0]) if Path(line).is_dir() else [line]
