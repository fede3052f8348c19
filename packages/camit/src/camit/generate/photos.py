"""The generator sees whole photos, each named for its largest labelled box."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image, ImageOps

from .._shared.errors import InputError
from .._shared.shell import command_line
from ..dataset.boxes import FOR_TESTING, KEPT, LABELLED, Box, boxes
from ..dataset.pixels import open_photo
from ..dataset.splitting import training_boxes
from ..pipeline.opening import open_catalog


def whole_photos(dataset: Path) -> tuple[list[Box], list[Box]]:
    """A box for each training photo, and one for each test photo."""
    with open_catalog(dataset) as catalog:
        train = _largest(box for box in training_boxes(catalog) if box.label)
        test = _largest(boxes(catalog, f"{KEPT} AND {FOR_TESTING} AND {LABELLED}"))
    if not train:
        raise InputError(
            f"{dataset} has no labelled training photos. "
            f"See `camit status {command_line(dataset)}`."
        )
    return train, test


def _largest(some: Iterable[Box]) -> list[Box]:
    def area(box: Box) -> float:
        x1, y1, x2, y2 = box.crop.corners or (0, 0, 0, 0)
        return (x2 - x1) * (y2 - y1)

    return sorted(
        {box.photo: box for box in sorted(some, key=area)}.values(), key=lambda box: box.id
    )


def square(box: Box, size: int) -> Image.Image:
    """A real photo as the generator would frame it."""
    return ImageOps.fit(open_photo(box), (size, size), Image.Resampling.BILINEAR)
