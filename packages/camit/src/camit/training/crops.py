"""The crops that may be trained on, and random views of them."""

import hashlib
import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from .._shared.errors import InputError
from .._shared.vision.images import UnreadableImage, read_image
from ..catalog import Box, Catalog

_CACHE_BYTES = 2**30


def training_boxes(catalog: Catalog) -> list[Box]:
    """The kept boxes, labelled or not, that share no photo, group or copy with a test box."""
    loose = catalog.one(
        "SELECT count(*) FROM boxes WHERE label IS NOT NULL AND split IS NULL AND dropped IS NULL"
    )
    if loose:
        raise InputError(
            f"{loose:,} labelled crops are in no split, so test crops could be trained on. "
            f"Run `camit split {catalog.folder}` first."
        )
    tested = {box.group for box in catalog.any_boxes("split = 'test'")}
    return [box for box in catalog.boxes("held_out IS NULL") if box.group not in tested]


def digest(boxes: Iterable[Box]) -> str:
    """Equal for the same boxes with the same labels, wherever the data set lies."""
    total = hashlib.sha256()
    for box in boxes:
        total.update(repr((box.crop.path.name, box.crop.corners, box.label, box.year)).encode())
    return total.hexdigest()[:16]


class Crops:
    """Decoded crops with a short side of at most `side`. The first gigabyte stays in memory."""

    def __init__(self, boxes: Sequence[Box], side: int) -> None:
        self.boxes, self.side = boxes, side
        self._kept: dict[int, Image.Image] = {}
        self.bad: set[int] = set()
        self._room = _CACHE_BYTES

    def get(self, index: int) -> tuple[Image.Image, Box]:
        """A crop and its box. One that cannot be read is named, and the next stands in for it."""
        for step in range(min(len(self.boxes), 1000)):
            i = (index + step) % len(self.boxes)
            try:
                if i not in self.bad:
                    return self._kept.get(i) or self._decode(i), self.boxes[i]
            except UnreadableImage as error:
                self.bad.add(i)
                warnings.warn(f"{error} Skipped.", stacklevel=2)
        raise InputError("The photos cannot be read. If they were moved, move them back.")

    def _decode(self, i: int) -> Image.Image:
        image = read_image(self.boxes[i].crop, min_side=self.side)
        if (scale := self.side / min(image.size)) < 1:
            size = round(image.width * scale), round(image.height * scale)
            image = image.resize(size, Image.Resampling.BICUBIC)
        if self._room > 0:
            self._kept[i] = image
            self._room -= 4 * image.width * image.height
        return image


def random_crop(
    image: Image.Image, size: int, least_area: float, rng: np.random.Generator
) -> np.ndarray:
    """A random resized crop with an aspect of 3:4 to 4:3, as bytes (3, size, size)."""
    width, height = image.size
    for area, aspect in rng.random((10, 2)).tolist():
        pixels, ratio = (
            width * height * (least_area + area * (1 - least_area)),
            (4 / 3) ** (2 * aspect - 1),
        )
        w, h = math.sqrt(pixels * ratio), math.sqrt(pixels / ratio)
        if w <= width and h <= height:
            x, y = rng.random() * (width - w), rng.random() * (height - h)
            break
    else:  # too wide or tall for any such crop: take its centre
        w, h = min(width, height * 4 / 3), min(height, width * 4 / 3)
        x, y = (width - w) / 2, (height - h) / 2
    box = x, y, min(x + w, width), min(y + h, height)
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box)).transpose(2, 0, 1)
