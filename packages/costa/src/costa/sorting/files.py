"""The text files that ``costa classify`` reads: a class list, and a corrected ``labels.csv``."""

import math
from collections.abc import Iterator
from pathlib import Path

from .._shared.tables import NumberStyle, open_table, read_lines
from .._shared.vision.images import find_images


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
