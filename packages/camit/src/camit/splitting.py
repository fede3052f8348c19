"""Sets test boxes aside for each class and year, keeping every group on one side."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._shared.errors import InputError
from .catalog import Box, open_catalog
from .features import Features

TEST_PER_CELL = 30


class Cell(NamedTuple):
    """One class in one year, and its boxes on each side."""

    label: str
    year: int
    train: int
    test: int


def choose_test_groups(boxes: Sequence[Box], per_cell: int, seed: int) -> set[str]:
    """Whole groups, up to `per_cell` boxes of a cell and at most half of it."""
    sizes = Counter((box.label, box.year) for box in boxes)
    room = {cell: min(per_cell, size // 2) for cell, size in sizes.items()}
    groups: dict[str, Counter[tuple[str, int]]] = {}
    for box in boxes:
        groups.setdefault(box.group, Counter())[box.label, box.year] += 1
    chosen = set()
    # Ordered by hash, so that adding a year leaves the split of the other years as it was.
    for group in sorted(
        groups, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest()
    ):
        if all(count <= room[cell] for cell, count in groups[group].items()):
            chosen.add(group)
            for cell, count in groups[group].items():
                room[cell] -= count
    return chosen


def hold_out(features: Features, seed: int) -> np.ndarray:
    """Which rows to set aside where there is no split: about a sixth of a typical cell."""
    cells = list(zip(features.label.tolist(), features.year.tolist(), strict=True))
    groups = features.groups or list(map(str, range(len(cells))))
    boxes = [Box(0, Path(), *cell, group, None) for cell, group in zip(cells, groups, strict=True)]
    per_cell = max(max(Counter(groups).values()), len(cells) // len(set(cells)) // 6)
    chosen = choose_test_groups(boxes, min(per_cell, TEST_PER_CELL), seed)
    return np.array([group in chosen for group in groups])


def split(dataset: str | Path, *, test_per_cell: int = TEST_PER_CELL, seed: int = 0) -> list[Cell]:
    """Split a data set's labelled boxes, in place of any earlier split."""
    with open_catalog(Path(dataset), write=True) as catalog:
        boxes = catalog.labelled()
        test = choose_test_groups(boxes, test_per_cell, seed)
        catalog.database.executemany(
            "UPDATE boxes SET split = ? WHERE id = ?",
            (("test" if box.group in test else "train", box.id) for box in boxes),
        )
    counts = Counter((box.label, box.year, box.group in test) for box in boxes)
    cells = sorted({key[:2] for key in counts})
    return [Cell(*cell, counts[*cell, False], counts[*cell, True]) for cell in cells]
