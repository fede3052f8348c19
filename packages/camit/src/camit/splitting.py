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
from .catalog import Box, Catalog, open_catalog
from .features import Features
from .linking import leaders
from .neighbours import coarse, difference, near_pairs, sketch_of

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


def _with_copies_grouped(catalog: Catalog, boxes: list[Box]) -> list[Box]:
    """Join the groups of photos that look the same, whether or not `camit dedupe` has run."""
    photos = {box.photo: box for box in boxes}
    stored = catalog.pages("SELECT photo, sketch FROM signatures WHERE photo > ? ORDER BY photo")
    sketches = {photo: small for photo, small in stored if photo in photos}
    missing = [photo for photo in photos if photo not in sketches]

    def draw(photo: int) -> bytes | None:
        with suppress(UnreadableImage):  # named by whatever next needs its pixels
            return sketch_of(photos[photo].crop)
        return None

    with ThreadPoolExecutor() as pool, progress("Looking for copies", len(missing)) as advance:
        for batch in batched(missing, 1024):
            drawn = {
                p: small for p, small in zip(batch, pool.map(draw, batch), strict=True) if small
            }
            catalog.database.executemany(
                "INSERT INTO signatures VALUES (?, ?, NULL)", drawn.items()
            )
            catalog.database.commit()
            sketches.update(drawn)
            advance(len(batch))
    if not (keys := [photo for photo in photos if photo in sketches]):
        return boxes
    small = np.frombuffer(b"".join(sketches.pop(key) for key in keys), np.uint8).reshape(
        len(keys), -1
    )
    pairs = near_pairs(coarse(small))
    joined = leaders(
        (photos[keys[a]].group, photos[keys[b]].group)
        for part in np.array_split(pairs, len(pairs) // 8192 + 1)
        for a, b in part[difference(small[part[:, 0]], small[part[:, 1]]) <= _ALIKE].tolist()
    )
    return [box._replace(group=joined[box.group]) if box.group in joined else box for box in boxes]


def split(dataset: str | Path, *, test_per_cell: int = TEST_PER_CELL, seed: int = 0) -> list[Cell]:
    """Split a data set's labelled boxes, in place of any earlier split."""
    with open_catalog(Path(dataset), write=True) as catalog:
        boxes = _with_copies_grouped(catalog, catalog.labelled())
        catalog.execute("UPDATE boxes SET split = NULL WHERE split IS NOT NULL")
        test = choose_test_groups(boxes, test_per_cell, seed)
        catalog.database.executemany(
            "UPDATE boxes SET split = ? WHERE id = ?",
            (("test" if box.group in test else "train", box.id) for box in boxes),
        )
    counts = Counter((box.label, box.year, box.group in test) for box in boxes)
    cells = sorted({key[:2] for key in counts})
    return [Cell(*cell, counts[*cell, False], counts[*cell, True]) for cell in cells]
