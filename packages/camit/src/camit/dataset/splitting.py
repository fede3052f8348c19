"""Sets test boxes aside for each class and year, keeping every group on one side."""

import hashlib
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._shared.console import progress, say
from .._shared.errors import InputError, argument
from .._shared.shell import command_line
from .._shared.vision.embedder import batched
from .._shared.vision.images import Crop, UnreadableImage
from ..similarity.neighbours import SKETCH, alike_pairs, sketch_of
from .boxes import FOR_TESTING, KEPT, LABELLED, Box, boxes, count_boxes, group_of, labelled
from .catalog import Catalog
from .features import Features
from .linking import leaders
from .periods import Period, month_of

TEST_PER_CELL = 30
# Looser than dedupe's default: to join two photos wrongly costs nothing.
_ALIKE = 0.045
_HELD_OUT_ONE_IN = 6
_SKETCHES_PER_COMMIT = 1024


class Cell(NamedTuple):
    """One class in one year, and its boxes on each side. A month or quarter is named as text."""

    label: str
    year: int | str
    train: int
    test: int


def split_catalog(
    catalog: Catalog, *, test_per_cell: int, period: Period, seed: int, model_labels: bool = False
) -> list[Cell]:
    """Split the labelled boxes, in place of any earlier split."""
    found = labelled(catalog)
    years, months = np.array([(box.year, month_of(box.date)) for box in found]).T
    periods = period.number(years, months).tolist()
    groups = _photo_groups(catalog)
    found = [
        box._replace(group=groups[box.photo], year=number)
        for box, number in zip(found, periods, strict=True)
    ]
    test = choose_test_groups(found if model_labels else _testable(found), test_per_cell, seed)

    catalog.execute("UPDATE boxes SET split = NULL WHERE split IS NOT NULL")
    catalog.execute_many(
        "UPDATE boxes SET split = ? WHERE id = ?",
        (("test" if box.group in test else "train", box.id) for box in found),
    )
    catalog.execute("UPDATE photos SET held_out = NULL WHERE held_out")
    catalog.execute_many(
        "UPDATE photos SET held_out = 1 WHERE id = ?",
        ([photo] for photo, group in groups.items() if group in test),
    )
    sizes = Counter((box.label, box.year) for box in found)
    tested = Counter((box.label, box.year) for box in found if box.group in test)
    return [
        Cell(label, period.name(number), size - tested[label, number], tested[label, number])
        for (label, number), size in sorted(sizes.items())
    ]


def _testable(found: list[Box]) -> list[Box]:
    """The boxes of the groups that hold no label of a model's. A model agrees with itself."""
    barred = {box.group for box in found if box.by_model}
    if not barred:
        return found
    if all(box.by_model for box in found):
        warnings.warn(
            "Models gave every label, so a test shows only agreement with those models. "
            "Check some labels with `camit review`, and split again.",
            stacklevel=2,
        )
        return found
    say(
        f"{sum(box.by_model for box in found):,} labels are a model's, so their groups are not "
        f"tested on. To allow that, give {argument('model_labels')}."
    )
    return [box for box in found if box.group not in barred]


def choose_test_groups(boxes: Sequence[Box], per_cell: int, seed: int) -> set[str]:
    """Whole groups, up to `per_cell` boxes of a cell and at most half of it."""
    sizes = Counter((box.label, box.year) for box in boxes)
    room = {cell: min(per_cell, size // 2) for cell, size in sizes.items()}
    groups: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
    for box in boxes:
        groups[box.group][box.label, box.year] += 1

    def sort_key(group: str) -> bytes:
        # A hash, so that adding a year leaves the split of the other years as it was.
        return hashlib.sha256(f"{seed} {group}".encode()).digest()

    chosen = set()
    for group in sorted(groups, key=sort_key):
        if all(count <= room[cell] for cell, count in groups[group].items()):
            chosen.add(group)
            for cell, count in groups[group].items():
                room[cell] -= count
    return chosen


def hold_out(features: Features, seed: int, per_cell: int | None = None) -> np.ndarray:
    """Which rows to set aside where there is no split: by default a sixth of a typical cell."""
    cells = list(zip(features.label.tolist(), features.year.tolist(), strict=True))
    groups = features.groups or list(map(str, range(len(cells))))
    rows = [
        Box(0, Crop(Path()), *cell, group, None) for cell, group in zip(cells, groups, strict=True)
    ]
    largest_group = max(Counter(groups).values())
    a_sixth = max(largest_group, len(cells) // len(set(cells)) // _HELD_OUT_ONE_IN)
    chosen = choose_test_groups(rows, per_cell or min(a_sixth, TEST_PER_CELL), seed)
    return np.array([group in chosen for group in groups])


def training_boxes(catalog: Catalog) -> list[Box]:
    """The kept boxes, labelled or not, that share no photo, group or copy with a test box."""
    if loose := count_boxes(catalog, f"{KEPT} AND {LABELLED} AND split IS NULL"):
        raise InputError(
            f"{loose:,} labelled crops are in no split, so test crops could be trained on. "
            f"Run `camit split {command_line(catalog.folder)}` first."
        )
    tested = {box.group for box in boxes(catalog, FOR_TESTING)}
    not_held_out = f"{KEPT} AND held_out IS NULL"
    return [box for box in boxes(catalog, not_held_out) if box.group not in tested]


def _photo_groups(catalog: Catalog) -> dict[int, str]:
    """Each photo's group, with groups joined where photos look the same.

    Unlabelled and dropped photos count too, and `camit dedupe` need not have run.
    """
    rows = catalog.pages('SELECT id, path, "group" FROM photos WHERE id > ? ORDER BY id')
    groups = {photo: group_of(path, group) for photo, path, group in rows}
    _sketch_the_rest(catalog)
    links = [
        *catalog.execute("SELECT id, twin FROM photos WHERE twin IS NOT NULL"),
        *_alike(catalog),
    ]
    joined = leaders((groups[a], groups[b]) for a, b in links)
    return {photo: joined.get(group, group) for photo, group in groups.items()}


def _sketch_the_rest(catalog: Catalog) -> None:
    def sketch(path: str) -> bytes | None:
        try:
            return sketch_of(Crop(catalog.folder / path))
        except UnreadableImage:  # named by whatever next needs its pixels
            return None

    todo = catalog.execute(
        """SELECT id, path FROM photos
        WHERE coalesce(fetch, 'done') = 'done' AND id NOT IN (SELECT photo FROM signatures)"""
    ).fetchall()
    with ThreadPoolExecutor() as pool, progress("Looking for copies", len(todo)) as advance:
        for batch in batched(todo, _SKETCHES_PER_COMMIT):
            photos, paths = zip(*batch, strict=True)
            for photo, small in zip(photos, list(pool.map(sketch, paths)), strict=True):
                if small:
                    catalog.execute("REPLACE INTO signatures VALUES (?, ?, NULL)", (photo, small))
            catalog.commit()
            advance(len(batch))


def _alike(catalog: Catalog) -> list[list[int]]:
    """Pairs of photos whose sketches hardly differ."""
    sketches = catalog.pages("SELECT photo, sketch FROM signatures WHERE photo > ? ORDER BY photo")
    rows = ((photo, np.frombuffer(small, "u1")) for photo, small in sketches)
    table = np.fromiter(rows, [("photo", "i8"), ("sketch", "u1", 3 * SKETCH**2)])
    return table["photo"][alike_pairs(table["sketch"], _ALIKE)].tolist()
