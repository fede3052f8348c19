"""Sets test boxes aside for each class and year, keeping every group on one side."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._shared.console import progress
from ._shared.vision.embedder import batched
from ._shared.vision.images import Crop, UnreadableImage
from .catalog import Box, Catalog, group_of, open_catalog
from .features import Features
from .linking import leaders
from .neighbours import SKETCH, coarse, difference, near_pairs, sketch_of

TEST_PER_CELL = 30
# Looser than dedupe's default: to join two photos wrongly costs nothing.
_ALIKE = 0.045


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
    boxes = [
        Box(0, Crop(Path()), *cell, group, None) for cell, group in zip(cells, groups, strict=True)
    ]
    per_cell = max(max(Counter(groups).values()), len(cells) // len(set(cells)) // 6)
    chosen = choose_test_groups(boxes, min(per_cell, TEST_PER_CELL), seed)
    return np.array([group in chosen for group in groups])


def _photo_groups(catalog: Catalog) -> dict[int, str]:
    """Each photo's group, with groups joined where photos look the same.

    Unlabelled and dropped photos count too, and `camit dedupe` need not have run.
    """
    groups = {}
    missing = []
    for photo, path, group, unsketched in catalog.pages(
        """SELECT id, path, "group", coalesce(fetch, 'done') = 'done' AND id NOT IN """
        "(SELECT photo FROM signatures) FROM photos WHERE id > ? ORDER BY id"
    ):
        groups[photo] = group_of(path, group)
        if unsketched:
            missing.append((photo, path))

    def draw(row: tuple[int, str]) -> tuple[int, bytes] | None:
        with suppress(UnreadableImage):  # named by whatever next needs its pixels
            return row[0], sketch_of(Crop(catalog.folder / row[1]))
        return None

    with ThreadPoolExecutor() as pool, progress("Looking for copies", len(missing)) as advance:
        for batch in batched(missing, 1024):
            drawn = list(filter(None, pool.map(draw, batch)))
            catalog.database.executemany("INSERT INTO signatures VALUES (?, ?, NULL)", drawn)
            catalog.database.commit()
            advance(len(batch))
    links = catalog.execute("SELECT id, twin FROM photos WHERE twin IS NOT NULL").fetchall()
    joined = leaders((groups[a], groups[b]) for a, b in links + _alike(catalog))
    return {photo: joined.get(group, group) for photo, group in groups.items()}


def _alike(catalog: Catalog) -> list[list[int]]:
    rows = catalog.pages("SELECT photo, sketch FROM signatures WHERE photo > ? ORDER BY photo")
    kind = [("photo", "i8"), ("sketch", "u1", 3 * SKETCH**2)]
    table = np.fromiter(((photo, np.frombuffer(small, "u1")) for photo, small in rows), kind)
    pairs, small = near_pairs(coarse(table["sketch"])), table["sketch"]
    return [
        pair
        for part in np.array_split(pairs, len(pairs) // 8192 + 1)
        for pair in table["photo"][part[difference(*small[part.T]) <= _ALIKE]].tolist()
    ]


def split(dataset: str | Path, *, test_per_cell: int = TEST_PER_CELL, seed: int = 0) -> list[Cell]:
    """Split a data set's labelled boxes, in place of any earlier split."""
    with open_catalog(Path(dataset), write=True) as catalog:
        boxes, groups = catalog.labelled(), _photo_groups(catalog)
        boxes = [box._replace(group=groups[box.photo]) for box in boxes]
        catalog.execute("UPDATE boxes SET split = NULL WHERE split IS NOT NULL")
        test = choose_test_groups(boxes, test_per_cell, seed)
        catalog.execute("UPDATE photos SET held_out = NULL WHERE held_out")
        held = ([photo] for photo, group in groups.items() if group in test)
        catalog.database.executemany("UPDATE photos SET held_out = 1 WHERE id = ?", held)
        catalog.database.executemany(
            "UPDATE boxes SET split = ? WHERE id = ?",
            (("test" if box.group in test else "train", box.id) for box in boxes),
        )
    counts = Counter((box.label, box.year, box.group in test) for box in boxes)
    cells = sorted({key[:2] for key in counts})
    return [Cell(*cell, counts[*cell, False], counts[*cell, True]) for cell in cells]
