"""Tables that ``camit predict`` or ``camit suggest`` wrote. They come in as suggestions."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._shared.tables import NumberStyle, Row, Table, clean_name, open_table
from .._shared.vision.images import Corners
from ..dataset.verdicts import NONE

# The predicted year is a guess about the object, and never becomes a photo's date.
_NEEDED = ("item", "label", "confidence")
_CORNERS = ("x1", "y1", "x2", "y2")


class Predicted(NamedTuple):
    path: str
    corners: Corners | None
    label: str
    confidence: float


def holds_predictions(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() == ".json":
        return False
    with open_table(path, expect=_NEEDED) as table:
        return all(table.find(name) is not None for name in _NEEDED)


def read_predictions(path: Path, base: Path) -> Iterator[Predicted]:
    """Paths start from `base`, or else from the working folder, as they did for `predict`."""
    with open_table(path, expect=_NEEDED) as table:
        item, label, confidence = map(table.require, _NEEDED)
        new_score = table.find("new_score")
        corners = [i for name in _CORNERS if (i := table.find(name)) is not None]
        for row in table:
            name = clean_name(row.cells[label])
            sure = _number(table, row, confidence)
            if new_score is not None and name == "new":
                name, sure = NONE, _number(table, row, new_score)
            if not name or not 0 <= sure <= 1:
                raise table.error(row.line, "a prediction needs a label and a confidence of 0 to 1")
            box = None
            if len(corners) == len(_CORNERS) and row.cells[corners[0]]:
                x1, y1, x2, y2 = (_number(table, row, i) for i in corners)
                box = x1, y1, x2, y2
            written = row.cells[item].replace("\\", os.sep)
            file = base / written if (base / written).exists() else Path(written)
            yield Predicted(str(file.parent.resolve() / file.name), box, name, sure)


def _number(table: Table, row: Row, column: int) -> float:
    cell = row.cells[column]
    value = NumberStyle("," if "," in cell else ".").parse(cell)
    if value is None or value != value:
        raise table.error(row.line, f"{table.columns[column]} must be a number, not {cell!r}")
    return value
